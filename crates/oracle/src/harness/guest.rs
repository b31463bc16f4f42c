//! Builds the guest for one side, in a sandbox that holds neither the original nor the rebuild.

use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use miette::{IntoDiagnostic, Result, miette};
use sandbox::{Command, Sandbox, Spec};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::Session;
use crate::function::side::Runner;
use crate::function::wire::Load;
use crate::harness::platform::{Platform, Processor};
use crate::harness::{Harness, Text};

/// Where the products are, in the sandbox that runs them.
pub(crate) const GUEST: &str = "/work/guest/guest";
pub(crate) const DRIVER: &str = "/work/guest/driver.so";
/// Lays structs out, and returns them, as 32-bit Windows does.
pub(crate) const WINDOWS_LAYOUT: &str = "-malign-double -freg-struct-return";
/// What a runner prints, before an import's name, when a case needs one that nothing gives.
pub(crate) const LACKS: &str = "reprove lacks: ";
const MAX_BYTES: usize = 256 << 20;
const BUILD_TIME: Duration = Duration::from_secs(300);

/// Each with its path.
type Products = Vec<(&'static str, Vec<u8>)>;

/// The host's first message to the runner.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Start {
    pub load: Load,
    pub platform: Platform,
    pub harness: Harness,
    /// For a build with sanitizers: their libraries, which must be loaded first.
    pub preload: Option<String>,
}

macro_rules! sources {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../guest/c/", $name)))),*] };
}
const SOURCES: [(&str, &str); 11] = sources!(
    "guest.h",
    "reprove.h",
    "guest.c",
    "step.c",
    "objects.c",
    "heap.c",
    "seen.c",
    "print.c",
    "driver.c",
    "provided.c",
    "probe.c"
);

/// Flags under which a compiler accepts a header that has reprove's annotations.
pub(crate) fn annotations(processor: Processor) -> String {
    let convention = |name| match processor {
        Processor::X86 => format!(" '-D__{name}=__attribute__(({name}))'"),
        _ => format!(" -D__{name}="),
    };
    let conventions = ["cdecl", "stdcall", "fastcall", "thiscall"].map(convention).concat();
    format!("'-D__counted_by(n)=' '-D__at(n)=' -D_Nullable= -D_Nonnull= -D_In_= -D_Out_= -D_Inout_={conventions}")
}

fn run(sandbox: &Sandbox, script: &str, input: &[u8]) -> Result<Result<Vec<u8>, String>> {
    let output = sandbox.run(&Command::shell(script).timeout(BUILD_TIME), input)?;
    let said = output.complaint();
    let said: Vec<_> = said.lines().take(40).map(crate::report::abridge).collect();
    Ok(if output.success() { Ok(output.stdout) } else { Err(said.join("\n")) })
}

/// A side's runner, with its guest in place.
pub(crate) fn runner(
    session: Session<'_>,
    harness: &Harness,
    platform: Platform,
    into: &Sandbox,
    load: Load,
) -> Result<Runner> {
    // Both sides are most often for one platform.
    static LAST: Mutex<Option<(Vec<u8>, Products)>> = Mutex::new(None);
    let last = || LAST.lock().unwrap_or_else(PoisonError::into_inner);
    let Harness { source, driver, header, included, cross, .. } = harness;
    let key = postcard::to_stdvec(&(platform, harness.platform, source, driver, header, included, cross))
        .into_diagnostic()?;
    let known = last().take().filter(|(known, _)| *known == key);
    let products = known.map_or_else(|| build(session, harness, platform), |(_, products)| Ok(products))?;
    for (path, bytes) in &products {
        into.put(path, bytes, true)?;
    }
    *last() = Some((key, products));
    Ok(Runner::Guest(Box::new(Start { load, platform, harness: harness.clone(), preload: None })))
}

