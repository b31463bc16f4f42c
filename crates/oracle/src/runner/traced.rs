//! An instrumented copy of a function and its callees. The loaded file itself is never changed,
//! so the C library that the runner lives on can be an original too.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use iced_x86::{Code, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register, UsedMemory};

use super::cache::{Cache, Emitted, MAX_WAYS, cell};
use super::flow::{Callee, Flow, Step};
use super::module::Module;
use super::operands::{self, fixed_address, is_write, operand_size};
use super::probes::{CALL, JMP, JNE};
use super::{conditions, memory, strings};
use crate::function::scalar::Scalar;

/// A counter: a condition's address, with 1 where it held and 0 where not, or a jump table's target by index.
pub(crate) type WayId = (u64, u32);

/// A place that logs two values.
#[derive(Clone, Copy)]
pub(crate) struct Site {
    pub address: u64,
    pub scalar: Scalar,
    /// The values are ANDed and the result is compared with 0.
    pub masked: bool,
}

/// Where an instruction went, so that a fault can be planted there.
#[derive(Clone, Copy)]
pub(super) struct Placed {
    /// At least five bytes long, to make room for a jump.
    pub start: u64,
    pub end: u64,
    /// The end of the jump that counts its condition.
    pub counting_jump: Option<u64>,
}

pub(super) struct Traced {
    pub module: Module,
    pub flow: Flow,
    pub cache: Cache,
    /// Where the copy of the function starts.
    pub entry: u64,
    pub ways: Vec<WayId>,
    pub sites: Vec<Site>,
    /// The address of each instruction whose reads of constants are logged.
    pub loads: Vec<u64>,
    pub placed: BTreeMap<u64, Placed>,
    /// A byte for each of the module's constants: nonzero once it was read.
    marks: u64,
    copies: u64,
    dispatch: u64,
    /// Branches still to be aimed, and the original address that each means.
    loose: Vec<(u64, u64)>,
    stores_to_globals: bool,
}

impl Traced {
    /// Whether the code has a store to a global. One of the value that is there already changes nothing here, and
    /// does in a program that has run for a while.
    pub(super) fn stores_to_globals(&self) -> bool {
        self.stores_to_globals
    }

    fn stores_to_global(&self, instruction: &Instruction) -> bool {
        let stores = |used: &UsedMemory| is_write(used.access()) && used.base() != Register::RSP;
        fixed_address(instruction).is_some_and(|address| self.module.is_global(address))
            && InstructionInfoFactory::new().info(instruction).used_memory().iter().any(stores)
    }

    pub(super) fn new(module: Module) -> io::Result<Self> {
        let mut cache = Cache::near(&module)?;
        let marks = memory::map(0, module.constants.end - module.constants.start, false)?;
        let copies = memory::map(0, (module.text.end - module.text.start) * 4, false)?;
        let dispatch = cache.at;
        cache.dispatch(&module.text, copies).map_err(io::Error::other)?;
        strings::log_into(cache.start(), &module.constants);
        let (flow, placed, entry) = (Flow::default(), BTreeMap::new(), module.entry);
        let (ways, sites, loads, loose, stores_to_globals) = Default::default();
        let mut traced = Self {
            module,
            flow,
            cache,
            entry,
            ways,
            sites,
            loads,
            placed,
            marks,
            copies,
            dispatch,
            loose,
            stores_to_globals,
        };
        traced.translate(entry)?;
        traced.entry = traced.copy_of(entry);
        Ok(traced)
    }

    pub(super) fn mark(&mut self, address: u64) -> &mut u8 {
        assert!(self.module.constants.contains(&address));
        // SAFETY: `marks` has a byte for each address of the constants.
        unsafe { &mut memory::bytes(self.marks + address - self.module.constants.start, 1)[0] }
    }

    /// Copies the code that an indirect jump led to.
    pub(super) fn add_root(&mut self, address: u64) -> io::Result<()> {
        self.flow.roots.insert(address);
        self.translate(address)
    }

    fn slot(&self, address: u64) -> *mut u32 {
        assert!(self.module.text.contains(&address));
        (self.copies + (address - self.module.text.start) * 4) as *mut u32
    }

    /// Code past the limit on instructions has no copy, and runs as it is.
    fn copy_of(&self, address: u64) -> u64 {
        if !self.flow.nodes.contains_key(&address) {
            return address;
        }
        // SAFETY: `copies` has a slot for each address of the text.
        self.cache.start() + u64::from(unsafe { *self.slot(address) })
    }

