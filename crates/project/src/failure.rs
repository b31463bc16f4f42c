//! The one shape of an error, for people, scripts and models.

use std::fmt;

use miette::Report;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Failure {
    pub code: String,
    pub message: String,
    pub hint: Option<String>,
}

impl From<&Report> for Failure {
    fn from(report: &Report) -> Failure {
        let causes: Vec<String> = report.chain().map(ToString::to_string).collect();
        Failure {
            code: report.code().map_or_else(|| "failed".to_owned(), |code| code.to_string()),
            message: settings::redact(&causes.join(": ")).into_owned(),
            hint: report.help().map(|help| settings::redact(&help.to_string()).into_owned()),
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "error: {}", self.message.trim_end())?;
        self.hint.iter().try_for_each(|hint| write!(formatter, "\nhint: {hint}"))
    }
}
