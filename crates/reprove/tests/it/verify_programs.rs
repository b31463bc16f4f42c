//! `verify` on whole programs.

mod left;
mod world;

use serde_json::{Value, json};

use crate::bench::{Bench, assert_contains};
use crate::checking::kinds;

fn verify(bench: &Bench, original: &str, rebuild: &str, more: &[&str], count: &str, code: i32) -> Value {
    let arguments = ["verify", "--original", original, "--rebuild", rebuild, "--seed", "1", "--count", count];
    bench.json(&[&arguments, more].concat(), code)
}

fn program(source: &str) -> Bench {
    let bench = Bench::new();
    bench.write("original.c", format!("#include <stdio.h>\n#include <stdlib.h>\n#include <time.h>\n{source}"));
    bench.shell("cc -O2 -s original.c -o tool");
    bench
}

#[test]
fn real_differences_between_coreutils_and_toybox_are_found() {
    let bench = Bench::new();
    let toybox = Bench::new().shell("command -v toybox");
    let found =
        |tool, args| verify(&bench, tool, toybox.trim(), &["--args", args], "20000", 1)["counterexample"].take();
    assert_contains(&found("tac", "")["input"]["stdin"]["hex"], "00");
    assert_eq!(found("basename", "{path}")["input"]["args"], json!([""]));
}

#[test]
fn programs_that_agree_are_weak_with_what_was_compared_and_never_reached() {
    let bench = Bench::new();
    let result = verify(
        &bench,
        "md5sum",
        bench.shell("command -v toybox").trim(),
        &["--args", "", "--args", "{file}"],
        "150",
        3,
    );
    assert_eq!((&result["cases"], &result["counterexample"]), (&json!(150), &json!(null)));
    let taken = result["coverage"]["taken"].as_u64().unwrap();
    let total = result["coverage"]["total"].as_u64().unwrap();
    assert!(0 < taken && taken < total && result["planted"]["caught"].as_u64().unwrap() > 10, "{result}");
    assert_contains(&result["blind_spots"], "never reached");
    assert_contains(&result["limitations"], "150 exited with 0");
}

const COPY: &str = r#"int main(int n, char **v) {
    FILE *out = fopen("copy", "w"); int c, count = 0;
    while ((c = getchar()) != EOF) { putc(c, out); count += c == 0xfe; }
    printf("%s %d\n", v[0], count); return n > 1 && atoi(v[1]) == 3;
}"#;

#[test]
fn status_output_and_written_files_are_compared_byte_for_byte() {
    let bench = program(COPY);
    let wrong = |piece: &str, with: &str| {
        bench.write("mine.c", bench.read("original.c").replace(piece, with));
        verify(&bench, "./tool", "mine.c", &["--args", "{int:0..9}"], "5000", 1)["counterexample"].take()
    };
    let found = wrong("== 3", "== 4");
    assert_ne!(found["original"]["status"], found["rebuild"]["status"]);
    assert_eq!(found["original"]["stdout"], "tool 0\n");
    assert_eq!(wrong("c == 0xfe", "0")["input"]["stdin"], json!({"hex": "fe"}));
    let found = wrong("putc(c, out)", "c && putc(c, out)");
    assert_eq!(
        [&found["original"]["files"], &found["rebuild"]["files"]],
        [&json!({"copy": {"hex": "00"}}), &json!({"copy": ""})]
    );
}

