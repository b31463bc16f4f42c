//! Reads the TypeScript in which a signature is written.

use regex::Regex;

use super::types::{Field, Names, Type};
use super::value::{MAKERS, Value};

const DEEPEST: usize = 32;
const TOKEN: &str = r#"(?s)//[^\n]*|/\*.*?\*/|(\.\.\.|=>|"[^"]*"|'[^']*'|-?[0-9][0-9a-fA-Fx_.]*|[\w$]+|\S)"#;
const KNOWN: &str = "number integer bigint string boolean null undefined void unknown any object Array Record Partial \
                     Map Set Date RegExp Error Promise Function Buffer ArrayBuffer Uint8Array";

type Parsed<T> = Result<T, String>;

#[derive(Default)]
pub(super) struct Declared {
    pub name: String,
    pub params: Vec<Field>,
    /// Whether the last parameter gathers the rest.
    pub rest: bool,
    pub globals: Vec<Field>,
    pub names: Names,
}

struct Parser<'a> {
    tokens: Vec<&'a str>,
    at: usize,
    depth: usize,
    used: Vec<&'a str>,
    generic: Vec<&'a str>,
    names: Names,
}

fn is_word(token: &str) -> bool {
    token.starts_with(|c: char| c.is_alphabetic() || "_$".contains(c))
}

fn function(result: Type) -> Type {
    Type::Array(Box::new(result), Some((1.0, 4.0))).made("function")
}

fn typed_array(name: &str) -> Type {
    let bits = [16, 32].into_iter().find(|bits| name.contains(&bits.to_string())).unwrap_or(8);
    let element = match 2f64.powi(bits) {
        _ if name.starts_with("Float") => Type::NUMBER,
        span if name.starts_with("Int") => Type::whole(-span / 2.0, span / 2.0 - 1.0),
        span => Type::whole(0.0, span - 1.0),
    };
    element.array().made(name)
}

