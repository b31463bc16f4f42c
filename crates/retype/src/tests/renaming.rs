use std::collections::BTreeMap;

use crate::{Name, Sources};

const HEADER: &str = "#define HIDDEN __attribute__((visibility(\"hidden\")))
struct a;
struct __attribute__((packed)) a { struct b *field_0; union { int field_8; char field_8_u8; }; };
struct b { int field_0; int field_8; };
struct all { struct b at_10[2]; };
HIDDEN struct a *first(void);
extern HIDDEN struct all all;
#define data_10 (&all.at_10[0])
";

const CODE: &str = "struct all all = { .at_10 = {{.field_8 = 1}} };
int f(struct a *x, void *p) {
    struct { int field_8; } frame __attribute__((aligned(64)));
    // field_8 of first
    { struct b *x = p; x->field_8 = frame.field_8; }
    return x->field_8 + first()->field_0[1].field_8 + (data_10 + 1)->field_8 + ((struct a *)p)->field_8 + \"first\"[0];
}
";

fn renamed(code: &str, old: &str, new: &str) -> Result<Sources, String> {
    let mut sources = Sources { header: HEADER.into(), files: [("f.c".to_owned(), code.to_owned())].into() };
    sources.rename(&BTreeMap::from([(Name::read(old), new.to_owned())])).map(|()| sources)
}

#[test]
fn a_field_is_renamed_only_in_its_own_struct() {
    let sources = renamed(CODE, "b.field_8", "count").unwrap();
    assert_eq!(sources.header, HEADER.replace("int field_0; int field_8;", "int field_0; int count;"));
    let expected = ["{.field_8", "p; x->field_8", "[1].field_8", "1)->field_8"]
        .iter()
        .fold(CODE.to_owned(), |code, old| code.replace(old, &old.replace("field_8", "count")));
    assert_eq!(sources.files["f.c"], expected);
}

#[test]
fn functions_globals_and_structs_are_renamed_outside_strings_and_comments() {
    assert_eq!(renamed(CODE, "first", "head").unwrap().files["f.c"], CODE.replace("first()", "head()"));
    assert_eq!(renamed(CODE, "data_10", "table").unwrap().files["f.c"], CODE.replace("data_10", "table"));
    let sources = renamed(CODE, "struct a", "list").unwrap();
    assert_eq!(
        sources.header,
        HEADER.replace("struct a;", "struct list;").replace(") a {", ") list {").replace("struct a *", "struct list *")
    );
    assert_eq!(sources.files["f.c"], CODE.replace("struct a *", "struct list *"));
}

#[test]
fn a_name_that_is_taken_or_is_no_name_is_refused() {
    for (old, new, cause) in [
        ("first", "f", "`f` is taken, in f.c at line 2"),
        ("first", "x", "`x` is taken, in f.c at line 2"),
        ("data_10", "field_0", "`field_0` is taken, in the header at line 3"),
        ("a.field_8", "field_0", "`field_0` is taken, in the header at line 3"),
        ("a.field_8", "data_10", "`data_10` is taken, in the header at line 8"),
        ("struct a", "b", "`b` is taken, in the header at line 3"),
        ("first", "int", "`int` cannot be a name in C"),
        ("first", "a b", "`a b` cannot be a name in C"),
        ("a.field_9", "more", "the header has no `a.field_9`"),
    ] {
        assert_eq!(renamed(CODE, old, new).err().as_deref(), Some(cause));
    }
    let unknown = renamed("int g(void) { return other()->field_8; }", "a.field_8", "count");
    assert_eq!(unknown.err().as_deref(), Some("the struct of a `field_8` cannot be told, in f.c at line 1"));
}
