//! The agent loop. Each step is decided from the recorded conversation, so resuming is just looping again.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use miette::{Result, miette};
use settings::Endpoint;
use tools::{Audience, Catalog, Failure};

use crate::chat::{self, Call, Completion, Tool};
use crate::event::{CallResult, Event};
use crate::halt::Halt;
use crate::line::Line;
use crate::seat::Seat;
use crate::{claude, hands, refusal};

#[derive(Clone)]
pub struct Agent {
    pub seat: Arc<Seat>,
    pub catalog: Catalog,
    /// `None` is Claude Code.
    pub endpoint: Option<Endpoint>,
}

impl Agent {
    /// Opens the conversation, unless it is open already.
    pub fn brief(&self, system: &str, opening: impl FnOnce() -> Result<String>) -> Result<()> {
        if self.seat.conversation(|conversation| conversation.brief.is_some()) {
            return Ok(());
        }
        let agent = self.seat.name.clone();
        let system = system.to_owned();
        self.seat.run.record(Event::Briefed { agent, system, opening: opening()? })
    }

    /// Works until the agent says something without calling a tool, and returns that. Returns
    /// `None` if the user had a specialist's step skipped. `before_turn` may halt the task.
    pub fn converse(&self, before_turn: &dyn Fn() -> Result<()>) -> Result<Option<String>> {
        let seat = &self.seat;
        loop {
            self.finish_calls()?;
            if seat.context.caller == Audience::Specialist
                && refusal::skipped(&seat.run.state()).any(|name| name == seat.name)
            {
                return Ok(None);
            }
            if let Some(reply) = seat.conversation(|conversation| conversation.last_word().cloned()) {
                match refusal::reason(&reply) {
                    Some(reason) => seat.tell(refusal::settle(seat, seat.key(&"refusal"), reason)?, false)?,
                    None if reply.cut_off => seat.tell(include_str!("prompts/cut-off.md").to_owned(), false)?,
                    None => return Ok(Some(reply.content)),
                }
                continue;
            }
            before_turn()?;
            seat.run.checkpoint()?;
            match &self.endpoint {
                Some(endpoint) => self.think(endpoint).map_err(Halt::fatal)?,
                None => claude::work(self).map_err(Halt::fatal)?,
            }
        }
    }

    /// Compacts old results if the next request would crowd the context window.
    pub fn make_room(&self, tokens: u64, tools_bytes: usize) -> Result<()> {
        match self.seat.conversation(|conversation| conversation.compaction_for(tokens, tools_bytes)) {
            Some(steps) => self.seat.run.record(Event::Compacted { agent: self.seat.name.clone(), steps }),
            None => Ok(()),
        }
    }

    /// Gets one reply from the model.
    fn think(&self, endpoint: &Endpoint) -> Result<()> {
        let seat = &self.seat;
        let run = &self.seat.run;
        let agent = self.seat.name.clone();
        let tools: Vec<Tool> = self.catalog.offered_to(seat.context.caller).map(Tool::of).collect();
        self.make_room(chat::window(endpoint), tools.iter().map(Tool::bytes).sum())?;
        seat.context.progress(&format!("{agent}: waiting for {}", endpoint.model));
        let messages = seat.conversation(|conversation| conversation.messages());
        let (reply, usage) = match chat::complete(endpoint, &messages, &tools, &Line::new(run, &seat.name))? {
            Completion::Replied(reply, usage) => (*reply, usage),
            Completion::StaleReasoning(why) => return run.record(Event::ReasoningDropped { agent, why }),
            Completion::Overflow(why) => {
                let (compacted, all) =
                    seat.conversation(|conversation| (conversation.compacted, conversation.steps.len()));
                if compacted >= all {
                    let help = "choose a model with a larger context window, and state its size in context_tokens";
                    let model = &endpoint.model;
                    return Err(miette!(
                        code = "context_overflow",
                        help = help,
                        "the conversation of {agent} does not fit {model}: {why}"
                    ));
                }
                return run.record(Event::Compacted { agent, steps: if compacted + 1 < all { all - 1 } else { all } });
            }
        };
        if reply.cut_off && reply.content.is_empty() && reply.calls.is_empty() {
            run.record(Event::Spent { agent, usage })?;
            let help = "lower the role's effort, or choose another model";
            let model = &endpoint.model;
            return Err(miette!(
                code = "provider_length",
                help = help,
                "{model} used its whole output limit on reasoning"
            ));
        }
        run.record(Event::Replied { agent, reply, usage: Some(usage) })
    }

    /// Carries out the last reply's calls in order. Delegations that stand together run side by side.
    pub fn finish_calls(&self) -> Result<()> {
        let pending = self.seat.conversation(|conversation| conversation.pending_calls());
        for group in pending.chunk_by(|(_, one), (_, next)| one.name == "delegate" && next.name == "delegate") {
            // Equal calls are one delegation, so a repeat runs afterwards and finds it finished.
            let is_first = |(index, call): &&(usize, Call)| {
                !group.iter().any(|(other, earlier)| other < index && earlier.input().ok() == call.input().ok())
            };
            let (distinct, repeats): (Vec<_>, Vec<_>) = group.iter().partition(is_first);
            self.side_by_side(&distinct)?;
            repeats.into_iter().try_for_each(|(index, call)| self.carry_out(*index, call))?;
        }
        Ok(())
    }

    fn side_by_side(&self, calls: &[&(usize, Call)]) -> Result<()> {
        if let [(index, call)] = calls {
            return self.carry_out(*index, call);
        }
        let next = AtomicUsize::new(0);
        let work = || {
            let mut outcome = Ok(());
            while let Some((index, call)) = calls.get(next.fetch_add(1, Ordering::Relaxed)) {
                outcome =
                    outcome.and(self.carry_out(*index, call).inspect_err(|report| self.seat.run.share_halt(report)));
            }
            outcome
        };
        let threads = calls.len().min(self.seat.run.caps().parallel as usize);
        std::thread::scope(|scope| {
            let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
            workers
                .into_iter()
                .try_for_each(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })
    }

    fn carry_out(&self, index: usize, call: &Call) -> Result<()> {
        let seat = &self.seat;
        let context = &self.seat.context_for_call();
        context.progress(&format!("{}: {}", seat.name, call.name));
        let input = call.input().map_err(|error| {
            miette!(
                code = "bad_input",
                help = "if they were cut off, send less at once",
                "the arguments are not JSON: {error}"
            )
        });
        let mut result = match input.and_then(|input| self.catalog.call(context, &call.name, &input)) {
            Ok(answer) => CallResult { text: answer.for_model(), evidence: Some(answer.evidence) },
            Err(report) if report.is::<Halt>() || context.cancel.requested() => return Err(Halt::fatal(report)),
            Err(report) => {
                CallResult { text: format!("{:.16000}", Failure::from(&report).to_string()), evidence: None }
            }
        };
        let mut snapshot = None;
        if hands::CHANGING.contains(&call.name.as_str()) {
            match seat.workspace.save() {
                Ok(saved) => snapshot = Some(saved.store(&context.ledger).map_err(Halt::fatal)?),
                Err(report) => result.text += &format!("\nwarning: these changes will be lost: {report}"),
            }
        }
        // Ctrl-C may have cut the call short. Without a result it is made again on resuming.
        context.cancel.check().map_err(Halt::fatal)?;
        seat.run.record(Event::Called { agent: seat.name.clone(), index, tool: call.name.clone(), result, snapshot })
    }
}
