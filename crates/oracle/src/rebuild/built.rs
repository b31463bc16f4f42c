//! Builds a rebuild in one sandbox, screens it, and sets it up in another that lacks the original.

use std::path::Path;
use std::time::Duration;

use miette::{Result, miette};
use sandbox::{Command, Sandbox, Spec, Toolchain};
use serde_json::json;

use super::language::Language;
use super::screen::{self, Screened};
use super::watch::Watch;
use super::{Kind, MAX_BYTES, REFUSAL, Rebuild, refusal};
use crate::function::side::Runner;
use crate::function::signature::{self, Signature};
use crate::function::wire::{Entry, Load, Way};
use crate::harness::platform::Platform;
use crate::report::abridge_lines;
use crate::{Function, Harness, Original, Session, Spot};

pub(super) const OUT: &str = "/work/out";
const LISTING: &str = include_str!("listing.sh");
const BUILD_TIME: Duration = Duration::from_secs(600);

/// A rebuild that is ready to run.
pub(crate) struct Built {
    rebuild: Rebuild,
    /// Kept for its debugging information.
    builder: Option<Sandbox>,
    screened: Screened,
    watch: Option<Watch>,
    guided: bool,
    /// What the product is built for.
    platform: Option<Platform>,
    /// Where the product is in the sandbox that runs it.
    place: String,
    original: String,
}

/// The build of a rebuild that has the compiler's sanitizers.
pub(crate) enum Sanitized {
    Built {
        file: String,
        runtime: String,
    },
    /// In the compiler's words.
    Failed(String),
    /// Its language checks its own memory and arithmetic.
    Needless,
    /// There is no source, or no telling how to build it.
    Impossible,
}

impl Rebuild {
    fn language(&self) -> Option<Language> {
        if let Kind::Source(language) = self.kind { Some(language) } else { None }
    }

    pub(super) fn commands(&self, function: bool, harness: Option<&Harness>) -> Vec<String> {
        let cc = harness.map(|harness| harness.rebuild_compiler(self.language() == Some(Language::Cpp)));
        match &self.kind {
            Kind::Source(language) => language.commands(function, cc.as_deref()),
            Kind::Ready => Vec::new(),
            Kind::Command(command) => vec![format!("{{\n{LISTING}}} && {command}")],
        }
    }

    fn builder_spec(&self) -> Spec {
        let rust = matches!(self.kind, Kind::Source(Language::Rust) | Kind::Command(_));
        Spec { toolchains: rust.then(Toolchain::rust).flatten().into_iter().collect(), ..Spec::default() }
    }

    /// The commands that build it. Rebuilds with the same recipe have the same [`Self::compilers`].
    pub fn recipe(&self, function: bool) -> String {
        self.commands(function, None).join("; ")
    }

    /// The versions of the programs that build and run it. For a command of the user's, those of the usual compilers.
    pub fn compilers(&self, session: Session<'_>) -> Result<String> {
        let tools = match self.kind {
            Kind::Source(language) => language.tools().iter().map(|(tool, _)| *tool).collect(),
            Kind::Ready => return Ok(String::new()),
            Kind::Command(_) => vec!["cc", "c++", "clang", "rustc"],
        };
        let script: String = tools.iter().map(|tool| format!("{tool} --version 2>/dev/null | head -n 1; ")).collect();
        let output = session.sandboxes.open(self.builder_spec())?.run(&Command::shell(script), &[])?;
        Ok(String::from_utf8_lossy(&output.stdout).lines().collect::<Vec<_>>().join("; "))
    }

    /// The names that its function may have, and whether the only function there is will do.
    fn names(&self, function: &Function) -> (Vec<String>, bool) {
        let usual = || vec![function.name.clone(), "rebuild".into(), function.signature.name.clone()];
        (self.symbol.clone().map_or_else(usual, |symbol| vec![symbol]), self.symbol.is_none())
    }

    pub(super) fn put_sources(&self, sandbox: &Sandbox) -> Result<()> {
        self.files.iter().try_for_each(|(file, bytes)| sandbox.put(&self.place(file), bytes, true))
    }

