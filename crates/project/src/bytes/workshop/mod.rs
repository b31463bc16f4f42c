//! Everything that the checks of one original share: its worker, its names, and the rebuild's objects.

mod commented;
mod in_place;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use ledger::VerdictRecord;
use matching::{Comment, Comparer, Folder, Index, Loaded, Marker, Pin, Subject, SymbolMap};
use miette::{Result, miette};
use serde_json::json;
use target::{Address, Format, Processor, Target};

use super::matched::Matched;
use super::premises::{Naming, Premises, Said, describe, stem};
use super::units::{Builder, Key, Unit, again};
use super::{ByteCheck, project};
use crate::fingerprint::{Fingerprint, digest};
use crate::paths;
use crate::{Context, Failure};

pub(crate) struct Workshop {
    context: Context,
    /// As the caller named it.
    pub original: String,
    pub target: Arc<Target>,
    pub map: SymbolMap,
    pub comments: Vec<Comment>,
    /// The folder that paths start from.
    base: PathBuf,
    files: Vec<String>,
    folder: Folder<'static>,
    /// The command for the tree, if one was given.
    cc: Option<String>,
    naming: Naming,
    said: Said,
    /// The comments, by the last part of their names.
    about: HashMap<String, Vec<usize>>,
    /// The addresses that the map and the comments give each name.
    addresses: HashMap<String, HashSet<u64>>,
    builder: Builder,
    comparer: Option<Comparer>,
    gathered: HashMap<Key, Unit>,
    loaded: HashMap<Key, Result<Loaded, Failure>>,
    /// For each comment: the file that defines it, its symbol and its address.
    resolved: HashMap<usize, Result<(String, String, u64), String>>,
    /// The comments that have been looked for in every file that could define them.
    sought: HashSet<usize>,
    /// What is needed where functions are checked in place.
    placed: Option<in_place::Placed>,
}

/// The workshops of a project's checks, each opened once.
#[derive(Default)]
pub(crate) struct Workshops {
    pub all: Vec<Workshop>,
    places: HashMap<Setting, Result<usize, Failure>>,
}

/// What the checks that share a workshop have in common.
type Setting = (Option<String>, Option<String>, PathBuf);

impl Workshops {
    pub(crate) fn place(&mut self, context: &Context, check: &ByteCheck, tree: Option<&str>) -> Result<usize> {
        let base = check
            .rebuild
            .as_deref()
            .map_or_else(|| project::root(&context.settings.project), |rebuild| project::place(context, rebuild).0);
        let open = || {
            self.all.push(Workshop::open(context, check, tree).map_err(|error| Failure::from(&error))?);
            Ok(self.all.len() - 1)
        };
        self.places
            .entry((check.original.clone(), check.symbols.clone(), base))
            .or_insert_with(open)
            .clone()
            .map_err(again)
    }
}

