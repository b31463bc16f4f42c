//! From pseudocode to compilable C, and then a check of it, with no model.

use std::path::{Path, PathBuf};

use host::UserFile;
use miette::{Result, miette};
use oracle::Subject;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::check::{Check, Prepared, usage};
use crate::checked::Checked;
use crate::fingerprint::short_hash;
use crate::saved::Saved;
use crate::state::State;
use crate::verify::{self, Effort};
use crate::{Context, whole};

#[derive(clap::Args, Deserialize, Serialize, JsonSchema)]
pub struct Input {
    /// A path, or the name of a program or system library
    target: String,
    /// A name or an address. Without one, the whole file becomes a project in the folder --out
    #[schemars(required, description = "A name or an address")]
    function: Option<String>,
    /// Leave it out for C that names the original's callees and data. For self-contained C, its prototype, with lengths on buffers: 'int f(const uint8_t in[n], size_t n, uint8_t out[16], const char *s)'
    #[arg(long, value_name = "PROTOTYPE")]
    signature: Option<String>,
    /// The inclusive range of an argument, such as n=0..4096
    #[arg(long, value_name = "NAME=LOW..HIGH")]
    #[serde(default)]
    domain: Vec<String>,
    /// A C header with the structs that the signature names
    #[arg(long, value_name = "FILE")]
    #[serde(skip_serializing_if = "Option::is_none")]
    header: Option<String>,
    /// One more struct, in C
    #[arg(long, value_name = "DECLARATION")]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    declare: Vec<String>,
    /// Write the C to this file, and do not print it. A file that is there is kept beside it as a .bak
    #[arg(long, value_name = "PATH")]
    out: Option<PathBuf>,
    /// For a whole file: a shell command that must do the same with the rebuild in the original's place
    #[arg(long, value_name = "COMMAND")]
    #[serde(skip_serializing_if = "Option::is_none")]
    workload: Option<String>,
    /// Keep the check and its cases in the project, as checks/NAME.toml
    #[arg(long, value_name = "NAME", requires = "out", conflicts_with = "no_verify")]
    #[serde(skip_serializing_if = "Option::is_none")]
    save: Option<String>,
    /// Only make the C, self-contained
    #[arg(long)]
    #[serde(default)]
    no_verify: bool,
    #[command(flatten)]
    #[serde(flatten)]
    effort: Effort,
}

#[derive(Serialize)]
pub struct Rebuilt {
    #[serde(flatten)]
    pub checked: Option<Checked>,
    pub source: String,
    pub out: Option<PathBuf>,
    #[serde(skip)]
    pub limitations: Vec<String>,
}

impl Input {
    /// What is asked, if it is a whole rebuild.
    pub fn whole(&self) -> Result<Option<whole::Asked>> {
        if self.function.is_some() {
            let misplaced = usage("a workload is for a whole rebuild", "leave it out, or leave out the function");
            return if self.workload.is_some() { Err(misplaced) } else { Ok(None) };
        }
        let Effort { seconds, seed, count } = self.effort;
        let declares =
            self.signature.is_some() || self.header.is_some() || !self.domain.is_empty() || !self.declare.is_empty();
        if declares || self.save.is_some() || self.no_verify || seconds.is_some() || seed.or(count).is_some() {
            return Err(usage(
                "a whole rebuild takes only --out and --workload",
                "leave the rest out, or name a function",
            ));
        }
        let help = "name a function; or, on the command line, give --out a new folder for the whole file";
        let out = self.out.clone().ok_or_else(|| usage("no function was given", help))?;
        Ok(Some(whole::Asked { target: self.target.clone(), out, workload: self.workload.clone() }))
    }
}

/// C is made only from machine code.
fn refuse_app(context: &Context, target: &str) -> Result<()> {
    let Some(app) = context.open_app(target)? else { return Ok(()) };
    let help = "`decompile` gives its source to start from, and `verify` checks your rebuild of it";
    Err(usage(&format!("{} is not machine code, so there is no C to make of it", app.name), help))
}

pub fn call(context: &Context, input: Input) -> Result<Rebuilt> {
    let name = input.out.as_ref().map_or("the decompiled C".into(), |out| out.display().to_string());
    let function = input.function.clone();
    let signature = input.signature;
    let check = Check {
        original: input.target,
        function,
        signature,
        domain: input.domain,
        rebuild: name,
        state: State { header: input.header, declare: input.declare, ..State::default() },
        ..Check::default()
    };
    refuse_app(context, &check.original)?;
    if let Some(name) = &input.save {
        Saved::for_saving(context, name, &check.comparison())?;
    }
    let located = (check.signature.is_some() || !input.no_verify).then(|| check.locate(context)).transpose()?;
    let prototype = located.as_ref().and_then(|(_, subject)| match subject {
        Subject::Function(function) => function.c_prototype(),
        _ => None,
    });
    let target = context.open_target(&check.original)?;
    let function = target.function(&input.function.unwrap_or_default())?;
    context.progress(&format!("decompiling {}", function.name));
    let target::Compilable { source, mut limitations } = match located {
        Some((_, Subject::Placed(_))) => target.compilable_in_place(&function)?,
        _ => target.compilable_with_limitations(&function, prototype.as_deref())?,
    };
    if let Some(out) = &input.out {
        let unwritable = |why: String| {
            miette!(code = "unwritable_file", help = "choose another path", "cannot write {}: {why}", out.display())
        };
        if out.canonicalize().is_ok_and(|out| out == target.path) {
            return Err(unwritable("it is the original".into()));
        }
        let kept = write_keeping(out, &source).map_err(|error| unwritable(error.to_string()))?;
        limitations.extend(kept.map(|kept| format!("What {} held is now in {}.", out.display(), kept.display())));
    }
    if input.save.is_some() {
        let asked = verify::Input { check, effort: input.effort, save: input.save, ..verify::Input::default() };
        return Ok(Rebuilt { checked: Some(verify::call(context, asked)?), source, out: input.out, limitations });
    }
    let checked = located.filter(|_| !input.no_verify).map(|(original, subject)| {
        let rebuild = oracle::Rebuild::from_c(&check.rebuild, source.clone());
        verify::run(
            context,
            &Prepared { check, original, subject, rebuild },
            &[],
            &input.effort,
            true,
            context.caller.is_model(),
        )
    });
    Ok(Rebuilt { checked: checked.transpose()?, source, out: input.out, limitations })
}

/// Writes `source` to `out`. What was there may be hours of editing, so it is kept, and the place returned.
fn write_keeping(out: &Path, source: &str) -> std::io::Result<Option<PathBuf>> {
    if out.exists() && !out.is_file() {
        return host::write_file(out, source).map(|()| None);
    }
    let mut kept = None;
    // Only one file is held at a time, so this one is read again once what it had is safe.
    let mut safe = Vec::new();
    loop {
        let file = UserFile::lock(out)?;
        let old = file.read()?.unwrap_or_default();
        if old.is_empty() || old == source.as_bytes() || old == safe {
            return file.replace(source.as_bytes()).map(|()| kept);
        }
        drop(file);
        let backup = out.with_added_extension(format!("reprove-{}.bak", &short_hash(&old)[..8]));
        host::write_file(&backup, &old)?;
        kept = Some(backup);
        safe = old;
    }
}
