//! What is known of the registers, the stack frame and the flags, and how an instruction changes it.
//!
//! This decides what is excused, so it errs one way only: whatever it does not model can be anything.

use std::collections::BTreeMap;

use iced_x86::{Instruction, InstructionInfoFactory, Mnemonic, OpKind, Register};

use super::interval::Known;
use super::x86::conditions;
use super::x86::operands::{fixed_address, is_high_byte, is_write, operand_size};
use crate::function::scalar::Scalar;

const RSP: usize = 4;
const RBP: usize = 5;
const XMM0: usize = 16;
pub(super) const SYSTEM_V: Abi = Abi { word: 8, arguments: &[7, 6, 2, 1, 8, 9], saved: &[3, RSP, RBP, 12, 13, 14, 15] };
/// A 32-bit callee is given what is known of this many words of the stack.
const STACKED_ARGUMENTS: i64 = 16;

/// A calling convention, with registers by their numbers.
#[derive(PartialEq)]
pub(super) struct Abi {
    pub word: usize,
    pub arguments: &'static [usize],
    pub saved: &'static [usize],
}

/// Reads a number of some size, if it lies in read-only data.
type Constants<'a> = &'a dyn Fn(u64, usize) -> Option<u64>;

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Register(usize),
    Slot(i64),
}

/// The flags, as the comparison that set them.
#[derive(Clone, Copy, PartialEq)]
struct Compared {
    left: Known,
    right: Known,
    size: usize,
    float: bool,
    /// Where `left` still is.
    place: Option<Place>,
    unequal: bool,
}

#[derive(Clone, PartialEq)]
pub(super) struct State {
    abi: &'static Abi,
    registers: [Known; 32],
    slots: BTreeMap<i64, (usize, Known)>,
    /// An address in the frame may be held somewhere unseen, so any store or call may change a slot.
    leaked: bool,
    flags: Option<Compared>,
}

impl Compared {
    fn may_tie(self) -> bool {
        match (self.left, self.right) {
            _ if self.unequal => false,
            (Known::Float { low, high, .. }, Known::Float { low: least, high: most, .. }) => {
                low <= most && least <= high
            }
            (left, right) => self.float || left.may_equal(right, self.size),
        }
    }
}

fn number(register: Register) -> Option<usize> {
    match register {
        _ if register.is_gpr() => Some(register.full_register().number()),
        _ if register.is_vector_register() && register.number() < 16 => Some(XMM0 + register.number()),
        _ => None,
    }
}

impl State {
    pub(super) fn unknown(abi: &'static Abi) -> Self {
        Self { abi, registers: [Known::Nothing; 32], slots: BTreeMap::new(), leaked: true, flags: None }
    }

    pub(super) fn start(abi: &'static Abi) -> Self {
        let mut state = Self { leaked: false, ..Self::unknown(abi) };
        state.registers[RSP] = Known::Stack(0);
        state
    }

    pub(super) fn with_arguments(arguments: &[(bool, Known)]) -> Self {
        let mut entry = Self::start(&SYSTEM_V);
        let mut ints = SYSTEM_V.arguments.iter().copied();
        let mut floats = XMM0..XMM0 + 8;
        let mut stacked = 0;
        for &(float, known) in arguments {
            match if float { floats.next() } else { ints.next() } {
                Some(register) => entry.registers[register] = known,
                None => {
                    stacked += 8;
                    entry.slots.insert(stacked, (8, known));
                }
            }
        }
        entry
    }

    /// Whether the two sides of the last comparison can be equal.
    pub(super) fn may_tie(&self) -> bool {
        self.flags.is_none_or(Compared::may_tie)
    }

    pub(super) fn join(&self, other: &Self, widen: bool) -> Self {
        let registers = std::array::from_fn(|index| self.registers[index].join(other.registers[index], widen));
        let lost = |state: &Self| {
            (0..16).any(|index| matches!(state.registers[index], Known::Stack(_)) && registers[index] == Known::Nothing)
        };
        let slot = |(offset, (size, known)): (&i64, &(usize, Known))| {
            let (_, theirs) = other.slots.get(offset).filter(|(theirs, _)| theirs == size)?;
            Some((*offset, (*size, known.join(*theirs, widen))))
        };
        let leaked = self.leaked || other.leaked || lost(self) || lost(other);
        let flags = self.flags.filter(|_| self.flags == other.flags).or_else(|| {
            let ours = self.flags?;
            let theirs = other.flags?;
            let same = (ours.size, ours.float, ours.place) == (theirs.size, theirs.float, theirs.place);
            let left = ours.left.join(theirs.left, widen);
            let right = ours.right.join(theirs.right, widen);
            same.then_some(Compared { left, right, unequal: ours.unequal && theirs.unequal, ..ours })
        });
        Self { abi: self.abi, registers, slots: self.slots.iter().filter_map(slot).collect(), leaked, flags }
    }

