//! Values that are pointers.

use super::Printer;
use super::places::{Base, Reckoned};
use super::text::{Range, Rank, Text, binary};
use crate::Manner;
use crate::path::{Fit, Goal, Path, Step};
use crate::sum::total;
use crate::texts::{quoted, text_at};
use crate::tree::{Expr, Object, Op};
use crate::types::{BYTE, Sign, Type};

/// A longer string takes a line for each of its own.
const LONGEST_STRING: usize = 80;

impl Printer<'_> {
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
        if reckoned.as_plain().is_some() {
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
        let Some(reckoned) = self.reckon(value) else { return self.as_pointer(self.atom_or_integer(value), kind) };
        let wanted = kind.pointee().unwrap_or(&Type::Void);
        let is_first_field = |path: Path| path.fit == Fit::Exact && !path.steps.is_empty();
        let text = match reckoned.as_plain() {
            Some(base) if !self.path(&reckoned, Goal::Start(wanted)).is_some_and(is_first_field) => {
                self.atom_or_integer(base)
            }
            _ => self.start(&reckoned, wanted),
        };
        self.as_pointer(text, kind)
    }

    /// The address, of whatever type is the nearest to `wanted` there.
    pub(super) fn start(&self, reckoned: &Reckoned, wanted: &Type) -> Text {
        if let Some(path) = self.path(reckoned, Goal::Start(wanted)) {
            return self.address(self.follow(reckoned, &path));
        }
        // Bytes are counted from the nearest place that has a name.
        let fixed = Reckoned { terms: Vec::new(), kind: reckoned.kind.clone(), ..*reckoned };
        let near =
            self.path(&fixed, Goal::Outermost).filter(|path| matches!(path.steps.first(), Some(Step::Field(..))));
        let (base, constant) = match near {
            Some(path) => (self.address(self.follow(&fixed, &path)), 0),
            None => (self.address(self.root(reckoned)), reckoned.constant),
        };
        let base =
            if base.kind.pointee().is_some_and(Type::is_byte) { base } else { self.cast(&base, &BYTE.pointer()) };
        self.advanced(&base, &total(&reckoned.terms, constant, self.types.word))
    }

    pub(super) fn advanced(&self, pointer: &Text, index: &Expr) -> Text {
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
}
