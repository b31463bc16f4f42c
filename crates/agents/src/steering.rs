//! What the user can do to a task from any process: add a message, or have it stop.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use ledger::TaskId;
use miette::{Result, miette};
use tools::Context;

use crate::event::Event;
use crate::run::Run;
use crate::state::State;

const MAX_MESSAGE_BYTES: usize = 100_000;
const POLL: Duration = Duration::from_millis(100);
/// How long the work has to stop by itself.
const GRACE: Duration = Duration::from_secs(2);

/// Queues a message for the orchestrator. A finished task that is resumed takes it up.
pub fn say(context: &Context, task: TaskId, text: &str) -> Result<()> {
    let state = State::outline(&context.ledger, task)?;
    let text = text.trim().to_owned();
    if text.is_empty() || text.len() > MAX_MESSAGE_BYTES {
        return Err(miette!(code = "usage", "a message must have 1 to {MAX_MESSAGE_BYTES} bytes of text"));
    }
    if state.order.clean_room {
        return Err(miette!(
            code = "usage",
            help = "start a new task",
            "a clean room takes no messages: they would cross unscreened"
        ));
    }
    if state.answered().any(|(question, answer)| question.is_stopped_by(answer)) {
        return Err(miette!(code = "usage", help = "start a new task", "you ended task {task} after a refusal"));
    }
    context.ledger.append_event(task, &Event::Messaged { text })
}

/// Asks the process that runs the task to stop. The task can be resumed.
pub fn stop(context: &Context, task: TaskId) -> Result<()> {
    context.ledger.append_event(task, &Event::StopAsked)
}

impl Run {
    /// Adds the messages that wait to the agent's conversation, and returns whether there were any.
    pub fn hear(&self, agent: &str) -> Result<bool> {
        let mut state = self.fresh_state()?;
        let count = state.queued.len();
        (0..count).try_for_each(|_| self.record_in(&mut state, Event::Heard { agent: agent.to_owned() }))?;
        Ok(count > 0)
    }

    /// Does `work`, and cancels it if the user asks for that meanwhile.
    pub fn stoppably<T>(&self, work: impl FnOnce() -> T) -> T {
        let (working, ended) = mpsc::channel::<()>();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                let goes_on = |time| ended.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
                while goes_on(POLL) {
                    if self.fresh_state().is_ok_and(|state| state.stop_asked) {
                        self.context.cancel.request();
                        if goes_on(GRACE) {
                            self.front.abandon();
                        }
                    }
                }
            });
            let _working = working;
            work()
        })
    }
}
