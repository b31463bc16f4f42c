//! Turns one instruction's p-code into [`Op`]s on the register file.
//!
//! Within an instruction, a jump's target is the index of one of its own ops. A jump to an address is a `Leave`.

use std::cell::{RefCell, RefMut};

use decompiler::{Lifter, Node, Pcode, Space};
use native::{Machine, Processor};

use super::convention::{Convention, Named};
use super::float::{self, Float};
use super::intrinsics;
use super::op::{Kind, Op, Operand, Slot, mask};
use super::registers::Registers;

/// The most bytes that one op works on.
const WIDEST: u8 = 16;

/// A processor: its instructions, registers and calling convention.
pub struct Instructions {
    lifter: RefCell<Lifter>,
    pub registers: Registers,
    pub convention: Convention,
}

impl Instructions {
    pub fn new(machine: Machine) -> Option<Self> {
        let named = Named::of(machine)?;
        let mut lifter = Lifter::new(named.specification)?;
        for (mode, value) in named.modes {
            lifter.set_mode(mode, *value, 0..0).then_some(())?;
        }
        let registers = Registers::new(&lifter.registers, machine.processor.is_big_endian());
        let convention = Convention::new(machine, &named, &registers)?;
        Some(Self { lifter: RefCell::new(lifter), registers, convention })
    }

    fn lifter_at(&self, address: u64, thumb: bool) -> RefMut<'_, Lifter> {
        let mut lifter = self.lifter.borrow_mut();
        if matches!(self.convention.machine.processor, Processor::Arm | Processor::Thumb) {
            lifter.set_mode("TMode", thumb.into(), address..address + 4);
        }
        lifter
    }

    /// The length and the ops of the instruction that `code` starts with. One that cannot be run is `Unknown`.
    pub fn lift(&self, address: u64, code: &[u8], thumb: bool) -> (u64, Vec<Op>) {
        if let Some(call) = self.system_call(code) {
            return call;
        }
        let (length, mut ops) = self.uncorrected(address, code, thumb);
        if self.is_x86() {
            ops = ops.and_then(|ops| correct_x86(ops, code, &self.text(address, code, thumb)));
        } else if self.convention.machine.processor == Processor::Aarch64 && may_be_atomic(code) {
            ops = ops.and_then(|ops| correct_aarch64(ops, &self.text(address, code, thumb)));
        }
        (length, ops.unwrap_or_else(|| vec![Op::Unknown]))
    }

    /// The length and the ops of an `fldcw`, which `lift` refuses. `None` for any other instruction.
    pub fn rounding_change(&self, address: u64, code: &[u8]) -> Option<(u64, Vec<Op>)> {
        if !self.is_x86() || !self.text(address, code, false).starts_with("fldcw") {
            return None;
        }
        let (length, ops) = self.uncorrected(address, code, false);
        Some((length, ops?))
    }

    fn is_x86(&self) -> bool {
        matches!(self.convention.machine.processor, Processor::X86 | Processor::X86_64)
    }

    fn uncorrected(&self, address: u64, code: &[u8], thumb: bool) -> (u64, Option<Vec<Op>>) {
        let mut lifter = self.lifter_at(address, thumb);
        let Some((length, steps)) = lifter.lift(address, code) else { return (1, None) };
        let mut builder = Builder {
            registers: &self.registers,
            convention: &self.convention,
            ops: Vec::new(),
            temporaries: temporaries(&steps),
            next_temporary: self.registers.temporaries.start,
            next_instruction: address + length,
        };
        (length, builder.translate(&steps, &lifter.operations).map(|()| builder.ops))
    }

    pub fn text(&self, address: u64, code: &[u8], thumb: bool) -> String {
        self.lifter_at(address, thumb).text(address, code)
    }
}

/// The x86 instructions that SLEIGH only approximates, or has wrong, and those that set the rounding mode, which
/// arithmetic here does not follow. They cannot be run.
const INEXACT_X86: &str = "fldenv fldl2e fldl2t fldlg2 fldln2 fldpi fnstenv fstenv fprem fprem1 fxam fyl2x fyl2xp1 \
    fldcw ldmxcsr vldmxcsr rcl rcr smsw vmulps vpextrb vpextrd";

