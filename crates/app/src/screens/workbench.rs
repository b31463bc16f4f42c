//! The work on one function or check: its source beside the original, and its verdict below them.

use desk::{Excerpt, Subject, Workbench};
use maud::{Markup, html};
use miette::Result;

use super::{Screen, live};
use crate::page::status;
use crate::picture::{legend, marked, picture};
use crate::prose;
use crate::request::{Request, link};

fn subject(request: &Request) -> Subject {
    match request.given("check") {
        Some(check) => Subject::Check(check.to_owned()),
        None => {
            Subject::Function { target: request.field("target").into(), function: request.field("function").into() }
        }
    }
}

/// This page, with another part of the rebuild open.
fn address(request: &Request, part: &str, only: &str) -> String {
    let same = ["check", "target", "function"].map(|name| (name, request.field(name)));
    link("work", &[&same[..], &[("part", part), ("only", only)]].concat())
}

pub(super) fn screen(request: &Request) -> Screen {
    let content = live("bench", &address(request, request.field("part"), "bench"), "Reading the checks");
    Screen { title: "Workbench".into(), content }
}

/// One line for the browser: where its function stands, and the way here.
pub(super) fn stand(request: &Request) -> Result<Markup> {
    let stand = request.desk().stand(&subject(request))?;
    Ok(html! {
        (status(&stand.state))
        @if stand.proved { span.proved { "proved" } }
        span.quiet.clipped { (stand.reason.as_deref().unwrap_or_default()) }
        @if stand.state != "library" {
            a.button href=(address(request, "", "")) { @if stand.check.is_some() { "Source and verdict" } @else { "Rebuild it" } }
        }
    })
}

/// Each part is a child of its own, so that the script replaces only those that have changed.
pub(super) fn bench(request: &Request) -> Result<Markup> {
    let part = request.field("part");
    let bench = request.desk().workbench(&subject(request), part)?;
    Ok(html! {
        header { (heading(&bench)) }
        @if let Some(original) = &bench.original {
            section.original { h3 { "The original" (legend(original)) } (marked(original)) }
        }
        @match (&bench.source, &bench.stand.check) {
            (Some(Ok(excerpt)), Some(check)) => (editor(request, &bench, check, excerpt)),
            (Some(Err(failure)), _) => section.rebuilt { h3 { (parts(request, &bench)) } (prose::failure(failure)) },
            _ => section.rebuilt { h3 { "The rebuild" } (beginning(&bench)) },
        }
        section.outcome {
            @if bench.stand.state == "failed" {
                pre.failure.code role="alert" { (bench.stand.reason.as_deref().unwrap_or_default()) }
            } @else if bench.picture.is_none() && bench.stand.check.is_some() {
                p.quiet { "It has no verdict yet: " (bench.stand.reason.as_deref().unwrap_or_default()) "." }
            }
            @if let Some(drawn) = &bench.picture { (picture(drawn)) }
            @if !bench.other_checks.is_empty() {
                h3 { "Its other checks" }
                @for (name, state) in &bench.other_checks {
                    p.spot { (status(&state.to_string())) a.code href=(link("work", &[("check", name)])) { (name) } }
                }
            }
        }
    })
}

fn heading(bench: &Workbench) -> Markup {
    html! {
        (status(&bench.stand.state))
        h1.code.clipped { (bench.title) }
        @if let Some((target, function)) = &bench.function {
            @let fields = [("target", target.as_str()), ("function", &function.id)];
            a.button href=(link("browse", &fields)) { "Explore" }
            @if bench.stand.state != "library" { a.button href=(link("start", &fields)) { "Hand to the agents" } }
        }
        @if let Some(check) = &bench.stand.check {
            form method="post" action=(link("check", &[("check", check)])) data-refresh {
                button title="With fresh cases and a full search" { "Check again" }
            }
        }
    }
}

fn parts(request: &Request, bench: &Workbench) -> Markup {
    html! {
        "The rebuild"
        span.parts {
            @for (part, name) in &bench.parts {
                a href=(address(request, part, "")) title=(name) aria-current=[(part == request.field("part")).then_some("page")] {
                    (desk::text::file_name(name))
                }
            }
        }
    }
}

fn editor(request: &Request, bench: &Workbench, check: &str, excerpt: &Excerpt) -> Markup {
    let action = link("edit", &[("check", check), ("part", request.field("part"))]);
    html! {
        form.rebuilt method="post" action=(action) data-refresh data-same=(excerpt.stamp) {
            h3 { (parts(request, bench)) }
            input type="hidden" name="was" value=(excerpt.stamp);
            div.editor {
                pre #numbers data-first=(excerpt.first_line) aria-hidden="true" {}
                // A browser drops the line break that follows the tag.
                textarea #editor name="text" wrap="off" spellcheck="false" autocomplete="off" data-search aria-label="The source" {
                    "\n" (excerpt.text)
                }
            }
            div.buttons {
                button.primary title="Ctrl S" { "Save and check" }
                button type="button" data-revert { "Revert" }
                small.code.clipped title=(excerpt.file) { (excerpt.file) }
                small.if-unsaved { "not saved" }
            }
        }
    }
}

/// For a function that has no rebuild.
fn beginning(bench: &Workbench) -> Markup {
    html! {
        @match (&bench.new_file, &bench.function) {
            (Some(file), Some((target, function))) => {
                form.fields method="post" action=(link("rebuild-function", &[("target", target), ("function", &function.id)])) data-refresh {
                    p.quiet { "This decompiles it to C, checks that in the original's place, and saves the check in the project. It needs no model." }
                    label for="file" { "A new file for it" }
                    input #file name="file" value=(file) required spellcheck="false" autocomplete="off";
                    div.buttons { button.primary { "Rebuild this function" } }
                }
            }
            _ if bench.stand.state == "library" => p.quiet { "There is none to make: " (bench.stand.reason.as_deref().unwrap_or_default()) "." },
            _ => p.quiet { "There is none yet. Only machine code is rebuilt with no model, so hand this to the agents." },
        }
    }
}
