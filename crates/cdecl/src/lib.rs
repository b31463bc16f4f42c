//! The one reader of C declarations: signatures, headers and annotations. It needs no compiler and opens no file.
//!
//! Text is preprocessed, its qualifiers and annotations are set aside, and tree-sitter's C grammar parses each
//! declaration. What comes out is [`Type`]s, laid out for one [`Platform`].

mod composites;
mod constants;
mod layout;
mod macros;
mod marks;
mod preprocessor;
mod reader;
mod statements;
mod syntax;
mod tokens;
mod types;

use std::collections::HashMap;
use std::fmt::{self, Write};

pub use layout::Platform;
pub use types::*;

use self::macros::Macros;
use self::reader::{Reader, Typedef};
use self::statements::Statement;
use self::syntax::Form;
use self::tokens::Token;

/// Of brackets, macros, includes, declarators and structs.
const MAX_DEPTH: usize = 64;
const TOO_DEEP: &str = "it is nested too deeply";

/// Gives the text of the file at a path, which is absolute or starts where the first file's name does.
pub type Includes<'a> = &'a dyn Fn(&str) -> Option<String>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    /// Empty for text that is in no file.
    pub file: String,
    pub line: usize,
    pub cause: String,
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let comma = if self.file.is_empty() { "" } else { ", " };
        write!(out, "{}{comma}line {}: {}", self.file, self.line, self.cause)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Code will be run by these types, so what is ambiguous or cannot be honoured is refused. A parameter with no
    /// name is `arg1`, `arg2` and so on.
    Check,
    /// They are notes. A later struct replaces an earlier one of its name, and each text has its own macros.
    Annotation,
}

/// Everything declared so far.
#[derive(Clone, Debug)]
pub struct Declarations {
    pub structs: Vec<Struct>,
    pub enums: Vec<Enum>,
    /// The functions and variables, in order. One that is declared twice is here twice.
    pub symbols: Vec<Symbol>,
    /// The files that were not found, and the declarations in included files that could not be read.
    pub passed_over: Vec<Error>,
    platform: Platform,
    purpose: Purpose,
    typedefs: HashMap<String, Typedef>,
    /// Structs, unions and enums. A tag alone names its type too, as in C++ and in pseudocode.
    tags: HashMap<String, Type>,
    constants: HashMap<String, i128>,
    macros: Macros,
}

impl Declarations {
    /// Knows the common types and limits of the C library, POSIX and Win32.
    pub fn new(platform: Platform, purpose: Purpose) -> Self {
        let mut known = Self {
            structs: Vec::new(),
            enums: Vec::new(),
            symbols: Vec::new(),
            passed_over: Vec::new(),
            platform,
            purpose: Purpose::Check,
            typedefs: HashMap::new(),
            tags: HashMap::new(),
            constants: HashMap::new(),
            macros: Macros::default(),
        };
        for (prefix, signed) in [("", true), ("u", false)] {
            for size in [1, 2, 4, 8] {
                known.define(&format!("{prefix}int{}_t", size * 8), Number::new(Class::Integer, size, signed));
            }
            let word = Number { width: Width::Pointer, ..Number::new(Class::Integer, platform.pointer, signed) };
            known.define(&format!("{prefix}intptr_t"), word);
        }
        known.define("bool", Number::new(Class::Bool, 1, false));
        known.define("_Bool", Number::new(Class::Bool, 1, false));
        known.define("char16_t", Number::new(Class::Char, 2, false));
        known.define("char32_t", Number::new(Class::Char, 4, false));
        known.define("wchar_t", Number::new(Class::Char, if platform.windows { 2 } else { 4 }, !platform.windows));
        let sizes = [("UINT", platform.int()), ("ULONG", platform.long()), ("UINTPTR", platform.pointer)];
        let mut limits = sizes.map(|(name, size)| format!("#define {name}_MAX UINT{}_MAX\n", size * 8)).concat();
        for name in ["SCHAR", "SHRT", "INT", "LONG", "LLONG", "INTPTR", "INT8", "INT16", "INT32", "INT64"] {
            let _ = writeln!(limits, "#define {name}_MIN (-{name}_MAX - 1)");
        }
        known.read(&(limits + include_str!("standard.h"))).expect("the built-in types are well formed");
        Self { purpose, ..known }
    }

