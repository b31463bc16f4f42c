//! Who may speak to the app, and what every answer carries.
//!
//! The token is in the path. A cookie would go to every other server on 127.0.0.1, since cookies ignore ports.

use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use axum::extract::{self, State};
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use desk::Desk;
use miette::{IntoDiagnostic, Result, miette};
use subtle::ConstantTimeEq;
use tools::Cancel;

use crate::request::{Request, link};
use crate::site::Site;

const MAX_BODY_BYTES: usize = 4 << 20;
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    form-action 'self'; base-uri 'none'; frame-ancestors 'none'";
const HEADERS: [(&str, &str); 5] = [
    ("content-security-policy", POLICY),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub struct Server {
    listener: TcpListener,
    door: Arc<Door>,
}

struct Door {
    site: Site,
    port: u16,
    token: String,
    /// Stands for the token once, where an address has to pass through a command line that other users can read.
    ticket: String,
    ticket_is_used: AtomicBool,
    first_page: String,
}

impl Server {
    /// Port 0 is any free one.
    pub fn bind(desk: Desk, port: u16, target: Option<&str>) -> Result<Server> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map_err(|error| {
            miette!(code = "usage", help = "choose another --port, or none", "cannot listen on port {port}: {error}")
        })?;
        listener.set_nonblocking(true).into_diagnostic()?;
        let secret = || uuid::Uuid::new_v4().simple().to_string();
        let token = secret();
        let port = listener.local_addr().into_diagnostic()?.port();
        let page = target.map_or("start".into(), |target| link("browse", &[("target", target)]));
        let door = Door {
            site: Site::new(desk),
            port,
            first_page: format!("/{token}/0/{page}"),
            token,
            ticket: secret(),
            ticket_is_used: AtomicBool::new(false),
        };
        Ok(Server { listener, door: Arc::new(door) })
    }

    pub fn address(&self) -> String {
        format!("http://127.0.0.1:{}{}", self.door.port, self.door.first_page)
    }

    /// An address that leads to [`Self::address`], once.
    pub fn ticket(&self) -> String {
        format!("http://127.0.0.1:{}/{}", self.door.port, self.door.ticket)
    }

    /// Serves until SIGINT, SIGTERM or `closed`.
    pub fn run(self, closed: &Cancel) -> Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().into_diagnostic()?;
        let served = runtime.block_on(async {
            let listener = tokio::net::TcpListener::from_std(self.listener)?;
            let signalled = closed.clone();
            host::on_signals(&[host::SIGINT, host::SIGTERM], move |_| signalled.request())?;
            tokio::spawn(axum::serve(listener, Router::new().fallback(answer).with_state(self.door)).into_future());
            while closed.check().is_ok() {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
            std::io::Result::Ok(())
        });
        runtime.shutdown_background();
        served.into_diagnostic()
    }
}

async fn answer(State(door): State<Arc<Door>>, request: extract::Request) -> Response {
    (HEADERS, admit(door, request).await).into_response()
}

async fn admit(door: Arc<Door>, request: extract::Request) -> Result<Response, (StatusCode, &'static str)> {
    let (head, body) = request.into_parts();
    let acts = head.method == Method::POST;
    if !door.is_own(&head.headers, acts) {
        return Err((StatusCode::FORBIDDEN, "The app answers only its own pages."));
    }
    let mut parts = head.uri.path().split('/').skip(1).map(String::from);
    let given = parts.next().unwrap_or_default();
    let is = |secret: &str| bool::from(secret.as_bytes().ct_eq(given.as_bytes()));
    if is(&door.ticket) && !door.ticket_is_used.swap(true, Ordering::SeqCst) {
        return Ok(Redirect::to(&door.first_page).into_response());
    }
    if !is(&door.token) {
        return Err((
            StatusCode::UNAUTHORIZED,
            "Open the address that `reprove app` printed. Each launch has its own.",
        ));
    }
    let opened = door.site.projects();
    let project = parts.next().and_then(|place| opened.get(place.parse::<usize>().ok()?).cloned());
    let (Some(project), Some(page), None) = (project, parts.next(), parts.next()) else {
        return Ok(Redirect::to(&door.first_page).into_response());
    };
    if !acts && head.method != Method::GET {
        return Err((StatusCode::METHOD_NOT_ALLOWED, "The app takes GET and POST."));
    }
    let body = axum::body::to_bytes(body, MAX_BODY_BYTES).await;
    let body = body.or(Err((StatusCode::PAYLOAD_TOO_LARGE, "The app takes at most 4 MiB at once.")))?;
    let request = Request::new(project, page, head.uri.query().unwrap_or_default(), &body);
    let work = move || if acts { door.site.act(&request) } else { door.site.show(&request) };
    tokio::task::spawn_blocking(work).await.or(Err((StatusCode::INTERNAL_SERVER_ERROR, "reprove failed at this.")))
}

impl Door {
    /// Host stops a name that has been pointed at this machine, and Origin stops another site's forms.
    fn is_own(&self, headers: &HeaderMap, acts: bool) -> bool {
        let host = headers.get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
        let is_own_host = ["127.0.0.1", "localhost"].iter().any(|name| host == format!("{name}:{}", self.port));
        is_own_host && headers.get(header::ORIGIN).map_or(!acts, |origin| *origin == format!("http://{host}"))
    }
}
