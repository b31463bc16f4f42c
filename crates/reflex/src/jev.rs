//! The client for Jev, TypeSafe's decision model. An answer that is not exactly what was asked for is an error.

use std::collections::BTreeMap;
use std::time::Duration;

use miette::{Report, Result, miette};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use settings::{Secret, Settings};

/// US dollars for a token of input, where the provider reports no cost. Output is free.
const PRICE: f64 = 0.042e-6;
const MAX_RESPONSE_BYTES: u64 = 4 << 20;

/// Questions point into the state by its keys, in backticks.
pub enum Question {
    Whether(String),
    /// With each option's name and meaning.
    Which(String, Vec<(String, Option<String>)>),
    /// With its levels, from the lowest.
    HowMuch(String, Vec<String>),
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Answer {
    /// The probability of yes, that of the choice, or the level as a share of the highest.
    pub value: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub choice: Option<String>,
    pub confidence: f64,
}

#[derive(Clone, Copy, Default, Deserialize, Serialize)]
pub struct Usage {
    pub cost: f64,
    pub failed: bool,
}

pub struct Jev {
    url: String,
    model: String,
    key: Secret,
    /// For one request, from connecting to its last byte.
    patience: Duration,
}

impl Question {
    pub(crate) fn whether(text: &str) -> Question {
        Question::Whether(text.into())
    }

    fn wire(&self) -> Value {
        match self {
            Question::Whether(text) => json!({"type": "noul", "instructions": text}),
            Question::HowMuch(text, levels) => json!({"type": "score", "instructions": text, "criteria": levels}),
            Question::Which(text, options) => {
                let options: Map<_, _> = options.iter().map(|(name, meaning)| (name.clone(), json!(meaning))).collect();
                json!({"type": "choice", "instructions": text, "criteria": options})
            }
        }
    }

    fn read(&self, answer: &Value) -> Option<Answer> {
        let share = |value: &Value| value.as_f64().filter(|number| (0.0..=1.0).contains(number));
        let answer = Some(answer).filter(|answer| answer["type"] == self.wire()["type"])?;
        Some(match self {
            Question::Whether(_) => {
                let value = share(&answer["noul"])?;
                Answer { value, choice: None, confidence: (2.0 * value - 1.0).abs() }
            }
            Question::Which(_, options) => {
                let (choice, _) = options.iter().find(|(name, _)| answer["choice"] == **name)?;
                let value = share(&answer["probabilities"][choice])?;
                Answer { value, choice: Some(choice.clone()), confidence: share(&answer["confidence"])? }
            }
            Question::HowMuch(_, levels) => {
                let value = share(&json!(answer["score"].as_f64()? / (levels.len() - 1) as f64))?;
                Answer { value, choice: None, confidence: share(&answer["confidence"])? }
            }
        })
    }
}

impl Jev {
    /// Fails unless the user has turned Jev on and has a key for it.
    pub fn of(settings: &Settings) -> Result<Jev> {
        let (provider, key) = settings.jev()?;
        let reflex = &settings.values.reflex;
        let model = reflex.jev_model.clone();
        let patience = Duration::from_secs_f64(reflex.jev_seconds);
        Ok(Jev { url: format!("{}/systemone", provider.base_url), model, key, patience })
    }

    #[must_use]
    pub fn with_patience(self, patience: Duration) -> Jev {
        Jev { patience, ..self }
    }

    /// The caller has redacted and capped `state`. The answers are in the order of the questions.
    pub fn ask(&self, state: Value, questions: &[Question]) -> Result<(Vec<Answer>, Usage)> {
        let failed = |why: &dyn std::fmt::Display| -> Report {
            let help = "check reflex.jev, its key and reflex.jev_model";
            miette!(code = "jev", help = help, "Jev at {} gave no usable answer: {why}", self.url)
        };
        let numbered = || questions.iter().enumerate().map(|(place, question)| (format!("q{place}"), question));
        let asked: BTreeMap<_, _> = numbered().map(|(id, question)| (id, question.wire())).collect();
        let request = settings::web_client(&self.url, self.patience).post(&self.url);
        let request = request.config().timeout_global(Some(self.patience)).build().content_type("application/json");
        let body = json!({"model": self.model, "state": state, "questions": asked}).to_string();
        let sent = request.header("Authorization", format!("Bearer {}", self.key.expose())).send(body);
        let mut response = sent.map_err(|error| failed(&error))?;
        let text = response
            .body_mut()
            .with_config()
            .limit(MAX_RESPONSE_BYTES)
            .read_to_string()
            .map_err(|error| failed(&error))?;
        if response.status() != 200 {
            return Err(failed(&format!("HTTP {}: {:.300}", response.status(), text.trim())));
        }
        let reply: Value = serde_json::from_str(&text).map_err(|error| failed(&error))?;
        let answers = numbered().map(|(id, question)| question.read(&reply["answers"][id])).collect::<Option<_>>();
        let usage = &reply["usage"];
        let cost = usage["cost"].as_f64().or(usage["input_tokens"].as_f64().map(|tokens| tokens * PRICE));
        let answers = answers.ok_or_else(|| failed(&"one is missing, malformed or out of range"))?;
        Ok((answers, Usage { cost: cost.unwrap_or_default().max(0.0), failed: false }))
    }
}
