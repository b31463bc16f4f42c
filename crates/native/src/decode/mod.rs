//! What one instruction does to control flow, and which addresses it uses.
//!
//! Each processor's decoder follows constants through registers just far enough to see addresses that are
//! built in steps, and the tables of `switch` statements.

mod aarch64;
mod arm;
mod mips;
mod powerpc;
mod thumb;
mod x86;
mod x86_idioms;

pub use x86::is_program_counter_thunk;
pub(crate) use x86::text as x86_text;
pub use x86::{decoder as x86_decoder, formatter as x86_formatter};
pub(crate) use x86_idioms::{addresses_taken, method_calls, truncating_stores};

use crate::{Memory, Processor, ReferenceKind};

/// A table of jump destinations: each is `base + (entry << shift)`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Table {
    pub address: u64,
    pub width: u8,
    pub signed: bool,
    pub shift: u8,
    pub base: u64,
}

/// Where control goes after an instruction. On ARM, a destination's low bit selects Thumb.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum Flow {
    #[default]
    Next,
    Call(Option<u64>),
    Jump(u64),
    Branch(u64),
    Switch(Table),
    IndirectJump,
    Return,
    /// A trap: control goes nowhere.
    Stop,
}

/// An instruction's use of an address, or of a number.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Use {
    Memory {
        to: u64,
        kind: ReferenceKind,
        size: u8,
        is_float: bool,
    },
    /// `stored_at` is where the number's bytes are, if it is not spread over an instruction's bits.
    Number {
        value: u64,
        size: u8,
        stored_at: Option<u64>,
    },
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Step {
    pub length: u8,
    pub flow: Flow,
    /// The instruction may also do nothing and go on to the next.
    pub conditional: bool,
    /// The destination came from a register or from memory.
    pub indirect: bool,
    /// It does nothing, and compilers use it to fill gaps.
    pub is_padding: bool,
    /// Bytes of arguments that a return takes off the stack.
    pub pops: u16,
    /// The instruction without the addresses in it, to compare versions by.
    pub shape: u64,
}

/// Whether the function has its stack frame at some point. A jump made with a frame is no tail call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Frame {
    #[default]
    NotYet,
    Built,
    Released,
}

/// What is known at one point of a function.
#[derive(Clone, Default)]
pub(crate) struct State {
    pub values: [u64; 32],
    pub known: u32,
    /// A register that holds an entry of a table.
    pub entry: Option<(usize, Table)>,
    /// The last number compared with, which bounds a switch.
    pub bound: Option<u64>,
    pub frame: Frame,
    pub thumb: bool,
    /// Thumb instructions still under an `it`.
    pub conditionals: u8,
}

impl State {
    fn get(&self, register: usize) -> Option<u64> {
        (self.known >> register & 1 == 1).then(|| self.values[register])
    }

    fn set(&mut self, register: usize, value: Option<u64>) {
        self.values[register] = value.unwrap_or(0);
        self.known = self.known & !(1 << register) | u32::from(value.is_some()) << register;
        self.entry.take_if(|(holder, _)| *holder == register);
    }

    fn entry_in(&self, register: usize) -> Option<Table> {
        self.entry.filter(|(holder, _)| *holder == register).map(|(_, table)| table)
    }

    fn set_entry(&mut self, register: usize, table: Table) {
        self.set(register, None);
        self.entry = Some((register, table));
    }

    /// Forgets the registers in `mask`, as a call does.
    fn clobber(&mut self, mask: u32) {
        self.known &= !mask;
        self.entry = None;
    }

    /// Where a jump through `register` goes.
    fn jump_through(&self, register: usize) -> Flow {
        let switch = self.entry_in(register).map(Flow::Switch);
        self.get(register).filter(|to| *to != 0).map(Flow::Jump).or(switch).unwrap_or(Flow::IndirectJump)
    }
}

/// Decodes the instructions of one target.
#[derive(Clone, Copy)]
pub(crate) struct Decoder<'a> {
    pub memory: &'a Memory,
    pub position_independent: bool,
    pub got: Option<u64>,
}

