//! JavaScript: each file is walked once, and what its names stand for is settled when all have been.

mod bundles;
mod electron;
mod embedded;
mod entrance;
mod evals;
mod expressions;
mod fingerprint;
mod html;
mod link;
mod maps;
mod modules;
mod print;
mod registered;
mod unfold;
mod values;
mod variables;
mod walk;
mod web;

use std::borrow::Cow;

use miette::Result;
use oxc::allocator::Allocator;
use oxc::ast::ast::Program;
use oxc::ast_visit::Visit;
use oxc::parser::{ParseOptions, Parser};
use oxc::semantic::SemanticBuilder;
use oxc::span::{SourceType, Span};
use regex::Regex;
use rustc_hash::FxHashMap;

pub(crate) use embedded::embedded_wasm;
pub(crate) use entrance::entrance;
pub use maps::maps_beside;
pub(crate) use maps::{map_of, originals};
pub(crate) use print::Printer;

use crate::builder::Builder;
use crate::{Fact, Format, Function, FunctionKind, Lines, Position, ReferenceKind, Topic, damaged};
use maps::Map;
use values::{Node, Values};
use walk::Walk;

/// A place in a function.
#[derive(Clone, Copy)]
struct Place {
    function: u32,
    at: Position,
}

/// A call, a `new`, or an object literal that may describe a window or a route.
struct Site<P> {
    place: P,
    callee: Node,
    arguments: [Option<Node>; 3],
}

/// A module that some code asks for. `node` stands for its exports.
struct Wanted<P> {
    place: P,
    node: Node,
    name: String,
    /// A bundled module's id, and not a path.
    is_bundled: bool,
}

/// What walking found, at byte offsets until its file's functions are all known, and then at [`Place`]s.
struct Found<P> {
    calls: Vec<Site<P>>,
    objects: Vec<Site<P>>,
    mentions: Vec<(P, ReferenceKind, Node)>,
    uses: Vec<(P, variables::Use)>,
    wanted: Vec<Wanted<P>>,
}

impl<P> Default for Found<P> {
    fn default() -> Self {
        Self { calls: Vec::new(), objects: Vec::new(), mentions: Vec::new(), uses: Vec::new(), wanted: Vec::new() }
    }
}

/// A file, or a module of a bundle: its function, and its `module` object.
type Module = (u32, Node);

/// All the scripts of a target.
#[derive(Default)]
pub(crate) struct Scripts {
    values: Values,
    found: Found<Place>,
    /// To properties, in order. They wait until modules are joined.
    assignments: Vec<(Node, Node)>,
    /// The function that each is a parameter of, and its place among them.
    parameters: FxHashMap<Node, (u32, usize)>,
    files: FxHashMap<String, Module>,
    /// The modules of bundles, by their ids.
    bundled: FxHashMap<String, Vec<Module>>,
    /// The function that stands for each class.
    classes: FxHashMap<Node, u32>,
    /// Each `package.json` by its folder.
    packages: FxHashMap<String, modules::Package>,
}

fn source_type(path: &str) -> SourceType {
    let named = SourceType::from_path(path).ok().filter(|named| named.is_typescript());
    named.unwrap_or(SourceType::unambiguous().with_jsx(true))
}

/// The program, or the offset and text of its first error.
fn parse<'a>(allocator: &'a Allocator, text: &'a str, kind: SourceType) -> Result<Program<'a>, (u32, String)> {
    let options = ParseOptions { allow_return_outside_function: true, preserve_parens: false, ..Default::default() };
    let parsed = Parser::new(allocator, text, kind).with_options(options).parse();
    match parsed.diagnostics.first() {
        Some(error) => Err((error.labels.first().map_or(0, |label| label.offset()), error.message.to_string())),
        None => Ok(parsed.program),
    }
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).unwrap_or_else(|error| unreachable!("{error}"))
}

/// The code in a file, which is as long as the file.
struct Script<'a> {
    text: Cow<'a, str>,
    /// From offsets in `text` to positions in the file.
    lines: Lines,
    /// Where a page names each other script.
    linked: Vec<(u32, String)>,
}

impl<'a> Script<'a> {
    fn of(format: Format, file: &'a str) -> Self {
        let mut lines = Lines::of(file);
        let (text, linked) = if format == Format::Html {
            html::scripts(file)
        } else if let Some((code, shifts)) = evals::unquote(file) {
            lines.shifts = shifts;
            (code.into(), Vec::new())
        } else {
            (file.into(), Vec::new())
        };
        Self { text, lines, linked }
    }

    fn parse<'b>(&'b self, allocator: &'b Allocator, path: &str) -> Result<Program<'b>> {
        parse(allocator, &self.text, source_type(path)).map_err(|(offset, message)| {
            damaged(format!("it does not parse at {}: {message}", self.lines.position(offset)))
        })
    }
}

