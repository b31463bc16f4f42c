//! `mounts.toml`: which engines are mounted, and which of their tools each agent may call.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use miette::{IntoDiagnostic, Report, Result, miette};
use serde::{Deserialize, Serialize};
use settings::Folders;
use toml_edit::{Item, Table};

use super::presets::{PRESETS, Preset};
use crate::Audience;

/// One mount as the user wrote it. What is left out comes from its preset.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Stated {
    pub enabled: bool,
    pub preset: Option<String>,
    pub url: Option<String>,
    pub command: Option<Vec<String>>,
    /// The variable that holds a Bearer token for `url`.
    pub token_variable: Option<String>,
    /// Variables that `command` gets, besides `PATH` and `HOME`.
    pub variables: Option<Vec<String>>,
    /// A tool with no arguments whose answer names what the server has open.
    pub identify: Option<String>,
    pub specialist: Option<BTreeSet<String>>,
    pub orchestrator: Option<BTreeSet<String>>,
    pub client: Option<BTreeSet<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    format: Option<u32>,
    mounts: BTreeMap<String, Stated>,
}

pub struct Mount {
    pub name: String,
    pub url: Option<String>,
    pub command: Vec<String>,
    pub stated: Stated,
    pub(super) preset: Option<&'static Preset>,
}

/// The presets, and what the user has said of them and of other servers. A project has no say in it.
pub struct Roster {
    pub mounts: Vec<Mount>,
    file: PathBuf,
}

fn bad(help: &str, message: String) -> Report {
    miette!(code = "bad_mount", help = help, "{message}")
}

impl Mount {
    fn new(name: String, stated: Stated) -> Result<Mount> {
        if name == "memory"
            || name.is_empty()
            || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        {
            return Err(bad("use letters, digits, - and _", format!("{name:?} cannot be a mount's name")));
        }
        let preset = PRESETS.iter().find(|preset| preset.name == stated.preset.as_ref().unwrap_or(&name));
        if let (None, Some(wanted)) = (preset, &stated.preset) {
            let names = PRESETS.map(|preset| preset.name).join(", ");
            return Err(bad(&format!("the presets are: {names}"), format!("there is no preset {wanted:?}")));
        }
        let (url, command) = match (stated.url.clone(), stated.command.clone(), preset) {
            (None, None, Some(preset)) => {
                (preset.url.map(Into::into), preset.command.iter().map(|word| (*word).into()).collect())
            }
            (Some(url), None, _) if url.starts_with("http://") || url.starts_with("https://") => {
                (Some(url), Vec::new())
            }
            (None, Some(command), _) if !command.is_empty() => (None, command),
            _ => {
                let help = "give --url URL, or -- PROGRAM ARGUMENTS";
                return Err(bad(help, format!("the mount {name} needs either an http or https URL or a command")));
            }
        };
        Ok(Mount { name, url, command, stated, preset })
    }

    pub fn status_tool(&self) -> Option<&'static str> {
        self.preset.map(|preset| preset.status)
    }

    /// Whether anyone may call `tool`. A preset has an allow-list, and nothing adds to it.
    pub fn may_offer(&self, tool: &str) -> bool {
        self.preset.is_none_or(|preset| preset.tools().any(|listed| listed == tool))
    }

    /// The tools that are turned on for `agent`. The user has those of every agent, and all of a preset's.
    pub fn tools(&self, agent: Audience) -> BTreeSet<String> {
        let status = || self.status_tool().into_iter().map(String::from).collect();
        let listed = || self.preset.into_iter().flat_map(Preset::tools).map(String::from).collect();
        let mut tools: BTreeSet<String> = match agent {
            Audience::Specialist => self.stated.specialist.clone().unwrap_or_else(listed),
            Audience::Orchestrator => self.stated.orchestrator.clone().unwrap_or_else(status),
            Audience::Client => self.stated.client.clone().unwrap_or_else(status),
            Audience::Builder => BTreeSet::new(),
            Audience::User => Roster::AGENTS.iter().flat_map(|(_, agent)| self.tools(*agent)).chain(listed()).collect(),
        };
        tools.retain(|tool| self.may_offer(tool));
        tools
    }

    /// What the user stated, with `tools` turned on or off for `agent`.
    pub fn toggled(&self, agent: Audience, tools: &[String], on: bool) -> Result<Stated> {
        if let Some(tool) = tools.iter().find(|tool| on && !self.may_offer(tool)) {
            let help = format!("`reprove mount tools {}` shows those that are", self.name);
            return Err(bad(&help, format!("{tool:?} is not one of the read-only tools of {}", self.name)));
        }
        let mut now = self.tools(agent);
        now.retain(|tool| !tools.contains(tool));
        now.extend(tools.iter().filter(|_| on).cloned());
        let mut stated = self.stated.clone();
        match agent {
            Audience::Specialist => stated.specialist = Some(now),
            Audience::Orchestrator => stated.orchestrator = Some(now),
            Audience::Client => stated.client = Some(now),
            Audience::User | Audience::Builder => {}
        }
        Ok(stated)
    }

    /// Where the server is, in the user's words.
    pub fn source(&self) -> String {
        self.url.clone().unwrap_or_else(|| self.command.join(" "))
    }

    pub(super) fn hint(&self) -> String {
        let own = || format!("check that the server runs by itself; `reprove mount add {}` names another", self.name);
        self.preset.map_or_else(own, |preset| preset.hint.to_owned())
    }
}

