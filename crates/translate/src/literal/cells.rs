//! Registers as variables. Each run of bytes that the function uses together is one of them.

use std::collections::BTreeMap;

use machine::code::convention::Passed;
use machine::code::op::{Op, Slot, mask};

use crate::Translator;
use crate::code::Code;
use crate::names::identifier;

pub struct Cells {
    registers: Vec<(Slot, String)>,
    /// Those of the instruction at hand.
    temporaries: Vec<(Slot, String)>,
    first_temporary: u32,
    /// Each that was used, with its size.
    used: BTreeMap<String, u8>,
}

/// The type that a value of `size` bytes has. One of ten bytes is always an x87 number.
pub fn type_for(size: u8) -> String {
    if size == 10 { "f80".into() } else { format!("u{}", u32::from(size.next_power_of_two()) * 8) }
}

fn has_type(size: u8) -> bool {
    size == 10 || size.is_power_of_two() && size <= 16
}

pub fn number(value: u64, size: u8) -> String {
    let digits = if value < 10 { value.to_string() } else { format!("{value:#x}") };
    match size {
        ..=4 => digits + "u",
        5..=8 => digits + "ull",
        10 => "0.0L".into(),
        _ => format!("(u128){{{digits}ull}}"),
    }
}

pub fn load(address: &str, size: u8) -> String {
    let kind = type_for(size);
    if has_type(size) { format!("*({kind} *)({address})") } else { format!("LOAD({kind}, {size}, {address})") }
}

pub fn store(address: &str, size: u8, value: &str) -> String {
    let kind = type_for(size);
    if has_type(size) {
        format!("*({kind} *)({address}) = {value};")
    } else {
        format!("STORE({kind}, {size}, {address}, {value});")
    }
}

/// The runs of bytes that `slots` cover. Slots that overlap are in one run.
fn runs(mut slots: Vec<Slot>) -> Vec<Slot> {
    slots.sort_unstable();
    let mut runs: Vec<Slot> = Vec::new();
    for slot in slots {
        match runs.last_mut() {
            Some(run) if run.overlaps(slot) => run.size = run.size.max((slot.bytes().end - run.bytes().start) as u8),
            _ => runs.push(slot),
        }
    }
    runs
}

fn slots_of(ops: &[Op]) -> impl Iterator<Item = Slot> {
    ops.iter().flat_map(|op| op.inputs().chain(op.output()))
}

impl Cells {
    pub fn of(translator: &Translator, code: &Code) -> Self {
        let instructions = &translator.world.instructions;
        let convention = &instructions.convention;
        let first_temporary = instructions.registers.temporaries.start;
        let mut slots: Vec<_> = slots_of(&code.body.ops).filter(|slot| slot.at < first_temporary).collect();
        let passed =
            convention.arguments.iter().chain(&convention.results).chain(&convention.kept).chain(&convention.thread);
        slots.extend(passed.map(|register| if register.size == 16 { register.low(8) } else { *register }));
        slots.extend(convention.fixed.iter().map(|(register, _)| *register).chain([convention.stack]));
        for place in &translator.prototypes.functions[&code.address()].parameters {
            slots.extend(if let Passed::Register(slot) = place { Some(*slot) } else { None });
        }
        let named = |run: Slot| (run, identifier(&instructions.registers.name(run)).to_uppercase());
        Self {
            registers: runs(slots).into_iter().map(named).collect(),
            temporaries: Vec::new(),
            first_temporary,
            used: BTreeMap::new(),
        }
    }

    /// Starts on an instruction. Its temporaries have nothing to do with those of the last.
    pub fn enter(&mut self, ops: &[Op]) {
        let slots = slots_of(ops).filter(|slot| slot.at >= self.first_temporary).collect();
        let mut counts = BTreeMap::new();
        self.temporaries.clear();
        for run in runs(slots) {
            let count = counts.entry(run.size).and_modify(|count| *count += 1).or_insert(1);
            self.temporaries.push((run, format!("T{}_{count}", u32::from(run.size) * 8)));
        }
    }

    pub fn declarations(&self) -> Vec<String> {
        let declare = |(name, size): (&String, &u8)| match size {
            ..=10 if has_type(*size) => format!("{} {name} = 0;", type_for(*size)),
            16 => format!("u128 {name} = {{0}};"),
            _ => format!("u8 {name}[{size}] = {{0}};"),
        };
        self.used.iter().map(declare).collect()
    }

    /// The variable that holds `slot`, its size, and the bytes of it that come first.
    fn find(&mut self, slot: Slot) -> (String, u8, u32) {
        let cells = if slot.at < self.first_temporary { &self.registers } else { &self.temporaries };
        let (cell, name) = &cells[cells.partition_point(|(cell, _)| cell.at <= slot.at).saturating_sub(1)];
        self.used.insert(name.clone(), cell.size);
        (name.clone(), cell.size, slot.at - cell.at)
    }

    /// It binds as tightly as a cast does.
    pub fn read(&mut self, slot: Slot) -> String {
        let (name, size, skipped) = self.find(slot);
        if size == slot.size && has_type(size) {
            return name;
        }
        if size > 8 || !has_type(size) || !has_type(slot.size) {
            return load(&format!("(u8 *)&{name} + {skipped}"), slot.size);
        }
        let kind = type_for(slot.size);
        if skipped == 0 { format!("({kind}){name}") } else { format!("({kind})({name} >> {})", skipped * 8) }
    }

    /// The statement that gives `slot` the low bytes of `value`.
    pub fn write(&mut self, slot: Slot, value: &str) -> String {
        let (name, size, skipped) = self.find(slot);
        if size == slot.size && has_type(size) {
            return format!("{name} = {value};");
        }
        if size > 8 || !has_type(size) || !has_type(slot.size) {
            return store(&format!("(u8 *)&{name} + {skipped}"), slot.size, value);
        }
        let kept = !(mask(u32::from(slot.size) * 8) << (skipped * 8)) & mask(u32::from(size) * 8);
        let mut value = format!("({})({value})", type_for(slot.size));
        if skipped > 0 {
            value = format!("({}){value} << {}", type_for(size), skipped * 8);
        }
        format!("{name} = ({name} & {}) | {value};", number(kept as u64, size))
    }
}
