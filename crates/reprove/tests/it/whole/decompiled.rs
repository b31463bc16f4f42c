//! Code that Ghidra by itself decompiles wrongly keeps its loops and conditions.

use serde_json::json;

use super::rebuild;
use crate::bench::Bench;

const LIBRARY: &str = "
    float from_unsigned(unsigned long count) { return count; }
    double rounded_twice(int count) { return (float)count * 100.0; }
    long fits(long size) { return 0x7fffffffffffffff / size; }
    __attribute__((noipa)) static int low(int x) { return x + 1; }
    __attribute__((noipa)) static int high(int x) { return x + 2; }
    int chosen(int *flag, int x) { int (*pick)(int) = high; if (*flag) { *flag = 0; pick = low; } return pick(x) * 3; }";

#[test]
fn conversions_divisions_and_chosen_callees_need_no_literal_form() {
    let bench = Bench::new();
    bench.write("library.c", LIBRARY);
    bench.shell("cc -O2 -shared -fPIC -s library.c -o library.so");
    let result = rebuild(&bench, "./library.so", &[]);
    assert_eq!(result["literal"], json!([]), "{result}");
    assert_eq!([&result["functions"], &result["passing"]], [6, 6], "{result}");
}
