//! Finds the file that a target's name stands for.

use std::path::{Path, PathBuf};

use miette::{Result, miette};

/// The file that `name` is the path of, or else the program on `PATH` or the system library of that name.
pub fn locate(name: &str) -> Result<PathBuf> {
    locate_from(Path::new("."), name)
}

/// As [`locate`], with a relative path taken from `folder`, and `~` for the home folder.
pub fn locate_from(folder: &Path, name: &str) -> Result<PathBuf> {
    let error = match host::typed_path(folder, name).canonicalize() {
        Ok(path) if !name.is_empty() => return Ok(path),
        Ok(_) => return Err(miette!(code = "unreadable_file", help = "name a file", "the target's name is empty")),
        Err(error) => error,
    };
    if name.contains(std::path::is_separator) {
        return Err(miette!(
            code = "unreadable_file",
            help = "check the path and its permissions",
            "cannot read {name}: {error}"
        ));
    }
    let programs = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect::<Vec<_>>();
    let own = format!("lib/{}-linux-gnu", std::env::consts::ARCH);
    let libraries = ["/usr/local", "/usr", "/"]
        .iter()
        .flat_map(|root| [&own, "lib64", "lib"].map(|folder| Path::new(root).join(folder)));
    let spellings = |folder: PathBuf| [folder.join(name), folder.join(name.to_owned() + std::env::consts::EXE_SUFFIX)];
    let found = programs.into_iter().chain(libraries.clone()).flat_map(spellings).find(|path| path.is_file());
    found.and_then(|path| path.canonicalize().ok()).ok_or_else(|| {
        let names =
            libraries.flat_map(std::fs::read_dir).flatten().flatten().flat_map(|it| it.file_name().into_string());
        let starts = [format!("{name}.so"), format!("lib{name}.so"), format!("{name}.")];
        let near = names.filter(|it| it.contains(".so.") && starts.iter().any(|start| it.starts_with(start)));
        let help =
            near.min_by_key(String::len).map_or("give the path of the file".into(), |it| format!("did you mean {it}?"));
        miette!(
            code = "unreadable_file",
            help = help,
            "cannot read {name}: no such file, program on PATH or system library"
        )
    })
}
