//! A function in exact C, as it is typed, and any C, as names are changed in it.
#![no_main]

use std::collections::{BTreeMap, BTreeSet};

use retype::{Manner, Name, Program, Prototype, Setting, Sign, Signature, Sources, Type, Types};

libfuzzer_sys::fuzz_target!(|body: &str| {
    let word = Type::Integer(8, Sign::Unsigned);
    let signature = Signature {
        exact: Prototype { result: word.clone(), parameters: vec![word], is_open: false },
        parameters: Vec::new(),
        result: None,
        variables: BTreeMap::new(),
        never_returns: false,
        is_import: false,
    };
    let types = Types { word: 8, char_sign: Sign::Signed, records: Vec::new() };
    let functions = [("f".to_owned(), signature)].into();
    let setting = Setting { types, functions, blocks: Vec::new(), canary: None, taken: BTreeSet::new() };
    let text = format!("u64 f(u64 p)\n{{\n{body}\n}}\n");
    Program::infer(setting, &|_| None, [(text.as_str(), Manner::Bold)]).function(&|_| None, &text, Manner::Bold).ok();

    let mut sources = Sources { header: format!("struct s {{ int a; }};\n{body}"), files: [("a.c".into(), text)].into() };
    sources.rename(&[(Name::read("s.a"), "b".to_owned())].into()).ok();
});
