//! Turns exact C, in which pointers are integers and every conversion is spelled out, into typed C that does the same.
//!
//! Types are inferred once over all functions, and are then fixed. Each function is printed against them on its own.
//! A wrong guess costs a cast and never changes what the code means, apart from the few steps of [`Manner::Bold`].

mod data;
mod infer;
mod path;
mod print;
mod read;
mod rename;
mod sum;
mod texts;
mod tidy;
mod tree;
mod types;

use std::collections::{BTreeMap, BTreeSet};

pub use self::rename::{Name, Sources};
pub use self::texts::quoted;
use self::tree::Function;
pub use self::types::{Field, Prototype, Record, Sign, Type, Types, fill_gaps};

/// C's keywords, and the types and macros of the generated code.
pub const RESERVED: &str = "asm auto bool break case char const continue default do double else enum extern false float \
    for goto if inline int linux long register restrict return short signed sizeof static struct switch true typedef typeof \
    union unix unsigned void volatile while i386 uptr u8 i8 u16 i16 u32 i32 u64 i64 u128 i128 f32 f64 f80 f128 CALL LOAD \
    STORE LOCK UNLOCK IMAGE HIDDEN NULL UNSEEN";

/// What a name in exact C stands for, or what a word of data points to.
#[derive(Clone, Debug)]
pub enum Target {
    /// By its place in [`Setting::blocks`], with an offset.
    Block(usize, i64),
    Symbol(String, i64),
    Number(u64),
}

pub type Locate<'a> = &'a dyn Fn(&str) -> Option<Target>;

/// What a header, an annotation or debug information says of a parameter, a variable or a place in the data.
#[derive(Clone, Debug, Default)]
pub struct Stated {
    pub name: Option<String>,
    pub kind: Option<Type>,
}

#[derive(Clone, Debug)]
pub struct Signature {
    /// As exact C has it.
    pub exact: Prototype,
    /// Each type has the size of its parameter in exact C.
    pub parameters: Vec<Stated>,
    pub result: Option<Type>,
    /// By their names in exact C.
    pub variables: BTreeMap<String, Type>,
    pub never_returns: bool,
    pub is_import: bool,
}

/// One variable in C, which holds many of the original's.
#[derive(Clone, Debug, Default)]
pub struct Block {
    pub name: String,
    /// As in the original's file.
    pub address: u64,
    pub size: u64,
    pub is_constant: bool,
    /// The rest are zeros.
    pub bytes: Vec<u8>,
    /// By offset, as the next two are.
    pub pointers: BTreeMap<u64, Target>,
    /// Where something refers to.
    pub marks: BTreeSet<u64>,
    pub stated: BTreeMap<u64, Stated>,
}