    /// Runs `script` among the sources. It exits with 127 if a program that the language needs is missing.
    fn build_command(&self, script: &str) -> Command {
        let tools = self.language().map_or(&[][..], Language::tools);
        let present: String =
            tools.iter().map(|(tool, _)| format!("command -v {tool} >/dev/null || exit 127; ")).collect();
        Command::shell(format!("{present}cd '{}' && {script}", self.place(Path::new(""))))
            .env("MAIN", self.place(&self.main))
            .env("OUT", OUT)
            .timeout(BUILD_TIME)
    }

    pub(super) fn build(
        &self,
        session: Session<'_>,
        original: &Original,
        function: Option<&Function>,
        commands: Vec<String>,
    ) -> Result<Sandbox> {
        (session.progress)(&format!("building {}", self.name));
        // The compilers need some libraries themselves, so those stay. Their static twins need not.
        let hidden = self.barred.iter().chain([original]).filter_map(super::barred::static_twin).collect();
        let sandbox = session.sandboxes.open(Spec { hidden, ..self.builder_spec() })?;
        self.put_sources(&sandbox)?;
        if let (Some(Language::JavaScript | Language::TypeScript), Some(function)) = (self.language(), function) {
            // Finds the function even if the file does not export it.
            let plain = |name: &&String| name.chars().all(|c| c.is_ascii_alphanumeric() || "_$".contains(c));
            let names = self.names(function).0;
            let found: Vec<_> =
                names.iter().filter(plain).map(|name| format!("typeof {name} == 'function' && {name}")).collect();
            let finder = format!("\n;globalThis.declared = [{}].find(Boolean);", found.join(", "));
            sandbox.put(&self.place(&self.main), &[&self.files[&self.main], finder.as_bytes()].concat(), false)?;
        }
        let tools = self.language().map_or(&[][..], Language::tools);
        let folder = self.place(Path::new(""));
        let command = |script: String| self.build_command(&script);
        let outputs = std::thread::scope(|scope| {
            let sandbox = &sandbox;
            let running: Vec<_> = commands
                .into_iter()
                .map(command)
                .map(|command| scope.spawn(move || sandbox.run(&command, &[])))
                .collect();
            running.into_iter().filter_map(|thread| thread.join().ok()).collect::<Result<Vec<_>>>()
        })?;
        if let Some(failed) = outputs.iter().find(|output| !output.success()) {
            if failed.exit == sandbox::Exit::Code(127) && !tools.is_empty() {
                let (programs, packages): (Vec<_>, Vec<_>) = tools.iter().copied().unzip();
                let help = format!("install it for the whole system: apt install {}", packages.join(" "));
                return Err(miette!(
                    code = "missing_program",
                    help = help,
                    "{} needs {}",
                    self.name,
                    programs.join(" and ")
                ));
            }
            let said = abridge_lines(&failed.complaint().replace(&format!("{folder}/"), ""));
            let help = "mend the source and run this again; only the file and the local files that it names are there to build";
            return Err(miette!(
                code = "does_not_compile",
                help = help,
                "the rebuild {} does not compile:\n{said}",
                self.name
            ));
        }
        Ok(sandbox)
    }

    fn refuse_assembly(&self, builder: &Sandbox) -> Result<()> {
        let is_command = matches!(self.kind, Kind::Command(_));
        let mut assembly = false;
        if is_command || matches!(self.language(), Some(Language::C | Language::Cpp)) {
            assembly = screen::has_inline_assembly(&builder.get(&format!("{OUT}.s"), MAX_BYTES)?);
        }
        for (file, bytes) in &self.files {
            let extension = file.extension().unwrap_or_default().to_string_lossy().to_lowercase();
            let is_rust = self.language() == Some(Language::Rust) || (is_command && extension == "rs");
            assembly |= is_rust && screen::has_rust_assembly(bytes);
            assembly |= is_command && ["s", "asm"].contains(&extension.as_str());
        }
        if assembly { Err(refusal("holds assembly")) } else { Ok(()) }
    }

