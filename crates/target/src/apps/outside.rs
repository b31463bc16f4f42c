//! Decompilers that the user has installed: ILSpy, JADX, Procyon and WABT's. Each runs in a sandbox, on one class
//! or one module.

use std::path::{Path, PathBuf};

use formats::{Format, FunctionKind, Source, cut_method};
use miette::{Result, miette};
use sandbox::{Command, Spec, Toolchain};

use super::App;
use crate::hashing::{digest, stamp};

const MAX_SOURCE_BYTES: usize = 16 << 20;
/// Stands for a `$` that is no nesting.
const UNNESTED: &str = "\u{1}";

#[derive(Clone, Copy, PartialEq)]
enum Decompiler {
    Ilspy,
    Jadx,
    Procyon,
    Wabt,
}

impl Decompiler {
    fn program(self) -> &'static str {
        match self {
            Self::Ilspy => "ilspycmd",
            Self::Jadx => "jadx",
            Self::Procyon => "procyon",
            Self::Wabt => "wasm-decompile",
        }
    }

    fn installed(self) -> Option<(Self, PathBuf)> {
        let path = std::env::var_os("PATH")?;
        let folders = std::env::split_paths(&path).filter(|folder| folder.is_absolute());
        let found = folders.map(|folder| folder.join(self.program())).find(|file| file.is_file())?;
        Some((self, found.canonicalize().ok()?))
    }
}

/// An outside decompiler, for `doctor`.
pub struct Outside {
    pub program: &'static str,
    pub gives: &'static str,
    pub how_to_get: &'static str,
    pub found: Option<PathBuf>,
}

pub fn outside_decompilers() -> [Outside; 4] {
    [
        (
            Decompiler::Procyon,
            "Java from class files, and with enjarify from DEX",
            "apt install procyon-decompiler enjarify",
        ),
        (
            Decompiler::Jadx,
            "Java from DEX and class files",
            "unpack a release of github.com/skylot/jadx and put its bin on PATH",
        ),
        (Decompiler::Ilspy, "C# from .NET", "dotnet tool install --global ilspycmd"),
        (Decompiler::Wabt, "pseudocode from WebAssembly", "apt install wabt"),
    ]
    .map(|(one, gives, how_to_get)| Outside {
        program: one.program(),
        gives,
        how_to_get,
        found: one.installed().map(|it| it.1),
    })
}

/// What a reader must know of a decompiler's source, or why it is not to be shown.
fn doubts(format: Format, text: &str) -> Result<Vec<String>, &'static str> {
    let code = || text.lines().map(str::trim);
    if text.contains("This method could not be decompiled") || code().any(|line| line.starts_with("goto Label_")) {
        return Err("could not make whole Java of it");
    }
    let mut doubts = Vec::new();
    if ["lcmp(", "fcmpl(", "fcmpg(", "dcmpl(", "dcmpg("].iter().any(|call| text.contains(call)) {
        doubts.push("`lcmp` and its kin are no Java: each compares two numbers, and gives -1, 0 or 1.".into());
    }
    if format == Format::Dex {
        let has_handlers = code()
            .any(|line| line.contains("catch (") || line.starts_with("finally") || line.starts_with("synchronized ("));
        let most = if has_handlers { ", above all in what its `try` blocks cover" } else { "" };
        doubts
            .push(format!("Java from DEX may be wrong{most}. `disassemble` is exact, and `verify` checks a rebuild."));
    }
    Ok(doubts)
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
            Format::Dex => (
                &[Decompiler::Jadx, Decompiler::Procyon],
                "java",
                "bytecode",
                "For Java, install enjarify with procyon, or jadx,",
            ),
            Format::Wasm if record.kind == FunctionKind::Function => (
                &[Decompiler::Wabt],
                "pseudocode",
                "text form",
                "For pseudocode, install wasm-decompile, which is in WABT,",
            ),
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
        // enjarify does not say which classes are nested, so each stands alone under its whole name.
        let is_flat = *format == Format::Dex && decompiler == Decompiler::Procyon;
        let outermost = if is_flat { class } else { outermost };
        let tool = decompiler.program();
        let whole = self.run(decompiler, &program, function, if *format == Format::Wasm { "" } else { outermost });
        let whole =
            whole.map_err(|error| format!("{tool} failed ({:.300}), so this is its {form}.", error.to_string()))?;
        let cut = match decompiler {
            Decompiler::Wabt => self.cut_function(&whole, function),
            _ if is_flat => cut_method(
                &whole.replace('$', UNNESTED),
                &formats::Function {
                    name: record.name.replace('$', UNNESTED),
                    signature: record.signature.replace('$', UNNESTED),
                    ..record.clone()
                },
            )
            .map(|text| text.replace(UNNESTED, "$")),
            _ => cut_method(&whole, record),
        };
        let text = cut.ok_or_else(|| {
            format!("{tool} folds it into other code of {outermost}, so this is its {form}; decompile the class to see that.")
        })?;
        let limitations = match doubts(*format, &text) {
            Err(why) if record.kind != FunctionKind::Type => {
                return Err(Some(format!("{tool} {why}, so this is its {form}.")));
            }
            Err(why) => vec![format!("{tool} {why}; `disassemble` has each method.")],
            Ok(doubts) => doubts,
        };
        Ok(Source { text, language: language.into(), limitations, ..Source::default() })
    }

    /// One function of the pseudocode of a module, which has those with bodies in their order.
    fn cut_function(&self, module: &str, function: u32) -> Option<String> {
        let functions = &self.code().ok()?.functions;
        let file = functions[function as usize].file;
        let place = functions[..function as usize].iter().filter(|one| one.file == file).count();
        let is_head = |line: &&str| line.starts_with("function ") || line.starts_with("export function ");
        let start = module.lines().filter(is_head).nth(place)?.as_ptr() as usize - module.as_ptr() as usize;
        let rest = &module[start..];
        Some(rest[..rest.find("\n}\n")? + 3].to_owned())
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
        let own = class.rsplit('.').next().unwrap_or(class);
        let path = class.replace('.', "/");
        let mut inputs = Vec::new();
        for (other, kind) in self.code()?.files.iter().filter(|(_, kind)| kind == format) {
            let Some(name) = other.strip_prefix(folder).filter(|name| !name.contains(['/', '!'])) else { continue };
            let input = match (kind, name.strip_prefix(own)) {
                (Format::Class, Some(rest)) if rest == ".class" || rest.starts_with('$') => format!("in/{path}{rest}"),
                (Format::Class, _) if other == member => format!("in/{path}.class"),
                (Format::Wasm, _) if other == member => "in/module.wasm".to_owned(),
                (Format::Dex, _) => format!("in/{}.dex", inputs.len()),
                _ if other == member => "in/assembly.dll".to_owned(),
                _ => continue,
            };
            sandbox.put(&input, &self.bytes(other)?, false)?;
            inputs.push(input);
        }
        if *format == Format::Dex && decompiler == Decompiler::Procyon {
            let translate = Command::new("python3").args(["-I", "-c", formats::DEX_TRANSLATOR, "--source", &path]);
            let output = sandbox.run(&translate.args(&inputs), &[])?;
            if !output.success() {
                return Err(miette!("{}", output.complaint().lines().last().unwrap_or_default()));
            }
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
            Decompiler::Wabt => command.args(["--enable-all", &inputs[0]]),
            Decompiler::Procyon => command
                .env("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
                .env("CLASSPATH", "in")
                .arg(format!("in/{path}.class")),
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
