//! Objective-C classes and categories, whose method lists name their functions.

use crate::Memory;
use crate::image::{Image, Rank, Symbol};

const MAX_METHODS: usize = 2_000_000;

struct Reader<'a> {
    memory: &'a Memory,
    word: u64,
    methods: Vec<Symbol>,
}

pub(crate) fn read(image: &mut Image, memory: &Memory) {
    let mut reader = Reader { memory, word: memory.processor.word().into(), methods: Vec::new() };
    for region in memory.regions.iter().filter(|region| ["__objc_classlist", "__objc_catlist"].contains(&&*region.name))
    {
        for entry in (0..region.file_size / reader.word)
            .filter_map(|place| memory.pointer(region.address + place * u64::from(memory.processor.word())))
        {
            if region.name == "__objc_catlist" {
                reader.category(image, entry)
            } else {
                reader.class(entry)
            };
        }
    }
    image.symbols.append(&mut reader.methods);
}

impl<'a> Reader<'a> {
    fn field(&self, record: u64, place: u64) -> Option<u64> {
        self.memory.pointer(record.checked_add(place * self.word)?)
    }

    /// A class's name and method list, which follow three or four 32-bit fields and a pointer.
    fn description(&self, class: u64) -> Option<(&'a str, u64)> {
        let fields = (self.field(class, 4)? & !(self.word - 1)).checked_add(8 + self.word)?;
        Some((self.memory.text(self.field(fields, 1)?)?, self.field(fields, 2)?))
    }

    fn class(&mut self, class: u64) -> Option<()> {
        let (name, methods) = self.description(class)?;
        self.list(methods, '-', name);
        let (_, methods) = self.description(self.field(class, 0)?)?;
        self.list(methods, '+', name)
    }

    fn category(&mut self, image: &Image, category: u64) -> Option<()> {
        let class = self.field(category, 1)?;
        let imported = || image.import_at(class)?.strip_prefix("OBJC_CLASS_$_");
        let class = self.description(class).map(|(name, _)| name).or_else(imported).unwrap_or("?");
        let name = format!("{class}({})", self.memory.text(self.field(category, 0)?)?);
        self.list(self.field(category, 2)?, '-', &name);
        self.list(self.field(category, 3)?, '+', &name)
    }

    fn list(&mut self, list: u64, sign: char, class: &str) -> Option<()> {
        let flags = self.memory.number(list, 4).filter(|_| list != 0)?;
        let stride = Some(flags & 0xfffc).filter(|stride| *stride >= 12)?;
        for entry in (0..self.memory.number(list + 4, 4)?).map(|place| list + 8 + place * stride) {
            let relative = |field: u64| Some(field.wrapping_add_signed(self.memory.signed(field, 4)?));
            let (selector, code) = if flags >> 31 == 1 {
                (self.memory.pointer(relative(entry)?)?, relative(entry + 8)?)
            } else {
                (self.field(entry, 0)?, self.field(entry, 2)?)
            };
            let name = format!("{sign}[{class:.256} {:.256}]", self.memory.text(selector)?);
            (self.methods.len() < MAX_METHODS.min(self.memory.file().len() / 12)).then_some(())?;
            self.methods.push(Symbol::function(code, 0, name, Rank::Debug));
        }
        Some(())
    }
}
