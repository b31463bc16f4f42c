mod random;
mod renaming;

use std::collections::{BTreeMap, BTreeSet};

use crate::types::{BYTE, INT};
use crate::{Block, Field, Manner, Program, Prototype, Record, Setting, Sign, Signature, Stated, Target, Type, Types};

const WORD: Type = Type::Integer(8, Sign::Unsigned);
const DATA: u64 = 0x1000;

fn signature(result: Type, parameters: usize) -> Signature {
    Signature {
        exact: Prototype { result, parameters: vec![WORD; parameters], is_open: false },
        parameters: Vec::new(),
        result: None,
        variables: BTreeMap::new(),
        never_returns: false,
        is_import: false,
    }
}

/// Each function takes words and gives one. `puts` is imported.
fn setting(texts: &[&str]) -> Setting {
    let mut functions = BTreeMap::new();
    for text in texts {
        let (name, rest) = text.trim_start_matches("u64 ").split_once('(').unwrap();
        functions.insert(name.to_owned(), signature(WORD, rest.split(')').next().unwrap().matches("u64").count()));
    }
    let text = Stated { name: Some("text".into()), kind: Some(Type::Char.pointer()) };
    functions.insert("puts".into(), Signature { parameters: vec![text], is_import: true, ..signature(INT, 1) });
    functions.insert("__stack_chk_fail".into(), Signature { never_returns: true, ..signature(Type::Void, 0) });
    let block = Block {
        name: "constants".into(),
        address: DATA,
        size: 24,
        is_constant: true,
        bytes: b"hello\0\0\0\x01\0\0\0\x02\0\0\0\xff\xff\xff\xff\0\0\0\0".to_vec(),
        marks: [0, 8].into(),
        ..Block::default()
    };
    let types = Types { word: 8, char_sign: Sign::Signed, records: Vec::new() };
    Setting { types, functions, blocks: vec![block], canary: Some(0x28), taken: BTreeSet::new() }
}

fn locate(name: &str) -> Option<Target> {
    Some(Target::Block(0, i64::from_str_radix(name.strip_prefix("data_")?, 16).ok()? - DATA.cast_signed()))
}

/// The program, and the text of all its functions.
fn typed(setting: Setting, texts: &[&str], manner: Manner) -> (Program, String) {
    let mut program = Program::infer(setting, &locate, texts.iter().map(|text| (*text, manner)));
    let functions = texts.iter().map(|text| program.function(&locate, text, manner).unwrap()).collect();
    (program, functions)
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no `{part}` in:\n{text}");
    }
}

#[test]
fn a_struct_is_inferred_across_a_call() {
    let texts = [
        "u64 count(u64 param_1)\n{\nu64 uVar1 = 0;\nuVar1 = 0ull;\nwhile (param_1 != 0ull) {\n\
            uVar1 = uVar1 + (u64)(i64)*(i32 *)(param_1 + 0x10ull);\nparam_1 = *(u64 *)(param_1 + 8ull);\n}\nreturn uVar1;\n}",
        "u64 bump(u64 param_1, u64 param_2)\n{\n*(u16 *)(*(u64 *)param_1 + param_2 * 2ull) = 7;\nreturn count(param_1);\n}",
    ];
    let (program, functions) = typed(setting(&texts), &texts, Manner::Bold);
    assert_has(
        &functions,
        &["rec1 = rec1->field_8;", "+= rec1->field_10;", "rec1->field_0[param_2] = 7;", "count(rec1)"],
    );
    assert_has(&program.records(), &["u16 *field_0;\n    struct rec1 *field_8;\n    i32 field_10;"]);
}

#[test]
fn a_stated_struct_gives_its_names() {
    let texts = ["u64 get(u64 param_1)\n{\nreturn (u64)*(u8 *)(*(u64 *)param_1 + (u64)*(u32 *)(param_1 + 8ull));\n}"];
    let mut setting = setting(&texts);
    let fields = vec![
        Field::new("next".into(), 0, BYTE.pointer()),
        Field::new("at".into(), 8, Type::Integer(4, Sign::Unsigned)),
    ];
    let record =
        setting.types.add(Record { name: "stream".into(), size: 16, fields, is_whole: true, ..Record::default() });
    let stated = Stated { name: Some("in".into()), kind: Some(Type::Record(record).pointer()) };
    setting.functions.get_mut("get").unwrap().parameters = vec![stated];
    assert_has(&typed(setting, &texts, Manner::Bold).1, &["get(struct stream *in)", "return in->next[in->at];"]);
}

#[test]
fn data_gets_types_and_only_the_bold_manner_writes_a_string_in_its_place() {
    let texts =
        ["u64 say(u64 param_1)\n{\nputs(data_1000);\nreturn (u64)(i64)*(i32 *)(data_1008 + param_1 * 4ull);\n}"];
    let (program, functions) = typed(setting(&texts), &texts, Manner::Bold);
    assert_has(&functions, &["puts(\"hello\");", "return data_1008[param_1];"]);
    assert_has(&program.values(0), &[".at_1000 = \"hello\"", ".at_1008 = {1, 2, -1}"]);
    assert_has(&typed(setting(&texts), &texts, Manner::Plain).1, &["puts(data_1000);"]);
}

#[test]
fn a_string_whose_address_is_compared_keeps_it() {
    let texts = ["u64 say(u64 param_1)\n{\nputs(data_1000);\nreturn (u64)(param_1 == data_1000);\n}"];
    assert_has(&typed(setting(&texts), &texts, Manner::Bold).1, &["puts(data_1000);"]);
}

#[test]
fn an_array_that_may_run_on_into_a_field_is_not_indexed_in_brackets() {
    let texts =
        ["u64 mix(u64 param_1, u64 param_2)\n{\n*(u64 *)param_1 = param_2;\n*(u32 *)(param_1 + 0x60ull) = 1u;\n\
        *(u32 *)(param_1 + 0x20ull + param_2 * 4ull) = 2u;\nreturn (u64)*(u32 *)(param_1 + 0x60ull);\n}"];
    assert_has(&typed(setting(&texts), &texts, Manner::Bold).1, &["*(rec1->field_20 + param_2) = 2;"]);
}

#[test]
fn the_stack_protector_is_left_out() {
    let texts = ["u64 kept(u64 param_1)\n{\ni64 in_FS_OFFSET = THREAD_POINTER;\ni64 lVar1 = 0;\n\
        lVar1 = *(i64 *)((u64)in_FS_OFFSET + 0x28ull);\nputs(param_1);\n\
        if (lVar1 == *(i64 *)((u64)in_FS_OFFSET + 0x28ull)) {\nreturn 1ull;\n}\n__stack_chk_fail();\n}"];
    assert_eq!(
        typed(setting(&texts), &texts, Manner::Bold).1,
        "u64 kept(char *text)\n{\n    puts(text);\n    return 1;\n}\n"
    );
}

#[test]
fn what_is_not_exact_c_is_refused_with_its_cause() {
    let texts = ["u64 odd(u64 param_1)\n{\nreturn nowhere + 1;\n}"];
    let mut program = Program::infer(setting(&texts), &locate, [(texts[0], Manner::Bold)]);
    assert_eq!(program.function(&locate, texts[0], Manner::Bold).unwrap_err(), "`nowhere` is not declared");
    let deep = format!("u64 odd(u64 param_1)\n{{\nreturn {}1{};\n}}", "(".repeat(2000), ")".repeat(2000));
    assert_eq!(program.function(&locate, &deep, Manner::Bold).unwrap_err(), "it is nested too deeply");
}
