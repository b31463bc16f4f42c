//! Keys: kept in a real gnome-keyring, sent only to their own provider, and in no record.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use serde_json::json;

use super::model::{Model, Role, call};
use super::scene::*;
use crate::bench::{Bench, Ran, assert_contains};

/// A session bus and a keyring of this test's own.
pub struct Keyring(Vec<Child>);

impl Keyring {
    pub fn start(bench: &mut Bench) -> Keyring {
        let home = bench.path("session");
        let mut keyring = Keyring(Vec::new());
        let address = format!("unix:path={}/bus", home.display());
        // It lists no services, so the bus starts nothing by itself.
        let policy = "<policy context='default'><allow send_destination='*'/>\
                      <allow receive_sender='*'/><allow own='*'/></policy>";
        bench.write(
            "session/bus.conf",
            format!("<busconfig><type>session</type><listen>{address}</listen>{policy}</busconfig>"),
        );
        let command = |program: &str, arguments: &[&str]| {
            let mut command = Command::new(program);
            command.args(arguments).current_dir(&home).env_clear().env("PATH", "/usr/bin:/bin").env("HOME", &home);
            command.env("XDG_RUNTIME_DIR", &home).env("DBUS_SESSION_BUS_ADDRESS", &address);
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
            command
        };
        keyring
            .0
            .push(command("dbus-daemon", &["--config-file=bus.conf", "--nofork", "--print-address"]).spawn().unwrap());
        BufReader::new(keyring.0[0].stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        keyring.0.push(
            command("gnome-keyring-daemon", &["--foreground", "--unlock", "--components=secrets"]).spawn().unwrap(),
        );
        keyring.0[1].stdin.take().unwrap().write_all(b"made-up password").unwrap();
        bench.set("DBUS_SESSION_BUS_ADDRESS", &address);
        wait_until("the keyring answered", || bench.run(&["key", "status", "deepseek"]).code == Some(0));
        keyring
    }
}

impl Drop for Keyring {
    fn drop(&mut self) {
        for child in self.0.iter_mut().rev() {
            drop((child.kill(), child.wait()));
        }
    }
}

fn set_key(bench: &Bench, provider: &str, key: &str) -> Ran {
    bench.write("typed", key);
    bench
        .command(&["key", "set", provider])
        .stdin(std::fs::File::open(bench.path("typed")).unwrap())
        .output()
        .unwrap()
        .into()
}

#[test]
fn a_key_in_the_keychain_goes_to_its_provider() {
    let (mut bench, model) = scene(plainly);
    bench.set("REPROVE_API_KEY", "");
    let _keyring = Keyring::start(&mut bench);
    set_key(&bench, &model.url, "two words").exits(2);
    set_key(&bench, &model.url, "sk-from-the-keychain\r\n").exits(0);
    set_key(&bench, "openrouter", "sk-for-somebody-else").exits(0);
    run(&bench, &[], 0);
    assert!(model.requests().iter().all(|request| request.head.contains("Bearer sk-from-the-keychain\r\n")));
    assert_eq!(bench.shell("grep -rl sk-from-the-keychain ../home session || true"), "");

    assert_eq!(bench.json(&["key", "remove", &model.url], 0)["stored"], false);
    assert_eq!(bench.json(&["key", "status", "openrouter"], 0), json!({"provider": "openrouter", "stored": true}));
    run(&bench, &[], 0);
    assert!(!model.last(Role::Orchestrator).head.contains("Bearer"));
}

#[test]
fn with_no_keychain_the_error_points_to_the_environment() {
    assert_contains(set_key(&Bench::new(), "openrouter", "sk-made-up").exits(2).stderr, "REPROVE_API_KEY");
}

#[test]
fn a_key_goes_only_to_its_own_provider() {
    let (mut bench, first) = scene(plainly);
    let second = Model::start(plainly);
    bench.set("REPROVE_SPECIALIST_BASE_URL", &format!("{}/v1", second.url));
    bench.set("OPENROUTER_API_KEY", "sk-for-openrouter-alone");
    run(&bench, &[], 0);
    assert_contains(first.last(Role::Orchestrator).head, KEY);
    assert!(!second.last(Role::Specialist).head.contains("Bearer"));
    bench.set("REPROVE_SPECIALIST_API_KEY", "sk-the-specialists-own");
    run(&bench, &[], 0);
    assert_contains(second.last(Role::Specialist).head, "Bearer sk-the-specialists-own");
    assert_contains(first.last(Role::Orchestrator).head, KEY);
}

#[test]
fn a_key_reaches_no_record_no_sandbox_and_no_model() {
    let (bench, model) = scene(|request| match request.turn() {
        0 => call("shell", json!({"command": "env; cat .env; ls -A"})),
        _ => answer(request),
    });
    bench.write("mine/.env", format!("KEY={KEY}\n"));
    let ran =
        bench.run(&["run", LIBRARY, &format!("Explain it. My key is {KEY}."), "--into", "mine", "--json"]).exits(3);
    assert_contains(&ran.stdout, ".env (it holds one of your keys)");
    assert!(!ran.stdout.contains(KEY) && !ran.stderr.contains(KEY));
    assert!(model.requests().iter().all(|request| !request.body.to_string().contains(KEY)));
    assert_eq!(bench.shell(&format!("grep -rl {KEY} ../home || true")), "");
}

#[test]
fn a_file_in_the_target_that_holds_a_key_is_not_copied_either() {
    let (bench, model) = scene(|request| match (request.role(), request.turn()) {
        (Role::Orchestrator, 0) => call("delegate", json!({"brief": "", "objective": "Explain it.", "files": ["."]})),
        (Role::Specialist, 0) => call("shell", json!({"command": "ls -A"})),
        _ => plainly(request),
    });
    bench.write(".env", format!("KEY={KEY}\n"));
    bench.json(&["run", ".", "Explain it."], 0);
    assert_contains(model.last(Role::Specialist).news(), "stdout\nlibtoy.so\nevidence");
}

/// Files with made-up secrets in them, and what they all have in common.
fn write_secrets(bench: &Bench, folder: &str) -> ([&'static str; 5], String) {
    let secret = "Zq7m4deUp0".repeat(4);
    let names = [".env", "deploy/id_rsa", "site.pem", "settings.py", "db.yml"];
    let contents = [
        format!("HOST={secret}\n"),
        secret.clone(),
        format!("-----BEGIN {} KEY-----\n{secret}\n", "PRIVATE"),
        format!("HUB = '{}_{secret}'\n", "ghp"),
        format!("password: {secret}\n"),
    ];
    for (name, content) in names.iter().zip(contents) {
        bench.write(&format!("{folder}/{name}"), content);
    }
    (names, secret)
}

#[test]
fn the_users_secrets_are_withheld_and_named_and_no_patch_touches_them() {
    let (bench, model) = scene(|request| match request.turn() {
        0 => call("shell", json!({"command": "grep -r .; rm -rf deploy *.pem; echo A=1 > .env; echo new > new.txt"})),
        _ => answer(request),
    });
    let (names, secret) = write_secrets(&bench, "mine");
    bench.write("mine/lexer.c", "int token = next_token(password);\n");
    let outcome = run(&bench, &["--into", "mine"], 3);
    assert_contains(model.last(Role::Orchestrator).all(), "stdout\nlexer.c:int token");
    assert!(model.requests().iter().all(|request| !request.body.to_string().contains(&secret)));
    assert_eq!(bench.shell(&format!("grep -rl {secret} ../home || true")), "");
    assert_contains(&outcome["limitations"], "would overwrite a file that was not copied: .env");

    assert_eq!(bench.json(&["patch", "apply"], 0)["files"], json!(["new.txt"]));
    for name in names {
        assert_contains(&outcome["limitations"], &format!("{name} ("));
        assert_contains(bench.read(&format!("mine/{name}")), &secret);
    }
}

#[test]
fn secrets_in_the_users_folder_reach_no_specialist_when_it_is_the_target_too() {
    let (bench, model) = scene(|request| match (request.role(), request.turn()) {
        (Role::Orchestrator, 0) => call("delegate", json!({"brief": "", "objective": "Explain it.", "files": ["."]})),
        (Role::Specialist, 0) => call("shell", json!({"command": "find . -type f"})),
        _ => plainly(request),
    });
    write_secrets(&bench, ".");
    bench.json(&["run", ".", "Explain it.", "--into", "."], 3);
    assert_contains(model.last(Role::Specialist).news(), "stdout\n./libtoy.so\nevidence");
}

#[test]
fn what_the_repository_ignores_reaches_neither_the_orchestrator_nor_a_specialist() {
    let look = || super::model::call("shell", json!({"command": "grep -r MARK ."}));
    let (bench, model) = scene(move |request| match (request.role(), request.turn()) {
        (Role::Orchestrator, 0) | (Role::Specialist, 0) => look(),
        (Role::Orchestrator, 1) => {
            super::model::call("delegate", json!({"brief": "Mine.", "objective": "Look.", "files": ["mine"]}))
        }
        _ => plainly(request),
    });
    bench.shell("git init -q; echo local.txt > .gitignore; echo aside.txt > .git/info/exclude");
    for (name, text) in [("local.txt", "MARK-1"), ("aside.txt", "MARK-2"), ("kept.txt", "MARK-3")] {
        bench.write(&format!("mine/{name}"), text);
    }
    bench.json(&["run", ".", "Explain it.", "--into", "mine"], 3);
    for role in [Role::Orchestrator, Role::Specialist] {
        let told = model.last(role).all();
        assert!(told.contains("MARK-3") && !told.contains("MARK-1") && !told.contains("MARK-2"), "{told}");
    }
}