    /// `state` is the callee's, with nothing known yet.
    pub(super) fn for_callee(&self, mut state: Self) -> Self {
        let floats = (XMM0..XMM0 + 8).filter(|_| *self.abi == SYSTEM_V);
        let in_frame = |known: Known| matches!(known, Known::Stack(_));
        for index in self.abi.arguments.iter().copied().chain(floats).filter(|it| !in_frame(self.registers[*it])) {
            state.registers[index] = self.registers[index];
        }
        if let (Known::Stack(top), 4) = (self.registers[RSP], self.abi.word) {
            let stacked = self.slots.range(top..top + 4 * STACKED_ARGUMENTS).filter(|(_, slot)| !in_frame(slot.1));
            state.slots.extend(stacked.map(|(offset, slot)| (offset - top + 4, *slot)));
        }
        state
    }

    pub(super) fn get(&self, register: usize) -> Known {
        self.registers[register]
    }

    pub(super) fn set(&mut self, register: usize, known: Known) {
        self.write(Place::Register(register), self.abi.word, known);
    }

    pub(super) fn set_slot(&mut self, offset: i64, known: Known) {
        self.write(Place::Slot(offset), self.abi.word, known);
    }

    pub(super) fn forget_slots(&mut self) {
        self.slots.clear();
        self.flags = None;
    }

    /// By an amount that may not be known.
    pub(super) fn move_stack(&mut self, by: Option<i64>) {
        self.registers[RSP] = match (self.registers[RSP], by) {
            (Known::Stack(top), Some(by)) => Known::Stack(top + by),
            _ => Known::Nothing,
        };
        self.leaked |= by.is_none();
    }

    /// Sets the flags as a comparison of a register does.
    pub(super) fn compare(&mut self, register: usize, right: Known, size: usize) {
        let place = Some(Place::Register(register));
        let left = self.registers.get(register).map(|known| known.cut(size));
        self.flags = left.map(|left| Compared { left, right, size, float: false, place, unequal: false });
    }

    pub(super) fn without_flags(self) -> Self {
        Self { flags: None, ..self }
    }

    /// As [`Known::cut`]. An address in the frame is whole in one word.
    fn cut(&self, known: Known, size: usize) -> Known {
        if matches!(known, Known::Stack(_)) && size == self.abi.word { known } else { known.cut(size) }
    }

    pub(super) fn after_call(&mut self) {
        for index in (0..32).filter(|index| !self.abi.saved.contains(index)) {
            self.registers[index] = Known::Nothing;
        }
        let top = if let (Known::Stack(top), false) = (self.registers[RSP], self.leaked) { top } else { i64::MAX };
        self.slots.retain(|offset, _| *offset >= top);
        self.flags = None;
    }