    /// The object that `compiler` makes of it, for a check in place.
    pub(crate) fn object(
        &self,
        session: Session<'_>,
        original: &Original,
        compiler: &crate::Compiler,
        symbol: &str,
    ) -> Result<Vec<u8>> {
        let Some(language @ (Language::C | Language::Cpp)) = self.language() else {
            let help = "give its C prototype with --signature; that works for any language, and for a built library";
            return Err(miette!(
                code = "usage",
                help = help,
                "without a signature the rebuild must be a C or C++ file, which {} is not",
                self.name
            ));
        };
        let is_cpp = language == Language::Cpp;
        let builder = self.build(session, original, None, vec![compiler.command(is_cpp, symbol)]).map_err(|error| {
            if error.code().is_none_or(|code| code.to_string() != "missing_program") {
                return error;
            }
            let help = format!("install it for the whole system: apt install {}", compiler.packages);
            miette!(code = "missing_program", help = help, "{} needs {}", self.name, compiler.program(is_cpp))
        })?;
        self.refuse_assembly(&builder)?;
        builder.get(OUT, MAX_BYTES)
    }

    /// Gives the sandbox to run it in. `originals` is the original's, where the screening is done.
    pub(crate) fn prepare(
        &self,
        session: Session<'_>,
        original: &Original,
        originals: &Sandbox,
        function: Option<&Function>,
    ) -> Result<(Built, Sandbox)> {
        self.refuse_copy_of(original)?;
        let is_built_bytecode = self.kind == Kind::Ready && super::bytecode::recognise(self.main_text()).is_some();
        if is_built_bytecode || matches!(self.language(), Some(Language::Java | Language::CSharp)) {
            let help = "write it in C, C++, Rust, Python, JavaScript or TypeScript";
            return Err(miette!(
                code = "bad_rebuild",
                help = help,
                "{} can only be the rebuild of a method in bytecode",
                self.name
            ));
        }
        let commands = self.commands(function.is_some(), function.map(|it| &it.harness));
        let builder =
            (self.kind != Kind::Ready).then(|| self.build(session, original, function, commands)).transpose()?;
        let product = match &builder {
            Some(builder) if self.language() != Some(Language::Python) => {
                self.refuse_assembly(builder)?;
                builder.get(OUT, MAX_BYTES).map_err(|_| {
                    miette!(
                        code = "does_not_compile",
                        help = "end the command with, say, -o \"$OUT\"",
                        "the build command did not write $OUT"
                    )
                })?
            }
            _ => self.files[&self.main].clone(),
        };
        let shebang = || {
            Some(
                str::from_utf8(product.strip_prefix(b"#!")?.split(|byte| *byte == b'\n').next()?)
                    .ok()?
                    .split_whitespace()
                    .last()?
                    .to_owned(),
            )
        };
        let platform = Platform::of(&product);
        let emulator = || Some((*platform?.emulator().first()?).to_owned());
        let question = screen::Question {
            original: original.place(),
            host_path: original.path.to_string_lossy().into_owned(),
            function: function.map(|function| (function.name.clone(), function.address)),
            from_source: self.language().is_some(),
            interpreter: self
                .language()
                .and_then(Language::interpreter)
                .map(str::to_owned)
                .or_else(shebang)
                .or_else(emulator),
            linked: function.map(|it| it.harness.linked.clone()).unwrap_or_default(),
            product: product.clone(),
        };
        let mut screened = screen::ask(originals, &question)?.map_err(|reason| refusal(&reason))?;
        self.screen_barred(originals, question, &mut screened)?;

        let sandbox = session.sandboxes.open(Spec { hidden: screened.hide.clone(), ..Spec::default() })?;
        let place = if function.is_some() { "/work/rebuild".to_owned() } else { original.place() };
        sandbox.put(&place, &product, true)?;
        if self.language() == Some(Language::Python) || (function.is_none() && matches!(self.kind, Kind::Command(_))) {
            self.put_sources(&sandbox)?;
        }
        let guide = builder.as_ref().filter(|_| {
            function.is_some() && matches!(self.language(), Some(Language::C | Language::Cpp | Language::Rust))
        });
        let guide = guide.map(|builder| builder.get(&format!("{OUT}.guide"), MAX_BYTES)).transpose()?;
        guide.iter().try_for_each(|guide| sandbox.put(&format!("{place}.guide"), guide, true))?;
        let watch = (!screened.hide.is_empty()).then(|| Watch::start(&sandbox, &screened.hide)).transpose()?;
        let rebuild = self.clone();
        let original = original.name.clone();
        Ok((Built { rebuild, builder, screened, watch, guided: guide.is_some(), platform, place, original }, sandbox))
    }
}

