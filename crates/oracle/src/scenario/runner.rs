//! The process, inside a sandbox, that takes one side's program through the steps that the host sends.
#![allow(unsafe_code)]

use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use nix::sys::resource::{Resource, setrlimit};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::Pid;
use sandbox::frame;

use super::file::{Screen, Setting, Step};
use super::frame::Frame;
use super::processes;
use super::terminal::Terminal;
use super::window::Window;
use super::wire::{IN_VAIN, Left, Pace, Request, Seen};
use crate::program::code::{Code, Events};
use crate::program::files::Files;
use crate::program::invocation::End;
use crate::program::meddler::Meddling;
use crate::program::runner::{Launcher, OUTPUT_BYTES};
use crate::program::tracer::{self, Tracer};
use crate::program::world::Drawn;

const POLL: Duration = Duration::from_millis(3);
const LONGEST_SETTLING: Duration = Duration::from_secs(60);
/// A program that wakes on a timer is never quiet. It has settled once it has slept for this many quiet times.
const RESTLESS: u32 = 8;

/// A terminal or a display.
pub(super) trait Stage {
    fn act(&mut self, step: &Step) -> io::Result<()>;
    fn shows(&mut self, text: &str) -> io::Result<bool>;
    fn frame(&mut self, ended: bool) -> io::Result<Frame>;

    /// Takes in some of what the program has written, if there is any.
    fn listen(&mut self) -> io::Result<bool> {
        Ok(false)
    }

    /// What the program asked for that the stage cannot show.
    fn unknown(&self) -> Vec<String> {
        Vec::new()
    }
}

pub(crate) fn serve() -> io::Result<()> {
    let mut input = io::stdin().lock();
    let mut output = io::BufWriter::new(io::stdout().lock());
    let (launcher, mut code) = Launcher::greet(&mut input, &mut output)?;
    // What a program leaves running stays a descendant, to be waited for and ended.
    nix::sys::prctl::set_child_subreaper(true)?;
    while let Ok(request) = frame::read(&mut input) {
        let Request::Begin { setting, trace, fault } = request else {
            frame::write(&mut output, &code.as_ref().map(Code::reached).unwrap_or_default())?;
            continue;
        };
        let mut events = Events::new();
        let meddling = code.as_ref().and_then(|code| match &fault {
            Some(fault) => code.patch(fault),
            None => trace.then_some(Meddling::Watch(code, &mut events)),
        });
        let files = Files::lay_out(&setting.invocation)?;
        let Stopped { keep, unknown, drawn } = play(&launcher, &setting, meddling, &files, &mut input, &mut output)?;
        while waitpid(None, Some(WaitPidFlag::__WALL)).is_ok() {
            processes::kill_descendants();
        }
        // How it ended is in its screens.
        let ran = files.collect(End::Status(0))?;
        let news = code.as_mut().filter(|_| keep).map(|code| code.absorb(&events).0).unwrap_or_default();
        frame::write(&mut output, &Left { ran, drawn, news, unknown })?;
    }
    Ok(())
}

struct Stopped {
    /// Whether what tracing saw counts.
    keep: bool,
    unknown: Vec<String>,
    drawn: Drawn,
}

