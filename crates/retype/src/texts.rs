//! Which addresses are only strings, so that a literal can stand for them.

use std::collections::BTreeSet;

use crate::tree::{Function, Object, Op, each_expression};
use crate::{Block, Setting};

/// A compiler aligns a string to at most so many bytes.
const ALIGNMENT: u64 = 32;

/// Any bytes as a string in C.
pub fn quoted(bytes: &[u8]) -> String {
    let mut text = String::from('"');
    for byte in bytes {
        match byte {
            b'"' | b'\\' => text.extend(['\\', char::from(*byte)]),
            // Two would start a trigraph.
            b'?' if text.ends_with('?') => text += "\\?",
            b'\n' => text += "\\n",
            b'\t' => text += "\\t",
            b'\r' => text += "\\r",
            b' '..=b'~' => text.push(char::from(*byte)),
            _ => text += &format!("\\{byte:03o}"),
        }
    }
    text + "\""
}

pub fn is_letter(byte: u8) -> bool {
    byte.is_ascii_graphic() || byte.is_ascii_whitespace()
}

/// The bytes from `offset` up to a zero.
pub fn text_at(block: &Block, offset: i64) -> Option<&[u8]> {
    let rest = block.bytes.get(usize::try_from(offset).ok()?..)?;
    Some(&rest[..rest.iter().position(|byte| *byte == 0)?])
}

/// Only padding follows it, before the next thing that is referred to. So nothing reads on past its end.
fn is_string(block: &Block, offset: i64) -> bool {
    let Some(text) = text_at(block, offset) else { return false };
    let start = offset.cast_unsigned();
    let end = start + text.len() as u64 + 1;
    let next = block.marks.range(end..).next().copied().unwrap_or(block.size);
    let padding = block.bytes.get(end as usize..next as usize).unwrap_or_default();
    // One of no letters is the end of another.
    let has_letters = !text.is_empty() || start > 0 && is_letter(block.bytes[start as usize - 1]);
    let is_padded = next - end < ALIGNMENT && padding.iter().all(|byte| *byte == 0);
    let is_followed_by_text = padding.first().is_some_and(|byte| is_letter(*byte)) && text.len() >= 8;
    block.is_constant
        && has_letters
        && text.iter().all(|byte| is_letter(*byte))
        && block.pointers.range(start..end).next().is_none()
        && (is_padded || is_followed_by_text && text.contains(&b' '))
}

/// Those that are only ever handed on. One that is compared, indexed or read keeps its address.
pub fn find(setting: &Setting, functions: &[Function]) -> BTreeSet<(usize, i64)> {
    let mut found = BTreeSet::new();
    let mut inspected = BTreeSet::new();
    for function in functions {
        each_expression(&function.body, &mut |value| {
            if let Op::Address(Object::Block(block), offset) = value.op {
                found.insert((block, offset));
            }
            if matches!(value.op, Op::Call(_) | Op::CallThrough(_) | Op::Assign | Op::Choose) {
                return;
            }
            for operand in &value.operands {
                if let Op::Address(Object::Block(block), offset) = operand.op {
                    inspected.insert((block, offset));
                }
            }
        });
    }
    found.retain(|place| !inspected.contains(place) && is_string(&setting.blocks[place.0], place.1));
    found
}
