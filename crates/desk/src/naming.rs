//! A function as lists and links name it: its own name first, since a package's would fill the row.

use std::sync::LazyLock;

use miette::Result;
use regex::Regex;
use serde::Deserialize;
use target::App;

use crate::text::file_name;

/// What stands before the last part of a type's name.
static PACKAGE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?:[A-Za-z_]\w*\.)+").expect("patterns in the source are valid"));

#[derive(Clone, Debug, Default, Deserialize)]
pub struct FunctionRow {
    /// Tells it from its namesakes. Every link goes by this.
    pub id: String,
    /// With its class and its package.
    pub name: String,
    pub address: Option<String>,
    pub size: Option<u64>,
    #[serde(skip)]
    pub own_name: String,
    /// With no packages. Empty for machine code.
    #[serde(skip)]
    pub signature: String,
    /// Its class and its file; or the name that it had.
    #[serde(skip)]
    pub whereabouts: String,
}

/// The class, which may be empty, and the function's own name. That of a .NET constructor begins with a dot.
fn split(name: &str) -> (&str, &str) {
    let Some(dot) = name.rfind('.').filter(|dot| dot + 1 < name.len()) else { return ("", name) };
    match name[..dot].strip_suffix('.') {
        Some(class) => (class, &name[dot..]),
        None => (&name[..dot], &name[dot + 1..]),
    }
}

/// The word by which source names a function or a field. For a constructor that is its class.
pub(crate) fn word_for(name: &str) -> &str {
    let (class, own) = split(name);
    let named = if ["<init>", ".ctor"].contains(&own) { class } else { own };
    named.rsplit(['.', ':', '/', '$']).find(|part| !part.is_empty()).unwrap_or(named)
}

impl FunctionRow {
    pub(crate) fn native(function: &target::Function) -> FunctionRow {
        FunctionRow {
            id: function.id.clone(),
            name: function.name.clone(),
            address: Some(function.address.to_string()),
            size: Some(function.size),
            own_name: function.name.clone(),
            ..FunctionRow::default()
        }
    }

    pub(crate) fn in_app(app: &App, place: u32) -> Result<FunctionRow> {
        let function = app.present(place)?;
        let start = app.record(place)?.extent[0];
        let is_module = function.kind == target::formats::FunctionKind::Module;
        let (class, own) = if is_module { ("", file_name(&function.name)) } else { split(&function.name) };
        // A package may hold many builds of one source, so a script has its whole path.
        let mut file = match app.file(place) {
            Ok((path, _)) if start.line > 0 => format!("{path}:{start}"),
            Ok((path, _)) => file_name(path).to_owned(),
            Err(_) => String::new(),
        };
        if let Some(written) = &function.original {
            file += &format!(", from {}", file_name(written));
        }
        let class = split(class).1;
        let is_said = class.is_empty() || file.starts_with(&format!("{class}."));
        Ok(FunctionRow {
            own_name: own.to_owned(),
            signature: PACKAGE.replace_all(&function.signature, "").replace(',', ", ").replace(",  ", ", "),
            whereabouts: match (is_said, file.is_empty()) {
                (true, _) => file,
                (false, true) => class.to_owned(),
                (false, false) => format!("{class} in {file}"),
            },
            address: function.address.map(|address| address.to_string()),
            size: Some(function.size.into()),
            id: function.id,
            name: function.name,
        })
    }

    /// Its own name and its signature.
    pub fn title(&self) -> String {
        format!("{}{}", self.own_name, self.signature)
    }
}
