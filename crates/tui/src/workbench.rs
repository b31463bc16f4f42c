//! The work on one function or check: its source beside the original, and its verdict below them.

use desk::{Excerpt, Handed, Subject, Workbench};
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::layout::Rect;
use ratatui::style::{Modifier, Style};
use ratatui::widgets::Widget;
use ratatui_textarea::{TextArea, WrapMode};

use crate::action::{Action, act};
use crate::app::{App, Page};
use crate::canvas::{Canvas, left_of, top_of};
use crate::function::follow;
use crate::pager::{Motion, Pager};
use crate::para::{Para, Piece, blank, faint, heading, lines, link, para, piece, plain};
use crate::rich::{failure, stand};
use crate::theme::Ink;
use crate::verdict;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Pane {
    Original,
    Source,
    Verdict,
}

/// The check, and the part of its rebuild.
pub type EditKey = (String, String);

/// Source that has been changed and not saved. It outlasts its page.
#[derive(Clone)]
pub struct Edit {
    /// Of the text that it began with.
    stamp: String,
    text: String,
}

pub struct WorkPage {
    subject: Subject,
    part: String,
    bench: Workbench,
    original: (Pager, Vec<Para>),
    verdict: (Pager, Vec<Para>),
    area: TextArea<'static>,
    /// The text that `area` began with, or last saved, and its stamp.
    saved: Option<Edit>,
    pane: Pane,
    is_editing: bool,
    is_zoomed: bool,
    /// The original's first blind spot, until it has been brought into sight.
    unseen: Option<usize>,
}

impl From<WorkPage> for Page {
    fn from(page: WorkPage) -> Page {
        Page::Work(Box::new(page))
    }
}

/// Opens the workbench.
pub fn work_on(subject: Subject) -> Action {
    act(move |app| app.open_work(subject.clone(), String::new()))
}

fn text_area(text: &str) -> TextArea<'static> {
    let mut area = TextArea::from(text.strip_suffix('\n').unwrap_or(text).split('\n'));
    area.set_cursor_line_style(Style::new());
    area.set_wrap_mode(WrapMode::Glyph);
    area
}

impl WorkPage {
    fn new(subject: Subject, part: String, bench: Workbench) -> WorkPage {
        let mut page = WorkPage {
            subject,
            part,
            bench,
            original: Default::default(),
            verdict: Default::default(),
            area: TextArea::default(),
            saved: None,
            pane: Pane::Verdict,
            is_editing: false,
            is_zoomed: false,
            unseen: None,
        };
        page.lay_out();
        page
    }

    fn excerpt(&self) -> Option<&Excerpt> {
        self.bench.source.as_ref()?.as_ref().ok()
    }

    fn key_of_edit(&self) -> Option<EditKey> {
        Some((self.bench.stand.check.clone()?, self.part.clone()))
    }

    fn text(&self) -> String {
        self.area.lines().join("\n") + "\n"
    }

    fn edit(&self) -> Option<Edit> {
        let saved = self.saved.as_ref()?;
        let text = self.text();
        (text.trim_end_matches('\n') != saved.text.trim_end_matches('\n')).then(|| Edit { text, ..saved.clone() })
    }

    /// Follows `bench`. An edit that is not saved stays as it is.
    fn lay_out(&mut self) {
        let fresh = self.excerpt().map(|excerpt| Edit { stamp: excerpt.stamp.clone(), text: excerpt.text.clone() });
        let stamp = |edit: &Option<Edit>| edit.as_ref().map(|edit| edit.stamp.clone());
        if self.edit().is_none() && stamp(&fresh) != stamp(&self.saved) {
            self.area = text_area(fresh.as_ref().map_or("", |fresh| &fresh.text));
            self.saved = fresh;
        }
        self.original.1 = self.bench.original.as_ref().map(verdict::marked).unwrap_or_default();
        self.original.0.forget_from(0);
        self.unseen = self.bench.original.as_ref().and_then(verdict::first_blind_spot);
        self.verdict = (Pager::default(), outcome(&self.bench));
    }

    pub fn takes_text(&self) -> bool {
        self.is_editing
    }

    pub fn hints(&self) -> Vec<(&'static str, &'static str)> {
        if self.is_editing {
            return vec![("Ctrl-S", "save and check"), ("Ctrl-U", "undo"), ("Esc", "stop editing")];
        }
        let mut hints = match (&self.saved, &self.bench.new_file) {
            (Some(_), _) if self.edit().is_some() => vec![("e", "edit"), ("Ctrl-S", "save"), ("u", "revert")],
            (Some(_), _) => vec![("e", "edit"), ("c", "check"), ("f", "file")],
            (None, Some(_)) => vec![("b", "rebuild")],
            (None, None) => Vec::new(),
        };
        hints.extend([("a", "agents"), ("Tab", "pane"), ("z", "zoom"), ("Esc", "back"), ("?", "help")]);
        hints
    }

