//! The numbers and texts that a side's code holds, for the search to try as inputs.

use std::collections::BTreeSet;

use super::Runner;
use crate::function::wire::Constants;

/// A table of names is taken to end after this many words that point to no text.
const TABLE_GAP: usize = 8;
const TABLE_WORDS: usize = 2048;
const LONGEST_TEXT: usize = 128;

/// A compiler divides by a constant by multiplying with its reciprocal. These are the least
/// divisors that have this one, whose leading bit may have been left out.
fn divisors(multiplier: u64) -> Vec<u64> {
    let short = u32::try_from(multiplier).is_ok() || i32::try_from(multiplier as i64).is_ok();
    let (bits, low) = if short { (32, u128::from(multiplier as u32)) } else { (64, u128::from(multiplier)) };
    let of = move |whole: u128| {
        let pairs = (bits..2 * bits).map(move |shift| ((1u128 << shift).div_ceil(whole), 1u128 << shift));
        pairs
            .filter(move |(divisor, power)| *divisor > 2 && power.div_ceil(*divisor) == whole)
            .take(2)
            .map(|(divisor, _)| divisor as u64)
    };
    [low, low + (1 << bits)].into_iter().filter(|_| low > 1 << 20).flat_map(of).collect()
}

fn with_divisors(number: u64) -> impl Iterator<Item = u64> {
    divisors(number).into_iter().chain([number])
}

/// The text with which these bytes begin, if it is long enough to be worth trying as an input.
fn text_in(bytes: &[u8]) -> Option<Vec<u8>> {
    Some(std::ffi::CStr::from_bytes_until_nul(bytes).ok()?.to_bytes().to_vec()).filter(|text| text.len() > 1)
}

/// The texts that a table at `start` points to, as a table of names and values does.
fn table_texts(start: u64, word: usize, pointed_to: impl Fn(u64) -> Option<Vec<u8>>) -> Vec<Vec<u8>> {
    let is_name = |text: &Vec<u8>| text.iter().all(|byte| (b' '..=b'~').contains(byte));
    let mut texts = Vec::new();
    let mut gap = 0;
    for at in (start..=u64::MAX).step_by(word).take(TABLE_WORDS) {
        match pointed_to(at).filter(is_name) {
            Some(text) => {
                texts.push(text);
                gap = 0;
            }
            None if gap == TABLE_GAP => break,
            None => gap += 1,
        }
    }
    texts
}

pub(super) fn constants(Runner { traced, start, original, .. }: &Runner) -> Constants {
    let image = &traced.image;
    let mut ints = BTreeSet::new();
    let mut floats = BTreeSet::new();
    let mut texts = BTreeSet::new();
    let text_at = |at: u64| if image.is_constant(at) { text_in(image.read(at, LONGEST_TEXT)) } else { None };
    // On 32 bits, any offset from a register is taken for one from the offset table, and may lead to any bytes.
    let is_sure = start.platform.word() == 8;
    for instruction in traced.flow.nodes.values().map(|node| &node.instruction) {
        ints.extend(instruction.numbers.iter().copied().flat_map(with_divisors));
        match instruction.refers.filter(|(at, _)| image.is_constant(*at)) {
            Some((at, Some(scalar))) => {
                let places = (at..).step_by(scalar.size()).take(instruction.elements);
                let numbers = places.filter_map(|at| image.number(at, scalar.size()));
                if scalar.is_float() {
                    floats.extend(numbers.map(|bits| scalar.float(bits).to_bits()));
                } else {
                    ints.extend(numbers.flat_map(with_divisors));
                }
            }
            Some((at, None)) => texts.extend(text_at(at).filter(|text| is_sure || text.is_ascii())),
            None => {}
        }
        let named = instruction.refers.map(|(at, _)| at);
        for start in
            named.into_iter().chain(named.and_then(|at| image.pointer(at))).chain(instruction.numbers.iter().copied())
        {
            texts.extend(table_texts(start, image.guest.platform.word(), |at| text_at(image.pointer(at)?)));
        }
    }
    Constants {
        texts: texts.into_iter().collect(),
        ints: ints.into_iter().collect(),
        floats: floats.into_iter().map(f64::from_bits).collect(),
        linked: image.linked.clone(),
        rounds_on_x87: (!original || start.harness.leaves_x87_open)
            && traced.flow.nodes.values().any(|node| node.instruction.rounds_on_x87),
        widens_integers: traced.flow.nodes.values().any(|node| node.instruction.widens_integer),
    }
}
