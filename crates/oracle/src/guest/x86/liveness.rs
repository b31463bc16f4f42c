//! Finds work that reaches nothing but a result, or an argument of a stub, that the declarations leave out.
//!
//! Compilers emit no dead work. So an instruction that is dead under the declared result, and live if every result
//! register counts, shows that the result is declared too narrow.

use std::collections::{BTreeMap, BTreeSet};

use iced_x86::{Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};

use super::conditions;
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
    // The x87's registers are not followed.
    only_computes &= !instruction.fpu_stack_increment_info().writes_top();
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

/// What an instruction does with the registers, where the instruction itself does not tell all.
pub(crate) enum Role {
    Computes,
    Returns,
    Jumps,
    /// It may read anything.
    Unknown,
    /// It goes to a stub, which reads no argument from the registers that are `spare`.
    Calls {
        stub: String,
        spare: Vec<Register>,
    },
}

pub(crate) struct Place {
    pub instruction: Instruction,
    pub successors: Vec<u64>,
    pub role: Role,
}

/// One function's instructions, or none if there are too many.
pub(crate) struct Body(BTreeMap<u64, Place>);

fn all_of(registers: &[Register]) -> Live {
    registers.iter().map(|register| Live::of(*register)).fold(Live::default(), Live::or)
}

fn c_name(result: Option<Scalar>) -> String {
    result.map_or("void".into(), Scalar::c_name)
}

/// Why a result register with more than 32 bits in it is a blind spot.
pub(crate) fn wider(result: Option<Scalar>) -> String {
    format!("the original returns more than the 32 bits of {}; declare a result of 64", c_name(result))
}

impl Body {
    pub(crate) fn of(entry: u64, place: impl Fn(u64) -> Option<Place>) -> Self {
        let mut places = BTreeMap::new();
        let mut pending = vec![entry];
        while let Some(address) = pending.pop() {
            if !places.contains_key(&address)
                && let Some(place) = place(address)
            {
                pending.extend(&place.successors);
                places.insert(address, place);
            }
        }
        if places.len() > MAX_INSTRUCTIONS {
            places.clear();
        }
        Self(places)
    }

    /// The dead instructions, where `results` is what the caller reads and the stub `strict` reads only what it declares.
    fn dead(&self, results: Live, strict: Option<&str>) -> BTreeSet<u64> {
        let at_return = all_of(&KEPT_FOR_THE_CALLER).or(results);
        let mut factory = InstructionInfoFactory::new();
        let mut live: BTreeMap<u64, Live> = BTreeMap::new();
        loop {
            let mut dead = BTreeSet::new();
            let mut is_settled = true;
            for (address, Place { instruction, successors, role }) in self.0.iter().rev() {
                let after =
                    successors.iter().filter_map(|next| live.get(next).copied()).fold(Live::default(), Live::or);
                let (now, is_dead) = match role {
                    Role::Computes => before(instruction, after, &mut factory),
                    Role::Returns => (at_return, false),
                    Role::Jumps => (after, false),
                    Role::Calls { stub, spare } if strict == Some(stub.as_str()) => {
                        let target =
                            [instruction.op0_register(), instruction.memory_base(), instruction.memory_index()];
                        (Live::ALL.with(all_of(spare), |all, spare| all & !spare).or(all_of(&target)), false)
                    }
                    Role::Calls { .. } | Role::Unknown => (Live::ALL, false),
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

    /// The first instruction whose work only a wider result would show, and why that is a blind spot.
    /// A register has `word` bytes, and the file lies `base` above its own addresses.
    pub(crate) fn narrow_result(&self, result: Option<Scalar>, word: usize, base: u64) -> Option<(u64, String)> {
        let declared = match result {
            None => Live::default(),
            Some(scalar) if scalar.is_float() => Live::of(Register::XMM0),
            Some(scalar) if scalar.size() > word => all_of(&[Register::EAX, Register::EDX]),
            Some(scalar) => Live::of(match scalar.size() {
                1 => Register::AL,
                2 => Register::AX,
                4 => Register::EAX,
                _ => Register::RAX,
            }),
        };
        let dead_anyway = self.dead(all_of(&RESULTS), None);
        // Compilers clear a register before they set its low byte, and after it held the stack protector's value.
        let clears_idly = result.is_some() || self.0.values().any(|place| conditions::checks_stack(&place.instruction));
        let wasted = self.dead(declared, None);
        let mut wasted = wasted.difference(&dead_anyway).map(|address| &self.0[address].instruction);
        let first = wasted.find(|it| !(clears_idly && clears(it)))?;
        let shown = conditions::show(first, base);
        let why =
            format!("{shown}: this is work for a result that {} leaves out; declare the real result", c_name(result));
        Some((first.ip().wrapping_sub(base), why))
    }

    /// For each stub, the first instruction whose work only an argument that the stub lacks would show.
    pub(crate) fn spare_arguments(&self, base: u64) -> Vec<(u64, String)> {
        let mut stubs = BTreeSet::new();
        for place in self.0.values() {
            if let Role::Calls { stub, .. } = &place.role {
                stubs.insert(stub.as_str());
            }
        }
        if stubs.is_empty() {
            return Vec::new();
        }
        let dead_anyway = self.dead(all_of(&RESULTS), None);
        let mut found = Vec::new();
        for stub in stubs {
            if let Some(address) = self.dead(all_of(&RESULTS), Some(stub)).difference(&dead_anyway).next() {
                let shown = conditions::show(&self.0[address].instruction, base);
                let why = format!(
                    "{shown}: this is an argument that {stub} does not declare, and is not compared; declare it"
                );
                found.push((address.wrapping_sub(base), why));
            }
        }
        found
    }
}

fn clears(instruction: &Instruction) -> bool {
    matches!(instruction.mnemonic(), Mnemonic::Xor | Mnemonic::Pxor | Mnemonic::Xorps)
        && instruction.op0_register() == instruction.op1_register()
}
