//! A program that calls the kernel by itself.

use serde_json::json;

use super::rebuild;
use crate::bench::Bench;

const PROGRAM: &str = r#"#include <errno.h>
    #include <stdio.h>
    __attribute__((noipa)) long put(long file, const char *text, long length) {
        long result;
        __asm__ volatile("syscall" : "=a"(result) : "a"(1), "D"(file), "S"(text), "d"(length) : "rcx", "r11", "memory");
        return result + 100;
    }
    int main(void) {
        errno = 3;
        long written = put(1, "hello ", 6), refused = put(77, "", 1);
        printf("%ld %ld %d\n", written, refused, errno);
    }"#;

#[test]
fn a_system_call_has_a_c_form_and_is_weak() {
    let bench = Bench::new();
    bench.write("program.c", PROGRAM);
    let expected = bench.shell("cc -O2 -s program.c -o program && ./program");
    assert_eq!(expected, "hello 106 91 3\n");
    let result = rebuild(&bench, "./program", &[]);
    assert_eq!(result["incomplete"], json!([]), "{result}");
    assert_eq!([&result["functions"], &result["passing"]], [2, 1], "{result}");
    assert_eq!(bench.shell("make -s -C out && out/build/program"), expected);
}
