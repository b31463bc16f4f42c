//! A refusal is final until the user decides: nothing is reworded, retried or sent to another model.

use miette::Result;

use crate::chat::Reply;
use crate::halt::Halt;
use crate::question::Kind;
use crate::seat::Seat;
use crate::state::State;
use crate::wording;

/// Why a reply that called no tool is a refusal, if it is one. A report with a contract is not,
/// whatever it says that it could not do.
pub fn reason(reply: &Reply) -> Option<&str> {
    let in_prose = wording::declines(&reply.content) && !reply.content.contains("```json");
    reply.refusal.as_deref().or(in_prose.then_some(&reply.content))
}

/// Waits for the user's decision, and returns what the agent is told of it.
pub fn settle(seat: &Seat, key: String, reason: &str) -> Result<String> {
    let text = format!("The model behind {} declined: {reason:.2000}", seat.name);
    let answer = seat.run.ask_user(key, &seat.name, Kind::Refusal, text)?;
    match answer.text.split_once(' ') {
        Some((_, approach)) => Ok(format!(
            "The user read your refusal and asks for a different technical approach. You may decline again. \
             In the user's words: {approach}"
        )),
        None if answer.text == "skip" => {
            Ok("The user read your refusal and chose to skip that step. Finish what remains without it.".into())
        }
        None => Err(Halt::Stopped.into()),
    }
}

/// The agents whose refused step the user had skipped.
pub fn skipped(state: &State) -> impl Iterator<Item = &str> {
    let skips = state.answered().filter(|(question, answer)| question.kind == Kind::Refusal && answer.text == "skip");
    skips.map(|(question, _)| question.agent.as_str())
}
