//! The one header: every function, import and address that the C names.

use std::collections::BTreeSet;

use machine::code::convention::Passed;
use machine::world::original::THREAD_BLOCK;
use native::Processor;
use retype::Target;

use crate::Translator;
use crate::names::{displaced, identifier, quoted};
use crate::prototypes::result_type;

const RETURNING_TWICE: [&str; 7] = ["setjmp", "_setjmp", "sigsetjmp", "__sigsetjmp", "vfork", "__vfork", "getcontext"];

pub fn words(code: &str) -> BTreeSet<&str> {
    code.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_').collect()
}

/// The addresses of the `data_` names among `words`, as in the original's file.
pub fn named_addresses(words: &BTreeSet<&str>) -> BTreeSet<u64> {
    words.iter().filter_map(|word| u64::from_str_radix(word.strip_prefix("data_")?, 16).ok()).collect()
}

/// `__asm__("symbol")`, where C has another name for it.
fn label(name: &str, symbol: &str) -> String {
    if name == symbol { String::new() } else { format!(" __asm__({})", quoted(symbol.as_bytes())) }
}

impl Translator {
    pub(crate) fn returns_twice(&self, callee: u64) -> bool {
        self.world.import_name(callee).is_some_and(|name| RETURNING_TWICE.contains(&name))
    }

    /// The attribute for a function that takes arguments in registers on i386.
    pub(crate) fn convention_of(&self, address: u64) -> String {
        let parameters = self.prototypes.functions.get(&address).into_iter().flat_map(|shape| &shape.parameters);
        match parameters.filter(|place| matches!(place, Passed::Register(_))).count() {
            count @ 1.. if self.processor() == Processor::X86 => format!("__attribute__((regparm({count}))) "),
            _ => String::new(),
        }
    }

    /// The first line of a function's definition.
    pub(crate) fn head(&self, address: u64) -> String {
        self.prototype(address, &self.names.functions[&address], true)
    }

    /// Of a function, or of another library's variable.
    fn declaration(&self, address: Option<u64>, name: &str) -> String {
        match (&self.typed, address.filter(|address| self.prototypes.functions.contains_key(address))) {
            (Some(typed), Some(address)) => self.convention_of(address) + &typed.declaration(name),
            (Some(typed), None) => typed.declaration(name),
            (None, Some(address)) => self.prototype(address, name, false),
            (None, None) => format!("extern u8 {name}[]"),
        }
    }

    fn prototype(&self, address: u64, name: &str, has_names: bool) -> String {
        let convention = &self.world.instructions.convention;
        let shape = &self.prototypes.functions[&address];
        let result = if shape.returns_in_memory { "IN_MEMORY".into() } else { result_type(convention, &shape.result) };
        format!("{}{result} {name}({})", self.convention_of(address), shape.list(convention, has_names))
    }

    /// The other symbols of what is defined as `name`. They must follow its definition.
    pub(crate) fn aliases(&self, address: u64, name: &str) -> String {
        let mut text = String::new();
        let symbol = self.symbol(address, name);
        for (number, export) in
            self.dynamic.exports_at(address).iter().enumerate().filter(|(_, it)| it.is_superseded || it.name != symbol)
        {
            let alias = format!("{name}_alias_{number}");
            let (attribute, label) = match &export.version {
                Some(_) if export.is_superseded => (format!(", symver(\"{}\")", export.versioned()), String::new()),
                _ => (if export.is_weak { ", weak" } else { "" }.into(), label(&alias, &export.name)),
            };
            text +=
                &format!("extern __typeof__({name}) {alias}{label} __attribute__((alias(\"{symbol}\"){attribute}));\n");
        }
        text
    }

    /// The symbol of what is defined at `address` as `name`.
    fn symbol<'a>(&'a self, address: u64, name: &'a str) -> &'a str {
        let export =
            self.dynamic.exports_at(address).first().filter(|it| !it.is_superseded && identifier(&it.name) == name);
        export.map_or(name, |export| &export.name)
    }

