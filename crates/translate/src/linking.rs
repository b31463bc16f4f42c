//! What the linker is told, so that the rebuild has the original's interface and its data keeps its distances.

use std::collections::BTreeSet;

use native::Processor;

use crate::Translator;
use crate::names::identifier;

pub const PAGE: u64 = 0x1000;
/// The lowest address that Linux maps. The code of a program with data at fixed addresses goes there.
const LOWEST: u64 = 0x1_0000;

/// One word of a file of options.
fn option(word: &str) -> String {
    let mut text = String::new();
    for letter in word.chars() {
        if !letter.is_ascii_alphanumeric() && !"-_=.,:/+$".contains(letter) {
            text.push('\\');
        }
        text.push(letter);
    }
    text + "\n"
}

impl Translator {
    pub(crate) fn layout(&self) -> String {
        let mut text =
            String::from("/* Keeps each part of the data at its old distance from the others. */\nSECTIONS\n{\n");
        let page = if self.processor() == Processor::Aarch64 { 0x1_0000 } else { PAGE };
        let mut first = None;
        for blocks in self.data.blocks.chunk_by(|a, b| a.section == b.section) {
            let section = &blocks[0].section;
            let name = format!(".kept{}", identifier(&section.name));
            let address = self.shown(section.address);
            let start = match &first {
                _ if !self.world.original.summary.position_independent => format!("{address:#x}"),
                None => format!("ALIGN({page:#x}) + {:#x}", page + address % page),
                Some((name, start)) => format!("ADDR({name}) + {:#x}", address - start),
            };
            text += &format!("    {name} {start} :\n    {{\n");
            for block in blocks {
                text += &format!("        KEEP(*({}))\n", block.input_section());
            }
            let is_whole = format!("ABSOLUTE(.) - ABSOLUTE(ADDR({name})) == {:#x}", section.size);
            text += &format!("        ASSERT({is_whole}, \"the size of {name} has changed\");\n    }}\n");
            first.get_or_insert((name, address));
        }
        // A program's code reaches these by their distance from their end.
        let is_fixed = self.dynamic.is_program && self.processor() != Processor::Aarch64;
        if let Some(block) = &self.dynamic.thread_block
            && is_fixed
        {
            let size = block.size.next_multiple_of(block.align.max(1));
            let message = "the size of the thread-local variables has changed";
            text += &format!("    ASSERT(SIZEOF(.tdata) + SIZEOF(.tbss) == {size:#x}, \"{message}\")\n");
        }
        text + "}\nINSERT AFTER .bss;\n"
    }

    pub(crate) fn versions(&self) -> String {
        let exports = &self.dynamic.exports;
        // The linker gives a plain symbol the first version that lists it, so only its default version may.
        let defaults: BTreeSet<_> = exports.iter().filter(|it| !it.is_superseded).map(|it| &it.name).collect();
        let list = |version: Option<&String>| {
            let exports = exports.iter().filter(|export| export.version.as_ref() == version);
            let exports = exports.filter(|export| !export.is_superseded || !defaults.contains(&export.name));
            let names: String = exports.map(|export| format!("        {};\n", export.name)).collect();
            if names.is_empty() { names } else { format!("    global:\n{names}") }
        };
        if self.dynamic.versions.is_empty() {
            return format!("{{\n{}    local: *;\n}};\n", list(None));
        }
        // What no version names is exported without one, so the C names behind older versions must be hidden.
        let mut hidden = BTreeSet::new();
        for export in exports.iter().filter(|export| export.is_superseded) {
            let block = self.data.blocks.iter().find(|block| block.range.start == export.address);
            let Some(name) = self.names.functions.get(&export.address).or(block.map(|it| &it.name)) else { continue };
            hidden.insert(format!("        {name}_alias_[0-9]*;\n"));
            if self.dynamic.exports_at(export.address)[0].is_superseded {
                hidden.insert(format!("        {name};\n"));
            }
        }
        let mut local =
            if hidden.is_empty() { String::new() } else { format!("    local:\n{}", String::from_iter(hidden)) };
        let node = |version| format!("{version}\n{{\n{}{}}};\n", list(Some(version)), std::mem::take(&mut local));
        self.dynamic.versions.iter().map(node).collect()
    }

    pub(crate) fn link_flags(&self) -> String {
        let dynamic = &self.dynamic;
        let mut words = vec![match (dynamic.is_program, self.world.original.summary.position_independent) {
            (false, _) => "-shared".to_owned(),
            (true, true) => "-pie".to_owned(),
            (true, false) => "-no-pie".to_owned(),
        }];
        let mut linker =
            vec!["-T".to_owned(), "layout.ld".into(), "--version-script=versions.map".into(), "-znoexecstack".into()];
        if !self.world.original.summary.position_independent {
            let flag = if self.processor() == Processor::Aarch64 { "--image-base" } else { "-Ttext-segment" };
            linker.push(format!("{flag}={LOWEST:#x}"));
        }
        if dynamic.is_program && !dynamic.exports.is_empty() {
            linker.push("--export-dynamic".into());
        }
        linker.extend(dynamic.soname.iter().map(|name| format!("-soname={name}")));
        linker.extend(dynamic.search_path.iter().map(|path| format!("-rpath={path}")));
        for (flag, address) in [("-init", dynamic.init), ("-fini", dynamic.fini)] {
            linker.extend(
                address.and_then(|address| self.names.functions.get(&address)).map(|name| format!("{flag}={name}")),
            );
        }
        let is_plain = |word: &String| !word.contains(',');
        for word in linker {
            words.extend(if is_plain(&word) { vec![format!("-Wl,{word}")] } else { vec!["-Xlinker".into(), word] });
        }
        words.extend(
            dynamic
                .search_path
                .iter()
                .flat_map(|path| path.split(':'))
                .filter(|it| it.starts_with('/'))
                .map(|it| format!("-L{it}")),
        );
        words.push("-Wl,--no-as-needed".into());
        words.extend(dynamic.needed.iter().map(|name| format!("-l:{name}")));
        words.extend(["-Wl,--as-needed".into(), "-lm".into()]);
        words.iter().map(|word| option(word)).collect()
    }
}
