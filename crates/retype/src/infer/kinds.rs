//! Turns what is known of nodes and classes into types.

use std::collections::{BTreeMap, BTreeSet};

use super::classes::{Called, Nature, Nodes};
use super::fields::{Layout, Part};
use super::uses::{Spot, Usage, Uses};
use crate::Block;
use crate::data::view_name;
use crate::tree::{Local, Sort};
use crate::types::{BYTE, Field, GAP, Prototype, Record, Sign, Type, Types, fill_gaps};

/// An offset beyond this is no field's.
const LARGEST_RECORD: u64 = 1 << 24;
/// A view of a field is made for a use that is at least one in so many.
const RAREST_VIEW: usize = 8;

pub struct Kinds<'a> {
    pub types: &'a mut Types,
    nodes: &'a Nodes,
    /// New records are called this, with a number.
    prefix: &'a str,
    count: usize,
    stated_names: BTreeSet<String>,
    /// What the pointers of each class point to.
    pointees: BTreeMap<usize, Type>,
    /// The classes whose pointees are being worked out.
    under_way: BTreeSet<usize>,
    of_numbers: BTreeMap<(Option<u64>, Vec<Spot>), Type>,
    /// The records that still need their fields, with their sizes where those are known.
    pending: Vec<(usize, Uses, Option<u64>)>,
}

fn gap_name(offset: u64) -> String {
    format!("{GAP}{offset:x}")
}

impl<'a> Kinds<'a> {
    pub fn new(types: &'a mut Types, nodes: &'a Nodes, prefix: &'a str) -> Self {
        let names = types.records.iter().map(|record| &record.name);
        let stated_names = names.filter(|name| name.starts_with(prefix)).cloned().collect();
        Self {
            types,
            nodes,
            prefix,
            count: 0,
            stated_names,
            pointees: BTreeMap::new(),
            under_way: BTreeSet::new(),
            of_numbers: BTreeMap::new(),
            pending: Vec::new(),
        }
    }

    pub fn of(&mut self, node: usize) -> Type {
        let value = &self.nodes.values[node];
        if value.nature == Nature::Pointer { self.pointee(node).pointer() } else { self.number(value.sort, &[node]) }
    }

    fn number(&self, sort: Sort, nodes: &[usize]) -> Type {
        let votes: i32 = nodes.iter().map(|node| self.nodes.values[*node].votes).sum();
        match sort {
            Sort::Integer(size @ ..=8) if votes > 0 || votes == 0 && size == 4 => Type::Integer(size, Sign::Signed),
            _ => sort.unsigned(),
        }
    }

    fn pointee(&mut self, node: usize) -> Type {
        let leader = self.nodes.leader(node);
        let class = self.nodes.class(leader);
        if let Some(known) = class.known.as_ref().or(self.pointees.get(&leader)) {
            return known.clone();
        }
        let period = class.uses.outline().period();
        let uses = period.map_or_else(|| class.uses.clone(), |period| class.uses.folded(period));
        // A pointer to its own kind needs a struct.
        let is_circular = !self.under_way.insert(leader);
        let kind = match &class.called {
            Some(called) if uses.spots.is_empty() => self.function(called),
            _ if uses.spots.keys().all(|spot| spot.size() == 0) => match period {
                _ if class.is_text => Type::Char,
                Some(size @ (1 | 2 | 4 | 8)) => Type::Integer(size as u8, Sign::Unsigned),
                _ => Type::Void,
            },
            _ if is_circular => self.record(uses, period),
            _ => self.element(uses, period),
        };
        let kind = if kind.is_byte() && (class.is_text || kind != BYTE) { Type::Char } else { kind };
        self.pointees.entry(leader).or_insert(kind).clone()
    }

    /// Its pointers have no types, so that no type holds itself.
    fn function(&mut self, called: &Called) -> Type {
        let loosely = |exact: &Type, node: usize| match exact {
            Type::Integer(4.., _) if self.nodes.is_pointer(node) => Type::Void.pointer(),
            Type::Integer(size @ 4.., _) => self.number(Sort::Integer(*size), &[node]),
            _ => exact.clone(),
        };
        let parameters = called.exact.parameters.iter().zip(&called.arguments);
        let parameters = parameters.map(|(exact, node)| loosely(exact, *node)).collect();
        let result = loosely(&called.exact.result, called.result);
        Type::Function(Prototype { result, parameters, is_open: called.exact.is_open }.into())
    }

    /// A number or a pointer if that is all there is, and else a record.
    fn element(&mut self, uses: Uses, size: Option<u64>) -> Type {
        /// A loop that is unrolled uses so many numbers in a step.
        const UNROLLED: usize = 4;
        let outline = uses.outline();
        let width = outline.spots.first().map_or(1, |spot| spot.size);
        let is_uniform = outline.spots.iter().all(|spot| spot.size == width);
        let is_unrolled =
            is_uniform && outline.spots.len() >= UNROLLED && size == Some(width * outline.spots.len() as u64);
        let (uses, size) = if is_unrolled && width < 8 { (uses.folded(width), Some(width)) } else { (uses, size) };

        let layout = Layout::of(self.types, &uses, size.unwrap_or(LARGEST_RECORD), false);
        let mut parts = layout.parts.into_iter().filter(|(_, (_, part))| !matches!(part, Part::Mark));
        match (parts.next(), parts.next()) {
            (None, _) => BYTE,
            (Some((0, (own, Part::Views(views)))), None) if size.is_none_or(|size| size == own) => {
                match &self.views(views)[..] {
                    [only] => only.clone(),
                    _ => self.record(uses, size),
                }
            }
            _ => self.record(uses, size),
        }
    }

