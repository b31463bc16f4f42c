//! The prompt: a text area of several lines, with the history of what was sent.

use ratatui::buffer::Buffer;
use ratatui::crossterm::event::KeyEvent;
use ratatui::layout::Rect;
use ratatui::style::{Modifier, Style};
use ratatui::widgets::Widget;
use ratatui_textarea::{CursorMove, TextArea, WrapMode};

use crate::para::{faint, para, plain};
use crate::theme::Theme;

const MOST_ROWS: usize = 6;
/// The most that the prompt holds, in bytes.
pub const LIMIT: usize = 256 << 10;

pub struct Editor {
    area: TextArea<'static>,
    history: Vec<String>,
    /// Which entry of the history is shown, and the draft that it took the place of.
    recalled: Option<(usize, String)>,
}

impl Editor {
    pub fn new(history: Vec<String>) -> Editor {
        let mut area = TextArea::default();
        area.set_cursor_line_style(Style::new());
        area.set_cursor_style(Style::new().add_modifier(Modifier::REVERSED));
        area.set_wrap_mode(WrapMode::WordOrGlyph);
        Editor { area, history, recalled: None }
    }

    /// Gives a history that is still empty what was sent on earlier days.
    pub fn begin_history(&mut self, earlier: impl Iterator<Item = String>) {
        if self.history.is_empty() {
            self.history.extend(earlier);
        }
    }

    pub fn masked(mut self) -> Editor {
        self.area.set_mask_char('•');
        self
    }

    pub fn text(&self) -> String {
        self.area.lines().join("\n")
    }

    pub fn is_empty(&self) -> bool {
        self.area.is_empty()
    }

    pub fn set(&mut self, text: &str) {
        self.area.clear();
        self.insert(text);
    }

    /// Terminals send a pasted line break as a carriage return.
    pub fn insert(&mut self, text: &str) {
        self.area.insert_str(desk::text::harmless(&text.replace("\r\n", "\n").replace('\r', "\n")));
    }

    pub fn key(&mut self, key: KeyEvent) {
        self.area.input(key);
    }

    /// Empties the prompt, and returns what it held.
    pub fn take(&mut self) -> String {
        let text = self.text();
        self.set("");
        self.recalled = None;
        if !text.trim().is_empty() && self.history.last() != Some(&text) {
            self.history.push(text.clone());
        }
        text
    }

    /// Whether the text is an entry of the history, as it was.
    pub fn is_recalled(&self) -> bool {
        self.recalled.as_ref().is_some_and(|(at, _)| self.history[*at] == self.text())
    }

    /// Moves a row up or down, or from the first or last row through the history.
    pub fn step(&mut self, direction: isize) {
        let before = self.area.cursor();
        if !self.is_recalled() {
            self.area.move_cursor(if direction < 0 { CursorMove::Up } else { CursorMove::Down });
        }
        if self.area.cursor() != before {
            return;
        }
        let (at, draft) = self.recalled.take().unwrap_or_else(|| (self.history.len(), self.text()));
        let at = at.saturating_add_signed(direction);
        match self.history.get(at).cloned() {
            Some(entry) => {
                self.set(&entry);
                self.recalled = Some((at, draft));
            }
            None => self.set(&draft),
        }
    }

    pub fn height(&self, width: u16) -> u16 {
        let rows =
            |line: &String| para([plain(line.chars().take(2000).collect::<String>() + "_")]).rows(width.into()).len();
        self.area.lines().iter().take(MOST_ROWS).map(rows).sum::<usize>().clamp(1, MOST_ROWS) as u16
    }

    pub fn draw(&self, placeholder: &str, area: Rect, buffer: &mut Buffer, theme: Theme) {
        if self.is_empty() {
            para([plain(" ").with(Modifier::REVERSED), faint(placeholder)]).draw(area, buffer, theme);
        } else {
            self.area.render(area, buffer);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_history_gives_the_draft_back() {
        let mut editor = Editor::new(vec!["first".into(), "second\nof two lines".into()]);
        editor.insert("draft");
        let mut after = |direction| {
            editor.step(direction);
            editor.text()
        };
        let seen = [-1, -1, -1, 1, 1, 1].map(&mut after);
        assert_eq!(seen, ["second\nof two lines", "first", "first", "second\nof two lines", "draft", "draft"]);
    }

    #[test]
    fn a_paste_keeps_its_lines_and_loses_its_power() {
        let mut editor = Editor::new(Vec::new());
        editor.insert("one\r\ntwo\rthree\x1b[2J");
        assert_eq!(editor.text().lines().count(), 3);
        assert!(!editor.text().contains('\x1b'));
    }
}
