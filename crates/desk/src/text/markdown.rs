//! A model's Markdown as a flat list of blocks. HTML stays text, and a link or an image is only its words and its address.

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use super::{Line, harmless, highlight};

/// A run of text in one style. It may hold line breaks.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Inline {
    pub text: String,
    pub strong: bool,
    pub emphasis: bool,
    pub code: bool,
    /// The text is an evidence id.
    pub citation: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Block {
    Heading(Vec<Inline>),
    /// `depth` counts the lists around it, and `marker` is the bullet or number of an item's first paragraph.
    Paragraph {
        text: Vec<Inline>,
        depth: usize,
        marker: Option<String>,
        quoted: bool,
    },
    Code(Vec<Line>),
    /// The first row is the heading.
    Table(Vec<Vec<Vec<Inline>>>),
    Rule,
}

/// Plain text, with its evidence ids picked out.
pub fn cited(text: &str) -> Vec<Inline> {
    split(text, &Inline::default())
}

fn split(text: &str, style: &Inline) -> Vec<Inline> {
    let text = harmless(text).replace("\r\n", "\n").replace('\t', "    ");
    let mut runs = Vec::new();
    let mut done = 0;
    let ids = reflex::citations(&text);
    for (at, _) in text.match_indices("ev_") {
        if let Some(id) = ids.iter().filter(|id| at >= done && text[at..].starts_with(**id)).max_by_key(|id| id.len()) {
            runs.push(Inline { text: text[done..at].into(), ..style.clone() });
            runs.push(Inline { text: (*id).into(), citation: true, ..style.clone() });
            done = at + id.len();
        }
    }
    runs.push(Inline { text: text[done..].into(), ..style.clone() });
    runs.retain(|run| !run.text.is_empty());
    runs
}

#[derive(Default)]
struct Reader {
    blocks: Vec<Block>,
    /// The text in the present style that is not yet a run.
    open: String,
    style: Inline,
    runs: Vec<Inline>,
    /// For each list, its next number.
    lists: Vec<Option<u64>>,
    marker: Option<String>,
    quotes: usize,
    language: String,
    links: Vec<String>,
    rows: Vec<Vec<Vec<Inline>>>,
}

pub fn markdown(text: &str) -> Vec<Block> {
    let mut reader = Reader::default();
    let events = Parser::new_ext(text, Options::ENABLE_TABLES | Options::ENABLE_TASKLISTS);
    for event in events {
        reader.take(event);
    }
    reader.end_paragraph();
    reader.blocks
}

