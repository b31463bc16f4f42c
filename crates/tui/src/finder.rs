//! A list that narrows as the user types, and is fetched a page at a time.

use std::sync::Arc;

use desk::text::grouped;
use desk::{Desk, Listing};
use miette::Result;
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::layout::Rect;
use ratatui::style::Modifier;

use crate::action::{Action, act};
use crate::app::{App, Page};
use crate::canvas::{Canvas, top_of};
use crate::pager::Motion;
use crate::para::{Piece, faint, link, para, piece, plain};
use crate::rich::limitations;
use crate::sheet::Sheet;
use crate::theme::{Ground, Ink};

const LONGEST_QUERY: usize = 200;
/// The next page is fetched when the selection is this near the end.
const AHEAD: usize = 80;

pub type Found = (Vec<Piece>, Action);
/// Given the query and a cursor.
pub type Search = Arc<dyn Fn(&Desk, &str, Option<&str>) -> Result<Listing<Found>> + Send + Sync>;

pub struct Finder {
    tabs: Vec<(String, Search)>,
    tab: usize,
    query: String,
    found: Listing<Found>,
    /// The tab and the query that `found` is for.
    answered: Option<(usize, String)>,
    /// Lives while a search is under way, and tells its answer which finder it is for.
    asking: Arc<()>,
    /// Enter came before the rows did.
    opens_first: bool,
    selected: usize,
    top: usize,
    height: usize,
    /// Its lists are a reading of the project's progress, which a later one replaces.
    is_of_progress: bool,
}

impl From<Finder> for Page {
    fn from(finder: Finder) -> Page {
        Page::Finder(finder)
    }
}

impl Finder {
    pub fn new(tabs: Vec<(String, Search)>, tab: usize, query: &str) -> Finder {
        let found = Listing::whole(Vec::new());
        let (answered, asking, opens_first, selected, top, height) = Default::default();
        let query = query.to_owned();
        Finder { tabs, tab, query, found, answered, asking, opens_first, selected, top, height, is_of_progress: false }
    }

    pub fn of_progress(self) -> Finder {
        Finder { is_of_progress: true, ..self }
    }

    pub fn follow_progress(&mut self, tabs: &[(String, Search)]) {
        if self.is_of_progress {
            self.tabs = tabs.to_vec();
            self.search_again();
        }
    }

    pub fn search_again(&mut self) {
        self.answered = None;
    }

    fn is_current(&self) -> bool {
        self.answered.as_ref().is_some_and(|(tab, query)| *tab == self.tab && *query == self.query)
    }

    pub fn hints(&self) -> Vec<(&'static str, &'static str)> {
        let tab = (self.tabs.len() > 1).then_some(("Tab", "other list"));
        [("↑↓", "move"), ("Enter", "choose")].into_iter().chain(tab).chain([("Esc", "back"), ("F1", "help")]).collect()
    }

    pub fn type_in(&mut self, text: &str) {
        let room = LONGEST_QUERY.saturating_sub(self.query.chars().count());
        self.query.extend(text.chars().filter(|character| !character.is_control()).take(room));
        self.opens_first = false;
    }

    pub fn go(&mut self, motion: Motion) {
        let rows = match motion {
            Motion::Scroll(rows) | Motion::Row(rows) | Motion::Link(rows) => rows,
            Motion::Page(pages) => pages * self.height as isize,
            Motion::Start => isize::MIN,
            Motion::End => isize::MAX,
        };
        self.selected = self.selected.saturating_add_signed(rows).min(self.found.rows.len().saturating_sub(1));
    }

    pub fn key(&mut self, key: KeyEvent) -> Option<Action> {
        match key.code {
            KeyCode::Enter if self.is_current() => return Some(self.found.rows.get(self.selected)?.1.clone()),
            KeyCode::Enter => self.opens_first = true,
            KeyCode::Tab | KeyCode::BackTab => self.tab = (self.tab + 1) % self.tabs.len(),
            KeyCode::Backspace => drop(self.query.pop()),
            KeyCode::Char('u' | 'w') if key.modifiers == KeyModifiers::CONTROL => self.query.clear(),
            KeyCode::Char(_) if key.modifiers.contains(KeyModifiers::CONTROL) => {}
            KeyCode::Char('?') if self.query.is_empty() => return Some(act(App::show_help)),
            KeyCode::Char(character) => self.type_in(&character.to_string()),
            _ => self.go(crate::keys::motion(key)?),
        }
        None
    }

