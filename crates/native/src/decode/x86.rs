//! x86 in its 16-, 32- and 64-bit forms.

use iced_x86::{
    Code, Decoder, FlowControl, Formatter, Instruction, IntelFormatter, MemorySize, Mnemonic, OpKind, Register,
};

use super::{Flow, Frame, Site, Step, Table, Use};
use crate::{Memory, Processor, ReferenceKind};

/// RAX, RCX, RDX and, in 64-bit code, RSI, RDI and R8 to R11.
const CLOBBERED: [u32; 2] = [0b111, 0b1111_1100_0111];
const STACK: usize = 4;

/// Decodes `bytes` as if they were at `address`.
pub fn decoder(processor: Processor, address: u64, bytes: &[u8]) -> Decoder<'_> {
    Decoder::with_ip(u32::from(processor.word()) * 8, bytes, address, 0)
}

pub(super) fn number_of(register: Register) -> Option<usize> {
    register.is_gpr().then(|| register.full_register().number() % 32)
}

/// The register that a function sets to its own return address, which is how 32-bit code learns where it is.
pub fn is_program_counter_thunk(memory: &Memory, address: u64) -> Option<usize> {
    match memory.from(address) {
        [0x8b, operands, 0x24, 0xc3, ..] if operands & 0xc7 == 4 && memory.processor == Processor::X86 => {
            Some(usize::from(operands >> 3))
        }
        _ => None,
    }
}

