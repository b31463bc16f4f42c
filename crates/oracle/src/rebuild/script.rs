//! Bundles JavaScript: a rebuild of a JavaScript function, and the files that such an original imports.

use std::collections::BTreeSet;
use std::path::Path;

use miette::{Result, miette};
use regex::Regex;
use sandbox::{Command, Sandbox, Spec};

use super::built::OUT;
use super::language::Language;
use super::{Kind, MAX_BYTES, Rebuild, refusal};
use crate::report::abridge_lines;
use crate::script::{Loadable, Script};
use crate::{Original, Session};

const MAP: &str = "//# sourceMappingURL=data:application/json;base64,";
/// Every package stays an import, which the runner makes a stub of.
const ESBUILD: &str = "esbuild --bundle --log-level=error --platform=neutral --packages=external --charset=utf8";

/// Without white space and comments that fill a line, and with one kind of quote.
pub(crate) fn squeeze(text: &str) -> String {
    let code = text.lines().filter(|line| !["//", "/*", "* ", "*/"].iter().any(|it| line.trim_start().starts_with(it)));
    code.flat_map(str::chars)
        .filter(|c| !c.is_whitespace() && *c != ';')
        .map(|c| if c == '\'' { '"' } else { c })
        .collect()
}

fn required(text: &str) -> BTreeSet<&str> {
    let call = Regex::new(r#"require\(\s*["']([^"'\\\n]+)["']\s*\)"#).expect("the pattern is valid");
    call.captures_iter(text).filter_map(|found| Some(found.get(1)?.as_str())).collect()
}

impl Rebuild {
    pub(crate) fn main_text(&self) -> &[u8] {
        self.files.get(&self.main).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn squeezed(&self) -> String {
        self.files.values().map(|bytes| squeeze(&String::from_utf8_lossy(bytes))).collect()
    }

    /// Runs a command that writes `$OUT`, among these files.
    fn bundle(&self, sandbox: &Sandbox, script: &str, input: &str) -> Result<String> {
        let main = self.place(&self.main);
        let folder = self.place(Path::new(""));
        let command = Command::shell(format!("cd '{folder}' && {script}")).env("MAIN", main).env("OUT", OUT);
        let output = sandbox.run(&command, input.as_bytes())?;
        if output.exit == sandbox::Exit::Code(127) && script.starts_with(ESBUILD) {
            let help = "install it for the whole system: apt install esbuild nodejs";
            return Err(miette!(code = "missing_program", help = help, "{} needs esbuild", self.name));
        }
        if !output.success() {
            let said = abridge_lines(&output.complaint());
            let help = "only the file and the local files that it names are there to build";
            return Err(miette!(code = "does_not_compile", help = help, "{} does not compile:\n{said}", self.name));
        }
        Ok(String::from_utf8_lossy(&sandbox.get(OUT, MAX_BYTES)?).into_owned())
    }

    /// For an original: a script that offers `text`, through its hook, those of these files that it requires.
    pub(crate) fn bundle_imports(&self, sandbox: &Sandbox, text: &str, hook: &str) -> Result<String> {
        let local = required(text).into_iter().filter(|name| name.starts_with('.') && self.files.len() > 1);
        // In a `try`, a file that is not there is no error until it is wanted.
        let entries: String = local
            .map(|name| {
                format!("{name:?}() {{ try {{ return require({name:?}); }} catch (error) {{ throw error; }} }},\n")
            })
            .collect();
        if entries.is_empty() {
            return Ok(String::new());
        }
        self.put_sources(sandbox)?;
        let command = format!("{ESBUILD} --format=iife --global-name='$files' --outfile=\"$OUT\"");
        let bundle = self.bundle(sandbox, &command, &format!("module.exports = {{\n{entries}}};"))?;
        Ok(format!("{bundle}\n{hook}.files = $files;\n"))
    }

    /// Gives its script, and the sandbox to run that in.
    pub(crate) fn prepare_script(
        &self,
        session: Session<'_>,
        original: &Original,
        script: &Script,
    ) -> Result<(Loadable, Sandbox)> {
        self.refuse_copy_of(original)?;
        let last = script.function.rsplit('.').next().unwrap_or_default();
        let usual = [&script.function, last, "rebuild", script.signature.name()];
        let names: Vec<String> = self.symbol.clone().map_or(usual.map(Into::into).into(), |symbol| vec![symbol]);
        (session.progress)(&format!("building {}", self.name));
        let hidden = script.sources.hashes().into_keys().collect();
        let sandbox = session.sandboxes.open(Spec { hidden, ..Spec::default() })?;
        self.put_sources(&sandbox)?;
        let command = match &self.kind {
            Kind::Source(Language::JavaScript | Language::TypeScript) => {
                // Finds the function even if the file does not export it.
                let plain = Regex::new(r"^[A-Za-z_$][A-Za-z0-9_$]*$").expect("the pattern is valid");
                let declared = |name: &&String| {
                    Regex::new(&format!(r"\b(function\*?|const|let|var)\s+{}\b", regex::escape(name)))
                        .is_ok_and(|it| it.is_match(&String::from_utf8_lossy(self.main_text())))
                };
                let found = names.iter().filter(|name| plain.is_match(name)).find(declared);
                let finder = found.map(|name| {
                    format!("\n;if (typeof {name} == 'function') globalThis['the declared function'] = {name};")
                });
                sandbox.put(
                    &self.place(&self.main),
                    &[self.main_text(), finder.unwrap_or_default().as_bytes()].concat(),
                    false,
                )?;
                format!(
                    "{ESBUILD} --format=cjs --sourcemap=inline --sources-content=false \"$MAIN\" --outfile=\"$OUT\""
                )
            }
            Kind::Command(command) => command.clone(),
            _ => {
                let help =
                    "write it in JavaScript or TypeScript, or give a --build that writes a CommonJS module to $OUT";
                return Err(miette!(
                    code = "bad_rebuild",
                    help = help,
                    "{} cannot be the rebuild of a JavaScript function",
                    self.name
                ));
            }
        };
        let bundle = self.bundle(&sandbox, &command, "")?;
        let (text, map) =
            bundle.rsplit_once(MAP).map_or((bundle.as_str(), None), |(text, map)| (text, Some(map.trim().to_owned())));
        let own = String::from_utf8_lossy(script.sources.main_text());
        let theirs = required(text);
        let is_original = |name: &&&str| {
            let package =
                script.own_names.first().is_some_and(|own| **name == own || name.starts_with(&format!("{own}/")));
            (package || name.ends_with(&format!("/{}", original.name))) && !required(&own).contains(**name)
        };
        if let Some(name) = theirs.iter().find(is_original) {
            return Err(refusal(&format!("imports {name}, which is the original")));
        }
        let text = text.strip_prefix("#!").map_or(text.into(), |rest| format!("//{rest}"));
        let guess = self.symbol.is_none();
        Ok((
            Loadable {
                text,
                hook: None,
                names,
                whole: guess || self.symbol.as_deref() == Some("default"),
                guess,
                map,
                rebuild: true,
            },
            sandbox,
        ))
    }
}
