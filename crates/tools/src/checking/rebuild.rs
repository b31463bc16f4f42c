//! `rebuild`: pseudocode to compilable C, and then `verify`, with no model.

use ledger::VerdictRecord;
use miette::Result;
use project::Checked;
use project::rebuild::{Input, Rebuilt};

use crate::{Audience, Context, Effect, Output, Tool};

pub struct Rebuild;

impl Tool for Rebuild {
    type Input = Input;
    type Output = Rebuilt;
    const NAME: &str = "rebuild";
    const DESCRIPTION: &str = "Turn a function into C, with no model, and verify that C against the original.\n\
        With a signature the C also holds the callees and constant tables that it needs. Without one it only names them.";
    const EFFECT: Effect = Effect::Execute;
    const AUDIENCES: &[Audience] = Audience::ANALYSTS;
    const USER_ONLY: &[&str] = &["out", "save"];

    fn call(&self, context: &Context, input: Input) -> Result<Rebuilt> {
        project::rebuild::call(context, input)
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
