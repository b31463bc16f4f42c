//! The faults that an instruction can be given, and planting them in the instrumented copy.

use iced_x86::{Code, Instruction, Mnemonic, OpKind, Register};

use super::cache::{Emitted, cell};
use super::operands::{fixed_address, operand_size};
use super::probes::JMP;
use super::traced::Traced;
use super::{conditions, memory};
use crate::function::wire::Change;

/// The fuel past which a faulty run has hung, given what the clean one used.
pub(crate) fn faulty_fuel(clean: u64) -> u64 {
    clean * 32 + 50_000
}

/// Whether a fault in this instruction may have to replace it.
pub(super) fn may_change(instruction: &Instruction) -> bool {
    with_other_immediate(instruction).is_some() || fixed_address(instruction).is_some()
}

/// The instruction with its constant changed by the least amount. Stack frames are left alone.
pub(crate) fn with_other_immediate(instruction: &Instruction) -> Option<Instruction> {
    let mut changed = *instruction;
    let framed = |register| matches!(register, Register::RSP | Register::ESP | Register::RIP);
    if instruction.mnemonic() == Mnemonic::Lea {
        let (base, displacement) = (instruction.memory_base(), instruction.memory_displacement64());
        let local = matches!(base, Register::RBP | Register::EBP) && (displacement as i32) < 0;
        changed.set_memory_displacement64(displacement ^ 1);
        return (displacement != 0 && !framed(base) && !local && !framed(instruction.op0_register()))
            .then_some(changed);
    }
    let operand = instruction.op_count().checked_sub(1)?;
    let value = instruction.try_immediate(operand).ok()?;
    let vector =
        (0..operand).any(|it| instruction.op_kind(it) == OpKind::Register && !instruction.op_register(it).is_gpr());
    if vector || framed(instruction.op0_register()) || instruction.flow_control() != iced_x86::FlowControl::Next {
        return None;
    }
    use Mnemonic::*;
    let other = match instruction.mnemonic() {
        // The short form of a shift by one holds no constant.
        Shl | Shr | Sar | Rol | Ror | Rcl | Rcr | Sal if value == 1 => return None,
        // This takes the sign, and one less would do the same for any number that is not huge.
        Sar | Shr if value as usize + 1 == operand_size(instruction, 0) * 8 => 1,
        Shl | Shr | Sar | Rol | Ror | Sal | Shld | Shrd | Rorx | Bt | Bts | Btr | Btc => {
            value.checked_sub(1).unwrap_or(1)
        }
        // A mask loses its lowest bit, unless that is the sign of a short encoding.
        And | Or | Test if value & 0x7f != 0 || (value > 0 && value < 1 << 31) => value & (value - 1),
        _ if value & 0x7f == 0x7f => value - 1,
        _ => value + 1,
    };
    changed.try_set_immediate_u64(operand, other).ok()?;
    Some(changed)
}

/// What to put back afterwards.
#[must_use]
pub(super) struct Planted {
    code: Vec<(u64, Vec<u8>)>,
    entry: Option<u64>,
    at: u64,
}

impl Traced {
    /// Plants a fault; or, unless `faulty`, only the probe that watches its instruction.
    pub(super) fn plant(&mut self, address: u64, change: Change, faulty: bool) -> Option<Planted> {
        let (instruction, placed) = (self.flow.nodes.get(&address)?.instruction, *self.placed.get(&address)?);
        let mut planted = Planted { code: Vec::new(), entry: None, at: self.cache.at };
        let mut changed = instruction;
        match change {
            Change::SwapBranches | Change::OffByOne => {
                let nibble = conditions::nibble(&instruction)?;
                let other = if change == Change::OffByOne { conditions::off_by_one(nibble)? } else { nibble ^ 1 };
                let own = self.module.read(address, instruction.len());
                let own = conditions::nibble_offset(own).map(|offset| (placed.start + offset as u64, own[offset]));
                let opcodes = [Some((placed.counting_jump? - 5, 0x80)), own.filter(|_| placed.start < placed.end)];
                for (at, opcode) in opcodes.into_iter().flatten().filter(|_| faulty) {
                    planted.code.push((at, self.cache.patch(at, &[opcode & 0xf0 | other])));
                }
                return Some(planted);
            }
            Change::TableEntry { address } => {
                planted.entry = Some(self.module.base + address).filter(|_| faulty).inspect(|entry| flip(*entry));
                return Some(planted);
            }
            _ if !faulty => {}
            Change::Immediate => changed = with_other_immediate(&instruction)?,
            Change::Data => {
                let constant = self.module.read(fixed_address(&instruction)?, 64);
                let copy = &mut self.cache.cells().constant;
                copy[..constant.len()].copy_from_slice(constant);
                copy[0] ^= 1;
                changed.set_memory_base(Register::RIP);
                changed.set_memory_displ_size(8);
                changed.set_memory_displacement64(cell!(self.cache, constant).displacement as u64);
            }
        }
        let detour = self.cache.at;
        if self.cache.emit(Ok(changed)).and_then(|()| self.watch(&instruction, faulty)).is_err() {
            self.cache.at = planted.at;
            return None;
        }
        let back = self.cache.branch(JMP);
        self.cache.aim(back, placed.end);
        let distance = (detour.wrapping_sub(placed.start + 5) as u32).to_le_bytes();
        planted.code.push((placed.start, self.cache.patch(placed.start, &[JMP, &distance].concat())));
        Some(planted)
    }

    /// Digests what the instruction just produced. A comparison produces only decisions, which
    /// the counters show, unless its carry goes into arithmetic.
    fn watch(&mut self, instruction: &Instruction, faulty: bool) -> Emitted {
        use Mnemonic::*;
        let left = cell!(self.cache, left);
        self.cache.set_cell(left, 0)?;
        let register = instruction.op0_register();
        match instruction.mnemonic() {
            Cmp | Test | Bt | Ucomiss | Ucomisd | Comiss | Comisd | Vucomiss | Vucomisd | Vcomiss | Vcomisd => {
                let later = self.flow.nodes.range(instruction.next_ip()..).map(|(_, node)| &node.instruction);
                let user = later.take(16).find(|later| later.rflags_modified() != 0);
                if user.is_some_and(|user| matches!(user.mnemonic(), Adc | Sbb)) {
                    self.cache.emit(Instruction::with1(Code::Setb_rm8, left))?;
                }
            }
            _ if register.is_gpr() || register.is_vector_register() => self.cache.capture(instruction, 0, left)?,
            And | Or => self.cache.capture(instruction, 0, left)?,
            // A store, a push or an x87 load of another constant acts differently whenever it runs.
            _ => self.cache.set_cell(left, faulty.into())?,
        }
        self.cache.digest()
    }

    pub(super) fn remove(&mut self, planted: Planted) {
        for (at, bytes) in planted.code {
            self.cache.patch(at, &bytes);
        }
        planted.entry.into_iter().for_each(flip);
        self.cache.at = planted.at;
    }
}

fn flip(entry: u64) {
    memory::unprotect(entry);
    // SAFETY: a byte of the module's constants, now writable; it is flipped back after the trial.
    unsafe { memory::bytes(entry, 1)[0] ^= 1 };
}
