//! Raw memory of the runner's own process, by address.

use std::io;

pub(super) const PAGE: u64 = 4096;

/// Zeroed memory that is never freed: at exactly `at`, or anywhere if that is 0.
pub(super) fn map(at: u64, length: u64, executable: bool) -> io::Result<u64> {
    let protection = libc::PROT_READ | libc::PROT_WRITE | if executable { libc::PROT_EXEC } else { 0 };
    let place = if at == 0 { 0 } else { libc::MAP_FIXED_NOREPLACE };
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | place;
    // SAFETY: a new anonymous mapping that replaces nothing.
    match unsafe { libc::mmap(at as *mut _, length as usize, protection, flags, -1, 0) } {
        libc::MAP_FAILED => Err(io::Error::last_os_error()),
        mapped => Ok(mapped as u64),
    }
}

/// Addresses that nothing else will get, none of which can be touched yet.
pub(super) fn reserve(length: u64) -> io::Result<u64> {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: a new anonymous mapping that replaces nothing.
    match unsafe { libc::mmap(std::ptr::null_mut(), length as usize, libc::PROT_NONE, flags, -1, 0) } {
        libc::MAP_FAILED => Err(io::Error::last_os_error()),
        mapped => Ok(mapped as u64),
    }
}

/// Makes pages of a [`reserve`] fresh and writable, or gives them up. Returns whether that worked.
pub(super) fn allow(at: u64, length: u64, writable: bool) -> bool {
    let protection = if writable { libc::PROT_READ | libc::PROT_WRITE } else { libc::PROT_NONE };
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_FIXED;
    // SAFETY: it replaces only reserved pages, which hold nothing of the runner's.
    unsafe { libc::mmap(at as *mut _, length as usize, protection, flags, -1, 0) != libc::MAP_FAILED }
}

/// Lets the page that holds `address` be written.
pub(super) fn unprotect(address: u64) {
    let all = libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC;
    // SAFETY: it only adds rights.
    unsafe { libc::mprotect((address / PAGE * PAGE) as *mut _, PAGE as usize, all) };
}

/// # Safety
/// The range is mapped for the life of the process, and the slice is not held across a call of foreign code.
pub(super) unsafe fn bytes(address: u64, length: usize) -> &'static mut [u8] {
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts_mut(address as *mut u8, length) }
}
