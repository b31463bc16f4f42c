//! Finds work that reaches nothing but a result that the signature leaves out.
//!
//! Compilers emit no dead work. So an instruction that is dead under the declared result, and live if every result
//! register counts, shows that the result is declared too narrow.

use std::collections::{BTreeMap, BTreeSet};

use iced_x86::{Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};

use super::conditions;
use super::flow::{Callee, Flow, Step};
use super::operands::{is_high_byte, is_write};
use crate::function::scalar::Scalar;

const MAX_INSTRUCTIONS: usize = 30_000;
const KEPT_FOR_THE_CALLER: [Register; 7] =
    [Register::RBX, Register::RBP, Register::RSP, Register::R12, Register::R13, Register::R14, Register::R15];
const RESULTS: [Register; 4] = [Register::RAX, Register::RDX, Register::XMM0, Register::XMM1];

/// What something later reads.
#[derive(Clone, Copy, Default, PartialEq)]
struct Live {
    /// The bits of each general register.
    bits: [u64; 16],
    /// A bit for each vector register.
    vectors: u32,
    flags: u32,
}

impl Live {
    const ALL: Live = Live { bits: [u64::MAX; 16], vectors: u32::MAX, flags: u32::MAX };

    /// Nothing, for a register that is neither general nor a vector.
    fn of(register: Register) -> Live {
        let mut live = Live::default();
        if register.is_gpr() {
            let bits = u64::MAX >> (64 - 8 * register.size());
            live.bits[register.full_register().number()] = if is_high_byte(register) { bits << 8 } else { bits };
        } else if register.is_vector_register() {
            live.vectors = 1 << register.number();
        }
        live
    }

    fn with(self, other: Live, combine: fn(u64, u64) -> u64) -> Live {
        Live {
            bits: std::array::from_fn(|number| combine(self.bits[number], other.bits[number])),
            vectors: combine(self.vectors.into(), other.vectors.into()) as u32,
            flags: combine(self.flags.into(), other.flags.into()) as u32,
        }
    }

    fn or(self, other: Live) -> Live {
        self.with(other, |one, other| one | other)
    }

    fn meets(self, other: Live) -> bool {
        self.with(other, |one, other| one & other) != Live::default()
    }
}

/// What is live before an instruction that goes on to the next, and whether it is dead.
fn before(instruction: &Instruction, after: Live, factory: &mut InstructionInfoFactory) -> (Live, bool) {
    let info = factory.info(instruction);
    let mut read = Live { flags: instruction.rflags_read(), ..Live::default() };
    let mut written = Live { flags: instruction.rflags_modified(), ..Live::default() };
    let mut replaced = written;
    let mut only_computes = instruction.op_count() > 0 && !instruction.is_stack_instruction();
    only_computes &= !info.used_memory().iter().any(|used| is_write(used.access()));
    for used in info.used_registers() {
        let register = Live::of(used.register());
        if is_write(used.access()) {
            written = written.or(register);
            only_computes &= register != Live::default();
        }
        if used.access() == OpAccess::Write {
            replaced = replaced.or(register);
        } else {
            read = read.or(register);
        }
    }
    if only_computes && written != Live::default() && !written.meets(after) {
        return (after, true);
    }
    // A shift to the left needs only the bits that end up where something reads them.
    let shifts = instruction.mnemonic() == Mnemonic::Shl && instruction.op0_kind() == OpKind::Register;
    if let Ok(count) = instruction.try_immediate(1)
        && shifts
        && instruction.op0_register().size() >= 4
        && after.flags & written.flags == 0
    {
        let number = instruction.op0_register().full_register().number();
        read.bits[number] &= after.bits[number] >> (count % 64);
    }
    (after.with(replaced, |live, replaced| live & !replaced).or(read), false)
}

/// The dead instructions of `body`, where `results` is what its caller reads.
fn dead(flow: &Flow, body: &BTreeSet<u64>, results: Live) -> BTreeSet<u64> {
    let at_return = KEPT_FOR_THE_CALLER.into_iter().map(Live::of).fold(results, Live::or);
    let mut factory = InstructionInfoFactory::new();
    let mut live: BTreeMap<u64, Live> = BTreeMap::new();
    loop {
        let mut dead = BTreeSet::new();
        let mut is_settled = true;
        for address in body.iter().rev() {
            let node = &flow.nodes[address];
            let successors = node.successors().into_iter().filter_map(|next| live.get(&next).copied());
            let after = successors.fold(Live::default(), Live::or);
            let (now, is_dead) = match node.step {
                Step::Stop if node.instruction.mnemonic() == Mnemonic::Ret => (at_return, false),
                Step::Leave { to: Callee::Local(_), call: false, .. } => (after, false),
                Step::Stop | Step::Leave { .. } => (Live::ALL, false),
                Step::Next if flow.unmeasured.contains_key(address) => (Live::ALL, false),
                _ => before(&node.instruction, after, &mut factory),
            };
            if is_dead {
                dead.insert(*address);
            }
            let known = live.entry(*address).or_default();
            is_settled &= known.or(now) == *known;
            *known = known.or(now);
        }
        if is_settled {
            return dead;
        }
    }
}

/// The first instruction of the function at `entry` whose work only a wider result than `result` would show.
pub(super) fn first(flow: &Flow, entry: u64, result: Option<Scalar>) -> Option<&Instruction> {
    let mut body = BTreeSet::new();
    let mut pending = vec![entry];
    while let Some(address) = pending.pop() {
        if let Some(node) = flow.nodes.get(&address)
            && body.insert(address)
        {
            pending.extend(node.successors());
        }
    }
    if body.len() > MAX_INSTRUCTIONS {
        return None;
    }
    let declared = match result {
        None => Live::default(),
        Some(scalar) if scalar.is_float() => Live::of(Register::XMM0),
        Some(scalar) => Live::of(match scalar.size() {
            1 => Register::AL,
            2 => Register::AX,
            4 => Register::EAX,
            _ => Register::RAX,
        }),
    };
    let dead_anyway = dead(flow, &body, RESULTS.into_iter().map(Live::of).fold(declared, Live::or));
    // Compilers clear a register before they set its low byte, and after it held the stack protector's value.
    let instruction = |address: &u64| &flow.nodes[address].instruction;
    let clears_idly = result.is_some() || body.iter().map(instruction).any(conditions::checks_stack);
    let clears = |it: &Instruction| {
        matches!(it.mnemonic(), Mnemonic::Xor | Mnemonic::Pxor | Mnemonic::Xorps)
            && it.op0_register() == it.op1_register()
    };
    let wasted = dead(flow, &body, declared);
    wasted.difference(&dead_anyway).map(instruction).find(|it| !(clears_idly && clears(it)))
}
