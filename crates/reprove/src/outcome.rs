//! A task's outcome as text.

use agents::{Outcome, PatchView, Question, Spent};
use miette::Result;

use crate::reply::Reply;

/// The reply of a command that ran the task, which exits by its status.
pub fn conclude(outcome: &Outcome) -> Result<Reply> {
    let text = if outcome.error.is_some() { String::new() } else { render(outcome) };
    let footer = outcome.error.as_ref().map(ToString::to_string);
    Ok(Reply { status: outcome.exit, footer, ..Reply::done(outcome, text)? })
}

pub fn render(outcome: &Outcome) -> String {
    // The bar keeps a model's words from passing for reprove's own lines below them.
    let mut text = quoted(&outcome.answer);
    if !text.is_empty() {
        text += "\n";
    }
    for earned in &outcome.verdicts {
        text += &format!("verdict from the ledger ({}):\n", earned.evidence);
        text.extend(earned.text.lines().map(|line| format!("  {line}\n")));
    }
    if outcome.verdicts.is_empty() && !outcome.answer.is_empty() {
        text += "verdict from the ledger: none\n";
    }
    text.extend(outcome.limitations.iter().map(|limitation| format!("limitation: {limitation}\n")));
    text.extend(outcome.patches.iter().map(|view| format!("patch {}\n", patch(view))));
    text.extend(outcome.usage.iter().map(|(agent, spent)| format!("{agent}: {}\n", usage(spent))));
    text.extend(outcome.questions.iter().map(|asked| question(asked) + "\n"));
    text.extend(outcome.error.iter().map(|failure| format!("{failure}\n")));
    text += &format!("task {}: {}\n", outcome.task, outcome.status);
    text.extend(outcome.next.iter().map(|command| format!("  {command}\n")));
    text
}

fn quoted(text: &str) -> String {
    text.trim().lines().map(|line| format!("| {line}").trim_end().to_owned() + "\n").collect()
}

pub fn question(question: &Question) -> String {
    let default = question.default.as_ref().map(|default| quoted(&format!("(default: {default})")));
    let body = quoted(&question.text) + &default.unwrap_or_default();
    format!("question {} from {}:\n{}", question.id, question.agent, body.trim_end())
}

pub fn patch(view: &PatchView) -> String {
    if view.purpose == agents::Purpose::Annotations {
        return format!("{} ({}): the task's annotations", view.id, view.state);
    }
    let more = view.files.len().checked_sub(7).map(|more| format!(" and {} more", more + 1)).unwrap_or_default();
    format!(
        "{} ({}): {}{more} in {}",
        view.id,
        view.state,
        view.files[..view.files.len().min(6)].join(", "),
        view.root.display()
    )
}

fn usage(spent: &Spent) -> String {
    let tokens = |count: Option<u64>| count.map_or("unknown".to_owned(), |count| count.to_string());
    let cached =
        spent.cached_tokens.filter(|count| *count > 0).map(|count| format!(" ({count} cached)")).unwrap_or_default();
    let cost = match spent.cost {
        Some(cost) => format!("${cost:.4}"),
        None if spent.known_cost > 0.0 => format!("cost unknown, at least ${:.4}", spent.known_cost),
        None => "cost unknown".to_owned(),
    };
    let turns = if spent.turns == 1 { "turn" } else { "turns" };
    format!(
        "{} {turns}, {} tokens in{cached}, {} out, {cost}",
        spent.turns,
        tokens(spent.input_tokens),
        tokens(spent.output_tokens)
    )
}
