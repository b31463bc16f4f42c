//! A small client of the DevTools protocol: calls, and the events that arrive between them.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use miette::{IntoDiagnostic, Report, Result, miette};
use sandbox::{Command, Sandbox};
use serde_json::{Value, json};
use tungstenite::protocol::WebSocketConfig;
use tungstenite::{HandshakeError, Message, WebSocket};

use super::Endpoint;
use crate::Cancel;

/// How often a wait looks at its deadline and at Ctrl-C.
const TICK: Duration = Duration::from_millis(25);
const CALL_DEADLINE: Duration = Duration::from_secs(60);
const MAX_MESSAGE_BYTES: usize = 256 << 20;
/// Further events are dropped until these are taken.
const MAX_WAITING_EVENTS: usize = 100_000;
/// Joins its standard streams to a port inside a sandbox, whose network the host cannot reach.
const RELAY: &str = "const s = net.connect(+process.argv[1], '127.0.0.1').setNoDelay(); process.stdin.pipe(s).pipe(process.stdout); s.on('close', () => process.stdin.destroy())";

trait Stream: Read + Write + Send {}
impl<T: Read + Write + Send> Stream for T {}

#[derive(Clone, Debug)]
pub struct Event {
    pub method: String,
    pub params: Value,
}

pub struct DevTools {
    socket: WebSocket<Box<dyn Stream>>,
    calls: u64,
    events: VecDeque<Event>,
    cancel: Cancel,
}

fn lost(cause: impl std::fmt::Display) -> Report {
    miette!(
        code = "devtools_closed",
        help = "the page or process may have ended",
        "the DevTools connection failed: {cause}"
    )
}

impl DevTools {
    /// To the socket at `path` of an endpoint on this machine.
    pub fn connect(endpoint: &Endpoint, path: &str, cancel: &Cancel) -> Result<Self> {
        let stream =
            TcpStream::connect_timeout(&endpoint.address(), CALL_DEADLINE).map_err(|error| endpoint.silent(error))?;
        stream.set_read_timeout(Some(TICK)).and_then(|()| stream.set_nodelay(true)).into_diagnostic()?;
        Self::over(Box::new(stream), &format!("ws://{}{path}", endpoint.address()), cancel)
    }

    /// To the Node process in a sandbox that says it is listening on `url`.
    pub fn connect_inside(sandbox: &Sandbox, url: &str, cancel: &Cancel) -> Result<Self> {
        let port = Endpoint::parse(url)?.address().port();
        let mut relay = sandbox.spawn(&Command::new("node").args(["-e", RELAY, &port.to_string()]))?;
        let (near, mut far) = host::socket_pair().into_diagnostic()?;
        let mut back = far.try_clone().into_diagnostic()?;
        std::thread::spawn(move || io::copy(&mut far, &mut relay.stdin));
        std::thread::spawn(move || {
            io::copy(&mut relay.stdout, &mut back).ok();
            // The relay lives only as long as its handle does.
            drop(relay.handle);
            back.shutdown(std::net::Shutdown::Both)
        });
        near.set_read_timeout(Some(TICK)).into_diagnostic()?;
        Self::over(Box::new(near), url, cancel)
    }

    fn over(stream: Box<dyn Stream>, url: &str, cancel: &Cancel) -> Result<Self> {
        let limits = WebSocketConfig::default()
            .max_message_size(Some(MAX_MESSAGE_BYTES))
            .max_frame_size(Some(MAX_MESSAGE_BYTES));
        let deadline = Instant::now() + CALL_DEADLINE;
        let mut step = tungstenite::client::client_with_config(url, stream, Some(limits));
        loop {
            cancel.check()?;
            step = match step {
                Ok((socket, _)) => {
                    return Ok(Self { socket, calls: 0, events: VecDeque::new(), cancel: cancel.clone() });
                }
                Err(HandshakeError::Interrupted(waiting)) if Instant::now() < deadline => waiting.handshake(),
                Err(HandshakeError::Interrupted(_)) => return Err(lost("it did not answer")),
                Err(HandshakeError::Failure(error)) => return Err(lost(error)),
            };
        }
    }

    /// Waits one tick for a message. An event is queued, and a reply is returned.
    fn receive(&mut self) -> Result<Option<Value>> {
        self.cancel.check()?;
        let mut message: Value = match self.socket.read() {
            Ok(Message::Text(text)) => serde_json::from_str(&well_formed(&text)).unwrap_or_default(),
            Ok(_) => return Ok(None),
            Err(tungstenite::Error::Io(error))
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted) =>
            {
                return Ok(None);
            }
            Err(error) => return Err(lost(error)),
        };
        let Some(method) = message["method"].as_str().map(str::to_owned) else { return Ok(Some(message)) };
        if self.events.len() < MAX_WAITING_EVENTS {
            self.events.push_back(Event { method, params: message["params"].take() });
        }
        Ok(None)
    }

    /// Sends a command without waiting for its result, and gives its id.
    pub fn send(&mut self, method: &str, params: Value) -> Result<u64> {
        self.calls += 1;
        let message = json!({"id": self.calls, "method": method, "params": params}).to_string();
        self.socket.send(Message::text(message)).map_err(lost).map(|()| self.calls)
    }

    /// A command's result. If the other side refuses it, the error's code is `devtools_refused`.
    pub fn call(&mut self, method: &str, params: Value) -> Result<Value> {
        let id = self.send(method, params)?;
        let deadline = Instant::now() + CALL_DEADLINE;
        while Instant::now() < deadline {
            if let Some(mut reply) = self.receive()?.filter(|reply| reply["id"] == id) {
                return match reply["error"]["message"].as_str() {
                    Some(why) => Err(miette!(code = "devtools_refused", "{method} was refused: {why:.300}")),
                    None => Ok(reply["result"].take()),
                };
            }
        }
        Err(miette!(code = "timeout", help = "the page may be paused, or showing a dialog", "{method} got no answer"))
    }

    /// As [`Self::call`], for a command that only some kinds of target have.
    pub fn offer(&mut self, method: &str, params: Value) -> Result<Option<Value>> {
        match self.call(method, params) {
            Err(error) if error.code().is_some_and(|code| code.to_string() == "devtools_refused") => Ok(None),
            result => result.map(Some),
        }
    }

    /// The next event, or `None` if there is none by `deadline`.
    pub fn event(&mut self, deadline: Instant) -> Result<Option<Event>> {
        while self.events.is_empty() && Instant::now() < deadline {
            self.receive()?;
        }
        Ok(self.events.pop_front())
    }
}

/// JSON with each escape of half a surrogate pair replaced. JavaScript's strings can hold those, and Rust's cannot.
fn well_formed(json: &str) -> std::borrow::Cow<'_, str> {
    static ESCAPE: std::sync::LazyLock<Option<regex::Regex>> =
        std::sync::LazyLock::new(|| regex::Regex::new(r"(?i)\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f]\w\w)").ok());
    let mend = |found: &regex::Captures| found.get(1).map_or(found[0].to_owned(), |_| "\\ufffd".to_owned());
    ESCAPE.as_ref().map_or(json.into(), |escape| escape.replace_all(json, mend))
}