    /// The state in which a condition holds, or `None` if it cannot.
    pub(super) fn given(&self, nibble: u8) -> Option<Self> {
        let mut state = self.clone();
        let Some(flags) = &mut state.flags else { return Some(state) };
        let left = flags.left;
        let right = flags.right;
        let size = flags.size;
        let name = conditions::name(nibble);
        if flags.float {
            let (Known::Float { low, high, .. }, Known::Float { low: least, high: most, .. }) = (left, right) else {
                flags.unequal |= name == "ne";
                return Some(state);
            };
            let open = match name {
                "p" => false,
                "b" => low < most,
                "be" => low <= most,
                "a" => high > least,
                "ae" => high >= least,
                "e" => flags.may_tie(),
                _ => true,
            };
            flags.unequal |= name == "ne";
            return open.then_some(state);
        }
        let signed = matches!(name, "l" | "le" | "g" | "ge" | "s" | "ns");
        let (low, high) = left.view(size, signed);
        let (least, most) = right.view(size, signed);
        let (low, high) = match name {
            "e" if !flags.may_tie() => return None,
            "e" => (low.max(least), high.min(most)),
            "b" | "l" => (low, high.min(most - 1)),
            "be" | "le" => (low, high.min(most)),
            "a" | "g" => (low.max(least + 1), high),
            "ae" | "ge" => (low.max(least), high),
            "s" if (least, most) == (0, 0) => (low, high.min(-1)),
            "ns" if (least, most) == (0, 0) => (low.max(0), high),
            "ne" if low == high && (low, high) == (least, most) => return None,
            _ => (low, high),
        };
        if low > high {
            return None;
        }
        flags.unequal |= matches!(name, "ne" | "b" | "l" | "a" | "g");
        let refine = |known: Known| match name {
            "ne" if least == most => known.without(least, size),
            // The other view may already say more.
            _ if known.span(size).1 - known.span(size).0 < high - low => known,
            _ => known.narrowed((low, high), size),
        };
        flags.left = refine(left);
        match flags.place {
            Some(Place::Register(index)) => state.registers[index] = refine(state.registers[index]),
            Some(Place::Slot(offset)) => {
                state
                    .slots
                    .entry(offset)
                    .and_modify(|(_, known)| *known = refine(*known))
                    .or_insert((size, flags.left))
                    .0 = size
            }
            None => {}
        }
        Some(state)
    }

    fn address(&self, instruction: &Instruction) -> Known {
        let word = self.abi.word;
        let displacement =
            Scalar::Int { bytes: word as u8, signed: true }.wrap(instruction.memory_displacement64()) as i64;
        let narrow = |register: Register| register.is_gpr() && register.size() < word;
        let part = |register| number(register).map(|index| self.registers[index]);
        match (part(instruction.memory_base()), part(instruction.memory_index())) {
            _ if matches!(instruction.memory_segment(), Register::FS | Register::GS) => Known::Nothing,
            _ if narrow(instruction.memory_base()) || narrow(instruction.memory_index()) || instruction.is_vsib() => {
                Known::Nothing
            }
            (Some(Known::Stack(offset)), None) => Known::Stack(offset.wrapping_add(displacement)),
            (base, index) => {
                let [base, index] = [base, index].map(|part| part.map_or((0, 0), |known| known.span(word)));
                let scale = i128::from(instruction.memory_index_scale());
                let displacement = i128::from(displacement);
                Known::between(base.0 + index.0 * scale + displacement, base.1 + index.1 * scale + displacement, word)
            }
        }
    }

    pub(super) fn indexed_read(&self, instruction: &Instruction) -> Option<(u64, u64)> {
        instruction.op_kinds().find(|kind| *kind == OpKind::Memory)?;
        let (low, high) = self.address(instruction).view(8, false);
        (low < high && high - low < 1 << 16).then_some((low as u64, high as u64))
    }

    fn place(&self, instruction: &Instruction, operand: u32) -> Option<Place> {
        match (instruction.op_kind(operand), self.address(instruction)) {
            (OpKind::Register, _) if is_high_byte(instruction.op_register(operand)) => None,
            (OpKind::Register, _) => number(instruction.op_register(operand)).map(Place::Register),
            (OpKind::Memory, Known::Stack(offset)) => Some(Place::Slot(offset)),
            _ => None,
        }
    }

    /// The low `size` bytes of an operand.
    fn read(&self, instruction: &Instruction, operand: u32, size: usize) -> Known {
        let known = match self.place(instruction, operand) {
            Some(Place::Register(index)) => self.registers[index],
            Some(Place::Slot(offset)) => {
                self.slots.get(&offset).filter(|slot| slot.0 >= size).map_or(Known::Nothing, |slot| slot.1)
            }
            None => instruction.try_immediate(operand).map_or(Known::Nothing, |value| Known::exactly(value, 8)),
        };
        self.cut(known, size)
    }

