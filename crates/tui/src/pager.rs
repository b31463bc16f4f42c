//! Scrolls through any number of items, laying out only those that are seen, and selects their links.
//!
//! Its place is an item and a row in it, so what is added elsewhere never moves what is being read.

use std::collections::HashMap;
use std::sync::Arc;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use crate::action::Action;
use crate::para::{Para, Row};
use crate::theme::{Ink, Theme};

/// How many items keep their layout.
const REMEMBERED: usize = 2000;
/// How many screens Tab looks through for a link.
const SCREENS_SEARCHED: usize = 40;

pub trait Source {
    fn count(&self) -> usize;
    fn item(&self, index: usize) -> Vec<Para>;
}

impl Source for Vec<Para> {
    fn count(&self) -> usize {
        self.len()
    }

    fn item(&self, index: usize) -> Vec<Para> {
        vec![self[index].clone()]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Motion {
    Scroll(isize),
    Page(isize),
    Start,
    End,
    /// To the link on the next or previous row that has one, scrolling by a row if none is seen.
    Row(isize),
    /// To the next or previous link, wherever it is.
    Link(isize),
}

/// An item, and a row in it.
type Place = (usize, usize);

#[derive(Default)]
pub struct Pager {
    top: Place,
    /// Whether reaching the end makes it stay there as items are added.
    is_log: bool,
    follows: bool,
    /// A row, and a piece in it.
    selected: Option<(Place, usize)>,
    laid_out: HashMap<usize, Arc<[Row]>>,
    area: Rect,
}

impl Pager {
    pub fn log() -> Pager {
        Pager { is_log: true, follows: true, ..Pager::default() }
    }

    /// Says that the items from `index` on have changed.
    pub fn forget_from(&mut self, index: usize) {
        self.laid_out.retain(|item, _| *item < index);
    }

    pub fn follow_end(&mut self) {
        self.follows = self.is_log;
    }

    /// Scrolls as little as brings `item` into `area`, with a few rows around it.
    pub fn reveal(&mut self, source: &dyn Source, area: Rect, item: usize) {
        self.fit(area);
        if item < source.count() {
            let margin = usize::from(area.height / 5);
            let lowest = self.before(source, (item + 1, 0), usize::from(area.height) - margin);
            self.top = self.top.max(lowest).min(self.before(source, (item, 0), margin));
        }
    }

    fn fit(&mut self, area: Rect) {
        if area.width != self.area.width {
            self.laid_out.clear();
            self.selected = None;
        }
        self.area = area;
    }

    pub fn area(&self) -> Rect {
        self.area
    }

    /// Whether a log has been scrolled away from its end.
    pub fn is_behind(&self) -> bool {
        self.is_log && !self.follows
    }

    pub fn deselect(&mut self) {
        self.selected = None;
    }

    /// The selected link, if it is on the screen.
    pub fn selection(&mut self, source: &dyn Source) -> Option<Action> {
        let (place, piece) = self.selected.filter(|selected| self.links(source).contains(selected))?;
        self.rows(source, place.0)[place.1].pieces[piece].link.clone()
    }

    fn rows(&mut self, source: &dyn Source, item: usize) -> Arc<[Row]> {
        if self.laid_out.len() > REMEMBERED {
            self.laid_out.clear();
        }
        // The last two columns are for the scroll bar.
        let width = usize::from(self.area.width.saturating_sub(2));
        let lay_out = || source.item(item).iter().flat_map(|para| para.rows(width)).collect();
        self.laid_out.entry(item).or_insert_with(lay_out).clone()
    }

    /// Up to `count` rows, from `from` on.
    fn after(&mut self, source: &dyn Source, from: Place, count: usize) -> Vec<Place> {
        let places = (from.0..source.count()).flat_map(|item| {
            (if item == from.0 { from.1 } else { 0 }..self.rows(source, item).len()).map(move |row| (item, row))
        });
        places.take(count).collect()
    }

    /// The row that is `count` before `from`, or the first.
    fn before(&mut self, source: &dyn Source, (mut item, mut row): Place, mut count: usize) -> Place {
        while count > row && item > 0 {
            count -= row;
            item -= 1;
            row = self.rows(source, item).len();
        }
        (item, row.saturating_sub(count))
    }

    fn seen(&mut self, source: &dyn Source) -> Vec<Place> {
        let height = usize::from(self.area.height);
        if self.top.0 < source.count() {
            self.top.1 = self.top.1.min(self.rows(source, self.top.0).len().saturating_sub(1));
        }
        if self.follows || self.after(source, self.top, height).len() < height {
            self.top = self.before(source, (source.count(), 0), height);
        }
        self.after(source, self.top, height)
    }

    fn is_at_end(&mut self, source: &dyn Source) -> bool {
        let height = usize::from(self.area.height);
        self.after(source, self.top, height + 1).len() <= height
    }

    fn links(&mut self, source: &dyn Source) -> Vec<(Place, usize)> {
        let mut links = Vec::new();
        for place in self.seen(source) {
            let rows = self.rows(source, place.0);
            let linked = rows[place.1].pieces.iter().enumerate().filter(|(_, piece)| piece.link.is_some());
            links.extend(linked.map(|(index, _)| (place, index)));
        }
        links
    }

    /// Returns whether anything moved.
    fn scroll(&mut self, source: &dyn Source, rows: isize) -> bool {
        self.seen(source);
        let from = self.top;
        self.top = match rows {
            ..0 => self.before(source, from, rows.unsigned_abs()),
            _ => self.after(source, from, rows.unsigned_abs() + 1).pop().unwrap_or(from),
        };
        self.follows = false;
        self.seen(source);
        self.follows = self.is_log && self.is_at_end(source);
        self.top != from
    }

    /// Selects the nearest link on the screen in `direction`, and returns whether there was one.
    fn select(&mut self, source: &dyn Source, direction: isize, other_row: bool) -> bool {
        let mut links = self.links(source);
        if let Some(from) = self.selected {
            let is_beyond = |link: &(Place, usize)| if direction > 0 { *link > from } else { *link < from };
            links.retain(|link| is_beyond(link) && !(other_row && link.0 == from.0));
        }
        let nearest = if direction > 0 { links.first() } else { links.last() };
        let found =
            nearest.and_then(|nearest| links.iter().find(|link| *link == nearest || other_row && link.0 == nearest.0));
        self.selected = found.copied().or(self.selected);
        found.is_some()
    }

    pub fn go(&mut self, source: &dyn Source, motion: Motion) {
        let page = self.area.height.saturating_sub(2).max(1) as isize;
        if self.selection(source).is_none() {
            self.selected = None;
        }
        match motion {
            Motion::Scroll(rows) => drop(self.scroll(source, rows)),
            Motion::Page(pages) => drop(self.scroll(source, pages * page)),
            Motion::Start => (self.top, self.follows) = ((0, 0), false),
            Motion::End => (self.top, self.follows) = ((source.count(), 0), self.is_log),
            Motion::Row(direction) => {
                let may_select = direction > 0 || self.selected.is_some();
                let has_moved = may_select && self.select(source, direction, true);
                if !has_moved && self.scroll(source, direction) && may_select {
                    self.select(source, direction, true);
                }
            }
            Motion::Link(direction) => {
                // In a log, the newest link is the likeliest to be wanted.
                let direction = if self.is_log { -direction } else { direction };
                let start = (self.top, self.follows);
                for _ in 0..SCREENS_SEARCHED {
                    if self.select(source, direction, false) {
                        return;
                    }
                    if !self.scroll(source, direction * page) {
                        break;
                    }
                }
                (self.top, self.follows) = start;
            }
        }
    }

    /// Returns where the links were drawn.
    pub fn draw(&mut self, source: &dyn Source, area: Rect, buffer: &mut Buffer, theme: Theme) -> Vec<(Rect, Action)> {
        self.fit(area);
        let seen = self.seen(source);
        let mut links = Vec::new();
        for (place, row) in seen.iter().zip(area.rows()) {
            let selected = self.selected.filter(|(at, _)| at == place).map(|(_, piece)| piece);
            let row = Rect { width: row.width.saturating_sub(2), ..row };
            links.extend(self.rows(source, place.0)[place.1].draw(row, buffer, theme, selected));
        }
        let at_start = self.before(source, self.top, 1) == self.top;
        let at_end = self.is_at_end(source);
        if !(area.is_empty() || at_start && at_end) {
            let last = usize::from(area.height - 1);
            let within = self.top.1 * last / self.rows(source, self.top.0).len().max(1);
            let thumb = if at_end { last } else { (self.top.0 * last + within) / source.count() };
            buffer.set_string(area.right() - 1, area.y + thumb.min(last) as u16, "┃", theme.ink(Ink::Faint));
        }
        links
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;
    use crate::para::{link, para, plain};

    struct Numbers {
        count: usize,
        laid_out: Cell<usize>,
    }

    impl Source for Numbers {
        fn count(&self) -> usize {
            self.count
        }

        fn item(&self, index: usize) -> Vec<Para> {
            self.laid_out.set(self.laid_out.get() + 1);
            vec![para([link(format!("item {index}"), Action::Fill(index.to_string()))]), para([plain("more")])]
        }
    }

    fn first_row(pager: &mut Pager, source: &Numbers, width: u16) -> String {
        let mut buffer = Buffer::empty(Rect::new(0, 0, width, 10));
        pager.draw(source, buffer.area, &mut buffer, Theme::Plain);
        (0..width - 1).map(|x| buffer[(x, 0)].symbol()).collect::<String>().trim_end().to_owned()
    }

    #[test]
    fn a_scrolled_log_stays_put_as_it_grows_and_lays_out_only_what_is_seen() {
        let mut pager = Pager::log();
        let mut source = Numbers { count: 50_000, laid_out: Cell::new(0) };
        assert_eq!(first_row(&mut pager, &source, 40), "item 49995");
        pager.go(&source, Motion::Page(-1));
        assert_eq!(first_row(&mut pager, &source, 40), "item 49991");
        source.count += 100;
        assert_eq!(first_row(&mut pager, &source, 30), "item 49991");
        pager.go(&source, Motion::End);
        source.count += 100;
        assert_eq!(first_row(&mut pager, &source, 30), "item 50195");
        assert!(source.laid_out.get() < 40, "{}", source.laid_out.get());
    }

    #[test]
    fn the_selection_visits_every_link_in_order() {
        let mut pager = Pager::default();
        let source = Numbers { count: 30, laid_out: Cell::new(0) };
        first_row(&mut pager, &source, 40);
        for index in (0..30).chain([29]) {
            pager.go(&source, Motion::Link(1));
            assert!(matches!(pager.selection(&source), Some(Action::Fill(text)) if text == index.to_string()));
        }
    }
}
