//! Pairs `native` methods with the functions that libraries export for them.

use std::collections::BTreeSet;
use std::fmt::Write;

use miette::Result;
use object::{Object, ObjectSymbol};

use crate::builder::Builder;
use crate::bytecode::{Linker, Method};
use crate::{Fact, Topic, damaged};

pub(crate) fn index(out: &mut Builder, linker: &mut Linker, path: &str, bytes: &[u8]) -> Result<()> {
    let library = object::File::parse(bytes).map_err(damaged)?;
    let defined = library.dynamic_symbols().filter(|symbol| symbol.is_definition());
    let for_java = defined.filter_map(|symbol| symbol.name().ok());
    let for_java: Vec<_> = for_java.filter(|name| name.starts_with("Java_") || *name == "JNI_OnLoad").collect();
    let fact = Fact::new(path).text("processor", format!("{:?}", library.architecture()).to_lowercase());
    out.fact(Topic::NativeLibraries, fact.list("jni", for_java.iter().copied()));
    linker.jni_exports.extend(for_java.into_iter().map(|name| (name.to_owned(), path.to_owned())));
    Ok(())
}

fn mangle(name: &str) -> String {
    let mut mangled = String::new();
    for unit in name.encode_utf16() {
        let _ = match u8::try_from(unit).map(char::from) {
            Ok('.' | '/') => write!(mangled, "_"),
            Ok('_') => write!(mangled, "_1"),
            Ok(';') => write!(mangled, "_2"),
            Ok('[') => write!(mangled, "_3"),
            Ok(letter) if letter.is_ascii_alphanumeric() => write!(mangled, "{letter}"),
            _ => write!(mangled, "_0{unit:04x}"),
        };
    }
    mangled
}

/// Here a method's `signature` is its descriptor.
pub(crate) fn pair(out: &mut Builder, natives: &[(u32, Method)], exports: &[(String, String)]) {
    let mut paired = BTreeSet::from(["JNI_OnLoad"]);
    for (function, Method { class, name, signature }) in natives {
        let short = format!("Java_{}_{}", mangle(class), mangle(name));
        let parameters = signature.trim_start_matches('(').split(')').next().unwrap_or_default();
        let long = format!("{short}__{}", mangle(parameters));
        let found: Vec<_> = exports.iter().filter(|(symbol, _)| *symbol == short || *symbol == long).collect();
        paired.extend(found.iter().map(|(symbol, _)| symbol.as_str()));
        let fact = Fact::new(&out.code.functions[*function as usize].id);
        let fact = match found.first() {
            Some((symbol, _)) => fact.text("symbol", symbol).list("libraries", found.iter().map(|(_, path)| path)),
            None => fact.text("note", format!("no library here exports {short}; JNI_OnLoad may register it")),
        };
        out.fact(Topic::Jni, fact);
    }
    for (symbol, path) in exports.iter().filter(|(symbol, _)| !paired.contains(symbol.as_str())) {
        out.fact(Topic::Jni, Fact::new(symbol).list("libraries", [path]).text("note", "no class here declares it"));
    }
}
