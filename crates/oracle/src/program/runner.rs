//! The process, inside a sandbox, that starts one side's program once for each case.
#![allow(unsafe_code)]

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use sandbox::{frame, inside};

use super::code::{Code, Events};
use super::files::Files;
use super::invocation::{End, Invocation, Ran};
use super::meddler::Meddling;
use super::runtime::under_runtime;
use super::tracer::{self, Tracer};
use super::wire::{Answer, LIBRARIES, Measure, Request, Start};
use super::world::Drawn;
use crate::function::wire::Fault;

const STDIN: &str = "/work/stdin";
/// A program that writes more than this to one file is stopped by SIGXFSZ.
pub(crate) const OUTPUT_BYTES: u64 = 32 << 20;

/// The same on both sides, whichever toolchain the rebuild's sandbox has.
pub(super) static PATH: LazyLock<String> =
    LazyLock::new(|| [vec!["/usr/local/bin:/usr/bin:/bin".to_owned()], sandbox::nix_programs()].concat().join(":"));

/// What a runner starts, and how.
pub(crate) struct Launcher {
    start: Start,
    pub is_traced: bool,
}

pub(crate) fn serve() -> io::Result<()> {
    let mut input = io::stdin().lock();
    let mut output = io::BufWriter::new(io::stdout().lock());
    let (launcher, mut code) = Launcher::greet(&mut input, &mut output)?;
    while let Ok(request) = frame::read(&mut input) {
        match request {
            Request::Survey => frame::write(&mut output, &code.as_ref().map(Code::reached).unwrap_or_default())?,
            Request::Run { cases, patience_ms, fault } => {
                for (case, trace) in &cases {
                    let answer = launcher.answer(code.as_mut(), case, *trace, patience_ms, fault.as_ref());
                    frame::write(&mut output, &answer.map_err(|error| error.to_string()))?;
                }
            }
        }
    }
    Ok(())
}

impl Launcher {
    /// Answers the host's first message. Gives the code to measure too, if there is any.
    pub(crate) fn greet(input: &mut impl Read, output: &mut impl Write) -> io::Result<(Self, Option<Code>)> {
        let start = under_runtime(frame::read(input).map(Start::inside)?)?;
        let (code, measure) = Code::traceable(&start)?;
        frame::write(output, &measure)?;
        Ok((Self { start, is_traced: !matches!(measure, Measure::NoPtrace(_)) }, code))
    }

    fn answer(
        &self,
        code: Option<&mut Code>,
        case: &Invocation,
        trace: bool,
        patience_ms: u64,
        fault: Option<&Fault>,
    ) -> io::Result<Answer> {
        let patch = code.as_deref().zip(fault).and_then(|(code, fault)| code.patch(fault));
        let (ran, drawn) = self.run(case, patience_ms, patch)?;
        let mut answer = Answer { ran, drawn, news: Vec::new(), constants: Vec::new() };
        if let Some(code) = code
            && trace
            && answer.ran.end != End::Hung
        {
            // A breakpoint that fell in data would change the run, and then what it saw does not count.
            let mut events = Events::new();
            let (traced, _) = self.run(case, patience_ms * 2, Some(Meddling::Watch(code, &mut events)))?;
            if traced.end == answer.ran.end && traced.files.len() == answer.ran.files.len() {
                (answer.news, answer.constants) = code.absorb(&events);
            }
        }
        Ok(answer)
    }

    /// The command that runs a case among its files.
    pub(crate) fn command(&self, case: &Invocation, files: &Files<'_>) -> Command {
        let start = &self.start;
        let mut command = Command::new(&start.file);
        command.arg0(&start.words[0]).args(&start.words[1..]).args(case.args.iter().map(|arg| OsStr::from_bytes(arg)));
        command.env_clear().envs([("LC_ALL", "C"), ("TZ", "UTC"), ("PATH", PATH.as_str())]);
        // In a container the system's file is there and may not be read, and then Node does not start.
        command.envs((start.file == "node").then_some(("OPENSSL_CONF", "/dev/null")));
        command.env("HOME", &files.working).current_dir(&files.working);
        command.envs((!start.libraries.is_empty()).then(|| ("LD_LIBRARY_PATH", inside(LIBRARIES))));
        command
    }

    fn run(&self, case: &Invocation, patience_ms: u64, meddling: Option<Meddling<'_>>) -> io::Result<(Ran, Drawn)> {
        let files = Files::lay_out(case)?;
        let mut command = self.command(case, &files);
        command.process_group(0).stdin(stdin(&case.stdin)?);
        command.stdout(files.stdout.try_clone()?).stderr(files.stderr.try_clone()?);
        let prepare = move || {
            setrlimit(Resource::RLIMIT_FSIZE, OUTPUT_BYTES, OUTPUT_BYTES)?;
            // By processor time, so that a busy machine does not turn a slow run into a hang.
            let time = |ms: u64| libc::timeval { tv_sec: (ms / 1000) as i64, tv_usec: (ms % 1000 * 1000) as i64 };
            let timer = libc::itimerval { it_interval: time(0), it_value: time(patience_ms) };
            // SAFETY: a plain system call on an initialised structure.
            unsafe { libc::setitimer(libc::ITIMER_PROF, &timer, std::ptr::null_mut()) };
            Ok(())
        };
        // SAFETY: the closure makes system calls only, and allocates nothing.
        unsafe { command.pre_exec(prepare) };
        if self.is_traced {
            tracer::ask_to_be_traced(&mut command);
        }
        let pid = Pid::from_raw(command.spawn()?.id() as i32);
        let (finished, watch) = mpsc::channel::<()>();
        let watchdog = std::thread::spawn(move || {
            let longest = Duration::from_millis(patience_ms * 2 + 2000);
            let late = watch.recv_timeout(longest) == Err(RecvTimeoutError::Timeout);
            let _ = killpg(pid, Signal::SIGKILL);
            late
        });
        let mut tracer = Tracer::new(pid, case.world, meddling);
        let end = tracer.follow();
        drop(finished);
        let late = watchdog.join().unwrap_or(false);
        tracer.end_the_rest();

        let ran = files.collect(*end.as_ref().unwrap_or(&End::Hung))?;
        // How far it got is chance.
        let is_hung = end? == End::Signal(libc::SIGPROF) || late;
        Ok((if is_hung { Ran::silent(End::Hung) } else { ran }, tracer.drawn()))
    }
}

/// A pipe that already holds all of it; or, for more than a pipe can hold, a file.
fn stdin(bytes: &[u8]) -> io::Result<Stdio> {
    let (reader, mut writer) = io::pipe()?;
    if fcntl(&writer, FcntlArg::F_SETPIPE_SZ(bytes.len().max(1) as i32)).is_ok() {
        writer.write_all(bytes)?;
        return Ok(reader.into());
    }
    fs::write(inside(STDIN), bytes)?;
    Ok(File::open(inside(STDIN))?.into())
}
