//! A function's instructions, and the constants in them.

use super::program::View;
use super::{Constant, Instruction, Workbench};
use crate::decode::{Flow, Use, x86_text};
use crate::{Address, Function, ReferenceKind};

const MAX_CONSTANTS: usize = 200;

impl Workbench {
    /// The instructions of `function`, in order of address.
    pub fn disassemble(&mut self, function: &Function) -> Vec<Instruction> {
        let body = self.trace(function);
        let mut instructions = Vec::new();
        for (start, step, uses) in &body.steps {
            let destination = match step.flow {
                Flow::Call(Some(to)) | Flow::Jump(to) | Flow::Branch(to) => Some(to),
                _ => None,
            };
            let used = uses.iter().rev().filter_map(|used| {
                if let Use::Memory { to, size, is_float, .. } = used {
                    Some((*to, is_float.then_some(*size)))
                } else {
                    None
                }
            });
            let meaning = destination
                .map(|to| (to, None))
                .into_iter()
                .chain(used)
                .find_map(|(to, float)| self.describe(to, float));
            let note = self.known.annotations.at.get(&Address(*start)).and_then(|note| note.comment.as_deref());
            let comment: Vec<_> = meaning.into_iter().chain(note.map(|note| note.replace('\n', " "))).collect();
            let mut comment = Some(comment.join("; ")).filter(|comment| !comment.is_empty());
            // One step may be two instructions, such as a jump and its delay slot.
            let mut address = *start;
            while address < start + u64::from(step.length) {
                let (length, text) = self.text(address, function).unwrap_or((step.length, "(unknown)".into()));
                let bytes = self.known.subject.memory.from(address);
                let bytes = hex::encode(&bytes[..bytes.len().min(length.into())]);
                instructions.push(Instruction { address: Address(address), bytes, text, comment: comment.take() });
                address += u64::from(length.max(1));
            }
        }
        instructions
    }

    fn text(&mut self, address: u64, function: &Function) -> Option<(u8, String)> {
        let memory = &self.known.subject.memory;
        let bias = self.known.bias;
        if memory.processor.is_x86() {
            return x86_text(memory, address);
        }
        let view =
            View { known: &self.known, subject: None, interfaces: Default::default(), exact: true, is_solved: false };
        let context = self.known.mode(function);
        let (length, text) =
            Self::engine(&mut self.engine, &view, &self.scratch).ok()?.disassemble(&view, address + bias, context)?;
        let unbiased = |word: &str| {
            let end = word.find(|letter: char| !letter.is_ascii_hexdigit()).unwrap_or(word.len());
            let value = u64::from_str_radix(&word[..end], 16).ok()?;
            let own = value.checked_sub(bias).filter(|own| *own < 1 << 30).unwrap_or(value);
            Some(format!("{own:x}{}", &word[end..]))
        };
        let mut parts = text.split("0x");
        let first = parts.next()?.trim_start_matches('_').to_owned();
        Some((
            length,
            parts.fold(first, |text, part| text + "0x" + &unbiased(part).unwrap_or(part.into())).replace(',', ", "),
        ))
    }

    /// What is at `address`, in a word or two. `float` is the size of a floating-point access.
    fn describe(&self, address: u64, float: Option<u8>) -> Option<String> {
        let known = &self.known;
        if let Some(value) = float.and_then(|size| self.float_at(address, size)) {
            return Some(value);
        }
        let function =
            known.function(known.subject.memory.processor.split(address).0).map(|function| known.name_of(function));
        let data = || {
            known.data(address).map(|data| match address - data.address {
                0 => data.name.clone(),
                offset => format!("{}+{offset:#x}", data.name),
            })
        };
        let text = || {
            known
                .literal(address)
                .filter(|text| text.len() > 1 && !known.subject.memory.is_code(address))
                .map(|text| format!("{:?}", text.chars().take(80).collect::<String>()))
        };
        known.annotations.name(address).or(function).map(String::from).or_else(data).or_else(text)
    }

    fn float_at(&self, address: u64, size: u8) -> Option<String> {
        let bits = self.known.subject.memory.constant(address, size.min(8))?;
        match size {
            4 => Some(format!("{:?}", f32::from_bits(bits as u32))),
            8 => Some(format!("{:?}", f64::from_bits(bits))),
            _ => None,
        }
    }

    /// The numbers that `function` loads or spells out, other than the small ones that all code has.
    pub fn constants(&self, function: &Function) -> Vec<Constant> {
        let memory = &self.known.subject.memory;
        let mut constants: Vec<Constant> = Vec::new();
        for (site, _, uses) in &self.trace(function).steps {
            for used in uses {
                let integer = |value: u64, size: u8| {
                    let value = value & u64::MAX >> (64 - 8 * u32::from(size.clamp(1, 8)));
                    (crate::memory::sign_extend(value, 8 * u32::from(size.clamp(1, 8))).unsigned_abs() > 16)
                        .then(|| (format!("{value:#x}"), format!("u{}", size * 8)))
                };
                let (found, address) = match *used {
                    Use::Number { value, size, stored_at } => (integer(value, size), stored_at),
                    Use::Memory { to, kind: ReferenceKind::Read, size, is_float: true } => {
                        (self.float_at(to, size).map(|value| (value, format!("f{}", size * 8))), Some(to))
                    }
                    Use::Memory { to, kind: ReferenceKind::Read, size: size @ 1..=8, .. }
                        if memory.patch(to).is_none() =>
                    {
                        (memory.constant(to, size).and_then(|value| integer(value, size)), Some(to))
                    }
                    Use::Memory { .. } => continue,
                };
                if let Some((value, kind)) =
                    found.filter(|(value, _)| constants.iter().all(|known| known.value != *value))
                {
                    constants.push(Constant { value, kind, address: address.map(Address), used_at: Address(*site) });
                }
            }
            if constants.len() >= MAX_CONSTANTS {
                break;
            }
        }
        constants
    }
}

impl std::fmt::Display for Instruction {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{}  {}", self.address, self.text)?;
        self.comment.iter().try_for_each(|comment| write!(out, "  ; {comment}"))
    }
}
