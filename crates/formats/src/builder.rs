//! An index while the readers fill it.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::{Code, Fact, Format, Function, FunctionKind, Position, Reference, ReferenceKind, Topic};

/// Longer strings are indexed by their start. `search` still finds the rest.
const WORD_BYTES: usize = 2000;

#[derive(Default)]
pub(crate) struct Builder {
    pub code: Code,
    pub facts: BTreeMap<Topic, Vec<Fact>>,
    pub limitations: Vec<String>,
    /// Whether ids must say which member they are in.
    pub is_container: bool,
    /// Whether methods are only listed, and their instructions left unread.
    pub is_outline: bool,
    words: FxHashMap<Box<str>, u32>,
    imports: FxHashMap<String, u32>,
}

impl Builder {
    pub fn file(&mut self, path: &str, format: Format) -> u32 {
        self.code.files.push((path.to_owned(), format));
        self.code.files.len() as u32 - 1
    }

    pub fn path(&self, file: u32) -> &str {
        &self.code.files[file as usize].0
    }

    /// An id that is unique in its file, made unique in the target.
    pub fn id_in(&self, file: u32, id: String) -> String {
        if self.is_container { format!("{}:{id}", self.path(file)) } else { id }
    }

    pub fn function(&mut self, function: Function) -> u32 {
        self.code.functions.push(function);
        self.code.functions.len() as u32 - 1
    }

    /// The one function that stands for all calls of this outside one.
    pub fn import(&mut self, name: &str, signature: &str) -> u32 {
        let id = format!("{name}{signature}");
        if let Some(known) = self.imports.get(&id) {
            return *known;
        }
        let name = name.to_owned();
        let signature = signature.to_owned();
        let kind = FunctionKind::Import;
        let import = self.function(Function { id: id.clone(), name, signature, kind, ..Function::default() });
        self.imports.insert(id, import);
        import
    }

    pub fn word(&mut self, text: &str) -> u32 {
        let text = &text[..text.floor_char_boundary(WORD_BYTES)];
        if let Some(known) = self.words.get(text) {
            return *known;
        }
        self.code.words.push(text.to_owned());
        self.words.insert(text.into(), self.code.words.len() as u32 - 1);
        self.code.words.len() as u32 - 1
    }

    pub fn text(&self, word: u32) -> &str {
        &self.code.words[word as usize]
    }

    pub fn refer(&mut self, from: u32, at: Position, kind: ReferenceKind, to: u32) {
        self.code.references.push(Reference { from, at, kind, to });
    }

    pub fn refer_to_word(&mut self, from: u32, at: Position, kind: ReferenceKind, text: &str) {
        let to = self.word(text);
        self.refer(from, at, kind, to);
    }

    pub fn fact(&mut self, topic: Topic, fact: Fact) {
        self.facts.entry(topic).or_default().push(fact);
    }

    /// A place in a function, as answers write it.
    pub fn place(&self, function: u32, at: Position) -> String {
        self.code.place(function, at)
    }

    /// Adds facts that gather the places where each name was seen.
    pub fn gather(&mut self, topic: Topic, seen: impl IntoIterator<Item = (Fact, String)>) {
        let mut gathered: BTreeMap<String, (Fact, Vec<String>)> = BTreeMap::new();
        for (fact, place) in seen {
            let places = &mut gathered.entry(format!("{} {:?}", fact.name, fact.details)).or_insert((fact, vec![])).1;
            places.extend((places.last() != Some(&place)).then_some(place));
        }
        for (fact, places) in gathered.into_values() {
            self.fact(topic, fact.list("at", places));
        }
    }
}

impl Code {
    /// `file:line:column` in a script, `name+offset` in bytecode, and `name@address` in WebAssembly.
    pub fn place(&self, function: u32, at: Position) -> String {
        let function = &self.functions[function as usize];
        match function.file.map(|file| &self.files[file as usize]) {
            Some((path, _)) if at.line > 0 => format!("{path}:{at}"),
            Some((_, Format::Wasm)) => format!("{}@{at}", function.name),
            _ => format!("{}+{at}", function.name),
        }
    }
}
