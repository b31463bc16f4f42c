//! One target's part of a [`Tree`]: indexing it, and showing its functions and members.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use miette::{Report, Result, miette};

use crate::builder::Builder;
use crate::bytecode::Linker;
use crate::containers::{Bytes, Member};
use crate::javascript::{Printer, Scripts};
use crate::{
    Entrance, Fact, Format, Function, Index, Instruction, ReferenceKind, Source, Summary, Topic, Tree, android,
    base_name, bytecode, dotnet, folder_of, java, javascript, packages, python, wasm,
};

pub struct Reader {
    tree: Tree,
    /// The path in the tree of the archive, folder or file that is the target. Empty for all of the tree.
    scope: String,
    /// What the tree's paths start with, and the paths in answers do not.
    prefix: String,
    format: Format,
    /// For the script that a function was last shown from.
    printer: Option<Printer>,
}

fn named(path: &str, error: Report) -> Report {
    let text = |part: Option<Box<dyn std::fmt::Display + '_>>| part.map(|part| part.to_string()).unwrap_or_default();
    miette!(code = text(error.code()), help = text(error.help()), "cannot read {path}: {error}")
}

fn is_refusal(error: &Report) -> bool {
    error.code().is_some_and(|code| code.to_string() == "too_large")
}

/// Libraries may panic on a damaged file, and that is a fact about the file.
fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let said = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(crate::damaged(format!("its parser gave up ({})", said.unwrap_or("for no stated reason"))))
    })
}

/// Each with its path.
type Members = Vec<(String, Member)>;

impl Reader {
    pub fn new(mut tree: Tree, scope: &str) -> Result<Self> {
        guarded(|| tree.reach(scope)).map_err(|error| named(scope, error))?;
        let scope = tree.follow(scope).unwrap_or_else(|| scope.trim_end_matches('/').to_owned());
        let (format, prefix) = match tree.get(&scope).map(|member| member.format) {
            Some(format) if format.is_archive() => (format, format!("{scope}!")),
            Some(format) => (format, folder_of(&scope).to_owned()),
            None if scope.is_empty() => (Format::Folder, String::new()),
            None if tree.below(&format!("{scope}/")).next().is_some() => (Format::Folder, format!("{scope}/")),
            None => return Err(unknown_member(&tree, &scope)),
        };
        let is_bundle = format == Format::Folder && tree.get(&format!("{prefix}Contents/Info.plist")).is_some();
        let format = if is_bundle { Format::App } else { format };
        Ok(Self { tree, scope, prefix, format, printer: None })
    }

    /// The target's name, if it is one file that is no archive.
    pub fn single(&self) -> Option<&str> {
        (self.prefix.len() < self.scope.len()).then(|| base_name(&self.scope))
    }

    /// The target's own bytes, if it is a file.
    pub fn whole(&mut self) -> Result<Option<Bytes>> {
        let file = self.tree.get(&self.scope).is_some().then(|| self.tree.bytes(&self.scope));
        file.transpose().map_err(|error| named(&self.scope, error))
    }

    /// What a program carries besides its machine code.
    pub fn carried(&mut self) -> Result<Vec<Fact>> {
        let Some(bytes) = self.whole()? else { return Ok(Vec::new()) };
        guarded(|| Ok(crate::containers::carried::describe(&bytes)))
    }

    pub fn bytes(&mut self, path: &str) -> Result<Bytes> {
        let full = match self.single() {
            // What one file holds can be named without the file.
            Some(own) if path != own && !path.starts_with(&format!("{own}!")) => format!("{}!{path}", self.scope),
            _ => format!("{}{path}", self.prefix),
        };
        guarded(|| self.tree.reach(&full)).map_err(|error| named(path, error))?;
        if self.tree.get(&full).is_none() {
            return Err(unknown_member(&self.tree, &full));
        }
        guarded(|| self.tree.bytes(&full)).map_err(|error| named(path, error))
    }

    fn listed(&self) -> Vec<(String, Member)> {
        let within = self.tree.below(&self.prefix).filter(|(path, _)| self.single().is_none() || **path == self.scope);
        within.map(|(path, member)| (path[self.prefix.len()..].to_owned(), member.clone())).collect()
    }

    /// The target's members, leaving the archives among them closed.
    pub fn outermost(&mut self) -> Result<Vec<(String, Member)>> {
        if self.format.is_archive() {
            guarded(|| self.tree.open(&self.scope)).map_err(|error| named(base_name(&self.scope), error))?;
        }
        let is_nested = |path: &str| {
            path.match_indices('!').any(|(end, _)| self.tree.get(&format!("{}{}", self.prefix, &path[..end])).is_some())
        };
        Ok(self.listed().into_iter().filter(|(path, _)| !is_nested(path)).collect())
    }

    /// The members of one member: an archive's files, a script's original sources or an assembly's resources.
    pub fn inside(&mut self, path: &str) -> Result<Vec<(String, Member)>> {
        let full = format!("{}{path}", self.prefix);
        guarded(|| self.tree.open(&full)).map_err(|error| named(path, error))?;
        let prefix = full + "!";
        let own = |(name, member): (&String, &Member)| (name[self.prefix.len()..].to_owned(), member.clone());
        Ok(self.tree.below(&prefix).map(own).collect())
    }

