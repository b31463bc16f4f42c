//! A heap that forgives nothing, which takes the C library's place for one call.
//!
//! Each block has pages of its own, with one edge against unmapped memory and a fence at the other. A freed block is
//! unmapped, and no address is used twice. A signal can end the call at any point, so there is no lock.

use std::ffi::{c_char, c_void};
use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};

use super::memory::{self, PAGE};
use super::remarks::{self, COPIED_ONTO_ITSELF, FREED_WRONGLY, WROTE_OUTSIDE};
use crate::function::wire::Edge;

const ROOM_BYTES: u64 = 1 << 36;
/// Blocks past these limits come from the C library.
const MOST_BLOCKS: usize = 256;
const LARGEST_BYTES: usize = 16 << 20;
const ALIGNMENT: u64 = 16;
/// What fresh memory and the fence hold.
pub(super) const DIRT: u8 = 0xa5;

struct Block {
    /// 0 where there is none.
    start: AtomicU64,
    size: AtomicU64,
}

static ROOM: AtomicU64 = AtomicU64::new(0);
static USED: AtomicU64 = AtomicU64::new(0);
static AT_END: AtomicBool = AtomicBool::new(true);
static MISUSED: AtomicU8 = AtomicU8::new(0);
static BLOCKS: [Block; MOST_BLOCKS] =
    [const { Block { start: AtomicU64::new(0), size: AtomicU64::new(0) } }; MOST_BLOCKS];

/// What takes the place of an import.
pub(super) fn stand_in(name: &str) -> Option<u64> {
    let function = match name {
        // Plain `new` is left alone: the C++ library frees what inline code allocates.
        "malloc" | "_Znam" => malloc as *const (),
        "free" | "_ZdaPv" | "_ZdaPvm" => free as *const (),
        "calloc" => calloc as *const (),
        "realloc" => realloc as *const (),
        "strdup" | "__strdup" => strdup as *const (),
        "strndup" | "__strndup" => strndup as *const (),
        "memcpy" => memcpy as *const (),
        _ => return None,
    };
    Some(function as u64)
}

/// Before a call. Blocks that an earlier call left stay mapped, in case it kept them.
pub(super) fn begin(edge: Edge) -> io::Result<()> {
    if ROOM.load(Relaxed) == 0 {
        ROOM.store(memory::reserve(ROOM_BYTES)?, Relaxed);
    }
    AT_END.store(edge == Edge::End, Relaxed);
    MISUSED.store(0, Relaxed);
    for block in &BLOCKS {
        block.start.store(0, Relaxed);
    }
    Ok(())
}

/// After a call: what it did wrong, a line for each. `keeps` says whether a global points into a range.
pub(super) fn remarks(keeps: impl Fn(std::ops::Range<u64>) -> bool) -> String {
    let mut left = Vec::new();
    for block in BLOCKS.iter().filter(|block| block.start.load(Relaxed) != 0) {
        let start = block.start.load(Relaxed);
        check_fence(start, block.size.load(Relaxed));
        left.push(start..start + block.size.load(Relaxed));
    }
    // One block that a global keeps may lead to all the others.
    let leaks = !left.is_empty() && !left.iter().cloned().any(keeps);
    remarks::heap(MISUSED.load(Relaxed), leaks.then(|| left.iter().map(|range| range.end - range.start).sum()))
}

fn pages_of(start: u64, size: u64) -> (u64, u64) {
    let first = start / PAGE * PAGE;
    (first, (start + size.max(1)).next_multiple_of(PAGE) - first)
}

fn check_fence(start: u64, size: u64) {
    let (first, length) = pages_of(start, size);
    // SAFETY: a live block's pages are mapped.
    let pages = unsafe { memory::bytes(first, length as usize) };
    let (before, rest) = pages.split_at((start - first) as usize);
    if before.iter().chain(&rest[size as usize..]).any(|byte| *byte != DIRT) {
        MISUSED.fetch_or(WROTE_OUTSIDE, Relaxed);
    }
}

