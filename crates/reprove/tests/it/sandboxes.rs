//! What a sandbox holds in, as one suite that runs against both back ends.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::time::Duration;

use sandbox::{Command, Engine, EntryKind, Exit, Limits, Sandbox, Sandboxes, Spec};

use crate::bench::{Bench, assert_contains};
use crate::checking::Subject;

const SUITE: [fn(&Sandboxes); 9] = [
    files_go_in_and_come_out,
    a_link_leads_to_no_host_file,
    nothing_of_the_host_is_inside,
    the_system_is_read_only_and_hidden_files_are_empty,
    a_server_on_the_host_cannot_be_reached,
    time_and_output_are_limited,
    memory_processes_and_scratch_are_limited,
    a_process_can_be_talked_to_and_killed,
    everything_ends_with_the_sandbox,
];

fn sandboxes(engine: Engine) -> Sandboxes {
    Sandboxes::with_program(engine, env!("CARGO_BIN_EXE_reprove").into())
}

/// Stdout and stderr, however the script ends.
fn shell(sandbox: &Sandbox, script: &str) -> String {
    String::from_utf8(sandbox.run(&Command::shell(format!("exec 2>&1; {script}")), b"").unwrap().stdout).unwrap()
}

fn files_go_in_and_come_out(sandboxes: &Sandboxes) {
    let sandbox = sandboxes.open(Spec::default()).unwrap();
    let bytes: Vec<u8> = (0..3_000_000_u32).map(|index| (index % 251) as u8).collect();
    sandbox.put("a/b.bin", &bytes, false).unwrap();
    sandbox.put("run.sh", b"#!/bin/sh\ncat /dev/stdin > a/c; mkfifo pipe", true).unwrap();
    assert!(sandbox.run(&Command::new("./run.sh"), b"\0in").unwrap().success());
    assert!(sandbox.get("a/b.bin", bytes.len()).unwrap() == bytes);
    assert_eq!(sandbox.get("/work/a/c", 10).unwrap(), b"\0in");
    let listed: Vec<_> = sandbox.list(".").unwrap().into_iter().map(|entry| (entry.path, entry.kind)).collect();
    let expected = [
        ("a", EntryKind::Folder),
        ("a/b.bin", EntryKind::File),
        ("a/c", EntryKind::File),
        ("pipe", EntryKind::Other),
        ("run.sh", EntryKind::File),
    ];
    assert_eq!(listed, expected.map(|(path, kind)| (path.to_owned(), kind)));
    assert_contains(sandbox.get("a/b.bin", 10).unwrap_err(), "the limit is 10");
    assert_contains(sandbox.get("pipe", 10).unwrap_err(), "not a regular file");
    assert_contains(sandbox.run(&Command::new("no-such-program"), b"").unwrap_err(), "cannot start no-such-program");
}

fn a_link_leads_to_no_host_file(sandboxes: &Sandboxes) {
    let bench = Bench::new();
    let sandbox = sandboxes.open(Spec::default()).unwrap();
    bench.write("secret", "the host's");
    shell(
        &sandbox,
        &format!("ln -s {} file; ln -s {} folder", bench.path("secret").display(), bench.path("").display()),
    );
    assert!(
        sandbox.get("file", 100).is_err()
            && sandbox.get("folder/secret", 100).is_err()
            && sandbox.list("folder").is_err()
    );
    let _ = sandbox.put("folder/secret", b"changed", false);
    sandbox.put("file", b"changed", false).unwrap();
    assert_eq!(bench.read("secret"), "the host's");
}

fn nothing_of_the_host_is_inside(sandboxes: &Sandboxes) {
    let sandbox = sandboxes.open(Spec::default()).unwrap();
    assert_eq!(shell(&sandbox, "env | cut -d= -f1 | sort | xargs; echo $HOME"), "HOME LANG PATH PWD\n/work\n");
    assert_contains(shell(&sandbox, &format!("ls {}", env!("CARGO_MANIFEST_DIR"))), "No such file");
    assert_contains(shell(&sandbox, "cat /proc/1/environ"), "Permission denied");
    assert!(shell(&sandbox, "ls -d /proc/[0-9]*").lines().count() <= 3);
    assert_contains(shell(&sandbox, "grep CapEff /proc/self/status"), "0000000000000000");
}

