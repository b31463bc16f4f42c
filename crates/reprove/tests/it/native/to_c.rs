//! Compilable C behaves as the machine code does.

use super::workshop;

const CHECK: &str = r#"#include <stdio.h>
double work(int n, double scale, char *out);
int main(void) { char out[99]; for (int n = 0; n < 36; n++) { double result = work(n, n / 8.0 - 2, out); printf("%a %s\n", result, out); } }"#;

#[test]
fn a_stripped_function_with_callees_tables_and_floats_rebuilds_from_each_compiler_and_level() {
    let bench = workshop();
    bench.write("workouts.c", include_str!("samples/workouts.c"));
    bench.write("check.c", CHECK);
    for compiler in ["gcc -O0", "gcc -O1", "gcc -O2 -fstack-protector-all", "gcc -O3", "clang -O2"] {
        let expected = bench.shell(&format!(
            "{compiler} -shared -fPIC -s workouts.c -o original.so; gcc check.c ./original.so -o check; ./check"
        ));
        assert_eq!(expected.lines().count(), 36);
        bench.json(&["rebuild", "original.so", "work", "--no-verify", "--out", "rebuilt.c"], 0);
        for again in ["gcc -O2", "clang -O0"] {
            assert_eq!(
                bench.shell(&format!("{again} -w check.c rebuilt.c -o check; ./check")),
                expected,
                "{compiler}, then {again}"
            );
        }
    }
}