    fn translate(&mut self, start: u64) -> io::Result<()> {
        let found = self.flow.explore(&self.module, start);
        if found.is_empty() {
            return Err(io::Error::other("the function reaches too much code to be measured"));
        }
        self.stores_to_globals |= found.iter().any(|at| self.stores_to_global(&self.flow.nodes[at].instruction));
        let reads_flags = |address: &&u64| self.flow.nodes[*address].instruction.rflags_read() != 0;
        let judged: BTreeSet<u64> =
            found.iter().filter(reads_flags).filter_map(|at| Some(self.flow.flag_setter(*at)?.ip())).collect();
        for (index, &address) in found.iter().enumerate() {
            // SAFETY: as in `copy_of`.
            unsafe { *self.slot(address) = (self.cache.at - self.cache.start()) as u32 };
            let copied = self.copy(address, judged.contains(&address), found.get(index + 1).copied());
            let at = address - self.module.base;
            copied
                .map_err(|error| io::Error::other(format!("the instruction at {at:#x} cannot be copied: {error}")))?;
        }
        if self.ways.len() > MAX_WAYS {
            return Err(io::Error::other("the function has too many conditions to be measured"));
        }
        for (branch, target) in std::mem::take(&mut self.loose) {
            self.cache.aim(branch, self.copy_of(target));
        }
        Ok(())
    }

    fn go(&mut self, opcode: &[u8], target: u64) {
        let branch = self.cache.branch(opcode);
        self.loose.push((branch, target));
    }

    fn go_indirectly(&mut self, opcode: &[u8]) {
        let branch = self.cache.branch(opcode);
        self.cache.aim(branch, self.dispatch);
    }

    fn count(&mut self, address: u64, way: u32) -> Emitted {
        self.ways.push((address, way));
        self.cache.count(self.ways.len() - 1)
    }

    /// `following` is the instruction whose copy comes next.
    fn copy(&mut self, address: u64, judged: bool, following: Option<u64>) -> Emitted {
        let (instruction, step) = (self.flow.nodes[&address].instruction, self.flow.nodes[&address].step.clone());
        if self.may_read_table(&instruction) {
            self.loads.push(address);
            self.cache.log_first_read(&instruction, self.loads.len() - 1, &self.module.constants, self.marks)?;
        }
        if matches!(step, Step::Branch(target) | Step::Jump(target) if target <= address) {
            self.cache.burn_fuel()?;
        }
        match step {
            Step::Next => self.copy_plain(&instruction, judged)?,
            Step::Stop => {
                self.cache.raw(self.module.read(address, instruction.len().max(1)));
                self.cache.raw(&[0x0f, 0x0b]);
                return Ok(());
            }
            Step::Jump(target) => {
                self.go(JMP, target);
                return Ok(());
            }
            Step::Branch(target) => {
                let passed = self.count_condition(&instruction)?;
                self.go(JMP, target);
                self.cache.land(passed);
            }
            Step::Table(targets) => return self.copy_table(&instruction, &targets),
            Step::Leave { to, call, returns } => {
                self.copy_leave(&instruction, &to, if call { CALL } else { JMP })?;
                if !(call && returns) {
                    // Should it return after all, the code behind it is found then.
                    self.cache.set_cell(cell!(self.cache, target), instruction.next_ip())?;
                    self.go_indirectly(JMP);
                    return Ok(());
                }
            }
        }
        if following != Some(instruction.next_ip()) {
            self.go(JMP, instruction.next_ip());
        }
        Ok(())
    }

    /// Counts both ways. Emission goes on where the condition held; the jump given is where it did not.
    fn count_condition(&mut self, instruction: &Instruction) -> Result<u64, iced_x86::IcedError> {
        let address = instruction.ip();
        let held = if let Some(nibble) = conditions::nibble(instruction) {
            let held = self.cache.branch(&[0x0f, 0x80 | nibble]);
            self.placed.insert(address, Placed { start: held, end: held, counting_jump: Some(held) });
            held
        } else {
            // `loop` and `jrcxz` reach only 127 bytes, so they hop to a full jump.
            self.cache.raw(self.module.read(address, instruction.len() - 1));
            self.cache.raw(&[2, 0xeb, 5]);
            self.cache.branch(JMP)
        };
        self.count(address, 0)?;
        let passed = self.cache.branch(JMP);
        self.cache.land(held);
        self.count(address, 1)?;
        Ok(passed)
    }

