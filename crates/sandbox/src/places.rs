//! The usual paths of a sandbox, and the real ones that stand for them in a container.
#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

use std::path::{Path, PathBuf};

use crate::wire::PROGRAM;
use crate::{Toolchain, WORK};

/// Inside, names the folder that holds this sandbox's `work` and `tmp`.
pub(crate) const FOLDER_VARIABLE: &str = "REPROVE_SANDBOX_FOLDER";
const SCRATCH: [&str; 2] = [WORK, "/tmp"];

/// For workers: where a path of the sandbox, such as `/work/out`, really is. That is the path itself, except in a
/// container. A worker's arguments need no such step.
pub fn inside(path: impl AsRef<Path>) -> PathBuf {
    let path = path.as_ref();
    match (std::env::var_os(FOLDER_VARIABLE), path.strip_prefix("/")) {
        (Some(folder), Ok(rest)) if !path.starts_with(&folder) && SCRATCH.iter().any(|top| path.starts_with(top)) => {
            Path::new(&folder).join(rest)
        }
        _ => path.to_owned(),
    }
}

/// Each usual path with its real one.
pub(crate) struct Places(Vec<(String, String)>);

impl Places {
    pub(crate) fn new(folder: &str, program: &Path, toolchains: &[Toolchain]) -> Places {
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let scratch = SCRATCH.map(|usual| (usual.to_owned(), format!("{folder}{usual}")));
        let toolchains = toolchains.iter().map(|toolchain| (toolchain.place(), text(&toolchain.folder)));
        Places(scratch.into_iter().chain(toolchains).chain([(PROGRAM.to_owned(), text(program))]).collect())
    }

    pub(crate) fn real(&self, text: &str) -> String {
        replace(text, self.0.iter().map(|(usual, real)| (usual.as_str(), real.as_str())))
    }

    pub(crate) fn usual(&self, text: &str) -> String {
        replace(text, self.0.iter().map(|(usual, real)| (real.as_str(), usual.as_str())))
    }
}

/// Replaces whole leading parts of the paths in a command or a message, in one pass.
fn replace<'a>(text: &str, pairs: impl Iterator<Item = (&'a str, &'a str)> + Clone) -> String {
    let in_name = |letter: char| letter.is_alphanumeric() || "._-".contains(letter);
    let mut done = String::new();
    let mut from = 0;
    for (at, _) in text.match_indices('/') {
        let word = text[..at].rsplit(|letter| !in_name(letter) && letter != '/').next().unwrap_or_default();
        // A path starts a word, or follows a flag such as -I.
        if at < from || !(word.is_empty() || word.len() == 2 && word.starts_with('-')) {
            continue;
        }
        let leads = |old: &str| text[at..].strip_prefix(old).is_some_and(|rest| !rest.starts_with(in_name));
        if let Some((old, new)) = pairs.clone().find(|(old, _)| leads(old)) {
            done.extend([&text[from..at], new]);
            from = at + old.len();
        }
    }
    done + &text[from..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_leading_parts_of_paths_are_replaced_and_the_way_back_is_exact() {
        let places = Places::new("/tmp/s", Path::new("/bin/r"), &[]);
        let usual = "cd '/work/tmp' && cc -I/work a/work /workshop /usr/work >/tmp/x; X=/work";
        let real = "cd '/tmp/s/work/tmp' && cc -I/tmp/s/work a/work /workshop /usr/work >/tmp/s/tmp/x; X=/tmp/s/work";
        assert_eq!((places.real(usual), places.usual(real)), (real.to_owned(), usual.to_owned()));
    }
}
