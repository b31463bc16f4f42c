//! Sequences of x86 instructions that mean more than each does alone.

use iced_x86::{Mnemonic, OpKind, Register};

use super::x86::{decoder, number_of};
use crate::memory::sign_extend;
use crate::{Memory, Processor, RegionKind};

/// The x87 integer stores, among the instructions at `addresses`, that run with rounding set toward zero.
/// A C cast compiles to: set both rounding bits in a copy of the control word, load it, store, load the old one.
pub(crate) fn truncating_stores(memory: &Memory, addresses: impl Iterator<Item = u64>) -> Vec<u64> {
    let mut prepared = false;
    let mut toward_zero = false;
    let mut stores = Vec::new();
    for address in addresses {
        let instruction = decoder(memory.processor, address, memory.from(address)).decode();
        let high_byte = matches!(instruction.op0_register(), Register::AH | Register::BH | Register::CH | Register::DH);
        match (instruction.mnemonic(), instruction.try_immediate(1)) {
            (Mnemonic::Or | Mnemonic::Mov, Ok(0xc)) if high_byte => prepared = true,
            (Mnemonic::Or, Ok(0xc00)) => prepared = true,
            (Mnemonic::Fldcw, _) => toward_zero = prepared && !toward_zero,
            (Mnemonic::Fistp | Mnemonic::Fist, _) if toward_zero => stores.push(address),
            _ => {}
        }
    }
    stores
}

/// The calls, among the instructions at `addresses`, that go through the virtual table of the object in ECX.
pub(crate) fn method_calls(memory: &Memory, addresses: impl Iterator<Item = u64>) -> Vec<u64> {
    // For each register, the values that it was loaded through, and last its own. A value goes by where it was made.
    let mut origins: [[u64; 3]; 32] = std::array::from_fn(|register| [0, 0, 1 + register as u64]);
    let mut calls = Vec::new();
    for address in addresses {
        let instruction = decoder(memory.processor, address, memory.from(address)).decode();
        let operand = u32::from(instruction.mnemonic() == Mnemonic::Mov);
        let base = number_of(instruction.memory_base()).filter(|_| instruction.op_kind(operand) == OpKind::Memory);
        let loaded = base.map(|base| [origins[base][1], origins[base][2], address]);
        let value = number_of(instruction.op_register(operand)).map(|from| origins[from]).or(loaded);
        match (instruction.mnemonic(), number_of(instruction.op0_register())) {
            (Mnemonic::Call | Mnemonic::Jmp, _) => {
                calls.extend(value.filter(|value| value[0] == origins[1][2]).map(|_| address));
                origins[..3].fill([0, 0, address]);
            }
            (Mnemonic::Mov, Some(to)) => origins[to] = value.unwrap_or([0, 0, address]),
            (Mnemonic::Push | Mnemonic::Cmp | Mnemonic::Test, _) | (_, None) => {}
            (_, Some(to)) => origins[to] = [0, 0, address],
        }
    }
    calls
}

/// The constant data whose address some `lea` takes. Found by its bytes alone, before any function is known,
/// so that one switch's table is not read on into the next.
pub(crate) fn addresses_taken(memory: &Memory) -> impl Iterator<Item = u64> {
    let code = memory.regions.iter().filter(|region| region.is_code() && memory.processor == Processor::X86_64);
    let windows = code.flat_map(|region| memory.contents(region).windows(7).zip(region.address..));
    let loads = windows.filter(|(bytes, _)| bytes[1] == 0x8d && bytes[0] & 0xfb == 0x48 && bytes[2] & 0xc7 == 5);
    let taken =
        loads.map(|(bytes, at)| (at + 7).wrapping_add_signed(sign_extend(memory.processor.number(&bytes[3..]), 32)));
    taken.filter(|to| {
        to.is_multiple_of(4) && memory.region(*to).is_some_and(|region| region.kind == RegionKind::Constant)
    })
}