impl Roster {
    /// Those who have toggles, by their names in the file.
    pub const AGENTS: [(&str, Audience); 3] =
        [("specialist", Audience::Specialist), ("orchestrator", Audience::Orchestrator), ("client", Audience::Client)];

    /// Read anew for each call, so that turning something off takes effect in a running task.
    pub fn load(folders: &Folders) -> Result<Roster> {
        Roster::read(folders.config.join("mounts.toml"))
    }

    fn read(file: PathBuf) -> Result<Roster> {
        let mut stated = settings::read_toml::<File>(&file)?.mounts;
        for preset in &PRESETS {
            stated.entry(preset.name.to_owned()).or_default();
        }
        let mounts = stated.into_iter().map(|(name, stated)| Mount::new(name, stated)).collect::<Result<_>>();
        Ok(Roster { mounts: mounts.map_err(|report| report.wrap_err(format!("in {}", file.display())))?, file })
    }

    pub fn get(&self, name: &str) -> Result<&Mount> {
        self.mounts.iter().find(|mount| mount.name == name).ok_or_else(|| {
            let names: Vec<_> = self.mounts.iter().map(|mount| mount.name.as_str()).collect();
            bad(&format!("the mounts are: {}", names.join(", ")), format!("there is no mount {name:?}"))
        })
    }

    /// As [`Self::get`], for one that is turned on.
    pub fn enabled(&self, name: &str) -> Result<&Mount> {
        let help = format!("the user can turn it on with `reprove mount enable {name}`");
        let off = || miette!(code = "mount_off", help = help, "the mount {name} is off");
        Some(self.get(name)?).filter(|mount| mount.stated.enabled).ok_or_else(off)
    }

    /// Writes one mount, and keeps the comments of every line that stays the same. `state` is given the roster as it
    /// is by then, which another process may have changed.
    pub fn write(&self, name: &str, state: impl FnOnce(&Roster) -> Result<Stated>) -> Result<Mount> {
        let value =
            |item: &Item| item.as_value().and_then(|value| value.to_string().trim().parse::<toml::Value>().ok());
        let mut written = None;
        settings::edit_toml::<File>(&self.file, |document| {
            let stated = state(&Roster::read(self.file.clone())?)?;
            let new: toml_edit::DocumentMut = toml::to_string(&stated).into_diagnostic()?.parse().into_diagnostic()?;
            written = Some(Mount::new(name.to_owned(), stated)?);
            let mut all = Table::new();
            all.set_implicit(true);
            let entry = &mut document.entry("mounts").or_insert(Item::Table(all))[name];
            let Some(table) = entry.or_insert(toml_edit::table()).as_table_like_mut() else { return Ok(()) };
            let old: Vec<String> = table.iter().map(|(key, _)| key.to_owned()).collect();
            for key in old.iter().filter(|key| !new.contains_key(key)) {
                table.remove(key);
            }
            for (key, item) in new.iter() {
                let slot = table.entry(key).or_insert(Item::None);
                let decor = slot.as_value().map(|old| old.decor().clone());
                if value(slot).is_none_or(|old| Some(old) != value(item)) {
                    *slot = item.clone();
                    for (new, decor) in slot.as_value_mut().into_iter().zip(decor) {
                        *new.decor_mut() = decor;
                    }
                }
            }
            Ok(())
        })?;
        written.ok_or_else(|| miette!("the mount {name} was not written"))
    }

    /// Turns a mount on or off.
    pub fn switch(&self, name: &str, enabled: bool) -> Result<Mount> {
        self.write(name, |now| Ok(Stated { enabled, ..now.get(name)?.stated.clone() }))
    }

    /// Forgets all that the user said of a mount. A preset goes back to its defaults, and is off.
    pub fn remove(&self, name: &str) -> Result<()> {
        self.get(name)?;
        settings::edit_toml::<File>(&self.file, |document| {
            document.get_mut("mounts").and_then(Item::as_table_like_mut).map(|mounts| mounts.remove(name));
            Ok(())
        })
    }
}
