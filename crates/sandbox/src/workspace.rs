//! The sandbox as its users see it, over any back end.

use std::fs::File;
use std::io::{Cursor, Read};
use std::path::Path;

use miette::{Result, miette};

use crate::{Command, Entry, Limits, Output, Process, frame};

/// The one thing a back end must do. All else is a worker that it spawns.
pub(crate) trait Backend: Send + Sync {
    fn spawn(&self, command: &Command) -> Result<Process>;

    /// Puts the usual paths into what a program wrote, where the back end gave it others.
    fn restate(&self, text: &str) -> String {
        text.to_owned()
    }

    fn has_loopback(&self) -> bool {
        true
    }
}

/// A confined workspace. Paths are those inside, and relative ones start at [`crate::WORK`].
pub struct Sandbox {
    backend: Box<dyn Backend>,
    limits: Limits,
    limitation: Option<String>,
}

impl Sandbox {
    pub(crate) fn new(backend: Box<dyn Backend>, limits: Limits, limitation: Option<String>) -> Self {
        Self { backend, limits, limitation }
    }

    /// What a result must disclose, when this is the stand-in of [`crate::Sandboxes::open_for_reading`].
    pub fn limitation(&self) -> Option<&str> {
        self.limitation.as_deref()
    }

    /// Starts a process to talk to.
    pub fn spawn(&self, command: &Command) -> Result<Process> {
        self.backend.spawn(command)
    }

    /// Runs a command to its end, or to its timeout or the output limit.
    pub fn run(&self, command: &Command, input: &[u8]) -> Result<Output> {
        let input = Cursor::new(input.to_vec());
        let mut output = self.spawn(command)?.finish(input, command.timeout, self.limits.output_bytes);
        for stream in [&mut output.stdout, &mut output.stderr].into_iter().filter(|_| command.program.is_some()) {
            if let Some(text) = std::str::from_utf8(stream).ok().filter(|text| !text.contains('\0')) {
                *stream = self.restate(text).into_bytes();
            }
        }
        Ok(output)
    }

    /// What a spawned process wrote, with the usual paths in place of a container's real ones.
    pub fn restate(&self, text: &str) -> String {
        self.backend.restate(text)
    }

    /// Whether its processes can reach each other by sockets. In a container they cannot.
    pub fn has_loopback(&self) -> bool {
        self.backend.has_loopback()
    }

    /// Writes a file, making its folders.
    pub fn put(&self, path: &str, bytes: &[u8], executable: bool) -> Result<()> {
        self.write(path, Cursor::new(bytes.to_vec()), bytes.len() as u64, executable)
    }

    /// Writes an executable copy of a host file.
    pub fn put_copy(&self, path: &str, of: &Path) -> Result<()> {
        let unreadable = |error| miette!(code = "unreadable", "cannot read {}: {error}", of.display());
        let file = File::open(of).map_err(unreadable)?;
        let size = file.metadata().map_err(unreadable)?.len();
        self.write(path, file, size, true)
    }

    /// Reads a regular file of at most `max_bytes`.
    pub fn get(&self, path: &str, max_bytes: usize) -> Result<Vec<u8>> {
        self.ask("read", &["get", path, &max_bytes.to_string()], std::io::empty(), max_bytes)
    }

    /// Everything below a folder, sorted, with paths relative to it. Links are listed, not followed.
    pub fn list(&self, folder: &str) -> Result<Vec<Entry>> {
        let answer = self.ask("list", &["list", folder], std::io::empty(), 64 << 20)?;
        frame::read(&mut &answer[..]).map_err(|error| miette!(code = "sandbox", "cannot list {folder}: {error}"))
    }

    fn write(&self, path: &str, bytes: impl Read + Send + 'static, size: u64, executable: bool) -> Result<()> {
        let mode = if executable { "755" } else { "644" };
        self.ask("write", &["put", path, mode, &size.to_string()], bytes, 0).map(drop)
    }

    fn ask(&self, verb: &str, args: &[&str], input: impl Read + Send + 'static, limit: usize) -> Result<Vec<u8>> {
        let command = Command::worker("sandbox").args(args.iter().copied());
        let output = self.spawn(&command)?.finish(input, command.timeout, limit.max(4096));
        if !output.success() {
            let path = args[1];
            let why = output.complaint();
            return Err(miette!(code = "sandbox_file", "cannot {verb} {path} in the sandbox: {why}"));
        }
        Ok(output.stdout)
    }
}
