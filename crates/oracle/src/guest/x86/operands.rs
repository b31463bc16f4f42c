//! What the operands of an x86 instruction are: their sizes, types and addresses.

use iced_x86::{Instruction, MemorySize, Mnemonic, OpAccess, OpKind, Register};

use crate::function::scalar::Scalar;

/// The size in bytes of a register or memory operand.
pub(crate) fn operand_size(instruction: &Instruction, operand: u32) -> usize {
    match instruction.op_kind(operand) {
        OpKind::Register => instruction.op_register(operand).size(),
        _ => instruction.memory_size().size(),
    }
}

/// The address of a memory operand that involves no register.
pub(crate) fn fixed_address(instruction: &Instruction) -> Option<u64> {
    let fixed = matches!(instruction.memory_base(), Register::RIP | Register::None)
        && instruction.memory_index() == Register::None
        && !matches!(instruction.memory_segment(), Register::FS | Register::GS);
    (fixed && instruction.op_kinds().any(|kind| kind == OpKind::Memory)).then(|| instruction.memory_displacement64())
}

pub(crate) fn is_write(access: OpAccess) -> bool {
    matches!(access, OpAccess::Write | OpAccess::CondWrite | OpAccess::ReadWrite | OpAccess::ReadCondWrite)
}

pub(crate) fn is_high_byte(register: Register) -> bool {
    matches!(register, Register::AH | Register::BH | Register::CH | Register::DH)
}

/// The type of a memory operand, or of each of its elements.
pub(crate) fn element(instruction: &Instruction) -> Option<Scalar> {
    let element = instruction.memory_size().element_type();
    match (element, element.size()) {
        (MemorySize::Float32, _) => Some(Scalar::F32),
        (MemorySize::Float64, _) => Some(Scalar::F64),
        (_, bytes @ (1 | 2 | 4 | 8)) => Some(Scalar::Int { bytes: bytes as u8, signed: false }),
        _ => None,
    }
}

/// The first of two operands that an instruction compares, and their type.
pub(crate) fn compared(instruction: &Instruction) -> Option<(u32, Scalar)> {
    use Mnemonic::*;
    let int = || Scalar::Int { bytes: operand_size(instruction, 0) as u8, signed: true };
    match instruction.mnemonic() {
        Cmp | Test => Some((0, int())),
        Ucomiss | Comiss | Vucomiss | Vcomiss | Minss | Maxss | Cmpss => Some((0, Scalar::F32)),
        Ucomisd | Comisd | Vucomisd | Vcomisd | Minsd | Maxsd => Some((0, Scalar::F64)),
        Cmpsd if instruction.op_count() == 3 => Some((0, Scalar::F64)),
        Vminss | Vmaxss | Vcmpss => Some((1, Scalar::F32)),
        Vminsd | Vmaxsd | Vcmpsd => Some((1, Scalar::F64)),
        _ => None,
    }
}

pub(crate) fn is_atomic(instruction: &Instruction) -> bool {
    let has_memory = instruction.op_kinds().any(|kind| kind == OpKind::Memory);
    instruction.has_lock_prefix() || (instruction.mnemonic() == Mnemonic::Xchg && has_memory)
}
