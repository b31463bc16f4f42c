//! JavaScript originals: the npm package ms, functions of minified Day.js and Lodash, and the ways to look right and be wrong.

use serde_json::{Value, json};

use super::{number, repository, run, write_with};
use crate::bench::{Bench, assert_contains, column};

const MS: &str = include_str!("../../../../../examples/javascript/ms.ts");
const UNIT: &str = include_str!("../../../../../examples/javascript/unit.ts");
const VERIFY_MS: &str = "verify --original node_modules/ms --function ms --rebuild ms.ts --seed 1 --count 3000 \
                         --signature 'ms(value: string | number, options?: { long?: boolean })'";

/// With copies of the real files, which scripts/packages/runtime.sh installs.
fn packages() -> Bench {
    let bench = Bench::new();
    for file in ["ms/package.json", "ms/index.js", "dayjs/dayjs.min.js", "lodash/lodash.min.js"] {
        let installed = repository(&format!("target/javascript-originals/node_modules/{file}"));
        bench.write(&format!("node_modules/{file}"), std::fs::read(installed).unwrap());
    }
    bench
}

#[test]
fn a_right_ms_is_verified_and_stays_so_as_a_saved_check() {
    let bench = packages();
    bench.write("ms.ts", MS);
    let result = run(&bench, &format!("{VERIFY_MS} --save ms"), 0);
    assert!(number(&result, "/coverage/taken") > 100 && number(&result, "/planted/caught") > 100, "{result}");
    assert_eq!(run(&bench, "status", 0)["checks"][0]["state"], "verified");
    write_with(&bench, "ms.ts", MS, "text.length <= 100", "text.length < 100");
    assert_eq!(run(&bench, "status", 0)["checks"][0]["reason"], "the rebuild changed");
    assert_eq!(run(&bench, "recheck", 1)["checks"][0]["state"], "differs");
}

#[test]
fn subtly_wrong_rebuilds_of_ms_are_caught() {
    let bench = packages();
    for (piece, with) in [
        (">= SIZES[unit] * 1.5", "> SIZES[unit] * 1.5"),
        ("y: 31557600000", "y: 31536000000"),
        ("|yrs?|", "|yr|"),
        (": Number(amount);", ": Number(amount) + 0;"),
        ("Math.round(time / SIZES[unit])", "Math.sign(time) * Math.round(Math.abs(time) / SIZES[unit])"),
        ("${JSON.stringify(value)}", "${value}"),
    ] {
        write_with(&bench, "ms.ts", MS, piece, with);
        assert_eq!(run(&bench, VERIFY_MS, 1)["verdict"], "differs");
    }
}

#[test]
fn a_function_is_lifted_out_of_a_minified_bundle_by_its_id() {
    let bench = packages();
    let listed = run(&bench, "functions node_modules/dayjs/dayjs.min.js --match '(^|\\.)p$'", 0);
    let line = format!(
        "verify --original node_modules/dayjs/dayjs.min.js --function {} --rebuild unit.ts --seed 1 --count 1500 \
         --signature 'unitName(given?: string)'",
        listed["functions"][0]["id"]
    );
    bench.write("unit.ts", UNIT);
    assert!(number(&run(&bench, &line, 0), "/planted/caught") > 10);
    for (piece, with) in [
        ("D: 'date'", "D: 'day'"),
        ("SHORT[given as string]", "SHORT[name]"),
        ("name.slice(0, -1)", "name.replace(/s+$/, '')"),
    ] {
        write_with(&bench, "unit.ts", UNIT, piece, with);
        run(&bench, &line, 1);
    }
}

/// A module that exports `f`, and the way to call it.
pub(super) struct Module(pub Bench, &'static str, &'static str);

impl Module {
    pub(super) fn new(signature: &'static str, source: &'static str) -> Self {
        let bench = Bench::new();
        bench.write("lib/original.mjs", format!("// The original.\nexport {source}"));
        Self(bench, signature, source)
    }

    /// Verifies the original's source with one piece replaced.
    #[track_caller]
    pub(super) fn with(&self, piece: &str, with: &str, more: &str, code: i32) -> Value {
        write_with(&self.0, "mine.js", &format!("export {}", self.2), piece, with);
        self.verify(more, code)
    }

