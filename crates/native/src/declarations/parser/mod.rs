//! The grammar of C declarations.

mod composite;
mod expression;

use decompiler::{Prototype, Type};

use super::tokens::{Token, tokens};
use super::{Declarations, Declared};
use crate::Processor;

type Parsed<T> = Result<T, String>;

const MAX_DEPTH: u32 = 64;
const IGNORED: &str = "const volatile restrict __restrict __restrict__ __const extern static inline __inline __inline__ register \
    __extension__ _Nullable _Nonnull _Null_unspecified __signed__";
const CONVENTIONS: &[(&str, &str)] = &[
    ("__cdecl", "__cdecl"),
    ("__stdcall", "__stdcall"),
    ("WINAPI", "__stdcall"),
    ("CALLBACK", "__stdcall"),
    ("__fastcall", "__fastcall"),
    ("__thiscall", "__thiscall"),
];

/// One step from a declaration's base type toward its name.
enum Derivation {
    Pointer,
    Array(u32),
    Function(Vec<(String, Type)>, bool),
}

/// What the words around a declaration said.
#[derive(Default)]
struct Marks {
    is_typedef: bool,
    never_returns: bool,
    is_packed: bool,
    convention: Option<&'static str>,
}

pub(super) struct Parser<'a> {
    known: &'a mut Declarations,
    tokens: Vec<Token>,
    place: usize,
    depth: u32,
    /// The limits of `#pragma pack`, innermost last.
    packing: Vec<u32>,
}

impl<'a> Parser<'a> {
    pub fn new(known: &'a mut Declarations, text: &str) -> Parsed<Self> {
        Ok(Self { known, tokens: tokens(text)?, place: 0, depth: 0, packing: Vec::new() })
    }

    pub fn header(mut self) -> Parsed<()> {
        while !self.peek().is_empty() {
            if self.take("#pack") {
                self.pack()?;
            } else if self.peek() == "extern" && self.ahead(1).starts_with('"') {
                self.place += 2;
                self.take("{");
            } else if self.take("_Static_assert") || self.take("static_assert") {
                self.skip_group("(", ")")?;
            } else if !self.take(";") && !self.take("}") {
                self.declaration()?;
            }
        }
        Ok(())
    }

    pub fn single(mut self) -> Parsed<(Option<String>, Declared)> {
        let mut marks = Marks::default();
        let base = self.base(&mut marks)?;
        let declared = self.declarator(base, &mut marks)?;
        self.take(";");
        if self.peek().is_empty() { Ok(declared) } else { self.unexpected("the end") }
    }

    fn ahead(&self, steps: usize) -> &str {
        self.tokens.get(self.place + steps).map_or("", |token| &token.text)
    }

    fn peek(&self) -> &str {
        self.ahead(0)
    }

    fn take(&mut self, wanted: &str) -> bool {
        let found = self.peek() == wanted;
        self.place += usize::from(found);
        found
    }

    fn fail<T>(&self, message: impl std::fmt::Display) -> Parsed<T> {
        Err(format!(
            "line {}: {message}",
            self.tokens.get(self.place).or(self.tokens.last()).map_or(1, |token| token.line)
        ))
    }

    fn unexpected<T>(&self, wanted: &str) -> Parsed<T> {
        match self.peek() {
            "" => self.fail(format!("expected {wanted}, but the text ends")),
            found => self.fail(format!("expected {wanted}, found {found:.40?}")),
        }
    }

    fn expect(&mut self, wanted: &str) -> Parsed<()> {
        if self.take(wanted) { Ok(()) } else { self.unexpected(&format!("{wanted:?}")) }
    }

    fn name(&mut self) -> Option<String> {
        let name = self
            .peek()
            .starts_with(|first: char| first.is_alphabetic() || first == '_')
            .then(|| self.peek().to_owned())?;
        self.place += 1;
        Some(name)
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.depth += 1;
        let parsed =
            if self.depth > MAX_DEPTH { self.fail("the declaration is nested too deeply") } else { parse(self) };
        self.depth -= 1;
        parsed
    }

    /// Passes over a bracketed group, and gives what was in it.
    fn skip_group(&mut self, open: &str, close: &str) -> Parsed<Vec<String>> {
        self.expect(open)?;
        let (mut inside, mut depth) = (Vec::new(), 1);
        loop {
            depth += i32::from(self.peek() == open) - i32::from(self.peek() == close);
            if depth == 0 || self.peek().is_empty() {
                return self.expect(close).map(|()| inside);
            }
            inside.push(self.peek().to_owned());
            self.place += 1;
        }
    }

