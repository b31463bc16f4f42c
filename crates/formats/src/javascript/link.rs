//! Settles what each call and name stands for, across all the scripts of a target.

use rustc_hash::{FxHashMap, FxHashSet};

use super::electron::Electron;
use super::values::{Node, OUTSIDE, Value};
use super::walk::ANONYMOUS;
use super::{Module, Place, Scripts, Site, Wanted, web};
use crate::builder::Builder;
use crate::{Fact, FunctionKind, ReferenceKind, Topic, folder_of};

/// A call whose callee has been followed as far as it goes.
pub(super) struct Call<'a> {
    pub place: Place,
    /// Such as `electron.ipcMain.handle`.
    pub path: &'a str,
    pub arguments: [Option<Node>; 3],
}

impl Call<'_> {
    /// The last two names of the path.
    pub fn receiver_and_method(&self) -> (&str, &str) {
        let mut names = self.path.rsplit('.').filter(|name| *name != "prototype");
        let method = names.next().unwrap_or_default();
        (names.next().unwrap_or_default(), method)
    }
}

impl Scripts {
    /// Says whether the scripts use Electron.
    pub(crate) fn link(mut self, out: &mut Builder) -> bool {
        if self.files.is_empty() {
            return false;
        }
        let outside = self.join_modules(out);
        // An object may get its value after its properties do, so all are assigned twice.
        let assignments = std::mem::take(&mut self.assignments);
        for (property, value) in assignments.iter().chain(&assignments) {
            self.values.assign(*property, *value);
        }
        self.name_by_properties(out, &assignments);
        let calls = std::mem::take(&mut self.found.calls);
        let mut electron = Electron::default();
        let mut web = web::Seen::default();
        let mut paths: FxHashMap<Node, String> = FxHashMap::default();
        for Site { place, callee, arguments } in &calls {
            let callee = self.values.resolve(*callee);
            if !matches!(self.values.value(callee), Value::Function(_)) && arguments[0].is_some() {
                let path = paths.entry(callee).or_insert_with(|| self.values.path(callee).0);
                let call = Call { place: *place, path, arguments: *arguments };
                electron.note(&mut self, out, &call);
                web.note(&mut self.values, out, &call);
            }
        }
        // Only now is it known what the bridges put in each page's `window`.
        electron.follow_wrappers(&mut self, &calls);
        for site in calls.iter() {
            self.refer_to_callee(out, site);
        }
        for (Place { function, at }, kind, node) in std::mem::take(&mut self.found.mentions) {
            if let Some(to) = self.definition(node) {
                let is_class = out.code.functions[to as usize].kind == FunctionKind::Type;
                out.refer(function, at, if is_class { ReferenceKind::Address } else { kind }, to);
            }
        }
        self.link_variables(out);
        for site in self.found.objects.iter() {
            web.note_object(&mut self.values, out, site);
        }
        self.list_entry_points(out);
        let is_electron = outside.iter().any(|(_, name)| name.split('/').next() == Some("electron"));
        let names = outside.iter().filter(|(_, name)| !name.starts_with(['.', '/'])).map(|(function, name)| {
            (Fact::new(name), out.code.functions[*function as usize].file.map_or("", |file| out.path(file)).to_owned())
        });
        out.gather(Topic::Libraries, names.collect::<Vec<_>>());
        self.list_modules(out, outside);
        web.list(out);
        electron.list(&mut self, out) || is_electron
    }

