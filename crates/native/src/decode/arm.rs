//! 32-bit ARM in its own, four-byte encoding.

use super::{Flow, Frame, Site, Step, Table, bits, signed_bits};
use crate::ReferenceKind;

pub(super) const CLOBBERED: u32 = 0x500f;
pub(super) const SP: usize = 13;
pub(super) const LR: usize = 14;
pub(super) const PC: usize = 15;

/// A load of a word into `to`, which may be a jump.
pub(super) fn load_word(at: &mut Site, step: &mut Step, to: usize, place: Option<u64>) {
    let value = place.and_then(|place| at.load(place, 4));
    at.state.set(to, value);
    if to == PC {
        (step.flow, step.indirect) = (at.state.jump_through(PC), true);
    }
}

/// A load or store of a floating-point register, which has one form in both encodings.
pub(super) fn access_float(at: &mut Site, word: u32, base: Option<u64>) {
    let offset = i64::from(bits(word, 0, 8) * 4) * if bits(word, 23, 1) == 1 { 1 } else { -1 };
    let kind = if bits(word, 20, 1) == 1 { ReferenceKind::Read } else { ReferenceKind::Write };
    base.map(|base| at.refer(base.wrapping_add_signed(offset), kind, 4 << bits(word, 8, 1), true));
}

/// A load of several registers.
pub(super) fn load_many(at: &mut Site, step: &mut Step, base: usize, list: u32) {
    at.state.clobber(list);
    if list >> PC & 1 == 1 {
        step.flow = Flow::Return;
    } else if base == SP {
        at.state.frame = Frame::Released;
    }
}

/// `movw` and `movt`, which set a register's halves.
pub(super) fn move_half(at: &mut Site, step: &mut Step, to: usize, half: u32, is_top: bool) {
    match at.state.get(to) {
        Some(low) if is_top => _ = at.number(to, low & 0xffff | u64::from(half) << 16),
        _ if is_top => at.state.set(to, None),
        _ => _ = at.number(to, half.into()),
    }
    if !at.decoder.position_independent {
        step.shape = to as u64;
    }
}

