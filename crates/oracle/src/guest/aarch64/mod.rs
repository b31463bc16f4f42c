//! AArch64. Only branches, comparisons, loads and immediates are decoded; all else is copied as it is.

mod effect;
pub(super) mod word;

use self::word::{NAMES, Word, off_by_one};
use super::flow::{MAX_TABLE_ENTRIES, NOT_AN_INSTRUCTION, SYSTEM_CALL};
use super::image::Image;
use super::isa::{self, Before, Condition, Instruction, Isa, NO_REGISTER, Operand, Source, Step, Variant};
use super::liveness::Effect;
use crate::function::scalar::Scalar;

/// The same relations, as x86 encodes them.
const RELATIONS: [u8; 14] = [4, 5, 3, 2, 8, 9, 0, 1, 7, 6, 13, 12, 15, 14];

pub(super) struct Aarch64;

fn bytes(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn earlier<'a>(image: &'a Image, address: u64, before: Before<'a>) -> impl Iterator<Item = (u64, Word)> + 'a {
    std::iter::successors(before(address), move |at| before(*at)).take(2000).map(|at| (at, Word::at(image, at)))
}

fn writer(image: &Image, address: u64, register: u32, before: Before<'_>) -> Option<(u64, Word)> {
    let writes = |word: Word| word.computes() || word.load().is_some() && word.bits(26, 1) == 0;
    earlier(image, address, before).find(|(_, word)| word.bits(0, 5) == register && writes(*word))
}

/// The address that a register was given by `adr`, or by `adrp` with or without an `add`.
fn held(image: &Image, address: u64, register: u32, before: Before<'_>) -> Option<u64> {
    let (at, word) = writer(image, address, register, before)?;
    word.address(at).or_else(|| {
        let offset = word.arithmetic_immediate().filter(|_| word.is(0xff00_0000, 0x9100_0000))?;
        let (at, page) = writer(image, at, word.bits(5, 5), before)?;
        Some(page.address(at)? + offset)
    })
}

/// Reads `ldrb` or `ldrh` of an entry, `adr` of a base, and `add` of the two.
fn table(image: &Image, address: u64, target: Operand, before: Before<'_>) -> Option<Step> {
    let (at, sum) =
        writer(image, address, target.base.into(), before).filter(|(_, it)| it.is(0xff00_0000, 0x8b00_0000))?;
    let base = held(image, at, sum.bits(5, 5), before)?;
    let (loaded, load) = writer(image, at, sum.bits(16, 5), before)?;
    let start = held(image, loaded, load.bits(5, 5), before)?;
    let width = u64::from(load.load()?.size);
    let extended = sum.bits(21, 1) == 1;
    let shift = sum.bits(10, if extended { 3 } else { 6 });
    let signed = extended && sum.bits(15, 1) == 1 || load.bits(23, 1) == 1;
    let (branch, bound) = earlier(image, loaded, before).take(24).find(|(_, it)| it.is(0xff00_0010, 0x5400_0000))?;
    let limit = earlier(image, branch, before).find(|(_, it)| it.sets_flags())?.1.arithmetic_immediate()?;
    let count = match bound.bits(0, 4) {
        8 | 9 => limit + 1,
        2 | 3 => limit,
        _ => return None,
    };
    let entry = |entry| base.wrapping_add(Scalar::Int { bytes: width as u8, signed }.wrap(entry) << shift);
    isa::table(image, target, start..start + count.min(MAX_TABLE_ENTRIES) * width, width, entry)
}

impl Isa for Aarch64 {
    fn decode(&self, image: &Image, address: u64, before: Before<'_>) -> Instruction {
        let word = Word::at(image, address);
        let to = |low, count| address.wrapping_add_signed(word.signed(low, count) * 4);
        let fixed = |at: u64, word: Word| {
            let load = word.load().filter(|load| load.index == NO_REGISTER)?;
            Some(held(image, at, word.bits(5, 5), before)?.wrapping_add(load.offset))
        };
        let (step, unmeasured) = match () {
            () if word.is(0xfc00_0000, 0x1400_0000) => (Step::Jump(to(0, 26)), None),
            () if word.is(0xfc00_0000, 0x9400_0000) => (Step::Call(to(0, 26)), None),
            () if word.is(0xff00_001e, 0x5400_000e) => (Step::Jump(to(5, 19)), None),
            () if word.is(0xff00_0010, 0x5400_0000) || word.is(0x7e00_0000, 0x3400_0000) => {
                (Step::Branch(to(5, 19)), None)
            }
            () if word.is(0x7e00_0000, 0x3600_0000) => (Step::Branch(to(5, 14)), None),
            () if word.is(0xffff_0000, 0xd65f_0000) => (Step::Return(0), None),
            () if word.is(0xffdf_fc1f, 0xd61f_0000) => {
                let target = word.register(5);
                let call = word.bits(21, 1) == 1;
                let slot = writer(image, address, word.bits(5, 5), before).and_then(|(at, load)| fixed(at, load));
                let table = (!call).then(|| table(image, address, target, before)).flatten();
                (table.unwrap_or(Step::Indirect { target, call, slot }), None)
            }
            () if word.is(0xffe0_001f, 0xd400_0001) => (Step::Next, Some(SYSTEM_CALL)),
            () if word.is(0xffe0_001f, 0xd420_0000) => (Step::Stop, None),
            () if word.0 >> 16 == 0 || word.is(0xfe00_0000, 0xd600_0000) => (Step::Stop, Some(NOT_AN_INSTRUCTION)),
            () => (Step::Next, None),
        };
        let code = word.condition_field().map(|field| word.bits(field, 4));
        let tests_zero = word.is(0x7c00_0000, 0x3400_0000).then(|| RELATIONS[word.bits(24, 1) as usize]);
        let condition = Condition {
            nibble: code.map(|code| RELATIONS[code as usize]).or(tests_zero),
            off_by_one: code.and_then(off_by_one).map(|code| NAMES[code as usize]),
        };
        // The low bits of an address are no constant of the program's.
        let page = || writer(image, address, word.bits(5, 5), before).and_then(|(at, it)| it.address(at));
        let completed = word.arithmetic_immediate().and_then(|offset| Some(page()? + offset));
        let literal = word.is(0x3b00_0000, 0x1800_0000).then(|| Operand {
            source: Source::Memory,
            size: 4 << word.bits(30, 1),
            ..Operand::number(to(5, 19))
        });
        // A store is its load with one bit clear.
        let store = || Word(word.0 | 1 << 22).load().filter(|_| image.probes_stores);
        let read = word.load().or_else(store).filter(|load| ![29, 31].contains(&load.base)).or(literal);
        let scalar = read.map(|read| match (word.bits(26, 1), read.size) {
            (1, 4) => Scalar::F32,
            (1, 8) => Scalar::F64,
            (_, bytes) => Scalar::Int { bytes, signed: false },
        });
        let refers = completed.or(literal.map(|it| it.offset)).or_else(|| read.and_then(|_| fixed(address, word)));
        let shown = |word: Word| word.text(if let Step::Branch(to) = step { to.wrapping_sub(image.base) } else { 0 });
        let float = word.float_immediate();
        let numbers = [
            word.arithmetic_immediate(),
            word.is(0x1f80_0000, 0x1200_0000).then(|| word.mask()).flatten(),
            word.is(0x1f80_0000, 0x1280_0000).then(|| assembled(image, address, word, before)),
            float.map(f64::to_bits),
        ];
        let changed = word.changed().filter(|_| completed.is_none());
        let computed = (word.computes() && word.bits(0, 5) != 31).then(|| word.register(0));
        Instruction {
            address,
            length: 4,
            text: shown(word),
            condition: (code.is_some() || matches!(step, Step::Branch(_))).then_some(condition),
            compared: word.compared(),
            reads_flags: code.is_some(),
            sets_flags: word.sets_flags(),
            result: computed.or(float.map(|_| Operand::register(Source::Vector, word.bits(0, 5) as u8, 8))),
            read,
            stores: word.load().is_none() && store().is_some(),
            numbers: numbers.into_iter().flatten().filter(|_| changed.is_some()).collect(),
            changed: changed.map(shown),
            refers: refers.map(|at| (at, scalar)),
            elements: 1,
            step,
            unmeasured,
            // An exclusive load or store, a compare and swap, or arithmetic on memory.
            is_atomic: word.is(0x3f80_0000, 0x0800_0000)
                || word.is(0x3fa0_7c00, 0x08a0_7c00)
                || word.is(0x3f20_0c00, 0x3820_0000),
            // `mrs` from `tpidr_el0`.
            uses_thread_local: word.is(0xffff_ffe0, 0xd53b_d040),
            checks_stack: false,
            rounds_on_x87: false,
            widens_integer: false,
        }
    }

    fn effect(&self, bytes: &[u8]) -> Effect {
        effect::of(Word(bytes.first_chunk().copied().map_or(0, u32::from_le_bytes)))
    }

    fn moved(&self, image: &Image, address: u64, variant: Variant, at: u64) -> Option<Vec<u8>> {
        let word = Word::at(image, address);
        let page_of = |register: u32, to: u64, at: u64| {
            let pages = (to >> 12).wrapping_sub(at >> 12) as u32;
            Word(0x9000_0000 | register).with(29, 2, pages).with(5, 19, pages >> 2).0
        };
        let complete = |register: u32, to: u64| 0x9100_0000 | (to as u32 & 0xfff) << 10 | register << 5 | register;
        let register = word.bits(0, 5);
        if let Some(to) = word.address(address) {
            return Some(bytes(&[page_of(register, to, at), complete(register, to)]));
        }
        if !word.is(0x3b00_0000, 0x1800_0000) {
            return Some(bytes(&[word.varied(variant).0]));
        }
        // A load of a literal goes through a register: its own, or for a vector, one that is saved around it.
        let to = address.wrapping_add_signed(word.signed(5, 19) * 4);
        let loads = [[0xb940_0000, 0xf940_0000, 0xb980_0000, 0xf980_0000], [0xbd40_0000, 0xfd40_0000, 0x3dc0_0000, 0]];
        let load = loads[word.bits(26, 1) as usize][word.bits(30, 2) as usize] | register;
        Some(match word.bits(26, 1) {
            0 => bytes(&[page_of(register, to, at), complete(register, to), load | register << 5]),
            _ => bytes(&[0xf81f_0ff0, page_of(16, to, at + 4), complete(16, to), load | 16 << 5, 0xf841_07f0]),
        })
    }

    fn skip_if(&self, image: &Image, address: u64, variant: Variant, distance: usize) -> Vec<u8> {
        let word = Word::at(image, address).varied(variant);
        let words = distance as u32 / 4 + 1;
        bytes(&[match word.condition_field() {
            Some(field) => 0x5400_0000 | words << 5 | word.bits(field, 4),
            None => word.with(5, if word.bits(25, 1) == 1 { 14 } else { 19 }, words).0,
        }])
    }

    /// `stp x16, x30, [sp, #-16]!; bl; .word site; ldp x16, x30, [sp], #16`
    fn probe(&self, at: u64, veneer: u64, site: u32) -> Vec<u8> {
        [bytes(&[0xa9bf_7bf0]), self.jump(at + 4, veneer, true), bytes(&[site, 0xa8c1_7bf0])].concat()
    }

    fn jump(&self, at: u64, to: u64, call: bool) -> Vec<u8> {
        bytes(&[Word(0x1400_0000 | u32::from(call) << 31).with(0, 26, (to.wrapping_sub(at) >> 2) as u32).0])
    }

    /// `ldr x16, .+8; br x16`
    fn far_jump(&self, _: u64, to: u64) -> Vec<u8> {
        bytes(&[0x5800_0050, 0xd61f_0200, to as u32, (to >> 32) as u32])
    }

    /// A call may change x16, by the convention; a jump inside a function may change only its own register.
    fn follow(&self, _: u64, _: u64, target: Operand, call: bool) -> (Vec<u8>, u8) {
        let register = if call { 16 } else { target.base.min(30) };
        (bytes(&[0xd61f_0000 | u32::from(call) << 21 | u32::from(register) << 5]), register)
    }

    fn trap(&self) -> &'static [u8] {
        &[0; 4]
    }

    fn padding(&self) -> &'static [u8] {
        &[0x1f, 0x20, 0x03, 0xd5]
    }
}

/// The number that a `mov` gives, with the `movk`s that have followed it so far.
fn assembled(image: &Image, address: u64, word: Word, before: Before<'_>) -> u64 {
    let part = u64::from(word.bits(5, 16)) << (16 * word.bits(21, 2));
    let shift = 16 * word.bits(21, 2);
    let moves =
        earlier(image, address, before).take(12).filter(|(_, it)| it.is(0x1f80_001f, 0x1280_0000 | word.bits(0, 5)));
    match word.bits(29, 2) {
        0 => !part,
        3 => {
            let mut value = part;
            let mut filled = 0xffff << shift;
            for (_, earlier) in moves {
                let shift = 16 * earlier.bits(21, 2);
                value |= u64::from(earlier.bits(5, 16)) << shift & !filled;
                filled |= if earlier.bits(29, 2) == 3 { 0xffff << shift } else { u64::MAX };
            }
            value
        }
        _ => part,
    }
}
