//! Streamable HTTP: what each request is answered with.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use rmcp::model::{ClientJsonRpcMessage, InitializeRequestParams, ProtocolVersion};
use serde::Deserialize;
use serde_json::{Value, json};

use super::rules::Rules;
use super::sessions::{Call, Refusal, Shared};

const SESSION: &str = "mcp-session-id";
const BODY_DEADLINE: Duration = Duration::from_secs(30);

/// Why a request is turned away. The reason never quotes the request.
struct Denial(StatusCode, &'static str);

pub(super) fn router(rules: Arc<Rules>, sessions: Shared) -> Router {
    Router::new().fallback(answer).with_state((rules, sessions))
}

async fn answer(State((rules, sessions)): State<(Arc<Rules>, Shared)>, request: Request) -> Result<Response, Denial> {
    let headers = request.headers();
    if !rules.is_for_us(headers) {
        return Err(Denial(StatusCode::FORBIDDEN, "this Host or Origin is not in REPROVE_BRIDGE_ALLOWED_HOSTS"));
    }
    match (request.method().clone(), request.uri().path()) {
        (Method::GET, "/healthz") => {
            Ok(Json(json!({"status": "ok", "sessions": sessions.lock().count()})).into_response())
        }
        _ if !rules.has_token(headers) => {
            Err(Denial(StatusCode::UNAUTHORIZED, "send the bridge's token as a Bearer token"))
        }
        (Method::POST, "/mcp") => post(&rules, &sessions, request).await,
        (Method::DELETE, "/mcp") if sessions.lock().end(session(headers)?) => {
            Ok(StatusCode::NO_CONTENT.into_response())
        }
        (Method::DELETE, "/mcp") => Err(Refusal::Unknown.into()),
        (_, "/mcp") if session(headers).is_ok_and(|session| !sessions.lock().has(session)) => {
            Err(Refusal::Unknown.into())
        }
        // The server says nothing unasked, so it offers no stream to GET.
        (_, "/mcp") => Err(Denial(StatusCode::METHOD_NOT_ALLOWED, "/mcp takes POST and DELETE")),
        _ => Err(Denial(StatusCode::NOT_FOUND, "MCP is at /mcp")),
    }
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

fn session(headers: &HeaderMap) -> Result<&str, Denial> {
    text(headers, SESSION).ok_or(Denial(StatusCode::BAD_REQUEST, "send `initialize` first, then its Mcp-Session-Id"))
}

async fn post(rules: &Rules, sessions: &Shared, request: Request) -> Result<Response, Denial> {
    let headers = request.headers().clone();
    let message = read(request, rules.max_body_bytes).await?;
    if message["method"] == "initialize" && !headers.contains_key(SESSION) {
        return initialize(rules, sessions, &message).await;
    }
    let session = session(&headers)?;
    let known = |version: &str| ProtocolVersion::KNOWN_VERSIONS.iter().any(|known| known.as_str() == version);
    if !text(&headers, "mcp-protocol-version").is_none_or(known) {
        return Err(Denial(StatusCode::BAD_REQUEST, "this MCP-Protocol-Version is not supported"));
    }
    let Some(call) = sessions.send(session, &message)? else { return Ok(StatusCode::ACCEPTED.into_response()) };
    let streams = text(&headers, "accept").is_some_and(|accepted| accepted.contains("text/event-stream"));
    if streams && message.pointer("/params/_meta/progressToken").is_some() {
        let events = futures_util::stream::unfold(call, async |mut call| {
            let event = Event::default().data(call.messages.recv().await?.to_string());
            Some((Ok::<_, Infallible>(event), call))
        });
        return Ok(Sse::new(events).keep_alive(KeepAlive::default()).into_response());
    }
    match response(call).await {
        Some(response) => Ok(Json(response).into_response()),
        // It was cancelled, and the protocol gives that no response.
        None if sessions.lock().has(session) => Ok(StatusCode::ACCEPTED.into_response()),
        None => Err(Refusal::Unknown.into()),
    }
}

async fn read(request: Request, limit: usize) -> Result<Value, Denial> {
    const TOO_LARGE: Denial = Denial(StatusCode::PAYLOAD_TOO_LARGE, "the body is over REPROVE_BRIDGE_MAX_BODY_BYTES");
    let kind = text(request.headers(), "content-type").and_then(|kind| kind.split(';').next());
    if !kind.is_some_and(|kind| kind.trim().eq_ignore_ascii_case("application/json")) {
        return Err(Denial(StatusCode::UNSUPPORTED_MEDIA_TYPE, "the body must be application/json"));
    }
    let body = tokio::time::timeout(BODY_DEADLINE, axum::body::to_bytes(request.into_body(), limit)).await;
    let body = body.map_err(|_| Denial(StatusCode::REQUEST_TIMEOUT, "the body came too slowly"))?.or(Err(TOO_LARGE))?;
    let message: Value =
        serde_json::from_slice(&body).or(Err(Denial(StatusCode::BAD_REQUEST, "the body is not JSON")))?;
    // A request whose id the session cannot read would pass for a notification, and never be answered.
    let is_request = message.get("method").is_some() && message.get("id").is_some();
    match ClientJsonRpcMessage::deserialize(&message) {
        Ok(read) if is_request == matches!(read, ClientJsonRpcMessage::Request(_)) => Ok(message),
        _ => Err(Denial(StatusCode::BAD_REQUEST, "the body is not one JSON-RPC message")),
    }
}

async fn initialize(rules: &Rules, sessions: &Shared, message: &Value) -> Result<Response, Denial> {
    /// Ends a session whose id no client has learnt.
    struct Unclaimed<'a>(&'a Shared, String);
    impl Drop for Unclaimed<'_> {
        fn drop(&mut self) {
            self.0.lock().end(&self.1);
        }
    }
    if message.get("id").is_none() || InitializeRequestParams::deserialize(&message["params"]).is_err() {
        return Err(Denial(
            StatusCode::BAD_REQUEST,
            "initialize needs an id, protocolVersion, capabilities and clientInfo",
        ));
    }
    let mut session = Unclaimed(sessions, sessions.start(rules.max_sessions)?);
    let answered = match sessions.send(&session.1, message)? {
        Some(call) => response(call).await,
        None => None,
    };
    let answered = answered.ok_or(Denial(StatusCode::INTERNAL_SERVER_ERROR, "the session ended at its start"))?;
    let claimed = answered.get("result").map(|_| [(SESSION, std::mem::take(&mut session.1))]);
    Ok((claimed, Json(answered)).into_response())
}