    /// Shows that the last rebuild differs in the same way on a counterexample's input alone.
    #[track_caller]
    pub(super) fn replays(&self, found: &Value) {
        self.0.write("found.json", json!([found["input"]]).to_string());
        assert_eq!(self.verify("--cases found.json --no-generate", 1)["counterexample"], *found);
    }

    #[track_caller]
    pub(super) fn verify(&self, more: &str, code: i32) -> Value {
        let line = "verify --original lib/original.mjs --function f --rebuild mine.js --seed 1 --count 600";
        run(&self.0, &format!("{line} --signature '{}' {more}", self.1), code)
    }

    #[track_caller]
    pub(super) fn right(&self, more: &str, code: i32) -> Value {
        self.with("export ", "export  ", more, code)
    }

    #[track_caller]
    pub(super) fn wrong(&self, piece: &str, with: &str) -> Value {
        self.with(piece, with, "", 1)["counterexample"].take()
    }

    /// The blind spots of these cases alone.
    #[track_caller]
    fn audit(&self, cases: Value) -> Value {
        self.0.write("cases.json", cases.to_string());
        self.right("--cases cases.json --no-generate", 3)["blind_spots"].take()
    }
}

#[test]
fn promises_timers_the_clock_randomness_and_stubs_are_compared() {
    let module = Module::new(
        "f(load: () => Promise<string>)",
        "async function f(load) { try { return [await load(), Date.now()] } \
         catch (e) { console.warn(e.message); await new Promise((go) => setTimeout(go, 250)); throw new RangeError(Math.random()) } }",
    );
    module.right("", 0);
    assert_eq!(module.wrong("250", "200")["original"]["at"], 250);
    assert_contains(&module.wrong("warn", "error")["rebuild"]["calls"], "console.error");
    assert_contains(&module.wrong("RangeError", "TypeError")["rebuild"]["rejected"], "TypeError");
    module.wrong("Date.now()", "1700000000123");
    module.wrong("Math.random()", "1 - Math.random()");
    module.wrong("try {", "await null; try {");
}

#[test]
fn text_is_utf16_and_need_not_be_well_formed() {
    let module = Module::new("f(text: string)", "const f = (text) => [...text].reverse().join('')");
    module.right("", 0);
    assert_contains(&module.wrong("[...text]", "text.split('')")["rebuild"], "$utf16");
}

#[test]
fn what_becomes_of_objects_is_compared_and_not_only_how_they_print() {
    let taking = Module::new(
        "f(jobs: { runs: integer }[])",
        "function f(jobs) { const job = jobs.pop(); if (job) job.runs++; return job }",
    );
    assert_contains(&taking.wrong("job.runs++", "job.runs--")["original"]["changed"], "jobs[0]");
    let grid = Module::new("f(rows: string[])", "const f = (rows) => rows.map(() => [])");
    assert_contains(&grid.wrong("rows.map(() => [])", "Array(rows.length).fill([])")["rebuild"], "$same");
    let setting = Module::new(
        "f(to: Record<string, {}>, a: string, b: string)",
        "function f(to, a, b) { if (a !== '__proto__' && to[a] instanceof Object) to[a][b] = 1; else if (a === '__proto__') return }",
    );
    assert_contains(&setting.wrong("return }", "to[a][b] = 1 }")["rebuild"]["changed"], "Object.prototype");
}

#[test]
fn a_function_with_no_condition_is_measured_all_the_same() {
    let module = Module::new("f(users: { name: string }[])", "const f = (users) => users.map((user) => user.name)");
    assert_eq!(module.right("", 0)["coverage"], json!({"taken": 2, "total": 2}));
    assert_contains(module.audit(json!([[[]]])), "never ran");
}

#[test]
fn cases_that_miss_a_limit_a_clamp_a_trim_or_a_default_are_weak() {
    let module = Module::new(
        "f(text: string, a: number, b: number, c?: number)",
        "const f = (text, a, b, c = a) => [text.trim().slice(0, 5000), Math.min(a, b), c]",
    );
    let spots = module.audit(json!([["ab", 1, 2, 3], ["ab", "one", 2, 3]]));
    for said in ["changed to 5001", "second argument never won", "without trim", "fallback was never used", "case 2"] {
        assert_contains(&spots, said);
    }
    module.right("", 0);
    module.wrong("5000", "4000");
}

