//! A blocking MCP client, over stdio or Streamable HTTP, that bounds the size and the time of every answer.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use miette::{Report, Result, miette};
use serde::Deserialize;
use serde_json::{Value, json};
use settings::Secret;

use super::Mount;
use crate::Cancel;

const MAX_MESSAGE_BYTES: u64 = 32 << 20;
const MAX_PAGES: usize = 100;
/// A server may be installing itself, or loading an engine.
const GREETING: Duration = Duration::from_secs(90);
const FAREWELL: Duration = Duration::from_secs(2);
/// IDA gives its slowest tools three minutes.
const PATIENCE: Duration = Duration::from_secs(240);

/// A message from the server, or why no more will come.
type Incoming = Result<Value, String>;

/// A tool as its server describes it.
#[derive(Clone, Deserialize)]
pub(super) struct Offered {
    pub name: String,
    pub description: Option<String>,
    #[serde(rename = "inputSchema", default)]
    pub schema: Value,
}

pub(super) struct Link {
    name: String,
    hint: String,
    outgoing: Sender<Value>,
    incoming: Receiver<Incoming>,
    sent: u64,
    broken: bool,
    server: Option<Server>,
    pub tools: Vec<Offered>,
}

struct Server {
    process: Child,
    last_said: Arc<Mutex<String>>,
    _folder: tempfile::TempDir,
}

impl Link {
    pub fn open(mount: &Mount, cancel: &Cancel) -> Result<Link> {
        let (outgoing, to_send) = mpsc::channel();
        let (received, incoming) = mpsc::sync_channel(16);
        let name = mount.name.clone();
        let hint = mount.hint();
        let mut link = Link { name, hint, outgoing, incoming, sent: 0, broken: false, server: None, tools: Vec::new() };
        if let Some(url) = mount.url.clone() {
            let token = mount.stated.token_variable.as_deref().and_then(Secret::from_variable);
            std::thread::spawn(move || post_all(&url, token.as_ref(), &to_send, &received));
        } else {
            link.server = Some(start(mount, to_send, received).map_err(|why| link.failure(&why))?);
        }
        let client = json!({"name": "reprove", "version": env!("CARGO_PKG_VERSION")});
        let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
        link.ask_within(GREETING, "initialize", hello, cancel)?;
        link.send(json!({"method": "notifications/initialized"}));
        let mut params = json!({});
        for _ in 0..MAX_PAGES {
            let mut page = link.ask_within(GREETING, "tools/list", params, cancel)?;
            let tools = Vec::<Offered>::deserialize(page["tools"].take());
            let tools = tools.map_err(|error| link.failure(&format!("its list of tools is malformed: {error}")))?;
            link.tools.extend(tools);
            let Some(cursor) = page["nextCursor"].as_str() else { break };
            params = json!({"cursor": cursor});
        }
        Ok(link)
    }

    pub fn is_broken(&self) -> bool {
        self.broken
    }

    pub fn ask(&mut self, method: &str, params: Value, cancel: &Cancel) -> Result<Value> {
        self.ask_within(PATIENCE, method, params, cancel)
    }

    fn send(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        // If the other end is gone, `incoming` says why.
        drop(self.outgoing.send(message));
    }

    fn ask_within(&mut self, patience: Duration, method: &str, params: Value, cancel: &Cancel) -> Result<Value> {
        self.sent += 1;
        self.send(json!({"id": self.sent, "method": method, "params": params}));
        // Until an answer comes, nothing else may be asked on this connection.
        self.broken = true;
        let started = Instant::now();
        while started.elapsed() < patience {
            cancel.check()?;
            let mut message = match self.incoming.recv_timeout(Duration::from_millis(50)) {
                Ok(message) => message.map_err(|why| self.failure(&why))?,
                Err(RecvTimeoutError::Timeout) => continue,
                Err(RecvTimeoutError::Disconnected) => return Err(self.failure("it has ended")),
            };
            match (message["method"].as_str(), message.get("id")) {
                (None, Some(id)) if *id == self.sent => {
                    self.broken = false;
                    return match message.get("error") {
                        Some(error) => {
                            Err(miette!(code = "mount_error", "{} answered: {:.2000}", self.name, error.to_string()))
                        }
                        None => Ok(message["result"].take()),
                    };
                }
                (Some("ping"), Some(id)) => self.send(json!({"id": id, "result": {}})),
                // A server gets no model, no roots and no word with the user.
                (Some(_), Some(id)) => {
                    self.send(json!({"id": id, "error": {"code": -32601, "message": "not offered"}}))
                }
                _ => {}
            }
        }
        Err(self.failure(&format!("it gave no answer in {} s", patience.as_secs())))
    }

    fn failure(&self, why: &str) -> Report {
        let said =
            self.server.as_ref().map(|server| server.last_said.lock().unwrap_or_else(PoisonError::into_inner).clone());
        let said =
            said.filter(|said| !said.is_empty()).map(|said| format!("; it last said {said:?}")).unwrap_or_default();
        miette!(code = "mount_down", help = self.hint.clone(), "the mount {} does not answer: {why}{said}", self.name)
    }
}

impl Drop for Link {
    /// Gives an HTTP session time to be ended, since a server may have few of them.
    fn drop(&mut self) {
        self.outgoing = mpsc::channel().0;
        if self.server.is_none() && !self.broken {
            drop(self.incoming.recv_timeout(FAREWELL));
        }
    }
}