async fn response(mut call: Call) -> Option<Value> {
    loop {
        let message = call.messages.recv().await?;
        if message.get("method").is_none() {
            return Some(message);
        }
    }
}

impl From<Refusal> for Denial {
    fn from(refusal: Refusal) -> Denial {
        match refusal {
            Refusal::Full => Denial(StatusCode::SERVICE_UNAVAILABLE, "all of REPROVE_BRIDGE_MAX_SESSIONS are in use"),
            Refusal::Unknown => Denial(StatusCode::NOT_FOUND, "there is no such session; send `initialize` again"),
            Refusal::SameId => Denial(StatusCode::CONFLICT, "a request with this id is still open"),
            Refusal::Busy => Denial(StatusCode::TOO_MANY_REQUESTS, "this session has too many requests open"),
            Refusal::Failed(error) => {
                eprintln!("cannot start a session: {error}");
                Denial(StatusCode::SERVICE_UNAVAILABLE, "no session can be started now")
            }
        }
    }
}

impl IntoResponse for Denial {
    fn into_response(self) -> Response {
        let Denial(status, message) = self;
        let error = json!({"jsonrpc": "2.0", "id": null, "error": {"code": -32600, "message": message}});
        let advice = match status {
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            StatusCode::METHOD_NOT_ALLOWED => Some((header::ALLOW, "POST, DELETE")),
            StatusCode::SERVICE_UNAVAILABLE | StatusCode::TOO_MANY_REQUESTS => Some((header::RETRY_AFTER, "5")),
            _ => None,
        };
        (status, advice.map(|(name, value)| [(name, HeaderValue::from_static(value))]), Json(error)).into_response()
    }
}
