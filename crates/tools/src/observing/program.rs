//! Runs a program or a script in a sandbox, under strace, and a script under Node's inspector too.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use miette::{Result, miette};
use sandbox::{Command, EntryKind, Exit, Sandbox, Spec};
use target::App;
use target::formats::{Format, Topic};

use super::arguments::Arguments;
use super::recording::Recording;
use super::{DevTools, Input, Observation, trace};
use crate::Context;
use project::within;

const DEFAULT_TIME: Duration = Duration::from_secs(10);
/// For Node to start listening, and for output to arrive after the exit.
const GRACE: [Duration; 2] = [Duration::from_secs(60), Duration::from_secs(1)];
const KEPT_BYTES: usize = 16 << 20;
const TRACE: &str = "/tmp/.reprove-trace";
const INSPECT: &str = "--inspect-brk=127.0.0.1:0";
/// How the lines start that Node's inspector writes to stderr.
const INSPECTOR_LINES: [&str; 5] = [
    "Debugger listening on ",
    "For help, see: ",
    "Debugger attached.",
    "Waiting for the debugger",
    "Debugger ending on ",
];

/// One of a process's streams, as it arrives.
struct Stream(Arc<Mutex<Vec<u8>>>, JoinHandle<()>);

impl Stream {
    fn of(mut from: Box<dyn Read + Send>) -> Self {
        let kept = Arc::new(Mutex::new(Vec::new()));
        let into = kept.clone();
        let mut chunk = vec![0; 64 << 10];
        let reader = std::thread::spawn(move || {
            while let Ok(count @ 1..) = from.read(&mut chunk) {
                let mut kept = into.lock().unwrap_or_else(PoisonError::into_inner);
                let room = KEPT_BYTES - kept.len();
                kept.extend_from_slice(&chunk[..count.min(room)]);
            }
        });
        Self(kept, reader)
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.0.lock().unwrap_or_else(PoisonError::into_inner)).into_owned()
    }
}

