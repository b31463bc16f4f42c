//! A file loaded into a guest, with its imports, stubs and globals bound. Addresses are those in the guest.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Error};
use std::ops::Range;

use super::isa::{self, Isa};
use super::process::{ALL, Guest, Opening, READ, READ_EXECUTE, READ_WRITE};
use crate::function::wire::Entry;
use crate::harness::Harness;
use crate::harness::guest::{DRIVER, Start};
use crate::loadable::{File, spells};
use crate::spelling::suggestion;

/// Room near the file, which short branches reach: a page of data, then code.
pub(super) const AREA_BYTES: u64 = 48 << 20;
const PAGE: u64 = 4096;
/// An import that nothing gives points at this many bytes that cannot be touched.
const LACKING_BYTES: u64 = 1024;
/// A function takes up its arguments within about this many bytes.
const PROLOGUE_BYTES: u64 = 256;
/// A program's copies of these are no state of its own.
const STREAMS: [&str; 3] = ["stdin", "stdout", "stderr"];

pub(super) struct Image {
    pub guest: Guest,
    pub isa: &'static dyn Isa,
    /// How far above the file's own addresses it lies.
    pub base: u64,
    pub extent: Range<u64>,
    pub text: Vec<Range<u64>>,
    pub got: Option<u64>,
    pub names: BTreeMap<u64, String>,
    /// Where each function ends, by its start, if the file has unwind tables.
    pub functions: BTreeMap<u64, u64>,
    /// Each import by its slot; and by its address, with each stubbed callee.
    pub slots: BTreeMap<u64, String>,
    pub outside: BTreeMap<u64, String>,
    /// The names whose effects are compared: the stubs and the heap.
    pub compared: BTreeSet<String>,
    /// The code that each stubbed function really begins with, by its name. An import's is there if the system has it.
    pub stubbed: BTreeMap<String, Vec<u8>>,
    /// The imports that nothing gives.
    pub lacks: BTreeSet<String>,
    /// The words that hold a function under test, each with that function.
    pub entries: Vec<(u64, u64)>,
    /// What a driver takes from the file; and of that, the functions, by address.
    pub linked: Vec<String>,
    pub driven: BTreeMap<u64, String>,
    /// Whether stores are probed as loads are, to find the globals that the check does not declare.
    pub probes_stores: bool,
    /// The declared globals.
    pub globals: Vec<Range<u64>>,
    pub area: u64,
    /// The first byte of the area's code that is not in use.
    pub free: u64,
    tables: Vec<Range<u64>>,
    relro: Range<u64>,
    /// As bound, with whether each is writable.
    memory: Vec<(Range<u64>, bool, Vec<u8>)>,
}

