//! Room B: a fresh agent, in a sandbox without the target, that works until the verdict will not improve.

use std::path::Path;
use std::sync::Arc;

use ledger::Verdict;
use miette::Result;
use sandbox::{Command, Spec};
use tools::{Audience, Catalog};

use super::filter::Filter;
use super::interface::Interface;
use super::window::{self, Window};
use super::{BUILDER, SPECIFICATION, folder};
use crate::agent::Agent;
use crate::halt::Halt;
use crate::orchestrator::describe_workspace;
use crate::package::section;
use crate::reckoning::Reckoning;
use crate::run::Run;
use crate::seat::Seat;
use crate::{asking, hands, refusal, second_look};

pub fn build(run: &Arc<Run>, specification: &str, interface: Interface, filter: Filter) -> Result<String> {
    // A system library or program is in every sandbox, unless it is hidden there.
    let hidden: Vec<String> = run.subject.files.values().flat_map(|path| with_archive(path)).collect();
    let trial = run.context.sandboxes.open(Spec { hidden: hidden.clone(), ..Spec::default() });
    let has_shell =
        trial.and_then(|sandbox| sandbox.run(&Command::shell("true"), b"")).is_ok_and(|output| output.success());
    // Where nothing starts without the target, as with the C library, room B has no shell to read it with.
    let hidden = if has_shell { hidden } else { Vec::new() };
    let seat = Seat::take(run, BUILDER, Audience::Builder, Default::default(), hidden, || folder::furnish(run))?;

    let window = Arc::new(Window::new(seat.clone(), interface, filter));
    let mut catalog = Catalog::default();
    window::add_tools(&mut catalog, &window);
    if has_shell {
        catalog.add_for_models(hands::Shell(seat.clone()));
    }
    hands::add_file_tools(&mut catalog, &seat);
    catalog.add_for_models(asking::Ask(seat.clone()));
    catalog.add_for_models(tools::Recall);
    let agent = Agent { seat: seat.clone(), catalog, endpoint: Some(run.orchestrator.clone()) };
    agent.brief(include_str!("../prompts/room-b.md"), || {
        let specification = window.cross(SPECIFICATION, specification.to_owned())?;
        let interface = window.cross("the interface", window.interface.render())?;
        let workspace = window.cross("the list of your files", describe_workspace(&seat)?)?;
        Ok(section("Your workspace", &workspace) + &interface + &section(SPECIFICATION, &specification))
    })?;

    let within_limit =
        || match (run.caps().builder_turns, run.state().spent.get(BUILDER).map_or(0, |spent| spent.turns)) {
            (limit, turns) if turns >= limit => {
                Err(Halt::Cap(format!("{limit} turns of room B"), "--max-builder-turns").into())
            }
            _ => Ok(()),
        };
    loop {
        let answer = agent.converse(&within_limit)?.unwrap_or_default();
        second_look::retry_known_inputs(&seat, &window.far_side())?;
        let reckoning = Reckoning::of(run, BUILDER, Some(&answer))?;
        let mut remaining = Vec::new();
        for part in &window.interface.parts {
            let verdicts: Vec<_> =
                reckoning.verdicts.iter().filter(|earned| earned.check.symbol == part.name).collect();
            if verdicts.is_empty() {
                remaining.push(format!("- {} has no verdict on the files as they are now\n", part.title()));
            } else if verdicts.iter().any(|earned| earned.verdict == Verdict::Differs) {
                remaining.push(format!("- {} differs from the original\n", part.title()));
            }
        }
        if remaining.is_empty() || refusal::skipped(&run.state()).any(|name| name == BUILDER) {
            return Ok(answer);
        }
        seat.tell(
            format!("The work is not finished. Mend your rebuild and call `verify` again.\n{}", remaining.concat()),
            true,
        )?;
    }
}

/// `path` and, for a shared library, the static one beside it, which holds the same code.
fn with_archive(path: &Path) -> Vec<String> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let archive = name.split_once(".so").map(|(stem, _)| path.with_file_name(format!("{stem}.a")));
    [path.to_owned()].into_iter().chain(archive).map(|path| path.display().to_string()).collect()
}
