//! What a verdict on behaviour belongs to. When any part of it changes, the verdict is stale.

use std::collections::{BTreeMap, HashSet};

use miette::Result;
use oracle::cases::Given;
use oracle::{Original, Subject};
use serde::Serialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::check::{Check, Prepared, with_session};
use super::paths::file_name;
use crate::Context;

/// Each thing that a verdict belongs to, by its name in messages.
pub type Fingerprint = BTreeMap<String, String>;

/// The versions of the compilers, by recipe. Asking costs a sandbox.
pub(super) type Compilers = BTreeMap<String, String>;

pub(super) fn short_hash(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(&Sha256::digest(bytes)[..16])
}

pub(super) fn digest(json: Value) -> String {
    short_hash(json.to_string())
}

impl Prepared {
    /// By content and not by place, so that moving a project or reformatting a check changes nothing.
    pub(super) fn fingerprint(
        &self,
        context: &Context,
        cases: &[Given],
        search: impl Serialize,
        known: &mut Compilers,
    ) -> Result<Fingerprint> {
        let recipe = self.rebuild.recipe(self.check.function.is_some());
        if !known.contains_key(&recipe) {
            known.insert(recipe.clone(), with_session(context, |session| self.rebuild.compilers(session))?);
        }
        let check = Check {
            original: self.original.name.clone(),
            rebuild: String::new(),
            runtime: self.check.runtime.with_paths(|_| String::new(), file_name),
            state: self.check.state.clone().with_paths(file_name),
            ..self.check.clone()
        };
        let parts = [
            ("original", self.original.sha256.clone()),
            ("rebuild", self.rebuild_digest(context)),
            ("compiler", known[&recipe].clone()),
            ("build command", digest(json!(recipe))),
            ("check", digest(json!([check, search]))),
            ("cases", digest(cases.iter().map(|case| case.json.clone()).collect())),
            ("executor", oracle::executor()),
            ("oracle", oracle::VERSION.to_owned()),
        ];
        let parts = parts.into_iter().chain(contents(&self.subject)).chain(harness(context, &self.subject, known)?);
        Ok(parts.map(|(part, value)| (part.to_owned(), value)).collect())
    }

    /// A build command picks files by name, so in a folder their names count too.
    fn rebuild_digest(&self, context: &Context) -> String {
        let hashes = self.rebuild.hashes();
        let listed = self.check.build.as_ref().and_then(|_| context.files.list(&self.check.rebuild).ok());
        // Not all of a folder is gathered, and the path of what is may start anywhere above it.
        let gathered: HashSet<&str> = hashes
            .keys()
            .flat_map(|path| std::iter::successors(Some(path.as_str()), |path| Some(path.split_once('/')?.1)))
            .collect();
        let names = listed.iter().flatten().filter(|name| gathered.contains(name.as_str()));
        digest(hashes.values().chain(names).cloned().collect())
    }
}

/// The parts for the files that a subject was read from.
fn contents(subject: &Subject) -> Vec<(&'static str, String)> {
    fn digest<T: AsRef<[u8]>>(files: impl IntoIterator<Item = T>) -> Option<String> {
        let hashes: Vec<_> = files.into_iter().map(Sha256::digest).collect();
        (!hashes.is_empty()).then(|| short_hash(hashes.concat()))
    }
    let libraries = |libraries: &[Original]| digest(libraries.iter().map(|library| &library.sha256));
    let parts = match subject {
        Subject::Program(program) => {
            vec![("samples", digest(&program.samples)), ("libraries", libraries(&program.libraries))]
        }
        Subject::Scenario(scenario) => {
            vec![("scenario", digest([scenario.meaning()])), ("libraries", libraries(&scenario.libraries))]
        }
        Subject::Script(script) => vec![("original's imports", digest(script.sources.hashes().into_values()))],
        _ => Vec::new(),
    };
    parts.into_iter().filter_map(|(part, digest)| Some((part, digest?))).collect()
}

/// The parts for a harness: its files, and an executor that names the emulator and the compiler.
fn harness(context: &Context, subject: &Subject, known: &mut Compilers) -> Result<Vec<(&'static str, String)>> {
    let Subject::Function(oracle::Function { harness: Some(harness), .. }) = subject else { return Ok(Vec::new()) };
    let script = harness.executor_script();
    if !known.contains_key(&script) {
        known.insert(script.clone(), with_session(context, |session| harness.executor(session))?);
    }
    let files = harness.files().map(|(part, bytes)| (part, short_hash(bytes)));
    Ok(files.chain([("executor", format!("{}; {}", known[&script], oracle::executor()))]).collect())
}
