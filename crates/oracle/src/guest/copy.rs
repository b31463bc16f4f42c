//! An instrumented copy of the code, in the guest's area. The code itself is made unexecutable, so that a jump
//! into it by any pointer is noticed and sent on to the copy.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;

use super::flow::Flow;
use super::image::{AREA_BYTES, Image};
use super::isa::{Compared, Instruction, Operand, Source, Step, Variant};
use super::process::{ALL, READ_WRITE};
use crate::function::scalar::Scalar;

const SITE_BYTES: usize = 40;
const MAX_SITES: usize = 1 << 20;
/// Left free for the detour of a planted fault.
const DETOUR_BYTES: u64 = 4096;
/// The owner of a site that belongs to no instruction.
pub(super) const NOBODY: u64 = 0;
const NONE: Operand = Operand::number(0);
/// What a comparison of strings logs.
const WORDS: Scalar = Scalar::Int { bytes: 8, signed: false };

/// A counter: a condition's address, with 1 where it held and 0 where not, or a jump table's target by index.
pub(super) type WayId = (u64, u32);

/// A place that logs two values.
#[derive(Clone, Copy)]
pub(super) struct Site {
    pub address: u64,
    pub scalar: Scalar,
    /// The values are ANDed and the result is compared with 0.
    pub masked: bool,
}

/// As in `c/probe.c`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Probe {
    Way,
    Compare,
    Read,
    Jump,
    Watch,
    Call,
    Burn,
}

pub(super) struct Traced {
    pub image: Image,
    pub flow: Flow,
    pub ways: Vec<WayId>,
    pub comparisons: Vec<Site>,
    /// For each site, its instruction.
    pub owners: Vec<u64>,
    /// Where each instruction's copy starts, with the bytes there.
    placed: BTreeMap<u64, (u64, Vec<u8>)>,
    /// Arithmetic whose flags decide a condition.
    judged: BTreeSet<u64>,
    sites: HashMap<(u64, Probe, u32), u32>,
    /// Entries of the guest's table that it has not been given yet.
    unsent: Vec<u8>,
    table: u64,
    /// The veneers of `rp_probe` and of `abort`.
    veneer: u64,
    abort: u64,
}

/// Code on its way to `start`, with the jumps that are still to be aimed: offset, target and whether it is a call.
struct Code {
    start: u64,
    bytes: Vec<u8>,
    loose: Vec<(usize, u64, bool)>,
}

impl Code {
    fn at(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }
}

impl Traced {
    pub(super) fn new(mut image: Image) -> io::Result<Self> {
        let ends = || image.text.iter().flat_map(|range| [range.start, range.end]);
        let text = ends().min().unwrap_or(0)..ends().max().unwrap_or(0);
        let table = image.guest.trace(&image.extent, &text, image.area)?;
        image.guest.poke(image.area, READ_WRITE, &[0; 8])?;
        let veneer = image.veneer(image.guest.offers["probe"])?;
        let abort = image.veneer(image.guest.offers["abort"])?;
        image.text.clone().iter().try_for_each(|range| image.guest.protect(range, READ_WRITE))?;
        let (flow, ways, comparisons, placed, judged, sites) = Default::default();
        // Site 0 watches the instruction of a planted fault.
        let owners = vec![NOBODY];
        let unsent = vec![0; SITE_BYTES];
        let mut traced =
            Self { image, flow, ways, comparisons, owners, placed, judged, sites, unsent, table, veneer, abort };
        for (slot, function) in traced.image.entries.clone() {
            let door = traced.enter(function)?;
            traced.image.guest.point(slot, READ_WRITE, door)?;
        }
        Ok(traced)
    }

    /// Gives the way into a function's copy. A driver's way in logs a read of the function, which shows that it was called.
    fn enter(&mut self, function: u64) -> io::Result<u64> {
        if self.image.driven.is_empty() {
            return self.add_root(function).map(|()| self.copy_of(function));
        }
        let site = self.site((NOBODY, Probe::Read, self.owners.len() as u32), [Operand::number(function), NONE], |_| 0);
        self.add_root(function)?;
        let mut code = Code { start: self.image.free, bytes: Vec::new(), loose: Vec::new() };
        self.probe(&mut code, site);
        self.go(&mut code, function, false);
        self.image.free = code.at().next_multiple_of(16);
        self.write(&mut code).map(|()| code.start)
    }

    /// Whether a site logs what its instruction reads, and not where it goes.
    pub(super) fn logs_read(&self, owner: u64, site: usize) -> bool {
        self.sites.get(&(owner, Probe::Read, 0)) == Some(&(site as u32))
    }

    fn copy_of(&self, address: u64) -> u64 {
        self.placed.get(&address).map_or(address, |(copy, _)| *copy)
    }

