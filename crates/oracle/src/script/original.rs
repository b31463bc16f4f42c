//! Makes a script of the original: a whole CommonJS module, or a function lifted out of any file.

use miette::{Report, Result, miette};
use sandbox::Sandbox;

use super::Script;
use super::side::{Loadable, Side};
use super::source::{self, Lifted, Question, Wanted};
use crate::Original;
use crate::report::abridge;

/// Probes in all of a larger module would take gigabytes, so its function is lifted.
const LARGEST_WHOLE: usize = 12 << 20;

/// Leads from the script back to the original's files.
pub(super) struct Map {
    name: String,
    file: String,
    /// Where the lifted text starts. What comes before it is the modules that it imports.
    start: u32,
    pub lifted: Lifted,
}

/// `LINE:COLUMN`, both from 1 and the column in UTF-16 units, perhaps after a path: the id that `functions` gives.
fn place_in(function: &str, text: &str) -> Option<Result<u32, String>> {
    let mut parts = function.trim_end_matches('+').rsplit(':');
    let (column, line): (usize, usize) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
    let offset = || {
        let start: usize = text.split_inclusive('\n').take(line.checked_sub(1)?).map(str::len).sum();
        let units =
            text[start..].split('\n').next()?.char_indices().flat_map(|(at, c)| std::iter::repeat_n(at, c.len_utf16()));
        Some((start + units.clone().nth(column.checked_sub(1)?)?) as u32)
    };
    Some(offset().ok_or(format!("it has no line {line}, column {column}")))
}

impl Map {
    /// `file:line:column: text`.
    pub(super) fn line(&self, script: &str, offset: u32) -> Option<String> {
        let Some(offset) = offset.checked_sub(self.start) else {
            // esbuild opens each module with its path.
            let before = script.get(..offset as usize)?;
            return Some(format!("in {}", abridge(before.rsplit_once("\n  // ")?.1.lines().next()?)));
        };
        let ((start, _), from) =
            self.lifted.pieces.iter().find(|((start, end), _)| (*start..*end).contains(&offset))?;
        let (before, after) = self.file.split_at_checked((from + offset - start) as usize)?;
        let line = before.matches('\n').count() + 1;
        let column = before.rsplit('\n').next()?.encode_utf16().count() + 1;
        let text: String = after.lines().next()?.chars().take(80).collect();
        Some(format!("{}:{line}:{column}: {text}", self.name))
    }
}

pub(super) fn start<'a>(sandbox: &'a Sandbox, original: &Original, script: &Script) -> Result<(Side<'a>, Map)> {
    let failed = |why: String| -> Report {
        let help = "name an export, a function, or an id from `reprove functions`";
        miette!(code = "cannot_load", help = help, "{} in {} cannot be called: {why}", script.function, original.name)
    };
    let mut file = host::lossy_text(script.sources.main_text()).into_owned();
    if file.starts_with("#!") {
        file.replace_range(..2, "//");
    }
    let at = place_in(&script.function, &file).transpose().map_err(failed)?;
    let load = |lifted: Lifted, loadable: Loadable| {
        let before = script.sources.bundle_imports(sandbox, &lifted.text, &lifted.hook)? + "(function () {";
        let text = format!("{before}{}\n}}).call(this);", lifted.text);
        let loadable = Loadable { text, hook: Some(lifted.hook.clone()), ..loadable };
        let map = Map { name: original.name.clone(), file: file.clone(), start: before.len() as u32, lifted };
        Ok::<_, Report>(Side::start(sandbox, &loadable, &script.signature, Vec::new())?.map(|side| (side, map)))
    };

    // What a CommonJS module exports is known only once it has run.
    let as_export = || {
        let name = script.function.trim_start_matches("module.").trim_start_matches("exports.");
        let whole = ["default", "exports"].contains(&name) || script.own_names.iter().any(|own| own == name);
        load(Lifted::whole(&file), Loadable { names: vec![name.into()], whole, ..Loadable::default() })
    };
    let as_lifted = || {
        let mut wanted = vec![at.map_or(Wanted::Name(script.function.clone()), Wanted::At)];
        wanted.extend(script.place.map(Wanted::At));
        Ok::<_, Report>(
            match source::ask(sandbox, &Question::Lift { text: file.clone(), wanted, imports: script.imports.clone() })?
            {
                Ok(lifted) => load(lifted, Loadable::default())?.map_err(|why| format!("once it is lifted, {why}")),
                Err(why) => Err(why),
            },
        )
    };
    let mut why_not = None;
    if at.is_none() && file.contains("exports") && file.len() <= LARGEST_WHOLE {
        match as_export()? {
            Ok(loaded) => return Ok(loaded),
            Err(why) => why_not = Some(why),
        }
    }
    as_lifted()?.map_err(|why| match why_not {
        Some(other) if other != why => failed(format!("{why}; and as a module, {other}")),
        None if at.is_none() && file.len() > LARGEST_WHOLE => {
            failed(format!("{why}; and past 12 MiB, a module is not run whole"))
        }
        _ => failed(why),
    })
}