impl Workshop {
    /// With `tree`, the address comments below that path count even where no project declares them.
    pub(crate) fn open(context: &Context, check: &ByteCheck, tree: Option<&str>) -> Result<Self> {
        let original = check.original.clone().or_else(|| project::project_target(context)).ok_or_else(|| {
            miette!(code = "usage", help = "give --original, or set `target` in reprove.toml", "no original was given")
        })?;
        let target = context.open_target(&original)?;
        let root = project::root(&context.settings.project);
        let is_about = project::is_about(context, &target.path);
        if let Some(wanted) = context.settings.project.sha256.as_ref().filter(|it| is_about && **it != target.sha256) {
            let help = "put that file back, or point `target` in reprove.toml to a copy of it";
            return Err(miette!(
                code = "changed_target",
                help = help,
                "{} is not the file that this project rebuilds, whose SHA-256 is {wanted}",
                target.path.display()
            ));
        }
        let base = check.rebuild.as_deref().map_or(root.clone(), |rebuild| project::place(context, rebuild).0);
        let settings = &context.settings.project;
        let is_projects = is_about && settings.declared && (base == root || tree.is_none());
        let (top, folders) = match tree {
            _ if is_projects => (&root, project::sources(settings)),
            Some(path) => (&base, vec![path.to_owned()]),
            None => (&base, Vec::new()),
        };
        let files = project::list(settings, top, &folders)?;
        let comments = project::comments(settings, &*project::users_files(context), top, &files)?;
        let map = project::symbol_map(settings, &*project::users_files(context), check.symbols.as_deref(), is_about)?;
        let included = settings.matching.include.iter().filter(|_| is_projects);
        let headers =
            included.filter_map(|folder| project::list(settings, top, std::slice::from_ref(folder)).ok()).flatten();
        let folder = project::folder(context, &base, &headers.chain(files.clone()).collect::<Vec<_>>());

        let said = Said::new(&map, &comments);
        let mut about = HashMap::<_, Vec<_>>::new();
        let symbols = check.symbols.as_deref().map(|path| paths::relative(context, path));
        for (place, comment) in comments.iter().enumerate() {
            about.entry(stem(&comment.name)).or_default().push(place);
        }
        let mut addresses = HashMap::<_, HashSet<_>>::new();
        let pinned = map.pins.iter().map(|pin| (&pin.name, pin.address));
        for (name, address) in pinned.chain(comments.iter().map(|comment| (&comment.name, comment.address))) {
            addresses.entry(name.clone()).or_default().insert(address);
        }
        let mut workshop = Self {
            context: context.clone(),
            cc: check
                .cc
                .clone()
                .filter(|_| tree.is_some() || settings.matching.cc.is_none() && check.function.is_some()),
            original,
            target,
            map,
            comments,
            base,
            files,
            folder,
            naming: Naming { symbols, project: is_about, undeclared: tree.is_some() && !is_projects },
            said,
            about,
            addresses,
            builder: Builder::default(),
            comparer: None,
            gathered: HashMap::new(),
            loaded: HashMap::new(),
            resolved: HashMap::new(),
            sought: HashSet::new(),
            placed: None,
        };
        if is_projects && settings.matching.in_place {
            workshop.placed = Some(in_place::Placed::new(workshop.names()));
        }
        Ok(workshop)
    }

    /// Lets objects from earlier runs stand in for compiling.
    pub(crate) fn reuse_objects(&mut self) {
        self.builder.reuses = true;
    }

    /// The path from which the tree's comments are wanted, as their `file` spells it.
    pub(crate) fn inside(context: &Context, rebuild: Option<&str>) -> Result<String> {
        let Some(rebuild) = rebuild else { return Ok(String::new()) };
        context.files.target(&host::typed_path(".".as_ref(), rebuild).to_string_lossy())?;
        Ok(project::place(context, rebuild).1)
    }

    fn unit(&mut self, file: &str, cc: Option<&str>) -> Result<Unit> {
        let extension = std::path::Path::new(file).extension().unwrap_or_default().to_string_lossy().to_lowercase();
        if ["s", "asm", "sx", "nasm"].contains(&extension.as_str()) {
            let help = "a rebuild is C or C++ that the compiler turns into the original's code";
            return Err(miette!(code = "shortcut", help = help, "the rebuild {file} is refused: it is assembly"));
        }
        let recipe = (matching::is_source(file) || extension == "i")
            .then(|| project::recipe(&self.context.settings.project, file, cc));
        let key = (file.to_owned(), recipe.clone());
        if !self.gathered.contains_key(&key) {
            let sources = self.folder.gather(file, &recipe.clone().unwrap_or_default())?;
            self.gathered.insert(key.clone(), Unit { sources, recipe });
        }
        Ok(self.gathered[&key].clone())
    }

    fn tree_unit(&mut self, file: &str) -> Result<Unit> {
        self.unit(file, self.cc.clone().as_deref())
    }