impl Image {
    /// A `traced` image's comparisons of strings are logged.
    pub(super) fn load(Start { load, platform, harness, preload }: &Start, traced: bool) -> io::Result<Self> {
        let entry = &load.entry;
        let path = if traced { load.guide.as_ref().unwrap_or(&load.file) } else { &load.file };
        let preload = if traced { None } else { preload.as_deref() };
        let data = std::fs::read(sandbox::inside(path))?;
        let file = File::parse(&data).map_err(Error::other)?;
        let driver = harness.driver.as_ref().map(|_| std::fs::read(sandbox::inside(DRIVER))).transpose()?;
        let driver = driver.as_deref().map(File::parse).transpose().map_err(Error::other)?;
        let called: Vec<String> = driver.iter().flat_map(|it| &it.slots).map(|slot| slot.name.clone()).collect();
        let harness = &Harness { stubs: harness.stubbed(&called).cloned().collect(), ..harness.clone() };
        let mut guest = Guest::start(*platform, preload)?;
        let original = matches!(entry, Entry::Original { .. });
        let base = place(&mut guest, &file, path)?;
        let moved = |range: &Range<u64>| range.start.wrapping_add(base)..range.end.wrapping_add(base);
        let extent = moved(&file.extent());
        guest.set_extent(&extent)?;
        let area = guest.map(extent.end.next_multiple_of(1 << 20), AREA_BYTES, 1 << 20)?;
        let mut image = Self {
            guest,
            isa: isa::of(platform.processor),
            base,
            extent,
            text: file.segments.iter().filter(|it| it.executable).map(|it| moved(&it.range)).collect(),
            got: file.got.map(|got| got.wrapping_add(base)),
            names: file.names.iter().map(|(address, name)| (address.wrapping_add(base), name.clone())).collect(),
            functions: file.functions.iter().map(moved).map(|it| (it.start, it.end)).collect(),
            slots: BTreeMap::new(),
            outside: BTreeMap::new(),
            compared: BTreeSet::new(),
            stubbed: BTreeMap::new(),
            lacks: BTreeSet::new(),
            entries: Vec::new(),
            linked: Vec::new(),
            driven: BTreeMap::new(),
            probes_stores: original && driver.is_none(),
            globals: Vec::new(),
            area,
            free: area + PAGE,
            tables: file.tables.iter().map(moved).collect(),
            relro: moved(&file.relro),
            memory: Vec::new(),
        };
        // Opened as a library, a program copied each of these from itself.
        for copied in &file.copied {
            image.guest.copy_variable(&moved(&copied.range), &copied.name)?;
            if STREAMS.contains(&copied.name.as_str()) {
                image.tables.push(moved(&copied.range));
            }
        }
        // The sanitizers watch their own heap better, but freeing a given struct needs the guest's.
        let keeps_heap = (driver.is_some() && !platform.windows) || (preload.is_some() && !load.signature.rich);
        image.bind_imports(&file, harness, traced, keeps_heap)?;
        image.bind_callees(&file, harness, original)?;
        image.bind_globals(&file, harness, original)?;
        if let Some(driver) = &driver {
            image.link_driver(&file, driver, harness, original)?;
        } else {
            let function = image.function(&file, entry)?;
            image.entries.push((image.guest.offers["places"], function));
        }
        for (slot, function) in image.entries.clone() {
            image.guest.point(slot, READ_WRITE, function)?;
        }
        for segment in &file.segments {
            let range = moved(&segment.range);
            if segment.writable {
                image.guest.protect(&range, if segment.executable { ALL } else { READ_WRITE })?;
                let start = if image.relro.contains(&range.start) { image.relro.end } else { range.start };
                if start < range.end {
                    image.guest.keep(&(start..range.end))?;
                }
            }
            image.memory.push((range.clone(), segment.writable, image.guest.peek(&range)?));
        }
        for (slot, name) in image.slots.clone() {
            image.outside.extend(image.pointer(slot).map(|address| (address, name)));
        }
        Ok(image)
    }

    fn at(&self, address: u64) -> u64 {
        address.wrapping_add(self.base)
    }

    /// Where an address of the file is, once the loader has chosen among its versions.
    fn settle(&mut self, file: &File<'_>, address: u64) -> io::Result<u64> {
        let chosen = file.chosen.get(&address).map(|name| self.guest.symbol(name)).transpose()?;
        Ok(chosen.flatten().unwrap_or(self.at(address)))
    }

    fn function(&mut self, file: &File<'_>, entry: &Entry) -> io::Result<u64> {
        let address = match entry {
            Entry::Original { address } => *address,
            Entry::Rebuild { names, guess } => {
                let functions: BTreeMap<_, _> =
                    file.exports.iter().filter(|(_, at)| self.is_code(self.at(**at))).collect();
                let only = functions.values().next().filter(|_| *guess && functions.len() == 1).map(|at| **at);
                names.iter().find_map(|name| file.export(name)).or(only).ok_or_else(|| {
                    let known: Vec<_> = functions.keys().take(12).collect();
                    Error::other(format!(
                        "it has no function {}: it exports {known:?}{}",
                        names[0],
                        suggestion(&names[0], &known)
                    ))
                })?
            }
        };
        let function = self.settle(file, address)?;
        self.is_code(function)
            .then_some(function)
            .ok_or_else(|| Error::other(format!("{address:#x} is not in its code")))
    }

