//! From byte offsets in a text to lines and UTF-16 columns.

use crate::Position;

pub struct Lines {
    starts: Vec<u32>,
    /// The end of each character outside ASCII, and by how much bytes outnumber UTF-16 units up to there.
    excess: Vec<(u32, u32)>,
    /// For code that was taken out of strings: from each of its offsets on, how much further into the text it was.
    pub(crate) shifts: Vec<(u32, u32)>,
}

impl Lines {
    pub fn of(text: &str) -> Self {
        let breaks = memchr::memchr_iter(b'\n', text.as_bytes()).map(|at| at as u32 + 1);
        let mut excess = Vec::new();
        let mut total = 0;
        if !text.is_ascii() {
            for (at, letter) in text.char_indices().filter(|(_, letter)| !letter.is_ascii()) {
                total += (letter.len_utf8() - letter.len_utf16()) as u32;
                excess.push(((at + letter.len_utf8()) as u32, total));
            }
        }
        Self { starts: std::iter::once(0).chain(breaks).collect(), excess, shifts: Vec::new() }
    }

    fn units(&self, offset: u32) -> u32 {
        offset - self.excess[..self.excess.partition_point(|(end, _)| *end <= offset)].last().map_or(0, |last| last.1)
    }

    pub fn position(&self, offset: u32) -> Position {
        let shifted = &self.shifts[..self.shifts.partition_point(|(from, _)| *from <= offset)];
        let offset = offset + shifted.last().map_or(0, |(_, by)| *by);
        let line = self.starts.partition_point(|start| *start <= offset).max(1);
        Position { line: line as u32, column: self.units(offset).saturating_sub(self.units(self.starts[line - 1])) + 1 }
    }

    /// The byte offset of what is so many UTF-16 units into the text.
    pub fn offset_of_unit(&self, unit: u32) -> u32 {
        let before = &self.excess[..self.excess.partition_point(|(end, total)| end - total <= unit)];
        unit.saturating_add(before.last().map_or(0, |last| last.1))
    }

    pub fn offset(&self, position: Position) -> Option<u32> {
        let start = self.starts.get(position.line.checked_sub(1)? as usize)?;
        Some(self.offset_of_unit(self.units(*start).checked_add(position.column.checked_sub(1)?)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_character_is_where_counting_puts_it() {
        for seed in 1..300_usize {
            let letters = ['a', '\n', 'é', '語', '😀', ' ', '\r'];
            let text: String = (0..seed % 50).map(|n| letters[(seed * 31 + n * n * seed / 3) % 7]).collect();
            let lines = Lines::of(&text);
            let mut expected = Position { line: 1, column: 1 };
            for (at, letter) in text.char_indices() {
                assert_eq!(lines.position(at as u32), expected, "{text:?}");
                assert_eq!(lines.offset(expected), Some(at as u32), "{text:?}");
                expected.column += letter.len_utf16() as u32;
                if letter == '\n' {
                    expected = Position { line: expected.line + 1, column: 1 };
                }
            }
        }
    }
}
