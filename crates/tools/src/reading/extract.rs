//! `extract`: writes a container's members to a folder.

use std::path::PathBuf;

use miette::{Result, miette};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use target::formats::Format;

use super::{Room, clip};
use crate::{Audience, Context, Effect, Output, Status, Tool};

pub struct Extract;

#[derive(clap::Args, Deserialize, Serialize, JsonSchema)]
pub struct Input {
    /// An archive, a folder, a script, or ARCHIVE!MEMBER
    target: String,
    /// A new or empty folder to write to
    #[arg(value_name = "FOLDER", required_unless_present = "into", conflicts_with = "into")]
    folder: Option<PathBuf>,
    /// The same, as an option
    #[arg(long, alias = "out", value_name = "FOLDER")]
    into: Option<PathBuf>,
    /// Also write each script's originals from its source map, each bundle's modules and each assembly's resources
    #[arg(long)]
    #[serde(default)]
    sources: bool,
}

#[derive(Serialize)]
struct Skipped {
    member: String,
    reason: String,
}

#[derive(Serialize)]
pub struct Extracted {
    folder: PathBuf,
    total: usize,
    bytes: u64,
    /// The first of them.
    files: Vec<String>,
    total_skipped: usize,
    skipped: Vec<Skipped>,
}

impl Tool for Extract {
    type Input = Input;
    type Output = Extracted;
    const NAME: &str = "extract";
    const DESCRIPTION: &str = "Write an archive's members, or a bundle's sources, to a new folder.\n\n\
        Nothing is written outside the folder, and no link is made. Exits with 3 if any member but a link was left out.";
    const EFFECT: Effect = Effect::Write;
    const AUDIENCES: &[Audience] = &[Audience::User];

    fn call(&self, context: &Context, input: Input) -> Result<Extracted> {
        let folder = input.folder.or(input.into).ok_or_else(|| miette!(code = "usage", "no folder was given"))?;
        let (outer, inner) = context.split(&input.target)?;
        let format = outer.own_file().filter(|_| inner.is_empty()).map(target::format_of);
        let holds_sources = format.is_some_and(|format| format.is_script() || format == Format::Dotnet);
        if format.is_some_and(|format| !format.is_archive()) && !holds_sources {
            let help = "`inspect` says what it is";
            return Err(miette!(
                code = "unknown_format",
                help = help,
                "{} is no archive, and has no members",
                outer.name
            ));
        }
        let app =
            context.open_app(&input.target)?.map_or_else(|| context.targets.app(project::within(outer, inner)), Ok)?;
        let mut written = app.extract(&folder, input.sources || holds_sources)?;
        written.skipped.sort_by_key(|(_, reason)| is_link(reason));
        let skipped = written.skipped.iter().map(|(member, why)| Skipped { member: clip(member), reason: clip(why) });
        Ok(Extracted {
            folder,
            total: written.files.len(),
            bytes: written.bytes,
            files: Room::share(3).fill(written.files.iter().map(|file| clip(file))),
            total_skipped: written.skipped.len(),
            skipped: Room::share(2).fill(skipped),
        })
    }
}

fn is_link(reason: &str) -> bool {
    reason.starts_with("it is a link")
}

impl Output for Extracted {
    fn render(&self) -> String {
        let skipped = self.skipped.iter().map(|Skipped { member, reason }| format!("left out {member}: {reason}\n"));
        let more = Some(self.total_skipped - self.skipped.len()).filter(|more| *more > 0);
        let more = more.map(|more| format!("and {more} more\n"));
        let head = format!("wrote {} files, {} bytes, to {}\n", self.total, self.bytes, self.folder.display());
        std::iter::once(head).chain(skipped).chain(more).collect()
    }

    fn status(&self) -> Status {
        if self.skipped.iter().all(|skipped| is_link(&skipped.reason)) { Status::Done } else { Status::Inconclusive }
    }
}
