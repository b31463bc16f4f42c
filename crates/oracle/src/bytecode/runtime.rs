//! The runtimes: what each needs installed, and how its runner is built and started.

use miette::{Report, Result, miette};
use sandbox::{Command, Sandbox, Spec};
use sha2::{Digest, Sha256};

use super::Method;
use crate::Session;
use crate::report::abridge_lines;

const MAX_RUNNER_BYTES: usize = 16 << 20;
const ASM: &str = "/usr/share/java/asm.jar:/usr/share/java/asm-tree.jar";
/// A run is short, so the JVM is to start quickly. Its own exceptions are to be the same however hot the code is.
const JAVA: &str = "java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData -XX:-OmitStackTraceInFastThrow -Xmx512m \
    -XX:+IgnoreUnrecognizedVMOptions -XX:+UnlockDiagnosticVMOptions -XX:+DisplayVMOutputToStderr -XX:-PrintWarnings -XX:-BytecodeVerificationRemote -Xlog:disable";

macro_rules! sources {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("runners/", $name)))),*] };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Runtime {
    /// It runs DEX files too, once their classes are translated.
    Jvm,
    Mono,
    /// Node's.
    Wasm,
}

/// One side's files.
#[derive(Clone, Debug)]
pub struct Code {
    pub runtime: Runtime,
    /// JARs, class files and DEX files; `main.dll` and the assemblies beside it; or `main.wasm`.
    pub files: Vec<(String, Vec<u8>)>,
}

impl Runtime {
    /// A shell command that prints its version.
    pub fn version_script(self) -> &'static str {
        match self {
            Self::Jvm => "java --version",
            Self::Mono => "mono --version",
            Self::Wasm => "node --version",
        }
    }

    pub(super) fn missing(self, why: &str) -> Report {
        let (what, packages) = match self {
            Self::Jvm => {
                ("Java bytecode needs a JDK and ASM", "default-jdk-headless libasm-java, and enjarify for DEX")
            }
            Self::Mono => (".NET needs Mono and Cecil", "mono-mcs libmono-cecil-private-cil"),
            Self::Wasm => ("WebAssembly needs node", "nodejs"),
        };
        let help = format!("install them for the whole system: apt install {packages}");
        miette!(code = "missing_program", help = help, "{what}:\n{}", abridge_lines(why))
    }

    /// Its runner's files, and the script that compiles them into the folder `runner`.
    fn recipe(self) -> Option<(&'static [(&'static str, &'static str)], String)> {
        match self {
            Self::Jvm => Some((
                sources!("Instrumenter.java" "Loader.java" "Probe.java" "Runner.java" "Values.java"),
                format!("javac -J-XX:TieredStopAtLevel=1 -J-Xmx512m --release 11 -cp {ASM} -d runner *.java"),
            )),
            Self::Mono => Some((
                sources!("Instrumenter.cs" "Probe.cs" "Runner.cs" "Stacks.cs" "Values.cs"),
                "mcs -optimize -r:$(ls /usr/lib/mono/gac/Mono.Cecil/0.11*/Mono.Cecil.dll) -out:runner/runner.exe *.cs"
                    .into(),
            )),
            Self::Wasm => None,
        }
    }

    /// Puts the compiled runner in a sandbox. It is compiled where there is no target, and kept.
    pub(super) fn install(self, session: Session<'_>, method: &Method, sandbox: &Sandbox) -> Result<()> {
        let Some((sources, script)) = self.recipe() else { return Ok(()) };
        let key = hex::encode(&Sha256::digest(format!("{sources:?}{script}"))[..16]);
        let cached = method.cache.as_ref().map(|folder| folder.join(format!("bytecode-{key}.tar")));
        let mut archive = cached.as_ref().and_then(|path| std::fs::read(path).ok()).unwrap_or_default();
        if archive.is_empty() {
            (session.progress)("compiling the runner, once");
            let builder = session.sandboxes.open(Spec::default())?;
            for (name, text) in sources {
                builder.put(name, text.as_bytes(), false)?;
            }
            let output =
                builder.run(&Command::shell(format!("mkdir runner && {script} && tar cf runner.tar runner")), &[])?;
            if !output.success() {
                return Err(self.missing(&output.complaint()));
            }
            archive = builder.get("runner.tar", MAX_RUNNER_BYTES)?;
            // A cache that cannot be written only costs time.
            let _ = cached.map(|path| crate::harness::guest::keep(&path, &archive));
        }
        let output = sandbox.run(&Command::shell("tar xf - --no-same-owner"), &archive)?;
        if output.success() { Ok(()) } else { Err(self.missing(&output.complaint())) }
    }

    /// The command that starts its runner, given its arguments.
    pub(super) fn runner(self) -> Command {
        let script = match self {
            Self::Jvm => format!("exec {JAVA} -cp runner:{ASM} reprove.Runner \"$@\""),
            Self::Mono => "MONO_PATH=code exec mono runner/runner.exe \"$@\"".into(),
            Self::Wasm => "OPENSSL_CONF=/dev/null exec node -e \"$RUNNER\" \"$@\"".into(),
        };
        Command::new("sh").args(["-c", &script, "sh"]).env("RUNNER", include_str!("runners/runner.js"))
    }
}
