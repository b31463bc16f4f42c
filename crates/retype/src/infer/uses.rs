//! What is read and written through the pointers of one class, and whether that makes an array.

use std::collections::{BTreeMap, BTreeSet};

use crate::sum::common_divisor;
use crate::tree::Sort;

/// A longer step is taken for arithmetic, and not for an element's size.
pub const LONGEST_STRIDE: u64 = 1 << 12;

/// Two classes may disagree in one field for so many that they share.
const SHARED_FOR_A_CLASH: usize = 12;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Way {
    Load,
    Store,
    /// A store that may be of several fields, so its size says little.
    Joined,
}

/// A place, and what is used there. Where only its address is taken, the sort is [`Sort::Other`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Spot {
    pub offset: i64,
    /// What its indexes are multiplied by, the longest first.
    pub strides: Vec<u64>,
    pub sort: Sort,
}

#[derive(Clone, Default)]
pub struct Usage {
    /// Of the values.
    pub nodes: Vec<usize>,
    pub is_stored: bool,
    /// Its size can be trusted.
    pub is_firm: bool,
}

#[derive(Clone, Default)]
pub struct Uses {
    pub spots: BTreeMap<Spot, Usage>,
    /// The steps that such a pointer takes, or what they are multiples of.
    pub steps: BTreeSet<u64>,
}

impl Spot {
    pub fn new(offset: i64, factors: impl IntoIterator<Item = i64>, sort: Sort) -> Self {
        let mut strides: Vec<_> = factors.into_iter().map(i64::unsigned_abs).filter(|stride| *stride > 0).collect();
        strides.sort_unstable_by(|a, b| b.cmp(a));
        strides.dedup();
        Self { offset, strides, sort }
    }

    pub fn size(&self) -> u64 {
        self.sort.size().into()
    }

    pub fn end(&self) -> i64 {
        self.offset.saturating_add(self.sort.size().into())
    }

    pub fn stride(&self) -> u64 {
        self.strides.first().copied().unwrap_or(0)
    }

    /// Its place within one element of an array that starts at `start`.
    pub fn folded(&self, start: i64, period: u64) -> Self {
        // An index that is counted in bytes is a multiple of the element's size too, as a rule.
        let is_inner = |stride: &u64| !stride.is_multiple_of(period) && (*stride > 1 || self.strides.len() > 1);
        let strides = self.strides.iter().copied().filter(is_inner).collect();
        Self { offset: self.offset.wrapping_sub(start).rem_euclid(period.cast_signed()), strides, sort: self.sort }
    }
}

impl Usage {
    pub fn absorb(&mut self, other: &Self) {
        self.nodes.extend(&other.nodes);
        self.is_stored |= other.is_stored;
        self.is_firm |= other.is_firm;
    }
}

impl Uses {
    pub fn add(&mut self, spot: Spot, node: usize, way: Way) {
        let is_firm = spot.size() < 16 && way != Way::Joined;
        let usage = Usage { nodes: vec![node], is_stored: way != Way::Load, is_firm };
        self.spots.entry(spot).or_default().absorb(&usage);
    }

    pub fn mark(&mut self, offset: i64) {
        self.spots.entry(Spot::new(offset, [], Sort::Other)).or_default();
    }

    pub fn absorb(&mut self, other: &Self) {
        for (spot, usage) in &other.spots {
            self.spots.entry(spot.clone()).or_default().absorb(usage);
        }
        self.steps.extend(&other.steps);
    }

    pub fn folded(&self, period: u64) -> Self {
        let mut folded = Self::default();
        for (spot, usage) in &self.spots {
            folded.spots.entry(spot.folded(0, period)).or_default().absorb(usage);
        }
        folded
    }

