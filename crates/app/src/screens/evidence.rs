//! What a citation opens, and a verdict as a picture.

use desk::text::grouped;
use desk::{Mark, Picture};
use maud::{Markup, html};
use miette::Result;

use super::status;
use crate::page::bar;
use crate::prose::{limitations, line, listing};
use crate::request::Request;

pub(super) fn show(request: &Request) -> Result<Markup> {
    let evidence = request.desk().evidence(request.field("id"))?;
    let drawn = evidence.is_verdict.then(|| request.desk().picture(&evidence.id)).transpose()?;
    let call = html! {
        dl.facts {
            @for (name, value) in &evidence.input { dt { (name) } dd.code { (format!("{value:.2000}")) } }
            @for (name, sha256) in &evidence.targets { dt { "sha256" } dd.code.quiet { (sha256) " " (name) } }
        }
    };
    Ok(html! {
        div.sheet.broad {
            p.eyebrow { (evidence.tool) " · " span.code { (evidence.id) } }
            @match &drawn {
                Some(drawn) => { (picture(drawn)) h3 { "The call" } (call) }
                None => { (call) (listing(&evidence.lines)) }
            }
            (limitations(&evidence.limitations))
        }
    })
}

/// Its class, its sign and its meaning. The sign tells marks apart without colour.
fn style(mark: Mark) -> (&'static str, &'static str, &'static str) {
    match mark {
        Mark::Taken => ("exact", "✓", "both ways taken"),
        Mark::Excused => ("stale", "–", "ruled out by the signature or domain"),
        Mark::Survived => ("weak", "!", "a planted fault survived"),
        Mark::Missed => ("differs", "✗", "a way was never taken"),
    }
}

fn picture(picture: &Picture) -> Markup {
    let has_account_alone = picture.counterexample.is_none() && picture.functions.is_empty();
    html! {
        h1.judged { (status(&picture.verdict.to_string())) (picture.subject) }
        p.quiet { (picture.meaning) }
        div.tallies {
            @if let Some(cases) = picture.cases { div { p { strong { (grouped(cases)) } " cases" } } }
            @if let Some((taken, total)) = picture.branches {
                div { p { strong { (taken) " of " (total) } " branches taken" } (bar(&[("exact", taken), ("untouched", total.saturating_sub(taken))])) }
            }
            @if let Some((caught, harmless, survived)) = picture.faults {
                div {
                    p { strong { (caught) " of " (caught + harmless + survived) } " planted faults caught" }
                    (bar(&[("exact", caught), ("untouched", harmless), ("differs", survived)]))
                    p.caption { (harmless) " had no effect, " (survived) " survived" }
                }
            }
        }
        @if let Some(found) = &picture.counterexample {
            h3 { "The input that separates them" }
            pre.listing { (found.input.join("\n")) }
            div.pair {
                @for (name, own, other) in [("The original", &found.original, &found.rebuild), ("The rebuild", &found.rebuild, &found.original)] {
                    div { h3 { (name) } pre.listing { @for field in own { @if other.contains(field) { (field) } @else { mark { (field) } } "\n" } } }
                }
            }
        }
        @for function in &picture.functions {
            h3 {
                span.code { (function.name) }
                @for mark in [Mark::Taken, Mark::Missed, Mark::Survived, Mark::Excused] {
                    @let (class, sign, meaning) = style(mark);
                    @if function.lines.iter().any(|row| row.mark == Some(mark)) { small { b class={ "sign " (class) } { (sign) } " " (meaning) } }
                }
            }
            div.source {
                @for (place, row) in function.lines.iter().enumerate() {
                    @let (class, sign, meaning) = row.mark.map(style).unwrap_or_default();
                    div class={ "row " (class) } { span.gutter { (place + 1) } b.sign title=(meaning) { (sign) } code { (line(&row.spans)) } }
                    @for note in &row.notes { p class={ "remark " (class) } { (note) } }
                }
            }
        }
        @if !picture.spots.is_empty() {
            h3 { @if picture.functions.is_empty() { "Blind spots" } @else { "Elsewhere" } }
            @for spot in &picture.spots {
                @let (class, sign, meaning) = style(spot.mark);
                p.spot { b class={ "sign " (class) } title=(meaning) { (sign) } (spot.text) }
            }
        }
        details open[has_account_alone] { summary { "The oracle's own account" } (listing(&picture.account)) }
    }
}