/// Refuses what is inexact, and adds what matters to a run but would only clutter decompiled code.
fn correct_x86(mut ops: Vec<Op>, code: &[u8], text: &str) -> Option<Vec<Op>> {
    const EVEX: u8 = 0x62;
    const ADDRESS_PREFIXES: [u8; 7] = [0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65, 0x67];
    let mnemonic = text.split([' ', '.']).next()?;
    let first = *code.iter().find(|byte| !ADDRESS_PREFIXES.contains(byte))?;
    // AVX-512 has not been compared with a processor.
    let is_avx512 = first == EVEX || mnemonic.starts_with('k');
    if is_avx512 || INEXACT_X86.split(' ').any(|inexact| inexact == mnemonic) {
        return None;
    }
    match mnemonic {
        "lfence" | "mfence" | "sfence" => ops.push(Op::Barrier),
        // The first branch is taken on a source of zero, which leaves the destination as it was.
        "bsf" | "bsr" => *ops.iter_mut().find_map(Op::target_mut)? = ops.len(),
        _ => {}
    }
    Some(ops)
}

/// Whether an AArch64 instruction is among the exclusive, the atomic or the ordered accesses, by the bits of their groups.
fn may_be_atomic(code: &[u8]) -> bool {
    const GROUPS: [(u32, u32); 3] =
        [(0x3f00_0000, 0x0800_0000), (0x3b20_0c00, 0x3820_0000), (0x3f20_0c00, 0x1900_0000)];
    let word = code.first_chunk().map_or(0, |bytes| u32::from_le_bytes(*bytes));
    GROUPS.iter().any(|(fixed, bits)| word & fixed == *bits)
}

/// SLEIGH has AArch64's atomic instructions as plain ones. A load or a store gets its order back, and the rest are refused.
fn correct_aarch64(mut ops: Vec<Op>, text: &str) -> Option<Vec<Op>> {
    const ORDERED: &str = "ldar ldapr ldapur ldlar stlr stlur stllr";
    const CHANGING: &str = "cas swp ldx ldax ldadd ldclr ldeor ldset ldsm ldum stadd stclr steor stset stsm stum";
    let is_among = |stems: &str| stems.split(' ').any(|stem| text.starts_with(stem));
    if is_among(ORDERED) {
        ops.insert(0, Op::Barrier);
    }
    (!is_among(CHANGING)).then_some(ops)
}

/// The runs of bytes that an instruction's temporaries take, each with no place in the file yet.
fn temporaries(steps: &[Pcode]) -> Vec<(std::ops::Range<u64>, u32)> {
    let nodes = steps.iter().flat_map(|step| step.inputs.iter().chain(&step.output));
    let mut nodes: Vec<_> = nodes.filter(|node| node.space == Space::Temporary).collect();
    nodes.sort_by_key(|node| node.offset);
    let mut runs: Vec<(std::ops::Range<u64>, u32)> = Vec::new();
    for node in nodes {
        let end = node.offset + u64::from(node.size);
        match runs.last_mut() {
            Some((last, _)) if node.offset < last.end => last.end = last.end.max(end),
            _ => runs.push((node.offset..end, 0)),
        }
    }
    runs
}

/// The ops of one instruction, as they are made.
pub struct Builder<'a> {
    pub registers: &'a Registers,
    pub convention: &'a Convention,
    pub ops: Vec<Op>,
    temporaries: Vec<(std::ops::Range<u64>, u32)>,
    next_temporary: u32,
    next_instruction: u64,
}

pub fn number(value: u64, size: u8) -> Operand {
    Operand::Number { value: value & mask(u32::from(size) * 8) as u64, size }
}

