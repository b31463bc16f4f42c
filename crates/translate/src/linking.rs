//! What the linker is told, so that the rebuild has the original's interface and its data keeps its distances.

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
        let first = self.data.blocks.first().map_or(0, |block| self.shown(block.range.start));
        let mut text =
            String::from("/* Keeps each part of the data at its old distance from the others. */\nSECTIONS\n{\n");
        let mut base = String::new();
        if self.world.original.summary.position_independent {
            text += &format!("    HIDDEN(kept_start = ALIGN({PAGE:#x}));\n");
            base = "kept_start + ".into();
        }
        let lowest = if base.is_empty() { 0 } else { first - first % PAGE };
        for blocks in self.data.blocks.chunk_by(|a, b| a.section == b.section) {
            let section = &blocks[0].section;
            let start = self.shown(section.address) - lowest;
            text += &format!("    .kept{} {base}{start:#x} :\n    {{\n", identifier(&section.name));
            for block in blocks {
                text += &format!("        KEEP(*({}))\n", block.input_section());
            }
            text += "    }\n";
            let name = format!(".kept{}", identifier(&section.name));
            text += &format!("    ASSERT(SIZEOF({name}) == {:#x}, \"the size of {name} has changed\")\n", section.size);
        }
        text + "}\nINSERT AFTER .bss;\n"
    }

    pub(crate) fn versions(&self) -> String {
        let exports = &self.dynamic.exports;
        let list = |version: Option<&String>| {
            let exports = exports.iter().filter(|export| export.version.as_ref() == version);
            let names: String = exports.map(|export| format!("        {};\n", export.name)).collect();
            if names.is_empty() { names } else { format!("    global:\n{names}") }
        };
        if self.dynamic.versions.is_empty() {
            return format!("{{\n{}    local: *;\n}};\n", list(None));
        }
        // What no version names is exported without one, unless it is hidden.
        self.dynamic.versions.iter().map(|version| format!("{version}\n{{\n{}}};\n", list(Some(version)))).collect()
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
            linker.push(format!("-Ttext-segment={LOWEST:#x}"));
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
