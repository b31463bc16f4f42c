//! `reprove mount`: other engines, and which of their tools each agent has.

use clap::ValueEnum;
use desk::{MountView, ToolToggles};
use miette::{Result, miette};
use serde_json::{Value, json};
use tools::{Audience, Catalog, Context, Mount, Roster, Stated};

use crate::reply::Reply;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show every mount; `reprove doctor` checks those that are on
    List,
    /// Say where an MCP server is. A new mount is off
    Add {
        /// cheat-engine, ida and rea have presets
        name: String,
        /// Use a preset under another name
        #[arg(long)]
        preset: Option<String>,
        /// The server's Streamable HTTP endpoint
        #[arg(long)]
        url: Option<String>,
        /// The variable that holds a Bearer token for the URL
        #[arg(long, value_name = "NAME", requires = "url")]
        token_variable: Option<String>,
        /// A variable that the command gets, besides PATH and HOME
        #[arg(long, value_name = "NAME")]
        variable: Vec<String>,
        /// A tool whose answer names what the server has open; approval is for that answer
        #[arg(long, value_name = "TOOL")]
        identify: Option<String>,
        /// The command that starts the server on stdio
        #[arg(last = true)]
        command: Vec<String>,
    },
    /// Forget a mount
    Remove { name: String },
    /// Turn a mount on
    Enable { name: String },
    /// Turn a mount off
    Disable { name: String },
    /// Show a mount's tools, and who has each
    Tools { name: String },
    /// Turn tools on for an agent
    Allow(Toggle),
    /// Turn tools off for an agent
    Deny(Toggle),
    /// Call a mounted tool yourself; the result becomes evidence
    Call {
        name: String,
        tool: String,
        /// A JSON object
        #[arg(default_value = "{}")]
        arguments: String,
    },
}

#[derive(clap::Args)]
pub struct Toggle {
    name: String,
    agent: Agent,
    #[arg(required = true)]
    tools: Vec<String>,
}

/// In the order of `Roster::AGENTS`.
#[derive(Clone, Copy, ValueEnum)]
enum Agent {
    Specialist,
    Orchestrator,
    /// Whoever uses `reprove mcp` or `reprove serve`
    Client,
}

pub fn run(context: &Context, catalog: &Catalog, command: Command) -> Result<Reply> {
    let roster = Roster::load(&context.settings.folders)?;
    let toggle = |Toggle { name, agent, tools }: &Toggle, on| {
        roster.write(name, |now| now.get(name)?.toggled(Roster::AGENTS[*agent as usize].1, tools, on))
    };
    let (mount, warned): (Mount, Vec<Audience>) = match command {
        Command::List => {
            let json = json!({"mounts": roster.mounts.iter().map(describe).collect::<Value>()});
            return Reply::done(json, roster.mounts.iter().map(line).collect::<String>());
        }
        Command::Tools { name } => return tools(context, roster.get(&name)?),
        Command::Remove { name } => {
            return roster
                .remove(&name)
                .and_then(|()| Reply::done(json!({"removed": name}), format!("removed {name}")));
        }
        Command::Call { name, tool, arguments } => {
            let arguments: Value = serde_json::from_str(&arguments).map_err(|error| {
                miette!(
                    code = "usage",
                    help = r#"write them like '{"addr": "main"}'"#,
                    "the arguments are not JSON: {error}"
                )
            })?;
            return catalog
                .call(context, "call_mounted", &json!({"mount": name, "tool": tool, "arguments": arguments}))
                .map(Reply::from);
        }
        Command::Add { name, preset, url, token_variable, variable, identify, mut command } => {
            // The server starts in an empty folder, so a relative path must be settled now.
            for word in
                command.iter_mut().filter(|word| word.contains(['/', '.']) && std::path::Path::new(word).is_file())
            {
                *word = std::path::absolute(&word).map_or_else(|_| word.clone(), |path| path.display().to_string());
            }
            let listed = |words: Vec<String>| Some(words).filter(|words| !words.is_empty());
            let command = listed(command);
            let variables = listed(variable);
            let added = roster.write(&name, |now| {
                let old = now.get(&name).map(|mount| mount.stated.clone()).unwrap_or_default();
                let preset = preset.or(old.preset.clone());
                Ok(Stated { preset, url, command, token_variable, variables, identify, ..old })
            })?;
            (added, Vec::new())
        }
        Command::Enable { name } => (roster.switch(&name, true)?, Roster::AGENTS.map(|(_, agent)| agent).into()),
        Command::Disable { name } => (roster.switch(&name, false)?, Vec::new()),
        Command::Allow(which) => (toggle(&which, true)?, vec![Roster::AGENTS[which.agent as usize].1]),
        Command::Deny(which) => (toggle(&which, false)?, Vec::new()),
    };
    let warnings = desk::warnings(&context.settings, &mount, &warned);
    let footer = Some(warnings.join("\n")).filter(|text| !text.is_empty());
    Ok(Reply { footer, ..Reply::done(json!({"mount": describe(&mount), "warnings": warnings}), line(&mount))? })
}

fn describe(mount: &Mount) -> Value {
    let tools: serde_json::Map<_, _> =
        Roster::AGENTS.iter().map(|(name, agent)| ((*name).into(), json!(mount.tools(*agent)))).collect();
    json!({"name": mount.name, "enabled": mount.stated.enabled, "url": mount.url, "command": mount.command, "tools": tools})
}

fn line(mount: &Mount) -> String {
    let counts = Roster::AGENTS.map(|(name, agent)| format!("{name} {}", mount.tools(agent).len())).join(", ");
    let source = Some(mount.source()).filter(|source| !source.is_empty()).unwrap_or("no command yet".into());
    format!("{:<14} {:<3}  {source}  (tools: {counts})\n", mount.name, if mount.stated.enabled { "on" } else { "off" })
}

fn tools(context: &Context, mount: &Mount) -> Result<Reply> {
    let health = mount.stated.enabled.then(|| mount.health(context));
    let view = MountView::of(mount, health.as_ref().map_or(&[], |health| &health.offered));
    let row = |ToolToggles { tool, on }: &ToolToggles| {
        let agents: Vec<_> =
            MountView::AGENTS.into_iter().zip(on).filter(|(_, on)| **on).map(|(name, _)| name).collect();
        let absent = if health.as_ref().is_some_and(|health| health.missing.contains(tool)) {
            "  (the server lacks it)"
        } else {
            ""
        };
        format!("{tool:<36} {}{absent}\n", if agents.is_empty() { "off".into() } else { agents.join(", ") })
    };
    let text = line(mount) + &view.tools.iter().map(row).collect::<String>();
    let footer = health.as_ref().and_then(|health| health.failure.as_ref()).map(ToString::to_string);
    Ok(Reply { footer, ..Reply::done(json!({"mount": describe(mount), "health": health}), text)? })
}
