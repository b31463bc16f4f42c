//! The short sequences that an instrumented copy is made of. Unless noted, each leaves the
//! registers, the flags and the stack as it found them.

use std::mem::offset_of;

use iced_x86::Register::{EAX, ECX, EDX, RAX, RCX, RDX};
use iced_x86::{Code, Instruction, MemoryOperand, OpKind, Register};

use super::cache::{Cache, Cells, Emitted, cell};
use super::operands::operand_size;

pub(super) const JMP: &[u8] = &[0xe9];
pub(super) const CALL: &[u8] = &[0xe8];
pub(super) const JAE: &[u8] = &[0x0f, 0x83];
pub(super) const JNE: &[u8] = &[0x0f, 0x85];
const UD2: &[u8] = &[0x0f, 0x0b];

pub(super) fn memory_operand(instruction: &Instruction) -> MemoryOperand {
    MemoryOperand::new(
        instruction.memory_base(),
        instruction.memory_index(),
        instruction.memory_index_scale(),
        instruction.memory_displacement64() as i64,
        instruction.memory_displ_size(),
        false,
        instruction.segment_prefix(),
    )
}

fn plus(base: Register, displacement: i64) -> MemoryOperand {
    MemoryOperand::with_base_displ(base, displacement)
}

impl Cache {
    pub(super) fn count(&mut self, way: usize) -> Emitted {
        let counter = self.cell(offset_of!(Cells, counters) + way * 4);
        self.emit(Instruction::with2(Code::Mov_rm64_imm32, cell!(self, last_way), way as i32))?;
        self.store(cell!(self, rax), RAX)?;
        self.emit(Instruction::with2(Code::Mov_r32_rm32, EAX, counter))?;
        self.lea(RAX, plus(RAX, 1))?;
        self.emit(Instruction::with2(Code::Mov_rm32_r32, counter, EAX))?;
        self.load(RAX, cell!(self, rax))
    }

    /// Traps when the fuel is gone.
    pub(super) fn burn_fuel(&mut self) -> Emitted {
        const JRCXZ_OVER_JMP_OVER_TRAP: &[u8] = &[0xe3, 2, 0xeb, 2];
        self.store(cell!(self, rcx), RCX)?;
        self.load(RCX, cell!(self, fuel))?;
        self.lea(RCX, plus(RCX, -1))?;
        self.store(cell!(self, fuel), RCX)?;
        self.raw(JRCXZ_OVER_JMP_OVER_TRAP);
        self.raw(UD2);
        self.load(RCX, cell!(self, rcx))
    }

    /// Copies the low 64 bits of an operand into a cell.
    pub(super) fn capture(&mut self, instruction: &Instruction, operand: u32, into: MemoryOperand) -> Emitted {
        let register = instruction.op_register(operand);
        let (code, to) = match operand_size(instruction, operand) {
            1 => (Code::Movzx_r32_rm8, EAX),
            2 => (Code::Movzx_r32_rm16, EAX),
            4 => (Code::Mov_r32_rm32, EAX),
            _ => (Code::Mov_r64_rm64, RAX),
        };
        self.store(cell!(self, rax), RAX)?;
        match instruction.op_kind(operand) {
            OpKind::Register if register.is_gpr() => self.emit(Instruction::with2(code, to, register))?,
            OpKind::Register if register.is_vector_register() && register.number() < 16 => {
                self.emit(Instruction::with2(Code::Movq_rm64_xmm, RAX, Register::XMM0 + register.number() as u32))?;
            }
            OpKind::Memory => self.emit(Instruction::with2(code, to, memory_operand(instruction)))?,
            _ => self.set(RAX, instruction.try_immediate(operand).unwrap_or(0))?,
        }
        self.store(into, RAX)?;
        self.load(RAX, cell!(self, rax))
    }

    /// Appends the `left` and `right` cells to the log of comparisons.
    pub(super) fn log_comparison(&mut self, site: usize) -> Emitted {
        self.store(cell!(self, rax), RAX)?;
        self.store(cell!(self, rcx), RCX)?;
        self.next_index(cell!(self, compared))?;
        self.lea(RCX, MemoryOperand::with_base_index_scale(RCX, RCX, 2))?;
        self.lea(RAX, cell!(self, comparisons))?;
        self.lea(RCX, MemoryOperand::with_base_index_scale(RAX, RCX, 8))?;
        self.emit(Instruction::with2(Code::Mov_rm64_imm32, plus(RCX, 0), site as i32))?;
        for (offset, value) in [(8, cell!(self, left)), (16, cell!(self, right))] {
            self.load(RAX, value)?;
            self.store(plus(RCX, offset), RAX)?;
        }
        self.load(RAX, cell!(self, rax))?;
        self.load(RCX, cell!(self, rcx))
    }

    /// Advances a ring's count, and leaves the old index in RCX.
    fn next_index(&mut self, count: MemoryOperand) -> Emitted {
        self.load(RCX, count)?;
        self.lea(RCX, plus(RCX, 1))?;
        self.store(count, RCX)?;
        self.lea(RCX, plus(RCX, -1))?;
        self.emit(Instruction::with2(Code::Movzx_r32_rm16, ECX, Register::CX))
    }

