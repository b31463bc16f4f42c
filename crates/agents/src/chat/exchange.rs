//! One request and its reply: sending, reading the stream, and trying again.

use std::io::{BufRead, BufReader};
use std::time::{Duration, Instant};

use miette::Result;
use serde_json::Value;
use settings::Endpoint;

use super::catalog::{self, Abilities};
use super::message::{BYTES_PER_TOKEN, Given, Message, Reply, Tool, Usage};
use super::protocol::{Assembly, Protocol, Request};
use super::trouble::Trouble;
use super::web::{self, Answer};

const ATTEMPTS_IF_UNREACHABLE: u32 = 3;
const ATTEMPTS_IF_FAILING: u32 = 5;
/// With no word on how long to wait, these take six minutes.
const ATTEMPTS_IF_BUSY: u32 = 13;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_UNTOLD_PAUSE: Duration = Duration::from_secs(60);
/// Providers send keep-alive comments, and DeepSeek may queue a request for ten minutes.
const SILENCE: Duration = Duration::from_secs(660);

/// The caller's side of a request in flight.
pub trait Listener {
    /// Gets each event and error as the provider sent it, and the text so far.
    fn chunk(&self, raw: &Value, text: &str);
    /// Gets what a request cost that gave no reply.
    fn wasted(&self, usage: Usage) -> Result<()>;
    /// Fails when the caller will not wait so long.
    fn pausing(&self, why: &str, pause: Duration) -> Result<()>;
    /// Fails when the request may not be sent again.
    fn before_retry(&self) -> Result<()>;
    /// Fails when the request must be abandoned.
    fn check(&self) -> Result<()>;
}

pub enum Completion {
    Replied(Box<Reply>, Usage),
    /// The request does not fit the model's context window, in the provider's words.
    Overflow(String),
    /// The provider will not take back reasoning that the request holds, in its words.
    StaleReasoning(String),
}

/// Sends one request, again after trouble that passes. A refusal is a reply, and is never retried.
pub fn complete(
    endpoint: &Endpoint,
    messages: &[Message],
    tools: &[Tool],
    listener: &dyn Listener,
) -> Result<Completion> {
    let has_reasoning = messages.iter().any(|message| matches!(message, Message::Assistant(it) if it.given.is_some()));
    let mut attempts = 0;
    loop {
        attempts += 1;
        let request = Request { endpoint, abilities: Abilities::of(endpoint), messages, tools };
        let (why, told) = match attempt(&request, listener) {
            Ok(assembly) => return Ok(conclude(&request, assembly)),
            Err(Trouble::IsOllama) => continue,
            Err(Trouble::Overflow(why)) => return Ok(Completion::Overflow(why)),
            Err(Trouble::StaleReasoning(why)) if has_reasoning => return Ok(Completion::StaleReasoning(why)),
            Err(Trouble::Busy { why, after }) if attempts < ATTEMPTS_IF_BUSY => (why, after),
            Err(Trouble::Failing { why, after }) if attempts < ATTEMPTS_IF_FAILING => (why, after),
            Err(Trouble::Unreachable(why)) if attempts < ATTEMPTS_IF_UNREACHABLE => (why, None),
            Err(trouble) => return Err(trouble.report(endpoint)),
        };
        let pause = told.unwrap_or((FIRST_PAUSE * 2_u32.pow(attempts - 1)).min(LONGEST_UNTOLD_PAUSE));
        listener.pausing(&why, pause)?;
        let started = Instant::now();
        while started.elapsed() < pause {
            listener.check()?;
            std::thread::sleep(Duration::from_millis(50));
        }
        listener.before_retry()?;
    }
}

