//! The fields and elements that an address leads to.

use super::Printer;
use super::text::{Rank, Text};
use crate::Manner;
use crate::path::{Goal, Path, Step};
use crate::sum::{Sum, total};
use crate::tree::{Expr, Object, Op, Sort};
use crate::types::{Sign, Type};

#[derive(Clone, Copy)]
pub(super) enum Base<'e> {
    Object(&'e Object),
    Pointer(&'e Expr),
}

/// An address as a pointer and what is added to it.
pub(super) struct Reckoned<'e> {
    pub base: Base<'e>,
    /// What the base points to.
    pub kind: Type,
    pub terms: Vec<(&'e Expr, i64)>,
    pub constant: i64,
}

impl<'e> Reckoned<'e> {
    /// The pointer, if nothing is added to it.
    pub fn as_plain(&self) -> Option<&'e Expr> {
        match self.base {
            Base::Pointer(base) if self.terms.is_empty() && self.constant == 0 => Some(base),
            _ => None,
        }
    }
}

/// How far along a path the text has got.
pub(super) enum Place {
    /// What this pointer points to.
    Behind(Text),
    Named(Text),
    Element {
        pointer: Text,
        index: Expr,
        is_bracketed: bool,
    },
}

impl Printer<'_> {
    fn object_kind(&self, object: &Object) -> Type {
        match object {
            Object::Block(block) => Type::Record(self.program.blocks[*block].0),
            Object::Symbol(name) => self.program.symbol(name),
            Object::Local(local) => self.typing.locals[*local].clone(),
        }
    }

    pub(super) fn reckon<'e>(&self, address: &'e Expr) -> Option<Reckoned<'e>> {
        if address.sort != Sort::Integer(self.types.word) {
            return None;
        }
        let Sum { object, mut terms, constant } = Sum::of(address);
        let pointee = |(term, _): &(&Expr, i64)| self.inferred(term)?.pointee().cloned();
        let is_pointer = |term: &(&Expr, i64)| pointee(term).is_some() || matches!(term.0.op, Op::Address(..));
        let count = |times: i64| terms.iter().filter(|term| term.1 == times && is_pointer(term)).count();
        // That is a distance.
        if count(1) + usize::from(object.is_some()) <= count(-1) {
            return None;
        }
        if let Some(object) = object {
            return Some(Reckoned { base: Base::Object(object), kind: self.object_kind(object), terms, constant });
        }
        let place = terms.iter().position(|term| term.1 == 1 && pointee(term).is_some())?;
        let base = terms.remove(place);
        Some(Reckoned { base: Base::Pointer(base.0), kind: pointee(&base)?, terms, constant })
    }

    pub(super) fn path(&self, reckoned: &Reckoned, goal: Goal) -> Option<Path> {
        let factors: Vec<_> = reckoned.terms.iter().map(|(_, times)| *times).collect();
        match (reckoned.base, &reckoned.kind) {
            (Base::Object(Object::Block(_)), Type::Record(record)) => {
                self.types.path_to_field(*record, reckoned.constant, &factors, goal)
            }
            (_, kind) => self.types.path(kind, reckoned.constant, &factors, goal),
        }
    }

    pub(super) fn root(&self, reckoned: &Reckoned) -> Place {
        let kind = reckoned.kind.clone();
        let name = match reckoned.base {
            Base::Pointer(base) => {
                let pointer = if base.op == Op::Choose {
                    self.pointer(base, &kind.clone().pointer())
                } else {
                    self.atom_or_integer(base)
                };
                let is_typed = pointer.kind.pointee() == Some(&kind);
                return Place::Behind(if is_typed { pointer } else { self.cast(&pointer, &kind.pointer()) });
            }
            Base::Object(Object::Block(block)) => &self.program.setting.blocks[*block].name,
            Base::Object(Object::Symbol(name)) => name,
            Base::Object(Object::Local(local)) => &self.locals[*local],
        };
        Place::Named(self.plain(name.clone(), Rank::Primary, kind))
    }

    pub(super) fn follow(&self, reckoned: &Reckoned, path: &Path) -> Place {
        let mut place = self.root(reckoned);
        let mut array = None;
        for step in &path.steps {
            place = match step {
                Step::Field(record, field) => {
                    let own = &self.types.records[*record].fields[*field];
                    self.seen.borrow_mut().fields.insert((*record, own.offset));
                    array = Some((*record, *field));
                    self.member(place, reckoned.base, *record, *field)
                }
                Step::Index { terms, constant } => {
                    let terms: Vec<_> = terms.iter().map(|(term, times)| (reckoned.terms[*term].0, *times)).collect();
                    let index = total(&terms, *constant, self.types.word);
                    let is_array = matches!(&place, Place::Named(Text { kind: Type::Array(..), .. }));
                    let is_bracketed =
                        !is_array || array.take().is_none_or(|(record, field)| self.is_trusted(record, field, &index));
                    Place::Element { pointer: self.address(place), index, is_bracketed }
                }
            };
        }
        place
    }

    /// A compiler takes it that an index stays in its array. That matters where the function also reaches what follows.
    fn is_trusted(&self, record: usize, field: usize, index: &Expr) -> bool {
        let field = &self.types.records[record].fields[field];
        let Type::Array(_, length) = field.kind else { return true };
        if let Some(index) = index.as_number() {
            return index < length;
        }
        let Some(reach) = field.reach else { return self.manner == Manner::Bold };
        let range = self.integer(index, Sign::Signed).range;
        if !range.is_signed && 1_u64.checked_shl(range.bits).is_some_and(|count| count <= length) {
            return true;
        }
        let seen = self.seen.borrow();
        let is_met = seen.fields.range((record, field.offset + 1)..(record, reach)).next().is_some();
        self.manner == Manner::Bold && length > 1 && !(is_met && seen.stored.contains(&record))
    }

    fn member(&self, place: Place, base: Base, record: usize, field: usize) -> Place {
        let own = &self.types.records[record].fields[field];
        if let Base::Object(Object::Block(block)) = base
            && let (of_block, aliases) = &self.program.blocks[*block]
            && *of_block == record
        {
            return match &own.kind {
                Type::Array(of, _) => {
                    Place::Behind(self.plain(aliases[field].clone(), Rank::Primary, Type::Pointer(of.clone())))
                }
                kind => Place::Named(self.plain(aliases[field].clone(), Rank::Primary, kind.clone())),
            };
        }
        let text = match place {
            Place::Behind(_) | Place::Element { is_bracketed: false, .. } => {
                format!("{}->{}", self.address(place).within(Rank::Primary), own.name)
            }
            _ => format!("{}.{}", self.named(place).within(Rank::Primary), own.name),
        };
        Place::Named(self.plain(text, Rank::Primary, own.kind.clone()))
    }

    pub(super) fn address(&self, place: Place) -> Text {
        match place {
            Place::Behind(pointer) => pointer,
            Place::Element { pointer, index, .. } => self.advanced(&pointer, &index),
            Place::Named(Text { text, rank, kind: Type::Array(of, _), .. }) => {
                self.plain(text, rank, Type::Pointer(of))
            }
            Place::Named(Text { text, rank, kind: kind @ Type::Function(_), .. }) => {
                self.plain(text, rank, kind.pointer())
            }
            Place::Named(named) => {
                self.plain(format!("&{}", named.within(Rank::Unary)), Rank::Unary, named.kind.pointer())
            }
        }
    }

    pub(super) fn named(&self, place: Place) -> Text {
        match place {
            Place::Named(named) => named,
            Place::Element { pointer, index, is_bracketed: true } => {
                let text = format!("{}[{}]", pointer.within(Rank::Primary), self.integer(&index, Sign::Signed).text);
                self.plain(text, Rank::Primary, pointer.kind.pointee().cloned().unwrap_or(Type::Void))
            }
            _ => self.behind(&self.address(place)),
        }
    }

    pub(super) fn behind(&self, pointer: &Text) -> Text {
        let kind = pointer.kind.pointee().cloned().unwrap_or(Type::Void);
        self.plain(format!("*{}", pointer.within(Rank::Unary)), Rank::Unary, kind)
    }
}
