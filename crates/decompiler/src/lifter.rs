//! One instruction at a time, as SLEIGH's p-code. `shim/lifter.cc` has the other end.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_void};
use std::ops::Range;

use crate::engine::SPECS;

/// An instruction, and the one in its delay slot, are never longer.
const MOST_BYTES: usize = 32;

unsafe extern "C" {
    fn reprove_lifter_new(specification: *const u8, length: usize) -> *mut c_void;
    fn reprove_lifter_free(lifter: *mut c_void);
    fn reprove_lifter_set(lifter: *mut c_void, name: *const c_char, value: u32, start: u64, end: u64) -> bool;
    fn reprove_lifter_lift(
        lifter: *mut c_void,
        address: u64,
        code: *const u8,
        length: usize,
        numbers: *mut *const u64,
        count: *mut usize,
    ) -> usize;
    fn reprove_lifter_text(lifter: *mut c_void, address: u64, code: *const u8, length: usize) -> *const c_char;
    fn reprove_lifter_names(lifter: *mut c_void) -> *const c_char;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Constant,
    Temporary,
    Register,
    Memory,
}

/// What p-code calls a varnode: some bytes of a space.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Node {
    pub space: Space,
    pub offset: u64,
    pub size: u32,
}

/// One step of an instruction. For a load or a store, the first input gives only the space.
#[derive(Clone, Debug)]
pub struct Pcode {
    /// As Ghidra's `opcodes.hh` numbers it.
    pub opcode: u8,
    pub output: Option<Node>,
    pub inputs: Vec<Node>,
}

pub struct Lifter {
    shim: *mut c_void,
    pub registers: Vec<(String, Node)>,
    /// The operations that the specification names and does not define, by number.
    pub operations: Vec<String>,
}

impl Lifter {
    /// `specification` is the name of a compiled one, such as `x86-64`.
    pub fn new(specification: &str) -> Option<Self> {
        let file = format!("{specification}.sla");
        let (_, bytes) = SPECS.iter().find(|(name, _)| *name == file)?;
        // SAFETY: the shim reads `bytes.len()` bytes, and keeps none of them.
        let shim = unsafe { reprove_lifter_new(bytes.as_ptr(), bytes.len()) };
        if shim.is_null() {
            return None;
        }
        let mut lifter = Self { shim, registers: Vec::new(), operations: Vec::new() };
        // SAFETY: the shim is live, and its answer is a terminated string that lasts until the next call.
        let names = unsafe { CStr::from_ptr(reprove_lifter_names(shim)) }.to_string_lossy();
        for line in names.lines() {
            if let [name, offset, size] = line.split(' ').collect::<Vec<_>>()[..] {
                let node = Node { space: Space::Register, offset: offset.parse().ok()?, size: size.parse().ok()? };
                lifter.registers.push((name.to_owned(), node));
            } else {
                lifter.operations.push(line.to_owned());
            }
        }
        Some(lifter)
    }

    /// Sets a processor mode for some addresses, or with an empty range for all. False if there is no such mode.
    pub fn set_mode(&mut self, name: &str, value: u32, range: Range<u64>) -> bool {
        let Ok(name) = CString::new(name) else { return false };
        // SAFETY: the shim is live, and copies the terminated string.
        unsafe { reprove_lifter_set(self.shim, name.as_ptr(), value, range.start, range.end) }
    }

    /// The length and the p-code of the instruction that `code` starts with, if SLEIGH knows it.
    pub fn lift(&mut self, address: u64, code: &[u8]) -> Option<(u64, Vec<Pcode>)> {
        let code = &code[..code.len().min(MOST_BYTES)];
        let mut start = std::ptr::null();
        let mut count = 0;
        // SAFETY: the shim is live, reads `code.len()` bytes, and writes only the two results.
        let length = unsafe {
            reprove_lifter_lift(self.shim, address, code.as_ptr(), code.len(), &raw mut start, &raw mut count)
        };
        if length == 0 || length > code.len() {
            return None;
        }
        // SAFETY: the shim has `count` numbers at `start` until its next call.
        let mut numbers = if count == 0 { &[][..] } else { unsafe { std::slice::from_raw_parts(start, count) } };
        let mut steps = Vec::new();
        while let [opcode, outputs, inputs, rest @ ..] = numbers {
            let (own, later) = rest.split_at_checked(3 * (outputs + inputs) as usize)?;
            let mut nodes = own.as_chunks().0.iter().map(node);
            let output = if *outputs == 1 { nodes.next() } else { None };
            steps.push(Pcode { opcode: *opcode as u8, output, inputs: nodes.collect() });
            numbers = later;
        }
        Some((length as u64, steps))
    }

    /// The instruction as assembly. Empty if SLEIGH does not know it.
    pub fn text(&mut self, address: u64, code: &[u8]) -> String {
        let length = code.len().min(MOST_BYTES);
        // SAFETY: the shim is live and reads `length` bytes. Its answer is terminated, and is copied at once.
        let text = unsafe { CStr::from_ptr(reprove_lifter_text(self.shim, address, code.as_ptr(), length)) };
        text.to_string_lossy().trim_end().to_lowercase()
    }
}

fn node([space, offset, size]: &[u64; 3]) -> Node {
    let space = [Space::Constant, Space::Temporary, Space::Register, Space::Memory][*space as usize];
    Node { space, offset: *offset, size: *size as u32 }
}

impl Drop for Lifter {
    fn drop(&mut self) {
        // SAFETY: the pointer came from `reprove_lifter_new` and is not used again.
        unsafe { reprove_lifter_free(self.shim) }
    }
}
