//! States that callers bring about and chance does not: one object given twice, objects that overlap, and long ones.

use std::collections::BTreeSet;

use super::check::{Check, Tried};
use super::goals::{Aim, Goal};
use super::judge::Found;
use super::make::Style;
use crate::run::state::{Case, Cell, Place};

/// So many of the states that were kept are made rough.
const STATES: usize = 24;
const MOST_POINTERS: usize = 6;
const DISTANCES: [i128; 9] = [0, 1, -1, 2, 4, -4, 8, -8, 16];
/// At and past the edges of 8 and 16 bits, and of a 32-bit sum of small products or of bytes.
const LENGTHS: [u64; 6] = [256, 300, 1 << 16, ALWAYS, 1 << 20, 17 << 20];
/// A longer input is tried only while a sum is rising.
const ALWAYS: u64 = 70_000;
const MOST_FILLS: usize = 10;
/// A round of a loop may take so many ops.
const ROUND_FUEL: u64 = 64;
/// Neither kind of rough state is tried further once its runs have taken this many ops.
const WORK: u64 = 30_000_000;
const MOST_COUNTS: usize = 3;

impl Check {
    /// A fair share of the kept states, the cheapest first.
    fn sample(&self) -> Vec<(Case, u64)> {
        let mut entries: Vec<_> = self.corpus.iter().filter(|entry| entry.case.cells.len() < 2000).collect();
        entries.sort_by_key(|entry| entry.spent);
        entries
            .iter()
            .step_by(entries.len().div_ceil(STATES).max(1))
            .map(|entry| (entry.case.clone(), entry.spent))
            .collect()
    }

    pub(super) fn try_overlapping(&mut self) -> Result<(), Found> {
        let limit = self.work + WORK;
        for (case, spent) in self.sample() {
            if self.work > limit || self.is_late() {
                break;
            }
            let is_pointer = |index: &usize| self.world.layout.object_of(case.cells[*index].value).is_some();
            let pointers: Vec<_> = (0..case.cells.len()).filter(is_pointer).take(MOST_POINTERS).collect();
            for (place, first) in pointers.iter().enumerate() {
                for (second, distance) in
                    pointers[place + 1..].iter().flat_map(|second| DISTANCES.map(|distance| (second, distance)))
                {
                    let mut rough = case.clone();
                    rough.cells[*second].value = case.cells[*first].value.wrapping_add_signed(distance);
                    self.try_case(&rough, super::check::fuel_for(spent), true)?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn try_long(&mut self) -> Result<(), Found> {
        if !self.plan.bodies.iter().flatten().any(|address| self.world.body(*address).in_loops().contains(&true))
            && !self.scans_memory()
        {
            return Ok(());
        }
        for length in [300, 700] {
            for _ in 0..4 {
                self.values.style = Style::Long(length);
                self.try_case(&Case::default(), length as u64 * 8 * ROUND_FUEL, true)?;
            }
        }
        let mut tried = BTreeSet::new();
        let mut grown = 0;
        let limit = self.work + WORK;
        for (case, spent) in self.sample() {
            for index in 0..case.cells.len().min(32) {
                let key = (case.cells[index].reader, spent.ilog2());
                if grown < MOST_COUNTS
                    && self.work < limit
                    && !self.is_late()
                    && tried.insert(key)
                    && self.lengthen(&case, index, spent)?
                {
                    grown += 1;
                }
            }
        }
        Ok(())
    }

    fn scans_memory(&self) -> bool {
        let is_scan = |callee: &u64| self.world.import(*callee).is_some_and(|it| it.name.contains("str"));
        self.plan.calls.iter().flat_map(|calls| calls.keys()).any(is_scan)
    }

    /// Takes one cell for a count, or for a pointer to text, and makes that longer while the run grows with it.
    fn lengthen(&mut self, case: &Case, index: usize, spent: u64) -> Result<bool, Found> {
        let mut grows = false;
        // A counter may count only the bytes that the code looks for.
        for fill in [0xff].into_iter().chain(self.values.bytes().take(MOST_FILLS)) {
            for (step, length) in LENGTHS.into_iter().enumerate() {
                let is_rising = |goal: &Goal| {
                    goal.aim == Aim::Wraps && goal.is_open() && goal.peak >= u128::from(LENGTHS[step - 1]) * 8
                };
                if length > ALWAYS && (fill != 0xff || !self.goals.all.iter().any(is_rising)) {
                    break;
                }
                let Some(long) = self.long(case, index, length, fill) else { break };
                match self.try_case(&long, 4 * spent + length * ROUND_FUEL, false)? {
                    Tried::Compared(now) if now >= spent / 2 + length / 8 => grows = true,
                    _ => break,
                }
            }
        }
        Ok(grows)
    }

    fn long(&self, case: &Case, index: usize, length: u64, fill: u8) -> Option<Case> {
        let layout = self.world.layout;
        let cell = case.cells[index];
        let mut long = Case { fill, ..case.clone() };
        let Some(object) = layout.object_of(cell.value).map(|object| layout.object_range(object)) else {
            long.cells[index].value = length.into();
            long.cells.retain(|it| it.place == cell.place || !matches!(it.place, Place::Memory { size: 1, .. }));
            return (length < 1 << (u32::from(cell.place.size().min(7)) * 8)).then_some(long);
        };
        let end = cell.value as u64 + length;
        long.cells.retain(|it| !matches!(it.place, Place::Memory { address, .. } if object.contains(&address)));
        long.cells.push(Cell { place: Place::Memory { address: end, size: 1 }, value: 0, ..cell });
        object.contains(&end).then_some(long)
    }
}
