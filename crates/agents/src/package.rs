//! The context package: all that a specialist is told.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
pub struct Package {
    /// The background that the specialist needs. It has seen nothing of this conversation
    pub brief: String,
    /// What to find out, in one or two sentences
    pub objective: String,
    /// The files to copy into its sandbox, relative to the target's folder
    pub files: Vec<String>,
    /// Specific questions that its report must answer
    #[serde(default)]
    pub questions: Vec<String>,
    #[serde(default, deserialize_with = "crate::contract::one_or_many")]
    pub constraints: Vec<String>,
    /// How the prose of the report should be laid out
    pub report_format: Option<String>,
    /// The name of a saved sandbox to start from
    pub sandbox: Option<String>,
}

impl Package {
    /// The questions with their ids. With none listed, the objective is the question.
    pub fn numbered_questions(&self) -> Vec<(String, &str)> {
        let questions = if self.questions.is_empty() { std::slice::from_ref(&self.objective) } else { &self.questions };
        (1..).zip(questions).map(|(number, question)| (format!("Q{number}"), question.as_str())).collect()
    }

    pub fn render(&self) -> String {
        let list = |items: &[String]| items.iter().map(|item| format!("- {item}\n")).collect::<String>();
        let questions: Vec<String> =
            self.numbered_questions().iter().map(|(id, text)| format!("{id}: {text}")).collect();
        let sections = [
            ("Brief", self.brief.clone()),
            ("Objective", self.objective.clone()),
            ("Files", list(&self.files)),
            ("Questions", list(&questions)),
            ("Constraints", list(&self.constraints)),
            ("Report format", self.report_format.clone().unwrap_or_default()),
        ];
        sections.iter().map(|(title, body)| section(title, body)).collect()
    }
}

/// A titled part of a prompt, or nothing if it has no body.
pub fn section(title: &str, body: &str) -> String {
    if body.trim().is_empty() { String::new() } else { format!("# {title}\n\n{}\n\n", body.trim()) }
}