#[test]
fn names_of_files_that_are_not_utf8_are_told_apart() {
    let bench = program(r#"int main(void) { return !fopen("\xfe", "w"); }"#);
    bench.write("mine.c", bench.read("original.c").replace("xfe", "xff"));
    verify(&bench, "./tool", "mine.c", &[], "1", 1);
}

#[test]
fn a_program_can_be_rebuilt_in_a_script() {
    let bench = program(COPY);
    let python = "import sys\ndata = sys.stdin.buffer.read()\nopen('copy', 'wb').write(data)\nprint(sys.argv[0], data.count(0xfe))\n";
    let typescript = "import fs from 'node:fs';\nconst data: Buffer = fs.readFileSync(0);\nfs.writeFileSync('copy', data);\n\
        console.log('tool', data.filter((c) => c == 0xfe).length);";
    for (name, source) in [("mine.py", python), ("mine.ts", typescript)] {
        bench.write(name, source);
        assert_eq!(verify(&bench, "./tool", name, &[], "12", 3)["cases"], 12);
        assert_eq!(
            verify(&bench, "./tool", name, &["--args", "3"], "12", 1)["counterexample"]["original"]["status"],
            1
        );
    }
}

#[test]
fn an_original_that_disagrees_with_itself_is_offered_a_mask_that_works() {
    let bench = program(
        r#"int main(void) { struct timespec t; clock_gettime(CLOCK_MONOTONIC, &t); printf("done at %ld\nok\n", t.tv_nsec); }"#,
    );
    bench.write("mine.sh", "#!/bin/sh\necho done at 0; echo ok");
    let spots = verify(&bench, "./tool", "mine.sh", &[], "12", 3)["blind_spots"].take();
    assert!(kinds(&spots).contains(&"unstable"));
    assert_contains(&spots, "--mask 'done at [0-9]+'");
    let masked = verify(&bench, "./tool", "mine.sh", &["--mask", "done at [0-9]+"], "12", 3);
    assert!(masked["cases"] == 12 && !kinds(&masked["blind_spots"]).contains(&"unstable"), "{masked}");
    bench.write("mine.sh", "#!/bin/sh\necho done at 0; echo no");
    verify(&bench, "./tool", "mine.sh", &["--mask", "done at [0-9]+"], "12", 1);
}

#[test]
fn start_up_code_is_excused_and_a_destructor_is_not() {
    let bench = program("int main(void) { return 0; }");
    for flags in ["", "-no-pie", "-fcf-protection -fuse-ld=lld"] {
        bench.shell(&format!("cc -O2 -s {flags} original.c -o tool"));
        let result = verify(&bench, "./tool", "original.c", &[], "12", 0);
        assert_eq!(kinds(&result["excused"])[0], "start_up");
        assert!(result["questions"].as_array().unwrap().iter().all(|it| it["measured"] == true), "{result}");
    }
    let bench =
        program(r#"__attribute__((destructor)) void last(void) { if (getenv("X")) puts("x"); } int main(void) {}"#);
    assert!(kinds(&verify(&bench, "./tool", "original.c", &[], "12", 3)["blind_spots"]).contains(&"condition"));
}

#[test]
fn the_loop_that_an_older_c_library_runs_constructors_with_is_excused() {
    let bench = program("int main(void) { return 0; }");
    bench.write(
        "start.c",
        r#"extern void _init(void), (*__init_array_start[])(void), (*__init_array_end[])(void);
        void init(void) {
            _init();
            for (unsigned long at = 0, count = __init_array_end - __init_array_start; at < count; at++) __init_array_start[at]();
        }
        __asm__(".text; .globl _start; _start: mov %rdx, %r9; pop %rsi; mov %rsp, %rdx; and $-16, %rsp; push %rax; push %rsp;"
            "xor %r8d, %r8d; lea init(%rip), %rcx; lea main(%rip), %rdi; call *__libc_start_main@GOTPCREL(%rip); hlt");"#,
    );
    bench.shell(
        "part() { cc -print-file-name=$1.o; }
         cc -O2 -s -nostartfiles $(part crti) $(part crtbeginS) start.c original.c $(part crtendS) $(part crtn) -o tool",
    );
    let result = verify(&bench, "./tool", "original.c", &[], "12", 0);
    assert_eq!(kinds(&result["excused"]), ["start_up"; 8]);
}

#[test]
fn a_function_that_only_a_pointer_leads_to_is_a_blind_spot() {
    let bench = program(
        "int one(void) { return 0; } int two(void) { return 2; } int (*table[])(void) = {two, one};
         int main(int n, char **v) { return table[n]() * 3; }",
    );
    assert_contains(&verify(&bench, "./tool", "original.c", &[], "12", 3)["blind_spots"], "indirect jumps and calls");
}

#[test]
fn long_inputs_find_a_fixed_buffer_a_narrow_count_and_a_short_word() {
    let bench = program(
        r#"int main(int n, char **v) {
            long bytes = 0; unsigned lines = 0;
            for (int c; (c = getchar()) != EOF;) bytes++, lines += c == '\n';
            printf("%ld %u %s\n", bytes, lines, v[1]);
        }"#,
    );
    let line = ["--args", "{text}"];
    assert_contains(&verify(&bench, "./tool", "original.c", &line, "12", 0)["limitations"], "4 long inputs");
    for (piece, with) in [("!= EOF;", "!= EOF && bytes < 1 << 20;"), ("unsigned", "unsigned short"), ("%s", "%.4096s")]
    {
        bench.write("mine.c", bench.read("original.c").replace(piece, with));
        verify(&bench, "./tool", "mine.c", &line, "1", 1);
    }
}

#[test]
fn a_jar_or_a_dotnet_program_runs_under_its_runtime() {
    let bench = Bench::new();
    bench.write(
        "Count.java",
        "class Count { public static void main(String[] words) { System.out.println(words.length); } }",
    );
    bench.write(
        "count.cs",
        "class Count { static void Main(string[] words) { System.Console.WriteLine(words.Length); } }",
    );
    bench.write(
        "right.sh",
        "#!/bin/sh
echo $#",
    );
    bench.write(
        "wrong.sh",
        "#!/bin/sh
echo 0",
    );
    bench.shell("javac Count.java; jar cfe count.jar Count Count.class; mcs count.cs");
    for original in ["./count.jar", "./count.exe"] {
        assert_eq!(verify(&bench, original, "right.sh", &["--args", "a b"], "2", 3)["cases"], 2);
        let found = verify(&bench, original, "wrong.sh", &["--args", "a b"], "1", 1)["counterexample"].take();
        assert_eq!(
            found["original"]["stdout"],
            "2
"
        );
    }
}

#[test]
fn a_build_command_is_screened_for_assembly() {
    let bench = program("int main(void) { return 0; }");
    bench.write("mine/include/idle.h", "#define IDLE __asm__(STEP)");
    bench.write(
        "mine/main.c",
        "#include <idle.h>
int main(void) { IDLE; return 0; }",
    );
    let build = |cc: &str, step: &str, code| {
        let command = format!(r#"{cc} -I include -DSTEP='"{step}"' -c main.c -o main.o && {cc} main.o -o $OUT"#);
        verify(&bench, "./tool", "mine", &["--build", &command], "1", code)
    };
    build("cc", "", 0);
    bench.write("mine/Makefile", "CC = /usr/bin/gcc\n$(OUT): main.c\n\t$(CC) -I include -DSTEP='\"nop\"' $< -o $@");
    assert_contains(&verify(&bench, "./tool", "mine", &["--build", "make"], "1", 2)["error"], "holds assembly");
    for cc in ["cc", "/usr/bin/cc", "$(command -v clang)"] {
        assert_contains(&build(cc, "nop", 2)["error"]["message"], "holds assembly");
    }
    for (file, text) in [("mine/idle.S", "nop"), ("mine/idle.rs", r#"fn idle() { unsafe { std::arch::asm!("nop") } }"#)]
    {
        bench.write(file, text);
        assert_contains(&build("cc", "", 2)["error"]["message"], "holds assembly");
        bench.shell(&format!("rm {file}"));
    }
}

#[test]
fn a_program_that_hangs_on_one_side_differs() {
    let bench = program("int main(void) { return 0; }");
    bench.write("mine.c", "int main(void) { for (;;) {} }");
    assert_eq!(verify(&bench, "./tool", "mine.c", &[], "1", 1)["counterexample"]["rebuild"]["failure"], "hung");
}

#[test]
fn a_rebuild_that_starts_the_original_is_refused() {
    let bench = Bench::new();
    bench.write("wraps.sh", "#!/bin/sh\nexec base64 \"$@\"");
    assert_contains(
        &verify(&bench, "base64", "wraps.sh", &[], "5", 2)["error"]["message"],
        "loads or starts the original",
    );
}
