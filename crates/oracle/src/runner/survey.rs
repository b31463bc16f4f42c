//! Reports what a runner's code holds: its constants, its conditions and the faults worth planting.

use std::collections::{BTreeMap, BTreeSet};

use iced_x86::{Instruction, Mnemonic, OpKind, Register};

use super::flow::{Callee, Flow, Step};
use super::module::Module;
use super::operands::{element, fixed_address};
use super::ranges::{self, Open};
use super::traced::{Traced, WayId};
use super::wasted::{Body, Place, Role};
use super::{Runner, conditions, faults, tables, wasted};
use crate::function::scalar::Scalar;
use crate::function::wire::{Change, Constants, Fault, Standing, Survey, Way};

/// Of each table, faults go into this many entries that were read, and this many that were not.
const READ_ENTRIES: usize = 16;
const UNREAD_ENTRIES: usize = 4;
pub(crate) const MAX_ENTRIES: u64 = 4096;
/// A table of names is taken to end after this many words that point to no text.
const TABLE_GAP: usize = 8;
const TABLE_WORDS: usize = 2048;
/// Tables that are filled on first use change a rebuild's globals a few times. State changes them all the time.
const SETTLING_CHANGES: usize = 3;
/// Where the stack protector's value is, in the thread's own block.
const PROTECTOR: u64 = 0x28;
/// A program's copies of these are no state of its own.
pub(crate) const STREAMS: [&str; 3] = ["stdin", "stdout", "stderr"];
pub(crate) const THREAD_LOCAL: &str =
    "the original uses a thread-local variable, which was neither varied nor compared";

/// Follows a rebuild's globals from batch to batch, by their hash.
pub(crate) struct OwnGlobals {
    hash: u64,
    changes: usize,
}

impl OwnGlobals {
    pub(crate) fn new(hash: u64) -> Self {
        Self { hash, changes: 0 }
    }

    pub(crate) fn see(&mut self, hash: u64) {
        if hash != self.hash {
            self.changes += 1;
        }
        self.hash = hash;
    }

    pub(crate) fn note(&self) -> Option<String> {
        let what = "the rebuild keeps changing globals of its own and the original has none, so only the original can be called from two threads";
        (self.changes > SETTLING_CHANGES).then(|| what.into())
    }
}

/// The constant that an instruction reads from read-only data.
fn data<'a>(traced: &'a Traced, instruction: &Instruction) -> Option<&'a [u8]> {
    let size = instruction.memory_size().size();
    let address = fixed_address(instruction).filter(|at| size > 0 && traced.module.constants.contains(at))?;
    let read = traced.module.read(address, size);
    (instruction.flow_control() == iced_x86::FlowControl::Next && read.len() == size).then_some(read)
}

/// A compiler divides by a constant by multiplying with its reciprocal. These are the least
/// divisors that have this one, whose leading bit may have been left out.
pub(crate) fn divisors(multiplier: u64) -> Vec<u64> {
    let short = u32::try_from(multiplier).is_ok() || i32::try_from(multiplier as i64).is_ok();
    let (bits, low) = if short { (32, u128::from(multiplier as u32)) } else { (64, u128::from(multiplier)) };
    let of = move |whole: u128| {
        let pairs = (bits..2 * bits).map(move |shift| ((1u128 << shift).div_ceil(whole), 1u128 << shift));
        pairs
            .filter(move |(divisor, power)| *divisor > 2 && power.div_ceil(*divisor) == whole)
            .take(2)
            .map(|(divisor, _)| divisor as u64)
    };
    [low, low + (1 << bits)].into_iter().filter(|_| low > 1 << 20).flat_map(of).collect()
}

/// The text with which these bytes begin, if it is long enough to be worth trying as an input.
pub(crate) fn text_in(bytes: &[u8]) -> Option<Vec<u8>> {
    Some(std::ffi::CStr::from_bytes_until_nul(bytes).ok()?.to_bytes().to_vec()).filter(|text| text.len() > 1)
}

