//! One function as a file of C that needs nothing else of the original.

mod reach;
pub mod wrapper;

use std::collections::BTreeMap;
use std::ops::Range;

use machine::world::World;
use machine::world::original::THREAD_BLOCK;
use miette::Result;
use native::{Compilable, Function, FunctionKind, Processor, Prototype, Reference, RegionKind, Workbench};

use self::reach::Reach;
use crate::code::Code;
use crate::data::{Block, Data};
use crate::declarations::{named_addresses, words};
use crate::dynamic::{Dynamic, Export};
use crate::names::{Names, identifier};
use crate::prototypes::{Prototypes, Shape};
use crate::startup::Startup;
use crate::{Translator, load};

const WIDEST_ALIGNMENT: u64 = 64;

/// Data that is no further apart than this stays at its old distance.
const NEAR: u64 = 1 << 20;

struct Asked<'a> {
    function: &'a Function,
    /// Where it was loaded.
    address: u64,
    symbol: String,
    prototype: Option<Prototype>,
}

#[derive(Default)]
struct Printed {
    text: String,
    limitations: Vec<String>,
    /// A literal translation reckons any address from any other.
    has_literal: bool,
}

/// C that defines `function` under its own name, with its callees and data. `prototype` is its C prototype, where known.
///
/// `None` if the file is of a kind that is not translated, or has no such function.
pub fn selection(
    workbench: &mut Workbench,
    references: &[Reference],
    function: &Function,
    prototype: Option<&str>,
) -> Option<Result<Compilable>> {
    let (world, dynamic) = load(workbench.subject(), references).ok()?;
    let address = world.original.loaded(function.address);
    world.original.function(address).filter(|known| known.kind == FunctionKind::Function)?;
    let symbol = workbench.symbol_of(function).replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
    let prototype = prototype.map(|text| workbench.read_prototype(text)).transpose();
    Some(
        prototype
            .and_then(|prototype| select(workbench, world, dynamic, &Asked { function, address, symbol, prototype })),
    )
}

fn select(workbench: &mut Workbench, mut world: World, mut dynamic: Dynamic, asked: &Asked) -> Result<Compilable> {
    let mut reach = Reach::default();
    reach.add(&world, workbench, asked.function, vec![asked.address])?;
    loop {
        let mut translator = Translator::for_selection(workbench, world, dynamic, &reach, asked);
        let printed = translator.print_all(workbench, asked)?;

        // The decompiler may have worked out an address that no instruction holds.
        let used = words(&printed.text);
        let original = &translator.world.original;
        let mut wanted: Vec<_> = named_addresses(&used).into_iter().map(|shown| original.loaded(shown)).collect();
        if let Some(block) = translator.dynamic.thread_block.as_ref().filter(|_| used.contains("THREAD_POINTER")) {
            wanted.extend(reach.add_data(&translator.world, block.address..block.address + block.stored));
        }
        reach.add(&translator.world, workbench, asked.function, wanted)?;
        if reach.functions.len() == translator.functions.len() {
            let source = translator.assemble(&reach, &printed);
            return Ok(Compilable { source, limitations: printed.limitations });
        }
        Translator { world, dynamic, .. } = translator;
    }
}

impl Translator {
    fn for_selection(workbench: &Workbench, world: World, mut dynamic: Dynamic, reach: &Reach, asked: &Asked) -> Self {
        let convention = &world.instructions.convention;
        let shape = asked.prototype.as_ref().and_then(|prototype| Shape::stated(convention, prototype));
        let is_wrapped = shape.is_some();
        // With a wrapper the name is only reserved.
        let address = if is_wrapped { u64::MAX } else { asked.address };
        dynamic.exports = vec![Export { name: asked.symbol.clone(), address, is_function: true, ..Export::default() }];

        let functions = reach.functions.iter().map(|address| (*address, Code::read(&world, *address))).collect();
        let stated = BTreeMap::from_iter(shape.map(|shape| (asked.address, shape)));
        let prototypes = Prototypes::solve(&world, &functions, &reach.escaping, stated);
        let startup = Startup::default();
        let mut names = Names::choose(&world, &dynamic, &startup, &functions, workbench.annotations());
        if is_wrapped {
            names.functions.insert(asked.address, format!("{}_body", identifier(&asked.symbol)));
        }
        Self {
            world,
            dynamic,
            startup,
            functions,
            prototypes,
            names,
            data: Data::default(),
            is_whole: false,
            typed: None,
        }
    }

