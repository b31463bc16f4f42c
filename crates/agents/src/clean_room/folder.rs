//! The user's folder as room B gets it. Each file crosses only if its name and its text pass the filter.

use std::collections::BTreeSet;

use miette::Result;

use super::filter::Filter;
use crate::findings;
use crate::run::Run;
use crate::workspace::{Snapshot, left_out};

const BARRED: &str = "room B may not see it";
/// The filter takes about this much text at once. It needs many times as much memory.
const BATCH_BYTES: usize = 2 << 20;

struct TextFile {
    path: String,
    /// The path, then the content.
    text: String,
}

/// The files that may cross, and each that may not with the reason.
pub fn furnish(run: &Run) -> Result<(Snapshot, Vec<String>)> {
    let (mut snapshot, mut withheld) = import(run)?;
    if snapshot.0.is_empty() {
        return Ok((snapshot, withheld));
    }
    for (path, why) in screen(run, &snapshot)? {
        snapshot.0.remove(&path);
        withheld.push(left_out(&path, &format!("{BARRED}: {why:.120}")));
    }
    Ok((snapshot, withheld))
}

/// The folder without the target, and without what earlier analyses left there.
fn import(run: &Run) -> Result<(Snapshot, Vec<String>)> {
    let Some(into) = &run.order.into else { return Ok(Default::default()) };
    let originals: BTreeSet<String> =
        run.subject.files.values().filter_map(|path| run.context.file_hash(path)).collect();
    let project = run.context.project().canonicalize().unwrap_or_default();
    let analysis = [findings::FOLDER, "checks", "annotations", settings::PROJECT_FILE].map(|name| project.join(name));
    Snapshot::import(&run.context.ledger, into, |name, hash| {
        let is_analysis = analysis.iter().any(|path| into.join(name).starts_with(path));
        (originals.contains(hash) || is_analysis).then_some(BARRED)
    })
}

/// The path of each file that fails the filter, with the first reason.
fn screen(run: &Run, snapshot: &Snapshot) -> Result<Vec<(String, String)>> {
    let originals: Vec<String> = run.subject.files.values().map(|path| path.display().to_string()).collect();
    let filter = Filter::new(&run.context, originals.iter(), &super::allowed(run))?;
    let mut failed = Vec::new();
    let mut batch = Vec::new();
    let mut batch_bytes = 0;
    for path in snapshot.0.keys() {
        let Some(hash) = snapshot.hash(path) else { continue };
        let bytes = run.context.ledger.blob(hash)?;
        match host::text(&bytes) {
            Ok(text) if !text.contains('\0') => {
                batch.push(TextFile { path: path.clone(), text: format!("{path}\n{text}") });
                batch_bytes += text.len();
            }
            _ => failed.push((path.clone(), "it is not UTF-8 text, so it cannot be screened".to_owned())),
        }
        if batch_bytes >= BATCH_BYTES {
            failed.extend(leaking(&filter, std::mem::take(&mut batch)));
            batch_bytes = 0;
        }
    }
    failed.extend(leaking(&filter, batch));
    Ok(failed)
}

fn leaking(filter: &Filter, files: Vec<TextFile>) -> Vec<(String, String)> {
    let texts: Vec<&str> = files.iter().map(|file| file.text.as_str()).collect();
    let leaks = filter.leaks_of_each(&texts);
    files.into_iter().zip(leaks).filter_map(|(file, leaks)| Some((file.path, leaks.into_iter().next()?))).collect()
}
