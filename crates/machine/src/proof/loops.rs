//! Induction. Where both sides come round to a place again, their state there is replaced by any state that keeps a
//! relation, and each way round must keep it too.
//!
//! The relation says which values have moved equally far from where they started. It begins as "none has moved", and
//! is weakened each time that the solver finds a way round that breaks it.

use std::collections::BTreeSet;

use super::path::Path;
use crate::code::op::Slot;
use crate::run::side::mix;
use crate::terms::{Term, Terms};
use crate::world::World;

/// Some bytes of one side's registers or frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Location {
    side: usize,
    is_frame: bool,
    at: u64,
    size: u8,
}

/// The class of what has not moved.
const UNMOVED: usize = 0;

#[derive(Default)]
pub struct Relation {
    /// Each location that some way round writes, with its class. A 64-bit word is there whole, and by its halves.
    classes: Vec<(Location, usize)>,
    last_class: usize,
    /// The locations in which a way round may leave an address in the frame.
    framed: BTreeSet<Location>,
    pub renews_memory: bool,
    pub forgets_frame: bool,
    /// Some way here does not pass through here first, so nothing is known of how it came.
    pub forgets_guard: bool,
}

impl Location {
    fn read(self, terms: &mut Terms, paths: &[Path; 2]) -> Term {
        let path = &paths[self.side];
        if self.is_frame { &path.frame } else { &path.registers }.read(terms, self.at, self.size)
    }

    fn write(self, terms: &mut Terms, paths: &mut [Path; 2], value: Term) {
        let path = &mut paths[self.side];
        if self.is_frame { &mut path.frame } else { &mut path.registers }.write(terms, self.at, value);
    }
}

impl Relation {
    /// Any state that the relation allows, given the one that first came here. `number` names this place.
    pub fn generalise(&self, terms: &mut Terms, first: &[Path; 2], number: u64) -> [Path; 2] {
        // A variable that may be an address in the frame must not be one that was used as any other.
        let number = mix(number, self.framed.len() as u64);
        let mut paths = first.clone();
        if self.forgets_frame {
            for path in paths.iter_mut() {
                path.frame = super::pieces::Pieces::new(mix(number, 0xf0));
            }
        }
        for is_wide in [false, true] {
            for (location, class) in self.classes.iter().filter(|(location, _)| (location.size == 8) == is_wide) {
                let start = location.read(terms, first);
                let leader = self
                    .classes
                    .iter()
                    .find(|(other, its)| its == class && other.size == location.size)
                    .map_or(*location, |(it, _)| *it);
                let value = if *class == UNMOVED {
                    start
                } else if leader != *location {
                    let [leader_now, leader_start] = [&paths, first].map(|paths| leader.read(terms, paths));
                    let apart = terms.subtract(start, leader_start);
                    terms.add(leader_now, apart)
                } else if is_wide {
                    location.read(terms, &paths)
                } else {
                    terms.variable(mix(mix(number, *class as u64), location.size.into()), u32::from(location.size) * 8)
                };
                let is_frame_address = terms.has_frame_address(start) || self.framed.contains(location);
                if is_frame_address && *class != UNMOVED && terms.value(value).is_none() {
                    terms.mark_as_frame_address(value);
                }
                location.write(terms, &mut paths, value);
            }
        }
        if self.renews_memory {
            let memory = terms.variable(mix(number, 0xf1), 0);
            for path in paths.iter_mut() {
                path.memory = memory;
            }
        }
        paths
    }

