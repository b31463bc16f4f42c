//! What is read and written through the pointers of one class, and whether that makes an array.

use std::collections::BTreeMap;

use crate::sum::common_divisor;
use crate::tree::Sort;

/// A longer step is taken for arithmetic, and not for an element's size.
pub const LONGEST_STRIDE: u64 = 1 << 12;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Way {
    Load,
    Store,
    /// A compiler joins these where they are neighbours, so their size says little.
    StoreOfNumber,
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
    /// Every step that such a pointer takes is a multiple of this.
    pub step: u64,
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
        let strides = self.strides.iter().copied().filter(|stride| !stride.is_multiple_of(period)).collect();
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
        let is_firm = spot.size() < 16 && (way != Way::StoreOfNumber || spot.size() == 1);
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
        self.step = common_divisor(self.step, other.step);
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
        let mut outline = Outline { spots: Vec::new(), step: self.step };
        for (spot, usage) in &self.spots {
            if usage.is_firm || !is_any_firm && spot.size() > 0 {
                outline.spots.push(Sketch { offset: spot.offset, size: spot.size(), stride: spot.stride() });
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
#[derive(Clone)]
pub struct Outline {
    pub spots: Vec<Sketch>,
    pub step: u64,
}

impl Outline {
    /// The size of an element, if these are the uses of an array.
    pub fn period(&self) -> Option<u64> {
        let period = self.spots.iter().fold(self.step, |period, spot| common_divisor(period, spot.stride));
        let size = self.spots.first().map_or(0, |spot| spot.size);
        let is_uniform = self.spots.iter().all(|spot| spot.size == size);
        if is_uniform && size == 1 && (period <= 1 || period > 64) {
            return Some(1);
        }
        if period == 0 || period > LONGEST_STRIDE {
            return (is_uniform && self.spots.first().is_some_and(|spot| spot.offset < 0)).then_some(size);
        }
        // A number of bytes is added to such a pointer, as a compiler does for a loop.
        if is_uniform && period < size {
            return Some(size);
        }
        let elements = if is_uniform { 2 } else { 1 };
        let starts_early = self.spots.iter().any(|spot| spot.stride > 0 && spot.offset < elements * period.cast_signed());
        let is_orderly = self.disorder(Some(period)) * if self.step > 0 { 2 } else { 4 } <= self.spots.len();
        ((self.step > 0 || starts_early) && is_orderly).then_some(period)
    }

    /// How many of its spots lie across others, or across the end of an element.
    fn disorder(&self, period: Option<u64>) -> usize {
        let mut counts = BTreeMap::<(i64, u64), usize>::new();
        let mut disorder = 0;
        for spot in &self.spots {
            let offset = period.map_or(spot.offset, |period| spot.offset.rem_euclid(period.cast_signed()));
            if period.is_some_and(|period| offset.cast_unsigned() + spot.size > period) {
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

    /// Whether one type can serve both, where such a pointer also takes steps of `step` bytes.
    pub fn agrees(&self, other: &Self, step: u64) -> bool {
        let mut both = Self { spots: [&self.spots[..], &other.spots].concat(), step };
        both.spots.sort_unstable();
        both.spots.dedup();
        both.step = [self.step, other.step].into_iter().fold(step, common_divisor);
        let period = both.period();
        let mut before = 0;
        for side in [self, other] {
            let own = side.period();
            let is_struct = own.is_none() && side.spots.len() > 2;
            let reaches_far = |period: u64| side.spots.iter().any(|spot| spot.offset >= 2 * period.cast_signed());
            let is_only_bytes = own == Some(1) && side.step == 0 && side.spots.iter().all(|spot| spot.stride == 0);
            match period {
                None if own.is_some() && !is_only_bytes && !side.spots.is_empty() || step > 0 => return false,
                Some(period) if is_struct && reaches_far(period) => return false,
                _ => before += side.disorder(own),
            }
        }
        4 * both.disorder(period).saturating_sub(before) <= self.spots.len().min(other.spots.len())
    }
}
