//! The target browser: a list to search, and one function's pseudocode beside its instructions.

use desk::text::{Token, counted, file_name, grouped};
use desk::{Explored, FunctionView, Link, Listing, Place, Summary, callee_named};
use maud::{Markup, html};
use miette::Result;

use super::{Screen, live, path_field};
use crate::prose::{limitations, line, span};
use crate::request::{Request, link};

/// A string's further uses are folded away.
const USES_UNFOLDED: usize = 6;

pub(super) fn screen(request: &Request) -> Screen {
    let desk = request.desk();
    let explored = match request.given("target") {
        Some(target) => Some(Explored { target: target.into(), function: request.given("function").map(String::from) }),
        None if request.given("choose").is_some() => None,
        None => {
            desk.explored().or_else(|| Some(Explored { target: desk.shorten(&desk.own_target()?), function: None }))
        }
    };
    let Some(Explored { target, function }) = explored else {
        return Screen { title: "Explore".into(), content: choice(request.field("was")) };
    };
    let place = Place { function: function.unwrap_or_default(), ..sought(request) };
    let content = html! {
        div.browser {
            div.finder {
                header { a.code.clipped data-swap href=(link("browse", &[("target", &target)])) title=(target) { (file_name(&target)) } a href=(link("browse", &[("choose", "1"), ("was", &target)])) { "Change" } }
                form data-finds=(link("browse", &[("target", &target), ("only", "list")])) role="search" {
                    input #search name="q" type="search" placeholder="A name or an address" aria-label="Search" autofocus data-search autocomplete="off" spellcheck="false";
                    span.filter {
                        label { input type="radio" name="kind" value="functions" checked; "Functions" }
                        label { input type="radio" name="kind" value="strings"; "Strings" }
                    }
                }
                div #list.rows { p.waiting { "Reading the target" } }
            }
            div #pane data-shows=(to(&target, &place)) { p.waiting { "Reading the target" } }
        }
    };
    Screen { title: target, content }
}

fn choice(was: &str) -> Markup {
    html! {
        div.sheet {
            h1 { "Explore a target" }
            p.quiet { "Read it, and rebuild a function or the whole file. This needs no model." }
            form.fields action="browse" {
                label for="target" { "Target" small { "A path, a program or a system library that you own or may study" } }
                (path_field("target", was, "libz.so.1", &["file", "folder"], true))
                div.buttons { button.primary { "Open" } }
            }
        }
    }
}

fn sought(request: &Request) -> Place {
    let [function, at, text] = ["function", "at", "text"].map(|name| request.field(name).to_owned());
    Place { function, at, text }
}

fn to(target: &str, place: &Place) -> String {
    link("browse", &[("target", target), ("function", &place.function), ("at", &place.at), ("text", &place.text)])
}

fn reference(target: &str, found: &Link) -> Markup {
    let words = html! { (found.label) @if !found.remark.is_empty() { " " small { (found.remark) } } };
    html! {
        @match &found.place {
            Some(place) => a.code data-swap href=(to(target, place)) { (words) },
            None => span.code { (words) },
        }
    }
}

pub(super) fn list(request: &Request) -> Result<Markup> {
    let target = request.field("target");
    let query = request.field("q");
    let cursor = request.given("cursor");
    Ok(if request.field("kind") == "strings" {
        page(request, "string", &request.desk().strings(target, query, cursor)?, |row| {
            let (unfolded, folded) = row.uses.split_at(row.uses.len().min(USES_UNFOLDED));
            html! {
                div.string {
                    span.code { (format!("{:.300}", row.text)) " " small { (row.address.as_deref().unwrap_or_default()) } }
                    @for found in unfolded { (reference(target, found)) }
                    @if !folded.is_empty() {
                        details { summary { (counted(folded.len(), "more use")) } @for found in folded { (reference(target, found)) } }
                    }
                }
            }
        })
    } else {
        page(request, "function", &request.desk().functions(target, query, cursor)?, |row| {
            html! {
                a.function data-swap href=(to(target, &Place::start_of(&row.id))) title={ (row.name) (row.signature) } {
                    span.code.named { (row.own_name) span.quiet { (row.signature) } }
                    @if row.signature.is_empty() { small.code { (row.address.as_deref().unwrap_or_default()) } }
                    @if !row.whereabouts.is_empty() { small.clipped.whereabouts { (row.whereabouts) } }
                }
            }
        })
    })
}

fn page<T>(request: &Request, noun: &str, listing: &Listing<T>, row: impl Fn(&T) -> Markup) -> Markup {
    let same = ["target", "q", "kind", "only"].map(|name| (name, request.field(name)));
    html! {
        @if request.given("cursor").is_none() {
            p.caption { (counted(listing.total, noun)) }
            @if !listing.limitations.is_empty() {
                details.limitation { summary { "This list may lack some" } (listing.limitations.join("\n")) }
            }
        }
        @for found in &listing.rows { (row(found)) }
        @if let Some(next) = &listing.next {
            button.more data-more=(link("browse", &[&same[..], &[("cursor", next)]].concat())) { "Show more" }
        }
    }
}

