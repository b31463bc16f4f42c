//! A model's words, code and diffs as markup. The only links are to evidence.

use desk::Failure;
use desk::text::{Block, DiffKind, DiffLine, Inline, Line, Span, Token, markdown};
use maud::{Markup, html};

use crate::request::link;

pub(crate) fn citation(id: &str) -> Markup {
    html! { a.citation data-drawer href=(link("evidence", &[("id", id)])) title=(id) { (id.get(..9).unwrap_or(id)) } }
}

/// Plain text, with its evidence ids as links.
pub(crate) fn cited(text: &str) -> Markup {
    inline(&desk::text::cited(text))
}

fn inline(runs: &[Inline]) -> Markup {
    html! {
        @for run in runs {
            @if run.citation { (citation(&run.text)) }
            @else if run.code { code { (run.text) } }
            @else if run.strong { strong { (run.text) } }
            @else if run.emphasis { em { (run.text) } }
            @else { (run.text) }
        }
    }
}

pub(crate) fn span(span: &Span) -> Markup {
    let class = match span.token {
        Token::Plain => return html! { (span.text) },
        Token::Keyword => "t-keyword",
        Token::Type => "t-type",
        Token::Function => "t-function",
        Token::Number => "t-number",
        Token::String => "t-string",
        Token::Comment => "t-comment",
    };
    html! { span class=(class) { (span.text) } }
}

pub(crate) fn line(spans: &Line) -> Markup {
    html! { @for part in spans { (span(part)) } }
}

pub(crate) fn listing(lines: &[Line]) -> Markup {
    html! { pre.listing { @for spans in lines { (line(spans)) "\n" } } }
}

pub(crate) fn prose(text: &str) -> Markup {
    html! {
        div.prose {
            @for block in markdown(text) {
                @match block {
                    Block::Heading(text) => h4 { (inline(&text)) },
                    Block::Paragraph { text, depth, marker, quoted } => p.quoted[quoted] data-depth=(depth.min(4)) {
                        @if let Some(marker) = marker { span.marker { (marker) } }
                        (inline(&text))
                    },
                    Block::Code(lines) => (listing(&lines)),
                    Block::Table(rows) => div.scroll { table {
                        @for (place, row) in rows.iter().enumerate() {
                            tr { @for cell in row { @if place == 0 { th { (inline(cell)) } } @else { td { (inline(cell)) } } } }
                        }
                    } },
                    Block::Rule => hr;,
                }
            }
        }
    }
}

pub(crate) fn diff(lines: &[DiffLine]) -> Markup {
    html! {
        div.source.diff tabindex="0" role="group" aria-label="The changes" {
            @for row in lines {
                @let (class, sign) = match row.kind {
                    DiffKind::File => ("file", ""),
                    DiffKind::Hunk => ("hunk", ""),
                    DiffKind::Added => ("added", "+"),
                    DiffKind::Removed => ("removed", "−"),
                    DiffKind::Same => ("same", ""),
                };
                div class={ "row " (class) } {
                    span.gutter { @if let Some(number) = row.number { (number) } }
                    span.sign { (sign) }
                    code { (line(&row.spans)) }
                }
            }
        }
    }
}

pub(crate) fn failure(failure: &Failure) -> Markup {
    html! {
        div.failure role="alert" {
            p { (failure.message) }
            @if let Some(hint) = &failure.hint { p.quiet { (hint) } }
        }
    }
}

pub(crate) fn limitations(all: &[String]) -> Markup {
    html! { @for limitation in all { p.limitation { (limitation) } } }
}
