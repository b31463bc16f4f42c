//! What each call passes, and so what each function takes.

use machine::code::convention::Passed;
use machine::code::interface::is_part_of;
use machine::code::op::{Op, Slot};
use native::Processor;

use super::shape::{MOST_WORDS, Takes};
use super::{Site, Solver};
use crate::code::Source;

/// An i386 function that ends by a jump through a pointer hands on so many words that it never looked at.
const WORDS_HANDED_ON: u64 = 8;

impl Solver<'_> {
    /// Starts each function with what its own code reads.
    pub(super) fn find_reads(&mut self) {
        let convention = &self.world.instructions.convention;
        for (address, code) in self.functions {
            let mut takes = Takes::default();
            for byte in code.outline.used.union(&code.outline.spilled) {
                takes.add_byte(convention, *byte);
            }
            // The checks compare these at each call of it.
            for place in &self.world.interface(*address).reads {
                takes.add(convention, *place);
            }
            for place in self.stated.get(address).iter().flat_map(|stated| &stated.parameters) {
                takes.add(convention, *place);
            }
            if convention.integers.is_empty() && self.escaping.contains(address) {
                takes.integers.clear();
            }
            // C finds the address of a result in memory by the parameter that follows it.
            if self.world.pops(*address) == 4 {
                takes.words = takes.words.max(2);
            }
            // It saves its registers for `va_arg`, or else has a struct on the stack.
            if code.outline.takes_argument_address {
                self.open.insert(*address);
                let saves_all = takes.floats.is_empty() || takes.floats.len() == convention.floats.len();
                if saves_all && !convention.integers.is_empty() {
                    takes = Takes { integers: vec![convention.word], ..Takes::default() };
                }
                takes.words = takes.words.max(u64::from(takes.integers.is_empty()));
            }
            self.takes.insert(*address, takes);
        }
    }

    /// With `generously`, a callee of which nothing is known gets each register that may be meant for it.
    pub(super) fn settle_arguments(&mut self, generously: bool) {
        let mut is_changed = true;
        while std::mem::take(&mut is_changed) {
            for site in self.sites.clone() {
                is_changed |= self.accept_offer(site);
                let passes = self.passed(site, generously);
                is_changed |= self.hand_on(site, &passes);
                is_changed |= generously && self.supply(site);
                self.passes.insert(site, passes);
            }
        }
    }

    /// A function that calls the unknown may hand on whatever a caller sets for it. True if that adds a parameter.
    fn accept_offer(&mut self, site: Site) -> bool {
        let Some(callee) = self.callee(site).filter(|callee| self.functions.contains_key(callee)) else { return false };
        if !self.world.interface(callee).is_open || self.stated.contains_key(&callee) {
            return false;
        }
        let convention = &self.world.instructions.convention;
        let marks = &self.functions[&site.0].outline.sites[&site.1].marks;
        let mut takes = self.takes[&callee].clone();
        for register in self.world.may_take(callee).iter().filter(|register| marks[*register].offered > 0) {
            let is_usual_float = convention.floats.contains(register) && self.usual.contains(&(callee, *register));
            if is_usual_float || convention.integers.contains(register) {
                // An integer that it only hands on is whole, since another caller may leave more in it.
                let is_read = self.world.interface(callee).reads.iter().any(|place| place.is_in(*register));
                let size = if is_read || is_usual_float { marks[register].offered } else { convention.word };
                takes.add(convention, Passed::Register(register.low(size.min(8))));
            }
        }
        if self.world.interface(callee).may_take_struct {
            takes.words = takes.words.max(self.struct_words(site));
        }
        self.widen(callee, takes)
    }

    /// Finds the float registers that at least half of a function's calls set for it. One call may do so by chance.
    pub(super) fn find_usual(&mut self) {
        for (callee, sites) in &self.callers {
            for register in &self.world.instructions.convention.floats {
                let offers = |(function, index): &&Site| {
                    self.functions[function].outline.sites[index].marks[register].offered > 0
                };
                if 2 * sites.iter().filter(offers).count() >= sites.len() {
                    self.usual.insert((*callee, *register));
                }
            }
        }
    }

    /// What an import takes, if its prototype says all of it.
    pub(super) fn declared(&self, address: u64) -> Option<Takes> {
        let import = self.world.import(address)?;
        let is_checked = self.world.import_name(address)?.ends_with("_chk");
        let mut takes = Takes::default();
        for place in import.parameters.concat() {
            takes.add(&self.world.instructions.convention, place);
        }
        (!import.is_open && !is_checked).then_some(takes)
    }

    /// What a relative of `printf` takes, where its format is a constant.
    fn formatted(&self, (function, index): Site, callee: u64) -> Option<Takes> {
        let import = self.world.import(callee)?;
        let place = *import.parameters.get(import.format?)?.first()?;
        let format = self.functions[&function].folded.argument(index, place)?;
        let [more, _] = machine::variable_arguments(self.world, [&import, &import], format)?;
        let convention = &self.world.instructions.convention;
        let mut takes = Takes::default();
        for place in import.parameters.iter().chain(&more).flatten() {
            takes.add(convention, *place);
        }
        // A checked spelling has more parameters among these.
        for size in takes.integers.iter_mut().filter(|size| **size == 0) {
            *size = convention.word;
        }
        Some(takes)
    }

    fn passed(&self, site: Site, generously: bool) -> Takes {
        let callee = self.callee(site);
        let own = callee.and_then(|callee| self.takes.get(&callee));
        let is_open = callee.is_some_and(|callee| self.open.contains(&callee));
        let closed = if is_open { None } else { own.cloned() };
        if let Some(takes) = closed.or_else(|| self.declared(callee?)).or_else(|| self.formatted(site, callee?)) {
            return takes;
        }
        let convention = &self.world.instructions.convention;
        let mut takes = own.cloned().unwrap_or_default();
        for place in callee.and_then(|callee| self.world.import(callee)).iter().flat_map(|it| it.parameters.concat()) {
            takes.add(convention, place);
        }
        let announced = self.floats_announced(site);
        for (registers, announced) in [(&convention.integers, None), (&convention.floats, announced)] {
            let count = announced.unwrap_or_else(|| self.count(site, registers, generously));
            for register in registers.iter().take(count) {
                takes.add(convention, Passed::Register(register.low(8)));
            }
        }
        takes.words = takes.words.max(self.words(site, takes.integers.len() >= convention.integers.len()));
        takes
    }

    /// On x86-64 a call with variable arguments says in `al` how many floats it passes.
    pub(super) fn floats_announced(&self, (function, index): Site) -> Option<usize> {
        let convention = &self.world.instructions.convention;
        let code = &self.functions[&function];
        let register = convention.results[0];
        let is_set = convention.machine.processor == Processor::X86_64
            && code.outline.sites[&index].marks[&register].offered > 0;
        let count = code.folded.argument(index, Passed::Register(register.low(1)))? as usize;
        (is_set && count <= convention.floats.len()).then_some(count)
    }

    /// How many of `registers` a call fills: up to the last that is set for nothing else, and on while they hold values.
    fn count(&self, site: Site, registers: &[Slot], generously: bool) -> usize {
        let marks = &self.functions[&site.0].outline.sites[&site.1].marks;
        let offered = registers.iter().rposition(|register| marks[register].offered > 0).map_or(0, |last| last + 1);
        offered
            + registers[offered..]
                .iter()
                .take_while(|register| generously && self.holds_value(site, **register))
                .count()
    }

    /// Whether on every path `register` has a value that could be an argument.
    fn holds_value(&self, (function, index): Site, register: Slot) -> bool {
        let convention = &self.world.instructions.convention;
        let code = &self.functions[&function];
        let is_float = convention.floats.contains(&register);
        let is_last = || code.exits().eq([index]) && code.calls(self.world) == [index];
        let gives_float = || self.given((function, index)).contains(&convention.float_results[0]);
        code.sources(self.world, index, register).into_iter().all(|source| match source {
            Source::Own(writer) => !is_float || self.makes_float(code, writer),
            Source::Call(call) => self.given((function, call)).contains(&register),
            Source::Entry if self.takes[&function].places(convention).iter().any(|it| it.is_in(register)) => true,
            Source::Entry if self.stated.contains_key(&function) => false,
            Source::Entry if !self.world.may_take(function).contains(&register) => false,
            Source::Entry if self.escaping.contains(&function) => {
                // Two floats are enough for nearly every function that only hands its arguments on.
                !is_float
                    || self.callee((function, index)).is_none_or(|callee| !self.functions.contains_key(&callee))
                        && !self.callers.contains_key(&function)
                        && (is_last() || gives_float())
                        && convention.floats[..2].contains(&register)
            }
            Source::Entry => self.supplied.get(&function).is_some_and(|supplied| supplied.contains(&register)),
        })
    }

    /// The words of arguments that a call has on the stack.
    fn words(&self, (function, index): Site, fills_registers: bool) -> u64 {
        let convention = &self.world.instructions.convention;
        let code = &self.functions[&function];
        let site = &code.outline.sites[&index];
        let word = u64::from(convention.word);
        if matches!(code.body.ops[index], Op::Leave { .. }) {
            let unseen = if convention.integers.is_empty() { WORDS_HANDED_ON } else { 0 };
            let own = &self.takes[&function];
            let has_struct = own.words > 0 && own.integers.len() < convention.integers.len();
            return if fills_registers || has_struct { (site.pushed / word).max(own.words).max(unseen) } else { 0 };
        }
        let pushed = match site.pushed_at_most / word {
            words if fills_registers => words.max(site.pushed / word),
            // What goes on the stack while registers are free is at least two words long.
            words @ 2.. => words,
            _ => 0,
        };
        pushed.max(self.struct_words((function, index)))
    }

    /// How many words at the bottom of the frame may be structs that a call passes.
    fn struct_words(&self, (function, index): Site) -> u64 {
        let site = &self.functions[&function].outline.sites[&index];
        let word = u64::from(self.world.instructions.convention.word);
        let copied = site.copied.as_ref().map_or(0, |copied| copied.room / word);
        copied.max(site.handed.len() as u64).min(MOST_WORDS)
    }

    /// Makes each of the caller's own arguments that a call passes on a parameter. True if that adds any.
    fn hand_on(&mut self, (function, index): Site, passes: &Takes) -> bool {
        let convention = &self.world.instructions.convention;
        let code = &self.functions[&function];
        let mut takes = self.takes[&function].clone();
        let [held, filled] = [passes.held(convention), passes.places(convention)];
        let mut registers = convention.integers.clone();
        registers.retain(|register| takes.holds(convention, *register));
        for (place, argument) in &code.outline.sites[&index].carried {
            // A parameter that only fills a place is handed on whole all the same.
            let is_parameter = registers.iter().any(|register| is_part_of(*argument, Passed::Register(*register)));
            if (if is_parameter { &filled } else { &held }).iter().any(|passed| is_part_of(*place, *passed)) {
                takes.add_byte(convention, *argument);
            }
        }
        if matches!(code.body.ops[index], Op::Leave { .. }) {
            takes.words = takes.words.max(passes.words);
        }
        self.widen(function, takes)
    }

    /// True if `takes` is more than the function had.
    pub(super) fn widen(&mut self, function: u64, mut takes: Takes) -> bool {
        if self.world.instructions.convention.integers.is_empty() && self.escaping.contains(&function) {
            takes.integers.clear();
        }
        !self.open.contains(&function) && self.takes.insert(function, takes.clone()) != Some(takes)
    }

    /// Notes the registers that a call leaves values in, for a callee that may hand them on unseen.
    fn supply(&mut self, site: Site) -> bool {
        let Some(callee) = self.callee(site).filter(|callee| self.functions.contains_key(callee)) else { return false };
        let convention = &self.world.instructions.convention;
        let mut is_changed = false;
        // A float that merely survives until a call is seldom meant for it.
        let is_only = self.callers[&callee].len() == 1;
        let is_last = is_only && matches!(self.functions[&site.0].body.ops[site.1], Op::Leave { .. });
        for (registers, generously) in [(&convention.integers, true), (&convention.floats, is_last)] {
            for register in &registers[..self.count(site, registers, generously)] {
                if !generously && !self.usual.contains(&(callee, *register)) {
                    continue;
                }
                is_changed |= self.supplied.entry(callee).or_default().insert(*register);
            }
        }
        is_changed
    }
}