/// Whether `is_over` came true in time.
fn wait(context: &Context, deadline: Instant, is_over: impl Fn() -> bool) -> Result<bool> {
    while !is_over() && Instant::now() < deadline {
        context.cancel.check()?;
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(is_over())
}

/// Puts the target in the sandbox. Gives the path to run, its format, and the app that it is part of.
fn install(context: &Context, sandbox: &Sandbox, name: &str) -> Result<(String, Format, Option<Arc<App>>)> {
    let (outer, inner) = context.split(name)?;
    let file = context.targets.file_of(&within(outer.clone(), inner))?;
    let format = file.as_deref().map_or(Format::Folder, target::format_of);
    let app = context.open_app(name)?;
    if let Some(app) = app.as_ref().filter(|_| format.is_archive() && format != Format::Jar || format == Format::Folder)
    {
        let starts = app.summary()?.facts.get(&Topic::StartAt).into_iter().flatten();
        let is_main = |fact: &&target::formats::Fact| {
            fact.detail("from").is_some_and(|from| from.contains("package.json")) && !fact.name.contains('!')
        };
        let main = starts.into_iter().find(is_main).ok_or_else(|| {
            miette!(
                code = "bad_input",
                help = format!("name the member to run, as {name}!MEMBER"),
                "{name} has no main script"
            )
        })?;
        app.unpack(sandbox)?;
        return Ok((main.name.clone(), Format::JavaScript, Some(app.clone())));
    }
    if ![Format::JavaScript, Format::Native, Format::Data, Format::Jar, Format::Dotnet].contains(&format) {
        let help = match format {
            Format::Html => "open it in a browser with --remote-debugging-port, and give `endpoint`",
            _ => "observe the program or the script that loads it",
        };
        return Err(miette!(
            code = "bad_input",
            help = help,
            "observe runs programs, jars, .NET programs and Node scripts, and {name} is {format}"
        ));
    }
    let path = context.target(name)?;
    let is_script = format == Format::JavaScript;
    if inner.is_empty() {
        // One program can have many names, and act by the one that it is given.
        let own = if is_script { &outer.name } else { name.rsplit('/').next().unwrap_or(name) };
        sandbox.put_copy(own, &path)?;
        return Ok((own.to_owned(), format, app));
    }
    let (container, member) = inner.rsplit_once('!').unwrap_or(("", inner));
    let container = context.targets.app(within(outer, container))?;
    container.unpack(sandbox)?;
    sandbox.put_copy(member, &path)?;
    Ok((member.to_owned(), format, Some(container)))
}

pub(super) fn observe(context: &Context, input: &Input, name: &str, mut seen: Observation) -> Result<Observation> {
    let time = super::duration(input.seconds)?.unwrap_or(DEFAULT_TIME);
    let sandbox = context.sandboxes.open(Spec::default())?;
    let (path, format, app) = install(context, &sandbox, name)?;
    let is_script = format == Format::JavaScript;
    let arguments = Arguments::wanted(input, app.as_deref())?;
    if input.minus.is_some() && !is_script {
        return Err(miette!(code = "usage", help = "leave it out", "--minus is for JavaScript, which {name} is not"));
    }
    let before: BTreeMap<_, _> = sandbox.list(".")?.into_iter().map(|entry| (entry.path, entry.size)).collect();
    let is_inspected = is_script && sandbox.has_loopback();
    if is_script && !is_inspected {
        seen.limitations.push("This sandbox has no sockets, so the functions that ran are not known.".into());
    }
    let runtime: &[&str] = match format {
        Format::JavaScript if is_inspected => &["node", INSPECT],
        Format::JavaScript => &["node"],
        Format::Jar => &["java", "-jar"],
        Format::Dotnet => &["mono"],
        _ => &[],
    };
    if let Some(program) = runtime.first()
        && !sandbox.run(&Command::new("sh").args(["-c", "command -v \"$0\"", *program]), &[])?.success()
    {
        let help = format!("install {program} as a system package, or in the sandbox's image");
        return Err(miette!(code = "not_runnable", help = help, "{name} needs {program}, which the sandbox lacks"));
    }
    let mut line: Vec<_> = runtime.iter().map(|word| word.to_string()).collect();
    line.extend([format!("./{path}")].into_iter().chain(input.args.iter().cloned()));
    let probe = sandbox.run(&Command::new("strace").args(["-o", "/dev/null", "true"]), &[]);
    let is_traced = probe.is_ok_and(|output| output.success());
    if is_traced {
        line.splice(..0, trace::command(TRACE));
    } else {
        seen.limitations.push(
            "strace is missing or cannot work in this sandbox, so only new files are listed, and no children.".into(),
        );
    }
    let sandbox::Process { mut stdin, stdout, stderr, handle } =
        sandbox.spawn(&Command::new(&line[0]).args(&line[1..]))?;
    let stdout = Stream::of(stdout);
    let stderr = Stream::of(stderr);
    let given = input.stdin.clone().unwrap_or_default();
    std::thread::spawn(move || stdin.write_all(given.as_bytes()));
    let waiter = handle.clone();
    let exit = std::thread::spawn(move || waiter.wait());
    let mut deadline = Instant::now() + time;
    if is_inspected {
        let url = || Some(stderr.text().split_once(INSPECTOR_LINES[0])?.1.split_once('\n')?.0.to_owned());
        wait(context, Instant::now() + GRACE[0], || url().is_some() || stderr.1.is_finished())?;
        let url = url().ok_or_else(|| {
            miette!(code = "no_node", help = "install Node.js", "Node did not start: {:.400}", stderr.text())
        })?;
        let mut recording = Recording::start(DevTools::connect_inside(&sandbox, &url, &context.cancel)?, arguments)?;
        recording.begin()?;
        deadline = Instant::now() + time;
        let ran = recording.watch(time, || false).and_then(|()| recording.finish()).or_else(|error| {
            seen.limitations.push(format!("The functions that ran are not known: {error}."));
            context.cancel.check().map(|()| Vec::new())
        })?;
        deadline = if recording.has_ended { Instant::now() + GRACE[0] } else { deadline };
        // Its console is its output.
        recording.console.clear();
        seen.add_recording(context, input, app.as_deref(), recording, ran)?;
    }
    let timed_out = !wait(context, deadline, || exit.is_finished())?;
    handle.kill();
    wait(context, Instant::now() + GRACE[1], || stdout.1.is_finished() && stderr.1.is_finished())?;
    let exit = exit.join().ok().filter(|_| !timed_out);
    seen.limitations.extend(timed_out.then(|| format!("It was stopped after {} s.", time.as_secs_f64())));
    let is_inspector = |line: &&str| is_inspected && INSPECTOR_LINES.iter().any(|start| line.starts_with(start));
    let complaints: String = stderr.text().split_inclusive('\n').filter(|line| !is_inspector(line)).collect();
    let traced = if is_traced { sandbox.get(TRACE, 256 << 20) } else { Ok(Vec::new()) };
    seen.limitations.extend(traced.as_ref().err().map(|error| format!("Its trace is lost: {error}.")));
    let mut trace =
        trace::Trace::parse(&String::from_utf8_lossy(&traced.unwrap_or_default()), |text| sandbox.restate(text));
    if is_traced && trace.failed_to_start {
        let help = "observe runs programs for this machine's system and processor, and Node scripts";
        return Err(miette!(code = "not_runnable", help = help, "{name} did not start: {:.400}", complaints.trim()));
    }
    for entry in sandbox.list(".").unwrap_or_default().into_iter().filter(|entry| entry.kind == EntryKind::File) {
        trace.left(&entry.path, entry.size, before.get(&entry.path) != Some(&entry.size));
    }
    let code = |exit| if let Exit::Code(code) = exit { Some(code) } else { None };
    let signal = |exit| if let Exit::Signal(signal) = exit { Some(signal) } else { None };
    let run = super::Run {
        exit: exit.and_then(code),
        signal: exit.and_then(signal),
        timed_out,
        stdout: sandbox.restate(&stdout.text()),
        stderr: sandbox.restate(&complaints),
    };
    seen.add_run(input, run, trace);
    Ok(seen)
}
