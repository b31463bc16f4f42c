//! Markdown, code, citations and numbers as paragraphs and pieces.

use desk::text::{Block, Inline, Line, Span, Token, cited};
use desk::{Failure, Stand};
use ratatui::style::Modifier;

use crate::action::act;
use crate::para::{Para, Piece, blank, faint, heading, lines, link, para, piece, plain};
use crate::theme::{Ground, Ink};

/// A table's column is padded to this at most. A longer cell pushes the rest of its row along.
const WIDEST_COLUMN: usize = 32;

pub fn span(span: &Span) -> Piece {
    let ink = match span.token {
        Token::Plain => Ink::Text,
        Token::Keyword => Ink::Keyword,
        Token::Type => Ink::Type,
        Token::Function => Ink::Accent,
        Token::Number => Ink::Literal,
        Token::String => Ink::Quoted,
        Token::Comment => Ink::Faint,
    };
    piece(&span.text, ink)
}

pub fn spans(line: &Line) -> impl Iterator<Item = Piece> {
    line.iter().map(span)
}

pub fn citation(id: &str) -> Piece {
    let owned = id.to_owned();
    link(id, act(move |app| app.show_evidence(&owned))).with(Modifier::UNDERLINED)
}

/// A list of pieces for each line.
fn inlines(runs: &[Inline], ink: Ink, all: Modifier) -> Vec<Vec<Piece>> {
    let mut lines = vec![Vec::new()];
    for run in runs {
        let styles = [(run.strong, Modifier::BOLD), (run.emphasis, Modifier::ITALIC)];
        let modifier = styles.into_iter().filter(|(is, _)| *is).fold(all, |all, (_, style)| all | style);
        for (index, text) in run.text.split('\n').enumerate() {
            lines.extend((index > 0).then(Vec::new));
            let styled = match run {
                Inline { citation: true, .. } => citation(text),
                Inline { code: true, .. } => piece(text, Ink::Literal),
                _ => piece(text, ink),
            };
            if let Some(line) = lines.last_mut() {
                line.push(styled.clone().with(modifier));
            }
        }
    }
    lines
}

/// Plain text whose citations are links.
pub fn prose(text: &str, ink: Ink) -> Vec<Para> {
    inlines(&cited(text.trim_end()), ink, Modifier::empty()).into_iter().map(para).collect()
}

pub fn cited_line(line: &str, ink: Ink) -> Vec<Piece> {
    inlines(&cited(line), ink, Modifier::empty()).concat()
}

/// Puts `mark` before the first paragraph, and indents the others to match.
pub fn under(mark: Piece, paras: Vec<Para>) -> Vec<Para> {
    let each = |(index, para): (usize, Para)| match index {
        0 => para.marked(mark.clone()),
        _ => para.indented(mark.width()),
    };
    paras.into_iter().enumerate().map(each).collect()
}

pub fn markdown(text: &str) -> Vec<Para> {
    let mut paras = Vec::new();
    let mut was_listed = false;
    for block in desk::text::markdown(text) {
        let is_listed = matches!(block, Block::Paragraph { depth: 1.., .. });
        if !(paras.is_empty() || is_listed && was_listed) {
            paras.push(blank());
        }
        was_listed = is_listed;
        match block {
            Block::Heading(text) => paras.extend(inlines(&text, Ink::Text, Modifier::BOLD).into_iter().map(para)),
            Block::Paragraph { text, depth, marker, quoted } => {
                let lines = inlines(&text, Ink::Text, Modifier::empty()).into_iter().map(para).collect();
                let marker = marker.map_or("  ".repeat(depth.min(1)), |marker| marker + " ");
                let indent = 2 * depth.saturating_sub(1).min(8);
                let lines = under(faint(marker), lines).into_iter().map(|line| line.indented(indent));
                paras.extend(lines.map(|line| if quoted { line.barred(faint("> ")) } else { line }));
            }
            Block::Code(lines) => paras.extend(lines.iter().map(|line| code(line).indented(1).on(Ground::Raised))),
            Block::Table(rows) => paras.extend(table(&rows)),
            Block::Rule => paras.push(para([piece("────────", Ink::Rule)])),
        }
    }
    paras
}

