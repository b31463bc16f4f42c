//! x86, of 32 and 64 bits.

pub(crate) mod conditions;
mod effect;
pub(crate) mod immediates;
pub(crate) mod operands;
pub(super) mod tables;

use iced_x86::{
    Decoder, DecoderOptions, Encoder, FlowControl, Instruction as Raw, InstructionInfoFactory, Mnemonic, OpAccess,
    OpKind, Register,
};

use self::immediates::with_other_immediate;
use self::operands::{fixed_address, is_high_byte, is_write, operand_size};
use super::flow::{MAX_TABLE_ENTRIES, NOT_AN_INSTRUCTION, SYSTEM_CALL};
use super::image::Image;
use super::isa::{
    self, Before, Compared, Condition, Extend, Instruction, Isa, NO_REGISTER, Operand, Source, Step, Variant,
};
use super::liveness::Effect;
use crate::function::scalar::Scalar;
use crate::harness::platform::Processor;

pub(super) struct X86 {
    pub bits: u32,
}

fn number(register: Register) -> u8 {
    if register.is_gpr() { register.full_register().number() as u8 } else { NO_REGISTER }
}

fn operand(raw: &Raw, index: u32) -> Option<Operand> {
    let register = raw.op_register(index);
    let size = operand_size(raw, index).min(8) as u8;
    Some(match raw.op_kind(index) {
        OpKind::Register if is_high_byte(register) => {
            Operand { extend: Extend::HighByte, ..Operand::register(Source::Value, number(register), 1) }
        }
        OpKind::Register if register.is_gpr() => Operand::register(Source::Value, number(register), size),
        OpKind::Register if register.is_st() => Operand::register(Source::X87, register.number() as u8, 8),
        OpKind::Register if register.is_vector_register() && register.number() < 16 => {
            Operand::register(Source::Vector, register.number() as u8, 8)
        }
        OpKind::Memory if !matches!(raw.memory_segment(), Register::FS | Register::GS) && !raw.is_vsib() => Operand {
            source: Source::Memory,
            size,
            base: number(raw.memory_base()),
            index: number(raw.memory_index()),
            shift: raw.memory_index_scale().ilog2() as u8,
            ..Operand::number(raw.memory_displacement64())
        },
        _ => Operand::number(raw.try_immediate(index).ok()?),
    })
}

fn compared(raw: &Raw) -> Option<Compared> {
    use Mnemonic::*;
    let top = Operand::register(Source::X87, 0, 8);
    let (first, scalar) = match raw.mnemonic() {
        Fcom | Fcomp | Fcompp | Fucom | Fucomp | Fucompp | Fcomi | Fcomip | Fucomi | Fucomip => {
            let mut right =
                raw.op_count().checked_sub(1).map_or(Some(Operand { base: 1, ..top }), |last| operand(raw, last))?;
            right.extend = if right.size == 4 { Extend::WidenedFloat } else { right.extend };
            return Some(Compared { left: top, right, scalar: Scalar::F64, masked: false });
        }
        _ => operands::compared(raw)?,
    };
    let left = operand(raw, first)?;
    let right = operand(raw, first + 1)?;
    Some(Compared { left, right, scalar, masked: raw.mnemonic() == Test })
}

fn widens_integer(raw: &Raw) -> bool {
    use Mnemonic::*;
    matches!(raw.mnemonic(), Fild | Fiadd | Fisub | Fisubr | Fimul | Fidiv | Fidivr | Ficom | Ficomp)
}

fn rounds_on_x87(raw: &Raw) -> bool {
    use Mnemonic::*;
    let adds = matches!(raw.mnemonic(), Fadd | Faddp | Fsub | Fsubp | Fsubr | Fsubrp);
    adds || matches!(raw.mnemonic(), Fmul | Fmulp | Fdiv | Fdivp | Fdivr | Fdivrp | Fsqrt) || widens_integer(raw)
}

