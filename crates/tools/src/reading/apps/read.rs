//! `read` in an app: a member's lines, or its bytes.

use miette::{Result, miette};
use target::{Address, App};

use super::{ForApps, Room, Shown};
use crate::Context;
use crate::form::Form;
use crate::reading::read::{Input, Read};

const DEFAULT_BYTES: usize = 256;
/// The most bytes in one answer to a model, and to the user.
const MOST_BYTES: [usize; 2] = [1024, 1 << 20];
/// A longer line is cut, unless the user gave a count.
const LINE_BYTES: usize = 4000;

/// A line that is too long to show whole, from a column. Columns count UTF-16 units from 1, as in the ids of functions.
fn from_column(line: &str, column: usize) -> &str {
    if line.len() <= LINE_BYTES {
        return line;
    }
    let mut starts = line.char_indices().flat_map(|(at, letter)| std::iter::repeat_n(at, letter.len_utf16()));
    &line[starts.nth(column.saturating_sub(1)).unwrap_or(line.len())..]
}

impl ForApps for Read {
    fn target(input: &Input) -> &str {
        &input.target
    }

    fn answer(context: &Context, app: &App, input: Input) -> Result<Shown> {
        if input.form != Form::Bytes {
            return Err(super::for_machine_code("--as", app));
        }
        let at = input.at.unwrap_or_default();
        let mut column = 1;
        let is_place = |text: &str| text.parse::<usize>().is_ok() || text.parse::<Address>().is_ok();
        let (member, place) = match at.rsplit_once(':') {
            // Other tools give a position as FILE:LINE:COLUMN.
            Some((rest, last)) if is_place(last) && rest.rsplit(':').next().is_some_and(is_place) => {
                column = last.parse().unwrap_or(1);
                rest.rsplit_once(':').unwrap_or(("", rest))
            }
            Some((member, place)) if is_place(place) => (member, place),
            _ if is_place(&at) => ("", at.as_str()),
            _ => (at.as_str(), ""),
        };
        let member = if member.is_empty() { app.single()? } else { Some(member.to_owned()) }.ok_or_else(|| {
            let help = "name one; `inspect --list members` lists them";
            miette!(code = "bad_input", help = help, "{} has many members to read", app.name)
        })?;
        let offset = place.parse::<Address>().ok();
        let Some(text) = offset.is_none().then(|| app.text(&member)).transpose()?.flatten() else {
            let bytes = app.bytes(&member)?;
            let start = offset.unwrap_or_default().0 as usize;
            let rest = bytes.get(start..).ok_or_else(|| {
                miette!(
                    code = "unmapped_address",
                    help = "give a smaller offset",
                    "{member} has only {} bytes",
                    bytes.len()
                )
            })?;
            let most = MOST_BYTES[usize::from(!context.caller.is_model())];
            let shown = &rest[..input.count.unwrap_or(DEFAULT_BYTES).min(most).min(rest.len())];
            let row = |(row, at): (&[u8], usize)| {
                let letters = row.iter().map(|byte| if (32..127).contains(byte) { char::from(*byte) } else { '.' });
                format!("{at:#010x}  {:<32}  {}\n", hex::encode(row), letters.collect::<String>())
            };
            let answer =
                Shown::new(shown.chunks(16).zip((start..).step_by(16)).map(row).collect()).with("member", &member);
            let address = Address(start as u64);
            let end = Address((start + shown.len()) as u64);
            return Ok(answer.with("address", address).with("bytes", hex::encode(shown)).with("end", end));
        };
        let first = place.parse().unwrap_or(1_usize).max(1);
        let total = text.lines().count();
        if first > total.max(1) {
            return Err(miette!(code = "bad_input", help = "give an earlier line", "{member} has only {total} lines"));
        }
        let is_bounded = context.caller.is_model() || input.count.is_none();
        let lines = text.lines().skip(first - 1).take(input.count.filter(|count| *count > 0).unwrap_or(usize::MAX));
        let lines = lines.enumerate().map(|(place, line)| if place == 0 { from_column(line, column) } else { line });
        let cut = |line: &'_ str| line.floor_char_boundary(if is_bounded { LINE_BYTES } else { usize::MAX });
        let mut room = if is_bounded { Room::share(1) } else { Room::unbounded() };
        let lines: Vec<_> = lines
            .enumerate()
            .take_while(|(place, line)| room.takes(&&line[..cut(line)]) || *place == 0)
            .map(|one| one.1)
            .collect();
        let shown: String = lines.iter().map(|line| format!("{}\n", &line[..cut(line)])).collect();
        let next = Some(first + lines.len()).filter(|next| *next <= total).map(|next| format!("{member}:{next}"));
        let notes = [
            next.as_ref().map(|next| format!("It has {total} lines; go on from {next}.")),
            lines
                .iter()
                .any(|line| cut(line) < line.len())
                .then(|| "Long lines were cut. MEMBER:LINE:COLUMN reads on, and `decompile` lays code out.".to_owned()),
        ];
        let answer = Shown::new(shown.clone()).with("member", &member).with("first_line", first).with("text", shown);
        Ok(answer.with("total", total).with("next", next).noting(notes.into_iter().flatten()))
    }
}
