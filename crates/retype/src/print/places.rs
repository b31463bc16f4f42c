//! Pointers, and the fields and elements that they lead to.

use super::Printer;
use super::text::{Range, Rank, Text, binary};
use crate::Manner;
use crate::path::{Fit, Goal, Path, Step};
use crate::sum::{Sum, total};
use crate::texts::{quoted, text_at};
use crate::tidy::joined;
use crate::tree::{Expr, Object, Op, Sort};
use crate::types::{BYTE, Sign, Type};

/// A longer string takes a line for each of its own.
const LONGEST_STRING: usize = 80;

#[derive(Clone, Copy)]
enum Base<'e> {
    Object(&'e Object),
    Pointer(&'e Expr),
}

/// An address as a pointer and what is added to it.
struct Reckoned<'e> {
    base: Base<'e>,
    /// What the base points to.
    kind: Type,
    terms: Vec<(&'e Expr, i64)>,
    constant: i64,
}

/// How far along a path the text has got.
enum Place {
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

    fn reckon<'e>(&self, address: &'e Expr) -> Option<Reckoned<'e>> {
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

    fn path(&self, reckoned: &Reckoned, goal: Goal) -> Option<Path> {
        let factors: Vec<_> = reckoned.terms.iter().map(|(_, times)| *times).collect();
        self.types.path(&reckoned.kind, reckoned.constant, &factors, goal)
    }

    fn literal(&self, value: &Expr) -> Option<Text> {
        let Op::Address(Object::Block(block), offset) = value.op else { return None };
        if self.manner == Manner::Plain || !self.program.texts.contains(&(block, offset)) {
            return None;
        }
        let bytes = text_at(&self.program.setting.blocks[block], offset)?;
        let lines: Vec<_> = bytes.split_inclusive(|byte| *byte == b'\n').map(quoted).collect();
        let text = if bytes.len() > LONGEST_STRING { lines.join("\n") } else { quoted(bytes) };
        Some(self.plain(text, Rank::Primary, Type::Char.pointer()))
    }

    /// The type that `value` has by itself, if it is a pointer.
    pub(super) fn pointer_kind(&self, value: &Expr) -> Option<Type> {
        if let Some(literal) = self.literal(value) {
            return Some(literal.kind);
        }
        let reckoned = self.reckon(value)?;
        let outermost = if matches!(reckoned.base, Base::Object(_)) { &BYTE } else { &reckoned.kind };
        if reckoned.terms.is_empty() && reckoned.constant == 0 && matches!(reckoned.base, Base::Pointer(_)) {
            return Some(reckoned.kind.pointer());
        }
        let kind = self.path(&reckoned, Goal::Start(outermost)).map_or(BYTE, |path| path.kind);
        let is_unspelled =
            matches!(reckoned.base, Base::Object(_)) && kind == reckoned.kind && matches!(kind, Type::Record(_));
        Some(if is_unspelled { Type::Void } else { kind }.pointer())
    }

    /// C converts to and from `void *` by itself, but not where the other is a function's.
    fn as_pointer(&self, value: Text, kind: &Type) -> Text {
        let is_void = |it: &Type| it.pointee() == Some(&Type::Void);
        let is_data = |it: &Type| it.pointee().is_some_and(|to| !matches!(to, Type::Function(_)));
        let is_automatic = is_data(&value.kind) && is_data(kind) && (is_void(&value.kind) || is_void(kind));
        if value.kind == *kind || is_automatic { value } else { self.cast(&value, kind) }
    }

    /// A value that C converts to the pointer `kind` by itself.
    pub(super) fn pointer(&self, value: &Expr, kind: &Type) -> Text {
        if value.as_number() == Some(0) {
            return self.plain("NULL".into(), Rank::Primary, kind.clone());
        }
        if let (Op::Choose, [condition, a, b]) = (&value.op, &value.operands[..]) {
            let [a, b] = [a, b].map(|it| self.pointer(it, kind));
            let common = if a.kind == b.kind { a.kind.clone() } else { Type::Void.pointer() };
            let is_mixed = a.kind != b.kind && a.kind != common && b.kind != common;
            let a = if is_mixed { self.cast(&a, &common) } else { a };
            return self.choice(condition, &a, &b, common);
        }
        if let Some(literal) = self.literal(value) {
            return self.as_pointer(literal, kind);
        }
        let text = match self.reckon(value) {
            Some(Reckoned { base: Base::Pointer(base), terms, constant: 0, kind: own }) if terms.is_empty() => {
                let first = self.types.path(&own, 0, &[], Goal::Start(kind.pointee().unwrap_or(&Type::Void)));
                match first.filter(|path| path.fit == Fit::Exact && !path.steps.is_empty()) {
                    Some(path) => self.address(
                        self.follow(&Reckoned { base: Base::Pointer(base), kind: own, terms, constant: 0 }, &path),
                    ),
                    None => self.atom_or_integer(base),
                }
            }
            Some(reckoned) => self.start(&reckoned, kind.pointee().unwrap_or(&Type::Void)),
            None => self.atom_or_integer(value),
        };
        self.as_pointer(text, kind)
    }

    /// The address, of whatever type is the nearest to `wanted` there.
    fn start(&self, reckoned: &Reckoned, wanted: &Type) -> Text {
        let outermost = Type::Spelled(String::new());
        let path = match self.path(reckoned, Goal::Start(wanted)) {
            // The first field of a block reads better than the block.
            Some(path) if path.steps.is_empty() && matches!(reckoned.base, Base::Object(Object::Block(_))) => {
                let first = self.types.records
                    [self.program.blocks.iter().map(|it| it.0).find(|it| Type::Record(*it) == path.kind).unwrap_or(0)]
                .fields
                .first();
                let kind = first
                    .map_or(&outermost, |field| if let Type::Array(of, _) = &field.kind { of } else { &field.kind });
                self.path(reckoned, Goal::Start(kind))
            }
            path => path,
        };
        if let Some(path) = path {
            return self.address(self.follow(reckoned, &path));
        }
        // Bytes are counted from the nearest place that has a name.
        let fixed = Reckoned { terms: Vec::new(), kind: reckoned.kind.clone(), ..*reckoned };
        let near = self
            .path(&fixed, Goal::Start(&outermost))
            .filter(|path| matches!(path.steps.first(), Some(Step::Field(..))));
        let (base, constant) = match near {
            Some(path) => (self.address(self.follow(&fixed, &path)), 0),
            None => (self.address(self.root(reckoned)), reckoned.constant),
        };
        let base =
            if base.kind.pointee().is_some_and(Type::is_byte) { base } else { self.cast(&base, &BYTE.pointer()) };
        self.advanced(&base, &total(&reckoned.terms, constant, self.types.word))
    }

    fn advanced(&self, pointer: &Text, index: &Expr) -> Text {
        if index.as_number() == Some(0) {
            return pointer.clone();
        }
        let count = self.integer(index, Sign::Signed);
        let moved = |symbol, count: &Text| binary(pointer, symbol, count, pointer.kind.clone(), Range::ANY);
        match count.text.strip_prefix('-') {
            // Its negative is another number where it is unsigned and narrow.
            Some(less)
                if count.rank == Rank::Unary
                    && (index.as_number().is_some() || index.op == Op::Negate && count.range.is_signed) =>
            {
                moved("-", &Text { text: less.to_owned(), ..count.clone() })
            }
            _ => moved("+", &count),
        }
    }

    fn root(&self, reckoned: &Reckoned) -> Place {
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

    fn follow(&self, reckoned: &Reckoned, path: &Path) -> Place {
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

    fn address(&self, place: Place) -> Text {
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

    fn named(&self, place: Place) -> Text {
        match place {
            Place::Named(named) => named,
            Place::Element { pointer, index, is_bracketed: true } => {
                let text = format!("{}[{}]", pointer.within(Rank::Primary), self.integer(&index, Sign::Signed).text);
                self.plain(text, Rank::Primary, pointer.kind.pointee().cloned().unwrap_or(Type::Void))
            }
            _ => self.behind(&self.address(place)),
        }
    }

    fn behind(&self, pointer: &Text) -> Text {
        let kind = pointer.kind.pointee().cloned().unwrap_or(Type::Void);
        self.plain(format!("*{}", pointer.within(Rank::Unary)), Rank::Unary, kind)
    }

    /// The field or element that a load or a store is of.
    fn field_of<'e>(&self, access: &'e Expr) -> Option<(Reckoned<'e>, Path)> {
        let reckoned = self.reckon(&access.operands[0])?;
        let is_pointer = self.inferred(access).is_some_and(Type::is_pointer);
        let path = self.path(&reckoned, Goal::Value { sort: access.sort, is_pointer })?;
        Some((reckoned, path))
    }

    fn through_cast(&self, access: &Expr) -> Text {
        let kind = self.inferred(access).cloned().unwrap_or(access.sort.unsigned()).pointer();
        let address = match self.reckon(&access.operands[0]) {
            Some(reckoned) => self.start(&reckoned, &Type::Void),
            None => self.atom_or_integer(&access.operands[0]),
        };
        self.behind(&self.cast(&address, &kind))
    }

    pub(super) fn load(&self, access: &Expr) -> Text {
        let Some((reckoned, path)) = self.field_of(access) else { return self.through_cast(access) };
        let mut value = self.named(self.follow(&reckoned, &path));
        if path.fit < Fit::Wider {
            return value;
        }
        if value.kind.is_pointer() {
            value = self.pointer_as_integer(&value);
        }
        if path.skipped == 0 {
            return value;
        }
        let count = self.integer(&Expr::number(path.skipped.cast_unsigned() * 8, 4), Sign::Unsigned);
        let range = Range { bits: value.range.bits - path.skipped as u32 * 8, ..value.range };
        Text { update: None, ..binary(&value, ">>", &count, self.types.promoted(&value.kind), range) }
    }

    /// The field that a store is of, if it is of a whole one that may be written.
    fn stored_field(&self, access: &Expr) -> Option<Text> {
        let (reckoned, path) = self.field_of(access).filter(|(_, path)| path.fit < Fit::Wider)?;
        if matches!(reckoned.base, Base::Object(Object::Block(block)) if self.program.setting.blocks[*block].is_constant)
        {
            return None;
        }
        for step in &path.steps {
            if let Step::Field(record, _) = step {
                self.seen.borrow_mut().stored.insert(*record);
            }
        }
        Some(self.named(self.follow(&reckoned, &path)))
    }

    pub(super) fn stores(&self, access: &Expr, new: &Expr) -> Vec<String> {
        let stores = self.field_stores(access, new);
        if let Some(number) = new.as_number()
            && stores.as_ref().is_some_and(|stores| stores.len() > 2 && stores.len() == access.size().into())
        {
            return vec![self.byte_stores(&access.operands[0], &number.to_le_bytes()[..access.size().into()])];
        }
        if let Some(stores) = stores {
            return stores;
        }
        // A struct, or some neighbouring fields, are copied.
        if new.op == Op::Load && access.size() >= 8 && self.field_of(new).is_none() {
            let [to, from] =
                [access, new].map(|it| self.pointer(&it.operands[0], &Type::Void.pointer()).within(Rank::Choice));
            return vec![format!("__builtin_memmove({to}, {from}, {})", access.size())];
        }
        vec![self.assignment(&self.through_cast(access), new)]
    }

    fn byte_stores(&self, address: &Expr, bytes: &[u8]) -> String {
        let to = self.pointer(address, &self.pointer_kind(address).unwrap_or(BYTE.pointer())).within(Rank::Choice);
        match bytes {
            [first, others @ ..] if others.iter().all(|other| other == first) => {
                format!("__builtin_memset({to}, {first}, {})", bytes.len())
            }
            _ => format!("__builtin_memcpy({to}, {}, {})", quoted(bytes), bytes.len()),
        }
    }

    /// What a compiler stored in several fields at once goes into each.
    fn field_stores(&self, access: &Expr, new: &Expr) -> Option<Vec<String>> {
        if let Some(field) = self.stored_field(access) {
            return Some(vec![self.assignment(&field, new)]);
        }
        let mut stores = Vec::new();
        for [place, part] in joined::stores(&access.operands[0], new)? {
            stores.extend(self.field_stores(&place, &part)?);
        }
        Some(stores)
    }
}
