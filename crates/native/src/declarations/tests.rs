//! Declarations as the decompiler is given them.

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
fn a_later_struct_replaces_an_earlier_one_and_each_header_has_its_own_macros() {
    let mut known = linux();
    known.read("struct Later; typedef struct { struct Later *to; int flag : 1; } First;").unwrap();
    for kind in ["char", "short"] {
        known
            .read(&format!("#ifndef GUARD\n#define GUARD\nstruct Later {{ First first; {kind} last; }};\n#endif"))
            .unwrap();
    }
    let field = |name: &str, offset, kind| Field { name: name.into(), offset, kind };
    let fields = vec![field("first", 0, Type::Named("First".into())), field("last", 16, Type::Signed(2))];
    assert_eq!(known.definition("Later"), Some(&Definition::Struct { size: 24, fields }));
}
