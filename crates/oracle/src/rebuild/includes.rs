//! Finds the local files that a source file may name. A name that matches no file does no harm.

use std::path::{Path, PathBuf};

use regex::Regex;

use super::language::Language;

/// Candidates, relative to the folder that `file` is relative to.
pub(super) fn named(language: Language, file: &Path, bytes: &[u8]) -> Vec<PathBuf> {
    let text = String::from_utf8_lossy(bytes);
    let folder = file.parent().unwrap_or(Path::new(""));
    let captures = |pattern: &str| -> Vec<String> {
        let pattern = Regex::new(pattern).expect("the patterns below are valid");
        pattern.captures_iter(&text).map(|found| found[1].to_owned()).collect()
    };
    let with = |names: Vec<String>, endings: &[&str]| -> Vec<String> {
        names.iter().flat_map(|name| endings.iter().map(move |ending| format!("{name}{ending}"))).collect()
    };
    let (beside, from_root) = match language {
        Language::C | Language::Cpp => (captures(r#"#\s*include\s*"([^"\n]+)""#), Vec::new()),
        Language::Java | Language::CSharp => (Vec::new(), Vec::new()),
        Language::Rust => {
            let modules = with(captures(r"\bmod\s+(\w+)\s*;"), &[".rs", "/mod.rs"]);
            let stem = file.file_stem().unwrap_or_default().to_string_lossy();
            let nested: Vec<_> = modules.iter().map(|module| format!("{stem}/{module}")).collect();
            let literal = captures(r#"(?:include(?:_str|_bytes)?!\s*\(|#\[path\s*=)\s*"([^"\n]+)""#);
            ([modules, nested, literal].concat(), Vec::new())
        }
        Language::Python => {
            let statements = captures(r"(?m)^\s*((?:from\s+[\w.]+\s+)?import\s+(?:\([^)]*\)|.*))");
            let modules = with(
                statements.iter().flat_map(|statement| python_modules(statement)).collect(),
                &[".py", "/__init__.py"],
            );
            (modules.clone(), modules)
        }
        Language::JavaScript | Language::TypeScript => {
            let names = captures(r#"(?:\bfrom|\bimport|\brequire)\s*\(?\s*["'](\.{1,2}/[^"'\n]+)["']"#);
            let names = names.iter().map(|name| name.strip_suffix(".js").unwrap_or(name).to_owned()).collect();
            (with(names, &["", ".js", ".ts", ".json", "/index.js", "/index.ts"]), Vec::new())
        }
    };
    let local = beside.into_iter().filter(|name| !name.starts_with('/')).map(|name| folder.join(name));
    local.chain(from_root.into_iter().map(PathBuf::from)).collect()
}

/// Every package and module that an import statement could load, as paths.
fn python_modules(statement: &str) -> Vec<String> {
    let mut words =
        statement.split(|c: char| !c.is_alphanumeric() && !"._".contains(c)).filter(|word| !word.is_empty());
    let package = if words.next() == Some("from") { words.next().unwrap_or_default() } else { "" };
    let dotted = words.filter(|word| *word != "import").map(|word| format!("{package}.{word}"));
    let prefixes = |name: String| {
        let parts: Vec<_> = name.split('.').filter(|part| !part.is_empty()).collect();
        (1..=parts.len()).map(|count| parts[..count].join("/")).collect::<Vec<_>>()
    };
    dotted.chain([package.to_owned()]).flat_map(prefixes).collect()
}
