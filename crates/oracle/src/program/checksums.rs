//! Finds the CRC-32 fields of a sample, so that a change to what they cover can be made to pass them.

use std::collections::HashMap;

const POLYNOMIAL: u32 = 0xedb8_8320;
/// In more bytes than this, some range would match some field by chance.
const SEARCHED_BYTES: usize = 64 << 10;
const SHORTEST_RANGE: usize = 2;

/// The four bytes at `end` hold the CRC-32 of `start..end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Checksum {
    start: usize,
    end: usize,
    big_endian: bool,
}

fn times_x(value: u32) -> u32 {
    value >> 1 ^ (POLYNOMIAL * (value & 1))
}

fn feed(register: u32, byte: u8) -> u32 {
    (0..8).fold(register ^ u32::from(byte), |register, _| times_x(register))
}

fn multiply(a: u32, mut b: u32) -> u32 {
    (0..32).rev().fold(0, |product, bit| {
        let term = b * (a >> bit & 1);
        b = times_x(b);
        product ^ term
    })
}

/// A CRC is linear. Carried back to offset 0, the register that starts a range equals the one that its
/// field implies, so one pass with a table finds every range.
pub(super) fn find(bytes: &[u8]) -> Vec<Checksum> {
    let over_x = |value: u32| if value >> 31 == 1 { (value ^ POLYNOMIAL) << 1 | 1 } else { value << 1 };
    let mut register = 0;
    let mut back = 1 << 31;
    let mut starts = HashMap::new();
    let mut found = Vec::new();
    for (end, field) in bytes.array_windows::<4>().enumerate().take(SEARCHED_BYTES) {
        for (big_endian, value) in [(false, u32::from_le_bytes(*field)), (true, u32::from_be_bytes(*field))] {
            let start = starts.get(&multiply(!value ^ register, back)).filter(|_| value != 0 && value != u32::MAX);
            let start = start.copied().filter(|start| start + SHORTEST_RANGE <= end);
            found.extend(start.map(|start| Checksum { start, end, big_endian }));
        }
        starts.insert(multiply(!register, back), end);
        (register, back) = (feed(register, field[0]), (0..8).fold(back, |back, _| over_x(back)));
    }
    found
}

/// `bytes` must be as long as the sample in which `checksums` were found.
pub(super) fn mend(checksums: &[Checksum], bytes: &mut [u8]) {
    for &Checksum { start, end, big_endian } in checksums {
        let mut crc = flate2::Crc::new();
        crc.update(&bytes[start..end]);
        let crc = crc.sum();
        bytes[end..end + 4].copy_from_slice(&if big_endian { crc.to_be_bytes() } else { crc.to_le_bytes() });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_chunk_of_every_png_is_found() {
        assert_eq!(find(b"\0\0\0\0IEND\xae\x42\x60\x82"), [Checksum { start: 4, end: 8, big_endian: true }]);
    }

    #[test]
    fn a_mended_field_is_found_wherever_it_is() {
        let mut rng = fastrand::Rng::with_seed(4);
        for _ in 0..200 {
            let mut bytes: Vec<u8> = (0..rng.usize(20..600)).map(|_| rng.u8(..)).collect();
            let end = rng.usize(8..bytes.len() - 3);
            let planted = Checksum { start: rng.usize(..end - 4), end, big_endian: rng.bool() };
            mend(&[planted], &mut bytes);
            assert!(find(&bytes).contains(&planted));
        }
    }
}