fn varied(nibble: u8, variant: Variant) -> u8 {
    match variant {
        Variant::Swapped => nibble ^ 1,
        Variant::OffByOne => conditions::off_by_one(nibble).unwrap_or(nibble),
        _ => nibble,
    }
}

impl X86 {
    pub(super) fn of(image: &Image) -> Option<Self> {
        let platform = image.guest.platform;
        (platform.processor != Processor::Aarch64).then_some(Self { bits: platform.word() as u32 * 8 })
    }

    pub(super) fn raw(&self, image: &Image, address: u64) -> Raw {
        Decoder::with_ip(self.bits, image.read(address, 15), address, DecoderOptions::NONE).decode()
    }

    fn uses_thread_local(&self, image: &Image, raw: &Raw) -> bool {
        /// In a thread's block: on Windows the table of its variables, and on Linux the words that are none.
        const TABLE_32: u64 = 0x2c;
        const TABLE_64: u64 = 0x58;
        const SYSTEM_CALL_AND_PROTECTOR: [u64; 2] = [0x10, 0x14];
        const PROTECTOR_64: u64 = 0x28;
        let offset = raw.memory_displacement64();
        match (image.guest.platform.windows, self.bits) {
            (true, 32) => raw.segment_prefix() == Register::FS && offset == TABLE_32,
            (true, _) => raw.segment_prefix() == Register::GS && offset == TABLE_64,
            (false, 32) => raw.segment_prefix() == Register::GS && !SYSTEM_CALL_AND_PROTECTOR.contains(&offset),
            (false, _) => {
                raw.segment_prefix() == Register::FS && (raw.memory_base() != Register::None || offset != PROTECTOR_64)
            }
        }
    }

