//! Saves a check under a name. It never takes another check's place, and it keeps what the user wrote in the file.

use std::path::Path;

use host::UserFile;
use miette::{IntoDiagnostic, Result, miette};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use toml_edit::DocumentMut;

use crate::Context;
use crate::bytes::{ByteCheck, project_target};
use crate::check::Check;
use crate::layout;
use crate::paths::file_name;
use crate::saved::{Saved, unwritable};

const MOST_NAME_BYTES: usize = 200;

/// What a check compares with what. Two that agree in this are one check, whatever else has been changed.
#[derive(Clone, Debug, Default)]
pub struct Comparison {
    by_bytes: bool,
    original: String,
    function: Option<String>,
    rebuild: String,
    driver: Option<String>,
    scenario: Option<String>,
    args: Vec<String>,
}

impl Check {
    pub fn comparison(&self) -> Comparison {
        Comparison {
            by_bytes: false,
            original: self.original.clone(),
            function: self.function.clone(),
            rebuild: self.rebuild.clone(),
            driver: self.state.driver.clone(),
            scenario: self.runtime.scenario.clone(),
            args: self.args.clone(),
        }
    }
}

impl ByteCheck {
    pub fn comparison(&self, context: &Context) -> Comparison {
        Comparison {
            by_bytes: true,
            original: self.original.clone().or_else(|| project_target(context)).unwrap_or_default(),
            function: self.function.clone(),
            rebuild: self.rebuild.clone().unwrap_or_default(),
            ..Comparison::default()
        }
    }
}

impl Comparison {
    /// Whether `--save name` would be accepted for this check.
    pub fn may_be_saved_as(&self, context: &Context, name: &str) -> bool {
        Saved::named(context, name).check_is_for(context, self).is_ok()
    }

    /// The first key in which the check that is `saved` is another one.
    fn departs_from(&self, context: &Context, saved: &Comparison) -> Option<&'static str> {
        // What is opened here is no part of the call's evidence.
        let context = &context.for_one_call();
        let same_file = |one: &str, other: &str| match (context.target(one), context.target(other)) {
            (Ok(one), Ok(other)) => one == other,
            _ => std::path::absolute(one).ok() == std::path::absolute(other).ok(),
        };
        let same_if_any = |one: &Option<String>, other: &Option<String>| match (one, other) {
            (Some(one), Some(other)) => same_file(one, other),
            _ => one == other,
        };
        // A program may act on the name that it is called by.
        let same_name = self.function.is_some() || file_name(&self.original) == file_name(&saved.original);
        let keeps_args = self.args.is_empty() || saved.args.iter().all(|template| self.args.contains(template));
        let agreements = [
            ("kind", self.by_bytes == saved.by_bytes),
            ("original", same_name && same_file(&self.original, &saved.original)),
            ("function", self.has_function_of(context, saved)),
            ("rebuild", same_file(&self.rebuild, &saved.rebuild)),
            ("driver", same_if_any(&self.driver, &saved.driver)),
            ("scenario", same_if_any(&self.scenario, &saved.scenario)),
            ("args", keeps_args),
        ];
        agreements.into_iter().find(|(_, agrees)| !agrees).map(|(key, _)| key)
    }

    /// One may give its name, and the other its address.
    fn has_function_of(&self, context: &Context, other: &Comparison) -> bool {
        let address = |function: &Option<String>| {
            let wanted = function.as_deref()?;
            wanted
                .parse()
                .ok()
                .or_else(|| Some(context.open_target(&self.original).ok()?.function(wanted).ok()?.address))
        };
        self.function == other.function
            || address(&self.function).is_some_and(|at| Some(at) == address(&other.function))
    }
}

/// `given`, with each field that it leaves out taken from `kept`.
pub(crate) fn filled<T: Serialize + DeserializeOwned>(given: &T, kept: &T) -> Result<T> {
    let mut fields = serde_json::to_value(kept).into_diagnostic()?;
    for (name, value) in serde_json::to_value(given).into_diagnostic()?.as_object().into_iter().flatten() {
        if !value.is_null() && *value != Value::Array(Vec::new()) {
            fields[name] = value.clone();
        }
    }
    serde_json::from_value(fields).into_diagnostic()
}

/// The `kept` domains, with each `given` one in place of that of its argument.
pub(crate) fn joined_domains(given: &[String], kept: &[String]) -> Vec<String> {
    fn argument(domain: &str) -> &str {
        domain.split('=').next().unwrap_or_default().trim()
    }
    let mut waiting = given.to_vec();
    let mut domains = Vec::new();
    for old in kept {
        let place = waiting.iter().position(|new| argument(new) == argument(old));
        domains.push(place.map_or_else(|| old.clone(), |place| waiting.remove(place)));
    }
    domains.extend(waiting);
    domains
}

impl Saved {
    /// Fails now, and not after the search, if the check could not be saved.
    pub(crate) fn for_saving(context: &Context, name: &str, comparison: &Comparison) -> Result<Self> {
        let is_plain = |part: &str| {
            !part.is_empty() && !part.starts_with('.') && part.chars().all(|c| c.is_alphanumeric() || "._-".contains(c))
        };
        if name.len() > MOST_NAME_BYTES || !name.split('/').all(is_plain) {
            let help = "use letters, digits, '.', '_' and '-', with '/' after a folder";
            return Err(miette!(code = "usage", help = help, "{name:?} cannot be a check's name"));
        }
        Self::named(context, name).check_is_for(context, comparison)?;
        Self::open(context, name)
    }

    /// Whether the file holds a check. One with only comments does not.
    pub(crate) fn exists(&self) -> Result<bool> {
        Ok(!self.document()?.is_empty())
    }

    fn check_is_for(&self, context: &Context, comparison: &Comparison) -> Result<()> {
        if !self.exists()? {
            return Ok(());
        }
        let saved = match ByteCheck::of(context, self)? {
            Some(check) => check.comparison(context),
            None => self.check(context)?.0.comparison(),
        };
        let Some(key) = comparison.departs_from(context, &saved) else { return Ok(()) };
        let file = self.shown();
        let what = match self.document()?.get(key).and_then(|item| item.as_value().cloned()) {
            Some(value) => format!("{key} = {}", value.decorated("", "")),
            None => format!("no {key}"),
        };
        let help = format!("choose another name; or, to change that check, edit {file} or delete it with its cases");
        Err(miette!(code = "check_exists", help = help, "{file} is another check: it has {what}"))
    }

    /// Writes the keys of `file`. Any others stay, and so do comments.
    pub(crate) fn store(&self, context: &Context, comparison: &Comparison, file: &impl Serialize) -> Result<()> {
        let failed = |error: &dyn std::fmt::Display| unwritable(Path::new(&self.shown()), error);
        let fresh = toml::to_string(file).map_err(|error| failed(&error))?;
        let fresh: DocumentMut = fresh.parse().map_err(|error| failed(&error))?;
        let turn = UserFile::lock(&self.file).map_err(|error| failed(&error))?;
        // The name may have been taken while the check ran.
        self.check_is_for(context, comparison)?;
        let mut document = self.document()?;
        for (key, item) in fresh.iter() {
            if let Some(value) = item.as_value() {
                layout::set(&mut document, key, value);
            }
        }
        turn.replace(document.to_string().as_bytes()).map_err(|error| failed(&error))
    }
}
