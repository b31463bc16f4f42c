//! What each function, import and address is called in C.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use machine::world::World;
use machine::world::original::THREAD_BLOCK;
use native::{Annotations, FunctionKind, RegionKind};

use crate::Translator;
use crate::code::Code;
use crate::dynamic::Dynamic;
use crate::startup::Startup;

/// C's keywords, and the names that the generated code has for its own use.
const TAKEN: &str = "asm auto bool break case char const continue default do double else enum extern false float for goto \
    if inline int linux long register restrict return short signed sizeof static struct switch true typedef typeof union \
    unix unsigned void volatile while i386 frame stack arguments lowest result more uptr u8 i8 u16 i16 u32 i32 u64 i64 u128 i128 f32 f64 f80 \
    f128 CALL LOAD STORE LOCK UNLOCK IMAGE HIDDEN";

pub struct Names {
    pub functions: BTreeMap<u64, String>,
    /// By their made-up addresses.
    pub imports: BTreeMap<u64, String>,
}

pub fn identifier(name: &str) -> String {
    let plain = name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
    let is_taken = TAKEN.split_whitespace().any(|taken| taken == plain);
    if is_taken || !plain.starts_with(|first: char| !first.is_ascii_digit()) { format!("_{plain}") } else { plain }
}

/// Any bytes as a string in C.
pub fn quoted(bytes: &[u8]) -> String {
    let mut text = String::from('"');
    for byte in bytes {
        match byte {
            b'"' | b'\\' | b'?' => text.extend(['\\', char::from(*byte)]),
            b'\n' => text += "\\n",
            b' '..=b'~' => text.push(char::from(*byte)),
            _ => text += &format!("\\{byte:03o}"),
        }
    }
    text + "\""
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
        Self { functions: names, imports }
    }
}

impl Translator {
    /// The function or import that a call of `address` reaches.
    pub(crate) fn callee_name(&self, address: u64) -> Option<&String> {
        let address = self.world.resolve(address);
        self.names.functions.get(&address).or(self.names.imports.get(&address))
    }

    /// An address as a `uptr`.
    pub(crate) fn pointer(&self, address: u64) -> String {
        if let Some(name) = self.names.functions.get(&address).or(self.callee_name(address)) {
            return format!("(uptr){name}");
        }
        let is_import = self.world.original.memory.is_import(address);
        let import = self.names.imports.range(..=address).next_back().filter(|_| is_import);
        let copy = self.dynamic.copies.iter().find(|(range, _)| range.contains(&address));
        match import
            .map(|(start, name)| (*start, name.clone()))
            .or(copy.map(|(range, name)| (range.start, identifier(name))))
        {
            Some((start, name)) => displaced(&format!("(uptr){name}"), (address - start).cast_signed()),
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