impl Scripts {
    pub fn read(
        &mut self,
        out: &mut Builder,
        path: &str,
        format: Format,
        bytes: &[u8],
        map: Result<Option<Map>>,
    ) -> Result<()> {
        let page = host::lossy_text(bytes);
        let script = Script::of(format, &page);
        let allocator = Allocator::default();
        let Script { text, lines, linked } = &script;
        if format == Format::Html && linked.is_empty() && text.trim().is_empty() {
            return Ok(());
        }
        let program = script.parse(&allocator, path)?;
        let scoping = SemanticBuilder::new().build(&program).semantic.into_scoping();
        let mut map = map.unwrap_or_else(|error| {
            out.fact(Topic::Unparsed, Fact::new(format!("{path}'s source map")).text("error", error.to_string()));
            None
        });
        if map.as_mut().is_some_and(|map| !map.fit(text, lines)) {
            let error = "it does not fit the script, so only its sources are read";
            out.fact(Topic::Unparsed, Fact::new(format!("{path}'s source map")).text("error", error));
        }
        let file = out.file(path, format);
        let first = out.code.functions.len();
        let mut walk = Walk::new(self, out, file, &program, &scoping, lines, map.as_ref());
        let top = walk.add(Span::new(0, text.len() as u32), path.to_owned(), FunctionKind::Module);
        walk.scripts.files.insert(path.to_owned(), (top, walk.module));
        for (offset, name) in linked {
            walk.want(*offset, name, false);
        }
        walk.visit_program(&program);
        let Walk { found, words, marks, bundler, .. } = walk;

        let functions = &mut out.code.functions[first..];
        let spans = Spans::of(functions, first as u32);
        fingerprint::fill(functions, &spans, text, marks, &program.comments);
        let is_bundled = |module: &Function| module.kind == FunctionKind::Module && module.size < text.len() as u32;
        let modules = functions.iter().filter(|function| is_bundled(function)).map(|module| &module.name);
        let modules = modules.collect::<std::collections::BTreeSet<_>>().len();
        self.settle(out, found, words, |offset| Place { function: spans.around(offset), at: lines.position(offset) });
        let mut taken = rustc_hash::FxHashSet::default();
        for function in first..out.code.functions.len() {
            let is_module =
                |outer: &u32| *outer != top && out.code.functions[*outer as usize].kind == FunctionKind::Module;
            let module = spans.outer(function as u32).find(is_module);
            let function = &mut out.code.functions[function];
            // A module may start with a function, and the function has the plain id.
            let suffix = if function.kind == FunctionKind::Module { ":module" } else { "" };
            function.id = format!("{path}:{}{suffix}", function.extent[0]);
            while !taken.insert(function.id.clone()) {
                function.id.push('+');
            }
            function.module = module;
        }
        if modules > 0 {
            out.fact(Topic::Bundles, Fact::new(path).text("bundler", bundler).number("modules", modules));
        }
        for (name, at, module) in embedded_wasm(text.as_bytes()) {
            let fact = Fact::new(format!("{path}!{name}")).number("size", module.len());
            out.fact(Topic::Embedded, fact.text("at", format!("{path}:{}", lines.position(at as u32))));
        }
        for (name, content) in map.iter().flat_map(Map::sources) {
            let fact = Fact::new(format!("{path}!{name}"));
            let fact = content.map_or(fact.clone().text("note", "the map has no text for it"), |text| {
                fact.number("size", text.len())
            });
            out.fact(Topic::Sources, fact);
        }
        Ok(())
    }

    fn settle(
        &mut self,
        out: &mut Builder,
        found: Found<u32>,
        words: Vec<(u32, ReferenceKind, u32)>,
        place: impl Fn(u32) -> Place,
    ) {
        let site = |site: Site<u32>| Site { place: place(site.place), callee: site.callee, arguments: site.arguments };
        self.found.calls.extend(found.calls.into_iter().map(site));
        self.found.objects.extend(found.objects.into_iter().map(site));
        self.found.mentions.extend(found.mentions.into_iter().map(|(offset, kind, node)| (place(offset), kind, node)));
        self.found.uses.extend(found.uses.into_iter().map(|(offset, used)| (place(offset), used)));
        for Wanted { place: offset, node, name, is_bundled } in found.wanted {
            self.found.wanted.push(Wanted { place: place(offset), node, name, is_bundled });
        }
        for (offset, kind, word) in words {
            let Place { function, at } = place(offset);
            out.refer(function, at, kind, word);
        }
    }
}

/// How the functions of one file nest.
struct Spans {
    first: u32,
    /// From each offset on, the innermost function.
    runs: Vec<(u32, u32)>,
    parents: Vec<Option<u32>>,
}

impl Spans {
    fn of(functions: &[Function], first: u32) -> Self {
        let mut order: Vec<_> = (first..).zip(functions).collect();
        order.sort_by_key(|(_, one)| (one.start, std::cmp::Reverse(one.size), one.kind != FunctionKind::Module));
        let mut runs = Vec::new();
        let mut parents = vec![None; functions.len()];
        let mut open = Vec::<(u32, u32)>::new();
        let close = |open: &mut Vec<(u32, u32)>, runs: &mut Vec<_>, offset: u32| {
            while let [.., (outer, _), (_, end)] = open[..]
                && end <= offset
            {
                runs.push((end, outer));
                open.pop();
            }
        };
        for (place, function) in order {
            close(&mut open, &mut runs, function.start);
            parents[(place - first) as usize] = open.last().map(|(outer, _)| *outer);
            if function.kind != FunctionKind::Type {
                open.push((place, function.start + function.size));
                runs.push((function.start, place));
            }
        }
        close(&mut open, &mut runs, u32::MAX);
        Self { first, runs, parents }
    }

    fn around(&self, offset: u32) -> u32 {
        self.runs[self.runs.partition_point(|(start, _)| *start <= offset).max(1) - 1].1
    }

    fn outer(&self, function: u32) -> impl Iterator<Item = u32> {
        let parent = |function: &u32| self.parents[(function - self.first) as usize];
        std::iter::successors(parent(&function), parent)
    }
}
