//! The HTTP client through which a key or a target's data leaves reprove.

use std::net::IpAddr;
use std::time::Duration;

use ureq::tls::{RootCerts, TlsConfig};

/// Whether `host`, as a URL writes it, is this machine by its very name.
pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_start_matches('[').trim_end_matches(']').parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.is_loopback())
}

/// A client for `url` that gives up after `silence`. An HTTP status is an answer, not an error.
#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds in seconds where aws-lc takes minutes")]
pub fn web_client(url: &str, silence: Duration) -> ureq::Agent {
    // This fails only when a provider is installed already.
    drop(rustls::crypto::ring::default_provider().install_default());
    let local = url.parse::<http::Uri>().is_ok_and(|url| url.host().is_some_and(is_loopback));
    ureq::Agent::config_builder()
        .http_status_as_error(false)
        // A redirect could carry the request to another host.
        .max_redirects(0)
        .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
        .proxy(ureq::Proxy::try_from_env().filter(|_| !local))
        .user_agent(concat!("reprove/", env!("CARGO_PKG_VERSION")))
        .timeout_connect(Some(silence.min(Duration::from_secs(15))))
        .timeout_per_read(Some(silence))
        .build()
        .into()
}
