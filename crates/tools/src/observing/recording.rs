//! What a page or a Node process does while it is watched: scripts, requests, console, and the functions that ran.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, Instant};

use miette::Result;
use serde::Serialize;
use serde_json::{Value, json};
use target::formats::{Lines, Position};

use super::arguments::{self, Arguments};
use super::{DevTools, Event};
use crate::reading::clip;

/// The most of each kind of thing that is kept.
const MOST: usize = 20_000;
const BINDING: &str = "__reproveRequest";
/// Node has no Network domain before 22, and none without a flag after. Its diagnostics channels say the same.
const WATCH_REQUESTS: &str = r#"(() => {
  const channels = require("node:diagnostics_channel"), report = globalThis.__reproveRequest;
  process.execArgv = process.execArgv.filter((flag) => flag !== "--inspect-brk=127.0.0.1:0");
  const sent = (request) => `${request.protocol}//${request.getHeader("host")}${request.path}`;
  const listeners = {
    "http.client.request.start": ({ request }) => report(`sent ${request.method} ${sent(request)}`),
    "undici:request:create": ({ request }) => report(`sent ${request.method} ${request.origin}${request.path}`),
    "http.server.request.start": ({ request }) => report(`received ${request.method} ${request.url}`),
  };
  const held = Object.entries(listeners).map(([name, listener]) => [channels.channel(name), listener]);
  held.forEach(([channel, listener]) => channel.subscribe(listener));
  report.stop = () => { held.forEach(([channel, listener]) => channel.unsubscribe(listener)); delete globalThis.__reproveRequest; };
})()"#;

#[derive(Serialize)]
pub(super) struct Script {
    pub url: String,
    pub size: u64,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub source_map: String,
    /// Where it starts in its page.
    #[serde(skip)]
    start: Position,
}

#[derive(Serialize)]
pub(super) struct Request {
    pub method: String,
    pub url: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub status: Option<u64>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub error: String,
}

#[derive(Serialize)]
pub(super) struct Said {
    pub level: String,
    pub text: String,
}

pub(super) struct Ran {
    pub url: String,
    pub at: Position,
    pub name: String,
    pub calls: u64,
}

pub(super) struct Recording {
    pub tools: DevTools,
    pub is_node: bool,
    pub scripts: BTreeMap<u64, Script>,
    pub requests: Vec<Request>,
    pub console: Vec<Said>,
    pub arguments: Option<Arguments>,
    /// Each URL that the page itself went to.
    pub visited: Vec<String>,
    /// The process has nothing left to do, and waits for this to let go of it.
    pub has_ended: bool,
    request_places: HashMap<String, usize>,
    /// The functions that ran with no action, by script and offset.
    background: HashSet<(u64, u64)>,
}

fn text(value: &Value) -> String {
    clip(value.as_str().unwrap_or_default())
}

/// A value as a console would print it.
pub(super) fn printed(object: &Value) -> String {
    let property = |one: &Value| format!("{}: {}", text(&one["name"]), text(&one["value"]));
    match (&object["value"], object["preview"]["properties"].as_array().filter(|_| object["subtype"] != "error")) {
        (Value::String(text), _) => clip(text),
        (Value::Null, Some(all)) => clip(&format!("{{{}}}", all.iter().map(property).collect::<Vec<_>>().join(", "))),
        (Value::Null, None) => {
            text(["description", "subtype", "type"].iter().find_map(|key| object.get(key)).unwrap_or(&Value::Null))
        }
        (value, _) => clip(&value.to_string()),
    }
}

impl Recording {
    pub fn start(mut tools: DevTools, arguments: Option<Arguments>) -> Result<Self> {
        let is_node = tools.offer("NodeRuntime.notifyWhenWaitingForDisconnect", json!({"enabled": true}))?.is_some();
        for domain in ["Runtime", "Debugger", "Profiler"] {
            tools.call(&format!("{domain}.enable"), json!({}))?;
        }
        if is_node {
            tools.call("Runtime.addBinding", json!({"name": BINDING}))?;
        } else {
            for domain in ["Network", "Page", "Log"] {
                tools.offer(&format!("{domain}.enable"), json!({}))?;
            }
        }
        tools.call("Profiler.startPreciseCoverage", json!({"callCount": true, "detailed": false}))?;
        let (scripts, requests, console, request_places, background) = Default::default();
        let mut own = Self {
            tools,
            is_node,
            scripts,
            requests,
            console,
            arguments,
            visited: Vec::new(),
            has_ended: false,
            request_places,
            background,
        };
        own.watch_requests()?;
        own.tools.call("Profiler.takePreciseCoverage", json!({}))?;
        Ok(own)
    }