    /// Takes in the locations that a way round has changed. True if there are new ones.
    pub fn take_in(&mut self, world: &World, terms: &Terms, assumed: &[Path; 2], arrived: &[Path; 2]) -> bool {
        let mut found = BTreeSet::new();
        for side in 0..2 {
            let changed_registers = assumed[side].registers.changes(&arrived[side].registers, terms);
            let changed_frame = assumed[side].frame.changes(&arrived[side].frame, terms);
            for (is_frame, changes) in [(false, changed_registers), (true, changed_frame)] {
                for byte in changes.into_iter().flatten() {
                    let slot = Slot { at: byte as u32, size: 1 };
                    let is_flag = !is_frame && world.instructions.registers.is_scratch(slot);
                    if is_frame && self.forgets_frame || !is_frame && !may_be_read(world, &arrived[side], slot) {
                        continue;
                    }
                    let sizes: &[u8] = if is_flag {
                        &[1]
                    } else if world.instructions.convention.word == 8 {
                        &[4, 8]
                    } else {
                        &[4]
                    };
                    found.extend(sizes.iter().map(|size| Location {
                        side,
                        is_frame,
                        at: byte / u64::from(*size) * u64::from(*size),
                        size: *size,
                    }));
                }
            }
        }
        let before = self.classes.len();
        found.retain(|location| self.classes.iter().all(|(known, _)| known != location));
        self.classes.extend(found.into_iter().map(|location| (location, UNMOVED)));
        self.classes.len() > before
    }

    /// How far each location has moved.
    pub fn moves(&self, terms: &mut Terms, first: &[Path; 2], arrived: &[Path; 2]) -> Vec<Term> {
        let moved = |(location, _): &(Location, usize)| {
            let [now, start] = [arrived, first].map(|paths| location.read(terms, paths));
            terms.subtract(now, start)
        };
        self.classes.iter().map(moved).collect()
    }

    /// Notes where a way round leaves an address in the frame. True if that is news.
    pub fn note_frame_addresses(&mut self, terms: &mut Terms, arrived: &[Path; 2]) -> bool {
        let before = self.framed.len();
        for (location, _) in &self.classes {
            let value = location.read(terms, arrived);
            if terms.has_frame_address(value) {
                self.framed.insert(*location);
            }
        }
        self.framed.len() > before
    }

    /// Whether these moves break the relation.
    pub fn broken(&self, terms: &mut Terms, moves: &[Term]) -> Term {
        let mut broken = Terms::FALSE;
        for ((location, class), moved) in self.classes.iter().zip(moves) {
            let leader = self.classes.iter().position(|(other, its)| its == class && other.size == location.size);
            let expected = match leader {
                Some(leader) if *class != UNMOVED => moves[leader],
                _ => terms.constant(0, terms.bits(*moved)),
            };
            let differs = terms.differ(*moved, expected);
            broken = terms.or(broken, differs);
        }
        broken
    }

    /// Parts the locations of each class by how far they moved. `None` stands for no move. True if any were parted.
    pub fn part<T: PartialEq + Copy>(&mut self, moves: &[Option<T>]) -> bool {
        let mut parts: Vec<(usize, u8, Option<T>, usize)> = Vec::new();
        let before = self.last_class;
        for ((location, class), moved) in self.classes.iter_mut().zip(moves) {
            let is_alike = |(old, size, ..): &&(usize, u8, Option<T>, usize)| old == class && *size == location.size;
            let new = match parts.iter().filter(is_alike).find(|(_, _, known, _)| known == moved) {
                Some((.., new)) => *new,
                None if *class == UNMOVED && moved.is_none() => UNMOVED,
                None if *class != UNMOVED && !parts.iter().any(|part| is_alike(&part)) => *class,
                None => {
                    self.last_class += 1;
                    self.last_class
                }
            };
            parts.push((*class, location.size, *moved, new));
            *class = new;
        }
        self.last_class > before
    }
}

/// Whether a register's value can matter from here on.
fn may_be_read(world: &World, path: &Path, byte: Slot) -> bool {
    let is_result = world.instructions.convention.results.iter().any(|result| result.overlaps(byte));
    let is_scratch = world.instructions.registers.is_scratch(byte);
    match &path.calls[..] {
        [only] => is_result || only.body.live.holds(only.index, byte),
        [.., last] => !is_scratch || last.body.live.holds(last.index, byte),
        [] => is_result,
    }
}
