//! One task: its conversation or one delegation's, its cards, and the changes to them while the page is open.

use desk::TaskView;
use maud::{Markup, html};
use miette::Result;

use super::conversation::{self, Thread};
use super::{News, Screen, cards, status, summary};
use crate::page::sealed;
use crate::prose;
use crate::request::{Request, link};

pub(super) fn screen(request: &Request) -> Result<Screen> {
    let missing_key = super::missing_key(request);
    request.project.watching(request.task()?, |task| {
        let id = task.id.to_string();
let thread = Thread { task, agent: request.given("agent") };
        let content = html! {
            div.workspace data-news=(next(&thread)) data-every="200" {
                div.talk {
                    header #heading { (heading(task)) }
                    div #scroller tabindex="0" role="log" aria-label="Conversation" {
                        div.column {
                            @if let Some(delegation) = thread.delegation() { (conversation::package(delegation)) }
                            div #log { (thread.before(task.entries.len())) }
                            div #tail { (thread.tail()) }
                        }
                    }
                    @if !task.running { div.column { (missing_key) } }
                    div #cards.column aria-live="polite" { (open_matters(task)) }
                    @if task.takes_messages() {
                        form.composer.column method="post" action=(link("say", &[("id", &id)])) {
                            textarea #message name="text" rows="2" required autofocus data-clears data-search data-sends
                                aria-label="Message" placeholder="Message the orchestrator. It waits for the turn in progress." {}
                            button.primary { "Send" }
                        }
                    }
                }
                aside #summary { (summary::of(task, thread.agent)) }
            }
        };
        Screen { title: format!("{id} {:.60}", task.request), content }
    })
}

pub(super) fn earlier(request: &Request) -> Result<Markup> {
    let end = request.field("before").parse().unwrap_or_default();
    request.project.watching(request.task()?, |task| Thread { task, agent: request.given("agent") }.before(end))
}

fn next(thread: &Thread) -> String {
    let Thread { task, agent } = thread;
    let id = task.id.to_string();
    let revision = task.revision.to_string();
    let from = task.entries.len().to_string();
    link("task-news", &[("id", &id), ("agent", agent.unwrap_or_default()), ("revision", &revision), ("from", &from)])
}

pub(super) fn news(request: &Request) -> Result<News> {
    request.project.watching(request.task()?, |task| {
        let thread = Thread { task, agent: request.given("agent") };
        let mut news = News { next: next(&thread), ..News::default() };
        if request.field("revision") == task.revision.to_string() && request.given("afresh").is_none() {
            return news;
        }
        let from = request.field("from").parse().ok().filter(|_| request.given("afresh").is_none());
        match from.and_then(|from| thread.since(from)) {
            Some(new) => news.append.insert("log", sealed(&new)),
            None => news.replace.insert("log", sealed(&thread.before(task.entries.len()))),
        };
        let parts = [
            ("heading", heading(task)),
            ("tail", thread.tail()),
            ("cards", open_matters(task)),
            ("summary", summary::of(task, thread.agent)),
        ];
        news.replace.extend(parts.map(|(id, markup)| (id, sealed(&markup))));
        news
    })
}

fn heading(task: &TaskView) -> Markup {
    let action = |name| link(name, &[("id", &task.id.to_string())]);
    html! {
        (status(&task.status))
        h1.clipped { (format!("{:.200}", task.request)) }
        a.code.clipped href=(link("browse", &[("target", &task.target_path())])) title="Explore it" { (task.target) }
        @if task.running {
            form method="post" action=(action("stop")) { button data-key="s" { "Stop" } }
        } @else if task.offers_resume() {
            form method="post" action=(action("resume")) {
                button data-key="s" { @if let Some(cap) = task.raised_cap() { "Raise the cap to " (cap) " and resume" } @else { "Resume" } }
            }
        }
    }
}

fn open_matters(task: &TaskView) -> Markup {
    html! {
        @if let Some(failure) = &task.failure { (prose::failure(failure)) }
        @for card in &task.cards { (cards::card(task.id, card)) }
    }
}