    /// Every member, through all nested archives, and the archives that could not be opened.
    pub fn members(&mut self) -> Result<(Members, Vec<Fact>)> {
        let mut members = self.outermost()?;
        let mut failures = Vec::new();
        let mut done = 0;
        while let Some((path, format)) = members.get(done).map(|(path, member)| (path.clone(), member.format)) {
            done += 1;
            // Manuals and change logs come compressed, and are opened only when they are asked for.
            if format.is_archive() && format != Format::Compressed {
                match self.inside(&path) {
                    Ok(inner) => members.extend(inner),
                    Err(error) if is_refusal(&error) => return Err(error),
                    Err(error) => failures.push(Fact::new(path).text("error", error.to_string())),
                }
            }
        }
        // The files of an asar's `.unpacked` folder are its members already.
        let asars: Vec<_> = members.iter().filter(|(_, member)| member.format == Format::Asar).collect();
        let folders: Vec<_> = asars.iter().map(|(path, _)| format!("{path}.unpacked/")).collect();
        members.retain(|(path, _)| {
            let twin = || self.tree.get(&format!("{}{}", self.prefix, path.replacen(".unpacked/", "!", 1)));
            !folders.iter().any(|folder| path.starts_with(folder)) || twin().is_none()
        });
        members.sort_by(|a, b| a.0.cmp(&b.0));
        members.dedup_by(|a, b| a.0 == b.0);
        Ok((members, failures))
    }

    /// `fatal` has the members that ended an earlier worker, and how. `reading` is told of each member in turn.
    /// An outline lists the same functions, and lacks what only their bytecode tells.
    pub fn index(
        &mut self,
        is_outline: bool,
        fatal: &BTreeMap<String, String>,
        reading: &mut dyn FnMut(&str),
    ) -> Result<Index> {
        let (members, failures) = self.members()?;
        let mut out = Builder::default();
        let mut scripts = Scripts::default();
        let mut linker = Linker::default();
        let mut contents = BTreeMap::new();
        (out.is_container, out.is_outline) = (self.single().is_none(), is_outline);
        for fact in failures {
            out.fact(Topic::Unparsed, fact);
        }
        for (path, member) in &members {
            *contents.entry(member.format).or_default() += 1;
            let fact = Fact::new(path).text("format", member.format.to_string()).number("size", member.size as usize);
            out.fact(Topic::Members, fact.text("to", member.leads_to().unwrap_or_default()));
            let read = match fatal.get(path).map(String::as_str).or(member.why_missing()) {
                Some(why) => Err(crate::damaged(why)),
                None if member.format.is_code() || packages::describes(path, member.format) => {
                    reading(path);
                    guarded(|| self.read(path, member.format, &mut out, &mut scripts, &mut linker))
                }
                None if member.format == Format::Native => {
                    out.fact(Topic::NativeLibraries, Fact::new(path));
                    Ok(())
                }
                None => Ok(()),
            };
            match read {
                Err(error) if self.single().is_some() => return Err(named(path, error)),
                Err(error) => out.fact(Topic::Unparsed, Fact::new(path).text("error", error.to_string())),
                Ok(()) => {}
            }
        }
        reading("");
        let is_electron = scripts.link(&mut out);
        linker.link(&mut out);
        android::link(&mut out);
        list_urls(&mut out);
        let kind = packages::conclude(&mut out, self.format, &contents, is_electron);
        if let Some(unparsed) = out.facts.get(&Topic::Unparsed) {
            let count = unparsed.len();
            let first = &unparsed[0].name;
            out.limitations.push(match count {
                1 => format!("{first:.200} could not be read; `inspect` says why."),
                _ => format!("{count} files could not be read, such as {first:.200}; `inspect` lists them."),
            });
        }
        if self.single().is_some() {
            out.facts.remove(&Topic::Members);
        }
        let Builder { mut code, facts, mut limitations, .. } = out;
        limitations.extend(self.tree.notes.iter().take(5).cloned());
        code.references.sort_unstable();
        let own = self.tree.get(&self.scope).map(|member| member.size);
        let size = own.map_or_else(|| self.outermost().map(|all| all.iter().map(|(_, one)| one.size).sum()), Ok)?;
        let functions = code.functions.iter().filter(|function| function.is_listed()).count();
        let summary = Summary { format: self.format, kind, size, functions, contents, facts, limitations };
        Ok(Index { summary, code })
    }

    fn read(
        &mut self,
        path: &str,
        format: Format,
        out: &mut Builder,
        scripts: &mut Scripts,
        linker: &mut Linker,
    ) -> Result<()> {
        let full = format!("{}{path}", self.prefix);
        let bytes = self.tree.bytes(&full)?;
        match format {
            Format::JavaScript | Format::Html => {
                let map = javascript::map_of(&mut self.tree, &full, &bytes);
                scripts.read(out, path, format, &bytes, map)
            }
            Format::Dotnet => dotnet::index(out, linker, path, &bytes),
            Format::Dex => java::dex::index(out, linker, path, &bytes),
            Format::Class => java::class::index(out, linker, path, &bytes),
            Format::Pyc => python::index(out, linker, path, &bytes),
            Format::Wasm => wasm::index(out, path, &bytes),
            Format::Native => java::jni::index(out, linker, path, &bytes),
            _ if android::describes(path) => android::index(out, path, &bytes, self.table_for(&full).as_deref()),
            _ => packages::index(out, scripts, path, &bytes),
        }
    }

