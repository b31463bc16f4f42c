//! The scripts of a page.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use super::pattern;

/// The page with all but its inline scripts blanked, so that offsets stay; and where it names each other script.
pub(super) fn scripts(page: &str) -> (Cow<'_, str>, Vec<(u32, String)>) {
    static SCRIPT: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?is)<!--.*?-->|<script(\s[^>]*|)>(.*?)</script"));
    static ATTRIBUTE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?i)\s(src|type)\s*=\s*["']?([^"'\s]*)"#));
    let mut kept: Vec<u8> = page.bytes().map(|byte| if byte == b'\n' { byte } else { b' ' }).collect();
    let mut linked = Vec::new();
    for (tag, body) in SCRIPT.captures_iter(page).filter_map(|found| found.get(1).zip(found.get(2))) {
        let attribute = |name: &str| {
            let found = ATTRIBUTE.captures_iter(tag.as_str()).find(|found| found[1].eq_ignore_ascii_case(name));
            found.map(|found| found[2].to_owned())
        };
        if let Some(source) = attribute("src") {
            let is_bare = !source.contains("//") && !source.starts_with(['.', '/']);
            linked.push((tag.start() as u32, format!("{}{source}", if is_bare { "./" } else { "" })));
        } else if attribute("type").is_none_or(|kind| kind == "module" || kind.to_lowercase().ends_with("javascript")) {
            kept[body.range()].copy_from_slice(body.as_str().as_bytes());
            // Over `</`, which ends a comment or a statement that the script leaves open.
            kept[body.end()..body.end() + 2].copy_from_slice(b"\r;");
        }
    }
    (String::from_utf8_lossy(&kept).into_owned().into(), linked)
}
