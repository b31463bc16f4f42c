//! The prototypes and types that people write, and those of well-known libraries, as the decompiler takes them.

use std::collections::HashMap;

use cdecl::{Class, Convention, Includes, Layout, Number, Platform, Purpose};
use decompiler::{Definition, Field, Prototype, Type};

use crate::{Machine, Processor};

/// The names that pseudocode has for types, beside `undefined4` and its kin.
const PSEUDOCODE_TYPES: &str = "typedef uint8_t byte, uchar; typedef int8_t sbyte; typedef int64_t longlong; \
    typedef uint64_t ulonglong; typedef void code();";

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
    read: cdecl::Declarations,
    /// How many of its structs and enums have been taken into `definitions`, and which of those had no fields then.
    structs_taken: usize,
    enums_taken: usize,
    undefined: Vec<usize>,
    definitions: HashMap<String, Definition>,
    /// The functions and variables, by name.
    pub symbols: HashMap<String, Declared>,
}

fn platform(Machine { processor, windows, .. }: Machine) -> Platform {
    let long_double = match processor {
        Processor::Aarch64 => 16,
        _ if processor.is_x86() && !windows => 10,
        _ => 8,
    };
    let widest_alignment = match processor {
        Processor::X86_16 => 2,
        Processor::X86 if !windows => 4,
        _ => 16,
    };
    Platform { pointer: processor.word(), long_double, widest_alignment, char_is_signed: true, windows }
}

fn size(definition: &Definition) -> u32 {
    let (Definition::Struct { size, .. } | Definition::Union { size, .. } | Definition::Enum { size, .. }) = definition;
    *size
}

fn name_or(name: &str, prefix: &str, index: usize) -> String {
    if name.is_empty() { format!("{prefix}_{index:x}") } else { name.into() }
}

impl Declarations {
    /// The types of `stdint.h`, `stddef.h` and `windows.h`, and the names that pseudocode uses for types.
    pub fn new(machine: Machine) -> Self {
        let mut read = cdecl::Declarations::new(platform(machine), Purpose::Annotation);
        for size in [1, 2, 4, 8] {
            read.define(&format!("undefined{size}"), Number::new(Class::Unknown, size, false));
        }
        let mut declarations = Self {
            machine,
            read,
            structs_taken: 0,
            enums_taken: 0,
            undefined: Vec::new(),
            definitions: HashMap::new(),
            symbols: HashMap::new(),
        };
        declarations.include(PSEUDOCODE_TYPES);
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
        self.read_file("", header, &|_| None).map(drop)
    }

    /// As [`Self::read`], following includes. If there are any, gives all that was read as one text.
    pub fn read_file(&mut self, name: &str, header: &str, includes: Includes) -> Result<Option<String>, String> {
        self.read.passed_over.clear();
        let whole = self.read.read_file(name, header, includes).map_err(|error| error.to_string())?;
        self.take_definitions();
        for symbol in std::mem::take(&mut self.read.symbols) {
            let declared = self.declared(&symbol.declared.kind);
            self.symbols.insert(symbol.declared.name, declared);
        }
        Ok(whole)
    }

    /// Reads one declaration, whose name may be left out.
    pub fn one(&mut self, declaration: &str) -> Result<(Option<String>, Declared), String> {
        self.read.passed_over.clear();
        let cdecl::Declared { name, kind, .. } = self.read.one(declaration).map_err(|error| error.to_string())?;
        self.take_definitions();
        Ok(((!name.is_empty()).then_some(name), self.declared(&kind)))
    }

    /// What the last header included that was not found or could not be read.
    pub fn passed_over(&self) -> Vec<String> {
        self.read.passed_over.iter().map(ToString::to_string).collect()
    }

    pub fn definition(&self, name: &str) -> Option<&Definition> {
        self.definitions.get(name)
    }

