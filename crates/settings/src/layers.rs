//! Reads each source of settings and lays one over the other.

use std::io::Read;
use std::path::Path;

use miette::{Result, miette};
use serde::de::DeserializeOwned;
use toml::{Table, Value};

use crate::project::ModelChoice;
use crate::{DESCRIBED, FORMAT, Project, Reflex, SpecialistKind, Values};

const MAX_FILE_BYTES: u64 = 1 << 20;

/// Also drops what `project` says of a specialist of another kind than the user has chosen.
pub(crate) fn resolve(config_file: &Path, project: &mut Project) -> Result<Values> {
    let text = read(config_file)?;
    check(&parse(config_file, &text)?, &config_file.display().to_string())?;
    let mut table: Table = parse(config_file, &text)?;
    let mut overridden = Vec::new();
    for setting in DESCRIBED {
        if let (Some(variable), Some(text)) = (setting.variable, setting.in_variable()) {
            let (section, key) = setting.section_and_key();
            set(&mut table, section, key, setting.read(&text, variable)?);
            values(table.clone(), variable)?;
            overridden.push((section, key));
        }
    }
    project.beneath = values(table.clone(), "the settings")?;
    let chosen = table.get("specialist").and_then(|specialist| specialist.get("kind")?.clone().try_into().ok());
    if chosen.zip(project.specialist.kind).is_some_and(|(chosen, wanted): (SpecialistKind, _)| chosen != wanted) {
        project.specialist = ModelChoice::default();
    }
    // The kind decides which provider gets the target, so only the user sets it.
    let specialist = ModelChoice { kind: None, ..project.specialist.clone() };
    for (role, choice) in [("orchestrator", &project.orchestrator), ("specialist", &specialist)] {
        for (key, value) in Table::try_from(choice).unwrap_or_default() {
            if !overridden.contains(&(role, &key)) {
                set(&mut table, role, &key, value);
            }
        }
    }
    values(table, "the settings")
}

/// What the parser said, with Rust's names of types in words.
fn in_words(error: &toml::de::Error) -> String {
    let types = [
        ("expected u32", "expected a whole number from 0 to 4294967295"),
        ("expected u64", "expected a whole number that is not negative"),
        ("expected f64", "expected a number"),
    ];
    types.iter().fold(error.message().to_owned(), |said, (name, words)| said.replace(name, words))
}

fn set(table: &mut Table, section: &str, key: &str, value: Value) {
    if let Value::Table(section) = table.entry(section).or_insert_with(|| Table::new().into()) {
        section.insert(key.to_owned(), value);
    }
}

pub(crate) fn values(table: Table, source: &str) -> Result<Values> {
    let values = table.try_into().map_err(|error: toml::de::Error| {
        miette!(code = "bad_setting", help = "docs/settings.md lists every setting", "{source}: {}", in_words(&error))
    })?;
    check(&values, source)?;
    Ok(values)
}

fn check(values: &Values, source: &str) -> Result<()> {
    let refuse = |what: &str| {
        Err(miette!(code = "bad_setting", help = "docs/settings.md lists every setting", "{source}: {what}"))
    };
    let caps = values.caps;
    let amounts = [caps.cost, caps.minutes, caps.turns.into(), caps.parallel.into(), caps.builder_turns.into()];
    if caps.tokens == 0 || !amounts.iter().all(|amount| amount.is_finite() && *amount > 0.0) {
        return refuse("every cap must be a number above zero");
    }
    let Reflex { route_threshold, gate_threshold, flag_threshold, stop_threshold, relevance_threshold, .. } =
        values.reflex;
    let thresholds = [route_threshold, gate_threshold, flag_threshold, stop_threshold, relevance_threshold];
    if !thresholds.iter().all(|threshold| (0.0..=1.0).contains(threshold)) {
        return refuse("a threshold must be from 0 to 1");
    }
    if !(0.01..=8.0).contains(&values.reflex.jev_seconds) {
        return refuse("jev_seconds must be from 0.01 to 8");
    }
    if values.orchestrator.kind != SpecialistKind::Builtin || values.orchestrator.command.is_some() {
        return refuse("only the specialist has a `kind` and a `command`");
    }
    for model in [&values.orchestrator, &values.specialist] {
        if [model.input_price, model.output_price].iter().flatten().any(|price| !price.is_finite() || *price < 0.0) {
            return refuse("a price must be zero or more");
        }
        if model.context_tokens.is_some_and(|tokens| tokens < 1024) {
            return refuse("context_tokens must be at least 1024");
        }
    }
    Ok(())
}

/// The text of a settings file. A missing file is an empty one.
pub(crate) fn read(path: &Path) -> Result<String> {
    let unreadable = |error: std::io::Error| {
        miette!(
            code = "bad_setting",
            help = "it must be a readable text file",
            "cannot read {}: {error}",
            path.display()
        )
    };
    let mut bytes = Vec::new();
    match std::fs::File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)) {
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(unreadable(error)),
        Ok(size) if size as u64 > MAX_FILE_BYTES => {
            Err(miette!(code = "bad_setting", help = "shorten it", "{} is larger than 1 MiB", path.display()))
        }
        _ => Ok(host::text(&bytes).map_err(unreadable)?.into_owned()),
    }
}

pub(crate) fn parse<T: DeserializeOwned>(path: &Path, text: &str) -> Result<T> {
    let malformed = |error: toml::de::Error| {
        miette!(
            code = "bad_setting",
            help = "correct that line; docs/settings.md describes settings, and docs/agents.md findings",
            "{}, {}",
            path.display(),
            host::mistake_at(text, error.span().unwrap_or_default().start, &in_words(&error))
        )
    };
    // The version comes first: a newer file may hold keys that this build would call unknown.
    let table: Table = toml::from_str(text).map_err(malformed)?;
    if let Some(format) = table.get("format").and_then(Value::as_integer).filter(|format| *format != i64::from(FORMAT))
    {
        return Err(miette!(
            code = "newer_format",
            help = "upgrade reprove",
            "{} has format {format}, and this reprove reads format {FORMAT}",
            path.display()
        ));
    }
    toml::from_str(text).map_err(malformed)
}
