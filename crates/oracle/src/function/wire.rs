//! What the host and a runner say to each other.
//!
//! Cases and outcomes travel in batches of plain little-endian bytes, which the Python and
//! JavaScript runners read too. A case is a flags byte, then for each parameter its 64 bits and,
//! for a pointer, a 32-bit length and the bytes. An outcome is a 32-bit length, a status byte,
//! 64 bits, the writable buffers, and any remarks on what else the call did, as text.

use serde::{Deserialize, Serialize};

use super::case::{Case, Value};
use super::scalar::Scalar;
use super::signature::Signature;
use crate::signals;

/// In a case's flags: report the comparisons that it makes.
pub(crate) const LOG: u8 = 1;
/// In a case's flags: do not run it.
pub(crate) const SKIP: u8 = 2;
/// In a case's flags: fill the registers and the stack that the signature leaves unused, which are otherwise zero, and
/// the bits of each stub's result that it does not declare.
pub(crate) const JUMBLE: u8 = 4;
/// In an outcome's status: an allocation failed.
const STARVED: u8 = 0x80;

#[derive(Clone, Default)]
pub(crate) struct Batch {
    pub bytes: Vec<u8>,
    starts: Vec<usize>,
}

impl Batch {
    pub(crate) fn of<'a>(signature: &Signature, cases: impl IntoIterator<Item = &'a Case>) -> Self {
        let mut batch = Self::default();
        for case in cases {
            batch.push(signature, case, 0);
        }
        batch
    }

    pub(crate) fn push(&mut self, signature: &Signature, case: &Case, flags: u8) {
        self.starts.push(self.bytes.len());
        self.bytes.push(flags);
        for (param, value) in signature.params.iter().zip(case) {
            self.bytes.extend_from_slice(&value.bits.to_le_bytes());
            if param.kind.is_pointer() {
                self.bytes.extend_from_slice(&(value.bytes.len() as u32).to_le_bytes());
                self.bytes.extend_from_slice(&value.bytes);
            }
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.starts.len()
    }

    pub(crate) fn truncate(&mut self, count: usize) {
        if let Some(end) = self.starts.get(count) {
            self.bytes.truncate(*end);
            self.starts.truncate(count);
        }
    }

    pub(crate) fn skip(&mut self, index: usize) {
        self.bytes[self.starts[index]] |= SKIP;
    }

    pub(crate) fn raw(&self, index: usize) -> &[u8] {
        &self.bytes[self.starts[index]..self.starts.get(index + 1).copied().unwrap_or(self.bytes.len())]
    }

    pub(crate) fn case(&self, signature: &Signature, index: usize) -> Case {
        let mut arguments = Vec::new();
        take_case(signature, &mut self.raw(index), &mut arguments);
        arguments.into_iter().map(|(bits, bytes)| Value { bits, bytes: bytes.to_vec() }).collect()
    }
}

/// A [`Value`] that borrows its bytes from a batch.
pub(crate) type Argument<'a> = (u64, &'a [u8]);

/// Takes the next case off a batch's bytes, and gives its flags.
pub(crate) fn take_case<'a>(signature: &Signature, rest: &mut &'a [u8], into: &mut Vec<Argument<'a>>) -> Option<u8> {
    let flags = *rest.split_off_first()?;
    into.clear();
    for param in &signature.params {
        let bits = u64::from_le_bytes(rest.split_off(..8)?.try_into().ok()?);
        let length =
            if param.kind.is_pointer() { u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?) } else { 0 };
        into.push((bits, rest.split_off(..length as usize)?));
    }
    Some(flags)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Returned,
    /// The value is the signal.
    Crashed,
    /// Out of time, or of fuel.
    Hung,
    /// The value is the parameter's index, here and in the next.
    Overran,
    WroteInput,
    Exited,
    /// A script's exception. The message follows.
    Threw,
    Skipped,
}

impl Status {
    pub(crate) fn is_crash(self) -> bool {
        matches!(self, Self::Crashed | Self::Threw)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Outcome<'a>(&'a [u8]);

impl<'a> Outcome<'a> {
    const HEAD: usize = 9;

    pub(crate) fn status(self) -> Status {
        use Status::*;
        [Returned, Crashed, Hung, Overran, WroteInput, Exited, Threw, Skipped][usize::from(self.0[0] & !STARVED)]
    }

