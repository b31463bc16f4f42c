//! Finds the code that GCC and clang link into every program, which no input can steer.

use std::ops::Range;

use iced_x86::{FlowControl, Instruction, Mnemonic, Register};

/// The transfers of control in `deregister_tm_clones`, `register_tm_clones` and `__do_global_dtors_aux`, which lie in
/// that order: in a fixed program, and with the further call of a position-independent or static one.
/// `?` is a conditional jump, `*` a jump through a register, `c` a call, `i` an indirect call and `r` a return.
const SHAPES: [&str; 3] = ["??*r??*r?crr", "??*r??*r??ccrr", "??*r??*r?c?crr"];
/// The same in `__libc_csu_init`, which calls `_init` and then each constructor.
const CSU_INIT: &[u8] = b"c?i?r";
const MOST_BYTES: u64 = 256;
/// The first of the three opens with two addresses and their comparison.
const MOST_BYTES_BEFORE_A_JUMP: u64 = 24;

fn letter(instruction: &Instruction) -> u8 {
    match instruction.flow_control() {
        FlowControl::ConditionalBranch => b'?',
        FlowControl::IndirectBranch => b'*',
        FlowControl::Call => b'c',
        FlowControl::IndirectCall => b'i',
        FlowControl::Return => b'r',
        _ => b'-',
    }
}

/// `transfers` is each instruction of a file that does not simply lead to the next. The third function calls the first.
pub(super) fn clone_tables(transfers: &[Instruction]) -> Option<Range<u64>> {
    let letters: Vec<u8> = transfers.iter().map(letter).collect();
    (0..transfers.len()).find_map(|first| {
        let shape = SHAPES.iter().find(|shape| letters[first..].starts_with(shape.as_bytes()))?;
        let run = &transfers[first..first + shape.len()];
        let code = run[0].ip()..run.last()?.next_ip();
        let opening = code.start.saturating_sub(MOST_BYTES_BEFORE_A_JUMP)..code.start;
        let calls_first = |it: &Instruction| letter(it) == b'c' && opening.contains(&it.near_branch_target());
        (run.iter().any(calls_first) && code.end - code.start <= MOST_BYTES).then_some(code)
    })
}

/// `__libc_csu_init`, which C libraries before glibc 2.34 link in. The entry hands it to `__libc_start_main` in rcx.
pub(super) fn csu_init(transfers: &[Instruction], entry: impl Iterator<Item = Instruction>) -> Option<Range<u64>> {
    let before_the_call = entry.take_while(|it| it.flow_control() == FlowControl::Next);
    let given = before_the_call.filter(|it| it.op0_register().full_register() == Register::RCX).last()?;
    let start = match given.mnemonic() {
        Mnemonic::Lea if given.is_ip_rel_memory_operand() => given.ip_rel_memory_address(),
        Mnemonic::Mov => given.try_immediate(1).ok()?,
        _ => return None,
    };
    let run = transfers[transfers.partition_point(|it| it.ip() < start)..].get(..CSU_INIT.len())?;
    let end = run.last()?.next_ip();
    (run.iter().map(letter).eq(CSU_INIT.iter().copied()) && end - start <= MOST_BYTES).then_some(start..end)
}
