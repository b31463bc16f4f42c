//! One frame while it is drawn: its cells, and where its links are.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use crate::action::Action;
use crate::pager::{Pager, Source};
use crate::para::{Para, Piece, Row, para, piece};
use crate::theme::{Ink, Theme};

pub struct Canvas<'a> {
    pub buffer: &'a mut Buffer,
    pub theme: Theme,
    pub links: Vec<(Rect, Action)>,
}

impl Canvas<'_> {
    pub fn line(&mut self, area: Rect, para: Para) {
        self.links.extend(para.draw(area, self.buffer, self.theme));
    }

    /// `right` is drawn whole, and `left` gets the room that remains.
    pub fn ends(&mut self, mut area: Rect, left: Vec<Piece>, right: Vec<Piece>) {
        let width = right.iter().map(Piece::width).sum::<usize>() as u16;
        self.line(right_of(&mut area, width), para(right));
        right_of(&mut area, 1);
        self.line(area, para(left));
    }

    pub fn rows(&mut self, area: Rect, rows: &[Row]) {
        for (row, area) in rows.iter().zip(area.rows()) {
            self.links.extend(row.draw(area, self.buffer, self.theme, None));
        }
    }

    pub fn pager(&mut self, area: Rect, pager: &mut Pager, source: &dyn Source) {
        self.links.extend(pager.draw(source, area, self.buffer, self.theme));
    }

    /// A line across `area`, which begins with `label`.
    pub fn rule(&mut self, area: Rect, mut label: Vec<Piece>) {
        if !label.is_empty() {
            label.insert(0, piece("─ ", Ink::Rule));
            label.push(piece(" ", Ink::Rule));
        }
        let rest = usize::from(area.width).saturating_sub(label.iter().map(Piece::width).sum());
        label.push(piece("─".repeat(rest), Ink::Rule));
        self.line(area, para(label));
    }

    pub fn divider(&mut self, area: Rect) {
        for row in area.rows() {
            self.line(row, para([piece("│", Ink::Rule)]));
        }
    }
}

/// Cuts up to `height` rows off the top of `area`.
pub fn top_of(area: &mut Rect, height: u16) -> Rect {
    let cut = Rect { height: height.min(area.height), ..*area };
    (area.y, area.height) = (cut.bottom(), area.height - cut.height);
    cut
}

pub fn bottom_of(area: &mut Rect, height: u16) -> Rect {
    let height = height.min(area.height);
    area.height -= height;
    Rect { y: area.bottom(), height, ..*area }
}

pub fn left_of(area: &mut Rect, width: u16) -> Rect {
    let cut = Rect { width: width.min(area.width), ..*area };
    (area.x, area.width) = (cut.right(), area.width - cut.width);
    cut
}

pub fn right_of(area: &mut Rect, width: u16) -> Rect {
    let width = width.min(area.width);
    area.width -= width;
    Rect { x: area.right(), width, ..*area }
}
