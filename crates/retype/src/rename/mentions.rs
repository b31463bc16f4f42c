//! What each name in a file of C stands for. Of a type, only the struct that it leads to matters.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use tree_sitter::Node;

use super::Name;
use crate::read::parse;

/// Of statements and expressions within one another.
const MOST_DEPTH: usize = 500;
/// The grammar stumbles over these, and they declare nothing.
const NOISE: [&str; 4] = ["__attribute__", "__asm__", "HIDDEN", "ANYWHERE"];

#[derive(Clone, PartialEq)]
pub enum Meaning {
    Declares(Name),
    Uses(Name),
    /// A parameter or a variable of one function.
    Local,
    UnknownField,
}

pub struct Mention {
    pub place: Range<usize>,
    pub meaning: Meaning,
}

type Tag = Option<String>;

/// What has been declared so far.
#[derive(Clone, Default)]
pub struct Scan {
    pub macros: BTreeSet<String>,
    /// The file's, and then each block's. A struct's own name is there as `struct NAME`.
    scopes: Vec<BTreeMap<String, Tag>>,
    fields: BTreeMap<(String, String), Tag>,
}

struct Walker<'a> {
    scan: &'a mut Scan,
    text: &'a str,
    mentions: Vec<Mention>,
    depth: usize,
    is_too_deep: bool,
}

impl Mention {
    pub fn declared(&self) -> Option<&Name> {
        if let Meaning::Declares(name) = &self.meaning { Some(name) } else { None }
    }

    pub fn name(&self) -> Option<&Name> {
        if let Meaning::Declares(name) | Meaning::Uses(name) = &self.meaning { Some(name) } else { None }
    }
}

/// The places of the words in `text`.
fn words(text: &str) -> impl Iterator<Item = Range<usize>> {
    let pieces = text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
    pieces.filter(|piece| !piece.is_empty()).map(move |piece| {
        let start = piece.as_ptr().addr() - text.as_ptr().addr();
        start..start + piece.len()
    })
}

/// `text` with spaces for its noise and the brackets after that, so that every place stays where it is.
fn without_noise(text: &str) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    for Range { start, mut end } in words(text).filter(|place| NOISE.contains(&&text[place.clone()])) {
        let line = text[..start].rsplit('\n').next().unwrap_or_default();
        if line.trim_start().starts_with('#') {
            continue;
        }
        let mut depth = 0;
        while let Some(byte) = text.as_bytes().get(end).filter(|byte| depth > 0 || **byte == b'(') {
            depth += i32::from(*byte == b'(') - i32::from(*byte == b')');
            end += 1;
        }
        bytes[start..end].fill(b' ');
    }
    bytes
}

impl Scan {
    /// In the order of their places.
    pub fn read(&mut self, text: &str) -> Result<Vec<Mention>, String> {
        let tree = parse(&without_noise(text))?;
        self.scopes.resize(1, BTreeMap::new());
        let mut walker = Walker { scan: self, text, mentions: Vec::new(), depth: 0, is_too_deep: false };
        walker.walk(tree.root_node());
        walker.mentions.sort_by_key(|mention| mention.place.start);
        if walker.is_too_deep { Err("the code is nested too deeply".into()) } else { Ok(walker.mentions) }
    }
}