    /// Logs a load that falls within `constants` at an offset whose byte in `marks` is still 0.
    pub(super) fn log_first_read(
        &mut self,
        load: &Instruction,
        site: usize,
        constants: &std::ops::Range<u64>,
        marks: u64,
    ) -> Emitted {
        const LAHF_SETO_AL: &[u8] = &[0x9f, 0x0f, 0x90, 0xc0];
        const ADD_AL_127_SAHF: &[u8] = &[0x04, 0x7f, 0x9e];
        self.store(cell!(self, rax), RAX)?;
        self.store(cell!(self, rcx), RCX)?;
        self.store(cell!(self, rdx), RDX)?;
        self.lea(RDX, memory_operand(load))?;
        self.raw(LAHF_SETO_AL);
        self.lea(RCX, plus(Register::RIP, constants.start as i64))?;
        self.emit(Instruction::with2(Code::Sub_r64_rm64, RDX, RCX))?;
        self.emit(Instruction::with2(Code::Cmp_rm64_imm32, RDX, (constants.end - constants.start) as i32))?;
        let outside = self.branch(JAE);
        self.set(RCX, marks)?;
        self.emit(Instruction::with2(Code::Cmp_rm8_imm8, MemoryOperand::with_base_index(RCX, RDX), 0))?;
        let known = self.branch(JNE);
        self.emit(Instruction::with2(Code::Mov_rm8_imm8, MemoryOperand::with_base_index(RCX, RDX), 1))?;
        self.next_index(cell!(self, first_reads))?;
        self.store(cell!(self, left), RAX)?;
        self.lea(RAX, cell!(self, reads))?;
        self.lea(RCX, MemoryOperand::with_base_index_scale(RAX, RCX, 8))?;
        self.emit(Instruction::with2(Code::Mov_rm32_imm32, plus(RCX, 0), site as i32))?;
        self.emit(Instruction::with2(Code::Mov_rm32_r32, plus(RCX, 4), EDX))?;
        self.load(RAX, cell!(self, left))?;
        self.land(outside);
        self.land(known);
        self.raw(ADD_AL_127_SAHF);
        self.load(RAX, cell!(self, rax))?;
        self.load(RCX, cell!(self, rcx))?;
        self.load(RDX, cell!(self, rdx))
    }

    /// Folds the `left` cell into the `probe` cell.
    pub(super) fn digest(&mut self) -> Emitted {
        self.store(cell!(self, rax), RAX)?;
        self.store(cell!(self, rcx), RCX)?;
        self.load(RAX, cell!(self, probe))?;
        self.load(RCX, cell!(self, left))?;
        self.lea(RAX, MemoryOperand::with_base_index_scale(RAX, RAX, 4))?;
        self.lea(RAX, MemoryOperand::with_base_index(RAX, RCX))?;
        self.store(cell!(self, probe), RAX)?;
        self.load(RAX, cell!(self, rax))?;
        self.load(RCX, cell!(self, rcx))
    }

    pub(super) fn set_cell(&mut self, cell: MemoryOperand, value: u64) -> Emitted {
        self.store(cell!(self, rax), RAX)?;
        self.set(RAX, value)?;
        self.store(cell, RAX)?;
        self.load(RAX, cell!(self, rax))
    }

    /// Jumps to the copy of the code at the `target` cell, by `copies`: a 32-bit offset for each
    /// byte of `text`. Code outside runs as it is. Changes the flags, which no indirect jump keeps.
    pub(super) fn dispatch(&mut self, text: &std::ops::Range<u64>, copies: u64) -> Emitted {
        self.store(cell!(self, rax), RAX)?;
        self.store(cell!(self, rcx), RCX)?;
        self.load(RAX, cell!(self, target))?;
        self.set(RCX, text.start)?;
        self.emit(Instruction::with2(Code::Sub_r64_rm64, RAX, RCX))?;
        self.emit(Instruction::with2(Code::Cmp_rm64_imm32, RAX, (text.end - text.start) as i32))?;
        let outside = self.branch(JAE);
        self.set(RCX, copies)?;
        self.emit(Instruction::with2(Code::Mov_r32_rm32, EAX, MemoryOperand::with_base_index_scale(RCX, RAX, 4)))?;
        self.emit(Instruction::with2(Code::Test_rm32_r32, EAX, EAX))?;
        let copied = self.branch(JNE);
        self.store(cell!(self, missed), RCX)?;
        self.raw(UD2);
        self.land(copied);
        self.set(RCX, self.start())?;
        self.emit(Instruction::with2(Code::Add_r64_rm64, RAX, RCX))?;
        self.store(cell!(self, target), RAX)?;
        self.land(outside);
        self.load(RAX, cell!(self, rax))?;
        self.load(RCX, cell!(self, rcx))?;
        self.emit(Instruction::with1(Code::Jmp_rm64, cell!(self, target)))
    }
}
