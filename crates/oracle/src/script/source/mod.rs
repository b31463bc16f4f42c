//! What is done to JavaScript as source: lifting a function, adding probes, and judging what a run reached.
//!
//! All of it parses, so the host only asks, and a worker in the sandbox of the code's own side answers.

mod imports;
mod lift;
mod possible;
mod probes;
mod reach;
mod regex;
mod target;
mod units;

use std::io;

use miette::{Result, miette};
use oxc::allocator::Allocator;
use oxc::ast::AstKind;
use oxc::ast::ast::{Expression, FormalParameters, IdentifierReference};
use oxc::parser::{ParseOptions, Parser};
use oxc::semantic::{NodeId, Semantic, SemanticBuilder, SymbolId};
use oxc::span::{GetSpan, SourceType, Span};
use sandbox::{Command, Sandbox, frame};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::pattern::Pattern;
use super::types::{Names, Type};

/// Minified code nests deeply, and the parser recurses.
const STACK_BYTES: usize = 512 << 20;

/// Bytes of the text.
pub(super) type Place = (u32, u32);

#[derive(Serialize, Deserialize)]
pub(super) enum Question {
    /// The answer is a [`Lifted`], for the first of `wanted` that is found. `imports` are as a `Script` has them.
    Lift { text: String, wanted: Vec<Wanted>, imports: Vec<(u32, u32)> },
    /// The answer is an [`Unbound`].
    Unbind { text: String, names: Vec<String> },
    /// The answer is a [`Probed`].
    Probe { text: String },
    /// The answer is a [`Reach`]. `ran` are the functions that V8 saw run. The types are those of the
    /// entry's parameters, first without and then with the domains; there are none if it calls itself.
    Reach { text: String, ran: Vec<Place>, entry: Option<Place>, params: [Vec<Type>; 2], names: Names },
}

/// How a function is named.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Wanted {
    Name(String),
    /// A byte of the file within it.
    At(u32),
}

/// A script without some of its imports.
#[derive(Serialize, Deserialize)]
pub(super) struct Unbound {
    pub text: String,
    pub imports: Vec<Import>,
}

/// The path of a stub, and the declared name that it was imported by.
pub(super) type Import = (String, String);

/// A script that sets `entry` in its hook.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Lifted {
    pub text: String,
    /// The variable through which it reaches `realm.js`.
    pub hook: String,
    /// For each piece that was copied: where it is in `text`, and where it starts in the file.
    pub pieces: Vec<(Place, u32)>,
    /// Variables that it needs, and that code which was left behind changes.
    pub changed_elsewhere: Vec<String>,
    /// Parameters and the like of the functions around it. They are globals now.
    pub free: Vec<String>,
}

impl Lifted {
    const HOOK_STEM: &str = "$lifted";

