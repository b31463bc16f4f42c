//! One function: its pseudocode beside its instructions, each side pointing at the other.

use desk::text::counted;
use desk::{Callee, FunctionView, Link, Place, Stand, Subject, callee_named};
use ratatui::crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::Rect;

use crate::action::{Action, act};
use crate::app::{App, Page};
use crate::canvas::{Canvas, bottom_of, left_of};
use crate::pager::{Motion, Pager, Source};
use crate::para::{Para, faint, heading, link, para, piece, plain};
use crate::rich::{limitations, span, spans, stand};
use crate::sheet::Sheet;
use crate::theme::{Ground, Ink};
use crate::workbench::work_on;

const SOURCE: usize = 0;
const INSTRUCTIONS: usize = 1;

pub struct FunctionPage {
    shown: Shown,
    pagers: [Pager; 2],
    /// Whether only the side with the cursor is drawn.
    is_zoomed: bool,
    /// Whether the pagers have yet to catch up with the cursor.
    has_moved: bool,
}

struct Shown {
    target: String,
    view: FunctionView,
    /// It comes after the rest, since every check is read for it.
    stand: Option<Stand>,
    side: usize,
    cursors: [usize; 2],
}

struct Side<'a>(&'a Shown, usize);

impl From<FunctionPage> for Page {
    fn from(page: FunctionPage) -> Page {
        Page::Function(Box::new(page))
    }
}

/// Opens a function of `target`, with the cursor on the place.
pub fn follow(target: &str, place: Place) -> Action {
    let target = target.to_owned();
    act(move |app| {
        let target = target.clone();
        let place = place.clone();
        app.moves += 1;
        let moves = app.moves;
        let make = move |desk: &desk::Desk| {
            let view = desk.function(&target, &place.function)?;
            desk.explore(&target, Some(&view.function.id));
            let cursors = [view.line_of(&place), view.instruction_of(&place)].map(Option::unwrap_or_default);
            let shown = Shown { view, stand: None, target, side: SOURCE, cursors };
            Ok(FunctionPage { shown, pagers: Default::default(), is_zoomed: false, has_moved: true })
        };
        app.run("Decompiling", make, move |app, page| {
            if app.moves == moves {
                app.open(page);
                app.read_stand(app.pages.len() - 1);
            }
        });
    })
}

/// One row of a list of references.
pub fn reference(target: &str, to: &Link) -> Para {
    let name = match &to.place {
        Some(place) => link(&to.label, follow(target, place.clone())),
        None => plain(&to.label),
    };
    para([name, faint(format!("  {}", to.remark))]).indented(2)
}

impl Shown {
    fn belongs(&self, instruction: usize, line: usize) -> bool {
        let both = self.view.instructions.get(instruction).zip(self.view.addresses.get(line));
        both.is_some_and(|(instruction, addresses)| addresses.contains(&instruction.address))
    }

    /// Whether the item on the other side goes with the one at the cursor.
    fn matches(&self, item: usize) -> bool {
        match self.side {
            SOURCE => self.belongs(item, self.cursors[SOURCE]),
            _ => self.belongs(self.cursors[INSTRUCTIONS], item),
        }
    }

    /// The functions that the row at the cursor calls.
    fn called(&self) -> Vec<&Callee> {
        match self.side {
            SOURCE => self.view.called_on(self.cursors[SOURCE]),
            _ => self.view.called_by(self.cursors[INSTRUCTIONS]),
        }
    }

    fn subject(&self) -> Subject {
        Subject::Function { target: self.target.clone(), function: self.view.function.id.clone() }
    }
}

