//! The orchestrator: it plans, delegates the analysis, writes the rebuild and answers the user.

use std::sync::Arc;

use miette::{Result, miette};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tools::{Audience, Context};

use crate::agent::Agent;
use crate::event::Event;
use crate::halt::Halt;
use crate::package::{Package, section};
use crate::question::Kind;
use crate::reckoning::Reckoning;
use crate::run::Run;
use crate::seat::{Seat, agent_tool};
use crate::workspace::{Snapshot, relative};
use crate::{asking, hands, refusal, second_look, specialist, vectors, wording};

pub const NAME: &str = "orchestrator";
const MAX_REMINDERS: usize = 2;
const MAX_LISTED_FILES: usize = 200;

/// Works until there is an answer for the user.
pub fn work(run: &Arc<Run>) -> Result<String> {
    let seat = Seat::take(run, NAME, Audience::Orchestrator, run.subject.files.clone(), Vec::new(), || {
        let copy = |folder| Snapshot::import(&run.context.ledger, folder, |_, _| None);
        Ok(run.order.into.as_deref().map(copy).transpose()?.unwrap_or_default())
    })?;
    let mut catalog = run.catalog.clone();
    catalog.add_for_models(Delegate(seat.clone()));
    catalog.add_for_models(vectors::ReplayVectors(seat.clone()));
    catalog.add_for_models(hands::Shell(seat.clone()));
    hands::add_file_tools(&mut catalog, &seat);
    catalog.add_for_models(SaveSandbox(seat.clone()));
    catalog.add_for_models(crate::plan::Plan(seat.clone()));
    catalog.add_for_models(NoteLesson(seat.clone()));
    catalog.add_for_models(asking::Ask(seat.clone()));
    catalog.add_for_models(asking::RequestNetwork(seat.clone()));
    let agent = Agent { seat: seat.clone(), catalog, endpoint: Some(run.orchestrator.clone()) };
    agent.brief(include_str!("prompts/orchestrator.md"), || {
        let settings::Caps { cost, turns, minutes, .. } = run.caps();
        let caps =
            format!("The task stops at {turns} replies (yours and the specialists'), ${cost} or {minutes} minutes.");
        Ok(section("The work, as reprove planned it", run.order.planned())
            + &section("The user's request", run.order.typed())
            + &section("The project's goal", run.context.settings.project.goal.as_deref().unwrap_or_default())
            + &section("The target's files", &run.subject.listing())
            + &section("A first look", &seat.context_for_call().route(&run.order.request))
            + &section("Your workspace", &describe_workspace(&seat)?)
            + &section("Files that the user has and you do not. No patch can change them", &describe_left_out(&seat))
            + &section("Caps", &caps)
            + &run.memory.render(&run.state()))
    })?;
    loop {
        let answer = agent.converse(&|| run.hear(NAME).map(drop))?.unwrap_or_default();
        if run.hear(NAME)? {
            continue;
        }
        second_look::retry_known_inputs(&seat, &seat.context)?;
        let doubts = Reckoning::of(run, NAME, Some(&answer))?.reminders;
        let reminder = format!("{}\n- {}", include_str!("prompts/reminder.md"), doubts.join("\n- "));
        // A model that has heard these very doubts and still answers has nothing more to offer.
        let settled = seat.conversation(|said| said.corrections() >= MAX_REMINDERS || said.was_told(&reminder));
        if doubts.is_empty() || settled {
            return Ok(answer);
        }
        seat.tell(reminder, true)?;
    }
}

fn describe_left_out(seat: &Seat) -> String {
    seat.conversation(|said| said.left_out.iter().take(MAX_LISTED_FILES).map(|file| format!("- {file}\n")).collect())
}

pub fn describe_workspace(seat: &Seat) -> Result<String> {
    let snapshot = seat.snapshot()?;
    let files: String = snapshot.0.keys().take(MAX_LISTED_FILES).map(|path| format!("- {path}\n")).collect();
    Ok(match snapshot.0.len() {
        0 => "/work is empty. The text files that you leave there are offered to the user as a patch.".into(),
        count => format!(
            "/work is a copy of the user's folder. What you change there is offered as a patch. Files \
             ({count}):\n{files}"
        ),
    })
}

agent_tool!(
    Delegate,
    "delegate",
    Execute,
    delegate(Package),
    "Hand one analysis to a specialist, who sees this package and nothing else. Returns its report, with a contract \
     that reprove has checked against the target. Several delegate calls in one reply run side by side."
);