    pub fn outline(&self) -> Outline {
        let is_any_firm = self.spots.values().any(|usage| usage.is_firm);
        let mut outline = Outline { steps: self.steps.clone(), ..Outline::default() };
        for (spot, usage) in &self.spots {
            if usage.is_firm || !is_any_firm && spot.size() > 0 {
                outline.spots.push(Sketch { offset: spot.offset, size: spot.size(), stride: spot.stride() });
                if usage.is_stored {
                    outline.stored.insert((spot.offset, spot.size()));
                }
            }
        }
        outline
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sketch {
    pub offset: i64,
    pub size: u64,
    stride: u64,
}

/// The uses whose size can be trusted, without their values.
#[derive(Clone, Default)]
pub struct Outline {
    pub spots: Vec<Sketch>,
    /// The offsets and sizes of those that are written.
    stored: BTreeSet<(i64, u64)>,
    steps: BTreeSet<u64>,
}

impl Outline {
    /// The size of an element, if these are the uses of an array.
    pub fn period(&self) -> Option<u64> {
        let strides = self.spots.iter().map(|spot| spot.stride).filter(|stride| *stride > 0);
        let steps: Vec<_> = strides.chain(self.steps.iter().copied()).collect::<BTreeSet<_>>().into_iter().collect();
        // The shortest steps may be within an element, or be counted in bytes.
        let mut divisors =
            (0..steps.len().max(1)).map(|skipped| steps[skipped..].iter().copied().fold(0, common_divisor));
        divisors.find_map(|period| self.period_from(period))
    }

    /// `period` is what its steps are multiples of.
    fn period_from(&self, period: u64) -> Option<u64> {
        let size = self.spots.first().map_or(0, |spot| spot.size);
        let is_uniform = self.spots.iter().all(|spot| spot.size == size);
        if is_uniform && size == 1 && (period <= 1 || period > 64) {
            // Two flags some way into a struct are no array.
            let is_first = self.spots.iter().any(|spot| spot.offset <= 1);
            return (period > 0 || is_first).then_some(1);
        }
        if period == 0 || period > LONGEST_STRIDE {
            return (is_uniform && self.spots.first().is_some_and(|spot| spot.offset < 0)).then_some(size);
        }
        // A number of bytes is added to such a pointer, as a compiler does for a loop.
        if is_uniform && period < size {
            return Some(size);
        }
        let elements = if is_uniform { 2 } else { 1 };
        let starts_early =
            self.spots.iter().any(|spot| spot.stride > 0 && spot.offset < elements * period.cast_signed());
        let is_orderly = 4 * self.disorder(period) <= self.spots.len();
        ((!self.steps.is_empty() || starts_early) && is_orderly).then_some(period)
    }

    /// How many of its spots lie across others, or across the end of an element.
    fn disorder(&self, period: u64) -> usize {
        let mut counts = BTreeMap::<(i64, u64), usize>::new();
        let mut disorder = 0;
        for spot in &self.spots {
            let offset = spot.offset.rem_euclid(period.cast_signed());
            if offset.cast_unsigned() + spot.size > period {
                disorder += 1;
            } else {
                *counts.entry((offset, spot.size)).or_default() += 1;
            }
        }
        let mut last: Option<(i64, usize)> = None;
        for ((offset, size), count) in counts {
            let end = offset.saturating_add_unsigned(size);
            match last {
                Some((last_end, last_count)) if offset < last_end => {
                    disorder += count.min(last_count);
                    if count > last_count {
                        last = Some((end, count));
                    }
                }
                _ => last = Some((end, count)),
            }
        }
        disorder
    }

    /// Whether these can be the uses of a pointer to numbers of `size` bytes, where `missed` of them are of none.
    pub fn suits_number(&self, size: u64, missed: usize) -> bool {
        let is_struct = self.period().is_none() && self.spots.iter().any(|spot| spot.offset > 2 * size.cast_signed());
        !is_struct
            && self.steps.iter().all(|step| *step == 1 || step.is_multiple_of(size))
            && 4 * missed < self.spots.len().max(1)
    }

    /// Whether one type can serve both, where such a pointer also takes steps of `step` bytes.
    pub fn agrees(&self, other: &Self, step: u64) -> bool {
        let mut both = Self { spots: [&self.spots[..], &other.spots].concat(), ..Self::default() };
        both.spots.sort_unstable();
        both.spots.dedup();
        both.steps = self.steps.iter().chain(&other.steps).copied().chain((step > 0).then_some(step)).collect();
        let period = both.period();
        for side in [self, other] {
            let own = side.period();
            let is_struct = own.is_none() && side.spots.len() > 2;
            let reaches_far = |period: u64| side.spots.iter().any(|spot| spot.offset >= 2 * period.cast_signed());
            let is_only_bytes =
                own == Some(1) && side.steps.is_empty() && side.spots.iter().all(|spot| spot.stride == 0);
            let is_lost = own.is_some() && !is_only_bytes && !side.spots.is_empty() || step > 0;
            if period.map_or(is_lost, |period| is_struct && reaches_far(period) || side.overhangs(period, own)) {
                return false;
            }
        }
        let [ours, theirs] = [self, other].map(|side| side.slots(period));
        let shared = ours.keys().filter(|slot| theirs.contains_key(slot)).count();
        clashes(&ours, &theirs) + clashes(&theirs, &ours) <= shared / SHARED_FOR_A_CLASH
    }

    /// Whether elements of `period` bytes are too short for it, though its own elements were not.
    fn overhangs(&self, period: u64, own: Option<u64>) -> bool {
        let is_over =
            |spot: &&Sketch| spot.offset.rem_euclid(period.cast_signed()).cast_unsigned() + spot.size > period;
        own != Some(period) && 2 * self.spots.iter().filter(is_over).count() > self.spots.len()
    }

    fn slots(&self, period: Option<u64>) -> Slots {
        let mut slots = Slots::new();
        for spot in &self.spots {
            let offset = period.map_or(spot.offset, |period| spot.offset.rem_euclid(period.cast_signed()));
            *slots.entry((offset, spot.size)).or_default() |= self.stored.contains(&(spot.offset, spot.size));
        }
        slots
    }
}

/// Each offset and size, and whether it is written.
type Slots = BTreeMap<(i64, u64), bool>;

/// How many of `ours` they lack, and have something wider across. One that is only read may be a part of that.
fn clashes(ours: &Slots, theirs: &Slots) -> usize {
    let mut clashes = 0;
    for (&(offset, size), is_stored) in ours.iter().filter(|(slot, _)| !theirs.contains_key(slot)) {
        let near = theirs.range((offset.saturating_sub(7), 0)..=(offset, u64::MAX));
        let mut across = near.filter(|((start, own), _)| *own > size && start.saturating_add_unsigned(*own) > offset);
        let is_part = |start: i64| !is_stored && (start == offset || size == 1);
        clashes += usize::from(across.any(|((start, _), _)| !is_part(*start)));
    }
    clashes
}
