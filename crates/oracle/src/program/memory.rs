//! A traced program's memory, through `/proc`: before version 23, Docker denies `process_vm_readv`.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use nix::unistd::Pid;

/// Gives how many bytes there were before the first page that is not mapped.
pub(super) fn read(pid: Pid, address: u64, bytes: &mut [u8]) -> io::Result<usize> {
    File::open(format!("/proc/{pid}/mem"))?.read_at(bytes, address)
}

/// It writes to code as well as to data.
pub(super) fn write(pid: Pid, address: u64, bytes: &[u8]) -> io::Result<()> {
    File::options().write(true).open(format!("/proc/{pid}/mem"))?.write_all_at(bytes, address)
}
