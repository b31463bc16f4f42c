//! The project as a whole: a new task, its progress, and the other projects.

use maud::{Markup, html};
use miette::Result;

use super::path_field;
use crate::request::{Request, link};

pub(super) fn new_task(request: &Request) -> Result<Markup> {
    let project = request.desk().project();
    let target = request.given("target").map(String::from).or(request.project.usual_target()).unwrap_or_default();
    let target = request.desk().shorten(&target);
    Ok(html! {
        div.sheet {
            p.eyebrow { (project.name) }
            h1 { "What should be taken apart?" }
            @if let Some(goal) = &project.goal { p.quiet { (goal) } }
            @if !request.desk().has_model() {
                p.limitation { "A task needs a model. " a href="welcome" { "Choose one" } ", or " a href="browse" { "explore a target" } " without." }
            }
            form.fields method="post" action="begin" {
                label for="target" { "Target" small { "A path, a program or a system library that you own or may study" } }
                (path_field("target", &target, "libz.so.1", &["file", "folder"], false))
                label for="request" { "Request" }
                textarea #request name="request" rows="4" required autofocus data-keep data-search
                    placeholder="Explain how adler32 works, and rebuild it in C" {}
                label for="into" { "Rebuild into" small { "Optional. Nothing is written there until you approve a patch" } }
                (path_field("into", "", "./mine", &["folder"], false))
                label.choice { input type="checkbox" name="clean_room"; "Clean room" small { "The builder sees a specification, never the original" } }
                div.buttons { button.primary { "Start" } }
            }
        }
    })
}

pub(super) fn overview(request: &Request) -> Result<Markup> {
    let (project, overview) = (request.desk().project(), request.desk().progress()?);
    if overview.checks.is_empty() && overview.originals.is_empty() {
        return Ok(html! {
            p.eyebrow { "Rebuild progress" }
            h1 { (project.name) }
            p.quiet { "Nothing is tracked yet. Set " code { "target" } " in reprove.toml, or save a check with " code { "--save NAME" } "." }
        });
    }
    Ok(crate::overview::overview(&project.name, project.goal.as_deref(), &overview))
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
