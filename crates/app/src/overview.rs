//! A project's progress: for each original its figures, its treemap and its functions, and the checks that need work.

use std::collections::{HashMap, HashSet};

use desk::text::{counted, file_name, grouped};
use desk::{Desk, Picture, Stand};
use maud::{Markup, html};
use project::{FunctionState, Overview, Progress, Standing, State, Tally, Tracked};

use crate::page::bar;
use crate::picture::picture;
use crate::request::link;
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
        FunctionState::Stale => "needs a recheck, or has failed",
        FunctionState::Differs => "known to differ",
        FunctionState::Untouched => "no check yet",
    }
}

/// Where a tile, a row or a check leads.
#[derive(Clone, Copy)]
pub(crate) enum Leads<'a> {
    ToWorkbench(&'a Desk),
    /// The report is one file, so it holds the picture of each verdict that is no pass.
    WithinPage,
}

fn chip(class: FunctionState, text: impl std::fmt::Display, proved: bool) -> Markup {
    html! { span class={ "chip " (class) } { (text) } @if proved { " " span.proved { "proved" } } }
}

fn first_line(reason: Option<&str>) -> &str {
    reason.and_then(|reason| reason.lines().next()).unwrap_or_default()
}

/// `more` stands under the title.
pub(crate) fn overview(title: &str, goal: Option<&str>, more: &Markup, overview: &Overview, leads: Leads) -> Markup {
    let (mut open, mut passing): (Vec<&Standing>, Vec<_>) =
        overview.checks.iter().partition(|check| check.state > State::Verified);
    open.sort_by_key(|check| std::cmp::Reverse(check.state));
    let functions = overview.originals.iter().flat_map(|progress| &progress.all);
    let in_a_row: HashSet<&String> = functions.filter_map(|function| function.check.as_ref()).collect();
    passing.retain(|check| !in_a_row.contains(&check.name));
    let anchors: HashMap<&String, String> =
        open.iter().take(MAX_ROWS).enumerate().map(|(place, check)| (&check.name, format!("c{place}"))).collect();
    html! {
        header {
            p.eyebrow { "Rebuild progress" }
            h1 { (title) }
            @if let Some(goal) = goal { p.quiet { (goal) } }
            (more)
        }
        @for (place, progress) in overview.originals.iter().enumerate() { (original(place, progress, &anchors, leads)) }
        @if !overview.checks.is_empty() {
            section {
                h2 { "Checks that need work" small { (grouped(open.len() as u64)) " of " (grouped(overview.checks.len() as u64)) } }
                @if open.is_empty() { p.quiet { "None." } } @else { (checks(&open, &anchors, leads)) }
            }
        }
        @if !passing.is_empty() {
            section { h2 { "Other checks that pass" small { "such as those of scripts, programs and data" } } (checks(&passing, &anchors, leads)) }
        }
        footer {
            @if let Leads::WithinPage = leads { (SIGNATURE) " " (env!("CARGO_PKG_VERSION")) ". " }
            @if !overview.originals.is_empty() { "Only exact and verified count as rebuilt." }
        }
    }
}

fn checks(checks: &[&Standing], anchors: &HashMap<&String, String>, leads: Leads) -> Markup {
    html! {
        div.scroll { table.listed {
            thead { tr { th { "State" } th { "Check" } th { "About" } th.wide { "Why" } } }
            tbody {
                @for check in checks.iter().take(MAX_ROWS) {
                    @let stand = Stand::of_check(check);
                    @let file = check.original().map(file_name);
                    tr id=[anchors.get(&check.name)] {
                        td { (chip(check.state.into(), check.state, check.proved)) }
                        td.name {
                            @match leads {
                                Leads::ToWorkbench(_) => a.whole-row href=(link("work", &[("check", &check.name)])) { (check.name) },
                                Leads::WithinPage => (check.name),
                            }
                        }
                        td.name { (check.function.as_deref().or(file).unwrap_or_default()) }
                        td.why {
                            (stand.reason.as_deref().unwrap_or_default())
                            @if let (Leads::WithinPage, Some(report)) = (leads, check.objection()) {
                                details { summary { "The whole verdict" } (picture(&Picture::of(report))) }
                            }
                        }
                    }
                }
            }
        } }
        @if checks.len() > MAX_ROWS { p.quiet { (grouped((checks.len() - MAX_ROWS) as u64)) " more are not shown." } }
    }
}