/// The texts that a table at `start` points to, as a table of names and values does.
pub(crate) fn table_texts(start: u64, word: usize, pointed_to: impl Fn(u64) -> Option<Vec<u8>>) -> Vec<Vec<u8>> {
    let is_name = |text: &Vec<u8>| text.iter().all(|byte| (b' '..=b'~').contains(byte));
    let (mut texts, mut gap) = (Vec::new(), 0);
    for at in (start..=u64::MAX).step_by(word).take(TABLE_WORDS) {
        match pointed_to(at).filter(is_name) {
            Some(text) => {
                texts.push(text);
                gap = 0;
            }
            None if gap == TABLE_GAP => break,
            None => gap += 1,
        }
    }
    texts
}

fn texts(traced: &Traced) -> BTreeSet<Vec<u8>> {
    let module = &traced.module;
    let text_at = |at: u64| text_in(module.read(at, 128)).filter(|_| module.constants.contains(&at));
    let mut texts = BTreeSet::new();
    for instruction in traced.flow.nodes.values().filter(|node| node.step == Step::Next).map(|node| &node.instruction) {
        let named = fixed_address(instruction);
        texts.extend(named.filter(|_| instruction.mnemonic() == Mnemonic::Lea).and_then(text_at));
        // Code that is not position-independent has its addresses as plain numbers.
        let numbers = (0..instruction.op_count()).filter_map(|it| instruction.try_immediate(it).ok());
        let starts = [named.or(Some(instruction.memory_displacement64())), named.and_then(|at| module.pointer(at))];
        for start in starts.into_iter().flatten().chain(numbers) {
            texts.extend(table_texts(start, 8, |at| text_at(module.pointer(at)?)));
        }
    }
    texts
}

pub(super) fn constants(traced: &Traced) -> Constants {
    let (mut ints, mut floats) = (BTreeSet::new(), BTreeSet::new());
    for instruction in traced.flow.nodes.values().map(|node| &node.instruction) {
        if faults::with_other_immediate(instruction).is_some() || instruction.mnemonic() == Mnemonic::Cmp {
            let displacement = (instruction.mnemonic() == Mnemonic::Lea).then(|| instruction.memory_displacement64());
            ints.extend(
                (0..instruction.op_count()).filter_map(|it| instruction.try_immediate(it).ok()).chain(displacement),
            );
        }
        let Some(scalar) = element(instruction) else { continue };
        for bits in
            data(traced, instruction).unwrap_or_default().chunks_exact(scalar.size()).map(|bytes| scalar.load(bytes))
        {
            if scalar.is_float() {
                floats.insert(scalar.float(bits).to_bits())
            } else {
                ints.insert(bits)
            };
        }
    }
    let divisors: Vec<_> = ints.iter().flat_map(|multiplier| divisors(*multiplier)).collect();
    ints.extend(divisors);
    Constants {
        texts: texts(traced).into_iter().collect(),
        ints: ints.into_iter().collect(),
        floats: floats.into_iter().map(f64::from_bits).collect(),
        ..Constants::default()
    }
}

/// Whether the way ends, with no further choice, in a call that does not return.
fn is_fatal(flow: &Flow, (address, way): WayId) -> bool {
    let Step::Branch(target) = flow.nodes[&address].step else { return false };
    let start = if way == 1 { target } else { flow.nodes[&address].instruction.next_ip() };
    let path = std::iter::successors(flow.nodes.get(&start), |node| match node.successors()[..] {
        [next] => flow.nodes.get(&next),
        _ => None,
    });
    path.take(24).any(|node| {
        matches!(node.step, Step::Leave { returns: false, .. }) || node.instruction.mnemonic() == Mnemonic::Ud2
    })
}

/// Whether it is a program's copy of `stdin`, `stdout` or `stderr`.
fn is_stream(module: &Module, address: u64) -> bool {
    module.slots.get(&address).is_some_and(|name| STREAMS.contains(&name.as_str()))
}

