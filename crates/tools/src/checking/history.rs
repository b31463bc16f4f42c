//! Which of the ledger's verdicts still hold, as far as files alone can tell.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ledger::{Ledger, Verdict, VerdictRecord};
use miette::Result;
use reflex::Standing;

use super::bytes::Present;

/// Whether it is a verdict on bytes that another version of the oracle gave.
pub fn is_outdated(record: &VerdictRecord) -> bool {
    record.is_by_bytes() && record.result["fingerprint"]["oracle"] != matching::VERSION
}

/// Where each rebuild that was ever checked stands, by the hashes of its files and of the original. Their paths are
/// taken from each of `folders`. A verdict on bytes also needs the project's flags and names to be what they were.
/// This starts no sandbox, so unlike `status` it does not see a new compiler.
pub fn standings(ledger: &Ledger, folders: &[&Path], cache: &Path) -> Result<Vec<Standing>> {
    let mut hashes = BTreeMap::new();
    let mut is = |path: PathBuf, sha256: &str| {
        hashes.entry(path).or_insert_with_key(|path| target::file_hash(path, cache).ok()).as_deref() == Some(sha256)
    };
    let (records, mut present) = (ledger.verdicts()?, Present::default());
    let mut all: BTreeMap<(&str, &str, &str), Option<&VerdictRecord>> = BTreeMap::new();
    for record in &records {
        let VerdictRecord { verdict, original, original_sha256, function, rebuild, rebuild_files, result, .. } = record;
        let by_this_oracle = if record.is_by_bytes() {
            !is_outdated(record) && folders.iter().any(|folder| present.upholds(record, folder))
        } else {
            *verdict == Verdict::Differs || result["fingerprint"]["oracle"] == oracle::VERSION
        };
        let is_current = by_this_oracle
            && is(original.into(), original_sha256)
            && folders.iter().any(|folder| rebuild_files.iter().all(|(path, sha256)| is(folder.join(path), sha256)));
        let name = function.as_deref().or(result["original"].as_str()).unwrap_or(original);
        let slot = all.entry((name, original_sha256, rebuild)).or_default();
        if is_current && !slot.is_some_and(|earlier| earlier.outlasts(record)) {
            *slot = Some(record);
        }
    }
    let verdicts = all.into_iter().map(|((name, ..), record)| (name.to_owned(), record.map(|record| record.verdict)));
    Ok(verdicts.map(|(name, verdict)| Standing { name, verdict }).collect())
}
