//! Why a task stops before it is finished. Any other error of a tool goes back to the model that called it.

use std::fmt;

use miette::{Diagnostic, Report};
use tools::Failure;

#[derive(Clone, Debug)]
pub enum Halt {
    /// A question needs the user, and no terminal is attached.
    Waiting,
    /// A cap was reached. Holds what was reached, and the flag that raises it.
    Cap(String, &'static str),
    /// The user chose to stop after a refusal.
    Stopped,
    /// Nothing that a model could mend.
    Failed(Failure),
}

impl Halt {
    /// Makes any error one that stops the task.
    pub fn fatal(report: Report) -> Report {
        if report.is::<Halt>() { report } else { Halt::Failed(Failure::from(&report)).into() }
    }
}

impl fmt::Display for Halt {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Halt::Waiting => formatter.write_str("the task is waiting for the user"),
            Halt::Cap(reached, _) => write!(formatter, "the task reached its cap of {reached}"),
            Halt::Stopped => formatter.write_str("you stopped the task after a refusal"),
            Halt::Failed(failure) => formatter.write_str(&failure.message),
        }
    }
}

impl std::error::Error for Halt {}

impl Diagnostic for Halt {}