fn is_ours(pointer: *mut c_void) -> bool {
    (pointer as u64).wrapping_sub(ROOM.load(Relaxed)) < ROOM_BYTES
}

fn block_at(start: u64) -> Option<&'static Block> {
    BLOCKS.iter().find(|block| block.start.load(Relaxed) == start)
}

fn allocate(size: usize) -> Option<*mut c_void> {
    let block = if size <= LARGEST_BYTES { block_at(0)? } else { return None };
    let padded = (size as u64).max(1).next_multiple_of(ALIGNMENT);
    let length = padded.next_multiple_of(PAGE);
    let offset = USED.fetch_add(length + PAGE, Relaxed) + PAGE;
    let first = ROOM.load(Relaxed) + offset;
    if offset + length >= ROOM_BYTES || !memory::allow(first, length, true) {
        return None;
    }
    // SAFETY: these pages were just made writable, and are no other block's.
    unsafe { memory::bytes(first, length as usize) }.fill(DIRT);
    let start = if AT_END.load(Relaxed) { first + length - padded } else { first };
    block.size.store(size as u64, Relaxed);
    block.start.store(start, Relaxed);
    Some(start as *mut c_void)
}

unsafe extern "C" fn malloc(size: usize) -> *mut c_void {
    // SAFETY: any size may be asked for.
    allocate(size).unwrap_or_else(|| unsafe { libc::malloc(size) })
}

unsafe extern "C" fn free(pointer: *mut c_void) {
    if !is_ours(pointer) {
        // SAFETY: the same contract as the function that it stands in for.
        return unsafe { libc::free(pointer) };
    }
    let start = pointer as u64;
    let Some(block) = block_at(start) else {
        MISUSED.fetch_or(FREED_WRONGLY, Relaxed);
        return;
    };
    check_fence(start, block.size.load(Relaxed));
    block.start.store(0, Relaxed);
    let (first, length) = pages_of(start, block.size.load(Relaxed));
    memory::allow(first, length, false);
}

unsafe extern "C" fn calloc(count: usize, size: usize) -> *mut c_void {
    // SAFETY: the block has that many bytes, and the C library takes any sizes.
    unsafe {
        match count.checked_mul(size).and_then(allocate) {
            Some(block) => libc::memset(block, 0, count * size),
            None => libc::calloc(count, size),
        }
    }
}

/// It always moves the block, so that a pointer to the old one shows.
unsafe extern "C" fn realloc(old: *mut c_void, size: usize) -> *mut c_void {
    // SAFETY: the same contract as the function that it stands in for. No more is copied than either block has.
    unsafe {
        if old.is_null() {
            return malloc(size);
        }
        if !is_ours(old) {
            return libc::realloc(old, size);
        }
        let new = if size == 0 { std::ptr::null_mut() } else { malloc(size) };
        if let Some(block) = block_at(old as u64)
            && !new.is_null()
        {
            libc::memcpy(new, old, size.min(block.size.load(Relaxed) as usize));
        }
        if size == 0 || !new.is_null() {
            free(old);
        }
        new
    }
}

unsafe extern "C" fn strdup(text: *const c_char) -> *mut c_void {
    // SAFETY: the same contract as the function that it stands in for.
    unsafe { strndup(text, usize::MAX) }
}

unsafe extern "C" fn strndup(text: *const c_char, most: usize) -> *mut c_void {
    // SAFETY: as above. The copy has room for the text and is zero after it.
    unsafe {
        let length = libc::strnlen(text, most);
        let copy = calloc(length + 1, 1);
        if copy.is_null() { copy } else { libc::memcpy(copy, text.cast(), length) }
    }
}

/// Compilers copy a struct onto itself this way, so one address twice is let by.
unsafe extern "C" fn memcpy(to: *mut c_void, from: *const c_void, size: usize) -> *mut c_void {
    if (1..size).contains(&(to as usize).abs_diff(from as usize)) {
        MISUSED.fetch_or(COPIED_ONTO_ITSELF, Relaxed);
    }
    // SAFETY: as above.
    unsafe { libc::memmove(to, from, size) }
}