/// The writable global that an instruction names, itself or through a word that holds its address.
fn global_used(module: &Module, instruction: &Instruction) -> Option<u64> {
    let named = fixed_address(instruction)?;
    // The linker's table for calls is writable too, and holds no variable.
    let own = Some(named).filter(|named| !module.linkage.contains(named) && !is_stream(module, *named));
    [own, module.pointer(named)].into_iter().flatten().find(|address| module.is_global(*address))
}

/// Why a global is a blind spot. A program may change it, and then a rebuild that took its first value is wrong.
pub(crate) fn undeclared(global: u64) -> String {
    format!("the original uses the global at {global:#x}, which is not declared and so was neither varied nor compared")
}

pub(crate) fn is_atomic(instruction: &Instruction) -> bool {
    let has_memory = instruction.op_kinds().any(|kind| kind == OpKind::Memory);
    instruction.has_lock_prefix() || (instruction.mnemonic() == Mnemonic::Xchg && has_memory)
}

pub(crate) fn uses_thread_local(instruction: &Instruction) -> bool {
    let is_protector = instruction.memory_base() == Register::None && instruction.memory_displacement64() == PROTECTOR;
    instruction.segment_prefix() == Register::FS && !is_protector
}

/// What shows that the signature gives the original's result too few bits.
fn narrow_result(runner: &Runner) -> Option<(u64, String)> {
    let Traced { flow, module, .. } = &runner.traced;
    let result = runner.arena.signature.result;
    let place = |address: u64| {
        let node = flow.nodes.get(&address)?;
        let role = match node.step {
            Step::Stop if node.instruction.mnemonic() == Mnemonic::Ret => Role::Returns,
            Step::Leave { to: Callee::Local(_), call: false, .. } => Role::Jumps,
            Step::Stop | Step::Leave { .. } => Role::Unknown,
            Step::Next if flow.unmeasured.contains_key(&address) => Role::Unknown,
            _ => Role::Computes,
        };
        Some(Place { instruction: node.instruction, successors: node.successors(), role })
    };
    let found = Body::of(module.entry, place).narrow_result(result, size_of::<u64>(), module.base);
    found.or_else(|| runner.returned_more.then(|| (module.entry - module.base, wasted::wider(result))))
}

