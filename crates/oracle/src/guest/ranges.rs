//! Carries the arguments' ranges through the code, by each platform's convention.
//!
//! This decides what is excused, so whatever it does not model can be anything. On AArch64 that is all of memory.

use iced_x86::InstructionInfoFactory;

use super::Runner;
use super::aarch64::word::Word;
use super::copy::Traced;
use super::flow::Node;
use super::interval::Known;
use super::isa::{NO_REGISTER, Operand, Step};
use super::openings::{self, Open, Openings};
use super::state::{Abi, SYSTEM_V, State};
use super::x86::X86;
use crate::function::signature::Domain;
use crate::harness::Argument;
use crate::harness::platform::{Platform, Processor};

const I386: Abi = Abi { word: 4, arguments: &[0, 1, 2], saved: &[3, 4, 5, 6, 7] };
const WIN64: Abi = Abi { word: 8, arguments: &[1, 2, 8, 9], saved: &[3, 4, 5, 6, 7, 12, 13, 14, 15] };
const AARCH64: Abi =
    Abi { word: 8, arguments: &[0, 1, 2, 3, 4, 5, 6, 7], saved: &[19, 20, 21, 22, 23, 24, 25, 26, 27, 28] };

pub(super) fn abi(Platform { processor, windows }: Platform) -> &'static Abi {
    match (processor, windows) {
        (Processor::X86, _) => &I386,
        (Processor::X86_64, true) => &WIN64,
        (Processor::X86_64, false) => &SYSTEM_V,
        (Processor::Aarch64, _) => &AARCH64,
    }
}

/// `None` if the code is too large, or if a case did what the analysis ruled out.
pub(super) fn openings(runner: &Runner, trust_domains: bool) -> Option<Openings> {
    let traced = &runner.traced;
    let abi = abi(runner.start.platform);
    let analyse = |domains: Option<bool>| analyse(traced, abi, domains.map(|domains| entry(runner, abi, domains)));
    let all = [analyse(None)?, analyse(Some(false))?, analyse(Some(trust_domains))?];
    Openings::borne_out(all, &traced.ways, &runner.goals)
}

/// With no stack pointer on AArch64, since nothing is followed there.
fn fresh(traced: &Traced, abi: &'static Abi) -> State {
    if traced.image.guest.platform.processor == Processor::Aarch64 { State::unknown(abi) } else { State::start(abi) }
}

fn entry(runner: &Runner, abi: &'static Abi, domains: bool) -> State {
    let harness = &runner.start.harness;
    let mut signature = runner.start.load.signature.clone();
    for &(index, _) in &signature.repeats {
        let param = &mut signature.params[index];
        param.domain.get_or_insert(Domain::Int(0, param.kind.scalar().limits().1));
    }
    let flat = openings::arguments(&signature, domains);
    let known = |argument: &Argument| match *argument {
        Argument::Number(param) => flat[param],
        Argument::Pointer { nullable } => (
            false,
            Known::between(if nullable { 0 } else { 4096 }, if abi.word == 4 { 0xffff_f000 } else { 1 << 56 }, 8),
        ),
    };
    let mut state = fresh(&runner.traced, abi);
    let arguments = harness.arguments.iter().map(known);
    match (runner.start.platform.processor, runner.start.platform.windows) {
        (Processor::X86_64, false) => return State::with_arguments(&arguments.collect::<Vec<_>>()),
        (Processor::X86_64, true) => {
            for (index, (_, known)) in arguments.enumerate().filter(|(_, (float, _))| !float) {
                match abi.arguments.get(index) {
                    Some(register) => state.set(*register, known),
                    None => state.set_slot(8 + 8 * index as i64, known),
                }
            }
        }
        (Processor::Aarch64, _) => {
            for ((_, known), at) in arguments.filter(|(float, _)| !float).zip(abi.arguments) {
                state.set(*at, known);
            }
        }
        (Processor::X86, _) => {
            let mut registers = [1, 2].into_iter().take(harness.in_registers);
            let mut offset = 4;
            for (argument, (float, known)) in harness.arguments.iter().zip(arguments) {
                let params = &runner.start.load.signature.params;
                let wide = matches!(*argument, Argument::Number(param) if params[param].kind.scalar().size() == 8);
                match (float || wide, registers.len()) {
                    // Compilers disagree on whether this uses up a register.
                    (true, 1..) if !float => break,
                    (true, _) => offset += if wide { 8 } else { 4 },
                    (false, _) if let Some(register) = registers.next() => state.set(register, known.cut(4)),
                    (false, _) => {
                        state.set_slot(offset, known.cut(4));
                        offset += 4;
                    }
                }
            }
        }
    }
    state
}

