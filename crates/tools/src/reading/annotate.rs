//! `annotate`: names, comments and types that last and change later pseudocode.

use miette::{Result, miette};
use project::whole::Naming;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use target::{Address, Annotations, Declared, Note, Notebook, Target};

use super::import;
use crate::{Audience, Context, Effect, Output, Tool};

pub struct Annotate;

#[derive(clap::Args, Deserialize, Serialize, JsonSchema)]
pub struct Input {
    /// A path, or a program or library name
    pub(super) target: String,
    /// A function, data or any address
    pub(super) at: Option<String>,
    #[arg(long, help = "Its name")]
    pub(super) name: Option<String>,
    #[arg(long, allow_hyphen_values = true, help = "A comment on it")]
    pub(super) comment: Option<String>,
    /// A function's C prototype, or the C type of data
    #[arg(long = "type", visible_alias = "prototype", value_name = "C")]
    #[serde(rename = "type")]
    pub(super) kind: Option<String>,
    /// Each OLD=NEW, where NEW is a name or a C declaration
    #[arg(long = "variable", value_name = "OLD=NEW")]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) variables: Vec<String>,
    /// C structs, enums and typedefs
    #[arg(long, value_name = "C")]
    pub(super) types: Option<String>,
    /// A C header (.h), an export (.toml) or a symbol list
    #[arg(long, value_name = "FILE")]
    pub(super) import: Option<String>,
    /// Write all annotations as text; a project reads annotations/*.toml
    #[arg(long, value_name = "FILE")]
    pub(super) export: Option<String>,
    /// Of a raw image, or in a universal binary: x86, x86-64, aarch64, arm, thumb…
    #[arg(long)]
    processor: Option<String>,
    /// Read the file as a raw image at this address
    #[arg(long, value_name = "ADDRESS")]
    base: Option<String>,
}

#[derive(Serialize)]
pub struct Recorded {
    /// How many addresses this call annotated.
    pub(super) recorded: usize,
    /// How many addresses have annotations now.
    pub(super) total: usize,
    /// How many files of a whole rebuild got the new names.
    pub(super) rewritten: usize,
    pub(super) exported: Option<String>,
    /// What the call added; or all annotations, when it changed nothing.
    pub(super) annotations: String,
    #[serde(skip)]
    pub(super) limitations: Vec<String>,
}

impl Tool for Annotate {
    type Input = Input;
    type Output = Recorded;
    const NAME: &str = "annotate";
    const DESCRIPTION: &str = "Record names, comments and types, which later pseudocode uses. With no change, list them.\n\nAn empty text removes one.";
    const EFFECT: Effect = Effect::Write;
    const AUDIENCES: &[Audience] = Audience::ANALYSTS;
    const USER_ONLY: &[&str] = &["export"];

