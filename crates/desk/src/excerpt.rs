//! The part of a rebuild that is shown for editing: one function of a file of many, or a whole file.

use std::ops::Range;
use std::path::Path;

use host::UserFile;
use miette::{Result, miette};

use crate::text::harmless;

const MOST_BYTES: u64 = 1 << 20;
const BYTE_ORDER_MARK: char = '\u{feff}';

#[derive(Clone, Debug)]
pub struct Excerpt {
    /// For showing.
    pub file: String,
    /// Counted from 1.
    pub first_line: usize,
    /// With line feeds alone.
    pub text: String,
    /// Saving takes it back, and refuses if the file has come to hold something else there.
    pub stamp: String,
}

fn stamp(text: &str) -> String {
    ledger::sha256(text.as_bytes())
}

/// The bytes that belong to the address comment on `line`: from the end of the function before, so that its own
/// declarations and helpers are in, to its own end. With no line, all of them.
fn span(text: &str, line: Option<usize>) -> Range<usize> {
    let skipped = text.len() - text.trim_start_matches(BYTE_ORDER_MARK).len();
    let Some(line) = line else { return skipped..text.len() };
    let lines: Vec<&str> = text[skipped..].split_inclusive('\n').collect();
    let own = line.saturating_sub(1).min(lines.len());
    let is_remark = |place: usize| lines[place].trim_start().starts_with("//");
    let comments: Vec<usize> = matching::comments("", text.as_bytes()).iter().map(|comment| comment.line - 1).collect();
    // Where what follows one comment gives way to what belongs to the next.
    let border = |comment: usize, next: usize| {
        let closing = (comment..next).find(|place| lines[*place].starts_with('}'));
        closing.or((comment..next).rfind(|place| !is_remark(*place))).map(|last| last + 1)
    };
    let mut start = comments.iter().rev().filter(|it| **it < own).find_map(|before| border(*before, own)).unwrap_or(0);
    let after = comments.iter().filter(|it| **it > own).find_map(|next| border(own, *next));
    let mut end = after.unwrap_or(lines.len());
    while start < end && lines[start].trim().is_empty() {
        start += 1;
    }
    while start < end && lines[end - 1].trim().is_empty() {
        end -= 1;
    }
    let offset = |place: usize| skipped + lines[..place].iter().map(|line| line.len()).sum::<usize>();
    offset(start)..offset(end)
}

fn refused(shown: &str, why: impl std::fmt::Display) -> miette::Report {
    miette!(code = "unreadable_file", "{shown} cannot be edited here: {why}")
}

impl Excerpt {
    /// `line` is that of an address comment.
    pub(crate) fn read(path: &Path, shown: &str, line: Option<usize>) -> Result<Excerpt> {
        match path.metadata() {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Err(refused(shown, "it is gone")),
            Ok(file) if !file.is_file() => return Err(refused(shown, "it is not one file")),
            Ok(file) if file.len() > MOST_BYTES => return Err(refused(shown, "it is larger than 1 MiB")),
            _ => {}
        }
        let bytes = std::fs::read(path).map_err(|error| refused(shown, error))?;
        let whole = String::from_utf8(bytes).map_err(|_| refused(shown, "it is not UTF-8 text"))?;
        let span = span(&whole, line);
        let text = whole[span.clone()].replace("\r\n", "\n");
        // A face would spell them out, and saving would then write that spelling.
        if harmless(&text) != text {
            return Err(refused(shown, "it holds control characters, or ones that cannot be seen"));
        }
        let first_line = whole[..span.start].matches('\n').count() + 1;
        Ok(Excerpt { file: shown.to_owned(), first_line, stamp: stamp(&text), text })
    }

    /// Puts `text` in the place of the excerpt that had the stamp `was`, and returns the new stamp.
    pub(crate) fn write(path: &Path, shown: &str, line: Option<usize>, was: &str, text: &str) -> Result<String> {
        let unwritable = |error| miette!(code = "unwritable_file", "cannot write {shown}: {error}");
        let file = UserFile::lock(path).map_err(unwritable)?;
        let bytes = file.read().map_err(unwritable)?.ok_or_else(|| refused(shown, "it is gone"))?;
        let mut whole = String::from_utf8(bytes).map_err(|_| refused(shown, "it is not UTF-8 text"))?;
        let span = span(&whole, line);
        let old = &whole[span.clone()];
        if stamp(&old.replace("\r\n", "\n")) != was {
            return Err(miette!(
                code = "changed_file",
                help = "nothing was written. Copy what you need of your edit, then revert it to see the file as it is",
                "{shown} has changed since it was opened here"
            ));
        }
        let addresses = |text: &str| -> Vec<u64> {
            matching::comments(shown, text.as_bytes()).iter().map(|comment| comment.address).collect()
        };
        let kept = addresses(text);
        if let Some(lost) = addresses(old).into_iter().find(|address| line.is_some() && !kept.contains(address)) {
            return Err(miette!(
                code = "usage",
                help = "nothing was written. Put the comment back: without it the function has no check",
                "the edit takes out the address comment for {lost:#x}"
            ));
        }
        let mut text = text.to_owned();
        if !text.ends_with('\n') {
            text.push('\n');
        }
        let written = if old.contains("\r\n") { text.replace('\n', "\r\n") } else { text.clone() };
        whole.replace_range(span, &written);
        file.replace(whole.as_bytes()).map_err(unwritable)?;
        Ok(stamp(&text))
    }
}

#[cfg(test)]
mod tests {
    use super::span;

    #[test]
    fn a_function_has_its_helpers_and_remarks_and_nothing_of_its_neighbours() {
        let parts = [
            "#include \"a.h\"\n\n// FUNCTION: A 0x10\nint one(void)\n{\n    return 1;\n}\n",
            "static int aid(void)\n{\n    return 0;\n}\n\n// LITERAL: why\n// FUNCTION: A 0x20\nint two(void) { return 2; }\n",
            "// FUNCTION: B 0x90\n// FUNCTION: A 0x30\nint three(void)\n{\n    return 3;\n}\n",
        ];
        let text = format!("\u{feff}{}\n", parts.join("\n"));
        for (address, part) in ["0x10", "0x20", "0x30"].into_iter().zip(parts) {
            let line = text.lines().position(|line| line.ends_with(address)).unwrap() + 1;
            assert_eq!(&text[span(&text, Some(line))], part);
        }
    }
}
