//! What is known of the value in a register or a stack slot.

/// Ranges are inclusive.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Known {
    Nothing,
    /// The low `bytes` are some number in the range, other than `hole`, modulo their size.
    /// When `bytes` is 4 the upper half is zero, as x86-64 leaves it.
    Int {
        low: i128,
        high: i128,
        bytes: usize,
        hole: Option<i128>,
    },
    /// A float of `bytes`, which is not NaN.
    Float {
        low: f64,
        high: f64,
        bytes: usize,
    },
    /// This far from the stack pointer at the function's start.
    Stack(i64),
}

impl Known {
    pub(super) fn between(low: i128, high: i128, bytes: usize) -> Self {
        let fits = high - low < 1 << (bytes * 8);
        if fits { Self::Int { low, high, bytes, hole: None } } else { Self::any(bytes) }
    }

    /// What is known after a write of `bytes` of which nothing is known.
    pub(super) fn any(bytes: usize) -> Self {
        if bytes == 4 { Self::Int { low: 0, high: u32::MAX.into(), bytes, hole: None } } else { Self::Nothing }
    }

    pub(super) fn exactly(value: u64, bytes: usize) -> Self {
        Self::between(value.into(), value.into(), bytes)
    }

    /// The numbers that the low `size` bytes can be, read as signed or not.
    pub(super) fn view(self, size: usize, signed: bool) -> (i128, i128) {
        let count = 1i128 << (size * 8);
        let least = if signed { -count / 2 } else { 0 };
        match self {
            Self::Int { bytes: 4, .. } if size == 8 => self.view(4, false),
            Self::Int { low, high, bytes, .. } if size <= bytes => {
                let start = (low - least).rem_euclid(count) + least;
                let end = start + (high - low);
                if end < least + count { (start, end) } else { (least, least + count - 1) }
            }
            _ => (least, least + count - 1),
        }
    }

    /// The tighter of the two views, for arithmetic that wraps.
    pub(super) fn span(self, size: usize) -> (i128, i128) {
        let views = [self.view(size, false), self.view(size, true)];
        views[usize::from(views[1].1 - views[1].0 < views[0].1 - views[0].0)]
    }

    /// The low `size` bytes alone.
    pub(super) fn cut(self, size: usize) -> Self {
        match self {
            Self::Int { bytes, .. } | Self::Float { bytes, .. } if bytes == size => self,
            Self::Stack(_) if size == 8 => self,
            _ => {
                let (low, high) = self.span(size);
                Self::between(low, high, size)
            }
        }
    }

    /// Whether the low `size` bytes of both can be the same.
    pub(super) fn may_equal(self, other: Self, size: usize) -> bool {
        let overlap = |signed| {
            let ours = self.view(size, signed);
            let theirs = other.view(size, signed);
            ours.0 <= theirs.1 && theirs.0 <= ours.1
        };
        let (low, high) = other.view(size, false);
        let in_hole =
            matches!(self, Self::Int { hole: Some(hole), bytes, .. } if bytes == size && low == high && hole == low);
        overlap(false) && overlap(true) && !in_hole
    }

    /// Adds that the low `size` bytes are in a range, where that says something of the whole value.
    pub(super) fn narrowed(self, (low, high): (i128, i128), size: usize) -> Self {
        match self {
            Self::Int { bytes, hole, .. } if bytes == size => {
                let is_hole = |end: i128| i128::from(low < high && hole == Some(end.rem_euclid(1 << (size * 8))));
                Self::Int { low: low + is_hole(low), high: high - is_hole(high), bytes, hole }
            }
            Self::Nothing if size == 8 => Self::between(low, high, 8),
            Self::Int { low: old_low, high: old_high, bytes, .. } if bytes > size => {
                let whole = [false, true].into_iter().any(|signed| {
                    let view = self.view(size, signed);
                    view == (old_low, old_high) && view.0 <= low && high <= view.1
                });
                if whole { Self::between(low, high, bytes) } else { self }
            }
            Self::Int { bytes: 4, .. } if size == 8 => Self::between(low, high, 4),
            _ => self,
        }
    }

