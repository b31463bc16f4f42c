//! Reads C declarations, with the annotations that say how long a buffer is and whether a pointer may be null.

use std::collections::HashMap;

use super::platform::{Platform, Processor};
use super::tokens::{self, Defines, Token};
use super::types::{Convention, Count, Declared, Number, Pointer, Prototype, Struct, Type};
use crate::function::scalar::{Scalar, parse_int};
use crate::function::signature::MAX_BUFFER_BYTES;

const MAX_DEPTH: usize = 24;
const WELL_KNOWN: &str = "typedef uint8_t BYTE; typedef uint16_t WORD; typedef uint32_t DWORD, UINT, ULONG; \
    typedef int32_t BOOL, INT, LONG; typedef int64_t LONGLONG, __int64; typedef uint64_t ULONGLONG; \
    typedef void *HANDLE, *HWND, *LPVOID; typedef const char *LPCSTR; typedef long time_t, clock_t; \
    typedef void FILE, *va_list;";
const BASIC: [&str; 8] = ["char", "short", "int", "long", "signed", "unsigned", "float", "double"];

type Parsed<T> = Result<T, String>;

/// What may stand anywhere in a declaration.
#[derive(Clone, Default)]
struct Marks {
    constant: bool,
    nullable: bool,
    restricted: bool,
    count: Option<Count>,
    convention: Convention,
    address: Option<u64>,
    packed: bool,
    /// `_Out_` is `(false, true)`.
    access: Option<(bool, bool)>,
}

/// One step from a declared name out to its base type.
enum Step {
    Pointer(Marks),
    Array(Marks),
    /// With whether `...` follows the parameters.
    Function(Vec<Declared>, bool),
}

pub(super) struct Parser {
    platform: Platform,
    pub structs: Vec<Struct>,
    typedefs: HashMap<String, (Type, bool)>,
    defines: Defines,
    constants: HashMap<String, i128>,
    tokens: Vec<Token>,
    next: usize,
    depth: usize,
}

impl Parser {
    pub(super) fn new(platform: Platform) -> Self {
        let (typedefs, defines, constants) = Default::default();
        let mut parser =
            Self { platform, structs: Vec::new(), typedefs, defines, constants, tokens: Vec::new(), next: 0, depth: 0 };
        parser.read(WELL_KNOWN).expect("the built-in types are well formed");
        parser
    }

    /// The functions and variables that the text declares. The last `;` may be left out. An error has its line.
    pub(super) fn read(&mut self, text: &str) -> Result<Vec<Declared>, (usize, String)> {
        (self.tokens, self.next, self.depth) = (tokens::split(text, &mut self.defines)?, 0, 0);
        let mut all = Vec::new();
        while self.next < self.tokens.len() {
            let line = |parser: &Self| parser.tokens[parser.next.min(parser.tokens.len() - 1)].line;
            all.extend(self.statement().map_err(|why| (line(self), why))?);
        }
        Ok(all)
    }

    fn peek(&self, ahead: usize) -> &str {
        self.tokens.get(self.next + ahead).map_or("", |token| &token.text)
    }

    fn take(&mut self) -> String {
        let text = self.peek(0).to_owned();
        self.next += 1;
        text
    }

    fn eat(&mut self, text: &str) -> bool {
        let found = self.peek(0) == text;
        self.next += usize::from(found);
        found
    }

    fn expect(&mut self, text: &str) -> Parsed<()> {
        match self.peek(0) {
            found if found == text => {
                self.next += 1;
                Ok(())
            }
            "" => Err(format!("it ends where '{text}' should be")),
            found => Err(format!("{found:?} stands where '{text}' should be")),
        }
    }

