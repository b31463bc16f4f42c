//! Electron: windows, preloads, context bridges, and the channels between its processes.

use std::collections::{BTreeMap, BTreeSet};

use super::link::Call;
use super::values::{GLOBAL, Node, UNKNOWN_PART, Value};
use super::{Place, Scripts, Site};
use crate::builder::Builder;
use crate::{Detail, Fact, ReferenceKind, Topic, base_name, folder_of};

const COMPUTED: &str = "(computed)";
/// Through how many functions a channel's name is followed, and to how many of their calls.
const WRAPPERS: (usize, usize) = (4, 10_000);

/// One end of a channel.
struct End {
    place: Place,
    how: String,
    /// For a listener, the function that it calls.
    handler: Option<u32>,
    /// What it is given as the channel's name and as the listener.
    given: [Option<Node>; 2],
}

/// A channel's name, whether its messages go to the main process, and whether they are answered.
type Channel = (String, bool, bool);

#[derive(Default)]
pub(super) struct Electron {
    /// The senders and the listeners.
    channels: BTreeMap<Channel, [Vec<End>; 2]>,
    windows: Vec<(Place, String, Node)>,
    pages: Vec<(Place, String)>,
    bridges: Vec<(Place, String, Node)>,
}

impl Electron {
    pub fn note(&mut self, scripts: &mut Scripts, out: &Builder, call: &Call) {
        let ([Some(first), second, _], values) = (call.arguments, &mut scripts.values) else { return };
        let (receiver, method) = call.receiver_and_method();
        let (to_main, listens) = match (receiver, method) {
            (_, "BrowserWindow" | "BrowserView" | "WebContentsView") => {
                return self.windows.push((call.place, method.to_owned(), first));
            }
            (_, "loadFile" | "loadURL") => {
                return self.pages.push((call.place, values.text(first).unwrap_or(COMPUTED.into())));
            }
            (_, "exposeInMainWorld") => {
                let (name, Some(api)) = (values.text(first).unwrap_or(COMPUTED.into()), second) else { return };
                let global = values.child(GLOBAL, &name);
                values.set(global, Value::Alias(api));
                return self.bridges.push((call.place, name, api));
            }
            ("ipcRenderer", "invoke" | "send" | "sendSync" | "postMessage") => (true, false),
            ("ipcMain" | "ipc", "handle" | "handleOnce") | ("ipcMain", "on" | "once" | "addListener") => (true, true),
            ("webContents" | "sender" | "senderFrame", "send" | "postMessage") => (false, false),
            // The first argument of a listener can answer.
            (_, "reply") if self.handles(out, call.place) => (false, false),
            ("ipcRenderer", "on" | "once" | "addListener") => (false, true),
            _ => return,
        };
        let name = values.text(first).unwrap_or(COMPUTED.into());
        let handler = second.filter(|_| listens).and_then(|handler| values.function(handler));
        let ends =
            self.channels.entry((name, to_main, method == "invoke" || method.starts_with("handle"))).or_default();
        ends[usize::from(listens)].push(End {
            place: call.place,
            how: format!("{receiver}.{method}"),
            handler,
            given: [Some(first), second],
        });
    }

    /// Where a channel's name is a parameter, as in a bridge's `invoke(channel)`, each call of that function is an end.
    pub fn follow_wrappers(&mut self, scripts: &mut Scripts, calls: &[Site<Place>]) {
        let Scripts { values, parameters, .. } = scripts;
        let unnamed: Vec<_> = self.channels.extract_if(.., |(name, ..), _| name == COMPUTED).collect();
        let mut callers = BTreeMap::<u32, Vec<&Site<Place>>>::new();
        let mut room = WRAPPERS.1;
        for site in calls.iter().filter(|_| !unnamed.is_empty()) {
            if let Some(callee) = values.function(site.callee) {
                callers.entry(callee).or_default().push(site);
            }
        }
        for ((_, to_main, is_answered), sides) in unnamed {
            let mut pending: Vec<_> =
                (0..).zip(sides).flat_map(|(side, ends)| ends.into_iter().map(move |end| (side, end, 0))).collect();
            while let Some((side, end, depth)) = pending.pop() {
                let [name, listener] = end.given.map(|node| parameters.get(&values.resolve(node?)).copied());
                let sites = name.and_then(|(wrapper, _)| callers.get(&wrapper));
                let (Some((wrapper, place)), Some(sites)) =
                    (name, sites.filter(|all| depth < WRAPPERS.0 && all.len() <= room))
                else {
                    let name = end.given[0].and_then(|name| values.text(name)).unwrap_or(COMPUTED.into());
                    let ends = &mut self.channels.entry((name, to_main, is_answered)).or_default()[side];
                    let is_known =
                        ends.iter().any(|one| (one.place.function, one.place.at) == (end.place.function, end.place.at));
                    ends.extend((!is_known).then_some(end));
                    continue;
                };
                room -= sites.len();
                for site in sites.iter().rev() {
                    // A wrapper may also call the listener from one of its own.
                    let listener =
                        listener.filter(|(owner, _)| *owner == wrapper).map_or(place + 1, |(_, place)| place);
                    let given = [place, listener].map(|place| site.arguments.get(place).copied().flatten());
                    let handler = given[1].filter(|_| side == 1).and_then(|node| values.function(node)).or(end.handler);
                    pending.push((side, End { place: site.place, how: end.how.clone(), handler, given }, depth + 1));
                }
            }
        }
    }

    fn handles(&self, out: &Builder, place: Place) -> bool {
        let mut handlers = self.channels.values().flat_map(|[_, listeners]| listeners).filter_map(|end| end.handler);
        handlers.any(|handler| encloses(out, handler, place))
    }

