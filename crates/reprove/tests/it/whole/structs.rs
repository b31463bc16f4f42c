//! Structs that are passed and returned by value.

use super::rebuild;
use crate::bench::Bench;

#[track_caller]
fn does_the_same(cc: &str, source: &str, says: &str) {
    let bench = Bench::new();
    bench.write("program.c", format!("#include <stdio.h>\n{source}"));
    assert_eq!(bench.shell(&format!("{cc} -s program.c -o program && ./program")), says);
    rebuild(&bench, "./program", &[]);
    assert_eq!(bench.shell("make -s -C out && out/build/program"), says);
}

#[test]
fn a_struct_that_is_copied_to_the_stack_reaches_a_callee_behind_a_pointer() {
    let source = r#"struct totals { int more[83], last; } all = { {5}, 6 };
        void show(struct totals shown) { printf("%d %d %d\n", shown.more[0], shown.more[40], shown.last); }
        void (*volatile report)(struct totals) = show;
        int main(int count, char **words) { all.more[40] = count + 6; report(all); return 0; }"#;
    does_the_same("cc -Os", source, "5 7 6\n");
    does_the_same("cc -Os -m32", source, "5 7 6\n");
}

#[test]
fn an_i386_function_that_returns_a_struct_passes() {
    let source = r#"struct pair { int low, high; };
        __attribute__((noipa)) struct pair split(int whole, int by) { return (struct pair){whole % by, whole / by}; }
        __attribute__((noipa)) int sum(int whole) { struct pair p = split(whole, 10); return p.low + 3 * p.high; }
        int main(int count, char **words) { printf("%d\n", sum(count + 46)); return 0; }"#;
    does_the_same("cc -O2 -m32", source, "19\n");
}
