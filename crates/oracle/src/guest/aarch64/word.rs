//! The fields of an AArch64 instruction.

use crate::function::scalar::Scalar;
use crate::guest::image::Image;
use crate::guest::isa::{Compared, Extend, NO_REGISTER, Operand, Source, Variant};

pub(super) const NAMES: [&str; 14] =
    ["eq", "ne", "hs", "lo", "mi", "pl", "vs", "vc", "hi", "ls", "ge", "lt", "gt", "le"];

#[derive(Clone, Copy)]
pub(crate) struct Word(pub u32);

impl Word {
    pub(in crate::guest) fn at(image: &Image, address: u64) -> Self {
        Self(image.number(address, 4).unwrap_or(0) as u32)
    }

    pub(crate) fn is(self, mask: u32, pattern: u32) -> bool {
        self.0 & mask == pattern
    }

    pub(crate) fn bits(self, low: u32, count: u32) -> u32 {
        self.0 >> low & ((1 << count) - 1)
    }

    pub(crate) fn signed(self, low: u32, count: u32) -> i64 {
        i64::from(self.bits(low, count)) << (64 - count) >> (64 - count)
    }

    pub(crate) fn with(self, low: u32, count: u32, value: u32) -> Self {
        let mask = ((1 << count) - 1) << low;
        Self(self.0 & !mask | value << low & mask)
    }

    pub(crate) fn size(self) -> u8 {
        4 << self.bits(31, 1)
    }

    /// The register in a field, where 31 is zero.
    pub(in crate::guest) fn register(self, low: u32) -> Operand {
        let number = self.bits(low, 5) as u8;
        Operand::register(Source::Value, if number == 31 { NO_REGISTER } else { number }, self.size())
    }

    fn name(self, low: u32) -> String {
        let width = if self.size() == 8 { 'x' } else { 'w' };
        let number = self.bits(low, 5);
        if number == 31 { format!("{width}zr") } else { format!("{width}{number}") }
    }

    /// Where the condition of a branch, a selection or a conditional comparison is.
    pub(crate) fn condition_field(self) -> Option<u32> {
        let selects =
            self.is(0x1fe0_0800, 0x1a80_0000) || self.is(0x3fe0_0410, 0x3a40_0000) || self.is(0xff20_0400, 0x1e20_0400);
        let field = if self.is(0xff00_0010, 0x5400_0000) { Some(0) } else { selects.then_some(12) };
        field.filter(|field| self.bits(*field, 4) < 14)
    }

    pub(in crate::guest) fn varied(self, variant: Variant) -> Self {
        match (variant, self.condition_field()) {
            (Variant::Swapped, None) => Self(self.0 ^ 1 << 24),
            (Variant::Swapped, Some(field)) => Self(self.0 ^ 1 << field),
            (Variant::OffByOne, Some(field)) => self.with(field, 4, off_by_one(self.bits(field, 4)).unwrap_or(0)),
            (Variant::Immediate, _) => self.changed().unwrap_or(self),
            _ => self,
        }
    }

    /// The address that `adr` or `adrp` gives.
    pub(crate) fn address(self, at: u64) -> Option<u64> {
        let offset = self.signed(5, 19) << 2 | i64::from(self.bits(29, 2));
        let (from, offset) = if self.bits(31, 1) == 1 { (at & !0xfff, offset << 12) } else { (at, offset) };
        self.is(0x1f00_0000, 0x1000_0000).then(|| from.wrapping_add_signed(offset))
    }

    pub(crate) fn mask(self) -> Option<u64> {
        let length = (self.bits(22, 1) << 6 | !self.bits(10, 6) & 0x3f).checked_ilog2().filter(|length| *length > 0)?;
        let width = 1u32 << length;
        let levels = (1u32 << length) - 1;
        let ones = Some(self.bits(10, 6) & levels).filter(|ones| *ones != levels)? + 1;
        let turn = self.bits(16, 6) & levels;
        let run = (1u128 << ones) - 1;
        let element = ((run >> turn | run << (width - turn)) & ((1 << width) - 1)) as u64;
        Some((0..u32::from(self.size()) * 8).step_by(width as usize).fold(0, |mask, shift| mask | element << shift))
    }

