//! Moves a whole workspace across the sandbox's boundary, through one worker that runs inside.

use std::collections::BTreeSet;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use ledger::Ledger;
use miette::{IntoDiagnostic, Result, miette};
use sandbox::{Command, Exit, Process, Sandbox, frame};

use super::{Item, Snapshot};

pub(super) const MAX_BYTES: u64 = 512 << 20;
pub(super) const MAX_FILES: usize = 50_000;
pub(super) const CACHE_TAG: &str = "CACHEDIR.TAG";
const DEADLINE: Duration = Duration::from_secs(300);

/// A path, what is there, and whether its bytes follow in the next frame. `None` ends the list.
type Header = Option<(String, Item, bool)>;

/// Version control and folders that declare themselves caches are neither copied in nor saved.
pub(super) fn is_kept(path: &Path) -> bool {
    !path.file_name().and_then(|name| name.to_str()).is_some_and(is_unsaved_name) && !path.join(CACHE_TAG).exists()
}

pub(super) fn is_unsaved_name(name: &str) -> bool {
    host::is_bookkeeping(name) || name == "__pycache__"
}

pub(super) fn send(sandbox: &Sandbox, ledger: &Ledger, snapshot: &Snapshot) -> Result<()> {
    converse(sandbox, "restore", |to, _| {
        for (path, item) in &snapshot.0 {
            frame::write(to, &Some((path, item, matches!(item, Item::File { .. })))).into_diagnostic()?;
            if let Item::File { sha256, .. } = item {
                frame::write_bytes(to, &ledger.blob(sha256)?).into_diagnostic()?;
            }
        }
        frame::write(to, &Header::None).and_then(|()| to.flush()).into_diagnostic()
    })
}

/// Executable copies of host files. Small ones share one worker, since an app has thousands.
pub(super) fn send_copies<'a>(
    sandbox: &Sandbox,
    copies: impl Iterator<Item = (&'a String, &'a PathBuf)>,
) -> Result<()> {
    let (small, large): (Vec<_>, Vec<_>) =
        copies.partition(|(_, path)| path.metadata().is_ok_and(|file| file.len() < 1 << 20));
    large.into_iter().try_for_each(|(name, path)| sandbox.put_copy(name, path))?;
    if small.is_empty() {
        return Ok(());
    }
    converse(sandbox, "restore", |to, _| {
        for (name, path) in small {
            let item = Item::File { sha256: String::new(), executable: true };
            frame::write(to, &Some((name, item, true))).into_diagnostic()?;
            frame::write_bytes(to, &std::fs::read(path).into_diagnostic()?).into_diagnostic()?;
        }
        frame::write(to, &Header::None).and_then(|()| to.flush()).into_diagnostic()
    })
}

/// Only content that `previous` lacks is sent. The worker shares the sandbox with the agent, so
/// the host hashes what arrives and believes no other hash that it did not already have.
pub(super) fn fetch(
    sandbox: &Sandbox,
    ledger: &Ledger,
    previous: &Snapshot,
    skipped: impl Iterator<Item = String>,
) -> Result<Snapshot> {
    let known: BTreeSet<&str> = previous.0.keys().filter_map(|path| previous.hash(path)).collect();
    converse(sandbox, "save", |to, from| {
        frame::write(to, &(&known, skipped.collect::<BTreeSet<_>>())).and_then(|()| to.flush()).into_diagnostic()?;
        let mut from = from.take(MAX_BYTES + (64 << 20));
        let mut snapshot = Snapshot::default();
        let mut bytes = Vec::new();
        while let Some((path, mut item, follows)) = frame::read::<Header>(&mut from).into_diagnostic()? {
            match &mut item {
                Item::File { sha256, .. } if follows => {
                    frame::read_bytes(&mut from, &mut bytes).into_diagnostic()?;
                    *sha256 = ledger.put_blob(&bytes)?;
                }
                Item::File { sha256, .. } if !known.contains(sha256.as_str()) => {
                    return Err(miette!("{path} is missing"));
                }
                _ => {}
            }
            snapshot.0.insert(path, item);
        }
        Ok(snapshot)
    })
}

