//! `observe` of programs in the sandbox, and of real Node and Chromium processes that the tests start.

use std::io::{BufRead, BufReader, ErrorKind};
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use super::*;
use crate::agents::mcp::Client;
use crate::agents::scene::wait_until;
use crate::bench::assert_contains;

const SERVER: &str = r#"const http = require("http"), fs = require("fs");
function heartbeat() {}
function priceOf(item) { return item.length * 7; }
globalThis.ownPort = 0;
const server = http.createServer(function serve(request, response) {
  if (request.url.startsWith("/price/")) return console.log("priced", priceOf(request.url)), response.end("7");
  fs.readFile("site" + request.url.replace(/\/$/, "/index.html"), (error, file) => response.writeHead(error ? 404 : 200).end(file));
});
server.listen(0, "127.0.0.1", () => console.error("serving on 127.0.0.1:" + (ownPort = server.address().port) + "/"));
setInterval(heartbeat, 20);
"#;
const SHOP: &str = r##"function addToBasket() { console.log("added", { count: 1 }); fetch("/price/tea"); applyDiscount(2); }
function applyDiscount(count) { document.title = "Shop " + count * 0.9; }
function emptyBasket() { document.title = "Empty"; }
function animate() { window.frame = performance.now(); }
Object.assign(window, { applyDiscount });
document.querySelector("#add").onclick = addToBasket;
document.querySelector("#empty").onclick = emptyBasket;
setInterval(animate, 20);
console.log("ready");
"##;

/// A process of the test's own, with the first ports that it announces on stderr.
struct Running(Child, Vec<String>);

impl Running {
    fn start(bench: &Bench, line: &[&str], ports: usize) -> Self {
        let mut command = Command::new(line[0]);
        command.args(&line[1..]).current_dir(bench.path("")).env("HOME", bench.path("")).process_group(0);
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map_while(Result::ok);
        let port =
            |line: String| Some(line.split_once(" on ")?.1.split_once("127.0.0.1:")?.1.split_once('/')?.0.to_owned());
        let found = lines.by_ref().filter_map(port).take(ports).collect();
        std::thread::spawn(move || lines.count());
        Self(child, found)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        Command::new("sh").args(["-c", &format!("kill -9 -{}", self.0.id())]).status().unwrap();
        self.0.wait().unwrap();
    }
}

fn chromium(bench: &Bench, page: &str) -> Running {
    let flags = "chromium --headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
        --disable-component-update --disable-sync --no-proxy-server --user-data-dir=profile --remote-debugging-port=0";
    let mut line: Vec<_> = flags.split_whitespace().collect();
    line.extend((bench.shell("id -u") == "0\n").then_some("--no-sandbox"));
    line.extend(["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", page]);
    Running::start(bench, &line, 1)
}

#[test]
fn a_programs_output_exit_files_and_children_are_seen_and_stay_in_the_sandbox() {
    let bench = Bench::new();
    let script = "read word; echo $word > 'a file'; cat 'a file' absent; mv 'a file' kept; exit 3";
    let seen = bench.json(&["observe", "sh", "--stdin", "héllo\n", "--", "-c", script], 0);
    assert_eq!((&seen["exit"], &seen["stdout"]), (&json!(3), &json!("héllo\n")));
    assert_contains(&seen["stderr"], "absent: No such file");
    assert_eq!(seen["children"], json!([["cat", "a file", "absent"], ["mv", "a file", "kept"]]));
    let file = |path: &str| seen["files"].as_array().unwrap().iter().find(|file| file["path"] == path).unwrap().clone();
    assert_eq!(file("a file")["access"], json!(["write", "delete", "read"]));
    assert_eq!((&file("kept")["size"], &file("absent")["access"]), (&json!(7), &json!(["missing"])));
    assert!(!bench.path("kept").exists());
    assert_eq!(bench.json(&["observe", "sh", "--", "-c", "kill -SEGV $$"], 0)["signal"], 11);
    let endless = bench.run(&["--json", "observe", "yes", "--seconds", "2"]).exits(0);
    assert!(endless.json()["timed_out"] == true && endless.stdout.len() <= 16 * 1024);
    bench.write("notes.txt", "not a program");
    refusal(&bench, &["observe", "notes.txt"], "not_runnable");
}

