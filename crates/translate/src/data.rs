//! The original's data. Each section is written once, whole and in order, so no table's end has to be guessed.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use machine::code::op::Op;
use machine::world::World;
use machine::world::original::THREAD_BLOCK;
use native::{Processor, Region, RegionKind};
use retype::Target;

use crate::Translator;
use crate::code::Code;
use crate::dynamic::Dynamic;
use crate::fold::Value;
use crate::linking::PAGE;
use crate::names::{identifier, quoted};

/// The toolchain makes these anew.
const TOOLCHAINS: [&str; 6] = [".init_array", ".fini_array", ".preinit_array", ".ctors", ".dtors", ".tdata"];

/// One variable in C: a section, or a variable that has a symbol and the parts of its section around it.
pub struct Block {
    pub name: String,
    pub range: Range<u64>,
    pub section: Region,
}

#[derive(Default)]
pub struct Data {
    /// Sorted by address.
    pub blocks: Vec<Block>,
    /// The words that hold addresses.
    pub pointers: BTreeMap<u64, u64>,
    /// Where something refers to.
    pub marks: BTreeSet<u64>,
    /// The functions whose addresses are exported, stored or computed.
    pub escaping: BTreeSet<u64>,
}

impl Block {
    pub fn is_constant(&self) -> bool {
        self.section.kind == RegionKind::Constant
    }

    /// The section that its definition goes in.
    pub fn input_section(&self) -> String {
        format!("{}.kept.{}", if self.section.file_size == 0 { ".bss" } else { "" }, self.name)
    }
}

impl Data {
    pub fn divide(world: &World, dynamic: &Dynamic, functions: &BTreeMap<u64, Code>) -> Self {
        let mut data = Self::default();
        let mut needs_table = false;
        for code in functions.values() {
            for (index, op) in code.body.ops.iter().enumerate() {
                let output = code.folded.outputs[index];
                let is_call = code.instruction(index).iter().any(|op| matches!(op, Op::Call { .. } | Op::Leave { .. }));
                for value in code.folded.inputs[index].into_iter().chain([output]) {
                    let Some(Value::Address(address)) = value else { continue };
                    data.marks.insert(address);
                    data.escaping.extend((!is_call).then(|| world.resolve(address)));
                    let is_in_table =
                        world.original.memory.region(address).is_some_and(|it| it.name.starts_with(".got"));
                    let is_thread_slot = world.original.thread_slots.contains_key(&address);
                    needs_table |= is_in_table && !is_thread_slot && output.is_none() && matches!(op, Op::Load { .. });
                }
            }
        }
        // These reach the table from a register, which may be set where no instruction shows it.
        needs_table |=
            world.original.memory.processor != Processor::X86_64 && world.original.summary.position_independent;
        for section in world.original.memory.regions.iter().filter(|region| region.is_data()) {
            let is_table = section.name.starts_with(".got");
            if !is_table || needs_table {
                data.find_pointers(world, dynamic, section, is_table);
            }
            if !TOOLCHAINS.contains(&section.name.as_str()) && (!is_table || needs_table) {
                data.add_section(world, dynamic, section);
            }
        }
        data.escaping.extend(dynamic.exports.iter().map(|export| export.address));
        data
    }

    /// The data of a file that is loaded at a fixed address stays where it was, so only some of its pointers matter.
    fn find_pointers(&mut self, world: &World, dynamic: &Dynamic, section: &Region, is_table: bool) {
        let moves = |value: u64| {
            world.original.function(value).is_some() || dynamic.copies.iter().any(|(range, _)| range.contains(&value))
        };
        let found = pointers_in(world, section.range(), moves);
        if !is_table {
            self.escaping.extend(found.iter().map(|(_, value)| world.resolve(*value)));
        }
        self.marks.extend(found.iter().map(|(_, value)| *value));
        self.pointers.extend(found);
    }