    /// Adds that the low `size` bytes are not `value`, which is unsigned.
    pub(super) fn without(self, value: i128, size: usize) -> Self {
        let (low, high) = self.span(size);
        let is = |end: i128| end.rem_euclid(1 << (size * 8)) == value;
        match self.narrowed((low + i128::from(is(low)), high - i128::from(is(high))), size) {
            Self::Int { low, high, bytes, .. } if bytes == size => Self::Int { low, high, bytes, hole: Some(value) },
            other => other,
        }
    }

    /// What holds of either. With `widen`, a bound that moves goes all the way, so that loops settle.
    pub(super) fn join(self, other: Self, widen: bool) -> Self {
        match (self, other) {
            _ if self == other => self,
            (Self::Int { bytes: ours, .. }, Self::Int { bytes: theirs, .. })
                if ours == theirs || ours.min(theirs) >= 4 =>
            {
                let size = ours.max(theirs);
                let hull = |signed| {
                    let old = self.view(size, signed);
                    let new = other.view(size, signed);
                    let all = Self::Nothing.view(size, signed);
                    let far = if new.0 >= 0 { 0 } else { all.0 };
                    let low = if new.0 >= old.0 {
                        old.0
                    } else if widen {
                        far
                    } else {
                        new.0
                    };
                    (
                        low,
                        if new.1 <= old.1 {
                            old.1
                        } else if widen {
                            all.1
                        } else {
                            new.1
                        },
                    )
                };
                let hulls = [hull(false), hull(true)];
                let (low, high) = hulls[usize::from(hulls[1].1 - hulls[1].0 < hulls[0].1 - hulls[0].0)];
                Self::between(low, high, size)
            }
            (Self::Float { low, high, bytes }, Self::Float { low: other_low, high: other_high, bytes: theirs })
                if bytes == theirs =>
            {
                Self::Float { low: low.min(other_low), high: high.max(other_high), bytes }
            }
            _ => Self::Nothing,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holds(known: Known, value: u64, size: usize) -> bool {
        let spare = 64 - size * 8;
        let (low, high) = known.view(size, false);
        let (least, most) = known.view(size, true);
        (low..=high).contains(&(value << spare >> spare).into())
            && (least..=most).contains(&((value << spare) as i64 >> spare).into())
    }

    #[test]
    fn no_operation_loses_a_value_that_was_possible() {
        let mut rng = fastrand::Rng::with_seed(4);
        let sample = |rng: &mut fastrand::Rng| {
            let bytes = 1 << rng.usize(..4);
            let low = i128::from(rng.i64(..) >> rng.u32(..64));
            let high = low + i128::from(rng.u64(..) >> rng.u32(..64));
            let value = rng.i128(low..=high) as u64;
            let value = if bytes == 8 { value } else { value & ((1 << (bytes * 8)) - 1) };
            (Known::between(low, high, bytes), if bytes < 4 { value | rng.u64(..) << (bytes * 8) } else { value })
        };
        for _ in 0..200_000 {
            let (known, value) = sample(&mut rng);
            let (other, other_value) = sample(&mut rng);
            let size = 1 << rng.usize(..4);
            let joined = known.join(other, rng.bool());
            let mask = u64::MAX >> (64 - size * 8);
            let exact = i128::from(value & mask);
            let narrowed = known.narrowed((exact, exact), size);
            let without = known.without(i128::from(value.wrapping_add(1 + rng.u64(..2)) & mask), size);
            assert!(holds(known.cut(size), value, size), "{known:?} cut to {size}");
            assert!(known.may_equal(Known::exactly(value & mask, size), size), "{known:?}");
            for size in [1, 2, 4, 8] {
                assert!(holds(joined, value, size) && holds(joined, other_value, size), "{known:?} {other:?}");
                assert!(holds(narrowed, value, size) && holds(without, value, size), "{known:?} {value}");
            }
        }
    }
}
