//! Finds every instruction that a function can reach inside its own file.

use std::collections::{BTreeMap, BTreeSet};

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpKind, Register};

use super::module::Module;
use super::operands::{fixed_address, is_write};

pub(crate) const MAX_INSTRUCTIONS: usize = 150_000;
pub(crate) const MAX_TABLE_ENTRIES: u64 = 2048;
/// Why code is not measured.
pub(crate) const NOT_AN_INSTRUCTION: &str = "the bytes here are not an instruction";
pub(crate) const SYSTEM_CALL: &str = "a system call or transaction, whose effects are not compared";
pub(crate) const OPEN_JUMP: &str = "an indirect jump or call whose targets cannot be listed";

const NEVER_RETURN: [&str; 17] = [
    "abort",
    "exit",
    "_exit",
    "_Exit",
    "quick_exit",
    "__assert_fail",
    "__stack_chk_fail",
    "__fortify_fail",
    "__chk_fail",
    "longjmp",
    "siglongjmp",
    "__longjmp_chk",
    "err",
    "errx",
    "__cxa_throw",
    "__cxa_rethrow",
    "_Unwind_Resume",
];

/// Where control goes after an instruction.
#[derive(Clone, PartialEq)]
pub(super) enum Step {
    Next,
    Branch(u64),
    Jump(u64),
    /// The targets of a jump table, each once.
    Table(Vec<u64>),
    /// A call, or without `call` a jump, whose target is another function or is read from memory.
    Leave {
        to: Callee,
        call: bool,
        returns: bool,
    },
    Stop,
}

#[derive(Clone, PartialEq)]
pub(super) enum Callee {
    Local(u64),
    /// Run as it is, with no measuring.
    Import(String),
    Unknown,
}

pub(super) struct Node {
    pub instruction: Instruction,
    pub step: Step,
    /// The instruction from which this one was first reached.
    pub from: Option<u64>,
}

#[derive(Default)]
pub(super) struct Flow {
    pub nodes: BTreeMap<u64, Node>,
    /// Code reached by a pointer, about whose registers nothing is known.
    pub roots: BTreeSet<u64>,
    pub unmeasured: BTreeMap<u64, String>,
    pub jump_tables: Vec<std::ops::Range<u64>>,
}

impl Node {
    /// Successors within the same function.
    pub(super) fn successors(&self) -> Vec<u64> {
        let next = self.instruction.next_ip();
        match &self.step {
            Step::Next | Step::Leave { call: true, returns: true, .. } => vec![next],
            Step::Branch(target) => vec![*target, next],
            Step::Jump(target) | Step::Leave { to: Callee::Local(target), call: false, .. } => vec![*target],
            Step::Table(targets) => targets.clone(),
            Step::Leave { .. } | Step::Stop => Vec::new(),
        }
    }
}

fn decode(module: &Module, address: u64) -> Instruction {
    Decoder::with_ip(64, module.read(address, 15), address, DecoderOptions::NONE).decode()
}

/// Rust's and C++'s standard libraries fail through these. What lies behind them is not the rebuild's.
fn is_panic(name: &str) -> bool {
    let standard = ["4core", "3std", "5alloc", "_ZSt"].iter().any(|part| name.contains(part));
    standard
        && ["panic", "_fail", "alloc_error", "handle_error", "capacity_overflow", "__throw_"]
            .iter()
            .any(|part| name.contains(part))
}

pub(crate) fn never_returns(name: &str) -> bool {
    NEVER_RETURN.contains(&name) || is_panic(name)
}

