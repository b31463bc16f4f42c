//! The process, inside a sandbox, that starts one side's program once for each case.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, SystemTime};

use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{Signal, killpg};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use regex::bytes::{NoExpand, Regex};
use sandbox::{frame, inside};

use super::code::{Code, Events};
use super::invocation::{End, Invocation, Ran, Written};
use super::tracer::{self, Meddling};
use super::wire::{Answer, LIBRARIES, Request, Start};
use crate::function::wire::Fault;

/// Everything below the first is compared. The working folder is deeper, so that `..` is too.
const WATCHED: &str = "/work/run";
const WORKING: &str = "/work/run/in/here";
const STDIN: &str = "/work/stdin";
const STDOUT: &str = "/work/stdout";
/// A program that writes more than this to one file is stopped by SIGXFSZ.
pub(crate) const OUTPUT_BYTES: u64 = 32 << 20;

/// The same on both sides, whichever toolchain the rebuild's sandbox has.
static PATH: LazyLock<String> =
    LazyLock::new(|| [vec!["/usr/local/bin:/usr/bin:/bin".to_owned()], sandbox::nix_programs()].concat().join(":"));

pub(crate) fn serve() -> io::Result<()> {
    let (mut input, mut output) = (io::stdin().lock(), io::BufWriter::new(io::stdout().lock()));
    let start = frame::read(&mut input).map(Start::inside)?;
    let (mut code, measure) = Code::traceable(&start)?;
    frame::write(&mut output, &measure)?;
    while let Ok(request) = frame::read(&mut input) {
        match request {
            Request::Survey => frame::write(&mut output, &code.as_ref().map(Code::reached).unwrap_or_default())?,
            Request::Run { cases, patience_ms, fault } => {
                for (case, trace) in &cases {
                    let answer = answer(&start, code.as_mut(), case, *trace, patience_ms, fault.as_ref());
                    frame::write(&mut output, &answer.map_err(|error| error.to_string()))?;
                }
            }
        }
    }
    Ok(())
}

fn answer(
    start: &Start,
    code: Option<&mut Code>,
    case: &Invocation,
    trace: bool,
    patience_ms: u64,
    fault: Option<&Fault>,
) -> io::Result<Answer> {
    let ran = run(start, case, patience_ms, code.as_deref().zip(fault).and_then(|(code, fault)| code.patch(fault)))?;
    let (mut news, mut constants, mut events) = (Vec::new(), Vec::new(), Events::new());
    if let Some(code) = code.filter(|_| trace && ran.end != End::Hung) {
        // A breakpoint that fell in data would change the run, and then what it saw does not count.
        let traced = run(start, case, patience_ms * 2, Some(Meddling::Watch(code, &mut events)))?;
        if traced.end == ran.end && traced.files.len() == ran.files.len() {
            (news, constants) = code.absorb(&events);
        }
    }
    Ok(Answer { ran, news, constants })
}

/// Lays out a case's files, and gives the command that runs it among them.
pub(crate) fn command(start: &Start, case: &Invocation) -> io::Result<Command> {
    let working = inside(WORKING);
    fs::create_dir_all(&working)?;
    for (name, bytes) in &case.files {
        let path = working.join(name);
        path.parent().map(fs::create_dir_all).transpose()?;
        let mut file = File::create(path)?;
        file.write_all(bytes)?;
        file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000_000))?;
    }
    let mut command = Command::new(&start.file);
    command.arg0(&start.words[0]).args(&start.words[1..]).args(case.args.iter().map(|arg| OsStr::from_bytes(arg)));
    command.env_clear().envs([("LC_ALL", "C"), ("TZ", "UTC"), ("PATH", PATH.as_str())]);
    // In a container the system's file is there and may not be read, and then Node does not start.
    command.envs((start.file == "node").then_some(("OPENSSL_CONF", "/dev/null")));
    command.env("HOME", &working).current_dir(working);
    command.envs((!start.libraries.is_empty()).then(|| ("LD_LIBRARY_PATH", inside(LIBRARIES))));
    Ok(command)
}