    pub fn go(&mut self, motion: Motion) {
        let (pager, paras) = match (motion, self.pane) {
            (Motion::Link(step), pane) => {
                let panes = [Pane::Original, Pane::Source, Pane::Verdict];
                self.pane = panes[(pane as isize + step).rem_euclid(3) as usize];
                return;
            }
            (Motion::Scroll(rows) | Motion::Row(rows), Pane::Source) => return self.area.scroll((rows as i16, 0)),
            (Motion::Page(pages), Pane::Source) => return self.area.scroll((pages as i16 * 8, 0)),
            (_, Pane::Source) => return,
            (_, Pane::Original) => &mut self.original,
            (_, Pane::Verdict) => &mut self.verdict,
        };
        pager.go(paras, motion);
    }

    pub fn paste(&mut self, text: &str) {
        self.area.insert_str(desk::text::harmless(&text.replace("\r\n", "\n").replace('\r', "\n")));
    }

    pub fn key(&mut self, key: KeyEvent) -> Option<Action> {
        match key.code {
            KeyCode::Char('s') if key.modifiers == KeyModifiers::CONTROL => return Some(act(App::save_source)),
            KeyCode::Esc if self.is_editing => self.is_editing = false,
            _ if self.is_editing => drop(self.area.input(key)),
            KeyCode::Char('e') if self.saved.is_some() => {
                self.is_editing = true;
                self.pane = Pane::Source;
            }
            KeyCode::Char('u') if self.edit().is_some() => return Some(act(App::confirm_revert)),
            KeyCode::Char('z') => self.is_zoomed = !self.is_zoomed,
            KeyCode::Char('c') => {
                let check = self.bench.stand.check.clone()?;
                return Some(act(move |app| app.desk.check_again(&check)));
            }
            KeyCode::Char('f') => {
                let parts = &self.bench.parts;
                let now = parts.iter().position(|(part, _)| *part == self.part)?;
                let subject = self.subject.clone();
                let next = parts[(now + 1) % parts.len()].0.clone();
                return Some(act(move |app| app.open_work(subject.clone(), next.clone())));
            }
            KeyCode::Char(letter @ ('a' | 'b' | 'o')) => {
                let (target, function) = self.bench.function.clone()?;
                return Some(match (letter, self.bench.new_file.clone()) {
                    ('a', _) => {
                        act(move |app| app.hand_over(&target, Handed::One(function.id.clone()), &function.title()))
                    }
                    ('o', _) => follow(&target, desk::Place::start_of(&function.id)),
                    (_, Some(file)) => act(move |app| app.rebuild_function(&target, &function.id, &file)),
                    (_, None) => return None,
                });
            }
            KeyCode::Enter => return self.verdict.0.selection(&self.verdict.1),
            _ => self.go(crate::keys::motion(key)?),
        }
        None
    }

    fn label(&self, pane: Pane, text: &str) -> Piece {
        if pane == self.pane { piece(format!("▸ {text}"), Ink::Accent).bold() } else { faint(text) }
    }

    pub fn draw(&mut self, rule: Rect, mut area: Rect, canvas: &mut Canvas) {
        canvas.rule(rule, [vec![plain(&self.bench.title).bold(), plain("  ")], stand(&self.bench.stand)].concat());
        if self.is_zoomed {
            return self.draw_pane(self.pane, area, canvas);
        }
        let height = area.height * if self.is_editing { 13 } else { 10 } / 20;
        let mut top = top_of(&mut area, height);
        if self.bench.original.is_some() {
            let width = top.width * 9 / 20;
            self.draw_pane(Pane::Original, left_of(&mut top, width), canvas);
            canvas.divider(left_of(&mut top, 1));
        }
        self.draw_pane(Pane::Source, top, canvas);
        self.draw_pane(Pane::Verdict, area, canvas);
    }

    fn draw_pane(&mut self, pane: Pane, mut area: Rect, canvas: &mut Canvas) {
        let head = top_of(&mut area, 1);
        match pane {
            Pane::Original => {
                canvas.line(head, para([self.label(pane, "The original")]));
                if let Some(item) = self.unseen.take() {
                    self.original.0.reveal(&self.original.1, area, item);
                }
                canvas.pager(area, &mut self.original.0, &self.original.1);
            }
            Pane::Verdict => {
                canvas.rule(head, vec![self.label(pane, "The verdict")]);
                canvas.pager(area, &mut self.verdict.0, &self.verdict.1);
            }
            Pane::Source => self.draw_source(head, area, canvas),
        }
    }

    fn draw_source(&mut self, head: Rect, area: Rect, canvas: &mut Canvas) {
        let Some(excerpt) = self.excerpt() else {
            canvas.line(head, para([self.label(Pane::Source, "The rebuild")]));
            let paras: Vec<Para> = match (&self.bench.source, &self.bench.new_file) {
                (Some(Err(error)), _) => failure(error).collect(),
                (_, Some(_)) => {
                    vec![para([plain("There is none yet. b decompiles it to C and checks that, with no model.")])]
                }
                _ if self.bench.stand.state == "library" => vec![para([plain("There is none to make.")])],
                _ => vec![para([plain(
                    "There is none yet. Only machine code is rebuilt with no model; a hands it to the agents.",
                )])],
            };
            let rows: Vec<_> = paras.iter().flat_map(|para| para.rows(area.width.into())).collect();
            return canvas.rows(area, &rows);
        };
        let line = if self.is_editing { excerpt.first_line + self.area.cursor().0 } else { excerpt.first_line };
        let unsaved = self.edit().map(|_| piece("not saved", Ink::Warning));
        canvas.ends(head, vec![self.label(Pane::Source, &format!("{}:{line}", excerpt.file))], Vec::from_iter(unsaved));
        self.area.set_cursor_style(if self.is_editing {
            Style::new().add_modifier(Modifier::REVERSED)
        } else {
            Style::new()
        });
        self.area.render(area, canvas.buffer);
    }
}