fn the_system_is_read_only_and_hidden_files_are_empty(sandboxes: &Sandboxes) {
    let sandbox = sandboxes.open(Spec { hidden: vec!["/usr/bin/tac".into()], ..Spec::default() }).unwrap();
    for path in ["/usr/bin/new", "/usr/bin/tac", "/etc/new", "/new", "/reprove/reprove", "/proc/sys/kernel/hostname"] {
        assert_contains(shell(&sandbox, &format!("echo x > {path} || echo refused")), "refused");
    }
    assert_eq!(shell(&sandbox, "wc -c < /usr/bin/tac"), "0\n");
}

fn a_server_on_the_host_cannot_be_reached(sandboxes: &Sandboxes) {
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let connect =
        format!("bash -c 'echo > /dev/tcp/127.0.0.1/{}' || echo refused", server.local_addr().unwrap().port());
    let sandbox = sandboxes.open(Spec::default()).unwrap();
    assert_contains(shell(&sandbox, &connect), "refused");
    assert_eq!(shell(&sandbox, "tail -n +2 /proc/net/route"), "");
}

fn time_and_output_are_limited(sandboxes: &Sandboxes) {
    let limits = Limits { output_bytes: 1000, ..Limits::default() };
    let sandbox = sandboxes.open(Spec { limits, ..Spec::default() }).unwrap();
    let late = sandbox.run(&Command::shell("echo so far; sleep 1000").timeout(Duration::from_secs(1)), b"").unwrap();
    assert_eq!((late.timed_out, &late.stdout[..]), (true, &b"so far\n"[..]));
    let flood = sandbox.run(&Command::new("yes"), b"").unwrap();
    assert_eq!((flood.truncated, flood.timed_out, flood.stdout.len()), (true, false, 1000));
    assert_eq!(shell(&sandbox, "sleep 1000 & echo left running"), "left running\n");
}

fn memory_processes_and_scratch_are_limited(sandboxes: &Sandboxes) {
    let limits = Limits { memory_bytes: 64 << 20, processes: 20, scratch_bytes: 1 << 20, ..Limits::default() };
    let sandbox = sandboxes.open(Spec { limits, ..Spec::default() }).unwrap();
    assert_contains(shell(&sandbox, "dd if=/dev/zero of=/dev/null bs=200M count=1"), "memory exhausted");
    // Each of these is within the limit, and together they are not.
    let together = "for n in 1 2 3; do (dd if=/dev/zero of=/dev/null bs=40M; echo ended $?; kill 0) & done; wait";
    assert_contains(shell(&sandbox, together), "ended 137");
    for folder in ["/work", "/tmp"] {
        assert_contains(shell(&sandbox, &format!("head -c 2M /dev/zero > {folder}/big")), "No space left");
    }
    assert_contains(shell(&sandbox, "for n in $(seq 200); do sleep 1000 >/dev/null 2>&1 & done"), "Cannot fork");
}

fn a_process_can_be_talked_to_and_killed(sandboxes: &Sandboxes) {
    let sandbox = sandboxes.open(Spec::default()).unwrap();
    let mut cat = sandbox.spawn(&Command::new("cat")).unwrap();
    let mut echo = [0; 5];
    cat.stdin.write_all(b"hello").unwrap();
    cat.stdout.read_exact(&mut echo).unwrap();
    assert_eq!(&echo, b"hello");
    assert!(cat.handle.within(Duration::from_millis(100), || cat.stdout.read(&mut echo)).is_none());
    assert_eq!(cat.handle.wait(), Exit::Signal(9));
    assert_eq!(sandbox.run(&Command::shell("kill -9 1; exit 7"), b"").unwrap().exit, Exit::Code(7));
}

fn running(mark: &str) -> bool {
    let command_line = |entry: std::fs::DirEntry| std::fs::read(entry.path().join("cmdline")).ok();
    std::fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(command_line)
        .any(|line| String::from_utf8_lossy(&line).contains(mark))
}

fn everything_ends_with_the_sandbox(sandboxes: &Sandboxes) {
    let sandbox = sandboxes.open(Spec::default()).unwrap();
    let mark = format!("{:p}-{}", sandboxes, std::process::id());
    let escapee =
        sandbox.spawn(&Command::new("setsid").args(["--fork", "sh", "-c", "echo; sleep 1000; :", &mark])).unwrap();
    BufReader::new(escapee.stdout).read_line(&mut String::new()).unwrap();
    assert!(running(&mark));
    drop(sandbox);
    assert!(!running(&mark));
}

#[test]
fn bubblewrap_passes_the_suite() {
    let sandboxes = sandboxes(Engine::Bubblewrap);
    for test in SUITE.iter() {
        test(&sandboxes);
    }
}

