//! Compiles Ghidra's decompiler, our shim around it, and the processor specifications.
//!
//! Ghidra takes minutes to compile and is the same in every profile, so its products are kept under
//! `target/ghidra` (or `REPROVE_BUILD_CACHE`), each named by a hash of what went into it.

use std::error::Error;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::{env, fs, thread};

#[path = "src/spec_patches.rs"]
mod spec_patches;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

const FLAGS: &[&str] = &["-O2", "-fPIC", "-w", "-ffunction-sections", "-fdata-sections", "-DLOCAL_ZLIB", "-DNO_GZIP"];
const ZLIB: &[&str] = &["adler32", "deflate", "inffast", "inflate", "inftrees", "trees", "zutil"];
/// Processor folder and specification, slowest to compile first.
const LANGUAGES: &[(&str, &str)] = &[
    ("AARCH64", "AARCH64"),
    ("x86", "x86-64"),
    ("x86", "x86"),
    ("ARM", "ARM8_le"),
    ("PowerPC", "ppc_32_be"),
    ("PowerPC", "ppc_64_isa_altivec_be"),
    ("PowerPC", "ppc_64_isa_altivec_le"),
    ("MIPS", "mips32be"),
    ("MIPS", "mips32le"),
    ("MIPS", "mips64be"),
    ("MIPS", "mips64le"),
];

#[derive(Clone)]
struct Build {
    /// The triple that its products are for.
    platform: String,
    cache: PathBuf,
    cpp: PathBuf,
    processors: PathBuf,
}

fn main() -> Result<()> {
    for input in ["ghidra", "shim", "sources", "src/spec_patches.rs"] {
        println!("cargo:rerun-if-changed={input}");
    }
    let out = PathBuf::from(env::var("OUT_DIR")?);
    if env::var("CARGO_CFG_TARGET_ENV")? == "msvc" {
        return Err("the decompiler needs GCC or Clang: on Windows, build for x86_64-pc-windows-gnu".into());
    }
    let build = Build::locate(&out)?;
    let lock = fs::File::create(build.cache.join("lock"))?;
    lock.lock()?;

    let unit = |name: &str| PathBuf::from(format!("ghidra/{name}.cc"));
    let mut sources = Vec::from(["model", "rules", "printer"].map(unit));
    let decompiler_only = sources.len();
    sources.extend(["translator", "core", "files"].map(unit));
    sources.extend(["xml.cc", "pcodeparse.cc"].map(|name| build.cpp.join(name)));
    sources.extend(ZLIB.iter().map(|name| build.cpp.join(format!("../zlib/{name}.c"))));
    let ghidra = in_parallel(&sources, |source| build.object(source, &[]))?;

    // The specifications are the same for every platform, and their compiler must run on this one.
    let here = Build { platform: env::var("HOST")?, ..build.clone() };
    let compiler = here.spec_compiler(&sources[decompiler_only..])?;
    let mut files = in_parallel(LANGUAGES, |(folder, name)| here.language(&compiler, folder, name))?;
    let mut folders: Vec<_> = LANGUAGES.iter().map(|(folder, _)| *folder).collect();
    folders.dedup();
    for folder in folders {
        for path in list(&build.specs(folder), &["pspec", "cspec", "ldefs"])? {
            files.push((file_name(&path), path));
        }
    }
    let rows: String = files.iter().map(|(name, path)| format!("({name:?}, include_bytes!({path:?})),\n")).collect();
    fs::write(out.join("specs.rs"), format!("&[\n{rows}]"))?;

    let headers = list(Path::new("shim"), &["hh"])?;
    let shim = in_parallel(&list(Path::new("shim"), &["cc"])?, |source| build.object(source, &headers))?;
    cc::Build::new().cpp(true).cpp_link_stdlib(None).objects(shim).objects(ghidra).compile("decompiler");

    if env::var("CARGO_CFG_TARGET_OS")? == "macos" {
        println!("cargo:rustc-link-lib=c++");
        return Ok(());
    }
    // Linked statically, so that the binary starts quickly and runs in a sandbox with no C++ runtime.
    let runtime = PathBuf::from(run(build.compiler(true).arg("-print-file-name=libstdc++.a"))?.trim());
    println!("cargo:rustc-link-search=native={}", runtime.parent().ok_or("no libstdc++.a")?.display());
    println!("cargo:rustc-link-lib=static:-bundle=stdc++");
    Ok(())
}

impl Build {
    fn locate(out: &Path) -> Result<Self> {
        let arguments = ["metadata", "--format-version=1", "--locked", "--manifest-path=sources/Cargo.toml"];
        let metadata = run(Command::new(env::var("CARGO")?).args(arguments))?;
        let metadata: serde_json::Value = serde_json::from_str(&metadata)?;
        let package = |name: &str| -> Option<PathBuf> {
            let package = metadata["packages"].as_array()?.iter().find(|package| package["name"] == name)?;
            Some(Path::new(package["manifest_path"].as_str()?).with_file_name("ghidra/Ghidra"))
        };
        let cache = match env::var_os("REPROVE_BUILD_CACHE") {
            Some(folder) => PathBuf::from(folder),
            None => out.ancestors().nth(4).ok_or("OUT_DIR is not in a target folder")?.join("ghidra"),
        };
        fs::create_dir_all(&cache)?;
        Ok(Self {
            platform: env::var("TARGET")?,
            cache,
            cpp: package("libsla-sys").ok_or("no libsla-sys")?.join("Features/Decompiler/src/decompile/cpp"),
            processors: package("sleigh-config").ok_or("no sleigh-config")?.join("Processors"),
        })
    }