impl<'a> Parser<'a> {
    fn peek(&self, ahead: usize) -> &'a str {
        self.tokens.get(self.at + ahead).copied().unwrap_or_default()
    }

    fn next(&mut self) -> &'a str {
        self.at += 1;
        self.tokens.get(self.at - 1).copied().unwrap_or_default()
    }

    fn eat(&mut self, token: &str) -> bool {
        let found = self.peek(0) == token;
        self.at += usize::from(found);
        found
    }

    fn wanted<T>(&self, what: &str) -> Parsed<T> {
        let found = if self.peek(0).is_empty() { "the end".into() } else { format!("{:?}", self.peek(0)) };
        let before =
            self.tokens[self.at.saturating_sub(4).min(self.tokens.len())..self.at.min(self.tokens.len())].join(" ");
        Err(format!("expected {what} after {before:?}, and found {found}"))
    }

    fn expect(&mut self, token: &str) -> Parsed<()> {
        if self.eat(token) { Ok(()) } else { self.wanted(&format!("{token:?}")) }
    }

    fn word(&mut self) -> Parsed<String> {
        if is_word(self.peek(0)) { Ok(self.next().into()) } else { self.wanted("a name") }
    }

    fn list<T>(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(item(self)?);
            if !self.eat(",") && !self.eat(";") && self.peek(0) != close && close != "}" {
                return self.wanted(&format!("\",\" or {close:?}"));
            }
        }
        Ok(items)
    }

    /// After the opening bracket. Also says whether the last is a rest parameter.
    fn params(&mut self) -> Parsed<(Vec<Field>, bool)> {
        let mut rest = false;
        let params = self.list(")", |parser| {
            rest = parser.eat("...");
            let (name, optional) = (parser.word()?, parser.eat("?"));
            parser.expect(":")?;
            Ok(Field { name, of: parser.union()?, optional })
        })?;
        Ok((params, rest))
    }

    /// What follows a function's name, as the type of a stub.
    fn method(&mut self) -> Parsed<Type> {
        self.expect("(").and_then(|()| self.params())?;
        Ok(function(if self.eat(":") { self.union()? } else { Type::Only(Value::Undefined) }))
    }

    /// After the opening brace.
    fn object(&mut self) -> Parsed<Type> {
        let mut rest = None;
        let fields = self.list("}", |parser| {
            if is_word(parser.peek(1)) || parser.peek(1) == "[" {
                parser.eat("readonly");
            }
            if parser.eat("[") {
                parser.word().and_then(|_| parser.expect(":")).and_then(|()| parser.union())?;
                parser.expect("]").and_then(|()| parser.expect(":"))?;
                rest = Some(Box::new(parser.union()?));
                return Ok(None);
            }
            let quoted = parser.peek(0).starts_with(|c: char| "\"'".contains(c) || c.is_ascii_digit());
            let name = if quoted { parser.next().trim_matches(['"', '\'']).into() } else { parser.word()? };
            let optional = parser.eat("?");
            let of = if parser.eat(":") { parser.union()? } else { parser.method()? };
            Ok(Some(Field { name, of, optional }))
        })?;
        Ok(Type::Object(fields.into_iter().flatten().collect(), rest))
    }

    fn union(&mut self) -> Parsed<Type> {
        let (outer, mut types) = (self.depth, Vec::new());
        self.eat("|");
        while types.is_empty() || self.eat("|") {
            self.eat("readonly");
            self.depth = outer + 1;
            let mut of = if self.depth <= DEEPEST { self.single()? } else { Type::Any };
            while self.peek(1) == "]" && self.eat("[") && self.eat("]") && self.depth <= DEEPEST {
                (of, self.depth) = (of.array(), self.depth + 1);
            }
            if self.depth > DEEPEST {
                return Err(format!("its types are nested more than {DEEPEST} deep"));
            }
            types.push(of);
        }
        self.depth = outer;
        Ok(if types.len() == 1 { types.remove(0) } else { Type::Union(types) })
    }

    fn single(&mut self) -> Parsed<Type> {
        let takes_params = matches!((self.peek(1), self.peek(2)), (")" | "...", _) | (_, ":" | "?"));
        let token = self.peek(0);
        if !is_word(token) && !token.starts_with(|c: char| "({[\"'-".contains(c) || c.is_ascii_digit()) {
            return self.wanted("a type");
        }
        Ok(match self.next() {
            "(" if takes_params => function(self.params().and_then(|_| self.expect("=>")).and_then(|()| self.union())?),
            "(" => self.union().and_then(|inner| self.expect(")").map(|()| inner))?,
            "{" => self.object()?,
            "[" => Type::Tuple(self.list("]", |parser| {
                parser.at += if parser.peek(1) == ":" { 2 } else { 0 };
                parser.union()
            })?),
            quoted if quoted.starts_with(['"', '\'']) => {
                let inner = quoted.get(1..quoted.len().max(2) - 1).unwrap_or_default();
                Type::Only(Value::text(&serde_json::from_str(&format!("\"{inner}\"")).unwrap_or(inner.to_owned())))
            }
            name if is_word(name) => {
                let arguments = if self.eat("<") { self.list(">", Self::union)? } else { Vec::new() };
                self.named(name, &arguments)?
            }
            number => Type::Only(Value::Number(number_of(number).ok_or(format!("{number} is not a number"))?)),
        })
    }

    fn named(&mut self, name: &'a str, arguments: &[Type]) -> Parsed<Type> {
        let text = Type::Text(None);
        Ok(match (name, arguments) {
            ("number", []) => Type::NUMBER,
            ("integer", []) => Type::Number { whole: true, range: None },
            ("bigint", []) => Type::BigInt(None),
            ("string", []) => text,
            ("boolean", []) => Type::boolean(),
            ("true" | "false", []) => Type::Only(Value::Bool(name == "true")),
            ("null", []) => Type::Only(Value::Null),
            ("undefined" | "void" | "never", []) => Type::Only(Value::Undefined),
            ("unknown" | "any", []) => Type::Any,
            _ if self.generic.contains(&name) => Type::Any,
            ("object", []) => Type::Union(vec![Type::Object(Vec::new(), Some(Box::new(Type::Any))), Type::Any.array()]),
            ("Function", []) => function(Type::Any),
            ("Date", []) => Type::whole(-8.64e15, 8.64e15).made(name),
            ("RegExp" | "Error", []) => text.made(name),
            ("Array" | "ReadonlyArray", [of]) => of.clone().array(),
            ("Set", [of]) => of.clone().array().made(name),
            ("Map", [_, _]) => Type::Tuple(arguments.to_vec()).array().made(name),
            ("Promise", [of]) => Type::Union(vec![of.clone().made(name), text.made("rejected")]),
            ("Readonly", [of]) => of.clone(),
            ("Partial", [of]) if let [Type::Object(fields, rest)] = of.members(&self.names)[..] => {
                Type::Object(fields.iter().map(|it| Field { optional: true, ..it.clone() }).collect(), rest.clone())
            }
            ("Record", [keys, of]) => {
                let field = |key: &&Type| match key {
                    Type::Only(Value::Text(name)) => {
                        Some(Field { name: String::from_utf16_lossy(name), of: of.clone(), optional: false })
                    }
                    _ => None,
                };
                match keys.members(&self.names).iter().map(field).collect::<Option<Vec<_>>>() {
                    Some(fields) if !fields.is_empty() => Type::Object(fields, None),
                    _ => Type::Object(Vec::new(), Some(Box::new(of.clone()))),
                }
            }
            (_, []) if MAKERS[8..].contains(&name) => typed_array(name),
            (_, []) => {
                self.used.push(name);
                Type::Named(name.into())
            }
            _ => return Err(format!("{name}<…> is not a type that cases can be made for")),
        })
    }

    /// Makes sure that [`Type::members`] ends, and soon.
    fn define(&mut self, name: String, of: Type) -> Parsed<()> {
        let direct = if let Type::Union(types) = &of { &types[..] } else { std::slice::from_ref(&of) };
        let unknown = |it: &Type| matches!(it, Type::Union(_) | Type::Named(_)) && !self.is_complete(it);
        if self.names.contains_key(&name) || direct.iter().any(unknown) || of.members(&self.names).len() > 1000 {
            return Err(format!("the type {name} is declared twice, or is a union of itself or of a later type"));
        }
        self.names.insert(name, of);
        Ok(())
    }

    fn is_complete(&self, of: &Type) -> bool {
        match of {
            Type::Union(types) => types.iter().all(|it| self.is_complete(it)),
            Type::Named(name) => self.names.contains_key(name),
            _ => true,
        }
    }

    fn declarations(&mut self) -> Parsed<Declared> {
        let (mut declared, mut functions) = (Declared::default(), 0);
        while !self.peek(0).is_empty() {
            let declare =
                ["export", "default", "declare", "async"].map(|word| is_word(self.peek(1)) && self.eat(word))[2];
            let keyword = if is_word(self.peek(1)) { self.next() } else { "" };
            match keyword {
                "type" | "interface" => {
                    let name = self.word()?;
                    let of = if keyword == "type" {
                        self.expect("=").and_then(|()| self.union())
                    } else {
                        self.expect("{").and_then(|()| self.object())
                    };
                    self.define(name, of?)?;
                }
                "const" | "let" | "var" if declare => {
                    let name = self.word()?;
                    self.expect(":")?;
                    declared.globals.push(Field { name, of: self.union()?, optional: false });
                }
                "" | "function" => {
                    declared.name = if is_word(self.peek(0)) { self.word()? } else { String::new() };
                    if self.eat("<") {
                        self.generic = self.list(">", |parser| Ok(parser.next()))?;
                    }
                    self.expect("(")?;
                    (declared.params, declared.rest) = self.params()?;
                    // All that a function does is compared, whatever its result is said to be.
                    if self.eat(":") || self.eat("=>") {
                        self.at += self.tokens[self.at..].iter().scan(0, skip_result).count();
                    }
                    functions += 1;
                }
                other => return Err(format!("{other:?} opens no function, type, interface or `declare const`")),
            }
            self.eat(";");
        }
        if functions != 1 {
            return Err(format!("it declares {functions} functions, and must declare one; join overloads in unions"));
        }
        if let Some(unknown) = self.used.iter().find(|name| !self.names.contains_key(**name)) {
            let known: Vec<_> = KNOWN.split_whitespace().chain(self.names.keys().map(String::as_str)).collect();
            return Err(format!("there is no type {unknown}{}", crate::spelling::suggestion(unknown, &known)));
        }
        Ok(Declared { names: std::mem::take(&mut self.names), ..declared })
    }
}

/// Goes on to the end of the declaration.
fn skip_result(depth: &mut i32, token: &&str) -> Option<()> {
    *depth += i32::from(matches!(*token, "{" | "(")) - i32::from(matches!(*token, "}" | ")"));
    (*depth > 0 || !matches!(*token, ";" | "declare" | "type" | "interface" | "function" | "export")).then_some(())
}

pub(super) fn number_of(text: &str) -> Option<f64> {
    let text = text.trim().replace('_', "");
    let hexadecimal = text.strip_prefix("0x").and_then(|digits| u64::from_str_radix(digits, 16).ok());
    hexadecimal.map(|int| int as f64).or(text.parse().ok()).filter(|number: &f64| number.is_finite())
}

pub(super) fn parse(text: &str) -> Parsed<Declared> {
    let pattern = Regex::new(TOKEN).expect("the pattern is valid");
    let found = pattern.captures_iter(text);
    let tokens = found.filter_map(|found| Some(found.get(1)?.as_str())).collect();
    Parser { tokens, at: 0, depth: 0, used: Vec::new(), generic: Vec::new(), names: Names::new() }.declarations()
}
