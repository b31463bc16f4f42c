//! MIPS: calls, jumps, and addresses that are built from two halves.

use super::{Flow, Frame, Site, Step, bits, signed_bits};
use crate::ReferenceKind;

/// A jump and the instruction in its delay slot are one step.
pub(super) fn step(at: &mut Site, word: u32, next: Option<u32>) -> Option<Step> {
    const RETURN_ADDRESS: usize = 31;
    let [base, other] = [21, 16].map(|low| bits(word, low, 5) as usize);
    let near = at.relative(4 + signed_bits(word, 0, 16) * 4);
    let far = at.address & !0x0fff_ffff | u64::from(bits(word, 0, 26)) << 2;
    let flow = match (word >> 26, word & 0x3f) {
        (0, 8) if base == RETURN_ADDRESS => Flow::Return,
        (0, 8) => at.state.jump_through(base),
        (0, 9) => Flow::Call(at.state.get(base)),
        (1, _) if other >= 16 && near == at.address + 8 => Flow::Next,
        (1, _) if other >= 16 => Flow::Call(Some(near)),
        (2, _) => Flow::Jump(far),
        (3, _) => Flow::Call(Some(far)),
        (4, _) if base == other => Flow::Jump(near),
        (1 | 4..=7 | 20..=23, _) => Flow::Branch(near),
        (17, _) if base == 8 => Flow::Branch(near),
        _ => {
            let shape = compute(at, word);
            return Some(Step { length: 4, is_padding: word == 0, shape, ..Step::default() });
        }
    };
    let shape = compute(at, next?) << 16 | u64::from(word >> 26);
    if let Flow::Call(_) = flow {
        at.state.clobber(0x8300_fffe);
    }
    Some(Step { length: 8, flow, indirect: word >> 26 == 0, shape, ..Step::default() })
}

fn compute(at: &mut Site, word: u32) -> u64 {
    const STACK: usize = 29;
    const GLOBALS: usize = 28;
    let [base, to, result] = [21, 16, 11].map(|low| bits(word, low, 5) as usize);
    let offset = signed_bits(word, 0, 16);
    let place = at.state.get(base).map(|base| base.wrapping_add_signed(offset));
    let count = at.uses.len();
    match word >> 26 {
        0 if matches!(word & 0x3f, 0x21 | 0x25 | 0x2d) => {
            let value = |register| if register == 0 { Some(0) } else { at.state.get(register) };
            let sum = value(base).zip(value(to)).map(|(left, right)| at.wrap(left.wrapping_add(right)));
            at.state.set(result, sum);
        }
        0 => at.state.set(result, None),
        15 => at.state.set(to, Some(at.wrap((offset << 16).cast_unsigned()))),
        9 | 25 if to == STACK => at.state.frame = if offset < 0 { Frame::Built } else { Frame::Released },
        9 | 25 if to == GLOBALS => at.state.set(to, place),
        9 | 25 => _ = at.form(to, place),
        // The pointer to the globals is only ever reloaded with the value it had.
        35 | 55 if to == GLOBALS => {}
        35 | 55 => {
            let value = place.and_then(|place| at.load(place, if word >> 26 == 35 { 4 } else { 8 }));
            at.state.set(to, value);
        }
        40..=46 | 63 => _ = place.map(|place| at.refer(place, ReferenceKind::Write, 4, false)),
        8..=14 | 32..=39 => at.state.set(to, None),
        _ => {}
    }
    u64::from(if at.uses.len() > count || word >> 26 == 15 { word >> 16 } else { word })
}
