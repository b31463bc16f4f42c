//! bubblewrap's command line, and giving up root before it starts.
#![allow(unsafe_code)]

use std::ffi::{CString, OsString};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use nix::fcntl::{FcntlArg, FdFlag, OFlag, fcntl, open};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::sys::stat::Mode;
use nix::unistd::{Gid, Uid, geteuid, mkdir, setgid, setgroups, setuid};

use super::apparmor;
use crate::wire::PROGRAM;
use crate::{Spec, WORK, system};

const NOBODY: u32 = 65534;
/// Exists on every system, and is needed by nothing once the mounts are staged on it.
const STAGE: &str = "/sys";

pub(super) fn launch(program: &Path, spec: &Spec, control: UnixStream) -> io::Result<Child> {
    let mut args: Vec<OsString> = Vec::new();
    let mut add = |words: &[&str]| args.extend(words.iter().map(OsString::from));
    add(&["--unshare-all", "--unshare-user", "--disable-userns", "--uid", "0", "--gid", "0", "--cap-drop", "ALL"]);
    add(&["--as-pid-1", "--new-session", "--clearenv", "--hostname", "sandbox", "--proc", "/proc", "--dev", "/dev"]);
    for folder in system::FOLDERS {
        match std::fs::read_link(folder) {
            Ok(to) => add(&["--symlink", &to.to_string_lossy(), folder]),
            Err(_) => add(&["--ro-bind-try", folder, folder]),
        }
    }
    for path in system::settings(spec.network) {
        let path = path.to_string_lossy();
        add(&["--ro-bind-try", &path, &path]);
    }
    if spec.network {
        add(&["--share-net"]);
    }
    for folder in [WORK, "/tmp", "/dev/shm"] {
        add(&["--size", &spec.limits.scratch_bytes.to_string(), "--tmpfs", folder]);
    }
    let mut masks = Vec::new();
    for path in spec.hidden.iter().filter_map(|path| std::fs::canonicalize(path).ok()) {
        if system::is_system(&path) {
            let empty = File::open("/dev/null")?;
            add(&["--perms", "0555", "--ro-bind-data", &empty.as_raw_fd().to_string(), &path.to_string_lossy()]);
            masks.push(empty);
        }
    }

    let root = geteuid().is_root();
    let mut staged = Vec::new();
    let toolchains = spec.toolchains.iter().map(|toolchain| (toolchain.folder.as_path(), toolchain.place()));
    for (index, (source, place)) in toolchains.chain([(program, PROGRAM.to_owned())]).enumerate() {
        let mut source = source.to_owned();
        if root {
            let stage = PathBuf::from(format!("{STAGE}/{index}"));
            staged.push(Staged { folder: source.is_dir(), source: c_path(&source)?, stage: c_path(&stage)? });
            source = stage;
        }
        args.extend(["--ro-bind".into(), source.into(), place.into()]);
    }

    let mut command = Command::new(find_bwrap()?);
    command.args(args).args(["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", WORK]);
    command.args([PROGRAM, "__worker", "sandbox", "init"]).env_clear().current_dir("/");
    // Its own group, so that Ctrl-C reaches reprove alone, which then ends things in order.
    command.stdin(OwnedFd::from(control)).stdout(Stdio::null()).stderr(Stdio::piped()).process_group(0);
    let prepare = move || {
        for mask in &masks {
            fcntl(mask, FcntlArg::F_SETFD(FdFlag::empty()))?;
        }
        if root { give_up_root(&staged) } else { Ok(()) }
    };
    // SAFETY: the closure makes system calls only, on strings made beforehand.
    unsafe { command.pre_exec(prepare) };
    command.spawn()
}

/// The launcher that AppArmor knows; or else on the user's `PATH`, which the emptied environment would no longer have.
fn find_bwrap() -> io::Result<PathBuf> {
    if apparmor::is_installed() {
        return Ok(apparmor::LAUNCHER.into());
    }
    let path = std::env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
    let mut found =
        std::env::split_paths(&path).filter(|folder| folder.is_absolute()).map(|folder| folder.join("bwrap"));
    found.find(|file| file.is_file()).ok_or(io::ErrorKind::NotFound.into())
}

struct Staged {
    source: CString,
    stage: CString,
    folder: bool,
}

fn c_path(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}

/// A sandbox started by root could write /proc/sys and would ignore the process limit. `nobody`
/// cannot reach into root's home, so what must be shown is first mounted, in a private
/// namespace, where it can.
fn give_up_root(staged: &[Staged]) -> io::Result<()> {
    const NONE: Option<&str> = None;
    unshare(CloneFlags::CLONE_NEWNS)?;
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_SLAVE, NONE)?;
    mount(Some("tmpfs"), STAGE, Some("tmpfs"), MsFlags::empty(), Some("mode=755"))?;
    for Staged { source, stage, folder } in staged {
        if *folder {
            mkdir(stage.as_c_str(), Mode::S_IRWXU)?;
        } else {
            open(stage.as_c_str(), OFlag::O_CREAT | OFlag::O_CLOEXEC, Mode::S_IRWXU)?;
        }
        mount(Some(source.as_c_str()), stage.as_c_str(), NONE, MsFlags::MS_BIND | MsFlags::MS_REC, NONE)?;
    }
    setgroups(&[])?;
    setgid(Gid::from_raw(NOBODY))?;
    Ok(setuid(Uid::from_raw(NOBODY))?)
}
