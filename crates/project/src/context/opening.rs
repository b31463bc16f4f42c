//! From a target's name to an app: a folder, an archive, `outer!inner`, a script or bytecode.
//!
//! Every file that the worker is given has come through the caller's [`crate::Files`].

use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError};

use miette::{Result, miette};
use target::formats::{Format, maps_beside};
use target::{App, Load, Origin, format_of};

use crate::Context;

impl Context {
    /// The files of a target that is no member. A script brings its source map, and an asar its unpacked folder.
    fn outermost(&self, name: &str) -> Result<Origin> {
        let base_name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let path = match self.files.target(name) {
            Ok(path) if !path.is_dir() => path,
            Ok(path) => {
                return Ok(Origin { name: base_name(&path), files: self.files.folder(name)?, scope: String::new() });
            }
            Err(error) => {
                let files = self.files.folder(name).map_err(|_| error)?;
                return Ok(Origin { name: name.to_owned(), files, scope: String::new() });
            }
        };
        let own = base_name(&path);
        let mut files = vec![(base_name(&path), path.clone())];
        let beside = |end: &str| [format!("{}{end}", path.display()), format!("{name}{end}")];
        match format_of(&path) {
            Format::JavaScript => {
                let names = [maps_beside(&path.to_string_lossy()), maps_beside(name)];
                let map = names.as_flattened().iter().find_map(|name| self.files.target(name).ok());
                files.extend(map.filter(|map| map.is_file()).map(|map| (format!("{own}.map"), map)));
            }
            // The archive says which files to take from that folder, so a link there could lead it to any.
            Format::Asar if !path.with_added_extension("unpacked").is_symlink() => {
                let is_elsewhere =
                    |name: &&String| self.files.target(name).is_ok_and(|folder| folder.parent() != path.parent());
                let unpacked = beside(".unpacked")
                    .iter()
                    .filter(|name| !is_elsewhere(name))
                    .find_map(|name| self.files.folder(name).ok());
                files.extend(
                    unpacked.into_iter().flatten().map(|(name, path)| (format!("{own}.unpacked/{name}"), path)),
                );
            }
            _ => {}
        }
        Ok(Origin { name: own.clone(), files, scope: own })
    }

    /// The outermost file or folder, and the rest of the name. A file's own name may have `!` in it.
    pub fn split<'a>(&self, name: &'a str) -> Result<(Origin, &'a str)> {
        let mut failure = match self.outermost(name) {
            Ok(origin) => return Ok((origin, "")),
            Err(error) => error,
        };
        for (end, _) in name.match_indices('!').take(16) {
            match self.outermost(&name[..end]) {
                Ok(origin) => return Ok((origin, name[end + 1..].trim_start_matches("./").trim_start_matches('/'))),
                Err(error) if !name[..end].contains('!') => failure = error,
                Err(_) => {}
            }
        }
        Err(failure)
    }

    pub fn origin(&self, name: &str) -> Result<Origin> {
        let (outer, inner) = self.split(name)?;
        Ok(within(outer, inner))
    }

    /// The file that `outer!inner` is. `None` for a name of any other form.
    pub(crate) fn member(&self, name: &str) -> Result<Option<PathBuf>> {
        if !name.contains('!') {
            return Ok(None);
        }
        let folder = || miette!(code = "unreadable_file", help = "name one file", "{name} is a folder");
        self.targets.file_of(&self.origin(name)?)?.ok_or_else(folder).map(Some)
    }

    /// The target called `name`, unless it is machine code or of no known format.
    pub fn open_app(&self, name: &str) -> Result<Option<Arc<App>>> {
        let origin = self.origin(name)?;
        if let Some(file) = self.targets.file_of(&origin)? {
            let is_app = match format_of(&file) {
                Format::Native => false,
                // What a container holds can at least be read and searched.
                Format::Data => self.files.target(name).is_err(),
                _ => true,
            };
            // Saying how a file loads has it read as machine code.
            if !is_app || self.notebook().read(&self.targets.sha256(&file)?)?.load != Load::default() {
                return Ok(None);
            }
        }
        let app = self.targets.annotated_app(origin, |sha256| Ok(self.notebook().read(sha256)?.at))?;
        self.hashed.lock().unwrap_or_else(PoisonError::into_inner).insert(name.to_owned(), app.sha256.clone());
        app.announce(&self.on_progress);
        Ok(Some(app))
    }

    /// The hash that evidence records for the target called `name`, whatever it is.
    pub fn target_hash(&self, name: &str) -> Result<String> {
        self.targets.origin_hash(&self.origin(name)?)
    }
}

/// A member of `outer`, or `outer` itself if `inner` is empty.
pub fn within(outer: Origin, inner: &str) -> Origin {
    let scope = [&*outer.scope, inner].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("!");
    let name = if inner.is_empty() { outer.name } else { format!("{}!{inner}", outer.name) };
    Origin { name, scope, files: outer.files }
}
