//! What is around every screen: the project, its tasks, and whatever waits for the user.

use std::sync::Arc;

use desk::TaskRow;
use maud::{DOCTYPE, Markup, html};
use miette::Result;

use super::{News, Screen, status};
use crate::page::sealed;
use crate::request::{Request, link};

const PLACES: [(&str, &str); 4] =
    [("start", "New task"), ("browse", "Explore"), ("progress", "Progress"), ("settings", "Settings")];
const KEYS: [(&str, &str); 10] = [
    ("Alt 1 to 4", "New task, Explore, Progress, Settings"),
    ("Alt T", "The list of tasks"),
    ("Alt A", "The card that waits for you"),
    ("Alt S", "Stop or resume the task"),
    ("/", "The message box, or the search"),
    ("Enter", "Send. Shift Enter starts a new line"),
    ("↑ ↓", "Move through a list"),
    ("Tab", "The next link, field or button"),
    ("Esc", "Close evidence, or leave a field"),
    ("?", "These keys"),
];
/// Older ones are listed by `reprove tasks`.
const MOST_TASKS: usize = 200;

pub(super) fn around(request: &Request, screen: &Screen) -> Markup {
    let (project, tasks) = (request.desk().project(), request.desk().tasks().unwrap_or_default());
    let open = if request.page == "task" { request.field("id") } else { "" };
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (screen.title) " · reprove" }
                link rel="icon" href="icon.svg";
                link rel="stylesheet" href="style.css";
                link rel="stylesheet" href="app.css";
                script src="app.js" defer {}
            }
            body.app {
                nav data-news=(link("news", &[("id", open)])) data-every="1000" {
                    a.project href="projects" title=(project.folder.display()) {
                        img src="icon.svg" alt="";
                        span { strong { (project.name) } small { "Change project" } }
                    }
                    @for (place, (page, name)) in PLACES.iter().enumerate() {
                        a.place href=(page) data-key=(place + 1) aria-current=[(request.page == *page).then_some("page")] {
                            (name) kbd { "Alt " (place + 1) }
                        }
                    }
                    h3 { "Tasks" }
                    div #tasks.rows { (list(&tasks, open)) }
                    button.plain data-show="keys" { "Keys" kbd { "?" } }
                }
                div.stage {
                    div #pending role="status" { (pending(request, &tasks, open)) }
                    div #notes {}
                    main { (screen.content) }
                }
                dialog #drawer aria-label="Evidence" {
                    form method="dialog" { button.plain { "Close" kbd { "Esc" } } }
                    div #drawn {}
                }
                dialog #keys aria-label="Keys" {
                    h3 { "Keys" }
                    dl.facts { @for (key, meaning) in KEYS { dt { kbd { (key) } } dd { (meaning) } } }
                }
            }
        }
    }
}

fn list(tasks: &[TaskRow], open: &str) -> Markup {
    html! {
        @for task in tasks.iter().take(MOST_TASKS) {
            @let id = task.id.to_string();
            a.task href=(link("task", &[("id", &id)])) aria-current=[(id == open).then_some("page")] {
                span.clipped { (format!("{:.120}", task.request)) }
                small { (status(&task.status)) span.clipped { (id) " · " (task.target) } @if task.cards > 0 { b.count { (task.cards) } } }
            }
        }
        @if tasks.is_empty() { p.quiet { "None yet." } }
    }
}

/// Of every project that has been opened, since their tasks run on. The open task shows its own cards.
fn pending(request: &Request, own: &[TaskRow], open: &str) -> Markup {
    let mut waiting = Vec::new();
    for (place, project) in request.opened.iter().enumerate() {
        let is_own = Arc::ptr_eq(project, &request.project);
        let tasks = if is_own { own.to_vec() } else { project.desk.tasks().unwrap_or_default() };
        let tasks = tasks.into_iter().filter(|task| task.cards > 0 && task.id.to_string() != open);
        waiting.extend(tasks.map(|task| (format!("../{place}/task"), task)));
    }
    html! {
        @if !waiting.is_empty() {
            p {
                "Waiting for you:"
                @for (page, task) in waiting.iter().take(8) {
                    a href=(link(page, &[("id", &task.id.to_string())])) { (task.id) " " (format!("{:.40}", task.request)) }
                }
                @if waiting.len() > 8 { "and " (waiting.len() - 8) " more" }
            }
        }
    }
}

pub(super) fn news(request: &Request) -> Result<News> {
    let (tasks, open) = (request.desk().tasks()?, request.field("id"));
    let replace = [("tasks", sealed(&list(&tasks, open))), ("pending", sealed(&pending(request, &tasks, open)))].into();
    Ok(News { next: link("news", &[("id", open)]), replace, ..News::default() })
}
