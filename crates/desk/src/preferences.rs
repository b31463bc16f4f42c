//! The first run, and the settings after it.

use std::process::Stdio;

use miette::{IntoDiagnostic, Result, miette};
use serde::Deserialize;
use settings::{DESCRIBED, Described, Provider, Secret, Values};

use crate::hints::reworded;
use crate::{Desk, locked};

/// In the data folder. It holds the origin, and nothing else, of a provider whose key no keychain could keep.
const UNKEPT: &str = "unkept-key-origin";

/// Each name that [`Desk::choose_provider`] takes, with a line about it. It takes any base URL too.
pub const PROVIDERS: [(&str, &str); 6] = [
    ("openrouter", "Models of many makers, with one key"),
    ("anthropic", "Claude"),
    ("openai", "OpenAI's own models"),
    ("gemini", "Google's own models"),
    ("deepseek", "DeepSeek's own models"),
    ("ollama", "Models on this machine, with no key"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyKept {
    NoneGiven,
    InKeychain,
    /// There is no keychain, and a key is never written to a file.
    UntilClosed,
}

#[derive(Clone, Debug)]
pub struct Setting {
    pub described: &'static Described,
    /// As the user's `config.toml` has it, or its default. It is what a field offers for saving.
    pub value: Option<String>,
    /// What is in force in its place, and why.
    pub overridden: Option<String>,
}

/// One of `reprove doctor`'s checks.
#[derive(Clone, Debug, Deserialize)]
pub struct Check {
    pub name: String,
    /// `ok`, `absent` or `failed`.
    pub state: String,
    pub detail: String,
    pub fix: Option<String>,
}

impl Desk {
    /// Whether tasks can run. Exploring a target needs no model.
    pub fn has_model(&self) -> bool {
        let chosen = &self.context().settings.values.orchestrator;
        chosen.base_url.is_some() && chosen.model.is_some()
    }

    /// Whether the user has neither chosen a model nor skipped that.
    pub fn is_first_run(&self) -> bool {
        !self.has_model() && !self.context().settings.folders.config_file().exists()
    }

    pub fn skip_first_run(&self) -> Result<()> {
        settings::edit_toml::<settings::Values>(&self.context().settings.folders.config_file(), |_| Ok(()))
    }

    /// With an empty `key`, any stored one stays.
    pub fn choose_provider(&self, name: &str, key: &str) -> Result<KeyKept> {
        let provider = Provider::parse(name.trim())?;
        let key = Some(key).filter(|key| !key.trim().is_empty()).map(Secret::typed).transpose()?;
        if let Some(key) = &key {
            locked(&self.launch).key = Some((provider.origin.clone(), key.clone()));
        }
        self.set("orchestrator.base_url", name)?;
        let kept = match key {
            None => KeyKept::NoneGiven,
            Some(key) if provider.store_key(&key).is_ok() => KeyKept::InKeychain,
            Some(_) => KeyKept::UntilClosed,
        };
        let is_unkept = kept != KeyKept::InKeychain && self.entered_key(&provider).is_some();
        let note = self.context().settings.folders.data.join(UNKEPT);
        host::write_file(&note, if is_unkept { provider.origin.as_str() } else { "" })
            .map_err(|error| miette!(code = "unwritable_file", "cannot write {}: {error}", note.display()))?;
        Ok(kept)
    }

    fn entered_key(&self, provider: &Provider) -> Option<Secret> {
        locked(&self.launch).key.clone().filter(|(origin, _)| *origin == provider.origin).map(|(_, key)| key)
    }

    /// Says so if a task would fail for want of a key. This may ask the keychain.
    pub fn missing_key(&self) -> Option<String> {
        let settings = self.context().settings.clone();
        let settings::Endpoint { provider, key, .. } = settings.orchestrator().ok()?;
        if key.is_some() || self.entered_key(&provider).is_some() {
            return None;
        }
        let name = provider.name();
        if std::fs::read_to_string(settings.folders.data.join(UNKEPT)).is_ok_and(|origin| origin == provider.origin) {
            return Some(format!("The key for {name} is gone: with no keychain, it lasted only until reprove closed."));
        }
        provider.needs_key().then(|| format!("There is no key for {name}."))
    }

    /// The models that the chosen provider lists. Set `orchestrator.model` and `specialist.model` to pick.
    pub fn models(&self) -> Result<Vec<String>> {
        let mut settings = self.fresh_context()?.settings.with_own_models();
        settings.values.orchestrator.model.get_or_insert_default();
        let mut endpoint = settings.orchestrator()?;
        endpoint.key = self.entered_key(&endpoint.provider).or(endpoint.key);
        agents::models(&endpoint)
    }

    /// In the order of [`settings::SECTIONS`].
    pub fn settings(&self) -> Vec<Setting> {
        let settings = self.context().settings.clone();
        let written: Values = settings::read_toml(&settings.folders.config_file()).unwrap_or_default();
        let [written, own, in_force] = [&written, settings.own(), &settings.values].map(Values::flattened);
        let setting = |described: &'static Described| {
            let name = described.name;
            let by_variable = described.variable.zip(described.in_variable());
            let overridden = match (by_variable, text_of(&in_force[name])) {
                (Some((variable, _)), Some(value)) => Some(format!("the variable {variable} sets it to {value}")),
                (None, Some(value)) if in_force[name] != own[name] => {
                    Some(format!("reprove.toml chooses {value} here"))
                }
                _ => None,
            };
            Setting { described, value: text_of(&written[name]), overridden }
        };
        DESCRIBED.iter().map(setting).collect()
    }

    /// The model that a task's orchestrator would have here.
    pub fn model(&self) -> Option<String> {
        self.context().settings.values.orchestrator.model.clone()
    }

    /// The user's own value of a setting, from a variable or `config.toml`, and never from the project.
    pub fn setting(&self, name: &str) -> Option<String> {
        text_of(self.context().settings.own().flattened().get(name)?)
    }

    /// Writes one setting to the user's `config.toml`. An empty value removes it.
    pub fn set(&self, name: &str, value: &str) -> Result<()> {
        if name == "orchestrator.base_url" {
            self.keep_variable_key_from(value.trim())?;
        }
        self.context().settings.folders.edit_config(name, Some(value.trim()).filter(|value| !value.is_empty()))?;
        self.fresh_context().map(drop)
    }

    /// `REPROVE_API_KEY` goes to whichever provider is chosen, and the user set it for the present one.
    fn keep_variable_key_from(&self, next: &str) -> Result<()> {
        let origin = |url: &str| Provider::parse(url).ok().map(|provider| provider.origin);
        let now = self.context().settings.values.orchestrator.base_url.as_deref().and_then(origin);
        let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
        let entered = locked(&self.launch).key.as_ref().map(|(origin, _)| origin.clone());
        let stays = [&now, &entered].contains(&&origin(next)) || is_set("REPROVE_BASE_URL");
        match now.filter(|_| is_set("REPROVE_API_KEY") && !stays) {
            Some(now) => Err(miette!(
                code = "bad_setting",
                help = "enter a key for the new provider, or start again without the variable",
                "REPROVE_API_KEY is in use for {now}, and would go to the new provider"
            )),
            None => Ok(()),
        }
    }

    /// If `live`, each model is also tried, which costs a few hundred tokens.
    pub fn doctor(&self, live: bool) -> Result<Vec<Check>> {
        #[derive(Deserialize)]
        struct Answer {
            checks: Vec<Check>,
        }
        let mut doctor = self.own_program()?;
        let output = doctor
            .args(["doctor", "--json"])
            .args(live.then_some("--live"))
            .stdin(Stdio::null())
            .output()
            .into_diagnostic()?;
        let answer: Answer =
            serde_json::from_slice(&output.stdout).map_err(|_| miette!("doctor ended with {}", output.status))?;
        let for_a_face =
            |check: Check| Check { detail: reworded(&check.detail), fix: check.fix.as_deref().map(reworded), ..check };
        Ok(answer.checks.into_iter().map(for_a_face).collect())
    }
}

fn text_of(value: &serde_json::Value) -> Option<String> {
    match value {
        serde_json::Value::Null => None,
        serde_json::Value::String(text) => Some(text.clone()),
        number => Some(number.to_string().trim_end_matches(".0").to_owned()),
    }
}
