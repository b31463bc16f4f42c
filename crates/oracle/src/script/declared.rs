//! What the TypeScript of a signature declares. oxc parses it.

use oxc::allocator::Allocator;
use oxc::ast::ast::{
    Declaration, ExportDefaultDeclarationKind, Function, Program, Statement, TSLiteral, TSSignature, TSType,
    TSTypeAnnotation, TSTypeOperatorOperator,
};
use oxc::parser::Parser;
use oxc::span::{GetSpan, SourceType, Span};
use regex::Regex;

use super::types::{Field, Names, Type};
use super::value::{MAKERS, Value};

const DEEPEST: usize = 32;
const MOST_MEMBERS: usize = 1000;
/// The parser recurses, at worst for every byte of the text.
const STACK_BYTES: usize = 256 << 20;
const QUOTED_CHARACTERS: usize = 24;
/// What may open a function, with its name.
const HEAD: &str = r"(?:^|[;}\n]|\*/)\s*((?:(?:export|default|declare|async|function)\s+)*([\w$]*))\s*[<(]";
/// Goes before a function's name, which may be a reserved word or missing.
const NAMED: &str = "$named$";
const KNOWN: &str = "number integer bigint string boolean null undefined void unknown any object Array Record Partial \
                     Map Set Date RegExp Error Promise Function Buffer ArrayBuffer Uint8Array";

type Read<T> = Result<T, String>;

#[derive(Default)]
pub(super) struct Declared {
    pub name: String,
    pub params: Vec<Field>,
    /// Whether the last parameter gathers the rest.
    pub rest: bool,
    pub globals: Vec<Field>,
    pub names: Names,
}

struct Reader<'a> {
    text: &'a str,
    declared: Declared,
    functions: usize,
    depth: usize,
    used: Vec<&'a str>,
    generic: Vec<&'a str>,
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

