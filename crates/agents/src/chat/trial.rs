//! The smallest task: one call of a tool, and one reply to its result.

use std::time::{Duration, Instant};

use miette::{Result, miette};
use serde_json::{Value, json};
use settings::Endpoint;

use super::{Completion, Listener, Message, Tool, Usage, complete};

/// Somebody is watching, so a longer wait for a rate limit is an answer.
const PATIENCE: Duration = Duration::from_secs(30);

struct Watcher {
    started: Instant,
}

impl Listener for Watcher {
    fn chunk(&self, _: &Value, _: &str) {}

    fn wasted(&self, _: Usage) -> Result<()> {
        Ok(())
    }

    fn pausing(&self, why: &str, pause: Duration) -> Result<()> {
        if pause < PATIENCE.saturating_sub(self.started.elapsed()) {
            return Ok(());
        }
        let help = format!("try again in {} s", pause.as_secs().max(1));
        Err(miette!(code = "provider_unavailable", help = help, "the provider is busy: {why}"))
    }

    fn before_retry(&self) -> Result<()> {
        Ok(())
    }

    fn check(&self) -> Result<()> {
        Ok(())
    }
}

/// Has the model call a tool and read the result, as every turn of a task does. It costs a few hundred tokens.
pub fn try_model(endpoint: &Endpoint) -> Result<()> {
    let model = &endpoint.model;
    let unfit = |what: String| {
        let help = "choose a model that can call tools; llama-server must be started with --jinja";
        miette!(code = "provider_rejected", help = help, "{model} {what}")
    };
    let tools = [Tool {
        name: "look_up",
        description: "Gives the value that is stored under a name.",
        parameters: json!({"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}),
    }];
    let watcher = Watcher { started: Instant::now() };
    let ask = |messages: &[Message]| match complete(endpoint, messages, &tools, &watcher)? {
        Completion::Replied(reply, _) => match &reply.refusal {
            Some(why) => Err(unfit(format!("declined: {why:.300}"))),
            None => Ok(*reply),
        },
        Completion::Overflow(why) | Completion::StaleReasoning(why) => Err(unfit(format!("was not reached: {why}"))),
    };
    let mut messages = vec![
        Message::System("This is a test of the connection. Be brief.".into()),
        Message::User("Call look_up with the name \"colour\", and then tell me its value.".into()),
    ];
    let first = ask(&messages)?;
    if first.calls.is_empty() {
        return Err(unfit(format!("was asked to call a tool, and only said: {:.200}", first.content)));
    }
    messages.push(Message::Assistant(first.clone()));
    messages.extend(first.calls.into_iter().map(|call| Message::Tool { call: call.id, text: "ochre".into() }));
    ask(&messages).map(drop)
}
