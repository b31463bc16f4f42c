//! Finds work that reaches nothing but a result, or an argument of a stub, that the declarations leave out.
//!
//! Compilers emit no dead work. So an instruction that is dead under the declared result, and live if every result
//! register counts, shows that the result is declared too narrow.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::OnceLock;

use native::Machine;
use native::declarations::{Declarations, Declared};

use super::flow::Node;
use super::isa::Step;
use super::liveness::{Body, Effect, Live, Place, Role};
use super::x86::X86;
use super::{Runner, process, ranges};
use crate::function::scalar::Scalar;
use crate::harness::Returns;
use crate::harness::platform::{Platform, Processor};
use crate::harness::stubs::Callee;

const LONGEST_INSTRUCTION: usize = 15;
/// A thunk is a jump, which a marker and the finding of its target may precede.
const THUNK_INSTRUCTIONS: usize = 5;
/// On AArch64, a thunk does that in these registers.
const THUNKS_OWN: [usize; 2] = [16, 17];
const FLOAT_ARGUMENTS: usize = 8;
/// The second register of a wide result on x86. The first is 0 everywhere.
const RDX: usize = 2;

impl Runner {
    fn is_aarch64(&self) -> bool {
        self.start.platform.processor == Processor::Aarch64
    }

    /// The stub that a call or a jump goes to, straight or by a thunk.
    fn stub_behind(&self, node: &Node) -> Option<&Callee> {
        let image = &self.traced.image;
        let nodes = &self.traced.flow.nodes;
        let first = node.callee.and_then(|callee| nodes.get(&callee));
        let thunk = std::iter::successors(first, |it| {
            let Effect { read, written, .. } =
                image.isa.effect(image.read(it.instruction.address, LONGEST_INSTRUCTION));
            let is_idle = read.or(written) == Live::default() || written.meets(Live::of(&THUNKS_OWN, 0..0));
            if it.instruction.step == Step::Next && is_idle { nodes.get(&it.instruction.next()) } else { None }
        });
        let last = thunk.take(THUNK_INSTRUCTIONS).last().unwrap_or(node);
        if last.is_call() && last.instruction.address != node.instruction.address {
            return None;
        }
        let went = self.targets.get(&last.instruction.address);
        let mut callees = self.start.harness.callees.iter().enumerate();
        let found = callees.find(|(number, callee)| match (went, &last.import) {
            (Some(targets), _) => targets.iter().eq([&image.guest.offers[&format!("callee:{number}")]]),
            (_, Some(name)) => *name == callee.path && !image.guest.offers.contains_key(&format!("print:{name}")),
            _ => false,
        });
        found.map(|(_, callee)| callee)
    }

    fn is_formatted(&self, callee: &Callee) -> bool {
        callee.formats && self.notes & process::FORMATTED != 0
    }

    /// The general and the vector registers for arguments that a stub leaves unread, where they are known.
    fn spare_registers(&self, callee: &Callee) -> Option<(&'static [usize], Range<usize>)> {
        let floats = callee.floats.as_ref()?;
        let platform = self.start.platform;
        if platform.processor == Processor::X86 || self.is_formatted(callee) {
            return None;
        }
        let generals = ranges::abi(platform).arguments;
        let after = |used: usize| generals.get(used..).unwrap_or_default();
        if platform.windows {
            return Some((after(floats.len()), floats.len()..generals.len()));
        }
        let float_count = floats.iter().filter(|is_float| **is_float).count();
        Some((after(floats.len() - float_count), float_count..FLOAT_ARGUMENTS))
    }

