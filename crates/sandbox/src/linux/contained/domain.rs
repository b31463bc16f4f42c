//! The first process of a contained sandbox: enters a Landlock domain, serves jobs, and at the end empties it.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, Scope,
};
use nix::errno::Errno;
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::{Pid, getppid};
use serde::{Deserialize, Serialize};

use crate::linux::init;
use crate::{frame, system};

/// The first version that keeps signals within a domain.
const NEEDED: ABI = ABI::V6;
const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];
/// Node starts if this is missing, as it is under bubblewrap, but not if it is refused.
const OPENSSL_SETTINGS: &str = "/etc/ssl/openssl.cnf";

/// What a domain may touch, besides the system's programs.
#[derive(Serialize, Deserialize)]
pub(super) struct Reach {
    pub folder: PathBuf,
    pub shown: Vec<PathBuf>,
    pub hidden: Vec<PathBuf>,
    pub network: bool,
    pub file_bytes: u64,
}

pub(crate) fn serve(mut control: UnixStream) -> io::Result<()> {
    let reach: Reach = frame::read(&mut control)?;
    let without = |error| io::Error::other(format!("Landlock cannot confine it: {error}"));
    let rules = rules(&reach).map_err(without)?;
    // Each job enters the same rules once more, which puts this process out of its reach too.
    let again: Option<OwnedFd> = rules.try_clone()?.into();
    rules.restrict_self().map_err(|error| without(error.into()))?;
    // What follows signals every process that it can, so that must be the domain alone.
    if again.is_none() || kill(getppid(), None) != Err(Errno::EPERM) {
        return Err(io::Error::other("Landlock does not keep signals within the sandbox"));
    }
    nix::sys::prctl::set_child_subreaper(true)?;
    setrlimit(Resource::RLIMIT_FSIZE, reach.file_bytes, reach.file_bytes)?;
    super::calls::restrict(reach.network)?;

    // A copy of the socket stays open here, so that the host waits for what follows.
    let served = init::serve(control.try_clone()?, again);
    loop {
        let _ = kill(Pid::from_raw(-1), Signal::SIGKILL);
        if waitpid(None, Some(WaitPidFlag::__WALL)) == Err(Errno::ECHILD) {
            break;
        }
    }
    // The host removes the folder too, unless it was killed.
    let _ = std::fs::remove_dir_all(&reach.folder);
    served
}

fn rules(reach: &Reach) -> Result<RulesetCreated, Box<dyn std::error::Error>> {
    let all = AccessFs::from_all(NEEDED);
    let read = AccessFs::from_read(NEEDED);
    let for_files = AccessFs::from_file(NEEDED);
    let mut rules = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(all)?
        .scope(Scope::from_all(NEEDED))?
        .create()?;
    let mut granted = vec![(reach.folder.clone(), all)];
    granted.extend(DEVICES.map(|device| (device.into(), AccessFs::ReadFile | AccessFs::WriteFile)));
    // Landlock itself refuses the memory, environment and descriptors of any process outside the domain.
    granted.push(("/proc".into(), AccessFs::ReadFile | AccessFs::ReadDir | AccessFs::WriteFile));
    let settings = system::settings(reach.network).into_iter().chain([OPENSSL_SETTINGS.into()]);
    let shown = system::FOLDERS.iter().map(PathBuf::from).chain(settings).chain(reach.shown.clone());
    let mut open: Vec<PathBuf> = shown.filter_map(|path| path.canonicalize().ok()).collect();
    // A rule belongs to a file, under whichever name.
    let identity = |path: &Path| path.metadata().ok().map(|about| (about.dev(), about.ino()));
    let hidden: Vec<_> = reach.hidden.iter().map(|path| identity(path)).collect();
    while let Some(path) = open.pop() {
        if path.is_symlink() || hidden.contains(&identity(&path)) {
            continue;
        }
        // Rules only grant, so a folder with something hidden in it is granted entry by entry.
        if reach.hidden.iter().any(|hidden| hidden.starts_with(&path)) {
            open.extend(path.read_dir()?.flatten().map(|entry| entry.path()));
            granted.push((path, AccessFs::ReadDir.into()));
        } else {
            granted.push((path, read));
        }
    }
    for (path, access) in granted {
        if let Ok(handle) = PathFd::new(&path) {
            rules =
                rules.add_rule(PathBeneath::new(handle, if path.is_dir() { access } else { access & for_files }))?;
        }
    }
    Ok(rules)
}