    pub(crate) fn arithmetic_immediate(self) -> Option<u64> {
        self.is(0x1f80_0000, 0x1100_0000).then(|| u64::from(self.bits(10, 12)) << (12 * self.bits(22, 1)))
    }

    pub(crate) fn float_immediate(self) -> Option<f64> {
        let value = f64::from(16 + self.bits(13, 4)) / 16.0 * 2f64.powi((self.bits(17, 3) ^ 4) as i32 - 3);
        self.is(0xffa0_1fe0, 0x1e20_1000).then(|| if self.bits(20, 1) == 1 { -value } else { value })
    }

    /// With its constant changed by the least amount. Stack frames are left alone.
    pub(crate) fn changed(self) -> Option<Self> {
        let framed = [31, 29].contains(&self.bits(5, 5)) || self.bits(0, 5) == 31 && self.bits(29, 1) == 0;
        let bumped = |low, count| {
            let value = self.bits(low, count);
            self.with(low, count, if value + 1 == 1 << count { value - 1 } else { value + 1 })
        };
        let lowered = |low| self.with(low, 6, self.bits(low, 6).checked_sub(1).unwrap_or(1));
        match () {
            () if self.arithmetic_immediate().is_some() => (!framed).then(|| bumped(10, 12)),
            () if self.is(0x1f80_0000, 0x1280_0000) => Some(bumped(5, 16)),
            () if self.is(0x3fe0_0c10, 0x3a40_0800) => Some(bumped(16, 5)),
            () if self.float_immediate().is_some() => Some(Self(self.0 ^ 1 << 13)),
            // A mask loses its highest bit; one of a single bit moves.
            () if self.is(0x1f80_0000, 0x1200_0000) => [lowered(10), lowered(16)]
                .into_iter()
                .find(|it| {
                    it.mask()
                        .zip(self.mask())
                        .is_some_and(|(new, old)| new != old && new.count_ones() <= old.count_ones())
                })
                .filter(|_| self.bits(0, 5) != 31 || self.bits(29, 2) == 3),
            // A shift or a bit field, but not a plain extension; or the shift of a second operand.
            () if self.is(0x1f80_0000, 0x1300_0000) => (self.bits(16, 6) != 0).then(|| lowered(16)),
            () if self.is(0x1f20_0000, 0x0b00_0000)
                || self.is(0x1f00_0000, 0x0a00_0000)
                || self.is(0x7f80_0000, 0x1380_0000) =>
            {
                (self.bits(10, 6) != 0).then(|| lowered(10))
            }
            () => None,
        }
    }

    /// The address of a load.
    pub(in crate::guest) fn load(self) -> Option<Operand> {
        let vector = self.bits(26, 1);
        let scale = self.bits(30, 2) + 4 * (vector & self.bits(23, 1));
        let base = Operand::register(Source::Memory, self.bits(5, 5) as u8, 1 << scale.min(3));
        let loads = if vector == 1 {
            self.bits(22, 1) == 1
        } else {
            self.bits(22, 2) != 0 && !self.is(0xc0c0_0000, 0xc080_0000)
        };
        let offset = match () {
            () if self.is(0x3a40_0000, 0x2840_0000) && self.bits(23, 2) == 1 => 0,
            () if self.is(0x3a40_0000, 0x2840_0000) => {
                self.signed(15, 7) << (2 + if vector == 1 { self.bits(30, 2) } else { self.bits(31, 1) })
            }
            () if self.is(0xbe40_0000, 0x0c40_0000) => 0,
            () if !loads => return None,
            () if self.is(0x3b00_0000, 0x3900_0000) => i64::from(self.bits(10, 12)) << scale,
            () if self.is(0x3b20_0000, 0x3800_0000) => self.signed(12, 9) * i64::from(self.bits(10, 2) != 1),
            () if self.is(0x3b20_0c00, 0x3820_0800) => {
                let index = self.register(16).base;
                let shift = (scale * self.bits(12, 1)) as u8;
                return Some(Operand { index, shift, extend: extension(self.bits(13, 3)), ..base });
            }
            () => return None,
        };
        Some(Operand { offset: offset as u64, ..base })
    }