    fn body(&self, entry: u64) -> Body {
        let image = &self.traced.image;
        // A compiler may find the offset table and then not need it.
        let finds_got = |address: u64| {
            X86::of(image).is_some_and(|x86| {
                let raw = x86.raw(image, address);
                raw.is_call_near() || x86.leads_to_got(image, &raw)
            })
        };
        Body::of(entry, |address| {
            let node = self.traced.flow.nodes.get(&address)?;
            let stub = self.stub_behind(node).and_then(|callee| Some((callee, self.spare_registers(callee)?)));
            let role = match (&node.instruction.step, stub) {
                (_, Some((callee, (generals, vectors)))) => {
                    Role::Calls { stub: callee.path.clone(), spare: Live::of(generals, vectors).into() }
                }
                (Step::Return(_), _) => Role::Returns,
                (Step::Jump(_), _) if node.callee.is_some() => Role::Jumps,
                (Step::Next, _) if node.instruction.unmeasured.is_some() || finds_got(address) => Role::Unknown,
                (Step::Next | Step::Branch(_) | Step::Table { .. }, _) => Role::Computes,
                _ => Role::Unknown,
            };
            let effect = image.isa.effect(image.read(address, LONGEST_INSTRUCTION));
            Some(Place { effect, successors: node.successors(), role })
        })
    }

    /// What a caller reads: the registers that are kept for it, and a `result`.
    fn at_return(&self, result: Live) -> Live {
        Live::of(ranges::abi(self.start.platform).saved, 0..0).or(result)
    }

    /// The same, for a result of any type.
    fn at_any_return(&self) -> Live {
        self.at_return(if self.is_aarch64() { Live::of(&[0, 1], 0..4) } else { Live::of(&[0, RDX], 0..2) })
    }

    /// Compilers clear a register after it held the stack protector's value.
    fn is_protected(&self, body: &Body) -> bool {
        let flow = &self.traced.flow;
        let mut nodes = body.0.keys().map(|address| &flow.nodes[address]);
        nodes.any(|node| node.instruction.checks_stack || flow.import_behind(node) == Some("__stack_chk_fail"))
    }

    fn spot(&self, address: u64, why: &str) -> (u64, String) {
        let text = &self.traced.flow.nodes[&address].instruction.text;
        (address.wrapping_sub(self.traced.image.base), format!("{text}: {why}"))
    }
}

/// What shows that the signature gives the original's result too few bits.
pub(super) fn result(runner: &Runner) -> Option<(u64, String)> {
    let image = &runner.traced.image;
    let Returns::Scalar(result) = runner.start.harness.returns else { return None };
    let &(_, entry) = image.entries.first()?;
    let declared = match result {
        None => Live::default(),
        Some(scalar) if scalar.is_float() => Live::vector(0),
        Some(scalar) if scalar.size() > runner.start.platform.word() => Live::of(&[0, RDX], 0..0),
        Some(scalar) => Live::general(0, u64::MAX >> (64 - 8 * scalar.size())),
    };
    let name = result.map_or("void".into(), Scalar::c_name);
    let body = runner.body(entry);
    let dead_anyway = body.dead(runner.at_any_return(), None);
    // Compilers also clear a register before they set its low byte.
    let clears_idly = result.is_some() || runner.is_protected(&body);
    let wasted = body.dead(runner.at_return(declared), None);
    if let Some(first) = wasted.difference(&dead_anyway).find(|at| !(clears_idly && body.0[at].effect.clears)) {
        return Some(
            runner.spot(*first, &format!("this is work for a result that {name} leaves out; declare the real result")),
        );
    }
    let wider = format!("the original returns more than the 32 bits of {name}; declare a result of 64");
    (runner.notes & process::WIDER != 0).then(|| (entry.wrapping_sub(image.base), wider))
}

/// For each stub that a function calls, the first instruction whose work only an argument that the stub lacks would show.
fn set_up(runner: &Runner, entry: u64) -> Vec<(u64, String)> {
    let body = runner.body(entry);
    let mut stubs = BTreeSet::new();
    for place in body.0.values() {
        if let Role::Calls { stub, .. } = &place.role {
            stubs.insert(stub.as_str());
        }
    }
    if stubs.is_empty() {
        return Vec::new();
    }
    let dead_anyway = body.dead(runner.at_any_return(), None);
    let clears_idly = runner.is_aarch64() && runner.is_protected(&body);
    let first = |stub: &str| {
        let wasted = body.dead(runner.at_any_return(), Some(stub));
        let first = wasted.difference(&dead_anyway).find(|at| !(clears_idly && body.0[at].effect.clears))?;
        Some(runner.spot(
            *first,
            &format!("this is an argument that {stub} does not declare, and is not compared; declare it"),
        ))
    };
    stubs.into_iter().filter_map(first).collect()
}

