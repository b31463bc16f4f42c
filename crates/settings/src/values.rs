//! The settings themselves, with their defaults.

use serde::{Deserialize, Serialize};

/// Every setting, in the shape of `config.toml`.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Values {
    #[serde(skip_serializing)]
    pub format: Option<u32>,
    pub orchestrator: Model,
    pub specialist: Model,
    pub caps: Caps,
    pub sandbox: SandboxSettings,
    pub reflex: Reflex,
}

/// The model behind one role.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Model {
    /// Only the specialist has a choice.
    pub kind: SpecialistKind,
    /// The Claude Code program, when it is not `claude` on `PATH`.
    pub command: Option<String>,
    pub base_url: Option<String>,
    pub model: Option<String>,
    pub effort: Option<Effort>,
    /// The size of the model's context window.
    pub context_tokens: Option<u64>,
    /// US dollars per million tokens, for providers that report no cost.
    pub input_price: Option<f64>,
    pub output_price: Option<f64>,
    pub data_collection: Option<DataCollection>,
}

/// Whether OpenRouter may use a provider that keeps what it is sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum DataCollection {
    Deny,
    Allow,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SpecialistKind {
    #[default]
    Builtin,
    Claude,
}

/// How hard a model reasons.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Effort {
    None,
    Low,
    Medium,
    High,
    Max,
}

/// What one task may use.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Caps {
    /// US dollars, over all agents.
    pub cost: f64,
    /// Tokens in and out, over all the replies whose cost is not known.
    pub tokens: u64,
    /// Model replies, over all agents.
    pub turns: u32,
    /// Running time; waiting for the user is free.
    pub minutes: f64,
    /// Delegations at once.
    pub parallel: u32,
    /// Replies of the clean room's builder.
    pub builder_turns: u32,
}

impl Default for Caps {
    fn default() -> Caps {
        Caps { cost: 5.0, tokens: 2_000_000, turns: 200, minutes: 60.0, parallel: 3, builder_turns: 25 }
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxSettings {
    pub backend: Backend,
    /// The image that the Docker back end runs.
    pub image: Option<String>,
    /// The folders outside a project, separated by colons, that its `reprove.toml` may show a compiler.
    pub toolchains: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Backend {
    #[cfg_attr(target_os = "linux", default)]
    Bubblewrap,
    #[cfg_attr(not(target_os = "linux"), default)]
    Docker,
    /// reprove runs in a container, and that is the boundary.
    Container,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Reflex {
    pub mode: Mode,
    /// `typesafe`, `openrouter` or a base URL. Without one, Jev is off.
    pub jev: Option<String>,
    pub jev_model: String,
    pub jev_seconds: f64,
    /// How sure Jev must be for each reflex to act.
    pub route_threshold: f64,
    pub gate_threshold: f64,
    pub flag_threshold: f64,
    pub stop_threshold: f64,
    /// A result whose relevance is no higher is flagged.
    pub relevance_threshold: f64,
}

impl Default for Reflex {
    fn default() -> Reflex {
        Reflex {
            mode: Mode::default(),
            jev: None,
            jev_model: "jev-latest".into(),
            jev_seconds: 3.0,
            route_threshold: 0.7,
            gate_threshold: 0.8,
            flag_threshold: 0.8,
            stop_threshold: 0.9,
            relevance_threshold: 0.15,
        }
    }
}

/// How much the reflexes do about what they find.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Off,
    Shadow,
    #[default]
    Advise,
    Enforce,
}

impl std::fmt::Display for Mode {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}
