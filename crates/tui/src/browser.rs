//! The target browser's lists: functions and strings.

use std::sync::Arc;

use desk::text::{counted, file_name};
use desk::{FunctionRow, Place, StringRow};

use crate::action::act;
use crate::app::{App, Page};
use crate::finder::{Finder, Found, Search};
use crate::function::{follow, reference};
use crate::para::{Piece, faint, heading, lines, para, piece, plain};
use crate::sheet::Sheet;
use crate::theme::Ink;

impl App {
    /// The target of the task that is followed, or else of the next one.
    pub fn target(&self) -> Option<String> {
        let of_task = self.task.as_ref().map(|task| task.view.target_path());
        let chosen = Some(self.next.target.clone()).filter(|target| !target.is_empty());
        of_task.or(chosen).or_else(|| self.desk.own_target())
    }

    /// The target of the function or the lists that are open, or else [`Self::target`].
    pub fn browsed_or_tell(&mut self) -> Option<String> {
        let is_browsing = self.pages.iter().any(|page| matches!(page, Page::Function(_) | Page::Finder(_)));
        let browsed = self.desk.explored().map(|explored| explored.target);
        let target = if is_browsing { browsed.or_else(|| self.target()) } else { self.target().or(browsed) };
        if target.is_none() {
            self.tell("There is no target yet. /open TARGET chooses one.");
        }
        target
    }

    /// With no name, it goes back to the function that was open last.
    pub fn open_target(&mut self, name: &str) {
        if !name.is_empty() {
            return self.inspect(name, |app, target| app.open_lists(&target, 0, ""));
        }
        let Some(target) = self.browsed_or_tell() else { return };
        let last = self.desk.explored().filter(|last| last.target == target).and_then(|last| last.function);
        self.open_lists(&target, 0, "");
        if let Some(function) = last {
            self.perform(follow(&target, Place::start_of(&function)));
        }
    }

    fn open_lists(&mut self, target: &str, tab: usize, query: &str) {
        if self.desk.explored().is_none_or(|last| last.target != target) {
            self.desk.explore(target, None);
        }
        self.open(lists(target, tab, query));
    }

    pub fn choose_target(&mut self, name: &str) {
        self.go_home();
        self.inspect(name, |_, _| {});
    }

    /// Makes `name` the next task's target at once, and takes that back if it cannot be read.
    pub fn inspect(&mut self, name: &str, then: impl FnOnce(&mut App, String) + Send + 'static) {
        let target = self.desk.locate(name);
        let asked = self.desk.locate(name);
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
        if let Some(target) = self.browsed_or_tell() {
            self.open_lists(&target, tab, query);
        }
    }

    pub fn decompile(&mut self, function: &str) {
        if let Some(target) = self.browsed_or_tell() {
            self.perform(follow(&target, Place::start_of(function)));
        }
    }
}

fn lists(target: &str, tab: usize, query: &str) -> Finder {
    let of_functions = target.to_owned();
    let of_strings = target.to_owned();
    let functions: Search = Arc::new(move |desk, query, cursor| {
        Ok(desk.functions(&of_functions, query, cursor)?.map(|row| function(&of_functions, row)))
    });
    let strings: Search = Arc::new(move |desk, query, cursor| {
        Ok(desk.strings(&of_strings, query, cursor)?.map(|row| string(&of_strings, row)))
    });
    Finder::new(
        vec![(format!("Functions of {:.40}", file_name(target)), functions), ("Strings".into(), strings)],
        tab,
        query,
    )
}

fn address(address: &Option<String>) -> Option<Piece> {
    address.as_ref().map(|address| faint(format!("{address:>11}  ")))
}

fn function(target: &str, row: FunctionRow) -> Found {
    let size = row.size.map(|size| faint(format!("{size:>6} B  ")));
    // A signature needs the room more than a size does.
    let mut pieces = Vec::new();
    if row.signature.is_empty() {
        pieces.extend(address(&row.address).into_iter().chain(size));
    }
    pieces.extend([plain(row.title()), faint(format!("  {}", row.whereabouts))]);
    (pieces, follow(target, Place::start_of(&row.id)))
}

fn string(target: &str, row: StringRow) -> Found {
    let users = (!row.uses.is_empty()).then(|| faint(format!("  {}", counted(row.uses.len(), "use"))));
    let text = piece(format!("{:.300}", row.text), Ink::Quoted);
    let pieces = address(&row.address).into_iter().chain([text]).chain(users).collect();
    let target = target.to_owned();
    let open = act(move |app| {
        let mut paras: Vec<_> = lines(&row.text, Ink::Quoted).map(|line| line.code()).collect();
        paras.extend(heading("Used by"));
        paras.extend(row.uses.iter().map(|used| reference(&target, used)));
        paras.extend(row.uses.is_empty().then(|| para([faint("No function is known to use it.")]).indented(2)));
        let title = row.address.as_ref().map_or("String".into(), |address| format!("String at {address}"));
        app.open(Sheet::new(title, paras));
    });
    (pieces, open)
}