    /// Makes types that are defined elsewhere, such as in debug information, usable by name.
    pub fn borrow_types<'a>(&mut self, definitions: impl Iterator<Item = (&'a String, &'a Definition)>) {
        let alignment = self.machine.processor.word().into();
        for (name, definition) in definitions {
            self.read.borrow_struct(name, Layout { size: size(definition).into(), alignment });
            self.definitions.insert(name.clone(), definition.clone());
        }
        self.structs_taken = self.read.structs.len();
    }

    /// A type's size; nothing if it is incomplete or beyond 4 GiB.
    pub fn size(&self, kind: &Type) -> Option<u32> {
        match kind {
            Type::Void | Type::Code => None,
            Type::Bool => Some(1),
            Type::Char(size) | Type::Signed(size) | Type::Unsigned(size) | Type::Float(size) | Type::Unknown(size) => {
                Some(platform(self.machine).layout(*size).size as u32)
            }
            Type::Pointer(_) => Some(self.machine.processor.word().into()),
            Type::Array(length, element) => self.size(element)?.checked_mul(*length),
            Type::Named(name) => self.definitions.get(name).map(size),
        }
    }

    fn take_definitions(&mut self) {
        for index in std::mem::take(&mut self.undefined).into_iter().chain(self.structs_taken..self.read.structs.len())
        {
            let record = &self.read.structs[index];
            let Some(fields) = &record.fields else {
                self.undefined.push(index);
                continue;
            };
            // Bit fields take their room but get no name: the decompiler has no type for them.
            let is_shown = |field: &&cdecl::Field| {
                field.bits.is_none() && self.read.layout(&field.kind).is_some_and(|layout| layout.size > 0)
            };
            let field = |field: &cdecl::Field| Field {
                name: name_or(&field.name, "field", field.offset as usize),
                offset: field.offset as u32,
                kind: self.kind(&field.kind),
            };
            let fields = fields.iter().filter(is_shown).map(field).collect();
            let size = record.layout.size as u32;
            let definition =
                if record.is_union { Definition::Union { size, fields } } else { Definition::Struct { size, fields } };
            self.definitions.insert(name_or(&record.name, "anonymous", index), definition);
        }
        for (index, enumeration) in self.read.enums.iter().enumerate().skip(self.enums_taken) {
            let values = enumeration.values.iter().map(|(name, value)| (name.clone(), *value as i64)).collect();
            let definition = Definition::Enum { size: enumeration.size.into(), values };
            self.definitions.insert(name_or(&enumeration.name, "anonymous_enum", index), definition);
        }
        self.structs_taken = self.read.structs.len();
        self.enums_taken = self.read.enums.len();
    }

    fn kind(&self, kind: &cdecl::Type) -> Type {
        match kind {
            cdecl::Type::Void => Type::Void,
            cdecl::Type::Function(_) => Type::Code,
            cdecl::Type::Pointer(pointer) => self.kind(&pointer.to).pointer(),
            cdecl::Type::Array(of, length) => Type::Array(*length as u32, Box::new(self.kind(of))),
            cdecl::Type::Struct(index) => Type::Named(name_or(&self.read.structs[*index].name, "anonymous", *index)),
            cdecl::Type::Number(Number { enumeration: Some(index), .. }) => {
                Type::Named(name_or(&self.read.enums[*index].name, "anonymous_enum", *index))
            }
            cdecl::Type::Number(number) => match number.class {
                Class::Bool => Type::Bool,
                Class::Char => Type::Char(number.size),
                Class::Integer if number.signed => Type::Signed(number.size),
                Class::Integer => Type::Unsigned(number.size),
                Class::Float => Type::Float(number.size),
                Class::Unknown => Type::Unknown(number.size),
            },
        }
    }

    fn declared(&self, kind: &cdecl::Type) -> Declared {
        let cdecl::Type::Function(prototype) = kind else { return Declared::Variable(self.kind(kind)) };
        let Machine { processor, windows, .. } = self.machine;
        let convention = match prototype.convention {
            _ if processor.word() == 8 => None,
            None => (windows && processor == Processor::X86).then_some("__cdecl"),
            Some(Convention::Cdecl) => Some("__cdecl"),
            Some(Convention::Stdcall) => Some("__stdcall"),
            Some(Convention::Fastcall) => Some("__fastcall"),
            Some(Convention::Thiscall) => Some("__thiscall"),
        };
        Declared::Function(Prototype {
            result: self.kind(&prototype.result),
            parameters: prototype.params.iter().map(|param| (param.name.clone(), self.kind(&param.kind))).collect(),
            variadic: prototype.variadic,
            never_returns: prototype.never_returns,
            convention: convention.map(String::from),
        })
    }
}

/// `name` declared as `kind`, in the types of `stdint.h`. A pointer to anything but a number points to `void`.
pub fn spell(kind: &Type, name: &str) -> Option<String> {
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