    /// A file as it is.
    pub(super) fn whole(text: &str) -> Self {
        let hook = unused_name(Self::HOOK_STEM, text);
        Self { text: text.into(), hook, pieces: vec![((0, text.len() as u32), 0)], ..Self::default() }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Probed {
    pub text: String,
    /// The variable that holds the probes.
    pub hook: String,
    pub marks: Vec<Mark>,
    pub constants: Vec<(u32, Constant)>,
    pub globals: Vec<String>,
    pub functions: Vec<Place>,
    pub regexes: Vec<Regex>,
}

/// Something that a probe reports: a way of a condition, or that a fault would act, or does.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Mark {
    pub place: Place,
    /// The function that it is in.
    pub owner: Option<Place>,
    /// The first mark of its probe.
    pub probe: usize,
    pub role: Role,
    pub what: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Role {
    Way(bool),
    /// It acts whenever its condition is tested.
    Swap,
    Fault,
    /// A fault in a constant, which may have been read while loading.
    Literal,
    /// Its number is taken, and it stands for nothing.
    Unused,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Constant {
    Number(f64),
    Text(String),
    Pattern(Pattern),
}

/// Its marks are no match, a match, and then one for each variant.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Regex {
    pub probe: usize,
    pub source: String,
    pub flags: String,
    pub variants: Vec<(String, String)>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Reach {
    pub ran: Vec<Place>,
    /// Code that ran while loading, and made what those functions read; with the function that it is in.
    pub loaded: Vec<(Place, Option<Place>)>,
    /// Functions in such tables that never ran.
    pub uncalled: Vec<Place>,
    /// The entry's parameters that it reads, each with its number.
    pub read_params: Vec<(usize, Place)>,
    /// Where the entry changes its `this`.
    pub changes_this: Option<Place>,
    /// Effects that are not compared.
    pub unmeasured: Vec<(Place, String)>,
    /// What cannot happen: whatever the arguments, with the signature's, and within the domains.
    pub ruled_out: [RuledOut; 3],
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct RuledOut {
    /// Conditions, with the one way that each can go.
    pub decided: Vec<(Place, bool)>,
    pub dead: Vec<Place>,
}

/// The inner error says what is wrong with the text, or with what was asked of it.
pub(super) fn ask<T: DeserializeOwned>(sandbox: &Sandbox, question: &Question) -> Result<Result<T, String>> {
    let mut link = crate::link::Link::open(sandbox, &Command::worker("oracle").arg("javascript"))?;
    link.send(super::side::DEADLINE, |to| frame::write(to, question));
    let answer = link.receive(super::side::DEADLINE, |from| frame::read(from));
    answer.map_err(|death| {
        miette!(code = "runner_failed", help = "it may be nested too deeply", "cannot read the JavaScript: {death}")
    })
}

pub(crate) fn serve() -> io::Result<()> {
    let answer = || {
        let output = &mut io::stdout().lock();
        match frame::read(&mut io::stdin().lock())? {
            Question::Lift { text, wanted, imports } => {
                frame::write(output, &parsed(&text, |code| lift::lift(code, &wanted, &imports)).flatten())
            }
            Question::Unbind { text, names } => {
                frame::write(output, &parsed(&text, |code| imports::unbind(code, &names)))
            }
            Question::Probe { text } => frame::write(output, &parsed(&text, probes::probe)),
            Question::Reach { text, ran, entry, params, names } => {
                frame::write(output, &parsed(&text, |code| reach::reach(code, &ran, entry, &params, &names)))
            }
        }
    };
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(answer)?.join().map_err(|_| io::ErrorKind::Other)?
}

/// A parsed text.
#[derive(Clone, Copy)]
struct Code<'s, 'a>(&'s Semantic<'a>);

fn parsed<T>(text: &str, work: impl FnOnce(Code<'_, '_>) -> T) -> Result<T, String> {
    let allocator = Allocator::new();
    let options = ParseOptions { allow_return_outside_function: true, ..ParseOptions::default() };
    let parsed = Parser::new(&allocator, text, SourceType::unambiguous()).with_options(options).parse();
    if let Some(error) = parsed.diagnostics.iter().next() {
        return Err(format!("it does not parse as JavaScript: {error}"));
    }
    Ok(work(Code(&SemanticBuilder::new().with_build_nodes(true).build(&parsed.program).semantic)))
}

/// A name that is nowhere in the text, so that no variable there can hide it or be hidden by it.
fn unused_name(stem: &str, text: &str) -> String {
    let mut name = stem.to_owned();
    let mut number = 0;
    while text.contains(&name) {
        number += 1;
        name = format!("{stem}{number}");
    }
    name
}

fn place(span: Span) -> Place {
    (span.start, span.end)
}

fn is_function(kind: AstKind<'_>) -> bool {
    matches!(kind, AstKind::Function(_) | AstKind::ArrowFunctionExpression(_))
}

fn params<'a>(kind: AstKind<'a>) -> Option<&'a FormalParameters<'a>> {
    match kind {
        AstKind::Function(function) => Some(&function.params),
        AstKind::ArrowFunctionExpression(arrow) => Some(&arrow.params),
        _ => None,
    }
}

/// Methods that change what they are called on.
const MUTATORS: [&str; 13] = [
    "push",
    "pop",
    "shift",
    "unshift",
    "splice",
    "sort",
    "reverse",
    "fill",
    "copyWithin",
    "set",
    "add",
    "delete",
    "clear",
];

/// A use of a variable, with the members that are read from it there: `a.b[c]`.
struct Use<'a> {
    /// The whole of that, and what it is part of.
    whole: Span,
    parent: NodeId,
    /// `None` for a computed member.
    members: Vec<Option<&'a str>>,
}

impl<'a> Code<'_, 'a> {
    fn text(self, span: Span) -> &'a str {
        span.source_text(self.0.source_text())
    }

