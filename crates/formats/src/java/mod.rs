//! Class files, DEX files, and the native libraries that they call.

pub(crate) mod class;
mod dalvik;
pub(crate) mod dex;
pub(crate) mod jni;
mod mnemonics;

use std::rc::Rc;

use crate::bytecode::Method;

const PUBLIC: u32 = 0x1;
const NATIVE: u32 = 0x100;

/// The types in a run of descriptors, as Java writes them.
fn types(mut descriptors: &str) -> Vec<String> {
    let mut all = Vec::new();
    while !descriptors.is_empty() {
        let element = descriptors.trim_start_matches('[');
        let dimensions = descriptors.len() - element.len();
        let (first, rest) = element.split_at(element.ceil_char_boundary(1));
        let (name, rest) = match first {
            "L" => rest.split_once(';').unwrap_or((rest, "")),
            "V" => ("void", rest),
            "Z" => ("boolean", rest),
            "B" => ("byte", rest),
            "S" => ("short", rest),
            "C" => ("char", rest),
            "I" => ("int", rest),
            "J" => ("long", rest),
            "F" => ("float", rest),
            "D" => ("double", rest),
            other => (other, rest),
        };
        all.push(name.replace('/', ".") + &"[]".repeat(dimensions));
        descriptors = rest;
    }
    all
}

fn type_name(descriptor: &str) -> Rc<str> {
    types(descriptor).concat().into()
}

/// `(int,java.lang.String):void` for `(ILjava/lang/String;)V`.
pub fn java_signature(descriptor: &str) -> String {
    let (parameters, result) = descriptor.trim_start_matches('(').split_once(')').unwrap_or_default();
    format!("({}):{}", types(parameters).join(","), type_name(result))
}

fn method(class: Rc<str>, name: &str, descriptor: &str) -> Method {
    Method { class, name: name.to_owned(), signature: java_signature(descriptor) }
}

fn modifiers(flags: u32) -> String {
    let named = [(1, "public"), (2, "private"), (4, "protected"), (8, "static"), (0x10, "final")];
    let named = named.into_iter().chain([(NATIVE, "native"), (0x400, "abstract")]);
    named.filter(|(bit, _)| flags & bit != 0).map(|(_, word)| format!("{word} ")).collect()
}
