//! Windows, which has no modes, no time of a status change, and no signal but Ctrl-C.

use std::fs::{self, File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::windows::fs::{FileExt, MetadataExt};
use std::os::windows::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::time::Duration;

pub use signal_hook::consts::{SIGBREAK as SIGHUP, SIGINT, SIGTERM};

pub type Socket = TcpStream;

pub const NEEDED_VARIABLES: &[&str] = &["SystemRoot"];
const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;
const A_WHILE: Duration = Duration::from_millis(100);

/// A console cannot be asked whether a whole line is ready, so a thread reads them all.
static TYPED: LazyLock<Mutex<Receiver<String>>> = LazyLock::new(|| {
    let (send, lines) = mpsc::channel();
    std::thread::spawn(move || io::stdin().lines().map_while(Result::ok).try_for_each(|line| send.send(line)));
    Mutex::new(lines)
});

pub fn mode(_: &Metadata) -> u32 {
    0o644
}

pub fn set_mode(_: &File, _: u32) -> io::Result<()> {
    Ok(())
}

pub fn create_new(path: &Path, _: bool) -> io::Result<File> {
    File::create_new(path)
}

/// A folder cannot be locked, so every writer of this user waits at one file among the temporary ones.
pub(crate) fn lock_folder(_: &Path) -> io::Result<File> {
    let turn =
        File::options().create(true).truncate(false).write(true).open(std::env::temp_dir().join("reprove.lock"))?;
    turn.lock()?;
    Ok(turn)
}

/// It inherits its parent's access list, and a user's profile is private.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path)
}

pub fn stamp(file: &Metadata) -> String {
    format!("{:x}-{:x}-{:x}", file.file_size(), file.creation_time(), file.last_write_time())
}

/// Never: any program can set these times, and two files can share them.
pub fn is_settled(_: &Metadata) -> bool {
    false
}

/// None: a new folder takes the time of birth of one that has just had its name.
pub fn folder_identity(_: &Path) -> Option<String> {
    None
}

pub fn read_at(file: &File, into: &mut [u8], offset: u64) -> io::Result<usize> {
    file.seek_read(into, offset)
}

pub fn read_exact_at(mut file: &File, into: &mut [u8], offset: u64) -> io::Result<()> {
    file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(into))
}

pub fn socket_pair() -> io::Result<(Socket, Socket)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let near = TcpStream::connect(listener.local_addr()?)?;
    let (far, peer) = listener.accept()?;
    if peer == near.local_addr()? { Ok((near, far)) } else { Err(io::Error::other("another program took the socket")) }
}

pub fn in_own_group(command: &mut Command) -> &mut Command {
    command.creation_flags(CREATE_NEW_PROCESS_GROUP)
}

pub fn end_group(child: &mut Child) {
    let tree = Command::new("taskkill").args(["/T", "/F", "/PID", &child.id().to_string()]).output();
    drop((tree, child.kill(), child.wait()));
}

pub fn on_signals(signals: &[i32], mut handle: impl FnMut(i32) + Send + 'static) -> io::Result<()> {
    let last = Arc::new(AtomicUsize::new(0));
    for signal in signals {
        signal_hook::flag::register_usize(*signal, Arc::clone(&last), *signal as usize)?;
    }
    std::thread::spawn(move || {
        loop {
            match last.swap(0, Ordering::Relaxed) {
                0 => std::thread::sleep(A_WHILE),
                signal => handle(signal as i32),
            }
        }
    });
    Ok(())
}

/// There is no job control.
pub fn suspend() -> io::Result<()> {
    Ok(())
}

pub fn discard_typed() {
    let lines = TYPED.lock().unwrap_or_else(PoisonError::into_inner);
    while lines.recv_timeout(A_WHILE).is_ok() {}
}

pub fn typed_line() -> Option<Option<String>> {
    match TYPED.lock().unwrap_or_else(PoisonError::into_inner).recv_timeout(A_WHILE) {
        Err(RecvTimeoutError::Timeout) => None,
        line => Some(line.ok()),
    }
}
