//! What the agent tests share: a small stripped library, and the moves that most scripts make.

use std::process::{Child, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::model::{Model, Request, Role, Say, call, text};
use crate::bench::Bench;

pub const KEY: &str = "sk-made-up-for-tests";
pub const LIBRARY: &str = "libtoy.so";
pub const SIGNATURE: &str = "uint32_t scramble_word(uint32_t x)";
pub const MESSAGE: &str = "this toy library was assembled on a rainy afternoon";
/// Of the system's zlib.
pub const BOUND: &str = "uint64_t compressBound(uint64_t n)";
pub const BOUND_IN_C: &str =
    "unsigned long compressBound(unsigned long n) {\n    return n + (n >> 12) + (n >> 14) + (n >> 25) + 13;\n}\n";

/// A bench that holds the library, with `script` as its model.
pub fn scene(script: impl Fn(&Request) -> Say + Send + Sync + 'static) -> (Bench, Model) {
    let mut bench = Bench::new();
    let model = Model::start(script);
    bench.set("REPROVE_BASE_URL", &format!("{}/v1", model.url));
    bench.set("REPROVE_MODEL", "scripted");
    bench.set("REPROVE_API_KEY", KEY);
    compile(&bench, 40503);
    (bench, model)
}

pub fn compile(bench: &Bench, factor: u32) {
    let source = format!(
        "const float toy_gain = 128.0f;\n\
         const unsigned short toy_steps[3] = {{3, 5, 8}};\n\
         const char toy_banner[] = \"{MESSAGE}\";\n\
         unsigned scramble_word(unsigned x) {{ return x * {factor}u + 7; }}\n\
         void invert_bytes(unsigned char *bytes, unsigned n) {{ while (n--) *bytes++ ^= 0xff; }}\n"
    );
    bench.write("toy.c", source);
    bench.shell(&format!("cc -O1 -shared -fPIC -s toy.c -o {LIBRARY}; rm toy.c"));
}

/// The address of an exported symbol, by binutils.
pub fn address(bench: &Bench, symbol: &str) -> String {
    let line = bench.shell(&format!("nm -D {LIBRARY} | grep -w {symbol}"));
    format!("{:#x}", u64::from_str_radix(&line[..16], 16).unwrap())
}

pub fn package(objective: &str) -> Value {
    json!({
        "brief": "A toy library.",
        "objective": objective,
        "files": [LIBRARY],
        "questions": ["What does it compute?"],
    })
}

pub fn delegate() -> Say {
    call("delegate", package("Explain scramble_word."))
}

pub fn look() -> Say {
    call("shell", json!({"command": format!("objdump -d --disassemble=scramble_word {LIBRARY}")}))
}

/// A report that answers Q1 from the model's first tool result, with `more` added to its contract.
pub fn report(request: &Request, more: Value) -> Say {
    let mut contract = json!({
        "closes": [{"question": "Q1", "answer": "It multiplies and adds.", "evidence": [request.evidence()[0]]}],
    });
    contract.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    text(format!("It is an affine map.\n\n```json\n{contract:#}\n```\n"))
}

pub fn answer(request: &Request) -> Say {
    text(format!("That is how it works ({}).", request.evidence().join(", ")))
}

/// One delegation, one look, one report and an answer.
pub fn plainly(request: &Request) -> Say {
    match (request.role(), request.turn()) {
        (Role::Orchestrator, 0) => delegate(),
        (Role::Specialist, 0) => look(),
        (Role::Specialist, _) => report(request, json!({})),
        (Role::Triage, _) => call("pass_on", json!({})),
        _ => answer(request),
    }
}

pub fn write(path: &str, content: &str) -> Say {
    call("write_file", json!({"path": path, "content": content}))
}

#[track_caller]
pub fn run(bench: &Bench, flags: &[&str], code: i32) -> Value {
    bench.json(&[&["run", LIBRARY, "Explain it."], flags].concat(), code)
}

pub fn spawn(bench: &Bench, arguments: &[&str]) -> Child {
    bench.command(arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// The deadline only keeps a broken build from hanging the suite.
#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(120), "it never happened that {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Holds a scripted model back until the test is ready for its reply.
#[derive(Clone, Default)]
pub struct Gate(Arc<AtomicBool>);

impl Gate {
    pub fn open(&self) {
        self.0.store(true, Ordering::SeqCst);
    }

    pub fn wait(&self) {
        wait_until("the gate opened", || self.0.load(Ordering::SeqCst));
    }
}

/// Whether any process has `part` in its command line.
pub fn is_running(part: &str) -> bool {
    let lines =
        std::fs::read_dir("/proc").unwrap().filter_map(|entry| std::fs::read(entry.ok()?.path().join("cmdline")).ok());
    lines.into_iter().any(|line| String::from_utf8_lossy(&line).contains(part))
}
