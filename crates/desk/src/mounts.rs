//! The mounts in the settings: their checks, and their toggles for each tool and agent.

use miette::{Result, miette};
use settings::Settings;
use tools::{Audience, Failure, Mount, Roster};

use crate::Desk;

pub struct MountView {
    pub name: String,
    pub enabled: bool,
    /// Its URL or its command.
    pub source: String,
    pub tools: Vec<ToolToggles>,
    /// Only once it has been checked: what it has open, or what is wrong.
    pub health: Option<Result<String, Failure>>,
}

pub struct ToolToggles {
    pub tool: String,
    /// In the order of [`MountView::AGENTS`].
    pub on: [bool; 3],
}

impl MountView {
    pub const AGENTS: [&str; 3] = [Roster::AGENTS[0].0, Roster::AGENTS[1].0, Roster::AGENTS[2].0];

    /// `offered` is what its server lists, if that is known.
    pub fn of(mount: &Mount, offered: &[String]) -> MountView {
        let mut names = mount.tools(Audience::User);
        names.extend(offered.iter().filter(|tool| mount.may_offer(tool)).cloned());
        let each = Roster::AGENTS.map(|(_, agent)| mount.tools(agent));
        let tools = names
            .into_iter()
            .map(|tool| ToolToggles { on: each.each_ref().map(|on| on.contains(&tool)), tool })
            .collect();
        MountView {
            name: mount.name.clone(),
            enabled: mount.stated.enabled,
            source: mount.source(),
            tools,
            health: None,
        }
    }
}

impl Desk {
    fn roster(&self) -> Result<Roster> {
        Roster::load(&self.context().settings.folders)
    }

    /// This contacts no server.
    pub fn mounts(&self) -> Result<Vec<MountView>> {
        Ok(self.roster()?.mounts.iter().map(|mount| MountView::of(mount, &[])).collect())
    }

    /// One mount. If it is on, its checks are run, and every tool that it could offer is listed.
    pub fn check_mount(&self, name: &str) -> Result<MountView> {
        let roster = self.roster()?;
        let mount = roster.get(name)?;
        let Some(health) = mount.stated.enabled.then(|| mount.health(&self.context())) else {
            return Ok(MountView::of(mount, &[]));
        };
        Ok(MountView {
            health: Some(
                health
                    .failure
                    .clone()
                    .map_or_else(|| Ok(health.summary()), |failure| Err(crate::hints::for_a_face(failure))),
            ),
            ..MountView::of(mount, &health.offered)
        })
    }

    /// Returns the warnings to show: where a target's data will now go.
    pub fn switch_mount(&self, name: &str, enabled: bool) -> Result<Vec<String>> {
        let mount = self.roster()?.switch(name, enabled)?;
        let agents = Roster::AGENTS.map(|(_, agent)| agent);
        Ok(warnings(&self.context().settings, &mount, if enabled { &agents } else { &[] }))
    }

    /// `agent` is one of [`MountView::AGENTS`]. Returns the warnings to show.
    pub fn toggle_tool(&self, name: &str, agent: &str, tool: &str, on: bool) -> Result<Vec<String>> {
        let (_, agent) = Roster::AGENTS
            .into_iter()
            .find(|(known, _)| *known == agent)
            .ok_or_else(|| miette!("there is no agent {agent:?}"))?;
        let mount = self.roster()?.write(name, |now| now.get(name)?.toggled(agent, &[tool.to_owned()], on))?;
        Ok(warnings(&self.context().settings, &mount, Some(agent).filter(|_| on).as_slice()))
    }
}

/// Where a target's data goes, for each of `agents` that has more of the mount than its status.
pub fn warnings(settings: &Settings, mount: &Mount, agents: &[Audience]) -> Vec<String> {
    let has_more =
        |agent: &&Audience| mount.tools(**agent).iter().any(|tool| Some(tool.as_str()) != mount.status_tool());
    let warning = |agent: &Audience| {
        format!("warning: what {} reads of a target will go to {}", mount.name, destination(settings, *agent))
    };
    agents.iter().filter(has_more).map(warning).collect()
}

fn destination(settings: &Settings, agent: Audience) -> String {
    let (role, endpoint) = match agent {
        Audience::Orchestrator => ("orchestrator", settings.orchestrator().map(Some)),
        Audience::Specialist => ("specialist", settings.specialist()),
        _ => return "each MCP client, and so to the provider of that client's model".into(),
    };
    match endpoint {
        Ok(Some(endpoint)) => format!("the {role}'s model, {} at {}", endpoint.model, endpoint.provider.origin),
        Ok(None) => format!("the {role}, Claude Code, and so to the provider that it is signed in to"),
        Err(_) => format!("the provider of the {role}'s model, once you choose one"),
    }
}
