//! A regular expression is a program too: it has ways to go, and faults can be planted in it.

use oxc::allocator::Allocator;
use oxc::span::{GetSpan, Span};
use oxc_regular_expression::ast::{
    BoundaryAssertionKind, CharacterClassContents, CharacterClassEscapeKind, Disjunction, Term,
};
use oxc_regular_expression::{LiteralParser, Options};

use crate::script::pattern::{Pattern, SPACES};

/// A long list of alternatives is a table, and gets a sample.
const MOST_VARIANTS: usize = 120;
/// A sample is of one of a class's ranges. So many more of `\s` are a plain space.
const PLAIN_SPACES: usize = 6;

#[derive(Default)]
pub(super) struct Analysed {
    pub pattern: Option<Pattern>,
    /// Each capturing group, in the order of their numbers.
    pub groups: Vec<Pattern>,
    /// A source and flags, and how they differ. Each matches less or more than it did; few such changes are idle.
    pub variants: Vec<(String, String, String)>,
}

struct Walk<'a> {
    source: &'a str,
    flags: &'a str,
    found: Analysed,
}

fn escape(kind: CharacterClassEscapeKind) -> (Vec<(u32, u32)>, bool) {
    use CharacterClassEscapeKind::*;
    let ranges = match kind {
        D | NegativeD => vec![(0x30, 0x39)],
        S | NegativeS => [&[(0x20, 0x20); PLAIN_SPACES][..], &SPACES].concat(),
        W | NegativeW => vec![(0x30, 0x39), (0x41, 0x5a), (0x5f, 0x5f), (0x61, 0x7a)],
    };
    (ranges, matches!(kind, NegativeD | NegativeS | NegativeW))
}

/// Stands for what is not followed. It has no finite language.
fn unknown() -> Pattern {
    Pattern::Class(Vec::new(), true)
}

impl Walk<'_> {
    fn vary(&mut self, span: Span, with: &str) {
        let start = span.start as usize;
        let end = span.end as usize;
        let (Some(before), Some(old), Some(after)) =
            (self.source.get(..start), self.source.get(start..end), self.source.get(end..))
        else {
            return;
        };
        let how = if with.is_empty() {
            format!("without its {old} at {start}")
        } else {
            format!("with {with} for its {old} at {start}")
        };
        self.found.variants.push(([before, with, after].concat(), self.flags.into(), how));
    }

    fn disjunction(&mut self, disjunction: &Disjunction<'_>) -> Pattern {
        let mut choices = Vec::new();
        for alternative in &disjunction.body {
            if disjunction.body.len() > 1 && !alternative.body.is_empty() {
                self.vary(alternative.span, "(?!)");
            }
            choices.push(Pattern::All(alternative.body.iter().map(|term| self.term(term)).collect()));
        }
        Pattern::Any(choices)
    }

    fn term(&mut self, term: &Term<'_>) -> Pattern {
        let nothing = Pattern::All(Vec::new());
        match term {
            Term::BoundaryAssertion(assertion) => {
                // After a greedy tail that takes anything, an end is no constraint.
                let idle = assertion.kind == BoundaryAssertionKind::End
                    && [".*", ".+", ".*)", ".+)"].iter().any(|tail| {
                        self.source.get(..assertion.span.start as usize).is_some_and(|it| it.ends_with(tail))
                    });
                if !idle {
                    self.vary(assertion.span, "");
                }
                nothing
            }
            Term::LookAroundAssertion(around) => {
                self.vary(around.span, "(?:)");
                self.disjunction(&around.body);
                nothing
            }
            Term::Quantifier(repeat) => {
                let least = repeat.min;
                let most = repeat.max;
                let span = Span::new(repeat.body.span().end, repeat.span.end);
                let lazy = if repeat.greedy { "" } else { "?" };
                let more = most.map(|most| most.max(least.saturating_add(1)).to_string()).unwrap_or_default();
                self.vary(span, &format!("{{{},{more}}}{lazy}", least.saturating_add(1)));
                let fewer = most.map_or(least.max(1), |most| most.saturating_sub(1));
                self.vary(span, &format!("{{{},{fewer}}}{lazy}", least.min(fewer)));
                Pattern::Repeat(Box::new(self.term(&repeat.body)), least, most)
            }
            Term::Character(character) => Pattern::Class(vec![(character.value, character.value)], false),
            Term::Dot(_) => Pattern::Class(vec![(10, 10)], true),
            Term::CharacterClassEscape(class) => {
                let (ranges, negated) = escape(class.kind);
                Pattern::Class(ranges, negated)
            }
            Term::CharacterClass(class) => {
                let mut ranges = Vec::new();
                let mut followed = !self.flags.contains('v');
                for item in &class.body {
                    match item {
                        CharacterClassContents::Character(one) => ranges.push((one.value, one.value)),
                        CharacterClassContents::CharacterClassRange(range) => {
                            let low = range.min.value;
                            let high = range.max.value;
                            if low < high && high <= 0xffff {
                                self.vary(range.min.span, &format!("\\u{:04x}", low + 1));
                                self.vary(range.max.span, &format!("\\u{:04x}", high - 1));
                            }
                            ranges.push((low, high));
                            continue;
                        }
                        CharacterClassContents::CharacterClassEscape(class) if !escape(class.kind).1 => {
                            ranges.extend(escape(class.kind).0);
                        }
                        _ => followed = false,
                    }
                    self.vary(item.span(), "");
                }
                if followed { Pattern::Class(ranges, class.negative) } else { unknown() }
            }
            Term::CapturingGroup(group) => {
                let index = self.found.groups.len();
                self.found.groups.push(unknown());
                self.found.groups[index] = self.disjunction(&group.body);
                self.found.groups[index].clone()
            }
            Term::IgnoreGroup(group) => {
                let inner = self.disjunction(&group.body);
                if group.modifiers.is_some() { unknown() } else { inner }
            }
            Term::IndexedReference(back) => {
                self.found.groups.get(back.index as usize - 1).cloned().unwrap_or_else(unknown)
            }
            Term::UnicodePropertyEscape(_) | Term::NamedReference(_) => unknown(),
        }
    }
}

pub(super) fn analyse(source: &str, flags: &str) -> Analysed {
    let allocator = Allocator::new();
    let mut walk = Walk { source, flags, found: Analysed::default() };
    let Ok(parsed) = LiteralParser::new(&allocator, source, Some(flags), Options::default()).parse() else {
        return walk.found;
    };
    walk.found.pattern = Some(walk.disjunction(&parsed.body));
    let mut found = walk.found;
    // Taking a character from a class can leave what is no expression.
    found
        .variants
        .retain(|(source, ..)| LiteralParser::new(&allocator, source, Some(flags), Options::default()).parse().is_ok());
    let step = found.variants.len().div_ceil(MOST_VARIANTS).max(1);
    found.variants = found.variants.into_iter().step_by(step).collect();
    if flags.contains('i') {
        found.variants.push((source.into(), flags.replace('i', ""), "without its flag i".into()));
    }
    found
}