fn converse<T>(
    sandbox: &Sandbox,
    verb: &str,
    talk: impl FnOnce(&mut dyn Write, &mut dyn Read) -> Result<T>,
) -> Result<T> {
    let Process { stdin, stdout, stderr, handle } = sandbox.spawn(&Command::worker("workspace").arg(verb))?;
    let done = handle.within(DEADLINE, || {
        let talked = talk(&mut BufWriter::new(stdin), &mut BufReader::new(stdout));
        let complaint = io::read_to_string(stderr.take(4096)).unwrap_or_default();
        match (talked, handle.wait()) {
            (Ok(value), Exit::Code(0)) => Ok(value),
            (talked, exit) => Err(format!(
                "{} ({})",
                complaint.trim(),
                talked.err().map_or(exit.to_string(), |error| error.to_string())
            )),
        }
    });
    let done = done.unwrap_or_else(|| Err("it took too long".into()));
    done.map_err(|why| miette!(code = "workspace", "cannot {verb} the workspace: {why}"))
}

/// The entry of `reprove __worker workspace save|restore`.
pub fn worker(arguments: &[String]) -> ExitCode {
    let mut from = io::stdin().lock();
    let mut to = BufWriter::new(io::stdout().lock());
    let done = if arguments == ["save"] { save(&mut from, &mut to) } else { restore(&mut from) };
    done.map_or_else(
        |error| {
            eprintln!("{error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn restore(from: &mut impl Read) -> io::Result<()> {
    let mut bytes = Vec::new();
    while let Some((path, item, _)) = frame::read::<Header>(from)? {
        let path = sandbox::inside(sandbox::WORK).join(path);
        path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        match item {
            #[cfg(unix)]
            Item::Link(destination) => std::os::unix::fs::symlink(destination, path)?,
            #[cfg(not(unix))]
            Item::Link(_) => unreachable!("a workspace is in a sandbox, which is Linux"),
            Item::File { executable, .. } => {
                frame::read_bytes(from, &mut bytes)?;
                std::fs::write(&path, &bytes)?;
                host::set_mode(&std::fs::File::open(path)?, if executable { 0o755 } else { 0o644 })?;
            }
        }
    }
    Ok(())
}

fn save(from: &mut impl Read, to: &mut impl Write) -> io::Result<()> {
    let (known, skipped): (BTreeSet<String>, BTreeSet<String>) = frame::read(from)?;
    let root = sandbox::inside(sandbox::WORK);
    let mut total = 0;
    let mut count = 0;
    for entry in walkdir::WalkDir::new(&root).min_depth(1).into_iter().filter_entry(|entry| is_kept(entry.path())) {
        let entry = entry?;
        let path = entry.path().strip_prefix(&root).ok().and_then(Path::to_str);
        let Some(path) = path.filter(|path| !skipped.contains(*path)) else { continue };
        let metadata = entry.metadata()?;
        if metadata.is_symlink() {
            let link = Item::Link(std::fs::read_link(entry.path())?.to_string_lossy().into_owned());
            frame::write(to, &Some((path, link, false)))?;
        } else if metadata.is_file() {
            (total, count) = (total + metadata.len(), count + 1);
            if total > MAX_BYTES || count > MAX_FILES {
                let why =
                    format!("it holds over {} MiB or {MAX_FILES} files; keep bulky files in /tmp", MAX_BYTES >> 20);
                return Err(io::Error::other(why));
            }
            let bytes = std::fs::read(entry.path())?;
            let sha256 = ledger::sha256(&bytes);
            let follows = !known.contains(&sha256);
            let executable = host::is_executable(&metadata);
            frame::write(to, &Some((path, Item::File { sha256, executable }, follows)))?;
            if follows {
                frame::write_bytes(to, &bytes)?;
            }
        }
    }
    frame::write(to, &Header::None)?;
    to.flush()
}
