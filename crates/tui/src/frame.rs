//! The parts of the screen: the header, a page or the chat, errors, cards, the prompt and the hints.

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};

use crate::action::act;
use crate::app::{App, Page};
use crate::canvas::{Canvas, bottom_of, left_of, right_of, top_of};
use crate::overview;
use crate::para::{Piece, Row, faint, para, piece, plain};
use crate::rich::{failure, status, thousands};
use crate::theme::{Ground, Ink};

const SMALLEST: (u16, u16) = (40, 12);
/// From this many columns on, the plan stands beside the chat.
const WIDE: u16 = 110;
const SIDE: u16 = 38;
const ERROR_ROWS: usize = 5;
const SUGGESTION_ROWS: usize = 7;

impl App {
    pub fn draw(&mut self, buffer: &mut Buffer) {
        let whole = buffer.area;
        let mut canvas = Canvas { buffer, theme: self.theme, links: Vec::new() };
        if whole.width < SMALLEST.0 || whole.height < SMALLEST.1 {
            let words = format!("reprove needs {} columns and {} rows.", SMALLEST.0, SMALLEST.1);
            canvas.rows(whole, &para([plain(words)]).rows(whole.width.into()));
        } else {
            let mut area = whole.inner(Margin::new(1, 0));
            self.draw_header(top_of(&mut area, 1), &mut canvas);
            self.draw_hints(bottom_of(&mut area, 1), &mut canvas);
            self.draw_prompt(&mut area, &mut canvas);
            if let Some(bar) = self.card_bar() {
                let row = bottom_of(&mut area, 1);
                canvas.buffer.set_style(row, self.theme.ground(Ground::Warning));
                // Only this end is a link: the card's buttons come to stand at the other, where a double click would fall.
                canvas.ends(row, bar, vec![piece("Ctrl-O opens", Ink::Warning).bold().to(act(App::open_card))]);
            }
            self.draw_job(&mut area, &mut canvas);
            self.draw_error(&mut area, &mut canvas);
            self.draw_body(area, &mut canvas);
        }
        self.links = canvas.links;
    }

