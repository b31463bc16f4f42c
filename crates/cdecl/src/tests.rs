//! Declarations as people write them, with layouts checked against the C compiler's.

use std::fmt::Write;
use std::process::Command;

use super::*;

fn linux() -> Declarations {
    Declarations::new(Platform::X86_64_LINUX, Purpose::Check)
}

fn after(header: &str) -> Declarations {
    let mut known = linux();
    known.read(header).unwrap();
    known
}

fn size(known: &mut Declarations, name: &str) -> u64 {
    let kind = known.one(name).unwrap().kind;
    known.layout(&kind).unwrap().size
}

fn prototype(known: &mut Declarations, text: &str) -> Prototype {
    let Type::Function(prototype) = known.one(text).unwrap().kind else { panic!("{text}") };
    (*prototype).clone()
}

fn pointer(kind: &Type) -> &Pointer {
    let Type::Pointer(pointer) = kind else { panic!("{kind:?}") };
    pointer
}

#[test]
fn spellings_of_one_declaration_read_the_same() {
    let mut known = after("struct S { int a; }; typedef int length, s; enum { TWO = 2 };");
    for (plain, others) in [
        ("uint64_t f(int32_t n)", &["unsigned long long int f ( signed n ) ;", "long unsigned long f(length n)"][..]),
        ("int f(const char *s)", &["extern int f(char const*s)", "int f(LPCSTR s) __attribute__((const))"]),
        ("int f(struct S *p)", &["int f(S *p)", "int f(class S &p)", "int f(struct S p[])"]),
        ("int f(int p[2])", &["int f(int *p __counted_by(TWO))", "int f(int p[static (TWO) - 1 * 0])"]),
        ("int f(int b[_Nullable length], int length)", &["int f(int *_Nullable __counted_by(length) b, int length)"]),
        ("int __stdcall f(void)", &["WINAPI int f()", "int f(void) __attribute__((__stdcall__))"]),
        ("unsigned int length", &["unsigned length"]),
    ] {
        for other in others {
            assert_eq!(known.one(other), Ok(known.one(plain).unwrap()), "{other}");
        }
    }
}

#[test]
fn annotations_reach_the_pointer_that_they_stand_by() {
    let text =
        "char *get(char *_Nullable *restrict all, _Out_ int *n, void (__thiscall *each)(int), ...) __counted_by(*n)";
    let get = prototype(&mut linux(), text);
    let all = pointer(&get.params[0].kind);
    assert_eq!((all.nullable, all.restricted, pointer(&all.to).nullable), (false, true, true));
    assert_eq!((get.params[1].read, get.params[1].written, get.params[0].written), (false, true, false));
    let Type::Function(each) = &pointer(&get.params[2].kind).to else { panic!() };
    assert_eq!((each.convention, get.convention, get.variadic), (Some(Convention::Thiscall), None, true));
    assert_eq!(pointer(&get.result).count, Some(Count::Named("n".into())));
    let known = after("#define __at(x)\nint a __at(0x10 + 1) = { 3 }, b; static int c(void) { return 1; }");
    let found: Vec<_> = known.symbols.iter().map(|it| (it.declared.name.as_str(), it.declared.address)).collect();
    assert_eq!(found, [("a", Some(17)), ("b", None), ("c", None)]);
}

#[test]
fn macros_conditions_and_constants_are_worked_out() {
    let mut known = after(
        "#define JOIN_(a, b) a##b\n#define JOIN(a, b) JOIN_(a, b)\n#define BITS 16\n#define self self\n\
         #define LIST(name, ...) struct name { char __VA_ARGS__; }\n\
         #if BITS > 32 || defined UNKNOWN\nit's prose\n#elif defined(BITS) && UINT_MAX == 0xffffffffUL && SHRT_MIN == -32768 && !__has_feature(x)\n\
         typedef JOIN(JOIN(uint, BITS), _t) \\\n word;\n#else\nbad\n#endif\nLIST(Three, a,\n b, self);\n\
         enum { A = 'a' - 0140, B = (A << 4) | 2, C, D = (uint8_t)-1, E = sizeof(word[3]) > 5 ? 7 : 1 / 0 };",
    );
    for (name, bytes) in [("word", 2), ("Three", 3), ("char[C]", 19), ("char[D]", 255), ("char[E]", 7)] {
        assert_eq!(size(&mut known, name), bytes, "{name}");
    }
}

