//! What no function and no variable holds, and only the linked file shows: its exports and their versions, what it needs,
//! what runs before `main`, and its thread-local variables. One reader takes these from the original and from a rebuild.

use std::collections::{BTreeMap, HashMap};

use machine::world::World;
use miette::Result;
use native::{FunctionKind, Reference, Subject};
use object::{Object, ObjectSymbol};
use serde::{Deserialize, Serialize};

use crate::REFUSED;
use crate::data::pointers_in;
use crate::dynamic::Dynamic;
use crate::startup::{Startup, pointers};

/// Each answers the words of its key, as in "the SONAME".
type Facts = BTreeMap<String, String>;

/// The toolchain's own constructor and destructor.
const CRTBEGIN: [&str; 2] = ["frame_dummy", "__do_global_dtors_aux"];

struct Linked {
    world: World,
    dynamic: Dynamic,
    startup: Startup,
    /// For a rebuild: where the original has each of its symbols that stands under an address comment, and its size.
    meant: Option<BTreeMap<u64, (u64, u64)>>,
    /// For a rebuild: each symbol that it defines.
    defined: Vec<(String, u64)>,
}

/// What a project's names mean, as addresses of the original's.
#[derive(Serialize, Deserialize)]
pub struct Meanings {
    /// Of the functions and variables that are checked, each under its address comment.
    pub checked: HashMap<String, u64>,
    /// Of all that an annotation, a symbol map or a comment names.
    pub given: Vec<(String, u64)>,
}

/// The first way in which the file `built` is linked otherwise than the original.
pub fn link_difference(
    original: &Subject,
    references: &[Reference],
    built: Vec<u8>,
    names: &Meanings,
) -> Result<Option<String>> {
    let ours = Linked::read(original, references)?;
    let mut theirs = match Linked::of_rebuild(built, &names.checked) {
        Ok(theirs) => theirs,
        // The original was not refused, so this is a difference.
        Err(error) => return Ok(Some(error.to_string().replace(REFUSED, "unlike the original, "))),
    };
    // The compiler may need libraries of its own.
    theirs.dynamic.needed.retain(|library| ours.dynamic.needed.contains(library));
    let facts = [ours.facts(), theirs.facts()];
    let differs = |key: &&String| facts[0].get(*key) != facts[1].get(*key);
    let Some(key) = facts.iter().flat_map(Facts::keys).find(differs) else { return Ok(theirs.stand_in(&ours, names)) };
    let [a, b] = facts.each_ref().map(|facts| facts.get(key).map_or("missing", String::as_str));
    Ok(Some(format!("{key} is {a} in the original, and {b} in the rebuild")))
}

fn list(items: &[String]) -> String {
    if items.is_empty() { "empty".into() } else { items.join(" ") }
}

impl Linked {
    fn read(subject: &Subject, references: &[Reference]) -> Result<Self> {
        let (world, dynamic) = crate::load(subject, references)?;
        Ok(Self { startup: Startup::find(&world, &dynamic)?, world, dynamic, meant: None, defined: Vec::new() })
    }

    fn of_rebuild(file: Vec<u8>, names: &HashMap<String, u64>) -> Result<Self> {
        let (index, memory) = native::index("the rebuild", file, Default::default(), &mut |_| None, &mut |_| {})?;
        let native::Index { summary, functions, data, types, landmarks, references, .. } = index;
        let subject = Subject { summary, memory, functions, data, types, landmarks };
        let mut linked = Self::read(&subject, &references)?;
        let mut meant = BTreeMap::new();
        let file = object::File::parse(subject.memory.file()).map_err(|error| miette::miette!("{error}"))?;
        for symbol in file.symbols().filter(ObjectSymbol::is_definition) {
            let name = symbol.name().unwrap_or_default();
            let address = linked.world.original.loaded(symbol.address());
            linked.defined.push((name.to_owned(), address));
            // A symbol that C cannot spell is given to a C name by a label.
            match names.get(name).or_else(|| names.get(&crate::names::identifier(name))) {
                Some(original) => _ = meant.insert(address, (*original, symbol.size())),
                None if CRTBEGIN.contains(&name) => _ = linked.startup.functions.insert(address),
                None => {}
            }
        }
        linked.meant = Some(meant);
        Ok(linked)
    }