    /// Gives a number a name, as a typedef does.
    pub fn define(&mut self, name: &str, number: Number) {
        self.typedefs.insert(name.into(), Typedef { kind: Type::Number(number), constant: false, depth: 0 });
    }

    /// Adds a struct whose fields are known elsewhere, such as in debug information.
    pub fn borrow_struct(&mut self, name: &str, layout: Layout) {
        self.add_struct(Struct { name: name.into(), fields: Some(Vec::new()), layout, ..Struct::default() });
    }

    /// Adds the declarations of a text that includes nothing. The last `;` may be left out.
    pub fn read(&mut self, text: &str) -> Result<(), Error> {
        self.read_file("", text, &|_| None).map(drop)
    }

    /// Adds the declarations of a header and of what it includes. If it includes any, gives them all as one text.
    pub fn read_file(&mut self, name: &str, text: &str, includes: Includes) -> Result<Option<String>, Error> {
        let tokens = self.preprocess(name, text, includes)?;
        let mut read = Vec::new();
        for Statement { words, is_defined, places } in statements::split(&marks::hang(&tokens)?)? {
            let origin = words[0].token.file.origin;
            let parsed = self.parse(Form::Declaration, words);
            match parsed.and_then(|syntax| Reader::new(self, &syntax, 0).declaration(syntax.top()?, is_defined)) {
                Ok(()) => read.push(&tokens[places]),
                Err(error) if origin == Origin::Given => return Err(self.explain(error)),
                Err(error) => self.passed_over.push(error),
            }
        }
        Ok(tokens.iter().any(|token| token.file.origin != Origin::Given).then(|| write(&read)))
    }

    /// Reads one declaration, whose name may be left out.
    pub fn one(&mut self, text: &str) -> Result<Declared, Error> {
        let tokens = self.preprocess("", text, &|_| None)?;
        let statements: Result<[Statement; 1], _> = statements::split(&marks::hang(&tokens)?)?.try_into();
        let [statement] = statements.map_err(|_| tokens[0].error("there should be one declaration here"))?;
        let parsed = self.parse(Form::Single, statement.words);
        let declared = parsed.and_then(|syntax| Reader::new(self, &syntax, 0).single(syntax.top()?, false));
        declared.map_err(|error| self.explain(error))
    }

    fn preprocess(&mut self, name: &str, text: &str, includes: Includes) -> Result<Vec<Token>, Error> {
        let is_forgotten = self.purpose == Purpose::Annotation && text.contains('#');
        let before = is_forgotten.then(|| self.macros.clone());
        let tokens = preprocessor::run(self, name, text, includes);
        if let Some(before) = before {
            self.macros = before;
        }
        tokens
    }

    /// What is not declared may be in what was passed over.
    fn explain(&self, mut error: Error) -> Error {
        if let Some(earlier) = self.passed_over.first() {
            let _ = write!(error.cause, " (passed over before it: {earlier})");
        }
        error
    }
}

/// One statement to a line.
fn write(statements: &[&[Token]]) -> String {
    let mut text = String::new();
    let mut packing = None;
    for statement in statements {
        for token in *statement {
            if token.packing != packing && !token.is(";") {
                packing = token.packing;
                let _ =
                    writeln!(text, "\n#pragma pack({})", packing.map(|bytes| bytes.to_string()).unwrap_or_default());
            }
            if !text.is_empty()
                && !text.ends_with(['\n', '(', '['])
                && ![";", ",", ")", "[", "]"].contains(&&*token.text)
            {
                text.push(' ');
            }
            text += &token.text;
        }
        text.push('\n');
    }
    text
}

#[cfg(test)]
mod tests;
