//! The project's progress. Every function and check in it leads to the workbench.

use std::sync::Arc;

use desk::text::{counted, grouped};
use desk::{CheckState, Desk, FunctionState, Listing, Progress, Stand, Standing, Subject, Tracked};
use miette::Result;

use crate::action::{Action, act};
use crate::app::{App, Page};
use crate::finder::{Finder, Found, Search};
use crate::para::{Para, Piece, blank, faint, heading, link, para, piece, plain};
use crate::rich::{bar, standing, status};
use crate::sheet::Sheet;
use crate::theme::Ink;
use crate::workbench::work_on;

const TITLE: &str = "Progress";
const BAR: usize = 30;
/// The list of checks has them all.
const CHECKS_SHOWN: usize = 20;

/// A row of a list, with the words by which a search finds it.
struct Listed {
    words: String,
    pieces: Vec<Piece>,
    action: Action,
}

impl Listed {
    fn new(stand: &Stand, name: &str, about: &str, subject: Subject) -> Listed {
        let proved = if stand.proved { "proved" } else { "" };
        let reason = stand.reason.as_deref().and_then(|reason| reason.lines().next()).unwrap_or(proved);
        Listed {
            words: format!("{} {proved} {name} {about}", stand.state).to_lowercase(),
            pieces: vec![status(&stand.state).column(12), plain(name), faint(format!("  {about}  {reason}"))],
            action: work_on(subject),
        }
    }

    fn function(target: &str, function: &Tracked) -> Listed {
        let address = function.address.to_string();
        let subject = Subject::Function { target: target.to_owned(), function: address.clone() };
        Listed::new(&Stand::of_function(function), &function.name, &address, subject)
    }

    fn check(check: &Standing) -> Listed {
        let about = check.function.as_deref().or(check.original().map(desk::text::file_name)).unwrap_or_default();
        Listed::new(&Stand::of_check(check), &check.name, about, Subject::Check(check.name.clone()))
    }

    fn para(&self) -> Para {
        let mut pieces = self.pieces.clone();
        pieces[1] = pieces[1].clone().inked(Ink::Accent).to(self.action.clone());
        para(pieces).one_row()
    }
}

fn search(rows: Vec<Listed>) -> Search {
    Arc::new(move |_, query, _| {
        let query = query.to_lowercase();
        let rows = rows.iter().filter(|row| query.split_whitespace().all(|word| row.words.contains(word)));
        Ok(Listing::whole(rows.map(|row| -> Found { (row.pieces.clone(), row.action.clone()) }).collect()))
    })
}

/// The two lists, which are searched by state, name or address.
fn lists(desk: &Desk, progress: &Progress) -> Vec<(String, Search)> {
    let mut functions = Vec::new();
    for original in &progress.overview.originals {
        let target = desk.shorten(&original.path);
        functions.extend(original.all.iter().map(|function| Listed::function(&target, function)));
    }
    let checks = progress.overview.checks.iter().map(Listed::check).collect();
    vec![("Functions by state".into(), search(functions)), ("Checks".into(), search(checks))]
}

fn sheet(desk: &Desk, progress: &Progress) -> Sheet {
    let Progress { overview, untracked } = progress;
    let lists = lists(desk, progress);
    let list = |tab: usize, query: &str| {
        let lists = lists.clone();
        let query = query.to_owned();
        act(move |app| app.open(Finder::new(lists.clone(), tab, &query).of_progress()))
    };
    let mut paras = Vec::new();
    paras.extend(untracked.iter().map(|why| para([piece(why, Ink::Warning)]).marked(piece("! ", Ink::Warning))));
    if overview.checks.is_empty() {
        paras.push(para([plain(
            "There are no checks yet. /rebuild takes a whole file, and w in the browser one function.",
        )]));
    }
    let due = overview.checks.iter().filter(|check| check.state == CheckState::Stale).count();
    if due > 0 {
        paras.push(para([link(format!("Run {}", counted(due, "stale check")), act(|app| app.desk.check_stale()))]));
    }
    for original in &overview.originals {
        let target = desk.shorten(&original.path);
        let all = link(counted(original.total.count, "function"), list(0, ""));
        paras.extend([blank(), para([plain(&original.original).bold(), plain("  "), all])]);
        for (state, tally) in original.states.iter().filter(|(_, tally)| tally.count > 0) {
            let word = state.to_string();
            let share = tally.shares(&original.total).1;
            let ink = if *state == FunctionState::Untouched { Ink::Faint } else { standing(&word).1 };
            let cells = bar(BAR, &[(share, "█", ink), (100.0 - share, "░", Ink::Rule)]);
            let figures = plain(format!(" {:>6}  {share:>5.1}% of the bytes", grouped(tally.count as u64)));
            let name = piece(&word, ink).column(11).to(list(0, &word));
            paras.push(para([name].into_iter().chain(cells).chain([figures])).one_row());
        }
        let proved = original.all.iter().filter(|function| function.proved).count();
        if proved > 0 {
            paras.push(para([link(format!("{} proved", grouped(proved as u64)), list(0, "proved"))]));
        }
        if !original.next.is_empty() {
            paras.extend(heading("Next to take"));
            paras.extend(original.next.iter().map(|next| Listed::function(&target, next).para()));
            let hand = act(move |app| {
                let target = target.clone();
                app.ask("How many functions?", "5", move |app, count| app.hand_next_of(&target, &count));
            });
            paras.push(para([link("Hand the next ones to the agents", hand)]));
        }
    }
    if !overview.checks.is_empty() {
        let mut worst: Vec<&Standing> = overview.checks.iter().collect();
        worst
            .sort_by_key(|check| (std::cmp::Reverse(check.state.max(CheckState::Verified)), check.address().is_some()));
        let all = link(format!("all {}", grouped(worst.len() as u64)), list(1, ""));
        paras.extend([blank(), para([plain("Checks, the worst first  ").bold(), all])]);
        paras.extend(worst.iter().take(CHECKS_SHOWN).map(|check| Listed::check(check).para()));
    }
    Sheet::new(TITLE, paras)
}

impl App {
    pub fn show_progress(&mut self) {
        self.fetch("Reading the checks", |desk| Ok(sheet(desk, &desk.progress()?)));
    }

    /// Reads again whatever is open of it.
    pub fn reload_progress(&mut self) {
        if !self.pages.iter().any(|page| matches!(page, Page::Sheet(sheet) if sheet.title == TITLE)) {
            return;
        }
        let read = |desk: &Desk| -> Result<_> {
            let progress = desk.progress()?;
            Ok((sheet(desk, &progress), lists(desk, &progress)))
        };
        self.run("Reading the checks", read, |app, (sheet, lists)| {
            let mut sheet = Some(sheet);
            for page in &mut app.pages {
                match page {
                    Page::Sheet(old) if old.title == TITLE => {
                        if let Some(sheet) = sheet.take() {
                            old.become_like(sheet);
                        }
                    }
                    Page::Finder(finder) => finder.follow_progress(&lists),
                    _ => {}
                }
            }
        });
    }
}
