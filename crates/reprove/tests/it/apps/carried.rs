//! Programs with an app or data inside, made by the real packers.

use super::*;
use crate::bench::assert_contains;

const SCRIPT: &str = "function greet(name) { return 'good morning ' + name; }\nconsole.log(greet(process.argv[2]));\n";

fn carried(bench: &Bench, program: &str, name: &str) -> Value {
    row(&bench.json(&["inspect", program], 0)["carries"], name).clone()
}

#[test]
fn data_after_a_programs_end_is_named_and_searched() {
    let bench = Bench::new();
    let size = bench.shell("cp /bin/true padded; stat -c %s padded; printf 'a secret note' >> padded");
    let data = carried(&bench, "./padded", "trailing data");
    assert_eq!(data["offset"], format!("{:#x}", size.trim().parse::<u64>().unwrap()));
    assert_eq!(data["size"], 13);
    assert_eq!(bench.json(&["search", "./padded", "--text", "secret note"], 0)["total"], 1);
    assert!(bench.json(&["inspect", "/bin/true"], 0).get("carries").is_none());
}

#[test]
fn pyinstallers_modules_are_listed_and_disassembled() {
    let bench = Bench::new();
    bench.write("helper.py", "class Lock:\n    def check(self, pin):\n        return pin == 4711 and 'welcome in'\n");
    bench.write("main.py", "import helper\nprint(helper.Lock().check(1))\n");
    bench.shell(&format!("HOME=$PWD {INSTALLED}/python/bin/python -m PyInstaller --log-level ERROR --onefile main.py"));
    assert_eq!(carried(&bench, "dist/main", "PyInstaller")["member"], "app");
    assert_eq!(found_in(&bench, "dist/main!app", "--text", "welcome in"), ["helper.Lock.check"]);
    let ours = bench.run(&["disassemble", "dist/main!app/helper.pyc", "Lock.check"]).exits(0).stdout;
    let names = "import dis, helper; print(*(one.opname for one in dis.get_instructions(helper.Lock.check)))";
    for name in bench.shell(&format!("/usr/bin/python3 -c '{names}'")).split_whitespace() {
        assert_contains(&ours, name);
    }
    assert_contains(&ours, "4711");
}

#[test]
fn the_script_of_a_single_executable_is_read() {
    let bench = Bench::new();
    bench.write("hello.js", SCRIPT);
    bench.write("sea.json", r#"{"main": "hello.js", "output": "sea.blob"}"#);
    let bun = package("@oven/bun-linux-x64-baseline/bin/bun");
    build(
        &bench,
        &format!(
            "{bun} build --compile hello.js --outfile by-bun; node --experimental-sea-config sea.json; \
             echo 'const char *fuse = \"NODE_SEA_FUSE_fce680ab2cc467b6e072b8b5df1996b2:0\"; int main() {{}}' | cc -xc - -o by-node; \
             postject by-node NODE_SEA_BLOB sea.blob --sentinel-fuse NODE_SEA_FUSE_fce680ab2cc467b6e072b8b5df1996b2"
        ),
    );
    for program in ["./by-bun!app", "./by-node!app"] {
        assert_contains(source(&bench, program, "greet"), "good morning");
    }
    assert_eq!(carried(&bench, "./by-node", "Node single executable")["files"], 1);
}

#[test]
fn an_appimage_holds_what_was_packed() {
    let bench = Bench::new();
    bench.write("root/usr/hello.js", SCRIPT);
    bench.shell("cp /bin/ls root/usr; seq 100000 > root/long");
    for method in ["gzip", "xz", "zstd"] {
        bench.shell(&format!("mksquashfs root image -quiet -noappend -comp {method}; cat /bin/true image > {method}"));
        bench.run(&["extract", &format!("./{method}!app"), &format!("{method}.out")]).exits(0);
        assert_eq!(bench.shell(&format!("diff -r root {method}.out; echo $?")), "0\n");
    }
    assert_eq!(carried(&bench, "./xz", "AppImage")["member"], "app");
}

#[test]
fn a_go_program_gives_its_version_and_modules() {
    let bench = Bench::new();
    bench.write("go.mod", "module example.org/hello\n");
    bench.write("main.go", "package main\nfunc main() {}\n");
    let version = bench.shell("GOCACHE=$PWD/cache go build -ldflags=-s; go env GOVERSION");
    let go = carried(&bench, "./hello", "Go");
    assert_eq!(go["version"], version.trim());
    assert_contains(&go["modules"], "example.org/hello");
}

#[test]
fn a_node_addons_exports_are_paired_with_its_functions() {
    let bench = Bench::new();
    let addon = r#"typedef void *any;
        struct property { const char *name; any key; any (*method)(any, any); any get, set, value; int flags; any data; };
        int napi_define_properties(any, any, long, struct property *), napi_create_int32(any, int, any *);
        int napi_create_function(any, const char *, long, any (*)(any, any), any, any *);
        int napi_set_named_property(any, any, const char *, any);
        static any first(any env, any call) { any out; napi_create_int32(env, 1, &out); return out; }
        static any second(any env, any call) { any out; napi_create_int32(env, 2, &out); return out; }
        static struct property table[] = {{"encrypt", 0, first}};
        any napi_register_module_v1(any env, any exports) {
            any made;
            napi_define_properties(env, exports, 1, table);
            napi_create_function(env, 0, 0, second, 0, &made);
            napi_set_named_property(env, exports, "decrypt", made);
            return exports;
        }"#;
    bench.write("addon.c", addon);
    let called = bench.shell(
        r#"cc -O1 -shared -fPIC addon.c -o a.node; node -p 'a = require("./a.node"); a.encrypt() + " " + a.decrypt()'"#,
    );
    assert_eq!(called, "1 2\n");
    let exports = bench.json(&["inspect", "./a.node"], 0)["node_exports"].take();
    assert_eq!(row(&exports, "encrypt")["function"], "first");
    assert_eq!(row(&exports, "decrypt")["function"], "second");
}

#[test]
fn a_randomly_damaged_appimage_is_read_or_refused() {
    let bench = Bench::new();
    bench.write("root/usr/hello.js", SCRIPT);
    bench.shell("mksquashfs root image -quiet -noI -noD -noF -nopad -all-time 0 -mkfs-time 0 -all-root");
    let program = std::fs::read("/bin/true").unwrap();
    let image = std::fs::read(bench.path("image")).unwrap();
    let mut refused = 0;
    for at in (4..image.len()).step_by(7) {
        let mut damaged = image.clone();
        damaged[at] ^= 0xa5;
        bench.write("damaged", [&program[..], &damaged].concat());
        let answer = bench.run(&["--json", "functions", "./damaged!app"]).json();
        if let Some(error) = answer.get("error") {
            assert!(!error.to_string().contains("worker"), "byte {at}: {error}");
            refused += 1;
        }
    }
    assert!(refused > 2);
}
