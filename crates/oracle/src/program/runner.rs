//! The process, inside a sandbox, that starts one side's program once for each case.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, SystemTime};

use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{Signal, killpg};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use sandbox::frame;

use super::invocation::{End, Invocation, Ran, Written};
use super::sites::Sites;
use super::tracer::{self, Meddling};
use super::wire::{Answer, Request, Start};
use crate::function::wire::Fault;

/// Everything below the first is compared. The working folder is deeper, so that `..` is too.
const WATCHED: &str = "/work/run";
const WORKING: &str = "/work/run/in/here";
const STDOUT: &str = "/work/stdout";
/// A program that writes more than this to one file is stopped by SIGXFSZ.
const OUTPUT_BYTES: u64 = 32 << 20;

pub(crate) fn serve() -> io::Result<()> {
    let (mut input, mut output) = (io::stdin().lock(), io::BufWriter::new(io::stdout().lock()));
    let start: Start = frame::read(&mut input)?;
    let mut sites = if start.own { Sites::read(&fs::read(&start.file)?) } else { None };
    frame::write(&mut output, &sites.is_some())?;
    while let Ok(request) = frame::read(&mut input) {
        match request {
            Request::Survey => frame::write(&mut output, &sites.as_ref().map(Sites::reached).unwrap_or_default())?,
            Request::Run { cases, patience_ms, fault } => {
                for (case, trace) in &cases {
                    let answer = answer(&start, sites.as_mut(), case, *trace, patience_ms, fault.as_ref());
                    frame::write(&mut output, &answer.map_err(|error| error.to_string()))?;
                }
            }
        }
    }
    Ok(())
}

fn answer(
    start: &Start,
    sites: Option<&mut Sites>,
    case: &Invocation,
    trace: bool,
    patience_ms: u64,
    fault: Option<&Fault>,
) -> io::Result<Answer> {
    let patch = sites.as_deref().zip(fault).and_then(|(sites, fault)| Some((sites, sites.patch(fault)?)));
    let ran =
        run(start, case, patience_ms, patch.as_ref().map(|(sites, (at, bytes))| Meddling::Patch(sites, *at, bytes)))?;
    let (mut news, mut constants, mut events) = (Vec::new(), Vec::new(), BTreeMap::new());
    if let Some(sites) = sites.filter(|_| trace && ran.end != End::Hung) {
        // A breakpoint that fell in data would change the run, and then what it saw does not count.
        let traced = run(start, case, patience_ms * 2, Some(Meddling::Watch(sites, &mut events)))?;
        if traced.end == ran.end && traced.files.len() == ran.files.len() {
            (news, constants) = sites.absorb(&events);
        }
    }
    Ok(Answer { ran, news, constants })
}

