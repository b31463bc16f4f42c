//! Stand-ins for the C library's comparisons, which log what they compare before passing it on.

use std::ffi::{c_char, c_int};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::cache::{Cells, LOG_ENTRIES, Logged};

static CELLS: AtomicU64 = AtomicU64::new(0);

pub(super) fn log_into(cells: u64) {
    CELLS.store(cells, Relaxed);
}

pub(super) fn stand_in(name: &str) -> Option<u64> {
    let function = match name {
        "memcmp" | "bcmp" => memcmp as *const (),
        "strcmp" => strcmp as *const (),
        "strncmp" => strncmp as *const (),
        _ => return None,
    };
    Some(function as u64)
}

/// Logs the first eight-byte word in which the two differ, padded with zeros.
unsafe fn log(left: *const c_char, left_length: usize, right: *const c_char, right_length: usize) {
    let word = |text: *const c_char, length: usize, from: usize| {
        // SAFETY: `length` bytes can be read; if the callee's caller lied, it crashes as it would have.
        (from..length.min(from + 8)).rev().fold(0, |word, at| word << 8 | u64::from(unsafe { *text.add(at) } as u8))
    };
    let mut words = (0..left_length.max(right_length))
        .step_by(8)
        .map(|at| (word(left, left_length, at), word(right, right_length, at)));
    let (left, right) = words.find(|(left, right)| left != right).unwrap_or((0, 0));
    // SAFETY: instrumented code is running, so the cells exist and nothing borrows them.
    let cells = unsafe { &mut *(CELLS.load(Relaxed) as *mut Cells) };
    cells.comparisons[cells.compared as usize % LOG_ENTRIES] = Logged { site: cells.site, left, right };
    cells.compared += 1;
}

unsafe extern "C" fn memcmp(left: *const c_char, right: *const c_char, length: usize) -> c_int {
    // SAFETY: the same contract as the function that it stands in for.
    unsafe {
        log(left, length, right, length);
        libc::memcmp(left.cast(), right.cast(), length)
    }
}

unsafe extern "C" fn strncmp(left: *const c_char, right: *const c_char, limit: usize) -> c_int {
    // SAFETY: as above.
    unsafe {
        log(left, libc::strnlen(left, limit), right, libc::strnlen(right, limit));
        libc::strncmp(left, right, limit)
    }
}

unsafe extern "C" fn strcmp(left: *const c_char, right: *const c_char) -> c_int {
    // SAFETY: as above.
    unsafe {
        log(left, libc::strlen(left), right, libc::strlen(right));
        libc::strcmp(left, right)
    }
}
