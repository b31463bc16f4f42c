//! A DevTools endpoint, which is always on this machine, and the pages and processes that it offers.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use miette::{Report, Result, miette};
use serde::{Deserialize, Serialize};
use url::{Host, Url};

/// The only way to make one is [`Endpoint::parse`], so whoever holds one holds a loopback address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    address: SocketAddr,
    /// Of one page's socket, if the endpoint named it.
    path: Option<String>,
}

/// A page, a window, a worker or a Node process.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Page {
    #[serde(rename = "type")]
    pub kind: String,
    pub title: String,
    pub url: String,
    #[serde(rename = "webSocketDebuggerUrl", skip_serializing)]
    socket: String,
}

impl Endpoint {
    /// `PORT`, `HOST:PORT`, or an `http://` or `ws://` URL. No name is looked up, and nothing is connected to.
    pub fn parse(text: &str) -> Result<Self> {
        let whole = match text {
            _ if text.parse::<u16>().is_ok() => format!("http://127.0.0.1:{text}"),
            _ if text.contains("://") => text.to_owned(),
            _ => format!("http://{text}"),
        };
        let help = "give a port of this machine, such as 127.0.0.1:9222";
        let url = Url::parse(&whole)
            .map_err(|error| miette!(code = "bad_input", help = help, "{text:?} is not an endpoint: {error}"))?;
        let host = match url.host() {
            Some(Host::Domain("localhost")) => Some(IpAddr::V4(Ipv4Addr::LOCALHOST)),
            Some(Host::Ipv4(address)) => Some(address.into()),
            Some(Host::Ipv6(address)) => Some(address.into()),
            _ => None,
        };
        let host = host.filter(|host| host.is_loopback() && url.username().is_empty() && url.password().is_none());
        let host =
            host.ok_or_else(|| miette!(code = "not_loopback", help = help, "{text} is not a loopback endpoint"))?;
        match (url.scheme(), url.port()) {
            ("http" | "ws", Some(port)) => {
                let path = (url.scheme() == "ws" && url.path() != "/").then(|| url.path().to_owned());
                Ok(Self { address: SocketAddr::new(host, port), path })
            }
            _ => {
                Err(miette!(code = "bad_input", help = help, "{text} needs a port, and http:// or ws:// if any scheme"))
            }
        }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub(super) fn silent(&self, cause: impl std::fmt::Display) -> Report {
        let help = "start the browser or Electron app with --remote-debugging-port=PORT, or Node with --inspect=PORT";
        miette!(code = "no_devtools", help = help, "no DevTools answers at {}: {cause}", self.address)
    }

    /// The socket of one page, if the endpoint names it.
    pub(super) fn named_socket(&self) -> Option<&str> {
        self.path.as_deref().filter(|path| !path.starts_with("/devtools/browser"))
    }

    /// The pages and processes that can be watched, the likeliest first.
    pub(super) fn pages(&self) -> Result<Vec<Page>> {
        // A proxy or a redirect would lead off this machine.
        let client =
            ureq::Agent::config_builder().proxy(None).max_redirects(0).timeout_global(Some(Duration::from_secs(20)));
        let listed = ureq::Agent::from(client.build()).get(format!("http://{}/json/list", self.address)).call();
        let listed =
            listed.and_then(|mut reply| reply.body_mut().read_to_string()).map_err(|error| self.silent(error))?;
        let mut pages: Vec<Page> =
            serde_json::from_str(&listed).map_err(|_| self.silent("it gave no list of pages"))?;
        pages.retain(|page| !page.url.starts_with("devtools://") && !page.kind.starts_with("browser"));
        pages.sort_by_key(|page| !["page", "node"].contains(&&*page.kind));
        if let Some(named) = self.named_socket() {
            pages.retain(|page| self.socket_of(page).is_ok_and(|path| path == named));
        }
        Ok(pages)
    }

    /// Takes out the first page whose title or URL `accepts` holds for.
    pub(super) fn take(&self, pages: &mut Vec<Page>, accepts: impl Fn(&str) -> bool) -> Result<Page> {
        let Some(place) = pages.iter().position(|page| accepts(&page.title) || accepts(&page.url)) else {
            let all: Vec<_> =
                pages.iter().take(10).map(|page| format!("{:.100} ({:.200})", page.title, page.url)).collect();
            let help = format!("it has: {}", if all.is_empty() { "none".into() } else { all.join(", ") });
            return Err(miette!(code = "unknown_page", help = help, "{} has no such page", self.address));
        };
        Ok(pages.remove(place))
    }

    /// Only the path is believed: the socket is opened at the address that was checked.
    pub(super) fn socket_of(&self, page: &Page) -> Result<String> {
        let socket = Url::parse(&page.socket).map_err(|_| self.silent("another debugger holds the page"))?;
        Ok(socket.path().to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn code(text: &str) -> String {
        Endpoint::parse(text).unwrap_err().code().unwrap().to_string()
    }

    #[test]
    fn only_this_machine_is_an_endpoint() {
        for text in ["9222", "localhost:9222", "http://127.0.0.1:9222/", "ws://127.8.0.1:9222/id", "[::1]:9222"] {
            let address = Endpoint::parse(text).unwrap().address();
            assert!(address.ip().is_loopback() && address.port() == 9222, "{text}");
        }
        // Parsing does no input or output, and these names and addresses are reserved for examples.
        let others = ["192.0.2.1:9222", "0.0.0.0:9222", "[2001:db8::1]:9222", "localhost.invalid:9222"];
        for text in others.into_iter().chain(["127.0.0.1.invalid:9222", "ws://127.0.0.1:9222@host.invalid:1/"]) {
            assert_eq!(code(text), "not_loopback", "{text}");
        }
        for text in ["", "127.0.0.1", "127.0.0.1:99999", "https://127.0.0.1:9222"] {
            assert_eq!(code(text), "bad_input", "{text}");
        }
    }
}
