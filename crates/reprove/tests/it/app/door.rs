//! Who is let in.

use std::io::{Read, Write};
use std::net::TcpStream;

use super::App;
use crate::agents::scene::wait_until;
use crate::bench::{Bench, assert_contains};

/// The whole response. `headers` may say `{host}`.
pub(super) fn ask(method: &str, address: &str, headers: &str) -> String {
    let (host, path) = address.strip_prefix("http://").unwrap().split_once('/').unwrap();
    let mut stream = TcpStream::connect(host).unwrap();
    let mut response = String::new();
    let headers = headers.replace("{host}", host).replace('\n', "\r\n");
    write!(stream, "{method} /{path} HTTP/1.1\r\n{headers}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n").unwrap();
    stream.read_to_string(&mut response).unwrap();
    response
}

#[test]
fn only_the_apps_own_pages_with_this_launchs_token_are_answered() {
    let bench = Bench::new();
    let app = App::start(&bench, &["--no-open"]);
    let other = App::start(&bench, &["--no-open"]);
    assert!(app.address.starts_with("http://127.0.0.1:"));
    let token = |app: &App| app.address.split('/').nth(3).unwrap().to_owned();
    let page = app.page("projects");
    let action = app.page("set?name=caps.cost&value=7");
    let refusals = [
        ("GET", page.replace(&token(&app), &token(&other)), "Host: {host}", 401),
        ("GET", page.replace(&token(&app), ""), "Host: {host}", 401),
        ("GET", page.clone(), "Host: rebound.example", 403),
        ("GET", page.clone(), "Host: {host}\nOrigin: http://foreign.example", 403),
        ("GET", action.clone(), "Host: {host}", 400),
        ("POST", action.clone(), "Host: {host}", 403),
        ("POST", action.clone(), "Host: {host}\nOrigin: null", 403),
        ("POST", action.clone(), "Host: {host}\nOrigin: http://127.0.0.1:1", 403),
    ];
    for (method, address, headers, status) in refusals {
        assert_contains(ask(method, &address, headers), &format!("HTTP/1.1 {status}"));
    }
    assert!(!bench.home().join("config.toml").exists());
    assert_contains(ask("POST", &action, "Host: {host}\nOrigin: http://{host}"), "HTTP/1.1 200");
    assert_contains(std::fs::read_to_string(bench.home().join("config.toml")).unwrap(), "cost = 7");
    let shown = ask("GET", &page, "Host: {host}");
    assert_contains(&shown, "content-security-policy: default-src 'none'; script-src 'self';");
    assert!(!shown.contains("unsafe-") && !shown.contains("set-cookie"));
}

#[test]
fn the_browser_is_started_with_an_address_that_works_once() {
    let mut bench = Bench::new();
    bench.write("bin/xdg-open", "#!/bin/sh\necho \"$1\" >opening && /bin/mv opening opened\n");
    bench.shell("chmod +x bin/xdg-open");
    bench.set("PATH", bench.path("bin").to_str().unwrap());
    let app = App::start(&bench, &["--browser"]);
    wait_until("the browser was started", || bench.path("opened").exists());
    let ticket = bench.read("opened");
    let path = app.address.splitn(4, '/').last().unwrap();
    assert!(!ticket.contains(&path[..32]));
    assert_contains(ask("GET", ticket.trim(), "Host: {host}"), &format!("location: /{path}"));
    assert_contains(ask("GET", ticket.trim(), "Host: {host}"), "HTTP/1.1 401");
}