    fn comparer(&mut self) -> Result<&mut Comparer> {
        if let Some(comparer) = self.comparer.take() {
            return Ok(self.comparer.insert(comparer));
        }
        let target = &self.target;
        let summary = &self.target.summary;
        let is_read = matches!(summary.machine.processor, Processor::X86 | Processor::X86_64 | Processor::Aarch64);
        if !is_read || !matches!(summary.format, Format::Elf | Format::Pe) || summary.kind == "object" {
            let name = &target.name;
            let help = "`match` takes a linked ELF or PE file for x86, x86-64 or AArch64; `verify` compares behaviour";
            return Err(miette!(
                code = "unsupported_original",
                help = help,
                "{name} is a {} {} {}",
                summary.machine.processor,
                summary.format,
                summary.kind
            ));
        }
        let index = Index {
            summary: std::borrow::Cow::Borrowed(summary),
            functions: target.records()?.into(),
            data: target.data()?.into(),
            patches: target.patches()?.into(),
            references: target.references()?.into(),
        };
        let mut comparer = Comparer::open(&self.context.sandboxes, &target.bytes()?, &index)?;
        // A C name is its own symbol. Any other is pinned once the file that defines it is compiled.
        let plain = self.comments.iter().filter(|comment| comment.marker != Marker::Vtable && !comment.name.is_empty());
        comparer.pin(plain.map(|it| pin(it, it.name.clone(), it.address)).chain(self.map.pins.clone()).collect())?;
        Ok(self.comparer.insert(comparer))
    }

    /// Compiles a unit and hands it to the worker, which finds the symbols of the comments in its files.
    fn load(&mut self, unit: &Unit) -> Result<Loaded> {
        if !self.loaded.contains_key(&unit.key()) {
            let files: Vec<String> = unit.sources.files.keys().cloned().collect();
            let loaded = self.comparer().map(drop).and_then(|()| self.builder.object(&self.context, unit));
            if let (Some(placed), Ok(object)) = (&mut self.placed, &loaded) {
                placed.objects.insert(unit.sources.main.clone(), Arc::new(object.clone()));
            }
            let loaded = loaded.and_then(|object| self.comparer()?.load(&unit.sources.main, files, object));
            self.context.cancel.check()?;
            self.loaded.insert(unit.key(), loaded.map_err(|error| Failure::from(&error)));
            let own =
                (0..self.comments.len()).filter(|place| unit.sources.files.contains_key(&self.comments[*place].file));
            self.resolve_in(unit, own.collect())?;
        }
        self.loaded[&unit.key()].clone().map_err(again)
    }

    fn fingerprint(&mut self, unit: &Unit, check: serde_json::Value, consulted: &[String]) -> Result<Fingerprint> {
        let mut parts = vec![
            ("original", self.target.sha256.clone()),
            ("rebuild", unit.content()),
            ("build command", unit.command()),
            ("check", digest(check)),
            ("symbols", self.said.digest(consulted)),
            ("oracle", matching::VERSION.to_owned()),
        ];
        if self.placed.is_some() {
            parts.push(("kind of check", "in place".into()));
        }
        if self.context.asks_compilers {
            parts.push(("compiler", self.builder.identity(&self.context, unit)?));
        }
        Ok(parts.into_iter().map(|(part, value)| (part.to_owned(), value)).collect())
    }

    fn conclude(
        &mut self,
        unit: &Unit,
        subject: &Subject,
        function: String,
        check: serde_json::Value,
    ) -> Result<Matched> {
        let report = self.compare(unit, subject)?;
        let fingerprint = self.fingerprint(unit, check, &report.consulted)?;
        let path = |file: &String| self.base.join(file).to_string_lossy().into_owned();
        let rebuild_files: BTreeMap<_, _> =
            unit.sources.files.iter().map(|(file, it)| (path(file), it.sha256.clone())).collect();
        let record = VerdictRecord {
            original: self.target.path.display().to_string(),
            original_sha256: self.target.sha256.clone(),
            function: Some(function),
            rebuild: unit.sources.main.clone(),
            rebuild_files,
            ..VerdictRecord::default()
        };
        let command = unit.recipe.as_ref().map(|recipe| format!("{} {}", recipe.cc, recipe.flags).trim().to_owned());
        let mut matched = Matched::new(report, record, &self.original, Address(subject.address), command, fingerprint);
        let usual = project::recipe(&self.context.settings.project, &unit.sources.main, None);
        let cc = unit.recipe.as_ref().is_some_and(|recipe| *recipe != usual);
        matched.premises = Premises { cc, naming: self.naming.clone() };
        matched.report.notes.extend(self.comparer()?.limitation().map(str::to_owned));
        Ok(matched)
    }