    fn name(&mut self) -> Option<String> {
        self.peek(0).starts_with(|c: char| c.is_ascii_alphabetic() || c == '_').then(|| self.take())
    }

    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.depth += 1;
        let read = if self.depth > MAX_DEPTH { Err("it is nested too deeply".into()) } else { read(self) };
        self.depth -= 1;
        read
    }

    fn statement(&mut self) -> Parsed<Vec<Declared>> {
        if self.peek(0) == "extern" && self.peek(1) == "\"C\"" {
            self.next += 2;
            self.eat("{");
        }
        if self.eat(";") || self.eat("}") {
            return Ok(Vec::new());
        }
        let typedef = self.eat("typedef");
        let declared = self.declarations()?;
        if self.next < self.tokens.len() {
            self.expect(";")?;
        }
        if !typedef {
            return Ok(declared);
        }
        self.typedefs.extend(declared.into_iter().map(|it| (it.name, (it.kind, it.constant))));
        Ok(Vec::new())
    }

    fn declarations(&mut self) -> Parsed<Vec<Declared>> {
        let ((base, marks), mut all) = (self.base()?, Vec::new());
        while !matches!(self.peek(0), ";" | "") && (all.is_empty() || self.eat(",")) {
            all.push(self.declarator(base.clone(), marks.clone(), false)?);
        }
        Ok(all)
    }

    fn marks(&mut self, marks: &mut Marks) -> Parsed<()> {
        while self.mark(marks)? {}
        Ok(())
    }

    fn mark(&mut self, marks: &mut Marks) -> Parsed<bool> {
        let word = self.peek(0).to_owned();
        if let Some(convention) = convention(&word) {
            marks.convention = convention;
            self.next += 1;
            return Ok(true);
        }
        match word.as_str() {
            "const" => marks.constant = true,
            "_Nullable" => marks.nullable = true,
            "_Out_" => marks.access = Some((false, true)),
            "_Inout_" => marks.access = Some((true, true)),
            "restrict" | "__restrict" | "__restrict__" => marks.restricted = true,
            "volatile" | "static" | "extern" | "_Nonnull" | "_In_" | "REPROVE_API" => {}
            "__counted_by" | "__at" => {
                self.next += 1;
                self.expect("(")?;
                if word == "__at" {
                    marks.address = Some(self.number()? as u64);
                } else {
                    self.eat("*");
                    marks.count = Some(self.count()?);
                }
                return self.expect(")").map(|()| true);
            }
            "__attribute__" | "__declspec" => {
                let mut open = 0;
                while open > 0 || self.peek(0) == word {
                    self.next += 1;
                    match self.peek(0).trim_matches('_') {
                        "(" => open += 1,
                        ")" => open -= 1,
                        "" => return Err(format!("{word} is not closed")),
                        "packed" => marks.packed = true,
                        "aligned" | "align" | "regparm" | "ms_abi" | "sysv_abi" | "vector_size" => {
                            return Err(format!("the attribute {} is not supported", self.peek(0)));
                        }
                        other => marks.convention = convention(&format!("__{other}")).unwrap_or(marks.convention),
                    }
                }
            }
            _ => return Ok(false),
        }
        self.next += 1;
        Ok(true)
    }

    /// Sums and products of numbers and constants.
    fn number(&mut self) -> Parsed<i128> {
        let (mut sum, mut product) = (0i128, if self.eat("-") { -1i128 } else { 1 });
        loop {
            let factor = if self.eat("(") {
                self.nested(Self::number).and_then(|inner| self.expect(")").map(|()| inner))?
            } else {
                let word = self.take();
                let known = self.constants.get(&word).copied();
                known
                    .or(parse_int(word.trim_end_matches(['u', 'U', 'l', 'L'])))
                    .ok_or(format!("{word:?} is not a number"))?
            };
            product = product.saturating_mul(factor);
            if !self.eat("*") {
                sum = sum.saturating_add(product);
                product = [("+", 1), ("-", -1)].into_iter().find(|(sign, _)| self.eat(sign)).map_or(0, |(_, it)| it);
                if product == 0 {
                    return Ok(sum);
                }
            }
        }
    }

    fn count(&mut self) -> Parsed<Count> {
        if !self.constants.contains_key(self.peek(0))
            && let Some(name) = self.name()
        {
            return Ok(Count::Named(name));
        }
        let count = usize::try_from(self.number()?).ok().filter(|count| *count <= MAX_BUFFER_BYTES);
        count.map(Count::Fixed).ok_or("a length is negative, or over the limit of 32 MiB".into())
    }

    fn base(&mut self) -> Parsed<(Type, Marks)> {
        let (mut marks, mut words, mut named) = (Marks::default(), Vec::new(), None);
        loop {
            self.marks(&mut marks)?;
            let word = self.peek(0).to_owned();
            if BASIC.contains(&word.as_str()) || word == "__int64" && !words.is_empty() {
                words.extend(self.take().replace("__int64", "long long").split(' ').map(str::to_owned));
                continue;
            }
            if named.is_some() || !words.is_empty() {
                break;
            }
            self.next += 1;
            named = Some(match (word.as_str(), self.typedefs.get(&word)) {
                ("void", _) => Type::Void,
                ("struct" | "class", _) => self.nested(Self::structure)?,
                ("enum", _) => self.enumeration()?,
                ("union", _) => return Err("a union cannot be generated; declare the member that is used".into()),
                (_, Some((kind, constant))) => {
                    marks.constant |= constant;
                    kind.clone()
                }
                (word, None) => self.number_type(&[word])?,
            });
        }
        let words: Vec<&str> = words.iter().map(String::as_str).collect();
        Ok((named.map_or_else(|| self.number_type(&words), Ok)?, marks))
    }

    fn number_type(&self, words: &[&str]) -> Parsed<Type> {
        let (platform, is_char) = (self.platform, words == ["char"]);
        if words == ["long", "double"] && platform.processor != Processor::Aarch64 {
            return Ok(Type::Number(Number { scalar: Scalar::F64, adapts: Some("long double"), is_char }));
        }
        let scalar = Scalar::named(words).ok_or_else(|| {
            format!(
                "{:?} is not a known type; use the stdint types, or define it with --declare or in a header",
                words.join(" ")
            )
        })?;
        let long = words.iter().filter(|word| **word == "long").count() == 1 || words == ["off_t"];
        let word = matches!(words, ["size_t" | "ssize_t" | "ptrdiff_t" | "intptr_t" | "uintptr_t"]);
        let narrow = platform.word() == 4 && (long || word) || platform.windows && long;
        Ok(Type::Number(match scalar {
            Scalar::Int { signed, .. } if narrow => {
                let spelling = [["uintptr_t", "intptr_t"], ["unsigned RP_LONG", "RP_LONG"]][usize::from(long)];
                Number {
                    scalar: Scalar::Int { bytes: 4, signed },
                    adapts: Some(spelling[usize::from(signed)]),
                    is_char,
                }
            }
            _ if is_char && platform.processor == Processor::Aarch64 => {
                Number { scalar: Scalar::BYTE, adapts: None, is_char }
            }
            scalar => Number { scalar, adapts: None, is_char },
        }))
    }

    fn enumeration(&mut self) -> Parsed<Type> {
        let (tag, kind, mut value) = (self.name(), self.number_type(&["int"])?, 0);
        self.typedefs.extend(tag.map(|tag| (tag, (kind.clone(), false))));
        if self.eat("{") {
            while let Some(name) = self.name() {
                value = if self.eat("=") { self.number()? } else { value };
                self.constants.insert(name, value);
                value = value.saturating_add(1);
                self.eat(",");
            }
            self.expect("}")?;
        }
        Ok(kind)
    }

    fn structure(&mut self) -> Parsed<Type> {
        let mut marks = Marks::default();
        self.marks(&mut marks)?;
        let name = self.name().unwrap_or_default();
        let known = self.structs.iter().position(|it| it.name == name && !name.is_empty());
        let index = known.unwrap_or(self.structs.len());
        if known.is_none() {
            self.typedefs.entry(name.clone()).or_insert((Type::Struct(index), false));
            self.structs.push(Struct { name: name.clone(), ..Struct::default() });
        }
        let packing = self.tokens.get(self.next).and_then(|token| token.packing);
        if !self.eat("{") {
            return Ok(Type::Struct(index));
        }
        let mut fields: Vec<Declared> = Vec::new();
        while !self.eat("}") {
            if self.peek(0) == "virtual" {
                return Err("declare virtual methods as a pointer to a struct of function pointers".into());
            }
            let declared = self.declarations()?;
            if self.peek(0) == ":" || declared.is_empty() {
                return Err("a bit field or a nameless member cannot be generated; declare the whole word".into());
            }
            for field in declared {
                self.require_size(&field.kind, &field.name)?;
                if fields.iter().any(|other| other.name == field.name) {
                    return Err(format!("two fields are named {}", field.name));
                }
                fields.push(field);
            }
            self.expect(";")?;
        }
        if self.peek(0) == "__attribute__" {
            self.mark(&mut marks)?;
        }
        let packing = if marks.packed { Some(1) } else { packing };
        match std::mem::replace(&mut self.structs[index], Struct { name, fields: Some(fields), packing }) {
            Struct { name, fields: Some(_), .. } => Err(format!("struct {name} is defined twice")),
            _ => Ok(Type::Struct(index)),
        }
    }

    pub(super) fn require_size(&self, kind: &Type, name: &str) -> Parsed<()> {
        match kind {
            Type::Struct(index) if self.structs[*index].fields.is_none() => {
                Err(format!("{name} is a struct {}, which is not defined", self.structs[*index].name))
            }
            Type::Array(of, _) => self.require_size(of, name),
            Type::Void | Type::Function(_) => Err(format!("{name} has no size")),
            _ => Ok(()),
        }
    }

    fn steps(&mut self, outer: &mut Marks) -> Parsed<(Option<String>, Vec<Step>)> {
        let mut pointers = Vec::new();
        self.marks(outer)?;
        while self.eat("*") || self.eat("&") {
            let mut marks = Marks { convention: outer.convention, ..Marks::default() };
            self.marks(&mut marks)?;
            outer.convention = marks.convention;
            pointers.push(Step::Pointer(marks));
        }
        let grouped = self.peek(0) == "("
            && (matches!(self.peek(1), "*" | "__attribute__") || convention(self.peek(1)).is_some());
        let (name, mut steps) = if grouped {
            self.next += 1;
            self.nested(|parser| parser.steps(outer)).and_then(|inner| self.expect(")").map(|()| inner))?
        } else {
            (self.name(), Vec::new())
        };
        loop {
            if self.eat("[") {
                let mut marks = Marks::default();
                self.marks(&mut marks)?;
                if self.peek(0) != "]" {
                    marks.count = Some(self.count()?);
                }
                steps.push(Step::Array(marks));
                self.expect("]")?;
            } else if self.eat("(") {
                steps.push(self.nested(Self::parameters)?);
            } else {
                steps.extend(pointers.into_iter().rev());
                return if steps.len() > MAX_DEPTH { Err("it is nested too deeply".into()) } else { Ok((name, steps)) };
            }
        }
    }

    fn parameters(&mut self) -> Parsed<Step> {
        let mut params: Vec<Declared> = Vec::new();
        self.next += usize::from(self.peek(0) == "void" && self.peek(1) == ")");
        while !self.eat(")") {
            if !params.is_empty() {
                self.expect(",")?;
            }
            if !params.is_empty() && self.eat("...") {
                self.expect(")")?;
                return Ok(Step::Function(params, true));
            }
            let (base, marks) = self.base()?;
            let mut param = self.declarator(base, marks, true)?;
            if param.name.is_empty() {
                param.name = format!("arg{}", params.len() + 1);
            }
            self.require_size(&param.kind, &param.name)?;
            if params.iter().any(|other| other.name == param.name) {
                return Err(format!("two parameters are named {}", param.name));
            }
            params.push(param);
        }
        Ok(Step::Function(params, false))
    }

    fn declarator(&mut self, mut kind: Type, mut marks: Marks, parameter: bool) -> Parsed<Declared> {
        let (name, steps) = self.steps(&mut marks)?;
        let (name, mut constant) = (name.unwrap_or_default(), marks.constant);
        self.marks(&mut marks)?;
        let pointer = |to, constant, Marks { nullable, restricted, count, .. }| {
            Type::Pointer(Box::new(Pointer { to, constant, nullable, restricted, count }))
        };
        for (index, step) in steps.into_iter().enumerate().rev() {
            kind = match step {
                Step::Pointer(own) => pointer(kind, std::mem::replace(&mut constant, own.constant), own),
                Step::Array(own) if parameter && index == 0 => pointer(kind, constant, own),
                Step::Array(Marks { count: Some(Count::Fixed(count)), .. }) => Type::Array(Box::new(kind), count),
                Step::Array(..) => return Err(format!("{name} needs a fixed length; a pointer takes __counted_by(n)")),
                Step::Function(params, variadic) => {
                    Type::Function(Box::new(Prototype { result: kind, params, convention: marks.convention, variadic }))
                }
            };
        }
        kind = match kind {
            Type::Array(of, count) if parameter => {
                pointer(*of, constant, Marks { count: Some(Count::Fixed(count)), ..Marks::default() })
            }
            Type::Function(_) if parameter => pointer(kind, true, Marks::default()),
            kind => kind,
        };
        let outermost = if let Type::Function(prototype) = &mut kind { &mut prototype.result } else { &mut kind };
        if let Type::Pointer(pointer) = outermost {
            pointer.nullable |= marks.nullable;
            pointer.restricted |= marks.restricted;
            pointer.count = pointer.count.take().or(marks.count);
        }
        let (read, written) = marks.access.unwrap_or((true, false));
        Ok(Declared { name, kind, constant, address: marks.address, read, written })
    }
}

fn convention(word: &str) -> Option<Convention> {
    Some(match word {
        "__cdecl" | "_cdecl" => Convention::Cdecl,
        "__stdcall" | "_stdcall" | "WINAPI" | "CALLBACK" | "APIENTRY" => Convention::Stdcall,
        "__fastcall" | "_fastcall" => Convention::Fastcall,
        "__thiscall" => Convention::Thiscall,
        _ => return None,
    })
}
