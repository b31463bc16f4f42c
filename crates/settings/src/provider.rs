//! Providers, their keys, and the model that each role ends up with.

use std::time::Duration;

use miette::{Report, Result, miette};
use serde_json::Value;

use crate::{Model, Secret, Settings, SpecialistKind};

const KEYCHAIN_SERVICE: &str = "reprove";

/// Providers known by name: the name, the origin, the path, and the variable that holds the key by convention.
const KNOWN: [(&str, &str, &str, &str); 3] = [
    ("openrouter", "https://openrouter.ai", "/api/v1", "OPENROUTER_API_KEY"),
    ("deepseek", "https://api.deepseek.com", "", "DEEPSEEK_API_KEY"),
    ("typesafe", "https://api.typesafe.ai", "/v1", "TYPESAFE_API_KEY"),
];

/// An OpenAI-compatible server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Provider {
    /// Without a trailing slash.
    pub base_url: String,
    /// Scheme, host and port. A key belongs to an origin.
    pub origin: String,
}

impl Provider {
    /// From `openrouter`, `deepseek` or a base URL.
    pub fn parse(text: &str) -> Result<Provider> {
        if let Some((_, origin, path, _)) = KNOWN.iter().find(|(name, ..)| name.eq_ignore_ascii_case(text)) {
            return Ok(Provider { base_url: format!("{origin}{path}"), origin: (*origin).to_owned() });
        }
        let help = "give openrouter, deepseek or a base URL such as http://localhost:8080/v1";
        // The text is not repeated: what is not a URL may be a key pasted in the wrong place.
        let refuse = |why: &str| miette!(code = "bad_provider", help = help, "the provider {why}");
        let url: http::Uri = text.parse().map_err(|_| refuse("is not a URL"))?;
        let (Some(scheme @ ("http" | "https")), Some(authority)) = (url.scheme_str(), url.authority()) else {
            return Err(refuse("is neither a known name nor an http or https URL"));
        };
        if authority.as_str().contains('@') || url.query().is_some() {
            return Err(refuse("may not have a password or a query in its URL"));
        }
        let default_port = if scheme == "https" { ":443" } else { ":80" };
        let authority = authority.as_str().to_ascii_lowercase();
        let origin = format!("{scheme}://{}", authority.strip_suffix(default_port).unwrap_or(&authority));
        let path = url.path().trim_end_matches('/').trim_end_matches("/chat/completions");
        Ok(Provider { base_url: format!("{origin}{path}"), origin })
    }

    /// The name that it is known by, or else the origin.
    pub fn name(&self) -> &str {
        KNOWN.iter().find(|(_, origin, ..)| *origin == self.origin).map_or(&self.origin, |(name, ..)| name)
    }

    pub fn store_key(&self, key: &Secret) -> Result<()> {
        self.entry()?.set_password(key.expose()).map_err(no_keychain)
    }

    pub fn stored_key(&self) -> Result<Option<Secret>> {
        match self.entry()?.get_password() {
            Err(keyring::Error::NoEntry) => Ok(None),
            found => found.map(|key| Some(Secret::new(&key))).map_err(no_keychain),
        }
    }

    /// Returns whether there was a key to remove.
    pub fn remove_key(&self) -> Result<bool> {
        match self.entry()?.delete_credential() {
            Err(keyring::Error::NoEntry) => Ok(false),
            removed => removed.map(|()| true).map_err(no_keychain),
        }
    }

    fn entry(&self) -> Result<keyring::Entry> {
        keyring::Entry::store_status().as_ref().map_err(no_keychain)?;
        keyring::Entry::new(KEYCHAIN_SERVICE, &self.origin).map_err(no_keychain)
    }

    /// From the provider's conventional variable, or else the keychain.
    fn usual_key(&self) -> Option<Secret> {
        let known = KNOWN.iter().find(|(_, origin, ..)| *origin == self.origin);
        known.and_then(|(.., variable)| Secret::from_variable(variable)).or_else(|| self.stored_key().ok().flatten())
    }
}

fn no_keychain(error: impl std::fmt::Display) -> Report {
    let help = "unlock the keychain, or on a server put the key in REPROVE_API_KEY";
    miette!(code = "keychain", help = help, "cannot use the system's keychain: {error}")
}

/// A model at a provider, ready to be called.
#[derive(Clone, Debug)]
pub struct Endpoint {
    pub provider: Provider,
    pub model: String,
    pub key: Option<Secret>,
    pub options: Model,
}