/// The next line, if it is of a bearable size.
fn line(from: &mut impl BufRead) -> Result<Option<String>, String> {
    let mut bytes = Vec::new();
    match from.take(MAX_MESSAGE_BYTES).read_until(b'\n', &mut bytes).map_err(|error| error.to_string())? as u64 {
        0 => Ok(None),
        MAX_MESSAGE_BYTES => Err(format!("it sent a message of over {} MiB", MAX_MESSAGE_BYTES >> 20)),
        _ => Ok(Some(String::from_utf8_lossy(&bytes).into_owned())),
    }
}

/// The server runs on the host, so it gets an empty folder and none of the user's keys.
fn start(mount: &Mount, to_send: Receiver<Value>, received: SyncSender<Incoming>) -> Result<Server, String> {
    let mut words = mount.command.iter().map(|word| host::typed_path(Path::new(""), word));
    let program = words.next().ok_or("it has no command")?;
    let folder = tempfile::tempdir().map_err(|error| error.to_string())?;
    let passed = ["PATH", "HOME"]
        .iter()
        .chain(host::NEEDED_VARIABLES)
        .chain(mount.preset.map(|preset| preset.variables).unwrap_or_default())
        .copied()
        .chain(mount.stated.variables.iter().flatten().map(String::as_str));
    let mut process = host::in_own_group(&mut Command::new(&program))
        .args(words)
        .env_clear()
        .envs(passed.filter_map(|name| Some((name, std::env::var_os(name)?))))
        .current_dir(&folder)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .map_err(|error| format!("{} cannot be started: {error}", program.display()))?;
    let (Some(mut stdin), Some(stdout), Some(stderr)) =
        (process.stdin.take(), process.stdout.take(), process.stderr.take())
    else {
        unreachable!("all three streams are piped")
    };
    let last_said = Arc::new(Mutex::new(String::new()));
    let said = last_said.clone();
    std::thread::spawn(move || {
        to_send.iter().try_for_each(|message| stdin.write_all(format!("{message}\n").as_bytes()))
    });
    std::thread::spawn(move || {
        let mut stderr = BufReader::new(stderr);
        while let Ok(Some(text)) = line(&mut stderr) {
            *said.lock().unwrap_or_else(PoisonError::into_inner) = format!("{:.300}", text.trim());
        }
    });
    std::thread::spawn(move || {
        let mut stdout = BufReader::new(stdout);
        // Servers that print a banner are common, so what is not JSON is passed over.
        let parse = |text: String| serde_json::from_str(&text).ok();
        let mut messages =
            std::iter::from_fn(|| line(&mut stdout).transpose()).filter_map(|text| text.map(parse).transpose());
        drop(messages.try_for_each(|message| received.send(message)));
    });
    Ok(Server { process, last_said, _folder: folder })
}

impl Drop for Server {
    fn drop(&mut self) {
        host::end_group(&mut self.process);
    }
}

fn post_all(url: &str, token: Option<&Secret>, to_send: &Receiver<Value>, received: &SyncSender<Incoming>) {
    let client = settings::web_client(url, PATIENCE);
    let mut headers = vec![("Accept", "application/json, text/event-stream".to_owned())];
    headers.extend(token.map(|token| ("Authorization", format!("Bearer {}", token.expose()))));
    let posted = to_send.iter().try_for_each(|message| {
        let request = headers.iter().fold(client.post(url), |request, (name, value)| request.header(*name, value));
        let response = request.content_type("application/json").send(message.to_string());
        let response = response.map_err(|error| format!("{url}: {error}"))?;
        let header = |name: &str| Some(response.headers().get(name)?.to_str().ok()?.to_owned());
        if !response.status().is_success() {
            return Err(format!("{url} gave HTTP {}", response.status()));
        }
        if message.get("id").is_none() || message.get("method").is_none() {
            return Ok(());
        }
        let is_greeting = message["method"] == "initialize";
        headers.extend(header("mcp-session-id").filter(|_| is_greeting).map(|id| ("Mcp-Session-Id", id)));
        let streams = header("content-type").is_some_and(|kind| kind.starts_with("text/event-stream"));
        let mut body = BufReader::new(response.into_body().into_reader().take(MAX_MESSAGE_BYTES));
        let answer = if streams { last_event(&mut body)? } else { serde_json::from_reader(body).map_err(malformed)? };
        let version = answer["result"]["protocolVersion"].as_str().filter(|_| is_greeting);
        headers.extend(version.map(|version| ("MCP-Protocol-Version", version.to_owned())));
        received.send(Ok(answer)).map_err(|error| error.to_string())
    });
    drop(posted.map_err(|why| received.send(Err(why))));
    if headers.iter().any(|(name, _)| *name == "Mcp-Session-Id") {
        drop(headers.iter().fold(client.delete(url), |request, (name, value)| request.header(*name, value)).call());
    }
}

fn malformed(error: serde_json::Error) -> String {
    format!("its answer is not JSON of at most {} MiB: {error}", MAX_MESSAGE_BYTES >> 20)
}

/// The response that ends a stream of events.
fn last_event(body: &mut impl BufRead) -> Incoming {
    let mut data = String::new();
    while let Some(text) = line(body)? {
        data += text.strip_prefix("data:").unwrap_or_default();
        if text.trim().is_empty() && !data.trim().is_empty() {
            let message: Value = serde_json::from_str(&std::mem::take(&mut data)).map_err(malformed)?;
            if message.get("method").is_none() {
                return Ok(message);
            }
        }
    }
    Err("its stream ended with no answer".into())
}
