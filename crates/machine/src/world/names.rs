//! What things are called, and what the rebuild's names leave open.

use std::collections::BTreeSet;

use native::{Defined, Definition, ReferenceKind, RegionKind, Type};

use super::World;
use super::original::THREAD_BLOCK;

/// A variable whose first value, or size, is not the original's.
pub struct OtherFirstValue {
    pub name: String,
    pub original: String,
    pub rebuild: String,
}

impl World {
    /// A function or variable by its name, or else as listings call it.
    pub fn label(&self, address: u64) -> String {
        if let Some(import) = self.import_name(address) {
            return import.to_owned();
        }
        if self.is_rebuilds(address) && self.memory(address).region(address).is_some() {
            return self
                .rebuilt
                .defined(address)
                .map_or("a constant of the rebuild".into(), |it| offset_from(&it.name, address - it.address));
        }
        let is_holder =
            |start: u64| address.checked_sub(start).is_some_and(|offset| offset < self.size_at(start).max(1));
        // The name for all the thread-local variables says nothing of the first of them.
        let named = self.rebuilt.names.iter().filter(|(name, start)| is_holder(**start) && *name != THREAD_BLOCK);
        match named.min_by_key(|(name, start)| (address - **start, name.len(), *name)) {
            Some((name, start)) => offset_from(name, address - start),
            None if self.is_function(address) => format!("sub_{:x}", self.original.shown(address)),
            None => format!("data_{:x}", self.original.shown(address)),
        }
    }

    /// The size of the variable that starts at `start`, or zero.
    fn size_at(&self, start: u64) -> u64 {
        let stated = native::data_containing(&self.original.data, start).map_or(0, |data| data.size);
        self.rebuilt.sizes.get(&start).copied().unwrap_or(stated)
    }

