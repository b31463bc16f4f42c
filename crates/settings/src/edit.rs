//! Changes `config.toml` and the files beside it, and keeps the user's comments and layout.

use std::path::Path;

use host::UserFile;
use miette::{IntoDiagnostic, Result, miette};
use serde::de::DeserializeOwned;
use toml_edit::{DocumentMut, Item, table, value};

use crate::{Described, FORMAT, Folders, Provider, Values, layers};

const PRIVATE: u32 = 0o600;

impl Values {
    /// Every setting as `section.key`, with its value or null.
    pub fn flattened(&self) -> serde_json::Map<String, serde_json::Value> {
        let sections = serde_json::to_value(self).unwrap_or_default();
        let mut flat = serde_json::Map::new();
        for (section, keys) in sections.as_object().into_iter().flatten() {
            for (key, value) in keys.as_object().into_iter().flatten() {
                flat.insert(format!("{section}.{key}"), value.clone());
            }
        }
        flat.retain(|name, _| name != "orchestrator.kind" && name != "orchestrator.command");
        flat
    }
}

impl Folders {
    /// Sets `section.key`, or removes it when `text` is `None`. A change that would not load is refused.
    pub fn edit_config(&self, name: &str, text: Option<&str>) -> Result<()> {
        let setting = Described::named(name).ok_or_else(|| {
            let help = "`reprove config list` shows every setting; keys are set with `reprove key set`";
            miette!(code = "bad_setting", help = help, "there is no setting {name:?}")
        })?;
        let (section, key) = setting.section_and_key();
        let path = self.config_file();
        edit(&path, |document| {
            let keys = document.entry(section).or_insert_with(table).as_table_like_mut();
            let keys =
                keys.ok_or_else(|| miette!(code = "bad_setting", "{section} is not a table in {}", path.display()))?;
            if let Some(text) = text {
                if key == "base_url" || key == "jev" {
                    Provider::parse(text)?;
                }
                let mut new: toml_edit::Value = setting.read(text, name)?.to_string().parse().into_diagnostic()?;
                let slot = keys.entry(key).or_insert(Item::None);
                if let Some(old) = slot.as_value() {
                    *new.decor_mut() = old.decor().clone();
                }
                *slot = value(new);
            } else {
                keys.remove(key);
            }
            layers::values(layers::parse(&path, &document.to_string())?, name).map(drop)
        })
    }
}

/// Changes a versioned TOML file that people also edit. A result that would not load as `T` is refused.
///
/// Nobody else writes the file while `change` runs, so whatever the change depends on is to be read there.
pub fn edit_toml<T: DeserializeOwned>(path: &Path, change: impl FnOnce(&mut DocumentMut) -> Result<()>) -> Result<()> {
    edit(path, |document| {
        change(document)?;
        layers::parse::<T>(path, &document.to_string()).map(drop)
    })
}

/// The file keeps its permissions, and a new one is private.
fn edit(path: &Path, change: impl FnOnce(&mut DocumentMut) -> Result<()>) -> Result<()> {
    let unwritable = |error| miette!(code = "bad_setting", "cannot write {}: {error}", path.display());
    let file = UserFile::lock(path).map_err(unwritable)?;
    let old = layers::read(path)?;
    layers::parse::<toml::Table>(path, &old)?;
    let mut document: DocumentMut = old.parse().into_diagnostic()?;
    document.entry("format").or_insert(value(i64::from(FORMAT)));
    change(&mut document)?;
    let new = document.to_string();
    let written =
        if path.exists() { file.replace(new.as_bytes()) } else { file.replace_with_mode(new.as_bytes(), PRIVATE) };
    written.map_err(unwritable)
}
