//! Hashes each function's own text, leaving out layout, comments, and the names that a minifier chose.

use std::hash::Hasher;

use oxc::ast::Comment;
use oxc::semantic::SymbolId;
use oxc::span::Span;
use rustc_hash::{FxHashMap, FxHasher};

use super::Spans;
use crate::Function;

#[derive(Clone, Copy)]
pub(super) enum Mark {
    /// Text in which spaces count.
    Verbatim,
    Minified(SymbolId),
    Comment,
}

pub(super) fn fill(
    functions: &mut [Function],
    spans: &Spans,
    text: &str,
    mut marks: Vec<(Span, Mark)>,
    comments: &[Comment],
) {
    marks.extend(comments.iter().map(|comment| (comment.span, Mark::Comment)));
    marks.sort_by_key(|(span, _)| span.start);
    let mut states = vec![(FxHasher::default(), FxHashMap::default()); functions.len()];
    let text = text.as_bytes();
    let mut marks = marks.into_iter().peekable();
    let ends = spans.runs.iter().skip(1).map(|run| run.0).chain([text.len() as u32]);
    for (&(mut at, function), end) in spans.runs.iter().zip(ends) {
        let (hasher, numbers) = &mut states[(function - spans.first) as usize];
        while at < end {
            let mark = marks.next_if(|(span, _)| span.start < end);
            let plain = &text[at as usize..mark.map_or(end, |(span, _)| span.start.max(at)) as usize];
            for byte in plain.iter().filter(|byte| !byte.is_ascii_whitespace()) {
                hasher.write_u8(*byte);
            }
            match mark {
                Some((span, Mark::Verbatim)) => hasher.write(&text[span.start as usize..span.end as usize]),
                Some((_, Mark::Minified(symbol))) => {
                    let next = numbers.len() + 256;
                    hasher.write_usize(*numbers.entry(symbol).or_insert(next));
                }
                _ => {}
            }
            at = mark.map_or(end, |(span, _)| span.end.max(at));
        }
    }
    for (function, (hasher, _)) in functions.iter_mut().zip(states) {
        function.fingerprint = hasher.finish();
    }
}