pub(super) fn step(at: &mut Site, bytes: &[u8]) -> Option<Step> {
    let memory = at.decoder.memory;
    let mut decoder = decoder(memory.processor, at.address, bytes);
    let instruction = decoder.decode();
    if instruction.is_invalid() || bytes.starts_with(&[0, 0]) {
        return None;
    }
    let mnemonic = instruction.mnemonic();
    let mut step = Step { length: instruction.len() as u8, is_padding: is_padding(&instruction), ..Step::default() };
    if step.is_padding {
        step.flow = if mnemonic == Mnemonic::Int3 { Flow::Stop } else { Flow::Next };
        return Some(step);
    }
    let registers = [0, 1, 2].map(|operand| instruction.op_register(operand));
    let [first, second, _] = registers.map(number_of);
    let operand = (0..instruction.op_count()).find(|operand| instruction.op_kind(*operand) == OpKind::Memory);
    let (place, indexed) = operand.map_or((None, false), |_| place_of(at, &instruction));
    let size = instruction.memory_size().size() as u8;
    let mut shape = registers.iter().fold(mnemonic as u64, |shape, register| shape << 8 | *register as u64);
    let mut loaded = None;
    if let Some(operand) = operand {
        let stores = operand == 0 && instruction.flow_control() == FlowControl::Next && !only_reads(mnemonic);
        let is_float = matches!(instruction.memory_size().element_type(), MemorySize::Float32 | MemorySize::Float64);
        let count = at.uses.len();
        match place {
            Some(to) if mnemonic == Mnemonic::Lea || indexed => _ = at.refer(to, ReferenceKind::Address, 0, false),
            Some(to) if stores => _ = at.refer(to, ReferenceKind::Write, size, is_float),
            Some(to) if is_float => {
                _ = at.refer(to, ReferenceKind::Read, instruction.memory_size().element_size() as u8, true)
            }
            Some(to) if size == memory.processor.word() => loaded = at.load(to, size),
            Some(to) => _ = at.refer(to, ReferenceKind::Read, size, false),
            None => {}
        }
        let is_address = at.uses.len() > count || instruction.is_ip_rel_memory_operand();
        let parts =
            (instruction.memory_base() as u64) << 16 | (instruction.memory_index() as u64) << 8 | u64::from(size);
        shape = shape.rotate_left(24) ^ parts ^ u64::from(instruction.memory_index_scale()) << 60;
        shape = shape.rotate_left(17) ^ if is_address { 0 } else { instruction.memory_displacement64() };
    }
    let table = place.filter(|_| indexed && instruction.memory_index_scale() == size.into() && size >= 4);
    let table = table.or_else(|| unscaled_table(at, &instruction));
    let table =
        table.map(|address| Table { address, width: size, signed: mnemonic == Mnemonic::Movsxd, ..Table::default() });

    let immediate = (0..instruction.op_count()).find_map(|operand| instruction.try_immediate(operand).ok());
    if let Some(value) = immediate {
        let offsets = decoder.get_constant_offsets(&instruction);
        let size = offsets.immediate_size() as u8;
        let stored_at = at.address + offsets.immediate_offset() as u64;
        let moves = matches!(mnemonic, Mnemonic::Mov | Mnemonic::Push | Mnemonic::Cmp | Mnemonic::Add);
        let finds_table = mnemonic == Mnemonic::Add
            && size == 4
            && first.and_then(|to| at.state.get(to)).is_some_and(|own| memory.is_code(own));
        let may_point = moves && size >= 4 && !at.decoder.position_independent && value > 0xff;
        if !(finds_table || may_point && at.refer(value, ReferenceKind::Address, 0, false)) {
            shape = shape.rotate_left(13) ^ value;
            if first != Some(STACK) && size > 0 {
                at.uses.push(Use::Number { value, size, stored_at: Some(stored_at) });
            }
        }
    }
    step.shape = shape;

    let direct = match instruction.op0_kind() {
        OpKind::NearBranch16 => at.address & !0xffff | instruction.near_branch_target(),
        OpKind::FarBranch16 => {
            u64::from(instruction.far_branch_selector()) * 16 + u64::from(instruction.far_branch16())
        }
        _ => instruction.near_branch_target(),
    };
    step.flow = match instruction.flow_control() {
        _ if matches!(mnemonic, Mnemonic::Hlt | Mnemonic::Ud2 | Mnemonic::Ud1) => Flow::Stop,
        FlowControl::UnconditionalBranch => Flow::Jump(direct),
        FlowControl::ConditionalBranch | FlowControl::XbeginXabortXend if direct != 0 => Flow::Branch(direct),
        FlowControl::Return => Flow::Return,
        FlowControl::IndirectBranch => match (first, loaded.filter(|to| *to != 0), table) {
            (Some(register), ..) => at.state.jump_through(register),
            (_, Some(to), _) => Flow::Jump(to),
            (_, _, Some(table)) => Flow::Switch(table),
            _ => Flow::IndirectJump,
        },
        FlowControl::IndirectCall => {
            Flow::Call(loaded.or(first.and_then(|register| at.state.get(register))).filter(|to| *to != 0))
        }
        // A call to the next instruction only pushes its address, for the `pop` that follows.
        FlowControl::Call
            if direct == instruction.next_ip()
                && matches!(bytes.get(5), Some(0x58..=0x5f))
                && memory.processor == Processor::X86 =>
        {
            at.state.set(usize::from(bytes[5] - 0x58), Some(direct));
            return Some(Step { length: 6, ..step });
        }
        FlowControl::Call if mnemonic == Mnemonic::Call => Flow::Call(Some(direct)),
        FlowControl::Interrupt if memory.processor == Processor::X86_16 => {
            let exits =
                immediate == Some(0x20) || immediate == Some(0x21) && at.state.get(0).is_some_and(|ax| ax >> 8 == 0x4c);
            if exits { Flow::Stop } else { Flow::Next }
        }
        _ => Flow::Next,
    };
    step.indirect = matches!(instruction.flow_control(), FlowControl::IndirectBranch | FlowControl::IndirectCall);
    match step.flow {
        Flow::Return => step.pops = immediate.unwrap_or(0) as u16,
        Flow::Call(to) => match to.and_then(|to| is_program_counter_thunk(memory, to)) {
            Some(register) => at.state.set(register, Some(instruction.next_ip())),
            None => at.state.clobber(CLOBBERED[usize::from(memory.processor == Processor::X86_64)]),
        },
        _ => {}
    }
    match (mnemonic, first) {
        (Mnemonic::Push, _) | (Mnemonic::Sub, Some(STACK)) => at.state.frame = Frame::Built,
        (Mnemonic::Pop | Mnemonic::Leave, _) => at.state.frame = Frame::Released,
        // 32-bit code also drops arguments this way, in the middle of a function.
        (Mnemonic::Add, Some(STACK)) if memory.processor == Processor::X86_64 => at.state.frame = Frame::Released,
        (Mnemonic::Call, _) if at.state.frame == Frame::Released => at.state.frame = Frame::Built,
        (Mnemonic::Cmp, _) => at.state.bound = immediate,
        (Mnemonic::Call | Mnemonic::Bsf | Mnemonic::Tzcnt, _) => at.state.bound = None,
        _ => {}
    }
    if let Some(to) = first.filter(|_| !only_reads(mnemonic) && !step.indirect) {
        let source = second.and_then(|from| at.state.get(from));
        let own = at.state.get(to);
        let based = |table: Table, base: u64| Table { base, signed: true, ..table };
        let entry = match mnemonic {
            Mnemonic::Mov | Mnemonic::Movsxd => table.or(second.and_then(|from| at.state.entry_in(from))),
            Mnemonic::Add => (at.state.entry_in(to).zip(source))
                .or(table.or(second.and_then(|from| at.state.entry_in(from))).zip(own))
                .map(|(table, base)| based(table, base)),
            Mnemonic::Lea => number_of(instruction.memory_index())
                .and_then(|index| at.state.entry_in(index))
                .zip(place)
                .map(|(table, base)| based(table, base)),
            _ => None,
        };
        let value = match mnemonic {
            Mnemonic::Lea => place.filter(|_| !indexed),
            Mnemonic::Mov if registers[0] == Register::AH => immediate.map(|high| high << 8),
            Mnemonic::Mov => loaded.or(immediate).or(source),
            Mnemonic::Add => own.zip(immediate).map(|(own, more)| at.wrap(own.wrapping_add(more))),
            _ => None,
        };
        match entry {
            Some(table) => at.state.set_entry(to, table),
            None => at.state.set(to, value),
        }
    }
    Some(step)
}

