//! `match`: the byte oracle, for one function or for every address comment of a tree.

use ledger::VerdictRecord;
use miette::Result;
use project::recheck::Rechecked;
use project::{ByteCheck, Matched};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::recheck::gate_of;
use crate::{Audience, Context, Effect, Output, Status, Tool};

pub struct Match;

#[derive(clap::Args, Deserialize, Serialize, JsonSchema)]
pub struct Input {
    #[command(flatten)]
    #[serde(flatten)]
    check: ByteCheck,
    /// Keep the check in the project, as checks/NAME.toml
    #[arg(long, value_name = "NAME", requires = "function")]
    save: Option<String>,
    /// Run again whenever a file that it read is saved
    #[arg(long)]
    #[serde(default)]
    watch: bool,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Outcome {
    One(Box<Matched>),
    Tree(Rechecked),
}

impl Tool for Match {
    type Input = Input;
    type Output = Outcome;
    const NAME: &str = "match";
    const DESCRIPTION: &str = "Compile a rebuild and compare its bytes with a function of the original, following every reference.\n\
        The verdict is `exact`; `differs`, with both listings and the first difference explained; or `unchecked`, with the \
        references that nothing settles. A declared sub_401000 or data_404000 means that address.";
    const EFFECT: Effect = Effect::Execute;
    const AUDIENCES: &[Audience] = Audience::CHECKERS;
    const USER_ONLY: &[&str] = &["save", "watch", "symbols"];

    fn call(&self, context: &Context, Input { check, save, .. }: Input) -> Result<Outcome> {
        if check.function.is_none() {
            return check.run_tree(context, &gate_of(context)).map(Outcome::Tree);
        }
        Ok(Outcome::One(Box::new(check.run(context, save.as_deref())?)))
    }
}

impl Output for Matched {
    fn render(&self) -> String {
        self.to_string()
    }

    fn limitations(&self) -> Vec<String> {
        self.notes()
    }

    fn verdict(&self) -> Option<VerdictRecord> {
        Some(self.record())
    }
}

impl Output for Outcome {
    fn render(&self) -> String {
        match self {
            Self::One(matched) => matched.render(),
            Self::Tree(rechecked) => rechecked.render(),
        }
    }

    fn limitations(&self) -> Vec<String> {
        if let Self::One(matched) = self { matched.limitations() } else { Vec::new() }
    }

    fn verdict(&self) -> Option<VerdictRecord> {
        if let Self::One(matched) = self { matched.verdict() } else { None }
    }

    fn status(&self) -> Status {
        match self {
            Self::One(matched) => matched.status(),
            Self::Tree(rechecked) => rechecked.status(),
        }
    }
}
