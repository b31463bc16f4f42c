//! What a user would see at one moment, and how two such moments differ.

use std::collections::BTreeMap;

use regex::bytes::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json, json};

use super::file::Region;
use crate::program::invocation::Ran;
use crate::program::masks::Masks;

const SHOWN_ROWS: usize = 6;
const MASKED_PIXEL: u32 = 0x80_8080;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Cell {
    /// Empty for the second half of a wide character.
    pub text: String,
    /// In words, such as `bold inverse`.
    pub style: String,
}

/// Runs of one colour, row after row.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Pixels {
    pub width: usize,
    runs: Vec<(u32, u32)>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Frame {
    pub rows: Vec<Vec<Cell>>,
    /// The rows that left the top since the last frame.
    pub scrolled: Vec<Vec<Cell>>,
    pub cursor: Option<[usize; 2]>,
    pub pixels: Pixels,
    /// Whatever else shows, by name: titles, bells, how the program ended, a wait that was in vain.
    pub facts: BTreeMap<String, String>,
    /// In the last frame.
    pub left: Option<Ran>,
}

impl Pixels {
    pub(super) fn new(width: usize, all: &[u32]) -> Self {
        Self { width, runs: all.chunk_by(|a, b| a == b).map(|run| (run[0], run.len() as u32)).collect() }
    }

    /// The sandbox may be lying about its counts.
    pub(super) fn all(&self) -> Vec<u32> {
        let all = self.runs.iter().flat_map(|(colour, count)| std::iter::repeat_n(*colour, *count as usize));
        all.take(4096 * 4096).collect()
    }
}

pub(super) fn text(row: &[Cell]) -> String {
    row.iter().map(|cell| cell.text.as_str()).collect::<String>().trim_end().to_owned()
}

/// A row's text, with each styled stretch as `‹style:text›`.
fn marked(row: &[Cell]) -> String {
    let stretch =
        |cells: &[Cell]| match (cells[0].style.as_str(), cells.iter().map(|cell| &*cell.text).collect::<String>()) {
            ("", text) => text,
            (style, text) => format!("‹{style}:{text}›"),
        };
    row.chunk_by(|a, b| a.style == b.style).map(stretch).collect::<String>().trim_end().to_owned()
}

/// Puts one cell in the place of each match, so that matches of two lengths agree. Says whether there was one.
fn mask_text(row: &mut Vec<Cell>, mask: &Regex) -> bool {
    let owners: Vec<usize> = row.iter().enumerate().flat_map(|(index, cell)| vec![index; cell.text.len()]).collect();
    let all: String = row.iter().map(|cell| cell.text.as_str()).collect();
    let found: Vec<_> = mask.find_iter(all.as_bytes()).filter(|it| !it.is_empty()).map(|it| it.range()).collect();
    for range in found.iter().rev() {
        let cells = owners[range.start].min(row.len())..(owners[range.end - 1] + 1).min(row.len());
        row.splice(cells, [Cell { text: "<masked>".into(), style: String::new() }]);
    }
    !found.is_empty()
}

fn bounds(places: impl Iterator<Item = (usize, usize)>) -> Option<Region> {
    let corners = places.map(|(x, y)| [x, y, x, y]);
    let [x, y, right, bottom] =
        corners.reduce(|a, b| [a[0].min(b[0]), a[1].min(b[1]), a[2].max(b[2]), a[3].max(b[3])])?;
    Some(Region { x, y, width: right - x + 1, height: bottom - y + 1 })
}

impl Frame {
    pub(super) fn masked(mut self, regions: &[Region], masks: &Masks) -> Self {
        let hidden = |x, y| regions.iter().any(|region| region.holds(x, y));
        self.cursor = self.cursor.filter(|[x, y]| !hidden(*x, *y));
        for (y, row) in self.rows.iter_mut().enumerate() {
            for (_, cell) in row.iter_mut().enumerate().filter(|(x, _)| hidden(*x, y)) {
                *cell = Cell { text: "░".into(), style: String::new() };
            }
        }
        for (y, row) in self.rows.iter_mut().chain(&mut self.scrolled).enumerate() {
            if masks.everywhere.iter().filter(|mask| mask_text(row, mask)).count() > 0 {
                self.cursor = self.cursor.map(|[x, row]| [if row == y { 0 } else { x }, row]);
            }
            while row.pop_if(|cell| cell.text == " " && cell.style.is_empty()).is_some() {}
        }
        if let Some(title) = self.facts.get_mut("title") {
            *title = masks.cover_text(title);
        }
        if let (width @ 1.., false) = (self.pixels.width, regions.is_empty()) {
            let mask = |(at, pixel)| if hidden(at % width, at / width) { MASKED_PIXEL } else { pixel };
            self.pixels = Pixels::new(width, &self.pixels.all().into_iter().enumerate().map(mask).collect::<Vec<_>>());
        }
        Self { left: self.left.map(|left| left.masked(masks)), ..self }
    }

    fn odd_pixels(&self, other: &Self) -> Vec<(usize, usize, u32)> {
        let width = self.pixels.width.max(1);
        let pairs = self.pixels.all().into_iter().zip(other.pixels.all());
        pairs.enumerate().filter(|(_, (a, b))| a != b).map(|(at, (own, _))| (at % width, at / width, own)).collect()
    }

    /// The smallest region that holds every cell or pixel in which the two differ.
    pub(super) fn region_unlike(&self, other: &Self) -> Option<Region> {
        let cells = self.rows.iter().zip(&other.rows).enumerate().flat_map(|(y, (a, b))| {
            (0..a.len().max(b.len())).filter(move |x| a.get(*x) != b.get(*x)).map(move |x| (x, y))
        });
        bounds(cells.chain(self.odd_pixels(other).into_iter().map(|(x, y, _)| (x, y))))
    }

    /// The parts of this frame that the other has otherwise.
    pub(super) fn unlike(&self, other: &Self) -> Json {
        let mut parts = Map::new();
        for (name, own, others) in [("row", &self.rows, &other.rows), ("scrolled row", &self.scrolled, &other.scrolled)]
        {
            let odd = (0..own.len().max(others.len())).filter(|y| own.get(*y) != others.get(*y)).take(SHOWN_ROWS);
            parts.extend(odd.map(|y| (format!("{name} {y}"), json!(own.get(y).map(|row| marked(row))))));
        }
        if self.cursor != other.cursor {
            parts.insert("cursor".into(), json!(self.cursor));
        }
        if let odd @ [(x, y, colour), ..] = &self.odd_pixels(other)[..] {
            let first = json!({ "x": x, "y": y, "colour": format!("#{colour:06x}") });
            let within = bounds(odd.iter().map(|(x, y, _)| (*x, *y)));
            parts.insert("pixels".into(), json!({ "count": odd.len(), "within": within, "first": first }));
        }
        for name in self.facts.keys().chain(other.facts.keys()) {
            if self.facts.get(name) != other.facts.get(name) {
                parts.insert(name.clone(), json!(self.facts.get(name)));
            }
        }
        if let Some(left) = self.left.as_ref().filter(|_| self.left != other.left).map(Ran::write) {
            parts.extend(["stdout", "stderr", "files", "modes"].map(|name| (name.to_owned(), left[name].clone())));
        }
        parts.into()
    }
}
