//! Stand-ins for the C library's comparisons, which log what they compare before passing it on.

use std::ffi::{c_char, c_int};
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use super::cache::{Cells, LOG_ENTRIES, Logged};

static CELLS: AtomicU64 = AtomicU64::new(0);
static CONSTANTS: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];
const MOST_KEYWORDS: usize = 4096;
/// The [`Keyword`]s of the call in progress. It can be ended by a signal at any point, so there is no lock.
static KEYWORDS: [[AtomicU64; 3]; MOST_KEYWORDS] = [const { [const { AtomicU64::new(0) }; 3] }; MOST_KEYWORDS];
static KEYWORD_COUNT: AtomicUsize = AtomicUsize::new(0);

/// Read-only data that was compared with something else.
pub(super) struct Keyword {
    pub address: u64,
    pub site: usize,
    pub was_equal: bool,
}

pub(super) fn log_into(cells: u64, constants: &Range<u64>) {
    CELLS.store(cells, Relaxed);
    CONSTANTS[0].store(constants.start, Relaxed);
    CONSTANTS[1].store(constants.end, Relaxed);
}

pub(super) fn forget_keywords() {
    KEYWORD_COUNT.store(0, Relaxed);
}

pub(super) fn keywords() -> impl Iterator<Item = Keyword> {
    KEYWORDS.iter().take(KEYWORD_COUNT.load(Relaxed)).map(|[address, site, equal]| Keyword {
        address: address.load(Relaxed),
        site: site.load(Relaxed) as usize,
        was_equal: equal.load(Relaxed) == 1,
    })
}

pub(super) fn stand_in(name: &str) -> Option<u64> {
    let function = match name {
        "memcmp" | "bcmp" => memcmp as *const (),
        "strcmp" => strcmp as *const (),
        "strncmp" => strncmp as *const (),
        "strcasecmp" => strcasecmp as *const (),
        "strncasecmp" => strncasecmp as *const (),
        _ => return None,
    };
    Some(function as u64)
}

/// Logs the first eight-byte word in which the two differ after `fold`, padded with zeros.
unsafe fn log(sides: [(*const c_char, usize); 2], fold: fn(&u8) -> u8) {
    let word = |(text, length): (*const c_char, usize), from: usize| -> [u8; 8] {
        // SAFETY: `length` bytes can be read; if the callee's caller lied, it crashes as it would have.
        std::array::from_fn(|at| if from + at < length { unsafe { *text.add(from + at) as u8 } } else { 0 })
    };
    let mut words = (0..sides[0].1.max(sides[1].1)).step_by(8).map(|at| sides.map(|side| word(side, at)));
    let differing = words.find(|[left, right]| !left.iter().map(fold).eq(right.iter().map(fold)));
    let [left, right] = differing.unwrap_or_default().map(u64::from_le_bytes);
    // SAFETY: instrumented code is running, so the cells exist and nothing borrows them.
    let cells = unsafe { &mut *(CELLS.load(Relaxed) as *mut Cells) };
    cells.comparisons[cells.compared as usize % LOG_ENTRIES] = Logged { site: cells.site, left, right };
    cells.compared += 1;

    let constants = CONSTANTS[0].load(Relaxed)..CONSTANTS[1].load(Relaxed);
    let mut fixed = sides.iter().filter(|(text, _)| constants.contains(&(*text as u64)));
    if let (Some(&(text, 1..)), None) = (fixed.next(), fixed.next())
        && let Some(entry) = KEYWORDS.get(KEYWORD_COUNT.fetch_add(1, Relaxed))
    {
        let values = [text as u64, cells.site, differing.is_none().into()];
        entry.iter().zip(values).for_each(|(cell, value)| cell.store(value, Relaxed));
    }
}

unsafe extern "C" fn memcmp(left: *const c_char, right: *const c_char, length: usize) -> c_int {
    // SAFETY: the same contract as the function that it stands in for.
    unsafe {
        log([(left, length), (right, length)], u8::clone);
        libc::memcmp(left.cast(), right.cast(), length)
    }
}

unsafe extern "C" fn strncmp(left: *const c_char, right: *const c_char, limit: usize) -> c_int {
    // SAFETY: as above.
    unsafe {
        log([left, right].map(|text| (text, libc::strnlen(text, limit))), u8::clone);
        libc::strncmp(left, right, limit)
    }
}

unsafe extern "C" fn strcmp(left: *const c_char, right: *const c_char) -> c_int {
    // SAFETY: as above.
    unsafe {
        log([left, right].map(|text| (text, libc::strlen(text))), u8::clone);
        libc::strcmp(left, right)
    }
}

unsafe extern "C" fn strncasecmp(left: *const c_char, right: *const c_char, limit: usize) -> c_int {
    // SAFETY: as above.
    unsafe {
        log([left, right].map(|text| (text, libc::strnlen(text, limit))), u8::to_ascii_lowercase);
        libc::strncasecmp(left, right, limit)
    }
}

unsafe extern "C" fn strcasecmp(left: *const c_char, right: *const c_char) -> c_int {
    // SAFETY: as above.
    unsafe {
        log([left, right].map(|text| (text, libc::strlen(text))), u8::to_ascii_lowercase);
        libc::strcasecmp(left, right)
    }
}
