//! What a verdict on behaviour belongs to. When any part of it changes, the verdict is stale.

use std::collections::{BTreeMap, HashMap, HashSet};

use miette::Result;
use oracle::cases::Given;
use oracle::{Original, Rebuild, Subject};
use serde::Serialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::Context;
use crate::check::{Check, Prepared, with_session};
use crate::paths::file_name;

/// Each thing that a verdict belongs to, by its name in messages.
pub type Fingerprint = BTreeMap<String, String>;

/// What many checks share, so that it is worked out once.
#[derive(Default)]
pub(crate) struct Known {
    /// Versions of programs, by what asks for them. Asking costs a sandbox.
    versions: HashMap<String, String>,
    executor: Option<String>,
    /// By the rebuild's path, its build command, and whether a function is wanted of it.
    rebuilds: HashMap<(String, Option<String>, bool), Fingerprint>,
}

pub(crate) fn short_hash(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(&Sha256::digest(bytes)[..16])
}

pub(crate) fn digest(json: Value) -> String {
    short_hash(json.to_string())
}

pub(crate) fn of_cases(cases: &[Given]) -> (String, String) {
    ("cases".into(), digest(cases.iter().map(|case| case.json.clone()).collect()))
}

impl Prepared {
    pub(crate) fn fingerprint(
        &self,
        context: &Context,
        cases: &[Given],
        search: impl Serialize,
    ) -> Result<Fingerprint> {
        let mut known = Known::default();
        let mut parts = known.of_rebuild(context, &self.check, &self.rebuild)?;
        parts.extend(known.of_the_rest(context, &self.check, &self.original, &self.subject, search)?);
        parts.extend([of_cases(cases)]);
        Ok(parts)
    }
}

/// By content and not by place, so that moving a project or reformatting a check changes nothing.
impl Known {
    /// As [`Self::of_rebuild`], for a rebuild that has not been read.
    pub(crate) fn of_named_rebuild(&mut self, context: &Context, check: &Check) -> Result<Fingerprint> {
        let key = (check.rebuild.clone(), check.build.clone(), check.function.is_some());
        if let Some(parts) = self.rebuilds.get(&key) {
            return Ok(parts.clone());
        }
        let parts = self.of_rebuild(context, check, &check.gather(context)?)?;
        self.rebuilds.insert(key, parts.clone());
        Ok(parts)
    }

    fn of_rebuild(&mut self, context: &Context, check: &Check, rebuild: &Rebuild) -> Result<Fingerprint> {
        let recipe = rebuild.recipe(check.function.is_some());
        let mut parts = Fingerprint::from([
            ("rebuild".into(), rebuild_digest(context, check, rebuild)),
            ("build command".into(), digest(json!(recipe))),
        ]);
        if context.asks_compilers {
            let compilers = self.version(recipe, || with_session(context, |it| rebuild.compilers(it)))?;
            parts.insert("compiler".into(), compilers);
        }
        Ok(parts)
    }

    /// Every part but the rebuild's and the cases'.
    pub(crate) fn of_the_rest(
        &mut self,
        context: &Context,
        check: &Check,
        original: &Original,
        subject: &Subject,
        search: impl Serialize,
    ) -> Result<Fingerprint> {
        let placeless = Check {
            original: original.name.clone(),
            rebuild: String::new(),
            runtime: check.runtime.with_paths(|_| String::new(), file_name),
            state: check.state.clone().with_paths(file_name),
            ..check.clone()
        };
        let mut parts = vec![
            ("original", original.sha256.clone()),
            ("check", digest(json!([placeless, search]))),
            ("oracle", subject.version().to_owned()),
        ];
        parts.extend(contents(subject));
        let processor = self.executor.get_or_insert_with(oracle::executor).clone();
        // A harness has files, and an emulator and a compiler of its own.
        if let Subject::Function(oracle::Function { harness, .. }) = subject {
            parts.extend(harness.files().map(|(part, bytes)| (part, short_hash(&bytes))));
            if context.asks_compilers {
                let own =
                    self.version(harness.executor_script(), || with_session(context, |it| harness.executor(it)))?;
                parts.push(("executor", format!("{own}; {processor}")));
            }
        } else if let Subject::Placed(oracle::Placed { names, compiler, .. }) = subject {
            parts.push(("symbols", digest(json!(names))));
            if context.asks_compilers {
                let own =
                    self.version(compiler.identity_script(), || with_session(context, |it| compiler.identity(it)))?;
                parts.push(("executor", own));
            }
        } else if let Subject::Method(method) = subject {
            if context.asks_compilers {
                let script = method.code.runtime.version_script();
                let runtime = self.version(script.into(), || {
                    let output =
                        context.sandboxes.open(sandbox::Spec::default())?.run(&sandbox::Command::shell(script), &[])?;
                    Ok(String::from_utf8_lossy(&output.stdout).lines().next().unwrap_or_default().to_owned())
                })?;
                parts.push(("executor", format!("{runtime}; {processor}")));
            }
        } else {
            parts.push(("executor", processor));
        }
        Ok(parts.into_iter().map(|(part, value)| (part.to_owned(), value)).collect())
    }

    fn version(&mut self, asking: String, ask: impl FnOnce() -> Result<String>) -> Result<String> {
        if let Some(version) = self.versions.get(&asking) {
            return Ok(version.clone());
        }
        let version = ask()?;
        self.versions.insert(asking, version.clone());
        Ok(version)
    }
}

/// A build command picks files by name, so in a folder their names count too.
fn rebuild_digest(context: &Context, check: &Check, rebuild: &Rebuild) -> String {
    let hashes = rebuild.hashes();
    let listed = check.build.as_ref().and_then(|_| context.files.list(&check.rebuild).ok());
    // Not all of a folder is gathered, and the path of what is may start anywhere above it.
    let gathered: HashSet<&str> = hashes
        .keys()
        .flat_map(|path| std::iter::successors(Some(path.as_str()), |path| Some(path.split_once('/')?.1)))
        .collect();
    let names = listed.iter().flatten().filter(|name| gathered.contains(name.as_str()));
    digest(hashes.values().chain(names).cloned().collect())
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
        Subject::Method(method) => {
            let files = method.code.files.iter().map(|(_, bytes)| bytes.as_slice());
            vec![("original's imports", digest(files.chain([method.translator.as_bytes()])))]
        }
        _ => Vec::new(),
    };
    parts.into_iter().filter_map(|(part, digest)| Some((part, digest?))).collect()
}
