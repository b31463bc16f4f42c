//! What the instrumenter needs to know of an instruction set.

use std::ops::Range;

use super::image::Image;
use super::liveness::Effect;
use super::{aarch64, x86};
use crate::function::scalar::Scalar;
use crate::harness::platform::Processor;

pub(super) const NO_REGISTER: u8 = 255;

/// As in `c/probe.c`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Source {
    Value,
    Memory,
    Vector,
    X87,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Extend {
    Whole,
    Unsigned32,
    Signed32,
    HighByte,
    WidenedFloat,
}

/// Something that a probe can read. Its value, or its address, is `base + (index << shift) + offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Operand {
    pub source: Source,
    pub size: u8,
    pub base: u8,
    pub index: u8,
    pub shift: u8,
    pub extend: Extend,
    pub offset: u64,
}

impl Operand {
    pub(super) const fn number(offset: u64) -> Self {
        let base = NO_REGISTER;
        let index = NO_REGISTER;
        Self { source: Source::Value, size: 8, base, index, shift: 0, extend: Extend::Whole, offset }
    }

    pub(super) const fn register(source: Source, base: u8, size: u8) -> Self {
        Self { source, base, size, ..Self::number(0) }
    }

    pub(super) fn bytes(self) -> impl Iterator<Item = u8> {
        let head = [self.source as u8, self.size, self.base, self.index, self.shift, self.extend as u8, 0, 0];
        head.into_iter().chain(self.offset.to_le_bytes())
    }
}

/// Where control goes after an instruction.
#[derive(Clone, Default, PartialEq)]
pub(super) enum Step {
    #[default]
    Next,
    Branch(u64),
    Jump(u64),
    Call(u64),
    /// `slot` is where the target is kept, if that is a fixed place.
    Indirect {
        target: Operand,
        call: bool,
        slot: Option<u64>,
    },
    Table {
        target: Operand,
        targets: Vec<u64>,
        table: Range<u64>,
    },
    /// With the bytes of arguments that it takes off the stack.
    Return(u16),
    Stop,
}

/// How the two sides of a comparison must stand for a condition to hold.
#[derive(Clone, Copy)]
pub(super) struct Condition {
    /// As x86 encodes it, where it does.
    pub nibble: Option<u8>,
    /// The name of the condition that differs only when both sides are equal.
    pub off_by_one: Option<&'static str>,
}

#[derive(Clone, Copy)]
pub(super) struct Compared {
    pub left: Operand,
    pub right: Operand,
    pub scalar: Scalar,
    /// The two are ANDed, and the result is compared with 0.
    pub masked: bool,
}

#[derive(Clone, Default)]
pub(super) struct Instruction {
    pub address: u64,
    pub length: u64,
    pub step: Step,
    pub text: String,
    /// Of a branch, or of a move or set.
    pub condition: Option<Condition>,
    pub compared: Option<Compared>,
    pub reads_flags: bool,
    pub sets_flags: bool,
    /// Where its result is afterwards.
    pub result: Option<Operand>,
    /// What it reads, or where stores are probed writes, unless that is on the stack.
    pub read: Option<Operand>,
    pub stores: bool,
    /// Its text with another immediate, if it can have one.
    pub changed: Option<String>,
    pub numbers: Vec<u64>,
    /// A fixed address that it names, with the type of what it reads there.
    pub refers: Option<(u64, Option<Scalar>)>,
    /// How many of that type it reads.
    pub elements: usize,
    pub unmeasured: Option<&'static str>,
    pub is_atomic: bool,
    pub uses_thread_local: bool,
    /// Whether it compares the stack protector's value, where the instruction itself shows that.
    pub checks_stack: bool,
    /// Whether it is arithmetic whose result the x87 keeps wider than its type.
    pub rounds_on_x87: bool,
    /// Whether it gives the x87 an integer, which stays exact though a float could not hold it.
    pub widens_integer: bool,
}

impl Instruction {
    pub(super) fn next(&self) -> u64 {
        self.address + self.length
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Variant {
    Same,
    Swapped,
    OffByOne,
    Immediate,
}

/// The instruction from which each was first reached.
pub(super) type Before<'a> = &'a dyn Fn(u64) -> Option<u64>;

/// Each piece of code is made to lie `at` some address, and leaves the registers, flags and stack as they were.
pub(super) trait Isa {
    fn decode(&self, image: &Image, address: u64, before: Before<'_>) -> Instruction;
    /// Of the instruction with which the bytes begin.
    fn effect(&self, bytes: &[u8]) -> Effect;
    /// An instruction that does not branch, as it must be in its new place.
    fn moved(&self, image: &Image, address: u64, variant: Variant, at: u64) -> Option<Vec<u8>>;
    /// Skips `distance` bytes when the instruction's condition holds.
    fn skip_if(&self, image: &Image, address: u64, variant: Variant, distance: usize) -> Vec<u8>;
    /// Calls `rp_probe`, through its veneer, for a site.
    fn probe(&self, at: u64, veneer: u64, site: u32) -> Vec<u8>;
    fn jump(&self, at: u64, to: u64, call: bool) -> Vec<u8>;
    fn far_jump(&self, at: u64, to: u64) -> Vec<u8>;
    /// Goes where the last probe said: by `cell`, or by the register that is given too.
    fn follow(&self, at: u64, cell: u64, target: Operand, call: bool) -> (Vec<u8>, u8);
    fn trap(&self) -> &'static [u8];
    fn padding(&self) -> &'static [u8];
}

pub(super) fn of(processor: Processor) -> &'static dyn Isa {
    match processor {
        Processor::X86 => &x86::X86 { bits: 32 },
        Processor::X86_64 => &x86::X86 { bits: 64 },
        Processor::Aarch64 => &aarch64::Aarch64,
    }
}

/// A jump table's step, if every entry leads into the code.
pub(super) fn table(
    image: &Image,
    target: Operand,
    table: Range<u64>,
    width: u64,
    entry: impl Fn(u64) -> u64,
) -> Option<Step> {
    let entries = table.clone().step_by(width as usize).map(|at| image.number(at, width as usize).map(&entry));
    let targets: Option<std::collections::BTreeSet<u64>> =
        entries.map(|to| to.filter(|to| image.is_code(*to))).collect();
    Some(Step::Table { target, targets: targets.filter(|all| !all.is_empty())?.into_iter().collect(), table })
}
