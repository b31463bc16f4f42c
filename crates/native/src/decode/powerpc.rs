//! PowerPC: calls, jumps, and addresses that are built from two halves.

use super::{Flow, Frame, Site, Step, bits, signed_bits};
use crate::ReferenceKind;

pub(super) fn step(at: &mut Site, word: u32) -> Option<Step> {
    const STACK: usize = 1;
    let [to, base] = [21, 16].map(|low| bits(word, low, 5) as usize);
    let offset = signed_bits(word, 0, 16);
    let start = if base == 0 { Some(0) } else { at.state.get(base) };
    let links = word & 1 == 1;
    let always = to & 0x14 == 0x14;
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
