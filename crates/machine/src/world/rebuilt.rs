//! The rebuild's object, linked so that its names mean the original's functions and variables.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use miette::{Result, miette};
use native::{Defined, Described, Linked, Memory, Placement, Referent, RegionKind};
use serde::{Deserialize, Serialize};

use super::original::Original;

/// Room between the rebuild's sections, so that an index past one table does not land in the next.
const GAP: u64 = 0x400;

/// What the user has said a name means.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Name {
    pub name: String,
    /// As in the original's file.
    pub address: u64,
    pub size: Option<u64>,
}

/// Which function of the rebuild is checked against which of the original.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Subject {
    /// As in the original's file.
    pub address: u64,
    /// The symbols that the rebuild's function may have, in order.
    pub symbols: Vec<String>,
    /// Whether the rebuild's only function will do.
    pub guess: bool,
    pub names: Vec<Name>,
    /// What the rebuild defines is its own, whatever it is called.
    pub stands_alone: bool,
}

pub struct Rebuilt {
    pub linked: Linked,
    /// The two functions' addresses.
    pub original: u64,
    pub entry: u64,
    /// What each of the rebuild's named functions and variables stands for in the original.
    pub meant: BTreeMap<u64, u64>,
    /// The rebuild's own code for a function of the original.
    pub bodies: BTreeMap<u64, u64>,
    /// Every name that is known, with its address.
    pub names: HashMap<String, u64>,
    /// The sizes that the user gave.
    pub sizes: HashMap<u64, u64>,
    /// As [`Subject::stands_alone`].
    pub stands_alone: bool,
}

impl Rebuilt {
    pub fn none(original: &Original) -> Self {
        let machine = original.summary.machine;
        let linked = Linked {
            machine,
            memory: Memory::new(machine.processor, Vec::new(), Vec::new(), Vec::new()),
            defined: Vec::new(),
            undefined: Vec::new(),
            strings: Vec::new(),
            uses: Vec::new(),
            unapplied: Vec::new(),
            described: Described::default(),
        };
        Self {
            linked,
            original: 0,
            entry: 0,
            meant: BTreeMap::new(),
            bodies: BTreeMap::new(),
            names: HashMap::new(),
            sizes: HashMap::new(),
            stands_alone: false,
        }
    }

    pub fn link(original: &Original, file: &str, object: &[u8], subject: &Subject) -> Result<Self> {
        let end = original.memory.regions.last().map_or(0, |region| region.range().end);
        let placement = Placement {
            base: end.next_multiple_of(0x1_0000) + 0x1_0000,
            gap: GAP,
            thread_pointer: original.layout.thread_pointer(),
            meant: &|_| None,
        };
        let alone = native::link(file, object, &placement)?;
        let [ours, theirs] = [original.summary.machine, alone.machine];
        let is_arm = |it: native::Machine| matches!(it.processor, native::Processor::Arm | native::Processor::Thumb);
        if ours.processor != theirs.processor && !(is_arm(ours) && is_arm(theirs)) {
            return Err(miette!(
                code = "bad_rebuild",
                "{file} is for {}, and the original for {}",
                theirs.processor,
                ours.processor
            ));
        }
        let address = original.loaded(subject.address);
        let entry = choose(&alone.defined, file, subject)?.address;

        let mut names: HashMap<String, u64> = original.names().map(|(name, at)| (name.to_owned(), at)).collect();
        names.extend(subject.names.iter().map(|it| (it.name.clone(), original.loaded(it.address))));
        let sizes = subject.names.iter().filter_map(|it| Some((original.loaded(it.address), it.size?))).collect();
        let find = |name: &str| names.get(name).copied().or_else(|| by_own_address(original, name));
        let mut meant = BTreeMap::from([(entry, address)]);
        let mut bodies = BTreeMap::from([(address, entry)]);
        for defined in alone.defined.iter().filter(|defined| defined.address != entry && !subject.stands_alone) {
            // A name that the original only imports is a function of the rebuild's own.
            let fits = |at: &u64| defined.is_function == original.function(*at).is_some_and(native::Function::is_own);
            let is_other = |at: &u64| *at != address && !original.memory.is_import(*at);
            if let Some(at) = find(&defined.name).filter(fits).filter(is_other) {
                meant.insert(defined.address, at);
                bodies.extend(defined.is_function.then_some((at, defined.address)));
            }
        }

        let own_code = holding(&alone.defined, entry).map_or(0..0, |it| it.address..it.address + it.size);
        for (name, made_up) in alone.undefined.iter().filter(|(name, _)| find(name) == Some(address)) {
            if alone.uses.iter().any(|(from, to)| own_code.contains(from) && to == made_up) {
                let help = "a rebuild must do the work itself, in its own source";
                return Err(miette!(
                    code = "shortcut",
                    help = help,
                    "the rebuild is refused: it imports {name}, which is the function under test"
                ));
            }
        }

        let twins = Twins::new(original, &alone, address);
        let pointer = |at: u64| at | u64::from(original.function(at).is_some_and(|function| function.thumb));
        let resolve = |referent: Referent<'_>| match referent {
            Referent::Undefined(name) => find(name).map(pointer),
            Referent::Own(own) => {
                let start = if alone.memory.is_code(own) && is_arm(ours) { own & !1 } else { own };
                meant.get(&start).copied().map(pointer).or_else(|| twins.find(own))
            }
        };
        let linked = native::link(file, object, &Placement { meant: &resolve, ..placement })?;
        Ok(Self { linked, original: address, entry, meant, bodies, names, sizes, stands_alone: subject.stands_alone })
    }

    /// The function or variable that holds `address`.
    pub fn defined(&self, address: u64) -> Option<&Defined> {
        holding(&self.linked.defined, address)
    }

    /// What the code or data in `range` refers to, as it was laid out, in the order of the references.
    pub fn uses(&self, range: std::ops::Range<u64>) -> impl Iterator<Item = u64> {
        self.linked.uses.iter().filter(move |(from, _)| range.contains(from)).map(|(_, to)| *to)
    }

    /// `file:line` of the code at `address`.
    pub fn line(&self, address: u64) -> Option<String> {
        let lines = &self.linked.described.lines;
        let (_, file, line) = lines[..lines.partition_point(|(start, ..)| *start <= address)].last()?;
        Some(format!("{file}:{line}"))
    }
}

