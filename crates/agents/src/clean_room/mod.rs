//! The clean room. Room A studies the target and writes a specification. Room B rebuilds from that,
//! and from the original's inputs and outputs. All that passes between them is screened and recorded.

mod builder;
mod filter;
mod folder;
mod interface;
mod state;
mod window;

use std::sync::Arc;

use miette::{Result, miette};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tools::Context;

use crate::contract::{Checked, Report};
use crate::package::Package;
use crate::question::Kind;
use crate::run::Run;
use crate::seat::{Seat, agent_tool};
use crate::specialist;
use filter::Filter;
use interface::Interface;

pub const BUILDER: &str = "room-b";
const ANALYST: &str = "room-a";
pub const SPECIFICATION: &str = "SPEC.md";
const MAX_SPECIFICATION_BYTES: usize = 200_000;

pub fn work(run: &Arc<Run>) -> Result<String> {
    let goal = run.context.settings.project.goal.iter().map(|goal| format!("\n\nThe project's goal: {goal}"));
    let package = Package {
        brief: format!("The user's request: {}{}", run.order.request, goal.collect::<String>()),
        objective: format!(
            "Write {SPECIFICATION}, from which someone who never sees the target can rebuild what the user asks for."
        ),
        files: if run.order.target_sha256.is_some() { vec![run.order.target.clone()] } else { vec![".".into()] },
        questions: vec!["What does it do, for every input?".into()],
        constraints: run
            .order
            .allow_names
            .iter()
            .map(|name| format!("The user allows {name:?} in {SPECIFICATION}."))
            .collect(),
        ..Package::default()
    };
    let report = specialist::report(run, &specialist::enlist(run, ANALYST.into(), Some(ANALYST), package)?)?;
    match (&report.specification, report.checked) {
        (Some(specification), Checked::Yes) => {
            let allowed = allowed(run);
            let filter = Filter::new(&run.context, report.files.keys(), &allowed)?;
            builder::build(run, specification, Interface::of(&report, &allowed)?, filter)
        }
        _ => Ok(format!(
            "Room A produced no specification that may cross, so room B did not start.\n{}",
            report.list_problems()
        )),
    }
}

/// The names and strings from the original that the user lets cross.
fn allowed(run: &Run) -> Vec<String> {
    let state = run.state();
    let granted = state.answered().filter(|(question, answer)| question.kind == Kind::Names && answer.is_yes());
    // The names are read back from the very lines that the user saw.
    let lines = granted.flat_map(|(question, _)| question.text.lines().skip(1));
    lines.filter_map(|line| serde_json::from_str(line).ok()).chain(run.order.allow_names.clone()).collect()
}

/// The specification in room A's workspace, and what keeps it from crossing.
fn read_specification(seat: &Seat, filter: &Filter) -> (Option<String>, Vec<String>) {
    let bytes = seat.workspace.sandbox().get(SPECIFICATION, MAX_SPECIFICATION_BYTES);
    let Some(text) = bytes.ok().and_then(|bytes| String::from_utf8(bytes).ok()) else {
        return (
            None,
            vec![format!("write /work/{SPECIFICATION}, as UTF-8 text of at most {MAX_SPECIFICATION_BYTES} bytes")],
        );
    };
    let problems = [filter.leaks(&text), filter::code(&text), filter::shape(&text)].concat();
    (Some(text), problems.iter().map(|problem| format!("{SPECIFICATION}: {problem}")).collect())
}

/// Adds the specification to `report`, with whatever keeps it or the contract's interface from crossing.
pub fn screen(seat: &Seat, report: &mut Report) -> Result<()> {
    let allowed = allowed(&seat.run);
    let filter = Filter::new(&seat.context, report.files.keys(), &allowed)?;
    let (specification, problems) = read_specification(seat, &filter);
    report.problems.extend(problems);
    match Interface::of(report, &allowed) {
        Ok(interface) => {
            let leaks = filter.leaks(&interface.names());
            report
                .problems
                .extend(leaks.into_iter().map(|leak| format!("the signatures and command lines cross too: {leak}")));
        }
        Err(error) if report.contract.is_some() => report.problems.push(error.to_string()),
        Err(_) => {}
    }
    report.specification = specification;
    Ok(())
}

#[derive(Deserialize, Serialize, JsonSchema)]
pub struct Nothing {}

agent_tool!(
    CheckSpec,
    "check_spec",
    Read,
    check_spec(Nothing),
    "Run the filter on SPEC.md as it is now, before you report."
);

fn check_spec(seat: &Seat, context: &Context, _: Nothing) -> Result<String> {
    let (_, problems) =
        read_specification(seat, &Filter::new(context, seat.run.subject.files.keys(), &allowed(&seat.run))?);
    Ok(if problems.is_empty() { format!("{SPECIFICATION} passes the filter") } else { problems.join("\n") })
}

#[derive(Deserialize, Serialize, JsonSchema)]
pub struct NamesInput {
    /// The exact names or strings
    names: Vec<String>,
    /// Why the rebuild cannot interoperate without them
    reason: String,
}

agent_tool!(
    RequestNames,
    "request_names",
    Write,
    request_names(NamesInput),
    "Ask the user to let names or strings from the original appear in SPEC.md, because the rebuild needs them \
     to interoperate."
);

fn request_names(seat: &Seat, _: &Context, input: NamesInput) -> Result<String> {
    let reason = input.reason.split_whitespace().collect::<Vec<_>>().join(" ");
    let names: String = input.names.iter().map(|name| format!("\n{}", serde_json::json!(name))).collect();
    let text =
        format!("May these names and strings from the original cross to room B? The reason given: {reason}{names}");
    match seat.run.ask_user(seat.key(&input), &seat.name, Kind::Names, text)?.is_yes() {
        true => Ok("The user allows them.".into()),
        false => Err(miette!(code = "denied", help = "describe them in your own words", "the user did not allow them")),
    }
}