impl Reader {
    fn take(&mut self, event: Event) {
        match event {
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => self.open += &text,
            Event::Code(text) => {
                self.restyle(|style| style.code = true);
                self.open += &text;
                self.restyle(|style| style.code = false);
            }
            Event::SoftBreak => self.open += " ",
            Event::HardBreak => self.open += "\n",
            Event::TaskListMarker(done) => self.open += if done { "[x] " } else { "[ ] " },
            Event::Rule => self.blocks.push(Block::Rule),
            Event::Start(Tag::Strong) => self.restyle(|style| style.strong = true),
            Event::End(TagEnd::Strong) => self.restyle(|style| style.strong = false),
            Event::Start(Tag::Emphasis) => self.restyle(|style| style.emphasis = true),
            Event::End(TagEnd::Emphasis) => self.restyle(|style| style.emphasis = false),
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                self.links.push(dest_url.into_string())
            }
            Event::End(TagEnd::Link | TagEnd::Image) => {
                let address = self.links.pop().filter(|address| !self.open.ends_with(address.as_str()));
                self.open.extend(address.map(|address| format!(" ({address})")));
            }
            Event::Start(Tag::TableHead | Tag::TableRow) => self.rows.push(Vec::new()),
            Event::End(TagEnd::TableCell) => {
                let cell = self.finish();
                if let Some(row) = self.rows.last_mut() {
                    row.push(cell.clone());
                }
            }
            Event::End(TagEnd::Table) => self.blocks.push(Block::Table(std::mem::take(&mut self.rows))),
            Event::End(TagEnd::Heading(_)) => {
                let text = self.finish();
                self.blocks.push(Block::Heading(text));
            }
            Event::End(TagEnd::CodeBlock) => {
                self.blocks.push(Block::Code(highlight(&std::mem::take(&mut self.open), &self.language)));
            }
            Event::Start(tag) => {
                self.end_paragraph();
                self.start(tag);
            }
            Event::End(tag) => {
                self.end_paragraph();
                match tag {
                    TagEnd::List(_) => drop(self.lists.pop()),
                    TagEnd::BlockQuote(_) => self.quotes -= 1,
                    _ => {}
                }
            }
            _ => {}
        }
    }

    fn start(&mut self, tag: Tag) {
        match tag {
            Tag::List(first) => self.lists.push(first),
            Tag::BlockQuote(_) => self.quotes += 1,
            Tag::CodeBlock(CodeBlockKind::Fenced(language)) => self.language = language.into_string(),
            Tag::CodeBlock(CodeBlockKind::Indented) => self.language.clear(),
            Tag::Item => {
                let number = self.lists.last_mut().and_then(|next| next.replace((*next)? + 1));
                self.marker = Some(number.map_or("•".into(), |number| format!("{number}.")));
            }
            _ => {}
        }
    }

    fn restyle(&mut self, change: impl FnOnce(&mut Inline)) {
        self.runs.extend(split(&std::mem::take(&mut self.open), &self.style));
        change(&mut self.style);
    }

    fn finish(&mut self) -> Vec<Inline> {
        self.open.truncate(self.open.trim_end().len());
        self.restyle(|_| {});
        std::mem::take(&mut self.runs)
    }

    fn end_paragraph(&mut self) {
        let text = self.finish();
        if !text.is_empty() {
            self.blocks.push(Block::Paragraph {
                text,
                depth: self.lists.len(),
                marker: self.marker.take(),
                quoted: self.quotes > 0,
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_mix_of_markup_lets_a_control_character_through() {
        let pieces = [
            "&#27;",
            "\x1b[2J",
            "\u{202e}",
            "&#x202e;",
            "`",
            "```c\n",
            "**",
            "\n",
            "\n\n",
            "- ",
            "1. ",
            "> ",
            "# ",
            "<img src=x>",
            "![a](http://b)",
            "|a|b|\n|-|-|\n|",
            "ev_0123456789abcdef",
            " ",
            "\r",
            "é",
            "/*",
            "\"",
        ];
        for seed in 1..3000_u64 {
            let draws = std::iter::successors(Some(seed), |draw| {
                Some(draw.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1))
            });
            let text: String =
                draws.skip(1).take(14).map(|draw| pieces[(draw >> 33) as usize % pieces.len()]).collect();
            let words = |runs: &[Inline]| runs.iter().map(|run| run.text.clone()).collect::<String>();
            let shown = markdown(&text).into_iter().map(|block| match block {
                Block::Heading(text) | Block::Paragraph { text, .. } => words(&text),
                Block::Code(lines) => lines.concat().into_iter().map(|span| span.text).collect(),
                Block::Table(rows) => words(&rows.concat().concat()),
                Block::Rule => String::new(),
            });
            assert!(!shown.collect::<String>().contains(['\x1b', '\u{202e}', '\r']), "{text:?}");
        }
    }

    #[test]
    fn lists_are_numbered_and_citations_and_addresses_show() {
        let blocks = markdown("3. see ev_0123456789abcdef\n4. ![a](http://b)");
        let [Block::Paragraph { text: first, .. }, Block::Paragraph { text, marker, depth: 1, .. }] = &blocks[..]
        else {
            panic!("{blocks:?}")
        };
        assert!(first[1].citation && first[1].text == "ev_0123456789abcdef");
        assert_eq!((text[0].text.as_str(), marker.as_deref()), ("a (http://b)", Some("4.")));
    }
}
