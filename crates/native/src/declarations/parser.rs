//! The grammar of C declarations, and the layout of structs.

use decompiler::{Definition, Field, Prototype, Type};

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

    fn composite(&mut self, keyword: &str) -> Parsed<Type> {
        self.place += 1;
        let mut marks = Marks::default();
        self.marks(&mut marks)?;
        let tag = self.name();
        if !self.take("{") {
            return tag.map(Type::Named).map_or_else(|| self.unexpected("a name or \"{\""), Ok);
        }
        let definition = if keyword == "enum" {
            let size = self.known.machine.processor.word().min(4).into();
            (Definition::Enum { size, values: self.enumerators()? }, size)
        } else {
            let members = self.members()?;
            self.marks(&mut marks)?;
            let limit = if marks.is_packed { 1 } else { self.packing.last().copied().unwrap_or(16) };
            self.lay_out(members, keyword == "union", limit)?
        };
        let name = tag.unwrap_or_else(|| format!("anonymous_{}", self.known.definitions.len()));
        self.known.definitions.insert(name.clone(), definition);
        Ok(Type::Named(name))
    }

    fn enumerators(&mut self) -> Parsed<Vec<(String, i64)>> {
        let mut values: Vec<(String, i64)> = Vec::new();
        while !self.take("}") {
            let Some(name) = self.name() else { return self.unexpected("a name") };
            let value = if self.take("=") {
                self.expression(0)?
            } else {
                values.last().map_or(0, |(_, last)| last.wrapping_add(1))
            };
            self.known.constants.insert(name.clone(), value);
            values.push((name, value));
            if self.peek() != "}" {
                self.expect(",")?;
            }
        }
        Ok(values)
    }

    /// Each member's name, type and, for a bit-field, width.
    fn members(&mut self) -> Parsed<Vec<(Option<String>, Type, Option<i64>)>> {
        let mut members = Vec::new();
        while !self.take("}") {
            let mut marks = Marks::default();
            let base = self.base(&mut marks)?;
            loop {
                let (name, Declared::Variable(kind)) = self.declarator(base.clone(), &mut marks)? else {
                    return self.fail("a member cannot be a function");
                };
                members.push((name, kind, if self.take(":") { Some(self.expression(0)?) } else { None }));
                if !self.take(",") {
                    break;
                }
            }
            self.expect(";")?;
        }
        Ok(members)
    }

    fn lay_out(
        &self,
        members: Vec<(Option<String>, Type, Option<i64>)>,
        is_union: bool,
        limit: u32,
    ) -> Parsed<(Definition, u32)> {
        let (mut fields, mut end, mut widest, mut alignment) = (Vec::new(), 0_u64, 0, 1);
        for (name, kind, width) in members {
            let Some((size, own)) = self.known.layout(&kind).filter(|_| end < 1 << 31) else {
                return self
                    .fail(format!("the member {} has an incomplete type, or is too large", name.unwrap_or_default()));
            };
            let (bits, boundary) = (u64::from(size) * 8, u64::from(own.min(limit)) * 8);
            alignment = alignment.max(own.min(limit));
            end = if is_union { 0 } else { end };
            // Bit-fields take their room but get no name: the decompiler has no type for them.
            let width = width.map(|width| width.clamp(0, 64).cast_unsigned());
            if width.is_none_or(|width| width == 0 || limit > 1 && end % boundary + width > bits) {
                end = end.next_multiple_of(boundary);
            }
            if width.is_none() && size > 0 {
                fields.push(Field {
                    name: name.unwrap_or(format!("field_{:x}", end / 8)),
                    offset: (end / 8) as u32,
                    kind,
                });
            }
            end += width.unwrap_or(bits);
            widest = widest.max(end);
        }
        let size = (widest.div_ceil(8) as u32).next_multiple_of(alignment);
        Ok((if is_union { Definition::Union { size, fields } } else { Definition::Struct { size, fields } }, alignment))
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

    /// An integer constant expression whose operators bind at least as tightly as `level`.
    fn expression(&mut self, level: usize) -> Parsed<i64> {
        const LEVELS: [&[&str]; 6] = [&["|"], &["^"], &["&"], &["<<", ">>"], &["+", "-"], &["*", "/", "%"]];
        let Some(symbols) = LEVELS.get(level) else { return self.nested(Self::operand) };
        let mut value = self.expression(level + 1)?;
        while let Some(symbol) = symbols.iter().find(|symbol| self.take(symbol)) {
            let right = self.expression(level + 1)?;
            value = match *symbol {
                "|" => value | right,
                "^" => value ^ right,
                "&" => value & right,
                "<<" => value.wrapping_shl(right as u32),
                ">>" => value.wrapping_shr(right as u32),
                "+" => value.wrapping_add(right),
                "-" => value.wrapping_sub(right),
                "*" => value.wrapping_mul(right),
                _ if right == 0 => return self.fail("division by zero"),
                "/" => value.wrapping_div(right),
                _ => value.wrapping_rem(right),
            };
        }
        Ok(value)
    }

    fn operand(&mut self) -> Parsed<i64> {
        let word = self.peek().to_owned();
        self.place += 1;
        let digits = word.trim_end_matches(['u', 'U', 'l', 'L']);
        let value = match (&*word, word.as_bytes()) {
            ("-", _) => Some(self.nested(Self::operand)?.wrapping_neg()),
            ("~", _) => Some(!self.nested(Self::operand)?),
            ("(", _)
                if self.known.typedefs.contains_key(self.peek())
                    || ["int", "unsigned", "long"].contains(&self.peek()) =>
            {
                self.place -= 1;
                self.skip_group("(", ")")?;
                Some(self.nested(Self::operand)?)
            }
            ("(", _) => Some(self.expression(0).and_then(|value| self.expect(")").map(|()| value))?),
            ("sizeof", _) => {
                self.expect("(")?;
                let base = self.base(&mut Marks::default())?;
                let (_, declared) = self.declarator(base, &mut Marks::default())?;
                self.expect(")")?;
                if let Declared::Variable(kind) = declared {
                    self.known.layout(&kind).map(|(size, _)| size.into())
                } else {
                    None
                }
            }
            (_, [b'\'', letter, b'\'']) => Some((*letter).into()),
            (_, [b'0', b'x' | b'X', ..]) => u64::from_str_radix(&digits[2..], 16).ok().map(u64::cast_signed),
            (_, [b'0', ..]) => i64::from_str_radix(digits, 8).ok(),
            _ => digits.parse().ok().or(self.known.constants.get(&word).copied()),
        };
        value.map_or_else(|| self.fail(format!("{word:.40?} is not a known constant")), Ok)
    }
}
