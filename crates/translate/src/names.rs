//! What each function, import and address is called in C.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use machine::world::World;
use machine::world::original::THREAD_BLOCK;
use native::{Annotations, FunctionKind, RegionKind};
pub use retype::{RESERVED, quoted};

use crate::Translator;
use crate::code::Code;
use crate::dynamic::Dynamic;
use crate::startup::Startup;

/// Variables that any function may have.
const LOCALS: [&str; 6] = ["frame", "stack", "arguments", "lowest", "result", "more"];

pub struct Names {
    pub functions: BTreeMap<u64, String>,
    /// By their made-up addresses.
    pub imports: BTreeMap<u64, String>,
    /// All of those, and the variables that are copied from other libraries.
    pub symbols: BTreeSet<String>,
}

/// For a field or a parameter.
pub fn inner_identifier(name: &str) -> String {
    let plain = name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
    let is_taken = RESERVED.split_whitespace().any(|taken| taken == plain);
    if is_taken || !plain.starts_with(|first: char| !first.is_ascii_digit()) { format!("_{plain}") } else { plain }
}

/// For a function or a global.
pub fn identifier(name: &str) -> String {
    if LOCALS.contains(&name) { format!("_{name}") } else { inner_identifier(name) }
}

/// `base`, or a sum in parentheses.
pub fn displaced(base: &str, offset: i64) -> String {
    match offset {
        0 => base.to_owned(),
        1.. => format!("({base} + {offset:#x})"),
        _ => format!("({base} - {:#x})", offset.unsigned_abs()),
    }
}

impl Names {
    pub fn choose(
        world: &World,
        dynamic: &Dynamic,
        startup: &Startup,
        functions: &BTreeMap<u64, Code>,
        annotations: &Annotations,
    ) -> Self {
        let original = &world.original;
        let mut imports = BTreeMap::new();
        for import in original.functions.iter().filter(|function| function.kind == FunctionKind::Import) {
            imports.extend(world.import_name(import.address).map(|name| (import.address, identifier(name))));
        }
        let mut taken: BTreeSet<String> = imports.values().cloned().chain(["main".into()]).collect();
        taken.extend(dynamic.exports.iter().map(|export| identifier(&export.name)));
        let mut names = BTreeMap::new();
        for address in functions.keys() {
            let numbered = format!("sub_{:x}", original.shown(*address));
            let own = original.function(*address).filter(|function| function.is_named).map(|it| it.name.as_str());
            let own = annotations.name(original.shown(*address)).or(own).map(identifier);
            let name = match dynamic.exports_at(*address).first() {
                _ if startup.main == Some(*address) => "main".into(),
                Some(export) if !export.is_superseded => identifier(&export.name),
                Some(_) => numbered,
                None => own.filter(|name| taken.insert(name.clone())).unwrap_or(numbered),
            };
            names.insert(*address, name);
        }
        let copies = dynamic.copies.iter().map(|(_, name)| identifier(name));
        let symbols = names.values().chain(imports.values()).cloned().chain(copies).collect();
        Self { functions: names, imports, symbols }
    }
}

impl Translator {
    /// The function or import that a call of `address` reaches.
    pub(crate) fn callee_name(&self, address: u64) -> Option<&String> {
        let address = self.world.resolve(address);
        self.names.functions.get(&address).or(self.names.imports.get(&address))
    }

    /// The function or the other library's variable that holds `address`, and how far into it that is.
    pub(crate) fn symbol_at(&self, address: u64) -> Option<(String, i64)> {
        if let Some(name) = self.names.functions.get(&address).or(self.callee_name(address)) {
            return Some((name.clone(), 0));
        }
        if self.world.original.memory.is_import(address)
            && let Some((start, name)) = self.names.imports.range(..=address).next_back()
        {
            return Some((name.clone(), (address - start).cast_signed()));
        }
        let (range, name) = self.dynamic.copies.iter().find(|(range, _)| range.contains(&address))?;
        Some((identifier(name), (address - range.start).cast_signed()))
    }

    /// An address as a `uptr`.
    pub(crate) fn pointer(&self, address: u64) -> String {
        match self.symbol_at(address) {
            Some((name, offset)) => displaced(&format!("(uptr){name}"), offset),
            None => format!("data_{:x}", self.shown(address)),
        }
    }

    /// An address that the code computes with, and does not just read or write at.
    ///
    /// The linker moves a copied variable. If it comes straight after a section, its address is also where the last table
    /// of that section ends, and that is what code means by it.
    pub(crate) fn bare_pointer(&self, address: u64) -> String {
        let is_number = |(range, _): &(Range<u64>, String)| range.start == address && range.end - address <= 8;
        let is_end = self.data.blocks.iter().any(|block| block.section.range().end == address);
        if is_end && self.dynamic.copies.iter().any(is_number) {
            return format!("data_{:x}", self.shown(address));
        }
        self.commented_pointer(address)
    }

    /// As [`Self::pointer`], with the text that is there for the reader.
    pub(crate) fn commented_pointer(&self, address: u64) -> String {
        const LONGEST: usize = 48;
        let memory = &self.world.original.memory;
        let is_constant = memory.region(address).is_some_and(|region| region.kind == RegionKind::Constant);
        let is_text =
            |text: &&str| text.len() >= 2 && text.chars().all(|it| it.is_ascii_graphic() || it.is_ascii_whitespace());
        match memory.text(address).filter(is_text).filter(|_| is_constant && memory.patch(address).is_none()) {
            Some(text) => {
                let shown = quoted(&text.as_bytes()[..text.len().min(LONGEST)]).replace("*/", "*\\/");
                format!("{} /* {shown}{} */", self.pointer(address), if text.len() > LONGEST { "..." } else { "" })
            }
            None => self.pointer(address),
        }
    }

    /// What the loader would have put in a slot that locates a thread-local variable, if `address` is one.
    ///
    /// The slot that `__tls_get_addr` is given stands for the variable's address itself.
    pub(crate) fn thread_slot(&self, address: u64) -> Option<String> {
        let original = &self.world.original;
        let start = format!("(uptr)&{THREAD_BLOCK}");
        if self.dynamic.thread_modules.contains(&address) {
            let offset = original.memory.pointer(address + u64::from(self.word()))?;
            return Some(displaced(&start, offset.cast_signed()));
        }
        let offset = original.thread_slots.get(&address)?.wrapping_sub(original.thread_block);
        Some(format!("({} - THREAD_POINTER)", displaced(&start, offset.cast_signed())))
    }
}
