//! Shows a function: as it is if that is readable, and else laid out, with each line mapped back.

use oxc::allocator::Allocator;
use oxc::codegen::{Codegen, CodegenOptions, IndentChar};

use super::maps::Map;
use super::{Script, parse, source_type};
use crate::{Format, Function, FunctionKind, Lines, Position, Source};

/// Code whose lines are longer than this on average is taken to be minified.
const READABLE_LINE: usize = 100;
/// What makes a program of a piece of one, and how many lines of the result are the wrapping's at each end.
const WRAPPINGS: [(&str, &str, usize); 5] = [
    ("", "", 0),
    ("(", ")", 0),
    ("class _ extends _ {", "}", 1),
    ("class _ extends _ { async *_() {", "}}", 2),
    ("({", "})", 0),
];

/// One script, ready for any number of its functions to be shown.
pub(crate) struct Printer {
    pub path: String,
    is_page: bool,
    text: String,
    lines: Lines,
    map: Option<Map>,
}

impl Printer {
    pub fn new(path: &str, format: Format, bytes: &[u8], mut map: Option<Map>) -> Self {
        let page = host::lossy_text(bytes);
        let Script { text, lines, .. } = Script::of(format, &page);
        map.take_if(|map| !map.fit(&text, &lines));
        Self { path: path.to_owned(), is_page: format == Format::Html, text: text.into_owned(), lines, map }
    }

    pub fn source(&self, function: &Function) -> Source {
        let Self { path, lines, map, .. } = self;
        let text =
            self.text.get(function.start as usize..(function.start + function.size) as usize).unwrap_or_default();
        let is_bundle = function.kind == FunctionKind::Module && function.name == *path;
        let original = map.as_ref().filter(|_| !is_bundle).and_then(|map| map.original(function.extent));
        let is_one_of_many =
            function.extent[0].column as usize > READABLE_LINE || !text.contains('\n') && !text.contains("; ");
        let is_minified = text.len() > READABLE_LINE * text.lines().count() || is_one_of_many || self.is_page;
        let laid_out = WRAPPINGS.iter().filter(|_| is_minified).find_map(|wrapping| lay_out(path, text, wrapping));
        let (text, offsets) = laid_out.unwrap_or_else(|| as_it_is(text, function.extent[0].column as usize));
        let lines = offsets.into_iter().map(|(line, offset)| (line, lines.position(function.start + offset))).collect();
        Source { text, language: "javascript".into(), lines, original, limitations: Vec::new() }
    }
}

/// The text without the indentation of its surroundings, and where in it each line's code starts.
fn as_it_is(text: &str, column: usize) -> (String, Vec<(u32, u32)>) {
    let indent = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
    // Spaces in a template are part of its value.
    let inner = text.lines().skip(1).filter(|line| !line.trim().is_empty()).map(indent).min();
    let shared = inner.filter(|_| !text.contains('`')).unwrap_or(0).min(column);
    let mut shown = String::new();
    let mut offsets = Vec::new();
    let mut offset = 0;
    for (line, number) in text.split_inclusive('\n').zip(1..) {
        offsets.extend((!line.trim().is_empty()).then_some((number, (offset + indent(line)) as u32)));
        shown += line[shared.min(indent(line))..].trim_end_matches(['\r', '\n']);
        shown.push('\n');
        offset += line.len();
    }
    (shown, offsets)
}

fn lay_out(
    path: &str,
    text: &str,
    &(before, after, skipped): &(&str, &str, usize),
) -> Option<(String, Vec<(u32, u32)>)> {
    let allocator = Allocator::default();
    let wrapped = format!("{before}{text}\n{after}");
    let mut program = parse(&allocator, &wrapped, source_type(path)).ok()?;
    super::unfold::unfold(&allocator, &mut program);
    let indent_char = IndentChar::Space;
    let source_map_path = Some(path.into());
    let options = CodegenOptions { indent_char, indent_width: 2, source_map_path, ..CodegenOptions::default() };
    let printed = Codegen::new().with_options(options).build(&program);
    let lines = Lines::of(&wrapped);
    let all = printed.code.lines().collect::<Vec<_>>();
    let kept = all.get(skipped..all.len().checked_sub(skipped)?)?;
    let mut offsets: Vec<(u32, u32)> = Vec::new();
    for token in printed.map?.get_tokens() {
        let line = (token.get_dst_line() + 1).saturating_sub(skipped as u32);
        let from = lines.offset(Position { line: token.get_src_line() + 1, column: token.get_src_col() + 1 });
        let from =
            from.and_then(|offset| offset.checked_sub(before.len() as u32)).filter(|at| (*at as usize) < text.len());
        if (1..=kept.len() as u32).contains(&line) && offsets.last().is_none_or(|last| last.0 < line) {
            offsets.extend(from.map(|offset| (line, offset)));
        }
    }
    let indent = "  ".repeat(skipped);
    Some((kept.iter().map(|line| format!("{}\n", line.strip_prefix(&indent).unwrap_or(line))).collect(), offsets))
}