impl Flow {
    /// Adds what is reachable from `start`, and gives the new addresses in order.
    pub(super) fn explore(&mut self, module: &Module, start: u64) -> Vec<u64> {
        let (mut pending, mut found) = (vec![(start, None)], Vec::new());
        while let Some((address, from)) = pending.pop() {
            if self.nodes.contains_key(&address) {
                continue;
            }
            if !module.text.contains(&address) || self.nodes.len() == MAX_INSTRUCTIONS {
                let why = format!("control goes on outside the file's code, or past {MAX_INSTRUCTIONS} instructions");
                self.unmeasured.insert(from.unwrap_or(address), why);
                continue;
            }
            let instruction = decode(module, address);
            self.nodes.insert(address, Node { instruction, step: Step::Stop, from });
            let node = Node { instruction, step: self.step(module, &instruction), from };
            pending.extend(node.successors().into_iter().map(|next| (next, Some(address))));
            if let Step::Leave { to: Callee::Local(callee), call: true, .. } = node.step {
                pending.push((callee, None));
            }
            // A function whose address is taken may be called back from outside, where nothing measures it.
            if let Some(taken) = fixed_address(&instruction).filter(|_| instruction.mnemonic() == Mnemonic::Lea)
                && module.text.contains(&taken)
                && module.function_start(taken) == Some(taken)
            {
                self.roots.insert(taken);
                pending.push((taken, None));
            }
            self.nodes.insert(address, node);
            found.push(address);
        }
        found.sort_unstable();
        found
    }

    /// The instructions before `address` on one path from its function's start, nearest first.
    pub(super) fn before(&self, address: u64) -> impl Iterator<Item = &Instruction> {
        let earlier = |node: &&Node| self.nodes.get(&node.from?);
        std::iter::successors(self.nodes.get(&address), earlier).skip(1).map(|node| &node.instruction)
    }

    /// The instruction that set the flags which the one at `address` reads.
    pub(super) fn flag_setter(&self, address: u64) -> Option<&Instruction> {
        let read = self.nodes.get(&address)?.instruction.rflags_read();
        self.before(address).take(64).find(|earlier| earlier.rflags_modified() & read != 0)
    }

    fn writer(&self, address: u64, register: Register) -> Option<&Instruction> {
        let mut factory = InstructionInfoFactory::new();
        self.before(address).take(2000).find(|earlier| {
            let used = factory.info(earlier).used_registers();
            used.iter()
                .any(|used| used.register().full_register() == register.full_register() && is_write(used.access()))
        })
    }

    fn step(&mut self, module: &Module, instruction: &Instruction) -> Step {
        let (address, target) = (instruction.ip(), instruction.near_branch_target());
        let mut unmeasured = |why: &str, step| {
            self.unmeasured.insert(address, why.into());
            step
        };
        match instruction.flow_control() {
            _ if instruction.is_invalid() => unmeasured(NOT_AN_INSTRUCTION, Step::Stop),
            FlowControl::Next if instruction.mnemonic() == Mnemonic::Hlt => Step::Stop,
            FlowControl::Next => Step::Next,
            FlowControl::ConditionalBranch => Step::Branch(target),
            FlowControl::UnconditionalBranch => Step::Jump(target),
            FlowControl::Return | FlowControl::Exception => Step::Stop,
            FlowControl::Interrupt if instruction.mnemonic() == Mnemonic::Int3 => Step::Stop,
            FlowControl::Call if instruction.is_call_near() => {
                self.leave(module, instruction, callee(module, target, None))
            }
            FlowControl::Call | FlowControl::Interrupt | FlowControl::XbeginXabortXend => {
                unmeasured(SYSTEM_CALL, Step::Next)
            }
            FlowControl::IndirectCall | FlowControl::IndirectBranch => {
                let loaded =
                    || self.writer(address, instruction.op0_register()).filter(|it| it.mnemonic() == Mnemonic::Mov);
                let through = if instruction.op0_kind() == OpKind::Register { loaded() } else { Some(instruction) };
                if let Some(slot) = through.and_then(fixed_address) {
                    return self.leave(module, instruction, through_slot(module, slot));
                }
                match self.table(module, instruction) {
                    Some(targets) if instruction.is_jmp_near_indirect() => Step::Table(targets),
                    _ => self.leave(module, instruction, Callee::Unknown),
                }
            }
        }
    }