pub(super) fn pane(request: &Request) -> Result<Markup> {
    let desk = request.desk();
    let target = request.field("target");
    let markup = match request.given("function") {
        Some(name) => function(target, &desk.function(target, name)?, &sought(request)),
        None => overview(target, &desk.summary(target)?, &desk.usual_folder(target)),
    };
    desk.explore(target, request.given("function"));
    Ok(markup)
}

/// `inspect` says one thing a line, as `name: value`, and indents what belongs to it.
fn overview(target: &str, summary: &Summary, folder: &str) -> Markup {
    let lines: Vec<&str> = summary.text.lines().collect();
    html! {
        header { h1.clipped { (target) } a.button href=(link("start", &[("target", target)])) { "Start a task on it" } }
        div.overview {
            @if !summary.limitations.is_empty() { p.limitation { (summary.limitations.join("\n")) } }
            @if summary.is_native {
                form.panel method="post" action=(link("rebuild", &[("target", target)])) data-refresh {
                    h3 { label for="folder" { "Rebuild the whole file" } small { "As a project in C, in a new folder, with every function checked. It needs no model" } }
                    span.joined { (path_field("folder", folder, "", &["folder"], false)) button.primary { "Rebuild" } }
                }
            }
            dl.facts {
                @for (place, fact) in lines.chunk_by(|_, next| next.starts_with(' ')).enumerate() {
                    @let (name, value) = fact[0].split_once(':').filter(|(name, _)| name.len() < 40).unwrap_or(("", fact[0]));
                    @let rest = [value.trim()].into_iter().filter(|value| !value.is_empty()).chain(fact[1..].iter().copied());
                    @if place == 0 { h3 { (fact.join(" ")) } } @else { dt { (name) } dd.code { (rest.collect::<Vec<_>>().join("\n")) } }
                }
            }
        }
    }
}

fn references<'a>(target: &str, title: &str, links: impl ExactSizeIterator<Item = &'a Link>) -> Markup {
    html! {
        div {
            small { (title) @if links.len() > 1 { " " (links.len()) } }
            @if links.len() == 0 { span.quiet { "none" } }
            @else { span.links { @for found in links { (reference(target, found)) } } }
        }
    }
}

fn function(target: &str, view: &FunctionView, sought: &Place) -> Markup {
    let row = &view.function;
    let fields = [("target", target), ("function", row.id.as_str())];
    let chosen_line = view.line_of(sought);
    let chosen_instruction = view.instruction_of(sought);
    html! {
        header {
            h1.code.clipped title={ (row.name) (row.signature) } { (row.title()) }
            span.code.quiet.clipped {
                (row.whereabouts) " " (row.address.as_deref().unwrap_or_default())
                @if let Some(size @ 1..) = row.size { " · " (grouped(size)) " bytes" }
            }
            @if view.can_be_renamed {
                form.joined method="post" action=(link("rename", &fields)) data-renames {
                    input #name name="name" placeholder="New name (empty undoes)" aria-label="A new name" autocomplete="off" spellcheck="false" data-clears;
                    button { "Rename" }
                }
            }
        }
        @if !view.source.is_empty() { (live("stand", &link("work", &[&fields[..], &[("only", "stand")]].concat()), "Reading the checks")) }
        div.references {
            (references(target, "Used by", view.callers.iter()))
            (references(target, "Calls", view.callees.iter().map(|callee| &callee.link)))
            (limitations(&view.limitations))
        }
        div.sides {
            div #pseudocode.source tabindex="0" role="group" aria-label="Pseudocode" {
                @for (place, (spans, addresses)) in view.source.iter().zip(&view.addresses).enumerate() {
                    @let calls = spans.iter().any(|part| part.token == Token::Function);
                    @let called = if calls { view.called_on(place) } else { Vec::new() };
                    div.row.chosen[chosen_line == Some(place)] data-at=(addresses.join(" ")) {
                        span.gutter { (place + 1) }
                        code {
                            @for part in spans {
                                @match callee_named(&called, &part.text) {
                                    Some(callee) if part.token == Token::Function => a data-swap tabindex="-1" href=(to(target, callee)) { (span(part)) },
                                    _ => (span(part)),
                                }
                            }
                        }
                    }
                }
            }
            @if !view.instructions.is_empty() {
                div #instructions.source tabindex="0" role="group" aria-label="Disassembly" {
                    @for (place, instruction) in view.instructions.iter().enumerate() {
                        div.row.chosen[chosen_instruction == Some(place)] data-at=(instruction.address) {
                            span.gutter { (instruction.address.trim_start_matches("0x")) }
                            code { (line(&instruction.text)) @if let Some(comment) = &instruction.comment { span.t-comment { "  ; " (comment) } } }
                        }
                    }
                }
            }
        }
    }
}
