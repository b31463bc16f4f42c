//! `reprove setup`, on homes that the tests furnish.

use std::io::Write;
use std::path::Path;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::agents::mcp::Client;
use crate::bench::{Bench, Ran, assert_contains};

const PROGRAM: &str = env!("CARGO_BIN_EXE_reprove");

/// A bench on whose `PATH` there is no client.
fn home() -> Bench {
    let mut bench = Bench::new();
    bench.set("PATH", "/nowhere");
    bench
}

fn actions(reply: &Value) -> Vec<String> {
    let steps = reply["clients"].as_array().unwrap().iter();
    steps.map(|step| format!("{} {}", step["client"].as_str().unwrap(), step["action"].as_str().unwrap())).collect()
}

#[test]
fn every_client_is_written_in_its_shape_found_again_and_removed() {
    let bench = home();
    let known = bench.json(&["setup", "--client", "nobody"], 2)["error"]["hint"].as_str().unwrap().to_owned();
    let names: Vec<&str> = known.split_once(": ").unwrap().1.split(", ").collect();
    let all = |action: &str| names.iter().map(|name| format!("{name} {action}")).collect::<Vec<_>>();
    assert!(names.len() >= 16 && actions(&bench.json(&["setup", "--yes"], 0)).is_empty());
    let flags: Vec<&str> = names.iter().flat_map(|name| ["--client", name]).collect();
    assert_eq!(actions(&bench.json(&[&["setup", "--yes"], &flags[..]].concat(), 0)), all("add"));
    let read = |file: &str| serde_json::from_str::<Value>(&bench.read(&format!("../{file}"))).unwrap();
    assert_eq!(read(".claude.json"), json!({"mcpServers": {"reprove": {"command": PROGRAM, "args": ["mcp"]}}}));
    assert_eq!(read(".config/Code/User/mcp.json")["servers"]["reprove"]["type"], "stdio");
    assert_eq!(
        read(".config/opencode/opencode.json")["mcp"]["reprove"],
        json!({"type": "local", "command": [PROGRAM, "mcp"]})
    );
    assert_eq!(read(".config/amp/settings.json")["amp.mcpServers"]["reprove"]["command"], PROGRAM);
    assert_eq!(actions(&bench.json(&["setup", "--yes"], 0)), all("keep"));
    assert_eq!(actions(&bench.json(&["setup", "--remove", "--yes"], 0)), all("remove"));
    assert_eq!(bench.shell("grep -rl reprove .. | grep -vc '\\.bak$' || true"), "0\n");
}

#[test]
fn comments_entries_marks_links_and_modes_are_kept_and_removal_restores_each_byte() {
    let zed = "// mine\n{\n\t\"theme\": \"x\", /* é */\n\t\"context_servers\": {\n\t\t\"other\": { \"command\": \"o\" }, // keep\n\t},\n}\n";
    let codex = "# mine\nmodel = 'm' # why\n\n[mcp_servers.other]\ncommand = \"o\"\n";
    for spell in [|text: &str| text.to_owned(), |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
        let bench = home();
        let files = [("../.config/zed/settings.json", spell(zed)), ("linked.toml", spell(codex))];
        for (file, text) in files.iter() {
            bench.write(file, text);
        }
        bench.shell("chmod 640 linked.toml; mkdir ../.codex; ln -s ../work/linked.toml ../.codex/config.toml");
        let reply = bench.json(&["setup", "--yes"], 0);
        assert_eq!(actions(&reply), ["codex add", "zed add"]);
        assert_eq!(std::fs::read_to_string(reply["clients"][1]["backup"].as_str().unwrap()).unwrap(), files[0].1);
        for (file, text) in &files {
            let now = bench.read(file);
            assert!(now.contains(PROGRAM) && text.split_inclusive('\n').all(|line| now.contains(line)), "{now}");
        }
        assert_eq!(bench.shell("stat -c %a linked.toml; readlink ../.codex/config.toml"), "640\n../work/linked.toml\n");
        bench.json(&["setup", "--yes", "--remove"], 0);
        for (file, text) in files.iter() {
            assert_eq!(&bench.read(file), text);
        }
    }
}