fn holding(defined: &[Defined], address: u64) -> Option<&Defined> {
    let last = defined[..defined.partition_point(|it| it.address <= address)].last()?;
    (address - last.address < last.size.max(1)).then_some(last)
}

fn choose<'a>(defined: &'a [Defined], file: &str, subject: &Subject) -> Result<&'a Defined> {
    let functions: Vec<_> = defined.iter().filter(|it| it.is_function && !it.name.starts_with("__x86.")).collect();
    let is_called = |it: &Defined, name: &String| it.name == *name || native::demangle(&it.name).as_ref() == Some(name);
    let named = subject.symbols.iter().find_map(|name| functions.iter().find(|it| is_called(it, name)));
    let global: Vec<_> = functions.iter().filter(|it| it.is_global).collect();
    match (named, &functions[..], &global[..]) {
        (Some(function), ..) => Ok(function),
        (None, [only], _) | (None, _, &[only]) if subject.guess => Ok(only),
        _ => {
            let names: Vec<_> = functions.iter().take(20).map(|it| it.name.as_str()).collect();
            let help = format!("name the function with --symbol; it has: {}", names.join(", "));
            let wanted = subject.symbols.first().map_or("", String::as_str);
            Err(miette!(code = "unknown_symbol", help = help, "the rebuild {file} does not define {wanted}"))
        }
    }
}

/// What has no name is listed as `sub_` or `data_` with its address, and a rebuild may call it so.
fn by_own_address(original: &Original, name: &str) -> Option<u64> {
    let (kind, digits) = name.split_once('_')?;
    let address = original.loaded(u64::from_str_radix(digits, 16).ok()?);
    let is_data = |address: u64| original.memory.region(address).is_some_and(|region| !region.is_code());
    match kind {
        "sub" => original.function(address).map(|function| function.address),
        "data" => (is_data(address) || is_data(address.wrapping_sub(1))).then_some(address),
        _ => None,
    }
}

/// Finds the original's copy of a constant or a string of the rebuild's, so that both sides point to one address.
struct Twins<'a> {
    original: &'a Original,
    alone: &'a Linked,
    /// What the original's function refers to. A copy there is the likeliest.
    near: BTreeSet<u64>,
}

impl<'a> Twins<'a> {
    fn new(original: &'a Original, alone: &'a Linked, address: u64) -> Self {
        let references = original.function(address).into_iter().flat_map(|it| original.references_from(it));
        Self { original, alone, near: references.map(|reference| reference.to).collect() }
    }

    fn find(&self, own: u64) -> Option<u64> {
        let memory = &self.alone.memory;
        let bytes = memory.from(own);
        let length = if self.alone.strings.iter().any(|strings| strings.contains(&own)) {
            bytes.iter().position(|byte| *byte == 0)? + 1
        } else {
            let defined = holding(&self.alone.defined, own).filter(|it| it.address == own && !it.is_function)?;
            let is_constant = memory.region(own)?.kind == RegionKind::Constant;
            (is_constant && memory.patches_in(own..own + defined.size).is_empty()).then_some(defined.size as usize)?
        };
        let content = bytes.get(..length)?;
        let original = &self.original.memory;
        let is_copy = |at: &u64| {
            original.from(*at).starts_with(content)
                && original.region(*at).is_some_and(|region| region.kind == RegionKind::Constant)
                && original.patches_in(*at..*at + length as u64).is_empty()
        };
        let referred = self.near.iter().chain(&self.original.landmarks).copied().find(is_copy);
        // A short run of bytes is found anywhere by chance.
        referred.or_else(|| {
            let constants = original.regions.iter().filter(|it| it.kind == RegionKind::Constant && length >= 16);
            constants.flat_map(|region| region.range()).find(is_copy)
        })
    }
}
