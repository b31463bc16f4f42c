//! Searching a process: for a value or bytes, again among earlier hits, and for chains of pointers.

use std::collections::{BTreeSet, VecDeque};

use miette::{Result, miette};
use target::{Address, Pattern};

use super::process::{Process, Region};
use crate::Cancel;
use crate::form::Form;

const PIECE_BYTES: usize = 1 << 20;
/// Pieces overlap by this much, so no pattern may be longer.
const LONGEST_PATTERN: usize = 4096;
const MOST_HITS: usize = 1_000_000;
const MOST_POINTERS: usize = 50_000_000;
/// A field is this close to the start of its object.
pub(super) const LARGEST_OFFSET: u64 = 0x1000;
pub(super) const MOST_CHAINS: usize = 1000;
const MOST_STEPS: usize = 1_000_000;

/// An address, and the number that was there.
pub(super) type Hit = (u64, u64);

enum Wanted {
    Bytes(Pattern, usize),
    Between(f64, f64),
    Exactly(u64),
    Changed(bool),
    Moved(std::cmp::Ordering),
}

pub(super) struct Scan<'a> {
    process: &'a Process,
    form: Form,
    width: usize,
    wanted: Wanted,
}

impl<'a> Scan<'a> {
    pub fn new(process: &'a Process, form: Form, value: &str) -> Result<Scan<'a>> {
        let processor = process.processor;
        let width = form.width(process.processor);
        let bad = || {
            let help =
                "give a number that fits, or LOW..HIGH; with `within`, also changed, unchanged, increased or decreased";
            miette!(code = "bad_input", help = help, "{value:.80?} is not a value of that form")
        };
        let pattern =
            |mut patterns: Vec<Pattern>, place: usize| Wanted::Bytes(patterns.swap_remove(place), 2 * value.len());
        let real = |text: &str| text.trim().parse::<f64>().map_err(|_| bad());
        let wanted = match (form, value.trim()) {
            _ if value.len() > LONGEST_PATTERN / 2 => {
                return Err(miette!(code = "too_large", "a value may have 2,048 bytes"));
            }
            (Form::Bytes, _) => pattern(Pattern::bytes(value)?, 0),
            (Form::String, _) => pattern(Pattern::text(value, processor)?, 0),
            (Form::Utf16, _) => pattern(Pattern::text(value, processor)?, 1),
            (_, "changed") => Wanted::Changed(true),
            (_, "unchanged") => Wanted::Changed(false),
            (_, "increased") => Wanted::Moved(std::cmp::Ordering::Greater),
            (_, "decreased") => Wanted::Moved(std::cmp::Ordering::Less),
            (_, text) if let Some((low, high)) = text.split_once("..") => Wanted::Between(real(low)?, real(high)?),
            (Form::F32, text) => Wanted::Exactly((real(text)? as f32).to_bits().into()),
            (Form::F64, text) => Wanted::Exactly(real(text)?.to_bits()),
            (_, text) => {
                let number = text.parse::<i128>().ok().or(text.parse::<Address>().ok().map(|address| address.0.into()));
                let size = 1_i128 << (8 * width);
                Wanted::Exactly(
                    number.filter(|number| (-size / 2..size).contains(number)).ok_or_else(bad)?.rem_euclid(size) as u64,
                )
            }
        };
        Ok(Scan { process, form, width, wanted })
    }

    fn real(&self, bits: u64) -> f64 {
        match self.form {
            Form::F32 => f32::from_bits(bits as u32).into(),
            Form::F64 => f64::from_bits(bits),
            _ => self.form.value(self.width, &[bits]).as_f64().unwrap_or(bits as f64),
        }
    }

    fn accepts(&self, old: u64, new: u64) -> bool {
        match self.wanted {
            Wanted::Exactly(bits) => new == bits,
            Wanted::Between(low, high) => (low..=high).contains(&self.real(new)),
            Wanted::Changed(changed) => (old != new) == changed,
            Wanted::Moved(way) => self.real(new).partial_cmp(&self.real(old)) == Some(way),
            Wanted::Bytes(..) => false,
        }
    }

    /// Numbers are sought where they could change: aligned, in writable memory. Bytes and text are sought everywhere.
    pub fn first(&self, cancel: &Cancel) -> Result<Vec<Hit>> {
        if matches!(self.wanted, Wanted::Changed(_) | Wanted::Moved(_)) {
            let help = "scan for a value or a range first, and give that scan's evidence id as `within`";
            return Err(miette!(code = "bad_input", help = help, "there is no earlier scan to compare with"));
        }
        let mut hits = Vec::new();
        let is_bytes = matches!(self.wanted, Wanted::Bytes(..));
        sweep(
            self.process,
            |region| is_bytes || is_writable(region),
            cancel,
            |start, bytes| {
                if let Wanted::Bytes(pattern, _) = &self.wanted {
                    hits.extend(
                        pattern
                            .places(bytes)
                            .take_while(|place| *place < PIECE_BYTES)
                            .map(|place| (start + place as u64, 0)),
                    );
                } else {
                    hits.extend(numbers(start, bytes, self.width).filter(|(_, bits)| self.accepts(0, *bits)));
                }
                let help = "wait until it has a rarer value, or give a wider form";
                if hits.len() > MOST_HITS {
                    Err(miette!(code = "too_large", help = help, "that is in over a million places"))
                } else {
                    Ok(())
                }
            },
        )?;
        Ok(hits)
    }

    pub fn narrow(&self, earlier: impl Iterator<Item = Hit>) -> Vec<Hit> {
        let again = |(address, old): Hit| match &self.wanted {
            Wanted::Bytes(pattern, most) => {
                let bytes = self.process.read(Address(address), *most).ok()?;
                (pattern.places(&bytes).next() == Some(0)).then_some((address, 0))
            }
            _ => self
                .process
                .number(Address(address), self.width)
                .filter(|new| self.accepts(old, *new))
                .map(|new| (address, new)),
        };
        earlier.filter_map(again).collect()
    }
}

fn is_writable(region: &Region) -> bool {
    region.permissions.contains('w')
}

/// The aligned numbers of one piece. Every processor that `Process` knows is little-endian.
fn numbers(start: u64, bytes: &[u8], width: usize) -> impl Iterator<Item = Hit> {
    let number = move |(place, unit): (usize, &[u8])| {
        (start + (place * width) as u64, unit.iter().rev().fold(0, |bits, byte| bits << 8 | u64::from(*byte)))
    };
    bytes[..bytes.len().min(PIECE_BYTES)].chunks_exact(width).enumerate().map(number)
}

fn sweep(
    process: &Process,
    wanted: impl Fn(&Region) -> bool,
    cancel: &Cancel,
    mut visit: impl FnMut(u64, &[u8]) -> Result<()>,
) -> Result<()> {
    for region in process.regions.iter().filter(|region| region.is_plain() && wanted(region)) {
        for start in (region.start.0..region.end.0).step_by(PIECE_BYTES) {
            cancel.check()?;
            // The process runs on, and may have unmapped it since.
            let Ok(bytes) =
                process.read(Address(start), (PIECE_BYTES + LONGEST_PATTERN).min((region.end.0 - start) as usize))
            else {
                break;
            };
            visit(start, &bytes)?;
        }
    }
    Ok(())
}

/// Chains from a module's data to `goal`, shortest first, and whether the search was cut short.
pub(super) fn chains(process: &Process, goal: Address, depth: usize, cancel: &Cancel) -> Result<(Vec<String>, bool)> {
    let mut pointers = Vec::new();
    sweep(process, is_writable, cancel, |start, bytes| {
        let leads = |(_, to): &Hit| *to != 0 && process.region(Address(*to)).is_some_and(is_writable);
        pointers.extend(numbers(start, bytes, process.processor.word().into()).filter(leads).map(|(at, to)| (to, at)));
        if pointers.len() > MOST_POINTERS {
            Err(miette!(code = "too_large", "the process has over 50 million pointers"))
        } else {
            Ok(())
        }
    })?;
    pointers.sort_unstable();
    let mut found = Vec::new();
    let mut seen = BTreeSet::new();
    let mut open = VecDeque::from([(goal.0, String::new(), 0)]);
    while let Some((address, rest, steps)) = open.pop_front().filter(|(.., steps)| *steps < depth) {
        let near = pointers[..pointers.partition_point(|(to, _)| *to <= address)].iter().rev();
        for (to, at) in near.take_while(|(to, _)| address - to <= LARGEST_OFFSET) {
            if found.len() == MOST_CHAINS || seen.len() == MOST_STEPS {
                return Ok((found, true));
            }
            let rest = format!(" -> {:#x}{rest}", address - to);
            match process.label(Address(*at)) {
                Some(root) => found.push(root + &rest),
                None => open.extend(seen.insert(*at).then_some((*at, rest, steps + 1))),
            }
        }
    }
    Ok((found, false))
}
