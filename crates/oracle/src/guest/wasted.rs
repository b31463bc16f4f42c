//! Puts x86 code to [`liveness`], which finds a result or a stub that is declared too narrow.

use std::collections::BTreeSet;

use iced_x86::Register::{self, R8, R9, RCX, RDI, RDX, RSI, XMM0, XMM1, XMM2, XMM3, XMM4, XMM5, XMM6, XMM7};

use super::flow::Node;
use super::isa::Step;
use super::x86::X86;
use super::x86::liveness::{self, Body, Place, Role};
use super::{Runner, process};
use crate::harness::Returns;
use crate::harness::platform::Processor;
use crate::harness::stubs::Callee;

const SYSTEM_V: [Register; 6] = [RDI, RSI, RDX, RCX, R8, R9];
const WIN64: [Register; 4] = [RCX, RDX, R8, R9];
const FLOATS: [Register; 8] = [XMM0, XMM1, XMM2, XMM3, XMM4, XMM5, XMM6, XMM7];
/// A thunk is a jump, which a marker may precede.
const THUNK_INSTRUCTIONS: usize = 2;

impl Runner {
    /// The stub that a call or a jump goes to, straight or by a thunk.
    fn stub_behind(&self, node: &Node) -> Option<&Callee> {
        let image = &self.traced.image;
        let nodes = &self.traced.flow.nodes;
        let first = node.callee.and_then(|callee| nodes.get(&callee));
        let thunk = std::iter::successors(first, |it| {
            let is_marker = it.instruction.step == Step::Next && it.instruction.result.is_none();
            if is_marker { nodes.get(&it.instruction.next()) } else { None }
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

    /// The registers for arguments that a stub leaves unread, where they are known.
    fn spare_registers(&self, callee: &Callee) -> Option<Vec<Register>> {
        let floats = callee.floats.as_ref()?;
        let platform = self.start.platform;
        if platform.processor != Processor::X86_64 || (callee.formats && self.notes & process::FORMATTED != 0) {
            return None;
        }
        let float_count = floats.iter().filter(|is_float| **is_float).count();
        let spare = if platform.windows {
            WIN64.iter().skip(floats.len()).chain(FLOATS[..WIN64.len()].iter().skip(floats.len()))
        } else {
            SYSTEM_V.iter().skip(floats.len() - float_count).chain(FLOATS.iter().skip(float_count))
        };
        Some(spare.copied().collect())
    }

    fn body(&self, x86: &X86, entry: u64) -> Body {
        Body::of(entry, |address| {
            let node = self.traced.flow.nodes.get(&address)?;
            let instruction = x86.raw(&self.traced.image, address);
            let stub = self.stub_behind(node).and_then(|callee| Some((callee, self.spare_registers(callee)?)));
            let role = match (&node.instruction.step, stub) {
                (_, Some((callee, spare))) => Role::Calls { stub: callee.path.clone(), spare },
                (Step::Return(_), _) => Role::Returns,
                (Step::Jump(_), _) if node.callee.is_some() => Role::Jumps,
                (Step::Next, _) if node.instruction.unmeasured.is_some() || instruction.is_call_near() => Role::Unknown,
                // A compiler may find the offset table and then not need it.
                (Step::Next, _) if x86.leads_to_got(&self.traced.image, &instruction) => Role::Unknown,
                (Step::Next | Step::Branch(_) | Step::Table { .. }, _) => Role::Computes,
                _ => Role::Unknown,
            };
            Some(Place { instruction, successors: node.successors(), role })
        })
    }
}

/// What shows that the signature gives the original's result too few bits.
pub(super) fn result(runner: &Runner) -> Option<(u64, String)> {
    let image = &runner.traced.image;
    let Returns::Scalar(result) = runner.start.harness.returns else { return None };
    let &(_, entry) = image.entries.first()?;
    let word = runner.start.platform.word();
    let found = X86::of(image).and_then(|x86| runner.body(&x86, entry).narrow_result(result, word, image.base));
    found.or_else(|| {
        (runner.notes & process::WIDER != 0).then(|| (entry.wrapping_sub(image.base), liveness::wider(result)))
    })
}

/// What shows that a stub is given more arguments than it declares.
pub(super) fn arguments(runner: &Runner) -> Vec<(u64, String)> {
    let image = &runner.traced.image;
    let flow = &runner.traced.flow;
    let callees = &runner.start.harness.callees;
    match X86::of(image) {
        _ if callees.is_empty() => Vec::new(),
        Some(x86) if x86.bits == 64 => {
            let called = flow.nodes.values().filter(|node| node.is_call()).filter_map(|node| node.callee);
            let entries: BTreeSet<u64> = called.chain(flow.roots.iter().copied()).collect();
            entries.into_iter().flat_map(|entry| runner.body(&x86, entry).spare_arguments(image.base)).collect()
        }
        _ => {
            let unread =
                |callee: &Callee| callee.variadic && !(callee.formats && runner.notes & process::FORMATTED != 0);
            let calls = flow.nodes.values().filter_map(|node| Some((node, runner.stub_behind(node)?)));
            let why = |path| {
                format!("{path} takes '...' with no format, so what follows is not compared; declare the arguments")
            };
            let calls = calls.filter(|(_, callee)| unread(callee));
            calls
                .map(|(node, callee)| (node.instruction.address.wrapping_sub(image.base), why(&callee.path)))
                .take(1)
                .collect()
        }
    }
}
