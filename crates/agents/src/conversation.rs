//! One agent's conversation, and how it is shown to a model within a context window.

use crate::chat::{BYTES_PER_TOKEN, Call, Forget, Message, Reply};
use crate::event::CallResult;
use crate::package::section;

/// Shorter texts are not worth replacing.
const COMPACT_ABOVE_BYTES: usize = 400;

#[derive(Clone, Debug, Default)]
pub struct Conversation {
    /// The system prompt and the first message.
    pub brief: Option<(String, String)>,
    pub steps: Vec<Step>,
    /// How many steps, from the first, are shown compacted.
    pub compacted: usize,
    /// How many steps there were at the last compaction, which changed the messages that their reasoning is signed for.
    unsigned: usize,
    /// How many steps there were when the provider last rejected their reasoning.
    rejected: usize,
    pub first_snapshot: Option<String>,
    pub snapshot: Option<String>,
    /// Files of the user's folder that the workspace was not given, each with the reason.
    pub left_out: Vec<String>,
    /// The provider's own count for the last request: its tokens, its steps, and how many were compacted.
    measured: Option<(u64, usize, usize)>,
}

#[derive(Clone, Debug)]
pub enum Step {
    Told {
        text: String,
        correction: bool,
    },
    /// A message from the user.
    Heard(String),
    Replied {
        reply: Reply,
        results: Vec<Option<CallResult>>,
    },
}

impl Conversation {
    pub fn push_reply(&mut self, reply: Reply, input_tokens: Option<u64>) {
        self.measured = input_tokens.map(|tokens| (tokens, self.steps.len(), self.compacted));
        self.steps.push(Step::Replied { results: vec![None; reply.calls.len()], reply });
    }

    pub fn compact(&mut self, steps: usize) {
        self.compacted = steps;
        self.unsigned = self.steps.len();
    }

    pub fn drop_reasoning(&mut self) {
        self.rejected = self.steps.len();
    }

    pub fn set_result(&mut self, index: usize, result: CallResult) {
        if let Some(Step::Replied { results, .. }) = self.steps.last_mut()
            && let Some(slot) = results.get_mut(index)
        {
            *slot = Some(result);
        }
    }

    /// The last reply's calls that have no result yet, each with its index.
    pub fn pending_calls(&self) -> Vec<(usize, Call)> {
        let Some(Step::Replied { reply, results }) = self.steps.last() else { return Vec::new() };
        reply.calls.iter().cloned().enumerate().filter(|(index, _)| results[*index].is_none()).collect()
    }

    /// The last step, if it is a reply that called nothing.
    pub fn last_word(&self) -> Option<&Reply> {
        match self.steps.last()? {
            Step::Replied { reply, .. } if reply.calls.is_empty() => Some(reply),
            _ => None,
        }
    }

    pub fn last_result(&self) -> Option<&CallResult> {
        match self.steps.last()? {
            Step::Replied { results, .. } => results.last()?.as_ref(),
            Step::Told { .. } | Step::Heard(_) => None,
        }
    }

    pub fn heard(&self) -> impl Iterator<Item = &String> {
        self.steps.iter().filter_map(|step| if let Step::Heard(text) = step { Some(text) } else { None })
    }

    /// The steps since the user last spoke.
    fn round(&self) -> impl Iterator<Item = &Step> {
        self.steps.iter().rev().take_while(|step| !matches!(step, Step::Heard(_)))
    }

    pub fn corrections(&self) -> usize {
        self.round().filter(|step| matches!(step, Step::Told { correction: true, .. })).count()
    }

    pub fn was_told(&self, words: &str) -> bool {
        self.round().any(|step| matches!(step, Step::Told { text, .. } if text == words))
    }

    /// Between compactions each list of messages extends the one before, so a provider's cache hits.
    pub fn messages(&self) -> Vec<Message> {
        let brief = self
            .brief
            .iter()
            .flat_map(|(system, opening)| [Message::System(system.clone()), Message::User(opening.clone())]);
        let steps = self.steps.iter().enumerate();
        brief
            .chain(steps.flat_map(|(index, step)| step.messages(index < self.compacted, self.forgotten(index))))
            .collect()
    }

    fn forgotten(&self, step: usize) -> Option<Forget> {
        let limits = [(self.rejected, Forget::All), (self.compacted, Forget::Bulk), (self.unsigned, Forget::Signed)];
        limits.into_iter().find(|(steps, _)| step < *steps).map(|(_, forget)| forget)
    }

    /// How many steps to compact before the next request, if it would crowd a window of `tokens`.
    /// It frees much at once, because each compaction costs a cache miss.
    pub fn compaction_for(&self, tokens: u64, tools_bytes: usize) -> Option<usize> {
        let sizes: Vec<u64> = self.steps.iter().map(|step| estimate(&step.messages(false, None))).collect();
        let size_from = |first: usize| sizes[first..].iter().sum::<u64>();
        let expected = match self.measured {
            Some((counted, steps, compacted)) if compacted == self.compacted => {
                counted.saturating_add(size_from(steps))
            }
            _ => estimate(&self.messages()) + tools_bytes as u64 / BYTES_PER_TOKEN,
        };
        if expected <= tokens / 4 * 3 {
            return None;
        }
        // The newest step stays whole: the model has not read it yet.
        let newest = self.steps.len().checked_sub(1)?;
        let first_kept = (self.compacted..newest).find(|first| size_from(*first) <= tokens / 4);
        Some(first_kept.unwrap_or(newest).max(self.compacted + 1)).filter(|steps| *steps <= newest)
    }
}

fn estimate(messages: &[Message]) -> u64 {
    messages.iter().map(|message| message.bytes() as u64).sum::<u64>() / BYTES_PER_TOKEN
}

impl Step {
    fn messages(&self, compacted: bool, forget: Option<Forget>) -> Vec<Message> {
        let (mut reply, results) = match self {
            Step::Told { text, .. } => return vec![Message::User(text.clone())],
            Step::Heard(text) => return vec![Message::User(section("The user adds", text))],
            Step::Replied { reply, results } => (reply.clone(), results),
        };
        if let Some(forget) = forget {
            reply.forget(forget);
        }
        let mut answers = Vec::new();
        for (call, result) in reply.calls.iter_mut().zip(results) {
            let Some(CallResult { text, evidence }) = result else { continue };
            let text = match evidence {
                _ if !compacted || text.len() <= COMPACT_ABOVE_BYTES => text.clone(),
                Some(id) => format!("[compacted; `recall` reads it again]\nevidence: {id}"),
                None => format!("{} [compacted]", &text[..text.floor_char_boundary(COMPACT_ABOVE_BYTES)]),
            };
            if compacted && call.arguments.len() > 4 * COMPACT_ABOVE_BYTES {
                call.arguments = serde_json::json!({"compacted": call.summary()}).to_string();
            }
            answers.push(Message::Tool { call: call.id.clone(), text });
        }
        [Message::Assistant(reply)].into_iter().chain(answers).collect()
    }
}