    fn pack(&mut self) -> Parsed<()> {
        let words = self.skip_group("(", ")")?;
        let limit = words.iter().find_map(|word| word.parse().ok()).filter(|limit| (1..=16).contains(limit));
        let current = if words.first().is_some_and(|verb| verb == "push") {
            self.packing.last().copied()
        } else {
            self.packing.pop().and(None)
        };
        if words.first().is_none_or(|verb| verb != "pop") {
            self.packing.push(limit.or(current).unwrap_or(16));
        }
        Ok(())
    }

    /// Reads qualifiers, conventions and attributes.
    fn marks(&mut self, marks: &mut Marks) -> Parsed<()> {
        loop {
            let word = self.peek().to_owned();
            let convention = CONVENTIONS.iter().find(|(name, _)| *name == word).map(|(_, convention)| *convention);
            let has_group = ["__attribute__", "__declspec", "__asm__", "__asm"].contains(&&*word);
            if !(has_group
                || convention.is_some()
                || ["typedef", "_Noreturn"].contains(&&*word)
                || IGNORED.split(' ').any(|known| known == word))
            {
                return Ok(());
            }
            self.place += 1;
            let words = if has_group { self.skip_group("(", ")")? } else { vec![word] };
            let says = |mark: &str| words.iter().any(|word| word.trim_matches('_').eq_ignore_ascii_case(mark));
            marks.is_typedef |= says("typedef");
            marks.never_returns |= says("noreturn");
            marks.is_packed |= says("packed");
            marks.convention = convention.or(marks.convention);
        }
    }

    fn declaration(&mut self) -> Parsed<()> {
        let mut marks = Marks::default();
        let base = self.base(&mut marks)?;
        while !self.take(";") {
            let (Some(name), mut declared) = self.declarator(base.clone(), &mut marks)? else {
                return self.unexpected("a name");
            };
            // `typedef struct { … } name` gives the struct its only name.
            if let Declared::Variable(Type::Named(inner)) = &mut declared
                && marks.is_typedef
                && let Some(definition) = self.known.definitions.get(inner).filter(|_| inner.starts_with("anonymous_"))
            {
                self.known.definitions.insert(name.clone(), definition.clone());
                inner.clone_from(&name);
            }
            (if marks.is_typedef { &mut self.known.typedefs } else { &mut self.known.symbols }).insert(name, declared);
            if self.peek() == "{" {
                return self.skip_group("{", "}").map(drop);
            }
            if self.take("=") {
                while !["", ",", ";"].contains(&self.peek()) {
                    if self.peek() == "{" { drop(self.skip_group("{", "}")?) } else { self.place += 1 }
                }
            }
            if !self.take(",") && !self.peek().is_empty() {
                return self.expect(";");
            }
            if self.peek().is_empty() {
                break;
            }
        }
        Ok(())
    }

    fn base(&mut self, marks: &mut Marks) -> Parsed<Declared> {
        let (mut words, mut named) = (Vec::new(), None);
        loop {
            self.marks(marks)?;
            let word = self.peek().to_owned();
            match &*word {
                "void" | "char" | "short" | "int" | "long" | "signed" | "unsigned" | "float" | "double" | "_Bool"
                | "bool" | "__int64" | "__int128" => words.push(word),
                _ if named.is_some() || !words.is_empty() => break,
                "struct" | "union" | "enum" => {
                    named = Some(Declared::Variable(self.nested(|parser| parser.composite(&word))?));
                    continue;
                }
                _ => match self.known.typedefs.get(&word) {
                    Some(declared) => named = Some(declared.clone()),
                    // Pseudocode writes a struct by its tag alone.
                    None if self.known.definitions.contains_key(&word) => {
                        named = Some(Declared::Variable(Type::Named(word)))
                    }
                    None if word.starts_with(char::is_alphabetic) || word.starts_with('_') => {
                        return self.fail(format!("the type {word:.40?} is not declared"));
                    }
                    None => return self.unexpected("a type"),
                },
            }
            self.place += 1;
        }
        let count = |wanted: &str| words.iter().filter(|word| *word == wanted).count();
        let (processor, windows) = (self.known.machine.processor, self.known.machine.windows);
        let integer = if count("unsigned") > 0 { Type::Unsigned } else { Type::Signed };
        Ok(named.unwrap_or(Declared::Variable(match () {
            _ if count("void") > 0 => Type::Void,
            _ if count("_Bool") + count("bool") > 0 => Type::Bool,
            _ if count("float") > 0 => Type::Float(4),
            _ if count("double") > 0 && count("long") > 0 && !windows && processor.is_x86() => Type::Float(10),
            _ if count("double") > 0 => {
                Type::Float(if count("long") > 0 && processor == Processor::Aarch64 { 16 } else { 8 })
            }
            _ if count("char") > 0 => {
                if words.len() == 1 {
                    Type::Char(1)
                } else {
                    integer(1)
                }
            }
            _ if count("short") > 0 => integer(2),
            _ if count("__int128") > 0 => integer(16),
            _ if count("long") + 2 * count("__int64") > 1 => integer(8),
            _ if count("long") > 0 => integer(if windows { 4 } else { processor.word().max(4) }),
            _ => integer(processor.word().min(4)),
        })))
    }

