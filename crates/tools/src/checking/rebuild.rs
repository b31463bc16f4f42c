//! `rebuild`: pseudocode to compilable C, and then `verify`, with no model.

use ledger::VerdictRecord;
use miette::{IntoDiagnostic, Result};
use project::Checked;
use project::rebuild::{Input, Rebuilt};
use project::whole::{self, Whole};
use serde::Serialize;

use super::recheck::gate_of;
use crate::{Audience, Context, Effect, Output, Status, Tool};

pub struct Rebuild;

#[derive(Serialize)]
#[serde(untagged)]
pub enum Outcome {
    Function(Box<Rebuilt>),
    Whole(Box<Whole>),
}

impl Tool for Rebuild {
    type Input = Input;
    type Output = Outcome;
    const NAME: &str = "rebuild";
    const DESCRIPTION: &str = "Turn a function (on the command line, also a whole file) into C, with no model, and verify that C against the original.\n\
        With a signature the C also holds the callees and constant tables that it needs. Without one it only names them.";
    const EFFECT: Effect = Effect::Execute;
    const AUDIENCES: &[Audience] = Audience::ANALYSTS;
    const USER_ONLY: &[&str] = &["out", "save", "workload"];

    fn call(&self, context: &Context, input: Input) -> Result<Outcome> {
        let Some(asked) = input.whole()? else {
            return Ok(Outcome::Function(project::rebuild::call(context, input)?.into()));
        };
        whole::write(context, &asked)?;
        // Its verdicts belong in the new project's own records.
        let mut inside = Context::for_user(&asked.out.canonicalize().into_diagnostic()?)?;
        inside.on_progress = context.on_progress.clone();
        inside.cancel = context.cancel.clone();
        let whole = Whole::check(&inside, asked.out, &gate_of(&inside))?;
        Ok(Outcome::Whole(whole.into()))
    }
}

impl Output for Outcome {
    fn render(&self) -> String {
        match self {
            Self::Function(rebuilt) => rebuilt.render(),
            Self::Whole(whole) => whole.to_string(),
        }
    }

    fn status(&self) -> Status {
        match self {
            Self::Function(rebuilt) => rebuilt.status(),
            Self::Whole(whole) => whole.rechecked.status(),
        }
    }

    fn limitations(&self) -> Vec<String> {
        if let Self::Function(rebuilt) = self { rebuilt.limitations() } else { Vec::new() }
    }

    fn verdict(&self) -> Option<VerdictRecord> {
        if let Self::Function(rebuilt) = self { rebuilt.verdict() } else { None }
    }
}

impl Output for Rebuilt {
    fn render(&self) -> String {
        match (&self.checked, &self.out) {
            (Some(checked), Some(_)) => checked.render(),
            (Some(checked), None) => format!("{}\n{}", self.source, checked.render()),
            (None, Some(out)) => format!("wrote {}", out.display()),
            (None, None) => self.source.clone(),
        }
    }

    fn limitations(&self) -> Vec<String> {
        let unchecked = || vec!["The C was neither compiled nor run.".into()];
        [self.limitations.clone(), self.checked.as_ref().map_or_else(unchecked, Checked::limitations)].concat()
    }

    fn verdict(&self) -> Option<VerdictRecord> {
        self.checked.as_ref()?.verdict()
    }
}