#[test]
fn a_granted_network_reaches_a_server() {
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let sandbox = sandboxes(Engine::Bubblewrap).open(Spec { network: true, ..Spec::default() }).unwrap();
    assert_eq!(
        shell(
            &sandbox,
            &format!("bash -c 'echo > /dev/tcp/127.0.0.1/{}' && echo reached", server.local_addr().unwrap().port())
        ),
        "reached\n"
    );
}

#[test]
fn with_no_sandbox_reading_says_so_and_nothing_is_run() {
    let mut subject = Subject::new("int f(int x)", "int f(int x) { return x; }");
    subject.bench.set("PATH", "/nowhere");
    assert_contains(&subject.bench.json(&["decompile", "original.so", "f"], 0)["limitations"], "not in a sandbox");
    assert_eq!(subject.right(&[], 2)["error"]["code"], "no_sandbox");
}

/// A Docker engine of the test's own, with no network, which needs root.
pub struct Dockerd {
    process: std::process::Child,
    bench: Bench,
    host: String,
}

impl Dockerd {
    pub fn start() -> Dockerd {
        let bench = Bench::new();
        let folder = bench.path("");
        let host = format!("unix://{}", bench.path("d.sock").display());
        let script = format!(
            "exec unshare -n -m dockerd -H {host} --data-root $PWD/data --exec-root $PWD/run --pidfile $PWD/pid \
             --iptables=false --bridge=none --ip-forward=false --ip-masq=false > log 2>&1"
        );
        let process = std::process::Command::new("sh").args(["-c", &script]).current_dir(folder).spawn().unwrap();
        let dockerd = Dockerd { process, bench, host };
        dockerd.docker("for _ in $(seq 300); do docker version && exit; sleep 0.2; done; cat log >&2; exit 1");
        dockerd
    }

    pub fn docker(&self, script: &str) -> String {
        self.bench
            .shell(&format!("export DOCKER_HOST={} DOCKER_BUILDKIT=0 DOCKER_CONFIG=$PWD/client; {script}", self.host))
    }
}

impl Drop for Dockerd {
    fn drop(&mut self) {
        let _ = std::process::Command::new("kill").arg(self.process.id().to_string()).status();
        let _ = self.process.wait();
    }
}

#[test]
fn docker_passes_the_suite_and_runs_the_tools() {
    let dockerd = Dockerd::start();
    let reprove = env!("CARGO_BIN_EXE_reprove");
    let base = std::env::var("REPROVE_TEST_ROOT")
        .expect("scripts/test makes a root file system and names it in REPROVE_TEST_ROOT");
    let mut subject = Subject::new("int f(int x)", "int f(int x) { return x > 5000 ? x / 3 : 1; }");
    subject.bench.set("REPROVE_SANDBOX", "docker");
    subject.bench.set("DOCKER_HOST", &dockerd.host);
    assert_contains(&subject.right(&[], 2)["error"]["hint"], "scripts/build-image");

    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../scripts/build-image");
    dockerd.docker(&format!("docker import {base} base && BASE=base PACKAGES= {} {reprove}", script.display()));
    let image = concat!("reprove-sandbox:", env!("CARGO_PKG_VERSION"));
    let engine = |version: &str| {
        sandboxes(Engine::Docker { host: Some(dockerd.host.clone()), image: image.into(), version: version.into() })
    };
    assert_contains(engine("0.0.1").open(Spec::default()).err().unwrap(), "and this is 0.0.1");
    let sandboxes = engine(oracle::VERSION);
    for test in SUITE.iter() {
        test(&sandboxes);
    }

    subject.right(&[], 0);
    assert_eq!(subject.wrong("> 5000", ">= 5000", &[])["input"]["x"], 5000);
    assert_contains(&subject.bench.json(&["decompile", "original.so", "f"], 0)["functions"], "return");
    subject.bench.write("wraps.sh", "#!/bin/sh\nexec tac");
    let refused = subject.bench.json(&["verify", "--original", "tac", "--rebuild", "wraps.sh", "--count", "3"], 2);
    assert_eq!(refused["error"]["code"], "shortcut");

    let arguments = ["rebuild", "original.so", "f", "--signature", "int f(int x)", "--seconds", "600"];
    let mut killed = subject.bench.command(&arguments).spawn().unwrap();
    dockerd.docker("for _ in $(seq 300); do [ $(docker ps -q | wc -l) -ge 3 ] && exit; sleep 0.2; done; exit 1");
    killed.kill().and_then(|()| killed.wait()).unwrap();
    dockerd
        .docker("for _ in $(seq 300); do [ -z \"$(docker ps -q)\" ] && exit; sleep 0.2; done; docker ps >&2; exit 1");
}