    fn call(&self, context: &Context, mut input: Input) -> Result<Self::Output> {
        // Saying how a file loads has it read as machine code.
        if input.processor.is_none()
            && input.base.is_none()
            && let Some(app) = context.open_app(&input.target)?
        {
            return super::apps::annotate::annotate(context, &app, input);
        }
        let path = context.target(&input.target)?;
        let notebook = context.notebook();
        let sha256 = context.targets.sha256(&path)?;
        let open = |addition: &Annotations| {
            context.targets.open_with(
                &path,
                notebook.read_with(&sha256, addition.clone())?,
                context.on_progress.clone(),
            )
        };
        let mut addition = Annotations::default();
        let mut limitations = Vec::new();
        let mut naming = Naming::open(context, &sha256)?;
        if let Some(naming) = &mut naming {
            addition = input.rename_in(naming)?;
        }
        let imported =
            input.import.as_deref().map(|file| import::text_of(context, file).map(|text| (file, text))).transpose()?;
        if let Some(file) = &input.import {
            addition = imported_notes(context, file, &sha256)?.unwrap_or_default();
        }
        let processor =
            input.processor.as_deref().map(str::parse).transpose().map_err(|error| bad(error, "name one of them"))?;
        let base = input
            .base
            .as_deref()
            .map(str::parse)
            .transpose()
            .map_err(|error| bad(error, "write it in hexadecimal, with 0x"))?;
        addition.merge(Annotations {
            load: target::Load { processor, base },
            types: input.types.iter().cloned().collect(),
            ..Annotations::default()
        });
        let target = open(&addition)?;
        if processor.is_some_and(|processor| processor != target.summary.machine.processor) {
            return Err(bad(
                format!("{} is for {}", target.name, target.summary.machine.processor),
                "add a base to read it as a raw image",
            ));
        }
        match imported {
            Some((file, text)) if file.to_lowercase().ends_with(".h") => {
                addition.types.insert(0, import::header(context, &target, file, &text, &mut limitations)?)
            }
            Some((file, text)) if !file.to_lowercase().ends_with(".toml") => {
                addition.at.extend(import::symbols(&target, file, &text, &mut limitations)?)
            }
            _ => {}
        }
        if let Some(note) = input.note(&target)? {
            addition.merge(Annotations { at: [note].into(), ..Annotations::default() });
        }
        let annotated = open(&addition)?;
        check(&annotated, &addition)?;
        let changes = addition != Annotations::default();
        if let Some(naming) = &mut naming {
            naming.take(&addition)?;
            limitations.extend(naming.what_is_left(&annotated.annotations, &input.target));
        }
        if changes {
            notebook.add(&target.name, &sha256, addition.clone())?;
        }
        let rewritten = naming.map_or(Ok(0), Naming::save)?;
        if let Some(file) = &input.export {
            notebook.export(&target.name, &sha256, &host::typed_path(".".as_ref(), file))?;
        }
        let recorded = addition.at.len();
        let total = annotated.annotations.at.len();
        let shown = match &input.at {
            _ if changes || rewritten > 0 || input.export.is_some() => addition,
            Some(at) => {
                let address = annotated.address(at)?;
                let at = annotated.annotations.at.get(&address).map(|note| (address, note.clone()));
                Annotations { at: at.into_iter().collect(), ..Annotations::default() }
            }
            None => annotated.annotations.clone(),
        };
        let mut annotations =
            if shown == Annotations::default() { String::new() } else { Notebook::text(&target.name, &sha256, shown)? };
        let most = if changes {
            2048
        } else if context.caller.is_model() {
            crate::PAGE_BYTES
        } else {
            usize::MAX
        };
        if annotations.len() > most {
            annotations.truncate(annotations.floor_char_boundary(most));
            annotations += "\n…\n";
        }
        Ok(Recorded { recorded, total, rewritten, exported: input.export, annotations, limitations })
    }
}

pub(super) fn bad(cause: impl std::fmt::Display, help: &str) -> miette::Report {
    miette!(code = "bad_annotation", help = help, "{cause}")
}

/// What an export says of the target with this hash. `None` for a file of another kind.
pub(super) fn imported_notes(context: &Context, file: &str, sha256: &str) -> Result<Option<Annotations>> {
    if !file.to_lowercase().ends_with(".toml") {
        return Ok(None);
    }
    let (owner, annotations) = target::parse_annotations(file, &import::text_of(context, file)?)?;
    if owner != sha256 {
        return Err(bad(
            format!("{file} is for another file, whose addresses differ"),
            "import a header or a symbol list instead",
        ));
    }
    Ok(Some(annotations))
}

pub(super) fn check_name(name: &str) -> Result<()> {
    if name.len() > 1024 || name.contains(char::is_control) || name.parse::<Address>().is_ok() {
        return Err(bad(
            format!("{name:.60?} cannot be a name"),
            "use one line of at most 1024 bytes that is not an address",
        ));
    }
    Ok(())
}

impl Input {
    /// Takes out of the call what only a whole rebuild's sources can do: follow their header, or rename a struct or field.
    fn rename_in(&mut self, naming: &mut Naming) -> Result<Annotations> {
        let mut addition = Annotations::default();
        if self.import.take_if(|file| naming.is_header(&host::typed_path(".".as_ref(), file))).is_some() {
            addition = naming.follow_header()?;
        }
        if let (Some(place), Some(name)) = (&self.at, &self.name)
            && naming.rename_type(place, name)?
        {
            self.at = None;
            self.name = None;
        }
        Ok(addition)
    }