    fn specs(&self, folder: &str) -> PathBuf {
        self.processors.join(folder).join("data/languages")
    }

    /// The cached product of `inputs`, made by `make` when it is missing.
    fn product(&self, name: &str, inputs: impl Hash, make: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
        let mut hasher = DefaultHasher::new();
        (inputs, &self.cpp, &self.processors, &self.platform).hash(&mut hasher);
        let path = self.cache.join(format!("{:016x}-{name}", hasher.finish()));
        if !path.exists() {
            let partial = self.cache.join(format!("partial-{name}"));
            make(&partial)?;
            fs::rename(partial, &path)?;
        }
        Ok(path)
    }

    fn object(&self, source: &Path, headers: &[PathBuf]) -> Result<PathBuf> {
        let headers = headers.iter().map(fs::read).collect::<std::io::Result<Vec<_>>>()?;
        let is_cpp = source.extension().is_some_and(|extension| extension == "cc");
        self.product(&format!("{}.o", file_name(source)), (fs::read(source)?, &headers, FLAGS), |object| {
            let mut command = self.compiler(is_cpp);
            command.args(FLAGS).args(is_cpp.then_some("-std=c++14")).arg("-I").arg(&self.cpp);
            // The shim adjusts state that Ghidra's Java side would set through its own protocol.
            command.args(if headers.is_empty() { &[][..] } else { &["-O1", "-fno-access-control"] });
            run(command.arg("-c").arg(source).arg("-o").arg(object)).map(drop)
        })
    }

    fn spec_compiler(&self, library: &[PathBuf]) -> Result<PathBuf> {
        let sources = ["slgh_compile.cc", "slghparse.cc", "slghscan.cc"].map(|name| self.cpp.join(name));
        let objects = in_parallel(&[&sources, library].concat(), |source| self.object(source, &[]))?;
        self.product(&format!("sleigh{}", env::consts::EXE_SUFFIX), &objects, |program| {
            run(self.compiler(true).args(&objects).arg("-o").arg(program)).map(drop)
        })
    }

    fn language(&self, compiler: &Path, folder: &str, name: &str) -> Result<(String, PathBuf)> {
        let mut sources = Vec::new();
        for path in list(&self.specs(folder), &["slaspec", "sinc"])? {
            let name = file_name(&path);
            let text = spec_patches::apply(&name, String::from_utf8_lossy(&fs::read(&path)?).into_owned())?;
            sources.push((name, text));
        }
        let compiled = format!("{name}.sla");
        let path = self.product(&compiled, &sources, |product| {
            let scratch = self.cache.join(format!("partial-{name}"));
            fs::create_dir_all(&scratch)?;
            sources.iter().try_for_each(|(name, text)| fs::write(scratch.join(name), text))?;
            run(Command::new(compiler).arg(scratch.join(format!("{name}.slaspec"))).arg(product))?;
            Ok(fs::remove_dir_all(scratch)?)
        })?;
        Ok((compiled, path))
    }

    fn compiler(&self, cpp: bool) -> Command {
        Command::new(cc::Build::new().target(&self.platform).cpp(cpp).cargo_metadata(false).get_compiler().path())
    }
}

fn run(command: &mut Command) -> Result<String> {
    let output = command.output().map_err(|error| format!("cannot start {command:?}: {error}"))?;
    if !output.status.success() {
        let said = [output.stdout, output.stderr].concat();
        eprintln!("{}", String::from_utf8_lossy(&said));
        return Err(format!("{command:?} failed").into());
    }
    Ok(String::from_utf8(output.stdout)?)
}

fn list(folder: &Path, extensions: &[&str]) -> Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|found| extensions.iter().any(|wanted| found == *wanted)));
    paths.sort();
    Ok(paths)
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Maps `items` on as many threads as Cargo allows jobs, keeping their order.
fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> Result<R> + Sync) -> Result<Vec<R>> {
    let queue = Mutex::new(items.iter().enumerate());
    let next = || queue.lock().ok()?.next();
    let jobs: usize = env::var("NUM_JOBS")?.parse()?;
    let mut done = Vec::new();
    thread::scope(|scope| {
        let drain = || std::iter::from_fn(next).map(|(place, item)| (place, work(item))).collect::<Vec<_>>();
        for worker in (0..jobs).map(|_| scope.spawn(drain)).collect::<Vec<_>>() {
            done.extend(worker.join().expect("a build thread panicked"));
        }
    });
    done.sort_by_key(|(place, _)| *place);
    done.into_iter().map(|(_, result)| result).collect()
}
