//! What the project says to the byte oracle: its target, its files, how each is compiled, and its names.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use matching::{Comment, Folder, Recipe, SymbolMap};
use miette::{Result, miette};
use settings::Project;

use crate::paths;
use crate::{Caller, Context, Files, HostFiles};

const DEFAULT_CC: &str = "cc -O2";
const DEFAULT_MAP: &str = "symbols.txt";
const MAX_TREE_FILES: usize = 500_000;

/// Whether the caller's files are a workspace, and not the user's.
pub(super) fn is_in_task(context: &Context) -> bool {
    !matches!(context.caller, Caller::User | Caller::Client)
}

/// Names count only as the user has them, whatever an agent writes in its copy.
pub(super) fn users_files(context: &Context) -> Arc<dyn Files> {
    if is_in_task(context) { Arc::new(HostFiles::new(context.project())) } else { context.files.clone() }
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

pub(crate) fn project_target(context: &Context) -> Option<String> {
    context.settings.project.target.as_deref().map(|name| paths::target(context, name))
}

/// Whether the project's names are about this original.
pub(super) fn is_about(context: &Context, original: &Path) -> bool {
    let target = project_target(context).map(|name| users_files(context).target(&name));
    target.is_none_or(|path| path.is_ok_and(|path| original.starts_with(path)))
}

/// Whether `text` fits `pattern`, in which `*` stands for anything.
pub(crate) fn fits(pattern: &str, text: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = text.strip_prefix(first).and_then(|text| text.strip_suffix(last));
    inner.and_then(|inner| middle.split('*').try_fold(inner, |rest, part| Some(rest.split_once(part)?.1))).is_some()
}

/// A path of the `[match]` table as the compiler's files are named: from the project. `/` is the sandbox's.
fn from_project(project: &Project, typed: &str) -> String {
    if !Path::new(typed).starts_with("~") {
        return typed.to_owned();
    }
    let path = host::typed_path(&project.folder, typed);
    let path = path.canonicalize().unwrap_or(path);
    host::slashed(pathdiff::diff_paths(&path, root(project)).unwrap_or(path))
}

pub(super) fn recipe(project: &Project, file: &str, cc: Option<&str>) -> Recipe {
    let placed = |typed: &String| from_project(project, typed);
    let project = &project.matching;
    let mut recipe = Recipe {
        cc: project.cc.clone().unwrap_or(DEFAULT_CC.into()),
        flags: String::new(),
        include: project.include.iter().map(placed).collect(),
    };
    let applies = |pattern: &str| fits(pattern, file) || Path::new(file).starts_with(pattern);
    for entry in project.file.iter().filter(|entry| applies(placed(&entry.path).trim_start_matches("./"))) {
        recipe.cc = entry.cc.clone().unwrap_or(recipe.cc);
        recipe.flags = format!("{} {}", recipe.flags, entry.flags).trim().to_owned();
        recipe.include.extend(entry.include.iter().map(placed));
    }
    // A command that was given is the whole of it.
    cc.map_or(recipe.clone(), |cc| Recipe { cc: cc.to_owned(), flags: String::new(), ..recipe })
}

/// The folder that a rebuild's paths start from, and its path from there. That path is what `__FILE__` shows.
pub(super) fn place(context: &Context, rebuild: &str) -> (PathBuf, String) {
    let explicit = text(&host::typed_path(Path::new("."), rebuild));
    let Some(real) = context.files.target(&explicit).ok().filter(|_| !is_in_task(context)) else {
        let inside = Path::new(rebuild).strip_prefix(sandbox::WORK).ok().filter(|_| is_in_task(context));
        return (PathBuf::new(), inside.map_or(rebuild.to_owned(), text));
    };
    let project = root(&context.settings.project);
    match (real.strip_prefix(&project), real.parent(), real.file_name()) {
        (Ok(inside), ..) => (project.clone(), host::slashed(inside)),
        _ if real.is_dir() => (real.clone(), String::new()),
        (_, folder, name) => (folder.unwrap_or(&real).to_owned(), text(name.unwrap_or_default().as_ref())),
    }
}

pub(super) fn root(project: &Project) -> PathBuf {
    project.folder.canonicalize().unwrap_or_else(|_| project.folder.clone())
}

/// The folders that hold a declared project's address comments.
pub(super) fn sources(project: &Project) -> Vec<String> {
    Some(project.matching.sources.clone()).filter(|sources| !sources.is_empty()).unwrap_or_else(|| vec![".".into()])
}

fn is_hidden(path: &Path) -> bool {
    path.iter().any(|part| part != ".." && part.as_encoded_bytes().starts_with(b"."))
}

/// A repository comes from anyone, and what it includes is shown to its compiler and quoted in errors. So beyond the
/// project's own visible files, links followed, only files with the names of C sources and objects are read.
fn admit(root: &Path, path: &Path) -> Result<()> {
    let Ok(real) = path.canonicalize() else { return Ok(()) };
    let is_code = matching::is_source(&text(&real)) || real.extension().is_some_and(|it| it == "o" || it == "obj");
    let is_home = std::env::home_dir().is_some_and(|home| home.starts_with(root));
    if is_code || (real.strip_prefix(root).is_ok_and(|inside| !is_hidden(inside)) && !is_home) {
        return Ok(());
    }
    let help = "copy it into the project, or give it a name that ends in .c, .h or .o";
    Err(miette!(
        code = "unreadable_file",
        help = help,
        "{} is hidden or outside the project, and is no C source",
        real.display()
    ))
}

/// The caller's files below `base`. `listed` are those that a compiler under Wine may spell in another case.
pub(super) fn folder(context: &Context, base: &Path, listed: &[String]) -> Folder<'static> {
    let files = context.files.clone();
    let base = base.to_owned();
    let project = root(&context.settings.project);
    let on_host = !is_in_task(context);
    let read = move |path: &str| {
        let whole = base.join(path);
        on_host.then(|| admit(&project, &whole)).transpose()?;
        let bytes = files.read(&text(&whole))?;
        if settings::holds_key(&bytes) {
            return Err(miette!(
                code = "unreadable_file",
                help = "take the key out",
                "{path} holds one of your keys, which no sandbox may have"
            ));
        }
        Ok(bytes)
    };
    let spellings: HashMap<String, String> = listed.iter().map(|path| (path.to_lowercase(), path.clone())).collect();
    Folder::new(read, move |path| spellings.get(&path.to_lowercase()).cloned())
}

