//! Strict stand-ins for the hosted providers and Ollama, each written from its service's documents.
//!
//! A stand-in rejects what its service is documented to reject, and otherwise gives a script's reply with reasoning in
//! the service's own form. reprove is given only the provider's name and its usual variable: the stand-in is the proxy
//! on loopback through which it goes, and has a certificate for that name.

mod anthropic;
mod chat;
mod ollama;
mod openai;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

use super::model::{Request, Say, pass_trial, read};
use super::scene::{KEY, compile};
use crate::bench::Bench;

#[derive(Clone, Copy)]
pub struct Service {
    /// As the user gives it.
    pub name: &'static str,
    host: &'static str,
    pub variable: &'static str,
    pub model: &'static str,
    answer: fn(&Server, &Request) -> Answer,
}

pub const OPENROUTER: Service = Service {
    name: "openrouter",
    host: "openrouter.ai",
    variable: "OPENROUTER_API_KEY",
    model: "anthropic/claude-fable-5.1",
    answer: chat::openrouter,
};
pub const ANTHROPIC: Service = Service {
    name: "anthropic",
    host: "api.anthropic.com",
    variable: "ANTHROPIC_API_KEY",
    model: "claude-fable-5-1",
    answer: anthropic::answer,
};
pub const OPENAI: Service = Service {
    name: "openai",
    host: "api.openai.com",
    variable: "OPENAI_API_KEY",
    model: "gpt-5.6",
    answer: openai::answer,
};
pub const GEMINI: Service = Service {
    name: "gemini",
    host: "generativelanguage.googleapis.com",
    variable: "GEMINI_API_KEY",
    model: "gemini-3-flash-preview",
    answer: chat::gemini,
};
pub const DEEPSEEK: Service = Service {
    name: "deepseek",
    host: "api.deepseek.com",
    variable: "DEEPSEEK_API_KEY",
    model: "deepseek-flash",
    answer: chat::deepseek,
};
pub const OLLAMA: Service =
    Service { name: "ollama", host: "localhost", variable: "REPROVE_API_KEY", model: "qwen3", answer: ollama::answer };
/// One that reprove does not know by name.
pub const GROQ: Service = Service {
    name: "https://api.groq.com/openai/v1",
    host: "api.groq.com",
    variable: "REPROVE_API_KEY",
    model: "openai/gpt-oss-120b",
    answer: chat::groq,
};
pub const SERVICES: [Service; 7] = [OPENROUTER, ANTHROPIC, OPENAI, GEMINI, DEEPSEEK, OLLAMA, GROQ];

/// An HTTP response from its status onwards. An error is a rejection of the request.
type Answer = Result<String, String>;

#[derive(Clone)]
pub struct Limits {
    /// A token is four bytes of the request.
    pub window: usize,
    /// Of each reply's reasoning.
    pub thinking_bytes: usize,
    /// Signatures hold only under the account that got them.
    pub account: u32,
}

pub struct Server {
    service: Service,
    script: Box<dyn Fn(&Request) -> Say + Send + Sync>,
    /// Where it listens.
    pub url: String,
    pub limits: Mutex<Limits>,
    asked: Mutex<Vec<Request>>,
    rejections: Mutex<Vec<String>>,
}

/// A bench that holds the toy library, and has `service` as its provider with `script` as the model.
pub fn stand_in(service: Service, script: impl Fn(&Request) -> Say + Send + Sync + 'static) -> (Bench, Arc<Server>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = Arc::new(Server {
        service,
        script: Box::new(script),
        url: format!("http://{}", listener.local_addr().unwrap()),
        limits: Mutex::new(Limits { window: 128_000, thinking_bytes: 200, account: 1 }),
        asked: Mutex::default(),
        rejections: Mutex::default(),
    });
    let mut bench = Bench::new();
    compile(&bench, 40503);
    let tls = certify(&bench, service.host);
    bench.set("SSL_CERT_FILE", &bench.path("../issuer.pem").display().to_string());
    for (name, value) in [
        ("HTTPS_PROXY", server.url.as_str()),
        ("OLLAMA_HOST", server.url.trim_start_matches("http://")),
        ("REPROVE_BASE_URL", service.name),
        ("REPROVE_MODEL", service.model),
        (service.variable, KEY),
    ] {
        bench.set(name, value);
    }
    let serving = server.clone();
    std::thread::spawn(move || {
        for connection in listener.incoming().map(Result::unwrap) {
            let server = serving.clone();
            let tls = tls.clone();
            std::thread::spawn(move || server.accept(connection, tls));
        }
    });
    (bench, server)
}

