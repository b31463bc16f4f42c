//! Checks kept in the project: `--save`, `status` and `recheck`.

use serde_json::{Value, json};

use crate::bench::assert_contains;
use crate::checking::{HEADERS, Subject};

const SOURCE: &str = "#include \"limit.h\"\nint f(const uint8_t *b, int n) { return n > LIMIT ? b[0] : -1; }";
const QUICK: [&str; 2] = ["--seconds", "0.3"];

fn subject() -> Subject {
    let subject =
        Subject::new("int f(const uint8_t b[n], int n)", &SOURCE.replace("#include \"limit.h\"", "#define LIMIT 9"));
    subject.bench.write("limit.h", "#define LIMIT 9");
    subject
}

fn saved(name: &str) -> Subject {
    let subject = subject();
    subject.verify(SOURCE, &[&QUICK[..], &["--save", name]].concat(), 0);
    subject
}

/// Each check's state and reason.
fn status(subject: &Subject) -> Vec<(String, Value)> {
    let checks = subject.bench.json(&["status"], 0)["checks"].take();
    checks
        .as_array()
        .unwrap()
        .iter()
        .map(|check| (check["state"].as_str().unwrap().into(), check["reason"].clone()))
        .collect()
}

#[test]
fn a_saved_check_is_text_with_relative_paths_and_its_cases_suffice() {
    let subject = saved("first");
    let expected = "format = 1\noriginal = \"original.so\"\nfunction = \"f\"\nsignature = \"int f(const uint8_t b[n], int n)\"\n\
        rebuild = \"rebuild.c\"\nseconds = 0.3\n";
    assert_eq!(subject.bench.read("checks/first.toml"), expected);
    assert_eq!(status(&subject), [("verified".into(), json!("proved"))]);
    subject.verify(SOURCE, &["--cases", "checks/first.cases.jsonl", "--no-generate"], 0);
}

#[test]
fn a_change_to_anything_that_a_verdict_belongs_to_makes_it_stale() {
    let subject = saved("first");
    let bench = &subject.bench;
    for (change, reason) in [
        ("echo >> rebuild.c", "the rebuild changed"),
        ("echo >> limit.h", "the rebuild changed"),
        ("cc -O1 -shared -fPIC original.c -o original.so", "the original changed"),
        ("echo 'domain = \"n=0..500\"' >> checks/first.toml", "the check changed"),
        ("echo '{\"b\": \"more\"}' >> checks/first.cases.jsonl", "the cases changed"),
    ] {
        bench.shell(change);
        assert_eq!(status(&subject), [("stale".into(), json!(reason))], "{change}");
        assert_eq!(bench.json(&["recheck"], 0)["rerun"], json!(["first"]));
        assert_eq!(bench.json(&["recheck"], 0)["rerun"], json!([]));
    }
}

