//! `verify`: runs a check.

use ledger::VerdictRecord;
use miette::Result;
use project::Checked;
use project::verify::Input;

use crate::{Audience, Context, Effect, Output, Tool};

pub struct Verify;

impl Tool for Verify {
    type Input = Input;
    type Output = Checked;
    const NAME: &str = "verify";
    const DESCRIPTION: &str = "Run a rebuild against the original and search for an input that separates them.\n\
        For native code in C, give no signature: it is checked in the original's place from made-up states, and `proved` if it can be.\n\
        The verdict is `differs`, with a shrunk counterexample; `verified`, when there is no difference, every condition \
        went both ways and planted faults were noticed; or `weak`, when there is no difference but a named blind spot.";
    const EFFECT: Effect = Effect::Execute;
    const AUDIENCES: &[Audience] = Audience::CHECKERS;
    const USER_ONLY: &[&str] = &["save"];

    fn call(&self, context: &Context, input: Input) -> Result<Checked> {
        project::verify::call(context, input)
    }
}

impl Output for Checked {
    fn render(&self) -> String {
        self.to_string()
    }

    fn limitations(&self) -> Vec<String> {
        self.report.limitations.clone()
    }

    fn verdict(&self) -> Option<VerdictRecord> {
        Some(self.record())
    }
}
