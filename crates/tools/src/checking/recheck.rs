//! `recheck`: runs the saved checks whose verdicts are stale.

use ledger::EvidenceId;
use miette::Result;
use project::recheck::{Due, Input, Rechecked};
use project::{Checked, Matched, Report, State};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::bytes::Match;
use super::verify::Verify;
use crate::{Audience, Context, Effect, Output, Status, Tool, gate};

pub struct Recheck;

impl Tool for Recheck {
    type Input = Input;
    type Output = Rechecked;
    const NAME: &str = "recheck";
    const DESCRIPTION: &str = "Rerun the saved checks that are stale, and exit by the worst result among all of them.";
    const EFFECT: Effect = Effect::Execute;
    const AUDIENCES: &[Audience] = &[Audience::User, Audience::Client];
    const USER_ONLY: &[&str] = &["junit"];

    fn call(&self, context: &Context, input: Input) -> Result<Rechecked> {
        project::recheck::call(context, input, &gate_of(context))
    }
}

impl Output for Rechecked {
    fn render(&self) -> String {
        self.to_string()
    }

    fn status(&self) -> Status {
        match self.worst() {
            None | Some(State::Exact | State::Verified) => Status::Done,
            Some(State::Weak | State::Unchecked | State::Stale) => Status::Inconclusive,
            Some(State::Failed) => Status::Failed,
            Some(State::Differs) => Status::Differs,
        }
    }
}

/// Passes each check that is due through the gate, as a call of `verify` or of `match`.
pub(super) fn gate_of(context: &Context) -> impl Fn(project::Context, Due) -> Result<(EvidenceId, Report)> {
    move |seen, Due { check, found, earlier }| {
        let context = context.seeing(seen);
        let answer = match found {
            Some((Report::Bytes(matched), original)) => {
                gate::pass_again(&Found { report: *matched, original }, &context, Named { check }, earlier.as_ref())
            }
            Some((Report::Behaviour(checked), original)) => {
                gate::pass_again(&Found { report: *checked, original }, &context, Named { check }, earlier.as_ref())
            }
            None => gate::pass_again(&Rerun, &context, Named { check }, earlier.as_ref()),
        }?;
        Ok((answer.evidence.clone(), answer.report()?))
    }
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Named {
    check: String,
}

struct Rerun;

impl Tool for Rerun {
    type Input = Named;
    type Output = Checked;
    const NAME: &str = Verify::NAME;
    const DESCRIPTION: &str = Verify::DESCRIPTION;
    const EFFECT: Effect = Verify::EFFECT;
    const AUDIENCES: &[Audience] = &[];

    fn call(&self, context: &Context, Named { check }: Named) -> Result<Checked> {
        project::verify::saved(context, &check)
    }
}

/// A check that has been run already, with its original as that was named.
struct Found<Report> {
    report: Report,
    original: String,
}

impl Tool for Found<Matched> {
    type Input = Named;
    type Output = Matched;
    const NAME: &str = Match::NAME;
    const DESCRIPTION: &str = Match::DESCRIPTION;
    const EFFECT: Effect = Match::EFFECT;
    const AUDIENCES: &[Audience] = &[];

    fn call(&self, context: &Context, Named { check }: Named) -> Result<Matched> {
        context.target(&self.original)?;
        let mut matched = self.report.clone();
        matched.check = Some(check);
        Ok(matched)
    }
}

impl Tool for Found<Checked> {
    type Input = Named;
    type Output = Checked;
    const NAME: &str = Verify::NAME;
    const DESCRIPTION: &str = Verify::DESCRIPTION;
    const EFFECT: Effect = Verify::EFFECT;
    const AUDIENCES: &[Audience] = &[];

    fn call(&self, context: &Context, Named { check }: Named) -> Result<Checked> {
        context.target(&self.original)?;
        let mut checked = self.report.clone();
        checked.check = Some(check);
        Ok(checked)
    }
}
