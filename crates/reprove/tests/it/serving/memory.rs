//! `memory`, on a process that the test starts.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::agents::mcp::Client;
use crate::bench::{Bench, assert_contains};

/// Each line on its input costs the player seven points, and prints where they are kept.
const GAME: &str = r#"
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
struct player { char name[24]; int health; float speed; };
struct world { long tick; struct player *player; } *world;
int decoys[4] = {31337, 31337, 31337, 31337};
__attribute__((noinline)) int hurt(int health) { return health - 7; }
int main(void) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    world = malloc(sizeof *world);
    world->player = malloc(sizeof *world->player);
    *world->player = (struct player){"a made-up hero", 31337, 6.5f};
    do printf("%p\n", (void *)&world->player->health), fflush(stdout);
    while (getchar() > 0 && (world->player->health = hurt(world->player->health)));
}"#;

struct Game {
    process: Child,
    lines: Lines<BufReader<ChildStdout>>,
    pid: String,
    health: String,
}

impl Game {
    fn start(bench: &Bench) -> Game {
        bench.write("game.c", GAME);
        bench.shell("test -e game || cc -O1 -fPIE -pie game.c -o game");
        let mut process =
            Command::new(bench.path("game")).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        Game { pid: process.id().to_string(), health: lines.next().unwrap().unwrap(), lines, process }
    }

    fn hurt(&mut self) {
        writeln!(self.process.stdin.as_ref().unwrap()).unwrap();
        self.lines.next();
    }
}

impl Drop for Game {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn symbol(bench: &Bench, name: &str) -> String {
    format!("game+{:#x}", u64::from_str_radix(&bench.shell(&format!("nm game | grep -w {name}"))[..16], 16).unwrap())
}

#[test]
fn a_value_is_found_by_narrowing_and_its_chain_holds_in_another_run() {
    let bench = Bench::new();
    let mut game = Game::start(&bench);
    let pid = game.pid.clone();
    let memory = |arguments: &[&str]| bench.json(&[&["memory", &pid], arguments].concat(), 0);
    let first = memory(&["scan", "31337"]);
    assert!(first["total"].as_u64() >= Some(5), "{first}");
    game.hurt();
    let within = |scan: &Value, value: &str| memory(&["scan", value, "--within", scan["evidence"].as_str().unwrap()]);
    let second = within(&within(&first, "decreased"), "31300..31336");
    assert_eq!(second["items"], json!([{"address": game.health, "value": 31330, "in": "[heap]"}]));
    assert_eq!((&within(&second, "changed")["total"], &within(&second, "unchanged")["total"]), (&json!(0), &json!(1)));

    let chain = format!("{} -> 0x8 -> 0x18", symbol(&bench, "world"));
    assert_contains(&memory(&["pointers", &game.health, "--limit", "0"])["items"], &chain);
    let again = Game::start(&bench);
    let read = bench.json(&["memory", &again.pid, "read", &chain, "--as", "i32"], 0);
    assert_eq!((&read["items"][0]["value"], &read["chain"][2]), (&json!(31337), &json!(again.health)));
    let foreign = ["memory", &again.pid, "scan", "changed", "--within", first["evidence"].as_str().unwrap()];
    assert_contains(&bench.json(&foreign, 2)["error"]["message"], "not a scan of this process");

    assert_contains(&memory(&["scan", "6.5", "--as", "f32"])["items"], "[heap]");
    assert_contains(&memory(&["scan", "made-up hero", "--as", "string"])["items"], "[heap]");
    assert_contains(&memory(&["scan", "62 7a ?? 00 00 00 d0 40", "--as", "bytes"])["items"], &game.health);
    assert_eq!(memory(&["read", &chain.replace("0x18", "0"), "--as", "string"])["items"][0]["value"], "a made-up hero");
    assert_contains(&memory(&["disassemble", &symbol(&bench, "hurt")])["items"], "lea eax, [rdi-7]");
    assert_contains(&memory(&["modules"])["items"], "libc.so.6");
    assert_contains(&memory(&["regions"])["items"], "[stack]");
    for (at, why) in [
        ("0x10", "nothing can be read"),
        ("nothing+4", "names no place"),
        (&format!("{chain} -> 0 -> 0"), "breaks at step 4"),
    ] {
        assert_contains(&bench.json(&["memory", &pid, "read", at], 2)["error"]["message"], why);
    }
}

#[test]
fn a_client_reads_only_the_process_that_the_user_approved() {
    let bench = Bench::new();
    let game = Game::start(&bench);
    let other = Game::start(&bench);
    let mut client = Client::start(&bench, &[]);
    let mut modules = |game: &Game| client.call("memory", json!({"pid": game.process.id(), "action": "modules"})).1;
    assert_contains(modules(&game), &format!("reprove approve process {}", game.pid));
    let approved = bench.json(&["approve", "process", &game.pid], 0)["approved"]["target"].take();
    assert_eq!(
        (&approved["name"], &approved["executable"]),
        (&json!("game"), &json!(bench.path("game").canonicalize().unwrap()))
    );
    assert_contains(modules(&game), "libc.so.6");
    assert_contains(modules(&other), "not approved");
    // As if the id had been given to a later process.
    bench.shell("sed -i 's/tick [0-9]*/tick 1/' ../home/approvals.toml");
    assert_contains(modules(&game), "not approved");
}
