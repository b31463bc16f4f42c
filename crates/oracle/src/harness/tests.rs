//! Tests of reading declarations and flattening them, which need no sandbox.

use serde_json::json;

use super::*;
use crate::function::case::{Case, Shape};
use crate::function::case_text;
use crate::function::values::Values;

const GAME: &str = include_str!("../../../../examples/native/game.h");
const UPDATE: &str = "struct Obstacle *__thiscall update(struct Runner *self, int32_t pace)";
const PE32: Platform = Platform { processor: Processor::X86, windows: true };

fn declare(header: &str, signature: &str) -> Result<(Signature, Harness)> {
    let header = Some(Text { name: "game.h".into(), bytes: header.into() });
    harness(PE32, &("f".into(), 0, signature), &[], &Setup { header, ..Setup::default() }, &())
}

impl Signature {
    pub(crate) fn parse(text: &str, domains: &[String]) -> Result<Self> {
        Ok(harness(Platform::HOST, &("f".into(), 0, text), domains, &Setup::default(), &())?.0)
    }
}

#[test]
fn c_spellings_of_one_signature_read_the_same() {
    let plain = Signature::parse("uint64_t f(const uint8_t b[n], int32_t n, const char *s)", &[]).unwrap();
    let typed = " unsigned long long int f ( unsigned char const b [ static n ],\r\n\tint n , char const*s ) ; ";
    assert_eq!(Signature::parse(typed, &[]).unwrap(), plain);
    assert_eq!(plain.c_prototype(), "uint64_t f(const uint8_t *b, int32_t n, const char *s)");
}

#[test]
fn each_mistake_in_a_signature_is_named() {
    for (prototype, domain, named) in [
        ("int f", None, "no parameter list"),
        ("int f(uLong a)", None, "the type \"uLong\" is not declared"),
        ("int f(char *p)", None, "p is a pointer with no length"),
        ("int f(char p[lem], int len)", None, "did you mean len?"),
        ("int f(char p[n], float n)", None, "n is a length"),
        ("int f(int a, int a)", None, "two parameters are named a"),
        ("int f(uint8_t a)", Some("a=0..256"), "a can only be 0..255"),
        ("int f(struct { int a : 3; } s)", Some("s.a=0..4"), "s.a can only be -4..3"),
        ("int f(int a)", Some("a=5..1"), "the lower first"),
        ("int f(int count)", Some("cuont=0..1"), "did you mean count?"),
    ] {
        let domains: Vec<String> = domain.into_iter().map(Into::into).collect();
        let message = Signature::parse(prototype, &domains).unwrap_err().to_string();
        assert!(message.contains(named), "{prototype}: {message}");
    }
}

#[test]
fn a_case_names_the_member_that_a_union_holds_and_a_string_needs_no_padding() {
    let signature = "int f(struct { char name[12]; union { int i; struct { float x, y; }; char *_Nullable s; }; } v)";
    let signature = Signature::parse(signature, &[]).unwrap();
    let again = |json| case_text::write(&signature, &case_text::read(&signature, &json).unwrap());
    assert_eq!(again(json!({"v": {"name": "bob", "y": 2}})), json!({"v.name": "bob", "v.x": 0.0, "v.y": 2.0}));
    let shape = Shape::new(&signature);
    let mut values = Values::new(7);
    let mut case = Case::new();
    for _ in 0..500 {
        values.fresh_case(&shape, &mut case);
        assert!(case[0].bytes.contains(&0));
        let written = case_text::write(&signature, &case);
        assert_eq!(again(written.clone()), written);
    }
}

#[test]
fn a_header_reads_the_same_however_it_was_saved() {
    let clean = declare(GAME, UPDATE).unwrap().1.source;
    let guarded = format!("#ifndef GAME\n#define GAME\n#define _Nullable\nextern \"C\" {{\n{GAME}}}\n#endif");
    let branched = format!("#if 0\nint a;\n#elif !defined(A)\n{GAME}#else\nint b;\n#endif\n#ifdef A\nint c;\n#endif\n");
    for saved in [
        branched,
        format!("\u{feff}{GAME}"),
        GAME.replace('\n', "\r\n"),
        GAME.replace('\n', "\r"),
        GAME.replace("    ", "\t"),
        guarded,
    ] {
        assert_eq!(declare(&saved, UPDATE).unwrap().1.source, clean);
    }
}

#[test]
fn generated_state_reads_back_as_it_was_written() {
    let signature = declare(GAME, UPDATE).unwrap().0;
    let shape = Shape::new(&signature);
    let mut values = Values::new(7);
    let mut case = Case::new();
    for _ in 0..2000 {
        values.fresh_case(&shape, &mut case);
        let written = case_text::write(&signature, &case);
        assert_eq!(case_text::write(&signature, &case_text::read(&signature, &written).unwrap()), written);
    }
    let nested = case_text::read(&signature, &json!({"self": {"speed": 6, "obstacles": {"x": 1}}})).unwrap();
    let flat = case_text::write(&signature, &nested);
    assert_eq!((&flat["self.obstacles.x"], &flat["self.obstacles.next"]), (&json!(1.0), &json!(null)));
}

#[test]
fn each_mistake_is_named() {
    for (header, signature, named) in [
        (
            "struct A {\n int a;\n uLong b; };",
            "int f(void)",
            "game.h, line 3, is malformed: the type \"uLong\" is not declared",
        ),
        ("struct A { int n; char all[]; };", "int f(struct A *a)", "a.all needs a fixed length"),
        ("struct A;", "int f(struct A a)", "a is a struct A, which is not defined"),
        ("struct A { struct A a; };", "int f(void)", "not defined"),
        ("struct A { int *p; };", "int f(struct A *a)", "a.p is a pointer with no length"),
        ("struct A { int len; int *p __counted_by(lem); };", "int f(struct A *a)", "did you mean a.len?"),
        ("struct A { struct B { int b; } all[9999]; };", "int f(struct A *a)", "more than"),
        ("struct A { struct A (*next)(void); };", "int f(struct A *a)", "nested too deeply"),
        ("", "int f(char *p)", "p is a pointer with no length"),
    ] {
        let message = declare(header, signature).unwrap_err().to_string();
        assert!(message.contains(named), "{header}: {message}");
    }
}

#[test]
fn jumbled_declarations_are_read_or_refused() {
    let pieces: Vec<&str> =
        "struct A { } ; int const * [ ] ( ) , n void 9 é _Nullable __counted_by(n) typedef enum __attribute__"
            .split(' ')
            .collect();
    let mut rng = fastrand::Rng::with_seed(2);
    let mut read = 0;
    for _ in 0..3000 {
        let mut words: Vec<&str> =
            "struct A { int n ; struct A * _Nullable a ; int ( * g ) ( int b [ 9 ] ) ; } ;".split(' ').collect();
        for _ in 0..rng.usize(1..4) {
            let at = rng.usize(..words.len());
            words.splice(at..at + rng.usize(..2), rng.bool().then(|| pieces[rng.usize(..pieces.len())]));
        }
        read += usize::from(declare(&words.join(" "), "int f(struct A *a)").is_ok());
    }
    assert!((100..2900).contains(&read), "{read}");
}