/// What a case's run changed. Its files are cleared away.
pub(crate) fn written(case: &Invocation) -> io::Result<BTreeMap<String, Written>> {
    let mut files = case.files.keys().map(|name| (name.clone(), Written::Removed)).collect();
    collect(&inside(WATCHED), case, &mut files).map(|()| files)
}

fn run(start: &Start, case: &Invocation, patience_ms: u64, meddling: Option<Meddling<'_>>) -> io::Result<Ran> {
    let (mut command, stdout) = (command(start, case)?, fresh_stdout()?);
    command.process_group(0).stdin(stdin(&case.stdin)?).stdout(stdout.try_clone()?).stderr(Stdio::null());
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

    let files = written(case)?;
    Ok(match end? {
        // How far it got is chance.
        end if late || end == End::Signal(libc::SIGPROF) => {
            Ran { end: End::Hung, stdout: Vec::new(), files: BTreeMap::new(), when: None }
        }
        end => Ran { end, stdout: read_whole(&stdout)?, files, when: None },
    })
}

/// It is read back through this handle, since a program may change its mode, or remove it.
pub(crate) fn fresh_stdout() -> io::Result<File> {
    let file = File::options().read(true).write(true).create_new(true).open(inside(STDOUT))?;
    fs::remove_file(inside(STDOUT)).map(|()| file)
}

pub(crate) fn read_whole(mut file: &File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind().and_then(|()| file.read_to_end(&mut bytes)).map(|_| restated(bytes))
}

/// In a container each side's folder has a name of its own, which is no difference between two programs that print it.
fn restated(bytes: Vec<u8>) -> Vec<u8> {
    static REAL: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let real = inside(sandbox::WORK).to_string_lossy().into_owned();
        Regex::new(&regex::escape(&real)).ok().filter(|_| real != sandbox::WORK)
    });
    match &*REAL {
        Some(real) => real.replace_all(&bytes, NoExpand(sandbox::WORK.as_bytes())).into_owned(),
        None => bytes,
    }
}

/// Two names that are not UTF-8 must stay apart.
fn shown(path: &Path) -> String {
    let bytes = restated(path.as_os_str().as_bytes().to_vec());
    String::from_utf8(bytes).unwrap_or_else(|odd| odd.as_bytes().escape_ascii().to_string())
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

/// Notes what changed below a folder, and empties it for the next case.
fn collect(folder: &Path, case: &Invocation, files: &mut BTreeMap<String, Written>) -> io::Result<()> {
    if fs::set_permissions(folder, fs::Permissions::from_mode(0o755)).is_err() {
        return Ok(());
    }
    let working = inside(WORKING);
    for entry in fs::read_dir(folder)? {
        let (kind, path) = entry.and_then(|entry| Ok((entry.file_type()?, entry.path())))?;
        let name = shown(path.strip_prefix(&working).unwrap_or(&path));
        let written = if kind.is_dir() {
            collect(&path, case, files)?;
            let given = working.starts_with(&path) || case.files.keys().any(|file| Path::new(file).starts_with(&name));
            fs::remove_dir(&path)?;
            (!given).then_some(Written::Folder)
        } else {
            let mut bytes = Vec::new();
            if kind.is_file() {
                fs::set_permissions(&path, fs::Permissions::from_mode(0o644))?;
                File::open(&path)?.read_to_end(&mut bytes)?;
            }
            let link = fs::read_link(&path).map(|to| Written::Link(shown(&to)));
            fs::remove_file(&path)?;
            link.ok().or((case.files.get(&name) != Some(&bytes)).then(|| Written::File(restated(bytes))))
        };
        files.remove(&name);
        files.extend(written.map(|written| (name, written)));
    }
    Ok(())
}
