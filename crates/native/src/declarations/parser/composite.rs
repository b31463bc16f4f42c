//! Structs, unions and enums, and how their members are laid out.

use decompiler::{Definition, Field, Type};

use super::{Declared, Marks, Parsed, Parser};

/// A member's name, type and, for a bit-field, width.
type Member = (Option<String>, Type, Option<i64>);

impl Parser<'_> {
    pub(super) fn composite(&mut self, keyword: &str) -> Parsed<Type> {
        self.place += 1;
        let mut marks = Marks::default();
        self.marks(&mut marks)?;
        let tag = self.name();
        if !self.take("{") {
            return tag.map(Type::Named).map_or_else(|| self.unexpected("a name or \"{\""), Ok);
        }
        let definition = if keyword == "enum" {
            let size = self.known.machine.processor.word().min(4).into();
            (Definition::Enum { size, values: self.enumerators()? }, size)
        } else {
            let members = self.members()?;
            self.marks(&mut marks)?;
            let limit = if marks.is_packed { 1 } else { self.packing.last().copied().unwrap_or(16) };
            self.lay_out(members, keyword == "union", limit)?
        };
        let name = tag.unwrap_or_else(|| format!("anonymous_{}", self.known.definitions.len()));
        self.known.definitions.insert(name.clone(), definition);
        Ok(Type::Named(name))
    }

    fn enumerators(&mut self) -> Parsed<Vec<(String, i64)>> {
        let mut values: Vec<(String, i64)> = Vec::new();
        while !self.take("}") {
            let Some(name) = self.name() else { return self.unexpected("a name") };
            let value = if self.take("=") {
                self.expression(0)?
            } else {
                values.last().map_or(0, |(_, last)| last.wrapping_add(1))
            };
            self.known.constants.insert(name.clone(), value);
            values.push((name, value));
            if self.peek() != "}" {
                self.expect(",")?;
            }
        }
        Ok(values)
    }

    fn members(&mut self) -> Parsed<Vec<Member>> {
        let mut members = Vec::new();
        while !self.take("}") {
            let mut marks = Marks::default();
            let base = self.base(&mut marks)?;
            loop {
                let (name, Declared::Variable(kind)) = self.declarator(base.clone(), &mut marks)? else {
                    return self.fail("a member cannot be a function");
                };
                members.push((name, kind, if self.take(":") { Some(self.expression(0)?) } else { None }));
                if !self.take(",") {
                    break;
                }
            }
            self.expect(";")?;
        }
        Ok(members)
    }

    fn lay_out(&self, members: Vec<Member>, is_union: bool, limit: u32) -> Parsed<(Definition, u32)> {
        let (mut fields, mut end, mut widest, mut alignment) = (Vec::new(), 0_u64, 0, 1);
        for (name, kind, width) in members {
            let Some((size, own)) = self.known.layout(&kind).filter(|_| end < 1 << 31) else {
                return self
                    .fail(format!("the member {} has an incomplete type, or is too large", name.unwrap_or_default()));
            };
            let (bits, boundary) = (u64::from(size) * 8, u64::from(own.min(limit)) * 8);
            alignment = alignment.max(own.min(limit));
            end = if is_union { 0 } else { end };
            // Bit-fields take their room but get no name: the decompiler has no type for them.
            let width = width.map(|width| width.clamp(0, 64).cast_unsigned());
            if width.is_none_or(|width| width == 0 || limit > 1 && end % boundary + width > bits) {
                end = end.next_multiple_of(boundary);
            }
            if width.is_none() && size > 0 {
                fields.push(Field {
                    name: name.unwrap_or(format!("field_{:x}", end / 8)),
                    offset: (end / 8) as u32,
                    kind,
                });
            }
            end += width.unwrap_or(bits);
            widest = widest.max(end);
        }
        let size = (widest.div_ceil(8) as u32).next_multiple_of(alignment);
        Ok((if is_union { Definition::Union { size, fields } } else { Definition::Struct { size, fields } }, alignment))
    }
}
