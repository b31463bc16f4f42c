//! Finds the separate debug files that a target names.
//!
//! The names come from the target, so they can lead only beside it or into the system's debug folder.

use std::path::{Component, Path, PathBuf};

use native::DebugFile;

use crate::hashing::stamp;

const SYSTEM: &str = "/usr/lib/debug";

pub(crate) fn find(target: &Path, wanted: &DebugFile) -> Option<PathBuf> {
    let name = target.file_name()?;
    let is_plain = |path: &Path| path.components().all(|part| matches!(part, Component::Normal(_)));
    let candidates = match wanted {
        DebugFile::BuildId(id) => {
            let (folder, rest) =
                id.split_at_checked(2).filter(|_| id.bytes().all(|digit| digit.is_ascii_hexdigit()))?;
            vec![Path::new(SYSTEM).join(format!(".build-id/{folder}/{rest}.debug"))]
        }
        DebugFile::Beside(file) if !file.contains('/') && is_plain(Path::new(file)) => {
            vec![target.with_file_name(file), target.with_file_name(".debug").join(file)]
        }
        DebugFile::Beside(_) => return None,
        DebugFile::Shared(path) => {
            let within = Path::new(path.find(".dwz/").map(|start| &path[start..])?);
            vec![is_plain(within).then(|| Path::new(SYSTEM).join(within))?]
        }
        DebugFile::Bundle => vec![target.with_added_extension("dSYM").join("Contents/Resources/DWARF").join(name)],
    };
    candidates.into_iter().find(|path| path != target && path.is_file())
}

/// Changes when one of the wanted files appears, changes or goes.
pub(crate) fn state(target: &Path, wanted: &[DebugFile]) -> Vec<Option<String>> {
    wanted.iter().map(|wanted| Some(stamp(&find(target, wanted)?.metadata().ok()?))).collect()
}
