//! What x86's conditions are, how they are encoded and how they are shown.

use iced_x86::{ConditionCode, Formatter, Instruction, IntelFormatter};

/// The low four bits of the opcode of a conditional jump, move or set.
pub(crate) fn nibble(instruction: &Instruction) -> Option<u8> {
    use ConditionCode::*;
    let conditions = [o, no, b, ae, e, ne, be, a, s, ns, p, np, l, ge, le, g];
    let position = conditions.iter().position(|condition| *condition == instruction.condition_code());
    position.filter(|_| !instruction.is_loopcc()).map(|position| position as u8)
}

/// The condition that differs from this one only when both sides are equal.
pub(crate) fn off_by_one(nibble: u8) -> Option<u8> {
    match nibble {
        2 | 3 | 6 | 7 => Some(nibble ^ 4),
        12..=15 => Some(nibble ^ 2),
        _ => None,
    }
}

pub(crate) fn name(nibble: u8) -> &'static str {
    ["o", "no", "b", "ae", "e", "ne", "be", "a", "s", "ns", "p", "np", "l", "ge", "le", "g"][usize::from(nibble)]
}

/// Where the condition's nibble is in an instruction's bytes, unless it is an x87 move.
pub(crate) fn nibble_offset(bytes: &[u8]) -> Option<usize> {
    let opcode =
        bytes.iter().position(|byte| !matches!(byte, 0x40..=0x4f | 0x26 | 0x2e | 0x36 | 0x3e | 0x64..=0x67 | 0xf2))?;
    match bytes[opcode] {
        0x70..=0x7f => Some(opcode),
        0x0f => Some(opcode + 1),
        _ => None,
    }
}

/// What it means for a condition never to have gone one way.
pub(crate) fn missed(instruction: &Instruction, held: bool) -> &'static str {
    match (instruction.near_branch_target() != 0, held) {
        (true, true) => "the jump was never taken",
        (true, false) => "the jump was never passed by",
        (false, true) => "the condition was never true",
        (false, false) => "the condition was never false",
    }
}

/// In Intel syntax, with the addresses of a file that was loaded `base` higher.
pub(crate) fn show(instruction: &Instruction, base: u64) -> String {
    let mut shown = *instruction;
    if shown.near_branch_target() != 0 {
        shown.set_near_branch64(shown.near_branch64().wrapping_sub(base));
    } else if shown.is_ip_rel_memory_operand() {
        shown.set_memory_displacement64(shown.memory_displacement64().wrapping_sub(base));
    }
    let mut formatter = IntelFormatter::new();
    let mut text = String::new();
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_show_branch_size(false);
    options.set_space_after_operand_separator(true);
    formatter.format(&shown, &mut text);
    text
}

/// A condition with the instruction that it judges, as in `cmp rdx, 0xf; jbe 0x35f7`.
pub(crate) fn show_with(setter: Option<&Instruction>, condition: &Instruction, base: u64) -> String {
    setter.into_iter().chain([condition]).map(|it| show(it, base)).collect::<Vec<_>>().join("; ")
}

/// Whether the instruction compares the stack protector's value.
pub(crate) fn checks_stack(setter: &Instruction) -> bool {
    setter.segment_prefix() == iced_x86::Register::FS && setter.memory_displacement64() == 0x28
}
