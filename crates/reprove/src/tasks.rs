//! `reprove tasks` and `reprove answer`.

use agents::{Event, Outcome, State};
use miette::Result;
use serde_json::json;
use tools::{Context, Paging};

use crate::reply::Reply;
use crate::{console, outcome};

#[derive(clap::Args)]
pub struct Tasks {
    /// A task's id, such as t3
    task: Option<String>,
    /// Show the task's events
    #[arg(long, requires = "task", conflicts_with = "crossed")]
    events: bool,
    /// Show everything that crossed to the clean room's builder
    #[arg(long, requires = "task")]
    crossed: bool,
    #[command(flatten)]
    paging: Paging,
}

#[derive(clap::Args)]
pub struct Answer {
    /// A task's id, such as t3
    task: String,
    /// A question's id, such as q1
    question: String,
    /// Your answer. With none, a technical question takes its default
    #[arg(allow_negative_numbers = true)]
    text: Vec<String>,
}

pub fn show(context: &Context, arguments: Tasks) -> Result<Reply> {
    let Some(name) = &arguments.task else { return list(context, &arguments.paging) };
    let task = context.ledger.task(name)?;
    if arguments.events {
        let (events, page) = arguments.paging.page(context, context.ledger.events::<Event>(task, 0)?)?;
        let lines = events.iter().filter_map(|recorded| console::describe(task, &recorded.event));
        let text = lines.map(|line| line.trim_end().to_owned() + "\n").collect::<String>() + &page.render();
        return Reply::done(json!({"task": task, "events": events, "total": page.total, "next": page.next}), text);
    }
    if arguments.crossed {
        let (crossed, page) = arguments.paging.page(context, State::load(&context.ledger, task)?.crossed)?;
        let text =
            crossed.iter().map(|(what, text)| format!("=== {what}\n{}\n\n", text.trim_end())).collect::<String>();
        let crossed: Vec<_> = crossed.iter().map(|(what, text)| json!({"what": what, "text": text})).collect();
        let json = json!({"task": task, "crossed": crossed, "total": page.total, "next": page.next});
        return Reply::done(json, text + &page.render());
    }
    let outcome = Outcome::load(&context.ledger, task)?;
    Reply::done(&outcome, outcome::render(&outcome))
}

fn list(context: &Context, paging: &Paging) -> Result<Reply> {
    let (ids, page) = paging.page(context, context.ledger.tasks()?.into_iter().rev().collect())?;
    let mut tasks = Vec::new();
    let mut text = String::new();
    for id in ids {
        let Outcome { task, status, target, request, .. } = Outcome::load(&context.ledger, id)?;
        text += &format!("{task:5} {status:12} {target}: {:.80}\n", request.replace('\n', " "));
        tasks.push(json!({"task": task, "status": status, "target": target, "request": request}));
    }
    let text = if page.total == 0 { "this project has no tasks".into() } else { text + &page.render() };
    Reply::done(json!({"tasks": tasks, "total": page.total, "next": page.next}), text)
}

pub fn answer(context: &Context, Answer { task, question, text }: Answer) -> Result<Reply> {
    let task = context.ledger.task(&task)?;
    agents::answer(context, task, &question, &text.join(" "))?;
    let next = Outcome::load(&context.ledger, task)?.next;
    let text =
        format!("{question} is answered\n") + &next.iter().map(|command| format!("  {command}\n")).collect::<String>();
    Reply::done(json!({"task": task, "question": question, "next": next}), text)
}
