//! Finds a JavaScript original: its file, and the files of its package that it imports.

use std::path::{Path, PathBuf};

use miette::{Result, miette};
use oracle::{Original, Rebuild, Script, ScriptSignature, Subject};
use serde_json::Value;
use target::App;
use target::formats::{FunctionKind, Lines, ReferenceKind, join};

use crate::check::{Check, usage};
use crate::{Context, Files, HostFiles};

const ENDINGS: [&str; 3] = ["js", "mjs", "cjs"];

/// The scripts of one package. The original chooses what it imports, so it is given nothing else.
struct Package<'a> {
    context: &'a Context,
    root: PathBuf,
    /// If a file was named, and not a folder: its folder, as the caller names it and on the host.
    beside: Option<(&'a Path, &'a Path)>,
}

fn is_script(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ENDINGS.iter().any(|it| ending == *it))
}

impl oracle::Files for Package<'_> {
    fn read(&self, path: &str) -> Result<Vec<u8>> {
        let is_readable = |file: &PathBuf| {
            let as_named = |(named, host): (&Path, &Path)| {
                let name = Path::new(".").join(named).join(pathdiff::diff_paths(file, host)?);
                self.context.files.target(&name.to_string_lossy()).ok()
            };
            let is_code = is_script(file) || file.extension().is_some_and(|ending| ending == "json");
            is_code && file.starts_with(&self.root) && self.beside.is_none_or(|it| as_named(it).as_ref() == Some(file))
        };
        let file = Path::new(path).canonicalize().ok().filter(|file| file.is_file() && is_readable(file));
        let file =
            file.ok_or_else(|| miette!(code = "unreadable_file", "{path} is not a script of the original's package"))?;
        HostFiles::new(&self.root).read(&file.to_string_lossy())
    }

    fn list(&self, _: &str) -> Result<Option<Vec<String>>> {
        Ok(None)
    }
}

/// The file that an id's path names, or else the package's main one.
fn file_in(folder: &Path, manifest: &Value, function: &str) -> Option<PathBuf> {
    let exports = [&manifest["exports"]["."], &manifest["exports"]];
    let conditions = exports.iter().flat_map(|it| [*it, &it["require"], &it["default"], &it["import"]]);
    let mains =
        [&manifest["main"]].into_iter().chain(conditions).flat_map(|it| [it, &it["default"]]).filter_map(Value::as_str);
    let names = function.rsplitn(3, ':').nth(2).map_or(mains.chain(["index"]).collect(), |member| vec![member]);
    let files = names
        .into_iter()
        .flat_map(|name| ["", ".js", "/index.js"].map(|ending| folder.join(format!("{name}{ending}"))));
    files.filter_map(|file| file.canonicalize().ok()).find(|file| is_script(file) && file.is_file())
}

/// The scripts of an archive.
struct Members<'a>(&'a App);

impl oracle::Files for Members<'_> {
    fn read(&self, path: &str) -> Result<Vec<u8>> {
        let is_code = is_script(Path::new(path)) || path.ends_with(".json");
        let (archive, within) = path.split_at(path.rfind('!').map_or(0, |at| at + 1));
        match join(archive, within) {
            Some(member) if is_code => self.0.bytes(&member),
            _ => Err(miette!(code = "unreadable_file", "{path} is not a script of the original's package")),
        }
    }

    fn list(&self, _: &str) -> Result<Option<Vec<String>>> {
        Ok(None)
    }
}

/// What the index says of a function: its file, a byte of it, and the imports of the AMD modules there.
struct Indexed {
    member: String,
    place: u32,
    imports: Vec<(u32, u32)>,
}

impl Indexed {
    fn of(app: &App, function: u32) -> Result<Self> {
        let code = app.code()?;
        let record = app.record(function)?;
        let member = app.file(function)?.0.clone();
        let is_module = |place: u32| {
            code.functions[place as usize].kind == FunctionKind::Module
                && code.functions[place as usize].file == record.file
        };
        let loads: Vec<_> = code
            .references
            .iter()
            .filter(|used| used.kind == ReferenceKind::Call && is_module(used.from) && is_module(used.to))
            .collect();
        let mut imports = Vec::new();
        if !loads.is_empty() {
            let lines = Lines::of(&host::lossy_text(&app.bytes(&member)?));
            imports.extend(
                loads.iter().filter_map(|used| Some((lines.offset(used.at)?, code.functions[used.to as usize].start))),
            );
        }
        Ok(Self { member, place: record.start, imports })
    }
}

