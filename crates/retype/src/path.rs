//! Which field or element of a type an address leads to.

use crate::tree::Sort;
use crate::types::{GAP, Type, Types};

/// An index may start so many elements before its array.
pub const BIAS: i64 = 4;

#[derive(Clone, Debug)]
pub enum Step {
    /// A record, and the place of one of its fields.
    Field(usize, usize),
    /// Each of `terms` has its place among the address's terms, and how many elements it counts for.
    Index { terms: Vec<(usize, i64)>, constant: i64 },
}

#[derive(Clone, Copy)]
pub enum Goal<'a> {
    /// A value that is read or written there. `is_pointer` chooses among the views of a union.
    Value { sort: Sort, is_pointer: bool },
    /// Something that starts there, if possible of this type.
    Start(&'a Type),
    /// The largest thing that starts there.
    Outermost,
}

/// The best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    Exact,
    /// It is a pointer for a number, or it starts there and has another type.
    Converted,
    /// It is a wider integer that holds the value.
    Wider,
}

#[derive(Clone, Debug)]
pub struct Path {
    pub steps: Vec<Step>,
    pub kind: Type,
    pub fit: Fit,
    /// How many bytes of a wider integer come before the value.
    pub skipped: i64,
    /// It counts on from a field that is no array.
    is_strained: bool,
}

type Terms = [(usize, i64)];

impl Path {
    fn after(mut self, step: Step) -> Self {
        self.steps.insert(0, step);
        self
    }
}

fn best(paths: impl IntoIterator<Item = Option<Path>>) -> Option<Path> {
    paths.into_iter().flatten().min_by_key(|path| (path.fit, path.is_strained))
}

impl Types {
    /// From a pointer to `kind`. `factors` has what each of the address's other terms is multiplied by.
    pub(crate) fn path(&self, kind: &Type, offset: i64, factors: &[i64], goal: Goal) -> Option<Path> {
        let terms: Vec<_> = factors.iter().copied().enumerate().collect();
        let is_part = matches!(kind, Type::Record(record) if !self.records[*record].is_whole);
        let size = self.size(kind).cast_signed();
        let is_indexed = size > 0 && (!(0..size).contains(&offset) || factors.iter().any(|times| times % size == 0));
        if is_indexed && !is_part && !matches!(kind, Type::Array(..)) {
            return self.element(kind, offset, &terms, goal);
        }
        self.within(kind, offset, &terms, goal)
    }

    /// As [`Self::path`], to a field of `record` and never to all of it.
    pub(crate) fn path_to_field(&self, record: usize, offset: i64, factors: &[i64], goal: Goal) -> Option<Path> {
        self.field(record, offset, &factors.iter().copied().enumerate().collect::<Vec<_>>(), goal)
    }

    fn element(&self, kind: &Type, offset: i64, terms: &Terms, goal: Goal) -> Option<Path> {
        let size = self.size(kind).cast_signed();
        let constant = offset.checked_div_euclid(size)?;
        let (taken, left): (Vec<_>, Vec<_>) = terms.iter().partition(|(_, times)| times % size == 0);
        let terms = taken.into_iter().map(|(term, times)| (term, times / size)).collect();
        // Nothing is counted from a number within itself.
        if !left.is_empty() && self.sort(kind) != Sort::Other {
            return None;
        }
        Some(self.within(kind, offset.rem_euclid(size), &left, goal)?.after(Step::Index { terms, constant }))
    }

    fn within(&self, kind: &Type, offset: i64, terms: &Terms, goal: Goal) -> Option<Path> {
        let here = if terms.is_empty() { self.arrival(kind, offset, goal) } else { None };
        if here.as_ref().is_some_and(|path| path.fit == Fit::Exact) {
            return here;
        }
        let inner = match kind {
            Type::Array(of, _) => self.element(of, offset, terms, goal),
            Type::Record(record) => self.field(*record, offset, terms, goal),
            _ if terms.is_empty() => None,
            _ => self.element(kind, offset, terms, goal).map(|path| Path { is_strained: true, ..path }),
        };
        best([here, inner])
    }

    fn arrival(&self, kind: &Type, offset: i64, goal: Goal) -> Option<Path> {
        let own = self.sort(kind);
        let fit = match goal {
            Goal::Start(_) | Goal::Outermost if offset != 0 || matches!(kind, Type::Array(..)) => return None,
            Goal::Start(wanted) if wanted == kind || *wanted == Type::Void => Fit::Exact,
            Goal::Start(_) | Goal::Outermost => Fit::Converted,
            Goal::Value { sort, is_pointer } if sort == own && offset == 0 => {
                if is_pointer == kind.is_pointer() {
                    Fit::Exact
                } else {
                    Fit::Converted
                }
            }
            Goal::Value { sort: Sort::Integer(size), .. } => match own {
                Sort::Integer(own @ ..=8) if offset >= 0 && offset + i64::from(size) <= own.into() => Fit::Wider,
                _ => return None,
            },
            Goal::Value { .. } => return None,
        };
        Some(Path { steps: Vec::new(), kind: kind.clone(), fit, skipped: offset, is_strained: false })
    }

    fn field(&self, record: usize, offset: i64, terms: &Terms, goal: Goal) -> Option<Path> {
        let fields = &self.records[record].fields;
        let after = fields.partition_point(|field| field.offset.cast_signed() <= offset);
        let start = after.checked_sub(1).map_or(0, |last| fields[last].offset);
        let first = fields.partition_point(|field| field.offset < start);
        let enter = |place: usize| {
            let field = &fields[place];
            let within = offset.checked_sub(field.offset.cast_signed())?;
            let size = self.size(&field.kind).cast_signed();
            let is_inside = match &field.kind {
                Type::Array(of, _) if within < 0 => {
                    !terms.is_empty() && !field.name.starts_with(GAP) && within >= -BIAS * self.size(of).cast_signed()
                }
                _ => (0..size).contains(&within),
            };
            if !is_inside {
                return None;
            }
            Some(self.within(&field.kind, within, terms, goal)?.after(Step::Field(record, place)))
        };
        best((first..fields.len().min(after + BIAS as usize)).map(enter))
    }
}