fn certify(bench: &Bench, host: &str) -> Arc<ServerConfig> {
    let request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
    bench.shell(&format!(
        "cd ..; {request} -subj /CN=issuer -keyout issuer.key -out issuer.pem
         {request} -subj /CN={host} -keyout host.key -out host.pem -CA issuer.pem -CAkey issuer.key \
             -addext subjectAltName=DNS:{host} -addext basicConstraints=CA:FALSE"
    ));
    let certificate = CertificateDer::from_pem_file(bench.path("../host.pem")).unwrap();
    let key = PrivateKeyDer::from_pem_file(bench.path("../host.key")).unwrap();
    #[allow(deprecated, reason = "it is the provider that reprove is built with")]
    let builder = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    Arc::new(builder.with_single_cert(vec![certificate], key).unwrap())
}

impl Server {
    /// The requests that reached the model, with what it was shown in `messages`.
    pub fn asked(&self) -> Vec<Request> {
        self.asked.lock().unwrap().clone()
    }

    pub fn rejections(&self) -> Vec<String> {
        self.rejections.lock().unwrap().clone()
    }

    fn accept(&self, mut connection: TcpStream, tls: Arc<ServerConfig>) -> Option<()> {
        let first = read(&connection)?;
        if !first.head.starts_with("CONNECT") {
            return self.reply(&first, &mut connection);
        }
        assert!(first.head.starts_with(&format!("CONNECT {}:443 ", self.service.host)), "{}", first.head);
        connection.write_all(b"HTTP/1.1 200 OK\r\n\r\n").ok()?;
        let mut secure = StreamOwned::new(ServerConnection::new(tls).unwrap(), connection);
        let request = read(Read::by_ref(&mut secure))?;
        self.reply(&request, &mut secure)?;
        secure.conn.send_close_notify();
        secure.flush().ok()
    }

    fn reply(&self, request: &Request, connection: &mut impl Write) -> Option<()> {
        let response = (self.service.answer)(self, request).unwrap_or_else(|rejection| {
            self.rejections.lock().unwrap().push(rejection.clone());
            rejection
        });
        write!(connection, "HTTP/1.1 {}", response.replacen("\r\n", "\r\nConnection: close\r\n", 1)).ok()
    }

    fn say(&self, request: &Request) -> Say {
        self.asked.lock().unwrap().push(request.clone());
        if request.is_trial() { pass_trial(request) } else { (self.script)(request) }
    }

    fn limits(&self) -> Limits {
        self.limits.lock().unwrap().clone()
    }

    fn thinking(&self, request: &Request) -> String {
        format!("Turn {}: {}", request.turn(), "h".repeat(self.limits().thinking_bytes))
    }

    fn sign(&self, signed: Value) -> String {
        let mut hasher = DefaultHasher::new();
        (self.limits().account, signed.to_string()).hash(&mut hasher);
        format!("{:016x}", hasher.finish())
    }
}

fn route(request: &Request) -> &str {
    request.head.split(" HTTP/").next().unwrap()
}

fn has_header(request: &Request, header: &str) -> bool {
    request.head.lines().any(|line| line.eq_ignore_ascii_case(header))
}

fn has_bearer(request: &Request) -> bool {
    has_header(request, &format!("authorization: Bearer {KEY}"))
}

fn tokens(request: &Request) -> usize {
    request.body.to_string().len() / 4
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The first field of `object` that is not among the space-separated `known`.
fn unknown_field<'a>(object: &'a Value, known: &str) -> Option<&'a String> {
    object.as_object()?.keys().find(|name| !known.split(' ').any(|it| it == *name))
}

fn pieces(text: &str) -> Vec<String> {
    text.chars().collect::<Vec<_>>().chunks(97).map(String::from_iter).collect()
}

fn whole(status: u16, body: Value) -> String {
    format!("{status} Status\r\nContent-Type: application/json\r\n\r\n{body}")
}

fn models(id: &str) -> Answer {
    Ok(whole(200, json!({"data": [{"id": id}]})))
}

/// Server-sent events that are named for their types.
fn events(events: &[Value]) -> String {
    let lines = events.iter().map(|event| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap()));
    format!("200 OK\r\nContent-Type: text/event-stream; charset=utf-8\r\n\r\n{}", lines.collect::<String>())
}
