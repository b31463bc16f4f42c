//! Linux and macOS.

use std::fs::{DirBuilder, File, Metadata, OpenOptions, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};
use std::time::{Duration, SystemTime};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, kill_process_group};
use rustix::termios::{QueueSelector, tcflush};
use signal_hook::consts::SIGTSTP;
pub use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

pub type Socket = std::os::unix::net::UnixStream;

/// The variables without which a child cannot start.
pub const NEEDED_VARIABLES: &[&str] = &[];

pub fn mode(file: &Metadata) -> u32 {
    file.mode()
}

pub fn set_mode(file: &File, mode: u32) -> io::Result<()> {
    file.set_permissions(Permissions::from_mode(mode))
}

/// Makes a file that is not there yet, with the mode that the user's umask leaves.
pub fn create_new(path: &Path, executable: bool) -> io::Result<File> {
    OpenOptions::new().write(true).create_new(true).mode(if executable { 0o777 } else { 0o666 }).open(path)
}

/// Waits until nobody else holds the folder's lock. Closing the file lets go of it.
pub(crate) fn lock_folder(folder: &Path) -> io::Result<File> {
    let turn = File::open(folder)?;
    turn.lock()?;
    Ok(turn)
}

/// Makes a folder, and any above it, that only the user can enter.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Changes whenever a file is written or replaced. No program can set the time of a status change.
pub fn stamp(file: &Metadata) -> String {
    format!("{:x}-{:x}-{:x}-{:x}-{:x}", file.dev(), file.ino(), file.size(), file.ctime(), file.ctime_nsec())
}

/// Whether its [`stamp`] vouches for its contents. A second write within one tick of the file system's clock would
/// leave the stamp as it is.
pub fn is_settled(file: &Metadata) -> bool {
    let changed = SystemTime::UNIX_EPOCH + Duration::from_secs(file.ctime().unsigned_abs());
    changed.elapsed().is_ok_and(|age| age > Duration::from_secs(2))
}

/// Stays the same when the folder is renamed, and is never another folder's: an inode's number is used again, but not
/// with the same time of birth. `None` where the file system cannot promise that.
pub fn folder_identity(folder: &Path) -> Option<String> {
    // Overlays, FUSE, FAT, exFAT, 9P, CIFS and SMB2 make one or the other up, and differently from time to time.
    const FORGETFUL: [u32; 7] = [0x794c_7630, 0x6573_5546, 0x4d44, 0x2011_bab0, 0x0102_1997, 0xff53_4d42, 0xfe53_4d42];
    let kind = rustix::fs::statfs(folder).ok()?.f_type as u32;
    let status = folder.metadata().ok()?;
    let born = status.created().ok()?.duration_since(SystemTime::UNIX_EPOCH).ok()?;
    if born.is_zero() || FORGETFUL.contains(&kind) {
        return None;
    }
    Some(format!("{:x}-{:x}", status.ino(), born.as_nanos()))
}

pub fn read_at(file: &File, into: &mut [u8], offset: u64) -> io::Result<usize> {
    file.read_at(into, offset)
}

pub fn read_exact_at(file: &File, into: &mut [u8], offset: u64) -> io::Result<()> {
    file.read_exact_at(into, offset)
}

pub fn socket_pair() -> io::Result<(Socket, Socket)> {
    Socket::pair()
}

/// Gives the child a group of its own, which the terminal's Ctrl-C does not reach.
pub fn in_own_group(command: &mut Command) -> &mut Command {
    command.process_group(0)
}

/// Ends a child that was started [`in_own_group`], with all that it started.
pub fn end_group(child: &mut Child) {
    // It may have ended already.
    drop((kill_process_group(Pid::from_child(child), Signal::KILL), child.wait()));
}

/// From now on these signals do not end the process. Each is given to `handle`, on a thread of its own.
pub fn on_signals(signals: &[i32], mut handle: impl FnMut(i32) + Send + 'static) -> io::Result<()> {
    let mut signals = signal_hook::iterator::Signals::new(signals)?;
    std::thread::spawn(move || {
        for signal in signals.forever() {
            handle(signal);
        }
    });
    Ok(())
}

/// Goes back to the shell, and returns after `fg`.
pub fn suspend() -> io::Result<()> {
    signal_hook::low_level::raise(SIGTSTP)
}

pub fn discard_typed() {
    let _ = tcflush(io::stdin(), QueueSelector::IFlush);
}

/// Waits a tenth of a second for a line from stdin. The inner `None` is the end of input.
pub fn typed_line() -> Option<Option<String>> {
    let stdin = io::stdin();
    let a_while = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
    let is_typed = poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&a_while)).is_ok_and(|ready| ready > 0);
    is_typed.then(|| stdin.lines().next()?.ok())
}
