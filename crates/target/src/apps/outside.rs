//! Decompilers that the user has installed: ILSpy, JADX and Procyon. Each runs in a sandbox, on one class.

use std::path::{Path, PathBuf};

use formats::{Format, FunctionKind, Source, cut_method};
use miette::{Result, miette};
use sandbox::{Command, Spec, Toolchain};

use super::App;
use crate::hashing::{digest, stamp};

const MAX_SOURCE_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Decompiler {
    Ilspy,
    Jadx,
    Procyon,
}

impl Decompiler {
    fn program(self) -> &'static str {
        match self {
            Self::Ilspy => "ilspycmd",
            Self::Jadx => "jadx",
            Self::Procyon => "procyon",
        }
    }

    fn installed(self) -> Option<(Self, PathBuf)> {
        let path = std::env::var_os("PATH")?;
        let folders = std::env::split_paths(&path).filter(|folder| folder.is_absolute());
        let found = folders.map(|folder| folder.join(self.program())).find(|file| file.is_file())?;
        Some((self, found.canonicalize().ok()?))
    }
}

/// What a sandbox must be shown to run `program`, and its path in there. Only the program's own folders are shown.
fn shown(program: &Path) -> (Vec<Toolchain>, String) {
    let own = program.parent().unwrap_or(program);
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    if sandbox::is_system(program) {
        return (Vec::new(), program.display().to_string());
    }
    // JADX is `bin/jadx` and `lib/jadx-VERSION-all.jar`, and its script finds the one from the other.
    let has_jar = |lib: &PathBuf| {
        lib.read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .any(|entry| entry.file_name().to_string_lossy().starts_with(&*name))
    };
    let lib = Some(own.with_file_name("lib")).filter(has_jar).map(|folder| Toolchain { name: "lib".into(), folder });
    let runtime = std::env::var_os("DOTNET_ROOT").filter(|_| name == "ilspycmd").map(PathBuf::from);
    let runtime = runtime.filter(|folder| folder.is_dir()).map(|folder| Toolchain { name: "dotnet".into(), folder });
    let folders = [Some(Toolchain { name: "bin".into(), folder: own.to_owned() }), lib, runtime];
    (folders.into_iter().flatten().collect(), format!("/toolchain/bin/{name}"))
}

impl App {
    /// The error is what to tell the reader of why there is no such source, if anything.
    pub(super) fn decompile_outside(&self, function: u32) -> Result<Source, Option<String>> {
        let (Ok((_, format)), Ok(record)) = (self.file(function), self.record(function)) else { return Err(None) };
        let (choices, language, form, advice): (&[_], _, _, _) = match format {
            Format::Dotnet => (&[Decompiler::Ilspy], "csharp", "IL", "For C#, install ilspycmd"),
            Format::Class => {
                (&[Decompiler::Jadx, Decompiler::Procyon], "java", "bytecode", "For Java, install procyon or jadx")
            }
            Format::Dex => (&[Decompiler::Jadx], "java", "bytecode", "JADX may do better: install jadx"),
            _ => return Err(None),
        };
        let (decompiler, program) = choices
            .iter()
            .find_map(|one| one.installed())
            .ok_or_else(|| Some(format!("This is its {form}. {advice} and put it on PATH.")))?;
        let class = match record.kind {
            FunctionKind::Type => &*record.name,
            _ => &record.name[..record.name.find("..").or_else(|| record.name.rfind('.')).unwrap_or(0)],
        };
        // A name may start with `$`, and that is no nesting.
        let own = class.rfind('.').map_or(0, |dot| dot + 1);
        let nested = class[own..].char_indices().skip(1).find(|(_, letter)| ['$', '/'].contains(letter));
        let outermost = nested.map_or(class, |(at, _)| &class[..own + at]);
        let tool = decompiler.program();
        let whole = self.run(decompiler, &program, function, outermost);
        let whole =
            whole.map_err(|error| format!("{tool} failed ({:.300}), so this is its {form}.", error.to_string()))?;
        let text = cut_method(&whole, record).ok_or_else(|| {
            format!("{tool} folds it into other code of {outermost}, so this is its {form}; decompile the class to see that.")
        })?;
        Ok(Source { text, language: language.into(), ..Source::default() })
    }

    fn run(&self, decompiler: Decompiler, program: &Path, function: u32, class: &str) -> Result<String> {
        let (member, format) = self.file(function)?;
        let version = program.metadata().as_ref().map(stamp).unwrap_or_default();
        let folder = &member[..member.rfind(['/', '!']).map_or(0, |at| at + 1)];
        let entry = format!(
            "outside/{}",
            digest(format!("{version} {} {class}", if *format == Format::Class { folder } else { member }))
        );
        if let Some(cached) = self.cache.read(&entry) {
            return Ok(cached);
        }
        if class.starts_with(['-', '@']) {
            return Err(miette!("its class's name would be read as an option"));
        }
        let (toolchains, inside) = shown(program);
        let has_runtime = toolchains.iter().any(|toolchain| toolchain.name == "dotnet");
        let sandbox = self.session.sandboxes.open(Spec { toolchains, ..Spec::default() })?;
        let (own, path) = (class.rsplit('.').next().unwrap_or(class), class.replace('.', "/"));
        let mut inputs = Vec::new();
        for (other, kind) in self.code()?.files.iter().filter(|(_, kind)| kind == format) {
            let Some(name) = other.strip_prefix(folder).filter(|name| !name.contains(['/', '!'])) else { continue };
            let input = match (kind, name.strip_prefix(own)) {
                (Format::Class, Some(rest)) if rest == ".class" || rest.starts_with('$') => format!("in/{path}{rest}"),
                (Format::Class, _) if other == member => format!("in/{path}.class"),
                (Format::Dex, _) => format!("in/{}.dex", inputs.len()),
                _ if other == member => "in/assembly.dll".to_owned(),
                _ => continue,
            };
            sandbox.put(&input, &self.bytes(other)?, false)?;
            inputs.push(input);
        }
        let command = Command::new(inside);
        let command = match decompiler {
            Decompiler::Ilspy if has_runtime => {
                command.env("DOTNET_ROOT", "/toolchain/dotnet").args(["-t", class, &inputs[0]])
            }
            Decompiler::Ilspy => command.args(["-t", class, &inputs[0]]),
            Decompiler::Jadx => {
                let command = command.args(["--no-res", "--single-class", class, "--single-class-output", "out.java"]);
                // Left alone, it renames what obfuscators make, and a method could not be found by its name.
                command.args(["--rename-flags", "none"]).args(inputs)
            }
            Decompiler::Procyon => command.env("CLASSPATH", "in").arg(format!("in/{path}.class")),
        };
        let output = sandbox.run(&command, &[])?;
        let text = if decompiler == Decompiler::Jadx {
            sandbox.get("out.java", MAX_SOURCE_BYTES).unwrap_or_default()
        } else {
            output.stdout.clone()
        };
        // JADX fails when any method does, and has still written the rest.
        if !text.contains(&b'{') || !output.success() && decompiler != Decompiler::Jadx {
            return Err(miette!("{}", output.complaint()));
        }
        let text = String::from_utf8_lossy(&text).replace("\r\n", "\n");
        self.cache.write(&entry, &postcard::to_stdvec(&text).unwrap_or_default())?;
        Ok(text)
    }
}