    /// The resource table of the APK that holds a member.
    fn table_for(&mut self, full: &str) -> Option<Bytes> {
        let root = full.rfind('!').map_or(&*self.prefix, |end| &full[..=end]);
        self.tree.bytes(&format!("{root}resources.arsc")).ok()
    }

    /// A member as text: expanded, and with Android's binary XML and WebAssembly decoded. `None` for other binary files.
    pub fn text(&mut self, path: &str) -> Result<Option<String>> {
        let mut bytes = self.bytes(path)?;
        if self.tree.get(&format!("{}{path}", self.prefix)).is_some_and(|member| member.format == Format::Compressed)
            && let [(only, _)] = &self.inside(path)?[..]
        {
            bytes = self.bytes(only)?;
        }
        let decoded = guarded(|| match &*bytes {
            [3, 0, 8, 0, ..] => {
                android::xml(&bytes, self.table_for(&format!("{}{path}", self.prefix)).as_deref()).map(Some)
            }
            [0, b'a', b's', b'm', ..] => wasmprinter::print_bytes(&*bytes).map(Some).map_err(crate::damaged),
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => Ok(Some(host::lossy_text(&bytes).into_owned())),
            _ if bytes.contains(&0) => Ok(None),
            all => Ok(Some(crate::text::from_bytes(all.strip_prefix(b"\xef\xbb\xbf").unwrap_or(all)))),
        });
        decoded.map_err(|error| named(path, error))
    }

    pub fn listing(&mut self, file: &(String, Format), function: &Function) -> Result<Vec<Instruction>> {
        let bytes = self.bytes(&file.0)?;
        let listed = guarded(|| match file.1 {
            Format::Dotnet => dotnet::listing(&bytes, function),
            Format::Dex => java::dex::listing(&bytes, function),
            Format::Class => java::class::listing(&bytes, function),
            Format::Pyc => python::listing(&bytes, function),
            Format::Wasm => wasm::listing(&bytes, function),
            _ => Err(miette!(code = "no_bytecode", help = "`decompile` shows it", "JavaScript has no instructions")),
        });
        listed.map_err(|error| named(&file.0, error))
    }

    pub fn entrance(&mut self, (path, format): &(String, Format), function: &Function) -> Result<Entrance> {
        let bytes = self.bytes(path)?;
        guarded(|| javascript::entrance(path, *format, &bytes, function))
    }

    /// The most readable form that needs no outside program. `files` are all that hold code.
    pub fn source(&mut self, files: &[(String, Format)], function: &Function) -> Result<Source> {
        let file = function.file.and_then(|file| files.get(file as usize)).ok_or_else(|| miette!("it has no file"))?;
        let path = &file.0;
        let format = file.1;
        if format.is_script() {
            let printer = match self.printer.take().filter(|printer| printer.path == *path) {
                Some(printer) => printer,
                None => {
                    let bytes = self.bytes(path)?;
                    let full = format!("{}{path}", self.prefix);
                    let map = guarded(|| javascript::map_of(&mut self.tree, &full, &bytes));
                    Printer::new(path, format, &bytes, map.ok().flatten())
                }
            };
            return guarded(|| Ok(self.printer.insert(printer).source(function)));
        } else if format == Format::Wasm {
            let bytes = self.bytes(path)?;
            return guarded(|| wasm::source(&bytes, function));
        }
        Ok(bytecode::as_source(format, function, &self.listing(file, function)?))
    }
}

fn unknown_member(tree: &Tree, path: &str) -> Report {
    let (outer, inner) = path.rsplit_once('!').unwrap_or(("the target", path));
    let alike = tree.below("").map(|(path, _)| path).filter(|other| base_name(other) == base_name(path)).take(3);
    let alike: Vec<&str> = alike.map(String::as_str).collect();
    let help = match alike.is_empty() {
        true => "`inspect --list members` lists them".to_owned(),
        false => format!("did you mean {}?", alike.join(" or ")),
    };
    miette!(code = "unknown_member", help = help, "{outer} has no member {inner:?}")
}

/// Lists the strings that are URLs, in code of any format.
fn list_urls(out: &mut Builder) {
    let is_url = |text: &str| {
        let rest = ["https://", "http://", "wss://", "ws://"].iter().find_map(|scheme| text.strip_prefix(scheme));
        rest.is_some_and(|rest| rest.len() > 2 && !rest.contains(char::is_whitespace))
    };
    let texts = out.code.references.iter().filter(|used| used.kind == ReferenceKind::Text && is_url(out.text(used.to)));
    let seen: Vec<_> = texts.map(|used| (Fact::new(out.text(used.to)), out.place(used.from, used.at))).collect();
    out.gather(Topic::Urls, seen);
}
