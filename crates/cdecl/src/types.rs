//! What declarations mean: types, prototypes and globals. Sizes and offsets are in bytes.

use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Type {
    Void,
    Number(Number),
    /// A struct or union, by its place in [`crate::Declarations::structs`].
    Struct(usize),
    /// A length that was left open is 0.
    Array(Arc<Type>, usize),
    Pointer(Arc<Pointer>),
    Function(Arc<Prototype>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Number {
    pub class: Class,
    /// The bytes that hold its value: 10 for the x87's `long double`.
    pub size: u8,
    pub signed: bool,
    pub width: Width,
    /// Its place in [`crate::Declarations::enums`].
    pub enumeration: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Bool,
    /// A character of text, as opposed to a small number.
    Char,
    Integer,
    Float,
    /// Bytes whose meaning is not known.
    Unknown,
}

/// What would make a number's size another on another platform.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Width {
    Fixed,
    /// `long`, or `long double`.
    Long,
    Pointer,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pointer {
    pub to: Type,
    /// Whether what it points to is `const`.
    pub constant: bool,
    pub nullable: bool,
    pub restricted: bool,
    /// From `__counted_by`, or from a parameter's brackets.
    pub count: Option<Count>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Count {
    Fixed(usize),
    /// Another parameter, or another field of the same struct.
    Named(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Convention {
    Cdecl,
    Stdcall,
    Fastcall,
    Thiscall,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Prototype {
    pub result: Type,
    pub params: Vec<Declared>,
    /// `None` if it names none.
    pub convention: Option<Convention>,
    /// Whether `...` follows the parameters.
    pub variadic: bool,
    pub never_returns: bool,
}

/// A parameter, a global or a function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Declared {
    /// Empty if it has none.
    pub name: String,
    pub kind: Type,
    pub constant: bool,
    /// From `__at(…)`: where it is in the original.
    pub address: Option<u64>,
    /// From `_Out_` and `_Inout_`: whether a function reads what this parameter points to, and whether it writes it.
    pub read: bool,
    pub written: bool,
}

/// A function or a variable that a header declares.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Symbol {
    pub declared: Declared,
    pub origin: Origin,
    /// Whether the header gives its body or its first value.
    pub is_defined: bool,
}

/// How a file came to be read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    #[default]
    Given,
    Included,
    /// Included from the system's folders.
    System,
}

/// A struct or a union.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Struct {
    /// Its tag, or else its first typedef. Empty if it has neither.
    pub name: String,
    pub is_union: bool,
    /// `None` until it is defined.
    pub fields: Option<Vec<Field>>,
    pub layout: Layout,
    /// The `#pragma pack` in force.
    pub packing: Option<u8>,
    /// From `aligned(n)`.
    pub aligned: Option<u64>,
    pub origin: Origin,
    /// How many structs lie one within another in it.
    pub(crate) depth: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    /// Empty for a bit field that only pads, and for a struct or union whose fields count as the outer one's.
    pub name: String,
    pub kind: Type,
    pub offset: u64,
    pub bits: Option<Bits>,
    pub is_packed: bool,
    /// From `aligned(n)`.
    pub aligned: Option<u64>,
}

/// Where a bit field lies, from the byte at its offset on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bits {
    pub first: u8,
    pub width: u8,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Enum {
    /// As [`Struct::name`].
    pub name: String,
    pub size: u8,
    pub values: Vec<(String, i128)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Layout {
    pub size: u64,
    pub alignment: u64,
}

impl Number {
    pub const fn new(class: Class, size: u8, signed: bool) -> Self {
        Self { class, size, signed, width: Width::Fixed, enumeration: None }
    }

    /// Whether it is plain `char`.
    pub fn is_char(self) -> bool {
        self.class == Class::Char && self.size == 1
    }
}

impl Pointer {
    pub fn is_text(&self) -> bool {
        self.count.is_none() && matches!(self.to, Type::Number(number) if number.is_char())
    }

    /// What a counted pointer points to. `void` counts in bytes.
    pub fn element(&self) -> Type {
        match self.to {
            Type::Void => Type::Number(Number::new(Class::Integer, 1, false)),
            _ => self.to.clone(),
        }
    }
}

impl Struct {
    pub fn keyword(&self) -> &'static str {
        if self.is_union { "union" } else { "struct" }
    }
}

impl Type {
    pub fn is_integer(&self) -> bool {
        matches!(self, Self::Number(number) if number.class != Class::Float)
    }

    /// Itself, or what an array of any rank is made of.
    pub fn innermost(&self) -> &Self {
        match self {
            Self::Array(of, _) => of.innermost(),
            _ => self,
        }
    }
}
