//! What an x86 instruction does with the registers.

use iced_x86::{FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};

use super::operands::{is_high_byte, is_write};
use crate::guest::liveness::{Effect, Live, Shift};

/// Nothing, for a register that is neither general nor a vector.
fn live(register: Register) -> Live {
    if register.is_gpr() {
        let bits = u64::MAX >> (64 - 8 * register.size());
        Live::general(register.full_register().number(), if is_high_byte(register) { bits << 8 } else { bits })
    } else if register.is_vector_register() {
        Live::vector(register.number())
    } else {
        Live::default()
    }
}

pub(super) fn of(raw: &Instruction) -> Effect {
    use Mnemonic::*;
    let mut factory = InstructionInfoFactory::new();
    let info = factory.info(raw);
    let first = raw.op0_register();
    let is_with_itself = raw.op_count() > 1 && raw.op1_kind() == OpKind::Register && first == raw.op1_register();
    let immediate = raw.try_immediate(1).ok();
    let mut effect = Effect {
        length: raw.len(),
        read: Live::flags(raw.rflags_read()),
        written: Live::flags(raw.rflags_modified()),
        replaced: Live::flags(raw.rflags_modified()),
        only_computes: raw.op_count() > 0 && !raw.is_stack_instruction(),
        shift: None,
        clears: matches!(raw.mnemonic(), Xor | Pxor | Xorps) && is_with_itself,
        reads_idly: match raw.mnemonic() {
            Push | Bsf | Bsr => true,
            Sbb => is_with_itself,
            Or => immediate == Some(u64::MAX),
            _ => false,
        },
        is_last: !matches!(raw.flow_control(), FlowControl::Next | FlowControl::ConditionalBranch),
    };
    effect.only_computes &= !info.used_memory().iter().any(|used| is_write(used.access()));
    // The x87's registers are not followed.
    effect.only_computes &= !raw.fpu_stack_increment_info().writes_top();
    for used in info.used_registers() {
        let register = live(used.register());
        if is_write(used.access()) {
            effect.written = effect.written.or(register);
            effect.only_computes &= register != Live::default();
        }
        if used.access() == OpAccess::Write {
            effect.replaced = effect.replaced.or(register);
        } else {
            effect.read = effect.read.or(register);
        }
    }
    if let Some(count) = immediate
        && raw.mnemonic() == Shl
        && first.size() >= 4
    {
        let number = first.full_register().number();
        effect.shift = Some(Shift { from: number, to: number, count: count as u32 % 64 });
    }
    effect
}