impl Decoder<'_> {
    /// What is known on entry to the function at `address`.
    pub fn entry_state(&self, address: u64, thumb: bool) -> State {
        let mut state = State { thumb, ..State::default() };
        let in_stubs = self.memory.region(address).is_some_and(|region| region.kind == crate::RegionKind::Stubs);
        match self.memory.processor {
            Processor::X86 if in_stubs => state.set(3, self.got),
            Processor::PowerPc64Little => state.set(12, Some(address)),
            processor if processor.is_mips() => state.set(25, Some(address)),
            _ => {}
        }
        state
    }

    /// Decodes the instruction at `address`, whose bytes start `bytes`. Nothing if it is invalid.
    pub fn step(&self, address: u64, bytes: &[u8], state: &mut State, uses: &mut Vec<Use>) -> Option<Step> {
        let mut at = Site { decoder: self, address, state, uses };
        let processor = self.memory.processor;
        let word = |place: usize| bytes.get(place..place + 4).map(|word| processor.number(word) as u32);
        match processor {
            _ if processor.is_x86() => x86::step(&mut at, bytes),
            _ if at.state.thumb => thumb::step(&mut at, bytes),
            _ if !address.is_multiple_of(4) => None,
            Processor::Aarch64 => aarch64::step(&mut at, word(0)?),
            Processor::Arm | Processor::Thumb => arm::step(&mut at, word(0)?),
            _ if processor.is_mips() => mips::step(&mut at, word(0)?, word(4)),
            _ => powerpc::step(&mut at, word(0)?),
        }
    }
}

/// One instruction being decoded.
struct Site<'a> {
    decoder: &'a Decoder<'a>,
    address: u64,
    state: &'a mut State,
    uses: &'a mut Vec<Use>,
}

impl Site<'_> {
    fn wrap(&self, value: u64) -> u64 {
        if self.decoder.memory.processor.word() == 8 { value } else { value & 0xffff_ffff }
    }

    /// Notes a use of `to`. False if nothing is there.
    fn refer(&mut self, to: u64, kind: ReferenceKind, size: u8, is_float: bool) -> bool {
        let to = self.wrap(to);
        let mapped = self.decoder.memory.region(to).is_some();
        if mapped {
            self.uses.push(Use::Memory { to, kind, size, is_float });
        }
        mapped
    }

    /// Sets a register to an address that the instruction has just completed.
    fn form(&mut self, register: usize, address: Option<u64>) -> bool {
        self.state.set(register, address.map(|address| self.wrap(address)));
        address.is_some_and(|address| self.refer(address, ReferenceKind::Address, 0, false))
    }

    /// Notes a load, and gives its value if that cannot change.
    fn load(&mut self, from: u64, size: u8) -> Option<u64> {
        self.refer(from, ReferenceKind::Read, size, false);
        let memory = self.decoder.memory;
        let value = memory.constant(self.wrap(from), size)?;
        let is_address =
            memory.patch(self.wrap(from)).map_or(!self.decoder.position_independent, |patch| patch.is_pointer);
        if is_address && size == memory.processor.word() {
            self.refer(value, ReferenceKind::Address, 0, false);
        }
        Some(value)
    }

    /// Sets a register to a number spelled out in the instruction, which may be an address.
    fn number(&mut self, register: usize, value: u64) -> bool {
        self.state.set(register, Some(value));
        let is_address =
            !self.decoder.position_independent && value > 0xff && self.refer(value, ReferenceKind::Address, 0, false);
        if !is_address {
            self.uses.push(Use::Number { value, size: if value >> 32 == 0 { 4 } else { 8 }, stored_at: None });
        }
        is_address
    }

    fn relative(&self, offset: i64) -> u64 {
        self.wrap(self.address.wrapping_add_signed(offset))
    }
}

/// `count` bits of `word`, from bit `low` up.
fn bits(word: u32, low: u32, count: u32) -> u32 {
    word >> low & ((1 << count) - 1)
}

fn signed_bits(word: u32, low: u32, count: u32) -> i64 {
    crate::memory::sign_extend(bits(word, low, count).into(), count)
}
