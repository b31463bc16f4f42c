//! `reprove doctor`.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::bench::{Bench, assert_contains};

fn check<'a>(report: &'a Value, name: &str) -> &'a Value {
    report["checks"]
        .as_array()
        .unwrap()
        .iter()
        .find(|check| check["name"] == name)
        .unwrap_or_else(|| panic!("no {name} in {report}"))
}

#[test]
fn a_sound_machine_with_nothing_set_up_passes() {
    let report = Bench::new().json(&["doctor"], 0);
    assert_eq!(["sandbox", "cc", "provider"].map(|name| &check(&report, name)["state"]), ["ok", "ok", "absent"]);
}

#[test]
fn each_failure_says_what_fixes_it() {
    let mut bench = Bench::new();
    bench.json(&["mount", "add", "other", "--", "no-such-server"], 0);
    bench.json(&["mount", "enable", "other"], 0);
    bench.write("../.cursor/mcp.json", json!({"mcpServers": {"reprove": {"command": "/gone/reprove"}}}).to_string());
    let provider = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", provider.local_addr().unwrap());
    std::thread::spawn(move || {
        let (mut connection, _) = provider.accept().unwrap();
        BufReader::new(&connection).lines().find(|line| line.as_ref().unwrap().is_empty());
        connection.write_all(b"HTTP/1.1 401 Unauthorized\r\nContent-Length: 0\r\n\r\n").unwrap();
    });
    for (name, value) in
        [("PATH", "/nowhere"), ("REPROVE_BASE_URL", &url), ("REPROVE_MODEL", "m"), ("REPROVE_SPECIALIST", "claude")]
    {
        bench.set(name, value);
    }
    let report = bench.json(&["doctor"], 2);
    for (name, fix) in [
        ("sandbox", "install bubblewrap"),
        ("provider", &format!("reprove key set {url}")),
        ("specialist", "install Claude Code"),
        ("cursor", "reprove setup --client cursor"),
        ("mount other", "reprove mount add other"),
    ] {
        assert_eq!(check(&report, name)["state"], "failed");
        assert_contains(&check(&report, name)["fix"], fix);
    }
    std::fs::write(bench.home().join("config.toml"), "[caps]\ncost = 'much'").unwrap();
    assert_contains(&check(&bench.json(&["doctor"], 2), "settings")["detail"], "line 2");
}
