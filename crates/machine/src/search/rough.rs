//! States that callers bring about and chance does not: one object given twice, objects that overlap, and long ones.

use std::collections::BTreeSet;

use super::check::{Check, Tried};
use super::goals::Aim;
use super::judge::Found;
use super::make::Style;
use crate::run::state::{Case, Cell, Place};

/// So many of the states that were kept are made rough.
const STATES: usize = 24;
const MOST_POINTERS: usize = 6;
const DISTANCES: [i128; 9] = [0, 1, -1, 2, 4, -4, 8, -8, 16];
/// Past the edges of 8 and 16 bits, and of a 32-bit sum of small products or of bytes.
const LENGTHS: [u64; 4] = [300, 70_000, 1 << 20, 17 << 20];
/// A round of a loop may take so many ops.
const ROUND_FUEL: u64 = 64;
const MOST_COUNTS: usize = 3;

impl Check {
    /// The kept states that do most, and a fair share of the rest.
    fn sample(&self) -> Vec<(Case, u64)> {
        let mut entries: Vec<_> = self.corpus.iter().filter(|entry| entry.case.cells.len() < 2000).collect();
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.spent));
        entries
            .iter()
            .step_by(entries.len().div_ceil(STATES).max(1))
            .map(|entry| (entry.case.clone(), entry.spent))
            .collect()
    }

    pub(super) fn try_overlapping(&mut self) -> Result<(), Found> {
        for (case, spent) in self.sample() {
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
        for (case, spent) in self.sample() {
            for index in 0..case.cells.len().min(32) {
                let key = (case.cells[index].reader, spent.ilog2());
                if grown < MOST_COUNTS && tried.insert(key) && self.lengthen(&case, index, spent)? {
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
        for (step, length) in LENGTHS.into_iter().enumerate() {
            let is_rising = |goal: &super::goals::Goal| {
                goal.aim == Aim::Wraps && goal.is_open() && goal.peak >= u128::from(LENGTHS[step - 1]) * 8
            };
            if step > 1 && !self.goals.all.iter().any(is_rising) {
                return Ok(true);
            }
            let mut long = Case { fill: 0xff, ..case.clone() };
            let cell = case.cells[index];
            match self.world.layout.object_of(cell.value) {
                Some(object) if length < self.world.layout.object_range(object).end - cell.value as u64 => {
                    let range = self.world.layout.object_range(object);
                    long.cells
                        .retain(|it| !matches!(it.place, Place::Memory { address, .. } if range.contains(&address)));
                    long.cells.push(Cell {
                        place: Place::Memory { address: cell.value as u64 + length, size: 1 },
                        value: 0,
                        ..cell
                    });
                }
                None if length < 1 << (u32::from(cell.place.size().min(7)) * 8) => {
                    long.cells[index].value = length.into()
                }
                _ => return Ok(step > 0),
            }
            let Tried::Compared(now) = self.try_case(&long, 4 * spent + length * ROUND_FUEL, false)? else {
                return Ok(step > 0);
            };
            if now < spent / 2 + length / 8 {
                return Ok(step > 0);
            }
        }
        Ok(true)
    }
}
