//! Finds every instruction that a function can reach inside its own file, on any processor.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::image::Image;
use super::isa::{Instruction, Step};

const MAX_INSTRUCTIONS: usize = 150_000;
pub(super) const MAX_TABLE_ENTRIES: u64 = 2048;
/// Why code is not measured.
pub(super) const NOT_AN_INSTRUCTION: &str = "the bytes here are not an instruction";
pub(super) const SYSTEM_CALL: &str = "a system call or transaction, whose effects are not compared";
pub(super) const OPEN_JUMP: &str = "an indirect jump or call whose targets cannot be listed";
const NEVER_RETURN: &str = "abort exit _exit _Exit quick_exit __assert_fail __stack_chk_fail __fortify_fail __chk_fail \
    longjmp siglongjmp __longjmp_chk err errx __cxa_throw __cxa_rethrow _Unwind_Resume ExitProcess _CxxThrowException _assert";
/// A path with no choice on it is followed this far.
const PLAIN_INSTRUCTIONS: usize = 48;
/// A thunk is a jump, and what finds its target.
const THUNK_INSTRUCTIONS: usize = 5;
/// Callees deeper than this are found when a case reaches them.
const MAX_DEPTH: usize = 400;

pub(super) struct Node {
    pub instruction: Instruction,
    /// The instruction from which this one was first reached, in the same function.
    pub from: Option<u64>,
    /// For a call or a jump that leaves the function: the file's own code that it goes to, or else the import.
    pub callee: Option<u64>,
    pub import: Option<String>,
    /// False for a call that does not come back.
    pub goes_on: bool,
}

#[derive(Default)]
pub(super) struct Flow {
    pub nodes: BTreeMap<u64, Node>,
    /// Code that is entered from outside, or by a pointer.
    pub roots: BTreeSet<u64>,
    /// Whether each function can return.
    returns: HashMap<u64, bool>,
    found: Vec<u64>,
}

/// Rust's and C++'s standard libraries fail through these. What lies behind them is not the rebuild's.
fn is_panic(name: &str) -> bool {
    let standard = ["4core", "3std", "5alloc", "_ZSt"].iter().any(|part| name.contains(part));
    standard
        && ["panic", "_fail", "alloc_error", "handle_error", "capacity_overflow", "__throw_"]
            .iter()
            .any(|part| name.contains(part))
}

fn is_fatal(name: &str) -> bool {
    NEVER_RETURN.split_whitespace().any(|it| it == name) || is_panic(name)
}

impl Node {
    /// Successors within the same function.
    pub(super) fn successors(&self) -> Vec<u64> {
        let next = self.instruction.next();
        match &self.instruction.step {
            Step::Next => vec![next],
            Step::Call(_) | Step::Indirect { call: true, .. } => self.goes_on.then_some(next).into_iter().collect(),
            Step::Branch(target) => vec![next, *target],
            Step::Jump(_) | Step::Indirect { .. } => self.callee.into_iter().collect(),
            Step::Table { targets, .. } => targets.clone(),
            Step::Return(_) | Step::Stop => Vec::new(),
        }
    }

    pub(super) fn is_call(&self) -> bool {
        matches!(self.instruction.step, Step::Call(_) | Step::Indirect { call: true, .. })
    }

    /// An indirect jump or call whose targets could not be read from the code.
    pub(super) fn is_open(&self) -> bool {
        matches!(self.instruction.step, Step::Indirect { .. }) && self.callee.is_none() && self.import.is_none()
    }
}

impl Flow {
    /// Adds what is reachable from `root`, and gives the new addresses in order.
    pub(super) fn explore(&mut self, image: &Image, root: u64) -> Vec<u64> {
        self.roots.insert(root);
        self.function(image, root, 0);
        self.found.sort_unstable();
        std::mem::take(&mut self.found)
    }

    fn function(&mut self, image: &Image, start: u64, depth: usize) -> bool {
        if let Some(known) = self.returns.get(&start).copied().or((depth > MAX_DEPTH).then_some(true)) {
            return known;
        }
        self.returns.insert(start, true);
        let mut returns = false;
        let mut seen = BTreeSet::new();
        let mut pending = vec![(start, None)];
        while let Some((address, from)) = pending.pop() {
            if !seen.insert(address) {
                continue;
            }
            let known = self.returns.get(&address).copied().filter(|_| address != start);
            if known.is_some() || !image.is_code(address) || self.nodes.len() >= MAX_INSTRUCTIONS {
                returns |= known.unwrap_or(true);
                continue;
            }
            if !self.nodes.contains_key(&address) {
                self.add(image, address, from, depth);
            }
            let node = &self.nodes[&address];
            let leaves = !node.is_call()
                && node.callee.is_none()
                && matches!(node.instruction.step, Step::Jump(_) | Step::Indirect { .. });
            returns |= matches!(node.instruction.step, Step::Return(_)) || leaves && node.goes_on;
            pending.extend(node.successors().into_iter().map(|next| (next, Some(address))));
        }
        self.returns.insert(start, returns);
        returns
    }