fn delegate(seat: &Seat, _: &Context, package: Package) -> Result<String> {
    let run = &seat.run;
    let key = seat.key(&package);
    if let Some(claim) = wording::claim_of_authority(&package.render()) {
        let help = "leave that out: reprove itself quotes to the specialist whatever the user has said on it";
        return Err(miette!(
            code = "bad_package",
            help = help,
            "only the user can vouch for authorisation, and the package says {claim:?}"
        ));
    }
    if package.objective.trim().is_empty() {
        return Err(miette!(code = "bad_package", "the package has no objective"));
    }
    package.sandbox.as_deref().map(|name| specialist::saved_sandbox(run, name)).transpose()?;
    for path in run.subject.select(&package.files)?.values().filter(|path| !run.subject.covers(path)) {
        let sha256 = run.context.file_hash(path).unwrap_or_default();
        let text = format!(
            "May the specialist also study {} (SHA-256 {sha256})? Its model would see the content.",
            path.display()
        );
        if !run.ask_user(format!("target/{}/{sha256}", path.display()), NAME, Kind::Target, text)?.is_yes() {
            return Err(miette!(
                code = "denied",
                help = "work without it",
                "the user did not approve {:?}",
                path.file_name().unwrap_or_default()
            ));
        }
    }
    // No code can tell a new step from a skipped one in other words, so the user does.
    let after_skip = {
        let state = run.state();
        refusal::skipped(&state).next().is_some() && !state.delegations.iter().any(|delegation| delegation.key == key)
    };
    if after_skip {
        let text = format!(
            "You had a refused step skipped. Allow this further delegation?\n\n{}",
            package.render().trim_end()
        );
        if !run.ask_user(format!("{key}/after-skip"), NAME, Kind::Delegation, text)?.is_yes() {
            return Err(miette!(code = "denied", help = "finish without it", "the user did not allow this delegation"));
        }
    }
    let name = specialist::enlist(run, key, None, package)?;
    let report = specialist::report(run, &name).map_err(Halt::fatal)?.render(&name);
    let state = run.state();
    let told = state.answered().filter(|(asked, answer)| {
        asked.agent == name && asked.kind == Kind::Technical && answer.by == crate::Answerer::User
    });
    let told: String = told.map(|(asked, answer)| format!("- {}\n  The user: {}\n", asked.text, answer.text)).collect();
    Ok(if told.is_empty() {
        report
    } else {
        format!("{report}\n{}", section("What the user told the specialist", &told))
    })
}

#[derive(Deserialize, Serialize, JsonSchema)]
pub struct SaveInput {
    name: String,
    /// What it holds, for later tasks
    description: String,
    /// The folder in /work that becomes the sandbox's /work
    folder: String,
}

agent_tool!(
    SaveSandbox,
    "save_sandbox",
    Write,
    save_sandbox(SaveInput),
    "Save a folder that you prepared (tools, scripts, sample inputs) as a named sandbox. A package of this or any \
     later task of the project can start its specialist from it. Remove the folder afterwards to keep it out of \
     the patch."
);

fn save_sandbox(seat: &Seat, context: &Context, SaveInput { name, description, folder }: SaveInput) -> Result<String> {
    let prefix =
        Some(relative(&folder)).filter(|folder| !folder.is_empty()).map(|folder| folder + "/").unwrap_or_default();
    let items = seat.snapshot()?.0.into_iter();
    let saved =
        Snapshot(items.filter_map(|(path, item)| Some((path.strip_prefix(&prefix)?.to_owned(), item))).collect());
    if saved.0.is_empty() {
        return Err(miette!(code = "bad_input", "there are no files in {folder}"));
    }
    let said = format!("saved {} files as the sandbox {name:?}", saved.0.len());
    seat.run.record(Event::SandboxSaved { name, description, snapshot: saved.store(&context.ledger)? })?;
    Ok(said)
}

#[derive(Deserialize, Serialize, JsonSchema)]
pub struct Lesson {
    lesson: String,
}

agent_tool!(
    NoteLesson,
    "note_lesson",
    Write,
    note_lesson(Lesson),
    "Note, in a sentence or two, something that would save a later task of this project a wrong turn."
);

fn note_lesson(seat: &Seat, _: &Context, Lesson { lesson }: Lesson) -> Result<String> {
    if !seat.run.state().lessons.contains(&lesson) {
        seat.run.record(Event::LessonNoted { lesson })?;
    }
    Ok("noted".into())
}
