//! Looks in a built rebuild for ways of borrowing the original. This stops shortcuts, not a determined cheat.
//!
//! It parses both files, so it runs in the original's sandbox.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use miette::{IntoDiagnostic, Result, miette};
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection, ObjectSymbol, SectionKind, SymbolKind};
use sandbox::{Command, Sandbox, frame};
use serde::{Deserialize, Serialize};

use crate::loadable::File;

type Elf<'a> = ElfFile64<'a, Endianness>;

/// This much of the original's code, found among a rebuild's data, is no accident.
const WINDOW: usize = 24;
/// A system keeps its programs and libraries in each of the folders, below each of the prefixes.
const PREFIXES: [&str; 3] = ["/", "/usr", "/usr/local"];
const FOLDERS: [&str; 5] = ["bin", "sbin", "lib", "lib64", "lib/x86_64-linux-gnu"];
/// A function that imports one of these can reach code that is not its own.
const LOADERS: [&str; 4] = ["dlopen", "dlmopen", "dlsym", "dlvsym"];

#[derive(Serialize, Deserialize)]
pub(super) struct Question {
    pub original: String,
    pub host_path: String,
    pub function: Option<(String, u64)>,
    /// The functions that a driver calls.
    pub linked: Vec<String>,
    /// Source that compiles to the original's very bytes is a fine rebuild.
    pub from_source: bool,
    pub interpreter: Option<String>,
    pub product: Vec<u8>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Screened {
    /// The system's copies of the original that the rebuild can do without.
    pub hide: Vec<String>,
    pub runtime_needs_original: bool,
    /// The function's name and its aliases.
    pub names: Vec<String>,
    pub imports: Vec<String>,
    /// The original's libraries that could not be hidden.
    pub within_reach: Vec<String>,
}

/// The inner error is the reason for a refusal.
pub(super) fn ask(sandbox: &Sandbox, question: &Question) -> Result<Result<Screened, String>> {
    let mut input = Vec::new();
    frame::write(&mut input, question).into_diagnostic()?;
    let output = sandbox.run(&Command::worker("oracle").arg("screen"), &input)?;
    frame::read(&mut &output.stdout[..])
        .map_err(|_| miette!(code = "runner_failed", "cannot screen the rebuild: {}", output.complaint()))
}

pub(crate) fn serve() -> io::Result<()> {
    let question: Question = frame::read(&mut io::stdin().lock())?;
    let original = std::fs::read(sandbox::inside(&question.original))?;
    frame::write(&mut io::stdout(), &screen(&question, &original))
}

/// The strings of the dynamic section's entries with this tag.
pub(crate) fn dynamic(elf: &Elf<'_>, tag: u64) -> Vec<String> {
    let data = |name| elf.section_by_name(name).and_then(|section| section.data().ok()).unwrap_or_default();
    let strings = data(".dynstr");
    let entries = data(".dynamic").as_chunks::<8>().0.as_chunks::<2>().0;
    let string = |offset: u64| {
        Some(std::ffi::CStr::from_bytes_until_nul(strings.get(offset as usize..)?).ok()?.to_string_lossy().into_owned())
    };
    entries
        .iter()
        .filter(|[kind, _]| u64::from_le_bytes(*kind) == tag)
        .filter_map(|[_, value]| string(u64::from_le_bytes(*value)))
        .collect()
}

/// The files that a runner, or the interpreter, cannot start without.
fn runtime(interpreter: Option<&str>) -> BTreeSet<PathBuf> {
    let script = r#"for program; do program=$(command -v "$program") && echo "$program" && LD_TRACE_LOADED_OBJECTS=1 "$program" </dev/null; done"#;
    let mut command = std::process::Command::new("sh");
    let listed = command
        .args(["-c", script, "sh"])
        .args(std::env::current_exe())
        .args(interpreter)
        .output()
        .map(|output| output.stdout);
    let listed = String::from_utf8_lossy(&listed.unwrap_or_default()).into_owned();
    listed
        .split_whitespace()
        .filter(|word| word.starts_with('/'))
        .filter_map(|path| std::fs::canonicalize(path).ok())
        .collect()
}

fn screen(question: &Question, bytes: &[u8]) -> Result<Screened, String> {
    const DT_SONAME: u64 = 14;
    let mut files = Elf::parse(bytes).map(|elf| dynamic(&elf, DT_SONAME)).unwrap_or_default();
    files.extend(Path::new(&question.original).file_name().map(|name| name.to_string_lossy().into_owned()));
    let folders = PREFIXES.iter().flat_map(|prefix| FOLDERS.map(|folder| Path::new(prefix).join(folder)));
    let folders = folders.chain(sandbox::nix_programs().into_iter().map(PathBuf::from));
    let copies = folders.flat_map(|folder| files.iter().map(move |name| folder.join(name)));
    let copies: BTreeSet<_> =
        copies.chain([question.host_path.clone().into()]).filter_map(|path| path.canonicalize().ok()).collect();
    let runtime = runtime(question.interpreter.as_deref());
    let mut screened = Screened {
        hide: copies
            .difference(&runtime)
            .filter(|path| sandbox::is_system(path) && path.is_file())
            .map(|path| path.display().to_string())
            .collect(),
        runtime_needs_original: !copies.is_disjoint(&runtime),
        ..Screened::default()
    };
    let original = object::File::parse(bytes).ok();
    let exports = File::parse(bytes).map(|file| file.exports).unwrap_or_default();
    // Another processor's C library is what a rebuild for that processor runs on.
    if exports.contains_key("__libc_start_main") {
        (screened.hide, screened.runtime_needs_original) = (Vec::new(), true);
    }
    if let Some((name, address)) = &question.function {
        let tested: Vec<_> = question.linked.iter().filter_map(|name| exports.get(name)).chain([address]).collect();
        let versions = original.iter().flat_map(|file| file.dynamic_symbols()).filter(|it| !it.is_undefined());
        let versions = versions.filter_map(|it| Some((it.name().ok()?, it.address())));
        let all = exports.iter().map(|(name, at)| (name.as_str(), *at)).chain(versions);
        let aliases = all.filter(|(_, at)| *at != 0 && tested.contains(&at)).map(|(name, _)| name);
        let names: BTreeSet<_> = aliases.chain([name.as_str()]).collect();
        screened.names = names.into_iter().map(Into::into).collect();
    }
    let Ok(rebuild) = object::File::parse(&*question.product) else { return Ok(screened) };

    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let symbols = rebuild.dynamic_symbols().filter(|it| it.is_undefined());
    let symbols = symbols.filter_map(|it| Some((it.name().ok()?.to_owned(), it.is_weak())));
    let slots = File::parse(&question.product).map(|file| file.slots).unwrap_or_default();
    let slots = slots.into_iter().filter(|slot| slot.imported).map(|slot| (slot.name, slot.weak));
    let undefined: BTreeSet<_> = symbols.chain(slots).filter(|(name, _)| !name.is_empty()).collect();
    screened.imports = undefined.iter().filter(|(_, weak)| !weak).map(|(name, _)| name.clone()).collect();
    if let Some((name, _)) = undefined.iter().find(|(name, _)| screened.names.contains(name)) {
        return Err(format!("imports {name}, which is the function under test"));
    }
    let mut libraries =
        rebuild.import_libraries().into_iter().flatten().map_while(Result::ok).map(|it| text(it.name()));
    if let Some(library) = libraries.find(|it| files.contains(it) && !screened.runtime_needs_original) {
        return Err(format!("links {library}, which is the original"));
    }
    if let Some(loader) =
        screened.imports.iter().find(|it| question.function.is_some() && LOADERS.contains(&it.as_str()))
    {
        return Err(format!("imports {loader}, with which it could load or start the original"));
    }
    let Some(original) = &original else { return Ok(screened) };
    let identity = |file: &object::File<'_>| file.build_id().ok().flatten().map(<[u8]>::to_vec);
    if !question.from_source && identity(original).is_some() && identity(original) == identity(&rebuild) {
        return Err("is a copy of the original file, with the same build id".into());
    }
    if holds_code(
        &rebuild,
        original,
        question.function.as_ref().map(|(_, address)| *address).filter(|_| question.linked.is_empty()),
    ) {
        return Err("holds the original's machine code as data".into());
    }
    Ok(screened)
}

/// For a function, any piece of its start; for a program, three pieces from across its code.
fn holds_code(rebuild: &object::File<'_>, original: &object::File<'_>, function: Option<u64>) -> bool {
    let is_code = |section: &object::Section<'_, '_>| section.kind() == SectionKind::Text;
    let mut data: Vec<&[u8]> =
        rebuild.sections().filter(|it| !is_code(it) && it.address() != 0).filter_map(|it| it.data().ok()).collect();
    let arrays = rebuild.symbols().chain(rebuild.dynamic_symbols()).filter(|symbol| symbol.kind() == SymbolKind::Data);
    data.extend(arrays.filter_map(|it| {
        rebuild.sections().filter(is_code).find_map(|code| code.data_range(it.address(), it.size()).ok()?)
    }));
    let held = |piece: &[u8]| {
        let varied = piece.iter().collect::<BTreeSet<_>>().len() * 2 >= piece.len();
        varied
            && data.iter().any(|data| data.windows(piece.len()).any(|window| window[0] == piece[0] && window == piece))
    };
    let Some(address) = function else {
        let text = original.section_by_name(".text").and_then(|text| text.data().ok()).unwrap_or_default();
        let pieces = (1..8).filter_map(|eighth| text.get(text.len() * eighth / 8..)?.get(..WINDOW));
        return pieces.filter(|piece| held(piece)).count() >= 3;
    };
    let code = original
        .sections()
        .filter(is_code)
        .find_map(|it| it.data().ok()?.get(address.checked_sub(it.address())? as usize..));
    let size = original
        .dynamic_symbols()
        .chain(original.symbols())
        .find(|it| it.address() == address)
        .map_or(WINDOW, |it| it.size() as usize);
    let code = code.unwrap_or_default();
    let code = &code[..code.len().min(size).min(8 * WINDOW)];
    code.len() >= 6 && code.chunks_exact(WINDOW.min(code.len())).any(held)
}

/// Compilers bracket inline assembly in their listings. An empty statement, used as a barrier, is none.
pub(super) fn has_inline_assembly(listing: &[u8]) -> bool {
    let mut inside = false;
    String::from_utf8_lossy(listing).lines().map(str::trim).any(|line| {
        inside = matches!(line, "#APP" | "//APP")
            || line.ends_with("Start of file scope inline assembly")
            || (inside && !line.ends_with("NO_APP") && !line.ends_with("inline assembly"));
        inside && !line.is_empty() && !line.starts_with('#') && !line.starts_with("//") && !is_bookkeeping(line)
    })
}

/// GCC leaves its own directives between two statements inside the brackets.
fn is_bookkeeping(line: &str) -> bool {
    [".loc ", ".cfi_", ".file "].iter().any(|directive| line.starts_with(directive))
}

pub(super) fn has_rust_assembly(source: &[u8]) -> bool {
    let source = String::from_utf8_lossy(source);
    let mut code = source.lines().map(|line| line.split("//").next().unwrap_or_default());
    code.any(|line| ["asm!", "arch::asm", "global_asm", "naked_asm"].iter().any(|word| line.contains(word)))
}
