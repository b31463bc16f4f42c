//! Which registers hold each function's result: what callers read, and for callers that cannot be seen, what it leaves.

use std::collections::BTreeSet;

use machine::code::convention::Passed;
use machine::code::op::{Kind, Op, Operand, Slot};

use super::shape::integer_registers;
use super::{Site, Solver};
use crate::code::{Code, Sink, Source};

impl Solver<'_> {
    pub(super) fn settle_results(&mut self) {
        let convention = &self.world.instructions.convention;
        for callee in self.callers.keys() {
            let Some(import) = self.world.import(*callee) else { continue };
            let declared = import.result.map(|(is_float, size)| convention.result(is_float, size)).unwrap_or_default();
            let whole = convention.results.iter().filter(|register| declared.iter().any(|part| part.at == register.at));
            self.gives.insert(*callee, whole.copied().collect());
        }
        let left = self.find_left();
        for address in self.functions.keys() {
            let mut gives = self.certain(*address);
            if self.escaping.contains(address) && gives.is_empty() {
                gives.extend(left.iter().filter(|(function, _)| function == address).map(|(_, register)| *register));
            }
            // A second register is never a result by itself.
            for kind in [&convention.integer_results, &convention.float_results] {
                if kind.get(1).is_some_and(|second| second.size != 10 && gives.contains(second)) {
                    gives.insert(kind[0]);
                }
            }
            self.gives.insert(*address, gives);
        }

        let mut is_changed = true;
        while std::mem::take(&mut is_changed) {
            for site in self.sites.clone() {
                for register in &convention.results {
                    if !self.given(site).contains(register) && self.is_wanted(site, *register, &left) {
                        let callee = self.callee(site).and_then(|callee| self.gives.get_mut(&callee));
                        is_changed |= callee.unwrap_or(self.taken.entry(site).or_default()).insert(*register);
                    }
                }
            }
        }
        self.take_what_is_returned();
    }

    /// The result registers of a call, as far as they are known.
    pub(super) fn given(&self, site: Site) -> BTreeSet<Slot> {
        let mut given = self
            .callee(site)
            .and_then(|callee| self.gives.get(&callee))
            .or(self.taken.get(&site))
            .cloned()
            .unwrap_or_default();
        if given.is_empty() && self.is_unknown(site) {
            given.insert(self.world.instructions.convention.results[0]);
        }
        given
    }

    fn is_unknown(&self, site: Site) -> bool {
        self.callee(site).is_none_or(|callee| self.is_undeclared(callee))
    }

    fn is_undeclared(&self, callee: u64) -> bool {
        self.world.import(callee).is_some_and(|it| it.result.is_none() && it.is_open && it.parameters.is_empty())
    }

    /// The registers that a function fills for no other reason.
    fn certain(&self, address: u64) -> BTreeSet<Slot> {
        let certain =
            self.stated.get(&address).map_or_else(|| self.world.results(address).certain, |it| it.result.clone());
        let all = self.world.instructions.convention.results.iter().copied();
        all.filter(|register| certain.iter().any(|slot| slot.at == register.at)).collect()
    }

    /// Whether the instruction at `index` makes one number, and does not just move a block of memory.
    pub(super) fn makes_float(&self, code: &Code, index: usize) -> bool {
        let ops = code.instruction(index);
        let moves_block = ops.iter().any(|op| matches!(op, Op::Load { out, .. } if out.size == 16));
        let computes = ops.iter().any(|op| matches!(op, Op::Compute { kind: Kind::Float(_), .. }));
        let text = self.world.text(code.body.addresses[index]).to_lowercase();
        let is_packed =
            text.starts_with(['p', 'v']) && !text.starts_with("pxor") || text.contains("hps") || text.contains("unpck");
        computes || !moves_block && !is_packed
    }

    /// Each function with each first result register that it leaves a value in, whichever way it returns.
    fn find_left(&self) -> BTreeSet<(u64, Slot)> {
        let convention = &self.world.instructions.convention;
        let [integer, float] = [convention.integer_results[0], convention.float_results[0]];
        // Functions that call each other are taken to give an integer until that is disproved, and a float once it is shown.
        let mut left: BTreeSet<_> = self.functions.keys().map(|address| (*address, integer)).collect();
        let mut is_changed = true;
        while std::mem::take(&mut is_changed) {
            for (address, code) in self.functions {
                if !self.leaves(code, integer, &left) {
                    is_changed |= left.remove(&(*address, integer));
                }
                for float in convention.results.iter().filter(|register| **register == float || register.size == 10) {
                    if self.leaves(code, *float, &left) {
                        is_changed |= left.insert((*address, *float));
                    }
                }
            }
        }
        left
    }

    fn leaves(&self, code: &Code, register: Slot, left: &BTreeSet<(u64, Slot)>) -> bool {
        let convention = &self.world.instructions.convention;
        let certain = self.certain(code.address());
        if !certain.is_empty() {
            return certain.contains(&register);
        }
        let is_float = convention.float_results.contains(&register);
        let sources = self.result_sources(code, register);
        let is_value = |source: &Source| match *source {
            Source::Entry => convention.integers.contains(&register) || convention.floats.contains(&register),
            Source::Own(_) if register.size == 10 => false,
            Source::Own(writer) if is_float => self.makes_float(code, writer),
            Source::Own(writer) => !self.checks_stack(code, writer),
            Source::Call(call) => {
                match code.target(self.world, call).filter(|callee| self.functions.contains_key(callee)) {
                    Some(callee) => callee == code.address() || left.contains(&(callee, register)),
                    None => self.given((code.address(), call)).contains(&register),
                }
            }
        };
        let is_handed_back = !is_float && sources.contains(&Source::Entry);
        sources.iter().all(is_value) && (is_handed_back || sources.iter().any(|source| *source != Source::Entry))
    }

    fn result_sources(&self, code: &Code, register: Slot) -> BTreeSet<Source> {
        let mut sources = BTreeSet::new();
        for exit in code.exits() {
            let callee = code.target(self.world, exit);
            if callee.is_some_and(|callee| self.world.never_returns(callee)) {
                continue;
            }
            let is_leaving = matches!(code.body.ops[exit], Op::Leave { .. });
            if is_leaving && callee.is_none_or(|callee| self.world.may_change(callee, register)) {
                sources.insert(Source::Call(exit));
            } else {
                sources.extend(code.sources(self.world, exit, register));
            }
        }
        sources
    }

    fn checks_stack(&self, code: &Code, index: usize) -> bool {
        let thread = self.world.instructions.convention.thread;
        let ops = code.instruction(index);
        ops.iter().any(|op| op.inputs().any(|input| Some(input) == thread))
            && ops.iter().any(|op| matches!(op, Op::Compute { kind: Kind::Subtract | Kind::Xor, .. }))
    }

    /// Whether the caller goes on to use what a call leaves in `register`.
    fn is_wanted(&self, site: Site, register: Slot, left: &BTreeSet<(u64, Slot)>) -> bool {
        let convention = &self.world.instructions.convention;
        let (function, index) = site;
        let code = &self.functions[&function];
        let callee = self.callee(site);
        let is_first = [convention.integer_results[0], convention.float_results[0]].contains(&register);
        let is_own = callee.is_some_and(|callee| self.functions.contains_key(&callee));
        let is_declared = !is_own && !self.is_unknown(site);
        if callee.is_some_and(|callee| !self.world.may_change(callee, register) || self.world.never_returns(callee))
            || is_declared && (!self.given(site).is_empty() || !is_first)
        {
            return false;
        }
        let is_left = callee.is_some_and(|callee| left.contains(&(callee, register)));
        let is_returned = self.gives[&function].contains(&register);
        if matches!(code.body.ops[index], Op::Leave { .. }) {
            return is_returned && !is_declared;
        }
        code.sinks(self.world, index, register).into_iter().any(|sink| match sink {
            Sink::Read(_) => !is_declared && (is_first || !is_own || self.fills(callee, register)),
            Sink::Return => is_returned && !is_declared,
            Sink::Call(next) => {
                let is_passed = self.passes.get(&(function, next)).is_some_and(|it| it.holds(convention, register));
                let is_argument =
                    integer_registers(convention).contains(&register) || convention.floats.contains(&register);
                let may_pass =
                    is_argument && self.callee((function, next)).is_none_or(|next| !self.takes.contains_key(&next));
                is_passed && is_first && !is_declared && (is_left || !is_own) || may_pass && is_left
            }
        })
    }

    /// Whether a function's own code sets a second result register on every path. Code may save any register for nothing.
    fn fills(&self, callee: Option<u64>, register: Slot) -> bool {
        callee.is_some_and(|callee| !self.result_sources(&self.functions[&callee], register).contains(&Source::Entry))
    }

    /// An argument that is only handed back as the result is a parameter too.
    fn take_what_is_returned(&mut self) {
        let convention = &self.world.instructions.convention;
        for (address, code) in self.functions {
            let mut takes = self.takes[address].clone();
            for exit in code.exits().filter(|exit| matches!(code.body.ops[*exit], Op::Return { .. })) {
                for (place, argument) in &code.outline.sites[&exit].carried {
                    let holds = |register: &Slot| {
                        register.low(8).bytes().any(|byte| *place == machine::code::outline::Byte::Register(byte))
                    };
                    let is_private = convention.integers.is_empty() && place == argument;
                    if self.gives[address].iter().any(holds) && !is_private {
                        takes.add_byte(convention, *argument);
                    }
                }
            }
            self.widen(*address, takes);
        }
    }

    /// The functions whose integer result has 32 bits.
    pub(super) fn narrow_results(&self) -> BTreeSet<u64> {
        let register = self.world.instructions.convention.results[0];
        let is_int =
            |address: &u64| self.world.import(*address).is_some_and(|it| matches!(it.result, Some((false, ..=4))));
        let mut narrow: BTreeSet<u64> =
            self.functions.keys().copied().chain(self.callers.keys().copied().filter(is_int)).collect();
        let is_read_whole = |(function, index): &Site| {
            let code = &self.functions[function];
            let is_call = matches!(code.body.ops[*index], Op::Call { .. });
            is_call && code.sinks(self.world, *index, register).contains(&Sink::Read(8))
        };
        narrow.retain(|it| is_int(it) || !self.callers.get(it).is_some_and(|sites| sites.iter().any(is_read_whole)));
        let mut is_changed = true;
        while std::mem::take(&mut is_changed) {
            for (address, code) in self.functions {
                let is_narrow = |source: Source| match source {
                    Source::Entry => !self.takes[address]
                        .held(&self.world.instructions.convention)
                        .contains(&Passed::Register(register)),
                    Source::Call(call) => code.target(self.world, call).is_some_and(|callee| narrow.contains(&callee)),
                    Source::Own(writer) => self.sets_truth(code, writer) || is_zero_extension(code.body.ops[writer]),
                };
                if !self.result_sources(code, register).into_iter().all(is_narrow) {
                    is_changed |= narrow.remove(address);
                }
            }
        }
        // A wide result that is a callee's own has all of that callee's register.
        let mut wide: Vec<u64> = self.functions.keys().copied().filter(|it| !narrow.contains(it)).collect();
        while let Some(address) = wide.pop() {
            let code = &self.functions[&address];
            if !self.gives[&address].contains(&register) {
                continue;
            }
            for source in self.result_sources(code, register) {
                let Source::Call(call) = source else { continue };
                let callee = code.target(self.world, call).filter(|callee| self.functions.contains_key(callee));
                wide.extend(callee.filter(|callee| narrow.remove(callee)));
            }
        }
        narrow
    }

    /// Whether the op at `index` fills one byte from the flags alone, as x86's `sete` does.
    fn sets_truth(&self, code: &Code, index: usize) -> bool {
        let is_flag = |input: Slot| self.world.instructions.registers.is_scratch(input);
        let ops = code.instruction(index);
        let mut inputs = ops.iter().flat_map(Op::inputs).peekable();
        code.body.ops[index].output().is_some_and(|out| out.size == 1)
            && !ops.iter().any(|op| matches!(op, Op::Load { .. }))
            && inputs.peek().is_some()
            && inputs.all(is_flag)
    }

    pub(super) fn result_of(&self, address: u64, narrow: &BTreeSet<u64>) -> Vec<Slot> {
        let mut registers = self.gives.get(&address).cloned().unwrap_or_default();
        if registers.is_empty() && self.is_undeclared(address) && !self.world.never_returns(address) {
            registers.insert(self.world.instructions.convention.results[0]);
        }
        let is_single = match self.world.import(address) {
            Some(import) => import.result == Some((true, 4)),
            None => {
                self.world.results(address).certain.iter().all(|slot| slot.size == 4)
                    && !self.certain(address).is_empty()
            }
        };
        let is_float = !registers.contains(&self.world.instructions.convention.results[0]);
        match self.sized(&registers)[..] {
            [only] if only.size <= 8 && (if is_float { is_single } else { narrow.contains(&address) }) => {
                vec![only.low(4)]
            }
            ref parts => parts.to_vec(),
        }
    }

    pub(super) fn result_taken(&self, site: Site) -> Vec<Slot> {
        self.sized(&self.given(site))
    }

    /// Those of `registers` that one C type can hold, in its order, with each that comes before them.
    fn sized(&self, registers: &BTreeSet<Slot>) -> Vec<Slot> {
        let convention = &self.world.instructions.convention;
        if let Some(x87) = registers.iter().find(|register| register.size == 10) {
            return vec![*x87];
        }
        let [integers, floats] = [&convention.integer_results, &convention.float_results].map(|kind| {
            let count = kind.iter().rposition(|register| registers.contains(register)).map_or(0, |last| last + 1);
            kind[..count].iter().map(|register| register.low(8)).collect::<Vec<_>>()
        });
        let mixes = convention.machine.processor == native::Processor::X86_64;
        match (&integers[..], &floats[..]) {
            ([integer], [float]) if mixes => vec![*integer, *float],
            ([], _) | ([_], [_, ..]) => floats,
            _ => integers,
        }
    }
}

fn is_zero_extension(op: Op) -> bool {
    match op {
        Op::Compute { kind: Kind::Copy, a: Operand::Number { value, .. }, out, .. } => {
            value <= u32::MAX.into() && out.size >= 4
        }
        Op::Compute { kind: Kind::Copy, a, out, .. } => a.size() <= 4 && out.size >= 4,
        _ => op.output().is_some_and(|out| out.size == 4),
    }
}
