//! What is around every screen: the project, its tasks, and whatever waits for the user.

use desk::{JobView, TaskRow};
use maud::{DOCTYPE, Markup, html};
use miette::Result;

use super::{News, Screen, status};
use crate::page::sealed;
use crate::request::{Request, link};

const PLACES: [(&str, &str); 4] =
    [("start", "New task"), ("browse", "Explore"), ("progress", "Progress"), ("settings", "Settings")];
const KEYS: [(&str, &str); 11] = [
    ("Alt 1 to 4", "New task, Explore, Progress, Settings"),
    ("Alt T", "The list of tasks"),
    ("Alt A", "The card that waits for you"),
    ("Alt S", "Stop or resume the task"),
    ("/", "The message box, the search or the source"),
    ("Enter", "Send. Shift Enter starts a new line"),
    ("Ctrl S", "Save the source, and check it"),
    ("↑ ↓", "Move through a list"),
    ("Tab", "The next link, field or button"),
    ("Esc", "Close evidence, or leave a field"),
    ("?", "These keys"),
];
/// Older ones are listed by `reprove tasks`.
const MOST_TASKS: usize = 200;
const MOST_WAITING: usize = 8;

pub(super) fn around(request: &Request, screen: &Screen) -> Markup {
    let project = request.desk().project();
    let tasks = request.desk().tasks().unwrap_or_default();
    let open = if request.page == "task" { request.field("id") } else { "" };
    let ended = request.desk().jobs_ended().to_string();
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
                nav data-news=(link("news", &[("id", open), ("ended", &ended)])) data-every="1000" {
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
                    div #job role="status" { (job(request.desk().job())) }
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

/// Of every project. The open task shows its own cards.
fn pending(request: &Request, own: &[TaskRow], open: &str) -> Markup {
    let mut waiting = Vec::new();
    for task in own.iter().filter(|task| task.cards > 0 && task.id.to_string() != open) {
        let page = link("task", &[("id", &task.id.to_string())]);
        waiting.push(html! { a.clipped href=(page) { (task.id) " " (format!("{:.40}", task.request)) } });
    }
    for other in request.desk().waiting_elsewhere().unwrap_or_default() {
        let action =
            link("open", &[("folder", &other.project.folder.to_string_lossy()), ("id", &other.task.to_string())]);
        waiting.push(html! {
            form.clipped method="post" action=(action) {
                button.link { (other.task) " in " (other.project.name) ": " (format!("{:.40}", other.request)) }
            }
        });
    }
    html! {
        @if !waiting.is_empty() {
            div {
                "Waiting for you:"
                @for task in waiting.iter().take(MOST_WAITING) { (task) }
                @if waiting.len() > MOST_WAITING { "and " (waiting.len() - MOST_WAITING) " more" }
            }
        }
    }
}

/// The buttons are children of their own, so that they stay in place while the words beside them change.
fn job(job: Option<JobView>) -> Markup {
    let Some(job) = job else { return html! {} };
    html! {
        (status(&job.status))
        strong.clipped { (job.title) }
        span.said.clipped[job.is_running()] { (job.said) }
        @if let Some((step, total)) = job.steps { progress value=(step) max=(total) {} }
        @if let Some(folder) = &job.made {
            form method="post" action=(link("open", &[("folder", &folder.to_string_lossy()), ("progress", "1")])) {
                button.primary { "Open the project" }
            }
        }
        @if job.is_running() {
            form method="post" action="stop-job" data-refresh { button { "Stop this" } }
        } @else {
            form method="post" action="dismiss-job" data-refresh="news" { button { "Dismiss" } }
        }
    }
}

pub(super) fn news(request: &Request) -> Result<News> {
    let desk = request.desk();
    let open = request.field("id");
    let tasks = desk.tasks()?;
    // Counted first, so that a job that ends meanwhile is noticed next time.
    let ended = desk.jobs_ended().to_string();
    let now = desk.job();
    let hurry = now.as_ref().is_some_and(JobView::is_running);
    let parts = [("tasks", list(&tasks, open)), ("pending", pending(request, &tasks, open)), ("job", job(now))];
    Ok(News {
        next: link("news", &[("id", open), ("ended", &ended)]),
        replace: parts.map(|(id, markup)| (id, sealed(&markup))).into(),
        refresh: ended != request.field("ended"),
        hurry,
        ..News::default()
    })
}