    fn copy_plain(&mut self, instruction: &Instruction, judged: bool) -> Emitted {
        if conditions::nibble(instruction).is_some() {
            let passed = self.count_condition(instruction)?;
            self.cache.land(passed);
        }
        let compared = operands::compared(instruction, judged).filter(|_| !conditions::checks_stack(instruction));
        if let Some((left, scalar)) = compared {
            self.cache.capture(instruction, left, cell!(self.cache, left))?;
            self.cache.capture(instruction, left + 1, cell!(self.cache, right))?;
            self.log(instruction, scalar, instruction.mnemonic() == Mnemonic::Test)?;
        }
        let start = self.cache.at;
        if instruction.is_ip_rel_memory_operand() {
            self.cache.emit(Ok(*instruction))?;
        } else {
            self.cache.raw(self.module.read(instruction.ip(), instruction.len()));
        }
        if super::faults::may_change(instruction) {
            const NOPS: [&[u8]; 5] = [&[], &[0x90], &[0x66, 0x90], &[0x0f, 0x1f, 0], &[0x0f, 0x1f, 0x40, 0]];
            self.cache.raw(NOPS[(start + 5).saturating_sub(self.cache.at) as usize]);
        }
        let counting_jump = self.placed.get(&instruction.ip()).and_then(|placed| placed.counting_jump);
        self.placed.insert(instruction.ip(), Placed { start, end: self.cache.at, counting_jump });
        // Arithmetic whose flags are judged compares its result with zero.
        if judged
            && compared.is_none()
            && instruction.op0_kind() == OpKind::Register
            && instruction.op0_register().is_gpr()
        {
            self.cache.capture(instruction, 0, cell!(self.cache, left))?;
            self.cache.set_cell(cell!(self.cache, right), 0)?;
            self.log(instruction, Scalar::Int { bytes: operand_size(instruction, 0) as u8, signed: true }, false)?;
        }
        Ok(())
    }

    fn log(&mut self, instruction: &Instruction, scalar: Scalar, masked: bool) -> Emitted {
        self.sites.push(Site { address: instruction.ip(), scalar, masked });
        self.cache.log_comparison(self.sites.len() - 1)
    }

    fn copy_table(&mut self, jump: &Instruction, targets: &[u64]) -> Emitted {
        self.cache.burn_fuel()?;
        self.cache.capture(jump, 0, cell!(self.cache, target))?;
        self.cache.store(cell!(self.cache, rdx), Register::RDX)?;
        for (way, target) in (0..).zip(targets) {
            self.cache.set(Register::RDX, *target)?;
            self.cache.emit(Instruction::with2(Code::Cmp_r64_rm64, Register::RDX, cell!(self.cache, target)))?;
            let other = self.cache.branch(JNE);
            self.cache.load(Register::RDX, cell!(self.cache, rdx))?;
            self.count(jump.ip(), way)?;
            self.go(JMP, *target);
            self.cache.land(other);
        }
        self.cache.load(Register::RDX, cell!(self.cache, rdx))?;
        self.go_indirectly(JMP);
        Ok(())
    }

    fn copy_leave(&mut self, instruction: &Instruction, to: &Callee, opcode: &[u8]) -> Emitted {
        self.cache.burn_fuel()?;
        let stand_in = if let Callee::Import(name) = to { strings::stand_in(name) } else { None };
        if let Some(stand_in) = stand_in {
            self.sites.push(Site {
                address: instruction.ip(),
                scalar: Scalar::Int { bytes: 8, signed: false },
                masked: false,
            });
            self.cache.set_cell(cell!(self.cache, site), self.sites.len() as u64 - 1)?;
            self.cache.set_cell(cell!(self.cache, target), stand_in)?;
        } else if instruction.is_call_near() {
            self.go(opcode, instruction.near_branch_target());
            return Ok(());
        } else {
            self.cache.capture(instruction, 0, cell!(self.cache, target))?;
        }
        if matches!(to, Callee::Import(_)) {
            let code = if opcode == CALL { Code::Call_rm64 } else { Code::Jmp_rm64 };
            return self.cache.emit(Instruction::with1(code, cell!(self.cache, target)));
        }
        self.go_indirectly(opcode);
        Ok(())
    }

    fn may_read_table(&self, instruction: &Instruction) -> bool {
        let (base, index) = (instruction.memory_base(), instruction.memory_index());
        let in_frame = base == Register::RSP
            || (base == Register::RBP && index == Register::None && (instruction.memory_displacement64() as i64) < 0);
        let plain = instruction.segment_prefix() == Register::None && !instruction.is_vsib();
        let operand = (0..instruction.op_count()).find(|operand| instruction.op_kind(*operand) == OpKind::Memory);
        let read = |operand| InstructionInfoFactory::new().info(instruction).op_access(operand) == OpAccess::Read;
        plain && !in_frame && fixed_address(instruction).is_none() && operand.is_some_and(read)
    }
}