fn outcome(bench: &Workbench) -> Vec<Para> {
    let reason = bench.stand.reason.as_deref().unwrap_or_default();
    let mut paras = Vec::new();
    if bench.stand.state == "failed" {
        paras.extend(lines(reason, Ink::Bad).map(Para::code));
        paras.push(blank());
    } else if bench.picture.is_none() {
        paras.push(para([faint(format!("There is none: {reason}."))]));
    }
    paras.extend(bench.picture.iter().flat_map(verdict::paras));
    if !bench.other_checks.is_empty() {
        paras.extend(heading("Its other checks"));
    }
    for (name, state) in &bench.other_checks {
        paras.push(para([link(name, work_on(Subject::Check(name.clone()))), faint(format!("  {state}"))]));
    }
    paras
}

impl App {
    /// It takes the place of a workbench that is open on the same subject.
    fn open_work(&mut self, subject: Subject, part: String) {
        self.moves += 1;
        let moves = self.moves;
        let make = move |desk: &desk::Desk| Ok((desk.workbench(&subject, &part)?, subject, part));
        self.run("Reading the checks", make, move |app, (bench, subject, part)| {
            if app.moves != moves {
                return;
            }
            app.pages.pop_if(|page| matches!(page, Page::Work(page) if page.subject == subject));
            let mut page = WorkPage::new(subject, part, bench);
            if let (Some(saved), Some(edit)) = (&page.saved, page.key_of_edit().and_then(|key| app.edits.get(&key))) {
                page.saved = Some(Edit { stamp: edit.stamp.clone(), text: saved.text.clone() });
                page.area = text_area(&edit.text);
            }
            app.open(page);
        });
    }

    /// After every key and paste, so that no way of leaving the page loses an edit.
    pub fn keep_edit(&mut self) {
        let Some(Page::Work(page)) = self.pages.last() else { return };
        let (Some(key), Some(_)) = (page.key_of_edit(), &page.saved) else { return };
        match page.edit() {
            Some(edit) => self.edits.insert(key, edit),
            None => self.edits.remove(&key),
        };
    }

    fn confirm_revert(&mut self) {
        self.ask("Throw your edit away? Type yes", "", |app, answer| {
            if let Some(Page::Work(page)) = app.pages.last_mut()
                && answer.trim() == "yes"
            {
                page.saved = None;
                page.lay_out();
                app.reload_work();
            }
        });
    }

    fn save_source(&mut self) {
        const SAVING: &str = "Saving";
        let Some(Page::Work(page)) = self.pages.last() else { return };
        let (Some(key), Some(saved)) = (page.key_of_edit(), &page.saved) else { return };
        if self.jobs.is_doing(SAVING) {
            return self.tell("It is still being saved.");
        }
        let was = saved.stamp.clone();
        let text = page.text();
        let save =
            move |desk: &desk::Desk| Ok((Edit { stamp: desk.save_source(&key.0, &key.1, &was, &text)?, text }, key));
        self.run(SAVING, save, |app, (saved, key)| {
            // What was typed meanwhile is an edit of what has now been saved.
            match app.edits.remove(&key) {
                Some(edit) if edit.text != saved.text => {
                    app.edits.insert(key.clone(), Edit { text: edit.text, ..saved.clone() })
                }
                _ => None,
            };
            for page in &mut app.pages {
                if let Page::Work(page) = page
                    && page.key_of_edit().as_ref() == Some(&key)
                {
                    page.saved = Some(saved.clone());
                }
            }
            app.reload_work();
        });
    }

    /// Reads every open workbench again. Only the latest reading counts.
    pub fn reload_work(&mut self) {
        self.readings += 1;
        let reading = self.readings;
        let mut open = Vec::new();
        for page in &self.pages {
            if let Page::Work(page) = page {
                open.push((page.subject.clone(), page.part.clone()));
            }
        }
        for (subject, part) in open {
            let read = move |desk: &desk::Desk| Ok((desk.workbench(&subject, &part)?, subject, part));
            self.run("Reading the checks", read, move |app, (bench, subject, part)| {
                let page = app.pages.iter_mut().rev().find_map(|page| match page {
                    Page::Work(page) if page.subject == subject && page.part == part => Some(page),
                    _ => None,
                });
                if let (Some(page), true) = (page, app.readings == reading) {
                    page.bench = bench;
                    page.lay_out();
                }
            });
        }
    }
}
