//! What a provider tells of its models, at no cost.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use miette::{Result, miette};
use serde_json::{Value, json};
use settings::{Endpoint, Service};

use super::DEFAULT_CONTEXT_TOKENS;
use super::protocol::Protocol;
use super::trouble::Trouble;
use super::web;

const SILENCE: Duration = Duration::from_secs(10);
/// Ollama sets memory aside for the whole window. This is the least that its documents advise for an agent.
const OLLAMA_CONTEXT_TOKENS: u64 = 64_000;

/// What this process has learnt, by base URL and model.
static KNOWN: Mutex<BTreeMap<(String, String), Abilities>> = Mutex::new(BTreeMap::new());

#[derive(Clone, Copy, Debug)]
pub(super) struct Abilities {
    pub protocol: Protocol,
    context_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    /// Whether it takes a level of effort by name.
    pub takes_effort: bool,
}

impl Abilities {
    pub fn of(endpoint: &Endpoint) -> Abilities {
        let protocol = Protocol::of(endpoint.provider.service);
        // If asking fails, the request that follows says why.
        let remembered = known().get(&name(endpoint)).copied();
        remembered.or_else(|| learn(endpoint, protocol)).unwrap_or(Abilities::unknown(protocol))
    }

    pub fn unknown(protocol: Protocol) -> Abilities {
        Abilities { protocol, context_tokens: None, output_tokens: None, takes_effort: true }
    }

    pub fn window(&self, endpoint: &Endpoint) -> u64 {
        let usual = if self.protocol == Protocol::Ollama { OLLAMA_CONTEXT_TOKENS } else { DEFAULT_CONTEXT_TOKENS };
        endpoint.options.context_tokens.unwrap_or(usual).min(self.context_tokens.unwrap_or(u64::MAX))
    }
}

fn known() -> MutexGuard<'static, BTreeMap<(String, String), Abilities>> {
    KNOWN.lock().unwrap_or_else(PoisonError::into_inner)
}

fn name(endpoint: &Endpoint) -> (String, String) {
    (endpoint.provider.base_url.clone(), endpoint.model.clone())
}

fn learn(endpoint: &Endpoint, protocol: Protocol) -> Option<Abilities> {
    let base = &endpoint.provider.base_url;
    let positive = |value: &Value| value.as_u64().filter(|count| *count > 0);
    let abilities = match protocol {
        Protocol::Completions | Protocol::Responses => return None,
        Protocol::Messages => {
            let model = fetch(endpoint, &format!("{base}/models/{}", endpoint.model), None).ok()?;
            Abilities {
                protocol,
                context_tokens: positive(&model["max_input_tokens"]),
                output_tokens: positive(&model["max_tokens"]),
                takes_effort: model["capabilities"]["thinking"]["types"]["adaptive"]["supported"] != false,
            }
        }
        Protocol::Ollama => {
            let url = format!("{}/api/show", base.trim_end_matches("/v1"));
            let model = fetch(endpoint, &url, Some(&json!({"model": endpoint.model}))).ok()?;
            let about = &model["model_info"];
            let family = about["general.architecture"].as_str().unwrap_or_default();
            Abilities {
                protocol,
                context_tokens: positive(&about[format!("{family}.context_length")]),
                output_tokens: None,
                takes_effort: model["capabilities"].as_array()?.contains(&"thinking".into()),
            }
        }
    };
    known().insert(name(endpoint), abilities);
    Some(abilities)
}

/// Whether Ollama's own protocol answers at a server whose reply said that it is Ollama. If so, it is used from now on.
pub(super) fn confirm_ollama(endpoint: &Endpoint) -> bool {
    learn(endpoint, Protocol::Ollama).is_some()
}

/// The context window, in tokens.
pub fn window(endpoint: &Endpoint) -> u64 {
    Abilities::of(endpoint).window(endpoint)
}

fn fetch(endpoint: &Endpoint, url: &str, body: Option<&Value>) -> Result<Value, Trouble> {
    let mut answer = web::ask(endpoint, url, body, SILENCE)?;
    if answer.is_success() { Ok(answer.json()) } else { Err(answer.trouble().1) }
}

/// The models that the provider lists. Asking tries the key, where the provider checks it.
pub fn models(endpoint: &Endpoint) -> Result<Vec<String>> {
    let provider = &endpoint.provider;
    let base = &provider.base_url;
    if endpoint.key.is_none() && provider.needs_key() {
        return Err(Trouble::BadKey("none is set".into()).report(endpoint));
    }
    // OpenRouter's list is public.
    if provider.service == Service::OpenRouter {
        fetch(endpoint, &format!("{base}/key"), None).map_err(|trouble| trouble.report(endpoint))?;
    }
    let url = format!("{base}/models{}", if provider.service == Service::Anthropic { "?limit=1000" } else { "" });
    let no_list = |why: &str| {
        let help = "check the base URL, which for most servers ends in /v1. \
                    If the server lists no models, `reprove doctor --live` tries the model itself";
        miette!(code = "provider", help = help, "{url} is not a list of models: {why}")
    };
    let listed = match fetch(endpoint, &url, None) {
        Ok(listed) => listed,
        Err(Trouble::Rejected { why, .. }) => return Err(no_list(&why)),
        Err(trouble) => return Err(trouble.report(endpoint)),
    };
    // Ollama's is null when it has none.
    let models = match listed.get("data").unwrap_or(&listed) {
        Value::Array(models) => models.as_slice(),
        Value::Null => &[],
        other => return Err(no_list(&format!("it answers {:.80}", other.to_string()))),
    };
    let ids = models.iter().filter_map(|model| model["id"].as_str());
    Ok(ids
        .map(|id| if provider.service == Service::Gemini { id.trim_start_matches("models/") } else { id }.into())
        .collect())
}
