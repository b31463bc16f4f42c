//! An APK's manifest and resource table.

mod chunks;
mod table;

use apk_info_axml::AXML;
use miette::Result;
use regex::{Captures, Regex};
use rustc_hash::FxHashMap;

use crate::builder::Builder;
use crate::{Detail, Fact, Reference, ReferenceKind, Topic, base_name, damaged};
use table::Table;

const COMPONENTS: [&str; 5] = ["activity", "activity-alias", "service", "receiver", "provider"];

pub(crate) fn describes(path: &str) -> bool {
    ["AndroidManifest.xml", "resources.arsc"].contains(&base_name(path))
}

fn document(bytes: &[u8]) -> Result<AXML> {
    let plain = chunks::with_plain_strings(bytes);
    AXML::new(&mut plain.as_deref().unwrap_or(bytes), None).map_err(damaged)
}

/// Binary XML as text, with the names of resources from `table`.
pub(crate) fn xml(bytes: &[u8], table: Option<&[u8]>) -> Result<String> {
    let table = table.and_then(|table| Table::parse(table).ok()).unwrap_or_default();
    let reference = Regex::new(r#"="([@?])([0-9a-f]{8})""#).map_err(damaged)?;
    let named = |found: &Captures| {
        let name = u32::from_str_radix(&found[2], 16).ok().and_then(|id| table.name(id));
        format!("=\"{}{}\"", &found[1], name.as_deref().unwrap_or(&found[2]))
    };
    Ok(reference.replace_all(&document(bytes)?.get_xml_string(), named).into_owned())
}

/// Where code holds a resource's id, or reads it from a class `R`, has it use `R.string.name` too.
pub(crate) fn link(out: &mut Builder) {
    if out.code.references.is_empty() {
        return;
    }
    let mut names = FxHashMap::default();
    for fact in out.facts.get(&Topic::Resources).into_iter().flatten() {
        if let Some(id) = fact.detail("id").and_then(|id| u32::from_str_radix(&id[2..], 16).ok()) {
            names.insert(id.to_string(), format!("R.{}", fact.name.replace('/', ".")));
        }
    }
    if names.is_empty() {
        return;
    }
    for place in 0..out.code.references.len() {
        let Reference { from, at, kind, to } = out.code.references[place];
        let name = match kind {
            ReferenceKind::Number => names.get(out.text(to)).cloned(),
            ReferenceKind::Read => out.text(to).split_once(".R$").map(|(_, field)| format!("R.{field}")),
            _ => None,
        };
        if let Some(name) = name {
            out.refer_to_word(from, at, ReferenceKind::Read, &name);
        }
    }
}

pub(crate) fn index(out: &mut Builder, path: &str, bytes: &[u8], table: Option<&[u8]>) -> Result<()> {
    match bytes {
        _ if path.ends_with(".arsc") => resources(out, bytes),
        [3, 0, ..] => manifest(out, path, bytes, table),
        // A library's manifest is plain text, which `read` shows.
        _ => Ok(()),
    }
}

fn resources(out: &mut Builder, bytes: &[u8]) -> Result<()> {
    let table = Table::parse(bytes)?;
    for id in table.ids() {
        let fact = Fact::new(table.name(id).unwrap_or_default()).text("id", format!("{id:#010x}"));
        out.fact(Topic::Resources, fact.text("value", table.value(id).unwrap_or_default()));
    }
    Ok(())
}

fn manifest(out: &mut Builder, path: &str, bytes: &[u8], table: Option<&[u8]>) -> Result<()> {
    let table = table.and_then(|table| Table::parse(table).ok()).unwrap_or_default();
    let root = document(bytes)?.root;
    let package = root.attr("package").unwrap_or_default();
    let first = |tag: &str, key: &str| root.childrens().filter(|one| one.name() == tag).find_map(|one| one.attr(key));
    let qualified = |name: &str| match name.find('.') {
        Some(0) => format!("{package}{name}"),
        None => format!("{package}.{name}"),
        Some(_) => name.to_owned(),
    };
    let resolved = |value: &str| {
        let id = value.strip_prefix('@').and_then(|id| u32::from_str_radix(id, 16).ok());
        let found = id.and_then(|id| table.value(id));
        found.unwrap_or(value.to_owned())
    };
    let mut about = Fact::new(package).text("version", root.attr("versionName").unwrap_or_default());
    let settings = ["label", "debuggable", "allowBackup", "usesCleartextTraffic", "networkSecurityConfig"];
    let settings = settings.map(|key| ("application", key));
    for (tag, key) in [("uses-sdk", "minSdkVersion"), ("uses-sdk", "targetSdkVersion")].into_iter().chain(settings) {
        about = about.text(key, first(tag, key).map(resolved).unwrap_or_default());
    }
    out.fact(Topic::Packages, about.text("file", path));
    if let Some(class) = first("application", "name") {
        out.fact(Topic::StartAt, Fact::new(qualified(class)).text("from", "the application's class"));
    }
    for element in root.childrens() {
        let role = match element.name() {
            "uses-permission" | "uses-permission-sdk-23" => "requested",
            "permission" => "declared",
            _ => continue,
        };
        let fact = Fact::new(element.attr("name").unwrap_or_default()).text("kind", role);
        out.fact(Topic::Permissions, fact.text("protection", element.attr("protectionLevel").unwrap_or_default()));
    }
    let applications = root.childrens().filter(|element| element.name() == "application");
    for component in applications.flat_map(|one| one.childrens()).filter(|one| COMPONENTS.contains(&one.name())) {
        let field = |key: &str| component.attr(key).unwrap_or_default();
        let filters = || component.childrens().filter(|one| one.name() == "intent-filter");
        let filtered =
            |tag: &'static str| filters().flat_map(|one| one.childrens()).filter(move |one| one.name() == tag);
        let names = |tag| filtered(tag).filter_map(|one| one.attr("name")).collect::<Vec<_>>();
        let links = filtered("data").map(|data| {
            let parts = data.attributes().map(|part| format!("{}={}", part.name(), part.value()));
            parts.collect::<Vec<_>>().join(" ")
        });
        // Unless it says otherwise, a component with a filter is open to other apps.
        let exported = component.attr("exported").map_or(filters().next().is_some(), |said| said == "true");
        let name = qualified(field("name"));
        if names("category").contains(&"android.intent.category.LAUNCHER") {
            let class = component.attr("targetActivity").map_or(name.clone(), qualified);
            out.fact(Topic::StartAt, Fact::new(class).text("from", "the launcher's activity"));
        }
        let fact = Fact::new(name).text("kind", component.name()).with("exported", Detail::Flag(exported));
        let fact = fact.text("permission", field("permission")).text("authorities", field("authorities"));
        out.fact(Topic::Components, fact.list("actions", names("action")).list("data", links));
    }
    Ok(())
}