    fn add_section(&mut self, world: &World, dynamic: &Dynamic, section: &Region) {
        let mut start = section.address;
        let end = section.range().end;
        let unnamed = |range: Range<u64>| {
            let name = format!("section{}_{:x}", identifier(&section.name), world.original.shown(range.start));
            Block { name, range, section: section.clone() }
        };
        let exports = dynamic.exports.iter().filter(|export| !export.is_function && export.size > 0);
        let exports = exports.map(|it| (it.address, it.size, (!it.is_superseded).then(|| identifier(&it.name))));
        let copies = dynamic.copies.iter().map(|(range, _)| (range.start, range.end - range.start, None));
        // The checks take a block for the variable that it starts with, if that has a symbol.
        let listed = world.original.data.iter().filter(|it| it.size > 0).map(|it| (it.address, it.size, None));
        let shared: Vec<_> = exports.chain(copies).collect();
        let starts: BTreeSet<u64> = shared.iter().map(|(address, ..)| *address).collect();
        let mut variables: Vec<_> = shared.into_iter().chain(listed).collect();
        variables.sort_by_key(|(address, ..)| *address);
        for (address, size, name) in variables {
            if (start..end).contains(&address) && (address == start || starts.contains(&address)) {
                self.blocks.extend((start < address).then(|| unnamed(start..address)));
                start = end.min(address.saturating_add(size));
                let block = unnamed(address..start);
                self.blocks.push(Block { name: name.unwrap_or(block.name), ..block });
            }
        }
        self.blocks.extend((start < end).then(|| unnamed(start..end)));
    }

    /// The block that an address is reckoned from. Every other block lies at its old distance from that one.
    ///
    /// A program may get its own copy of an exported variable, so only what is inside that is reckoned from it.
    pub fn base_of(&self, dynamic: &Dynamic, address: u64) -> Option<&Block> {
        let (before, after) = self.blocks.split_at(self.blocks.partition_point(|block| block.range.start <= address));
        let holder = before.last().filter(|block| block.range.contains(&address));
        let stays = |block: &&Block| dynamic.exports_at(block.range.start).is_empty();
        let distance = |block: &&Block| address.abs_diff(block.range.start).min(address.abs_diff(block.range.end));
        holder.or([before.iter().rfind(stays), after.iter().find(stays)].into_iter().flatten().min_by_key(distance))
    }
}

/// The words that hold addresses, with those. A file that is loaded at a fixed address has no relocations, so there
/// `is_address` decides by the value.
pub fn pointers_in(world: &World, range: Range<u64>, is_address: impl Fn(u64) -> bool) -> Vec<(u64, u64)> {
    let memory = &world.original.memory;
    let patches = memory.patches_in(range.clone()).iter().filter(|patch| patch.is_pointer);
    let mut found: Vec<_> = patches.map(|patch| (patch.address, patch.value)).collect();
    if !world.original.summary.position_independent {
        let word = memory.processor.word();
        let end = range.end.min(range.start + memory.from(range.start).len() as u64);
        for place in (range.start.next_multiple_of(word.into())..end).step_by(word.into()) {
            found.extend(memory.pointer(place).filter(|value| is_address(*value)).map(|value| (place, value)));
        }
    }
    found
}

/// Whether the bytes are strings, one after another.
fn is_text(bytes: &[u8]) -> bool {
    let letters = bytes.iter().take_while(|byte| **byte != 0).count();
    letters >= 2 && bytes.iter().all(|byte| *byte == 0 || byte.is_ascii_graphic() || byte.is_ascii_whitespace())
}

fn rows(items: &[String], length: usize) -> String {
    if items.len() <= length {
        return format!("{{{}}}", items.join(", "));
    }
    let rows: String = items.chunks(length).map(|row| format!("        {},\n", row.join(", "))).collect();
    format!("{{\n{rows}    }}")
}