impl<'a> Walker<'a> {
    fn text(&self, node: Node) -> &'a str {
        &self.text[node.byte_range()]
    }

    fn note(&mut self, node: Node, meaning: Meaning) {
        self.mentions.push(Mention { place: node.byte_range(), meaning });
    }

    fn is_in_file_scope(&self) -> bool {
        self.scan.scopes.len() == 1
    }

    /// Its struct, and whether it is a function's own.
    fn find(&self, name: &str) -> Option<(Tag, bool)> {
        let mut scopes = self.scan.scopes.iter().enumerate().rev();
        scopes.find_map(|(depth, scope)| Some((scope.get(name)?.clone(), depth > 0)))
    }

    fn define(&mut self, name: String, tag: Tag) {
        if let Some(scope) = self.scan.scopes.last_mut() {
            scope.insert(name, tag);
        }
    }

    /// Gives the struct of an expression or a type.
    fn walk(&mut self, node: Node) -> Tag {
        if self.depth > MOST_DEPTH {
            self.is_too_deep = true;
            return None;
        }
        self.depth += 1;
        let tag = self.meaning(node);
        self.depth -= 1;
        tag
    }

    fn meaning(&mut self, node: Node) -> Tag {
        match node.kind() {
            "identifier" | "type_identifier" => self.identifier(node),
            "field_identifier" => self.field(node, None),
            "field_expression" => {
                let holder = self.child(node, "argument");
                self.field(node.child_by_field_name("field")?, holder)
            }
            "struct_specifier" | "union_specifier" => self.record(node),
            "declaration" | "type_definition" | "parameter_declaration" => self.declaration(node, None),
            "function_definition" | "compound_statement" | "for_statement" => self.scoped(node),
            "compound_literal_expression" => {
                let tag = self.child(node, "type");
                self.values(node.child_by_field_name("value")?, &tag);
                tag
            }
            "preproc_def" | "preproc_function_def" => self.definition(node),
            "cast_expression" | "call_expression" | "subscript_expression" => self.children(node).into_iter().next()?,
            "conditional_expression" => self.children(node).into_iter().skip(1).flatten().next(),
            "comma_expression" => self.children(node).pop()?,
            _ => self.children(node).into_iter().flatten().next(),
        }
    }

    fn children(&mut self, node: Node) -> Vec<Tag> {
        node.named_children(&mut node.walk()).map(|child| self.walk(child)).collect()
    }

    fn child(&mut self, node: Node, name: &str) -> Tag {
        self.walk(node.child_by_field_name(name)?)
    }

    fn identifier(&mut self, node: Node) -> Tag {
        let (tag, is_local) = self.find(self.text(node)).unwrap_or_default();
        self.note(node, if is_local { Meaning::Local } else { Meaning::Uses(Name::Symbol(self.text(node).into())) });
        tag
    }

    fn field(&mut self, node: Node, holder: Tag) -> Tag {
        let name = self.text(node).to_owned();
        let known = holder.and_then(|holder| self.scan.fields.get_key_value(&(holder, name)));
        let Some(((holder, name), tag)) = known.map(|(key, tag)| (key.clone(), tag.clone())) else {
            self.note(node, Meaning::UnknownField);
            return None;
        };
        self.note(node, Meaning::Uses(Name::Field(holder, name)));
        tag
    }

    /// One that a function defines, or that has no name, is known by its place.
    fn record(&mut self, node: Node) -> Tag {
        let name = node.child_by_field_name("name");
        let body = node.child_by_field_name("body");
        let key = format!("struct {}", name.map_or("", |name| self.text(name)));
        let tag = match name {
            Some(name) if body.is_none() || self.is_in_file_scope() => {
                let local = self.find(&key).and_then(|(tag, _)| tag);
                let own = Name::Struct(self.text(name).into());
                if local.is_none() {
                    self.note(name, if body.is_some() { Meaning::Declares(own) } else { Meaning::Uses(own) });
                }
                local.unwrap_or(self.text(name).into())
            }
            _ => {
                let tag = format!("at {}", node.start_byte());
                self.define(key, Some(tag.clone()));
                tag
            }
        };
        if let Some(body) = body {
            self.members(body, &tag);
        }
        Some(tag)
    }

    fn members(&mut self, body: Node, holder: &str) {
        for member in body.named_children(&mut body.walk()) {
            let inner = member.child_by_field_name("type").and_then(|kind| kind.child_by_field_name("body"));
            match inner {
                // The fields of a union with no name are the outer struct's.
                Some(inner) if member.child_by_field_name("declarator").is_none() => self.members(inner, holder),
                _ => _ = self.declaration(member, Some(holder)),
            }
        }
    }

    /// `holder` is the struct whose field it is.
    fn declaration(&mut self, node: Node, holder: Option<&str>) -> Tag {
        let tag = self.child(node, "type");
        for declarator in node.children_by_field_name("declarator", &mut node.walk()) {
            self.declarator(declarator, &tag, holder);
        }
        None
    }

    /// Gives the scope of a function's parameters.
    fn declarator(&mut self, mut node: Node, tag: &Tag, holder: Option<&str>) -> BTreeMap<String, Tag> {
        let mut parameters = BTreeMap::new();
        let first = node.child_by_field_name("value");
        while let Some(inner) = node.child_by_field_name("declarator").or(node.named_child(0)) {
            self.child(node, "size");
            if let Some(list) = node.child_by_field_name("parameters") {
                self.scan.scopes.push(BTreeMap::new());
                self.walk(list);
                parameters = self.scan.scopes.pop().unwrap_or_default();
            }
            node = inner;
        }
        let name = self.text(node).to_owned();
        match holder {
            _ if !node.kind().ends_with("identifier") => {}
            Some(holder) => {
                self.scan.fields.insert((holder.into(), name.clone()), tag.clone());
                self.note(node, Meaning::Declares(Name::Field(holder.into(), name)));
            }
            None => {
                self.define(name.clone(), tag.clone());
                self.note(
                    node,
                    if self.is_in_file_scope() { Meaning::Declares(Name::Symbol(name)) } else { Meaning::Local },
                );
            }
        }
        if let Some(first) = first {
            self.values(first, tag);
        }
        parameters
    }

    fn scoped(&mut self, node: Node) -> Tag {
        let mut scope = BTreeMap::new();
        let declarator = node.child_by_field_name("declarator");
        if let Some(declarator) = declarator {
            let result = self.child(node, "type");
            scope = self.declarator(declarator, &result, None);
        }
        self.scan.scopes.push(scope);
        if declarator.is_some() {
            self.child(node, "body");
        } else {
            self.children(node);
        }
        self.scan.scopes.pop();
        None
    }

    /// The first value of something whose struct is `tag`.
    fn values(&mut self, node: Node, tag: &Tag) {
        if node.kind() != "initializer_list" {
            self.walk(node);
            return;
        }
        for item in node.named_children(&mut node.walk()) {
            let mut own = tag.clone();
            for designator in item.children_by_field_name("designator", &mut item.walk()) {
                match designator.named_child(0) {
                    Some(field) if field.kind() == "field_identifier" => own = self.field(field, own),
                    _ => _ = self.walk(designator),
                }
            }
            let value = if item.kind() == "initializer_pair" { item.child_by_field_name("value") } else { None };
            self.values(value.unwrap_or(item), &own);
        }
    }

    /// A macro's text is not parsed. It is read as a variable and its fields, which is what a global's macro has.
    fn definition(&mut self, node: Node) -> Tag {
        let name = node.child_by_field_name("name")?;
        let body = node.child_by_field_name("value").map_or(0..0, |body| body.byte_range());
        let mut tag = None;
        for place in words(&self.text[body.clone()]).map(|place| body.start + place.start..body.start + place.end) {
            let word = self.text[place.clone()].to_owned();
            let is_member = self.text[..place.start].trim_end().ends_with(['.', '>']);
            let key = tag.clone().map(|holder| (holder, word.clone()));
            let meaning = match key.and_then(|key| self.scan.fields.get_key_value(&key)) {
                Some(((holder, _), inner)) if is_member => {
                    let field = Name::Field(holder.clone(), word);
                    tag = inner.clone();
                    Meaning::Uses(field)
                }
                _ if is_member => Meaning::UnknownField,
                _ => {
                    tag = self.find(&word).and_then(|(own, _)| own).or(tag);
                    Meaning::Uses(Name::Symbol(word))
                }
            };
            self.mentions.push(Mention { place, meaning });
        }
        self.scan.macros.insert(self.text(name).into());
        self.define(self.text(name).into(), tag);
        self.note(name, Meaning::Declares(Name::Symbol(self.text(name).into())));
        None
    }
}
