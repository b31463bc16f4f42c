//! A check kept in the project: `checks/NAME.toml`, with its cases in `checks/NAME.cases.jsonl`.

use std::collections::HashSet;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use host::UserFile;
use miette::{Report, Result, miette};
use oracle::cases::Given;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use toml_edit::DocumentMut;

use crate::check::{Check, Prepared};
use crate::checked::Checked;
use crate::runtime::Runtime;
use crate::state::State;
use crate::{Context, MAX_FILE_BYTES};
use crate::{fingerprint, paths};

pub(crate) const FOLDER: &str = "checks";
/// The part of a fingerprint for the counterexamples that were tried and are not in the file of cases.
pub(crate) const LACKED: &str = "counterexamples";
const FORMAT: u32 = 1;
const MAX_CHECK_BYTES: u64 = 1 << 20;

/// How a saved check searches.
#[derive(Clone, Copy, Serialize)]
pub(crate) struct Searching {
    pub seconds: Option<f64>,
    pub generate: bool,
}

/// The keys are `verify`'s flags. Spelt out, since a flattened [`Check`] could not refuse a misspelt one.
#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct CheckFile {
    format: Option<u32>,
    original: String,
    function: Option<String>,
    signature: Option<String>,
    #[serde(default, deserialize_with = "one_or_many", skip_serializing_if = "Vec::is_empty")]
    domain: Vec<String>,
    rebuild: String,
    symbol: Option<String>,
    build: Option<String>,
    #[serde(default, deserialize_with = "one_or_many", skip_serializing_if = "Vec::is_empty")]
    args: Vec<String>,
    #[serde(default, deserialize_with = "one_or_many", skip_serializing_if = "Vec::is_empty")]
    mask: Vec<String>,
    samples: Option<String>,
    #[serde(default, deserialize_with = "one_or_many", skip_serializing_if = "Vec::is_empty")]
    library: Vec<String>,
    round_trip: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    loose_rejects: bool,
    scenario: Option<String>,
    header: Option<String>,
    #[serde(default, deserialize_with = "one_or_many", skip_serializing_if = "Vec::is_empty")]
    declare: Vec<String>,
    steps: Option<u32>,
    x87: Option<String>,
    driver: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    cross: bool,
    seconds: Option<f64>,
    no_generate: Option<bool>,
}

fn one_or_many<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a string, or an array of strings")]
    enum Strings {
        One(String),
        Many(Vec<String>),
    }
    Strings::deserialize(from).map(|strings| match strings {
        Strings::One(one) => vec![one],
        Strings::Many(many) => many,
    })
}

pub(crate) struct Saved {
    pub name: String,
    pub file: PathBuf,
    pub cases: Vec<Given>,
}

/// The file of the check with this name. Empty for none, and for an address comment.
pub(crate) fn path_of(check: Option<&str>) -> String {
    check.filter(|name| !name.contains(':')).map(|name| format!("{FOLDER}/{name}.toml")).unwrap_or_default()
}

pub(crate) fn malformed(file: &str, why: impl std::fmt::Display) -> Report {
    miette!(
        code = "bad_check",
        help = "a check's keys are the flags of `reprove verify` or `reprove match`; docs/checks.md lists them",
        "{file}: {why}"
    )
}

pub(crate) fn unwritable(path: &Path, error: impl std::fmt::Display) -> Report {
    miette!(
        code = "unwritable_file",
        help = "check the folder's permissions, and that the disk has room; the file is as it was",
        "cannot write {}: {error}",
        path.display()
    )
}

impl Check {
    /// As the text of `checks/NAME.toml`. Its paths must be relative to the project already.
    pub fn to_toml(&self) -> String {
        let mut document = toml::to_string(self).unwrap_or_default().parse::<DocumentMut>().unwrap_or_default();
        document.retain(|_, item| item.as_array().is_none_or(|list| !list.is_empty()));
        format!("format = {FORMAT}\n{document}")
    }
}

