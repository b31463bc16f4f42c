//! A client's settings file, changed in one entry and in no other byte.

use std::path::Path;

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstRootNode};
use miette::{Report, Result, miette};
use serde_json::{Value, json};
use toml_edit::{DocumentMut, Item, Table};

const MAX_BYTES: u64 = 64 << 20;

/// JSON as editors write it: with comments and trailing commas, and no other liberty.
const JSON: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

pub struct Document<'a> {
    file: &'a Path,
    /// The byte-order mark, if the file has one.
    mark: Vec<u8>,
    /// Empty if there is no file yet.
    text: String,
}

impl<'a> Document<'a> {
    pub fn read(file: &'a Path) -> Result<Document<'a>> {
        let mut document = Document { file, mark: Vec::new(), text: String::new() };
        match file.metadata() {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {}
            Ok(about) if !about.is_file() || about.len() > MAX_BYTES => {
                return Err(document.malformed("it is not a plain file of at most 64 MiB"));
            }
            _ => {
                let bytes = std::fs::read(file).map_err(|error| document.malformed(error))?;
                let text = host::text(&bytes).map_err(|error| document.malformed(error))?;
                let mark = bytes.strip_suffix(text.as_bytes()).filter(|mark| str::from_utf8(mark).is_ok());
                document.mark = mark.ok_or_else(|| document.malformed("it is UTF-16; save it as UTF-8"))?.to_vec();
                document.text = text.into_owned();
            }
        }
        Ok(document)
    }

    fn malformed(&self, why: impl std::fmt::Display) -> Report {
        let help = "correct the file, which has not been changed, and run `reprove setup` again";
        miette!(code = "malformed", help = help, "cannot use {}: {}", self.file.display(), why.to_string().trim())
    }

    fn is_toml(&self) -> bool {
        self.file.extension().is_some_and(|extension| extension == "toml")
    }

    pub fn bytes(&self) -> Vec<u8> {
        [&self.mark, self.text.as_bytes()].concat()
    }

    fn tree(&self) -> Result<CstRootNode> {
        CstRootNode::parse(&self.text, &JSON).map_err(|error| self.malformed(error))
    }

    /// What the file says.
    pub fn value(&self) -> Result<Value> {
        if self.is_toml() {
            return toml::from_str(&self.text).map_err(|error| self.malformed(error));
        }
        Ok(self.tree()?.to_serde_value().unwrap_or(json!({})))
    }

    /// The file with the fields of `entry` set in the table at `keys`; or, with `None`, without that table.
    pub fn with(&self, keys: &[&str], entry: Option<&Value>) -> Result<Document<'a>> {
        let (old, Some((name, way))) = (self.value()?, keys.split_last()) else { unreachable!("an entry has a name") };
        let body = if self.is_toml() {
            self.toml_with(way, name, entry, &old)
        } else {
            self.json_with(way, name, entry, &old)
        };
        let body = body.ok_or_else(|| self.malformed(format!("it, or `{}` in it, is not a table", keys.join("."))))?;
        let new = Document { file: self.file, mark: self.mark.clone(), text: body };
        // A key that is there twice, for one, would make the change land where the client does not look.
        let mut before = old;
        let mut after = new.value()?;
        let written = take(&mut after, keys);
        take(&mut before, keys);
        let holds = |(key, value): (&String, &Value)| written.as_ref().is_some_and(|written| written[key] == *value);
        let is_as_asked = entry.and_then(Value::as_object).map_or(written.is_none(), |fields| fields.iter().all(holds));
        if before != after || !is_as_asked {
            return Err(self.malformed("the entry cannot be changed alone; is a key in it twice?"));
        }
        Ok(new)
    }

    fn json_with(&self, way: &[&str], name: &str, entry: Option<&Value>, old: &Value) -> Option<String> {
        let root = self.tree().ok()?;
        let servers =
            way.iter().try_fold(root.object_value_or_create()?, |table, key| table.object_value_or_create(key))?;
        match entry {
            None => servers.get(name)?.remove(),
            Some(entry) => {
                let table = servers.object_value_or_create(name)?;
                for (key, value) in changes(old, way, name, entry) {
                    match table.get(key) {
                        Some(field) => field.set_value(json_input(value)),
                        None => drop(table.append(key, json_input(value))),
                    }
                }
            }
        }
        Some(root.to_string())
    }

    fn toml_with(&self, way: &[&str], name: &str, entry: Option<&Value>, old: &Value) -> Option<String> {
        let mut document: DocumentMut = self.text.parse().ok()?;
        let mut implicit = Table::new();
        implicit.set_implicit(true);
        let mut servers = document.as_item_mut();
        for key in way {
            servers = servers.as_table_like_mut()?.entry(key).or_insert(Item::Table(implicit.clone()));
        }
        let table = if servers.is_inline_table() {
            toml_edit::value(toml_edit::InlineTable::new())
        } else {
            toml_edit::table()
        };
        let servers = servers.as_table_like_mut()?;
        match entry {
            None => drop(servers.remove(name)),
            Some(entry) => {
                let table = servers.entry(name).or_insert(table).as_table_like_mut()?;
                for (key, value) in changes(old, way, name, entry) {
                    table.insert(
                        key,
                        toml_edit::value(
                            toml::Value::try_from(value).ok()?.to_string().parse::<toml_edit::Value>().ok()?,
                        ),
                    );
                }
            }
        }
        let text = document.to_string();
        Some(if self.text.contains("\r\n") { text.replace("\r\n", "\n").replace('\n', "\r\n") } else { text })
    }
}

pub fn at<'v>(value: &'v Value, keys: &[&str]) -> Option<&'v Value> {
    keys.iter().try_fold(value, |table, key| table.get(key))
}

fn changes<'v>(old: &Value, way: &[&str], name: &str, entry: &'v Value) -> Vec<(&'v String, &'v Value)> {
    let old = at(old, way).and_then(|servers| servers.get(name));
    entry
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, value)| old.and_then(|old| old.get(key)) != Some(value))
        .collect()
}

/// Removes the value at `keys`, and each table that this leaves empty.
fn take(value: &mut Value, keys: &[&str]) -> Option<Value> {
    let table = value.as_object_mut()?;
    let (key, rest) = keys.split_first()?;
    if rest.is_empty() {
        return table.remove(*key);
    }
    let taken = take(table.get_mut(*key)?, rest);
    table.retain(|other, value| other != key || *value != json!({}));
    taken
}

fn json_input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(truth) => (*truth).into(),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => CstInputValue::Array(items.iter().map(json_input).collect()),
        Value::Object(fields) => {
            CstInputValue::Object(fields.iter().map(|(key, value)| (key.clone(), json_input(value))).collect())
        }
    }
}
