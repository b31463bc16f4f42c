//! The routes that scripts serve or ask for, and the keys that they store things under.

use super::link::Call;
use super::values::{UNKNOWN_PART, Values};
use super::{Place, Site};
use crate::builder::Builder;
use crate::{Fact, Topic};

const VERBS: [&str; 10] = ["get", "post", "put", "patch", "delete", "head", "options", "all", "use", "route"];
/// An object with a `path` and one of these is a router's entry.
const ROUTE_KEYS: [&str; 9] =
    ["component", "Component", "element", "handler", "loader", "redirect", "children", "loadChildren", "method"];

#[derive(Default)]
pub(super) struct Seen {
    routes: Vec<(Fact, String)>,
    storage: Vec<(Fact, String)>,
}

fn is_route(text: &str) -> bool {
    let path = text.trim_start_matches(UNKNOWN_PART);
    (path.starts_with('/') || path.starts_with("http") && path.contains("://")) && !path.contains(char::is_whitespace)
}

impl Seen {
    pub fn note(&mut self, values: &mut Values, out: &Builder, call: &Call) {
        let [Some(first), second, third] = call.arguments else { return };
        let place = || out.place(call.place.function, call.place.at);
        let (receiver, method) = call.receiver_and_method();
        let store = match (receiver, method) {
            ("localStorage" | "sessionStorage", "getItem" | "setItem" | "removeItem")
            | ("indexedDB" | "caches", "open")
            | ("electron-store" | "keytar" | "js-cookie" | "localforage", _) => Some(receiver),
            (_, "createObjectStore") => Some("indexedDB"),
            _ => call.path.contains("storage.local.").then_some("extension storage"),
        };
        if let Some(store) = store {
            return self.storage.extend(values.text(first).map(|key| (Fact::new(key).text("store", store), place())));
        }
        let (verb, path) = match method {
            "fetch" | "WebSocket" | "EventSource" | "sendBeacon" => {
                let stated = second.map(|options| values.child(options, "method")).and_then(|verb| values.text(verb));
                (stated.or((method == "fetch" && second.is_none()).then(|| "GET".into())), Some(first))
            }
            "open" => (values.text(first).filter(|verb| VERBS.contains(&&*verb.to_lowercase())), second),
            _ if VERBS.contains(&method) => (Some(method.to_uppercase()), Some(first)),
            _ => return,
        };
        let Some(path) = path.and_then(|path| values.text(path)).filter(|path| is_route(path)) else { return };
        let handler = [third, second].into_iter().flatten().find_map(|handler| values.function(handler));
        let is_served = path.starts_with('/')
            && VERBS.contains(&method)
            && (handler.is_some() || ["use", "route"].contains(&method) || call.path.contains("express"));
        let fact = Fact::new(path).text("method", verb.unwrap_or_default());
        let fact = fact.text("role", if is_served { "served" } else { "requested" });
        let handler = handler.filter(|_| is_served).map_or("", |handler| &out.code.functions[handler as usize].id);
        self.routes.push((fact.text("handler", handler), place()));
    }

    pub fn note_object(&mut self, values: &mut Values, out: &Builder, site: &Site<Place>) {
        let path = values.child(site.callee, "path");
        let properties = values.properties(site.callee);
        if properties.iter().any(|property| ROUTE_KEYS.contains(&&*values.key(*property)))
            && let Some(path) = values.text(path).filter(|path| is_route(path))
        {
            self.routes.push((Fact::new(path).text("role", "declared"), out.place(site.place.function, site.place.at)));
        }
    }

    pub fn list(self, out: &mut Builder) {
        out.gather(Topic::Routes, self.routes);
        out.gather(Topic::Storage, self.storage);
    }
}
