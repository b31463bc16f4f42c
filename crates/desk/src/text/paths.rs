//! Paths as both faces shorten them.

/// The last part of a path, or of a member of an archive.
pub fn file_name(path: &str) -> &str {
    path.rsplit(['/', '!', std::path::MAIN_SEPARATOR]).find(|part| !part.is_empty()).unwrap_or(path)
}
