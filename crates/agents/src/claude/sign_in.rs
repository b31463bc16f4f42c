//! The part of the user's Claude Code settings that says who they are and where their requests go.
//!
//! Claude Code is started with no file of settings, which keeps out hooks, plugins and permissions. Without this part
//! it would not be signed in, or would send the user's code past their gateway.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::PathBuf;

use miette::{Result, miette};
use serde::Deserialize;
use serde_json::{Map, Value};

const KEPT: [&str; 9] = [
    "apiKeyHelper",
    "awsAuthRefresh",
    "awsCredentialExport",
    "gcpAuthRefresh",
    "proxyAuthHelper",
    "forceLoginMethod",
    "forceLoginOrgUUID",
    // A gateway or a cloud may serve only these.
    "model",
    "modelOverrides",
];

#[derive(Default)]
pub(super) struct SignIn {
    /// For `--settings`.
    pub settings: Map<String, Value>,
    /// The `env` block, which Claude Code puts over the shell's variables.
    pub variables: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct File {
    #[serde(default)]
    env: Map<String, Value>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

fn file() -> Option<PathBuf> {
    let moved = std::env::var_os("CLAUDE_CONFIG_DIR").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    Some(moved.or_else(|| Some(std::env::home_dir()?.join(".claude")))?.join("settings.json"))
}

impl SignIn {
    /// Whether the key in `variable` is Claude Code's own, or one that its settings give or name.
    pub fn uses(&self, variable: &str) -> bool {
        variable.starts_with("ANTHROPIC_")
            || self.variables.contains_key(variable)
            || self.settings.values().filter_map(Value::as_str).any(|command| command.contains(variable))
    }

    /// A file that cannot be read is an error, since it may name a gateway.
    pub fn of_user() -> Result<SignIn> {
        let Some(path) = file() else { return Ok(SignIn::default()) };
        let unreadable = |why: &dyn std::fmt::Display| {
            let help = "correct the file, which may hold its sign-in or its gateway";
            miette!(code = "specialist", help = help, "cannot read Claude Code's settings in {}: {why}", path.display())
        };
        let bytes = match std::fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(SignIn::default()),
            read => read.map_err(|error| unreadable(&error))?,
        };
        let text = host::text(&bytes).map_err(|error| unreadable(&error))?;
        if text.trim().is_empty() {
            return Ok(SignIn::default());
        }
        let File { env, rest: mut settings } = serde_json::from_str(&text).map_err(|error| unreadable(&error))?;
        settings.retain(|key, _| KEPT.contains(&key.as_str()));
        let mut variables = BTreeMap::new();
        for (name, value) in env {
            variables.insert(name, value.as_str().map_or_else(|| value.to_string(), str::to_owned));
        }
        Ok(SignIn { settings, variables })
    }
}