pub(super) fn step(at: &mut Site, word: u32) -> Option<Step> {
    let [other, to, base] = [0, 12, 16].map(|low| bits(word, low, 4) as usize);
    let mut step = Step { length: 4, shape: word.into(), conditional: word >> 28 < 14, ..Step::default() };
    at.state.set(PC, Some(at.address + 8));
    let offset = at.relative(8 + signed_bits(word, 0, 24) * 4);
    match word {
        0 => return None,
        0xe320_f000 | 0xe1a0_0000 => step.is_padding = true,
        _ if word >> 25 == 0x7d => step.flow = Flow::Call(Some(offset | u64::from(bits(word, 24, 1)) << 1 | 1)),
        _ if word >> 28 == 15 => {}
        _ if word & 0x0ff0_00f0 == 0x07f0_00f0 => step.flow = Flow::Stop,
        _ if bits(word, 24, 4) == 11 => step.flow = Flow::Call(Some(offset)),
        _ if bits(word, 24, 4) == 10 => {
            step.flow = if step.conditional { Flow::Branch(offset) } else { Flow::Jump(offset) }
        }
        _ if word & 0x0fff_ffff == 0x012f_ff1e || word & 0x0fff_ffff == 0x01a0_f00e => step.flow = Flow::Return,
        _ if word & 0x0fff_fff0 == 0x012f_ff10 => (step.flow, step.indirect) = (at.state.jump_through(other), true),
        _ if word & 0x0fff_fff0 == 0x012f_ff30 => (step.flow, step.indirect) = (Flow::Call(at.state.get(other)), true),
        _ if word & 0x0fb0_0000 == 0x0300_0000 => {
            move_half(at, &mut step, to, bits(word, 16, 4) << 12 | bits(word, 0, 12), bits(word, 22, 1) == 1);
        }
        _ if word & 0x0e10_0000 == 0x0810_0000 => load_many(at, &mut step, base, word & 0xffff),
        _ if word & 0x0fff_0000 == 0x092d_0000 || word & 0x0fff_0fff == 0x052d_0004 => at.state.frame = Frame::Built,
        _ if word & 0x0fff_0fff == 0x049d_0004 => load_many(at, &mut step, SP, 1 << to),
        _ if word & 0x0f20_0e00 == 0x0d00_0a00 => access_float(at, word, at.state.get(base)),
        _ if word & 0x0fff_fff0 == 0x079f_f100 => {
            step.flow = Flow::Switch(Table { address: at.address + 8, width: 4, ..Table::default() });
        }
        _ if bits(word, 26, 2) == 1 && word & 0x0200_0010 != 0x0200_0010 => {
            let by_register = bits(word, 25, 1) == 1;
            let distance = if by_register {
                at.state.get(other).filter(|_| bits(word, 4, 8) == 0)
            } else {
                Some(bits(word, 0, 12).into())
            };
            let distance =
                distance.map(|distance| if bits(word, 23, 1) == 1 { distance } else { distance.wrapping_neg() });
            let place = at
                .state
                .get(base)
                .zip(distance)
                .map(|(base, distance)| base.wrapping_add(distance))
                .filter(|_| bits(word, 24, 1) == 1);
            step.shape &= if place.is_some() { !0xfff } else { !0 };
            match (bits(word, 20, 1), bits(word, 22, 1), at.state.get(base)) {
                (1, 0, Some(address)) if bits(word, 4, 8) == 0x10 && by_register => {
                    at.state.set_entry(to, Table { address, width: 4, ..Table::default() });
                }
                (1, 0, _) => load_word(at, &mut step, to, place),
                (1, ..) => at.state.set(to, None),
                (_, byte, _) => _ = place.map(|place| at.refer(place, ReferenceKind::Write, 4 - 3 * byte as u8, false)),
            }
        }
        _ if bits(word, 26, 2) == 0 => compute(at, &mut step, word),
        _ => {}
    }
    if let Flow::Call(_) = step.flow {
        at.state.clobber(CLOBBERED);
    }
    if !matches!(step.flow, Flow::Next) {
        step.shape &= 0xff00_0000;
    }
    Some(step)
}

fn compute(at: &mut Site, step: &mut Step, word: u32) {
    let [other, to, base] = [0, 12, 16].map(|low| bits(word, low, 4) as usize);
    let has_number = bits(word, 25, 1) == 1;
    let number = u64::from(bits(word, 0, 8).rotate_right(2 * bits(word, 8, 4)));
    let operand = if has_number { Some(number) } else { at.state.get(other).filter(|_| bits(word, 4, 8) == 0) };
    let both = at.state.get(base).zip(operand);
    let entry = at.state.entry_in(other).zip(at.state.get(base)).filter(|_| !has_number);
    match bits(word, 21, 4) {
        _ if !has_number && word & 0x90 == 0x90 => at.state.clobber(1 << to | 1 << base),
        10 => at.state.bound = operand,
        8..=11 => {}
        // `add pc, pc, index, lsl #2` is followed by a row of branches.
        4 if to == PC && base == PC => step.flow = Flow::Switch(Table { address: at.address + 8, ..Table::default() }),
        4 if to == PC => {
            step.flow =
                entry.map_or(Flow::IndirectJump, |(table, base)| Flow::Switch(Table { base, signed: true, ..table }))
        }
        13 if to == PC => step.flow = at.state.jump_through(other),
        2 if to == SP => at.state.frame = Frame::Built,
        4 if base == PC && !has_number => _ = at.form(to, both.map(|(base, more)| base.wrapping_add(more))),
        4 => at.state.set(to, both.map(|(base, more)| at.wrap(base.wrapping_add(more)))),
        2 => at.state.set(to, both.map(|(base, less)| at.wrap(base.wrapping_sub(less)))),
        13 => at.state.set(to, operand),
        _ => at.state.set(to, None),
    }
}