impl Source for Side<'_> {
    fn count(&self) -> usize {
        [self.0.view.source.len(), self.0.view.instructions.len()][self.1]
    }

    fn item(&self, index: usize) -> Vec<Para> {
        let Side(shown, side) = *self;
        let (mark, ground) = match side == shown.side {
            true if index == shown.cursors[side] => ("▸", Ground::Raised),
            false if shown.matches(index) => ("•", Ground::Raised),
            _ => (" ", Ground::None),
        };
        let row = if side == SOURCE {
            let called = shown.view.called_on(index);
            let linked = shown.view.source[index].iter().map(|part| match callee_named(&called, &part.text) {
                Some(callee) => span(part).to(follow(&shown.target, callee.clone())),
                None => span(part),
            });
            let digits = self.count().to_string().len();
            para(linked).code().marked(faint(format!("{:>digits$} ", index + 1)))
        } else {
            let row = &shown.view.instructions[index];
            let comment = row.comment.as_ref().map(|comment| faint(format!("  ; {comment}")));
            let address = faint(format!("{} ", row.address.trim_start_matches("0x")));
            para(spans(&row.text).chain(comment)).marked(address)
        };
        vec![row.marked(piece(mark, Ink::Accent)).on(ground)]
    }
}

impl FunctionPage {
    pub fn go(&mut self, motion: Motion) {
        let side = self.shown.side;
        let shown = &mut self.shown;
        let rows = match motion {
            Motion::Link(_) => {
                shown.side = if shown.view.instructions.is_empty() { SOURCE } else { 1 - side };
                self.has_moved = true;
                return;
            }
            Motion::Scroll(rows) | Motion::Row(rows) => rows,
            Motion::Page(pages) => pages * (self.pagers[side].area().height as isize * 2 / 3).max(1),
            Motion::Start => isize::MIN,
            Motion::End => isize::MAX,
        };
        let last = Side(shown, side).count().saturating_sub(1);
        shown.cursors[side] = shown.cursors[side].saturating_add_signed(rows).min(last);
        if let Some(first) = (0..Side(shown, 1 - side).count()).find(|item| shown.matches(*item)) {
            shown.cursors[1 - side] = first;
        }
        self.has_moved = true;
    }

    pub fn hints(&self) -> Vec<(&'static str, &'static str)> {
        let mut hints = vec![("Enter", "follow"), ("x", "uses"), ("w", "rebuild")];
        if self.shown.view.can_be_renamed {
            hints.push(("r", "rename"));
        }
        hints.extend([("Tab", "side"), ("z", "zoom")]);
        hints
    }

    pub fn key(&mut self, key: KeyEvent) -> Option<Action> {
        let Shown { target, view, .. } = &self.shown;
        match key.code {
            KeyCode::Enter => match &self.shown.called()[..] {
                [] => return Some(act(|app| app.tell("This line calls nothing. x lists all references."))),
                [only] => return Some(follow(target, only.link.place.clone()?)),
                several => {
                    return Some(
                        self.references(&[("Called on this line", several.iter().map(|it| &it.link).collect())]),
                    );
                }
            },
            KeyCode::Char('x') => {
                let callees = view.callees.iter().map(|callee| &callee.link).collect();
                return Some(self.references(&[("Used by", view.callers.iter().collect()), ("Calls", callees)]));
            }
            KeyCode::Char('w') => return Some(work_on(self.shown.subject())),
            KeyCode::Char('r') if view.can_be_renamed => {
                let target = target.clone();
                let function = view.function.clone();
                return Some(act(move |app| app.rename(&target, &function.id, "")));
            }
            KeyCode::Char('z') => (self.is_zoomed, self.has_moved) = (!self.is_zoomed, true),
            _ => self.go(crate::keys::motion(key)?),
        }
        None
    }

    fn references(&self, groups: &[(&str, Vec<&Link>)]) -> Action {
        let Shown { target, view, .. } = &self.shown;
        let mut paras = Vec::new();
        for (name, links) in groups {
            paras.extend(heading(name));
            paras.extend(links.iter().map(|to| reference(target, to)));
            paras.extend(links.is_empty().then(|| para([faint("None is known.")]).indented(2)));
        }
        paras.extend(limitations(&view.limitations));
        let title = format!("References of {}", view.function.title());
        act(move |app| app.open(Sheet::new(&title, paras[1..].to_vec())))
    }