    pub(super) fn earlier<'a>(
        &'a self,
        image: &'a Image,
        address: u64,
        before: Before<'a>,
    ) -> impl Iterator<Item = Raw> + 'a {
        std::iter::successors(before(address), move |at| before(*at)).take(2000).map(|at| self.raw(image, at))
    }

    fn writer(&self, image: &Image, address: u64, register: Register, before: Before<'_>) -> Option<Raw> {
        let mut factory = InstructionInfoFactory::new();
        self.earlier(image, address, before).find(|earlier| {
            let mut used = factory.info(earlier).used_registers().iter();
            used.any(|used| used.register().full_register() == register.full_register() && is_write(used.access()))
        })
    }

    /// A call that only fetches its own return address, as code that does the same: a move or a push.
    pub(super) fn fetch_of_address(&self, image: &Image, raw: &Raw) -> Option<Vec<u8>> {
        let target = Some(raw.near_branch_target()).filter(|_| raw.is_call_near() && self.bits == 32)?;
        let opcode = match image.read(target, 4) {
            _ if target == raw.next_ip() => 0x68,
            [0x8b, operands, 0x24, 0xc3] if operands & 0xc7 == 4 => 0xb8 + (operands >> 3),
            _ => return None,
        };
        Some([&[opcode][..], &raw.next_ip32().to_le_bytes()].concat())
    }

    /// On 32 bits, position-independent code finds everything from a register that holds the offset table.
    fn address_with_got(&self, image: &Image, raw: &Raw) -> Option<u64> {
        let got = image.got.filter(|_| self.bits == 32 && raw.memory_base().is_gpr())?;
        Some((got as u32).wrapping_add(raw.memory_displacement32()).into())
    }

    /// Reads a table of addresses, or of 32-bit offsets from a base that is added afterwards.
    fn table(&self, image: &Image, jump: &Raw, target: Operand, before: Before<'_>) -> Option<Step> {
        let earlier = || self.earlier(image, jump.ip(), before);
        let indexed = |raw: &Raw| raw.memory_index().is_gpr() && raw.mnemonic() != Mnemonic::Lea;
        let load = std::iter::once(*jump).chain(earlier().take(8)).find(indexed)?;
        let offset = load.memory_displacement64();
        let width = load.memory_size().size() as u64;
        let (start, base) = match load.memory_base() {
            Register::None => (offset, 0),
            _ if self.bits == 32 => (self.address_with_got(image, &load)?, image.got?),
            register => {
                let own = |register| {
                    fixed_address(
                        &self.writer(image, load.ip(), register, before).filter(|it| it.mnemonic() == Mnemonic::Lea)?,
                    )
                };
                let base = own(register).or_else(|| own(load.memory_index()))?;
                (base.wrapping_add(offset), base)
            }
        };
        let bound = earlier().take(24).find(|it| it.is_jcc_short_or_near() || it.mnemonic() == Mnemonic::And)?;
        let limit = || {
            let setter = self.earlier(image, bound.ip(), before).find(|it| it.rflags_modified() != 0);
            setter.filter(|it| it.mnemonic() == Mnemonic::Cmp)?.try_immediate(1).ok()
        };
        let count = match bound.mnemonic() {
            Mnemonic::And => bound.try_immediate(1).ok()?.checked_add(1)?,
            Mnemonic::Ja | Mnemonic::Jbe => limit()?.checked_add(1)?,
            Mnemonic::Jae | Mnemonic::Jb => limit()?,
            _ => return None,
        };
        (count <= MAX_TABLE_ENTRIES && matches!(width, 4 | 8)).then_some(())?;
        let entry = |entry: u64| match self.bits {
            32 => u64::from((base + entry) as u32),
            _ if width == 4 => base.wrapping_add_signed((entry as i32).into()),
            _ => entry,
        };
        isa::table(image, target, start..start.checked_add(count * width)?, width, entry)
    }

    fn indirect(&self, image: &Image, raw: &Raw, before: Before<'_>) -> Option<Step> {
        let call = raw.is_call_near_indirect();
        let target = operand(raw, 0).filter(|_| call || raw.is_jmp_near_indirect())?;
        let loaded =
            || self.writer(image, raw.ip(), raw.op0_register(), before).filter(|it| it.mnemonic() == Mnemonic::Mov);
        let through = if raw.op0_kind() == OpKind::Register { loaded() } else { Some(*raw) };
        let in_table = |raw: &Raw| {
            let plain = raw.memory_base() == Register::EBX && raw.memory_index() == Register::None;
            let thunk = !call && before(raw.ip()).is_none_or(|from| self.raw(image, from).next_ip() != raw.ip());
            self.address_with_got(image, raw).filter(|_| plain && thunk)
        };
        let slot = through.and_then(|raw| fixed_address(&raw).or_else(|| in_table(&raw)));
        let table = (!call && slot.is_none()).then(|| self.table(image, raw, target, before)).flatten();
        Some(table.unwrap_or(Step::Indirect { target, call, slot }))
    }

    /// Leaves alone a constant that is an address, or that leads to the offset table.
    fn changed(&self, image: &Image, raw: &Raw) -> Option<Raw> {
        let immediate = raw.op_count().checked_sub(1).and_then(|last| raw.try_immediate(last).ok());
        let address = immediate.is_some_and(|value| image.extent.contains(&value) && self.bits == 32);
        with_other_immediate(raw).filter(|_| !address && !self.leads_to_got(image, raw))
    }

    /// Whether it adds the distance from itself to the offset table.
    pub(super) fn leads_to_got(&self, image: &Image, raw: &Raw) -> bool {
        let immediate = raw.op_count().checked_sub(1).and_then(|last| raw.try_immediate(last).ok());
        immediate
            .zip(image.got)
            .is_some_and(|(value, got)| raw.ip32().wrapping_add(value as u32).abs_diff(got as u32) <= 1)
    }

    fn relative(opcode: &[u8], at: u64, to: u64) -> Vec<u8> {
        [opcode, &(to.wrapping_sub(at + opcode.len() as u64 + 4) as u32).to_le_bytes()].concat()
    }
}