impl Builder<'_> {
    pub fn temporary(&mut self, size: u8) -> Option<Slot> {
        let slot = Slot { at: self.next_temporary, size };
        self.next_temporary += u32::from(size);
        (self.next_temporary <= self.registers.temporaries.end).then_some(slot)
    }

    /// Adds an op that fills a new temporary of `size` bytes.
    pub fn value(&mut self, kind: Kind, size: u8, a: Operand, b: Operand) -> Option<Operand> {
        let out = self.temporary(size)?;
        self.compute(kind, out, a, b)?;
        Some(out.into())
    }

    pub fn copy(&mut self, out: Slot, a: Operand) -> Option<()> {
        self.compute(Kind::Copy, out, a, Operand::NONE)
    }

    pub fn compute(&mut self, kind: Kind, out: Slot, a: Operand, b: Operand) -> Option<()> {
        if out.size > WIDEST || a.size() > WIDEST {
            return self.compute_wide(kind, out, a, b);
        }
        if let Kind::Float(operation) = kind {
            float::is_supported(operation, a.bits(), u32::from(out.size) * 8).then_some(())?;
        }
        // What clears a register must not count as reading it.
        let clears = a == b && matches!(kind, Kind::Xor | Kind::Subtract | Kind::Less | Kind::SignedBorrow);
        let op = match (kind, b.number()) {
            _ if clears => Op::Compute { kind: Kind::Copy, out, a: number(0, out.size), b: Operand::NONE },
            (Kind::Or, Some(ones)) if u128::from(ones) == mask(a.bits()) => {
                Op::Compute { kind: Kind::Copy, out, a: b, b: Operand::NONE }
            }
            (Kind::Copy, _) => Op::Compute { kind, out, a: a.part(0, a.size().min(out.size)), b },
            _ => Op::Compute { kind, out, a, b },
        };
        self.ops.push(op);
        Some(())
    }

    fn compute_wide(&mut self, kind: Kind, out: Slot, a: Operand, b: Operand) -> Option<()> {
        matches!(kind, Kind::Copy | Kind::And | Kind::Or | Kind::Xor | Kind::Not).then_some(())?;
        for skipped in (0..out.size).step_by(WIDEST.into()) {
            let part = |operand: Operand| match operand.size().saturating_sub(skipped) {
                0 => Operand::NONE,
                left => operand.part(skipped, left.min(WIDEST)),
            };
            self.compute(kind, out.part(skipped, (out.size - skipped).min(WIDEST)), part(a), part(b))?;
        }
        Some(())
    }

    /// Each part of an access that one op can make: its address, the bytes of the value before it, and its size.
    fn accesses(&mut self, address: Operand, size: u8) -> Option<Vec<(Operand, u8, u8)>> {
        let mut parts = vec![(address, 0, size.min(WIDEST))];
        for skipped in (WIDEST..size).step_by(WIDEST.into()) {
            let further = self.value(Kind::Add, address.size(), address, number(skipped.into(), address.size()))?;
            parts.push((further, skipped, (size - skipped).min(WIDEST)));
        }
        (parts.len() == 1 || !self.convention.is_big_endian()).then_some(parts)
    }

    fn load(&mut self, out: Slot, address: Operand) -> Option<()> {
        for (address, skipped, size) in self.accesses(address, out.size)? {
            self.ops.push(Op::Load { out: out.part(skipped, size), address });
        }
        Some(())
    }

    fn store(&mut self, address: Operand, value: Operand) -> Option<()> {
        for (address, skipped, size) in self.accesses(address, value.size())? {
            self.ops.push(Op::Store { address, value: value.part(skipped, size) });
        }
        Some(())
    }

    fn slot(&mut self, node: &Node) -> Option<Slot> {
        let size = u8::try_from(node.size).ok()?;
        match node.space {
            Space::Register => self.registers.slot(node),
            Space::Temporary => {
                let (run, start) = self.temporaries.iter().find(|(run, _)| run.contains(&node.offset))?;
                let after = run.end - node.offset - u64::from(size);
                let within = if self.convention.is_big_endian() { after } else { node.offset - run.start };
                Some(Slot { at: start + within as u32, size })
            }
            Space::Memory | Space::Constant => self.temporary(size),
        }
    }

    fn operand(&mut self, node: &Node) -> Option<Operand> {
        if node.space == Space::Constant {
            return Some(number(node.offset, u8::try_from(node.size).ok()?));
        }
        let slot = self.slot(node)?;
        if node.space == Space::Memory {
            self.load(slot, number(node.offset, self.convention.word))?;
        }
        Some(slot.into())
    }

    fn translate(&mut self, steps: &[Pcode], operations: &[String]) -> Option<()> {
        for index in 0..self.temporaries.len() {
            let run = &self.temporaries[index].0;
            self.temporaries[index].1 = self.temporary(u8::try_from(run.end - run.start).ok()?)?.at;
        }
        let mut starts = Vec::new();
        let mut jumps = Vec::new();
        for (index, step) in steps.iter().enumerate() {
            starts.push(self.ops.len());
            if let Some(target) = self.control(step, index, steps.len())? {
                jumps.push((self.ops.len() - 1, target));
            } else if !is_control(step.opcode) {
                self.data(step, operations)?;
            }
        }
        starts.push(self.ops.len());
        for (op, step) in jumps {
            *self.ops[op].target_mut()? = *starts.get(step)?;
        }
        Some(())
    }

    /// Adds a step that passes control on. If its last op jumps to a step of this instruction, gives that step.
    fn control(&mut self, step: &Pcode, index: usize, count: usize) -> Option<Option<usize>> {
        if !is_control(step.opcode) {
            return Some(None);
        }
        let first = step.inputs.first()?;
        let within = match first.space {
            Space::Constant => index.checked_add_signed(first.offset as i32 as isize),
            Space::Memory if first.offset == self.next_instruction => Some(count),
            _ => None,
        };
        let address = number(first.offset, self.convention.word);
        let op = match (step.opcode, within) {
            // Code calls the next instruction to learn its own address.
            (BRANCH | CALL, Some(_)) => Op::Jump(0),
            (BRANCH, None) => Op::Leave { to: address },
            (CALL, None) => Op::Call { to: address },
            (CBRANCH, Some(_)) => Op::Branch { condition: self.operand(step.inputs.get(1)?)?, when: true, to: 0 },
            (CBRANCH, None) => {
                let condition = self.operand(step.inputs.get(1)?)?;
                self.ops.push(Op::Branch { condition, when: false, to: self.ops.len() + 2 });
                Op::Leave { to: address }
            }
            (BRANCHIND, _) => Op::Leave { to: self.operand(first)? },
            (CALLIND, _) => Op::Call { to: self.operand(first)? },
            _ => Op::Return { to: self.operand(first)? },
        };
        self.ops.push(op);
        Some(if matches!(step.opcode, BRANCH | CBRANCH | CALL) { within } else { None })
    }

    fn data(&mut self, step: &Pcode, operations: &[String]) -> Option<()> {
        let names_something = matches!(step.opcode, LOAD | STORE | CALLOTHER);
        let mut inputs = Vec::new();
        for node in &step.inputs[usize::from(names_something)..] {
            inputs.push(self.operand(node)?);
        }
        let out = match &step.output {
            Some(node) => Some(self.slot(node)?),
            None => None,
        };
        let a = inputs.first().copied().unwrap_or(Operand::NONE);
        let b = inputs.get(1).copied().unwrap_or(Operand::NONE);
        match (step.opcode, step.inputs[0].space) {
            (LOAD, Space::Memory) => self.load(out?, a)?,
            (LOAD, Space::Constant) => self.copy(out?, a)?,
            (STORE, Space::Memory) => self.store(a, b)?,
            (LOAD | STORE, _) => return None,
            (CALLOTHER, _) => intrinsics::expand(self, operations.get(step.inputs[0].offset as usize)?, out, &inputs)?,
            (opcode, _) => self.arithmetic(opcode, out?, a, b)?,
        }
        if let Some(node) = step.output.filter(|node| node.space == Space::Memory) {
            self.store(number(node.offset, self.convention.word), out?.into())?;
        }
        Some(())
    }

    fn arithmetic(&mut self, opcode: u8, out: Slot, a: Operand, b: Operand) -> Option<()> {
        let is_x86 = matches!(self.convention.machine.processor, Processor::X86 | Processor::X86_64);
        let round = Kind::Float(Float::Round);
        match opcode {
            INT_2COMP => self.compute(Kind::Subtract, out, number(0, a.size()), a),
            BOOL_NEGATE => self.compute(Kind::Xor, out, a, number(1, 1)),
            SUBPIECE => {
                let skipped = u8::try_from(b.number()?).ok()?;
                self.copy(out, a.part(skipped, a.size().checked_sub(skipped)?.min(out.size)))
            }
            FLOAT_NOTEQUAL => {
                let equal = self.value(Kind::Float(Float::Equal), 1, a, b)?;
                self.compute(Kind::Xor, out, equal, number(1, 1))
            }
            FLOAT_NEG | FLOAT_ABS => {
                let top = out.part(out.size - 1, 1);
                self.copy(out, a)?;
                let (kind, bits) = if opcode == FLOAT_NEG { (Kind::Xor, 0x80) } else { (Kind::And, 0x7f) };
                self.compute(kind, top, top.into(), number(bits, 1))
            }
            FLOAT_TRUNC => self.compute(Kind::Float(if is_x86 { Float::Truncate } else { Float::Saturate }), out, a, b),
            FLOAT_CEIL => self.compute(round, out, a, number(float::UP, 1)),
            FLOAT_FLOOR => self.compute(round, out, a, number(float::DOWN, 1)),
            FLOAT_ROUND if a.size() == 10 => {
                let control = self.registers.find("fpucontrolword")?;
                let direction = self.value(Kind::ShiftRight, 1, control.part(1, 1).into(), number(2, 1))?;
                self.compute(round, out, a, direction)
            }
            FLOAT_ROUND => self.compute(round, out, a, number(float::NEAREST, 1)),
            _ => self.compute(kind(opcode)?, out, a, b),
        }
    }
}