/// All that the functions share.
pub struct Setting {
    /// With the records that are stated. One of no size gets the fields that the code uses.
    pub types: Types,
    pub functions: BTreeMap<String, Signature>,
    pub blocks: Vec<Block>,
    /// How far the stack protector's secret is from the thread pointer.
    pub canary: Option<u64>,
    /// The names that no variable may have.
    pub taken: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Manner {
    /// It trusts the lengths of arrays, writes strings where they are used, and takes variables out of the frame.
    Bold,
    Plain,
}

/// A function's type, and the names of its parameters.
#[derive(Clone)]
struct Interface {
    prototype: Prototype,
    names: Vec<String>,
}

/// A program whose types are settled.
pub struct Program {
    setting: Setting,
    interfaces: BTreeMap<String, Interface>,
    /// Other libraries' variables.
    symbols: BTreeMap<String, Type>,
    /// Each block's record, and the names that the code has for its fields.
    blocks: Vec<(usize, Vec<String>)>,
    /// The strings that may stand for their addresses, by block and offset.
    texts: BTreeSet<(usize, i64)>,
}

fn prepared(setting: &Setting, locate: Locate, text: &str, manner: Manner) -> Result<Function, String> {
    let mut function = read::function(setting, locate, text)?;
    tidy::tidy(&mut function, setting, manner);
    Ok(function)
}

impl Program {
    /// A function that cannot be read adds nothing. [`Self::function`] says why.
    pub fn infer<'a>(setting: Setting, locate: Locate, texts: impl IntoIterator<Item = (&'a str, Manner)>) -> Self {
        let read = texts.into_iter().filter_map(|(text, manner)| prepared(&setting, locate, text, manner).ok());
        let mut functions: Vec<_> = read.collect();
        let mut program = Self {
            texts: texts::find(&setting, &functions),
            setting,
            interfaces: BTreeMap::new(),
            symbols: BTreeMap::new(),
            blocks: Vec::new(),
        };
        infer::program(&mut program, &mut functions);
        program
    }

    /// The definition of the function in `text`.
    pub fn function(&mut self, locate: Locate, text: &str, manner: Manner) -> Result<String, String> {
        let mut function = prepared(&self.setting, locate, text, manner)?;
        let shared = self.setting.types.records.len();
        let typing = infer::function(self, &mut function);
        let printed = print::function(self, &function, &typing, manner, shared);
        self.setting.types.records.truncate(shared);
        Ok(printed)
    }

    /// The declaration of a function, or of another library's variable.
    pub fn declaration(&self, name: &str) -> String {
        let types = &self.setting.types;
        match self.interfaces.get(name) {
            Some(Interface { prototype, names }) => types.declare_function(prototype, name, names),
            None => format!("extern {}", types.declare(&self.symbol(name), name)),
        }
    }

    fn symbol(&self, name: &str) -> Type {
        match (self.interfaces.get(name), self.symbols.get(name)) {
            (Some(interface), _) => Type::Function(interface.prototype.clone().into()),
            (None, Some(kind)) => kind.clone(),
            (None, None) => types::BYTE.array(0),
        }
    }

    /// The definitions of the structs that functions share, and of the blocks.
    pub fn records(&self) -> String {
        let types = &self.setting.types;
        let mut found = Vec::new();
        for name in self.interfaces.keys().chain(self.symbols.keys()) {
            types.gather(&self.symbol(name), 0, &mut found);
        }
        for kind in self.setting.functions.values().flat_map(|signature| signature.variables.values()) {
            types.gather(kind, 0, &mut found);
        }
        for (record, _) in &self.blocks {
            types.gather(&Type::Record(*record), 0, &mut found);
        }
        let mut text = String::new();
        for record in found.iter().filter(|record| !self.blocks.iter().any(|(block, _)| block == *record)) {
            text += &format!("{};\n", types.declare(&Type::Record(*record), ""));
        }
        for record in found.into_iter().filter(|record| types.records[*record].size > 0) {
            text += &format!("\n{};\n", types.define(record).join("\n"));
        }
        text
    }

    /// A macro for each field of a block that `is_used` wants. An array's is a pointer, since its length is a guess.
    pub fn aliases(&self, is_used: impl Fn(&str) -> bool) -> String {
        let mut text = String::new();
        for (block, (record, aliases)) in self.setting.blocks.iter().zip(&self.blocks) {
            for (field, alias) in self.setting.types.records[*record].fields.iter().zip(aliases) {
                let place = format!("{}.{}", block.name, field.name);
                match field.kind {
                    _ if !is_used(alias) => {}
                    Type::Array(..) => text += &format!("#define {alias} (&{place}[0])\n"),
                    _ => text += &format!("#define {alias} {place}\n"),
                }
            }
        }
        text
    }

    /// A block's first values, in braces.
    pub fn values(&self, block: usize) -> String {
        data::values(self, block)
    }

    /// An address as a `uptr`, for an initialiser.
    pub fn address(&self, target: &Target) -> String {
        print::target(self, target, &self.setting.types.unsigned_word())
    }
}

#[cfg(test)]
mod tests;
