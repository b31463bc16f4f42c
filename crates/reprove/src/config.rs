//! `reprove config`: the settings in force, and changes to `config.toml`.

use std::path::Path;

use miette::Result;
use serde_json::json;
use settings::{Folders, Settings};

use crate::reply::Reply;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show every setting as it applies here, variables and reprove.toml included
    List,
    /// Write one setting to config.toml
    Set {
        /// Such as orchestrator.model
        name: String,
        #[arg(allow_negative_numbers = true)]
        value: String,
    },
    /// Remove one setting from config.toml
    Unset {
        /// Such as orchestrator.model
        name: String,
    },
}

pub fn run(working_folder: &Path, command: Command) -> Result<Reply> {
    // A change does not load the settings first, so that it can mend a value that will not load.
    let folders = Folders::locate()?;
    let file = folders.config_file();
    let (name, value) = match command {
        Command::List => return list(&Settings::load(working_folder)?),
        Command::Set { name, value } => (name, Some(value)),
        Command::Unset { name } => (name, None),
    };
    folders.edit_config(&name, value.as_deref())?;
    let text = format!("{} {name} in {}", if value.is_some() { "set" } else { "removed" }, file.display());
    Reply::done(json!({"file": file.to_string_lossy(), "name": name, "value": value}), text)
}

fn list(settings: &Settings) -> Result<Reply> {
    let values = settings.values.flattened();
    let file = settings.folders.config_file();
    let project = &settings.project;
    let mut text = format!("# {}\n", file.display());
    for (name, value) in &values {
        text += &if value.is_null() { format!("# {name} is not set\n") } else { format!("{name} = {value}\n") };
    }
    let project = json!({"folder": project.folder.to_string_lossy(), "target": project.target, "goal": project.goal});
    let data = settings.folders.data.to_string_lossy();
    Reply::done(json!({"file": file.to_string_lossy(), "data": data, "project": project, "settings": values}), text)
}