    /// Copies the code that can be reached from `root`.
    pub(super) fn add_root(&mut self, root: u64) -> io::Result<()> {
        let found = self.flow.explore(&self.image, root);
        let setters = found.iter().filter(|at| self.flow.nodes[at].instruction.condition.is_some());
        self.judged.extend(setters.filter_map(|at| Some(self.flow.flag_setter(*at)?.address)));
        let mut code = Code { start: self.image.free, bytes: Vec::new(), loose: Vec::new() };
        let mut starts = Vec::new();
        for (index, &address) in found.iter().enumerate() {
            starts.push(code.bytes.len());
            self.placed.insert(address, (code.at(), Vec::new()));
            self.emit(&mut code, address, Variant::Same, false, found.get(index + 1).copied()).ok_or_else(|| {
                io::Error::other(format!(
                    "the instruction at {:#x} cannot be copied",
                    address.wrapping_sub(self.image.base)
                ))
            })?;
        }
        let full = code.at() + DETOUR_BYTES > self.image.area + AREA_BYTES || self.owners.len() > MAX_SITES;
        if full || !self.placed.contains_key(&root) {
            return Err(io::Error::other("it reaches too much code to be measured"));
        }
        self.write(&mut code)?;
        let jump = self.image.isa.jump(0, 0, false).len();
        for (address, start) in found.iter().zip(starts) {
            self.placed.entry(*address).and_modify(|(_, bytes)| bytes.extend(code.bytes[start..].iter().take(jump)));
        }
        self.image.free = code.at().next_multiple_of(16);
        let first = self.owners.len() * SITE_BYTES - self.unsent.len();
        self.image.guest.poke(self.table + first as u64, READ_WRITE, &std::mem::take(&mut self.unsent))?;
        self.image.guest.copies(found.iter().map(|address| [*address, self.placed[address].0]))
    }

    fn write(&mut self, code: &mut Code) -> io::Result<()> {
        for &(offset, target, call) in &code.loose {
            let jump = self.image.isa.jump(code.start + offset as u64, self.copy_of(target), call);
            code.bytes[offset..offset + jump.len()].copy_from_slice(&jump);
        }
        self.image.guest.poke(code.start, ALL, &code.bytes)
    }

    /// The site for this purpose, made the first time. `number` gives its place among the ways or comparisons.
    fn site(&mut self, key: (u64, Probe, u32), operands: [Operand; 2], number: impl FnOnce(&mut Self) -> usize) -> u32 {
        if !self.sites.contains_key(&key) {
            let number = number(self);
            self.unsent.extend(entry(key.1, number, operands));
            self.sites.insert(key, self.owners.len() as u32);
            self.owners.push(key.0);
        }
        self.sites[&key]
    }

    fn way(&mut self, address: u64, way: u32, target: u64) -> u32 {
        self.site((address, Probe::Way, way), [Operand::number(target), NONE], |traced| {
            traced.ways.push((address, way));
            traced.ways.len() - 1
        })
    }

    fn logging(&mut self, address: u64, probe: Probe, Compared { left, right, scalar, masked }: Compared) -> u32 {
        self.site((address, probe, 0), [left, right], |traced| {
            traced.comparisons.push(Site { address, scalar, masked });
            traced.comparisons.len() - 1
        })
    }

    fn probe(&self, code: &mut Code, site: u32) {
        code.bytes.extend(self.image.isa.probe(code.at(), self.veneer, site));
    }

    fn go(&self, code: &mut Code, target: u64, call: bool) {
        code.loose.push((code.bytes.len(), target, call));
        code.bytes.extend(self.image.isa.jump(0, 0, call));
    }

    /// `following` is the instruction whose copy comes next.
    fn emit(
        &mut self,
        code: &mut Code,
        address: u64,
        variant: Variant,
        watched: bool,
        following: Option<u64>,
    ) -> Option<()> {
        let isa = self.image.isa;
        let start = code.bytes.len();
        let it = self.flow.nodes.get(&address)?.instruction.clone();
        if let Some(read) = it.read {
            let site = self.site((address, Probe::Read, 0), [read, NONE], |_| 0);
            self.probe(code, site);
        }
        if let Some(compared) = it.compared {
            let site = self.logging(address, Probe::Compare, compared);
            self.probe(code, site);
        }
        if it.condition.is_some() {
            self.count(code, &it, variant);
        }
        match &it.step {
            Step::Next => {
                code.bytes.extend(isa.moved(&self.image, address, variant, code.at())?);
                self.after(code, &it, watched);
            }
            Step::Branch(_) => {}
            Step::Jump(target) => {
                // Other loops burn fuel at their conditions.
                if self.flow.is_endless(address) {
                    let site = self.site((address, Probe::Burn, 0), [NONE, NONE], |_| 0);
                    self.probe(code, site);
                }
                self.go(code, *target, false);
            }
            Step::Call(target) => {
                self.announce(code, address);
                self.go(code, *target, true);
            }
            Step::Indirect { target, call, .. } => self.follow(code, address, *target, *call, &[]),
            Step::Table { target, targets, .. } => self.follow(code, address, *target, false, targets),
            Step::Return(_) => code.bytes.extend(self.image.read(address, it.length as usize)),
            // It stands for a whole function, which panics.
            Step::Stop if self.flow.nodes[&address].import.is_some() => {
                code.bytes.extend(isa.jump(code.at(), self.abort, false));
            }
            Step::Stop => code.bytes.extend(isa.trap()),
        }
        // Room for the jump to a fault's detour.
        while it.changed.is_some() && code.bytes.len() - start < isa.jump(0, 0, false).len() {
            code.bytes.extend(isa.padding());
        }
        let goes_on =
            matches!(it.step, Step::Next | Step::Branch(_) | Step::Call(_) | Step::Indirect { call: true, .. });
        if goes_on && following != Some(it.next()) {
            self.go(code, it.next(), false);
        }
        Some(())
    }