    fn declarator(&mut self, base: Declared, marks: &mut Marks) -> Parsed<(Option<String>, Declared)> {
        let (name, steps) = self.nested(|parser| parser.derivations(marks))?;
        let as_type = |declared| if let Declared::Variable(kind) = declared { kind } else { Type::Code };
        let declared = steps.into_iter().fold(base, |inner, step| match step {
            Derivation::Pointer => Declared::Variable(as_type(inner).pointer()),
            Derivation::Array(length) => Declared::Variable(Type::Array(length, Box::new(as_type(inner)))),
            Derivation::Function(parameters, variadic) => {
                let is_32_bit_windows = self.known.machine.windows && self.known.machine.processor == Processor::X86;
                let convention = marks
                    .convention
                    .or(is_32_bit_windows.then_some("__cdecl"))
                    .filter(|_| self.known.machine.processor.word() < 8);
                Declared::Function(Prototype {
                    result: as_type(inner),
                    parameters,
                    variadic,
                    never_returns: marks.never_returns,
                    convention: convention.map(String::from),
                })
            }
        });
        if let Declared::Variable(kind) = &declared {
            let layers = std::iter::successors(Some(kind), |kind| {
                if let Type::Pointer(inner) | Type::Array(_, inner) = kind { Some(&**inner) } else { None }
            });
            if layers.count() > MAX_DEPTH as usize {
                return self.fail("the type is nested too deeply");
            }
        }
        Ok((name, declared))
    }

    /// The declared name, and the steps from the base type to it.
    fn derivations(&mut self, marks: &mut Marks) -> Parsed<(Option<String>, Vec<Derivation>)> {
        let (mut steps, mut suffixes) = (Vec::new(), Vec::new());
        self.marks(marks)?;
        while steps.len() <= MAX_DEPTH as usize && self.take("*") {
            steps.push(Derivation::Pointer);
            self.marks(marks)?;
        }
        let groups =
            self.peek() == "(" && (self.ahead(1) == "*" || CONVENTIONS.iter().any(|(name, _)| *name == self.ahead(1)));
        let (name, inner) = if groups && self.take("(") {
            let inner = self.nested(|parser| parser.derivations(marks))?;
            self.expect(")")?;
            inner
        } else {
            (self.name(), Vec::new())
        };
        while suffixes.len() <= MAX_DEPTH as usize {
            if self.take("(") {
                suffixes.push(self.parameters()?);
            } else if self.take("[") {
                self.marks(marks)?;
                // A parameter's length may be another parameter; it becomes a pointer anyway.
                let is_variable = self.ahead(1) == "]"
                    && self.depth > 1
                    && !self.known.constants.contains_key(self.peek())
                    && self.name().is_some();
                let length = if is_variable || self.peek() == "]" { 0 } else { self.expression(0)? };
                let Ok(length) = u32::try_from(length) else {
                    return self.fail(format!("an array cannot have {length} elements"));
                };
                suffixes.push(Derivation::Array(length));
                self.expect("]")?;
            } else {
                break;
            }
        }
        self.marks(marks)?;
        steps.extend(suffixes.into_iter().rev().chain(inner));
        Ok((name, steps))
    }

    fn parameters(&mut self) -> Parsed<Derivation> {
        let (mut parameters, mut variadic) = (Vec::new(), false);
        while !self.take(")") {
            variadic = self.take("...");
            if !variadic {
                let mut marks = Marks::default();
                let base = self.base(&mut marks)?;
                let (name, declared) = self.declarator(base, &mut marks)?;
                let kind = match declared {
                    Declared::Function(_) => Type::Code.pointer(),
                    Declared::Variable(Type::Array(_, element)) => Type::Pointer(element),
                    Declared::Variable(kind) => kind,
                };
                parameters.extend((kind != Type::Void).then(|| (name.unwrap_or_default(), kind)));
            }
            if self.peek() != ")" {
                self.expect(if variadic { ")" } else { "," })?;
            }
        }
        Ok(Derivation::Function(parameters, variadic))
    }
}
