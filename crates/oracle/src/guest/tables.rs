//! The faults that go into constants and tables in read-only data.

use std::collections::BTreeSet;

use machine::Table;

use super::Runner;
use super::copy::Traced;
use super::isa::{Instruction, NO_REGISTER, Step};
use super::openings::Open;
use super::x86::{X86, tables};
use crate::function::scalar::Scalar;
use crate::function::wire::{Change, Fault, Survey};

/// Of each table, faults go into this many entries that were read, and this many that were not.
const READ_ENTRIES: usize = 16;
const UNREAD_ENTRIES: usize = 4;
const MAX_ENTRIES: u64 = 4096;

/// The widest step that leads from the first of these addresses to each of the others.
fn stride(addresses: &BTreeSet<u64>) -> u64 {
    addresses.iter().zip(addresses.iter().skip(1)).fold(0, |stride, (one, next)| tables::gcd(next - one, stride)).max(1)
}

/// The entries of a table that get a fault, spread over those that were read and those that were not.
fn sample(read: Vec<u64>, unread: Vec<u64>) -> impl Iterator<Item = u64> {
    [(read, READ_ENTRIES), (unread, UNREAD_ENTRIES)].into_iter().flat_map(|(entries, most)| {
        let step = entries.len().div_ceil(most).max(1);
        entries.into_iter().step_by(step)
    })
}

/// The one constant that an instruction reads, with its type.
fn constant_of(runner: &Runner, it: &Instruction) -> Option<(u64, Scalar)> {
    let (address, Some(scalar)) = it.refers? else { return None };
    let is_fixed = it.read?.index == NO_REGISTER
        && runner.goals.reads.get(&it.address).is_none_or(|read| read.iter().eq([&address]));
    // On 32 bits `refers` is a guess, which a read bears out.
    let was_read = || runner.goals.reads.values().any(|read| read.contains(&address));
    (it.step == Step::Next && is_fixed && was_read()).then_some((address, scalar))
}

/// The text of the fault that changes it.
pub(super) fn constant_fault(runner: &Runner, it: &Instruction) -> Option<String> {
    let (address, scalar) = constant_of(runner, it)?;
    let bits = runner.traced.image.number(address, scalar.size())?;
    let value = match scalar {
        Scalar::F32 => format!("{:?}", scalar.float(bits) as f32),
        Scalar::F64 => format!("{:?}", scalar.float(bits)),
        _ => format!("{bits:#x}"),
    };
    Some(format!("{}, with the lowest bit of its constant ({value}) changed", it.text))
}

/// A table reaches as far as its index can, where that is known, and else as far as it was read.
pub(super) fn add_to(
    survey: &mut Survey,
    runner: &Runner,
    open: Option<&Open>,
    half_excused: &BTreeSet<u64>,
    never_read: &BTreeSet<u64>,
) {
    let Traced { image, flow, .. } = &runner.traced;
    let mut planted = BTreeSet::new();
    let jump_tables: Vec<_> = flow
        .nodes
        .values()
        .filter_map(|node| match &node.instruction.step {
            Step::Table { table, .. } => Some(table),
            _ => None,
        })
        .collect();
    let all: BTreeSet<u64> = runner.goals.reads.values().flatten().copied().collect();
    for (load, read) in runner.goals.reads.iter().filter(|(load, _)| !half_excused.contains(load)) {
        let (it, Some((&first, &last))) = (&flow.nodes[load].instruction, read.first().zip(read.last())) else {
            continue;
        };
        if constant_of(runner, it).is_some() || jump_tables.iter().any(|table| table.contains(&first)) {
            continue;
        }
        let bounds = open
            .and_then(|open| open.reads.get(load))
            .filter(|(low, high)| image.is_constant(*low) && image.is_constant(*high));
        let (first, last, stride) = match (bounds, X86::of(image)) {
            (Some(&(low, high)), Some(x86)) => {
                let before = |at: u64| flow.nodes.get(&at)?.from;
                (low, high, tables::stride(&x86.raw(image, *load), x86.earlier(image, *load, &before)))
            }
            _ => (first, last, stride(read)),
        };
        let own = |address: u64| address.wrapping_sub(image.base);
        let is_unread = |entry: &u64| !all.contains(entry) && !never_read.contains(&own(*entry));
        let between = (first..=last).step_by(stride as usize).filter(is_unread);
        let unread: Vec<u64> = if (last - first) / stride > MAX_ENTRIES { Vec::new() } else { between.collect() };
        let entries = own(first)..=own(last);
        survey.tables.push(Table { load: own(*load), entries, unread: unread.iter().copied().map(own).collect() });
        for entry in sample(read.iter().copied().collect(), unread).filter(|entry| planted.insert(*entry)) {
            let address = own(entry);
            let text = format!("{}, with the table entry at {address:#x} changed", it.text);
            let change = Change::TableEntry { address };
            survey.faults.push(Fault { address: own(*load), change, text });
        }
    }
}
