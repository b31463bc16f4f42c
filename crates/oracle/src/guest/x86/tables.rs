//! Works out how far apart the entries of a table are, from the code that indexes it.

use std::collections::{BTreeMap, BTreeSet};

use iced_x86::{Instruction, InstructionInfoFactory, Mnemonic, OpKind, Register};

use super::operands::is_write;

const MAX_EARLIER: usize = 2000;

pub(crate) fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// The registers whose sum an address is, each with its factor.
fn address_terms(instruction: &Instruction) -> Vec<(Register, u64)> {
    vec![(instruction.memory_base(), 1), (instruction.memory_index(), instruction.memory_index_scale().into())]
}

/// The same for what an instruction gives, if that is such a sum.
fn terms(instruction: &Instruction) -> Option<Vec<(Register, u64)>> {
    use Mnemonic::*;
    let first = instruction.op0_register();
    let second = instruction.op1_register();
    let last = instruction.op_count().checked_sub(1)?;
    Some(match (instruction.mnemonic(), instruction.op1_kind(), instruction.try_immediate(last)) {
        (Lea, ..) => address_terms(instruction),
        (Mov, _, Ok(_)) => Vec::new(),
        (Mov | Movsxd, OpKind::Register, _) => vec![(second, 1)],
        (Add | Sub, _, Ok(_)) => vec![(first, 1)],
        (Add, OpKind::Register, _) => vec![(first, 1), (second, 1)],
        (Shl, _, Ok(count)) => vec![(first, 1 << (count % 64))],
        (Imul, OpKind::Register, Ok(factor)) => vec![(second, factor)],
        _ => return None,
    })
}

/// The step between the addresses that `load` can read. `earlier` is the instructions before it, the nearest first.
pub(crate) fn stride(load: &Instruction, earlier: impl Iterator<Item = Instruction>) -> u64 {
    fn add(factors: &mut BTreeMap<Register, u64>, terms: Vec<(Register, u64)>, times: u64) {
        for (register, factor) in terms.into_iter().filter(|(register, _)| register.is_gpr()) {
            let sum = factors.entry(register.full_register()).or_default();
            *sum = sum.wrapping_add(factor.wrapping_mul(times));
        }
    }
    let mut factory = InstructionInfoFactory::new();
    let mut factors = BTreeMap::new();
    let mut stride = 0;
    add(&mut factors, address_terms(load), 1);
    for instruction in earlier.take(MAX_EARLIER) {
        let used = factory.info(&instruction).used_registers().iter();
        let written: BTreeSet<Register> =
            used.filter(|it| is_write(it.access())).map(|it| it.register().full_register()).collect();
        for register in written {
            match (factors.remove(&register), terms(&instruction)) {
                (Some(factor), Some(terms)) => add(&mut factors, terms, factor),
                (Some(factor), None) => stride = gcd(stride, factor),
                (None, _) => {}
            }
        }
    }
    let least = u64::from(load.memory_index_scale()).max(load.memory_size().size() as u64);
    factors.into_values().fold(stride, gcd).max(least)
}
