//! What the cases so far have shown at each site of one side.

use std::collections::HashSet;

use super::shape::{Case, Shape, Type};
use crate::function::signature::Domain;
use crate::probes::wire::{Change, Event, Fault, Kind, Site};

/// An index below this is worth a case of its own.
const TABLE_ENTRIES: i64 = 512;

#[derive(Clone, Default)]
pub(super) struct Seen {
    /// False and true. What is no condition has only the second.
    pub ways: [bool; 2],
    pub was_equal: bool,
    /// How near its operands have come.
    nearest: Option<u64>,
    indexes: HashSet<i64>,
    /// Each operand, if it has always been the same.
    fixed: [Option<i64>; 2],
    /// The parameters that an operand has always equalled.
    followed: Vec<Followed>,
}

#[derive(Clone)]
struct Followed {
    param: usize,
    operand: usize,
    /// Whether it has been at each end of its range.
    ends: [bool; 2],
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum News {
    None,
    /// The operands of an open condition came nearer than before.
    Nearer,
    /// A way, a boundary or an index that is new.
    Reached,
}

/// A parameter's value or length, and the range of that.
fn measure(shape: &Shape, case: &Case, param: usize) -> Option<(i128, [i128; 2])> {
    match &shape.params[param].of {
        Type::Number { scalar, .. } if scalar.is_float() => None,
        Type::Number { scalar, domain, .. } => {
            let (low, high) = if let Some(Domain::Int(low, high)) = domain { (*low, *high) } else { scalar.limits() };
            Some((scalar.int(case.get(param).map_or(0, |value| value.bits())), [low, high]))
        }
        Type::List { lengths: (low, high), .. } if *high < super::shape::LONGEST => {
            Some((case.get(param).map_or(0, |value| value.items().len()) as i128, [*low as i128, *high as i128]))
        }
        _ => None,
    }
}

impl Seen {
    pub(super) fn is_reached(&self) -> bool {
        self.ways.contains(&true)
    }

    /// Whether a case that takes it further is still wanted.
    pub(super) fn is_open(&self, site: &Site) -> bool {
        match site.kind {
            Kind::Test => self.ways.contains(&false),
            Kind::Order => self.ways.contains(&false) || !self.was_equal,
            _ => false,
        }
    }

    pub(super) fn note(&mut self, site: &Site, event: &Event, shape: &Shape, case: &Case) -> News {
        let [a, b] = event.operands;
        let is_first = !self.is_reached();
        let is_new_way = !std::mem::replace(&mut self.ways[usize::from(event.held)], true);
        if site.kind == Kind::Index && (0..TABLE_ENTRIES).contains(&a) && self.indexes.insert(a) {
            return News::Reached;
        }
        if !matches!(site.kind, Kind::Test | Kind::Order) || site.bits.is_none() {
            return if is_new_way { News::Reached } else { News::None };
        }
        if is_first {
            self.fixed = [Some(a), Some(b)];
            let both = |param| [0, 1].map(|operand| Followed { param, operand, ends: [false; 2] });
            self.followed = (0..case.len()).flat_map(both).collect();
        }
        for (fixed, operand) in self.fixed.iter_mut().zip(event.operands) {
            fixed.take_if(|fixed| *fixed != operand);
        }
        self.followed.retain_mut(|followed| {
            let Some((value, range)) = measure(shape, case, followed.param) else { return false };
            followed.ends = [0, 1].map(|end| followed.ends[end] || value == range[end]);
            let operand = event.operands[followed.operand];
            operand == value as i64 || site.bits == Some(32) && operand == i64::from(value as i32)
        });
        let is_new_boundary = a == b && !std::mem::replace(&mut self.was_equal, true);
        let distance = a.abs_diff(b);
        if is_new_way || is_new_boundary {
            News::Reached
        } else if self.is_open(site) && self.nearest.is_none_or(|nearest| distance < nearest - nearest / 2) {
            self.nearest = Some(distance);
            News::Nearer
        } else {
            News::None
        }
    }

    /// The parameter that a condition compares with a constant which is not inside its range, if both ends were tried.
    pub(super) fn settled_by(&self, shape: &Shape) -> Option<usize> {
        self.followed.iter().filter(|followed| followed.ends == [true; 2]).find_map(|followed| {
            let constant = i128::from(self.fixed[1 - followed.operand]?);
            let (_, [low, high]) = measure(shape, &Vec::new(), followed.param)?;
            let is_outside = |constant: i128| constant <= low || constant >= high;
            // An operand does not say whether it has a sign.
            let readings = [constant, (constant as u32).into(), (constant as u64).into()];
            readings.into_iter().all(is_outside).then_some(followed.param)
        })
    }

    /// `is_settled` if the range of a parameter decides it.
    pub(super) fn faults(&self, index: usize, site: &Site, is_settled: bool) -> Vec<Fault> {
        let is_sign_test = self.fixed[1] == Some(0) && (site.what.contains("a < ") || site.what.contains("a >= "));
        match site.kind {
            _ if !self.is_reached() => Vec::new(),
            // A test of the sign asks for no limit that could be one off.
            Kind::Order if self.was_equal || !is_settled && !is_sign_test => {
                vec![(index, Change::Always), (index, Change::Boundary)]
            }
            Kind::Order | Kind::Test | Kind::Switch | Kind::Constant => vec![(index, Change::Always)],
            _ => Vec::new(),
        }
    }
}
