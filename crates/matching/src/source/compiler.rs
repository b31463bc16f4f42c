//! Runs the user's compiler in a sandbox that lacks the original.

use std::io::{self, Read, Write};
use std::path::{Component, Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use miette::{IntoDiagnostic, Result, miette};
use sandbox::{Command, Sandbox, Sandboxes, Spec, frame};
use serde::{Deserialize, Serialize};

use super::assembly;
use super::command::{OBJECT, Recipe};
use super::gather::{Sources, tidy};
use crate::unit::Unit;

const BUILD_TIME: Duration = Duration::from_secs(600);
const MAX_OBJECT_BYTES: u64 = 256 << 20;
const WINE_PREFIX: &str = "/tmp/wine";

#[derive(Serialize, Deserialize)]
struct Job {
    main: String,
    files: Vec<(String, Vec<u8>)>,
}

#[derive(Serialize, Deserialize)]
enum Outcome {
    Object(Vec<u8>),
    /// With the place.
    Assembly(String),
    /// With the exit code, and what the compiler said.
    Failed(Option<i32>, String),
}

pub struct Compiler {
    sandbox: Sandbox,
    has_wine: bool,
}

impl Compiler {
    /// `wine_prefix` is where `spec` shows one. Wine must write there, so it gets a copy made of links.
    pub fn open(sandboxes: &Sandboxes, mut spec: Spec, wine_prefix: Option<&str>) -> Result<Self> {
        spec.limits.output_bytes = MAX_OBJECT_BYTES as usize + 4096;
        let sandbox = sandboxes.open(spec)?;
        if let Some(prefix) = wine_prefix {
            let script = "mkdir \"$TO\" && cd \"$FROM\" && cp -R --symbolic-link --no-preserve=mode \"$FROM/drive_c\" \"$TO\" \
                && cp -R --no-dereference --no-preserve=mode dosdevices *.reg \"$TO\" && echo disable > \"$TO/.update-timestamp\"";
            let output = sandbox.run(&Command::shell(script).env("FROM", prefix).env("TO", WINE_PREFIX), &[])?;
            if !output.success() {
                let help = "name a folder that `wineboot` has set up";
                return Err(miette!(
                    code = "bad_setting",
                    help = help,
                    "cannot use the Wine prefix: {}",
                    output.complaint()
                ));
            }
        }
        Ok(Self { sandbox, has_wine: wine_prefix.is_some() })
    }

    /// Text that changes when the recipe's compiler does.
    pub fn identity(&self, recipe: &Recipe) -> Result<String> {
        let output = self.sandbox.run(&Command::shell(recipe.identity()), &[])?;
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    pub fn compile(&self, sources: &Sources, recipe: &Recipe) -> Result<Vec<u8>> {
        let name = &sources.main;
        if recipe.assembles() {
            return Err(crate::refusal(name, "is compiled as assembly"));
        }
        let files = sources.files.iter().map(|(path, source)| (path.clone(), source.bytes.clone())).collect();
        let mut input = Vec::new();
        frame::write(&mut input, &Job { main: name.clone(), files }).into_diagnostic()?;
        let mut command = Command::worker("matching").arg("compile").args(recipe.scripts());
        command = command.timeout(BUILD_TIME).env("WINEDEBUG", "-all");
        if self.has_wine {
            command = command.env("WINEPREFIX", WINE_PREFIX);
        }
        let output = self.sandbox.run(&command, &input)?;
        let outcome =
            frame::read(&mut &output.stdout[..]).unwrap_or_else(|_| Outcome::Failed(None, output.complaint()));
        match outcome {
            Outcome::Object(object) => Ok(object),
            Outcome::Assembly(place) => Err(crate::refusal(name, &format!("holds assembly, at {place}"))),
            Outcome::Failed(Some(127), said) => {
                let help = "install the compiler for the whole system, or name its folder under [match.toolchains] in reprove.toml";
                Err(miette!(code = "missing_program", help = help, "the sandbox cannot start `{}`: {said}", recipe.cc))
            }
            Outcome::Failed(_, said) => {
                let help =
                    "mend the source; the compiler sees it, the project's files that it includes, and the toolchains";
                Err(miette!(code = "does_not_compile", help = help, "the rebuild {name} does not compile:\n{said}"))
            }
        }
    }
}

/// Inside the sandbox. `scripts` are those of the recipe.
pub(crate) fn serve(scripts: &[String], input: &mut impl Read, output: &mut impl Write) -> io::Result<()> {
    let job: Job = frame::read(input)?;
    let root = std::env::current_dir()?.join(std::process::id().to_string());
    // Deep enough for every `../` in a path.
    let ups =
        |(path, _): &(String, _)| Path::new(path).components().take_while(|part| *part == Component::ParentDir).count();
    let folder = root.join("_/".repeat(job.files.iter().map(ups).max().unwrap_or(0)));
    std::fs::create_dir_all(&folder)?;
    for (path, bytes) in &job.files {
        let path = PathBuf::from(tidy(&folder.join(path)));
        std::fs::create_dir_all(path.parent().unwrap_or(&folder))?;
        std::fs::write(path, bytes)?;
    }
    let outcome = build(&job, scripts, &root, &folder);
    std::fs::remove_dir_all(&root)?;
    frame::write(output, &outcome?)
}

fn build(job: &Job, scripts: &[String], root: &Path, folder: &Path) -> io::Result<Outcome> {
    // Into files and not pipes, which a server that Wine leaves behind would hold open.
    let start = |script: &str, log: &str, errors: &str| {
        let open = |name: &str| std::fs::File::options().create(true).append(true).open(root.join(name));
        let main = if job.main.starts_with('-') { format!("./{}", job.main) } else { job.main.clone() };
        let mut command = std::process::Command::new("sh");
        command.args(["-c", script]).current_dir(folder).env("IN", main).env("OUT", OBJECT);
        command.stdin(Stdio::null()).stdout(open(log)?).stderr(open(errors)?).spawn()
    };
    let read = |path: PathBuf| {
        let mut bytes = Vec::new();
        std::fs::File::open(path)?.take(MAX_OBJECT_BYTES).read_to_end(&mut bytes).map(|_| bytes)
    };
    let expanding = scripts.get(1).map(|script| start(script, "reprove.expanded", "reprove.ignored")).transpose()?;
    let status = start(&scripts[0], "reprove.said", "reprove.said")?.wait()?;
    let is_expanded = expanding.map(|mut child| child.wait()).transpose()?.is_some_and(|status| status.success());
    let object = read(folder.join(OBJECT));
    let (true, Ok(object)) = (status.success(), object) else {
        let said = super::decode(&read(root.join("reprove.said"))?);
        let lines: Vec<String> = said.lines().take(40).map(|line| line.chars().take(300).collect()).collect();
        let said = if status.success() { "the command wrote no object to $OUT".into() } else { lines.join("\n") };
        return Ok(Outcome::Failed(status.code(), said));
    };
    let texts = || job.files.iter().map(|(path, bytes)| (path, super::decode(bytes)));
    let expanded = if is_expanded { super::decode(&read(root.join("reprove.expanded"))?) } else { String::new() };
    let place = match expanded.trim().is_empty() {
        false => assembly::find(&job.main, &expanded, !texts().any(|(_, text)| assembly::poses_as_header(&text))),
        true => texts().find_map(|(path, text)| assembly::find(path, &text.replace("\\\n", ""), false)),
    };
    if let Some(place) = place {
        return Ok(Outcome::Assembly(place));
    }
    let told = || {
        let script = scripts.get(2)?;
        let unit = Unit::read(&object).ok().filter(Unit::is_vague)?;
        start(script, "reprove.ignored", "reprove.ignored").ok()?.wait().ok().filter(|status| status.success())?;
        unit.told_by(&Unit::read(&read(folder.join(OBJECT)).ok()?).ok()?, &object).ok()
    };
    Ok(Outcome::Object(told().unwrap_or(object)))
}