    /// Starts to record arguments, and lets a process that waits for its debugger run.
    pub fn begin(&mut self) -> Result<()> {
        self.arguments.as_mut().map(|arguments| arguments.start(&mut self.tools)).transpose()?;
        self.tools.offer("Runtime.runIfWaitingForDebugger", json!({})).map(drop)
    }

    /// Does nothing before Node has set itself up, or when it has been done.
    fn watch_requests(&mut self) -> Result<()> {
        let expression = format!("globalThis.{BINDING} && !{BINDING}.stop && {WATCH_REQUESTS}");
        let call = json!({"expression": expression, "includeCommandLineAPI": true, "silent": true});
        self.is_node.then(|| self.tools.offer("Runtime.evaluate", call)).transpose().map(drop)
    }

    /// Takes events for so long, or until `is_over` or the process ends.
    pub fn watch(&mut self, time: Duration, is_over: impl Fn() -> bool) -> Result<()> {
        let deadline = Instant::now() + time;
        while Instant::now() < deadline && !self.has_ended && !is_over() {
            let event = self.tools.event(deadline.min(Instant::now() + Duration::from_millis(100)))?;
            event.map(|event| self.note(event)).transpose()?;
        }
        Ok(())
    }

    fn note(&mut self, Event { method, params }: Event) -> Result<()> {
        let request = self.request_places.get(params["requestId"].as_str().unwrap_or_default()).copied();
        let mut say = |level: String, text: String| {
            self.console.extend((self.console.len() < MOST).then_some(Said { level, text }))
        };
        match &*method {
            "Debugger.paused" => {
                self.watch_requests()?;
                self.tools.send("Debugger.resume", json!({}))?;
            }
            "NodeRuntime.waitingForDisconnect" => self.has_ended = true,
            "Page.frameNavigated" if params["frame"].get("parentId").is_none() => {
                self.visited.push(params["frame"]["url"].as_str().unwrap_or_default().to_owned());
            }
            "Runtime.consoleAPICalled" => {
                let arguments: Vec<_> = params["args"].as_array().into_iter().flatten().map(printed).collect();
                say(text(&params["type"]), clip(&arguments.join(" ")));
            }
            "Runtime.exceptionThrown" => say("exception".into(), printed(&params["exceptionDetails"]["exception"])),
            "Log.entryAdded" => say(text(&params["entry"]["level"]), text(&params["entry"]["text"])),
            "Debugger.scriptParsed" if self.scripts.len() < MOST => {
                let number = |key: &str| params[key].as_u64().unwrap_or_default();
                let url = text(&params["url"]);
                let map = text(&params["sourceMapURL"]);
                let start = Position { line: number("startLine") as u32, column: number("startColumn") as u32 };
                let source_map = if map.starts_with("data:") { "(inline)".into() } else { map };
                if !url.is_empty() && !url.starts_with("node:") && !url.starts_with("evalmachine") {
                    self.scripts.insert(script_id(&params), Script { url, size: number("length"), source_map, start });
                }
            }
            "Network.requestWillBeSent" | "Network.webSocketCreated" if self.requests.len() < MOST => {
                if let Some(place) = request {
                    self.requests[place].status = params["redirectResponse"]["status"].as_u64();
                }
                self.request_places.insert(text(&params["requestId"]), self.requests.len());
                let (method, url, kind) = match params.get("request") {
                    Some(sent) => (text(&sent["method"]), text(&sent["url"]), text(&params["type"]).to_lowercase()),
                    None => ("GET".into(), text(&params["url"]), "websocket".into()),
                };
                self.requests.push(Request { method, url, kind, status: None, error: String::new() });
            }
            "Network.responseReceived" => {
                if let Some(place) = request {
                    self.requests[place].status = params["response"]["status"].as_u64();
                }
            }
            "Network.loadingFailed" => {
                if let Some(place) = request {
                    self.requests[place].error = text(&params["errorText"]);
                }
            }
            "Runtime.bindingCalled" if params["name"] == BINDING && self.requests.len() < MOST => {
                if let [kind, method, url] = text(&params["payload"]).splitn(3, ' ').collect::<Vec<_>>()[..] {
                    let method = method.into();
                    let url = url.into();
                    let kind = kind.into();
                    self.requests.push(Request { method, url, kind, status: None, error: String::new() });
                }
            }
            "Runtime.bindingCalled" if params["name"] == arguments::BINDING => {
                let said = params["payload"].as_str().unwrap_or_default();
                self.arguments.as_mut().map(|arguments| arguments.note(&mut self.tools, said)).transpose()?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Each function that has run since the last time: its script, its offset, its name and how often.
    fn take_coverage(&mut self) -> Result<Vec<(u64, u64, String, u64)>> {
        let taken = self.tools.call("Profiler.takePreciseCoverage", json!({}))?;
        while let Some(event) = self.tools.event(Instant::now())? {
            self.note(event)?;
        }
        let mut ran = Vec::new();
        for script in
            taken["result"].as_array().into_iter().flatten().filter(|one| self.scripts.contains_key(&script_id(one)))
        {
            for function in script["functions"].as_array().into_iter().flatten() {
                let number = |key: &str| function["ranges"][0][key].as_u64().unwrap_or_default();
                let name = text(&function["functionName"]);
                // A script's top level is reported as a function, and so are a class's initialisers.
                let is_whole = number("startOffset") == 0 && name.is_empty() || name.starts_with('<');
                ran.extend(
                    (number("count") > 0 && !is_whole)
                        .then(|| (script_id(script), number("startOffset"), name, number("count"))),
                );
            }
        }
        Ok(ran)
    }

    /// Watches for so long, and leaves whatever runs meanwhile out of [`Self::finish`].
    pub fn learn_background(&mut self, time: Duration) -> Result<usize> {
        self.tools.offer("Runtime.runIfWaitingForDebugger", json!({}))?;
        self.watch(time, || false)?;
        self.background = self.take_coverage()?.into_iter().map(|(script, offset, ..)| (script, offset)).collect();
        Ok(self.background.len())
    }

    /// The functions that ran, those that ran least often first. An action's own code runs once or twice.
    pub fn finish(&mut self) -> Result<Vec<Ran>> {
        let mut ran = Vec::new();
        let mut sources = HashMap::new();
        for (id, offset, name, calls) in self.take_coverage()? {
            if self.background.contains(&(id, offset)) {
                continue;
            }
            if let std::collections::hash_map::Entry::Vacant(slot) = sources.entry(id) {
                let source = self.tools.offer("Debugger.getScriptSource", json!({"scriptId": id.to_string()}))?;
                slot.insert(source.map(|source| Lines::of(source["scriptSource"].as_str().unwrap_or_default())));
            }
            let (Some(lines), script) = (&sources[&id], &self.scripts[&id]) else { continue };
            let Position { line, column } = lines.position(lines.offset_of_unit(offset as u32));
            let column = column.saturating_add(if line == 1 { script.start.column } else { 0 });
            ran.push(Ran {
                url: script.url.clone(),
                at: Position { line: line.saturating_add(script.start.line), column },
                name,
                calls,
            });
        }
        ran.sort_by_key(|function| (function.url.contains("node_modules/"), function.calls));
        if self.is_node && !self.has_ended {
            self.tools.offer("Runtime.evaluate", json!({"expression": format!("{BINDING}.stop()"), "silent": true}))?;
        }
        if self.arguments.is_some() && !self.has_ended {
            let expression = format!("delete globalThis.{}", arguments::BINDING);
            self.tools.offer("Runtime.evaluate", json!({"expression": expression, "silent": true}))?;
        }
        self.tools.call("Profiler.stopPreciseCoverage", json!({}))?;
        Ok(ran)
    }
}

fn script_id(script: &Value) -> u64 {
    script["scriptId"].as_str().and_then(|id| id.parse().ok()).unwrap_or_default()
}
