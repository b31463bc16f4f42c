//! The bridge's settings, and which requests they let in.

use std::time::Duration;

use axum::http::uri::Authority;
use axum::http::{HeaderMap, Uri, header};
use miette::{Result, miette};
use subtle::ConstantTimeEq;

/// The first is ours. The second is for people who come from REA's bridge.
pub(super) const PREFIXES: [&str; 2] = ["REPROVE_BRIDGE_", "REA_BRIDGE_"];
const SHORTEST_TOKEN: usize = 32;
const LOOPBACK: &str = "localhost,127.0.0.1,[::1]";

pub(super) struct Rules {
    /// Hashed, so that comparing takes the same time whatever the length of a guess.
    token_hash: String,
    /// `None` when the user has turned the check off.
    hosts: Option<Vec<Authority>>,
    pub max_sessions: usize,
    pub idle: Duration,
    pub max_body_bytes: usize,
}

/// The variable's full name and its value. An empty one is not set.
fn setting(name: &str) -> Option<(String, String)> {
    PREFIXES.iter().find_map(|prefix| {
        let variable = format!("{prefix}{name}");
        let value = std::env::var_os(&variable)?.to_string_lossy().trim().to_owned();
        (!value.is_empty()).then_some((variable, value))
    })
}

fn number(name: &str, default: u32) -> Result<u32> {
    let Some((variable, text)) = setting(name) else { return Ok(default) };
    text.parse().ok().filter(|number| *number > 0).ok_or_else(|| {
        let help = format!("give a whole number from 1 to {}, or leave it out for {default}", u32::MAX);
        miette!(code = "bad_setting", help = help, "{variable} is not usable")
    })
}

impl Rules {
    pub fn from_environment() -> Result<Rules> {
        let (variable, token) = setting("TOKEN").unwrap_or_else(|| (format!("{}TOKEN", PREFIXES[0]), String::new()));
        if token.len() < SHORTEST_TOKEN || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(miette!(
                code = "bad_setting",
                help = format!("make one with: export {variable}=$(openssl rand -hex 32)"),
                "{variable} must hold at least {SHORTEST_TOKEN} characters, all ASCII and no spaces"
            ));
        }
        let (variable, hosts) = setting("ALLOWED_HOSTS").unwrap_or_else(|| (String::new(), LOOPBACK.into()));
        let host = |text: &str| {
            let text = if text.parse::<std::net::Ipv6Addr>().is_ok() { &format!("[{text}]") } else { text };
            plain(text).filter(|_| !text.contains('*')).ok_or_else(|| {
                let help =
                    "list names such as tools.example.org or localhost:8080, with commas between; or give * alone";
                miette!(code = "bad_setting", help = help, "{text:?} in {variable} is not a host")
            })
        };
        let listed = hosts.split([',', ' ']).filter(|text| !text.is_empty());
        Ok(Rules {
            token_hash: ledger::sha256(token.as_bytes()),
            hosts: (hosts != "*").then(|| listed.map(host).collect()).transpose()?,
            max_sessions: number("MAX_SESSIONS", 4)? as usize,
            idle: Duration::from_secs(number("IDLE_TIMEOUT_SECONDS", 1800)?.into()),
            max_body_bytes: number("MAX_BODY_BYTES", 4 << 20)? as usize,
        })
    }

    pub fn has_token(&self, headers: &HeaderMap) -> bool {
        let given = only(headers, header::AUTHORIZATION).and_then(|value| value.split_once(' '));
        given.is_some_and(|(scheme, token)| {
            let same = ledger::sha256(token.trim().as_bytes()).as_bytes().ct_eq(self.token_hash.as_bytes());
            bool::from(same) && scheme.eq_ignore_ascii_case("bearer")
        })
    }

    /// Keeps out a web page that has pointed its own name at this server, or that calls across origins.
    pub fn is_for_us(&self, headers: &HeaderMap) -> bool {
        let Some(host) = only(headers, header::HOST).and_then(plain) else { return false };
        let allowed = |given: &Authority| match &self.hosts {
            None => *given == host,
            Some(hosts) => hosts.iter().any(|listed| {
                listed.host().eq_ignore_ascii_case(given.host())
                    && listed.port_u16().is_none_or(|port| given.port_u16() == Some(port))
            }),
        };
        let origin = only(headers, header::ORIGIN).and_then(|text| text.parse::<Uri>().ok());
        let origin = origin.filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
        let origin = origin.and_then(|url| plain(url.authority()?.as_str()));
        allowed(&host) && (!headers.contains_key(header::ORIGIN) || origin.is_some_and(|origin| allowed(&origin)))
    }
}

/// A host and perhaps a port, and nothing else.
fn plain(text: &str) -> Option<Authority> {
    let authority: Authority = text.parse().ok()?;
    let port = authority.port_u16().map(|port| format!(":{port}")).unwrap_or_default();
    (format!("{}{port}", authority.host()) == text).then_some(authority)
}

/// A header that was sent exactly once. Proxies disagree on which of two counts.
fn only(headers: &HeaderMap, name: header::HeaderName) -> Option<&str> {
    let mut values = headers.get_all(name).iter();
    values.next().filter(|_| values.next().is_none())?.to_str().ok()
}