impl Saved {
    /// Without its cases.
    pub(crate) fn named(context: &Context, name: &str) -> Self {
        Self { name: name.into(), file: context.project().join(FOLDER).join(format!("{name}.toml")), cases: Vec::new() }
    }

    pub(crate) fn open(context: &Context, name: &str) -> Result<Self> {
        let mut saved = Self::named(context, name);
        let bytes = saved.read(&saved.cases_file(), MAX_FILE_BYTES)?;
        saved.cases = oracle::cases::parse(&format!("{FOLDER}/{name}.cases.jsonl"), &bytes)?;
        Ok(saved)
    }

    /// A missing file is an empty one. A repository comes from anyone, so a link in it is not followed.
    fn read(&self, path: &Path, limit: u64) -> Result<Vec<u8>> {
        let name = path.display().to_string();
        let parts_in_project = self.name.split('/').count() + 1;
        if path.ancestors().take(parts_in_project).any(Path::is_symlink) {
            return Err(malformed(&name, "it is behind a link, and must be a plain file in the project"));
        }
        let mut bytes = Vec::new();
        match std::fs::File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes)) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(malformed(&name, error)),
            Ok(size) if size as u64 > limit => Err(malformed(&name, format!("it is larger than {} MiB", limit >> 20))),
            _ => Ok(bytes),
        }
    }

    /// Those of the `remembered` counterexamples that its cases lack.
    fn lacks(&self, mut remembered: Vec<Value>) -> Vec<Value> {
        remembered.retain(|input| self.cases.iter().all(|case| case.json != *input));
        remembered
    }

    pub(crate) fn lacked_digest(&self, remembered: Vec<Value>) -> Option<String> {
        let lacked = self.lacks(remembered);
        (!lacked.is_empty()).then(|| fingerprint::digest(lacked.into()))
    }

    /// What a run of the check must try.
    pub(crate) fn cases_and_counterexamples(&self, context: &Context, prepared: &Prepared) -> Result<Vec<Given>> {
        let lacked = self.lacks(prepared.remembered(context)?);
        Ok([prepared.subject.settle(self.cases.clone())?, Given::numbered(&lacked)].concat())
    }

    fn cases_file(&self) -> PathBuf {
        self.file.with_extension("cases.jsonl")
    }

    pub(crate) fn shown(&self) -> String {
        format!("{FOLDER}/{}.toml", self.name)
    }

    fn text(&self) -> Result<String> {
        let bytes = self.read(&self.file, MAX_CHECK_BYTES)?;
        Ok(host::text(&bytes).map_err(|error| malformed(&self.shown(), error))?.into_owned())
    }

    fn mistake(&self, text: &str, span: Option<std::ops::Range<usize>>, said: &str) -> miette::Report {
        malformed(&self.shown(), host::mistake_at(text, span.unwrap_or_default().start, said))
    }

    pub(crate) fn document(&self) -> Result<DocumentMut> {
        self.document_of(&self.text()?)
    }

    fn document_of(&self, text: &str) -> Result<DocumentMut> {
        let document =
            text.parse::<DocumentMut>().map_err(|error| self.mistake(text, error.span(), error.message()))?;
        match document.get("format").and_then(|format| format.as_integer()).filter(|format| *format > FORMAT.into()) {
            Some(format) => Err(miette!(
                code = "newer_format",
                help = "update reprove",
                "{} has format {format}, and this reprove reads {FORMAT}",
                self.shown()
            )),
            None => Ok(document),
        }
    }

    pub(crate) fn parse<T: serde::de::DeserializeOwned>(&self) -> Result<T> {
        let text = self.text()?;
        self.document_of(&text)?;
        toml::from_str(&text).map_err(|error| self.mistake(&text, error.span(), error.message()))
    }

    /// The check, with its paths made absolute.
    pub(crate) fn check(&self, context: &Context) -> Result<(Check, Searching)> {
        let file: CheckFile = self.parse()?;
        let CheckFile {
            original,
            function,
            signature,
            domain,
            rebuild,
            symbol,
            build,
            args,
            mask,
            header,
            declare,
            steps,
            x87,
            driver,
            cross,
            seconds,
            no_generate,
            samples,
            library,
            round_trip,
            loose_rejects,
            scenario,
            ..
        } = file;
        let within = |path: &str| paths::within(context, path);
        let target = |name: &str| paths::target(context, name);
        let original = target(&original);
        let runtime = Runtime { samples, library, round_trip, loose_rejects, scenario, diff_image: None };
        let runtime = runtime.with_paths(within, target);
        let check = Check {
            original,
            function,
            signature,
            domain,
            rebuild: within(&rebuild),
            symbol,
            build,
            args,
            mask,
            runtime,
            state: State { header, declare, steps, x87, driver, cross }.with_paths(within),
        };
        Ok((check, Searching { seconds, generate: no_generate != Some(true) }))
    }

    /// Writes the check, with paths relative to the project. What it leaves out stays as it is in the file.
    pub(crate) fn write(&self, context: &Context, check: &Check, searching: Searching) -> Result<()> {
        let relative = |path: &str| paths::relative(context, path);
        let Check { original, function, signature, domain, rebuild, symbol, build, args, mask, runtime, state } =
            check.clone();
        let Runtime { samples, library, round_trip, loose_rejects, scenario, .. } =
            runtime.with_paths(relative, relative);
        let State { header, declare, steps, x87, driver, cross } = state.with_paths(relative);
        // No flag turns it off again, so it is as the command has it.
        let is_stated = !searching.generate || self.document()?.contains_key("no_generate");
        let file = CheckFile {
            format: Some(FORMAT),
            original: relative(&original),
            function,
            signature,
            domain,
            rebuild: relative(&rebuild),
            symbol,
            build,
            args,
            mask,
            header,
            declare,
            steps,
            x87,
            driver,
            cross,
            seconds: searching.seconds,
            no_generate: is_stated.then_some(!searching.generate),
            samples,
            library,
            round_trip,
            loose_rejects,
            scenario,
        };
        self.store(context, &check.comparison(), &file)
    }

    /// Appends the cases that the file lacks, under a heading. Nothing is ever taken out of it.
    pub(crate) fn add_cases(&mut self, heading: &str, cases: impl IntoIterator<Item = Value>) -> Result<()> {
        let mut known: HashSet<String> = self.cases.iter().map(|case| case.json.to_string()).collect();
        let new: Vec<Value> = cases.into_iter().filter(|json| known.insert(json.to_string())).collect();
        if new.is_empty() {
            return Ok(());
        }
        let path = self.cases_file();
        let file = UserFile::lock(&path).map_err(|error| unwritable(&path, error))?;
        let old = self.read(&path, MAX_FILE_BYTES)?;
        let old = host::text(&old).map_err(|error| malformed(&path.display().to_string(), error))?;
        let opening = if old.is_empty() { oracle::cases::header().into() } else { old };
        let lines: String = new.iter().map(|json| format!("{json}\n")).collect();
        file.replace(format!("{opening}\n# {heading}\n{lines}").as_bytes())
            .map_err(|error| unwritable(&path, error))?;
        self.cases.extend(Given::numbered(&new));
        Ok(())
    }

    /// Makes a result this check's: its counterexample becomes a case, and it stands for the cases as they now are.
    pub(crate) fn adopt(&mut self, context: &Context, prepared: &Prepared, checked: &mut Checked) -> Result<()> {
        if !context.caller.is_model() {
            self.add_cases("counterexample", checked.report.counterexample.as_ref().map(|found| found.input.clone()))?;
        }
        checked.check = Some(self.name.clone());
        checked.fingerprint.extend([fingerprint::of_cases(&self.cases)]);
        // A model's run tries these too, and may not add them to the file.
        if let Some(digest) = self.lacked_digest(prepared.remembered(context)?) {
            checked.fingerprint.insert(LACKED.to_owned(), digest);
        }
        Ok(())
    }
}
