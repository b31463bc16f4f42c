//! A scripted model on loopback. It speaks chat completions and, for Claude Code, the Messages API.
//!
//! A script is a function of the request alone, so like a real model it knows only what it was sent.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Orchestrator,
    Triage,
    Specialist,
    Builder,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub head: String,
    pub body: Value,
}

#[derive(Clone)]
pub enum Say {
    Text(String),
    Calls(Vec<(&'static str, Value)>),
    /// The provider's own signal for a refusal.
    Refusal,
    /// An HTTP response from its status onwards.
    Raw(String),
}

pub fn text(text: impl Into<String>) -> Say {
    Say::Text(text.into())
}

pub fn call(name: &'static str, input: Value) -> Say {
    Say::Calls(vec![(name, input)])
}

/// What a model that can call tools answers when it is tried.
pub fn pass_trial(request: &Request) -> Say {
    if request.turn() == 0 { call("look_up", json!({"name": "colour"})) } else { text(request.news()) }
}

pub fn error(status: u16, headers: &str, error: Value) -> Say {
    Say::Raw(format!("{status} Error\r\n{headers}Content-Type: application/json\r\n\r\n{}", json!({"error": error})))
}

pub fn stream(chunks: &[Value]) -> Say {
    let events: String = chunks.iter().map(|chunk| format!(": keep-alive\n\ndata: {chunk}\n\n")).collect();
    Say::Raw(format!("200 OK\r\nContent-Type: text/event-stream\r\n\r\n{events}data: [DONE]\n\n"))
}

/// Every string in `value`, in order.
pub fn strings(value: &Value) -> String {
    match value {
        Value::String(text) => format!("{text}\n"),
        Value::Array(items) => items.iter().map(strings).collect(),
        Value::Object(fields) => fields.values().map(strings).collect(),
        _ => String::new(),
    }
}

impl Request {
    fn is_chat(&self) -> bool {
        let routes = ["chat/completions ", "messages?", "responses ", "systemone "];
        routes.iter().any(|route| self.head.starts_with(&format!("POST /v1/{route}")))
    }

    /// Whether it is one of the two requests with which a model is tried.
    pub fn is_trial(&self) -> bool {
        self.all().contains("Call look_up")
    }

    pub fn role(&self) -> Role {
        let system = strings(&self.body["system"]) + &strings(&self.messages()[0]);
        let openings = [
            ("You are the orchestrator", Role::Orchestrator),
            ("You are a specialist", Role::Specialist),
            ("You are room B", Role::Builder),
        ];
        openings.iter().find(|(opening, _)| system.contains(opening)).map_or(Role::Triage, |(_, role)| *role)
    }

    pub fn messages(&self) -> &[Value] {
        self.body["messages"].as_array().unwrap()
    }

    /// How many times the model has replied so far. Claude Code gets earlier replies in its system prompt.
    pub fn turn(&self) -> usize {
        let replies = self.messages().iter().filter(|message| message["role"] == "assistant").count();
        replies + strings(&self.body["system"]).matches("\n## You ").count()
    }

    /// All that the model is told.
    pub fn all(&self) -> String {
        strings(&self.body["system"]) + &strings(&self.body["messages"])
    }

    /// What is new since the model last spoke.
    pub fn news(&self) -> String {
        let new = self.messages().rsplit(|message| message["role"] == "assistant").next().unwrap();
        new.iter().map(strings).collect()
    }

    /// The evidence ids that end its tool results, in order.
    pub fn evidence(&self) -> Vec<String> {
        self.all()
            .split("evidence: ")
            .skip(1)
            .filter(|rest| rest.starts_with("ev_"))
            .map(|rest| rest[..19].to_owned())
            .collect()
    }

    pub fn tools(&self) -> Vec<&str> {
        let tools = self.body["tools"].as_array().unwrap().iter();
        tools.map(|tool| tool.get("function").unwrap_or(tool)["name"].as_str().unwrap()).collect()
    }
}

pub struct Model {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Model {
    pub fn start(script: impl Fn(&Request) -> Say + Send + Sync + 'static) -> Model {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let model = Model { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let requests = model.requests.clone();
        let script = Arc::new(script);
        std::thread::spawn(move || {
            for mut connection in listener.incoming().map(Result::unwrap) {
                let requests = requests.clone();
                let script = script.clone();
                std::thread::spawn(move || {
                    let response =
                        read(&connection).filter(Request::is_chat).map_or("404 Not Found\r\n\r\n".into(), |request| {
                            requests.lock().unwrap().push(request.clone());
                            respond(&request, script(&request))
                        });
                    // The client may have been killed on purpose.
                    drop(write!(connection, "HTTP/1.1 {}", response.replacen("\r\n", "\r\nConnection: close\r\n", 1)));
                });
            }
        });
        model
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    pub fn sent_to(&self, role: Role) -> Vec<Request> {
        self.requests().into_iter().filter(|request| request.role() == role).collect()
    }

    #[track_caller]
    pub fn last(&self, role: Role) -> Request {
        self.sent_to(role).pop().unwrap_or_else(|| panic!("nothing was sent to {role:?}"))
    }
}

/// One HTTP request. Its body is null where it has none.
pub fn read(connection: impl Read) -> Option<Request> {
    let mut reader = BufReader::new(connection);
    let mut head = String::new();
    while reader.read_line(&mut head).ok()? > 2 {}
    let length = head.to_lowercase().lines().find_map(|line| line.strip_prefix("content-length:")?.trim().parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body).ok()?;
    Some(Request { head, body: serde_json::from_slice(&body).unwrap_or_default() })
}

pub fn respond(request: &Request, say: Say) -> String {
    match say {
        Say::Raw(response) => response,
        say if request.head.starts_with("POST /v1/messages") => messages(request, say),
        say => respond(request, completion(request, say)),
    }
}

/// Each reply costs one cent. Text and arguments arrive in pieces, and the usage repeats the finish reason.
fn completion(request: &Request, say: Say) -> Say {
    let delta = |delta: Value| json!({"choices": [{"delta": delta}]});
    let pieces = |text: String| text.chars().collect::<Vec<_>>().chunks(97).map(String::from_iter).collect::<Vec<_>>();
    let mut chunks = Vec::new();
    let finish = match say {
        Say::Text(text) => {
            chunks.extend(pieces(text).into_iter().map(|piece| delta(json!({"content": piece}))));
            "stop"
        }
        Say::Calls(calls) => {
            for (index, (name, input)) in calls.iter().enumerate() {
                let part = |id: Value, function: Value| {
                    delta(json!({"tool_calls": [{"index": index, "id": id, "function": function}]}))
                };
                chunks.push(part(json!(format!("call_{}_{index}", request.turn())), json!({"name": name})));
                chunks.extend(
                    pieces(input.to_string()).into_iter().map(|piece| part(Value::Null, json!({"arguments": piece}))),
                );
            }
            "tool_calls"
        }
        Say::Refusal | Say::Raw(_) => "content_filter",
    };
    let finish = json!([{"delta": {}, "finish_reason": finish}]);
    let usage = json!({"prompt_tokens": request.body.to_string().len() / 4, "completion_tokens": 10, "cost": 0.01});
    chunks.extend([json!({"choices": finish}), json!({"choices": finish, "usage": usage})]);
    stream(&chunks)
}

fn messages(request: &Request, say: Say) -> String {
    let said = |text: &str| vec![(json!({"type": "text", "text": ""}), json!({"type": "text_delta", "text": text}))];
    let (blocks, stop) = match say {
        Say::Text(text) => (said(&text), "end_turn"),
        Say::Calls(calls) => {
            let block = |(index, (name, input)): (usize, &(&str, Value))| {
                let name = if name.starts_with(char::is_lowercase) && !name.starts_with("mcp__") {
                    format!("mcp__reprove__{name}")
                } else {
                    (*name).into()
                };
                let start = json!({
                    "type": "tool_use",
                    "id": format!("toolu_{}_{index}", request.turn()),
                    "name": name,
                    "input": {},
                });
                (start, json!({"type": "input_json_delta", "partial_json": input.to_string()}))
            };
            (calls.iter().enumerate().map(block).collect(), "tool_use")
        }
        Say::Refusal | Say::Raw(_) => (said("No."), "refusal"),
    };
    let message = json!({
        "id": format!("msg_{}", request.turn()), "type": "message", "role": "assistant", "model": request.body["model"],
        "content": [], "stop_reason": null, "usage": {"input_tokens": 1000, "output_tokens": 1},
    });
    let mut events = vec![json!({"type": "message_start", "message": message})];
    for (index, (start, delta)) in blocks.into_iter().enumerate() {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": start}));
        events.push(json!({"type": "content_block_delta", "index": index, "delta": delta}));
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    events.push(json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 10}}));
    events.push(json!({"type": "message_stop"}));
    let events: String =
        events.iter().map(|event| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap())).collect();
    format!("200 OK\r\nContent-Type: text/event-stream\r\n\r\n{events}")
}