    fn read_float(&self, instruction: &Instruction, operand: u32, scalar: Scalar, constants: Constants<'_>) -> Known {
        let fixed = fixed_address(instruction).filter(|_| instruction.op_kind(operand) == OpKind::Memory);
        let bytes = scalar.size();
        let constant = fixed.and_then(|at| constants(at, scalar.size()));
        let known = constant.map_or_else(|| self.read(instruction, operand, bytes), |bits| Known::exactly(bits, bytes));
        match known.view(bytes, false) {
            (bits, same) if bits == same && !scalar.float(bits as u64).is_nan() => {
                Known::Float { low: scalar.float(bits as u64), high: scalar.float(bits as u64), bytes }
            }
            _ => known,
        }
    }

    fn write(&mut self, place: Place, size: usize, known: Known) {
        self.leaked |= matches!(known, Known::Stack(_)) && !matches!(place, Place::Register(RSP | RBP));
        match place {
            Place::Register(index) => self.registers[index] = known,
            Place::Slot(offset) => {
                self.slots
                    .retain(|start, (length, _)| *start + *length as i64 <= offset || offset + size as i64 <= *start);
                self.slots.insert(offset, (size, known));
            }
        }
        if let Some(flags) = self.flags.as_mut().filter(|flags| {
            flags.place == Some(place) || matches!((flags.place, place), (Some(Place::Slot(_)), Place::Slot(_)))
        }) {
            flags.place = None;
        }
    }

    /// The value that an instruction gives its first operand, where it is modelled.
    fn result(&self, instruction: &Instruction, constants: Constants<'_>) -> Option<Known> {
        use Mnemonic::*;
        let size = Some(operand_size(instruction, 0).min(8)).filter(|size| *size > 0)?;
        let read = |operand| self.read(instruction, operand, size);
        let extend = |signed| {
            let from = operand_size(instruction, 1);
            let (low, high) = self.read(instruction, 1, from).view(from, signed);
            Known::between(low, high, size)
        };
        let same =
            instruction.op1_kind() == OpKind::Register && instruction.op0_register() == instruction.op1_register();
        let count = instruction.try_immediate(1).ok();
        let mask = size as u64 * 8 - 1;
        Some(match (instruction.mnemonic(), instruction.op_count()) {
            (Xor | Sub | Pxor | Xorps | Xorpd, 2) if same => Known::exactly(0, size),
            (Movss, 2) => self.read_float(instruction, 1, Scalar::F32, constants).cut(4),
            (Movsd, 2) if !instruction.is_string_instruction() => {
                self.read_float(instruction, 1, Scalar::F64, constants)
            }
            (Movaps | Movapd, 2)
                if instruction.op1_kind() == OpKind::Register && instruction.op0_kind() == OpKind::Register =>
            {
                self.registers[number(instruction.op1_register())?]
            }
            (Mov | Movq, 2) => read(1),
            (Movd, 2) => self.read(instruction, 1, 4),
            (Movzx, 2) => extend(false),
            (Movsx | Movsxd, 2) => extend(true),
            (Lea, 2) => self.cut(self.address(instruction), size),
            (Add | Sub, 2) => {
                let (by_low, by_high) = if count.is_some() { read(1).view(size, true) } else { read(1).span(size) };
                let (by_low, by_high) =
                    if instruction.mnemonic() == Add { (by_low, by_high) } else { (-by_high, -by_low) };
                match read(0) {
                    Known::Stack(offset) if count.is_some() => Known::Stack(offset.wrapping_add(by_low as i64)),
                    left => Known::between(left.span(size).0 + by_low, left.span(size).1 + by_high, size),
                }
            }
            (And, 2) => Known::between(0, read(0).view(size, false).1.min(read(1).view(size, false).1), size),
            (Shl, 2) => {
                let (low, high) = read(0).span(size);
                let count = count.filter(|count| *count < 32)?;
                Known::between(low << count, high << count, size)
            }
            (Shr | Sar, 2) => {
                let (low, high) = read(0).view(size, instruction.mnemonic() == Sar);
                let count = count.filter(|count| *count <= mask)?;
                Known::between(low >> count, high >> count, size)
            }
            _ => return None,
        })
    }