impl Translator {
    /// The text of `data.c`, without its first lines.
    pub(crate) fn definitions(&self, typed: &retype::Program, module: &str) -> String {
        let mut text = String::new();
        for (number, block) in self.data.blocks.iter().enumerate() {
            let Block { name, range, .. } = block;
            let of_section = self.dynamic.alignments.get(&block.section.address).copied().unwrap_or(1);
            let alignment = 1 << (range.start | of_section | PAGE).trailing_zeros();
            let qualifier = if block.is_constant() { "const " } else { "" };
            text += &format!("\n// GLOBAL: {module} {:#x}\n", self.shown(range.start));
            text += &format!("__attribute__((section(\"{}\"), aligned({alignment})))\n", block.input_section());
            text += &format!("{qualifier}struct {name} {name} = {};\n", typed.values(number));
            text += &self.aliases(range.start, name);
        }
        text += &self.thread_locals("", "");
        for (name, section, functions) in [
            ("constructors", ".init_array", &self.startup.constructors),
            ("destructors", ".fini_array", &self.startup.destructors),
        ] {
            let pointers: Vec<_> = functions.iter().map(|address| self.pointer(*address)).collect();
            if !pointers.is_empty() {
                let attributes = format!("__attribute__((section(\"{section}\"), used, aligned(sizeof(uptr))))");
                text += &format!("\nstatic uptr {name}[] {attributes} = {};\n", rows(&pointers, 4));
            }
        }
        text
    }

    /// The definition of all the thread-local variables as one, with `more_fields` after them.
    pub(crate) fn thread_locals(&self, linkage: &str, more_fields: &str) -> String {
        let Some(block) = &self.dynamic.thread_block else { return String::new() };
        let alignment = block.align.max(1);
        let (mut fields, values) = self.fields(block.address..block.address + block.stored);
        fields += &format!("    u8 zeros[{}];\n", block.size.next_multiple_of(alignment).saturating_sub(block.stored));
        let kind = format!("struct __attribute__((packed)) {THREAD_BLOCK} {{\n{fields}{more_fields}}};");
        let variable = format!("{linkage}__thread struct {THREAD_BLOCK} {THREAD_BLOCK}");
        format!("\n{kind}\n\n{variable} __attribute__((aligned({alignment}))) = {{{values}}};\n")
    }

    /// A struct's fields, and their first values. A field starts wherever something refers to.
    pub(crate) fn fields(&self, range: Range<u64>) -> (String, String) {
        let word = u64::from(self.word());
        let memory = &self.world.original.memory;
        let mut fields = String::new();
        let mut values = String::new();
        let mut start = range.start;
        while start < range.end {
            let name = format!("at_{:x}", self.shown(start));
            let mark = self.data.marks.range(start + 1..).next().map_or(range.end, |mark| range.end.min(*mark));
            let places = (start..mark).step_by(word as usize).take_while(|place| place + word <= range.end);
            let pointers: Vec<_> =
                places.map_while(|place| self.data.pointers.get(&place)).map(|to| self.stored_pointer(*to)).collect();
            if !pointers.is_empty() {
                fields += &format!("    uptr {name}[{}];\n", pointers.len());
                values += &format!("    .{name} = {},\n", rows(&pointers, 4));
                start += word * pointers.len() as u64;
                continue;
            }
            let end = self.data.pointers.range(start + 1..).next().map_or(mark, |(place, _)| mark.min(*place));
            let stored = memory.from(start);
            let stored = &stored[..stored.len().min((end - start) as usize)];
            let stored = &stored[..stored.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1)];
            fields += &format!("    {} {name}[{}];\n", if is_text(stored) { "char" } else { "u8" }, end - start);
            if is_text(stored) {
                let lines: Vec<_> = stored.split_inclusive(|byte| *byte == b'\n').map(quoted).collect();
                values += &format!("    .{name} = {},\n", lines.join("\n        "));
            } else if !stored.is_empty() {
                let bytes: Vec<_> = stored.iter().map(|byte| format!("{byte:#04x}")).collect();
                values += &format!("    .{name} = {},\n", rows(&bytes, 16));
            }
            start = end;
        }
        (fields, if values.is_empty() { values } else { format!("\n{values}") })
    }

    fn stored_pointer(&self, address: u64) -> String {
        match (&self.typed, self.stored_target(address)) {
            (Some(typed), target) => typed.address(&target),
            (None, Target::Number(0)) => "0".into(),
            (None, _) => self.pointer(address),
        }
    }

    /// The start-up code is the toolchain's, so nothing of the rebuild's can point to the original's.
    pub(crate) fn stored_target(&self, address: u64) -> Target {
        match self.symbol_at(address) {
            _ if self.startup.functions.contains(&address) => Target::Number(0),
            Some((name, offset)) => Target::Symbol(name, offset),
            None => self.in_data(self.shown(address)),
        }
    }
}
