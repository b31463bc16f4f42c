//! A task's events as the entries of its conversation.

use std::collections::VecDeque;

use agents::{Answerer, BUILDER, Checked, Event, ORCHESTRATOR};
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind {
    /// The user's words.
    User,
    /// A model's words, in Markdown.
    Reply,
    /// One line: a tool and the start of its arguments.
    Call,
    /// The first line of a call's result.
    Result,
    /// A call that failed.
    Failure,
    /// reprove's own words.
    Notice,
    /// From the ledger. Its evidence has a [`crate::Picture`].
    Verdict,
}

/// One line or passage of a conversation. Entries are only ever added.
#[derive(Clone, Debug)]
pub struct Entry {
    /// Empty for the user and for reprove.
    pub agent: String,
    pub kind: EntryKind,
    pub text: String,
    pub evidence: Option<String>,
}

impl Entry {
    /// Whether it belongs to the activity of `agent`, or with none to the chat.
    pub fn is_in(&self, agent: Option<&str>) -> bool {
        agent.map_or(["", ORCHESTRATOR, BUILDER].contains(&self.agent.as_str()), |agent| self.agent == agent)
    }
}

/// The values of a call's input, on one line.
fn gist(input: &Value) -> String {
    match input {
        Value::Object(fields) => {
            let field = |(name, value): (&String, &Value)| match value {
                Value::Null | Value::Bool(false) => None,
                Value::Bool(true) => Some(name.clone()),
                Value::Number(number) => Some(format!("{name} {number}")),
                other => Some(gist(other)),
            };
            fields.iter().filter_map(field).collect::<Vec<_>>().join(" · ")
        }
        Value::Array(items) => items.iter().take(20).map(gist).collect::<Vec<_>>().join(", "),
        Value::String(text) => format!("{:.200}", text.trim().lines().next().unwrap_or_default()),
        other => other.to_string(),
    }
}

/// Adds the event's entries. `queue` holds the user's messages until the task hears them.
pub(crate) fn describe(event: &Event, queue: &mut VecDeque<String>, entries: &mut Vec<Entry>) {
    let mut add = |agent: &str, kind, text: String, evidence: Option<String>| {
        entries.push(Entry { agent: agent.into(), kind, text, evidence })
    };
    let mut notice = |agent: &str, text: String| add(agent, EntryKind::Notice, text, None);
    match event {
        Event::Messaged { text } => queue.push_back(text.clone()),
        Event::Heard { .. } => add("", EntryKind::User, queue.pop_front().unwrap_or_default(), None),
        Event::Replied { agent, reply, .. } => {
            let words = reply.refusal.as_ref().unwrap_or(&reply.content).trim();
            if !words.is_empty() {
                add(agent, EntryKind::Reply, words.to_owned(), None);
            }
            for call in reply.calls.iter().filter(|call| !["plan", "delegate"].contains(&call.name.as_str())) {
                let arguments =
                    serde_json::from_str(&call.arguments).map_or_else(|_| call.summary(), |input| gist(&input));
                add(agent, EntryKind::Call, format!("{} {arguments:.200}", call.name), None);
            }
        }
        Event::Called { agent, tool, result, .. } => {
            let kind = match (tool.as_str(), &result.evidence) {
                (_, None) => EntryKind::Failure,
                ("plan" | "delegate", _) => return,
                _ => EntryKind::Result,
            };
            // `rebuild` prints its C before its verdict.
            let is_verdict = |line: &&str| ["verified: ", "weak: ", "differs: "].iter().any(|it| line.starts_with(it));
            let verdict = result.text.lines().find(is_verdict).filter(|_| tool == "rebuild");
            let line = verdict.or(result.text.lines().find(|line| !line.trim().is_empty())).unwrap_or_default();
            add(agent, kind, format!("{line:.200}"), result.evidence.as_ref().map(ToString::to_string));
        }
        Event::Told { agent, text, correction: true } => {
            let points: Vec<_> = text.lines().filter(|line| line.starts_with("- ")).take(5).collect();
            notice(agent, format!("Sent back to {agent}:\n{}", points.join("\n")));
        }
        Event::Furnished { left_out, .. } if !left_out.is_empty() => {
            notice("", format!("Not copied from your folder:\n{}", left_out.join("\n")));
        }
        Event::Compacted { agent, .. } => notice(agent, "Old results were compacted to their evidence ids.".into()),
        Event::ReasoningDropped { agent, why } => {
            notice(
                agent,
                format!("The provider rejected earlier reasoning, so {agent} goes on without it: {why:.300}"),
            );
        }
        Event::Paused { agent, why, seconds } => {
            notice("", format!("{agent} tries its provider again in {seconds:.1} s: {why:.300}"));
        }
        Event::Delegated { agent, package, .. } => notice("", format!("{agent} takes on: {}", package.objective)),
        Event::Reported { agent, report } => {
            let how = match report.checked {
                Checked::Yes => "has reported, and its contract holds",
                Checked::No => "has reported, but its contract fails its checks",
                Checked::Skipped => "was skipped",
            };
            notice("", format!("{agent} {how}."));
        }
        Event::Asked { question } => {
            notice("", format!("{} asks ({}): {:.300}", question.agent, question.id, question.text))
        }
        Event::Answered { question, answer } => {
            let by = match answer.by {
                Answerer::User => "You answered",
                Answerer::Default => "The default answered",
                Answerer::Orchestrator => "The package answered",
            };
            notice("", format!("{by} {question}: {}", answer.text));
        }
        Event::Crossed { what, text } => notice("", format!("{what} crossed to room B ({} bytes).", text.len())),
        Event::StopAsked => notice("", "You asked the task to stop.".into()),
        Event::PatchDecided { patch, state } => notice("", format!("Patch {patch} is {state}.")),
        Event::Stopped { ending } => {
            for limitation in &ending.limitations {
                notice("", format!("Limitation: {}", crate::hints::reworded(limitation)));
            }
            if ending.finished && ending.verdicts.is_empty() {
                notice("", "The ledger holds no verdict for this task.".into());
            }
            for earned in &ending.verdicts {
                let subject = earned.function.as_deref().unwrap_or("the whole program");
                add(
                    "",
                    EntryKind::Verdict,
                    format!("{}: {} against {subject}", earned.verdict, earned.rebuild),
                    Some(earned.evidence.clone()),
                );
            }
        }
        _ => {}
    }
}
