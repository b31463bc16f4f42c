//! Electron's archive: a tree of names as JSON, and then the files end to end.

use std::collections::BTreeMap;

use miette::Result;
use serde::Deserialize;
use serde_json::Value;

use super::{Budget, Bytes, Content, Member};
use crate::{Format, damaged};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    files: Option<BTreeMap<String, Entry>>,
    /// These two are read later, so that a wrong one costs only its own file.
    size: Value,
    offset: Value,
    unpacked: bool,
    executable: bool,
    /// From the archive's root.
    link: Option<String>,
}

/// `unpacked` gives a file of the folder that goes with the archive.
pub(super) fn members(
    bytes: &Bytes,
    budget: &mut Budget,
    unpacked: impl Fn(&str) -> Option<Member>,
) -> Result<Vec<(String, Member)>> {
    let word = |at: usize| bytes.get(at..).and_then(<[u8]>::first_chunk).map_or(0, |word| u32::from_le_bytes(*word));
    let header = bytes.slice(16, word(12).into()).ok_or_else(|| damaged("it ends in the middle of its header"))?;
    let root: Entry = serde_json::from_slice(&header).map_err(|error| damaged(format!("its header: {error}")))?;
    let mut members = Vec::new();
    let mut pending = vec![(String::new(), root)];
    while let Some((path, entry)) = pending.pop() {
        let missing = |why: &str| Member::new(0, Format::Data, Content::Missing(why.into()));
        let member = match (entry.files, entry.link) {
            (Some(files), _) => {
                budget.admit(0)?;
                let folder = if path.is_empty() { path } else { path + "/" };
                pending.extend(files.into_iter().map(|(name, entry)| (format!("{folder}{name}"), entry)));
                continue;
            }
            (_, Some(link)) => Member::link(format!("/{link}")),
            _ if entry.unpacked => {
                unpacked(&path).unwrap_or_else(|| missing("it belongs in the .unpacked folder, and is not there"))
            }
            _ => {
                let start = entry.offset.as_str().map_or(entry.offset.as_u64(), |text| text.parse().ok());
                let start = start.and_then(|at| at.checked_add(8 + u64::from(word(4))));
                match start.zip(entry.size.as_u64()).map(|(start, size)| bytes.slice(start, size)) {
                    Some(Some(content)) => Member { executable: entry.executable, ..Member::holding(&path, content) },
                    Some(None) => missing("the archive is truncated before its end"),
                    None => missing(&format!("its size {} or its offset {} is impossible", entry.size, entry.offset)),
                }
            }
        };
        budget.admit(member.size)?;
        members.push((path, member));
    }
    Ok(members)
}