    pub fn draw(&mut self, rule: Rect, mut area: Rect, canvas: &mut Canvas) {
        let tabs = self.tabs.iter().enumerate().flat_map(|(index, (name, _))| {
            let choose = act(move |app| {
                if let Some(Page::Finder(finder)) = app.pages.last_mut() {
                    finder.tab = index;
                }
            });
            let name = match index == self.tab {
                true if self.tabs.len() > 1 => plain(name).bold().with(Modifier::UNDERLINED),
                true => plain(name).bold(),
                false => faint(name).to(choose),
            };
            [piece(" ─ ", Ink::Rule), name]
        });
        canvas.rule(rule, tabs.skip(1).collect());
        let mut query = vec![piece("› ", Ink::Accent).bold(), plain(&self.query), plain(" ").with(Modifier::REVERSED)];
        query.extend(self.query.is_empty().then(|| faint("Type to search")));
        let count = match self.found.total {
            _ if !self.is_current() => "searching".into(),
            0 => "none found".into(),
            total => format!("{} of {}", grouped(self.selected as u64 + 1), grouped(total as u64)),
        };
        canvas.ends(top_of(&mut area, 1), query, vec![faint(count)]);
        let gap = top_of(&mut area, 1);
        if let Some(first) = self.found.limitations.first() {
            let all = limitations(&self.found.limitations);
            let more =
                link("See all", act(move |app| app.open(Sheet::new("What this list may lack", all[1..].to_vec()))));
            canvas.ends(gap, vec![piece(format!("! {first}"), Ink::Warning)], vec![more]);
        }
        self.height = usize::from(area.height).max(1);
        self.top = self.top.clamp((self.selected + 1).saturating_sub(self.height), self.selected);
        for ((index, (pieces, action)), row) in self.found.rows.iter().enumerate().skip(self.top).zip(area.rows()) {
            let (mark, ground) = if index == self.selected { ("▸ ", Ground::Raised) } else { ("  ", Ground::None) };
            canvas.line(row, para(pieces.clone()).marked(piece(mark, Ink::Accent)).on(ground));
            canvas.links.push((row, action.clone()));
        }
    }
}

impl App {
    /// One search runs at a time, so that fast typing asks only for the latest text.
    pub fn feed_finder(&mut self) {
        let Some(Page::Finder(finder)) = self.pages.last_mut() else { return };
        let is_current = finder.is_current();
        let cursor = finder.found.next.clone().filter(|_| is_current);
        let wants_more = cursor.is_some() && finder.selected + AHEAD >= finder.found.rows.len();
        if is_current && std::mem::take(&mut finder.opens_first) {
            let first = finder.found.rows.first().map(|(_, action)| action.clone());
            if let Some(action) = first {
                self.perform(action);
            }
            return;
        }
        if Arc::strong_count(&finder.asking) > 1 || is_current && !wants_more {
            return;
        }
        let search = finder.tabs[finder.tab].1.clone();
        let asking = finder.asking.clone();
        let query = finder.query.clone();
        let asked = (finder.tab, finder.query.clone());
        let work = move |desk: &Desk| search(desk, &query, cursor.as_deref());
        self.attempt("", work, move |app, result| {
            let mut found = result.unwrap_or_else(|report| {
                app.fail(&report);
                Listing::whole(Vec::new())
            });
            let finder = app.pages.iter_mut().find_map(|page| match page {
                Page::Finder(finder) if Arc::ptr_eq(&finder.asking, &asking) => Some(finder),
                _ => None,
            });
            let Some(finder) = finder else { return };
            if is_current {
                finder.found.rows.append(&mut found.rows);
                finder.found.next = found.next;
            } else {
                (finder.found, finder.answered, finder.selected) = (found, Some(asked), 0);
            }
        });
    }
}
