//! Every setting in words: what it is called, what it means, what it takes, and the variable that overrides it.

use miette::{Result, miette};
use toml::Value;

/// What a setting takes. A number has its unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Takes {
    Text,
    Whole(&'static str),
    Number(&'static str),
    OneOf(&'static [&'static str]),
}

#[derive(Clone, Copy, Debug)]
pub struct Described {
    /// As `section.key`.
    pub name: &'static str,
    pub label: &'static str,
    pub meaning: &'static str,
    pub takes: Takes,
    pub variable: Option<&'static str>,
}

/// Each section with its heading.
pub const SECTIONS: [(&str, &str); 5] = [
    ("orchestrator", "The orchestrator, which plans and writes"),
    ("specialist", "The specialist, which analyses"),
    ("caps", "Caps on one task"),
    ("sandbox", "The sandbox"),
    ("reflex", "Reflexes"),
];

const EFFORTS: Takes = Takes::OneOf(&["none", "low", "medium", "high", "max"]);
const PRICE: Takes = Takes::Number("US dollars per million tokens");
const SHARE: Takes = Takes::Number("from 0 to 1");
const KEEPING: Takes = Takes::OneOf(&["deny", "allow"]);

const EFFORT: &str = "How hard the model reasons. Unless set, the provider decides";
const WINDOW: &str = "Old results are compacted at three quarters of it. Unless set, 128000, or 64000 for Ollama";
const UNPRICED: &str = "For a provider that reports no cost";
const COLLECTION: &str = "Whether OpenRouter may use providers that keep what they are sent. Unless set, deny";

const fn setting(name: &'static str, label: &'static str, takes: Takes, meaning: &'static str) -> Described {
    Described { name, label, meaning, takes, variable: None }
}

pub const DESCRIBED: &[Described] = &[
    setting(
        "orchestrator.base_url",
        "Provider",
        Takes::Text,
        "openrouter, anthropic, openai, gemini, deepseek, ollama, or a server's base URL",
    )
    .or("REPROVE_BASE_URL"),
    setting("orchestrator.model", "Model", Takes::Text, "It must be able to call tools, and may be cheap")
        .or("REPROVE_MODEL"),
    setting("orchestrator.effort", "Effort", EFFORTS, EFFORT).or("REPROVE_EFFORT"),
    setting("orchestrator.context_tokens", "Context window", Takes::Whole("tokens"), WINDOW),
    setting("orchestrator.input_price", "Price of input", PRICE, UNPRICED),
    setting("orchestrator.output_price", "Price of output", PRICE, UNPRICED),
    setting("orchestrator.data_collection", "Data collection", KEEPING, COLLECTION),
    setting("specialist.kind", "Kind", Takes::OneOf(&["builtin", "claude"]), "reprove's own agent, or Claude Code")
        .or("REPROVE_SPECIALIST"),
    setting("specialist.command", "Claude Code program", Takes::Text, "Unless set, claude on the path")
        .or("REPROVE_SPECIALIST_COMMAND"),
    setting("specialist.base_url", "Provider", Takes::Text, "Unless set, the orchestrator's")
        .or("REPROVE_SPECIALIST_BASE_URL"),
    setting("specialist.model", "Model", Takes::Text, "Take a strong one. Unless set, the orchestrator's")
        .or("REPROVE_SPECIALIST_MODEL"),
    setting("specialist.effort", "Effort", EFFORTS, EFFORT).or("REPROVE_SPECIALIST_EFFORT"),
    setting("specialist.context_tokens", "Context window", Takes::Whole("tokens"), WINDOW),
    setting("specialist.input_price", "Price of input", PRICE, UNPRICED),
    setting("specialist.output_price", "Price of output", PRICE, UNPRICED),
    setting("specialist.data_collection", "Data collection", KEEPING, COLLECTION),
    setting("caps.cost", "Cost", Takes::Number("US dollars"), "Over all agents").or("REPROVE_MAX_COST"),
    setting("caps.tokens", "Unpriced tokens", Takes::Whole("tokens"), "Of the replies whose cost is not known")
        .or("REPROVE_MAX_TOKENS"),
    setting("caps.turns", "Turns", Takes::Whole("replies"), "Over all agents").or("REPROVE_MAX_TURNS"),
    setting("caps.minutes", "Running time", Takes::Number("minutes"), "Waiting for you does not count")
        .or("REPROVE_MAX_MINUTES"),
    setting("caps.parallel", "Delegations at once", Takes::Whole("delegations"), "Others wait for their turn"),
    setting("caps.builder_turns", "Builder's turns", Takes::Whole("replies"), "Of the clean room's builder"),
    setting(
        "sandbox.backend",
        "Back end",
        Takes::OneOf(&["bubblewrap", "docker", "container"]),
        "What confines targets and models' commands. container is for when reprove itself runs in one",
    )
    .or("REPROVE_SANDBOX"),
    setting("sandbox.image", "Docker image", Takes::Text, "Unless set, this version's").or("REPROVE_SANDBOX_IMAGE"),
    setting(
        "sandbox.toolchains",
        "Toolchains",
        Takes::Text,
        "Folders outside a project that it may show its compiler, separated as in PATH",
    ),
    setting(
        "reflex.mode",
        "Mode",
        Takes::OneOf(&["off", "shadow", "advise", "enforce"]),
        "Whether the quick checks on an agent's steps do nothing, only record, also advise, or also block",
    )
    .or("REPROVE_REFLEX_MODE"),
    setting("reflex.jev", "Jev's provider", Takes::Text, "typesafe, openrouter or a base URL. Unless set, Jev is off")
        .or("REPROVE_JEV"),
    setting("reflex.jev_model", "Jev's model", Takes::Text, "The small model that the reflexes ask")
        .or("REPROVE_JEV_MODEL"),
    setting("reflex.jev_seconds", "Wait for Jev", Takes::Number("seconds"), "From 0.01 to 8").or("REPROVE_JEV_SECONDS"),
    setting(
        "reflex.route_threshold",
        "Route threshold",
        SHARE,
        "How sure Jev must be that a prompt is about reverse engineering",
    ),
    setting(
        "reflex.gate_threshold",
        "Gate threshold",
        SHARE,
        "How sure it must be that a run goes beyond the request, or cannot be undone",
    ),
    setting("reflex.flag_threshold", "Flag threshold", SHARE, "How sure it must be to flag a result"),
    setting("reflex.stop_threshold", "Stop threshold", SHARE, "How sure it must be that a message claims a match"),
    setting("reflex.relevance_threshold", "Relevance threshold", SHARE, "A result that scores no higher is flagged"),
];