fn only_reads(mnemonic: Mnemonic) -> bool {
    use Mnemonic::*;
    matches!(
        mnemonic,
        Cmp | Test
            | Push
            | Bt
            | Div
            | Idiv
            | Mul
            | Fld
            | Fild
            | Fadd
            | Fsub
            | Fsubr
            | Fmul
            | Fdiv
            | Fdivr
            | Fcom
            | Fcomp
            | Fldcw
    )
}

/// The address of the memory operand, and whether an unknown register is added to it.
fn place_of(at: &Site, instruction: &Instruction) -> (Option<u64>, bool) {
    if instruction.is_ip_rel_memory_operand() {
        return (Some(instruction.ip_rel_memory_address()), false);
    }
    if matches!(instruction.segment_prefix(), Register::FS | Register::GS)
        || at.decoder.memory.processor == Processor::X86_16
    {
        return (None, false);
    }
    let base = instruction.memory_base();
    let displacement = instruction.memory_displacement64();
    let indexed = instruction.memory_index() != Register::None;
    match number_of(base).and_then(|base| at.state.get(base)).filter(|base| *base > 0xff) {
        Some(base) => (Some(at.wrap(base.wrapping_add(displacement))), indexed),
        None => (
            Some(displacement).filter(|to| !at.decoder.position_independent && *to > 0xff),
            indexed || base != Register::None,
        ),
    }
}

/// Unoptimised code scales a switch's index first, and then reads `[index + table]`.
fn unscaled_table(at: &Site, instruction: &Instruction) -> Option<u64> {
    let is_plain = instruction.memory_index_scale() == 1 && instruction.memory_displacement64() == 0;
    let table = at.state.get(number_of(instruction.memory_index())?)?;
    (is_plain && instruction.memory_size().size() == 4 && at.decoder.memory.constant(table, 4).is_some())
        .then_some(table)
}

fn is_padding(instruction: &Instruction) -> bool {
    match instruction.mnemonic() {
        Mnemonic::Nop | Mnemonic::Int3 => true,
        Mnemonic::Lea
            if instruction.code() == Code::Lea_r32_m && instruction.code_size() == iced_x86::CodeSize::Code32 =>
        {
            instruction.op0_register() == instruction.memory_base()
                && instruction.memory_index() == Register::None
                && instruction.memory_displacement64() == 0
        }
        _ => false,
    }
}

/// Writes Intel's syntax, with numbers as C spells them.
pub fn formatter() -> IntelFormatter {
    let mut formatter = IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_show_branch_size(false);
    options.set_space_after_operand_separator(true);
    formatter
}

/// The length and text of the instruction at `address`.
pub(crate) fn text(memory: &Memory, address: u64) -> Option<(u8, String)> {
    let instruction = decoder(memory.processor, address, memory.from(address)).decode();
    let mut text = String::new();
    formatter().format(&instruction, &mut text);
    (!instruction.is_invalid()).then_some((instruction.len() as u8, text))
}