    /// The function that a check names. The project's own names for functions count too.
    pub(crate) fn function(&self, check: &ByteCheck) -> Result<(String, u64)> {
        let wanted = check.function.as_deref().unwrap_or_default();
        let only = self.addresses.get(wanted).filter(|known| known.len() == 1).and_then(|known| known.iter().next());
        let function = match (self.target.find_function(wanted), only) {
            (Ok(Some(function)), _) => function,
            (_, Some(address)) => {
                let function = self.target.function(&Address(*address).to_string())?;
                target::Function { name: wanted.to_owned(), address: Address(*address), ..function }
            }
            (_, None) => self.target.function(wanted)?,
        };
        // The index may have taken two functions for one.
        match wanted.parse::<Address>().ok().filter(|address| *address != function.address) {
            Some(address) => Ok((format!("sub_{:x}", address.0), address.0)),
            None => Ok((function.name, function.address.0)),
        }
    }

    fn prepare(&mut self, check: &ByteCheck) -> Result<(Unit, String, u64)> {
        let rebuild = check.rebuild.as_deref().ok_or_else(|| {
            miette!(code = "usage", help = "give --rebuild a C or C++ file, or an object", "no rebuild was given")
        })?;
        let (name, address) = self.function(check)?;
        Ok((self.unit(&project::place(&self.context, rebuild).1, check.cc.as_deref())?, name, address))
    }

    pub(crate) fn check(&mut self, check: &ByteCheck) -> Result<Matched> {
        let (unit, name, address) = self.prepare(check)?;
        self.load(&unit)?;
        let found =
            self.resolved.values().flatten().filter(|(_, _, at)| *at == address).map(|(_, symbol, _)| symbol.clone());
        let pinned = self.map.pins.iter().filter(|pin| pin.address == address).map(|pin| pin.name.clone());
        let records = self.target.records()?;
        let record = records.binary_search_by_key(&address, |record| record.address).ok().map(|place| &records[place]);
        let aliases = record.into_iter().flat_map(|record| record.aliases.clone());
        let (mangled, others): (Vec<_>, Vec<_>) =
            aliases.partition(|alias| alias.starts_with('?') || alias.starts_with("_Z"));
        let usual = found.chain(pinned).chain(mangled).chain([name.clone()]).chain(others).chain(["rebuild".into()]);
        let names = check.symbol.clone().map_or_else(|| usual.collect(), |symbol| vec![symbol]);
        let subject = Subject { names, guess: check.symbol.is_none(), data: false, address };
        self.conclude(&unit, &subject, name, json!([address, check.symbol]))
    }

    /// What a check would be run with now. `consulted` are the names that its last run asked for.
    pub(crate) fn check_fingerprint(&mut self, check: &ByteCheck, consulted: &[String]) -> Result<Fingerprint> {
        let (unit, _, address) = self.prepare(check)?;
        self.fingerprint(&unit, json!([address, check.symbol]), consulted)
    }

    /// Compiles the files of these comments side by side, ahead of their checks.
    pub(crate) fn warm(&mut self, comments: &[usize], checks: &[&ByteCheck]) -> Result<()> {
        let files: Vec<String> = comments.iter().map(|place| self.comments[*place].file.clone()).collect();
        let mut units: Vec<Unit> =
            files.iter().filter(|file| matching::is_unit(file)).filter_map(|file| self.tree_unit(file).ok()).collect();
        units.extend(checks.iter().filter_map(|check| Some(self.prepare(check).ok()?.0)));
        let mut seen = HashSet::new();
        units.retain(|unit| seen.insert(unit.key()));
        self.builder.prepare(&self.context, &units)
    }
}

fn pin(comment: &Comment, name: String, address: u64) -> Pin {
    // A static member of a class is global all the same.
    let is_static = comment.is_static && !comment.name.contains("::");
    Pin { name, address, size: None, file: Some(comment.file.clone()), is_static }
}