fn attempt(request: &Request, listener: &dyn Listener) -> Result<Assembly, Trouble> {
    let protocol = request.abilities.protocol;
    let mut body = protocol.body(request);
    settings::redact_json(&mut body);
    let answer = web::ask(request.endpoint, &protocol.url(request.endpoint), Some(&body), SILENCE)?;
    let mut assembly = Assembly::default();
    let read = if answer.is_success() {
        read_events(answer, request, &mut assembly, listener)
    } else {
        let (error, trouble) = answer.trouble();
        listener.chunk(&error, "");
        Err(trouble)
    };
    let trouble = match read {
        // A refusal that has arrived stands, whatever follows it or becomes of the connection.
        _ if assembly.reply.refusal.is_some() => return Ok(assembly),
        Err(Trouble::Refused(why)) => {
            assembly.reply.refusal = Some(why);
            return Ok(assembly);
        }
        Ok(()) if assembly.ended => return Ok(assembly),
        Ok(()) => Trouble::broken("it has no finish reason"),
        Err(trouble) => trouble,
    };
    if assembly.usage != Usage::default() {
        listener.wasted(priced(request, &assembly.reply, assembly.usage)).map_err(Trouble::Abandoned)?;
    }
    Err(trouble)
}

/// Reads to the end of the stream, since the usage may follow the reply.
fn read_events(
    answer: Answer,
    request: &Request,
    assembly: &mut Assembly,
    listener: &dyn Listener,
) -> Result<(), Trouble> {
    let protocol = request.abilities.protocol;
    let mut is_first = true;
    let mut add = |event: Value| {
        let says_ollama = protocol == Protocol::Completions && event["system_fingerprint"] == "fp_ollama";
        if std::mem::take(&mut is_first) && says_ollama && catalog::confirm_ollama(request.endpoint) {
            return Err(Trouble::IsOllama);
        }
        // Gemini puts an error in an array.
        let added = protocol.add(assembly, event.get(0).unwrap_or(&event));
        listener.chunk(&event, &assembly.reply.content);
        added
    };
    if !answer.content_type.starts_with("text/event-stream") {
        if answer.content_type.starts_with("text/html") {
            return Err(Trouble::Rejected { status: None, why: "it answers with a web page".into() });
        }
        for event in serde_json::Deserializer::from_reader(BufReader::new(answer.body)).into_iter() {
            listener.check().map_err(Trouble::Abandoned)?;
            add(event.map_err(Trouble::broken)?)?;
        }
        return Ok(());
    }
    for line in BufReader::new(answer.body).lines() {
        let line = line.map_err(Trouble::broken)?;
        listener.check().map_err(Trouble::Abandoned)?;
        match line.strip_prefix("data:").map(str::trim) {
            None | Some("") => {}
            Some("[DONE]") => break,
            Some(data) => add(serde_json::from_str(data).map_err(Trouble::broken)?)?,
        }
    }
    Ok(())
}

fn conclude(request: &Request, Assembly { mut reply, usage, form, .. }: Assembly) -> Completion {
    if reply.refusal.is_some() {
        reply.calls.clear();
    } else if !form.is_null() {
        reply.given = Some(Given { protocol: request.abilities.protocol, by: Some(request.writer()), form });
    }
    for (index, call) in reply.calls.iter_mut().enumerate().filter(|(_, call)| call.id.is_empty()) {
        call.id = format!("call_{}_{index}", ledger::now());
    }
    let usage = priced(request, &reply, usage);
    Completion::Replied(reply.into(), usage)
}

/// Fills in what the provider left out: the cost from the configured prices, and the tokens from the size of the texts.
fn priced(request: &Request, reply: &Reply, mut usage: Usage) -> Usage {
    let part = |tokens: Option<u64>, price: Option<f64>| Some(tokens? as f64 * price? / 1e6);
    let options = &request.endpoint.options;
    let priced = part(usage.input_tokens, options.input_price).zip(part(usage.output_tokens, options.output_price));
    usage.cost = usage.cost.or(priced.map(|(input, output)| input + output));
    if usage.input_tokens.is_none() || usage.output_tokens.is_none() {
        let sent = request.messages.iter().map(Message::bytes).chain(request.tools.iter().map(Tool::bytes));
        usage.estimated_tokens = Some((sent.sum::<usize>() + reply.bytes()) as u64 / BYTES_PER_TOKEN);
    }
    usage
}