impl Isa for X86 {
    fn decode(&self, image: &Image, address: u64, before: Before<'_>) -> Instruction {
        let raw = self.raw(image, address);
        let mut factory = InstructionInfoFactory::new();
        let info = factory.info(&raw);
        let target = raw.near_branch_target();
        let (step, unmeasured) = match raw.flow_control() {
            _ if raw.is_invalid() => (Step::Stop, Some(NOT_AN_INSTRUCTION)),
            _ if matches!(raw.mnemonic(), Mnemonic::Hlt | Mnemonic::Int3) => (Step::Stop, None),
            FlowControl::Next => (Step::Next, None),
            FlowControl::ConditionalBranch => (Step::Branch(target), None),
            FlowControl::UnconditionalBranch => (Step::Jump(target), None),
            FlowControl::Return => (Step::Return(raw.try_immediate(0).unwrap_or(0) as u16), None),
            FlowControl::Exception => (Step::Stop, None),
            FlowControl::Call if self.fetch_of_address(image, &raw).is_some() => (Step::Next, None),
            FlowControl::Call if raw.is_call_near() => (Step::Call(target), None),
            FlowControl::IndirectCall | FlowControl::IndirectBranch
                if let Some(step) = self.indirect(image, &raw, before) =>
            {
                (step, None)
            }
            _ => (Step::Next, Some(SYSTEM_CALL)),
        };
        let memory = (0..raw.op_count()).find(|index| raw.op_kind(*index) == OpKind::Memory);
        let local = raw.memory_index() == Register::None
            && number(raw.memory_base()) == 5
            && (raw.memory_displacement32() as i32) < 0;
        let probed =
            |access| matches!(access, OpAccess::Read | OpAccess::CondRead) || image.probes_stores && is_write(access);
        let read = memory.filter(|index| probed(info.op_access(*index)));
        let read = read
            .filter(|_| matches!(step, Step::Next | Step::Indirect { .. }) && number(raw.memory_base()) != 4 && !local);
        let changed = self.changed(image, &raw).filter(|_| step == Step::Next);
        let nibble = conditions::nibble(&raw);
        let other = nibble.filter(|_| conditions::nibble_offset(image.read(address, raw.len())).is_some());
        let condition = Condition { nibble, off_by_one: other.and_then(conditions::off_by_one).map(conditions::name) };
        let immediates = (0..raw.op_count()).filter_map(|index| raw.try_immediate(index).ok());
        let displacement = (raw.mnemonic() == Mnemonic::Lea).then(|| match self.bits {
            32 => raw.memory_displacement32() as i32 as u64,
            _ => raw.memory_displacement64(),
        });
        let refers = fixed_address(&raw).or(self.address_with_got(image, &raw)).or(immediates.clone().next());
        Instruction {
            address,
            length: raw.len().max(1) as u64,
            text: conditions::show(&raw, image.base),
            condition: (nibble.is_some() || matches!(step, Step::Branch(_))).then_some(condition),
            compared: compared(&raw),
            reads_flags: raw.rflags_read() != 0,
            sets_flags: raw.rflags_modified() & 0x3f != 0,
            result: (raw.op_count() > 0 && is_write(info.op0_access())).then(|| operand(&raw, 0)).flatten(),
            read: read.and_then(|index| operand(&raw, index)),
            stores: memory.is_some_and(|index| is_write(info.op_access(index))),
            numbers: immediates.chain(displacement).filter(|_| changed.is_some()).collect(),
            changed: changed.map(|changed| conditions::show(&changed, image.base)),
            refers: refers.map(|at| (at, operands::element(&raw).filter(|_| read.is_some()))),
            elements: raw.memory_size().element_count(),
            step,
            unmeasured,
            is_atomic: operands::is_atomic(&raw),
            uses_thread_local: self.uses_thread_local(image, &raw),
            checks_stack: conditions::checks_stack(&raw),
            rounds_on_x87: rounds_on_x87(&raw),
            widens_integer: widens_integer(&raw),
        }
    }

