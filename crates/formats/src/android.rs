//! An APK's manifest and resource table.

use std::collections::BTreeSet;

use apk_info_axml::{ARSC, AXML};
use miette::Result;

use crate::builder::Builder;
use crate::{Detail, Fact, Topic, base_name, damaged};

const COMPONENTS: [&str; 5] = ["activity", "activity-alias", "service", "receiver", "provider"];

pub(crate) fn describes(path: &str) -> bool {
    ["AndroidManifest.xml", "resources.arsc"].contains(&base_name(path))
}

/// Binary XML as text, with the names of resources from `table`.
pub(crate) fn xml(mut bytes: &[u8], table: Option<&[u8]>) -> Result<String> {
    let table = table.and_then(|mut table| ARSC::new(&mut table).ok());
    Ok(AXML::new(&mut bytes, table.as_ref()).map_err(damaged)?.get_xml_string())
}

pub(crate) fn index(out: &mut Builder, path: &str, bytes: &[u8], table: Option<&[u8]>) -> Result<()> {
    match bytes {
        _ if path.ends_with(".arsc") => resources(out, bytes),
        [3, 0, ..] => manifest(out, path, bytes, table),
        // A library's manifest is plain text, which `read` shows.
        _ => Ok(()),
    }
}

fn resources(out: &mut Builder, mut bytes: &[u8]) -> Result<()> {
    let table = ARSC::new(&mut bytes).map_err(damaged)?;
    let mut ids = BTreeSet::new();
    for package in table.packages() {
        for (kind, entries) in package.resources.values().flatten() {
            let dense = || (0..entries.entries.len()).map(|entry| entry as u16).collect();
            let present = entries.entry_ids.clone().unwrap_or_else(dense);
            let present = present.into_iter().filter(|entry| entries.find(*entry).is_some());
            ids.extend(present.map(|entry| package.header.id << 24 | u32::from(*kind) << 16 | u32::from(entry)));
        }
    }
    for id in ids {
        let fact = Fact::new(table.get_resource_name(id).unwrap_or_default()).text("id", format!("{id:#010x}"));
        out.fact(Topic::Resources, fact.text("value", table.get_resource_value(id).unwrap_or_default()));
    }
    Ok(())
}

fn manifest(out: &mut Builder, path: &str, mut bytes: &[u8], table: Option<&[u8]>) -> Result<()> {
    let table = table.and_then(|mut table| ARSC::new(&mut table).ok());
    let root = AXML::new(&mut bytes, table.as_ref()).map_err(damaged)?.root;
    let package = root.attr("package").unwrap_or_default();
    let first = |tag: &str, key: &str| root.childrens().filter(|one| one.name() == tag).find_map(|one| one.attr(key));
    let qualified = |name: &str| match name.find('.') {
        Some(0) => format!("{package}{name}"),
        None => format!("{package}.{name}"),
        Some(_) => name.to_owned(),
    };
    let resolved = |value: &str| {
        let reference = table.as_ref().zip(value.strip_prefix('@'));
        let found = reference.and_then(|(table, name)| match u32::from_str_radix(name, 16) {
            Ok(id) => table.get_resource_value(id),
            Err(_) => table.get_resource_value_by_name(name),
        });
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