fn build(session: Session<'_>, harness: &Harness, platform: Platform) -> Result<Products> {
    (session.progress)(&format!("building the runner for {platform}"));
    let sandbox = session.sandboxes.open(Spec::default())?;
    let (compiler, packages) = platform.compiler();
    let missing = |why: String| {
        let help = format!("install them for the whole system: apt install {packages}");
        miette!(code = "missing_program", help = help, "running {platform} code needs {packages}:\n{why}")
    };
    // Windows keeps its stack aligned to four bytes only; and SSE moves a NaN without changing it.
    let x86 = platform.processor == Processor::X86;
    let mut cc = format!("{compiler} -w -fPIE -fno-strict-aliasing -fno-stack-protector -U_FORTIFY_SOURCE");
    cc += if x86 { " -mincoming-stack-boundary=2 -msse2 -mfpmath=sse" } else { "" };
    cc += if platform.windows { " -DRP_WINDOWS" } else { "" };
    let layout =
        if x86 && (platform.windows || harness.cross && harness.platform.windows) { WINDOWS_LAYOUT } else { "" };

    let unpack: String = SOURCES.iter().map(|(name, text)| format!("cat >{name} <<'END'\n{text}END\n")).collect();
    let emulator = platform.emulator().first().map(|name| format!(" && {name} --version")).unwrap_or_default();
    let version =
        run(&sandbox, "sh -e", format!("{unpack}{compiler} --version{emulator}").as_bytes())?.map_err(missing)?;
    let script = format!(
        "{cc} -O1 -c guest.c step.c objects.c heap.c & {cc} -O2 -mgeneral-regs-only -c probe.c && \
         {cc} -O1 -c seen.c print.c driver.c provided.c && wait $! && {cc} -r -nostdlib *.o -o fixed.o"
    );
    let key = hex::encode(&Sha256::digest([unpack.as_bytes(), script.as_bytes(), &version].concat())[..16]);
    let cached = harness.cache.as_ref().map(|folder| folder.join(format!("guest-{key}.o")));
    if let Some(object) = cached.as_ref().and_then(|path| std::fs::read(path).ok()) {
        sandbox.put("fixed.o", &object, false)?;
    } else {
        run(&sandbox, &script, &[])?.map_err(missing)?;
        let object = sandbox.get("fixed.o", MAX_BYTES)?;
        // A cache that cannot be written only costs time.
        let _ = cached.map(|path| keep(&path, &object));
    }

    let link = format!("{cc} {layout} -O0 -pie -rdynamic fixed.o -xc - -o guest -lm");
    run(&sandbox, &link, harness.source.as_bytes())?.map_err(|why| {
        let help = "simplify the declarations, and report this";
        miette!(code = "bad_signature", help = help, "the harness for these declarations does not compile:\n{why}")
    })?;
    let guest = (GUEST, sandbox.get("guest", MAX_BYTES)?);
    let Some(driver) = &harness.driver else { return Ok(vec![guest]) };
    let is_below = |file: &&Text| !file.name.starts_with('/') && !file.name.starts_with("..");
    for file in harness.header.iter().chain(harness.included.iter().filter(is_below)).chain([driver]) {
        sandbox.put(&format!("given/{}", file.name), &file.bytes, false)?;
    }
    let flags = annotations(platform.processor);
    let name = shlex::try_quote(&driver.name).unwrap_or_default();
    let compile = format!(
        "cd given && {cc} {layout} {flags} -O1 -fPIC -fno-builtin -I.. -shared -xc ./{name} -o ../driver.so -lm"
    );
    run(&sandbox, &compile, &[])?.map_err(|why| {
        let help = "a driver is one C file; it can include reprove.h, the check's header and the system's headers";
        miette!(code = "does_not_compile", help = help, "the driver {} does not compile:\n{why}", driver.name)
    })?;
    Ok(vec![guest, (DRIVER, sandbox.get("driver.so", MAX_BYTES)?)])
}

/// Whole or not at all, since another run may be reading it.
pub(crate) fn keep(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    let partial = path.with_extension(format!("{:x}", fastrand::u64(..)));
    path.parent().map(std::fs::create_dir_all).transpose()?;
    std::fs::write(&partial, bytes).and_then(|()| std::fs::rename(partial, path))
}