    /// Those that hold only numbers, and the same ones, are one.
    fn record(&mut self, uses: Uses, size: Option<u64>) -> Type {
        let has_pointers = uses.spots.values().flat_map(|usage| &usage.nodes).any(|node| self.nodes.is_pointer(*node));
        if has_pointers {
            return self.new_record(uses, size);
        }
        let layout = (size, uses.spots.keys().cloned().collect());
        if let Some(known) = self.of_numbers.get(&layout) {
            return known.clone();
        }
        let record = self.new_record(uses, size);
        self.of_numbers.insert(layout, record.clone());
        record
    }

    fn new_record(&mut self, uses: Uses, size: Option<u64>) -> Type {
        let name = loop {
            self.count += 1;
            let name = format!("{}{}", self.prefix, self.count);
            if !self.stated_names.contains(&name) {
                break name;
            }
        };
        let record = Record { name, size: size.unwrap_or(0), is_whole: size.is_some(), ..Record::default() };
        let record = self.types.add(record);
        self.pending.push((record, uses, size));
        Type::Record(record)
    }

    /// Makes the uses of a class the fields of a stated record.
    pub fn complete(&mut self, record: usize, node: usize) {
        self.pointees.insert(self.nodes.leader(node), Type::Record(record));
        self.pending.push((record, self.nodes.class(node).uses.clone(), None));
    }

    /// Gives each new record its fields.
    pub fn finish(&mut self) {
        while let Some((record, uses, size)) = self.pending.pop() {
            let word = u64::from(self.types.word);
            let found = self.fields(&uses, size);
            let end = found.iter().map(|field| field.offset + self.types.size(&field.kind)).max().unwrap_or(0);
            let has_pointers = found.iter().any(|field| field.kind.is_pointer());
            let size = size.unwrap_or(if has_pointers { end.next_multiple_of(word) } else { end });
            let mut fields = fill_gaps(self.types, found, size, gap_name);
            // A table's first values may have pointers there.
            for field in fields.iter_mut().filter(|field| field.name == gap_name(field.offset)) {
                let length = self.types.size(&field.kind);
                if self.types.records[record].is_whole && (field.offset | length).is_multiple_of(word) {
                    field.kind = self.types.unsigned_word().array(length / word);
                }
            }
            self.types.records[record].fields = fields;
            self.types.records[record].size = size;
        }
    }

    /// The types of the values that start at one place, the widest first.
    fn views(&mut self, views: BTreeMap<Sort, Usage>) -> Vec<Type> {
        let widest = views.keys().filter(|sort| matches!(sort, Sort::Integer(..=8))).map(|sort| sort.size()).max();
        let mut kinds = Vec::new();
        for (sort, usage) in views {
            // That is the wider one, cut short.
            if !usage.is_stored && !sort.is_float() && Some(sort.size()) < widest {
                continue;
            }
            let with = |nature: Nature| usage.nodes.iter().filter(|node| self.nodes.nature(**node) == nature).count();
            let [pointers, numbers] = [with(Nature::Pointer), with(Nature::Number)];
            if pointers > 0 && pointers * RAREST_VIEW >= numbers {
                kinds.push(self.commonest_pointer(&usage.nodes));
            }
            if pointers == 0 || numbers > 1 && numbers * RAREST_VIEW >= pointers {
                kinds.push(self.number(sort, &usage.nodes));
            }
        }
        kinds.sort_by_key(|kind| std::cmp::Reverse(self.types.size(kind)));
        kinds
    }

    fn commonest_pointer(&mut self, nodes: &[usize]) -> Type {
        let mut counts = BTreeMap::<usize, usize>::new();
        for node in nodes.iter().filter(|node| self.nodes.is_pointer(**node)) {
            let class = self.nodes.class(*node);
            if class.has_shape() || class.is_text || !class.uses.steps.is_empty() {
                *counts.entry(self.nodes.leader(*node)).or_default() += 1;
            }
        }
        let total: usize = counts.values().sum();
        match counts.into_iter().max_by_key(|(_, count)| *count) {
            Some((leader, count)) if 2 * count >= total => self.pointee(leader).pointer(),
            _ => Type::Void.pointer(),
        }
    }