#[test]
fn includes_are_followed_and_can_be_written_as_one_text() {
    let files = |path: &str| match path {
        "lib/a.h" => {
            Some("#pragma once\n#include \"b.h\"\n#include <stdio.h>\nstruct A { B b; }; template<T> odd;".into())
        }
        "lib/b.h" => {
            Some("#include \"a.h\"\n#pragma pack(1)\ntypedef struct { char c; int i; } B;\n#pragma pack()".into())
        }
        "/usr/include/stdio.h" => panic!("the system's own headers are not read"),
        "/usr/include/c.h" => Some("int c(void);".to_owned()),
        _ => None,
    };
    let mut known = linux();
    let header = "#include \"../lib/a.h\"\n#include <c.h>\nextern struct A all[2]";
    let whole = known.read_file("src/game.h", header, &files).unwrap().unwrap();
    assert_eq!(known.symbols.iter().map(|it| it.origin).collect::<Vec<_>>(), [Origin::System, Origin::Given]);
    assert_eq!((size(&mut known, "struct A"), size(&mut after(&whole), "struct A")), (5, 5));
    let error = known.one("odd x").unwrap_err().to_string();
    assert!(error.contains("passed over before it: lib/a.h, line 4"), "{error}");
}

#[test]
fn an_offset_names_its_field() {
    let mut known = after("struct Room { char a; int tunnel[3]; union { short s; float f; }; int : 8, low : 3; };");
    let cave = known.one("struct Room[4]").unwrap().kind;
    let at = |offset| known.path_at(&cave, offset).map(|(path, _, rest)| format!("{path}+{rest}"));
    let found = [24 + 9, 16, 19, 21, 1, 20, 96].map(|offset| at(offset).unwrap_or_default());
    assert_eq!(found, ["[1].tunnel[1]+1", "[0].s+0", "[0].f+3", "[0].low+0", "", "", ""]);
}

#[test]
fn an_error_names_the_line_and_the_cause() {
    let doubling: String = (0..40).map(|n| format!("#define M{} M{n} M{n}\n", n + 1)).collect();
    let chain: String = (0..400).map(|n| format!("typedef t{n} (*t{})(t{n}, t{n}); ", n + 1)).collect();
    for (header, said) in [
        ("int a;\r\n/* two\r\nlines */ widget b;", "line 3: the type \"widget\" is not declared"),
        ("struct A {\n int a;\n API int b; };", "line 3: the type \"API\" is not declared"),
        ("int f(widget);", "line 1: the type \"widget\" is not declared"),
        ("struct A {\n int a\n int b; };", "line 2: \";\" is missing after \"a\""),
        ("struct A {\n int a;\n int b c;\n int d; };", "line 3: "),
        ("struct A {\n int a;\n", "line 1: this \"{\" is never closed"),
        ("int f(int a];", "line 1: \"]\" stands where \")\" should be"),
        ("\nint f(int a,);", "line 2: "),
        ("int f(void)\nint g(void);", "line "),
        ("struct A { virtual void f(); };", "declare virtual methods as a pointer"),
        ("struct A { struct A a; };", "a is a struct A, which is not defined"),
        ("struct A { int a; };\nstruct A { int b; };", "line 2: struct A is defined twice"),
        ("struct A { char a : 9; };", "the bit field a cannot have 9 bits"),
        ("int a[N];", "\"N\" is not a known constant"),
        ("int a[-1];", "there cannot be -1 elements"),
        ("int f(int a, int a);", "two parameters are named a"),
        ("int f(int) __attribute__((regparm(3)));", "the attribute regparm is not supported"),
        (
            "#include \"config.h\"\n#if BITS > 32\n#endif",
            "line 2: this #if needs \"BITS\", and \"config.h\" was not read",
        ),
        ("\n#ifdef A", "line 2: this #if has no #endif"),
        (&format!("int {}x;", "(*".repeat(100_000)), TOO_DEEP),
        (&format!("int {}x;", "*".repeat(100_000)), TOO_DEEP),
        (&format!("int x[{}1];", "- ".repeat(100_000)), TOO_DEEP),
        (&format!("typedef int t0; {chain}"), TOO_DEEP),
        (&format!("{doubling}M40"), "macros expand to too much text"),
    ] {
        let error = linux().read(header).unwrap_err().to_string();
        assert!(error.contains(said), "{header:.80}: {error}");
    }
}

