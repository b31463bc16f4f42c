//! Finds a JavaScript original: its file, and the files of its package that it imports.

use std::path::{Path, PathBuf};

use miette::{Result, miette};
use oracle::{Original, Rebuild, Script, ScriptSignature, Subject};
use serde_json::Value;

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

/// `None` unless the check is of a function in JavaScript.
pub(crate) fn locate(context: &Context, check: &Check) -> Result<Option<(Original, Subject)>> {
    let named = context.files.target(&check.original).ok().filter(|path| is_script(path) || path.is_dir());
    let (Some(named), Some(function)) = (named, &check.function) else { return Ok(None) };
    if !check.args.is_empty() || !check.mask.is_empty() {
        return Err(usage("args and mask are for whole programs", "leave them out, or leave out the function"));
    }
    let signature = check.signature.as_ref().ok_or_else(|| {
        let help = "give its TypeScript signature, such as --signature 'f(text: string, count?: integer): string'";
        usage(&format!("{function} cannot be called without a signature"), help)
    })?;
    let signature = ScriptSignature::parse(signature, &check.domain)?;

    let folder = if named.is_dir() { &named } else { named.parent().unwrap_or(&named) };
    let root =
        folder.ancestors().find(|it| it.join("package.json").is_file()).filter(|_| !named.is_dir()).unwrap_or(folder);
    let beside = (!named.is_dir()).then(|| (Path::new(&check.original).parent().unwrap_or(Path::new("")), folder));
    let package = Package { context, root: root.to_owned(), beside };
    let manifest = oracle::Files::read(&package, &root.join("package.json").to_string_lossy()).unwrap_or_default();
    let manifest: Value = serde_json::from_str(&host::lossy_text(&manifest)).unwrap_or_default();
    let path =
        if named.is_dir() { file_in(folder, &manifest, function) } else { Some(context.target(&check.original)?) };
    let path =
        path.ok_or_else(|| usage(&format!("{} has no such script, or no main one", check.original), "name the file"))?;

    let text = |part: Option<&std::ffi::OsStr>| part.unwrap_or_default().to_string_lossy().into_owned();
    let (name, package_name) =
        (text(path.file_name()), manifest["name"].as_str().map_or(text(root.file_name()), Into::into));
    let own_names = vec![package_name, name.split('.').next().unwrap_or_default().into()];
    let sources = Rebuild::gather(&package, &path.to_string_lossy(), None, None)?;
    let script = Script { function: function.clone(), signature, sources, own_names };
    Ok(Some((Original { name, sha256: context.targets.sha256(&path)?, path }, Subject::Script(script))))
}
