//! The memory that holds an instrumented copy of a function, and the cells that it writes.

use std::io;

use iced_x86::{Code, Encoder, IcedError, Instruction, MemoryOperand, Register};

use super::memory::{self, PAGE};
use super::module::Module;

pub(super) const MAX_WAYS: usize = 1 << 18;
/// Both logs are rings indexed by 16 bits, which wraps without touching the flags.
pub(super) const LOG_ENTRIES: usize = 1 << 16;
const CODE_BYTES: u64 = 96 << 20;

#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct Logged {
    pub site: u64,
    pub left: u64,
    pub right: u64,
}

/// Instrumented code reaches these relative to its own address, so it needs no register for them.
#[repr(C, align(64))]
pub(super) struct Cells {
    /// The altered copy of a constant, while a fault is planted in one.
    pub constant: [u8; 64],
    pub rax: u64,
    pub rcx: u64,
    pub rdx: u64,
    pub left: u64,
    pub right: u64,
    pub target: u64,
    pub fuel: u64,
    /// A digest of what the instruction under a planted fault produced.
    pub probe: u64,
    /// Nonzero after an indirect jump to code that has no copy yet.
    pub missed: u64,
    /// The site of the string comparison being called.
    pub site: u64,
    /// The way that was counted last.
    pub last_way: u64,
    pub compared: u64,
    pub first_reads: u64,
    pub counters: [u32; MAX_WAYS],
    pub comparisons: [Logged; LOG_ENTRIES],
    /// The site and the offset of each constant read for the first time.
    pub reads: [[u32; 2]; LOG_ENTRIES],
}

/// A memory operand for one of the [`Cells`].
macro_rules! cell {
    ($cache:expr, $field:ident) => {
        $cache.cell(std::mem::offset_of!($crate::runner::cache::Cells, $field))
    };
}
pub(super) use cell;

pub(super) type Emitted = Result<(), IcedError>;

pub(super) struct Cache {
    start: u64,
    /// Where the next instruction goes.
    pub at: u64,
    encoder: Encoder,
}

impl Cache {
    /// Within 2 GiB of the module, so that copied instructions still reach its data.
    pub(super) fn near(module: &Module) -> io::Result<Self> {
        const STEP: u64 = 128 << 20;
        let cells = (size_of::<Cells>() as u64).next_multiple_of(PAGE);
        let anchor = module.text.start / PAGE * PAGE;
        let places = (1..12).flat_map(|step| [anchor.saturating_sub(step * STEP), anchor + step * STEP]);
        let start = places.filter(|at| *at > 0).find_map(|at| memory::map(at, cells + CODE_BYTES, true).ok());
        let start = start.ok_or_else(|| io::Error::other("no room beside it for an instrumented copy"))?;
        Ok(Self { start, at: start + cells, encoder: Encoder::new(64) })
    }

    pub(super) fn start(&self) -> u64 {
        self.start
    }

    pub(super) fn cells(&mut self) -> &mut Cells {
        // SAFETY: the mapping starts with zeroed `Cells`, and foreign code does not run during this borrow.
        unsafe { &mut *(self.start as *mut Cells) }
    }

    pub(super) fn cell(&self, offset: usize) -> MemoryOperand {
        MemoryOperand::with_base_displ(Register::RIP, (self.start + offset as u64) as i64)
    }

    /// Overwrites emitted code, and gives what was there.
    pub(super) fn patch(&mut self, at: u64, bytes: &[u8]) -> Vec<u8> {
        let end = self.start + size_of::<Cells>() as u64 + CODE_BYTES;
        assert!(self.start <= at && at + bytes.len() as u64 <= end, "the instrumented copy is too large");
        // SAFETY: inside the mapping, as just checked.
        let place = unsafe { memory::bytes(at, bytes.len()) };
        let old = place.to_vec();
        place.copy_from_slice(bytes);
        old
    }

    pub(super) fn raw(&mut self, bytes: &[u8]) {
        self.patch(self.at, bytes);
        self.at += bytes.len() as u64;
    }

    pub(super) fn emit(&mut self, instruction: Result<Instruction, IcedError>) -> Emitted {
        let encoded = self.encoder.encode(&instruction?, self.at);
        let bytes = self.encoder.take_buffer();
        encoded.map(|_| self.raw(&bytes))
    }

    pub(super) fn load(&mut self, register: Register, from: MemoryOperand) -> Emitted {
        self.emit(Instruction::with2(Code::Mov_r64_rm64, register, from))
    }

    pub(super) fn store(&mut self, to: MemoryOperand, register: Register) -> Emitted {
        self.emit(Instruction::with2(Code::Mov_rm64_r64, to, register))
    }

    pub(super) fn lea(&mut self, register: Register, of: MemoryOperand) -> Emitted {
        self.emit(Instruction::with2(Code::Lea_r64_m, register, of))
    }

    pub(super) fn set(&mut self, register: Register, value: u64) -> Emitted {
        self.emit(Instruction::with2(Code::Mov_r64_imm64, register, value))
    }

    /// Emits a jump or call with this opcode and a 32-bit distance to be filled in by [`Self::aim`].
    pub(super) fn branch(&mut self, opcode: &[u8]) -> u64 {
        self.raw(opcode);
        self.raw(&[0; 4]);
        self.at
    }

    /// `branch` is the address after the jump.
    pub(super) fn aim(&mut self, branch: u64, target: u64) {
        self.patch(branch - 4, &(target.wrapping_sub(branch) as u32).to_le_bytes());
    }

    /// Makes an earlier branch arrive here.
    pub(super) fn land(&mut self, branch: u64) {
        self.aim(branch, self.at);
    }
}
