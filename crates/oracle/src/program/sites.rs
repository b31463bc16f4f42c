//! The conditions in a program's code, and what has been seen at each.

use std::collections::BTreeMap;

use iced_x86::{Decoder, DecoderOptions, Encoder, FlowControl, Instruction, Mnemonic, OpKind};
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection, ObjectSegment};

use super::start_up;
use super::wire::{Event, FILE_SHIFT, Reached};
use crate::function::wire::{Change, Fault, Standing, Way};
use crate::guest::x86::conditions;
use crate::guest::x86::immediates::with_other_immediate;
use crate::guest::x86::operands::is_high_byte;

/// Breakpoints in more code than this would cost more than the runs.
const MAX_TEXT_BYTES: usize = 32 << 20;
const LONGEST_RUNS: usize = 4;

pub(crate) struct Site {
    pub instruction: Instruction,
    pub nibble: u8,
    setter: Option<Instruction>,
    /// Whether the setter is `cmp register, constant` just before, so that a breakpoint here can read both.
    readable: bool,
    seen: [bool; 4],
    /// Traced runs that have reached it since it last showed something new.
    dull_runs: u32,
}

pub(crate) struct Sites {
    /// As the file has them, but for its number.
    pub entry: u64,
    /// Of its first byte.
    pub base: u64,
    pub start: u64,
    pub text: Vec<u8>,
    /// The text with a breakpoint on each condition that still has something to show.
    pub armed: Vec<u8>,
    pub all: BTreeMap<u64, Site>,
    indirect: Vec<u64>,
    start_up: Vec<u64>,
}

/// Whether a condition holds, given the carry, parity, zero, sign and overflow flags.
fn holds(nibble: u8, [carry, parity, zero, sign, overflow]: [bool; 5]) -> bool {
    let truths = [overflow, carry, zero, carry || zero, sign, parity, sign != overflow, zero || sign != overflow];
    truths[usize::from(nibble / 2)] != (nibble % 2 == 1)
}

fn flags_of_comparing(left: u64, right: u64, size: usize) -> [bool; 5] {
    let left = left << (64 - size * 8);
    let right = right << (64 - size * 8);
    let (difference, overflow) = (left as i64).overflowing_sub(right as i64);
    [left < right, false, left == right, difference < 0, overflow]
}

impl Site {
    fn wanted(&self) -> [bool; 4] {
        if self.setter.as_ref().is_some_and(conditions::checks_stack) {
            return [!self.seen.contains(&true); 4];
        }
        [true, true, conditions::off_by_one(self.nibble).is_some(), self.readable]
    }

    /// A breakpoint costs microseconds, so in one run it is hit only this often: seldom, once it has long shown nothing.
    pub(crate) fn hits_allowed(&self) -> u32 {
        if self.dull_runs < 4 || self.dull_runs.is_multiple_of(16) { 48 } else { 3 }
    }

    pub(crate) fn is_done(&self, also: [bool; 4]) -> bool {
        (0..4).all(|event| !self.wanted()[event] || self.seen[event] || also[event])
    }

    /// What is happening, at a breakpoint here. `register` reads the one with that number.
    pub(crate) fn events(&self, flags: u64, register: impl Fn(usize) -> u64) -> [bool; 4] {
        let flags = [0, 2, 6, 7, 11].map(|bit| flags >> bit & 1 == 1);
        let held = holds(self.nibble, flags);
        let hinged = self.setter.filter(|_| self.readable).and_then(|setter| {
            let compared = setter.op0_register();
            let other = with_other_immediate(&setter)?.try_immediate(1).ok()?;
            Some(
                holds(
                    self.nibble,
                    flags_of_comparing(register(compared.full_register().number()), other, compared.size()),
                ) != held,
            )
        });
        [
            !held,
            held,
            conditions::off_by_one(self.nibble).is_some_and(|other| holds(other, flags) != held),
            hinged == Some(true),
        ]
    }
}

impl Sites {
    /// By a linear sweep, which compilers for x86-64 allow. `None` if the file is not such a program.
    pub(crate) fn read(data: &[u8], number: usize) -> Option<Self> {
        let tag = (number as u64) << FILE_SHIFT;
        let elf = ElfFile64::<Endianness>::parse(data)
            .ok()
            .filter(|elf| elf.architecture() == object::Architecture::X86_64)?;
        let section = elf.section_by_name(".text")?;
        let start = tag + section.address();
        let text = section.data().ok().filter(|text| text.len() <= MAX_TEXT_BYTES)?.to_vec();
        let mut all = BTreeMap::new();
        let mut indirect = Vec::new();
        let mut armed = text.clone();
        let mut setter = None::<Instruction>;
        let instructions = || Decoder::with_ip(64, &text, start, DecoderOptions::NONE).into_iter();
        let transfers = Vec::from_iter(instructions().filter(|it| it.flow_control() != FlowControl::Next));
        let entry = instructions().skip_while(|it| it.ip() != elf.entry());
        let excused = [start_up::clone_tables(&transfers), start_up::csu_init(&transfers, entry)];
        let mut start_up = Vec::new();
        for instruction in instructions() {
            let address = instruction.ip();
            if excused.iter().flatten().any(|code| code.contains(&address)) {
                start_up.extend(conditions::nibble(&instruction).map(|_| address));
            } else if let Some(nibble) = conditions::nibble(&instruction) {
                let readable = setter.is_some_and(|setter| {
                    let plain = setter.op0_kind() == OpKind::Register && !is_high_byte(setter.op0_register());
                    setter.next_ip() == address
                        && setter.mnemonic() == Mnemonic::Cmp
                        && plain
                        && with_other_immediate(&setter).is_some()
                });
                all.insert(address, Site { instruction, nibble, setter, readable, seen: [false; 4], dull_runs: 0 });
                armed[(address - start) as usize] = 0xcc;
            } else if matches!(instruction.flow_control(), FlowControl::IndirectBranch | FlowControl::IndirectCall)
                && !instruction.is_ip_rel_memory_operand()
            {
                indirect.push(address);
            }
            setter = match instruction.flow_control() {
                FlowControl::Next if instruction.rflags_modified() != 0 => Some(instruction),
                FlowControl::Next | FlowControl::ConditionalBranch => setter,
                _ => None,
            };
        }
        let base = tag + elf.segments().map(|segment| segment.address()).min()?;
        Some(Self { entry: elf.entry(), base, start, text, armed, all, indirect, start_up })
    }