/// Serves one run, up to its [`Request::Stop`].
fn play(
    launcher: &Launcher,
    setting: &Setting,
    meddling: Option<Meddling<'_>>,
    files: &Files<'_>,
    input: &mut impl Read,
    output: &mut impl Write,
) -> io::Result<Stopped> {
    let mut command = launcher.command(&setting.invocation, files);
    let prepare = move || {
        nix::unistd::setsid()?;
        Ok(setrlimit(Resource::RLIMIT_FSIZE, OUTPUT_BYTES, OUTPUT_BYTES)?)
    };
    // SAFETY: the closure makes system calls only, and allocates nothing.
    unsafe { command.pre_exec(prepare) };
    let mut stage: Box<dyn Stage> = match setting.screen {
        Screen::Terminal => Box::new(Terminal::open(setting.size, &mut command)?),
        Screen::Window => {
            command.stdout(files.stdout.try_clone()?).stderr(files.stderr.try_clone()?);
            Box::new(Window::open(setting.size, &mut command)?)
        }
    };
    command.env("LC_ALL", "C.UTF-8").envs(&setting.env);
    if launcher.is_traced {
        tracer::ask_to_be_traced(&mut command);
    }
    let end = OnceLock::new();
    std::thread::scope(|scope| {
        // Only the thread that starts a program can trace it.
        let tracing = scope.spawn(|| {
            let child = command.spawn().map_err(|error| end.set(Err(error))).ok()?;
            let mut tracer = Tracer::new(Pid::from_raw(child.id() as i32), setting.invocation.world, meddling);
            let _ = end.set(tracer.follow());
            tracer.linger();
            Some(tracer.drawn())
        });
        let mut converse = || loop {
            match frame::read(input)? {
                Request::Act { step, pace, look } => {
                    frame::write(output, &act(&mut *stage, step.as_ref(), pace, look, &end)?)?
                }
                Request::Stop { keep } => return Ok(keep),
                _ => return Err(io::Error::other("a request came out of turn")),
            }
        };
        let keep = converse();
        processes::kill_descendants();
        while !tracing.is_finished() {
            std::thread::sleep(POLL);
            processes::kill_descendants();
        }
        let drawn = tracing.join().ok().flatten().unwrap_or_default();
        Ok(Stopped { keep: keep?, unknown: stage.unknown(), drawn })
    })
}

fn act(
    stage: &mut dyn Stage,
    step: Option<&Step>,
    pace: Pace,
    look: bool,
    end: &OnceLock<io::Result<End>>,
) -> io::Result<Seen> {
    step.map(|step| stage.act(step)).transpose()?;
    let started = Instant::now();
    let mut waited = Duration::ZERO;
    let mut in_vain = None;
    loop {
        waited += settle(stage, pace)?;
        match step {
            Some(Step::Pause(ms)) if started.elapsed() < Duration::from_millis(*ms) => continue,
            Some(Step::Wait(text)) if !stage.shows(text)? => {
                // What a program that has ended left running may yet show it, but not for long.
                let patience = if end.get().is_some() { pace.patience.min(1000) } else { pace.patience };
                if waited < Duration::from_millis(patience) && started.elapsed() < LONGEST_SETTLING {
                    continue;
                }
                in_vain = Some((IN_VAIN.to_owned(), text.clone()));
            }
            _ => {}
        }
        break;
    }
    let program = match end.get() {
        None => "running".to_owned(),
        Some(Ok(End::Status(status))) => format!("exited with {status}"),
        Some(Ok(End::Signal(signal))) => format!("ended by {}", crate::signals::name(*signal)),
        Some(Ok(End::Hung)) => "hung".into(),
        Some(Err(error)) => return Err(io::Error::other(error.to_string())),
    };
    let ended = program != "running";
    let mut frame = if look { stage.frame(ended)? } else { Frame::default() };
    frame.facts.extend(in_vain.into_iter().chain([("program".into(), program)]));
    Ok(Seen { frame, waited_ms: waited.as_millis() as u64, ended })
}

/// Waits until the program has nothing more to do. Gives the time for which it slept or ran.
fn settle(stage: &mut dyn Stage, pace: Pace) -> io::Result<Duration> {
    let started = Instant::now();
    let first = processes::activity();
    let quiet = Duration::from_millis(pace.quiet);
    let mut before = first;
    let mut slept = Duration::ZERO;
    let mut still = Duration::ZERO;
    loop {
        let heard = stage.listen()?;
        if !heard {
            std::thread::sleep(POLL);
        }
        let now = processes::activity();
        let rested = if heard || now.awake { Duration::ZERO } else { POLL };
        slept += rested;
        still = if rested.is_zero() || now.switches != before.switches { Duration::ZERO } else { still + POLL };
        let ran = now.processor_ms.saturating_sub(first.processor_ms);
        if still >= quiet || slept >= quiet * RESTLESS || ran >= pace.busy || started.elapsed() > LONGEST_SETTLING {
            return Ok(slept + Duration::from_millis(ran));
        }
        before = now;
    }
}