    fn fields(&mut self, uses: &Uses, size: Option<u64>) -> Vec<Field> {
        let layout = Layout::of(self.types, uses, size.unwrap_or(LARGEST_RECORD), size.is_some());
        let parts: Vec<_> = layout.parts.into_iter().collect();
        let mut fields = Vec::new();
        for (place, (offset, (own, part))) in parts.iter().enumerate() {
            let name = format!("field_{offset:x}");
            let later = &parts[place + 1..];
            let room = later.first().map(|(next, _)| *next).or(size).map_or(*own, |end| end - offset);
            let (kind, sizes): (Type, BTreeSet<u64>) = match part {
                Part::Views(views) => {
                    for (number, kind) in self.views(views.clone()).into_iter().enumerate() {
                        let view =
                            if number == 0 { name.clone() } else { format!("{name}_{}", view_name(self.types, &kind)) };
                        fields.push(Field::new(view, *offset, kind));
                    }
                    continue;
                }
                Part::Array(period, element) => {
                    let kind = self.element(element.clone(), Some(*period));
                    let length = room / self.types.size(&kind).max(1);
                    (kind.array(length), element.spots.keys().map(|spot| spot.size()).collect())
                }
                Part::Mark => (BYTE.array(room), BTreeSet::from([1])),
            };
            // A pointer, or a number shorter than any element's, is not in the array. A longer one may be several elements.
            let shortest = sizes.iter().copied().min().unwrap_or(1);
            let is_foreign = |(sort, usage): (&Sort, &Usage)| {
                let is_pointer = usage.nodes.iter().all(|node| self.nodes.is_pointer(*node));
                usage.is_stored && u64::from(sort.size()) < shortest
                    || is_pointer && !sizes.contains(&sort.size().into())
            };
            let is_end = |part: &Part| matches!(part, Part::Views(views) if views.iter().all(is_foreign));
            let reach = later.iter().find(|(_, (_, part))| is_end(part)).map_or(u64::MAX, |(end, _)| *end);
            fields.push(Field { reach: Some(reach), ..Field::new(name, *offset, kind) });
        }
        fields
    }

    /// The type of another library's variable, if it is used as one number or pointer.
    pub fn variable(&mut self, node: usize) -> Option<Type> {
        let spots = &self.nodes.class(node).uses.spots;
        let mut used = spots.iter().filter(|(spot, _)| spot.size() > 0);
        let (spot, usage) = used.next()?;
        if used.next().is_some() || spots.keys().any(|spot| spot.offset != 0 || spot.stride() > 0) {
            return None;
        }
        self.views([(spot.sort, usage.clone())].into()).into_iter().next()
    }

    pub fn block(&mut self, node: usize, block: &Block) -> Vec<Field> {
        let stated = block.stated.iter().filter_map(|(offset, it)| Some((*offset, it.kind.clone()?)));
        self.fields_around(node, &stated.collect(), block.size)
    }

    /// The fields that are known, by offset, and those that the code shows between them.
    fn fields_around(&mut self, node: usize, known: &BTreeMap<u64, Type>, size: u64) -> Vec<Field> {
        let mut uses = self.nodes.class(node).uses.clone();
        let mut stated: Vec<Field> = Vec::new();
        for (&offset, kind) in known {
            let end = offset + self.types.size(kind);
            let is_free = stated.last().is_none_or(|last| last.offset + self.types.size(&last.kind) <= offset);
            if is_free && offset < end && end <= size {
                let is_within = |place: i64| (offset.cast_signed()..end.cast_signed()).contains(&place);
                uses.spots.retain(|spot, _| !is_within(spot.offset) && !is_within(spot.end() - 1));
                uses.mark(offset.cast_signed());
                stated.push(Field::new(format!("field_{offset:x}"), offset, kind.clone()));
            }
        }
        let mut fields = self.fields(&uses, Some(size));
        for field in stated {
            let end = field.offset + self.types.size(&field.kind);
            fields.retain(|other| other.offset >= end || other.offset + self.types.size(&other.kind) <= field.offset);
            fields.push(field);
        }
        fields.sort_by_key(|field| field.offset);
        fields
    }

    /// A register that is used in parts is a union of arrays. Anything longer is a struct.
    pub fn local(&mut self, node: usize, local: &Local) -> Type {
        let uses = &self.nodes.class(node).uses;
        let record = self.types.add(Record { size: local.size, ..Record::default() });
        if local.is_frame || local.size > 16 {
            let found = self.fields_around(node, &self.nodes.class(node).parts, local.size);
            self.types.records[record].fields = fill_gaps(self.types, found, local.size, gap_name);
            return Type::Record(record);
        }
        let mut sorts: BTreeSet<_> =
            uses.spots.keys().map(|spot| spot.sort).filter(|sort| *sort != Sort::Other).collect();
        sorts.insert(Sort::Integer(local.size.next_power_of_two() as u8));
        let mut fields = Vec::new();
        for kind in sorts.into_iter().map(Sort::unsigned) {
            let name = self.types.declare(&kind, "");
            fields.push(match local.size / self.types.size(&kind) {
                ..=1 => Field::new(format!("as_{name}"), 0, kind),
                length => Field::new(format!("{name}s"), 0, kind.array(length)),
            });
        }
        fields.sort_by_key(|field| std::cmp::Reverse(self.types.size(&field.kind)));
        self.types.records[record] = Record { size: local.size, fields, is_union: true, ..Record::default() };
        Type::Record(record)
    }
}
