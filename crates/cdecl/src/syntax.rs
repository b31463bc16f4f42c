//! Has tree-sitter's C grammar parse one declaration.
//!
//! The grammar is given one word to a line, so a node's rows are the places of its words. It knows no typedefs, so a
//! name that is a type or a constant is given to it as a keyword of that kind. Where no such keyword can stand, it
//! takes the keyword for a name, as C does.

use tree_sitter::{Node, Parser, Tree};

use crate::marks::Word;
use crate::tokens::Token;
use crate::{Declarations, Error};

const MAX_WORDS: usize = 1 << 18;
const MODIFIERS: [&str; 4] = ["signed", "unsigned", "short", "long"];
const BASIC: [&str; 5] = ["void", "char", "int", "float", "double"];
const KEYWORDS: [&str; 4] = ["struct", "union", "enum", "sizeof"];
const PUNCTUATION: [&str; 31] = [
    "(", ")", "[", "]", "{", "}", ",", ";", ":", "?", "=", "...", "*", "/", "%", "+", "-", "~", "!", "&", "|", "^",
    "<", ">", "<<", ">>", "<=", ">=", "==", "!=", "&&",
];

/// What the words are, and so where in a C file they are put.
#[derive(Clone, Copy)]
pub(crate) enum Form {
    /// As a struct's field, which no expression can be mistaken for.
    Declaration,
    /// As a parameter, which needs no name.
    Single,
    Expression,
}

pub(crate) struct Syntax {
    pub words: Vec<Word>,
    tree: Tree,
    form: Form,
}

pub(crate) fn is_keyword(word: &str) -> bool {
    MODIFIERS.contains(&word) || BASIC.contains(&word) || KEYWORDS.contains(&word)
}

impl Declarations {
    pub(crate) fn is_type(&self, token: &Token) -> bool {
        let name = &*token.text;
        MODIFIERS.contains(&name)
            || BASIC.contains(&name)
            || self.typedefs.contains_key(name)
            || self.tags.contains_key(name)
    }