    fn compared(&self, instruction: &Instruction, constants: Constants<'_>) -> Option<Compared> {
        use Mnemonic::*;
        let float = |scalar: Scalar| {
            let [left, right] = [0, 1].map(|operand| self.read_float(instruction, operand, scalar, constants));
            Compared { left, right, size: scalar.size(), float: true, place: None, unequal: false }
        };
        let size = operand_size(instruction, 0);
        let right = match instruction.mnemonic() {
            Ucomiss | Comiss => return Some(float(Scalar::F32)),
            Ucomisd | Comisd => return Some(float(Scalar::F64)),
            Cmp => self.read(instruction, 1, size),
            Test if instruction.op1_kind() == OpKind::Register
                && instruction.op0_register() == instruction.op1_register() =>
            {
                Known::exactly(0, size)
            }
            _ => return None,
        };
        let whole = |place: &Place| !matches!(place, Place::Slot(offset) if self.slots.get(offset).is_some_and(|slot| slot.0 != size));
        let place = self.place(instruction, 0).filter(whole);
        Some(Compared { left: self.read(instruction, 0, size), right, size, float: false, place, unequal: false })
    }

    pub(super) fn apply(
        &mut self,
        instruction: &Instruction,
        constants: Constants<'_>,
        factory: &mut InstructionInfoFactory,
    ) {
        if let Some(compared) = self.compared(instruction, constants) {
            self.flags = Some(compared);
            return;
        }
        if instruction.rflags_modified() != 0 {
            self.flags = None;
        }
        let top = self.registers[RSP];
        let moved = i64::from(instruction.stack_pointer_increment());
        let word = self.abi.word;
        match (instruction.mnemonic(), top, self.place(instruction, 0)) {
            (Mnemonic::Push, Known::Stack(top), _) if moved == -(word as i64) => {
                self.write(Place::Slot(top + moved), word, self.read(instruction, 0, word));
                return self.write(Place::Register(RSP), 8, Known::Stack(top + moved));
            }
            (Mnemonic::Pop, Known::Stack(top), Some(place @ Place::Register(_))) if moved == word as i64 => {
                self.write(Place::Register(RSP), 8, Known::Stack(top + moved));
                return self.write(place, 8, Known::Nothing);
            }
            (Mnemonic::Cdqe, ..) => {
                let (low, high) = self.registers[0].view(4, true);
                return self.write(Place::Register(0), 8, Known::between(low, high, 8));
            }
            _ => {}
        }
        let info = factory.info(instruction);
        let result = self.result(instruction, constants);
        let modelled = result.zip(self.place(instruction, 0));
        // An address in the frame that goes anywhere but into a plain load or store is lost from sight.
        let in_frame =
            |register| number(register).is_some_and(|index| matches!(self.registers[index], Known::Stack(_)));
        let as_value = (0..instruction.op_count())
            .any(|it| instruction.op_kind(it) == OpKind::Register && in_frame(instruction.op_register(it)));
        let as_address = in_frame(instruction.memory_base()) || in_frame(instruction.memory_index());
        let followed = matches!(modelled, Some((Known::Stack(_), _)));
        let plain = instruction.mnemonic() != Mnemonic::Lea && matches!(self.address(instruction), Known::Stack(_));
        self.leaked |= !followed && (as_value || (as_address && !plain));
        if let Some((known, place)) = modelled {
            // Writing four bytes of a vector register does not clear the rest, as it does for the others.
            let vector = matches!(place, Place::Register(XMM0..)) && matches!(known, Known::Int { bytes: 4, .. });
            return self.write(place, operand_size(instruction, 0), if vector { Known::Nothing } else { known });
        }
        for stored in info.used_memory().iter().filter(|used| is_write(used.access())) {
            match self.address(instruction) {
                Known::Stack(offset) if plain && stored.memory_size().size() > 0 => {
                    self.write(Place::Slot(offset), stored.memory_size().size(), Known::Nothing);
                }
                _ if self.leaked || !matches!(top, Known::Stack(_)) || moved != 0 => {
                    self.slots.clear();
                    self.flags = None;
                }
                _ => {}
            }
        }
        for used in info.used_registers().iter().filter(|used| is_write(used.access())) {
            // A bit scan of zero leaves its destination whole.
            let scan = matches!(instruction.mnemonic(), Mnemonic::Bsf | Mnemonic::Bsr | Mnemonic::Cmpxchg);
            let cleared = !scan
                && instruction.op0_register().is_gpr32()
                && number(instruction.op0_register()) == number(used.register())
                && is_write(info.op0_access());
            if let Some(index) = number(used.register()) {
                self.write(Place::Register(index), 8, if cleared { Known::any(4) } else { Known::Nothing });
            }
        }
    }
}