#[test]
fn a_malformed_file_is_refused_and_the_others_are_still_done() {
    for text in [
        &b"{\"mcpServers\": {"[..],
        b"[]",
        b"{\"mcpServers\": 3}",
        b"{'a': 1}",
        b"\xff\xfe{\0}\0",
        b"{\"mcpServers\": {}, \"mcpServers\": {}}",
    ] {
        let bench = home();
        bench.write("../.cursor/mcp.json", text);
        bench.write("../.qwen/settings.json", "");
        let reply = bench.json(&["setup", "--yes"], 2);
        assert_eq!(actions(&reply), ["cursor refuse", "qwen_code add"], "{reply}");
        assert_contains(&reply["clients"][0]["error"]["message"], "mcp.json");
        assert_eq!(std::fs::read(bench.path("../.cursor/mcp.json")).unwrap(), text);
    }
}

#[test]
fn nothing_is_written_without_a_yes_and_a_moved_program_keeps_the_users_arguments() {
    let bench = home();
    let old =
        json!({"mcpServers": {"reprove": {"command": "/gone/reprove", "args": ["mcp", "--root", "/srv"]}}}).to_string();
    bench.write("../.cursor/mcp.json", &old);
    let answering = |answer: &str| {
        let mut child = bench
            .command(&["setup"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        child.stdin.take().unwrap().write_all(answer.as_bytes()).unwrap();
        Ran::from(child.wait_with_output().unwrap())
    };
    assert_eq!(actions(&bench.json(&["setup", "--dry-run", "--yes"], 0)), ["cursor update"]);
    assert_contains(answering("n\n").exits(0).stderr, "cursor           update");
    answering("").exits(4);
    assert_eq!(bench.read("../.cursor/mcp.json"), old);
    answering("y\n").exits(0);
    assert_eq!(bench.read("../.cursor/mcp.json"), old.replace("/gone/reprove", PROGRAM));
}

#[test]
fn a_server_started_outside_any_project_reads_only_the_roots_that_setup_names() {
    let bench = home();
    bench.write("../diary.js", "const secret = 'private';");
    bench.write("notes.js", "const open = 'shared';");
    let read = |arguments: &[&str], folder: &Path, file: &str| {
        Client::of(bench.command(arguments).current_dir(folder)).call("strings", json!({"target": bench.path(file)})).1
    };
    let home = bench.path("..");
    for folder in [Path::new("/"), &home, &home.join("..")] {
        let refused = read(&["mcp"], folder, "../diary.js");
        assert_contains(&refused, "too wide to be a root");
        assert_contains(&refused, "reprove setup --client NAME --root FOLDER");
    }
    assert_contains(read(&["mcp"], &bench.path(""), "notes.js"), "shared");

    let setup = ["setup", "--yes", "--client", "claude_desktop"];
    bench.json(&setup, 0);
    bench.json(&[&setup[..], &["--root", "absent"]].concat(), 2);
    for action in ["update", "keep"] {
        let reply = bench.json(&[&setup[..], &["--root", "."]].concat(), 0);
        assert_eq!(actions(&reply), [format!("claude_desktop {action}")]);
    }
    let written: Value = serde_json::from_str(&bench.read("../.config/Claude/claude_desktop_config.json")).unwrap();
    let arguments = written["mcpServers"]["reprove"]["args"].as_array().unwrap();
    let arguments: Vec<_> = arguments.iter().map(|word| word.as_str().unwrap()).collect();
    assert_contains(read(&arguments, Path::new("/"), "notes.js"), "shared");
    assert_contains(read(&arguments, Path::new("/"), "../diary.js"), "below this server's roots");
}

/// These folders stand for `%APPDATA%` and `%LOCALAPPDATA%`.
#[test]
fn a_packaged_claude_desktop_is_set_up_in_the_file_that_it_reads() {
    let usual = "../.config/Claude/claude_desktop_config.json";
    let package = "../.local/share/Packages/Claude_pzs8sxrjxfjjc";
    let own = &format!("{package}/LocalCache/Roaming/Claude/claude_desktop_config.json");
    for (existing, read) in [(&[usual, own][..], own.as_str()), (&[own], own), (&[usual], usual), (&[], own)] {
        let bench = home();
        bench.write(&format!("{package}/LocalCache/Roaming/Claude/Preferences"), "");
        for file in existing {
            bench.write(file, "{}");
        }
        assert_eq!(actions(&bench.json(&["setup", "--yes"], 0)), ["claude_desktop add"]);
        assert_contains(bench.read(read), PROGRAM);
        assert_eq!(bench.path(own).exists(), read == own);
    }
}