// Ghidra's numbers for the steps that are not one op with the same operands.
const LOAD: u8 = 2;
const STORE: u8 = 3;
const BRANCH: u8 = 4;
const CBRANCH: u8 = 5;
const BRANCHIND: u8 = 6;
const CALL: u8 = 7;
const CALLIND: u8 = 8;
const CALLOTHER: u8 = 9;
const RETURN: u8 = 10;
const INT_2COMP: u8 = 24;
const BOOL_NEGATE: u8 = 37;
const FLOAT_NOTEQUAL: u8 = 42;
const FLOAT_NEG: u8 = 51;
const FLOAT_ABS: u8 = 52;
const FLOAT_TRUNC: u8 = 56;
const FLOAT_CEIL: u8 = 57;
const FLOAT_FLOOR: u8 = 58;
const FLOAT_ROUND: u8 = 59;
const SUBPIECE: u8 = 63;

fn is_control(opcode: u8) -> bool {
    matches!(opcode, BRANCH | CBRANCH | BRANCHIND | CALL | CALLIND | RETURN)
}

fn kind(opcode: u8) -> Option<Kind> {
    Some(match opcode {
        1 | 17 => Kind::Copy,
        11 => Kind::Equal,
        12 => Kind::NotEqual,
        13 => Kind::SignedLess,
        14 => Kind::SignedLessOrEqual,
        15 => Kind::Less,
        16 => Kind::LessOrEqual,
        18 => Kind::SignExtend,
        19 => Kind::Add,
        20 => Kind::Subtract,
        21 => Kind::Carry,
        22 => Kind::SignedCarry,
        23 => Kind::SignedBorrow,
        25 => Kind::Not,
        26 | 38 => Kind::Xor,
        27 | 39 => Kind::And,
        28 | 40 => Kind::Or,
        29 => Kind::ShiftLeft,
        30 => Kind::ShiftRight,
        31 => Kind::SignedShiftRight,
        32 => Kind::Multiply,
        33 => Kind::Divide,
        34 => Kind::SignedDivide,
        35 => Kind::Remainder,
        36 => Kind::SignedRemainder,
        41 => Kind::Float(Float::Equal),
        43 => Kind::Float(Float::Less),
        44 => Kind::Float(Float::LessOrEqual),
        46 => Kind::Float(Float::IsNan),
        47 => Kind::Float(Float::Add),
        48 => Kind::Float(Float::Divide),
        49 => Kind::Float(Float::Multiply),
        50 => Kind::Float(Float::Subtract),
        53 => Kind::Float(Float::SquareRoot),
        54 => Kind::Float(Float::FromInteger),
        55 => Kind::Float(Float::Resize),
        72 => Kind::CountOnes,
        73 => Kind::LeadingZeros,
        _ => return None,
    })
}
