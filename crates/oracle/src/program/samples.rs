//! Real files as inputs, and the small changes to them that stand a chance of getting past a header.

use super::checksums::{self, Checksum};
use crate::function::values::Values;

pub(super) struct Samples<'a> {
    pub files: &'a [Vec<u8>],
    checksums: Vec<Option<Vec<Checksum>>>,
}

impl<'a> Samples<'a> {
    pub(super) fn new(files: &'a [Vec<u8>]) -> Self {
        Self { files, checksums: vec![None; files.len()] }
    }

    /// A sample with a change or two. Short ones are chosen more often: they run sooner, and more of them is structure.
    pub(super) fn varied(&mut self, values: &mut Values) -> Vec<u8> {
        let [one, other] = [0; 2].map(|_| values.rng.usize(..self.files.len()));
        let index = if self.files[one].len() <= self.files[other].len() { one } else { other };
        let mut bytes = self.files[index].clone();
        for _ in 0..[1, 1, 1, 2][values.rng.usize(..4)] {
            tweak(values, &mut bytes, &self.files[other]);
        }
        if bytes.len() == self.files[index].len() && !values.chance(4) {
            checksums::mend(
                self.checksums[index].get_or_insert_with(|| checksums::find(&self.files[index])),
                &mut bytes,
            );
        }
        bytes
    }
}

/// One change. Most keep the length, so that sizes and offsets stay true.
pub(super) fn tweak(values: &mut Values, bytes: &mut Vec<u8>, other: &[u8]) {
    let Some(last) = bytes.len().checked_sub(1) else { return bytes.push(values.byte()) };
    let reach = [7, 15, 63][values.rng.usize(..3)];
    let near = values.rng.usize(..=last.min(reach));
    let at = [near, near, last - near, values.rng.usize(..=last), values.rng.usize(..=last)][values.rng.usize(..5)];
    let end = (at + (1 << values.rng.u32(..4))).min(bytes.len());
    match values.rng.u32(..20) {
        0..=4 => bytes[at] ^= 1 << values.rng.u32(..8),
        5..=7 => bytes[at] = bytes[at].wrapping_add([1, 255, 2, 254][values.rng.usize(..4)]),
        8 | 9 if bytes[at].is_ascii_digit() => bytes[at] = values.rng.digit(10) as u8,
        8..=11 => bytes[at] = values.byte(),
        12 => bytes[at..end].fill([0, 0xff][values.rng.usize(..2)]),
        13 => {
            let from = values.rng.usize(..=bytes.len() - (end - at));
            bytes.copy_within(from..from + end - at, at);
        }
        14 => bytes.truncate(at),
        15 => bytes.extend(other),
        16 => bytes.extend(&other[..other.len().min(near + 1)]),
        17 => {
            for _ in 0..=near {
                bytes.push(values.byte());
            }
        }
        18 => drop(bytes.drain(at..end)),
        _ => bytes.insert(at, values.byte()),
    }
}