impl Endpoint {
    /// The models that the provider lists. Asking costs nothing, and tries the key where the provider checks it.
    pub fn models(&self) -> Result<Vec<String>> {
        let (name, url) = (self.provider.name(), format!("{}/models", self.provider.base_url));
        let key_fix = format!("give a valid key with `reprove key set {name}`, or in REPROVE_API_KEY");
        if self.key.is_none() && name != self.provider.origin {
            return Err(miette!(code = "bad_key", help = key_fix, "there is no key for {name}"));
        }
        let request = crate::web_client(&url, Duration::from_secs(10)).get(&url);
        let request = self
            .key
            .iter()
            .fold(request, |request, key| request.header("Authorization", format!("Bearer {}", key.expose())));
        let mut response = request.call().map_err(|error| {
            miette!(
                code = "provider",
                help = "check base_url, and that the server runs",
                "{name} cannot be reached: {error}"
            )
        })?;
        let listed: Value =
            serde_json::from_str(&response.body_mut().read_to_string().unwrap_or_default()).unwrap_or_default();
        match response.status().as_u16() {
            status @ (401 | 403) => {
                Err(miette!(code = "bad_key", help = key_fix, "{name} refuses the key (HTTP {status})"))
            }
            status @ 500.. => {
                Err(miette!(code = "provider", help = "try again later", "{name} is failing (HTTP {status})"))
            }
            _ => Ok(listed["data"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(|model| Some(model["id"].as_str()?.to_owned()))
                .collect()),
        }
    }
}

impl Settings {
    /// Where Jev is, and the key for it. A key alone does not turn it on.
    pub fn jev(&self) -> Result<(Provider, Secret)> {
        let help = "set REPROVE_JEV to typesafe or openrouter, and give that provider's key with `reprove key set`, or \
                    in REPROVE_JEV_API_KEY";
        let named =
            self.values.reflex.jev.as_ref().ok_or_else(|| miette!(code = "no_jev", help = help, "Jev is off"))?;
        let provider = Provider::parse(named)?;
        let key = Secret::from_variable("REPROVE_JEV_API_KEY").or_else(|| provider.usual_key());
        Ok((provider, key.ok_or_else(|| miette!(code = "no_jev", help = help, "there is no key for Jev"))?))
    }

    pub fn orchestrator(&self) -> Result<Endpoint> {
        endpoint(self.values.orchestrator.clone(), Secret::from_variable("REPROVE_API_KEY"))
    }

    /// The built-in specialist's model, which is the orchestrator's where nothing else is set.
    /// `None` when the specialist is Claude Code.
    pub fn specialist(&self) -> Result<Option<Endpoint>> {
        let (mut own, other) = (self.values.specialist.clone(), &self.values.orchestrator);
        if own.kind == SpecialistKind::Claude {
            return Ok(None);
        }
        if self.project.specialist.kind == Some(SpecialistKind::Claude) {
            return Err(miette!(
                code = "bad_setting",
                help = "set REPROVE_SPECIALIST to claude to allow that, or to builtin for your own provider; \
                        `reprove config set specialist.kind` decides it for every project",
                "reprove.toml asks for Claude Code as the specialist, which would send the target to its provider"
            ));
        }
        if own.model.is_none() && own.base_url.is_none() {
            own.context_tokens = own.context_tokens.or(other.context_tokens);
            own.input_price = own.input_price.or(other.input_price);
            own.output_price = own.output_price.or(other.output_price);
        }
        own.model = own.model.or_else(|| other.model.clone());
        own.base_url = own.base_url.or_else(|| other.base_url.clone());
        let origin = |model: &Model| Some(Provider::parse(model.base_url.as_ref()?).ok()?.origin);
        let shared = Secret::from_variable("REPROVE_API_KEY").filter(|_| origin(&own) == origin(other));
        endpoint(own, Secret::from_variable("REPROVE_SPECIALIST_API_KEY").or(shared)).map(Some)
    }
}

fn endpoint(options: Model, key: Option<Secret>) -> Result<Endpoint> {
    let (Some(base_url), Some(model)) = (&options.base_url, &options.model) else {
        let missing = if options.model.is_none() { "model" } else { "provider" };
        return Err(miette!(
            code = "no_model",
            help = "set REPROVE_BASE_URL (openrouter, deepseek or any OpenAI-compatible URL), REPROVE_MODEL and \
                    REPROVE_API_KEY, or use `reprove config set` and `reprove key set`. With no model, `rebuild`, \
                    `verify`, `decompile` and every other tool still work",
            "no {missing} is configured"
        ));
    };
    let provider = Provider::parse(base_url)?;
    // A machine with no keychain may talk to a server that needs no key. One that needs a key says so.
    let key = key.or_else(|| provider.usual_key());
    Ok(Endpoint { provider, model: model.clone(), key, options })
}

#[cfg(test)]
mod tests {
    use super::Provider;

    #[test]
    fn only_the_real_origin_has_a_providers_name() {
        let name = |url| Provider::parse(url).unwrap().name().to_owned();
        assert_eq!(name("https://OpenRouter.ai:443/api/v1/"), "openrouter");
        assert_eq!(name("http://openrouter.ai/api/v1"), "http://openrouter.ai");
        assert_eq!(name("https://openrouter.ai.example/v1"), "https://openrouter.ai.example");
        assert!(Provider::parse("https://openrouter.ai@example.org/").is_err());
        assert_eq!(
            Provider::parse("http://localhost:1/v1/chat/completions").unwrap().base_url,
            "http://localhost:1/v1"
        );
    }
}