    pub(in crate::guest) fn compared(self) -> Option<Compared> {
        let left = self.register(5);
        let int = Scalar::Int { bytes: self.size(), signed: true };
        let with = |right, masked| Some(Compared { left, right, scalar: int, masked });
        let second = |shift: u32, extend| Operand {
            index: self.register(16).base,
            shift: shift as u8,
            extend,
            ..Operand::number(0)
        };
        let unshifted = self.bits(22, 2) == 0;
        match () {
            () if self.is(0x7f80_0000, 0x7100_0000) => with(Operand::number(self.arithmetic_immediate()?), false),
            () if self.is(0x7f80_0000, 0x3100_0000) => {
                with(Operand::number(self.arithmetic_immediate()?.wrapping_neg()), false)
            }
            () if self.is(0x7f20_0000, 0x6b00_0000) && unshifted => {
                with(second(self.bits(10, 6), Extend::Whole), false)
            }
            () if self.is(0x7fe0_4000, 0x6b20_4000) => {
                with(second(self.bits(10, 3), extension(self.bits(13, 3))), false)
            }
            () if self.is(0x7f80_0000, 0x7200_0000) => with(Operand::number(self.mask()?), true),
            () if self.is(0x7f20_0000, 0x6a00_0000) && unshifted => with(second(self.bits(10, 6), Extend::Whole), true),
            () if self.is(0x7fe0_0c10, 0x7a40_0800) => with(Operand::number(self.bits(16, 5).into()), false),
            () if self.is(0x7fe0_0c10, 0x7a40_0000) => with(self.register(16), false),
            () if self.is(0x7e00_0000, 0x3400_0000) => {
                Some(Compared { left: self.register(0), ..with(Operand::number(0), false)? })
            }
            () if self.is(0x7e00_0000, 0x3600_0000) => {
                Some(Compared { left: self.register(0), ..with(Operand::number(1 << self.tested_bit()), true)? })
            }
            () if self.is(0xffa0_fc07, 0x1e20_2000) || self.is(0xffa0_0c00, 0x1e20_0400) => {
                let vector = |low| Operand::register(Source::Vector, self.bits(low, 5) as u8, 8);
                let right = if self.is(0xfc08, 0x2008) { Operand::number(0) } else { vector(16) };
                let scalar = if self.bits(22, 1) == 1 { Scalar::F64 } else { Scalar::F32 };
                Some(Compared { left: vector(5), right, scalar, masked: false })
            }
            () => None,
        }
    }

    fn tested_bit(self) -> u32 {
        self.bits(31, 1) << 5 | self.bits(19, 5)
    }

    pub(crate) fn sets_flags(self) -> bool {
        let arithmetic =
            self.is(0x3f80_0000, 0x3100_0000) || self.is(0x3f00_0000, 0x2b00_0000) || self.is(0x3f00_0000, 0x3a00_0000);
        let float = self.is(0xff20_fc07, 0x1e20_2000) || self.is(0xff20_0c00, 0x1e20_0400);
        arithmetic || float || self.is(0x7f80_0000, 0x7200_0000) || self.is(0x7f00_0000, 0x6a00_0000)
    }

    /// Whether it computes into the general register in its lowest field.
    pub(crate) fn computes(self) -> bool {
        (self.is(0x1c00_0000, 0x1000_0000) || self.is(0x0e00_0000, 0x0a00_0000)) && !self.is(0x3fe0_0000, 0x3a40_0000)
    }