    /// Has a comparison of strings log under its own call, and not under the thunk that all calls share.
    fn announce(&mut self, code: &mut Code, call: u64) {
        let import = self.flow.import_behind(&self.flow.nodes[&call]);
        if import.is_some_and(|name| self.image.guest.offers.contains_key(&format!("logged:{name}"))) {
            let site =
                self.logging(call, Probe::Call, Compared { left: NONE, right: NONE, scalar: WORDS, masked: false });
            self.probe(code, site);
        }
    }

    /// Counts both ways. A branch goes on to its target where the condition held; all else goes on here.
    fn count(&mut self, code: &mut Code, it: &Instruction, variant: Variant) {
        let isa = self.image.isa;
        let [passed, held] = [0, 1].map(|way| self.way(it.address, way, 0));
        let probe = isa.probe(0, 0, 0).len();
        let jump = isa.jump(0, 0, false).len();
        let target = if let Step::Branch(target) = it.step { Some(target) } else { None };
        code.bytes.extend(isa.skip_if(&self.image, it.address, variant, probe + jump));
        self.probe(code, passed);
        let over = jump + probe + target.map_or(0, |_| jump);
        code.bytes.extend(isa.jump(code.at(), code.at() + over as u64, false));
        self.probe(code, held);
        if let Some(target) = target {
            self.go(code, target, false);
        }
    }

    fn after(&mut self, code: &mut Code, it: &Instruction, watched: bool) {
        let judged = it.result.filter(|it| it.source == Source::Value && it.size > 0);
        if let Some(left) = judged.filter(|_| it.compared.is_none() && self.judged.contains(&it.address) && !watched) {
            let scalar = Scalar::Int { bytes: left.size, signed: true };
            let site = self.logging(it.address, Probe::Compare, Compared { left, right: NONE, scalar, masked: false });
            self.probe(code, site);
        }
        if watched {
            self.probe(code, 0);
        }
    }

    /// A table's ways are the sites just after its jump's.
    fn follow(&mut self, code: &mut Code, address: u64, target: Operand, call: bool, targets: &[u64]) {
        let isa = self.image.isa;
        let cell = self.image.area;
        let right = Operand { base: isa.follow(0, cell, target, call).1, ..Operand::number(targets.len() as u64) };
        // What is called may be a comparison of strings, which logs under this site.
        let site = self.logging(address, Probe::Jump, Compared { left: target, right, scalar: WORDS, masked: false });
        for (way, target) in (0..).zip(targets) {
            self.way(address, way, *target);
        }
        self.probe(code, site);
        code.bytes.extend(isa.follow(code.at(), cell, target, call).0);
    }

    /// Sends the instruction's copy through a detour, where it is the variant and its result is watched.
    pub(super) fn divert(&mut self, address: u64, variant: Variant) -> io::Result<bool> {
        let (Some(node), Some(&(copy, _))) = (self.flow.nodes.get(&address), self.placed.get(&address)) else {
            return Ok(false);
        };
        // A comparison shows in the decisions. A push of another constant acts differently whenever it runs.
        let acts = Operand::number((variant == Variant::Immediate && node.instruction.compared.is_none()).into());
        let watched = node.instruction.result.unwrap_or(acts);
        let mut code = Code { start: self.image.free, bytes: Vec::new(), loose: Vec::new() };
        if self.emit(&mut code, address, variant, true, None).is_none() {
            return Ok(false);
        }
        self.write(&mut code)?;
        self.image.guest.poke(self.table, READ_WRITE, &entry(Probe::Watch, 0, [watched, NONE]))?;
        self.image.guest.poke(copy, ALL, &self.image.isa.jump(copy, code.start, false)).map(|()| true)
    }

    pub(super) fn restore(&mut self, address: u64) -> io::Result<()> {
        self.placed.get(&address).map_or(Ok(()), |(copy, bytes)| self.image.guest.poke(*copy, ALL, bytes))
    }
}

fn entry(probe: Probe, number: usize, operands: [Operand; 2]) -> Vec<u8> {
    let head = [probe as u32, number as u32].into_iter().flat_map(u32::to_le_bytes);
    head.chain(operands.into_iter().flat_map(Operand::bytes)).collect()
}