    fn print_all(&self, workbench: &mut Workbench, asked: &Asked) -> Result<Printed> {
        let refusal = |cause: String| Compilable::refusal(asked.function, cause);
        let mut printed = Printed::default();
        for (address, code) in &self.functions {
            let name = &self.names.functions[address];
            let text = match self.structured(workbench, code) {
                Ok(text) => text,
                Err(reason) => {
                    let written = self.literal(code);
                    if let Some(lacks) = written.lacks {
                        return Err(refusal(format!("in {name}, {lacks}")));
                    }
                    printed.has_literal = true;
                    printed.limitations.push(format!("{name} is a literal translation: {reason}."));
                    written.text
                }
            };
            printed.text += &format!("\n{}{text}", self.visibility(*address));
        }
        for address in self.prototypes.functions.keys() {
            if self.world.import(*address).is_some_and(|import| import.is_open && import.parameters.is_empty()) {
                let name = self.world.import_name(*address).unwrap_or_default();
                printed.limitations.push(format!("The arguments of {name} were guessed."));
            }
        }
        if let Some(prototype) = asked.prototype.as_ref().filter(|_| self.dynamic.exports_at(asked.address).is_empty())
        {
            let callee = &self.names.functions[&asked.address];
            let shape = &self.prototypes.functions[&asked.address];
            let wrapper =
                wrapper::wrapper(&self.world.instructions.convention, &asked.symbol, prototype, callee, shape);
            printed.text += &wrapper.ok_or_else(|| refusal("C cannot spell its prototype".into()))?;
        }
        Ok(printed)
    }

    fn assemble(&mut self, reach: &Reach, printed: &Printed) -> String {
        let ranges = reach.ranges();
        let groups: Vec<_> = ranges.chunk_by(|a, b| printed.has_literal || b.start - a.end <= NEAR).collect();
        self.data.pointers = reach.pointers.clone();
        self.data.marks = self.world.original.landmarks.iter().chain(reach.pointers.values()).copied().collect();
        self.data.blocks = groups.iter().filter_map(|parts| self.block_of(parts)).collect();

        let mut declarations = String::new();
        let mut definitions = String::new();
        for (block, parts) in self.data.blocks.iter().zip(groups) {
            let (fields, values) = self.sparse_fields(block.range.start, parts);
            let name = &block.name;
            let variable = format!("static {}struct {name} {name}", if block.is_constant() { "const " } else { "" });
            declarations += &format!("struct __attribute__((packed)) {name} {{\n{fields}}};\n");
            declarations += &format!("{variable} __attribute__((aligned({WIDEST_ALIGNMENT})));\n");
            definitions += &format!("\n{variable} = {{{values}\n}};\n");
        }
        let (thread_pointer, thread_locals) = self.own_thread(printed);
        let code = format!("{thread_locals}{}{definitions}", printed.text.replace("THREAD_POINTER", thread_pointer));
        self.header(&code, &declarations) + &code
    }

    /// One variable for all of `parts`. It is constant if they are.
    fn block_of(&self, parts: &[Range<u64>]) -> Option<Block> {
        let start = parts.first()?.start / WIDEST_ALIGNMENT * WIDEST_ALIGNMENT;
        let sections = parts.iter().filter_map(|part| self.world.original.memory.region(part.start));
        let section = sections.min_by_key(|section| section.kind == RegionKind::Constant)?.clone();
        Some(Block { name: format!("kept_{:x}", self.shown(start)), range: start..parts.last()?.end, section })
    }

    /// As [`Self::fields`], with zeros from `start` to the first of `parts`, and between them.
    fn sparse_fields(&self, mut start: u64, parts: &[Range<u64>]) -> (String, String) {
        let mut fields = String::new();
        let mut values = String::new();
        for part in parts {
            if start < part.start {
                fields += &format!("    u8 unused_{:x}[{}];\n", self.shown(start), part.start - start);
            }
            let (more_fields, more_values) = self.fields(part.clone());
            fields += &more_fields;
            values += more_values.trim_end();
            start = part.end;
        }
        (fields, values)
    }

    /// What stands for the thread pointer, and the definitions that this needs. The real one leads to the thread-local
    /// variables of whatever the file is linked with.
    fn own_thread(&self, printed: &Printed) -> (&'static str, String) {
        let block = self.dynamic.thread_block.as_ref();
        let Some(block) =
            block.filter(|_| printed.text.contains("THREAD_POINTER") || printed.text.contains(THREAD_BLOCK))
        else {
            return ("THREAD_BLOCK", String::new());
        };
        let pointer = match self.processor() {
            Processor::Aarch64 => format!("(uptr)&{THREAD_BLOCK} - {}", block.align.max(16)),
            // On x86 it points just past the variables, to a word that holds its own address.
            _ => format!("{THREAD_BLOCK}.control[0] = (uptr){THREAD_BLOCK}.control"),
        };
        let definition = self.thread_locals("static ", "    uptr control[8];\n");
        ("OWN_THREAD", format!("{definition}#define OWN_THREAD ({pointer})\n"))
    }
}