#[test]
fn a_script_in_the_sandbox_gives_the_functions_that_ran_by_their_ids() {
    let bench = bundles::project();
    bundles::minify(&bench, "app/cli.js", "--sourcemap");
    bench.write("app/package.json", r#"{"main": "cli.js"}"#);
    build(&bench, "asar pack app app.asar");
    for target in ["app/cli.js", "app.asar"] {
        let seen = bench.json(&["observe", target, "--seconds", "60", "--", "hello"], 0);
        assert_eq!((&seen["stdout"], &seen["stderr"], &seen["exit"]), (&json!("é😀3610a686\n"), &json!(""), &json!(0)));
        assert!(!seen["functions"].to_string().contains("unused"));
        let ran = row(&seen["functions"], "Label.render");
        assert_eq!((&ran["calls"], &ran["original"]), (&json!(1), &json!("src/index.js:4:3")));
        assert_contains(source(&bench, target, ran["id"].as_str().unwrap()), "toString(16)");
    }
    bench.write("fails.js", "function boom() { throw new Error('no'); }\nboom();");
    let seen = bench.json(&["observe", "fails.js", "--seconds", "60"], 0);
    assert_eq!((&seen["exit"], &seen["functions"][0]["name"]), (&json!(1), &json!("boom")));
}

const SHAPES: &str = r#"function pad(text, width) { while (text.length < width) text = "0" + text; return text; }
const area = ({ size: [w, h], unit = "m" }, ...rest) => w * h + unit + rest.length;
function* count(from) { yield from; }
function keep(value) { function inner() {} var unset; for (const one of [1, 2]) unset = value; }
module.exports = { pad, area, count, keep };
"#;
const USES: &str = r#"const { pad, area, count, keep } = require("./my lib"), other = require("./other/my lib");
console.log(pad("7", 3), pad("é", 2), pad("7", 3), pad("long", 1), other.pad("not this", 0), area({ size: [2, 3] }, -0));
[...count(5n)];
const cycle = {}; cycle.self = cycle;
[new Map([[NaN, undefined]]), Buffer.from("a"), "\ud800", { $a: new Date(1) }, cycle, { get a() { process.exit(9); } }].forEach((one) => keep(one));
"#;

#[test]
fn a_functions_arguments_are_recorded_and_saved_as_cases_for_verify() {
    let bench = Bench::new();
    for (name, text) in [("my lib/index.js", SHAPES), ("other/my lib/index.js", SHAPES), ("main.js", USES)] {
        bench.write(&format!("app/{name}"), text);
    }
    let record = |line: u32, more: &[&str]| {
        let function = format!("my lib/index.js:{line}");
        bench.json(&[&["observe", "app!main.js", "--seconds", "60", "--arguments", &function], more].concat(), 0)
    };
    bench.write("pad.jsonl", "# mine\n[\"\", 0]\n[\"7\", 3]\n");
    let seen = record(1, &["--save-cases", "pad.jsonl"]);
    assert_eq!(seen["arguments"], json!([["7", 3], ["é", 2], ["long", 1]]));
    assert_eq!((&seen["saved"], &seen["limitations"]), (&json!(2), &json!([])));
    assert_eq!(seen["stdout"], "007 0é 007 long not this 6m1\n");
    assert_eq!(bench.read("pad.jsonl"), "# mine\n[\n[\"\",0],\n[\"7\",3],\n[\"é\",2],\n[\"long\",1]\n]\n");
    assert_eq!(record(2, &[])["arguments"], json!([[{"size": [2, 3], "unit": "m"}, {"$number": "-0"}]]));
    assert_eq!(record(3, &[])["arguments"], json!([[{"$bigint": "5"}]]));
    let seen = record(4, &[]);
    let kept = json!([[{"$Map": [[{"$number": "NaN"}, {"$undefined": null}]]}], [{"$Buffer": [97]}],
        [{"$utf16": [0xd800]}], [{"$object": {"$a": {"$Date": 1}}}]]);
    assert_eq!((&seen["arguments"], &seen["exit"]), (&kept, &json!(0)));
    assert_contains(&seen["limitations"], "2 calls of keep are left out");

    // It counts bytes, which only a recorded case shows.
    bench.write("mine.js", "exports.pad = (s, n) => '0'.repeat(Math.max(0, n - encodeURI(s).length)) + s;");
    let check = ["--rebuild", "mine.js", "--signature", "pad(text: string, width: integer): string", "--no-generate"];
    let original = ["verify", "--original", "app/my lib/index.js", "--function", "pad", "--cases", "pad.jsonl"];
    assert_eq!(bench.json(&[&original[..], &check].concat(), 1)["verdict"], "differs");
    refusal(&bench, &["observe", "app!main.js", "--arguments", "main.js"], "bad_input");
}

/// Each `^` splits a string, so that its whole is in no file, and only in the running program.
const SIGNS_IN: &str = r#"function signIn(user, password, options) { return user.length; }
function hashPassword(e, t) { return t; }
const token = "gh^p_" + "Zq7m4deUp0".repeat(4);
signIn("ann", "sword^fish", { retries: 3, headers: new Map([["Authorization", "mack^erel"]]), apiKey: Buffer.from("tuna") });
signIn("ann", "her^ring", { retries: 3, note: `use ${token} now`, body: Buffer.from(token) });
hashPassword("hali^but", 10);
"#;

#[test]
fn passwords_and_tokens_among_the_arguments_are_withheld_from_the_file_and_the_ledger() {
    let bench = Bench::new();
    bench.write("app.js", SIGNS_IN.replace('^', "\" + \""));
    let record = |function: &str, more: &[&str]| {
        let line = ["observe", "app.js", "--seconds", "60", "--arguments", function, "--save-cases", "~/cases.json"];
        bench.json(&[&line[..], more].concat(), 0)
    };
    let seen = record("signIn", &[]);
    let options = json!({"retries": 3, "headers": {"$Map": [["Authorization", "[redacted]"]]}, "apiKey": {"$Buffer": [0, 0, 0, 0]}});
    assert_eq!(seen["arguments"][0], json!(["ann", "[redacted]", options]));
    assert_eq!(
        seen["arguments"][1][2],
        json!({"retries": 3, "note": "use [redacted] now", "body": {"$Buffer": vec![0; 44]}})
    );
    assert_contains(&seen["limitations"], "a password or a token in 2 calls of signIn is withheld");
    assert_eq!(record("hashPassword", &[])["arguments"], json!([["[redacted]", 10]]));
    assert_contains(bench.read("../cases.json"), r#"["ann","[redacted]","#);
    let holders = || bench.shell("grep -rlaE 'swordfish|mackerel|herring|halibut|Zq7m4deUp0Zq' .. | sort");
    assert_eq!(holders(), "");

    assert_contains(&record("signIn", &["--keep-secrets"])["limitations"], "is only in the file of cases");
    assert_eq!(holders(), "../cases.json\n");
    assert_eq!(bench.shell("stat -c %a ../cases.json"), "600\n");
}

#[test]
fn what_is_typed_as_a_password_is_withheld_where_no_name_gives_it_away() {
    let bench = Bench::new();
    bench.write("server.js", SERVER);
    bench.write("site/index.html", r#"<!doctype html><input type="password"><script src="app.js"></script>"#);
    bench.write("site/app.js", "function q(e, t) { return e + t; }\nconsole.log('ready');");
    let server = Running::start(&bench, &["node", "server.js"], 1);
    let browser = chromium(&bench, &format!("http://127.0.0.1:{}/", server.1[0]));
    let watch =
        |flags: &[&str]| bench.run(&[&["--json", "observe", "site", "--endpoint", &browser.1[0]], flags].concat());
    wait_until("the page loads", || watch(&["--seconds", "0.3"]).stdout.contains("\"ready\""));
    let action =
        "const field = document.querySelector('input'); field.value = 'pil' + 'chard'; q('ann', field.value).length";
    let seen = watch(&["--arguments", "q", "--eval", action]).exits(0).json();
    assert_eq!(seen["arguments"], json!([["ann", "[redacted]"]]));
    assert_eq!(bench.shell("grep -rla pilchard ../home || true"), "");
}

#[test]
fn a_jar_and_an_assembly_run_under_their_runtimes() {
    let bench = Bench::new();
    bench.write("Hi.java", "class Hi { public static void main(String[] all) { System.out.print(all[0]); } }");
    bench.write("Hi.cs", "class Hi { static void Main(string[] all) { System.Console.Write(all[0]); } }");
    bench.write("META-INF/MANIFEST.MF", "Main-Class: Hi\n");
    bench.shell("javac Hi.java; zip -qr hi.jar META-INF Hi.class; mcs Hi.cs");
    for program in ["hi.jar", "Hi.exe"] {
        let seen = bench.json(&["observe", program, "--seconds", "60", "--", "hello"], 0);
        assert_eq!((&seen["stdout"], &seen["exit"]), (&json!("hello"), &json!(0)), "{seen}");
    }
}

#[test]
fn a_running_node_process_is_watched_and_left_as_it_was() {
    let bench = Bench::new();
    bench.write("server.js", SERVER);
    let node = Running::start(&bench, &["node", "--inspect=127.0.0.1:0", "server.js"], 2);
    let action = "new Promise(done => require('http').get(`http://127.0.0.1:${ownPort}/price/tea`, done))";
    let seen = bench.json(&["observe", "server.js", "--endpoint", &node.1[0], "--idle", "1.5", "--eval", action], 0);
    assert_eq!(column(&seen["functions"], "id"), ["server.js:3:1", "server.js:5:34"]);
    assert_eq!(column(&seen["requests"], "url"), [&format!("http://127.0.0.1:{}/price/tea", node.1[1]), "/price/tea"]);
    assert!(column(&seen["console"], "text").contains(&"priced 70".into()));
    let again = bench.json(&["observe", "--endpoint", &node.1[0], "--eval", action], 0);
    assert_eq!((&again["totals"]["requests"], &row(&again["functions"], "priceOf")["calls"]), (&json!(2), &json!(1)));
}

#[test]
fn one_click_in_chromium_finds_its_feature_in_a_minified_bundle() {
    let bench = Bench::new();
    bench.write("server.js", SERVER);
    bench.write("shop.js", SHOP);
    bench.write(
        "site/index.html",
        r#"<button id="add">Add</button><button id="empty">Empty</button><script src="app.js"></script>"#,
    );
    build(&bench, "esbuild shop.js --bundle --minify --sourcemap --log-level=error --outfile=site/app.js");
    let server = Running::start(&bench, &["node", "server.js"], 1);
    let page = format!("http://127.0.0.1:{}/", server.1[0]);
    let browser = chromium(&bench, &page);
    let watch =
        |flags: &[&str]| bench.run(&[&["--json", "observe", "site", "--endpoint", &browser.1[0]], flags].concat());
    assert!((0..200).any(|_| watch(&["--seconds", "0.3"]).stdout.contains("\"ready\"")), "the page never loaded");

    let seen = watch(&["--idle", "2", "--click", "#add", "--seconds", "2", "--screenshot", "page.png"]).exits(0).json();
    assert_eq!(column(&seen["functions"], "name"), ["addToBasket", "applyDiscount"], "{seen}");
    assert_contains(source(&bench, "site", seen["functions"][1]["id"].as_str().unwrap()), ".9");
    assert!(column(&seen["requests"], "url").contains(&format!("{page}price/tea")), "{seen}");
    assert!(column(&seen["console"], "text").contains(&"added {count: 1}".into()), "{seen}");
    assert_eq!(column(&seen["scripts"], "url"), [format!("{page}app.js")]);
    assert!(std::fs::read(bench.path("page.png")).unwrap().starts_with(b"\x89PNG"));
    let seen =
        watch(&["--arguments", "applyDiscount", "--reload", "--click", "#add", "--seconds", "2"]).exits(0).json();
    assert_eq!(seen["arguments"], json!([[2]]), "{seen}");
    assert_contains(watch(&["--click", "#absent"]).exits(2).stdout, "the page shows nothing that matches");
    assert_contains(watch(&["--page", "no such title"]).exits(2).stdout, "unknown_page");
}

#[test]
fn a_client_watches_only_the_site_that_the_user_approved() {
    let bench = Bench::new();
    bench.write("server.js", SERVER);
    bench.write("site/index.html", "<title>Shop</title><script>console.log('in the shop')</script>");
    bench.write("site/bank.html", "<title>Bank</title><script>console.log('my balance')</script>");
    let servers = [(); 2].map(|()| Running::start(&bench, &["node", "server.js"], 1));
    let shop = format!("http://127.0.0.1:{}", servers[0].1[0]);
    let bank = format!("http://127.0.0.1:{}/bank.html", servers[1].1[0]);
    let browser = chromium(&bench, &shop);
    let port = &browser.1[0];
    let user = |flags: &[&str]| bench.run(&[&["observe", "--endpoint", port, "--seconds", "0.2"], flags].concat());
    wait_until("the shop loads", || user(&[]).stdout.contains("in the shop"));
    user(&["--eval", &format!("void open('{bank}', '_blank', 'noopener')")]).exits(0);
    wait_until("the bank loads", || user(&["--page", "Bank"]).stdout.contains("my balance"));
    let mut client = Client::start(&bench, &[]);
    let mut watch = |input: Value| client.call("observe", input).1;

    let unasked = TcpListener::bind("127.0.0.1:0").unwrap();
    for port in [port.clone(), unasked.local_addr().unwrap().port().to_string()] {
        assert_contains(watch(json!({"endpoint": port})), &format!("`reprove approve page 127.0.0.1:{port} "));
    }
    unasked.set_nonblocking(true).unwrap();
    assert_eq!(unasked.accept().unwrap_err().kind(), ErrorKind::WouldBlock);

    let approved = bench.json(&["approve", "page", port, "--page", "Shop"], 0)["approved"].take();
    assert_eq!(approved["target"]["site"], shop);
    assert_contains(watch(json!({"endpoint": port, "seconds": 0.2})), "in the shop");
    let list = format!("fetch('http://127.0.0.1:{port}/json/list').then(got => got.text()).then(console.log)");
    let pages: Value = serde_json::from_str(&bench.shell(&format!("node -e \"{list}\""))).unwrap();
    let socket = &pages.as_array().unwrap().iter().find(|page| page["url"] == bank).unwrap()["webSocketDebuggerUrl"];
    for input in [json!({"endpoint": port}), json!({"endpoint": port, "page": "Bank"}), json!({"endpoint": socket})] {
        let said = watch(input);
        assert!(!said.contains("bank") && !said.contains("Bank") && !said.contains("balance"), "{said}");
    }

    // The server says that it is recording, and only then does the page leave.
    client.send(json!({
        "id": 2,
        "method": "tools/call",
        "params": {"name": "observe", "arguments": {"endpoint": port, "seconds": 10}, "_meta": {"progressToken": 1}},
    }));
    client.receive(|message| message["params"]["message"] == "recording for 10 s");
    user(&["--page", "Shop", "--eval", &format!("void (location = '{bank}')")]);
    assert_contains(client.receive(|message| message["id"] == 2), "the recording is dropped");
    let mut watch = |input: Value| client.call("observe", input).1;
    assert_contains(watch(json!({"endpoint": port})), "no approved page is open");
    bench.json(&["approve", "revoke", approved["id"].as_str().unwrap()], 0);
    assert_contains(watch(json!({"endpoint": port})), "no page is approved");
}

#[test]
fn an_endpoint_that_is_not_loopback_is_refused_with_no_connection() {
    let bench = Bench::new();
    let own = TcpListener::bind("127.0.0.1:0").unwrap();
    // This address is not loopback, and a connection to it would still end at the test's own listener.
    let endpoint = format!("0.0.0.0:{}", own.local_addr().unwrap().port());
    refusal(&bench, &["observe", "--endpoint", &endpoint], "not_loopback");
    own.set_nonblocking(true).unwrap();
    assert_eq!(own.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}
