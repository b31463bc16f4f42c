//! The planted fault that changes an x86 instruction's constant.

use iced_x86::{Instruction, Mnemonic, OpKind, Register};

use super::operands::operand_size;

/// The instruction with its constant changed by the least amount. Stack frames are left alone.
pub(crate) fn with_other_immediate(instruction: &Instruction) -> Option<Instruction> {
    let mut changed = *instruction;
    let framed = |register| matches!(register, Register::RSP | Register::ESP | Register::RIP);
    if instruction.mnemonic() == Mnemonic::Lea {
        let base = instruction.memory_base();
        let displacement = instruction.memory_displacement64();
        let local = matches!(base, Register::RBP | Register::EBP) && (displacement as i32) < 0;
        changed.set_memory_displacement64(displacement ^ 1);
        return (displacement != 0 && !framed(base) && !local && !framed(instruction.op0_register()))
            .then_some(changed);
    }
    let operand = instruction.op_count().checked_sub(1)?;
    let value = instruction.try_immediate(operand).ok()?;
    let vector =
        (0..operand).any(|it| instruction.op_kind(it) == OpKind::Register && !instruction.op_register(it).is_gpr());
    if vector || framed(instruction.op0_register()) || instruction.flow_control() != iced_x86::FlowControl::Next {
        return None;
    }
    use Mnemonic::*;
    let other = match instruction.mnemonic() {
        // The short form of a shift by one holds no constant.
        Shl | Shr | Sar | Rol | Ror | Rcl | Rcr | Sal if value == 1 => return None,
        // This takes the sign, and one less would do the same for any number that is not huge.
        Sar | Shr if value as usize + 1 == operand_size(instruction, 0) * 8 => 1,
        Shl | Shr | Sar | Rol | Ror | Sal | Shld | Shrd | Rorx | Bt | Bts | Btr | Btc => {
            value.checked_sub(1).unwrap_or(1)
        }
        // A mask loses its lowest bit, unless that is the sign of a short encoding.
        And | Or | Test if value & 0x7f != 0 || (value > 0 && value < 1 << 31) => value & (value - 1),
        _ if value & 0x7f == 0x7f => value - 1,
        _ => value + 1,
    };
    changed.try_set_immediate_u64(operand, other).ok()?;
    Some(changed)
}
