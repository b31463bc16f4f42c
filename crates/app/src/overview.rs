//! A project's progress: for each original its figures, its treemap and its functions, and the checks that need work.

use std::collections::HashSet;

use desk::text::{counted, grouped};
use maud::{Markup, html};
use project::{FunctionState, Overview, Progress, Standing, State, Tally, Tracked};

use crate::page::bar;
use crate::treemap::treemap;

/// Marks a file as a report, which a later one may replace.
pub(crate) const SIGNATURE: &str = "Written by reprove report";
/// A browser is slow with more. The smallest untouched functions are left out first.
const MAX_ROWS: usize = 5000;

fn meaning(state: FunctionState) -> &'static str {
    match state {
        FunctionState::Exact => "the same bytes",
        FunctionState::Verified => "the same behaviour",
        FunctionState::Weak => "has a blind spot",
        FunctionState::Stale => "needs a recheck",
        FunctionState::Differs => "known to differ",
        FunctionState::Untouched => "no check yet",
    }
}

fn chip(class: FunctionState, text: impl std::fmt::Display) -> Markup {
    html! { span class={ "chip " (class) } { (text) } }
}

pub(crate) fn overview(title: &str, goal: Option<&str>, overview: &Overview) -> Markup {
    let mut open: Vec<&Standing> = overview.checks.iter().filter(|check| check.state > State::Verified).collect();
    open.sort_by_key(|check| std::cmp::Reverse(check.state));
    html! {
        header {
            p.eyebrow { "Rebuild progress" }
            h1 { (title) }
            @if let Some(goal) = goal { p.quiet { (goal) } }
        }
        @for (place, progress) in overview.originals.iter().enumerate() { (original(place, progress)) }
        section {
            h2 { "Checks that need work" small { (grouped(open.len() as u64)) " of " (grouped(overview.checks.len() as u64)) } }
            @if open.is_empty() { p.quiet { "None." } } @else { (checks(&open)) }
        }
        footer { (SIGNATURE) " " (env!("CARGO_PKG_VERSION")) ". Only exact and verified count as rebuilt." }
    }
}

fn checks(checks: &[&Standing]) -> Markup {
    html! {
        div.scroll { table {
            thead { tr { th { "State" } th { "Check" } th { "About" } th.wide { "Why" } } }
            tbody {
                @for check in checks.iter().take(MAX_ROWS) {
                    tr {
                        td { (chip(check.state.into(), check.state)) }
                        td.code { (check.name) }
                        td.name { (check.function.as_deref().unwrap_or_default()) }
                        td.why { (check.reason.as_deref().unwrap_or_default()) }
                    }
                }
            }
        } }
        @if checks.len() > MAX_ROWS { p.quiet { "The rest are listed by " code { "reprove status" } "." } }
    }
}

fn figures(progress: &Progress) -> Markup {
    let total = &progress.total;
    let done = progress.states.iter().filter(|(state, _)| state.is_done()).map(|(_, tally)| tally);
    let done =
        done.fold(Tally::default(), |sum, it| Tally { count: sum.count + it.count, bytes: sum.bytes + it.bytes });
    let (by_count, by_bytes) = done.shares(total);
    let bar = |part: fn(&Tally) -> u64| {
        bar(&Vec::from_iter(progress.states.iter().map(|(state, tally)| (state, part(tally)))))
    };
    html! {
        div.figures {
            div.headline {
                div {
                    p { strong { (format!("{by_bytes:.1}%")) } " of the code is rebuilt" span.quiet { (grouped(done.bytes)) " of " (grouped(total.bytes)) " bytes" } }
                    (bar(|tally| tally.bytes))
                }
                div {
                    p { strong { (format!("{by_count:.1}%")) } " of the functions" span.quiet { (grouped(done.count as u64)) " of " (grouped(total.count as u64)) } }
                    (bar(|tally| tally.count as u64))
                }
                @if progress.library.count > 0 {
                    p.quiet { "Library code is left out: " (grouped(progress.library.bytes)) " bytes in " (grouped(progress.library.count as u64)) " of the original's functions." }
                }
            }
            div.scroll { table.states {
                thead { tr { th colspan="2" { "State" } th.number colspan="2" { "Functions" } th.number colspan="2" { "Bytes" } } }
                tbody {
                    @for (state, tally) in &progress.states {
                        @let (count, bytes) = tally.shares(total);
                        tr.empty[tally.count == 0] {
                            td { (chip(*state, state)) }
                            td.quiet.wide { (meaning(*state)) }
                            td.number { (grouped(tally.count as u64)) }
                            td.number.quiet { (format!("{count:.1}%")) }
                            td.number { (grouped(tally.bytes)) }
                            td.number.quiet { (format!("{bytes:.1}%")) }
                        }
                    }
                }
            } }
        }
    }
}

fn original(place: usize, progress: &Progress) -> Markup {
    let mut listed: Vec<&Tracked> = progress.all.iter().collect();
    listed.sort_by_key(|it| (it.state == FunctionState::Untouched, std::cmp::Reverse(it.size)));
    listed.truncate(MAX_ROWS);
    listed.sort_by_key(|it| it.address);
    let has_row: HashSet<_> = listed.iter().map(|it| it.address).collect();
    let id = |function: &Tracked| format!("f{place}-{}", function.address);
    let link = |function: &Tracked| has_row.contains(&function.address).then(|| format!("#{}", id(function)));
    let filter = format!("show{place}");
    html! {
        section {
            h2 { (progress.original) small.code title=(progress.sha256) { "sha256 " (progress.sha256.get(..12).unwrap_or_default()) } }
            (figures(progress))
            (treemap(&progress.all, link))
            p.caption { "Each tile is a function, and its area is its size. Select one to go to its row." }
            @if !progress.next.is_empty() {
                h3 { "Next to take" small { "their callees are done; the most called come first" } }
                ol.next {
                    @for next in &progress.next {
                        li {
                            a.name href=[link(next)] { (next.name) }
                            span.quiet { (grouped(next.size)) " bytes, " (counted(next.callers, "caller")) }
                        }
                    }
                }
            }
            div.functions {
                h3 {
                    "Functions"
                    span.filter {
                        label { input type="radio" name=(filter) value="all" checked; "all" }
                        @for (state, _) in progress.states.iter().filter(|(_, tally)| tally.count > 0) {
                            label { input type="radio" name=(filter) value=(state); (state) }
                        }
                    }
                }
                div.scroll.tall { table {
                    thead { tr { th { "State" } th { "Address" } th { "Function" } th.number { "Bytes" } th { "Source or check" } th.wide { "Note" } } }
                    tbody {
                        @for function in &listed {
                            tr id=(id(function)) data-state=(function.state) {
                                td { (chip(function.state, function.state)) }
                                td.code.quiet { (function.address) }
                                td.name { (function.name) }
                                td.number { (grouped(function.size)) }
                                td.code.quiet { (function.file.as_ref().or(function.check.as_ref()).map_or("", String::as_str)) }
                                td.why { (function.reason.as_deref().and_then(|reason| reason.lines().next()).unwrap_or_default()) }
                            }
                        }
                    }
                } }
                @if listed.len() < progress.all.len() {
                    p.caption { (grouped((progress.all.len() - listed.len()) as u64)) " more are listed by " code { "reprove status --functions" } "." }
                }
            }
        }
    }
}