    pub(crate) fn visibility(&self, address: u64) -> &'static str {
        if !self.dynamic.exports_at(address).is_empty() || self.startup.main == Some(address) {
            return "";
        }
        if self.is_whole { "HIDDEN " } else { "static " }
    }

    /// `code` is all the C that will follow it, and `variables` declares the data.
    pub(crate) fn header(&self, code: &str, variables: &str) -> String {
        let words = words(code);
        let mut text = self.result_structs();
        let parts = [
            ("Structs.", self.typed.as_ref().map(retype::Program::records).unwrap_or_default()),
            ("From other libraries.", self.imports(&words)),
            ("Functions.", self.function_declarations()),
            ("Data.", variables.to_owned()),
            ("Places in it, by their addresses in the original.", self.addresses(&words)),
        ];
        for (title, part) in parts.iter().filter(|(_, part)| !part.is_empty()) {
            text += &format!("\n// {title}\n{part}");
        }
        format!("{}{text}", native::support(&format!("{text}{code}")))
    }

    fn function_declarations(&self) -> String {
        let mut text = String::new();
        for (address, name) in &self.names.functions {
            let ends = if self.world.never_returns(*address) { " __attribute__((noreturn))" } else { "" };
            let label = label(name, self.symbol(*address, name));
            text += &format!("{}{}{label}{ends};\n", self.visibility(*address), self.declaration(Some(*address), name));
        }
        text
    }

    fn result_structs(&self) -> String {
        let shapes = self.prototypes.functions.values().chain(self.prototypes.calls.values());
        let types: BTreeSet<_> =
            shapes.map(|shape| result_type(&self.world.instructions.convention, &shape.result)).collect();
        let mut text = String::new();
        for parts in types.iter().filter_map(|kind| kind.strip_prefix("struct ")) {
            let fields: String =
                parts.split('_').enumerate().map(|(number, kind)| format!(" {kind} part_{number};")).collect();
            text += &format!("struct {parts} {{{fields} }};\n");
        }
        text
    }

    fn imports(&self, used: &BTreeSet<&str>) -> String {
        let mut text = String::new();
        for (address, name) in self.names.imports.iter().filter(|(_, name)| used.contains(name.as_str())) {
            let symbol = self.world.import_name(*address).unwrap_or_default();
            let declared = self.declaration(Some(*address), name);
            let is_called = self.prototypes.functions.contains_key(address);
            let attributes = [
                (is_called && self.world.never_returns(*address), " __attribute__((noreturn))"),
                (is_called && self.returns_twice(*address), " __attribute__((returns_twice))"),
                (self.dynamic.weak_imports.contains(symbol), " __attribute__((weak))"),
            ];
            let attributes: String = attributes.iter().filter(|(holds, _)| *holds).map(|(_, text)| *text).collect();
            text += &format!("{declared}{}{attributes};\n", label(name, symbol));
        }
        for (_, symbol) in &self.dynamic.copies {
            let name = identifier(symbol);
            if used.contains(name.as_str()) && !self.names.imports.values().any(|import| *import == name) {
                text += &format!("{}{};\n", self.declaration(None, &name), label(&name, symbol));
            }
        }
        text
    }

    pub(crate) fn variables(&self) -> String {
        let mut text = String::new();
        for block in &self.data.blocks {
            let name = &block.name;
            let qualifier = if block.is_constant() { "const " } else { "" };
            let label = label(name, self.symbol(block.range.start, name));
            text += &format!("extern {}{qualifier}struct {name} {name}{label};\n", self.visibility(block.range.start));
        }
        if self.dynamic.thread_block.is_some() {
            text += &format!("extern HIDDEN __thread struct {THREAD_BLOCK} {THREAD_BLOCK};\n");
        }
        text
    }

    fn addresses(&self, used: &BTreeSet<&str>) -> String {
        let mut text = String::new();
        if used.contains("IMAGE") {
            let start = if self.world.original.summary.position_independent { self.address(0) } else { "0".into() };
            text += &format!("#define IMAGE {start}\n");
        }
        if let Some(typed) = &self.typed {
            return text + &typed.aliases(|name| used.contains(name) || !name.starts_with("data_"));
        }
        for shown in named_addresses(used) {
            text += &format!("#define data_{shown:x} {}\n", self.address(shown));
        }
        text
    }

    fn address(&self, shown: u64) -> String {
        match self.in_data(shown) {
            Target::Block(block, offset) => displaced(&format!("((uptr)&{})", self.data.blocks[block].name), offset),
            _ => format!("((uptr){shown:#x})"),
        }
    }

    /// An address of the original's file, as a place in the blocks.
    pub(crate) fn in_data(&self, shown: u64) -> Target {
        let address = shown.wrapping_add(self.world.original.bias) & self.world.layout.top;
        let Some(block) = self.data.base_of(&self.dynamic, address) else { return Target::Number(shown) };
        let number = self.data.blocks.partition_point(|other| other.range.start < block.range.start);
        let offset = address.wrapping_sub(block.range.start) & self.world.layout.top;
        Target::Block(number, native::sign_extend(offset, u32::from(self.word()) * 8))
    }
}
