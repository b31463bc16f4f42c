//! What a file's headers say, in one shape for every format.

use std::collections::{HashMap, HashSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Machine, Patch, Processor, Region, RegionKind};

/// The room that each import gets among the made-up addresses.
const IMPORT_STRIDE: u64 = 64;
/// More imports, symbols or relocations than any real file has.
pub(crate) const MAX_ENTRIES: usize = 8_000_000;
const MAX_IMPORTS: usize = 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    Elf,
    Pe,
    Coff,
    MachO,
    Dos,
    Raw,
}

impl fmt::Display for Format {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(["ELF", "PE", "COFF", "Mach-O", "DOS", "raw"][*self as usize])
    }
}

/// A separate file of debug information that a target names. The names come from the target: trust none.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DebugFile {
    /// By build id, in hexadecimal.
    BuildId(String),
    /// A file name to look for beside the target.
    Beside(String),
    /// The part that several debug files share, by its path.
    Shared(String),
    /// A `.dSYM` bundle beside the target.
    Bundle,
}

/// How much a name is preferred when an address has several; the first is best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Rank {
    Exported,
    Listed,
    Debug,
    Derived,
}

#[derive(Clone, Debug)]
pub(crate) struct Symbol {
    /// A function's address has its low bit set for Thumb.
    pub address: u64,
    /// Zero when unknown.
    pub size: u64,
    pub name: String,
    pub is_function: bool,
    pub rank: Rank,
}

impl Symbol {
    pub fn function(address: u64, size: u64, name: impl Into<String>, rank: Rank) -> Self {
        Self { address, size, name: name.into(), is_function: true, rank }
    }

    pub fn data(address: u64, size: u64, name: impl Into<String>, rank: Rank) -> Self {
        Self { is_function: false, ..Self::function(address, size, name, rank) }
    }
}

pub(crate) struct Image {
    pub format: Format,
    /// `executable`, `library`, `object` or `image`.
    pub kind: &'static str,
    pub machine: Machine,
    pub base: u64,
    /// The code works at any base, so a number in it is never an address.
    pub position_independent: bool,
    pub entry: Option<u64>,
    /// The part of the file that holds this program, in a universal binary.
    pub slice: std::ops::Range<usize>,
    pub processors: Vec<Processor>,
    pub regions: Vec<Region>,
    pub patches: Vec<Patch>,
    pub symbols: Vec<Symbol>,
    /// Where functions start, and their sizes where known.
    pub starts: Vec<(u64, u64)>,
    /// The starts of the functions that name handlers for exceptions.
    pub handling: HashSet<u64>,
    pub libraries: Vec<String>,
    /// The global offset table, which x86 stubs find in EBX.
    pub got: Option<u64>,
    pub build_id: Option<String>,
    pub limitations: Vec<String>,
    pub imports: Vec<String>,
    import_places: HashMap<String, u64>,
    imports_start: u64,
}

impl Image {
    pub fn new(format: Format, kind: &'static str, processor: Processor) -> Self {
        Self {
            format,
            kind,
            machine: Machine { processor, windows: matches!(format, Format::Pe | Format::Coff), go: false },
            base: 0,
            position_independent: false,
            entry: None,
            slice: 0..0,
            processors: Vec::new(),
            regions: Vec::new(),
            patches: Vec::new(),
            symbols: Vec::new(),
            starts: Vec::new(),
            handling: HashSet::new(),
            libraries: Vec::new(),
            got: None,
            build_id: None,
            limitations: Vec::new(),
            imports: Vec::new(),
            import_places: HashMap::new(),
            imports_start: 0,
        }
    }

    pub fn word(&self) -> u8 {
        self.machine.processor.word()
    }

    pub fn limit(&mut self, limitation: impl Into<String>) {
        let limitation = limitation.into();
        if !self.limitations.contains(&limitation) && self.limitations.len() < 20 {
            self.limitations.push(limitation);
        }
    }

    /// The value of a step that may fail without spoiling the rest.
    pub fn attempt<T>(&mut self, what: &str, step: Result<T, impl fmt::Display>) -> Option<T> {
        step.map_err(|error| self.limit(format!("Could not read all of {what}: {error}."))).ok()
    }

    /// Cuts the regions to the file and to each other. Imports can be placed afterwards.
    pub fn settle_regions(&mut self, file_size: usize) {
        let top = if self.word() == 8 { u64::MAX - (1 << 28) } else { 1 << 32 };
        let mut regions = std::mem::take(&mut self.regions);
        regions.retain(|region| region.size > 0);
        regions.sort_by_key(|region| region.address);
        let mut in_file = 0;
        for mut region in regions {
            let available = (file_size as u64).saturating_sub(region.file_offset);
            region.file_size = region.file_size.min(region.size);
            if region.file_size > available {
                self.limit(format!("The file ends inside {:?}; the missing part was not read.", region.name));
                (region.size, region.file_size) = (available, available);
            }
            in_file += region.file_size;
            let overlaps = self.regions.last().is_some_and(|last| last.range().end > region.address);
            if overlaps || region.range().end > top || in_file > 2 * file_size as u64 {
                self.limit(format!("{:?} overlaps another section or is out of range, and was left out.", region.name));
            } else if region.size > 0 {
                region.file_offset = region.file_offset.min(file_size as u64);
                self.regions.push(region);
            }
        }
        self.imports_start = self.regions.last().map_or(0, |last| last.range().end).next_multiple_of(0x1000) + 0x1000;
    }

    /// The made-up address of an import.
    pub fn import(&mut self, name: &str) -> u64 {
        if let Some(address) = self.import_places.get(name) {
            return *address;
        }
        let address = self.import_address(self.imports.len());
        if self.imports.len() < MAX_IMPORTS {
            self.imports.push(name.to_owned());
            self.import_places.insert(name.to_owned(), address);
        }
        address
    }

    pub fn import_address(&self, place: usize) -> u64 {
        self.imports_start + place as u64 * IMPORT_STRIDE
    }

    /// The import whose made-up address is `address`.
    pub fn import_at(&self, address: u64) -> Option<&str> {
        self.imports.get((address.checked_sub(self.imports_start)? / IMPORT_STRIDE) as usize).map(String::as_str)
    }

    /// Records that the loader writes the address `value` at `address`.
    pub fn point(&mut self, address: u64, value: u64, is_fixed: bool) {
        if self.patches.len() < MAX_ENTRIES {
            self.patches.push(Patch { address, value, size: self.word(), is_pointer: true, is_fixed });
        } else {
            self.limit("The file has more than eight million relocations; the rest were not applied.");
        }
    }

    /// The number that the file holds for `address`.
    pub fn stored(&self, file: &[u8], address: u64, size: u8) -> Option<u64> {
        let region = Region::holding(&self.regions, address)?;
        let within = address - region.address;
        let bytes = file.get((region.file_offset + within.min(region.file_size)) as usize..)?.get(..size.into())?;
        (within < region.file_size).then(|| self.machine.processor.number(bytes))
    }

    /// Adds the region of imports and puts the patches in order.
    pub fn finish(&mut self) {
        if !self.imports.is_empty() {
            let address = self.imports_start;
            let size = self.imports.len() as u64 * IMPORT_STRIDE;
            let name = "(imports)".to_owned();
            self.regions.push(Region { name, kind: RegionKind::Imports, address, size, file_offset: 0, file_size: 0 });
        }
        // Of two patches at one address, the later holds.
        self.patches.reverse();
        self.patches.sort_by_key(|patch| patch.address);
        self.patches.dedup_by_key(|patch| patch.address);
    }
}