/// A script on the host: its path, its sources, and its package's name.
fn on_host(
    context: &Context,
    check: &Check,
    named: &Path,
    function: &str,
    member: Option<&str>,
) -> Result<(PathBuf, Rebuild, String)> {
    let folder = if named.is_dir() { named } else { named.parent().unwrap_or(named) };
    let holding = folder.ancestors().find(|it| it.join("package.json").is_file());
    let root = if named.is_dir() { folder } else { holding.unwrap_or(folder) };
    let beside = (!named.is_dir()).then(|| (Path::new(&check.original).parent().unwrap_or(Path::new("")), folder));
    let package = Package { context, root: root.to_owned(), beside };
    let manifest = oracle::Files::read(&package, &root.join("package.json").to_string_lossy()).unwrap_or_default();
    let manifest: Value = serde_json::from_str(&host::lossy_text(&manifest)).unwrap_or_default();
    let path = if named.is_dir() {
        // The package's own export comes before a namesake in another of its files.
        let main = file_in(folder, &manifest, function);
        let is_named =
            |main: &PathBuf| std::fs::read(main).is_ok_and(|text| host::lossy_text(&text).contains(function));
        match member {
            Some(member) if !main.as_ref().is_some_and(is_named) => folder.join(member).canonicalize().ok(),
            _ => main,
        }
    } else {
        Some(context.target(&check.original)?)
    };
    let path =
        path.ok_or_else(|| usage(&format!("{} has no such script, or no main one", check.original), "name the file"))?;
    let folder_name = root.file_name().unwrap_or_default().to_string_lossy();
    let sources = Rebuild::gather(&package, &path.to_string_lossy(), None, None)?;
    Ok((path, sources, manifest["name"].as_str().unwrap_or(&folder_name).to_owned()))
}

/// The subject for a function in a script. `found` is the one that the index has by its name, if it has just one.
pub(crate) fn locate(
    context: &Context,
    check: &Check,
    app: &App,
    function: &str,
    found: Result<u32>,
) -> Result<(Original, Subject)> {
    let signature = check.signature.as_ref().ok_or_else(|| {
        let help = "give its TypeScript signature, such as --signature 'f(text: string, count?: integer): string'";
        usage(&format!("{function} cannot be called without a signature"), help)
    })?;
    let signature = ScriptSignature::parse(signature, &check.domain)?;
    let mut indexed = found.as_ref().ok().map(|found| Indexed::of(app, *found)).transpose()?;
    let member = indexed.as_ref().map(|it| it.member.clone());
    let named = context.files.target(&check.original).ok().filter(|path| is_script(path) || path.is_dir());
    let (path, sources, package) = match named {
        Some(named) if !member.as_ref().is_some_and(|member| member.contains('!')) => {
            let located = on_host(context, check, &named, function, member.as_deref())?;
            indexed.take_if(|it| named.is_dir() && !located.0.ends_with(&it.member));
            located
        }
        _ => {
            let (outer, inner) = context.split(&check.original)?;
            let archive = check.original[..check.original.len() - inner.len()].trim_end_matches(['!', '/']);
            let member = match (app.single()?, member) {
                (Some(_), _) => inner.to_owned(),
                (None, Some(member)) if inner.is_empty() => member,
                (None, Some(member)) if app.summary()?.format.is_archive() => format!("{inner}!{member}"),
                (None, Some(member)) => format!("{}/{member}", inner.trim_end_matches('/')),
                (None, None) => return Err(found.err().unwrap_or_else(|| miette!("it is in no script"))),
            };
            if !is_script(Path::new(&member)) {
                return Err(usage(&format!("{function} is not in a .js, .mjs or .cjs file"), "put its script in one"));
            }
            let sources = Rebuild::gather(&Members(&*context.targets.app(outer)?), &member, None, None)?;
            (context.target(&format!("{archive}!{member}"))?, sources, String::new())
        }
    };
    let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let own_names = vec![package, name.split('.').next().unwrap_or_default().into()];
    let place = indexed.as_ref().map(|it| it.place);
    let imports = indexed.map(|it| it.imports).unwrap_or_default();
    let script = Script { function: function.to_owned(), signature, sources, own_names, place, imports };
    Ok((Original { name, sha256: context.targets.sha256(&path)?, path }, Subject::Script(script)))
}