    /// What the grammar is given for `token`, which follows `before`.
    fn shown<'a>(&self, token: &'a Token, before: &Token) -> &'a str {
        match &*token.text {
            "" => "x",
            "class" => "struct",
            "__int128" => "int",
            "_Alignof" | "__alignof__" => "sizeof",
            "&" if self.is_type(before) || before.is("*") => "*",
            text if is_keyword(text) || PUNCTUATION.contains(&text) || text == "||" => text,
            text if self.constants.contains_key(text) => "NULL",
            _ if self.is_type(token) && !MODIFIERS.contains(&&*before.text) => "size_t",
            _ if token.is_name() => "x",
            text if text.starts_with(|first: char| first.is_ascii_digit() || first == '\'') => "0",
            _ => "@",
        }
    }

    /// Whether a `:` after `words` starts a bit field that has no name.
    fn lacks_name(&self, words: &[Word]) -> bool {
        let [.., before, last] = words else { return false };
        let starts_field = before.token.is(";") || before.token.is("{");
        last.token.is(",") || (self.is_type(&last.token) && (starts_field || is_keyword(&last.token.text)))
    }

    /// The last of `given` is a `;`.
    pub(crate) fn parse(&self, form: Form, given: Vec<Word>) -> Result<Syntax, Error> {
        let (start, end) = match form {
            Form::Declaration => ("struct {", "; } ;"),
            Form::Single => ("int _ (", ") ;"),
            Form::Expression => ("int _ [", "] ;"),
        };
        let first = given[0].token.clone();
        if given.len() > MAX_WORDS {
            return Err(first.error(format!("this declaration has more than {MAX_WORDS} words")));
        }
        let mut words: Vec<Word> = start.split(' ').map(|text| Word::plain(first.with(text))).collect();
        let own = words.len();
        let last = given.len() - 1;
        for (index, word) in given.into_iter().enumerate() {
            if index == last {
                let token = word.token.clone();
                words.push(Word { token: token.with(&end[..1]), ..word });
                words.extend(end.split(' ').skip(1).map(|text| Word::plain(token.with(text))));
                break;
            }
            if word.token.is(":") && self.lacks_name(&words) {
                words.push(Word::plain(word.token.with("")));
            }
            if !word.token.is(";") || !words.last().is_some_and(|last| last.token.is(";") || last.token.is("{")) {
                words.push(word);
            }
        }
        let mut text = String::new();
        for (index, word) in words.iter().enumerate() {
            text += self.shown(&word.token, &words[index.saturating_sub(1)].token);
            text.push('\n');
        }
        let mut parser = Parser::new();
        let tree = parser.set_language(&tree_sitter_c::LANGUAGE.into()).ok().and_then(|()| parser.parse(&text, None));
        let syntax =
            Syntax { words, tree: tree.ok_or_else(|| first.error("the C grammar could not be loaded"))?, form };
        if syntax.tree.root_node().has_error() {
            return Err(self.mistake(&syntax, own..syntax.words.len() - end.split(' ').count()));
        }
        Ok(syntax)
    }

    /// The first mistake. `own` are the words that were not added.
    fn mistake(&self, syntax: &Syntax, own: std::ops::Range<usize>) -> Error {
        let mut node = syntax.tree.root_node();
        while let Some(child) = children(node).into_iter().find(Node::has_error) {
            node = child;
        }
        let place = node.start_position().row.clamp(own.start, own.end);
        let token = &syntax.words[place].token;
        if own.is_empty() {
            return token.error("something is missing here");
        }
        // A type or a macro that is not known throws the grammar off a word or two later.
        for index in (place.saturating_sub(2).max(own.start)..=place).rev() {
            let [before, word, after] = [index - 1, index, index + 1].map(|at| &syntax.words[at].token);
            let starts = index == own.start || [";", "{", "(", ","].contains(&&*before.text);
            if starts && self.shown(word, before) == "x" && after.is_name() {
                return self.unknown_type(word);
            }
        }
        if node.is_missing() {
            let wanted = if node.is_named() { "something".into() } else { format!("{:?}", node.kind()) };
            return token.error(format!("{wanted} is missing after {}", token.quoted()));
        }
        let end = (node.end_position().row + 1).clamp(place + 1, place + 8).min(own.end);
        let before = &syntax.words[place - 1].token;
        let text: Vec<_> = syntax.words[place..end].iter().map(|word| &*word.token.text).collect();
        match token.with(&text.join(" ")).quoted() {
            _ if text.is_empty() => before.error(format!("it ends too early, after {}", before.quoted())),
            quoted if place == own.start => token.error(format!("{quoted} is not a declaration")),
            quoted => token.error(format!("{quoted} cannot follow {}", before.quoted())),
        }
    }

    pub(crate) fn unknown_type(&self, name: &Token) -> Error {
        match &*name.text {
            "virtual" => name.error("declare virtual methods as a pointer to a struct of function pointers"),
            _ => name.error(format!("the type {} is not declared", name.quoted())),
        }
    }
}

/// Those that are more than punctuation, and any that is missing.
pub(crate) fn children(node: Node) -> Vec<Node> {
    node.children(&mut node.walk()).filter(|child| child.is_named() || child.is_missing()).collect()
}

impl Syntax {
    /// The node of the words that were given, if they make exactly one.
    pub fn top(&self) -> Result<Node<'_>, Error> {
        let outer = self.tree.root_node().named_child(0);
        let inner = |name: &str| outer?.child_by_field_name("declarator")?.child_by_field_name(name);
        let only = |list: Node<'_>| list.named_child_count() == 1;
        let top = match self.form {
            Form::Declaration => outer.and_then(|it| it.child_by_field_name("body")).filter(|it| only(*it)),
            Form::Single => inner("parameters").filter(|it| only(*it)),
            Form::Expression => inner("size"),
        };
        let top = if matches!(self.form, Form::Expression) { top } else { top.and_then(|list| list.named_child(0)) };
        top.ok_or_else(|| self.words[0].token.error("there should be one declaration here"))
    }

    pub fn first(&self, node: Node) -> &Word {
        &self.words[node.start_position().row]
    }

    /// The word that follows `node`.
    pub fn after(&self, node: Node) -> &Word {
        &self.words[node.end_position().row + 1]
    }

    pub fn within(&self, node: Node) -> &[Word] {
        &self.words[node.start_position().row..=node.end_position().row]
    }
}
