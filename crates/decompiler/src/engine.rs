//! The calls into the shim, and its calls back.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_void};
use std::path::Path;
use std::sync::{Mutex, MutexGuard};

use crate::{Context, Layout, Output, Program, Request, protocol};

/// Every processor specification by file name. Ghidra reads them only from disk.
pub(crate) const SPECS: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/specs.rs"));

/// Ghidra shares its translators between engines, so only one may live at a time.
static TURN: Mutex<()> = Mutex::new(());

#[repr(C)]
struct Host {
    program: *mut c_void,
    read: extern "C" fn(*mut c_void, u64, *mut u8, usize) -> bool,
    ask: extern "C" fn(*mut c_void, *const c_char) -> *const c_char,
}

unsafe extern "C" {
    fn reprove_engine_new(specs: *const c_char, language: *const c_char, host: Host) -> *mut c_void;
    fn reprove_engine_free(engine: *mut c_void);
    fn reprove_engine_run(engine: *mut c_void, program: *mut c_void, request: *const c_char) -> *const c_char;
}

/// What the shim's callbacks receive during one request.
struct Conversation<'a> {
    program: &'a dyn Program,
    answer: CString,
}

extern "C" fn read(conversation: *mut c_void, address: u64, bytes: *mut u8, length: usize) -> bool {
    // SAFETY: the shim passes back the pointer given to `reprove_engine_run`, and a zeroed buffer of `length` bytes.
    let (conversation, bytes) =
        unsafe { (&*conversation.cast::<Conversation>(), std::slice::from_raw_parts_mut(bytes, length)) };
    conversation.program.read(address, bytes)
}

extern "C" fn ask(conversation: *mut c_void, question: *const c_char) -> *const c_char {
    // SAFETY: the shim passes back the pointer given to `reprove_engine_run`, and a terminated string.
    let (conversation, question) = unsafe { (&mut *conversation.cast::<Conversation>(), CStr::from_ptr(question)) };
    let answer = protocol::answer(conversation.program, &question.to_string_lossy());
    conversation.answer = answer.and_then(|answer| CString::new(answer).ok()).unwrap_or_default();
    conversation.answer.as_ptr()
}

/// Ghidra's decompiler, set up for one target.
pub struct Engine {
    shim: *mut c_void,
    _turn: MutexGuard<'static, ()>,
}

impl Engine {
    /// Starts the engine, writing the processor's specifications into the folder `scratch`.
    /// Waits while another engine lives in this process.
    pub fn new(layout: &Layout, program: &dyn Program, scratch: &Path) -> Result<Self, String> {
        let turn = TURN.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let family = match layout.language.split(':').next().unwrap_or_default() {
            "PowerPC" => "ppc",
            "MIPS" => "mips",
            family => family,
        };
        for (name, bytes) in SPECS.iter().filter(|(name, _)| name.starts_with(family) || name.ends_with(".ldefs")) {
            std::fs::write(scratch.join(name), bytes).map_err(|error| format!("cannot write {name}: {error}"))?;
        }
        let specs = CString::new(scratch.as_os_str().as_encoded_bytes()).map_err(|error| error.to_string())?;
        let language = CString::new(layout.language.as_str()).map_err(|error| error.to_string())?;
        let host = Host { program: std::ptr::null_mut(), read, ask };
        // SAFETY: both strings are terminated and are copied; `turn` keeps other engines away from Ghidra's globals.
        let shim = unsafe { reprove_engine_new(specs.as_ptr(), language.as_ptr(), host) };
        let mut engine = Self { shim, _turn: turn };
        engine.run(program, protocol::start(layout))?;
        Ok(engine)
    }

    /// Decompiles one function.
    pub fn decompile(&mut self, program: &dyn Program, request: &Request) -> Result<Output, String> {
        Ok(protocol::output(&self.run(program, protocol::decompile(request))?))
    }

    /// The length and text of the instruction at `address`.
    pub fn disassemble(
        &mut self,
        program: &dyn Program,
        address: u64,
        context: Option<Context>,
    ) -> Option<(u8, String)> {
        let answer = self.run(program, format!("disassemble {address} {}", protocol::context(context))).ok()?;
        let (length, text) = answer.split_once(' ')?;
        Some((length.parse().ok()?, text.trim_end().to_owned()))
    }

    fn run(&mut self, program: &dyn Program, request: String) -> Result<String, String> {
        let request = CString::new(request).map_err(|error| error.to_string())?;
        let mut conversation = Conversation { program, answer: CString::default() };
        // SAFETY: `conversation` outlives the call, the shim catches its exceptions, and its answer is a
        // terminated string that is copied before the next request.
        let answer =
            unsafe { CStr::from_ptr(reprove_engine_run(self.shim, (&raw mut conversation).cast(), request.as_ptr())) };
        let answer = answer.to_string_lossy();
        match answer.split_at(1) {
            ("+", output) => Ok(output.to_owned()),
            (_, reason) => Err(reason.to_owned()),
        }
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        // SAFETY: the pointer came from `reprove_engine_new` and is not used again.
        unsafe { reprove_engine_free(self.shim) }
    }
}