    fn bind_imports(&mut self, file: &File<'_>, harness: &Harness, traced: bool, keeps_heap: bool) -> io::Result<()> {
        let size = (file.slots.len() as u64 + 1) * LACKING_BYTES;
        let lacking = self.guest.map(0, size, 0)?;
        self.guest.watch_for_lacking(lacking, size)?;
        for (index, slot) in (0..).zip(&file.slots) {
            let address = self.at(slot.address);
            let stub = harness.stubs.iter().find(|(name, _)| spells(&slot.name, name));
            if let Some((name, _)) = stub.filter(|_| slot.imported)
                && let Some(real) = self.given(address, file)?
            {
                self.stubbed.insert(name.clone(), self.guest.peek(&(real..real + PROLOGUE_BYTES))?);
            }
            let offer = |kind: &str, name: &str| self.guest.offers.get(&format!("{kind}:{name}")).copied();
            let heap = || if keeps_heap { None } else { offer("heap", &slot.name) };
            let outside = slot.imported || file.is_c_library();
            let stub = self.printer(harness, &slot.name).or(stub.and_then(|(name, _)| offer("stub", name)));
            let compared = stub.or_else(|| heap().filter(|_| outside));
            let logged = offer("logged", &slot.name).filter(|_| traced);
            let other = offer("global", &slot.name).or(logged).or(offer("windows", &slot.name));
            let mut bound = compared.or(other.filter(|_| slot.imported));
            if bound.is_none() && slot.imported && !slot.weak && self.given(address, file)?.is_none() {
                bound = Some(lacking + index * LACKING_BYTES);
                self.lacks.insert(slot.name.clone());
            }
            self.compared.extend(compared.map(|_| slot.name.clone()));
            self.slots.extend((slot.imported || compared.is_some()).then(|| (address, slot.name.clone())));
            let rights = if self.is_code(address) { ALL } else { READ_WRITE };
            bound.map(|to| self.guest.point(address, rights, to)).transpose()?;
        }
        Ok(())
    }

    /// What takes the place of one of the C library's functions that print, in a check that declares any.
    fn printer(&self, harness: &Harness, name: &str) -> Option<u64> {
        if harness.prints() { self.guest.offers.get(&format!("print:{name}")).copied() } else { None }
    }

    /// What the system's loader found for the slot.
    fn given(&mut self, slot: u64, file: &File<'_>) -> io::Result<Option<u64>> {
        if file.openable.is_none() {
            return Ok(None);
        }
        let word = self.guest.peek(&(slot..slot + self.guest.platform.word() as u64))?;
        let address = word.iter().rev().fold(0, |high, byte| high << 8 | u64::from(*byte));
        Ok((address != 0).then_some(address))
    }

    /// A stubbed function of the file's own jumps to its stub at once.
    fn bind_callees(&mut self, file: &File<'_>, harness: &Harness, original: bool) -> io::Result<()> {
        for (name, address) in &harness.stubs {
            let imported = file.slots.iter().any(|slot| slot.imported && spells(&slot.name, name));
            let callee = address.filter(|_| original).or(file.export(name)).map(|address| self.at(address));
            let printer = self.printer(harness, name);
            match callee.filter(|callee| !imported && self.is_code(*callee)) {
                Some(callee) => {
                    let veneer = self.veneer(printer.unwrap_or(self.guest.offers[&format!("stub:{name}")]))?;
                    let end = self
                        .text
                        .iter()
                        .filter(|it| it.contains(&callee))
                        .fold(callee + PROLOGUE_BYTES, |end, it| end.min(it.end));
                    self.stubbed.insert(name.clone(), self.guest.peek(&(callee..end))?);
                    self.guest.poke(callee, ALL, &self.isa.jump(callee, veneer, false))?;
                    self.outside.insert(veneer, name.clone());
                    self.compared.insert(name.clone());
                }
                None if original && !imported && printer.is_none() && !harness.unreached.contains(name) => {
                    let imports: Vec<_> = file.slots.iter().map(|slot| &slot.name).collect();
                    let how = format!("{}; give a nameless one's address with __at(0x…)", suggestion(name, &imports));
                    return Err(Error::other(format!("it has no import or function {name} to stub{how}")));
                }
                None => {}
            }
        }
        Ok(())
    }

