//! Bytes at scattered addresses. A value has the byte at its lowest address as its least significant.

use std::ops::Range;

use rustc_hash::FxHashMap;

#[derive(Clone, Default)]
pub struct Bytes {
    /// By address divided by eight: the bytes, and 0xff in place of each that is there.
    words: FxHashMap<u64, (u64, u64)>,
}

/// The words that an access touches: each one's number, the bits before the access in it, and the bits of the access before it.
#[inline]
fn words(address: u64, size: u8) -> impl Iterator<Item = (u64, u32, u32)> {
    let skipped = (address % 8) as u32;
    (0..(skipped + u32::from(size)).div_ceil(8)).map(move |index| match index {
        0 => (address / 8, skipped * 8, 0),
        _ => (address / 8 + u64::from(index), 0, (index * 8 - skipped) * 8),
    })
}

impl Bytes {
    /// The value, and 0xff in place of each of its bytes that is there.
    #[inline]
    pub fn read(&self, address: u64, size: u8) -> (u128, u128) {
        let mut value = 0;
        let mut present = 0;
        for (number, within, before) in words(address, size) {
            if let Some((bytes, there)) = self.words.get(&number) {
                value |= u128::from(bytes >> within) << before;
                present |= u128::from(there >> within) << before;
            }
        }
        let wanted = crate::code::op::mask(u32::from(size) * 8);
        (value & present & wanted, present & wanted)
    }

    #[inline]
    pub fn write(&mut self, address: u64, size: u8, value: u128) {
        let wanted = crate::code::op::mask(u32::from(size) * 8);
        for (number, within, before) in words(address, size) {
            let (bytes, there) = self.words.entry(number).or_default();
            let changed = ((wanted >> before) as u64) << within;
            *bytes = *bytes & !changed | ((value >> before) as u64) << within & changed;
            *there |= changed;
        }
    }

    /// Puts the bytes of `newer` over these.
    pub fn add(&mut self, newer: &Self) {
        for (number, (new, changed)) in &newer.words {
            let (bytes, there) = self.words.entry(*number).or_default();
            *bytes = *bytes & !changed | new & changed;
            *there |= changed;
        }
    }

    /// Takes out the bytes in `range`, and gives them.
    pub fn take(&mut self, range: &Range<u64>) -> Self {
        let mut taken = Self::default();
        self.words.retain(|number, (bytes, there)| {
            let inside = (0..8).filter(|byte| range.contains(&(number * 8 + byte)));
            let inside = inside.fold(0, |all, byte| all | 0xff_u64 << (byte * 8)) & *there;
            if inside != 0 {
                taken.words.insert(*number, (*bytes, inside));
            }
            *there &= !inside;
            *there != 0
        });
        taken
    }

    /// The address of each aligned run of eight bytes that holds some.
    pub fn places(&self) -> impl Iterator<Item = u64> {
        self.words.keys().map(|number| number * 8)
    }

    pub fn clear(&mut self) {
        self.words.clear();
    }
}
