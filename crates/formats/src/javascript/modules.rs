//! Which file a module's name stands for, where packages start, and the graph of modules.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;

use super::{Module, Scripts};
use crate::builder::Builder;
use crate::containers::join;
use crate::{Fact, FunctionKind, Topic, folder_of};

const ENDINGS: [&str; 11] =
    ["", ".js", ".cjs", ".mjs", ".ts", ".tsx", ".jsx", "/index.js", "/index.cjs", "/index.mjs", "/index.ts"];

/// Each entry point of a package, the main one first, with the field that names it.
pub(super) type Package = Vec<(&'static str, String)>;

fn leaves(json: &Json, into: &mut Vec<String>) {
    match json {
        Json::String(text) => into.push(text.clone()),
        Json::Array(all) => {
            for one in all.iter() {
                leaves(one, into);
            }
        }
        Json::Object(all) => {
            for one in all.values() {
                leaves(one, into);
            }
        }
        _ => {}
    }
}

impl Scripts {
    pub(crate) fn package(&mut self, path: &str, json: &Json) {
        let mut entries = Package::new();
        for field in ["main", "exports", "module", "bin", "browser"] {
            let mut paths = Vec::new();
            leaves(json[field].get(".").unwrap_or(&json[field]), &mut paths);
            entries.extend(paths.into_iter().take(20).map(|path| (field, path)));
        }
        entries.extend(json.get("main").is_none().then(|| ("default", "index.js".to_owned())));
        self.packages.insert(folder_of(path).to_owned(), entries);
    }

    fn file_at(&self, path: &str) -> Option<(&String, &Module)> {
        let path = path.trim_end_matches('/');
        let plain = ENDINGS.iter().find_map(|end| self.files.get_key_value(&format!("{path}{end}")));
        plain.or_else(|| self.files.get_key_value(&format!("{}.ts", path.strip_suffix(".js")?)))
    }

    /// The script that `relative` names from `folder`, as Node would find it.
    pub(super) fn script_at(&self, folder: &str, relative: &str) -> Option<(&String, &Module)> {
        let path = join(folder, relative)?;
        let inside = if path.is_empty() || path.ends_with('!') { path.clone() } else { format!("{path}/") };
        let entries = || self.packages.get(&inside).into_iter().flatten().map(|(_, entry)| entry.as_str());
        self.file_at(&path)
            .or_else(|| entries().chain(["index.js"]).find_map(|entry| self.file_at(&join(&inside, entry)?)))
    }

    pub(super) fn module_named(&self, from: &str, name: &str) -> Option<Module> {
        let folder = folder_of(from);
        // The folders from this one up to the root of its archive.
        let root = folder.rfind('!').map_or(0, |at| at + 1);
        let mut outward = (root..=folder.len()).rev().filter(|end| *end == root || folder.as_bytes()[end - 1] == b'/');
        let found = match name.as_bytes().first()? {
            b'.' => self.script_at(folder, name.split('?').next()?),
            // A page's root is wherever it is served from.
            b'/' => outward.find_map(|end| self.script_at(&folder[..end], name[1..].split('?').next()?)),
            _ => outward.find_map(|end| self.script_at(&folder[..end], &format!("node_modules/{name}"))),
        };
        found.map(|(_, module)| *module)
    }

    pub(super) fn list_entry_points(&self, out: &mut Builder) {
        let is_own = |folder: &&String| !folder.rsplit('!').next().unwrap_or_default().contains("node_modules/");
        let mut folders: Vec<_> = self.packages.keys().filter(is_own).collect();
        folders.sort_by_key(|folder| (folder.len(), *folder));
        let mut seen = BTreeSet::new();
        for folder in folders {
            for (field, entry) in &self.packages[folder] {
                if let Some((path, _)) = self.script_at(folder, entry).filter(|(path, _)| seen.insert(*path)) {
                    out.fact(Topic::StartAt, Fact::new(path).text("from", format!("{folder}package.json: {field}")));
                }
            }
        }
        let mut pages: Vec<_> = self.files.keys().filter(is_own).filter(|path| path.ends_with(".html")).collect();
        pages.sort_by_key(|path| (path.len(), *path));
        for page in pages.into_iter().take(10) {
            out.fact(Topic::StartAt, Fact::new(page).text("from", "it is a page"));
        }
    }

    /// `outside` has each function's imports that lead out of the target.
    pub(super) fn list_modules(&self, out: &mut Builder, outside: Vec<(u32, String)>) {
        let functions = &out.code.functions;
        let top = |function: u32| Some(self.files.get(out.path(functions[function as usize].file?))?.0);
        // esbuild and Rollup put a wrapper inside the stretch that is marked with its name, and the two are one module.
        let canonical = |module: u32| {
            let own = &functions[module as usize];
            own.module.filter(|outer| functions[*outer as usize].name == own.name).unwrap_or(module)
        };
        let module_of = |function: u32| match &functions[function as usize] {
            own if own.kind == FunctionKind::Module => Some(canonical(function)),
            own => own.module.map(canonical).or_else(|| top(function)),
        };
        let mut imports: BTreeMap<u32, BTreeSet<&str>> = BTreeMap::new();
        for used in out.code.references.iter().filter(|used| used.kind.is_to_function()) {
            let from = &functions[used.from as usize];
            let to = &functions[used.to as usize];
            let is_hoisted = to.module.is_some() && to.file == from.file && to.module != from.module;
            if (to.kind == FunctionKind::Module || is_hoisted)
                && let Some((from, to)) = module_of(used.from).zip(module_of(used.to))
                && functions[from as usize].name != functions[to as usize].name
            {
                imports.entry(from).or_default().insert(&functions[to as usize].name);
            }
        }
        for (function, name) in &outside {
            if let Some(module) = module_of(*function) {
                imports.entry(module).or_default().extend([&**name]);
            }
        }
        let modules =
            (0..).zip(functions).filter(|(place, one)| one.kind == FunctionKind::Module && canonical(*place) == *place);
        let fact = |(place, module): (u32, &crate::Function)| {
            let fact = Fact::new(&module.name).text("id", if top(place) == Some(place) { "" } else { &module.id });
            fact.number("size", module.size as usize).list("imports", imports.remove(&place).unwrap_or_default())
        };
        let facts: Vec<_> = modules.map(fact).collect();
        for fact in facts {
            out.fact(Topic::Modules, fact);
        }
    }
}
