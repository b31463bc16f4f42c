//! 32-bit ARM in the Thumb encodings, of two or four bytes.

use super::arm::{CLOBBERED, LR, PC, SP, access_float, load_many, load_word, move_half};
use super::{Flow, Frame, Site, Step, Table, bits, signed_bits};
use crate::ReferenceKind;

pub(super) fn step(at: &mut Site, bytes: &[u8]) -> Option<Step> {
    let half = |place: usize| bytes.get(place..place + 2).map(|half| u32::from(half[0]) | u32::from(half[1]) << 8);
    let first = half(0)?;
    let mut step = Step { length: 2, shape: first.into(), conditional: at.state.conditionals > 0, ..Step::default() };
    at.state.conditionals = at.state.conditionals.saturating_sub(1);
    at.state.set(PC, Some(at.address + 4));
    if first >> 11 >= 0x1d {
        let word = first << 16 | half(2)?;
        (step.length, step.shape) = (4, word.into());
        wide(at, &mut step, word);
    } else if first == 0 && half(2).is_none_or(|next| next == 0) {
        return None;
    } else {
        narrow(at, &mut step, first);
    }
    match step.flow {
        Flow::Next => return Some(step),
        Flow::Call(_) => at.state.clobber(CLOBBERED),
        Flow::Jump(to) if step.conditional && !step.indirect => step.flow = Flow::Branch(to),
        _ => {}
    }
    step.shape = u64::from(first >> 11) | if let Flow::Branch(_) = step.flow { u64::from(first & 0xff00) } else { 0 };
    Some(step)
}

fn narrow(at: &mut Site, step: &mut Step, half: u32) {
    let [low, middle, high] = [0, 3, 8].map(|place| bits(half, place, 3) as usize);
    let any_to = low | (bits(half, 7, 1) as usize) << 3;
    let any_from = bits(half, 3, 4) as usize;
    let literal = ((at.address + 4) & !3) + u64::from(bits(half, 0, 8)) * 4;
    match half {
        0xbf00 | 0x46c0 | 0 => step.is_padding = true,
        0xbf00..=0xbfff if half & 0xf != 0 => at.state.conditionals = 4 - (half & 0xf).trailing_zeros() as u8,
        0xde00..=0xdeff => step.flow = Flow::Stop,
        0xd000..=0xddff => step.flow = Flow::Branch(at.relative(4 + signed_bits(half, 0, 8) * 2) | 1),
        0xe000..=0xe7ff => step.flow = Flow::Jump(at.relative(4 + signed_bits(half, 0, 11) * 2) | 1),
        _ if half & 0xf500 == 0xb100 => {
            step.flow = Flow::Branch(at.relative((4 + (bits(half, 9, 1) << 6 | bits(half, 3, 5) << 1)).into()) | 1);
        }
        0x4700..=0x477f if any_from == LR => step.flow = Flow::Return,
        0x4700..=0x477f => (step.flow, step.indirect) = (at.state.jump_through(any_from), true),
        0x4780..=0x47ff => (step.flow, step.indirect) = (Flow::Call(at.state.get(any_from)), true),
        0x4600..=0x46ff if any_to == PC => {
            step.flow = if any_from == LR { Flow::Return } else { at.state.jump_through(any_from) }
        }
        0x4600..=0x46ff => at.state.set(any_to, at.state.get(any_from)),
        0x4400..=0x44ff => {
            let entry = at.state.entry_in(any_from).zip(at.state.get(any_to));
            let sum = at.state.get(any_to).zip(at.state.get(any_from)).map(|(own, more)| own.wrapping_add(more));
            match entry {
                Some((table, base)) => at.state.set_entry(any_to, Table { base, signed: true, ..table }),
                None if any_to == PC => step.flow = Flow::IndirectJump,
                None if any_from != PC => at.state.set(any_to, None),
                None => _ = at.form(any_to, sum),
            }
        }
        0x4800..=0x4fff => {
            load_word(at, step, high, Some(literal));
            step.shape &= !0xff;
        }
        0xa000..=0xa7ff => _ = at.form(high, Some(literal)),
        0x2000..=0x27ff => at.state.set(high, Some(bits(half, 0, 8).into())),
        0x2800..=0x2fff => at.state.bound = Some(bits(half, 0, 8).into()),
        0xb400..=0xb5ff | 0xb080..=0xb0ff => at.state.frame = Frame::Built,
        0xbc00..=0xbdff => load_many(at, step, SP, half & 0xff | bits(half, 8, 1) << PC),
        0x6000..=0x6fff => {
            let place = at.state.get(middle).map(|base| base + u64::from(bits(half, 6, 5)) * 4);
            match place {
                _ if half >= 0x6800 => load_word(at, step, low, place),
                Some(place) => _ = at.refer(place, ReferenceKind::Write, 4, false),
                None => {}
            }
        }
        0x5800..=0x59ff => {
            let place = at.state.get(middle).zip(at.state.get(bits(half, 6, 3) as usize));
            load_word(at, step, low, place.map(|(base, more)| base.wrapping_add(more)));
        }
        0x3000..=0x3fff | 0x9800..=0x9fff | 0xa800..=0xafff => at.state.set(high, None),
        0x4200..=0x423f | 0x4280..=0x42ff | 0x4500..=0x45ff | 0x5000..=0x55ff | 0x7000..=0x77ff | 0x8000..=0x87ff => {}
        0x9000..=0x97ff | 0xb000..=0xb07f | 0xc000..=0xc7ff => {}
        _ => at.state.set(low, None),
    }
}

