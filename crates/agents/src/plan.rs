//! The orchestrator's plan, which the user watches.

use miette::{Result, miette};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tools::Context;

use crate::event::Event;
use crate::seat::{Seat, agent_tool};

const MOST_STEPS: usize = 30;

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct PlanStep {
    pub text: String,
    #[serde(default)]
    pub done: bool,
}

#[derive(Deserialize, Serialize, JsonSchema)]
pub struct Steps {
    steps: Vec<PlanStep>,
}

agent_tool!(
    Plan,
    "plan",
    Write,
    plan(Steps),
    "Show the user your plan, as a few short steps. Call it beside your first delegation, and again with the whole \
     list when a step is done. It needs no reply of its own."
);

fn plan(seat: &Seat, _: &Context, Steps { steps }: Steps) -> Result<String> {
    if steps.len() > MOST_STEPS {
        return Err(miette!(code = "bad_input", "a plan may have {MOST_STEPS} steps"));
    }
    seat.run.record(Event::Planned { steps }).map(|()| "shown".into())
}
