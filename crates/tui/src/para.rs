//! Paragraphs of styled pieces, and their wrapping into rows.
//!
//! All text that is drawn passes through [`piece`], which is where it is made harmless.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Modifier;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use crate::action::Action;
use crate::theme::{Ground, Ink, Theme};

#[derive(Clone, Debug, Default)]
pub struct Piece {
    text: String,
    ink: Ink,
    modifier: Modifier,
    pub link: Option<Action>,
}

/// One line's worth of text: a line break in it is spelled out, so it cannot forge a row.
pub fn piece(text: impl AsRef<str>, ink: Ink) -> Piece {
    let text = desk::text::harmless(text.as_ref()).replace('\t', "    ").replace('\r', "\\r").replace('\n', "\\n");
    // What has no width would not be drawn at all, and so could hide in a diff.
    let shown =
        |cluster: &str| if cluster.width() == 0 { cluster.escape_unicode().to_string() } else { cluster.into() };
    let text = if text.is_ascii() { text } else { text.graphemes(true).map(shown).collect() };
    Piece { text, ink, ..Piece::default() }
}

pub fn plain(text: impl AsRef<str>) -> Piece {
    piece(text, Ink::Text)
}

pub fn faint(text: impl AsRef<str>) -> Piece {
    piece(text, Ink::Faint)
}

pub fn link(text: impl AsRef<str>, action: Action) -> Piece {
    piece(text, Ink::Accent).to(action)
}

impl Piece {
    pub fn bold(self) -> Piece {
        self.with(Modifier::BOLD)
    }

    /// As the one among several that Enter would take.
    pub fn chosen(self) -> Piece {
        self.inked(Ink::Accent).with(Modifier::REVERSED)
    }

    pub fn inked(self, ink: Ink) -> Piece {
        Piece { ink, ..self }
    }

    pub fn with(self, modifier: Modifier) -> Piece {
        Piece { modifier: self.modifier | modifier, ..self }
    }

    pub fn to(self, action: Action) -> Piece {
        Piece { link: Some(action), ..self }
    }

    pub fn width(&self) -> usize {
        self.text.graphemes(true).map(UnicodeWidthStr::width).sum()
    }

    /// Padded or cut to `width` columns.
    pub fn column(self, width: usize) -> Piece {
        let mut cut = if self.width() > width { self.cut(width) } else { self };
        cut.text += &" ".repeat(width.saturating_sub(cut.width()));
        cut
    }

    /// At most `width` columns, ending in an ellipsis.
    fn cut(&self, width: usize) -> Piece {
        let mut used = 1;
        let fits = |cluster: &&str| {
            used += cluster.width();
            used <= width
        };
        self.saying(self.text.graphemes(true).take_while(fits).chain((width > 0).then_some("…")).collect())
    }