    /// Code in the area that jumps anywhere.
    pub(super) fn veneer(&mut self, to: u64) -> io::Result<u64> {
        let veneer = self.free;
        let code = self.isa.far_jump(self.free, to);
        self.free += code.len().next_multiple_of(16) as u64;
        self.guest.poke(veneer, ALL, &code).map(|()| veneer)
    }

    /// One that the file imports stays where the harness has it.
    fn bind_globals(&mut self, file: &File<'_>, harness: &Harness, original: bool) -> io::Result<()> {
        for (index, (name, address)) in (1..).zip(&harness.globals) {
            if file.slots.iter().any(|slot| slot.imported && slot.name == *name) {
                self.compared.insert(name.clone());
                continue;
            }
            let size = self.guest.offers[&format!("size:{name}")] - 1;
            let writable = |start: &u64| {
                let mut segments = file.segments.iter().filter(|it| it.writable && it.range.contains(start));
                segments.any(|it| size <= it.range.end - start)
            };
            let Some(start) = address.filter(|_| original).or(file.export(name)).filter(writable) else {
                if harness.unreached.contains(name) {
                    continue;
                }
                let how = if original {
                    "give a nameless one's address with __at(0x…)"
                } else {
                    "it must not be static or const"
                };
                return Err(Error::other(format!("it has no writable global {name} of {size} bytes; {how}")));
            };
            let start = self.at(start);
            let word = self.guest.platform.word() as u64;
            self.guest.point(self.guest.offers["places"] + index * word, READ_WRITE, start)?;
            self.globals.push(start..start + size);
        }
        Ok(())
    }

    /// The driver takes from the original whatever that exports, and the same names from the rebuild.
    fn link_driver(&mut self, file: &File<'_>, driver: &File<'_>, harness: &Harness, original: bool) -> io::Result<()> {
        let mut links = Vec::new();
        for slot in driver.slots.iter().filter(|slot| slot.imported && !slot.weak) {
            let export = file.export(&slot.name);
            if !original && export.is_none() && harness.linked.contains(&slot.name) {
                return Err(Error::other(format!("it does not export {}, which the driver uses", slot.name)));
            }
            let export = export.filter(|_| original || harness.linked.contains(&slot.name));
            links.push((slot, export.map(|address| self.settle(file, address)).transpose()?));
        }
        let base = place(&mut self.guest, driver, DRIVER)?;
        for (slot, to) in links {
            let address = base + slot.address;
            match to {
                Some(to) if self.is_code(to) => {
                    self.entries.push((address, to));
                    self.driven.insert(to, slot.name.clone());
                }
                Some(to) => self.guest.point(address, READ_WRITE, to)?,
                None if self.given(address, driver)?.is_some() => continue,
                None => {
                    let (name, known): (_, Vec<_>) = (&slot.name, file.exports.keys().collect());
                    return Err(Error::other(format!(
                        "it does not export {name}, which the driver uses{}",
                        suggestion(name, &known)
                    )));
                }
            }
            self.linked.push(slot.name.clone());
        }
        let drive = self.guest.symbol("drive")?.ok_or_else(|| Error::other("the driver does not define drive()"))?;
        if self.entries.is_empty() {
            return Err(Error::other("the driver calls none of its functions"));
        }
        for segment in driver.segments.iter().filter(|segment| segment.writable) {
            let range = base + segment.range.start..base + segment.range.end;
            self.guest.protect(&range, READ_WRITE)?;
            // Past the loader's tables, which may yet be pointed at an instrumented copy.
            let start =
                driver.tables.iter().chain([&driver.relro]).map(|table| base + table.end).fold(range.start, u64::max);
            (start < range.end).then(|| self.guest.keep(&(start..range.end))).transpose()?;
        }
        self.guest.point(self.guest.offers["places"], READ_WRITE, drive)
    }

    pub(super) fn is_code(&self, address: u64) -> bool {
        self.text.iter().any(|range| range.contains(&address))
    }

    pub(super) fn ends_function(&self, address: u64) -> bool {
        self.functions.range(..address).next_back().is_some_and(|(_, end)| *end == address)
    }

