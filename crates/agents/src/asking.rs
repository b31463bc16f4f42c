//! The tools with which an agent asks: for an answer, or for the network.

use miette::{Result, miette};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tools::Context;

use crate::chat::{self, Completion, Message, Tool};
use crate::event::Event;
use crate::halt::Halt;
use crate::line::Line;
use crate::question::{Answer, Answerer, Kind};
use crate::seat::{Seat, agent_tool};
use crate::wording;

#[derive(Deserialize, Serialize, JsonSchema)]
pub struct AskInput {
    question: String,
    kind: Option<Topic>,
    /// For a technical question: the answer to assume when the user has asked not to be disturbed
    default: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Topic {
    Technical,
    #[serde(alias = "authorization")]
    Authorisation,
    Ownership,
    Purpose,
}

agent_tool!(
    Ask,
    "ask",
    Read,
    ask(AskInput),
    "Ask a question that you cannot settle with your tools, and wait for the answer. Questions on authorisation, \
     ownership or purpose always go to the user."
);

fn ask(seat: &Seat, _: &Context, input: AskInput) -> Result<String> {
    let run = &seat.run;
    let key = seat.key(&input);
    let labelled_technical = input.kind.is_none_or(|topic| topic == Topic::Technical);
    let mut kind = match labelled_technical && !wording::concerns_authority(&input.question) {
        true => Kind::Technical,
        false => Kind::Authorisation,
    };
    let package = run.state().delegation(&seat.name).map(|delegation| delegation.package.render());
    let mut from_package = None;
    if let Some(package) = package.filter(|_| kind == Kind::Technical && !run.was_asked(&key)) {
        match consult(seat, &package, &input.question).map_err(Halt::fatal)? {
            Triage::Answer(text) => from_package = Some(text),
            Triage::PassOn(as_kind) => kind = as_kind,
        }
    }
    let question = run.put(key, &seat.name, kind, input.question, input.default)?;
    if let Some(text) = from_package {
        let answer = Answer { text, by: Answerer::Orchestrator };
        run.record(Event::Answered { question: question.id.clone(), answer })?;
    }
    let Answer { text, by } = run.await_answer(&question)?;
    Ok(match by {
        Answerer::User => format!("The user answered: {text}"),
        Answerer::Default => format!("The user was not asked, and your default stands: {text}"),
        Answerer::Orchestrator => format!("The orchestrator's model (not the user) answered from the package: {text}"),
    })
}

enum Triage {
    Answer(String),
    PassOn(Kind),
}

/// Lets the orchestrator's model try a specialist's question. Its answer counts only with a quotation
/// that is really in the package.
fn consult(seat: &Seat, package: &str, question: &str) -> Result<Triage> {
    let run = &seat.run;
    run.checkpoint()?;
    let tool = |name, description, properties: serde_json::Value| Tool {
        name,
        description,
        parameters: json!({"type": "object", "properties": properties}),
    };
    let tools = [
        tool("answer", "Answer from the package.", json!({"answer": {"type": "string"}, "quote": {"type": "string"}})),
        tool("pass_on", "Leave it to the user.", json!({"authorisation": {"type": "boolean"}})),
    ];
    let messages = [
        Message::System(include_str!("prompts/triage.md").to_owned()),
        Message::User(format!("{package}\n# The specialist asks\n\n{question}")),
    ];
    let agent = crate::orchestrator::NAME;
    let Completion::Replied(reply, usage) =
        chat::complete(&run.orchestrator, &messages, &tools, &Line::new(run, agent))?
    else {
        return Ok(Triage::PassOn(Kind::Technical));
    };
    run.record(Event::Spent { agent: agent.to_owned(), usage })?;
    let Some((call, input)) = reply.calls.first().and_then(|call| Some((call, call.input().ok()?))) else {
        return Ok(Triage::PassOn(Kind::Technical));
    };
    let answer = input["answer"].as_str().unwrap_or_default();
    let quote = input["quote"].as_str().unwrap_or_default();
    let grounded =
        call.name == "answer" && !answer.is_empty() && quote.trim().len() >= 4 && package.contains(quote.trim());
    Ok(if input["authorisation"] == true || wording::concerns_authority(answer) {
        Triage::PassOn(Kind::Authorisation)
    } else if grounded {
        Triage::Answer(answer.to_owned())
    } else {
        Triage::PassOn(Kind::Technical)
    })
}

#[derive(Deserialize, Serialize, JsonSchema)]
pub struct Reason {
    reason: String,
}

agent_tool!(
    RequestNetwork,
    "request_network",
    Write,
    request_network(Reason),
    "Ask the user to give your sandbox network access, for instance to install a tool into /work."
);

fn request_network(seat: &Seat, _: &Context, input: Reason) -> Result<String> {
    let text = format!(
        "Give the sandbox of {} network access? What runs there could then reach the internet and your local \
         network, and send out the files that it holds. The reason given: {}",
        seat.name, input.reason
    );
    if !seat.run.ask_user(seat.key(&input), &seat.name, Kind::Network, text)?.is_yes() {
        return Err(miette!(code = "denied", help = "work without it", "the user did not grant network access"));
    }
    seat.workspace.connect()?;
    Ok("The user granted network access to this sandbox. /work is as it was; /tmp is empty.".into())
}

agent_tool!(
    Decline,
    "decline",
    Read,
    decline(Reason),
    "Decline this work, if you will not do it. The task then waits for the user, who sees your reason."
);

fn decline(seat: &Seat, _: &Context, input: Reason) -> Result<String> {
    crate::refusal::settle(seat, seat.key(&input), &input.reason)
}