    /// Gives each `require` and `import` its module, and returns those that the target lacks.
    fn join_modules(&mut self, out: &mut Builder) -> Vec<(u32, String)> {
        let mut outside = Vec::new();
        for Wanted { place: Place { function, at }, node, name, is_bundled } in std::mem::take(&mut self.found.wanted) {
            let path_of = |function: u32| out.code.functions[function as usize].file.map_or("", |file| out.path(file));
            let from = path_of(function);
            // Ids are per build, so the nearest bundle or chunk is the one meant.
            let nearness =
                |module: &&Module| (path_of(module.0) == from, folder_of(path_of(module.0)) == folder_of(from));
            let module = match is_bundled {
                true => self.bundled.get(&name).and_then(|all| all.iter().max_by_key(nearness)).copied(),
                false if ["electron", "fs", "path", "os"].contains(&name.as_str()) => None,
                false => self.module_named(from, &name),
            };
            let exports = match module {
                Some((loaded, module)) => {
                    out.refer(function, at, ReferenceKind::Call, loaded);
                    self.values.child(module, "exports")
                }
                None => {
                    let name = name.trim_start_matches("node:");
                    let name = if name.starts_with("electron/") { "electron" } else { name };
                    outside.extend((!is_bundled).then(|| (function, name.to_owned())));
                    self.values.child(OUTSIDE, name)
                }
            };
            self.values.set(node, Value::Alias(exports));
        }
        outside
    }

    /// A minifier keeps the names of properties, so a function that it renamed can go by the one that it is stored in.
    fn name_by_properties(&mut self, out: &mut Builder, assignments: &[(Node, Node)]) {
        let mut modules: Vec<Node> = self.files.values().map(|(_, module)| *module).collect();
        modules.sort_unstable();
        let mut stored = Vec::from_iter(assignments.iter().map(|one| one.0));
        let mut whole = FxHashSet::default();
        for module in modules {
            let exports = self.values.child(module, "exports");
            stored.extend(self.values.properties(exports));
            whole.insert(self.values.resolve(exports));
        }
        let mut renamed = Vec::new();
        for property in stored {
            let Some(function) = self.definition(property) else { continue };
            let key = self.values.key(property);
            let holder = self.values.parent(property);
            let function = &mut out.code.functions[function as usize];
            function.exported |=
                &*key == "exports" || holder.is_some_and(|holder| whole.contains(&self.values.resolve(holder)));
            let is_known =
                function.name.rsplit('.').next() == Some(&key) || function.aliases.iter().any(|alias| **alias == *key);
            if key.len() > 2 && !is_known && !["exports", "default", "constructor"].contains(&&*key) {
                let is_better = function.name.len() <= 2 || function.name == ANONYMOUS;
                if is_better && function.kind == FunctionKind::Type {
                    renamed.push((function.clone(), key.clone()));
                }
                let other =
                    if is_better { std::mem::replace(&mut function.name, key.to_string()) } else { key.to_string() };
                function.aliases.extend((other != ANONYMOUS && function.aliases.len() < 8).then_some(other));
            }
        }
        // A class's methods go by its new name too.
        renamed.sort_by_key(|(class, _)| (class.file, class.start));
        for method in out.code.functions.iter_mut().filter(|one| one.kind == FunctionKind::Function) {
            let before = renamed.partition_point(|(class, _)| (class.file, class.start) <= (method.file, method.start));
            if let Some((class, name)) = renamed[..before].last()
                && class.file == method.file
                && method.start < class.start + class.size
                && let Some(own) = method.name.strip_prefix(&format!("{}.", class.name))
            {
                let name = format!("{name}.{own}");
                method.aliases.push(std::mem::replace(&mut method.name, name));
            }
        }
    }

    fn refer_to_callee(&mut self, out: &mut Builder, site: &Site<Place>) {
        let Place { function, at } = site.place;
        let callee = self.values.resolve(site.callee);
        if let Value::Function(to) = self.values.value(callee) {
            return out.refer(function, at, ReferenceKind::Call, *to);
        }
        if let Some(constructor) = self.values.constructor(callee) {
            return out.refer(function, at, ReferenceKind::Call, constructor);
        }
        if let Some(class) = self.classes.get(&callee) {
            return out.refer(function, at, ReferenceKind::Call, *class);
        }
        match self.values.parent(callee).map(|_| self.values.path(callee)) {
            Some((path, true)) => {
                let import = out.import(&path, "");
                out.refer(function, at, ReferenceKind::Call, import);
            }
            Some(_) => out.refer_to_word(function, at, ReferenceKind::PossibleCall, &self.values.key(callee)),
            None => {}
        }
    }
}