    pub(crate) fn own_bytes(&self, instruction: &Instruction) -> &[u8] {
        &self.text[(instruction.ip() - self.start) as usize..][..instruction.len()]
    }

    /// Takes in one run's events. Gives those that are new, and the constants of newly reached comparisons.
    pub(crate) fn absorb(&mut self, events: &BTreeMap<u64, [bool; 4]>) -> (Vec<(u64, Event)>, Vec<u64>) {
        let mut news = Vec::new();
        let mut constants = Vec::new();
        for (&address, happened) in events {
            let Some(site) = self.all.get_mut(&address) else { continue };
            constants.extend(
                site.setter.filter(|_| !site.seen.contains(&true)).and_then(|setter| setter.try_immediate(1).ok()),
            );
            site.dull_runs =
                if (0..4).any(|event| happened[event] && !site.seen[event]) { 0 } else { site.dull_runs + 1 };
            for event in [Event::Failed, Event::Held, Event::Tied, Event::Hinged]
                .into_iter()
                .filter(|event| happened[*event as usize])
            {
                news.extend((!std::mem::replace(&mut site.seen[event as usize], true)).then_some((address, event)));
            }
            if site.is_done([false; 4]) {
                let offset = (address - self.start) as usize;
                self.armed[offset] = self.text[offset];
            }
        }
        (news, constants)
    }

    /// Where a fault goes in the file's addresses, and its bytes.
    pub(crate) fn patch(&self, fault: &Fault) -> Option<(u64, Vec<u8>)> {
        if fault.address >> FILE_SHIFT != self.base >> FILE_SHIFT {
            return None;
        }
        if fault.change == Change::Immediate {
            let setter = self.all.range(fault.address..).next()?.1.setter?;
            let mut encoder = Encoder::new(64);
            encoder
                .encode(&with_other_immediate(&setter)?, setter.ip())
                .ok()
                .filter(|length| *length == setter.len())?;
            return Some((setter.ip(), encoder.take_buffer()));
        }
        let site = self.all.get(&fault.address)?;
        let mut bytes = self.own_bytes(&site.instruction).to_vec();
        let offset = conditions::nibble_offset(&bytes)?;
        let swap = fault.change == Change::SwapBranches;
        bytes[offset] =
            bytes[offset] & 0xf0 | if swap { site.nibble ^ 1 } else { conditions::off_by_one(site.nibble)? };
        Some((fault.address, bytes))
    }

    /// Adds this file's part.
    pub(crate) fn survey(&self, reached: &mut Reached) {
        let mut run = None::<usize>;
        let tag = self.base >> FILE_SHIFT << FILE_SHIFT;
        for (&address, site) in &self.all {
            if !site.seen.contains(&true) {
                reached.unreached += 1;
                let run = *run.get_or_insert_with(|| {
                    reached.unreached_runs.push((address, 0));
                    reached.unreached_runs.len() - 1
                });
                reached.unreached_runs[run].1 += 1;
                continue;
            }
            run = None;
            let condition = conditions::show_with(site.setter.as_ref(), &site.instruction, tag);
            let protector = site.setter.as_ref().is_some_and(conditions::checks_stack);
            for held in [false, true] {
                let missed = if protector { Standing::StackProtector } else { Standing::Missed };
                let standing = if site.seen[usize::from(held)] { Standing::Seen } else { missed };
                let missed = conditions::missed(&site.instruction, held).into();
                reached.survey.ways.push(Way { address, condition: condition.clone(), missed, standing, place: None });
            }
            let changed = site.setter.as_ref().filter(|_| site.readable).and_then(with_other_immediate);
            let faults = [
                Some((
                    address,
                    Change::SwapBranches,
                    "with its branches swapped".to_owned(),
                    vec![Event::Failed, Event::Held],
                )),
                Some((address, Change::OffByOne, "off by one".to_owned(), vec![Event::Tied])),
                changed.map(|it| {
                    (
                        it.ip(),
                        Change::Immediate,
                        format!("changed to {}", conditions::show(&it, tag)),
                        vec![Event::Hinged],
                    )
                }),
            ];
            for (at, change, how, events) in faults.into_iter().flatten().filter(|_| !protector) {
                let fault = Fault { address: at, change, text: format!("{condition}, {how}") };
                if self.patch(&fault).is_some() {
                    reached.survey.faults.push(fault);
                    reached.exercised_by.push((address, events));
                }
            }
        }
        reached.unreached_runs.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        reached.unreached_runs.truncate(LONGEST_RUNS);
        let jumps = self.indirect.first().map(|first| {
            (
                *first,
                format!(
                    "the targets of this and {} more indirect jumps and calls are not measured",
                    self.indirect.len() - 1
                ),
            )
        });
        reached.survey.unmeasured.extend(jumps);
        reached.start_up.extend(&self.start_up);
    }
}