/// A signature as the scripts' runners read it.
fn describe(signature: &Signature) -> serde_json::Value {
    let param = |param: &signature::Param| json!({ "type": param.kind.scalar().c_name(), "pointer": param.kind.is_pointer(), "writable": param.kind.is_writable() });
    json!({ "arguments": signature.arguments().len(), "result": signature.result.map(|it| it.c_name()), "params": signature.params.iter().map(param).collect::<Vec<_>>() })
}

impl Built {
    pub(crate) fn runner(&self, session: Session<'_>, sandbox: &Sandbox, function: &Function) -> Result<Runner> {
        if function.signature.rich && self.platform.is_none() {
            let help = "write it in C, C++ or Rust; or use only numbers, buffers of sized types and strings";
            return Err(miette!(
                code = "bad_rebuild",
                help = help,
                "a script cannot be given state, stubs or a driver"
            ));
        }
        let (mut names, guess) = self.rebuild.names(function);
        let main = self.rebuild.place(&self.rebuild.main);
        names.extend(self.screened.names.iter().filter(|_| guess).cloned());
        let setup = json!({
            "signature": describe(&function.signature), "names": names, "guess": guess, "refusal": REFUSAL,
            "main": main, "sources": super::SOURCES, "bundle": self.place,
        });
        let command = match self.rebuild.language() {
            Some(Language::Python) => {
                self.tripwire(sandbox, Command::new("python3").args(["-I", "-B", "-c", include_str!("runner.py")]))?
            }
            Some(Language::JavaScript | Language::TypeScript) => {
                Command::new("node").args(["-e", include_str!("runner.js")])
            }
            _ => {
                let file = self.place.clone();
                let guide = self.guided.then(|| format!("{}.guide", self.place));
                let load =
                    Load { signature: function.signature.clone(), file, guide, entry: Entry::Rebuild { names, guess } };
                let platform = self.platform.unwrap_or(Platform::HOST);
                return crate::harness::guest::runner(session, &function.harness, platform, sandbox, load);
            }
        };
        Ok(Runner::Script(command.arg(setup.to_string())))
    }