    fn saying(&self, text: String) -> Piece {
        Piece { text, ink: self.ink, modifier: self.modifier, link: self.link.clone() }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Fit {
    #[default]
    Words,
    /// Every character is kept, spaces too.
    Code,
    OneRow,
}

#[derive(Clone, Debug, Default)]
pub struct Para {
    /// What stands before the first row, and before each later one.
    lead: Vec<Piece>,
    hang: Vec<Piece>,
    pieces: Vec<Piece>,
    fit: Fit,
    ground: Ground,
}

pub fn para(pieces: impl IntoIterator<Item = Piece>) -> Para {
    Para { pieces: pieces.into_iter().collect(), ..Para::default() }
}

pub fn blank() -> Para {
    Para::default()
}

/// A paragraph for each line of `text`.
pub fn lines(text: &str, ink: Ink) -> impl Iterator<Item = Para> {
    text.lines().map(move |line| para([piece(line, ink)]))
}

pub fn heading(text: impl AsRef<str>) -> [Para; 2] {
    [blank(), para([plain(text).bold()])]
}

impl Para {
    /// Puts `mark` before the first row, and indents the others to match.
    pub fn marked(mut self, mark: Piece) -> Para {
        self.hang.insert(0, plain(" ".repeat(mark.width())));
        self.lead.insert(0, mark);
        self
    }

    /// Puts `bar` before every row.
    pub fn barred(mut self, bar: Piece) -> Para {
        self.hang.insert(0, bar.clone());
        self.lead.insert(0, bar);
        self
    }

    pub fn indented(self, columns: usize) -> Para {
        self.barred(plain(" ".repeat(columns)))
    }

    pub fn code(self) -> Para {
        Para { fit: Fit::Code, ..self }
    }

    pub fn one_row(self) -> Para {
        Para { fit: Fit::OneRow, ..self }
    }

    pub fn on(self, ground: Ground) -> Para {
        Para { ground, ..self }
    }

    pub fn has_link(&self) -> bool {
        self.lead.iter().chain(&self.pieces).any(|piece| piece.link.is_some())
    }

    pub fn rows(&self, width: usize) -> Vec<Row> {
        let room = width.saturating_sub(self.lead.iter().map(Piece::width).sum()).max(2);
        let mut rows = vec![Row { pieces: self.lead.clone(), ground: self.ground }];
        let mut used = 0;
        for piece in &self.pieces {
            if self.fit == Fit::OneRow {
                let is_cut = used + piece.width() > room;
                rows[0].pieces.push(if is_cut { piece.cut(room - used) } else { piece.clone() });
                used += piece.width();
                if is_cut {
                    break;
                }
                continue;
            }
            let mut text = String::new();
            for word in piece.text.split_inclusive(' ') {
                let needed = word.trim_end().width();
                let mut must_break = used + needed > room && needed <= room;
                for cluster in word.graphemes(true) {
                    let overflows = used + cluster.width() > room;
                    if overflows && cluster == " " && self.fit == Fit::Words {
                        continue;
                    }
                    if std::mem::take(&mut must_break) || overflows {
                        add(&mut rows, piece.saying(std::mem::take(&mut text)));
                        rows.push(Row { pieces: self.hang.clone(), ground: self.ground });
                        used = 0;
                    }
                    text.push_str(cluster);
                    used += cluster.width();
                }
            }
            add(&mut rows, piece.saying(text));
        }
        rows
    }

    /// Draws the paragraph on one row, and returns where its links are.
    pub fn draw(self, area: Rect, buffer: &mut Buffer, theme: Theme) -> Vec<(Rect, Action)> {
        self.one_row().rows(area.width.into())[0].draw(area, buffer, theme, None)
    }
}

fn add(rows: &mut [Row], piece: Piece) {
    if let Some(row) = rows.last_mut().filter(|_| !piece.text.is_empty()) {
        row.pieces.push(piece);
    }
}

#[derive(Clone, Debug)]
pub struct Row {
    pub pieces: Vec<Piece>,
    ground: Ground,
}

impl Row {
    /// Draws the row at the top of `area`, and returns where its links are.
    pub fn draw(&self, area: Rect, buffer: &mut Buffer, theme: Theme, selected: Option<usize>) -> Vec<(Rect, Action)> {
        let area = Rect { height: area.height.min(1), ..area }.intersection(buffer.area);
        let mut x = area.x;
        let mut links = Vec::new();
        if area.is_empty() {
            return links;
        }
        buffer.set_style(area, theme.ground(self.ground));
        for (index, piece) in self.pieces.iter().enumerate() {
            let style = if selected == Some(index) { theme.selected() } else { theme.ink(piece.ink) };
            let room = usize::from(area.right() - x);
            let (end, _) = buffer.set_stringn(x, area.y, &piece.text, room, style.add_modifier(piece.modifier));
            links.extend(piece.link.clone().map(|action| (Rect::new(x, area.y, end - x, 1), action)));
            x = end;
        }
        links
    }

    #[cfg(test)]
    pub fn text(&self) -> String {
        self.pieces.iter().map(|piece| piece.text.as_str()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prose_breaks_between_words_and_hangs_under_its_mark() {
        let rows = para([plain("one two "), faint("three four")]).marked(plain("- ")).rows(11);
        assert_eq!(rows.iter().map(Row::text).collect::<Vec<_>>(), ["- one two ", "  three ", "  four"]);
    }

    #[test]
    fn any_text_fits_any_width_and_code_loses_nothing() {
        let alphabet =
            ["a", "word", " ", "  ", "漢", "e\u{301}", "👩‍🔬", "\x1b[2J", "\u{202e}", "\t", "\n", "\r\n", "\u{9b}"];
        let mut seed = 1u64;
        let mut below = |limit: usize| {
            seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (seed >> 33) as usize % limit
        };
        for _ in 0..2000 {
            let text: String = (0..below(40)).map(|_| alphabet[below(alphabet.len())]).collect();
            let whole = para([plain(&text)]);
            let width = 4 + below(30);
            for fitted in [whole.clone(), whole.clone().code(), whole.clone().one_row()] {
                for row in fitted.rows(width) {
                    assert!(row.pieces.iter().map(Piece::width).sum::<usize>() <= width, "{text:?} in {width}");
                    assert!(!row.text().contains(|c: char| c.is_control() || c == '\u{202e}'), "{text:?}");
                }
            }
            assert_eq!(whole.code().rows(width).iter().map(Row::text).collect::<String>(), plain(&text).text);
        }
    }
}