    fn spinner(&self) -> &'static str {
        ["◐ ", "◓ ", "◑ ", "◒ "][(self.launched.elapsed().as_millis() / 200 % 4) as usize]
    }

    fn draw_header(&self, area: Rect, canvas: &mut Canvas) {
        let name = piece("reprove", Ink::Accent).bold();
        let mut left = vec![name, faint("  "), faint(self.desk.project().name)];
        let mut right = Vec::new();
        if let Some(task) = &self.task {
            let view = &task.view;
            let usage = task.view.usage();
            left.extend([faint(" › "), plain(&view.target)]);
            let tokens = format!("  {} tokens  ", thousands(usage.tokens_in + usage.tokens_out));
            right.extend([plain(format!("{} ", view.id)).bold(), status(&view.status)]);
            right.push(faint(if area.width >= 70 { &tokens } else { "  " }));
            right.push(faint(overview::cost(&usage)).to(act(App::show_plan)));
        } else if let Some(target) = self.target() {
            left.extend([faint(" › "), plain(desk::text::file_name(&target))]);
        }
        canvas.ends(area, left, right);
    }

    fn draw_hints(&self, area: Rect, canvas: &mut Canvas) {
        let left = match &self.note {
            Some(note) => vec![piece(note, Ink::Warning)],
            None => self.hints().iter().flat_map(|(key, what)| [plain(key), faint(format!(" {what}  "))]).collect(),
        };
        match self.jobs.doing().filter(|_| self.note.is_none()) {
            Some(doing) => canvas.ends(area, left, vec![piece(self.spinner(), Ink::Accent), faint(doing)]),
            None => canvas.line(area, para(left)),
        }
    }

    fn hints(&self) -> Vec<(&'static str, &'static str)> {
        let mut hints = match (self.pages.last(), &self.task) {
            _ if self.ask.is_some() => return vec![("Enter", "accept"), ("Esc", "cancel")],
            _ if !self.suggestions().is_empty() => {
                return vec![("↑↓", "choose"), ("Tab", "complete"), ("Enter", "run")];
            }
            _ if self.aside.is_some() => return vec![("Enter", "run"), ("Esc", "cancel")],
            (Some(Page::Finder(finder)), _) => return finder.hints(),
            (Some(Page::Work(page)), _) => return page.hints(),
            (Some(Page::Sheet(sheet)), _) => sheet.hints(),
            (Some(Page::Function(function)), _) => function.hints(),
            (Some(Page::Activity(_)), _) => vec![("↑↓", "move"), ("Enter", "open")],
            (None, Some(task)) if task.chat.pager.is_behind() => vec![("Esc", "back to the end"), ("Tab", "links")],
            (None, Some(task)) if task.view.running => vec![("Ctrl-C", "stop"), ("Tab", "links"), ("/", "commands")],
            (None, Some(task)) if task.view.offers_resume() => {
                vec![("/resume", "goes on"), ("Tab", "links"), ("/", "commands")]
            }
            (None, Some(_)) => vec![("/new", "task"), ("Tab", "links"), ("/", "commands")],
            (None, None) => vec![("Tab", "links"), ("/", "commands")],
        };
        hints.extend((!self.pages.is_empty()).then_some(("Esc", "back")));
        hints.push(("?", "help"));
        hints
    }

    fn draw_prompt(&self, area: &mut Rect, canvas: &mut Canvas) {
        let (editor, placeholder, label) = match (&self.ask, &self.task) {
            (Some(ask), _) => (&ask.editor, "", vec![plain(&ask.question).bold()]),
            _ if !self.has_prompt() => return canvas.rule(bottom_of(area, 1), Vec::new()),
            (_, None) => (&self.editor, "Say what to explain or rebuild", Vec::new()),
            (_, Some(task)) => {
                let placeholder = match &task.view {
                    view if !view.takes_messages() => "A clean-room task takes no messages",
                    view if view.status == "waiting" => "A message here does not answer the card",
                    view if view.running => "A message waits for the turn in progress",
                    _ => "Say more, and the task goes on",
                };
                let is_beside = area.width + 2 >= WIDE;
                (&self.editor, placeholder, if is_beside { Vec::new() } else { overview::step(&task.view) })
            }
        };
        let mut field = bottom_of(area, editor.height(area.width - 2).min(area.height / 3));
        canvas.line(left_of(&mut field, 2), para([piece("›", Ink::Accent).bold()]));
        editor.draw(placeholder, field, canvas.buffer, self.theme);
        canvas.rule(bottom_of(area, 1), label);

        let suggestions = self.suggestions();
        let rows = bottom_of(area, suggestions.len().min(SUGGESTION_ROWS).min(usize::from(area.height / 2)) as u16);
        let first = (self.suggested + 1).saturating_sub(rows.height.into());
        for ((index, suggestion), row) in suggestions.iter().enumerate().skip(first).zip(rows.rows()) {
            let label = plain(format!("{:22}", suggestion.label));
            let label = if index == self.suggested { label.chosen() } else { label };
            let pieces = [plain("  "), label, faint("  "), faint(&suggestion.about)];
            canvas.line(row, para(pieces).on(Ground::Raised));
        }
    }

    fn draw_error(&self, area: &mut Rect, canvas: &mut Canvas) {
        let Some(error) = self.unread_errors().next() else { return };
        let paras = failure(&error.failure).take(ERROR_ROWS + 1);
        let bar = || piece("┃ ", Ink::Bad);
        let rows: Vec<Row> = paras.flat_map(|para| para.barred(bar()).rows(area.width.into())).collect();
        let height = rows.len().min(ERROR_ROWS).min(usize::from(area.height / 2));
        canvas.rows(bottom_of(area, height as u16), &rows);
        let unread = self.unread_errors().count();
        let title = if unread > 1 { format!("Error 1 of {unread}") } else { "Error".into() };
        let mut title = vec![bar(), piece(title, Ink::Bad).bold()];
        title.extend((rows.len() > height).then(|| faint("  /errors shows it whole")));
        let dismiss = piece("Ctrl-X dismisses", Ink::Bad).to(act(App::dismiss_error));
        canvas.ends(bottom_of(area, 1), title, vec![dismiss]);
    }

    pub fn dismiss_error(&mut self) {
        if let Some(error) = self.errors.iter_mut().find(|error| !error.is_read) {
            error.is_read = true;
        }
    }

    fn draw_body(&mut self, mut area: Rect, canvas: &mut Canvas) {
        let title = |text: &str| -> Vec<Piece> { vec![plain(text).bold()] };
        let rule = top_of(&mut area, 1);
        match (self.pages.last_mut(), &mut self.task) {
            (Some(Page::Sheet(sheet)), _) => {
                canvas.rule(rule, title(&sheet.title));
                sheet.draw(area, canvas);
            }
            (Some(Page::Finder(finder)), _) => finder.draw(rule, area, canvas),
            (Some(Page::Function(function)), _) => function.draw(rule, area, canvas),
            (Some(Page::Work(page)), _) => page.draw(rule, area, canvas),
            (Some(Page::Activity(log)), Some(task)) => {
                canvas.rule(rule, title(&format!("All that {} did", log.agent.as_deref().unwrap_or_default())));
                let (pager, entries) = log.with(&task.view);
                canvas.pager(area, pager, &entries);
            }
            (_, Some(task)) => {
                canvas.rule(rule, Vec::new());
                if area.width + 2 >= WIDE {
                    let mut side = right_of(&mut area, SIDE);
                    canvas.divider(left_of(&mut side, 2));
                    let rows: Vec<Row> = task.side.iter().flat_map(|para| para.rows(side.width.into())).collect();
                    canvas.rows(side, &rows);
                }
                let (pager, entries) = task.chat.with(&task.view);
                canvas.pager(area, pager, &entries);
            }
            (_, None) => {
                canvas.rule(rule, Vec::new());
                let paras = self.home_paras();
                self.home.forget_from(0);
                canvas.pager(area, &mut self.home, &paras);
            }
        }
    }
}
