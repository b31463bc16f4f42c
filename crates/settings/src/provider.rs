//! Providers, their keys, and the model that each role ends up with.

use miette::{Report, Result, miette};

use crate::{Model, Secret, Settings, SpecialistKind};

const KEYCHAIN_SERVICE: &str = "reprove";
const OLLAMA_PORT: u16 = 11434;

/// Whose rules a server follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    Anthropic,
    DeepSeek,
    Gemini,
    Ollama,
    OpenAi,
    OpenRouter,
    /// Any other that speaks chat completions.
    Other,
}

/// A provider that is known by name.
struct Known {
    name: &'static str,
    service: Service,
    origin: &'static str,
    path: &'static str,
    /// The variable that holds its key by convention. `None` where no key is needed.
    variable: Option<&'static str>,
}

const fn hosted(name: &'static str, service: Service, url: [&'static str; 2], variable: &'static str) -> Known {
    let [origin, path] = url;
    Known { name, service, origin, path, variable: Some(variable) }
}

const KNOWN: [Known; 7] = [
    hosted("openrouter", Service::OpenRouter, ["https://openrouter.ai", "/api/v1"], "OPENROUTER_API_KEY"),
    hosted("anthropic", Service::Anthropic, ["https://api.anthropic.com", "/v1"], "ANTHROPIC_API_KEY"),
    hosted("openai", Service::OpenAi, ["https://api.openai.com", "/v1"], "OPENAI_API_KEY"),
    hosted(
        "gemini",
        Service::Gemini,
        ["https://generativelanguage.googleapis.com", "/v1beta/openai"],
        "GEMINI_API_KEY",
    ),
    hosted("deepseek", Service::DeepSeek, ["https://api.deepseek.com", ""], "DEEPSEEK_API_KEY"),
    hosted("typesafe", Service::Other, ["https://api.typesafe.ai", "/v1"], "TYPESAFE_API_KEY"),
    Known { name: "ollama", service: Service::Ollama, origin: "http://localhost:11434", path: "/v1", variable: None },
];

/// A server that has models.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Provider {
    pub service: Service,
    /// Without a trailing slash.
    pub base_url: String,
    /// Scheme, host and port. A key belongs to an origin.
    pub origin: String,
}

impl Provider {
    /// From a provider's name, a base URL, or `NAME+URL` for that provider's protocol at another address.
    pub fn parse(text: &str) -> Result<Provider> {
        let named = |text: &str| KNOWN.iter().find(|known| known.name.eq_ignore_ascii_case(text));
        if let Some(known) = named(text) {
            let usual = || format!("{}{}", known.origin, known.path);
            let url = if known.service == Service::Ollama { ollama_host().unwrap_or_else(usual) } else { usual() };
            return Provider::at(&url, Some(known.service));
        }
        match text.split_once('+').and_then(|(name, url)| Some((named(name)?, url))) {
            Some((known, url)) => Provider::at(url, Some(known.service)),
            None => Provider::at(text, None),
        }
    }

    fn at(url: &str, service: Option<Service>) -> Result<Provider> {
        let help = "give openrouter, anthropic, openai, gemini, deepseek, ollama, or a base URL such as \
                    http://localhost:8080/v1";
        // The text is not repeated: what is not a URL may be a key pasted in the wrong place.
        let refuse = |why: &str| miette!(code = "bad_provider", help = help, "the provider {why}");
        let url: http::Uri = url.parse().map_err(|_| refuse("is not a URL"))?;
        let (Some(scheme @ ("http" | "https")), Some(authority)) = (url.scheme_str(), url.authority()) else {
            return Err(refuse("is neither a known name nor an http or https URL"));
        };
        if authority.as_str().contains('@') || url.query().is_some() {
            return Err(refuse("may not have a password or a query in its URL"));
        }
        let default_port = if scheme == "https" { ":443" } else { ":80" };
        let authority = authority.as_str().to_ascii_lowercase();
        let origin = format!("{scheme}://{}", authority.strip_suffix(default_port).unwrap_or(&authority));
        let mut path = url.path().trim_end_matches('/');
        for route in ["/chat/completions", "/messages", "/responses"] {
            path = path.trim_end_matches(route);
        }
        let service = service.or(Provider::known_at(&origin).map(|known| known.service)).unwrap_or(Service::Other);
        // Their addresses are often given without it.
        if path.is_empty() && matches!(service, Service::Anthropic | Service::Ollama | Service::OpenAi) {
            path = "/v1";
        }
        Ok(Provider { service, base_url: format!("{origin}{path}"), origin })
    }

    fn known_at(origin: &str) -> Option<&'static Known> {
        KNOWN.iter().find(|known| known.origin == origin)
    }

    /// The variables that hold the providers' keys by convention.
    pub fn key_variables() -> impl Iterator<Item = &'static str> {
        KNOWN.iter().filter_map(|known| known.variable)
    }

    /// The name that it is known by, or else the origin.
    pub fn name(&self) -> &str {
        Provider::known_at(&self.origin).map_or(&self.origin, |known| known.name)
    }

    /// Whether it is known to answer nobody without a key.
    pub fn needs_key(&self) -> bool {
        Provider::known_at(&self.origin).is_some_and(|known| known.variable.is_some())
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
        let variable = Provider::known_at(&self.origin).and_then(|known| known.variable);
        variable.and_then(Secret::from_variable).or_else(|| self.stored_key().ok().flatten())
    }
}

/// The address in `OLLAMA_HOST`, where the scheme and the port may be left out.
fn ollama_host() -> Option<String> {
    let value = std::env::var("OLLAMA_HOST").ok()?;
    let host = value.trim().trim_end_matches('/');
    match host.parse::<http::uri::Authority>() {
        _ if host.contains("://") => Some(host.to_owned()),
        Ok(authority) => {
            // People set it to make their server listen everywhere.
            let name = if matches!(authority.host(), "" | "0.0.0.0" | "[::]") { "localhost" } else { authority.host() };
            Some(format!("http://{name}:{}", authority.port_u16().unwrap_or(OLLAMA_PORT)))
        }
        Err(_) => None,
    }
}

fn no_keychain(error: impl std::fmt::Display) -> Report {
    let help = "unlock the keychain, or on a server put the key in REPROVE_API_KEY";
    miette!(code = "keychain", help = help, "cannot use the system's keychain: {error}")
}

/// A model at a provider, ready to be called.
#[derive(Clone, Debug, PartialEq)]
pub struct Endpoint {
    pub provider: Provider,
    pub model: String,
    pub key: Option<Secret>,
    pub options: Model,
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
        let mut own = self.values.specialist.clone();
        let other = &self.values.orchestrator;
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
        own.data_collection = own.data_collection.or(other.data_collection);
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
            help = "set REPROVE_BASE_URL (openrouter, anthropic, openai, gemini, deepseek, ollama or any \
                    OpenAI-compatible URL), REPROVE_MODEL and REPROVE_API_KEY, or use `reprove config set` and \
                    `reprove key set`. With no model, `rebuild`, `verify`, `decompile` and every other tool still work",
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
    use super::{Provider, Service};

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

    #[test]
    fn a_gateway_has_a_providers_protocol_and_not_its_name_or_key() {
        let gateway = Provider::parse("anthropic+https://gateway.example").unwrap();
        assert_eq!((gateway.service, gateway.base_url.as_str()), (Service::Anthropic, "https://gateway.example/v1"));
        assert_eq!((gateway.name(), gateway.needs_key()), ("https://gateway.example", false));
        assert_eq!(Provider::parse("https://api.openai.com/v1/").unwrap(), Provider::parse("openai").unwrap());
    }
}
