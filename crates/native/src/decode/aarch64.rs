//! AArch64.

use super::{Flow, Frame, Site, Step, Table, Use, bits, signed_bits};
use crate::ReferenceKind;

const CLOBBERED: u32 = 0x4007_ffff;
const STACK: usize = 31;

pub(super) fn step(at: &mut Site, word: u32) -> Option<Step> {
    let [to, base, other] = [0, 5, 16].map(|low| bits(word, low, 5) as usize);
    let mut step = Step { length: 4, shape: word.into(), ..Step::default() };
    let mut address_bits = 0;
    match word {
        0xd503_201f => step.is_padding = true,
        _ if bits(word, 25, 4) < 4 && bits(word, 25, 4) != 2 => return None,
        _ if word & 0x7c00_0000 == 0x1400_0000 => {
            let destination = at.relative(signed_bits(word, 0, 26) * 4);
            step.flow = if word >> 31 == 1 { Flow::Call(Some(destination)) } else { Flow::Jump(destination) };
            address_bits = 0x03ff_ffff;
        }
        _ if word & 0xff00_0000 == 0x5400_0000 || word & 0x7e00_0000 == 0x3400_0000 => {
            step.flow = Flow::Branch(at.relative(signed_bits(word, 5, 19) * 4));
            address_bits = 0x00ff_ffe0;
        }
        _ if word & 0x7e00_0000 == 0x3600_0000 => step.flow = Flow::Branch(at.relative(signed_bits(word, 5, 14) * 4)),
        _ if word & 0xfe00_0000 == 0xd600_0000 => {
            step.indirect = true;
            step.flow = match bits(word, 21, 3) {
                0 => at.state.jump_through(base),
                1 => Flow::Call(at.state.get(base).filter(|to| *to != 0)),
                _ => Flow::Return,
            };
        }
        _ if word & 0xffe0_001f == 0xd420_0000 => step.flow = Flow::Stop,
        _ if word & 0x1f00_0000 == 0x1000_0000 => {
            let offset = signed_bits(word, 5, 19) << 2 | i64::from(bits(word, 29, 2));
            let value = if word >> 31 == 1 {
                (at.address & !0xfff).wrapping_add_signed(offset << 12)
            } else {
                at.relative(offset)
            };
            if word >> 31 == 1 {
                at.state.set(to, Some(value))
            } else {
                _ = at.form(to, Some(value))
            }
            address_bits = 0x60ff_ffe0;
        }
        _ if word & 0x1f80_0000 == 0x1100_0000 => {
            let amount = u64::from(bits(word, 10, 12)) << (12 * bits(word, 22, 1));
            match (bits(word, 29, 2), to) {
                (3, STACK) => at.state.bound = Some(amount),
                (2, STACK) => at.state.frame = Frame::Built,
                (0, STACK) => at.state.frame = Frame::Released,
                (0, _) if at.form(to, at.state.get(base).map(|base| base.wrapping_add(amount))) => {
                    address_bits = 0x003f_fc00
                }
                (0, _) => {}
                _ => at.state.set(to, None),
            }
            if address_bits == 0 && base != STACK {
                at.uses.push(Use::Number { value: amount, size: 4, stored_at: None });
            }
        }
        _ if word & 0x1f80_0000 == 0x1280_0000 => {
            let shift = 16 * bits(word, 21, 2);
            let part = u64::from(bits(word, 5, 16)) << shift;
            let value = match bits(word, 29, 2) {
                0 => Some(!part & if word >> 31 == 1 { u64::MAX } else { 0xffff_ffff }),
                2 => Some(part),
                _ => at.state.get(to).map(|old| old & !(0xffff << shift) | part),
            };
            at.state.set(to, value);
            at.uses.extend(value.map(|value| Use::Number { value, size: 4 << (word >> 31), stored_at: None }));
        }
        _ if word & 0x3b00_0000 == 0x1800_0000 => {
            let is_float = bits(word, 26, 1) == 1;
            access(
                at,
                Some(at.relative(signed_bits(word, 5, 19) * 4)),
                to,
                4 << bits(word, 30, 2).min(2),
                true,
                is_float,
            );
            address_bits = 0x00ff_ffe0;
        }
        _ if word & 0x3b00_0000 == 0x3900_0000 => {
            let is_float = bits(word, 26, 1) == 1;
            let scale = if is_float && bits(word, 23, 1) == 1 { 4 } else { word >> 30 };
            let place = at.state.get(base).map(|base| base.wrapping_add(u64::from(bits(word, 10, 12)) << scale));
            let loads = bits(word, 22, if is_float { 1 } else { 2 }) != 0;
            access(at, place, to, 1 << scale, loads, is_float);
            address_bits = if place.is_some() { 0x003f_fc00 } else { 0 };
        }
        _ if word & 0x3f20_0c00 == 0x3820_0800 && bits(word, 22, 2) != 0 => match at.state.get(base) {
            Some(address) => {
                let table =
                    Table { address, width: 1 << (word >> 30), signed: bits(word, 23, 1) == 1, ..Table::default() };
                at.state.set_entry(to, table);
            }
            None => at.state.set(to, None),
        },
        _ if word & 0xff00_0000 == 0x8b00_0000 => {
            let extends = bits(word, 21, 1) == 1;
            let shift = bits(word, 10, if extends { 3 } else { 6 }) as u8;
            let swapped = at.state.entry_in(base).zip(at.state.get(other));
            match at.state.entry_in(other).zip(at.state.get(base)).or(swapped) {
                Some((table, base)) => {
                    let signed = table.signed || extends && bits(word, 15, 1) == 1;
                    at.state.set_entry(to, Table { base, shift, signed, ..table });
                }
                None => at.state.set(to, None),
            }
        }
        _ if word & 0xffe0_ffe0 == 0xaa00_03e0 => at.state.set(to, at.state.get(other)),
        _ if word & 0x0a00_0000 == 0x0800_0000 => {
            let loads = bits(word, 22, 1) == 1;
            let is_pair = bits(word, 28, 1) == 0;
            let writes_back = if is_pair { bits(word, 23, 1) == 1 } else { word & 0x0020_0400 == 0x400 };
            if writes_back {
                at.state.set(base, None);
                if base == STACK {
                    at.state.frame = if loads { Frame::Released } else { Frame::Built };
                }
            }
            if loads && bits(word, 26, 1) == 0 {
                at.state.set(to, None);
                at.state.set(if is_pair { bits(word, 10, 5) as usize } else { to }, None);
            }
        }
        // Vector arithmetic writes its own registers, except for conversions to integers.
        _ if bits(word, 25, 3) == 7 && word & 0x5f20_fc00 != 0x1e20_0000 => {}
        _ => at.state.set(to, None),
    }
    if let Flow::Call(_) = step.flow {
        at.state.clobber(CLOBBERED);
    }
    at.state.known &= !(1 << STACK);
    step.shape &= !address_bits;
    Some(step)
}

fn access(at: &mut Site, place: Option<u64>, register: usize, size: u8, loads: bool, is_float: bool) {
    if loads && !is_float {
        let value = place.and_then(|place| at.load(place, size));
        at.state.set(register, value);
    } else if let Some(place) = place {
        at.refer(place, if loads { ReferenceKind::Read } else { ReferenceKind::Write }, size, is_float);
    }
}