impl<'a> Reader<'a> {
    fn quote(&self, span: Span) -> &'a str {
        span.source_text(self.text)
    }

    fn unusable<T>(&self, span: Span) -> Read<T> {
        Err(format!("{} is not a type that cases can be made for", crate::report::abridge(self.quote(span))))
    }

    fn field(&mut self, name: &str, of: Option<&TSTypeAnnotation<'_>>, optional: bool) -> Read<Field> {
        let of = of.ok_or_else(|| format!("expected \":\" and a type after {name}"))?;
        Ok(Field { name: name.into(), of: self.of(&of.type_annotation)?, optional })
    }

    fn variable(&mut self, name: Span, of: Option<&TSTypeAnnotation<'_>>, optional: bool) -> Read<Field> {
        let name = self.quote(name);
        if name.starts_with(['{', '[']) {
            return Err(format!("expected a name in place of {name}"));
        }
        self.field(name, of, optional)
    }

    fn object(&mut self, members: &[TSSignature<'_>]) -> Read<Type> {
        let mut fields = Vec::new();
        let mut rest = None;
        for member in members {
            match member {
                TSSignature::TSIndexSignature(index) => {
                    rest = Some(Box::new(self.of(&index.type_annotation.type_annotation)?));
                }
                TSSignature::TSPropertySignature(property) if let Some(name) = property.key.static_name() => {
                    fields.push(self.field(&name, property.type_annotation.as_deref(), property.optional)?);
                }
                TSSignature::TSMethodSignature(method) if let Some(name) = method.key.static_name() => {
                    let result = method.return_type.as_ref().map(|it| self.of(&it.type_annotation)).transpose()?;
                    let of = function(result.unwrap_or(Type::Only(Value::Undefined)));
                    fields.push(Field { name: name.into(), of, optional: method.optional });
                }
                _ => return self.unusable(member.span()),
            }
        }
        Ok(Type::Object(fields, rest))
    }

    fn all<'t, 'u: 't>(&mut self, types: impl IntoIterator<Item = &'t TSType<'u>>) -> Read<Vec<Type>> {
        types.into_iter().map(|of| self.of(of)).collect()
    }

    fn of(&mut self, written: &TSType<'_>) -> Read<Type> {
        self.depth += 1;
        // A union is a level of its own here, and not to the writer.
        if self.depth > DEEPEST * 2 {
            return Err(too_deep());
        }
        let of = match written {
            TSType::TSUnionType(union) => Type::Union(self.all(&union.types)?),
            TSType::TSParenthesizedType(inner) => self.of(&inner.type_annotation)?,
            TSType::TSTypeOperatorType(inner) if inner.operator == TSTypeOperatorOperator::Readonly => {
                self.of(&inner.type_annotation)?
            }
            TSType::TSArrayType(array) => self.of(&array.element_type)?.array(),
            TSType::TSTupleType(tuple) if tuple.element_types.iter().all(|it| it.is_ts_type()) => {
                Type::Tuple(self.all(tuple.element_types.iter().filter_map(|it| it.as_ts_type()))?)
            }
            TSType::TSNamedTupleMember(member)
                if !member.optional
                    && let Some(of) = member.element_type.as_ts_type() =>
            {
                self.of(of)?
            }
            TSType::TSTypeLiteral(object) => self.object(&object.members)?,
            TSType::TSFunctionType(callback) => function(self.of(&callback.return_type.type_annotation)?),
            TSType::TSLiteralType(only) => Type::Only(match &only.literal {
                TSLiteral::BooleanLiteral(truth) => Value::Bool(truth.value),
                TSLiteral::StringLiteral(text) => Value::text(&text.value),
                _ if let Some(number) = number_of(self.quote(only.span)) => Value::Number(number),
                _ => return self.unusable(only.span),
            }),
            TSType::TSTypeReference(reference) => {
                let arguments = self.all(reference.type_arguments.iter().flat_map(|it| &it.params))?;
                self.named(self.quote(reference.type_name.span()), &arguments)?
            }
            keyword if keyword.is_keyword() => self.named(self.quote(keyword.span()), &[])?,
            _ => return self.unusable(written.span()),
        };
        self.depth -= 1;
        Ok(of)
    }

    fn named(&mut self, name: &'a str, arguments: &[Type]) -> Read<Type> {
        let text = Type::Text(None);
        Ok(match (name, arguments) {
            ("number", []) => Type::NUMBER,
            ("integer", []) => Type::Number { whole: true, range: None },
            ("bigint", []) => Type::BigInt(None),
            ("string", []) => text,
            ("boolean", []) => Type::boolean(),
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
            ("Partial", [of]) if let [Type::Object(fields, rest)] = of.members(&self.declared.names)[..] => {
                Type::Object(fields.iter().map(|it| Field { optional: true, ..it.clone() }).collect(), rest.clone())
            }
            ("Record", [keys, of]) => {
                let field = |key: &&Type| match key {
                    Type::Only(Value::Text(name)) => {
                        Some(Field { name: String::from_utf16_lossy(name), of: of.clone(), optional: false })
                    }
                    _ => None,
                };
                match keys.members(&self.declared.names).iter().map(field).collect::<Option<Vec<_>>>() {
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
    fn define(&mut self, name: String, of: Type) -> Read<()> {
        let direct = if let Type::Union(types) = &of { &types[..] } else { std::slice::from_ref(&of) };
        let unknown = |it: &Type| matches!(it, Type::Union(_) | Type::Named(_)) && !self.is_complete(it);
        if self.declared.names.contains_key(&name)
            || direct.iter().any(unknown)
            || of.members(&self.declared.names).len() > MOST_MEMBERS
        {
            return Err(format!("the type {name} is declared twice, or is a union of itself or of a later type"));
        }
        self.declared.names.insert(name, of);
        Ok(())
    }

    fn is_complete(&self, of: &Type) -> bool {
        match of {
            Type::Union(types) => types.iter().all(|it| self.is_complete(it)),
            Type::Named(name) => self.declared.names.contains_key(name),
            _ => true,
        }
    }

    /// All that a function does is compared, whatever its result is said to be.
    fn function(&mut self, function: &Function<'_>) -> Read<()> {
        self.functions += 1;
        self.declared.name = function.id.as_ref().map_or("", |id| id.name.trim_start_matches(NAMED)).into();
        let generic = function.type_parameters.iter().flat_map(|it| &it.params);
        self.generic = generic.map(|param| self.quote(param.name.span)).collect();
        let mut params = Vec::new();
        if let Some(this) = &function.this_param {
            params.push(self.field("this", this.type_annotation.as_deref(), false)?);
        }
        for param in &function.params.items {
            let optional = param.optional || param.initializer.is_some();
            params.push(self.variable(param.pattern.span(), param.type_annotation.as_deref(), optional)?);
        }
        if let Some(rest) = &function.params.rest {
            params.push(self.variable(rest.rest.argument.span(), rest.type_annotation.as_deref(), false)?);
        }
        self.declared.params = params;
        self.declared.rest = function.params.rest.is_some();
        Ok(())
    }

    fn statement(&mut self, statement: &Statement<'_>) -> Read<()> {
        let declaration = match statement {
            Statement::EmptyStatement(_) => return Ok(()),
            Statement::ExportDeclaration(export) => Some(&export.declaration),
            Statement::ExportDefaultDeclaration(export)
                if let ExportDefaultDeclarationKind::FunctionDeclaration(function) = &export.declaration =>
            {
                return self.function(function);
            }
            other => other.as_declaration(),
        };
        match declaration {
            Some(Declaration::FunctionDeclaration(function)) => self.function(function),
            Some(Declaration::TSTypeAliasDeclaration(alias)) => {
                let of = self.of(&alias.type_annotation)?;
                self.define(alias.id.name.to_string(), of)
            }
            Some(Declaration::TSInterfaceDeclaration(interface)) if interface.extends.is_empty() => {
                let of = self.object(&interface.body.body)?;
                self.define(interface.id.name.to_string(), of)
            }
            Some(Declaration::VariableDeclaration(globals)) if globals.declare => {
                for global in &globals.declarations {
                    let field = self.variable(global.id.span(), global.type_annotation.as_deref(), false)?;
                    self.declared.globals.push(field);
                }
                Ok(())
            }
            _ => Err(format!(
                "{} is no function, type, plain interface or `declare const`",
                opening(self.quote(statement.span()))
            )),
        }
    }
}

fn too_deep() -> String {
    format!("its types are nested more than {DEEPEST} deep")
}

fn opening(text: &str) -> String {
    match text.trim().chars().take(QUOTED_CHARACTERS).collect::<String>() {
        opening if opening.is_empty() => "the end".into(),
        opening => format!("{opening:?}"),
    }
}

pub(super) fn number_of(text: &str) -> Option<f64> {
    let text = text.trim().replace('_', "");
    let hexadecimal = text.strip_prefix("0x").and_then(|digits| u64::from_str_radix(digits, 16).ok());
    hexadecimal.map(|int| int as f64).or(text.parse().ok()).filter(|number: &f64| number.is_finite())
}

/// Where a text stops being declarations.
struct Mistake {
    /// The length of the text from there on.
    rest: usize,
    why: String,
}

fn parse<'a>(allocator: &'a Allocator, text: &'a str) -> Result<Program<'a>, Mistake> {
    let parsed = Parser::new(allocator, text, SourceType::ts()).parse();
    let mistake = |at: usize, why: String| Mistake { rest: text.get(at..).unwrap_or_default().trim_start().len(), why };
    // What the parser gets over, such as an optional parameter before a required one, makes no case unclear.
    if let Some(error) = parsed.diagnostics.iter().last().filter(|_| parsed.panicked) {
        let at = error.labels.first().map_or(0, |label| label.offset() as usize);
        return Err(mistake(at, error.message.to_string()));
    }
    match parsed.program.body.iter().find(|it| matches!(it, Statement::ExpressionStatement(_))) {
        Some(call) => Err(mistake(call.span().start as usize, "Expected a declaration".into())),
        None => Ok(parsed.program),
    }
}

/// TypeScript wants `function` before a function, and a signature does not. It goes wherever more of the text then parses.
fn with_keywords(text: &str) -> Read<String> {
    let head = Regex::new(HEAD).expect("the pattern is valid");
    if !head.is_match(text) {
        return Err(format!("{} opens no function", opening(text)));
    }
    let unread = |text: &str| parse(&Allocator::new(), text).err().map(|mistake| mistake.rest);
    let mut best = text.to_owned();
    let mut best_unread = unread(text);
    for found in head.captures_iter(text) {
        let Some(head) = found.get(1) else { continue };
        let rest = text.len() - head.start();
        if best_unread.is_none_or(|unread| unread > rest) {
            break;
        }
        let mut tried = format!("{}function {NAMED}{}{}", &best[..best.len() - rest], &found[2], &text[head.end()..]);
        // The result of `(a: number) => string`.
        let at = tried.len() - unread(&tried).unwrap_or(0);
        if tried[at..].starts_with("=>") {
            tried.replace_range(at..at + 2, ": ");
        }
        let tried_unread = unread(&tried);
        if tried_unread < best_unread {
            best = tried;
            best_unread = tried_unread;
        }
    }
    Ok(best)
}

fn declarations(text: &str) -> Read<Declared> {
    let text = &with_keywords(text)?;
    let allocator = Allocator::new();
    let program = parse(&allocator, text)
        .map_err(|Mistake { rest, why }| format!("{why}, at {}", opening(&text[text.len() - rest..])))?;
    let mut reader =
        Reader { text, declared: Declared::default(), functions: 0, depth: 0, used: Vec::new(), generic: Vec::new() };
    program.body.iter().try_for_each(|statement| reader.statement(statement))?;
    let Reader { declared, functions, used, .. } = reader;
    if functions != 1 {
        return Err(format!("it declares {functions} functions, and must declare one; join overloads in unions"));
    }
    if let Some(unknown) = used.iter().find(|name| !declared.names.contains_key(**name)) {
        let known: Vec<_> = KNOWN.split_whitespace().chain(declared.names.keys().map(String::as_str)).collect();
        return Err(format!("there is no type {unknown}{}", crate::spelling::suggestion(unknown, &known)));
    }
    Ok(declared)
}

pub(super) fn read(text: &str) -> Read<Declared> {
    // The parser looks ahead at each bracket, which would take long on thousands of them.
    let mut depth: usize = 0;
    for character in text.chars() {
        depth = (depth + usize::from("([{".contains(character))).saturating_sub(usize::from(")]}".contains(character)));
        if depth > DEEPEST * 2 {
            return Err(too_deep());
        }
    }
    std::thread::scope(|scope| {
        let reading = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, || declarations(text));
        reading.map_err(|error| error.to_string())?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
