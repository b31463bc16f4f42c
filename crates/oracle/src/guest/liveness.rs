//! Follows which bits of the registers something later reads, and so finds the instructions whose work nothing does.

use std::collections::{BTreeMap, BTreeSet};

const MAX_INSTRUCTIONS: usize = 30_000;

/// A set of registers, by their numbers.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Live {
    /// The bits of each general register.
    bits: [u64; 32],
    /// A bit for each vector register.
    vectors: u32,
    flags: u32,
}

impl Live {
    pub(super) const ALL: Live = Live { bits: [u64::MAX; 32], vectors: u32::MAX, flags: u32::MAX };
    pub(super) const VECTORS: Live = Live { bits: [0; 32], vectors: u32::MAX, flags: 0 };

    pub(super) fn general(number: usize, bits: u64) -> Live {
        let mut live = Live::default();
        live.bits[number] = bits;
        live
    }

    pub(super) fn vector(number: usize) -> Live {
        Live { vectors: 1 << number, ..Live::default() }
    }

    pub(super) fn flags(flags: u32) -> Live {
        Live { flags, ..Live::default() }
    }

    /// These general registers, whole, and these vector registers.
    pub(super) fn of(generals: &[usize], vectors: std::ops::Range<usize>) -> Live {
        let generals = generals.iter().map(|number| Live::general(*number, u64::MAX));
        generals.chain(vectors.map(Live::vector)).fold(Live::default(), Live::or)
    }

    fn with(self, other: Live, combine: impl Fn(u64, u64) -> u64) -> Live {
        Live {
            bits: std::array::from_fn(|number| combine(self.bits[number], other.bits[number])),
            vectors: combine(self.vectors.into(), other.vectors.into()) as u32,
            flags: combine(self.flags.into(), other.flags.into()) as u32,
        }
    }

    pub(super) fn or(self, other: Live) -> Live {
        self.with(other, |one, other| one | other)
    }

    fn without(self, other: Live) -> Live {
        self.with(other, |one, other| one & !other)
    }

    pub(super) fn meets(self, other: Live) -> bool {
        self.with(other, |one, other| one & other) != Live::default()
    }
}

/// To the left, from one general register into another.
#[derive(Clone, Copy)]
pub(super) struct Shift {
    pub from: usize,
    pub to: usize,
    pub count: u32,
}

/// What an instruction does with the registers.
#[derive(Clone, Copy, Default)]
pub(super) struct Effect {
    pub length: usize,
    pub read: Live,
    /// What it may change, and of that, what keeps nothing of its old value.
    pub written: Live,
    pub replaced: Live,
    /// Whether it does nothing but that.
    pub only_computes: bool,
    pub shift: Option<Shift>,
    /// Whether it sets a register to zero.
    pub clears: bool,
    /// Whether compilers use it on a register that holds nothing.
    pub reads_idly: bool,
    /// Whether the next instruction need not find the registers as this says.
    pub is_last: bool,
}

impl Effect {
    fn is_dead(&self, after: Live) -> bool {
        self.only_computes && self.written != Live::default() && !self.written.meets(after)
    }

    fn before(&self, after: Live) -> Live {
        let mut read = self.read;
        // A shift needs only the bits that end up where something reads them.
        if let Some(Shift { from, to, count }) = self.shift
            && after.flags & self.written.flags == 0
        {
            read.bits[from] &= after.bits[to] >> count;
        }
        after.without(self.replaced).or(read)
    }
}

/// What an instruction does with the registers, where the instruction itself does not tell all.
pub(super) enum Role {
    Computes,
    Returns,
    Jumps,
    /// It may read anything.
    Unknown,
    /// It goes to a stub, which reads no argument from the registers that are `spare`.
    Calls {
        stub: String,
        spare: Box<Live>,
    },
}

pub(super) struct Place {
    pub effect: Effect,
    pub successors: Vec<u64>,
    pub role: Role,
}

/// One function's instructions, or none if there are too many.
pub(super) struct Body(pub BTreeMap<u64, Place>);

impl Body {
    pub(super) fn of(entry: u64, place: impl Fn(u64) -> Option<Place>) -> Self {
        let mut places = BTreeMap::new();
        let mut pending = vec![entry];
        while let Some(address) = pending.pop() {
            if !places.contains_key(&address)
                && let Some(place) = place(address)
            {
                pending.extend(&place.successors);
                places.insert(address, place);
            }
        }
        if places.len() > MAX_INSTRUCTIONS {
            places.clear();
        }
        Self(places)
    }

    /// The dead instructions, where the caller reads `at_return` and the stub `strict` reads only what it declares.
    pub(super) fn dead(&self, at_return: Live, strict: Option<&str>) -> BTreeSet<u64> {
        let mut live: BTreeMap<u64, Live> = BTreeMap::new();
        loop {
            let mut dead = BTreeSet::new();
            let mut is_settled = true;
            for (address, Place { effect, successors, role }) in self.0.iter().rev() {
                let after =
                    successors.iter().filter_map(|next| live.get(next).copied()).fold(Live::default(), Live::or);
                let now = match role {
                    Role::Computes if effect.is_dead(after) => {
                        dead.insert(*address);
                        after
                    }
                    Role::Computes => effect.before(after),
                    Role::Returns => at_return,
                    Role::Jumps => after,
                    Role::Calls { stub, spare } if strict == Some(stub) => Live::ALL.without(**spare).or(effect.read),
                    Role::Calls { .. } | Role::Unknown => Live::ALL,
                };
                let known = live.entry(*address).or_default();
                is_settled &= known.or(now) == *known;
                *known = known.or(now);
            }
            if is_settled {
                return dead;
            }
        }
    }
}
