//! The declaration parser, with struct layouts checked against the C compiler's.

use std::process::Command;

use super::*;

fn linux() -> Declarations {
    Declarations::new(Machine { processor: Processor::X86_64, windows: false, go: false })
}

#[test]
fn the_built_in_headers_parse_for_every_kind_of_machine() {
    for processor in [Processor::X86_16, Processor::X86, Processor::X86_64, Processor::Aarch64, Processor::Mips] {
        for windows in [false, true] {
            let known = Declarations::with_libraries(Machine { processor, windows, go: false });
            assert!(matches!(&known.symbols["snprintf"], Declared::Function(prototype) if prototype.variadic));
            assert_eq!(known.symbols.contains_key("CreateFileW"), windows);
        }
    }
}

#[test]
fn declarators_bind_as_in_c() {
    let kind = |text| linux().one(text).unwrap().1;
    let int = || Box::new(Type::Signed(4));
    assert_eq!(kind("int *rows[3]"), Declared::Variable(Type::Array(3, Box::new(Type::Pointer(int())))));
    assert_eq!(kind("int (*row)[1 << 2]"), Declared::Variable(Type::Array(4, int()).pointer()));
    let Declared::Function(prototype) = kind("void (*handler(int n, const uint8_t buf[n]))(int)") else { panic!() };
    assert_eq!(prototype.result, Type::Code.pointer());
    assert_eq!(prototype.parameters, [("n".into(), *int()), ("buf".into(), Type::Unsigned(1).pointer())]);
}

#[test]
fn an_error_names_the_line_and_the_cause() {
    let error = |text: &str| linux().read(text).unwrap_err();
    assert_eq!(error("int a;\r\n/* two\r\nlines */ widget b;"), "line 3: the type \"widget\" is not declared");
    assert!(error("#if VERSION > 2\n#endif").contains("cc -E"));
    assert!(error(&format!("int {}x;", "(*".repeat(100_000))).contains("nested too deeply"));
}

#[test]
fn random_structs_are_laid_out_as_the_compiler_does() {
    let mut seed = 1_u64;
    let mut below = |limit: usize| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (seed >> 33) as usize % limit
    };
    let mut kinds: Vec<String> =
        ["char", "short", "unsigned", "long", "double", "long double", "void *"].map(String::from).into();
    let mut header = String::new();
    for number in 0..200 {
        let keyword = if below(5) == 0 { "union" } else { "struct" };
        let packing = if below(6) == 0 { "__attribute__((packed))" } else { "" };
        header += &format!("{keyword} s{number} {{");
        for member in 0..=below(6) {
            header += &match below(5) {
                0 => format!(" {} m{member}[{}];", kinds[below(7)], 1 + below(5)),
                1 => format!(" {} m{member} : {};", kinds[below(4)], 1 + below(8)),
                _ => format!(" {} m{member};", kinds[below(kinds.len().min(30))]),
            };
        }
        header += &format!(" }} {packing};\n");
        kinds.push(format!("{keyword} s{number}"));
    }
    let mut known = linux();
    known.read(&header).unwrap();
    for kind in &kinds[7..] {
        let (Definition::Struct { size, fields } | Definition::Union { size, fields }) =
            known.definition(kind.split(' ').nth(1).unwrap()).unwrap()
        else {
            panic!()
        };
        header += &format!("_Static_assert(sizeof({kind}) == {size}, \"{kind}\");\n");
        for field in fields {
            header += &format!(
                "_Static_assert(__builtin_offsetof({kind}, {}) == {}, \"{kind}\");\n",
                field.name, field.offset
            );
        }
    }
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("layout.c"), header).unwrap();
    let checked = Command::new("cc").args(["-fsyntax-only", "layout.c"]).current_dir(&folder).output().unwrap();
    assert!(checked.status.success(), "{}", String::from_utf8_lossy(&checked.stderr));
}
