//! MIPS and PowerPC: calls, jumps, and addresses that are built from two halves.

use super::{Flow, Frame, Site, Step, bits, signed_bits};
use crate::ReferenceKind;

/// A jump and the instruction in its delay slot are one step.
pub(super) fn mips(at: &mut Site, word: u32, next: Option<u32>) -> Option<Step> {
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
            let shape = mips_compute(at, word);
            return Some(Step { length: 4, is_padding: word == 0, shape, ..Step::default() });
        }
    };
    let shape = mips_compute(at, next?) << 16 | u64::from(word >> 26);
    if let Flow::Call(_) = flow {
        at.state.clobber(0x8300_fffe);
    }
    Some(Step { length: 8, flow, indirect: word >> 26 == 0, shape, ..Step::default() })
}

fn mips_compute(at: &mut Site, word: u32) -> u64 {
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

pub(super) fn powerpc(at: &mut Site, word: u32) -> Option<Step> {
    const STACK: usize = 1;
    let [to, base] = [21, 16].map(|low| bits(word, low, 5) as usize);
    let offset = signed_bits(word, 0, 16);
    let start = if base == 0 { Some(0) } else { at.state.get(base) };
    let (links, always) = (word & 1 == 1, to & 0x14 == 0x14);
    let mut step = Step { length: 4, shape: word.into(), ..Step::default() };
    let count = at.uses.len();
    match (word >> 26, bits(word, 1, 10)) {
        _ if word == 0x6000_0000 => step.is_padding = true,
        (0 | 1, _) => return None,
        (18, _) => {
            let distance = signed_bits(word & !3, 0, 26);
            let destination = if word & 2 == 0 { at.relative(distance) } else { distance.cast_unsigned() };
            step.flow = if !links {
                Flow::Jump(destination)
            } else if distance == 4 {
                Flow::Next
            } else {
                Flow::Call(Some(destination))
            };
            step.shape &= 0xfc00_0003;
        }
        (16, _) if !links => step.flow = Flow::Branch(at.relative(offset & !3)),
        (19, 16 | 528) if links => step.flow = Flow::Call(None),
        (19, 16) => (step.flow, step.conditional) = (Flow::Return, !always),
        (19, 528) => (step.flow, step.conditional) = (Flow::IndirectJump, !always),
        (15, _) => at.state.set(to, start.map(|start| at.wrap(start.wrapping_add_signed(offset << 16)))),
        (14, _) if to == STACK => at.state.frame = Frame::Released,
        (14, _) if base == 0 => at.state.set(to, None),
        (14, _) => _ = at.form(to, start.map(|start| start.wrapping_add_signed(offset))),
        (37 | 62, _) if base == STACK && to == STACK => at.state.frame = Frame::Built,
        (32, _) => {
            let value = start.and_then(|start| at.load(start.wrapping_add_signed(offset), 4));
            at.state.set(to, value);
        }
        (36 | 38 | 44, _) => {
            _ = start.map(|start| at.refer(start.wrapping_add_signed(offset), ReferenceKind::Write, 4, false))
        }
        (20..=31, _) => at.state.clobber(1 << to | 1 << base),
        (7..=13 | 33..=35 | 40..=43 | 58, _) => at.state.set(to, None),
        _ => {}
    }
    if let Flow::Call(_) = step.flow {
        at.state.clobber(0x1ff9);
    }
    if at.uses.len() > count || word >> 26 == 15 {
        step.shape >>= 16;
    }
    Some(step)
}
