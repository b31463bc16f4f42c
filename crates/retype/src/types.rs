//! C's types, with every size and offset settled, and how C spells them.

use std::rc::Rc;

use crate::tree::Sort;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sign {
    Unsigned,
    Signed,
}

/// Sizes are in bytes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Type {
    Void,
    Integer(u8, Sign),
    Char,
    Float(u8),
    Pointer(Rc<Type>),
    /// A length of zero is left open.
    Array(Rc<Type>, u64),
    /// By its place in [`Types::records`].
    Record(usize),
    Function(Rc<Prototype>),
    /// One that is only handed on, such as a list of arguments.
    Spelled(String),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Prototype {
    pub result: Type,
    pub parameters: Vec<Type>,
    /// More arguments may follow.
    pub is_open: bool,
}

/// A struct or a union.
#[derive(Clone, Debug, Default)]
pub struct Record {
    pub name: String,
    /// Zero while its fields are unknown.
    pub size: u64,
    /// By offset. Those that start together are views of the same bytes, the widest first.
    pub fields: Vec<Field>,
    pub is_union: bool,
    /// Its size is certain, so there can be an array of it.
    pub is_whole: bool,
}

#[derive(Clone, Debug)]
pub struct Field {
    pub name: String,
    pub offset: u64,
    pub kind: Type,
    /// Where an array ends at the latest, if its length is a guess.
    pub reach: Option<u64>,
}

#[derive(Clone, Debug)]
pub struct Types {
    pub word: u8,
    pub char_sign: Sign,
    pub records: Vec<Record>,
}

/// How the name of a field starts that only fills room.
pub const GAP: &str = "gap_";
pub const BYTE: Type = Type::Integer(1, Sign::Unsigned);
pub const INT: Type = Type::Integer(4, Sign::Signed);

impl Type {
    pub fn pointer(self) -> Self {
        Self::Pointer(Rc::new(self))
    }

    pub fn array(self, length: u64) -> Self {
        Self::Array(Rc::new(self), length)
    }

    pub fn pointee(&self) -> Option<&Self> {
        if let Self::Pointer(to) = self { Some(to) } else { None }
    }

    pub fn is_pointer(&self) -> bool {
        self.pointee().is_some()
    }

    pub fn is_byte(&self) -> bool {
        matches!(self, Self::Char | Self::Integer(1, _))
    }
}

impl Field {
    pub fn new(name: String, offset: u64, kind: Type) -> Self {
        Self { name, offset, kind, reach: None }
    }
}

impl Record {
    pub fn keyword(&self) -> &'static str {
        if self.is_union { "union" } else { "struct" }
    }
}

impl Types {
    pub fn unsigned_word(&self) -> Type {
        Type::Integer(self.word, Sign::Unsigned)
    }

    pub fn add(&mut self, record: Record) -> usize {
        self.records.push(record);
        self.records.len() - 1
    }

    /// Zero for a type that has none.
    pub fn size(&self, kind: &Type) -> u64 {
        match kind {
            Type::Array(of, length) => self.size(of).saturating_mul(*length),
            Type::Record(record) => self.records[*record].size,
            _ => self.room(self.sort(kind)),
        }
    }

    /// The bytes that a value takes in memory. An x87 number is padded.
    pub(crate) fn room(&self, sort: Sort) -> u64 {
        match sort {
            Sort::Float(10) => 8 + u64::from(self.word),
            _ => sort.size().into(),
        }
    }

    pub(crate) fn sort(&self, kind: &Type) -> Sort {
        match kind {
            Type::Integer(size, _) => Sort::Integer(*size),
            Type::Char => Sort::Integer(1),
            Type::Pointer(_) => Sort::Integer(self.word),
            Type::Float(size) => Sort::Float(*size),
            _ => Sort::Other,
        }
    }

    /// A pointer counts as unsigned.
    pub(crate) fn sign(&self, kind: &Type) -> Sign {
        match kind {
            Type::Integer(_, sign) => *sign,
            Type::Char => self.char_sign,
            _ => Sign::Unsigned,
        }
    }

    /// The type that C computes with, given a value of `kind`.
    pub(crate) fn promoted(&self, kind: &Type) -> Type {
        match self.sort(kind) {
            Sort::Integer(..4) => INT,
            Sort::Integer(size) => Type::Integer(size, self.sign(kind)),
            _ => kind.clone(),
        }
    }

    /// The type that C brings two operands to.
    pub(crate) fn common(&self, a: &Type, b: &Type) -> Type {
        let rank = |kind: &Type| (matches!(kind, Type::Float(_)), self.size(kind), self.sign(kind) == Sign::Unsigned);
        std::cmp::max_by_key(self.promoted(a), self.promoted(b), rank)
    }