pub(super) fn survey(runner: &mut Runner, trust_domains: bool) -> Survey {
    let Runner { traced, goals, .. } = &*runner;
    let (flow, base) = (&traced.flow, traced.module.base);
    let openings = ranges::openings(runner, trust_domains);

    let mut survey = Survey::default();
    let mut half_excused = BTreeSet::new();
    for (index, &(address, way)) in traced.ways.iter().enumerate() {
        let (node, setter) = (&flow.nodes[&address], flow.flag_setter(address));
        let standing = match openings.as_ref().map_or(Standing::Missed, |openings| openings.standing((address, way))) {
            _ if goals.seen(index) => Standing::Seen,
            Standing::Missed if setter.is_some_and(conditions::checks_stack) && is_fatal(flow, (address, way)) => {
                Standing::StackProtector
            }
            Standing::Missed if is_fatal(flow, (address, way)) => Standing::Guard,
            standing => standing,
        };
        if matches!(standing, Standing::BySignature | Standing::ByDomain | Standing::StackProtector) {
            half_excused.extend([address].into_iter().chain(setter.map(Instruction::ip)));
        }
        let missed = match &node.step {
            Step::Table(targets) => format!("the jump never went to {:#x}", targets[way as usize] - base),
            _ => conditions::missed(&node.instruction, way == 1).into(),
        };
        let condition = conditions::show_with(setter, &node.instruction, base);
        survey.ways.push(Way { address: address - base, condition, missed, standing, place: None });
    }
    let live = |address: &u64| openings.as_ref().is_none_or(|openings| !openings.rules_out(*address));
    let imports = flow.nodes.iter().filter(|(address, _)| live(address)).filter_map(|(_, node)| match &node.step {
        Step::Leave { to: Callee::Import(name), returns: true, .. } => Some(name.clone()),
        _ => None,
    });
    survey.imports = imports.collect::<BTreeSet<_>>().into_iter().collect();
    survey.unmeasured =
        flow.unmeasured.iter().filter(|(address, _)| live(address)).map(|(at, why)| (at - base, why.clone())).collect();
    let reachable =
        || flow.nodes.iter().filter(|(address, _)| live(address)).map(|(at, node)| (at - base, &node.instruction));
    survey.atomic = reachable().find(|(_, instruction)| is_atomic(instruction)).map(|(at, _)| at);
    if !runner.original && !runner.fresh_globals {
        survey.notes.extend(runner.own_globals.note());
    }
    if runner.original {
        survey.unmeasured.extend(narrow_result(runner));
        if let Some((at, _)) = reachable().find(|(_, instruction)| uses_thread_local(instruction)) {
            survey.unmeasured.push((at, THREAD_LOCAL.into()));
        }
        let users = reachable().filter_map(|(at, instruction)| Some((global_used(&traced.module, instruction)?, at)));
        let first_users: BTreeMap<u64, u64> = users.rev().collect();
        survey.unmeasured.extend(first_users.into_iter().map(|(global, at)| (at, undeclared(global - base))));
        survey.unmeasured.extend(unmet_keywords(runner));
        let open = openings.as_ref().map(|openings| &openings.0[2]);
        let plantable: Vec<u64> = flow.nodes.keys().copied().filter(live).collect();
        for address in plantable {
            instruction_faults(traced, address, open, half_excused.contains(&address), &mut survey.faults);
        }
        let bounds = open.map(|open| open.reads.clone()).unwrap_or_default();
        table_faults(runner, &bounds, &mut survey.faults);
    }
    survey
}

/// A loop over a table of names takes both ways of its condition once any one name is met. The rest are told here.
fn unmet_keywords(runner: &Runner) -> Vec<(u64, String)> {
    let (module, keywords) = (&runner.traced.module, &runner.goals.keywords);
    let text = |at: u64| module.read(at, 64).split(|byte| *byte == 0).next().unwrap_or_default();
    // The second of two equal entries is never reached with its text.
    let met: BTreeSet<_> =
        keywords.iter().filter(|(_, call)| call.is_none()).map(|(at, _)| text(*at).to_ascii_lowercase()).collect();
    let mut unmet: BTreeMap<u64, Vec<String>> = BTreeMap::new();
    for (at, call) in keywords.iter().filter(|(at, _)| !met.contains(&text(**at).to_ascii_lowercase())) {
        call.iter().for_each(|call| unmet.entry(*call).or_default().push(format!("\"{}\"", text(*at).escape_ascii())));
    }
    let tell = |(call, texts): (u64, Vec<String>)| {
        let more = if texts.len() > 5 { format!(" and {} more", texts.len() - 5) } else { String::new() };
        let shown = texts[..texts.len().min(5)].join(", ");
        (call - module.base, format!("the original compares with {shown}{more}, which no case was equal to"))
    };
    unmet.into_iter().map(tell).collect()
}