    pub fn draw(&mut self, rule: Rect, mut area: Rect, canvas: &mut Canvas) {
        let view = &self.shown.view;
        let address = view.function.address.as_ref().map(|address| format!("  {address}")).unwrap_or_default();
        let facts =
            format!("{address}  {}, {}", counted(view.callers.len(), "use"), counted(view.callees.len(), "callee"));
        let mut title = vec![plain(&view.function.own_name).bold(), plain("  ")];
        title.extend(self.shown.stand.iter().flat_map(stand));
        title.push(faint(format!("{facts}  {} {}", view.function.signature, view.function.whereabouts).trim_end()));
        canvas.rule(rule, title);
        if let Some(first) = view.limitations.first() {
            let more = faint(format!("x shows {}", counted(view.limitations.len(), "limitation")));
            canvas.ends(bottom_of(&mut area, 1), vec![piece("! ", Ink::Warning), faint(first)], vec![more]);
        }
        let mut panes = vec![(self.shown.side, area)];
        if !self.is_zoomed && !view.instructions.is_empty() {
            let width = area.width * 11 / 20;
            let left = left_of(&mut area, width);
            canvas.divider(left_of(&mut area, 1));
            panes = vec![(SOURCE, left), (INSTRUCTIONS, area)];
        }
        for (side, area) in panes {
            let pager = &mut self.pagers[side];
            let source = Side(&self.shown, side);
            if self.has_moved {
                pager.forget_from(0);
                pager.reveal(&source, area, self.shown.cursors[side]);
            }
            canvas.pager(area, pager, &source);
        }
        self.has_moved = false;
    }
}

impl App {
    /// A name that is refused comes back to be corrected.
    fn rename(&mut self, target: &str, id: &str, typed: &str) {
        let place = (target.to_owned(), id.to_owned());
        self.ask("New name (empty for the original one)", typed, move |app, name| {
            let (target, id) = place.clone();
            let place = place.clone();
            let typed = name.clone();
            app.attempt(
                "Renaming",
                move |desk| desk.rename(&target, &id, &name),
                move |app, result| match result {
                    Ok(()) => app.reload_browser(),
                    Err(report) => {
                        app.fail(&report);
                        app.rename(&place.0, &place.1, &typed);
                    }
                },
            );
        });
    }

    /// Reads where the function on that page stands. If the checks cannot be read, the workbench says why.
    fn read_stand(&mut self, place: usize) {
        let Some(Page::Function(page)) = self.pages.get(place) else { return };
        let subject = page.shown.subject();
        let asked = page.shown.subject();
        self.attempt(
            "",
            move |desk| desk.stand(&asked),
            move |app, stand| {
                if let Some(Page::Function(page)) = app.pages.get_mut(place)
                    && page.shown.subject() == subject
                {
                    page.shown.stand = stand.ok();
                }
            },
        );
    }

    /// A new name or state shows in every list and function that is open.
    pub fn reload_browser(&mut self) {
        let mut functions = Vec::new();
        for (place, page) in self.pages.iter_mut().enumerate() {
            match page {
                Page::Finder(finder) => finder.search_again(),
                Page::Function(page) => {
                    functions.push((place, page.shown.target.clone(), page.shown.view.function.id.clone()))
                }
                _ => {}
            }
        }
        for (place, target, id) in functions {
            self.read_stand(place);
            let reload = move |desk: &desk::Desk| desk.function(&target, &id);
            self.run("Decompiling", reload, move |app, view| {
                if let Some(Page::Function(page)) = app.pages.get_mut(place)
                    && page.shown.view.function.id == view.function.id
                {
                    page.shown.view = view;
                    page.go(Motion::Row(0));
                }
            });
        }
    }
}
