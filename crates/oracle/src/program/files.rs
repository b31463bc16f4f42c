//! The files around a program: those that a case gives it, its two output streams, and what it leaves behind.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use nix::sys::stat::{Mode, umask};
use regex::bytes::{NoExpand, Regex};
use sandbox::inside;

use super::invocation::{End, Invocation, Ran, Written};

/// Everything below the first is compared. The working folder is deeper, so that `..` is too.
const WATCHED: &str = "/work/run";
const WORKING: &str = "/work/run/in/here";
const TEMPORARY: &str = "/tmp";
/// How the names start of what a Java runtime and an X server keep there for themselves.
const RUNTIMES_OWN: [&str; 3] = ["hsperfdata_", ".X11-unix", ".X0-lock"];
const STREAM: &str = "/work/stream";
const UMASK: u32 = 0o022;
const USUAL_FILE_MODE: u32 = 0o666 & !UMASK;
const USUAL_FOLDER_MODE: u32 = 0o777 & !UMASK;
const MODE_BITS: u32 = 0o7777;
const GIVEN_FILES_TIME: Duration = Duration::from_secs(1_000_000_000);

/// The surroundings of one run.
pub(crate) struct Files<'a> {
    given: &'a BTreeMap<String, Vec<u8>>,
    pub working: PathBuf,
    /// They are read back through these handles, since a program may change their mode.
    pub stdout: File,
    pub stderr: File,
}

fn nameless_file() -> io::Result<File> {
    let file = File::options().read(true).write(true).create_new(true).open(inside(STREAM))?;
    fs::remove_file(inside(STREAM)).map(|()| file)
}

fn read_whole(mut file: &File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind().and_then(|()| file.read_to_end(&mut bytes)).map(|_| restated(bytes))
}

/// In a container each side's folder has a name of its own, which is no difference between two programs that print it.
fn restated(bytes: Vec<u8>) -> Vec<u8> {
    static REAL: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let real = inside(sandbox::WORK).to_string_lossy().into_owned();
        if real == sandbox::WORK { None } else { Regex::new(&regex::escape(&real)).ok() }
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

impl<'a> Files<'a> {
    pub(crate) fn lay_out(case: &'a Invocation) -> io::Result<Self> {
        umask(Mode::from_bits_truncate(UMASK));
        let working = inside(WORKING);
        fs::create_dir_all(&working)?;
        for (name, bytes) in &case.files {
            let path = working.join(name);
            path.parent().map(fs::create_dir_all).transpose()?;
            let mut file = File::create(path)?;
            file.write_all(bytes)?;
            file.set_modified(SystemTime::UNIX_EPOCH + GIVEN_FILES_TIME)?;
        }
        Ok(Self { given: &case.files, working, stdout: nameless_file()?, stderr: nameless_file()? })
    }

    /// What a run that ended so wrote and changed. Its files are cleared away.
    pub(crate) fn collect(self, end: End) -> io::Result<Ran> {
        let mut ran = Ran::silent(end);
        ran.stdout = read_whole(&self.stdout)?;
        ran.stderr = read_whole(&self.stderr)?;
        ran.files = self.given.keys().map(|name| (name.clone(), Written::Removed)).collect();
        self.collect_below(&inside(WATCHED), &mut ran)?;
        for entry in fs::read_dir(inside(TEMPORARY))? {
            let entry = entry?;
            if !RUNTIMES_OWN.iter().any(|start| entry.file_name().as_bytes().starts_with(start.as_bytes())) {
                self.collect_one(&entry.path(), &mut ran)?;
            }
        }
        Ok(ran)
    }

    fn collect_below(&self, folder: &Path, ran: &mut Ran) -> io::Result<()> {
        if fs::set_permissions(folder, Permissions::from_mode(USUAL_FOLDER_MODE)).is_err() {
            return Ok(());
        }
        fs::read_dir(folder)?.try_for_each(|entry| self.collect_one(&entry?.path(), ran))
    }

    fn collect_one(&self, path: &Path, ran: &mut Ran) -> io::Result<()> {
        let about = fs::symlink_metadata(path)?;
        let name = match (path.strip_prefix(&self.working), path.strip_prefix(inside(TEMPORARY))) {
            (Ok(rest), _) if rest.as_os_str().is_empty() => ".".to_owned(),
            (Ok(rest), _) => shown(rest),
            (_, Ok(rest)) => format!("{TEMPORARY}/{}", shown(rest)),
            _ => shown(path),
        };
        let mode = about.permissions().mode() & MODE_BITS;
        if !about.is_symlink() && mode != if about.is_dir() { USUAL_FOLDER_MODE } else { USUAL_FILE_MODE } {
            ran.modes.insert(name.clone(), mode);
        }
        let written = if about.is_dir() {
            self.collect_below(path, ran)?;
            fs::remove_dir(path)?;
            let is_given =
                self.working.starts_with(path) || self.given.keys().any(|file| Path::new(file).starts_with(&name));
            (!is_given).then_some(Written::Folder)
        } else {
            let mut bytes = Vec::new();
            if about.is_file() {
                fs::set_permissions(path, Permissions::from_mode(USUAL_FILE_MODE))?;
                File::open(path)?.read_to_end(&mut bytes)?;
            }
            let link = fs::read_link(path).map(|to| Written::Link(shown(&to)));
            fs::remove_file(path)?;
            link.ok().or((self.given.get(&name) != Some(&bytes)).then(|| Written::File(restated(bytes))))
        };
        ran.files.remove(&name);
        ran.files.extend(written.map(|written| (name, written)));
        Ok(())
    }
}
