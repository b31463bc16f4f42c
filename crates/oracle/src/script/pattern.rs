//! The shape of a regular expression, from which text that it matches can be made.

use fastrand::Rng;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Pattern {
    /// One character from these inclusive ranges; or with `true`, from outside them.
    Class(Vec<(u32, u32)>, bool),
    All(Vec<Pattern>),
    Any(Vec<Pattern>),
    Repeat(Box<Pattern>, u64, Option<u64>),
}

const LONGEST: usize = 2000;
/// What `\s` matches and `trim` takes off.
pub(super) const SPACES: [(u32, u32); 10] = [
    (9, 13),
    (0x20, 0x20),
    (0xa0, 0xa0),
    (0x1680, 0x1680),
    (0x2000, 0x200a),
    (0x2028, 0x2029),
    (0x202f, 0x202f),
    (0x205f, 0x205f),
    (0x3000, 0x3000),
    (0xfeff, 0xfeff),
];

impl Pattern {
    /// Assertions and back references are passed over, so it may be a near miss, which serves as well.
    pub(super) fn sample(&self, rng: &mut Rng, text: &mut Vec<u16>) {
        match self {
            _ if text.len() > LONGEST => {}
            Self::Class(ranges, negated) => {
                let (low, high) = rng.choice(ranges).copied().unwrap_or((0x20, 0x7e));
                let mut pick = || match (negated, rng.u32(..8)) {
                    (false, 0) => low,
                    (false, 1) => high,
                    (false, _) => rng.u32(low..=high.max(low)),
                    (true, 0) => low.saturating_sub(1),
                    (true, 1) => high + 1,
                    (true, _) => rng.u32(0x20..0x7f),
                };
                let inside = |code: &u32| ranges.iter().any(|(low, high)| (low..=high).contains(&code));
                let code = (0..8).map(|_| pick()).find(|code| inside(code) != *negated).unwrap_or(0x3b1);
                match char::from_u32(code) {
                    Some(character) => text.extend(character.encode_utf16(&mut [0; 2]).iter()),
                    None => text.push(code as u16),
                }
            }
            Self::All(parts) => {
                for part in parts.iter() {
                    part.sample(rng, text);
                }
            }
            Self::Any(choices) => {
                if let Some(choice) = rng.choice(choices) {
                    choice.sample(rng, text);
                }
            }
            Self::Repeat(part, least, most) => {
                let more = [0, 0, 0, 1, 1, 1, 2, 2, 3, 5, 20][rng.usize(..11)];
                let count = if rng.u32(..8) == 0 { most.unwrap_or(*least) } else { least.saturating_add(more) };
                // Now and then once too often.
                let count = count.min(most.unwrap_or(u64::MAX)).saturating_add(u64::from(rng.u32(..24) == 0));
                for _ in 0..count.min(LONGEST as u64) {
                    part.sample(rng, text);
                }
            }
        }
    }

    /// Those of all its classes.
    pub(super) fn ranges(&self) -> Vec<(u32, u32)> {
        match self {
            Self::Class(ranges, _) => ranges.clone(),
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::ranges).collect(),
            Self::Repeat(part, ..) => part.ranges(),
        }
    }

    /// Every text that it matches, if those are few and in ASCII.
    pub(super) fn language(&self) -> Option<Vec<String>> {
        const MOST: usize = 500;
        let join = |heads: Vec<String>, tails: &[String]| {
            (heads.len() * tails.len() <= MOST)
                .then(|| heads.iter().flat_map(|head| tails.iter().map(move |tail| format!("{head}{tail}"))).collect())
        };
        match self {
            Self::Class(ranges, false) if !ranges.is_empty() && ranges.iter().all(|(_, high)| *high < 0x80) => Some(
                ranges
                    .iter()
                    .flat_map(|(low, high)| *low..=*high)
                    .filter_map(char::from_u32)
                    .map(String::from)
                    .collect(),
            ),
            Self::All(parts) => {
                parts.iter().try_fold(vec![String::new()], |heads, part| join(heads, &part.language()?))
            }
            Self::Any(choices) if !choices.is_empty() => {
                Some(choices.iter().map(Self::language).collect::<Option<Vec<_>>>()?.concat())
            }
            Self::Repeat(part, least, Some(most @ ..=4)) => {
                let times = |count| Self::All(vec![(**part).clone(); count as usize]);
                Self::Any((*least..=*most).map(times).collect()).language()
            }
            _ => None,
        }
    }
}
