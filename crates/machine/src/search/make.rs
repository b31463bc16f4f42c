//! Makes up values. Nothing says which words are pointers, so that is learned from which of them get followed.

use fastrand::Rng;
use rustc_hash::FxHashMap;

use crate::code::float::Float;
use crate::code::op::{Kind, Op, mask, signed};
use crate::run::plan::Plan;
use crate::run::side::ORIGINAL;
use crate::run::state::{Case, Cell, Maker, Place, State};
use crate::world::World;

const FLOATS: [f64; 16] =
    [0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 1.5, 2.5, -2.5, 0.1, 100.25, 3e9, -1e19, 1e-310, f64::INFINITY, f64::NAN];

/// What most of one state's numbers are like.
#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Small,
    Mixed,
    Wild,
    /// So many cells are not zero, and the rest are: a long list, or a long string.
    Long(usize),
}

/// How often a pointer was made for one reader, and how often it was then followed.
#[derive(Clone, Copy, Default)]
struct Uses {
    made: u32,
    followed: u32,
}

pub struct Values {
    pub rng: Rng,
    pub style: Style,
    /// The constants of both sides' code, and the addresses among them.
    numbers: Vec<u64>,
    addresses: Vec<u64>,
    float_registers: Vec<u32>,
    has_floats: bool,
    word: u8,
    uses: FxHashMap<u64, Uses>,
}

impl Values {
    pub fn new(world: &World, plan: &Plan, seed: u64) -> Self {
        let convention = &world.instructions.convention;
        let mut values = Self {
            rng: Rng::with_seed(seed),
            style: Style::Mixed,
            numbers: vec![0],
            addresses: Vec::new(),
            float_registers: convention.floats.iter().chain(&convention.float_results).map(|it| it.at).collect(),
            has_floats: false,
            word: convention.word,
            uses: FxHashMap::default(),
        };
        let pure = plan.calls[ORIGINAL].keys().filter(|callee| world.is_function(**callee) && world.is_pure(**callee));
        for address in plan.bodies.iter().flatten().chain(pure) {
            for op in &world.body(*address).ops {
                let Op::Compute { kind, b, a, .. } = *op else { continue };
                values.has_floats |= matches!(kind, Kind::Float(_));
                match b
                    .number()
                    .filter(|_| kind.compares() || matches!(kind, Kind::Subtract | Kind::And))
                    .or(a.number())
                {
                    Some(number) if world.original.memory.region(number).is_some() => values.addresses.push(number),
                    Some(number) if !world.is_rebuilds(number) || world.memory(number).region(number).is_none() => {
                        values.numbers.push(signed(number.into(), a.bits()) as u64);
                    }
                    _ => {}
                }
            }
        }
        values.addresses.retain(|address| !world.original.memory.is_code(*address) || world.is_function(*address));
        values.numbers.sort_unstable();
        values.numbers.dedup();
        values
    }

    /// The constants that could be bytes of text, the greatest first.
    pub fn bytes(&self) -> std::vec::IntoIter<u8> {
        let bytes = self.numbers.iter().rev().filter_map(|number| u8::try_from(*number).ok());
        bytes.filter(|byte| (1..0xff).contains(byte)).collect::<Vec<_>>().into_iter()
    }

    pub fn choose_style(&mut self) {
        self.style =
            [Style::Small, Style::Small, Style::Mixed, Style::Mixed, Style::Mixed, Style::Wild][self.rng.usize(..6)];
    }

    pub fn learn(&mut self, world: &World, case: &Case, reached: &FxHashMap<u64, (u64, u64)>) {
        for cell in &case.cells {
            if let Some(object) = world.layout.object_of(cell.value) {
                let uses = self.uses.entry(cell.reader).or_default();
                uses.made = uses.made.saturating_add(1);
                uses.followed = uses.followed.saturating_add(reached.contains_key(&object).into());
            }
        }
    }

    fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    pub fn integer(&mut self, size: u8) -> u128 {
        let bits = u32::from(size.min(8)) * 8;
        let plain = match self.style {
            Style::Small => 80,
            Style::Mixed | Style::Long(_) => 45,
            Style::Wild => 15,
        };
        let known = self.numbers[self.rng.usize(..self.numbers.len())];
        let value = match self.rng.u8(..16) {
            _ if size == 1 && self.chance(40) => self.rng.u64(..),
            _ if self.chance(plain) => [0, 0, 0, 1, 1, 2, 3, 4, 5, 8][self.rng.usize(..10)],
            0..=3 => known,
            4 => known.wrapping_add(1),
            5 => known.wrapping_sub(1),
            6..=8 => self.rng.u64(..40),
            9 => u64::MAX,
            _ if self.style == Style::Small => self.rng.u64(..16),
            10 => self.rng.u64(..300),
            11 => self.rng.u64(1..20).wrapping_neg(),
            12 => (1_u64 << self.rng.u32(..bits)).wrapping_sub(self.rng.u64(..2)),
            13 => self.rng.u64(..) >> self.rng.u32(..64),
            _ => self.rng.u64(..),
        };
        u128::from(value) & mask(bits)
    }

    fn float(&mut self, size: u8) -> u128 {
        let known = self.numbers[self.rng.usize(..self.numbers.len())].cast_signed() as f64;
        let value = match self.rng.u8(..6) {
            0 | 1 => FLOATS[self.rng.usize(..FLOATS.len())],
            2 => known,
            3 => f64::from(self.rng.i32(-40..40)) / 4.0,
            _ => (self.rng.f64() - 0.5) * 2_f64.powi(self.rng.i32(-8..40)),
        };
        Kind::Float(Float::Resize).apply(
            value.to_bits().into(),
            0,
            64,
            if size == 4 || size == 10 { u32::from(size) * 8 } else { 64 },
        )
    }
}

impl Maker for Values {
    fn make(&mut self, cell: &Cell, earlier: Option<u128>, state: &State<'_>) -> u128 {
        let size = cell.place.size();
        if let Some(earlier) = earlier
            && self.chance(70)
        {
            return earlier;
        }
        let is_float = match cell.place {
            Place::Failure => return self.chance(15).into(),
            Place::Unread => return if self.chance(50) { 0 } else { self.rng.u8(..).into() },
            Place::Register(slot) => self.float_registers.contains(&slot.at),
            Place::Memory { .. } => false,
        };
        let uses = self.uses.get(&cell.reader).copied().unwrap_or_default();
        let is_pointer = size == self.word && uses.followed > 0 && uses.followed >= uses.made / 64;
        if let Style::Long(length) = self.style {
            return match state.cells.len() < length {
                true if is_pointer => state.new_object().into(),
                true => self.integer(size).max(1),
                false => 0,
            };
        }
        if is_float || self.has_floats && size >= 4 && !is_pointer && self.chance(30) {
            // A register may hold either size.
            let size = if is_float && size == 8 && self.chance(25) { 4 } else { size };
            return self.float(size);
        }
        if size == self.word && !self.addresses.is_empty() && self.chance(2) {
            return self.addresses[self.rng.usize(..self.addresses.len())].into();
        }
        let pointers = match uses.made {
            _ if is_pointer => 94,
            0..12 => 65,
            _ => 25,
        };
        match size == self.word {
            true if self.chance(pointers) => state.new_object().into(),
            true if is_pointer && self.chance(70) => 0,
            _ => self.integer(size),
        }
    }
}
