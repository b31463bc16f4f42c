//! `diff` of two apps: their functions, and their files.

use miette::{Report, Result, miette};
use serde::Serialize;
use target::{App, AppFunction, Change};

use super::lists::heading;
use super::{ForApps, Room, Shown, clip, page};
use crate::Context;
use crate::reading::diff::{Diff, Input, SHOWN, unified};

#[derive(Serialize)]
struct Difference {
    change: Change,
    old: Option<AppFunction>,
    new: Option<AppFunction>,
    #[serde(skip_serializing_if = "Option::is_none")]
    diff: Option<String>,
}

#[derive(Serialize)]
struct File {
    change: Change,
    name: String,
}

fn unlike(input: &Input) -> Report {
    let help = "name one library of the app, as ARCHIVE!MEMBER";
    miette!(code = "bad_input", help = help, "of {} and {}, only one is machine code", input.old, input.new)
}

fn word(change: Change) -> String {
    format!("{change:?}").to_lowercase()
}

fn files(old: &App, new: &App) -> Result<Vec<File>> {
    let before = old.hashes()?;
    let after = new.hashes()?;
    if old.single()?.is_some() && new.single()?.is_some() {
        let is_changed = !before.values().eq(after.values());
        return Ok(is_changed.then(|| File { change: Change::Changed, name: new.name.clone() }).into_iter().collect());
    }
    let removed = before.keys().filter(|name| !after.contains_key(*name)).map(|name| (Change::Removed, name));
    let others = after.iter().filter(|(name, hash)| before.get(*name) != Some(hash));
    let others =
        others.map(|(name, _)| (if before.contains_key(name) { Change::Changed } else { Change::Added }, name));
    Ok(others.chain(removed).map(|(change, name)| File { change, name: clip(name) }).collect())
}

impl ForApps for Diff {
    fn target(input: &Input) -> &str {
        &input.old
    }

    fn check_native(context: &Context, input: &Input) -> Result<()> {
        context.open_app(&input.new)?.map_or(Ok(()), |_| Err(unlike(input)))
    }

    fn answer(context: &Context, old: &App, input: Input) -> Result<Shown> {
        let new = context.open_app(&input.new)?.ok_or_else(|| unlike(&input))?;
        let mut pairings = old.diff(&new)?;
        let count = |change| pairings.iter().filter(|pairing| pairing.change == change).count();
        let [same, changed, added, removed] =
            [Change::Same, Change::Changed, Change::Added, Change::Removed].map(count);
        match input.function.as_deref().map(|name| (old.functions_called(name), new.functions_called(name))) {
            Some((Err(error), Err(_))) => return Err(error),
            Some((before, after)) => {
                let before = before.unwrap_or_default();
                let after = after.unwrap_or_default();
                let is_among = |one: Option<u32>, all: &[u32]| one.is_some_and(|one| all.contains(&one));
                pairings.retain(|pairing| is_among(pairing.old, &before) || is_among(pairing.new, &after));
            }
            None => pairings.retain(|pairing| pairing.change != Change::Same),
        }
        let files = files(old, &new)?;
        let mut room = Room::share(1);
        let mut shown = 0;
        let listed = Room::share(5).fill(&files);
        room.takes(&listed);
        let rows = page(context, &input.paging, &pairings, room, |pairing| {
            context.cancel.check()?;
            let diff = match (pairing.change, pairing.old, pairing.new) {
                (Change::Changed, Some(before), Some(after)) if shown < SHOWN.0 => {
                    shown += 1;
                    let most = if input.function.is_some() { usize::MAX } else { SHOWN.1 };
                    let diff = unified(&comparable(old, before)?, &comparable(&new, after)?, most);
                    let end = diff.floor_char_boundary(match (&input.function, input.paging.limit) {
                        (None, _) => 4000,
                        (Some(_), Some(0)) if !context.caller.is_model() => usize::MAX,
                        (Some(_), _) => 8000,
                    });
                    Some(if end < diff.len() {
                        format!("{}\n(cut; a function's whole diff needs --function and --limit 0)\n", &diff[..end])
                    } else {
                        diff
                    })
                }
                _ => None,
            };
            let old = pairing.old.map(|one| old.present(one));
            let new = pairing.new.map(|one| new.present(one));
            Ok(Difference { change: pairing.change, old: old.transpose()?, new: new.transpose()?, diff })
        })?;
        let has_hidden = rows.0.iter().any(|row| row.change == Change::Changed && row.diff.is_none());
        let row = |Difference { change, old, new, diff }: &Difference| {
            let mut sides: Vec<_> = [old, new].into_iter().flatten().map(heading).collect();
            sides.dedup();
            format!("{:<8}{}\n{}", word(*change), sides.join(" -> "), diff.as_deref().unwrap_or_default())
        };
        let matched = same + changed;
        let mut text =
            format!("{matched} functions matched, of which {changed} changed; {added} added, {removed} removed\n");
        text +=
            &format!("{} files differ{}\n", files.len(), if listed.len() < files.len() { ", among them" } else { "" });
        text.extend(listed.iter().map(|file| format!("  {:<8}{}\n", word(file.change), file.name)));
        let notes = [
            Some("Layout, comments and local names of one or two letters are not compared. Machine code is compared only as files.".into()),
            has_hidden.then(|| format!("Only {} diffs are shown; name a function to see its own.", SHOWN.0)),
        ];
        let answer = Shown::new(text)
            .with("matched", matched)
            .with("changed", changed)
            .with("added", added)
            .with("removed", removed);
        let answer = answer.with("files", serde_json::json!({"total": files.len(), "first": listed}));
        Ok(answer.page("functions", rows, row).noting(notes.into_iter().flatten()))
    }
}

/// A function's text without the offsets of its instructions, which any insertion moves.
fn comparable(app: &App, function: u32) -> Result<String> {
    let source = app.own_source(function)?;
    if !["il", "bytecode", "dalvik"].contains(&&*source.language) {
        return Ok(source.text);
    }
    let instruction = |line: &'_ str| {
        line.strip_prefix("  ").and_then(|line| line.split_once("  ")).map_or(line, |one| one.1).to_owned()
    };
    Ok(source.text.split_inclusive('\n').map(instruction).collect())
}