/// Whether `code` reads one of the `spare` registers before it sets it.
fn reads_spare(runner: &Runner, mut code: &[u8], (generals, vectors): (&[usize], Range<usize>)) -> bool {
    let generals = generals.iter().map(|number| Live::general(*number, u64::MAX));
    // An instruction that sets a vector register's first lane reads the others, so only the first use tells.
    let mut unset: Vec<Live> = generals.collect();
    let mut unused: Vec<Live> = vectors.map(Live::vector).collect();
    loop {
        let effect = runner.traced.image.isa.effect(code);
        if effect.is_last || code.split_off(..effect.length).is_none() {
            return false;
        }
        unused.retain(|register| !register.meets(effect.written));
        if !effect.reads_idly && unset.iter().chain(&unused).any(|register| register.meets(effect.read)) {
            return true;
        }
        unset.retain(|register| !register.meets(effect.written));
    }
}

/// How many parameters the C library, or Windows, gives the function `name`.
fn usual_parameters(platform: Platform, name: &str) -> Option<usize> {
    static LIBRARIES: OnceLock<BTreeMap<String, usize>> = OnceLock::new();
    let read = || {
        let machine = Machine { processor: native::Processor::X86_64, windows: platform.windows, go: false };
        let mut counts = BTreeMap::new();
        for (name, declared) in Declarations::with_libraries(machine).symbols {
            if let Declared::Function(prototype) = declared {
                counts.insert(name, prototype.parameters.len());
            }
        }
        counts
    };
    LIBRARIES.get_or_init(read).get(name).copied()
}

/// An argument that a caller passes on untouched shows only in the callee: in its usual prototype, or else in its code.
fn takes_more(runner: &Runner, callee: &Callee) -> bool {
    let image = &runner.traced.image;
    if image.slots.values().any(|import| *import == callee.path)
        && let Some(usual) = usual_parameters(runner.start.platform, &callee.path)
    {
        return usual > callee.parameters;
    }
    match (image.stubbed.get(&callee.path), runner.spare_registers(callee)) {
        (Some(code), Some(spare)) => reads_spare(runner, code, spare),
        _ => false,
    }
}

/// What shows that a stub is given more arguments than it declares.
pub(super) fn arguments(runner: &Runner) -> Vec<(u64, String)> {
    let flow = &runner.traced.flow;
    let callees = &runner.start.harness.callees;
    let own = |node: &Node| node.instruction.address.wrapping_sub(runner.traced.image.base);
    let mut found = Vec::new();
    for callee in callees.iter().filter(|callee| runner.original && !callee.variadic) {
        if let Some(call) = flow.nodes.values().find(|node| node.import.as_ref() == Some(&callee.path))
            && takes_more(runner, callee)
        {
            let why = format!("the real {} reads an argument that its stub does not declare; declare it", callee.path);
            found.push((own(call), why));
        }
    }
    if callees.is_empty() {
        return found;
    }
    if runner.start.platform.processor == Processor::X86 {
        let mut calls = flow.nodes.values().filter_map(|node| Some((node, runner.stub_behind(node)?)));
        if let Some((call, callee)) = calls.find(|(_, callee)| callee.variadic && !runner.is_formatted(callee)) {
            let why = "takes '...' with no format, so what follows is not compared; declare the arguments";
            found.push((own(call), format!("{} {why}", callee.path)));
        }
        return found;
    }
    let called = flow.nodes.values().filter(|node| node.is_call()).filter_map(|node| node.callee);
    let entries: BTreeSet<u64> = called.chain(flow.roots.iter().copied()).collect();
    found.extend(entries.into_iter().flat_map(|entry| set_up(runner, entry)));
    found
}