    fn kind(self, node: NodeId) -> AstKind<'a> {
        self.0.nodes().kind(node)
    }

    fn span(self, node: NodeId) -> Span {
        self.kind(node).span()
    }

    /// Past any parentheses.
    fn parent(self, node: NodeId) -> NodeId {
        let plain = |id: &NodeId| !matches!(self.kind(*id), AstKind::ParenthesizedExpression(_));
        self.0.nodes().ancestor_ids(node).find(plain).unwrap_or(node)
    }

    fn owner(self, node: NodeId) -> Option<NodeId> {
        self.0.nodes().ancestor_ids(node).find(|id| is_function(self.kind(*id)))
    }

    fn symbol(self, reference: &IdentifierReference<'_>) -> Option<SymbolId> {
        self.0.scoping().get_reference(reference.reference_id.get()?).symbol_id()
    }

    fn symbol_of(self, expression: &Expression<'_>) -> Option<SymbolId> {
        if let Expression::Identifier(name) = expression.without_parentheses() { self.symbol(name) } else { None }
    }

    /// Every use of a name, in the order of the text, with its variable unless that is a global.
    fn references(self) -> Vec<(Span, NodeId, Option<SymbolId>)> {
        let found = self.0.nodes().iter().filter_map(|node| match node.kind() {
            AstKind::IdentifierReference(name) => Some((name.span, node.id(), self.symbol(name))),
            _ => None,
        });
        let mut found: Vec<_> = found.collect();
        found.sort_by_key(|(span, ..)| span.start);
        found
    }

    fn usage(self, reference: NodeId) -> Use<'a> {
        let mut found = Use { whole: self.span(reference), parent: self.parent(reference), members: Vec::new() };
        loop {
            let (object, member) = match self.kind(found.parent) {
                AstKind::StaticMemberExpression(member) => (&member.object, Some(member.property.name.as_str())),
                AstKind::ComputedMemberExpression(member) => (&member.object, None),
                _ => return found,
            };
            if !object.span().contains_inclusive(found.whole) {
                return found;
            }
            found.members.push(member);
            (found.whole, found.parent) = (self.span(found.parent), self.parent(found.parent));
        }
    }

    /// Whether this use of a variable assigns to it, or changes what it holds.
    fn changes(self, reference: NodeId) -> bool {
        let Use { whole, parent, members } = self.usage(reference);
        match self.kind(parent) {
            _ if members.is_empty() => {
                let AstKind::IdentifierReference(name) = self.kind(reference) else { return false };
                name.reference_id.get().is_some_and(|id| self.0.scoping().get_reference(id).is_write())
            }
            _ if members.last() == Some(&Some("lastIndex")) => false,
            AstKind::AssignmentExpression(assignment) => assignment.left.span().contains_inclusive(whole),
            AstKind::UpdateExpression(_) => true,
            AstKind::UnaryExpression(unary) => unary.operator.is_delete(),
            AstKind::CallExpression(call) if call.callee.span().contains_inclusive(whole) => {
                members.last().copied().flatten().is_some_and(|method| MUTATORS.contains(&method))
            }
            _ => false,
        }
    }
}
