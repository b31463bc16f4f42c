//! The small files in which packages describe themselves, and what they make of a target.

use std::collections::BTreeMap;

use miette::Result;
use serde_json::Value;

use crate::builder::Builder;
use crate::javascript::Scripts;
use crate::{Detail, Fact, Format, Topic, android, base_name, damaged, folder_of};

/// Whether a member that holds no code of this crate's is worth reading.
pub(crate) fn describes(path: &str, format: Format) -> bool {
    base_name(path) == "package.json"
        || ["META-INF/MANIFEST.MF", "DEBIAN/control", "Contents/Info.plist", ".nuspec"]
            .iter()
            .any(|end| path.ends_with(end))
        || android::describes(path)
        || format == Format::Native && base_name(path).contains(".so")
}

pub(crate) fn index(out: &mut Builder, scripts: &mut Scripts, path: &str, bytes: &[u8]) -> Result<()> {
    let text = &*host::lossy_text(bytes);
    let package = match base_name(path) {
        "package.json" => {
            let json: Value = serde_json::from_str(text).map_err(damaged)?;
            scripts.package(path, &json);
            let field = |key: &str| json[key].as_str().unwrap_or_default();
            let needs = json["dependencies"].as_object().into_iter().flat_map(|all| all.keys());
            Fact::new(field("name")).text("version", field("version")).list("dependencies", needs)
        }
        "Info.plist" => {
            let list = plist::Value::from_reader(std::io::Cursor::new(bytes)).map_err(damaged)?;
            let field = |key: &str| list.as_dictionary()?.get(key)?.as_string();
            if let Some(program) = field("CFBundleExecutable") {
                out.fact(Topic::StartAt, Fact::new(format!("{}MacOS/{program}", folder_of(path))).text("from", path));
            }
            Fact::new(field("CFBundleIdentifier").unwrap_or_default())
                .text("version", field("CFBundleShortVersionString").unwrap_or_default())
        }
        "MANIFEST.MF" | "control" => {
            let unfolded = text.replace("\r\n", "\n").replace("\n ", "");
            let field = |keys: &[&str]| {
                let value = |key: &&str| unfolded.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(": "));
                keys.iter().find_map(value).unwrap_or_default().trim().to_owned()
            };
            for class in ["Start-Class", "Main-Class"].map(|key| field(&[key])).iter().filter(|one| !one.is_empty()) {
                out.fact(Topic::StartAt, Fact::new(format!("{class}.main")).text("from", path));
            }
            Fact::new(field(&["Package", "Bundle-SymbolicName", "Automatic-Module-Name", "Implementation-Title"]))
                .text("version", field(&["Version", "Implementation-Version", "Bundle-Version"]))
                .text("dependencies", field(&["Depends", "Class-Path"]))
        }
        _ => {
            let document = roxmltree::Document::parse(text).map_err(damaged)?;
            let all = |tag| document.descendants().filter(move |node| node.tag_name().name() == tag);
            let field = |tag| all(tag).find_map(|node| node.text()).unwrap_or_default();
            let needs: std::collections::BTreeSet<_> =
                all("dependency").filter_map(|node| node.attribute("id")).collect();
            Fact::new(field("id")).text("version", field("version")).list("dependencies", needs)
        }
    };
    if !package.name.is_empty() {
        out.fact(Topic::Packages, package.text("file", path));
    }
    Ok(())
}

/// Puts the target's own things before those of its dependencies, says where to start, and names its kind.
pub(crate) fn conclude(
    out: &mut Builder,
    format: Format,
    contents: &BTreeMap<Format, usize>,
    is_electron: bool,
) -> String {
    let depth = |package: &Fact| package.detail("file").map(|file| file.matches(['/', '!']).count());
    if let Some(packages) = out.facts.get_mut(&Topic::Packages) {
        packages.sort_by_key(depth);
    }
    for topic in [Topic::Packages, Topic::Modules, Topic::Members, Topic::Urls, Topic::Routes, Topic::Storage] {
        let is_borrowed = |fact: &Fact| {
            let first_place = fact.details.iter().find_map(|(key, detail)| match detail {
                Detail::List(places) if key == "at" => places.first().map(String::as_str),
                _ => None,
            });
            fact.detail("file").or(first_place).unwrap_or(&fact.name).contains("node_modules/")
        };
        if let Some(facts) = out.facts.get_mut(&topic) {
            facts.sort_by_cached_key(is_borrowed);
        }
    }
    if out.is_container && !out.facts.contains_key(&Topic::StartAt) {
        let mut sizes = vec![0_u64; out.code.files.len()];
        for file in out.code.functions.iter().filter_map(|function| function.file) {
            sizes[file as usize] += 1;
        }
        let mut largest: Vec<_> = sizes.into_iter().zip(&out.code.files).collect();
        largest.sort_by_key(|(size, _)| std::cmp::Reverse(*size));
        let code = largest.iter().map(|(_, (path, _))| Fact::new(path).text("from", "it has the most functions"));
        let native = out.facts.get(&Topic::NativeLibraries).into_iter().flatten();
        let native = native.map(|fact| Fact::new(&fact.name).text("from", "it is machine code"));
        let starts: Vec<_> = code.take(3).chain(native.take(3)).collect();
        for fact in starts {
            out.fact(Topic::StartAt, fact);
        }
    }
    let has = |format| contents.contains_key(&format);
    let kinds = [
        (is_electron, "Electron app"),
        (format == Format::Apk || out.facts.contains_key(&Topic::Components), "Android app"),
        (has(Format::Dex) && format != Format::Apk, "Android bytecode"),
        (has(Format::Class), "JVM bytecode"),
        (has(Format::Dotnet), ".NET assembly"),
        (has(Format::JavaScript) && !is_electron, "JavaScript"),
        (format == Format::Html, "web page"),
        (has(Format::Pyc), "Python bytecode"),
        (has(Format::Wasm), "WebAssembly"),
        (has(Format::Native), "machine code"),
    ];
    let kinds: Vec<_> = kinds.into_iter().filter(|(is, _)| *is).map(|(_, kind)| kind).collect();
    if kinds.is_empty() { "no code".into() } else { kinds.join(", ") }
}