    pub(crate) fn text(self, target: u64) -> String {
        let to = self.name(0);
        let from = self.name(5);
        let second = self.name(16);
        let condition = self.condition_field().map_or("", |field| NAMES[self.bits(field, 4) as usize]);
        let pick = |names: &[&'static str], low, count| names[self.bits(low, count) as usize];
        let operation = |name: &str, right: String| match name {
            "subs" | "adds" | "ands" if self.bits(0, 5) == 31 => {
                format!(
                    "{} {from}, {right}",
                    if name == "subs" {
                        "cmp"
                    } else if name == "adds" {
                        "cmn"
                    } else {
                        "tst"
                    }
                )
            }
            _ => format!("{name} {to}, {from}, {right}"),
        };
        let arithmetic = pick(&["add", "adds", "sub", "subs"], 29, 2);
        let logic = pick(&["and", "orr", "eor", "ands"], 29, 2);
        let shifted = || match self.bits(10, 6) {
            0 => second.clone(),
            shift => format!("{second}, {} #{shift}", pick(&["lsl", "lsr", "asr", "ror"], 22, 2)),
        };
        match () {
            () if self.is(0xff00_0010, 0x5400_0000) => format!("b.{condition} {target:#x}"),
            () if self.is(0x7e00_0000, 0x3400_0000) => format!("{} {to}, {target:#x}", pick(&["cbz", "cbnz"], 24, 1)),
            () if self.is(0x7e00_0000, 0x3600_0000) => {
                format!("{} {to}, #{}, {target:#x}", pick(&["tbz", "tbnz"], 24, 1), self.tested_bit())
            }
            () if self.is(0xffdf_fc1f, 0xd61f_0000) => format!("{} {from}", pick(&["br", "blr"], 21, 1)),
            () if let Some(value) = self.arithmetic_immediate() => operation(arithmetic, format!("#{value:#x}")),
            () if let Some(value) = self.float_immediate() => format!("fmov v{}, #{value:?}", self.bits(0, 5)),
            () if self.is(0x1f80_0000, 0x1200_0000) => operation(logic, format!("#{:#x}", self.mask().unwrap_or(0))),
            () if self.is(0x1f80_0000, 0x1280_0000) => format!(
                "{} {to}, #{:#x}, lsl #{}",
                pick(&["movn", "mov", "movz", "movk"], 29, 2),
                self.bits(5, 16),
                16 * self.bits(21, 2)
            ),
            () if self.is(0x1f80_0000, 0x1300_0000) => format!(
                "{} {to}, {from}, #{}, #{}",
                pick(&["sbfm", "bfm", "ubfm", "bfm"], 29, 2),
                self.bits(16, 6),
                self.bits(10, 6)
            ),
            () if self.is(0x7f80_0000, 0x1380_0000) => format!("extr {to}, {from}, {second}, #{}", self.bits(10, 6)),
            () if self.is(0x1f20_0000, 0x0b00_0000) => operation(arithmetic, shifted()),
            () if self.is(0x1f20_0000, 0x0b20_0000) => operation(arithmetic, format!("{second}, extended")),
            () if self.is(0x1f00_0000, 0x0a00_0000) => {
                operation([logic, pick(&["bic", "orn", "eon", "bics"], 29, 2)][self.bits(21, 1) as usize], shifted())
            }
            () if self.is(0x1fe0_0800, 0x1a80_0000) => format!(
                "{} {to}, {from}, {second}, {condition}",
                ["csel", "csinc", "csinv", "csneg"][(self.bits(30, 1) * 2 + self.bits(10, 1)) as usize]
            ),
            () if self.is(0x3fe0_0410, 0x3a40_0000) => {
                let right = if self.bits(11, 1) == 1 { format!("#{:#x}", self.bits(16, 5)) } else { second.clone() };
                format!("{} {from}, {right}, #{}, {condition}", pick(&["ccmn", "ccmp"], 30, 1), self.bits(0, 4))
            }
            () if self.is(0xff20_0400, 0x1e20_0400) => format!("{} …, {condition}", pick(&["fccmp", "fcsel"], 11, 1)),
            () if self.is(0xff20_fc07, 0x1e20_2000) => format!(
                "fcmp v{}, {}",
                self.bits(5, 5),
                if self.bits(3, 1) == 1 { "#0.0".into() } else { format!("v{}", self.bits(16, 5)) }
            ),
            () if self.load().is_some() => format!("a load from x{}", self.bits(5, 5)),
            () => format!(".inst {:#010x}", self.0),
        }
    }
}

fn extension(option: u32) -> Extend {
    match option {
        2 => Extend::Unsigned32,
        6 => Extend::Signed32,
        _ => Extend::Whole,
    }
}

pub(super) fn off_by_one(condition: u32) -> Option<u32> {
    [(2, 8), (3, 9), (10, 12), (11, 13)]
        .into_iter()
        .find_map(|(a, b)| [a, b].contains(&condition).then(|| a + b - condition))
}
