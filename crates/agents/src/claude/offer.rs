//! The agent's tools as Claude Code reaches them. Each call is recorded like a turn of the built-in loop.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use miette::{Report, Result};
use serde_json::Value;
use tools::Entry;

use crate::agent::Agent;
use crate::chat::{Call, Reply};
use crate::event::{CallResult, Event};
use crate::refusal;

pub(super) struct AgentOffer {
    agent: Agent,
    opened: AtomicBool,
    closed: AtomicBool,
    dismissed: AtomicBool,
    /// Held for the length of a call, so that calls are recorded one after another.
    halted: Mutex<Option<Report>>,
}

impl AgentOffer {
    pub fn new(agent: Agent) -> AgentOffer {
        AgentOffer {
            agent,
            opened: false.into(),
            closed: false.into(),
            dismissed: false.into(),
            halted: Mutex::default(),
        }
    }

    /// Lets calls through, once Claude Code's list of tools has been checked.
    pub fn open(&self) {
        self.opened.store(true, SeqCst);
    }

    pub fn is_closed(&self) -> bool {
        self.closed.load(SeqCst)
    }

    /// Whether the user had this agent's step skipped.
    pub fn was_dismissed(&self) -> bool {
        self.dismissed.load(SeqCst)
    }

    pub fn was_opened(&self) -> bool {
        self.opened.load(SeqCst)
    }

    pub fn refuse_calls(&self) {
        self.closed.store(true, SeqCst);
    }

    /// Waits for the call in progress, and returns what halted the task.
    pub fn close(&self) -> Option<Report> {
        self.halted.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    fn carry_out(&self, name: &str, input: &Value) -> Result<Option<CallResult>> {
        let seat = &self.agent.seat;
        let run = &self.agent.seat.run;
        let id = format!("call_{}", seat.conversation(|conversation| conversation.steps.len()));
        let reply =
            Reply { calls: vec![Call { id, name: name.into(), arguments: input.to_string() }], ..Reply::default() };
        run.record(Event::Replied { agent: seat.name.clone(), reply, usage: None })?;
        self.agent.finish_calls()?;
        if refusal::skipped(&run.state()).any(|skipped| skipped == seat.name) {
            self.dismissed.store(true, SeqCst);
            return Ok(None);
        }
        // Returning the result is what sends the next request.
        run.checkpoint()?;
        Ok(seat.conversation(|conversation| conversation.last_result().cloned()))
    }
}

impl mcp::Offer for AgentOffer {
    fn entries(&self) -> Vec<Entry> {
        self.agent.catalog.offered_to(self.agent.seat.context.caller).cloned().collect()
    }

    fn call(&self, name: &str, input: Value, _: mcp::Call) -> Result<String, String> {
        const POLL: Duration = Duration::from_millis(10);
        while !self.opened.load(SeqCst) && !self.is_closed() {
            std::thread::sleep(POLL);
        }
        let mut halted = self.halted.lock().unwrap_or_else(PoisonError::into_inner);
        if !self.is_closed() {
            match self.carry_out(name, &input) {
                Ok(Some(CallResult { text, evidence })) => {
                    return if evidence.is_some() { Ok(text) } else { Err(text) };
                }
                Ok(None) => {}
                Err(report) => *halted = Some(report),
            }
        }
        self.closed.store(true, SeqCst);
        drop(halted);
        // Any answer would set off another request, so none is given until the process has been killed.
        std::thread::sleep(4 * super::LAST_WORD);
        Err("the task has stopped".into())
    }
}