#[test]
fn jumbled_declarations_are_read_or_refused() {
    let pieces =
        "struct|union|A|{|}|;|int|const|*|[|]|(|)|,|n|void|9|é|:|=|...|__at(|typedef|enum|\n#if |\n#define n |##|\"C\"";
    let pieces: Vec<&str> = pieces.split('|').collect();
    let mut rng = fastrand::Rng::with_seed(2);
    let fresh = linux();
    let mut read = 0;
    for _ in 0..5000 {
        let mut words: Vec<&str> =
            "struct A { int n : 9 ; struct A * a ; int ( * g ) ( int b [ 9 ] ) ; } x".split(' ').collect();
        for _ in 0..rng.usize(1..4) {
            let at = rng.usize(..words.len());
            words.splice(at..at + rng.usize(..2), rng.bool().then(|| pieces[rng.usize(..pieces.len())]));
        }
        read += usize::from(fresh.clone().read(&words.join(" ")).is_ok());
        read += usize::from(fresh.clone().one(&words.join(" ")).is_ok());
    }
    assert!((200..9000).contains(&read), "{read}");
}

/// Structs and unions `s0` and on, with arrays, bit fields, packing and alignment.
fn random_structs(count: usize, windows: bool) -> String {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut kinds =
        ["char", "short", "unsigned", "long long", "double", "long double", "void *"].map(String::from).to_vec();
    let mut header = String::new();
    for number in 0..count {
        let keyword = if rng.usize(..5) == 0 { "union" } else { "struct" };
        let packing = ["", "", "", "", "1", "2"][rng.usize(..6)];
        // GCC follows Microsoft's compiler only in what that has too.
        let attribute = ["", "", "", "", "packed", "aligned(32)"][rng.usize(..if windows { 4 } else { 6 })];
        let _ = write!(header, "#pragma pack({packing})\n{keyword} s{number} {{");
        for member in 0..=rng.usize(..6) {
            let _ = match rng.usize(..8) {
                0 => write!(header, " {} m{member}[{}];", kinds[rng.usize(..7)], rng.usize(1..6)),
                1..=4 if windows && keyword == "union" => write!(header, " int m{member};"),
                1..=3 => write!(header, " {} m{member} : {};", kinds[rng.usize(..4)], rng.usize(1..9)),
                4 => write!(header, " {} : {};", kinds[rng.usize(..4)], rng.usize(..3) * 3),
                _ => write!(header, " {} m{member};", kinds[rng.usize(..kinds.len().min(30))]),
            };
        }
        let _ = writeln!(header, " char last; }} __attribute__(({attribute}));");
        kinds.push(format!("{keyword} s{number}"));
    }
    header
}

#[test]
fn random_structs_are_laid_out_as_the_compiler_does() {
    let host = Platform::X86_64_LINUX;
    for (flag, platform) in [
        ("-m64", host),
        ("-m32", Platform { pointer: 4, widest_alignment: 4, ..host }),
        ("-mms-bitfields", Platform { windows: true, ..host }),
    ] {
        let mut header = random_structs(300, platform.windows);
        let mut known = Declarations::new(platform, Purpose::Check);
        known.read(&header).unwrap();
        for record in known.structs.iter().filter(|record| record.fields.is_some()) {
            let kind = format!("{} {}", record.keyword(), record.name);
            let _ = writeln!(header, "_Static_assert(sizeof({kind}) == {}, \"\");", record.layout.size);
            for Field { name, offset, .. } in record.fields.iter().flatten().filter(|field| field.bits.is_none()) {
                let _ = writeln!(header, "_Static_assert(__builtin_offsetof({kind}, {name}) == {offset}, \"\");");
            }
        }
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("layout.c"), &header).unwrap();
        let arguments = [flag, "-Wno-packed-bitfield-compat", "-fmax-errors=3", "-fsyntax-only", "layout.c"];
        let checked = Command::new("cc").args(arguments).current_dir(&folder).output().unwrap();
        assert!(checked.status.success(), "{flag}: {}", String::from_utf8_lossy(&checked.stderr));
    }
}
