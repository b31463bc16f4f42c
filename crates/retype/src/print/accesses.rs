//! Loads and stores.

use super::Printer;
use super::places::{Base, Reckoned};
use super::text::{Range, Rank, Text, binary};
use crate::path::{Fit, Goal, Path, Step};
use crate::texts::quoted;
use crate::tidy::joined;
use crate::tree::{Expr, Object, Op};
use crate::types::{BYTE, Sign, Type};

impl Printer<'_> {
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