impl Described {
    const fn or(self, variable: &'static str) -> Described {
        Described { variable: Some(variable), ..self }
    }

    pub fn named(name: &str) -> Option<&'static Described> {
        DESCRIBED.iter().find(|setting| setting.name == name)
    }

    pub fn section_and_key(&self) -> (&'static str, &'static str) {
        self.name.split_once('.').unwrap_or_default()
    }

    /// What its variable holds, if that is set.
    pub fn in_variable(&self) -> Option<String> {
        let text = std::env::var(self.variable?).ok()?;
        Some(text.trim().to_owned()).filter(|text| !text.is_empty())
    }

    /// The value that typed `text` stands for. The text is not repeated in an error, since it may be a misplaced key.
    pub(crate) fn read(&self, text: &str, source: &str) -> Result<Value> {
        let whole = text.parse().ok().map(Value::Integer);
        let value = match self.takes {
            Takes::Text => Some(Value::from(text)),
            Takes::Whole(_) => whole,
            Takes::Number(_) => whole.or(text.parse().ok().map(Value::Float)),
            Takes::OneOf(choices) => choices.contains(&text).then(|| Value::from(text)),
        };
        let help = "docs/settings.md lists every setting";
        value.ok_or_else(|| miette!(code = "bad_setting", help = help, "{source} takes {}", self.takes))
    }
}

impl std::fmt::Display for Takes {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Takes::Text => formatter.write_str("text"),
            Takes::Whole(unit) => write!(formatter, "a whole number of {unit}"),
            Takes::Number(unit) => write!(formatter, "a number ({unit})"),
            Takes::OneOf(choices) => write!(formatter, "one of {}", choices.join(", ")),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::{Values, layers};

    #[test]
    fn every_setting_is_described_and_every_choice_loads() {
        let described: BTreeSet<String> = DESCRIBED.iter().map(|setting| setting.name.to_owned()).collect();
        assert_eq!(described, Values::default().flattened().keys().cloned().collect());
        for setting in DESCRIBED {
            let Takes::OneOf(choices) = setting.takes else { continue };
            for choice in choices {
                let table = format!("{} = {choice:?}", setting.name).parse().unwrap();
                assert_eq!(layers::values(table, "it").unwrap().flattened()[setting.name], *choice);
            }
        }
    }
}
