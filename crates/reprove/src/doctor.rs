//! `reprove doctor`: tries what reprove depends on, and says what fixes each failure.

use miette::{Report, Result, miette};
use sandbox::{Command, Sandbox, Spec, Toolchain};
use serde::Serialize;
use serde_json::json;
use settings::{Backend, Endpoint, Settings};
use tools::{Approval, Context, Failure, Mount, Roster, Status};

use crate::reply::Reply;
use crate::setup::{self, Action};

/// Each program that only some work needs, the work, and the Debian package.
const OPTIONAL: [(&str, &str, &str); 8] = [
    ("z3", "proofs, and the solver in a search", "z3"),
    ("c++", "rebuilds in C++", "g++"),
    ("rustc", "rebuilds in Rust", "rustc"),
    ("python3", "rebuilds in Python", "python3"),
    ("node", "JavaScript", "nodejs"),
    ("esbuild", "rebuilds in JavaScript and TypeScript", "esbuild"),
    ("javac", "checks of Java and DEX", "default-jdk-headless, libasm-java and enjarify"),
    ("mcs", "checks of .NET", "mono-mcs and libmono-cecil-private-cil"),
];

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum State {
    Ok,
    /// Not set up, which is the user's choice.
    Absent,
    Failed,
}

#[derive(Clone, Serialize)]
struct Check {
    name: String,
    state: State,
    detail: String,
    fix: Option<String>,
}

impl Check {
    fn of(name: &str, tried: Result<String>) -> Check {
        match tried {
            Ok(detail) => Check { name: name.into(), state: State::Ok, detail, fix: None },
            Err(report) => Check::failed(name, Failure::from(&report)),
        }
    }

    fn failed(name: &str, Failure { code, message, hint }: Failure) -> Check {
        let state = if ["absent", "no_model"].contains(&code.as_str()) { State::Absent } else { State::Failed };
        let fix = hint.unwrap_or("correct what the message names, and run `reprove doctor` again".into());
        Check { name: name.into(), state, detail: message, fix: Some(fix) }
    }
}

fn absent(fix: &str, what: &str) -> Report {
    miette!(code = "absent", help = fix, "{what}")
}

pub fn run(context: Result<Context>, live: bool) -> Result<Reply> {
    let checks = match context {
        Ok(context) => checks(&context, live),
        Err(report) => vec![Check::of("settings", Err(report))],
    };
    let row = |Check { name, state, detail, fix }: &Check| {
        let state = format!("{state:?}").to_lowercase();
        format!("{state:<7} {name:<14} {detail}\n")
            + &fix.iter().map(|fix| format!("{:23}fix: {fix}\n", "")).collect::<String>()
    };
    let is_well = checks.iter().all(|check| check.state != State::Failed);
    let reply = Reply::done(json!({"ok": is_well, "checks": checks}), checks.iter().map(row).collect::<String>())?;
    Ok(Reply { status: if is_well { Status::Done } else { Status::Failed }, ..reply })
}

fn checks(context: &Context, live: bool) -> Vec<Check> {
    let settings = &context.settings;
    let mut checks = vec![Check::of("settings", Ok(format!("records are in {}", settings.folders.data.display())))];
    checks.push(Check::of("scratch", scratch(settings.values.sandbox.backend)));
    context.progress("starting a sandbox");
    match context.sandboxes.open(Spec { toolchains: Toolchain::rust().into_iter().collect(), ..Spec::default() }) {
        Ok(sandbox) => {
            checks.push(Check::of("sandbox", Ok(format!("{:?}", settings.values.sandbox.backend).to_lowercase())));
            checks.push(Check::of("cc", compiler(&sandbox)));
            let traced = oracle::check_tracing(&sandbox).map(|()| "a program can be traced in the sandbox".into());
            checks.push(Check::of("ptrace", traced));
            checks.extend(OPTIONAL.map(|(program, work, package)| {
                let missing = |_| {
                    absent(&format!("for {work}, install {package} where the sandbox runs"), "it is not in the sandbox")
                };
                Check::of(program, said(&sandbox, &format!("{program} --version")).map_err(missing))
            }));
        }
        Err(report) => checks.push(Check::of("sandbox", Err(report))),
    }
    for target::Outside { program, gives, how_to_get, found } in target::outside_decompilers() {
        let found = found.ok_or_else(|| absent(how_to_get, &format!("it is not on PATH; it gives {gives}")));
        checks.push(Check::of(program, found.map(|path| format!("{} gives {gives}", path.display()))));
    }
    context.progress("asking the providers");
    match Approval::require_for_models(context) {
        Ok(()) => checks.extend(providers(settings, live)),
        Err(report) => checks.push(Check::of("provider", Err(report))),
    }
    if settings.values.reflex.jev.is_some() {
        checks.push(Check::of(
            "jev",
            settings.jev().map(|(provider, _)| format!("on, with a key for {}", provider.name())),
        ));
    }
    checks.extend(registrations());
    context.progress("asking the mounts");
    match Roster::load(&settings.folders) {
        Ok(roster) if roster.mounts.iter().any(|mount| mount.stated.enabled) => {
            checks.extend(roster.mounts.iter().filter(|mount| mount.stated.enabled).map(|on| mount(context, on)));
        }
        Ok(_) => checks.push(Check::of("mounts", Ok("none is turned on".into()))),
        Err(report) => checks.push(Check::of("mounts", Err(report))),
    }
    checks
}

