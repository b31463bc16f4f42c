//! One process's run of a task: the journal that its agents share, and the caps that bind them.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use miette::Result;
use settings::{Caps, Endpoint};
use tools::{Catalog, Context};

use crate::event::{Event, Order};
use crate::findings::Memory;
use crate::halt::Halt;
use crate::question::Question;
use crate::state::State;
use crate::subject::Subject;

/// Whoever shows a run to the user. It holds no logic, and answers through [`crate::answer`].
pub trait Front: Send + Sync {
    fn observe(&self, task: ledger::TaskId, event: &Event);

    /// Offers `question` to the user without blocking. Returns false if nobody is there to answer.
    fn present(&self, task: ledger::TaskId, question: &Question) -> bool;

    /// The user has asked the task to stop, and it has not: a provider may be silent for minutes.
    /// Only the end of the process helps, and loses nothing, since events are written as they happen.
    fn abandon(&self) -> !;
}

pub struct Run {
    pub context: Context,
    pub catalog: Catalog,
    pub order: Order,
    pub subject: Subject,
    pub memory: Memory,
    pub orchestrator: Endpoint,
    /// `None` is Claude Code.
    pub specialist: Option<Endpoint>,
    pub auto: bool,
    pub front: Arc<dyn Front>,
    pub state: Mutex<State>,
    /// Set once any agent has halted the task, so that the others stop spending.
    pub halted: Mutex<Option<Halt>>,
}

impl Run {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The state, with what other processes have added.
    pub fn fresh_state(&self) -> Result<MutexGuard<'_, State>> {
        let mut state = self.state();
        state.catch_up(&self.context.ledger, &|task, event| self.front.observe(task, event)).map_err(Halt::fatal)?;
        Ok(state)
    }

    pub fn record(&self, event: Event) -> Result<()> {
        self.record_in(&mut self.state(), event)
    }

    /// Records an event that was decided from `state`, with no other thread's in between.
    /// The state only ever changes by reading the ledger back, so a resumed run sees what this one saw.
    pub fn record_in(&self, state: &mut State, event: Event) -> Result<()> {
        self.context.ledger.append_event(state.id, &event).map_err(Halt::fatal)?;
        state.catch_up(&self.context.ledger, &|task, event| self.front.observe(task, event)).map_err(Halt::fatal)
    }

    pub fn caps(&self) -> Caps {
        self.state().caps.over(self.context.settings.values.caps)
    }

    pub fn cost_left(&self) -> f64 {
        let cap = self.caps().cost;
        cap - self.state().spent.values().map(|spent| spent.known_cost).sum::<f64>()
    }

    /// Fails once the work must stop, even in the middle of a reply.
    pub fn check_time(&self) -> Result<()> {
        self.check_time_for(Duration::ZERO)
    }

    /// Also fails if the time that is left would not outlast `wait`.
    pub fn check_time_for(&self, wait: Duration) -> Result<()> {
        self.context.cancel.check().map_err(Halt::fatal)?;
        let minutes = self.caps().minutes;
        let state = self.state();
        let running = if state.pending_questions().next().is_some() { 0 } else { ledger::now() - state.last_time };
        if (state.worked + running) as f64 + wait.as_millis() as f64 >= minutes * 60_000.0 {
            return Err(Halt::Cap(format!("{minutes} minutes"), "--max-minutes").into());
        }
        Ok(())
    }

    /// Passed before each request to any model.
    pub fn checkpoint(&self) -> Result<()> {
        loop {
            let blocking = self.fresh_state()?.pending_questions().find(|asked| asked.kind.halts_everyone()).cloned();
            match blocking {
                Some(question) => drop(self.await_answer(&question)?),
                None => break,
            }
        }
        if self.state().answered().any(|(question, answer)| question.is_stopped_by(answer)) {
            return Err(Halt::Stopped.into());
        }
        if let Some(halt) = self.halted.lock().unwrap_or_else(PoisonError::into_inner).clone() {
            return Err(halt.into());
        }
        self.check_time()?;
        let caps = self.caps();
        if self.state().spent.values().map(|spent| spent.turns).sum::<u32>() >= caps.turns {
            return Err(Halt::Cap(format!("{} turns", caps.turns), "--max-turns").into());
        }
        if self.cost_left() <= 0.0 {
            return Err(Halt::Cap(format!("${}", caps.cost), "--max-cost").into());
        }
        if self.state().spent.values().map(|spent| spent.unpriced_tokens).fold(0, u64::saturating_add) >= caps.tokens {
            return Err(Halt::Cap(format!("{} tokens of unknown cost", caps.tokens), "--max-tokens").into());
        }
        Ok(())
    }

    /// Tells the other agents of a halt. One that only waits for an answer lets them work on.
    pub fn share_halt(&self, report: &miette::Report) {
        if let Some(halt) = report.downcast_ref::<Halt>().filter(|halt| !matches!(halt, Halt::Waiting)) {
            self.halted.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert_with(|| halt.clone());
        }
    }
}