fn figures(progress: &Progress) -> Markup {
    let total = &progress.total;
    let done = progress.states.iter().filter(|(state, _)| state.is_done()).map(|(_, tally)| tally);
    let done =
        done.fold(Tally::default(), |sum, it| Tally { count: sum.count + it.count, bytes: sum.bytes + it.bytes });
    let (by_count, by_bytes) = done.shares(total);
    let proved = progress.all.iter().filter(|function| function.proved).count();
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
                @if proved > 0 { p { span.proved { "proved" } " " (grouped(proved as u64)) " of those" } }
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
                            td { (chip(*state, state, false)) }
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

fn original(place: usize, progress: &Progress, anchors: &HashMap<&String, String>, leads: Leads) -> Markup {
    let mut listed: Vec<&Tracked> = progress.all.iter().collect();
    listed.sort_by_key(|it| (it.state == FunctionState::Untouched, std::cmp::Reverse(it.size)));
    listed.truncate(MAX_ROWS);
    listed.sort_by_key(|it| it.address);
    let has_row: HashSet<_> = listed.iter().map(|it| it.address).collect();
    let id = |function: &Tracked| format!("f{place}-{}", function.address);
    let target = match leads {
        Leads::ToWorkbench(desk) => Some(desk.shorten(&progress.path)),
        Leads::WithinPage => None,
    };
    let from_row = |function: &Tracked| match &target {
        Some(target) => Some(link("work", &[("target", target), ("function", &function.address.to_string())])),
        None => Some(format!("#{}", anchors.get(function.check.as_ref()?)?)),
    };
    let from_tile = |function: &Tracked| {
        from_row(function).or_else(|| has_row.contains(&function.address).then(|| format!("#{}", id(function))))
    };
    let filter = format!("show{place}");
    html! {
        section {
            h2 { (progress.original) small.code title=(progress.sha256) { "sha256 " (progress.sha256.get(..12).unwrap_or_default()) } }
            (figures(progress))
            (treemap(&progress.all, from_tile))
            p.caption { "Each tile is a function, and its area is its size. Select one to go to it." }
            @if !progress.next.is_empty() {
                h3 { "Next to take" small { "their callees are done; the most called come first" } }
                ol.next {
                    @for next in &progress.next {
                        li {
                            a.name href=[from_tile(next)] { (next.name) }
                            span.quiet { (grouped(next.size)) " bytes, " (counted(next.callers, "caller")) }
                        }
                    }
                }
                @if let Some(target) = &target {
                    form.handing action="start" {
                        input type="hidden" name="target" value=(target);
                        label { "Hand the next " input type="number" name="next" value="5" min="1" required; }
                        button { "to the agents" }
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
                        @if listed.iter().any(|function| function.proved) { label { input type="radio" name=(filter) value="proved"; "proved" } }
                    }
                }
                div.scroll.tall { table.listed {
                    thead { tr { th { "State" } th { "Address" } th { "Function" } th.number { "Bytes" } th { "Source or check" } th.wide { "Note" } } }
                    tbody {
                        @for function in &listed {
                            @let stand = Stand::of_function(function);
                            tr id=(id(function)) data-state=(function.state) data-proved[function.proved] {
                                td { (chip(function.state, &stand.state, function.proved)) }
                                td.code.quiet { (function.address) }
                                td.name { a.whole-row href=[from_row(function)] { (function.name) } }
                                td.number { (grouped(function.size)) }
                                td.name.quiet { (function.file.as_ref().or(function.check.as_ref()).map_or("", String::as_str)) }
                                td.why { (first_line(stand.reason.as_deref())) }
                            }
                        }
                    }
                } }
                @if listed.len() < progress.all.len() {
                    p.caption {
                        (grouped((progress.all.len() - listed.len()) as u64)) " more are listed by "
                        @if target.is_some() { "Explore." } @else { code { "reprove status --functions" } "." }
                    }
                }
            }
        }
    }
}