    fn leave(&mut self, module: &Module, instruction: &Instruction, to: Callee) -> Step {
        let (address, next) = (instruction.ip(), instruction.next_ip());
        if to == Callee::Unknown {
            self.unmeasured.insert(address, OPEN_JUMP.into());
        }
        let call = !instruction.is_jmp_near_indirect();
        let fatal = matches!(&to, Callee::Import(name) if never_returns(name));
        // A compiler ends a function on a call only when it knows that the call does not return.
        let returns = !fatal && (!call || module.function_start(next) == module.function_start(address));
        Step::Leave { to, call, returns }
    }

    /// Reads `jmp [table + index*8]`, or `add target, table; jmp target` over 32-bit offsets.
    fn table(&mut self, module: &Module, jump: &Instruction) -> Option<Vec<u64>> {
        let address = jump.ip();
        let absolute = |load: &Instruction| {
            (load.memory_base() == Register::None && load.memory_index_scale() == 8)
                .then(|| (load.memory_displacement64(), 8))
        };
        let (table, width) = match jump.op0_kind() {
            OpKind::Register => match self.writer(address, jump.op0_register())? {
                sum if sum.mnemonic() == Mnemonic::Add && sum.op1_kind() == OpKind::Register => {
                    let taken = |register| self.writer(sum.ip(), register).filter(|it| it.mnemonic() == Mnemonic::Lea);
                    (
                        [sum.op1_register(), sum.op0_register()]
                            .into_iter()
                            .find_map(|it| fixed_address(taken(it)?))?,
                        4,
                    )
                }
                load => absolute(load)?,
            },
            _ => absolute(jump)?,
        };
        let bound =
            self.before(address).take(24).find(|it| it.is_jcc_short_or_near() || it.mnemonic() == Mnemonic::And)?;
        let count = match bound.mnemonic() {
            Mnemonic::And => bound.try_immediate(1).ok()?.checked_add(1)?,
            condition => {
                let limit =
                    self.flag_setter(bound.ip()).filter(|it| it.mnemonic() == Mnemonic::Cmp)?.try_immediate(1).ok()?;
                match condition {
                    Mnemonic::Ja | Mnemonic::Jbe => limit.checked_add(1)?,
                    Mnemonic::Jae | Mnemonic::Jb => limit,
                    _ => return None,
                }
            }
        };
        let entry = |index: u64| {
            let target = match width {
                8 => module.pointer(table + index * 8)?,
                _ => table
                    .wrapping_add_signed(i32::from_le_bytes(module.read(table + index * 4, 4).try_into().ok()?).into()),
            };
            module.text.contains(&target).then_some(target)
        };
        let targets: BTreeSet<u64> =
            (count <= MAX_TABLE_ENTRIES).then(|| (0..count).map(entry).collect::<Option<_>>())??;
        self.jump_tables.push(table..table + count * width);
        Some(targets.into_iter().collect())
    }
}

fn through_slot(module: &Module, slot: u64) -> Callee {
    match module.pointer(slot) {
        None | Some(0) => Callee::Unknown,
        Some(target) => callee(module, target, Some(slot)),
    }
}

/// What a call to `target` reaches, looking through a thunk of the procedure linkage table.
fn callee(module: &Module, target: u64, slot: Option<u64>) -> Callee {
    if !module.text.contains(&target) {
        let name = slot.and_then(|slot| module.slots.get(&slot));
        return Callee::Import(name.cloned().unwrap_or_else(|| "a function in another file".into()));
    }
    if let Some(name) = module.names.get(&target).filter(|name| never_returns(name)) {
        return Callee::Import(name.clone());
    }
    let mut first = decode(module, target);
    if first.mnemonic() == Mnemonic::Endbr64 {
        first = decode(module, first.next_ip());
    }
    match fixed_address(&first)
        .filter(|_| first.is_jmp_near_indirect() && slot.is_none())
        .map(|slot| through_slot(module, slot))
    {
        Some(import @ Callee::Import(_)) => import,
        _ => Callee::Local(target),
    }
}
