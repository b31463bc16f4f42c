//! The fields of a block of data, and their first values.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::texts::{is_letter, quoted};
use crate::tree::signed;
use crate::types::{BYTE, Field, Sign, Type, Types, fill_gaps};
use crate::{Block, Program, Setting, Target, print};

/// A row of values is about so long.
const ROW: usize = 100;

struct Writer<'a> {
    types: &'a Types,
    block: &'a Block,
    /// Gives an address as a value of a type.
    address: &'a dyn Fn(&Target, &Type) -> String,
}

/// The bytes in `range`, without the zeros at their end.
fn stored(block: &Block, range: Range<u64>) -> &[u8] {
    let end = block.bytes.len().min(range.end as usize);
    let bytes = block.bytes.get(range.start as usize..end).unwrap_or_default();
    &bytes[..bytes.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1)]
}

/// Whether the bytes are strings, one after another.
fn is_text(bytes: &[u8]) -> bool {
    let letters = bytes.iter().take_while(|byte| **byte != 0).count();
    letters >= 2 && bytes.iter().all(|byte| *byte == 0 || is_letter(*byte))
}

/// `found` are the fields that the code shows. One that cannot hold what is there gives way to pointers and bytes.
pub fn fields(types: &Types, block: &Block, found: Vec<Field>) -> Vec<Field> {
    let writer = Writer { types, block, address: &|_, _| String::new() };
    let mut fields = Vec::new();
    let filled = fill_gaps(types, found, block.size, |_| String::new());
    for views in filled.chunk_by(|a, b| a.offset == b.offset) {
        let Field { offset, kind, reach, .. } = &views[0];
        let is_bytes = reach.is_some() && matches!(kind, Type::Array(of, _) if of.is_byte());
        if is_bytes || writer.value(kind, *offset).is_err() {
            fields.extend(plain_fields(types, block, *offset..offset + types.size(kind)));
        } else {
            fields.extend_from_slice(views);
        }
    }
    for views in fields.chunk_by_mut(|a, b| a.offset == b.offset) {
        for (number, field) in views.iter_mut().enumerate() {
            let view = if number == 0 { String::new() } else { format!("_{}", view_name(types, &field.kind)) };
            field.name = format!("at_{:x}{view}", block.address + field.offset);
        }
    }
    fields
}

pub fn view_name(types: &Types, kind: &Type) -> String {
    if kind.is_pointer() { "pointer".into() } else { types.declare(kind, "") }
}

fn plain_fields(types: &Types, block: &Block, range: Range<u64>) -> Vec<Field> {
    let word = u64::from(types.word);
    let mut fields = Vec::new();
    let mut start = range.start;
    while start < range.end {
        let places = (start..range.end).step_by(word as usize);
        let pointers = places.take_while(|place| place + word <= range.end && block.pointers.contains_key(place));
        let kind = match pointers.count() as u64 {
            0 => {
                let end = block.pointers.range(start + 1..range.end).next().map_or(range.end, |(place, _)| *place);
                if is_text(stored(block, start..end)) { Type::Char } else { BYTE }.array(end - start)
            }
            count => Type::Void.pointer().array(count),
        };
        let size = types.size(&kind);
        fields.push(Field::new(String::new(), start, kind));
        start += size;
    }
    fields
}

/// What the code calls each field of a block. These are macros, so no field of any struct may have such a name.
pub fn aliases(setting: &mut Setting, block: usize, record: usize, members: &BTreeSet<String>) -> Vec<String> {
    let mut aliases = Vec::new();
    for field in &setting.types.records[record].fields {
        let stated = setting.blocks[block].stated.get(&field.offset).and_then(|stated| stated.name.clone());
        let free = stated.filter(|name| !members.contains(name) && !setting.taken.contains(name));
        let alias = free.unwrap_or_else(|| field.name.replacen("at_", "data_", 1));
        setting.taken.insert(alias.clone());
        aliases.push(alias);
    }
    aliases
}