    /// Python itself links some libraries, and wraps their functions. If the original is one of
    /// them, a library that is loaded first takes the function's names and stops the run when one is called.
    fn tripwire(&self, sandbox: &Sandbox, command: Command) -> Result<Command> {
        const LIBRARY: &str = "/work/tripwire.so";
        if !self.screened.runtime_needs_original {
            return Ok(command);
        }
        let stop = |(index, name): (usize, &String)| {
            let said = format!("{REFUSAL}calls {name} in the original\\n");
            format!(
                "void f{index}(void) __asm__(\"{name}\"); void f{index}(void) {{ syscall(1, 9, \"{said}\", {}); syscall(231, 97); }}\n",
                said.len() - 1
            )
        };
        let plain =
            self.screened.names.iter().filter(|name| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'));
        let source = "long syscall(long, ...);\n".to_owned() + &plain.enumerate().map(stop).collect::<String>();
        // If the interpreter cannot start without the function, calls of it cannot be told from its own.
        let script = format!(
            "cc -shared -fPIC -xc - -o {LIBRARY} && LD_PRELOAD={LIBRARY} python3 -I -c 'import array, ast, json, struct'"
        );
        Ok(if sandbox.run(&Command::shell(script), source.as_bytes())?.success() {
            command.env("LD_PRELOAD", LIBRARY)
        } else {
            command
        })
    }

    /// For a whole program: the file to execute, and the words before its arguments.
    pub(crate) fn program(&self) -> (String, Vec<String>) {
        let start = "import os, sys; main, sys.argv = sys.argv[1], sys.argv[2:]; sys.path[0] = os.path.dirname(main); \
                     exec(compile(open(main, 'rb').read(), main, 'exec'), {'__name__': '__main__', '__file__': main})";
        let main = self.rebuild.place(&self.rebuild.main);
        let name = self.original.as_str();
        let (file, words) = match self.rebuild.language() {
            Some(Language::Python) => ("python3", vec!["python3", "-B", "-c", start, &main, name]),
            Some(Language::JavaScript | Language::TypeScript) => ("node", vec!["node", &self.place]),
            _ => (self.place.as_str(), vec![name]),
        };
        (file.into(), words.into_iter().map(Into::into).collect())
    }

    pub(crate) fn refuse_if_original_was_touched(&mut self) -> Result<()> {
        match self.watch.as_mut().map(Watch::tripped) {
            Some(true) => Err(refusal(&format!("loads or starts the original, {}", self.original))),
            _ => Ok(()),
        }
    }

    /// A report that holds what building found out.
    pub(crate) fn imports(&self) -> &[String] {
        &self.screened.imports
    }

    pub(crate) fn limitations(&self) -> Vec<String> {
        let needed =
            format!("{} is present where the rebuild runs, because the rebuild's runtime needs it.", self.original);
        self.screened.runtime_needs_original.then_some(needed).into_iter().collect()
    }

    /// A blind spot for each of the original's libraries that the rebuild could have used.
    pub(crate) fn within_reach(&self) -> Vec<Spot> {
        self.screened.within_reach.iter().map(|name| super::barred::within_reach(name)).collect()
    }

    /// Builds it again with sanitizers, into the `sandbox` that runs it.
    pub(crate) fn sanitized(&self, sandbox: &Sandbox) -> Result<Sanitized> {
        let (Some(language), Some(builder)) = (self.rebuild.language(), &self.builder) else {
            return Ok(Sanitized::Impossible);
        };
        let Some(script) = language.sanitizing() else { return Ok(Sanitized::Needless) };
        builder.run(&self.rebuild.build_command(&script), &[])?;
        let text = |ending: &str| {
            Ok::<_, miette::Report>(host::lossy_text(&builder.get(&format!("{OUT}.{ending}"), MAX_BYTES)?).into_owned())
        };
        let Ok(product) = builder.get(&format!("{OUT}.sanitized"), MAX_BYTES) else {
            return Ok(Sanitized::Failed(text("unsanitized")?));
        };
        let file = format!("{}.sanitized", self.place);
        sandbox.put(&file, &product, true)?;
        Ok(Sanitized::Built { file, runtime: text("runtime")?.trim().replace('\n', ":") })
    }

    /// `file:line: text`, from a compiler's `path:line` or `path:line:column:`.
    pub(crate) fn quote(&self, place: &str) -> Option<String> {
        let mut parts = place.split(':');
        self.rebuild.quote(&format!("{}:{}", parts.next()?, parts.next()?))
    }

    /// Where each way is in the rebuild; `None` for one in a library's source.
    pub(crate) fn lines(&self, ways: &[Way]) -> Result<Vec<Option<String>>> {
        let compiled = self.lines_at(&ways.iter().map(|way| way.address).collect::<Vec<_>>())?;
        let line = |(way, compiled): (&Way, _)| way.place.as_ref().map_or(compiled, |place| self.rebuild.quote(place));
        Ok(ways.iter().zip(compiled).map(line).collect())
    }

    /// As [`Self::lines`], for addresses in its machine code.
    pub(crate) fn lines_at(&self, addresses: &[u64]) -> Result<Vec<Option<String>>> {
        let builder = match &self.builder {
            Some(builder) if self.guided && !addresses.is_empty() => builder,
            _ => return Ok(addresses.iter().map(|address| Some(format!("at {address:#x}"))).collect()),
        };
        let count = addresses.len();
        let addresses: String = addresses.iter().map(|address| format!("{address:#x}\n")).collect();
        let output =
            builder.run(&Command::new("addr2line").args(["-e", &format!("{OUT}.guide")]), addresses.as_bytes())?;
        let places = String::from_utf8_lossy(&output.stdout);
        if places.lines().count() != count {
            return Err(miette!(
                code = "runner_failed",
                "addr2line cannot place the rebuild's conditions: {}",
                output.complaint()
            ));
        }
        // A condition with no known place, or with one that a #line made up, is still the rebuild's.
        let foreign = |place: &str| {
            ["/usr/", "/nix/store/", "/rustc/", "/rust/deps/", "/toolchain/", "/build/"]
                .iter()
                .any(|root| place.starts_with(root))
        };
        let unplaced = |place: &str| {
            (!foreign(place) && self.rebuild.language() != Some(Language::Rust)).then(|| place.to_owned())
        };
        Ok(places.lines().map(|place| self.rebuild.quote(place).or_else(|| unplaced(place))).collect())
    }
}
