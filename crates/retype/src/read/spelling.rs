//! The names that exact C has for types, and its numbers.

use std::rc::Rc;

use super::Reader;
use crate::types::{Prototype, Sign, Type};

const TAG: &str = "struct ";

pub(super) fn scalar(name: &str, word: u8) -> Option<Type> {
    if name == "uptr" {
        return Some(Type::Integer(word, Sign::Unsigned));
    }
    let (letter, bits) = name.split_at_checked(1)?;
    let size = match bits {
        "8" | "16" | "32" | "64" | "80" | "128" => bits.parse::<u8>().ok()? / 8,
        _ => return None,
    };
    match letter {
        "u" => Some(Type::Integer(size, Sign::Unsigned)),
        "i" => Some(Type::Integer(size, Sign::Signed)),
        "f" => Some(Type::Float(size)),
        _ => None,
    }
}

/// The grammar knows no typedefs, and would take `(u32)(x)` for a call. So a type that opens a cast becomes a tag.
/// It also wants a statement after each label, and no attribute after a variable.
pub(super) fn for_grammar(text: &str) -> String {
    let text = text.replace(" __attribute__((aligned(64)));", ";").replace(":\n", ":;\n");
    let mut changed = String::new();
    for piece in text.split_inclusive('(') {
        let end = piece.find(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_').unwrap_or(piece.len());
        let (name, rest) = piece.split_at(end);
        let is_cast = [")", " *", " ("].iter().any(|after| rest.starts_with(after));
        if is_cast && changed.ends_with('(') && scalar(name, 8).is_some() {
            changed += TAG;
        }
        changed += piece;
    }
    changed
}

/// The value of an integer literal, and its type.
pub(super) fn integer(text: &str) -> Option<(u64, Type)> {
    let digits = text.trim_end_matches(['u', 'l']);
    let suffix = &text[digits.len()..];
    let hexadecimal = digits.strip_prefix("0x");
    let value = hexadecimal.map_or_else(|| digits.parse(), |digits| u64::from_str_radix(digits, 16)).ok()?;
    let kinds = [
        (4, Sign::Signed, i32::MAX as u64),
        (4, Sign::Unsigned, u32::MAX.into()),
        (8, Sign::Signed, i64::MAX as u64),
        (8, Sign::Unsigned, u64::MAX),
    ];
    for (size, sign, greatest) in kinds {
        let has_sign = match sign {
            Sign::Signed => !suffix.contains('u'),
            Sign::Unsigned => suffix.contains('u') || hexadecimal.is_some(),
        };
        if has_sign && value <= greatest && (size == 8 || !suffix.contains('l')) {
            return Some((value, Type::Integer(size, sign)));
        }
    }
    None
}

/// The types in a result that is a struct in registers. Its tag lists them.
pub(super) fn parts_of(kind: &Type, word: u8) -> Vec<Type> {
    let Type::Spelled(text) = kind else { return Vec::new() };
    text.trim_start_matches(TAG).split('_').filter_map(|name| scalar(name, word)).collect()
}

impl Reader<'_> {
    pub(super) fn spelled(&self, text: &str) -> Type {
        let text = text.trim();
        if let Some((result, list)) = text.split_once(" (*)(") {
            let names: Vec<_> = list.trim_end_matches(')').split(", ").collect();
            let listed = names.iter().filter(|name| !["void", "...", ""].contains(name));
            let prototype = Prototype {
                result: self.spelled(result),
                parameters: listed.map(|name| self.spelled(name)).collect(),
                is_open: names.contains(&"...") || names == [""],
            };
            return Type::Function(Rc::new(prototype)).pointer();
        }
        match text.strip_suffix('*') {
            Some(to) => self.spelled(to).pointer(),
            None if text == "void" => Type::Void,
            None => scalar(text.trim_start_matches(TAG), self.word()).unwrap_or(Type::Spelled(text.to_owned())),
        }
    }
}
