//! The types that annotations, headers and debug information state, as `retype` takes them.

use std::collections::{BTreeMap, BTreeSet};

use native::{Definition, Workbench};
use retype::{Field, Record, Sign, Type, Types, fill_gaps};

use crate::names::inner_identifier;

pub struct Importer<'a> {
    workbench: &'a Workbench,
    types: Types,
    records: BTreeMap<String, usize>,
    tags: BTreeSet<String>,
    /// The records that still need their fields.
    pending: Vec<(usize, &'a [native::Field])>,
}

fn unique(name: &str, used: &mut BTreeSet<String>) -> String {
    let mut name = inner_identifier(name);
    while !used.insert(name.clone()) {
        name.push('_');
    }
    name
}

impl<'a> Importer<'a> {
    pub fn new(workbench: &'a Workbench, types: Types) -> Self {
        Self { workbench, types, records: BTreeMap::new(), tags: BTreeSet::new(), pending: Vec::new() }
    }

    /// `None` if the generated C has no such type.
    pub fn kind(&mut self, kind: &native::Type) -> Option<Type> {
        use native::Type as Stated;
        Some(match *kind {
            Stated::Void => Type::Void,
            Stated::Bool => Type::Integer(1, Sign::Unsigned),
            Stated::Char(1) => Type::Char,
            Stated::Signed(size @ (1 | 2 | 4 | 8)) => Type::Integer(size, Sign::Signed),
            Stated::Char(size @ (2 | 4))
            | Stated::Unsigned(size @ (1 | 2 | 4 | 8))
            | Stated::Unknown(size @ (1 | 2 | 4 | 8)) => Type::Integer(size, Sign::Unsigned),
            Stated::Float(size @ (4 | 8 | 10)) => Type::Float(size),
            Stated::Pointer(ref to) => self.kind(to).unwrap_or(Type::Void).pointer(),
            Stated::Array(length @ 1.., ref of) => {
                self.kind(of).filter(|of| self.types.size(of) > 0)?.array(length.into())
            }
            Stated::Named(ref name) => return self.named(name),
            _ => return None,
        })
    }

    fn named(&mut self, name: &str) -> Option<Type> {
        if let Some(record) = self.records.get(name) {
            return Some(Type::Record(*record));
        }
        let (size, fields, is_union) = match self.workbench.definition(name) {
            Some(Definition::Enum { size, .. }) => return self.kind(&native::Type::Unsigned((*size).try_into().ok()?)),
            Some(Definition::Struct { size, fields }) => (*size, &fields[..], false),
            Some(Definition::Union { size, fields }) => (*size, &fields[..], true),
            None => (0, &[][..], false),
        };
        let tag = unique(name, &mut self.tags);
        let record =
            self.types.add(Record { name: tag, size: size.into(), fields: Vec::new(), is_union, is_whole: size > 0 });
        self.records.insert(name.to_owned(), record);
        self.pending.push((record, fields));
        Some(Type::Record(record))
    }

    pub fn finish(mut self) -> Types {
        while let Some((record, stated)) = self.pending.pop() {
            let Record { size, is_union, .. } = self.types.records[record];
            let mut names = BTreeSet::new();
            let mut fields = Vec::new();
            let mut end = 0;
            for field in stated {
                let Some(kind) = self.kind(&field.kind) else { continue };
                let start = u64::from(field.offset);
                let own = self.types.size(&kind);
                let has_room = if is_union { start == 0 } else { start >= end };
                if has_room && own > 0 && start + own <= size && !self.holds(&kind, record) {
                    end = start + own;
                    fields.push(Field::new(unique(&field.name, &mut names), start, kind));
                }
            }
            fields.sort_by_key(|field| (field.offset, u64::MAX - self.types.size(&field.kind)));
            if is_union && size > 0 && fields.first().is_none_or(|widest| self.types.size(&widest.kind) < size) {
                let bytes = Type::Integer(1, Sign::Unsigned).array(size);
                fields.insert(0, Field::new(unique("bytes", &mut names), 0, bytes));
            }
            let gap = |offset: u64| unique(&format!("gap_{offset:x}"), &mut names.clone());
            self.types.records[record].fields = fill_gaps(&self.types, fields, size, gap);
        }
        self.types
    }

    /// Whether a value of `kind` has `record` within it. Only broken debug information says that of a record's own field.
    fn holds(&self, kind: &Type, record: usize) -> bool {
        match kind {
            Type::Array(of, _) => self.holds(of, record),
            Type::Record(inner) => {
                *inner == record
                    || self.types.records[*inner].fields.iter().any(|field| self.holds(&field.kind, record))
            }
            _ => false,
        }
    }
}
