//! The original, loaded where no small number can be taken for one of its addresses.

use std::borrow::Cow;
use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use native::{Data, Function, FunctionKind, Memory, Patch, Processor, Reference, ReferenceKind, Summary};
use object::{Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationFlags, RelocationTarget, SectionKind};
use serde::{Deserialize, Serialize};

use super::layout::Layout;
use crate::code::op::Slot;

type Registers = Rc<Vec<Slot>>;

/// A thread-local variable has no address, so a name gives its offset from here.
pub const THREAD_LOCAL: u64 = 1 << 62;

/// The name by which a rebuild means all of the original's thread-local variables, as one.
pub const THREAD_BLOCK: &str = "thread_locals";

/// What the index of the original holds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Index<'a> {
    pub summary: Cow<'a, Summary>,
    pub functions: Cow<'a, [Function]>,
    pub data: Cow<'a, [Data]>,
    pub patches: Cow<'a, [Patch]>,
    pub references: Cow<'a, [Reference]>,
}

pub struct Original {
    /// What was added to every address.
    pub bias: u64,
    pub layout: Layout,
    pub summary: Summary,
    pub memory: Memory,
    pub functions: Vec<Function>,
    pub data: Vec<Data>,
    /// Sorted by where they come from.
    pub references: Vec<Reference>,
    /// The addresses in data that something refers to, sorted.
    pub landmarks: Vec<u64>,
    /// The places inside functions that data points to.
    pub labels: BTreeSet<u64>,
    /// Where its thread-local variables start.
    pub thread_block: u64,
    pub thread_names: Vec<(String, u64)>,
    /// For each table slot that locates a thread-local variable, the variable's address.
    pub thread_slots: BTreeMap<u64, u64>,
    callers: OnceCell<BTreeMap<u64, Vec<u64>>>,
    /// As [`super::World::may_take`] found, by function and depth. It holds for every check.
    pub may_take: RefCell<BTreeMap<(u64, u32), Registers>>,
}

impl Original {
    /// `pushed` is what a call takes off the stack pointer.
    pub fn load(file: Vec<u8>, index: Index<'_>, pushed: u64) -> Self {
        let mut summary = index.summary.into_owned();
        let processor = summary.machine.processor;
        let bias = match processor.word() {
            _ if !summary.position_independent || summary.base >= 1 << 20 => 0,
            8 => 0x55_0000_0000,
            _ => 0x4000_0000,
        };
        for region in &mut summary.regions {
            region.address += bias;
        }
        if let Some(got) = &mut summary.got {
            *got += bias;
        }
        let mut original = Self {
            bias,
            layout: Layout::new(processor.word(), summary.base + bias, pushed),
            memory: Memory::new(processor, Vec::new(), Vec::new(), Vec::new()),
            summary,
            functions: index.functions.into_owned(),
            data: index.data.into_owned(),
            references: index.references.into_owned(),
            landmarks: Vec::new(),
            labels: BTreeSet::new(),
            thread_block: 0,
            thread_names: Vec::new(),
            thread_slots: BTreeMap::new(),
            callers: OnceCell::new(),
            may_take: RefCell::default(),
        };
        for function in &mut original.functions {
            function.address += bias;
            if let Some(to) = &mut function.leads_to {
                *to += bias;
            }
        }
        for data in &mut original.data {
            data.address += bias;
        }
        for reference in &mut original.references {
            reference.from += bias;
            reference.to = reference.to.wrapping_add(bias);
            if reference.kind > ReferenceKind::Jump {
                original.landmarks.push(reference.to);
            }
        }
        original.landmarks.sort_unstable();
        original.landmarks.dedup();
        let mut patches = index.patches.into_owned();
        for patch in &mut patches {
            patch.address += bias;
            patch.value = patch.value.wrapping_add(if patch.is_pointer { bias } else { 0 });
            let holder = native::function_containing(&original.functions, patch.value);
            if patch.is_pointer && holder.is_some_and(|it| it.is_own() && processor.split(patch.value).0 > it.address) {
                original.labels.insert(processor.split(patch.value).0);
            }
        }
        if let Ok(parsed) = object::File::parse(&*file) {
            patches.extend(original.place_thread_locals(&parsed, &file));
            patches.sort_by_key(|patch| patch.address);
        }
        original.memory = Memory::new(processor, file, original.summary.regions.clone(), patches);
        original
    }

