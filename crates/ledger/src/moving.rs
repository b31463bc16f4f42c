//! The host paths in a project's records, which follow its folder.
//!
//! Evidence stays as it was seen, and so does what people and models said.

use std::path::Path;

use rusqlite::{Connection, params};
use serde_json::Value;

use crate::projects::Known;
use crate::{Ledger, Scope};

/// Where records hold such a path, or a map whose keys are paths. `*` is each element of a list.
pub(crate) const IN_EVENTS: &[&[&str]] =
    &[&["order", "target_path"], &["order", "into"], &["patch", "root"], &["ending", "verdicts", "*", "original"]];
pub(crate) const IN_VERDICTS: &[&[&str]] = &[&["original"], &["rebuild"], &["rebuild_files"]];

/// Where `path` is now. One outside the project has come along if a folder above both is what moved.
fn moved(path: &str, from: &Path, to: &Path) -> Option<String> {
    let path = Path::new(path);
    for (old, new) in from.ancestors().zip(to.ancestors()) {
        if let Ok(rest) = path.strip_prefix(old) {
            let now = if rest.as_os_str().is_empty() { new.to_owned() } else { new.join(rest) };
            let has_moved = old == from || (!path.exists() && now.exists());
            return has_moved.then(|| now.to_string_lossy().into_owned());
        }
        if old.file_name() != new.file_name() {
            break;
        }
    }
    None
}

fn follow(value: &mut Value, steps: &[&str], from: &Path, to: &Path) {
    match (steps, value) {
        ([], Value::String(path)) => {
            if let Some(now) = moved(path, from, to) {
                *path = now;
            }
        }
        ([], Value::Object(by_path)) => {
            for (path, held) in std::mem::take(by_path) {
                by_path.insert(moved(&path, from, to).unwrap_or(path), held);
            }
        }
        (["*", rest @ ..], Value::Array(items)) => {
            for item in items {
                follow(item, rest, from, to);
            }
        }
        ([field, rest @ ..], Value::Object(fields)) => {
            if let Some(inner) = fields.get_mut(*field) {
                follow(inner, rest, from, to);
            }
        }
        _ => {}
    }
}

/// `None` if nothing in the record has moved.
fn record(body: &str, places: &[&[&str]], from: &Path, to: &Path) -> Option<String> {
    let old: Value = serde_json::from_str(body).ok()?;
    let mut new = old.clone();
    for steps in places {
        follow(&mut new, steps, from, to);
    }
    (new != old).then(|| new.to_string())
}

pub(crate) fn records(connection: &Connection, scope: &Scope, from: &Path, to: &Path) -> rusqlite::Result<()> {
    let of_events = "task IN (SELECT seq FROM tasks WHERE scope = ?1)";
    let of_verdicts = "scope = ?1 OR task IN (SELECT 't' || seq FROM tasks WHERE scope = ?1)";
    for (table, test, places) in [("events", of_events, IN_EVENTS), ("verdicts", of_verdicts, IN_VERDICTS)] {
        let mut select = connection.prepare(&format!("SELECT seq, body FROM {table} WHERE {test}"))?;
        let mut changed = Vec::new();
        for row in select.query_map([&scope.0], |row| <(i64, String)>::try_from(row))? {
            let (seq, body) = row?;
            changed.extend(record(&body, places, from, to).map(|body| (seq, body)));
        }
        let mut update = connection.prepare(&format!("UPDATE {table} SET body = ? WHERE seq = ?"))?;
        for (seq, body) in changed {
            update.execute(params![body, seq])?;
        }
    }
    Ok(())
}

impl Ledger {
    /// A new record, with its paths as they are now: the project may have moved on while this process worked.
    pub(crate) fn placed(&self, connection: &Connection, body: String, places: &[&[&str]]) -> rusqlite::Result<String> {
        let Some(home) = &self.home else { return Ok(body) };
        match Known::of(connection, &home.scope)? {
            Some(now) if now.folder != home.folder => {
                Ok(record(&body, places, &home.folder, &now.folder).unwrap_or(body))
            }
            _ => Ok(body),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_follows_the_project_or_a_folder_above_that_moved_with_it() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name: &str| folder.path().join(name);
        std::fs::create_dir_all(at("new/beside")).unwrap();
        let now = |name: &str| moved(at(name).to_str().unwrap(), &at("old/project"), &at("new/project"));
        let expected = |name: &str| Some(at(name).display().to_string());
        assert_eq!(now("old/project"), expected("new/project"));
        assert_eq!(now("old/project/not/yet"), expected("new/project/not/yet"));
        assert_eq!(now("old/beside"), expected("new/beside"));
        assert_eq!([now("old/project2"), now("elsewhere")], [None, None]);
        assert_eq!(moved("relative.c", &at("old"), &at("new")), None);
    }
}
