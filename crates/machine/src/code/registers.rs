//! Packs a processor's registers into one small file of bytes, the least significant byte of each first.

use std::ops::Range;

use decompiler::Node;

use super::op::Slot;

/// Room for the temporaries of one instruction.
const TEMPORARY_BYTES: u32 = 2048;

pub struct Registers {
    /// Each run of registers that touch, as SLEIGH places it, with its start in the file.
    runs: Vec<(Range<u64>, u32)>,
    named: Vec<(String, Slot)>,
    big_endian: bool,
    /// For each byte: whether it is a register of its own, such as a condition flag.
    flags: Vec<bool>,
    pub temporaries: Range<u32>,
}

impl Registers {
    pub fn new(listed: &[(String, Node)], big_endian: bool) -> Self {
        let mut ranges: Vec<_> =
            listed.iter().map(|(_, node)| node.offset..node.offset + u64::from(node.size)).collect();
        ranges.sort_by_key(|range| range.start);
        let mut runs: Vec<(Range<u64>, u32)> = Vec::new();
        for range in ranges {
            match runs.last_mut() {
                Some((last, _)) if range.start <= last.end => last.end = last.end.max(range.end),
                _ => runs.push((range, 0)),
            }
        }
        let mut end: u32 = 0;
        for (range, start) in &mut runs {
            *start = end;
            end = (end + (range.end - range.start) as u32).next_multiple_of(16);
        }
        let flags = vec![true; end as usize];
        let mut registers =
            Self { runs, named: Vec::new(), big_endian, flags, temporaries: end..end + TEMPORARY_BYTES };
        for (name, node) in listed {
            let Some(slot) = registers.slot(node) else { continue };
            if slot.size > 1 {
                registers.flags[slot.bytes()].fill(false);
            }
            registers.named.push((name.to_lowercase(), slot));
        }
        registers
    }

    pub fn slot(&self, node: &Node) -> Option<Slot> {
        let (run, start) = self.runs[..self.runs.partition_point(|(run, _)| run.start <= node.offset)].last()?;
        let after = run.end.checked_sub(node.offset + u64::from(node.size))?;
        let within = if self.big_endian { after } else { node.offset - run.start };
        Some(Slot { at: start + within as u32, size: u8::try_from(node.size).ok()? })
    }

    /// Where SLEIGH has these bytes, on a little-endian processor.
    pub fn offset(&self, slot: Slot) -> u64 {
        let before = &self.runs[..self.runs.partition_point(|(_, start)| *start <= slot.at)];
        before.last().map_or(0, |(run, start)| run.start + u64::from(slot.at - start))
    }

    pub fn find(&self, name: &str) -> Option<Slot> {
        self.named.iter().find(|(known, _)| known == name).map(|(_, slot)| *slot)
    }

    /// The name of exactly these bytes, or else of the smallest register that holds them, with their place in it.
    pub fn name(&self, slot: Slot) -> String {
        let holds = |(_, other): &&(String, Slot)| other.at <= slot.at && slot.bytes().end <= other.bytes().end;
        match self.named.iter().filter(holds).min_by_key(|(name, other)| (name.contains('_'), other.size)) {
            Some((name, other)) if *other == slot => name.clone(),
            Some((name, other)) if other.at == slot.at => format!("{name}:{}", slot.size),
            Some((name, other)) => format!("{name}+{}:{}", slot.at - other.at, slot.size),
            None => format!("register {}:{}", slot.at, slot.size),
        }
    }

    /// Whether no value in it outlasts a call or a return: a flag, or a temporary.
    pub fn is_scratch(&self, slot: Slot) -> bool {
        self.flags.get(slot.at as usize).is_none_or(|is_flag| *is_flag)
    }

    /// The size of the whole file. It can be read sixteen bytes at a time, anywhere.
    pub fn size(&self) -> usize {
        self.temporaries.end as usize + 16
    }
}