    /// Does the loader's work for thread-local variables.
    fn place_thread_locals(&mut self, file: &object::File, bytes: &[u8]) -> Vec<Patch> {
        let processor = self.summary.machine.processor;
        let word = processor.word();
        let is_local = |it: &object::Section| matches!(it.kind(), SectionKind::Tls | SectionKind::UninitializedTls);
        let sections: Vec<_> = file.sections().filter(is_local).collect();
        let start = sections.iter().map(ObjectSection::address).min().unwrap_or(0);
        let end = sections.iter().map(|it| it.address().saturating_add(it.size())).max().unwrap_or(0);
        let align = sections.iter().map(ObjectSection::align).max().unwrap_or(1).clamp(1, 1 << 12);
        let pointer = self.layout.thread_pointer();
        self.thread_block = match processor {
            Processor::X86 | Processor::X86_64 => pointer - (end - start).min(1 << 18).next_multiple_of(align),
            _ => pointer + (2 * u64::from(word)).next_multiple_of(align),
        };
        if !sections.is_empty() {
            self.thread_names.push((THREAD_BLOCK.to_owned(), self.thread_block));
        }
        for symbol in file.dynamic_symbols().chain(file.symbols()) {
            if let (Ok(name), object::SymbolKind::Tls, false) = (symbol.name(), symbol.kind(), symbol.is_undefined()) {
                self.thread_names.push((name.to_owned(), self.thread_block.wrapping_add(symbol.address())));
            }
        }

        let table = file.dynamic_symbol_table();
        let mut patches = Vec::new();
        for (address, relocation) in file.dynamic_relocations().into_iter().flatten() {
            let RelocationFlags::Elf { r_type } = relocation.flags() else { continue };
            let address = address.wrapping_add(self.bias);
            let stored = |address: u64| {
                let region = native::Region::holding(&self.summary.regions, address)?;
                let rest = bytes.get(region.file_offset.checked_add(address - region.address)? as usize..)?;
                Some(processor.number(rest.get(..word.into())?))
            };
            let mut offset = relocation.addend().cast_unsigned();
            if relocation.has_implicit_addend() {
                offset = stored(address).unwrap_or(0);
            }
            if let (RelocationTarget::Symbol(index), Some(table)) = (relocation.target(), &table) {
                offset = offset.wrapping_add(table.symbol_by_index(index).map_or(0, |symbol| symbol.address()));
            }
            let variable = self.thread_block.wrapping_add(offset);
            let next = address.wrapping_add(word.into());
            let (address, value) = match (processor, r_type.0) {
                (Processor::X86_64, 18) | (Processor::X86, 14) | (Processor::Aarch64, 1030) => {
                    (address, variable.wrapping_sub(pointer))
                }
                (Processor::X86_64, 17) | (Processor::X86, 36) => (address, offset),
                // A module's number, before an offset that the file may already hold.
                (Processor::X86_64, 16) | (Processor::X86, 35) => (next, stored(next).unwrap_or(0)),
                _ => continue,
            };
            self.thread_slots.insert(address, variable);
            patches.push(Patch { address, value, size: word, is_pointer: false, is_fixed: true });
        }
        patches
    }

    /// The address that a user knows.
    pub fn shown(&self, address: u64) -> u64 {
        match address.checked_sub(self.thread_block) {
            Some(offset) if offset < 1 << 18 => THREAD_LOCAL + offset,
            _ => address.wrapping_sub(self.bias),
        }
    }

    /// The address here of one that a user knows.
    pub fn loaded(&self, address: u64) -> u64 {
        match address.checked_sub(THREAD_LOCAL) {
            Some(offset) if offset < 1 << 18 => self.thread_block + offset,
            _ => address.wrapping_add(self.bias),
        }
    }

    pub fn function(&self, address: u64) -> Option<&Function> {
        native::function_at(&self.functions, address)
    }

    /// The functions that call the one at `address`, the smallest first.
    pub fn callers(&self, address: u64) -> &[u64] {
        let all = self.callers.get_or_init(|| {
            let mut calls = BTreeSet::new();
            for call in self.references.iter().filter(|it| it.kind == ReferenceKind::Call) {
                let callee = self.function(call.to).and_then(|function| function.leads_to).unwrap_or(call.to);
                if let Some(caller) = native::function_containing(&self.functions, call.from)
                    && caller.kind == FunctionKind::Function
                {
                    calls.insert((callee, caller.size, caller.address));
                }
            }
            let mut all = BTreeMap::<_, Vec<_>>::new();
            for (callee, _, caller) in calls {
                all.entry(callee).or_default().push(caller);
            }
            all
        });
        all.get(&address).map_or(&[], Vec::as_slice)
    }

    pub fn references_from(&self, function: &Function) -> &[Reference] {
        let rest = &self.references[self.references.partition_point(|it| it.from < function.address)..];
        &rest[..rest.partition_point(|it| it.from < function.end())]
    }

    /// Every name that the file gives, with its address.
    pub fn names(&self) -> impl Iterator<Item = (&str, u64)> {
        let named = self.functions.iter().filter(|it| it.is_named && it.kind != FunctionKind::Thunk);
        let functions =
            named.flat_map(|it| it.aliases.iter().chain([&it.name]).map(|name| (name.as_str(), it.address)));
        let data = self.data.iter().map(|data| (data.name.as_str(), data.address));
        functions.chain(data).chain(self.thread_names.iter().map(|(name, address)| (name.as_str(), *address)))
    }
}