fn wide(at: &mut Site, step: &mut Step, word: u32) {
    let [to, loaded, base] = [8, 12, 16].map(|low| bits(word, low, 4) as usize);
    let aligned = (at.address + 4) & !3;
    let pointer = if base == PC { Some(aligned) } else { at.state.get(base) };
    let twelve = bits(word, 26, 1) << 11 | bits(word, 12, 3) << 8 | bits(word, 0, 8);
    match word {
        0xf3af_8000 => step.is_padding = true,
        _ if word & 0xfff0_f000 == 0xf7f0_a000 => step.flow = Flow::Stop,
        _ if word & 0xf800_8000 == 0xf000_8000 => {
            let sign = bits(word, 26, 1);
            let j1 = bits(word, 13, 1);
            let j2 = bits(word, 11, 1);
            let far = sign << 24
                | (1 ^ j1 ^ sign) << 23
                | (1 ^ j2 ^ sign) << 22
                | bits(word, 16, 10) << 12
                | bits(word, 0, 11) << 1;
            let near = sign << 20 | j2 << 19 | j1 << 18 | bits(word, 16, 6) << 12 | bits(word, 0, 11) << 1;
            let destination = at.relative(4 + signed_bits(far, 0, 25));
            step.flow = match word & 0x5000 {
                0x5000 => Flow::Call(Some(destination | 1)),
                0x4000 => Flow::Call(Some(destination & !3)),
                0x1000 => Flow::Jump(destination | 1),
                _ if bits(word, 23, 3) != 7 => Flow::Branch(at.relative(4 + signed_bits(near, 0, 21)) | 1),
                _ => Flow::Next,
            };
        }
        _ if word & 0xffff_ffe0 == 0xe8df_f000 => {
            let address = at.address + 4;
            step.flow =
                Flow::Switch(Table { address, width: 1 << bits(word, 4, 1), signed: false, shift: 1, base: address });
        }
        _ if word & 0xffd0_0000 == 0xe890_0000 => load_many(at, step, base, word & 0xffff),
        _ if word >> 16 == 0xe92d || word & 0xffff_0fff == 0xf84d_0d04 => at.state.frame = Frame::Built,
        _ if word & 0xffff_0fff == 0xf85d_0b04 => load_many(at, step, SP, 1 << loaded),
        _ if word & 0xfb70_8000 == 0xf240_0000 => {
            move_half(at, step, to, bits(word, 16, 4) << 12 | twelve, bits(word, 23, 1) == 1)
        }
        _ if word & 0xfbff_8000 == 0xf20f_0000 => _ = at.form(to, Some(aligned + u64::from(twelve))),
        _ if word & 0xfff0_ff00 == 0xf1b0_0f00 => at.state.bound = Some(twelve.into()),
        _ if word & 0xff20_0e00 == 0xed00_0a00 => access_float(at, word, pointer),
        _ if word & 0xffff_0000 == 0xf85f_0000 => {
            load_word(at, step, loaded, aligned.checked_sub(bits(word, 0, 12).into()))
        }
        _ if word & 0xfff0_0000 == 0xf8d0_0000 => {
            load_word(at, step, loaded, pointer.map(|base| base + u64::from(bits(word, 0, 12))));
            step.shape &= if pointer.is_some() { !0xfff } else { !0 };
        }
        _ if word & 0xfff0_0ff0 == 0xf850_0020 && pointer.is_some() => {
            let table = Table { address: pointer.unwrap_or(0), width: 4, ..Table::default() };
            if loaded == PC { step.flow = Flow::Switch(table) } else { at.state.set_entry(loaded, table) }
        }
        _ if word & 0xfff0_0000 == 0xf850_0000 => load_word(at, step, loaded, None),
        _ if word & 0xfe10_0000 == 0xf810_0000 => at.state.set(loaded, None),
        _ if word & 0xfe50_0000 == 0xe850_0000 => at.state.clobber(1 << to | 1 << loaded),
        _ if word & 0xfe10_0000 == 0xf800_0000
            || word & 0xfe10_0000 == 0xe800_0000
            || word & 0xec00_0000 == 0xec00_0000 => {}
        _ => at.state.set(to, None),
    }
}
