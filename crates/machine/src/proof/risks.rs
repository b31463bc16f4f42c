//! A proof that two sides compute the same must also show that the rebuild cannot fault where the original does not.

use std::collections::BTreeSet;

use super::Gap;
use super::product::Prover;
use super::walk::Risk;
use crate::code::op::Kind;
use crate::terms::{Term, Terms};

/// What the original reads is taken to be in an object that goes on this far.
const NEARBY: u128 = 1 << 16;

impl Prover<'_> {
    /// The rebuild may access only where the original has, and divide only by what the original has divided by.
    pub(super) fn weigh(&mut self, risks: &[Risk]) -> Result<(), Gap> {
        for risk in risks {
            let (base, offset) = self.terms.split(risk.value);
            let mut same_base = Terms::FALSE;
            let mut covered = Terms::FALSE;
            let mut lowest = i128::MAX;
            let mut highest = i128::MIN;
            let mut overlapped = BTreeSet::new();
            for known in self.risks.iter().filter(|known| (known.size == 0) == (risk.size == 0)) {
                if risk.size == 0 {
                    let zero = self.terms.constant(0, self.terms.bits(known.value));
                    let is_safe = self.terms.differ(known.value, zero);
                    let fails = self.terms.not(is_safe);
                    let stops = self.terms.and(known.guard, fails);
                    covered = self.terms.or(covered, stops);
                } else if self.terms.split(known.value).0 == base {
                    let start = self.terms.distance(known.value, risk.value).unwrap_or(0);
                    lowest = lowest.min(start);
                    highest = highest.max(start + i128::from(known.size));
                    overlapped
                        .extend((start < risk.size.into() && start + i128::from(known.size) > 0).then_some(start));
                    if start.unsigned_abs() < NEARBY {
                        same_base = self.terms.or(same_base, known.guard);
                    }
                }
            }
            // A compiler may read only the part of a field that it needs.
            let is_inside = lowest <= 0 && highest >= risk.size.into();
            let is_field = overlapped.len() == 1 && offset.is_multiple_of(risk.size.into());
            if risk.size == 0 {
                let zero = self.terms.constant(0, self.terms.bits(risk.value));
                let is_safe = self.terms.differ(risk.value, zero);
                covered = self.terms.or(covered, is_safe);
            } else if is_inside || is_field {
                covered = same_base;
            }
            let uncovered = self.terms.not(covered);
            let wrong = self.terms.and(risk.guard, uncovered);
            if !self.refutes(Terms::TRUE, wrong) {
                let elsewhere = self.within_another_access(risk);
                let nowhere = self.terms.not(elsewhere);
                if risk.size == 0 || !self.refutes(wrong, nowhere) {
                    return Err(Gap::Risk);
                }
            }
        }
        Ok(())
    }

    fn within_another_access(&mut self, risk: &Risk) -> Term {
        const MOST: usize = 64;
        let mut within = Terms::FALSE;
        for known in self.risks.iter().rev().filter(|known| known.size >= risk.size.max(1)).take(MOST) {
            let above = self.terms.subtract(risk.value, known.value);
            let room = self.terms.constant((known.size - risk.size + 1).into(), self.terms.bits(above));
            let is_inside = self.terms.less(Kind::Less, above, room);
            let both = self.terms.and(known.guard, is_inside);
            within = self.terms.or(within, both);
        }
        within
    }
}