    /// Says whether there was anything to list.
    pub fn list(self, scripts: &mut Scripts, out: &mut Builder) -> bool {
        let is_electron = self.channels.values().flatten().flatten().any(|end| end.how.starts_with("ipc"));
        if !is_electron && self.windows.is_empty() && self.bridges.is_empty() {
            return false;
        }
        for window in self.windows.iter() {
            self.list_window(scripts, out, window);
        }
        for (place, name, api) in &self.bridges {
            let mut members = Vec::new();
            let mut pending = vec![(name.clone(), *api)];
            while let Some((path, node)) = pending.pop().filter(|_| members.len() < 1000) {
                let inner = if path.matches('.').count() < 4 { scripts.values.properties(node) } else { Vec::new() };
                let function = scripts.values.function(node);
                let uses = |ends: &[Vec<End>; 2]| {
                    ends.iter().flatten().any(|end| function.is_some_and(|function| encloses(out, function, end.place)))
                };
                let channels: BTreeSet<_> =
                    self.channels.iter().filter(|(_, ends)| uses(ends)).map(|(key, _)| &*key.0).collect();
                let channels = channels.into_iter().collect::<Vec<_>>().join(", ");
                match (inner.is_empty(), channels.is_empty()) {
                    (true, true) => members.push(path),
                    (true, false) => members.push(format!("{path} (ipc: {channels})")),
                    (false, _) => pending
                        .extend(inner.iter().rev().map(|one| (format!("{path}.{}", scripts.values.key(*one)), *one))),
                }
            }
            out.fact(
                Topic::Bridges,
                Fact::new(name).list("members", members).text("at", out.place(place.function, place.at)),
            );
        }
        for ((name, to_main, _), [senders, listeners]) in &self.channels {
            let is_paired = !senders.is_empty() && !listeners.is_empty() && name != COMPUTED;
            let handlers = || listeners.iter().filter_map(|end| end.handler);
            for (sender, handler) in
                senders.iter().filter(|_| is_paired).flat_map(|end| handlers().map(move |to| (end, to)))
            {
                out.refer(sender.place.function, sender.place.at, ReferenceKind::Ipc, handler);
            }
            let show = |end: &End| format!("{} at {}", end.how, out.place(end.place.function, end.place.at));
            let fact = Fact::new(name)
                .text("direction", if *to_main { "renderer to main" } else { "main to renderer" })
                .with("paired", Detail::Flag(is_paired))
                .list("senders", senders.iter().map(show))
                .list("listeners", listeners.iter().map(show))
                .list("handlers", handlers().map(|handler| &out.code.functions[handler as usize].id));
            out.fact(Topic::Ipc, fact);
        }
        true
    }

    fn list_window(&self, scripts: &mut Scripts, out: &mut Builder, (place, class, options): &(Place, String, Node)) {
        let at = out.place(place.function, place.at);
        let mut fact = Fact::new(class).text("at", &at);
        let preferences = scripts.values.child(*options, "webPreferences");
        let title = scripts.values.child(*options, "title");
        fact = fact.text("title", scripts.values.text(title).unwrap_or_default());
        let (given, are_all_given) = scripts.values.known_properties(*options);
        let (own, are_all_own) = scripts.values.known_properties(preferences);
        let has_any = given.iter().any(|option| &*scripts.values.key(*option) == "webPreferences");
        for preference in own {
            let key = scripts.values.key(preference);
            let text = scripts.values.text(preference).unwrap_or(COMPUTED.into());
            let text = if &*key == "preload" { locate(scripts, out, *place, &text) } else { text };
            if &*key == "preload" {
                out.fact(Topic::Preloads, Fact::new(&text).text("window", &at));
            }
            fact = fact.with(&key, text.parse().map_or(Detail::Text(text), Detail::Flag));
        }
        // Or else a preference that is not listed would seem to have its default.
        fact = fact.text("other_preferences", if has_any && !are_all_own || !are_all_given { COMPUTED } else { "" });
        // A page belongs to the last window that its function made before it.
        let is_own = |load: &Place| {
            let earlier = self
                .windows
                .iter()
                .map(|window| window.0)
                .filter(|made| made.function == load.function && made.at < load.at);
            load.function == place.function && earlier.map(|made| made.at).max() == Some(place.at)
                || self.windows.len() == 1
        };
        let pages =
            self.pages.iter().filter(|(load, _)| is_own(load)).map(|(load, page)| locate(scripts, out, *load, page));
        let fact = fact.list("loads", pages.collect::<Vec<_>>());
        out.fact(Topic::Windows, fact);
    }
}

fn encloses(out: &Builder, function: u32, place: Place) -> bool {
    let outer = &out.code.functions[function as usize];
    let inner = &out.code.functions[place.function as usize];
    outer.file == inner.file && (outer.extent[0]..outer.extent[1]).contains(&place.at)
}

/// The member that a path in the code most likely means, or else the path as it is.
fn locate(scripts: &Scripts, out: &Builder, place: Place, path: &str) -> String {
    let from = out.code.functions[place.function as usize].file.map_or("", |file| out.path(file));
    let known =
        path.trim_start_matches("file://").rsplit(UNKNOWN_PART).next().unwrap_or_default().trim_start_matches('/');
    let alike: Vec<_> = scripts.files.keys().filter(|file| base_name(file) == base_name(known)).collect();
    match (scripts.script_at(folder_of(from), known), &alike[..]) {
        _ if path.starts_with("http") || known.is_empty() => path.to_owned(),
        (Some((file, _)), _) | (None, &[file]) => file.clone(),
        _ => path.to_owned(),
    }
}
