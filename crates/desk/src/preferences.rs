//! The first run, and the settings after it.

use std::process::Stdio;

use miette::{IntoDiagnostic, Result, miette};
use serde::Deserialize;
use settings::{Provider, Secret};

use crate::browser::text_of;
use crate::{Desk, locked};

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
    /// Such as `orchestrator.model`.
    pub name: String,
    /// The user's own, variables included. It is what a field offers for saving, so it is never a project's.
    pub value: Option<String>,
    /// What this project's `reprove.toml` puts in its place.
    pub of_project: Option<String>,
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
        Ok(match key {
            None => KeyKept::NoneGiven,
            Some(key) if provider.store_key(&key).is_ok() => KeyKept::InKeychain,
            Some(_) => KeyKept::UntilClosed,
        })
    }

    /// The models that the chosen provider lists. Set `orchestrator.model` and `specialist.model` to pick.
    pub fn models(&self) -> Result<Vec<String>> {
        let mut settings = self.fresh_context()?.settings.with_own_models();
        settings.values.orchestrator.model.get_or_insert_default();
        let mut endpoint = settings.orchestrator()?;
        let entered = locked(&self.launch).key.clone().filter(|(origin, _)| *origin == endpoint.provider.origin);
        endpoint.key = entered.map(|(_, key)| key).or(endpoint.key);
        agents::models(&endpoint)
    }

    pub fn settings(&self) -> Vec<Setting> {
        let settings = self.context().settings.clone();
        let in_force = settings.values.flattened();
        let setting = |(name, own): (String, serde_json::Value)| {
            let of_project = in_force.get(&name).filter(|value| **value != own).and_then(text_of);
            Setting { name, value: text_of(&own), of_project }
        };
        settings.own().flattened().into_iter().map(setting).collect()
    }

    /// The model that a task's orchestrator would have here.
    pub fn model(&self) -> Option<String> {
        self.context().settings.values.orchestrator.model.clone()
    }

    /// The user's own value of one of [`Desk::settings`], if it is set.
    pub fn setting(&self, name: &str) -> Option<String> {
        self.settings().into_iter().find(|setting| setting.name == name)?.value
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
        Ok(answer.checks)
    }
}