fn providers(settings: &Settings, live: bool) -> [Check; 2] {
    let orchestrator = settings.orchestrator();
    let first = Check::of("provider", settings.orchestrator().and_then(|endpoint| provider(&endpoint, live)));
    let second = match settings.specialist() {
        Ok(Some(endpoint)) if orchestrator.is_ok_and(|other| other == endpoint) => {
            return [first.clone(), Check { name: "specialist".into(), ..first }];
        }
        Ok(Some(endpoint)) => provider(&endpoint, live),
        Ok(None) => agents::check_installed(&settings.values.specialist)
            .map(|()| "Claude Code is installed; its sign-in was not tried".into()),
        Err(report) => Err(report),
    };
    [first, Check::of("specialist", second)]
}

fn scratch(backend: Backend) -> Result<String> {
    let folder = std::env::temp_dir();
    let name = folder.display();
    let fix = "mount it writable and with exec (docker run --tmpfs /tmp:exec), or set TMPDIR";
    tempfile::tempfile().map_err(|error| miette!(help = fix, "{name} cannot be written: {error}"))?;
    #[cfg(not(target_os = "linux"))]
    let is_noexec = false;
    #[cfg(target_os = "linux")]
    let is_noexec =
        rustix::fs::statvfs(&folder).is_ok_and(|about| about.f_flag.contains(rustix::fs::StatVfsMountFlags::NOEXEC));
    match (is_noexec, backend) {
        (true, Backend::Container) => {
            Err(miette!(help = fix, "{name} is mounted noexec, so no target or rebuild can run"))
        }
        (true, _) => Ok(format!("{name} is mounted noexec, which matters only with REPROVE_SANDBOX=container")),
        (false, _) => Ok(format!("{name} can hold programs")),
    }
}

/// The first line that a script prints.
fn said(sandbox: &Sandbox, script: &str) -> Result<String> {
    let output = sandbox.run(&Command::shell(script), b"")?;
    let line = String::from_utf8_lossy(&output.stdout).lines().next().unwrap_or_default().to_owned();
    if output.success() { Ok(line) } else { Err(miette!("{:.300}", output.complaint())) }
}

fn compiler(sandbox: &Sandbox) -> Result<String> {
    sandbox.put("trial.c", b"#include <stdio.h>\nint main(void) { return fflush(stdout); }\n", false)?;
    said(sandbox, "cc trial.c -o trial && ./trial && cc --version").map_err(|why| {
        let fix = "install gcc and libc6-dev where the sandbox runs, and see that its scratch folder can hold programs";
        miette!(help = fix, "a C program cannot be built and run: {why}")
    })
}

fn provider(endpoint: &Endpoint, live: bool) -> Result<String> {
    let name = endpoint.provider.name();
    let model = &endpoint.model;
    if live {
        return agents::try_model(endpoint).map(|()| format!("{model} called a tool and read its result, at {name}"));
    }
    // Servers take names that they do not list: aliases, and any name at all where there is one model.
    let lists = if agents::models(endpoint)?.contains(model) { "and lists" } else { "but does not list" };
    Ok(format!("{name} answers, {lists} {model}; `reprove doctor --live` tries it"))
}

fn registrations() -> Vec<Check> {
    let steps = match setup::survey() {
        Ok(steps) if !steps.is_empty() => steps,
        none => return vec![Check::of("registrations", none.map(|_| "no MCP client was found".into()))],
    };
    let check = |step: setup::Step| {
        let fix = format!("reprove setup --client {}", step.client);
        let file = step.file.display();
        let tried = match (step.error, step.action, step.registered) {
            (Some(failure), ..) => return Check::failed(step.client, failure),
            (_, Action::Add, _) | (.., None) => Err(absent(&fix, &format!("reprove is not registered in {file}"))),
            (_, Action::Update, Some(program)) if which::which(&program).is_err() => {
                Err(miette!(help = fix, "{file} names {program}, which is not there"))
            }
            (.., Some(program)) => Ok(format!("{file} names {program}")),
        };
        Check::of(step.client, tried)
    };
    steps.into_iter().map(check).collect()
}

fn mount(context: &Context, mount: &Mount) -> Check {
    let name = format!("mount {}", mount.name);
    let health = mount.health(context);
    match health.failure {
        Some(failure) => Check::failed(&name, failure),
        None if health.target.is_some() && !health.approved => {
            Check::of(&name, Err(absent(&format!("reprove approve {name}"), &health.summary())))
        }
        None => Check::of(&name, Ok(health.summary())),
    }
}
