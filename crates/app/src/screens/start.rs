//! The project as a whole: a new task, its progress, and the other projects.

use desk::text::counted;
use desk::{CheckState, Handed, Progress};
use maud::{Markup, html};
use miette::Result;

use super::{missing_key, path_field};
use crate::overview::Leads;
use crate::request::{Request, link};

pub(super) fn new_task(request: &Request) -> Result<Markup> {
    let desk = request.desk();
    let project = request.desk().project();
    let usual = || desk.own_target().or_else(|| Some(desk.explored()?.target));
    let target = desk.shorten(&request.given("target").map(String::from).or_else(usual).unwrap_or_default());
    let handed = match request.handed()? {
        Some(Handed::Next(count)) => Some(format!("the next {}", counted(count, "function"))),
        Some(Handed::One(function)) => Some(desk.title_of(&target, &function)?),
        None => None,
    };
    Ok(html! {
        div.sheet {
            p.eyebrow { (project.name) }
            @match &handed {
                Some(handed) => h1 { "Hand " (handed) " to the agents" },
                None => h1 { "What should be taken apart?" },
            }
            @if let Some(goal) = &project.goal { p.quiet { (goal) } }
            @if !desk.has_model() {
                p.limitation { "A task needs a model. " a href="welcome" { "Choose one" } ", or " a href="browse" { "explore and rebuild a target" } " without." }
            }
            (missing_key(request))
            @if handed.is_some() { (for_functions(request, &target)) } @else { (for_a_request(request, &target)) }
        }
    })
}

fn for_a_request(request: &Request, target: &str) -> Markup {
    html! {
        // A link that names the target wins over the draft.
        form.fields method="post" action="begin" data-given=[request.given("target").map(|_| "target")] {
            label for="target" { "Target" small { "A path, a program or a system library that you own or may study" } }
            (path_field("target", target, "libz.so.1", &["file", "folder"], false))
            label for="request" { "Request" }
            textarea #request name="request" rows="4" required autofocus data-search
                placeholder="Explain how adler32 works, and rebuild it in C" {}
            label for="into" { "Rebuild into" small { "Optional. Nothing is written there until you approve a patch" } }
            (path_field("into", "", "./mine", &["folder"], false))
            label.choice { input type="checkbox" name="clean_room"; "Clean room" small { "The builder sees a specification, never the original" } }
            div.buttons { button.primary { "Start" } }
        }
    }
}

fn for_functions(request: &Request, target: &str) -> Markup {
    let fields = [("target", target), ("function", request.field("function")), ("next", request.field("next"))];
    html! {
        p.quiet { "They work on " code { (target) } " in a copy of this project. Nothing is written here until you approve a patch." }
        form.fields method="post" action=(link("begin", &fields)) {
            label for="request" { "Anything more" small { "Optional" } }
            textarea #request name="request" rows="4" autofocus data-search placeholder="Make it readable, with names and structs" {}
            div.buttons { button.primary { "Start" } }
        }
    }
}

pub(super) fn overview(request: &Request) -> Result<Markup> {
    let desk = request.desk();
    let project = request.desk().project();
    let Progress { overview, untracked } = desk.progress()?;
    let due = overview.checks.iter().filter(|check| check.state == CheckState::Stale).count();
    let is_empty = overview.checks.is_empty() && overview.originals.is_empty();
    let more = html! {
        @if let Some(untracked) = &untracked { p.limitation { (untracked) } }
        @if is_empty {
            p.quiet { "There are no checks yet. " a href="browse" { "Explore a target" } ", and rebuild a function or the whole file." }
        } @else if due > 0 {
            form.buttons method="post" action="check" data-refresh { button.primary { "Run " (counted(due, "stale check")) } }
        }
    };
    Ok(crate::overview::overview(&project.name, project.goal.as_deref(), &more, &overview, Leads::ToWorkbench(desk)))
}

pub(super) fn projects(request: &Request) -> Result<Markup> {
    Ok(html! {
        div.sheet {
            h1 { "Projects" }
            p.quiet { "A project is a folder. It has its own tasks, checks and findings." }
            div.rows.projects {
                @for project in request.desk().projects()? {
                    form method="post" action=(link("open", &[("folder", &project.folder.to_string_lossy())])) {
                        button.plain {
                            strong { (project.name) }
                            span.code.quiet.clipped { (project.folder.display()) }
                            @if let Some(target) = &project.target { span.code { (target) } }
                        }
                    }
                }
            }
            form.fields method="post" action="open" {
                label for="folder" { "Another folder" }
                (path_field("folder", "", "/path/to/project", &["folder"], false))
                div.buttons { button.primary { "Open" } }
            }
        }
    })
}
