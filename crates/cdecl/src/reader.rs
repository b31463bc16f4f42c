//! Turns the syntax of a declaration into types.

use std::sync::Arc;

use tree_sitter::Node;

use crate::marks::{Said, Word};
use crate::syntax::{self, Syntax};
use crate::{
    Class, Count, Declarations, Declared, Error, MAX_DEPTH, Number, Pointer, Prototype, Purpose, Symbol, TOO_DEEP,
    Type, Width, constants,
};

/// How deep a type may be, through all the typedefs that it is made of.
const MAX_TYPE_DEPTH: usize = 4 * MAX_DEPTH;

#[derive(Clone, Debug)]
pub(crate) struct Typedef {
    pub kind: Type,
    pub constant: bool,
    pub depth: usize,
}

/// What the declarators of one declaration share.
pub(crate) struct Base {
    pub kind: Type,
    pub said: Said,
}

pub(crate) struct Reader<'a> {
    pub known: &'a mut Declarations,
    pub syntax: &'a Syntax,
    depth: usize,
    /// No type that has been read is deeper than this.
    deepest: usize,
}

fn pointer(to: Type, constant: bool, said: Said) -> Type {
    Type::Pointer(Arc::new(Pointer {
        to,
        constant,
        nullable: said.nullable,
        restricted: said.restricted,
        count: said.count,
    }))
}

/// What is said beside a declared name is said of its outermost pointer, or of the one that a function returns.
fn qualify(kind: &mut Type, said: &Said) {
    match kind {
        Type::Function(prototype) if matches!(prototype.result, Type::Pointer(_)) => {
            qualify(&mut Arc::make_mut(prototype).result, said);
        }
        Type::Pointer(pointer) => {
            let pointer = Arc::make_mut(pointer);
            pointer.nullable |= said.nullable;
            pointer.restricted |= said.restricted;
            pointer.count = pointer.count.take().or(said.count.clone());
        }
        _ => {}
    }
}

/// A declarator's kind, whether or not it has a name.
fn step(node: Node<'_>) -> &str {
    node.kind().trim_start_matches("abstract_")
}

fn inner(node: Node) -> Option<Node> {
    if step(node) == "parenthesized_declarator" { node.named_child(0) } else { node.child_by_field_name("declarator") }
}

impl<'a> Reader<'a> {
    pub fn new(known: &'a mut Declarations, syntax: &'a Syntax, depth: usize) -> Self {
        Self { known, syntax, depth, deepest: 0 }
    }

    pub fn error(&self, node: Node, cause: impl Into<String>) -> Error {
        self.syntax.first(node).token.error(cause)
    }

    pub fn unexpected(&self, node: Node) -> Error {
        self.error(node, format!("{} cannot stand here", self.syntax.first(node).token.quoted()))
    }

