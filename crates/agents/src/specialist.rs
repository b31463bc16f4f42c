//! A delegation: a specialist works on one package in a fresh sandbox, and its contract is checked.

use std::sync::Arc;

use miette::{Result, miette};
use tools::Audience;

use crate::agent::Agent;
use crate::contract::{self, Checked, Report};
use crate::event::Event;
use crate::package::{Package, section};
use crate::question::{Answerer, Kind};
use crate::run::Run;
use crate::seat::Seat;
use crate::workspace::Snapshot;
use crate::{asking, clean_room, findings, hands, vectors, wording};

const MAX_CORRECTIONS: usize = 2;

/// Records the delegation that `key` names, unless it exists, and returns its agent's name.
pub fn enlist(run: &Run, key: String, name: Option<&str>, package: Package) -> Result<String> {
    let mut state = run.state();
    if let Some(delegation) = state.delegations.iter().find(|delegation| delegation.key == key) {
        return Ok(delegation.agent.clone());
    }
    let agent = name.map_or_else(|| format!("specialist-{}", state.delegations.len() + 1), str::to_owned);
    run.record_in(&mut state, Event::Delegated { key, agent: agent.clone(), package })?;
    Ok(agent)
}

/// The snapshot of the sandbox that this task or an earlier one saved under `name`.
pub fn saved_sandbox(run: &Run, name: &str) -> Result<String> {
    let mut saved = run.memory.sandboxes.clone();
    saved.extend(run.state().sandboxes.clone());
    saved.get(name).map(|(_, snapshot)| snapshot.clone()).ok_or_else(|| {
        let help = format!("leave `sandbox` out, or name one of: {:?}", saved.keys());
        miette!(code = "bad_package", help = help, "no sandbox was saved as {name:?}")
    })
}

/// The delegation's report. One that is finished is never done again.
pub fn report(run: &Arc<Run>, name: &str) -> Result<Report> {
    let delegation = run.state().delegation(name).cloned().ok_or_else(|| miette!("{name} has no package"))?;
    if let Some(report) = delegation.report {
        return Ok(report);
    }
    let agent = seat(run, name, &delegation.package)?;
    let report = loop {
        let Some(text) = agent.converse(&|| Ok(()))? else {
            break Report { checked: Checked::Skipped, ..Report::default() };
        };
        agent.seat.context.progress(&format!("{name}: checking the contract"));
        let mut report = contract::check(&agent.seat, &delegation.package, text)?;
        if run.order.clean_room {
            clean_room::screen(&agent.seat, &mut report)?;
        }
        report.checked = if report.problems.is_empty() { Checked::Yes } else { Checked::No };
        if report.problems.is_empty() || agent.seat.conversation(|said| said.corrections()) >= MAX_CORRECTIONS {
            break report;
        }
        agent.seat.tell(format!("{}\n{}", include_str!("prompts/correction.md"), report.list_problems()), true)?;
    };
    run.record(Event::Reported { agent: name.to_owned(), report: report.clone() })?;
    Ok(report)
}

fn seat(run: &Arc<Run>, name: &str, package: &Package) -> Result<Agent> {
    let files = run.subject.select(&package.files)?;
    let seat = Seat::take(run, name, Audience::Specialist, files, Vec::new(), || {
        let saved = package.sandbox.as_deref().map(|sandbox| saved_sandbox(run, sandbox)).transpose()?;
        Ok((Snapshot::load(&run.context.ledger, saved.as_deref())?, Vec::new()))
    })?;
    let mut catalog = run.catalog.clone();
    catalog.add_for_models(vectors::RunOriginal(seat.clone()));
    catalog.add_for_models(hands::Shell(seat.clone()));
    hands::add_file_tools(&mut catalog, &seat);
    catalog.add_for_models(asking::Ask(seat.clone()));
    catalog.add_for_models(asking::RequestNetwork(seat.clone()));
    catalog.add_for_models(asking::Decline(seat.clone()));
    let mut system = include_str!("prompts/specialist.md").to_owned();
    if run.order.clean_room {
        catalog.add_for_models(clean_room::CheckSpec(seat.clone()));
        catalog.add_for_models(clean_room::RequestNames(seat.clone()));
        system = format!("{system}\n{}", include_str!("prompts/room-a.md"));
    }
    let agent = Agent { seat, catalog, endpoint: run.specialist.clone() };
    agent.brief(&system, || {
        let open = findings::list_questions(&run.memory.open_questions(&run.state()));
        let by_others =
            package.render() + &section("Open questions from earlier analyses (close any that you can)", &open);
        Ok(wording::without_users_title(&by_others)
            + &section("The user's own words on authorisation, ownership or purpose", &users_words(run)))
    })?;
    Ok(agent)
}

/// Quoted, never summarised: reprove says nothing of the user's authority that the user did not say.
fn users_words(run: &Run) -> String {
    let later: String =
        run.state().conversation(crate::orchestrator::NAME).heard().map(|text| format!("\n{text}")).collect();
    let request = run.order.typed().to_owned() + &later;
    let sentences = request.split_inclusive(['.', '\n']).filter(|sentence| wording::concerns_authority(sentence));
    let mut words: String = sentences.map(|sentence| format!("- In the request: {:?}\n", sentence.trim())).collect();
    for (question, answer) in run.state().answered() {
        if question.kind == Kind::Authorisation && answer.by == Answerer::User {
            let asked = wording::without_users_title(&question.text);
            words += &format!("- A model asked {asked:?}, and the user answered: {:?}\n", answer.text);
        }
    }
    words
}
