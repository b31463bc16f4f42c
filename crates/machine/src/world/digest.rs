//! What one function of an object amounts to, wherever in the object it lies.

use miette::{Result, miette};
use object::{Object, ObjectSection, ObjectSymbol, RelocationTarget, SectionIndex};
use sha2::{Digest, Sha256};

use super::rebuilt::Rebuilt;

impl Rebuilt {
    /// Covers the function's section, each section that it leads to, what their names mean, and their declared types.
    /// A function that stands for one of the original's counts by its name alone, since it has its own check.
    pub fn digest(&self, object: &[u8]) -> Result<String> {
        let unreadable = |error: object::Error| miette!(code = "bad_rebuild", "the object cannot be read: {error}");
        let file = object::File::parse(object).map_err(unreadable)?;
        let entry = self.defined(self.entry).map_or("", |defined| &defined.name);
        let mut sections: Vec<SectionIndex> = Vec::new();
        sections.extend(file.symbol_by_name(entry).and_then(|symbol| symbol.section_index()));
        if sections.is_empty() {
            return Ok(hex::encode(Sha256::digest(object)));
        }

        let mut hash = Sha256::new();
        let mut done = 0;
        while let Some(index) = sections.get(done).copied() {
            done += 1;
            let section = file.section_by_index(index).map_err(unreadable)?;
            hash.update(format!("{:?} {}", section.kind(), section.size()));
            hash.update(section.data().map_err(unreadable)?);
            for symbol in file.symbols().filter(|symbol| symbol.section_index() == Some(index)) {
                hash.update(self.declared(symbol.name().unwrap_or_default()));
            }
            for (offset, relocation) in section.relocations() {
                hash.update(format!("{offset} {:?} {}", relocation.flags(), relocation.addend()));
                let RelocationTarget::Symbol(symbol) = relocation.target() else { continue };
                let symbol = file.symbol_by_index(symbol).map_err(unreadable)?;
                let name = symbol.name().unwrap_or_default();
                let meant = self.names.get(name);
                let is_checked_apart = meant.is_some() && symbol.kind() == object::SymbolKind::Text;
                let Some(holder) = symbol.section_index().filter(|_| !is_checked_apart) else {
                    hash.update(format!("{name} {meant:?}"));
                    continue;
                };
                if !sections.contains(&holder) {
                    sections.push(holder);
                }
                let place = sections.iter().position(|known| *known == holder);
                hash.update(format!("{place:?} {} {meant:?}", symbol.address()));
            }
        }
        Ok(hex::encode(hash.finalize()))
    }

    /// What the debug information says of the function `name`, which decides results and the sizes of locals.
    fn declared(&self, name: &str) -> String {
        let described = &self.linked.described;
        let Some(function) = self.linked.defined.iter().find(|it| it.is_function && it.name == name) else {
            return String::new();
        };
        let mut text = format!("{} {:?}", function.is_global, described.types.prototypes.get(&function.address));
        for local in described.locals.iter().filter(|local| local.function == function.address) {
            text += &format!("{:?} {} {:?}", local.base, local.offset, local.kind);
        }
        for (_, name) in described.restricted.iter().filter(|(address, _)| *address == function.address) {
            text += name;
        }
        if text.contains("Named") {
            text += &format!("{:?}", described.types.definitions);
        }
        text
    }
}
