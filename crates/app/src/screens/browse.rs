//! The target browser: a list to search, and one function's pseudocode beside its instructions.

use desk::text::{Token, counted, grouped};
use desk::{FunctionView, Link, Listing};
use maud::{Markup, html};
use miette::Result;

use super::{Screen, later, path_field};
use crate::prose::{limitations, line, span};
use crate::request::{Request, link};

pub(super) fn screen(request: &Request) -> Screen {
    let own = request.project.usual_target().filter(|_| request.given("choose").is_none());
    let Some(target) = request.given("target").map(String::from).or(own) else {
        return Screen { title: "Explore".into(), content: choice(request.field("was")) };
    };
    let part = |only| link("browse", &[("target", &target), ("function", request.field("function")), ("only", only)]);
    let content = html! {
        div.browser {
            div.finder {
                header { a.code.clipped data-swap href=(link("browse", &[("target", &target)])) { (target) } a href=(link("browse", &[("choose", "1"), ("was", &target)])) { "Change" } }
                form data-finds=(part("list")) role="search" {
                    input #search name="q" type="search" placeholder="Search" aria-label="Search" autofocus data-search autocomplete="off" spellcheck="false";
                    span.filter {
                        label { input type="radio" name="kind" value="functions" checked; "Functions" }
                        label { input type="radio" name="kind" value="strings"; "Strings" }
                    }
                }
                div #list.rows { (later(&part("list"), "Reading the target")) }
            }
            div #pane { (later(&part("pane"), "Reading the target")) }
        }
    };
    Screen { title: target, content }
}

fn choice(was: &str) -> Markup {
    html! {
        div.sheet {
            h1 { "Explore a target" }
            p.quiet { "This needs no model, and never runs the target." }
            form.fields action="browse" {
                label for="target" { "Target" small { "A path, a program or a system library that you own or may study" } }
                (path_field("target", was, "libz.so.1", &["file", "folder"], true))
                div.buttons { button.primary { "Open" } }
            }
        }
    }
}

fn to(target: &str, function: &str) -> String {
    link("browse", &[("target", target), ("function", function)])
}

pub(super) fn list(request: &Request) -> Result<Markup> {
    let (target, query, cursor) = (request.field("target"), request.field("q"), request.given("cursor"));
    Ok(if request.field("kind") == "strings" {
        page(request, "string", &request.desk().strings(target, query, cursor)?, |row| {
            html! {
                div.string {
                    span.code { (format!("{:.300}", row.text)) }
                    small {
                        (row.address.as_deref().unwrap_or_default())
                        @for function in row.functions.iter().take(6) { a data-swap href=(to(target, function)) { (function) } }
                    }
                }
            }
        })
    } else {
        page(request, "function", &request.desk().functions(target, query, cursor)?, |row| {
            html! {
                a.function data-swap href=(to(target, &row.id)) title=(row.name) {
                    span.code.clipped { (row.name) } small.code { (row.address.as_deref().unwrap_or_default()) }
                }
            }
        })
    })
}

fn page<T>(request: &Request, noun: &str, listing: &Listing<T>, row: impl Fn(&T) -> Markup) -> Markup {
    let same = ["target", "q", "kind", "only"].map(|name| (name, request.field(name)));
    html! {
        @if request.given("cursor").is_none() { p.caption { (counted(listing.total, noun)) } }
        @for found in &listing.rows { (row(found)) }
        @if let Some(next) = &listing.next {
            button.more data-more=(link("browse", &[&same[..], &[("cursor", next)]].concat())) { "Show more" }
        }
    }
}

pub(super) fn pane(request: &Request) -> Result<Markup> {
    let target = request.field("target");
    match request.given("function") {
        Some(name) => Ok(function(target, &request.desk().function(target, name)?)),
        None => {
            let summary = request.desk().summary(target)?;
            *desk::locked(&request.project.explored) = Some(target.to_owned());
            Ok(html! {
                header { h1.clipped { (target) } a.button href=(link("start", &[("target", target)])) { "Start a task on it" } }
                (overview(&summary))
            })
        }
    }
}

/// `inspect` says one thing a line, as `name: value`, and indents what belongs to it.
fn overview(summary: &str) -> Markup {
    let lines: Vec<&str> = summary.lines().collect();
    html! {
        dl.facts.overview {
            @for (place, fact) in lines.chunk_by(|_, next| next.starts_with(' ')).enumerate() {
                @let (name, value) = fact[0].split_once(':').filter(|(name, _)| name.len() < 40).unwrap_or(("", fact[0]));
                @let rest = [value.trim()].into_iter().filter(|value| !value.is_empty()).chain(fact[1..].iter().copied());
                @if place == 0 { h3 { (fact.join(" ")) } } @else { dt { (name) } dd.code { (rest.collect::<Vec<_>>().join("\n")) } }
            }
        }
    }
}

fn references(target: &str, title: &str, links: &[Link]) -> Markup {
    html! {
        div {
            small { (title) }
            @for found in links { a.code data-swap href=(to(target, &found.function)) { (found.label) } }
            @if links.is_empty() { span.quiet { "none" } }
        }
    }
}

fn function(target: &str, view: &FunctionView) -> Markup {
    let row = &view.function;
    let callee = |name: &str| view.callees.iter().find(|callee| callee.label == name);
    html! {
        header {
            h1.code.clipped { (row.name) }
            span.code.quiet { (row.address.as_deref().unwrap_or_default()) @if let Some(size) = row.size { " · " (grouped(size)) " bytes" } }
            // Names are recorded by address, which only the target's own machine code has.
            @if row.address.is_some() {
                form.joined method="post" action=(link("rename", &[("target", target), ("function", &row.id)])) {
                    input #name name="name" placeholder="New name (empty undoes)" aria-label="A new name" autocomplete="off" spellcheck="false";
                    button { "Rename" }
                }
            }
        }
        div.references { (references(target, "Used by", &view.callers)) (references(target, "Calls", &view.callees)) (limitations(&view.limitations)) }
        div.sides {
            div #pseudocode.source tabindex="0" role="group" aria-label="Pseudocode" {
                @for (place, (spans, addresses)) in view.source.iter().zip(&view.addresses).enumerate() {
                    div.row data-at=(addresses.join(" ")) {
                        span.gutter { (place + 1) }
                        code {
                            @for part in spans {
                                @match callee(&part.text).filter(|_| part.token == Token::Function) {
                                    Some(found) => a data-swap tabindex="-1" href=(to(target, &found.function)) { (span(part)) },
                                    None => (span(part)),
                                }
                            }
                        }
                    }
                }
            }
            @if !view.instructions.is_empty() {
                div #instructions.source tabindex="0" role="group" aria-label="Disassembly" {
                    @for instruction in &view.instructions {
                        div.row data-at=(instruction.address) {
                            span.gutter { (instruction.address.trim_start_matches("0x")) }
                            code { (line(&instruction.text)) @if let Some(comment) = &instruction.comment { span.t-comment { "  ; " (comment) } } }
                        }
                    }
                }
            }
        }
    }
}