    /// What the call says about one address, if anything.
    fn note(&self, target: &Target) -> Result<Option<(Address, Note)>> {
        let mut note =
            Note { name: self.name.clone(), comment: self.comment.clone(), kind: self.kind.clone(), ..Note::default() };
        let is_empty = note == Note::default() && self.variables.is_empty();
        let address = match &self.at {
            None if is_empty => return Ok(None),
            None => {
                return Err(bad(
                    "there is no place to annotate",
                    "name a function, data or an address after the target",
                ));
            }
            Some(_) if is_empty => return Ok(None),
            Some(at) => target.address(at)?,
        };
        if self.variables.is_empty() {
            return Ok(Some((address, note)));
        }
        let function = target.function(&address.to_string())?;
        let variables = target.decompile(&function)?.variables;
        for change in &self.variables {
            let (old, new) = change
                .split_once('=')
                .ok_or_else(|| bad(format!("{change:?} does not rename a variable"), "write OLD=NEW"))?;
            let Some((_, key)) = variables.iter().find(|(name, _)| name == old.trim()) else {
                let names = super::some_of(variables.iter().map(|(name, _)| name.as_str()), 40);
                return Err(bad(format!("{} has no variable {old:?}", function.name), &format!("it has: {names}")));
            };
            note.variables.insert(key.clone(), new.trim().to_owned());
        }
        Ok(Some((function.address, note)))
    }
}

/// Refuses an addition that later commands could not use. `target` already has it.
fn check(target: &Target, addition: &Annotations) -> Result<()> {
    let mut declarations = target.declarations()?;
    for (address, note) in &addition.at {
        let Some(region) = target.region(*address) else {
            return Err(bad(format!("{} has nothing at {address}", target.name), "`inspect` lists the sections"));
        };
        note.name.iter().chain(note.variables.values()).try_for_each(|name| check_name(name))?;
        let mut read = |text: &str| {
            declarations.one(text).map_err(|error| {
                bad(format!("in {text:.80?}, {error}"), "write it as in C, and declare its types first")
            })
        };
        if let Some(text) = note.kind.as_ref().filter(|text| !text.is_empty()) {
            let is_function = target.function(&address.to_string()).is_ok_and(|function| function.address == *address);
            match read(text)?.1 {
                Declared::Function(_) if !is_function => {
                    return Err(bad(
                        format!("no function starts at {address}"),
                        "give data a type such as uint32_t[256]",
                    ));
                }
                Declared::Variable(_)
                    if is_function && region.is_code() && target.function_around(*address)?.is_some() =>
                {
                    return Err(bad(format!("{text:?} is not a prototype"), "write it as in C: int f(char *text)"));
                }
                _ => {}
            }
        }
        for text in note.variables.values().filter(|text| text.contains([' ', '*'])) {
            let (Some(_), Declared::Variable(_)) = read(text)? else {
                return Err(bad(
                    format!("{text:?} does not declare a variable"),
                    "write a type and a name: struct node *next",
                ));
            };
        }
    }
    Ok(())
}

impl Output for Recorded {
    fn render(&self) -> String {
        let exported = self.exported.as_ref().map(|file| format!(", written to {file}")).unwrap_or_default();
        // An export's first three lines say which target it is for.
        let heading = if self.annotations.starts_with("format = ") { 3 } else { 0 };
        let shown = self.annotations.splitn(heading + 1, '\n').last().unwrap_or_default().trim_start();
        let rewritten =
            if self.rewritten > 0 { format!("files with new names: {}\n", self.rewritten) } else { String::new() };
        format!("{shown}{rewritten}annotated addresses: {}{exported}\n", self.total)
    }

    fn limitations(&self) -> Vec<String> {
        self.limitations.clone()
    }
}