fn table(rows: &[Vec<Vec<Inline>>]) -> Vec<Para> {
    let styled = |(index, row): (usize, &Vec<Vec<Inline>>)| -> Vec<Vec<Piece>> {
        let modifier = if index == 0 { Modifier::BOLD } else { Modifier::empty() };
        row.iter().map(|cell| inlines(cell, Ink::Text, modifier).concat()).collect()
    };
    let rows: Vec<_> = rows.iter().enumerate().map(styled).collect();
    let width = |cell: &Vec<Piece>| cell.iter().map(Piece::width).sum::<usize>();
    let widest = |column: usize| rows.iter().filter_map(|row| row.get(column)).map(width).max().unwrap_or(0);
    let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(widest).collect();
    let padded = |(cell, widest): (&Vec<Piece>, &usize)| {
        let gap = (*widest).min(WIDEST_COLUMN).saturating_sub(width(cell)) + 2;
        [cell.clone(), vec![plain(" ".repeat(gap))]].concat()
    };
    rows.iter().map(|row| para(row.iter().zip(&widths).flat_map(padded))).collect()
}

pub fn code(line: &Line) -> Para {
    para(spans(line)).code()
}

/// A heading and a bullet for each item, or nothing if there is no item.
pub fn section(title: &str, mark: Piece, items: &[String]) -> Vec<Para> {
    let bullets = items.iter().flat_map(|item| under(mark.clone(), prose(item, Ink::Text)));
    if items.is_empty() { Vec::new() } else { heading(title).into_iter().chain(bullets).collect() }
}

pub fn limitations(limitations: &[String]) -> Vec<Para> {
    section("Limitations", piece("! ", Ink::Warning), limitations)
}

/// What failed, and then what to do.
pub fn failure(failure: &Failure) -> impl Iterator<Item = Para> {
    lines(&failure.message, Ink::Text).chain(failure.hint.iter().flat_map(|hint| lines(hint, Ink::Faint)))
}

/// A name in a column of `width`, and its value.
pub fn field(name: &str, width: usize, value: &str) -> Vec<Para> {
    under(faint(format!("{name:width$} ")), prose(value, Ink::Text))
}

/// The mark and the ink of a task's status, or of a verdict.
pub fn standing(word: &str) -> (&'static str, Ink) {
    match word {
        "done" | "verified" | "exact" => ("✓", Ink::Good),
        "differs" | "failed" => ("✗", Ink::Bad),
        "running" => ("●", Ink::Accent),
        "waiting" => ("◆", Ink::Warning),
        "untouched" | "library" => ("○", Ink::Faint),
        _ => ("!", Ink::Warning),
    }
}

pub fn status(word: &str) -> Piece {
    let (mark, ink) = standing(word);
    piece(format!("{mark} {word}"), ink)
}

pub fn stand(stand: &Stand) -> Vec<Piece> {
    [status(&stand.state)].into_iter().chain(stand.proved.then(|| piece(", proved", Ink::Good))).collect()
}

/// A bar of `width` cells that `parts` share. A part that is not zero always shows.
pub fn bar(width: usize, parts: &[(f64, &str, Ink)]) -> Vec<Piece> {
    let total: f64 = parts.iter().map(|(amount, ..)| amount).sum();
    let share = |amount: f64| if amount > 0.0 { ((amount / total * width as f64).round() as usize).max(1) } else { 0 };
    let mut cells: Vec<usize> = parts.iter().map(|(amount, ..)| share(*amount)).collect();
    let used: usize = cells.iter().sum();
    if let Some(most) = cells.iter_mut().max() {
        *most = (*most + width).saturating_sub(used);
    }
    parts.iter().zip(cells).map(|((_, cell, ink), count)| piece(cell.repeat(count), *ink)).collect()
}

/// Such as `12.3k`.
pub fn thousands(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        1000..999_950 => format!("{:.1}k", number as f64 / 1e3),
        _ => format!("{:.1}M", number as f64 / 1e6),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_survivor_among_thousands_still_shows_in_a_bar_of_the_same_width() {
        let parts = bar(20, &[(5000.0, "█", Ink::Good), (0.0, "▒", Ink::Faint), (1.0, "░", Ink::Bad)]);
        assert_eq!(parts.iter().map(Piece::width).collect::<Vec<_>>(), [19, 0, 1]);
    }
}
