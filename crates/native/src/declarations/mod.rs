//! C declarations: the prototypes and types that people write, and those of well-known libraries.

mod parser;
mod tokens;

use std::collections::HashMap;

use decompiler::{Definition, Prototype, Type};

use crate::{Machine, Processor};

/// What a name was declared as.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Declared {
    Function(Prototype),
    Variable(Type),
}

/// Everything declared so far, laid out for one machine.
#[derive(Clone)]
pub struct Declarations {
    machine: Machine,
    typedefs: HashMap<String, Declared>,
    constants: HashMap<String, i64>,
    /// With each one's alignment.
    definitions: HashMap<String, (Definition, u32)>,
    /// The functions and variables, by name.
    pub symbols: HashMap<String, Declared>,
}

impl Declarations {
    /// The types of `stdint.h`, `stddef.h` and `windows.h`, and the names that pseudocode uses for types.
    pub fn new(machine: Machine) -> Self {
        let mut declarations = Self {
            machine,
            typedefs: HashMap::new(),
            constants: HashMap::new(),
            definitions: HashMap::new(),
            symbols: HashMap::new(),
        };
        let word = machine.processor.word();
        let mut name = |names: &str, kind: Type| {
            declarations
                .typedefs
                .extend(names.split(' ').map(|name| (name.to_owned(), Declared::Variable(kind.clone()))));
        };
        for size in [1, 2, 4, 8] {
            name(&format!("int{}_t", size * 8), Type::Signed(size));
            name(&format!("uint{}_t", size * 8), Type::Unsigned(size));
            name(&format!("undefined{size}"), Type::Unknown(size));
        }
        name("size_t uintptr_t", Type::Unsigned(word));
        name("ssize_t intptr_t ptrdiff_t", Type::Signed(word));
        name("wchar_t", Type::Char(if machine.windows { 2 } else { 4 }));
        name("char16_t", Type::Char(2));
        name("char32_t", Type::Char(4));
        name("code", Type::Code);
        declarations.include(include_str!("types.h"));
        declarations
    }

    /// As [`Self::new`], with the prototypes of the C library, and of Win32 on Windows.
    pub fn with_libraries(machine: Machine) -> Self {
        let mut declarations = Self::new(machine);
        declarations.include(include_str!("libc.h"));
        declarations.include(if machine.windows { include_str!("win32.h") } else { include_str!("posix.h") });
        declarations
    }

    fn include(&mut self, header: &str) {
        if let Err(error) = self.read(header) {
            unreachable!("a built-in header does not parse: {error}");
        }
    }

    /// Adds the declarations of a C header. An error names the line.
    pub fn read(&mut self, header: &str) -> Result<(), String> {
        parser::Parser::new(self, header)?.header()
    }

    /// Reads one declaration, whose name may be left out.
    pub fn one(&mut self, declaration: &str) -> Result<(Option<String>, Declared), String> {
        parser::Parser::new(self, declaration)?.single()
    }

    pub fn definition(&self, name: &str) -> Option<&Definition> {
        self.definitions.get(name).map(|(definition, _)| definition)
    }

    /// Makes types that are defined elsewhere, such as in debug information, usable by name.
    pub fn borrow_types<'a>(&mut self, definitions: impl Iterator<Item = (&'a String, &'a Definition)>) {
        let word = self.machine.processor.word();
        for (name, definition) in definitions {
            self.typedefs.entry(name.clone()).or_insert_with(|| Declared::Variable(Type::Named(name.clone())));
            self.definitions.insert(name.clone(), (definition.clone(), word.into()));
        }
    }

    /// A type's size and alignment; nothing if it is incomplete or beyond 256 MiB.
    pub fn layout(&self, kind: &Type) -> Option<(u32, u32)> {
        let Machine { processor, windows, .. } = self.machine;
        let widest = match processor {
            Processor::X86_16 => 2,
            Processor::X86 if !windows => 4,
            _ => 16,
        };
        let size = match kind {
            Type::Void | Type::Code => return None,
            Type::Bool => 1,
            Type::Float(10) => return Some(if widest == 4 { (12, 4) } else { (16, 16) }),
            Type::Char(size) | Type::Signed(size) | Type::Unsigned(size) | Type::Float(size) | Type::Unknown(size) => {
                u32::from(*size)
            }
            Type::Pointer(_) => processor.word().into(),
            Type::Array(length, element) => {
                let (size, alignment) = self.layout(element)?;
                return Some((size.checked_mul(*length).filter(|size| *size <= 1 << 28)?, alignment));
            }
            Type::Named(name) => {
                let (
                    Definition::Struct { size, .. } | Definition::Union { size, .. } | Definition::Enum { size, .. },
                    alignment,
                ) = self.definitions.get(name)?;
                return Some((*size, *alignment));
            }
        };
        Some((size, size.clamp(1, widest)))
    }
}

/// `name` declared as `kind`, in the types of `stdint.h`. A pointer to anything but a number points to `void`.
pub(crate) fn spell(kind: &Type, name: &str) -> Option<String> {
    let base = match kind {
        Type::Void => "void".to_owned(),
        Type::Bool => "_Bool".to_owned(),
        Type::Char(1) => "char".to_owned(),
        Type::Signed(size @ ..=8) | Type::Char(size) => format!("int{}_t", size * 8),
        Type::Unsigned(size @ ..=8) | Type::Unknown(size @ ..=8) => format!("uint{}_t", size * 8),
        Type::Float(4) => "float".to_owned(),
        Type::Float(8) => "double".to_owned(),
        Type::Float(_) => "long double".to_owned(),
        Type::Pointer(to) => return spell(to, &format!("*{name}")).or(Some(format!("void *{name}"))),
        _ => return None,
    };
    Some(format!("{base} {name}").trim_end().to_owned())
}

#[cfg(test)]
mod tests;
