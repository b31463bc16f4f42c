//! The target browser's lists: functions and strings.

use std::sync::Arc;

use desk::text::counted;
use desk::{FunctionRow, Listing, StringRow};

use crate::action::act;
use crate::app::App;
use crate::finder::{Finder, Found, Search};
use crate::function::follow;
use crate::para::{Piece, faint, heading, lines, link, para, piece, plain};
use crate::sheet::Sheet;
use crate::theme::Ink;

impl App {
    /// The target of the task that is followed, or else of the next one.
    pub fn target(&self) -> Option<String> {
        let of_task = self.task.as_ref().map(|task| task.view.target_path());
        let chosen = Some(self.next.target.clone()).filter(|target| !target.is_empty());
        of_task.or(chosen).or_else(|| self.desk.own_target())
    }

    fn target_or_tell(&mut self) -> Option<String> {
        let target = self.target();
        if target.is_none() {
            self.tell("There is no target yet. /open TARGET chooses one.");
        }
        target
    }

    pub fn open_target(&mut self, name: &str) {
        match name {
            "" => self.browse(0, ""),
            _ => self.inspect(name, |app, target| app.open(lists(&target, 0, ""))),
        }
    }

    pub fn choose_target(&mut self, name: &str) {
        self.go_home();
        self.inspect(name, |_, _| {});
    }

    /// Makes `name` the next task's target at once, and takes that back if it cannot be read.
    pub fn inspect(&mut self, name: &str, then: impl FnOnce(&mut App, String) + Send + 'static) {
        let (target, asked) = (self.desk.locate(name), self.desk.locate(name));
        let before = (std::mem::replace(&mut self.next.target, target.clone()), std::mem::take(&mut self.summary));
        self.attempt(
            "Reading the target",
            move |desk| desk.summary(&asked),
            move |app, summary| match summary {
                Ok(summary) if app.next.target == target => {
                    app.summary = summary;
                    then(app, target);
                }
                Ok(_) => {}
                Err(report) => {
                    app.fail(&report);
                    if app.next.target == target {
                        (app.next.target, app.summary) = before;
                    }
                }
            },
        );
    }

    pub fn browse(&mut self, tab: usize, query: &str) {
        if let Some(target) = self.target_or_tell() {
            self.open(lists(&target, tab, query));
        }
    }

    pub fn decompile(&mut self, function: &str) {
        if let Some(target) = self.target_or_tell() {
            self.perform(follow(&target, function));
        }
    }
}

pub fn last_name(target: &str) -> &str {
    target.rsplit('/').find(|part| !part.is_empty()).unwrap_or(target)
}

fn lists(target: &str, tab: usize, query: &str) -> Finder {
    let (of_functions, of_strings) = (target.to_owned(), target.to_owned());
    let functions: Search = Arc::new(move |desk, query, cursor| {
        Ok(rows(desk.functions(&of_functions, query, cursor)?, |row| function(&of_functions, row)))
    });
    let strings: Search = Arc::new(move |desk, query, cursor| {
        Ok(rows(desk.strings(&of_strings, query, cursor)?, |row| string(&of_strings, row)))
    });
    Finder::new(
        vec![(format!("Functions of {:.40}", last_name(target)), functions), ("Strings".into(), strings)],
        tab,
        query,
    )
}

fn rows<T>(listing: Listing<T>, row: impl Fn(T) -> Found) -> Listing<Found> {
    Listing { rows: listing.rows.into_iter().map(row).collect(), total: listing.total, next: listing.next }
}

fn address(address: &Option<String>) -> Option<Piece> {
    address.as_ref().map(|address| faint(format!("{address:>11}  ")))
}

fn function(target: &str, row: FunctionRow) -> Found {
    let size = row.size.map(|size| faint(format!("{size:>6} B  ")));
    (address(&row.address).into_iter().chain(size).chain([plain(&row.name)]).collect(), follow(target, &row.id))
}

fn string(target: &str, row: StringRow) -> Found {
    let users = (!row.functions.is_empty()).then(|| faint(format!("  {}", counted(row.functions.len(), "function"))));
    let text = piece(format!("{:.300}", row.text), Ink::Quoted);
    let pieces = address(&row.address).into_iter().chain([text]).chain(users).collect();
    let target = target.to_owned();
    let open = act(move |app| {
        let mut paras: Vec<_> = lines(&row.text, Ink::Quoted).map(|line| line.code()).collect();
        paras.extend(heading("Used by"));
        paras.extend(row.functions.iter().map(|name| para([link(name, follow(&target, name))]).indented(2)));
        paras.extend(row.functions.is_empty().then(|| para([faint("No function is known to use it.")]).indented(2)));
        let title = row.address.as_ref().map_or("String".into(), |address| format!("String at {address}"));
        app.open(Sheet::new(title, paras));
    });
    (pieces, open)
}
