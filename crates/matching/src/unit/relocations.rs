//! What each type of relocation means. The numbers are those of each processor's ELF supplement, and of PE.

use native::{Processor, sign_extend};
use object::{Relocation, RelocationFlags};

use super::{Access, Form, Site, Target, Via, adr_distance, number};

const BRANCH_26: Form = Form::Words { low: 0, bits: 26 };
const BRANCH_19: Form = Form::Words { low: 5, bits: 19 };
const BRANCH_14: Form = Form::Words { low: 5, bits: 14 };

/// `None` for a relocation that changes nothing. `field` holds the bytes from `offset` on.
pub(super) fn site(
    processor: Processor,
    offset: u64,
    relocation: &Relocation,
    target: Target,
    field: &[u8],
) -> Option<Site> {
    let word = number(&field[..field.len().min(4)]);
    let (form, width, via, relaxable) = match relocation.flags() {
        RelocationFlags::Elf { r_type } => {
            let (form, width, via) = elf(processor, r_type.0)?;
            let relaxes =
                matches!((processor, r_type.0), (Processor::X86_64, 9 | 22 | 41 | 42) | (Processor::X86, 3 | 43));
            (form, width, via, relaxes)
        }
        RelocationFlags::Coff { typ } => {
            let (form, width) = coff(processor, typ.0, word)?;
            (form, width, Via::Direct, false)
        }
        _ => (Form::Unknown(0), 4, Via::Direct, false),
    };
    let stored = match form {
        _ if !relocation.has_implicit_addend() => 0,
        Form::Unknown(_) => 0,
        Form::Page | Form::Adr => adr_distance(word),
        Form::ThreadPage => (word >> 10 & 0xfff).cast_signed(),
        Form::Low { shift } => ((word >> 10 & 0xfff) << shift).cast_signed(),
        Form::Words { low, bits } => sign_extend(word >> low, bits.into()) * 4,
        _ => sign_extend(number(&field[..field.len().min(width.into())]), u32::from(width) * 8),
    };
    let addend = relocation.addend().saturating_add(stored);
    Some(Site {
        offset,
        width,
        form,
        via,
        target,
        addend,
        origin: 0,
        access: Access::Open,
        instruction: offset,
        relaxable,
    })
}

fn elf(processor: Processor, kind: u32) -> Option<(Form, u8, Via)> {
    use Form::*;
    use Via::*;
    Some(match (processor, kind) {
        // Beside "none", the marks on calls of a thread-local variable's descriptor.
        (_, 0) | (Processor::X86_64, 35) | (Processor::X86, 40) | (Processor::Aarch64, 256 | 569) => return None,
        (Processor::X86_64, _) => match kind {
            1 => (Absolute, 8, Direct),
            2 | 4 => (Relative, 4, Direct),
            9 | 41 | 42 => (Relative, 4, Slot),
            10 | 11 => (Absolute, 4, Direct),
            17 => (FromThreadStart, 8, Direct),
            19 | 22 | 34 => (Relative, 4, ThreadSlot),
            20 => (Relative, 4, ModuleSlot),
            21 => (FromThreadStart, 4, Direct),
            23 => (FromThreadEnd, 4, Direct),
            24 => (Relative, 8, Direct),
            25 | 31 => (FromGot, 8, Direct),
            26 => (GotBase, 4, Direct),
            27 => (FromGot, 8, Slot),
            29 => (GotBase, 8, Direct),
            18 | 28 | 30 | 33 => (Unknown(kind), 8, Direct),
            _ => (Unknown(kind), 4, Direct),
        },
        (Processor::X86, _) => match kind {
            1 => (Absolute, 4, Direct),
            2 | 4 => (Relative, 4, Direct),
            3 | 43 => (FromGot, 4, Slot),
            9 => (FromGot, 4, Direct),
            10 => (GotBase, 4, Direct),
            16 | 18 | 39 => (FromGot, 4, ThreadSlot),
            17 => (FromThreadEnd, 4, Direct),
            19 => (FromGot, 4, ModuleSlot),
            32 => (FromThreadStart, 4, Direct),
            _ => (Unknown(kind), 4, Direct),
        },
        _ => match kind {
            257 => (Absolute, 8, Direct),
            258 => (Absolute, 4, Direct),
            260 => (Relative, 8, Direct),
            261 | 314 => (Relative, 4, Direct),
            273 | 280 => (BRANCH_19, 4, Direct),
            274 => (Adr, 4, Direct),
            275 | 276 => (Page, 4, Direct),
            277 | 278 => (Low { shift: 0 }, 4, Direct),
            279 => (BRANCH_14, 4, Direct),
            282 | 283 => (BRANCH_26, 4, Direct),
            284..=286 => (Low { shift: (kind - 283) as u8 }, 4, Direct),
            299 => (Low { shift: 4 }, 4, Direct),
            309 => (BRANCH_19, 4, Slot),
            311 => (Page, 4, Slot),
            312 => (Low { shift: 3 }, 4, Slot),
            541 | 562 => (Page, 4, ThreadSlot),
            542 | 563 => (Low { shift: 3 }, 4, ThreadSlot),
            549 => (ThreadPage, 4, Direct),
            550 | 551 => (Low { shift: 0 }, 4, Direct),
            564 => (Low { shift: 0 }, 4, ThreadSlot),
            _ => (Unknown(kind), 4, Direct),
        },
    })
}

fn coff(processor: Processor, kind: u16, word: u64) -> Option<(Form, u8)> {
    use Form::*;
    Some(match (processor, kind) {
        (_, 0) => return None,
        (Processor::X86, 6) | (Processor::X86_64, 2) | (Processor::Aarch64, 1) => (Absolute, 4),
        (Processor::X86_64, 1) | (Processor::Aarch64, 14) => (Absolute, 8),
        (Processor::X86, 7) | (Processor::X86_64, 3) | (Processor::Aarch64, 2) => (FromImage, 4),
        (Processor::X86, 20) | (Processor::X86_64, 4..=9) | (Processor::Aarch64, 17) => (Relative, 4),
        (Processor::X86 | Processor::X86_64, 11) | (Processor::Aarch64, 8) => (FromThreadStart, 4),
        (Processor::Aarch64, 3) => (BRANCH_26, 4),
        (Processor::Aarch64, 4) => (Page, 4),
        (Processor::Aarch64, 5) => (Adr, 4),
        (Processor::Aarch64, 10) => (ThreadPage, 4),
        (Processor::Aarch64, 6 | 9) => (Low { shift: 0 }, 4),
        // The size of the access is in the instruction, and a 128-bit one has bits of its own.
        (Processor::Aarch64, 7 | 11) if word & 0x0480_0000 == 0x0480_0000 => (Low { shift: 4 }, 4),
        (Processor::Aarch64, 7 | 11) => (Low { shift: (word >> 30) as u8 }, 4),
        (Processor::Aarch64, 15) => (BRANCH_19, 4),
        (Processor::Aarch64, 16) => (BRANCH_14, 4),
        _ => (Unknown(kind.into()), 4),
    })
}
