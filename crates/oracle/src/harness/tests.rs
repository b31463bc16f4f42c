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
    harness(PE32, ("f", signature), &[], &Setup { header, ..Setup::default() }, &|_| None)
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
    let (shape, mut values, mut case) = (Shape::new(&signature), Values::new(7), Case::new());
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
            "game.h, line 3, is malformed: \"uLong\" is not a known type",
        ),
        ("struct A { int a : 3; };", "int f(void)", "bit field"),
        ("#if BITS > 32\nint a;\n#endif", "int f(void)", "line 2, is malformed: it is under an #if"),
        ("union U { int a; };", "int f(void)", "union"),
        ("struct A { struct A a; };", "int f(void)", "not defined"),
        ("struct A { int *p; };", "int f(struct A *a)", "a.p is a pointer with no length"),
        ("struct A { int len; int *p __counted_by(lem); };", "int f(struct A *a)", "did you mean a.len?"),
        ("struct A { struct B { int b; } all[9999]; };", "int f(struct A *a)", "more than"),
        ("", "int f(const char *format, ...)", "'...'"),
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
    let (mut rng, mut read) = (fastrand::Rng::with_seed(2), 0);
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
