//! C types, as far as a harness needs them: what to generate, and what to compare.

use crate::function::scalar::Scalar;

#[derive(Clone, Debug)]
pub(super) enum Type {
    Void,
    Number(Number),
    /// By its place in the list of structs.
    Struct(usize),
    Array(Box<Type>, usize),
    Pointer(Box<Pointer>),
    Function(Box<Prototype>),
}

#[derive(Clone, Debug)]
pub(super) struct Number {
    /// As wide as it is in the original.
    pub scalar: Scalar,
    /// Its spelling, where its width depends on the side: `long`, `size_t`, `long double`.
    pub adapts: Option<&'static str>,
    pub is_char: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Pointer {
    pub to: Type,
    pub constant: bool,
    pub nullable: bool,
    pub restricted: bool,
    pub count: Option<Count>,
}

#[derive(Clone, Debug)]
pub(super) enum Count {
    Fixed(usize),
    /// Another parameter, or another field of the same struct.
    Named(String),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Convention {
    #[default]
    Cdecl,
    Stdcall,
    Fastcall,
    Thiscall,
}

#[derive(Clone, Debug)]
pub(super) struct Prototype {
    pub result: Type,
    pub params: Vec<Declared>,
    pub convention: Convention,
    /// Whether `...` follows the parameters.
    pub variadic: bool,
}

/// A field, a parameter, a global or a function.
#[derive(Clone, Debug)]
pub(super) struct Declared {
    pub name: String,
    pub kind: Type,
    pub constant: bool,
    /// From `__at(…)`: where it is in the original.
    pub address: Option<u64>,
    /// For a stub's parameter: whether the stub reads it, and whether it writes it.
    pub read: bool,
    pub written: bool,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Struct {
    pub name: String,
    /// `None` until it is defined. A pointer to such a struct is a handle.
    pub fields: Option<Vec<Declared>>,
    pub packing: Option<usize>,
}

impl Number {
    pub(super) fn is_wide_float(&self) -> bool {
        self.adapts == Some("long double")
    }

    pub(super) fn c_name(&self) -> String {
        match (self.adapts, self.scalar) {
            (Some(name), _) => name.into(),
            (None, Scalar::Bool) => "uint8_t".into(),
            (None, scalar) => scalar.c_name(),
        }
    }
}

impl Pointer {
    pub(super) fn is_text(&self) -> bool {
        self.count.is_none() && matches!(&self.to, Type::Number(number) if number.is_char)
    }

    /// What a counted pointer points to. `void` counts in bytes.
    pub(super) fn element(&self) -> Type {
        match self.to {
            Type::Void => Type::Number(Number { scalar: Scalar::BYTE, adapts: None, is_char: false }),
            _ => self.to.clone(),
        }
    }
}

impl Convention {
    /// How many integers and pointers 32-bit x86 passes in registers.
    pub(super) fn registers(self) -> usize {
        [0, 0, 2, 1][self as usize]
    }

    pub(super) fn c_name(self) -> &'static str {
        ["RP_CDECL", "RP_STDCALL", "RP_FASTCALL", "RP_THISCALL"][self as usize]
    }
}

impl Type {
    /// `name` declared in a harness, where every pointer is `void *`.
    pub(super) fn declare(&self, name: &str) -> String {
        match self {
            Self::Void => format!("void {name}"),
            Self::Number(number) => format!("{} {name}", number.c_name()),
            Self::Struct(index) => format!("struct s{index} {name}"),
            Self::Array(of, count) => of.declare(&format!("{name}[{count}]")),
            Self::Pointer(_) | Self::Function(_) => format!("void *{name}"),
        }
    }

    /// As it is passed. A whole register is filled, so a rebuild may take any integer as a wider one.
    pub(super) fn declare_argument(&self, name: &str) -> String {
        match self {
            Self::Number(Number { scalar, adapts: None, .. }) if !scalar.is_float() && scalar.size() < 8 => {
                format!("intptr_t {name}")
            }
            _ => self.declare(name),
        }
    }

    /// The object at `pointer`, as an expression.
    pub(super) fn at(&self, pointer: &str) -> String {
        format!("(*({}){pointer})", self.declare("(*)"))
    }

    pub(super) fn is_integer(&self) -> bool {
        matches!(self, Self::Number(number) if !number.scalar.is_float())
    }
}