    pub fn child<'t>(&self, node: Node<'t>, name: &str) -> Result<Node<'t>, Error> {
        node.child_by_field_name(name).ok_or_else(|| self.unexpected(node))
    }

    pub fn name(&self, node: Node) -> Result<String, Error> {
        let token = &self.syntax.first(node).token;
        let is_name = token.is("") || (token.is_name() && !syntax::is_keyword(&token.text));
        if is_name && node.child_count() == 0 { Ok(token.text.to_string()) } else { Err(self.unexpected(node)) }
    }

    pub fn nested<T>(&mut self, node: Node, read: impl FnOnce(&mut Self) -> Result<T, Error>) -> Result<T, Error> {
        if self.depth > MAX_TYPE_DEPTH {
            return Err(self.error(node, TOO_DEEP));
        }
        self.depth += 1;
        let read = read(self);
        self.depth -= 1;
        read
    }

    pub fn hear(&mut self, word: &Word, said: &mut Said) -> Result<(), Error> {
        self.known.hear(&word.marks, said, self.depth + MAX_DEPTH)
    }

    /// Adds the typedefs, functions and variables of a declaration that stands alone.
    pub fn declaration(&mut self, node: Node, is_defined: bool) -> Result<(), Error> {
        let base = self.base(node)?;
        let depth_of_base = self.deepest;
        for child in syntax::children(node).into_iter().skip(1) {
            self.deepest = depth_of_base;
            let (declared, said) = self.declarator(&base, Some(child), false)?;
            if !said.is_typedef {
                let origin = self.syntax.first(child).token.file.origin;
                self.known.symbols.push(Symbol { declared, origin, is_defined });
                continue;
            }
            let alignment = self.known.layout(&declared.kind).map(|layout| layout.alignment);
            if self.known.purpose == Purpose::Check && said.aligned.is_some() && said.aligned != alignment {
                return Err(self.error(child, "the attribute aligned is not supported on a typedef"));
            }
            self.known.name_if_nameless(&declared.kind, &declared.name);
            let typedef = Typedef { kind: declared.kind, constant: declared.constant, depth: self.deepest };
            self.known.typedefs.insert(declared.name, typedef);
        }
        Ok(())
    }

    /// A parameter or a type's name. As a parameter, an array or a function is a pointer.
    pub fn single(&mut self, node: Node, is_parameter: bool) -> Result<Declared, Error> {
        let base = self.base(node)?;
        Ok(self.declarator(&base, node.child_by_field_name("declarator"), is_parameter)?.0)
    }

    pub fn base(&mut self, declaration: Node) -> Result<Base, Error> {
        let syntax = self.syntax;
        let node = self.child(declaration, "type")?;
        let first = syntax.first(node);
        let mut said = Said::default();
        self.hear(first, &mut said)?;
        self.hear(syntax.after(node), &mut said)?;
        let kind = match node.kind() {
            "struct_specifier" | "union_specifier" => self.nested(node, |reader| reader.structure(node))?,
            "enum_specifier" => self.enumeration(node)?,
            "primitive_type" | "sized_type_specifier" => {
                let words = syntax.within(node);
                words[1..].iter().try_for_each(|word| self.hear(word, &mut said))?;
                self.named(node, &mut said)?
            }
            _ => return Err(self.known.unknown_type(&first.token)),
        };
        Ok(Base { kind, said })
    }

    /// A type that is written as a typedef's name, a tag, or C's own words.
    pub fn named(&mut self, node: Node, said: &mut Said) -> Result<Type, Error> {
        let mut words: Vec<&str> = self.syntax.within(node).iter().map(|word| &*word.token.text).collect();
        if let [name] = words[..] {
            if let Some(typedef) = self.known.typedefs.get(name) {
                said.constant |= typedef.constant;
                self.deepest = self.deepest.max(self.depth + typedef.depth);
                return Ok(typedef.kind.clone());
            } else if let Some(kind) = self.known.tags.get(name) {
                return Ok(kind.clone());
            }
        }
        let written = words.join(" ");
        let platform = self.known.platform;
        let integer = |size| Number::new(Class::Integer, size, !written.contains("unsigned"));
        let float = |size| Number::new(Class::Float, size, true);
        words.retain(|word| !word.ends_with("signed"));
        words.sort_unstable();
        Ok(Type::Number(match (written.as_str(), &words[..]) {
            ("void", _) => return Ok(Type::Void),
            ("char", _) => Number::new(Class::Char, 1, platform.char_is_signed),
            ("float", _) => float(4),
            ("double", _) => float(8),
            ("long double" | "double long", _) => Number { width: Width::Long, ..float(platform.long_double) },
            (_, ["char"]) => integer(1),
            (_, ["short"] | ["int", "short"]) => integer(2),
            (_, [] | ["int"]) => integer(platform.int()),
            (_, ["long"] | ["int", "long"]) => Number { width: Width::Long, ..integer(platform.long()) },
            (_, ["long", "long"] | ["int", "long", "long"]) => integer(8),
            (_, ["__int128"]) => integer(16),
            _ => return Err(self.known.unknown_type(&self.syntax.first(node).token.with(&written))),
        }))
    }

    /// What `outermost` declares, with all that is said of it.
    pub fn declarator(
        &mut self,
        base: &Base,
        outermost: Option<Node>,
        is_parameter: bool,
    ) -> Result<(Declared, Said), Error> {
        let syntax = self.syntax;
        let mut steps: Vec<Node> = std::iter::successors(outermost, |node| inner(*node)).take(MAX_DEPTH + 1).collect();
        if steps.len() > MAX_DEPTH {
            return Err(self.error(steps[0], TOO_DEEP));
        }
        let mut said = base.said.clone();
        let mut anywhere = base.said.clone();
        for node in &steps {
            self.hear(syntax.first(*node), &mut anywhere)?;
        }
        if let Some(outermost) = outermost {
            self.hear(syntax.after(outermost), &mut said)?;
            self.hear(syntax.after(outermost), &mut anywhere)?;
        }
        let name =
            steps.pop_if(|last| !step(*last).ends_with("_declarator")).map(|last| self.name(last)).transpose()?;
        steps.retain(|node| step(*node) != "parenthesized_declarator");

        let mut kind = base.kind.clone();
        let mut constant = base.said.constant;
        for (index, &node) in steps.iter().enumerate() {
            let mut own = Said::default();
            kind = match step(node) {
                "pointer_declarator" => {
                    self.hear(&syntax.words[node.start_position().row + 1], &mut own)?;
                    pointer(kind, std::mem::replace(&mut constant, own.constant), own)
                }
                "array_declarator" => {
                    let size = node.child_by_field_name("size").filter(Node::is_named);
                    let inside = size.map_or(node.end_position().row, |size| size.start_position().row);
                    self.hear(&syntax.words[inside], &mut own)?;
                    let decays = is_parameter && index + 1 == steps.len();
                    match size.map(|size| self.count(size)).transpose()? {
                        count if decays => pointer(kind, constant, Said { count: count.or(own.count.clone()), ..own }),
                        Some(Count::Fixed(count)) => Type::Array(Arc::new(kind), count),
                        Some(Count::Named(_)) if is_parameter && self.known.purpose == Purpose::Annotation => {
                            Type::Array(Arc::new(kind), 0)
                        }
                        Some(Count::Named(length)) => {
                            let how = "an array needs a fixed length, and a pointer takes __counted_by(n)";
                            return Err(self.error(node, format!("{length:?} is not a known constant; {how}")));
                        }
                        None => Type::Array(Arc::new(kind), 0),
                    }
                }
                "function_declarator" => {
                    let (params, variadic) = self.nested(node, |reader| reader.parameters(node))?;
                    let Said { convention, never_returns, .. } = anywhere;
                    Type::Function(Arc::new(Prototype { result: kind, params, convention, variadic, never_returns }))
                }
                _ => return Err(self.unexpected(node)),
            };
        }
        self.deepest += steps.len();
        if let Some(outermost) = outermost.filter(|_| self.deepest > MAX_TYPE_DEPTH) {
            return Err(self.error(outermost, TOO_DEEP));
        }
        kind = match kind {
            Type::Array(of, count) if is_parameter => {
                let count = (count > 0).then_some(Count::Fixed(count));
                pointer(Arc::unwrap_or_clone(of), constant, Said { count, ..Said::default() })
            }
            Type::Function(_) if is_parameter => pointer(kind, true, Said::default()),
            kind => kind,
        };
        qualify(&mut kind, &said);
        let Said { address, unread, written, .. } = anywhere;
        Ok((Declared { name: name.unwrap_or_default(), kind, constant, address, read: !unread, written }, anywhere))
    }

    fn count(&mut self, size: Node) -> Result<Count, Error> {
        if size.kind() == "identifier" {
            return self.name(size).map(Count::Named);
        }
        let advise = |error: Error| Error { cause: error.cause + "; a length is a constant, or one name", ..error };
        let count = self.constant(size).map_err(advise)?;
        constants::length(&self.syntax.first(size).token, count).map(Count::Fixed)
    }

    /// With whether `...` follows them.
    fn parameters(&mut self, function: Node) -> Result<(Vec<Declared>, bool), Error> {
        let list = self.child(function, "parameters")?;
        if list.end_position() != function.end_position() {
            let extra = &self.syntax.after(list).token;
            return Err(extra.error(format!("{} cannot follow the parameters", extra.quoted())));
        }
        let mut nodes = syntax::children(list);
        let variadic = nodes.pop_if(|last| last.kind() == "variadic_parameter").is_some();
        let mut params: Vec<Declared> = Vec::new();
        let mut names = std::collections::HashSet::new();
        let before = self.deepest;
        let mut deepest = before;
        for &node in &nodes {
            if node.kind() == "identifier" {
                return Err(self.known.unknown_type(&self.syntax.first(node).token));
            }
            self.deepest = before;
            let mut param = self.single(node, true)?;
            deepest = deepest.max(self.deepest);
            let is_check = self.known.purpose == Purpose::Check;
            match param.kind {
                Type::Void if !is_check || (nodes.len() == 1 && param.name.is_empty()) => continue,
                Type::Void => return Err(self.error(node, "a parameter cannot be void")),
                _ if is_check && param.name.is_empty() => param.name = format!("arg{}", params.len() + 1),
                _ => {}
            }
            if is_check && !names.insert(param.name.clone()) {
                return Err(self.error(node, format!("two parameters are named {}", param.name)));
            }
            params.push(param);
        }
        self.deepest = deepest;
        Ok((params, variadic))
    }

    /// Reads something whose depth does not add to that of the type being read, since it is held by its number.
    pub fn apart<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T, Error>) -> Result<T, Error> {
        let before = std::mem::take(&mut self.deepest);
        let read = read(self);
        self.deepest = before;
        read
    }
}