#[test]
fn a_verdict_from_another_oracle_is_stale() {
    let subject = saved("first");
    let script = "import glob, sqlite3, sys
ledger = sqlite3.connect(glob.glob(sys.argv[1] + '/**/ledger*[!lm]', recursive=True)[0])
ledger.execute(\"UPDATE verdicts SET body = json_set(body, '$.result.fingerprint.oracle', '0.0.1')\")
ledger.commit()";
    subject.bench.write("age.py", script);
    subject.bench.shell(&format!("python3 age.py '{}'", subject.bench.home().display()));
    assert_eq!(status(&subject), [("stale".into(), json!("the oracle changed"))]);
}

#[test]
fn every_counterexample_stays_a_case() {
    let subject = subject();
    let first = subject.verify(&SOURCE.replace("return", "if (n == 77) return 0; return"), &QUICK, 1);
    subject.verify(SOURCE, &[&QUICK[..], &["--save", "first"]].concat(), 0);
    subject.bench.write("limit.h", "#define LIMIT 1009");
    let result = subject.bench.json(&["recheck"], 1);
    assert_eq!(result["reopened"], json!(["first"]));
    assert_eq!(status(&subject)[0].0, "differs");
    subject.verify(
        "int f(const uint8_t *b, int n) { return n > 9 ? b[0] : -1; }",
        &[&QUICK[..], &["--save", "first"]].concat(),
        0,
    );
    let cases = subject.bench.read("checks/first.cases.jsonl");
    assert_contains(&cases, &first["counterexample"]["input"].to_string());
    assert_contains(&cases, r#"{"b":{"hex":"00000000000000000000"},"n":10}"#);
}

#[test]
fn shards_share_the_checks_and_junit_has_each_result() {
    let subject = saved("a");
    let bench = &subject.bench;
    let check = bench.read("checks/a.toml");
    bench.write("wrong.c", format!("{HEADERS}{}", SOURCE.replace("-1", "-2")));
    bench.write("checks/b.toml", check.replace("rebuild.c", "wrong.c"));
    bench.write("checks/c.toml", format!("{check}no_generate = true\n"));
    bench.write("checks/c.cases.jsonl", "{\"b\": \"<&>\"}\n");
    bench.write("checks/d.toml", check.replace("rebuild.c", "<gone>&\\u001b.c"));
    assert_eq!(bench.json(&["recheck", "--shard", "1/2"], 3)["counts"], json!({"verified": 1, "weak": 1}));
    assert_eq!(bench.json(&["recheck", "--shard", "2/2"], 1)["counts"], json!({"failed": 1, "differs": 1}));
    bench.json(&["recheck", "d"], 2);
    bench.json(&["recheck", "--junit", "out.xml"], 1);
    let read = "import xml.etree.ElementTree as X; print([(c.get('name'), [(r.tag, r.get('type')) for r in c]) for c in X.parse('out.xml').iter('testcase')])";
    bench.write("read.py", read);
    let expected =
        "[('a', []), ('b', [('failure', 'differs')]), ('c', [('failure', 'weak')]), ('d', [('error', 'failed')])]\n";
    assert_eq!(bench.shell("python3 read.py"), expected);
    assert_contains(bench.run(&["recheck", "--shard", "3/2"]).exits(2).stderr, "K from 1 to N");
}

#[test]
fn files_as_people_save_them_read_the_same_and_a_misspelt_key_is_named() {
    let subject = saved("first");
    let bench = &subject.bench;
    let check = bench.read("checks/first.toml");
    let cases = bench.read("checks/first.cases.jsonl");
    let resaved = |text: &str| format!("\u{feff}# mine\r\n\r\n{}\r\n", text.replace('\n', "\r\n\r\n"));
    bench.write("checks/first.toml", resaved(&check));
    bench.write("checks/first.cases.jsonl", resaved(&cases));
    assert_eq!(status(&subject), [("verified".into(), json!("proved"))]);

    subject.verify(SOURCE, &["--seconds", "0.4", "--save", "first"], 0);
    assert_contains(bench.read("checks/first.toml"), "# mine");

    bench.write("checks/first.toml", check.replace("function", "fucntion"));
    assert_contains(&status(&subject)[0].1, "checks/first.toml: line 3: unknown field `fucntion`");
    bench.write("checks/first.toml", &check);
    bench.write("checks/first.cases.jsonl", "\n{\"b\": {\"hex\": \"AbCd\"}}\n{\"bb\": \"\"}\n");
    assert_contains(
        &bench.json(&["recheck"], 2)["checks"][0]["reason"],
        "line 3: the signature has no parameter \\\"bb\\\"; did you mean b?",
    );
    bench.write("checks/first.toml", check.replace("format = 1", "format = 2"));
    assert_contains(&status(&subject)[0].1, "has format 2");
}

#[test]
fn a_name_cannot_leave_the_checks_folder() {
    let subject = subject();
    assert_eq!(subject.verify(SOURCE, &["--save", "../outside"], 2)["error"]["code"], "usage");
}

#[test]
fn a_counterexample_found_elsewhere_reopens_a_check_and_is_run_before_saving() {
    let subject = subject();
    let wrong = SOURCE.replace("return", "return n == 77 ? 5 :");
    subject.bench.write("few.jsonl", "{\"b\": \"\"}\n");
    let save = ["--cases", "few.jsonl", "--no-generate", "--save"];
    subject.verify(&wrong, &[&save[..], &["first"]].concat(), 3);
    subject.verify(&wrong, &[], 1);
    assert_eq!(status(&subject), [("stale".into(), json!("a counterexample was found that its cases lack"))]);
    subject.bench.json(&["recheck"], 1);
    subject.verify(&wrong, &[&save[..], &["second"]].concat(), 1);
    let narrowed = subject.verify(&wrong, &["--domain", "n=0..50", "--save", "second", "--count", "5000"], 0);
    assert_contains(&narrowed["limitations"], "outside the domain, and were not tried");
}

#[test]
fn moving_a_file_out_of_a_folders_build_makes_it_stale() {
    let subject = Subject::new("unsigned f(unsigned x)", "unsigned f(unsigned x) { return x + 7; }");
    let bench = &subject.bench;
    bench.write("src/a.c", "__attribute__((weak)) unsigned f(unsigned x) { return x; }");
    bench.write("src/b.c", &subject.source);
    let build = ["--build", "cc -shared -fPIC *.c -o $OUT", "--save", "first"];
    subject.run("./src", &[&QUICK[..], &build].concat()).exits(0);
    assert_eq!(status(&subject), [("verified".into(), json!(null))]);
    bench.shell("mkdir src/old && mv src/b.c src/old");
    assert_eq!(status(&subject), [("stale".into(), json!("the rebuild changed"))]);
    bench.json(&["recheck"], 1);
}

#[test]
fn a_client_s_recheck_settles_a_check_whose_file_lacks_a_counterexample() {
    let subject = saved("first");
    subject.bench.write("other.c", "int f(const unsigned char *b, int n) { return n == 777 ? 5 : n > 9 ? b[0] : -1; }");
    subject.run("other.c", &[]).exits(1);
    assert_eq!(status(&subject)[0].0, "stale");
    let before = subject.bench.read("checks/first.cases.jsonl");
    crate::agents::mcp::Client::start(&subject.bench, &[]).call("recheck", json!({}));
    assert_eq!(status(&subject)[0].0, "verified");
    assert_eq!(subject.bench.read("checks/first.cases.jsonl"), before);
}