    /// The checks take some names for the original's functions and variables, and run those in their place. So whatever the
    /// rebuild defines under such a name must be the very thing that is checked at that address.
    fn stand_in(&self, original: &Self, names: &Meanings) -> Option<String> {
        let file = &original.world.original;
        let mut meanings = HashMap::<&str, Vec<u64>>::new();
        for (name, address) in &names.given {
            meanings.entry(name).or_default().push(*address);
        }
        let functions =
            file.functions.iter().filter(|it| it.kind == FunctionKind::Function).map(|it| (&it.name, it.address));
        // The toolchain's own variables start with an underscore or end with a number.
        let is_own = |name: &str| !name.starts_with('_') && !name.contains('.') && name != "data_start";
        let variables = file.data.iter().filter(|it| is_own(&it.name)).map(|it| (&it.name, it.address));
        for (name, address) in functions.chain(variables) {
            meanings.entry(name).or_default().push(file.shown(address));
        }
        let is_toolchains = |shown: &u64| {
            original.startup.functions.contains(&file.loaded(*shown))
                || original.dynamic.copy_at(file.loaded(*shown)).is_some()
        };
        for (name, address) in self.defined.iter().filter(|(_, address)| !self.startup.functions.contains(address)) {
            let mut meant = meanings.get(name.as_str()).cloned().unwrap_or_default();
            meant.extend(
                native::address_in_name(name).filter(|shown| file.memory.region(file.loaded(*shown)).is_some()),
            );
            let place = self.place(*address);
            if let Some(first) = meant.first()
                && !meant.iter().any(|shown| is_toolchains(shown) || place == format!("{shown:#x}"))
            {
                return Some(format!(
                    "the checks take `{name}` for what the original has at {first:#x}, but it is not what stands under that \
                    address comment, so nothing checks it. Put it there, or give it another name"
                ));
            }
        }
        None
    }

    /// What `pointer` leads to, in words that hold for both files.
    fn place(&self, pointer: u64) -> String {
        let world = &self.world;
        let address = world.resolve(pointer);
        if let Some(name) = world.import_name(address) {
            return name.to_owned();
        }
        if let Some((range, name)) = self.dynamic.copy_at(address) {
            return format!("{name}+{}", address - range.start);
        }
        if self.startup.functions.contains(&address) {
            return "the toolchain's".into();
        }
        let Some(meant) = &self.meant else { return format!("{:#x}", world.original.shown(pointer)) };
        match meant.range(..=pointer).next_back() {
            Some((start, (original, size)))
                if *start == pointer || pointer - start <= *size && !world.original.memory.is_code(pointer) =>
            {
                format!("{:#x}", original + (pointer - start))
            }
            _ => format!("{}, which has no address comment,", world.label(pointer)),
        }
    }

    fn facts(&self) -> Facts {
        let dynamic = &self.dynamic;
        let kind = match (dynamic.is_program, self.world.original.summary.position_independent) {
            (false, _) => "a library",
            (true, true) => "a position-independent program",
            (true, false) => "a program at fixed addresses",
        };
        let mut facts =
            Facts::from([("the file".into(), kind.into()), ("the list of libraries".into(), list(&dynamic.needed))]);
        facts.extend(dynamic.soname.clone().map(|name| ("the SONAME".into(), name)));
        facts.extend(dynamic.search_path.clone().map(|path| ("the search path".into(), path)));
        for version in &dynamic.versions {
            facts.insert(format!("the version {version}"), "defined".into());
        }
        // The toolchain decides whether a program's start is exported.
        let is_start = |address: u64| self.startup.main == Some(address) || self.startup.functions.contains(&address);
        for export in dynamic.exports.iter().filter(|export| !is_start(export.address)) {
            facts.insert(format!("the export {}", export.versioned()), self.place(export.address));
        }
        self.add_start_up(&mut facts);
        self.add_thread_locals(&mut facts);
        facts
    }

    fn add_start_up(&self, facts: &mut Facts) {
        let is_own = |address: &u64| !self.startup.functions.contains(address);
        for (what, address) in
            [("main", self.startup.main), ("DT_INIT", self.dynamic.init), ("DT_FINI", self.dynamic.fini)]
        {
            if let Some(address) = address.filter(is_own) {
                facts.insert(what.into(), self.place(address));
            }
        }
        for (what, sections) in [
            ("the list of early constructors", &[".preinit_array"][..]),
            ("the list of constructors", &[".ctors", ".init_array"]),
            ("the list of destructors", &[".dtors", ".fini_array"]),
        ] {
            let functions = sections.iter().flat_map(|section| pointers(&self.world, section));
            let places: Vec<_> = functions.filter(is_own).map(|address| self.place(address)).collect();
            facts.insert(what.into(), list(&places));
        }
    }

    fn add_thread_locals(&self, facts: &mut Facts) {
        let Some(block) = &self.dynamic.thread_block else { return };
        let memory = &self.world.original.memory;
        let alignment = block.align.max(1);
        let size = block.size.next_multiple_of(alignment);
        facts.insert("the block of thread-local variables".into(), format!("{size} bytes aligned to {alignment}"));
        let stored = block.address..block.address + block.stored;
        let mut bytes: Vec<u8> = memory.from(block.address).iter().take(block.stored as usize).copied().collect();
        let key = |offset: u64| format!("the first value at {offset:#x} among the thread-local variables");
        let moves = |value: u64| self.world.original.function(value).is_some() || self.dynamic.copy_at(value).is_some();
        for (address, pointer) in pointers_in(&self.world, stored, moves) {
            let offset = address - block.address;
            facts.insert(key(offset), format!("a pointer to {}", self.place(pointer)));
            for byte in bytes.iter_mut().skip(offset as usize).take(memory.processor.word().into()) {
                *byte = 0;
            }
        }
        for (offset, byte) in (0..).zip(bytes).filter(|(_, byte)| *byte != 0) {
            facts.insert(key(offset), format!("the byte {byte:#04x}"));
        }
    }
}