fn analyse(traced: &Traced, abi: &'static Abi, entry: Option<State>) -> Option<Open> {
    let Traced { flow, image, .. } = traced;
    let mut factory = InstructionInfoFactory::new();
    let called = |root: &u64| matches!(image.entries[..], [(_, entry)] if entry == *root) && image.linked.is_empty();
    let start = |root: &u64| entry.clone().filter(|_| called(root)).unwrap_or_else(|| fresh(traced, abi));
    let starts =
        flow.roots.iter().map(|root| (*root, if called(root) { start(root) } else { State::unknown(abi) })).collect();
    let x86 = X86::of(image);
    openings::settle(&flow.nodes, starts, |node, mut state, open| {
        let address = node.instruction.address;
        let mut arrivals = Vec::new();
        if let Some(condition) = node.instruction.condition {
            let mut judged = state.clone();
            // `cbz` and `tbz` make a comparison of their own, and leave the flags alone.
            let own = node.instruction.compared.filter(|_| !node.instruction.reads_flags);
            if let Some(compared) = own {
                judged.compare(compared.left.base.into(), Known::exactly(0, 8), compared.scalar.size());
            }
            let nibble = condition.nibble.filter(|_| own.is_none_or(|compared| !compared.masked));
            let given = |held: u8| nibble.map_or(Some(state.clone()), |nibble| judged.given(nibble ^ 1 ^ held));
            let ways = [0, 1].map(|held| given(held).map(|way| if own.is_some() { way.without_flags() } else { way }));
            open.ties.extend(state.may_tie().then_some(address));
            open.ways.extend((0..).zip(&ways).filter(|(_, state)| state.is_some()).map(|(way, _)| (address, way)));
            if matches!(node.instruction.step, Step::Branch(_)) && (condition.nibble.is_some() || x86.is_none()) {
                return node.successors().into_iter().zip(ways).filter_map(|(to, state)| Some((to, state?))).collect();
            }
        }
        match (&node.instruction.step, &x86) {
            (Step::Table { targets, .. }, _) => open.ways.extend((0..targets.len() as u32).map(|way| (address, way))),
            _ if node.is_call() => {
                arrivals.extend(node.callee.map(|callee| (callee, state.for_callee(fresh(traced, abi)))));
                state.after_call();
                if abi.word == 4 {
                    state.move_stack(popped(traced, node).map(i64::from));
                }
            }
            (_, Some(x86)) => {
                let raw = x86.raw(image, address);
                open.reads.remove(&address);
                open.reads.extend(state.indexed_read(&raw).map(|read| (address, read)));
                match x86.fetch_of_address(image, &raw).map(|code| code[0]) {
                    Some(0x68) => {
                        state.move_stack(Some(-4));
                        state.forget_slots();
                    }
                    Some(opcode) => state.set(usize::from(opcode & 7), Known::Nothing),
                    None => state.apply(
                        &raw,
                        &|at, size| image.number(at, size).filter(|_| image.is_constant(at)),
                        &mut factory,
                    ),
                }
            }
            (_, None) => apply(&mut state, Word::at(image, address)),
        }
        arrivals.extend(node.successors().into_iter().map(|next| (next, state.clone())));
        arrivals
    })
}

/// What a 32-bit call takes off the stack, where its callee shows it.
fn popped(traced: &Traced, call: &Node) -> Option<u16> {
    let pops = traced.flow.pops(call.callee?);
    pops.first().copied().filter(|_| pops.len() == 1)
}

/// An AArch64 instruction that does not branch.
fn apply(state: &mut State, word: Word) {
    let size = usize::from(word.size());
    let to = word.bits(0, 5) as usize;
    let read = |state: &State, operand: Operand| match operand.base {
        NO_REGISTER => Known::exactly(0, size),
        register => state.get(register.into()).cut(size),
    };
    let first = read(state, word.register(5));
    let second = read(state, word.register(16));
    let on_stack = word.bits(5, 5) == 31;
    if word.sets_flags() || word.is(0xffff_ffe0, 0xd51b_4200) {
        *state = state.clone().without_flags();
        let immediate = word.arithmetic_immediate().filter(|_| word.is(0x7f80_0000, 0x7100_0000));
        let right =
            immediate.map(|value| Known::exactly(value, size)).or(word.is(0x7fe0_fc00, 0x6b00_0000).then_some(second));
        if let Some(right) = right.filter(|_| !on_stack) {
            state.compare(word.bits(5, 5) as usize, right, size);
        }
    }
    let known = match () {
        () if word.is(0x7fe0_ffe0, 0x2a00_03e0) => second,
        () if word.is(0x7f80_0000, 0x5280_0000) => {
            Known::exactly(u64::from(word.bits(5, 16)) << (16 * word.bits(21, 2)), size)
        }
        () if word.is(0x7f80_0000, 0x1200_0000)
            && let Some(mask) = word.mask() =>
        {
            Known::between(0, first.view(size, false).1.min(mask.into()), size)
        }
        () if let Some(by) = word.arithmetic_immediate().filter(|_| !on_stack) => {
            let (low, high) = first.span(size);
            let by = i128::from(by) * if word.bits(30, 1) == 1 { -1 } else { 1 };
            Known::between(low + by, high + by, size)
        }
        () if word.computes() => Known::any(size),
        () => Known::Nothing,
    };
    let memory = word.is(0x0a00_0000, 0x0800_0000);
    let single = word.is(0x3a00_0000, 0x3800_0000) && !word.is(0x3b20_0400, 0x3820_0400);
    let pair = word.is(0x3a00_0000, 0x2800_0000);
    let atomic = word.is(0x3b20_0c00, 0x3820_0000);
    let loads = word.load().is_some() && word.bits(26, 1) == 0;
    let written: &[(u32, bool)] = match () {
        () if memory && single && !atomic => &[(0, loads), (5, word.is(0x3b20_0400, 0x3800_0400))],
        () if memory && pair => &[(0, loads), (10, loads), (5, word.bits(23, 1) == 1)],
        () if memory => &[(0, true), (5, true), (10, true), (16, true)],
        // Of the float and vector instructions, only conversions and moves of an element write a general register.
        () if word.is(0x0e00_0000, 0x0e00_0000) => &[(
            0,
            word.is(0x5f20_fc00, 0x1e20_0000) || word.is(0x5f20_0000, 0x1e00_0000) || word.is(0xbfe0_ec00, 0x0e00_2c00),
        )],
        () => &[(0, !word.is(0x7c00_0000, 0x1400_0000) && !word.is(0x3fe0_0000, 0x3a40_0000))],
    };
    for (field, _) in written.iter().filter(|(_, written)| *written) {
        state.set(word.bits(*field, 5) as usize, Known::Nothing);
    }
    if word.computes() {
        state.set(to, known);
    }
}
