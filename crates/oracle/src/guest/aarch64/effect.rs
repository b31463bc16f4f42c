//! What an AArch64 instruction does with the registers. One of a class that is not decoded may read them all.

use super::word::Word;
use crate::guest::liveness::{Effect, Live, Shift};

/// Where the fields that name registers are.
const TO: u32 = 0;
const FIRST: u32 = 5;
const THIRD: u32 = 10;
const SECOND: u32 = 16;
/// The stack pointer or zero, neither of which is followed.
const UNFOLLOWED: u32 = 31;

impl Word {
    fn general(self, field: u32) -> Live {
        match self.bits(field, 5) {
            UNFOLLOWED => Live::default(),
            number => Live::general(number as usize, u64::MAX),
        }
    }

    fn vector(self, field: u32) -> Live {
        Live::vector(self.bits(field, 5) as usize)
    }
}

fn only_if(applies: bool, live: Live) -> Live {
    if applies { live } else { Live::default() }
}

fn reading(read: Live) -> Effect {
    Effect { length: 4, read, ..Effect::default() }
}

fn computing(read: Live, written: Live) -> Effect {
    Effect { written, replaced: written, only_computes: true, ..reading(read) }
}

fn with_immediate(word: Word) -> Effect {
    let read = match (word.bits(23, 3), word.bits(29, 2)) {
        // `movk`; `adr` and the other moves; `bfm`; `extr`.
        (5, 3) => word.general(TO),
        (0 | 1 | 5, _) => Live::default(),
        (6, 1) => word.general(FIRST).or(word.general(TO)),
        (7, _) => word.general(FIRST).or(word.general(SECOND)),
        _ => word.general(FIRST),
    };
    let mut effect = computing(read, word.general(TO));
    effect.clears = word.is(0x7f9f_ffe0, 0x5280_0000);
    // `lsl` and `ubfiz`, which are `ubfm`.
    if word.is(0x7f80_0000, 0x5300_0000) && word.bits(10, 6) < word.bits(16, 6) {
        let count = (u32::from(word.size()) * 8).saturating_sub(word.bits(16, 6));
        effect.shift = Some(Shift { from: word.bits(FIRST, 5) as usize, to: word.bits(TO, 5) as usize, count });
    }
    effect
}

fn with_registers(word: Word) -> Effect {
    let has_one_source = word.is(0x5fe0_0000, 0x5ac0_0000) || word.is(0x3fe0_0800, 0x3a40_0800);
    let has_three = word.is(0x1f00_0000, 0x1b00_0000);
    let takes_carry = word.is(0x1fe0_0000, 0x1a00_0000);
    let read = word.general(FIRST).or(only_if(!has_one_source, word.general(SECOND)));
    let read = read.or(only_if(has_three, word.general(THIRD))).or(Live::flags(takes_carry.into()));
    computing(read, only_if(word.computes(), word.general(TO)))
}

fn load_or_store(word: Word, is_pair: bool) -> Effect {
    let register = |field| if word.bits(26, 1) == 1 { word.vector(field) } else { word.general(field) };
    let data = register(TO).or(only_if(is_pair, register(THIRD)));
    let address = word.general(FIRST).or(only_if(word.is(0x3b20_0c00, 0x3820_0800), word.general(SECOND)));
    let moves_base = if is_pair { word.bits(23, 1) == 1 } else { word.is(0x3b20_0400, 0x3800_0400) };
    if word.load().is_none() {
        return reading(address.or(data));
    }
    Effect { only_computes: !moves_base, ..computing(address, data) }
}

fn with_floats(word: Word) -> Effect {
    let converts = word.is(0x5f20_fc00, 0x1e20_0000) || word.is(0x5f20_0000, 0x1e00_0000);
    if converts && matches!(word.bits(16, 3), 2 | 3 | 7) {
        let keeps_low_half = word.bits(19, 2) == 1;
        return computing(word.general(FIRST).or(only_if(keeps_low_half, word.vector(TO))), word.vector(TO));
    }
    if converts {
        return computing(word.vector(FIRST), word.general(TO));
    }
    let read = word.vector(FIRST).or(word.vector(SECOND)).or(only_if(word.bits(24, 1) == 1, word.vector(THIRD)));
    computing(read, only_if(!word.sets_flags(), word.vector(TO)))
}

/// Only moves of an element reach the general registers.
fn with_vectors(word: Word) -> Effect {
    let read = Live::VECTORS.or(only_if(word.is(0xbfe0_ec00, 0x0e00_0c00), word.general(FIRST)));
    Effect { written: only_if(word.is(0xbfe0_ec00, 0x0e00_2c00), word.general(TO)), ..reading(read) }
}

pub(super) fn of(word: Word) -> Effect {
    let is_atomic = word.is(0x3b20_0c00, 0x3820_0000);
    let is_hint = word.is(0xffff_f01f, 0xd503_201f);
    let mut effect = match () {
        () if word.is(0x1c00_0000, 0x1000_0000) => with_immediate(word),
        () if word.is(0x0e00_0000, 0x0a00_0000) => with_registers(word),
        () if word.is(0x3a00_0000, 0x3800_0000) && !is_atomic => load_or_store(word, false),
        () if word.is(0x3a00_0000, 0x2800_0000) => load_or_store(word, true),
        () if word.is(0x5e00_0000, 0x1e00_0000) => with_floats(word),
        () if word.is(0x0e00_0000, 0x0e00_0000) => with_vectors(word),
        // `cbz` and `tbz`; `b.cond`; `b` and `bl`; `br` and `blr`.
        () if word.is(0x7c00_0000, 0x3400_0000) => reading(word.general(TO)),
        () if word.is(0xff00_0010, 0x5400_0000) || is_hint => reading(Live::default()),
        () if word.is(0x7c00_0000, 0x1400_0000) => Effect { is_last: true, ..reading(Live::default()) },
        () if word.is(0xffdf_fc1f, 0xd61f_0000) => Effect { is_last: true, ..reading(word.general(FIRST)) },
        () => Effect { is_last: true, ..reading(Live::ALL) },
    };
    effect.read = effect.read.or(Live::flags(word.condition_field().is_some().into()));
    effect.written = effect.written.or(Live::flags(word.sets_flags().into()));
    effect.replaced = effect.replaced.or(Live::flags(word.sets_flags().into()));
    effect
}
