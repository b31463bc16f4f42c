//! C types and prototypes, as the decompiler takes them.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A C type. Sizes are in bytes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Type {
    Void,
    Bool,
    /// A character of text, as opposed to a small number.
    Char(u8),
    Signed(u8),
    Unsigned(u8),
    Float(u8),
    /// Bytes whose meaning the decompiler is left to work out.
    Unknown(u8),
    /// What a function pointer points to.
    Code,
    Pointer(Box<Type>),
    Array(u32, Box<Type>),
    /// A struct, union or enum, found by [`crate::Program::definition`].
    Named(String),
}

impl Type {
    /// A pointer to this type.
    pub fn pointer(self) -> Self {
        Self::Pointer(Box::new(self))
    }
}

/// A member of a struct or union.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    pub offset: u32,
    pub kind: Type,
}

/// What a [`Type::Named`] stands for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Definition {
    Struct { size: u32, fields: Vec<Field> },
    Union { size: u32, fields: Vec<Field> },
    Enum { size: u32, values: Vec<(String, i64)> },
}

/// A function's declared interface.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Prototype {
    pub result: Type,
    /// Names may be empty.
    pub parameters: Vec<(String, Type)>,
    pub variadic: bool,
    pub never_returns: bool,
    /// Such as `__stdcall`. The processor's usual one when absent or unknown to it.
    pub convention: Option<String>,
}

/// A name as one word of the shim's protocol.
pub(crate) struct Word<'a>(pub &'a str);

impl fmt::Display for Word<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let word: String = self
            .0
            .chars()
            .map(|letter| if letter.is_whitespace() || letter.is_control() { '_' } else { letter })
            .collect();
        out.write_str(if word.is_empty() { "_" } else { &word })
    }
}

/// A type as words of the shim's protocol.
pub(crate) struct Words<'a>(pub &'a Type);

impl fmt::Display for Words<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.0 {
            Type::Void => write!(out, "void"),
            Type::Code => write!(out, "code"),
            Type::Bool => write!(out, "bool 1"),
            Type::Char(size) => write!(out, "char {size}"),
            Type::Signed(size) => write!(out, "signed {size}"),
            Type::Unsigned(size) => write!(out, "unsigned {size}"),
            Type::Float(size) => write!(out, "float {size}"),
            Type::Unknown(size) => write!(out, "unknown {size}"),
            Type::Pointer(to) => write!(out, "pointer {}", Words(to)),
            Type::Array(length, of) => write!(out, "array {} {}", length.min(&(1 << 28)), Words(of)),
            Type::Named(name) => write!(out, "named {}", Word(name)),
        }
    }
}