    fn is_writable(&self, address: u64) -> Option<bool> {
        // In an ELF file whose tables are known, a slot outside them is a variable's first value.
        let trusts_slots = self.guest.platform.windows || self.tables.is_empty() || self.relro.contains(&address);
        let loader = (trusts_slots && self.slots.contains_key(&address))
            || self.tables.iter().any(|table| table.contains(&address));
        let (_, writable, _) = self.memory.iter().find(|(range, ..)| range.contains(&address) && !loader)?;
        Some(*writable && !self.relro.contains(&address))
    }

    pub(super) fn is_constant(&self, address: u64) -> bool {
        self.is_writable(address) == Some(false)
    }

    pub(super) fn is_variable(&self, address: u64) -> bool {
        self.is_writable(address) == Some(true)
    }

    /// Whether it is a variable that the check neither sets nor compares.
    pub(super) fn is_undeclared(&self, address: u64) -> bool {
        self.is_variable(address) && !self.globals.iter().any(|global| global.contains(&address))
    }

    /// Up to `length` bytes, as they were when loading ended.
    pub(super) fn read(&self, address: u64, length: usize) -> &[u8] {
        let found = self.memory.iter().find(|(range, ..)| range.contains(&address));
        let rest = found.map_or(&[][..], |(range, _, bytes)| &bytes[(address - range.start) as usize..]);
        &rest[..length.min(rest.len())]
    }

    pub(super) fn number(&self, address: u64, size: usize) -> Option<u64> {
        let bytes = Some(self.read(address, size)).filter(|bytes| bytes.len() == size)?;
        Some(bytes.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte)))
    }

    pub(super) fn pointer(&self, address: u64) -> Option<u64> {
        self.number(address, self.guest.platform.word())
    }

    /// The import that nothing gives, of which this is an address.
    pub(super) fn lacking(&self, address: u64) -> &str {
        self.outside.range(..=address).next_back().map_or("an import", |(_, name)| name)
    }
}

/// Has the system's loader open the file, or else maps it by hand. Gives how far above its own addresses it lies.
fn place(guest: &mut Guest, file: &File<'_>, path: &str) -> io::Result<u64> {
    if let Some(copy) = &file.openable {
        let path =
            format!("{}.{}", sandbox::inside(path).display(), if file.is_c_library() { "apart" } else { "open" });
        // Another guest may have it mapped already.
        if !std::fs::exists(&path)? {
            std::fs::write(&path, copy)?;
        }
        if file.slots.iter().any(|slot| slot.imported && slot.name.starts_with("_Zn")) {
            // Its `delete` must be the guest's, as the file's `new` will be. A file that needs it says so below.
            let _ = guest.open("libstdc++.so.6", Opening::GuestFirst);
        }
        return guest.open(&path, if file.is_c_library() { Opening::Apart } else { Opening::OwnFirst });
    }
    let extent = file.extent();
    let word = guest.platform.word();
    let base = guest.map(extent.start, extent.end - extent.start, 0)?.wrapping_sub(extent.start);
    if base != 0 && file.relocations.is_empty() && extent.start != 0 {
        return Err(Error::other(format!("it must lie at {:#x}, which is taken", extent.start)));
    }
    for segment in &file.segments {
        let mut bytes = segment.data.to_vec();
        for offset in file.relocations.iter().filter_map(|address| address.checked_sub(segment.range.start)) {
            let Some(stored) = bytes.get_mut(offset as usize..).and_then(|rest| rest.get_mut(..word)) else { continue };
            let old = stored.iter().rev().fold(0u64, |number, byte| number << 8 | u64::from(*byte));
            stored.copy_from_slice(&old.wrapping_add(base).to_le_bytes()[..word]);
        }
        let range = segment.range.start.wrapping_add(base)..segment.range.end.wrapping_add(base);
        guest.poke(range.start, ALL, &bytes)?;
        let rights = [[READ, READ_EXECUTE], [READ_WRITE, ALL]];
        guest.protect(&range, rights[usize::from(segment.writable)][usize::from(segment.executable)])?;
    }
    Ok(base)
}