/// The C and C++ files in `folders` and below, as sorted paths from `base`. Links are not followed.
pub(super) fn list(project: &Project, base: &Path, folders: &[String]) -> Result<Vec<String>> {
    let toolchains = project.matching.toolchain_places(base);
    let is_wanted = |entry: &walkdir::DirEntry| {
        let is_cache = || entry.path().join("CACHEDIR.TAG").exists() || entry.file_name() == "node_modules";
        let is_skipped = is_hidden(entry.file_name().as_ref()) || toolchains.iter().any(|it| it == entry.path());
        entry.depth() == 0 || !(is_skipped || (entry.file_type().is_dir() && is_cache()))
    };
    let mut paths = BTreeSet::new();
    for folder in folders {
        let top = host::typed_path(base, folder).canonicalize().ok().filter(|top| top.starts_with(base)).ok_or_else(
            || {
                let help = "correct `sources` under [match] in reprove.toml";
                miette!(code = "bad_setting", help = help, "there is no {folder} inside {}", base.display())
            },
        )?;
        for (count, entry) in walkdir::WalkDir::new(top).into_iter().filter_entry(is_wanted).enumerate() {
            let entry =
                entry.map_err(|error| miette!(code = "unreadable_file", help = "check its permissions", "{error}"))?;
            if count > MAX_TREE_FILES {
                let help = "name the folders of the rebuild as `sources` under [match] in reprove.toml";
                return Err(miette!(
                    code = "too_large",
                    help = help,
                    "{} holds over {MAX_TREE_FILES} files",
                    base.display()
                ));
            }
            let path = entry.path().strip_prefix(base).ok().and_then(Path::to_str);
            paths.extend(
                path.filter(|path| entry.file_type().is_file() && matching::is_source(path)).map(host::slashed),
            );
        }
    }
    Ok(paths.into_iter().collect())
}

/// The address comments in `files` that are for the project's module.
pub(super) fn comments(project: &Project, users: &dyn Files, base: &Path, files: &[String]) -> Result<Vec<Comment>> {
    let mut comments = Vec::new();
    for file in files {
        comments.extend(matching::comments(file, &users.read(&text(&base.join(file)))?));
    }
    let modules: BTreeSet<String> = comments.iter().map(|comment| comment.module.clone()).collect();
    let all = || modules.iter().map(String::as_str).collect::<Vec<_>>().join(", ");
    let help = "say which is the target's: `module = \"NAME\"` under [match] in reprove.toml";
    match &project.matching.module {
        Some(module) if !modules.is_empty() && !modules.contains(module) => Err(miette!(
            code = "bad_setting",
            help = help,
            "no address comment is for {module}; they are for {}",
            all()
        )),
        Some(module) => Ok(comments.into_iter().filter(|comment| comment.module == *module).collect()),
        None if modules.len() > 1 => {
            Err(miette!(code = "bad_setting", help = help, "the address comments are for several modules: {}", all()))
        }
        None => Ok(comments),
    }
}

/// The map that was named, or else the project's if it has one and `is_about` holds.
pub(super) fn symbol_map(
    project: &Project,
    users: &dyn Files,
    named: Option<&str>,
    is_about: bool,
) -> Result<SymbolMap> {
    let set = project.matching.symbols.as_deref();
    let own = host::typed_path(&project.folder, set.unwrap_or(DEFAULT_MAP));
    // In a folder that is no declared project, a file of that name may be anything.
    let is_there = set.is_some() || (project.declared && own.exists());
    let Some(path) = named.map(PathBuf::from).or((is_about && is_there).then_some(own)) else {
        return Ok(SymbolMap::default());
    };
    if named.is_none() {
        admit(&root(project), &path)?;
    }
    let shown = path.strip_prefix(&project.folder).unwrap_or(&path);
    matching::parse_map(&text(shown), &users.read(&text(&path))?)
}
