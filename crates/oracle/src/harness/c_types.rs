//! How a harness spells the declared types, on whichever platform it is built for.

use cdecl::{Class, Convention, Number, Prototype, Type, Width};

use crate::function::scalar::Scalar;

pub(super) trait HarnessNumber {
    /// As wide as it is in the original, or as near to that as 64 bits come.
    fn scalar(&self) -> Scalar;
    /// Its spelling, where its width depends on the side: `long`, `size_t`, `long double`.
    fn adapts(&self) -> Option<&'static str>;
    /// Whether it has more than 64 bits.
    fn is_wide(&self) -> bool;
    fn c_name(&self) -> String;
}

impl HarnessNumber for Number {
    fn scalar(&self) -> Scalar {
        match self.class {
            Class::Bool => Scalar::Bool,
            Class::Float if self.size == 4 => Scalar::F32,
            Class::Float => Scalar::F64,
            _ => Scalar::Int { bytes: self.size.min(8), signed: self.signed },
        }
    }

    fn adapts(&self) -> Option<&'static str> {
        match (self.width, self.size) {
            (_, 9..) => Some(if self.class == Class::Float { "long double" } else { "__int128" }),
            (Width::Long, 4) => Some(if self.signed { "RP_LONG" } else { "unsigned RP_LONG" }),
            (Width::Pointer, 4) => Some(if self.signed { "intptr_t" } else { "uintptr_t" }),
            _ => None,
        }
    }

    fn is_wide(&self) -> bool {
        self.size > 8
    }

    fn c_name(&self) -> String {
        match (self.adapts(), self.scalar()) {
            (Some(name), _) => name.into(),
            (None, Scalar::Bool) => "uint8_t".into(),
            (None, scalar) => scalar.c_name(),
        }
    }
}

pub(super) trait HarnessType {
    /// `name` declared in a harness, where every pointer is `void *`.
    fn declare(&self, name: &str) -> String;
    /// As it is passed. A whole register is filled, so a rebuild may take any integer as a wider one.
    fn declare_argument(&self, name: &str) -> String;

    /// The object at `pointer`, as an expression.
    fn at(&self, pointer: &str) -> String {
        format!("(*({}){pointer})", self.declare("(*)"))
    }
}

impl HarnessType for Type {
    fn declare(&self, name: &str) -> String {
        match self {
            Self::Void => format!("void {name}"),
            Self::Number(number) => format!("{} {name}", number.c_name()),
            Self::Struct(index) => format!("s{index} {name}"),
            Self::Array(of, count) => of.declare(&format!("{name}[{count}]")),
            Self::Pointer(_) | Self::Function(_) => format!("void *{name}"),
        }
    }

    fn declare_argument(&self, name: &str) -> String {
        match self {
            Self::Number(number) if self.is_integer() && number.size < 8 && number.adapts().is_none() => {
                format!("intptr_t {name}")
            }
            _ => self.declare(name),
        }
    }
}

pub(super) fn convention(prototype: &Prototype) -> &'static str {
    match prototype.convention {
        None | Some(Convention::Cdecl) => "RP_CDECL",
        Some(Convention::Stdcall) => "RP_STDCALL",
        Some(Convention::Fastcall) => "RP_FASTCALL",
        Some(Convention::Thiscall) => "RP_THISCALL",
    }
}

/// How many integers and pointers 32-bit x86 passes in registers.
pub(super) fn registers(prototype: &Prototype) -> usize {
    match prototype.convention {
        Some(Convention::Fastcall) => 2,
        Some(Convention::Thiscall) => 1,
        _ => 0,
    }
}