pub fn values(program: &Program, block: usize) -> String {
    let types = &program.setting.types;
    let address = |target: &Target, kind: &Type| print::target(program, target, kind);
    let writer = Writer { types, block: &program.setting.blocks[block], address: &address };
    let mut text = String::new();
    for views in types.records[program.blocks[block].0].fields.chunk_by(|a, b| a.offset == b.offset) {
        if let Ok(Some(value)) = writer.value(&views[0].kind, views[0].offset) {
            text += &format!("    .{} = {value},\n", views[0].name);
        }
    }
    if text.is_empty() { "{}".into() } else { format!("{{\n{text}}}") }
}

fn rows(items: &[String]) -> String {
    let longest = items.iter().map(String::len).max().unwrap_or(0) + 2;
    let length = 1 << (ROW / longest).max(1).ilog2();
    if items.len() <= length {
        return format!("{{{}}}", items.join(", "));
    }
    let rows: String = items.chunks(length).map(|row| format!("        {},\n", row.join(", "))).collect();
    format!("{{\n{rows}    }}")
}

/// A type cannot hold what is at its place.
struct Misfit;

impl Writer<'_> {
    /// `None` if it is all zeros.
    fn value(&self, kind: &Type, offset: u64) -> Result<Option<String>, Misfit> {
        let end = offset + self.types.size(kind);
        let word = u64::from(self.types.word);
        let bytes = stored(self.block, offset..end);
        let mut pointers = self.block.pointers.range((offset + 1).saturating_sub(word)..end);
        let first = pointers.next();
        if bytes.is_empty() && first.is_none() {
            return Ok(None);
        }
        Ok(Some(match (kind, first) {
            (Type::Array(of, _), None) if **of == Type::Char && is_text(bytes) => {
                let lines: Vec<_> = bytes.split_inclusive(|byte| *byte == b'\n').map(quoted).collect();
                lines.join("\n        ")
            }
            (Type::Array(of, length), _) => self.elements(of, offset, *length)?,
            (Type::Record(record), _) => self.members(*record, offset)?,
            (Type::Integer(..) | Type::Pointer(_), Some((place, target)))
                if *place == offset && end - offset == word =>
            {
                (self.address)(target, kind)
            }
            (_, None) => self.number(kind, bytes)?,
            _ => return Err(Misfit),
        }))
    }

    fn elements(&self, kind: &Type, offset: u64, length: u64) -> Result<String, Misfit> {
        let size = self.types.size(kind);
        let zero = if matches!(kind, Type::Array(..) | Type::Record(_)) { "{}" } else { "0" };
        let mut items = Vec::new();
        for number in 0..length {
            items.push(self.value(kind, offset + number * size)?);
        }
        while items.last() == Some(&None) {
            items.pop();
        }
        Ok(rows(&items.into_iter().map(|item| item.unwrap_or(zero.into())).collect::<Vec<_>>()))
    }

    fn members(&self, record: usize, offset: u64) -> Result<String, Misfit> {
        let mut items = Vec::new();
        for views in self.types.records[record].fields.chunk_by(|a, b| a.offset == b.offset) {
            let field = &views[0];
            let value = self.value(&field.kind, offset + field.offset)?;
            items.extend(value.map(|value| format!(".{} = {value}", field.name)));
        }
        Ok(format!("{{{}}}", items.join(", ")))
    }

    fn number(&self, kind: &Type, bytes: &[u8]) -> Result<String, Misfit> {
        if self.types.size(kind) > 8 {
            return Err(Misfit);
        }
        let bits = bytes.iter().rfold(0, |bits, byte| bits << 8 | u64::from(*byte));
        Ok(match kind {
            Type::Float(4) if f32::from_bits(bits as u32).is_finite() => format!("{:?}f", f32::from_bits(bits as u32)),
            Type::Float(8) if f64::from_bits(bits).is_finite() => format!("{:?}", f64::from_bits(bits)),
            Type::Pointer(_) => format!("({}){bits:#x}", self.types.declare(kind, "")),
            Type::Integer(size, Sign::Signed) if signed(bits, *size) != i64::MIN => signed(bits, *size).to_string(),
            Type::Integer(..) | Type::Char => format!("{bits:#x}"),
            _ => return Err(Misfit),
        })
    }
}