    /// Assembly with its addresses as the original's file has them.
    pub(super) fn without_bias(&self, text: &str) -> String {
        let mut pieces = text.split("0x");
        let mut shown = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let (digits, rest) = piece.split_at(piece.find(|it: char| !it.is_ascii_hexdigit()).unwrap_or(piece.len()));
            match u64::from_str_radix(digits, 16).ok().filter(|number| self.original.memory.region(*number).is_some()) {
                Some(address) => shown += &format!("{:#x}{rest}", self.original.shown(address)),
                None => shown += &format!("0x{piece}"),
            }
        }
        shown
    }

    pub fn size_of(&self, kind: &Type) -> u64 {
        match kind {
            Type::Array(length, element) => u64::from(*length).saturating_mul(self.size_of(element)),
            Type::Named(name) => match self.rebuilt.linked.described.types.definitions.get(name) {
                Some(
                    Definition::Struct { size, .. } | Definition::Union { size, .. } | Definition::Enum { size, .. },
                ) => (*size).into(),
                None => 0,
            },
            _ => self.instructions.convention.scalar_size(kind).unwrap_or(0).into(),
        }
    }

    /// What the rebuild's function refers to, itself or through its own helpers and data, as it was laid out.
    fn reached(&self) -> Vec<u64> {
        let mut reached = vec![self.rebuilt.entry];
        let mut done = 0;
        while let Some(address) = reached.get(done).copied() {
            done += 1;
            let Some(defined) = self.rebuilt.defined(address) else { continue };
            if defined.is_function && address != self.rebuilt.entry && self.rebuilt.meant.contains_key(&defined.address)
            {
                continue;
            }
            for used in self.rebuilt.uses(defined.address..defined.address + defined.size) {
                let used = self.rebuilt.defined(used).map_or(used, |it| it.address);
                if !reached.contains(&used) {
                    reached.push(used);
                }
            }
        }
        reached
    }

    /// For each name of the rebuild's that may mean something unnamed in the original: the name, and the address that
    /// it most likely means. They are paired in the order in which the two functions first refer to them.
    pub fn unsettled_names(&self) -> Vec<(String, u64)> {
        let mut unknown = [Vec::new(), Vec::new()];
        let called = self.callees(self.rebuilt.entry);
        for address in self.reached() {
            let is_variable = self.memory(address).region(address).is_some_and(|it| it.kind == RegionKind::Variable);
            match (self.rebuilt.defined(address), self.import_name(address)) {
                (Some(defined), _) if is_variable && !self.rebuilt.meant.contains_key(&address) => {
                    unknown[0].push(defined.name.clone());
                }
                (_, Some(name))
                    if self.is_rebuilds(address)
                        && self
                            .import(address)
                            .is_some_and(|it| it.result.is_none() && it.parameters.is_empty() && it.is_open) =>
                {
                    unknown[usize::from(called.contains(&Some(address)))].push(name.to_owned());
                }
                _ => {}
            }
        }
        let mut pairs = Vec::new();
        for (names, candidates) in unknown.into_iter().zip(self.unnamed_referents()) {
            let Some(last) = candidates.last().copied() else { continue };
            let addresses = candidates.into_iter().chain(std::iter::repeat(last));
            pairs.extend(names.into_iter().zip(addresses.map(|address| self.original.shown(address))));
        }
        pairs
    }

    /// The variables, and the functions, that the original's function refers to and that have no name.
    fn unnamed_referents(&self) -> [Vec<u64>; 2] {
        let original = &self.original;
        let used: BTreeSet<u64> = self.reached().into_iter().collect();
        let mut found = [Vec::new(), Vec::new()];
        for reference in
            original.function(self.rebuilt.original).into_iter().flat_map(|it| original.references_from(it))
        {
            let word = u64::from(self.instructions.convention.word);
            let thread_local =
                [reference.to, reference.to + word].iter().find_map(|slot| original.thread_slots.get(slot));
            let through_table = original.memory.patch(reference.to).filter(|patch| patch.is_fixed && patch.is_pointer);
            let address = thread_local.copied().or(through_table.map(|patch| patch.value)).unwrap_or(reference.to);
            let is_data = original.memory.region(address).is_some_and(|region| match region.kind {
                RegionKind::Constant => {
                    reference.kind == ReferenceKind::Address && original.memory.text(address).is_none_or(str::is_empty)
                }
                kind => kind == RegionKind::Variable,
            });
            let is_function = original.function(address).is_some_and(|it| it.is_own() && !self.is_helper(address));
            let label = self.label(address);
            let is_unnamed = (label.starts_with("data_") || label.starts_with("sub_")) && !used.contains(&address);
            let list = &mut found[usize::from(is_function)];
            if (is_data || is_function || thread_local.is_some()) && is_unnamed && !list.contains(&address) {
                list.push(address);
            }
        }
        found
    }

    /// The first of the named variables that the rebuild's function reaches, and defines otherwise than the original.
    pub fn other_first_value(&self) -> Option<OtherFirstValue> {
        self.reached().into_iter().find_map(|own| {
            let defined = self.rebuilt.defined(own).filter(|defined| !defined.is_function)?;
            self.compare_first_values(defined, *self.rebuilt.meant.get(&own)?)
        })
    }

    fn compare_first_values(&self, defined: &Defined, address: u64) -> Option<OtherFirstValue> {
        let ours = &self.original.memory;
        let theirs = &self.rebuilt.linked.memory;
        ours.region(address)?;
        let size = self.size_at(address);
        if size > defined.size {
            let [original, rebuild] = [size, defined.size].map(|size| format!("{size} bytes"));
            return Some(OtherFirstValue { name: format!("the size of {}", defined.name), original, rebuild });
        }
        let word = self.instructions.convention.word;
        let length = if size > 0 { size } else { defined.size };
        for offset in (0..length).step_by(word.into()) {
            let size = (length - offset).min(word.into()) as u8;
            let a = ours.number(address + offset, size).unwrap_or(0);
            let b = theirs.number(defined.address + offset, size).unwrap_or(0);
            // A pointer to something of the rebuild's own is followed only to text.
            let is_own_pointer = theirs.patch(defined.address + offset).is_some() && self.is_rebuilds(b);
            let may_be_alike = is_own_pointer && (self.is_same_text(a, b) || theirs.is_code(b) && ours.is_code(a));
            if a != b && !may_be_alike {
                let name = format!("the first value of {}", offset_from(&defined.name, offset));
                return Some(OtherFirstValue {
                    name,
                    original: self.value_text(a.into(), size),
                    rebuild: self.value_text(b.into(), size),
                });
            }
        }
        None
    }

    /// The bytes of the constant string at `address`, without its end.
    pub fn constant_text(&self, address: u64) -> Option<&[u8]> {
        let memory = self.memory(address);
        memory.region(address).filter(|region| region.kind == RegionKind::Constant || region.is_code())?;
        let bytes = memory.from(address);
        Some(&bytes[..bytes.iter().position(|byte| *byte == 0)?])
    }

    pub fn is_same_text(&self, a: u64, b: u64) -> bool {
        let is_text =
            |address: u64| !self.memory(address).is_code(address) && self.memory(address).text(address).is_some();
        is_text(a) && is_text(b) && self.constant_text(a).is_some() && self.constant_text(a) == self.constant_text(b)
    }

    /// A value as a user would know it.
    pub fn value_text(&self, value: u128, size: u8) -> String {
        let address = value as u64;
        if size == self.instructions.convention.word && self.memory(address).region(address).is_some() {
            let text =
                self.constant_text(address).filter(|text| text.is_ascii() && !self.memory(address).is_code(address));
            return match text.filter(|text| text.iter().all(|byte| *byte >= b'\t')) {
                Some(text) if !text.is_empty() => format!("{:?}", String::from_utf8_lossy(text)),
                _ => format!("&{}", self.label(address)),
            };
        }
        match crate::code::op::signed(value, u32::from(size) * 8) {
            small @ -0x1000..0 if size >= 4 => small.to_string(),
            _ if value < 0x1000 => value.to_string(),
            _ => format!("{value:#x}"),
        }
    }
}

pub fn offset_from(name: &str, offset: u64) -> String {
    if offset == 0 { name.to_owned() } else { format!("{name}+{offset:#x}") }
}