    /// Whether the case made one of its allocations fail.
    pub(crate) fn is_starved(self) -> bool {
        self.0[0] & STARVED != 0
    }

    pub(crate) fn value(self) -> u64 {
        Scalar::F64.load(&self.0[1..])
    }

    pub(crate) fn rest(self) -> &'a [u8] {
        &self.0[Self::HEAD..]
    }

    /// Whether the original's outcome agrees with `other`. Languages fail in their own ways: a division by zero is
    /// SIGFPE in C, an abort in Rust and an exception in Python, and a stray access is undefined in the first place.
    pub(crate) fn agrees(self, other: Self) -> bool {
        match (self.status(), other.status()) {
            (Status::Crashed, Status::Crashed) => match (self.value() as i32, other.value() as i32) {
                (signals::SEGV | signals::BUS, _) | (signals::FPE, signals::ABRT) => true,
                (ours, theirs) => ours == theirs,
            },
            (ours, theirs) => self == other || (ours.is_crash() && theirs.is_crash()),
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Outcomes {
    pub bytes: Vec<u8>,
    starts: Vec<usize>,
}

impl Outcomes {
    /// `None` unless the bytes are exactly `count` well-formed outcomes.
    pub(crate) fn parse(bytes: Vec<u8>, count: usize) -> Option<Self> {
        let mut starts = Vec::with_capacity(count);
        let mut at = 0;
        while at < bytes.len() {
            let length = u32::from_le_bytes(bytes.get(at..at + 4)?.try_into().ok()?) as usize;
            bytes
                .get(at + 4..at + 4 + length)
                .filter(|it| length >= Outcome::HEAD && it[0] & !STARVED <= Status::Skipped as u8)?;
            starts.push(at);
            at += 4 + length;
        }
        (starts.len() == count).then_some(Self { bytes, starts })
    }

    pub(crate) fn append(&mut self, more: Self) {
        if self.starts.is_empty() {
            *self = more;
            return;
        }
        self.starts.extend(more.starts.iter().map(|start| start + self.bytes.len()));
        self.bytes.extend(more.bytes);
    }

    pub(crate) fn pop(&mut self) {
        self.bytes.truncate(self.starts.pop().unwrap_or(0));
    }

    pub(crate) fn ends_hung(&self) -> bool {
        self.len().checked_sub(1).is_some_and(|last| self.get(last).status() == Status::Hung)
    }

    /// Makes up `count` outcomes with cases that were not run.
    pub(crate) fn skip_to(&mut self, count: usize) {
        while self.len() < count {
            self.push(Status::Skipped, 0, |_| {});
        }
    }

    /// Adds an outcome, whose last part `rest` appends.
    pub(crate) fn push(&mut self, status: Status, value: u64, rest: impl FnOnce(&mut Vec<u8>)) {
        let start = self.bytes.len();
        self.starts.push(start);
        self.bytes.extend_from_slice(&[0, 0, 0, 0, status as u8]);
        self.bytes.extend_from_slice(&value.to_le_bytes());
        rest(&mut self.bytes);
        let length = (self.bytes.len() - start - 4) as u32;
        self.bytes[start..start + 4].copy_from_slice(&length.to_le_bytes());
    }

    pub(crate) fn len(&self) -> usize {
        self.starts.len()
    }

    pub(crate) fn get(&self, index: usize) -> Outcome<'_> {
        Outcome(&self.bytes[self.starts[index] + 4..self.starts.get(index + 1).copied().unwrap_or(self.bytes.len())])
    }
}

/// Which code a runner is to load.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Load {
    pub signature: Signature,
    pub file: String,
    /// The same source built without optimisation, whose branches follow it. It is traced in place of `file`.
    pub guide: Option<String>,
    pub entry: Entry,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Entry {
    Original {
        address: u64,
    },
    /// The first of these names that is defined; or, if `guess`, the only exported function.
    Rebuild {
        names: Vec<String>,
        guess: bool,
    },
}

/// A runner's first message: the strings and numbers that the code holds.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Constants {
    pub texts: Vec<Vec<u8>>,
    pub ints: Vec<u64>,
    pub floats: Vec<f64>,
    /// The functions that a driver takes from it.
    pub linked: Vec<String>,
    /// Whether its results depend on where its compiler left a value in the x87. False for an original whose
    /// rounding the check asks for, bit for bit.
    pub rounds_on_x87: bool,
    /// Whether it gives the x87 integers, which then keep more bits than a float has.
    pub widens_integers: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// A batch follows. The answer is its outcomes, then [`Feedback`].
    Run { mode: Mode, manner: Manner, fresh_globals: bool },
    /// The answer is a [`Survey`].
    Survey { trust_domains: bool, ruled_out: machine::RuledOut },
    /// A batch follows. The answer is one [`Fate`] for each fault.
    Plant { faults: Vec<Fault>, fuel: u64, fresh_globals: bool },
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Mode {
    /// The code itself, with this much processor time for a case.
    Plain { patience_ms: u64 },
    /// An instrumented copy, with this many backward jumps for a case.
    Traced { fuel: u64 },
}

/// The circumstances of a call. All but the usual one are for the code as it is, and not for an instrumented copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Manner {
    Usual,
    /// `errno` is part of the outcome. An earlier call may have left it set.
    Errno {
        is_set: bool,
    },
    /// Nothing is forgiven. Each buffer and heap block touches unmapped memory at one edge, fresh memory is dirty, a
    /// leak or a misuse of the heap is part of the outcome, and the locale's letters are Latin-1's.
    Strict(Edge),
    /// The buffer `other` starts `shift` bytes after the start of the buffer `written`.
    Overlap {
        written: usize,
        other: usize,
        shift: i64,
    },
    /// Where a case gives one object for two pointers, one of them gets a copy, whose changes are put into the object
    /// afterwards. Code that compares the two pointers gets the one object after all.
    Apart,
    /// Nothing is called. The outcome is a declared global as it was loaded, or empty if the file only imports it.
    FirstValue {
        global: usize,
    },
    /// The x87 has this control word.
    X87 {
        control: u16,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Edge {
    Start,
    End,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Feedback {
    /// For each goal that was bettered, the case that now holds it.
    pub claims: Vec<(Goal, usize)>,
    pub logs: Vec<(usize, Vec<Comparison>)>,
    pub fuel: u64,
    pub wrote_globals: bool,
}

/// Something worth keeping a case for. Addresses are those of the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Goal {
    /// Going one way at a condition, about so many times in one call.
    Way {
        address: u64,
        way: u32,
        times: u8,
    },
    Near {
        address: u64,
        approach: Approach,
    },
    /// Going one way and later leaving by a certain other, hashed. What a branch computes may show at one exit only.
    Route {
        hash: u16,
    },
    /// Reading an entry of a constant table.
    Entry {
        address: u64,
    },
}

/// How the two sides of a comparison come close.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Approach {
    Below,
    Above,
    Bits,
    Equal,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Comparison {
    pub site: u32,
    /// Which time the site ran in this call; negative counts from the end.
    pub turn: i32,
    pub scalar: Scalar,
    pub left: u64,
    pub right: u64,
}

/// What a runner has seen of its code so far.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Survey {
    pub ways: Vec<Way>,
    pub faults: Vec<Fault>,
    pub tables: Vec<machine::Table>,
    pub imports: Vec<String>,
    /// Code that could not be followed.
    pub unmeasured: Vec<(u64, String)>,
    /// Effects that could not be compared.
    pub notes: Vec<String>,
    /// The first instruction that orders memory between threads.
    pub atomic: Option<u64>,
}

/// One direction of a condition.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Way {
    pub address: u64,
    /// The condition as written.
    pub condition: String,
    /// Such as `never taken`.
    pub missed: String,
    pub standing: Standing,
    /// `file:line`, from a script's runner.
    pub place: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Standing {
    Seen,
    Missed,
    /// Missed, and no argument of any type could reach it.
    Dead,
    /// Missed, and it leads straight to an abort or a panic.
    Guard,
    BySignature,
    ByDomain,
    BySolver,
    StackProtector,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Fault {
    /// Of the instruction.
    pub address: u64,
    pub change: Change,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Change {
    SwapBranches,
    OffByOne,
    Immediate,
    /// A constant that the instruction reads from read-only data.
    Data,
    TableEntry {
        address: u64,
    },
}

/// What became of a planted fault, with the index of the case that showed it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Fate {
    Caught(Option<usize>),
    /// The instruction acted differently, and no result changed.
    Harmless(usize),
    Unexercised,
}