fn run(start: &Start, case: &Invocation, patience_ms: u64, meddling: Option<Meddling<'_>>) -> io::Result<Ran> {
    fs::create_dir_all(WORKING)?;
    for (name, bytes) in &case.files {
        let path = Path::new(WORKING).join(name);
        path.parent().map(fs::create_dir_all).transpose()?;
        let mut file = File::create(path)?;
        file.write_all(bytes)?;
        file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000_000))?;
    }
    let mut command = Command::new(&start.file);
    command.arg0(&start.words[0]).args(&start.words[1..]).args(case.args.iter().map(|arg| OsStr::from_bytes(arg)));
    command.env_clear().envs([
        ("LC_ALL", "C"),
        ("TZ", "UTC"),
        ("PATH", "/usr/local/bin:/usr/bin:/bin"),
        ("HOME", WORKING),
    ]);
    command
        .current_dir(WORKING)
        .process_group(0)
        .stdin(stdin(&case.stdin)?)
        .stdout(File::create(STDOUT)?)
        .stderr(Stdio::null());
    let traced = meddling.is_some();
    let prepare = move || {
        setrlimit(Resource::RLIMIT_FSIZE, OUTPUT_BYTES, OUTPUT_BYTES)?;
        // By processor time, so that a busy machine does not turn a slow run into a hang.
        let time = |ms: u64| libc::timeval { tv_sec: (ms / 1000) as i64, tv_usec: (ms % 1000 * 1000) as i64 };
        // SAFETY: a plain system call on an initialised structure.
        unsafe {
            libc::setitimer(
                libc::ITIMER_PROF,
                &libc::itimerval { it_interval: time(0), it_value: time(patience_ms) },
                std::ptr::null_mut(),
            )
        };
        if traced { nix::sys::ptrace::traceme().map_err(Into::into) } else { Ok(()) }
    };
    // SAFETY: the closure makes system calls only, and allocates nothing.
    let pid = Pid::from_raw(unsafe { command.pre_exec(prepare) }.spawn()?.id() as i32);
    let (finished, watch) = mpsc::channel::<()>();
    let watchdog = std::thread::spawn(move || {
        let late = watch.recv_timeout(Duration::from_millis(patience_ms * 2 + 2000)) == Err(RecvTimeoutError::Timeout);
        let _ = killpg(pid, Signal::SIGKILL);
        late
    });
    let end = tracer::follow(pid, meddling);
    drop(finished);
    let late = watchdog.join().unwrap_or(false);
    while !matches!(
        waitpid(None, Some(WaitPidFlag::WNOHANG | WaitPidFlag::__WALL)),
        Ok(WaitStatus::StillAlive) | Err(_)
    ) {}

    let mut files: BTreeMap<_, _> = case.files.keys().map(|name| (name.clone(), Written::Removed)).collect();
    collect(Path::new(WATCHED), case, &mut files)?;
    Ok(match end? {
        // How far it got is chance.
        end if late || end == End::Signal(libc::SIGPROF) => {
            Ran { end: End::Hung, stdout: Vec::new(), files: BTreeMap::new() }
        }
        end => Ran { end, stdout: fs::read(STDOUT)?, files },
    })
}

/// A pipe that already holds all of it; or, for more than a pipe can hold, a file.
fn stdin(bytes: &[u8]) -> io::Result<Stdio> {
    let (reader, mut writer) = io::pipe()?;
    if fcntl(&writer, FcntlArg::F_SETPIPE_SZ(bytes.len().max(1) as i32)).is_ok() {
        writer.write_all(bytes)?;
        return Ok(reader.into());
    }
    fs::write("/work/stdin", bytes)?;
    Ok(File::open("/work/stdin")?.into())
}

/// Notes what changed below a folder, and empties it for the next case.
fn collect(folder: &Path, case: &Invocation, files: &mut BTreeMap<String, Written>) -> io::Result<()> {
    if fs::set_permissions(folder, fs::Permissions::from_mode(0o755)).is_err() {
        return Ok(());
    }
    for entry in fs::read_dir(folder)? {
        let (kind, path) = entry.and_then(|entry| Ok((entry.file_type()?, entry.path())))?;
        let name = path.strip_prefix(WORKING).unwrap_or(&path).to_string_lossy().into_owned();
        let written = if kind.is_dir() {
            collect(&path, case, files)?;
            let given = Path::new(WORKING).starts_with(&path)
                || case.files.keys().any(|file| Path::new(file).starts_with(&name));
            fs::remove_dir(&path)?;
            (!given).then_some(Written::Folder)
        } else {
            let mut bytes = Vec::new();
            if kind.is_file() {
                fs::set_permissions(&path, fs::Permissions::from_mode(0o644))?;
                File::open(&path)?.read_to_end(&mut bytes)?;
            }
            let link = fs::read_link(&path).map(|to| Written::Link(to.to_string_lossy().into_owned()));
            fs::remove_file(&path)?;
            link.ok().or((case.files.get(&name) != Some(&bytes)).then_some(Written::File(bytes)))
        };
        files.remove(&name);
        files.extend(written.map(|written| (name, written)));
    }
    Ok(())
}