    /// `name` declared as `kind`. With an empty name, the type alone.
    pub fn declare(&self, kind: &Type, name: &str) -> String {
        let base = match kind {
            Type::Void => "void".to_owned(),
            Type::Char => "char".to_owned(),
            Type::Integer(size, Sign::Signed) => format!("i{}", u32::from(*size) * 8),
            Type::Integer(size, Sign::Unsigned) => format!("u{}", u32::from(*size) * 8),
            Type::Float(size) => format!("f{}", u32::from(*size) * 8),
            Type::Spelled(text) => text.clone(),
            Type::Record(record) => format!("{} {}", self.records[*record].keyword(), self.records[*record].name),
            Type::Pointer(to) if matches!(**to, Type::Array(..) | Type::Function(_)) => {
                return self.declare(to, &format!("(*{name})"));
            }
            Type::Pointer(to) => return self.declare(to, &format!("*{name}")),
            Type::Array(of, 0) => return self.declare(of, &format!("{name}[]")),
            Type::Array(of, length) => return self.declare(of, &format!("{name}[{length}]")),
            Type::Function(prototype) => return self.declare_function(prototype, name, &[]),
        };
        format!("{base} {name}").trim_end().to_owned()
    }

    /// `names` are those of the parameters, as far as they have any.
    pub fn declare_function(&self, prototype: &Prototype, name: &str, names: &[String]) -> String {
        let mut list = Vec::new();
        for (position, kind) in prototype.parameters.iter().enumerate() {
            list.push(self.declare(kind, names.get(position).map_or("", String::as_str)));
        }
        match (list.is_empty(), prototype.is_open) {
            (true, false) => list.push("void".into()),
            (false, true) => list.push("...".into()),
            _ => {}
        }
        self.declare(&prototype.result, &format!("{name}({})", list.join(", ")))
    }

    /// The lines of a record's definition, without the `;` that ends it.
    pub(crate) fn define(&self, record: usize) -> Vec<String> {
        let record = &self.records[record];
        let packed = if self.needs_packing(record) { " __attribute__((packed))" } else { "" };
        let head = format!("{}{packed} {}", record.keyword(), record.name);
        let mut lines = vec![format!("{} {{", head.trim_end())];
        for views in record.fields.chunk_by(|a, b| a.offset == b.offset && !record.is_union) {
            let declared: Vec<_> = views.iter().map(|field| self.declare(&field.kind, &field.name) + ";").collect();
            match &declared[..] {
                [only] => lines.push(format!("    {only}")),
                _ => lines.push(format!("    union {{ {} }};", declared.join(" "))),
            }
        }
        lines.push("}".into());
        lines
    }

    /// The numbers are declared to lie anywhere, so only pointers have an alignment.
    fn alignment(&self, kind: &Type) -> u64 {
        match kind {
            Type::Pointer(_) => self.word.into(),
            Type::Array(of, _) => self.alignment(of),
            Type::Record(record) => self.widest_alignment(&self.records[*record]),
            _ => 1,
        }
    }

    fn widest_alignment(&self, record: &Record) -> u64 {
        record.fields.iter().map(|field| self.alignment(&field.kind)).max().unwrap_or(1)
    }

    fn needs_packing(&self, record: &Record) -> bool {
        let is_displaced = |field: &Field| !field.offset.is_multiple_of(self.alignment(&field.kind));
        record.fields.iter().any(is_displaced) || !record.size.is_multiple_of(self.widest_alignment(record))
    }

    /// Adds the records that `kind` leads to, each after those that it holds. Those below `first` are left out.
    pub(crate) fn gather(&self, kind: &Type, first: usize, found: &mut Vec<usize>) {
        let mut pending = vec![kind];
        while let Some(kind) = pending.pop() {
            self.gather_held(kind, first, found, &mut pending);
        }
    }

    fn gather_held<'a>(&'a self, kind: &'a Type, first: usize, found: &mut Vec<usize>, pending: &mut Vec<&'a Type>) {
        match kind {
            Type::Pointer(to) => pending.push(to),
            Type::Function(prototype) => pending.extend(prototype.parameters.iter().chain([&prototype.result])),
            Type::Array(of, _) => self.gather_held(of, first, found, pending),
            Type::Record(record) if *record >= first && !found.contains(record) => {
                for field in &self.records[*record].fields {
                    self.gather_held(&field.kind, first, found, pending);
                }
                found.push(*record);
            }
            _ => {}
        }
    }
}

/// Names the bytes of a record that no field covers. `name` gives a name from an offset.
pub fn fill_gaps(types: &Types, fields: Vec<Field>, size: u64, name: impl Fn(u64) -> String) -> Vec<Field> {
    let gap =
        |start: u64, end: u64| Field { reach: Some(size), ..Field::new(name(start), start, BYTE.array(end - start)) };
    let mut filled = Vec::new();
    let mut end = 0;
    for field in fields {
        if end < field.offset {
            filled.push(gap(end, field.offset));
        }
        end = end.max(field.offset + types.size(&field.kind));
        filled.push(field);
    }
    if end < size {
        filled.push(gap(end, size));
    }
    filled
}
