//! Paths as a caller gives them, and as the project's files write them.

use std::path::Path;

use crate::Context;

pub(crate) fn file_name(path: &str) -> String {
    Path::new(path).file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// A path that the user gave, relative to the project unless it lies elsewhere in the system.
pub(crate) fn relative(context: &Context, path: &str) -> String {
    let absolute = std::path::absolute(path).ok().filter(|absolute| absolute.exists());
    let inside = absolute.filter(|absolute| Path::new(path).is_relative() || absolute.starts_with(context.project()));
    match inside.and_then(|absolute| pathdiff::diff_paths(absolute, context.project())) {
        Some(relative) if relative.as_os_str().is_empty() => ".".into(),
        Some(relative) if relative.starts_with("~") => format!("./{}", host::slashed(relative)),
        Some(relative) => host::slashed(relative),
        None => path.into(),
    }
}

/// The reverse of [`relative`].
pub(crate) fn within(context: &Context, path: &str) -> String {
    host::typed_path(context.project(), path).to_string_lossy().into_owned()
}

/// A target as the project's files name it: by a path from the project, or by a name that the system knows.
pub(crate) fn target(context: &Context, name: &str) -> String {
    context.settings.project.locate(name)
}