    fn effect(&self, bytes: &[u8]) -> Effect {
        effect::of(&Decoder::new(self.bits, bytes, DecoderOptions::NONE).decode())
    }

    fn moved(&self, image: &Image, address: u64, variant: Variant, at: u64) -> Option<Vec<u8>> {
        let raw = self.raw(image, address);
        let encode = |raw: Raw| {
            let mut encoder = Encoder::new(self.bits);
            encoder.encode(&raw, at).ok().map(|_| encoder.take_buffer())
        };
        let mut bytes = match self.fetch_of_address(image, &raw) {
            Some(bytes) => bytes,
            None if variant == Variant::Immediate => encode(self.changed(image, &raw)?)?,
            None if raw.is_ip_rel_memory_operand() => encode(raw)?,
            None => image.read(address, raw.len()).to_vec(),
        };
        match (conditions::nibble(&raw), conditions::nibble_offset(&bytes)) {
            (Some(nibble), Some(offset)) => bytes[offset] = bytes[offset] & 0xf0 | varied(nibble, variant),
            // An x87 move has its opposite in the next opcode.
            (Some(_), None) => bytes[0] ^= u8::from(variant == Variant::Swapped),
            _ => {}
        }
        Some(bytes)
    }

    fn skip_if(&self, image: &Image, address: u64, variant: Variant, distance: usize) -> Vec<u8> {
        let raw = self.raw(image, address);
        let distance = (distance as u32).to_le_bytes();
        let Some(nibble) = conditions::nibble(&raw) else {
            // `loop` and `jecxz` reach only 127 bytes, so they hop to a full jump.
            let hop: &[u8] = if variant == Variant::Swapped { &[5, 0xe9] } else { &[2, 0xeb, 5, 0xe9] };
            return [image.read(address, raw.len() - 1), hop, &distance].concat();
        };
        [&[0x0f, 0x80 | varied(nibble, variant)][..], &distance].concat()
    }

    fn probe(&self, at: u64, veneer: u64, site: u32) -> Vec<u8> {
        // `lea` steps over the red zone, and back, without changing the flags.
        let (down, up): (&[u8], &[u8]) = match self.bits {
            32 => (&[], &[0x8d, 0x64, 0x24, 4]),
            _ => (&[0x48, 0x8d, 0x64, 0x24, 0x80], &[0x48, 0x8d, 0xa4, 0x24, 0x88, 0, 0, 0]),
        };
        let push = [down, &[0x68], &site.to_le_bytes()].concat();
        [&push, &self.jump(at + push.len() as u64, veneer, true), up].concat()
    }

    fn jump(&self, at: u64, to: u64, call: bool) -> Vec<u8> {
        Self::relative(&[if call { 0xe8 } else { 0xe9 }], at, to)
    }

    fn far_jump(&self, at: u64, to: u64) -> Vec<u8> {
        if self.bits == 32 {
            self.jump(at, to, false)
        } else {
            [&[0xff, 0x25, 0, 0, 0, 0][..], &to.to_le_bytes()].concat()
        }
    }

    fn follow(&self, at: u64, cell: u64, _: Operand, call: bool) -> (Vec<u8>, u8) {
        let opcode = [0xff, if call { 0x15 } else { 0x25 }];
        let absolute = || [&opcode[..], &(cell as u32).to_le_bytes()].concat();
        (if self.bits == 32 { absolute() } else { Self::relative(&opcode, at, cell) }, NO_REGISTER)
    }

    fn trap(&self) -> &'static [u8] {
        &[0x0f, 0x0b]
    }

    fn padding(&self) -> &'static [u8] {
        &[0x90]
    }
}