    fn add(&mut self, image: &Image, address: u64, from: Option<u64>, depth: usize) {
        let before = |at: u64| if at == address { from } else { self.nodes.get(&at)?.from };
        let mut instruction = image.isa.decode(image, address, &before);
        let fatal = image.names.get(&address).filter(|name| is_fatal(name) && !self.roots.contains(&address));
        if fatal.is_some() {
            instruction = Instruction { address, length: 1, step: Step::Stop, ..Instruction::default() };
        }
        let target = match instruction.step {
            Step::Jump(target) | Step::Call(target) => Some(target),
            Step::Indirect { slot: Some(slot), .. } if !image.is_variable(slot) => {
                image.pointer(slot).filter(|to| *to != 0)
            }
            _ => None,
        };
        let slot = if let Step::Indirect { slot, .. } = instruction.step { slot } else { None };
        let callee = target.filter(|target| image.is_code(*target));
        let import = target.filter(|_| callee.is_none()).map(|target| {
            let name = slot.and_then(|slot| image.slots.get(&slot)).or(image.outside.get(&target));
            name.cloned().unwrap_or_else(|| "a function in another file".into())
        });
        let goes_on = !import.as_ref().is_some_and(|name| is_fatal(name) && !image.compared.contains(name));
        let node =
            Node { instruction, from, callee, import: import.or(fatal.cloned()), goes_on: goes_on && fatal.is_none() };
        let called = callee.filter(|_| node.is_call());
        // A compiler ends a function on a call only when it knows that the call does not return.
        let is_last_call = node.is_call() && image.ends_function(node.instruction.next());
        let taken = match node.instruction.refers {
            Some((taken, None)) if image.driven.is_empty() && image.functions.contains_key(&taken) => Some(taken),
            _ => None,
        };
        self.nodes.insert(address, node);
        self.found.push(address);
        let returns = called.is_none_or(|callee| self.function(image, callee, depth + 1));
        if is_last_call || !returns {
            self.nodes.entry(address).and_modify(|node| node.goes_on = false);
        }
        // A function whose address is taken may be called back from outside, though no case had that happen.
        if let Some(taken) = taken {
            self.roots.insert(taken);
            self.function(image, taken, depth + 1);
        }
    }

    /// Whether control comes back to `address` with no choice on the way.
    pub(super) fn is_endless(&self, address: u64) -> bool {
        let next = |at: &u64| match self.nodes.get(at)?.successors()[..] {
            [next] => Some(next),
            _ => None,
        };
        std::iter::successors(next(&address), next).take(PLAIN_INSTRUCTIONS).any(|at| at == address)
    }

    /// The import that a call reaches through a thunk.
    pub(super) fn import_behind(&self, call: &Node) -> Option<&str> {
        let mut node = self.nodes.get(&call.callee?)?;
        for _ in 0..THUNK_INSTRUCTIONS {
            if node.instruction.step == Step::Next {
                node = self.nodes.get(&node.instruction.next())?;
            }
        }
        if node.is_call() { None } else { node.import.as_deref() }
    }

    /// The bytes that each `ret` of a function takes off the stack.
    pub(super) fn pops(&self, start: u64) -> BTreeSet<u16> {
        let mut pending = vec![start];
        let mut seen = BTreeSet::new();
        let mut pops = BTreeSet::new();
        while let Some(address) = pending.pop() {
            let Some(node) = self.nodes.get(&address).filter(|_| seen.insert(address)) else { continue };
            if let Step::Return(bytes) = node.instruction.step {
                pops.insert(bytes);
            }
            pending.extend(node.successors());
        }
        pops
    }

    /// The instruction that set the flags which the one at `address` reads.
    pub(super) fn flag_setter(&self, address: u64) -> Option<&Instruction> {
        let node = self.nodes.get(&address).filter(|node| node.instruction.reads_flags);
        let earlier = std::iter::successors(node, |node| self.nodes.get(&node.from?));
        earlier.skip(1).take(64).map(|node| &node.instruction).find(|earlier| earlier.sets_flags)
    }

    /// If `start` leads, with no further choice, to something that does not return: its name, which may be empty.
    pub(super) fn fatal_end(&self, start: u64) -> Option<&str> {
        let mut node = self.nodes.get(&start)?;
        let mut doomed = false;
        for _ in 0..PLAIN_INSTRUCTIONS {
            doomed |= !node.goes_on || node.instruction.step == Step::Stop;
            let inside = node.callee.filter(|_| !node.goes_on);
            match (inside, &node.successors()[..]) {
                (Some(next), _) | (None, &[next]) if let Some(next) = self.nodes.get(&next) => node = next,
                _ => break,
            }
        }
        doomed.then(|| node.import.as_deref().unwrap_or_default())
    }
}
