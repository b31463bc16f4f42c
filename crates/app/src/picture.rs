//! A verdict as a picture, for the app and for the report.

use desk::text::grouped;
use desk::{Mark, MarkedFunction, Picture};
use maud::{Markup, html};

use crate::page::{bar, status};
use crate::prose::{limitations, line, listing};

/// Its class, its sign and its meaning. The sign tells marks apart without colour.
fn style(mark: Mark) -> (&'static str, &'static str, &'static str) {
    match mark {
        Mark::Taken => ("exact", "✓", "both ways taken"),
        Mark::Excused => ("stale", "–", "ruled out by the signature or domain"),
        Mark::Survived => ("weak", "!", "a planted fault survived"),
        Mark::Missed => ("differs", "✗", "a way was never taken"),
    }
}

pub(crate) fn legend(function: &MarkedFunction) -> Markup {
    html! {
        @for mark in [Mark::Taken, Mark::Missed, Mark::Survived, Mark::Excused] {
            @let (class, sign, meaning) = style(mark);
            @if function.lines.iter().any(|row| row.mark == Some(mark)) { small { b class={ "sign " (class) } { (sign) } " " (meaning) } }
        }
    }
}

pub(crate) fn marked(function: &MarkedFunction) -> Markup {
    html! {
        div.source tabindex="0" role="group" aria-label=(function.name) {
            @for (place, row) in function.lines.iter().enumerate() {
                @let (class, sign, meaning) = row.mark.map(style).unwrap_or_default();
                div class={ "row " (class) } { span.gutter { (place + 1) } b.sign title=(meaning) { (sign) } code { (line(&row.spans)) } }
                @for note in &row.notes { p class={ "remark " (class) } { (note) } }
            }
        }
    }
}

fn tallies(picture: &Picture) -> Markup {
    html! {
        div.tallies {
            @if let Some(cases) = picture.cases { div { p { strong { (grouped(cases)) } @if cases == 1 { " case" } @else { " cases" } } } }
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
    }
}

pub(crate) fn picture(picture: &Picture) -> Markup {
    html! {
        h1.judged {
            (status(&picture.state))
            @if picture.proved { span.proved { "proved" } }
            @if !picture.is_current() { small { "was " (picture.verdict) } }
            (picture.subject)
        }
        p.quiet { (picture.meaning) }
        div.findings.lapsed[!picture.is_current()] {
            @if let Some(found) = &picture.counterexample {
                h3 { "The input that separates them" }
                pre.listing.whole { (found.input.join("\n")) }
                @if let Some(place) = &found.first_difference { p { "The results first differ at " (place) "." } }
                div.pair {
                    @for (name, own, other) in [("The original", &found.original, &found.rebuild), ("The rebuild", &found.rebuild, &found.original)] {
                        div { h3 { (name) } pre.listing.whole { @for field in own { @if other.contains(field) { (field) } @else { mark { (field) } } "\n" } } }
                    }
                }
            }
            (tallies(picture))
            @if !picture.spots.is_empty() {
                h3 { @if picture.spots.iter().all(|spot| spot.mark == Mark::Excused) { "Excused" } @else { "Blind spots" } }
                @for spot in &picture.spots {
                    @let (class, sign, meaning) = style(spot.mark);
                    p.spot { b class={ "sign " (class) } title=(meaning) { (sign) } (spot.text) }
                }
            }
            @if !picture.assumptions.is_empty() {
                h3 { "Assumptions" }
                @for assumption in &picture.assumptions { p.spot { (assumption) } }
            }
            @for function in &picture.functions { h3 { span.code { (function.name) } (legend(function)) } (marked(function)) }
            @if !picture.account.is_empty() {
                // A comparison of bytes has no cases, and its account has the two listings.
                details open[picture.cases.is_none()] { summary { "The oracle's own account" } (listing(&picture.account)) }
            }
        }
        (limitations(&picture.limitations))
    }
}