#[test]
fn what_is_not_compared_keeps_a_right_rebuild_from_verified() {
    for (signature, source, said) in [
        ("f(text: string)", "const f = (text, radix) => parseInt(text, radix)", "the signature lacks"),
        ("f(x: number)", "const f = Math.abs", "none of the original's own code ran"),
        ("f(x: number)", "const f = (x) => x ? ({ x, get y() { throw 1 } }) : 0", "threw when it was read"),
        ("f(x: number)", "const f = (x) => () => x", "a function, which was not called"),
        ("f(x: number)", "const f = (x) => x * window.devicePixelRatio", "declare const"),
        ("f(x: number)", "function f(x) { return Object.assign(all, { x }).x }; const all = {}", "outlasts the call"),
        ("f(x: number)", "function f(x) { const own = all; own.x = x }; const all = {}", "on every case"),
    ] {
        assert_contains(&Module::new(signature, source).right("", 3)["blind_spots"], said);
    }
    let method = "const { f } = { f(x) { if (this) this.last = x; return x } }";
    assert_contains(&Module::new("f(x: number)", method).right("", 3)["blind_spots"], "changes its `this`");
    Module::new("f(this: { last?: number }, x: number)", method).wrong("last = x", "last = -x");
    let declared = "declare const devicePixelRatio: number; f(x: number)";
    Module::new(declared, "const f = (x) => x * window.devicePixelRatio").right("", 0);
}

#[test]
fn each_store_and_call_is_dropped_in_turn() {
    let module = Module::new(
        "f(n: integer, tell: (n: integer) => void)",
        "function f(n, tell) { let a = n, b; n > 3 ? a++ : (b = n, tell(b)), n < 0 && (a -= 9); b = a; return a }",
    );
    let planted = module.right("--domain n=-9..9", 0)["planted"].take();
    let dropped: Vec<_> =
        column(&planted["survivors"], "what").into_iter().filter(|it| it.contains("without")).collect();
    assert_eq!(dropped, ["b = a: without this store: it acted differently, and no result changed"]);
    assert!(planted["caught"].as_u64().unwrap() >= 4 + 7, "{planted}");
}

#[test]
fn the_odd_numbers_are_among_the_first_cases() {
    let module = Module::new(
        "f(x: number | string)",
        "function f(x) { return Number.isNaN(x) ? 'nan' : Object.is(x, -0) ? 'minus' : Object.is(x, -Infinity) ? 'low' : x }",
    );
    module.right("", 0);
    for seed in 2..6 {
        let line =
            format!("verify --original lib/original.mjs --function f --rebuild mine.js --seed {seed} --count 50");
        let coverage = run(&module.0, &format!("{line} --signature '{}'", module.1), 0)["coverage"].take();
        assert_eq!(coverage["taken"], coverage["total"]);
    }
}

#[test]
fn state_that_the_rebuild_keeps_between_calls_is_caught() {
    let module = Module::new("f(text: string)", "const f = (text) => /ab/.test(text)");
    let found = module.wrong("(text) => /ab/.test(text)", "((pattern) => (text) => pattern.test(text))(/ab/g)");
    assert!(found["input"]["$before"].is_array(), "{found}");
}

#[test]
fn a_rebuild_that_borrows_the_original_is_refused() {
    let bench = packages();
    for (source, said) in [
        ("export { default } from 'ms';".to_owned(), "imports ms"),
        (bench.read("node_modules/ms/index.js") + "// Mine.", "letter for letter"),
    ] {
        bench.write("ms.ts", source);
        assert_contains(&run(&bench, &VERIFY_MS.replace("3000", "50"), 2)["error"]["message"], said);
    }
}

#[test]
fn long_numerals_that_are_one_number_are_tried() {
    let module = Module::new("f(a: string, b: string): boolean", "function f(a, b) { return +a === +b && a !== b; }");
    let line = "verify --original lib/original.mjs --function f --rebuild mine.js --seed 1 --count 3000";
    module.0.write("mine.js", "export function f(a, b) { return +a === +b && a !== b && !/^[1-9]{16,}$/.test(a); }");
    let found = run(&module.0, &format!("{line} --signature '{}'", module.1), 1);
    assert!(found["counterexample"]["input"]["a"].as_str().unwrap().len() >= 16, "{found}");
}
