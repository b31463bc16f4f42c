//! Builds a rebuild that runs as bytecode: Java, C#, or a file that a command or the user has made.

use miette::{Result, miette};
use regex::Regex;

use super::built::OUT;
use super::language::Language;
use super::{Kind, MAX_BYTES, Rebuild};
use crate::bytecode::{Code, Runtime};
use crate::{Original, Session};

/// What runs a file, and the name by which its runner knows it.
pub(super) fn recognise(bytes: &[u8]) -> Option<(Runtime, &'static str)> {
    match bytes {
        [b'P', b'K', 3, 4, ..] => Some((Runtime::Jvm, "main.jar")),
        [0xca, 0xfe, 0xba, 0xbe, ..] => Some((Runtime::Jvm, "main.class")),
        [b'd', b'e', b'x', b'\n', ..] => Some((Runtime::Jvm, "main.dex")),
        [0, b'a', b's', b'm', ..] => Some((Runtime::Wasm, "main.wasm")),
        [b'M', b'Z', ..] if bytes.windows(8).any(|part| part == b"BSJB\x01\0\x01\0") => {
            Some((Runtime::Mono, "main.dll"))
        }
        _ => None,
    }
}

/// Puts a class round bare methods, as `decompile` shows them. No line moves.
fn in_a_class(source: &str) -> String {
    let code = Regex::new(r#"(?s)//[^\n]*|/\*.*?\*/|"(?:[^"\\]|\\.)*""#)
        .expect("the pattern is valid")
        .replace_all(source, "");
    let head = code.split('{').next().unwrap_or_default();
    if Regex::new(r"(?:^|[^.])\b(class|enum|interface|namespace|record|struct)\s+\w")
        .expect("the pattern is valid")
        .is_match(head)
    {
        return source.to_owned();
    }
    let preamble = Regex::new(r"(?m)^(import|package|using)\s+[\w.* =]+;").expect("the pattern is valid");
    let (before, methods) = source.split_at(preamble.find_iter(source).last().map_or(0, |last| last.end()));
    format!("{before} class Rebuild {{ {methods}\n}}")
}

impl Rebuild {
    pub(crate) fn is_script(&self) -> bool {
        matches!(self.kind, Kind::Source(language) if language.interpreter().is_some())
    }

    /// `file:line: text` in its main file, from a `name:line` in its debugging information.
    pub(crate) fn quote_line(&self, place: &str) -> Option<String> {
        let is_source = matches!(self.kind, Kind::Source(_));
        let (true, (_, line)) = (is_source, place.rsplit_once(':')?) else { return None };
        self.quote(&format!("{}:{line}", self.place(&self.main)))
    }

    /// `None` for a rebuild that is not bytecode.
    pub(crate) fn bytecode(&self, session: Session<'_>, original: &Original) -> Result<Option<Code>> {
        self.refuse_copy_of(original)?;
        let product = match self.kind {
            Kind::Ready => self.main_text().to_vec(),
            Kind::Source(Language::Java | Language::CSharp) | Kind::Command(_) => {
                let mut whole = self.clone();
                if matches!(self.kind, Kind::Source(_)) {
                    whole.files.insert(self.main.clone(), in_a_class(&host::lossy_text(self.main_text())).into_bytes());
                }
                let builder = whole.build(session, original, None, self.commands(true, None))?;
                let help = "end the command with, say, -o \"$OUT\"";
                builder.get(OUT, MAX_BYTES).map_err(|_| {
                    miette!(code = "does_not_compile", help = help, "the build command did not write $OUT")
                })?
            }
            Kind::Source(_) => return Ok(None),
        };
        Ok(recognise(&product).map(|(runtime, name)| Code { runtime, files: vec![(name.into(), product)] }))
    }
}