/// Where one way of a condition is excused, so is its boundary, which lies on that side.
fn instruction_faults(traced: &Traced, address: u64, open: Option<&Open>, half_excused: bool, faults: &mut Vec<Fault>) {
    let (instruction, base) = (&traced.flow.nodes[&address].instruction, traced.module.base);
    let shown = conditions::show(instruction, base);
    let mut add = |change, text| faults.push(Fault { address: address - base, change, text });
    let own = traced.module.read(address, instruction.len());
    if let Some(nibble) = conditions::nibble(instruction).filter(|_| conditions::nibble_offset(own).is_some()) {
        let shown = conditions::show_with(traced.flow.flag_setter(address), instruction, base);
        add(Change::SwapBranches, format!("{shown}, with its branches swapped"));
        // Where the sides cannot be equal, the other condition is the same program and no fault.
        let tie = !half_excused && open.is_none_or(|open| open.ties.contains(&address));
        if let Some(other) = conditions::off_by_one(nibble).filter(|_| tie) {
            add(
                Change::OffByOne,
                format!("{shown}, off by one ({} for {})", conditions::name(other), conditions::name(nibble)),
            );
        }
    }
    if half_excused || traced.flow.nodes[&address].step != Step::Next {
        return;
    }
    if let Some(changed) = faults::with_other_immediate(instruction) {
        add(Change::Immediate, format!("{shown}, changed to {}", conditions::show(&changed, base)));
    }
    if let Some(bytes) = data(traced, instruction) {
        let value = match instruction.memory_size() {
            iced_x86::MemorySize::Float32 => format!(" ({:?})", Scalar::F32.float(Scalar::F32.load(bytes)) as f32),
            iced_x86::MemorySize::Float64 => format!(" ({:?})", Scalar::F64.float(Scalar::F64.load(bytes))),
            _ => String::new(),
        };
        add(Change::Data, format!("{shown}, with the lowest bit of its constant{value} changed"));
    }
}

/// The widest step that leads from the first of these addresses to each of the others.
pub(crate) fn stride(addresses: &BTreeSet<u64>) -> u64 {
    addresses.iter().zip(addresses.iter().skip(1)).fold(0, |stride, (one, next)| tables::gcd(next - one, stride)).max(1)
}

/// The entries of a table that get a fault, spread over those that were read and those that were not.
pub(crate) fn sample(read: Vec<u64>, unread: Vec<u64>) -> impl Iterator<Item = u64> {
    [(read, READ_ENTRIES), (unread, UNREAD_ENTRIES)].into_iter().flat_map(|(entries, most)| {
        let step = entries.len().div_ceil(most).max(1);
        entries.into_iter().step_by(step)
    })
}

/// A table reaches as far as its index can, where that is known, and else as far as it was read.
fn table_faults(runner: &mut Runner, bounds: &BTreeMap<u64, (u64, u64)>, faults: &mut Vec<Fault>) {
    let (traced, mut planted) = (&mut runner.traced, BTreeSet::new());
    for load in traced.loads.clone() {
        let (constants, read) = (traced.module.constants.clone(), runner.goals.reads.get(&load));
        let instruction = traced.flow.nodes[&load].instruction;
        let as_read = read.and_then(|read| Some((*read.first()?, *read.last()?, stride(read))));
        let bounded = bounds.get(&load).filter(|(low, high)| constants.contains(low) && constants.contains(high));
        let nodes = &traced.flow.nodes;
        let earlier = std::iter::successors(nodes.get(&load), |node| nodes.get(&node.from?)).skip(1);
        let earlier = earlier.map(|node| node.instruction);
        let Some((first, last, stride)) =
            bounded.map(|&(low, high)| (low, high, tables::stride(&instruction, earlier))).or(as_read)
        else {
            continue;
        };
        if traced.flow.jump_tables.iter().any(|table| table.contains(&first)) {
            continue;
        }
        let entries: Vec<u64> = match read {
            Some(read) if (last - first) / stride > MAX_ENTRIES => read.iter().copied().collect(),
            _ => (first..=last).step_by(stride as usize).collect(),
        };
        let (read, unread): (Vec<u64>, Vec<u64>) = entries.into_iter().partition(|entry| *traced.mark(*entry) != 0);
        for entry in sample(read, unread).filter(|entry| planted.insert(*entry)) {
            let (base, address) = (traced.module.base, entry - traced.module.base);
            let text =
                format!("{}, with the table entry at {address:#x} changed", conditions::show(&instruction, base));
            faults.push(Fault { address: load - base, change: Change::TableEntry { address }, text });
        }
    }
}
