//! The app's screens. A request with `only` gets that part of its screen, for the script to put in place.

mod browse;
mod cards;
mod conversation;
mod evidence;
mod frame;
mod settings;
mod start;
mod summary;
mod task;
mod welcome;
mod workbench;

use std::collections::BTreeMap;

use maud::{Markup, html};
use miette::{Result, miette};
use serde::Serialize;

use crate::page::status;
use crate::prose;
use crate::request::Request;

pub(crate) struct Screen {
    title: String,
    content: Markup,
}

/// What has changed on a page that is open.
#[derive(Default, Serialize)]
pub(crate) struct News {
    /// Where to ask next.
    next: String,
    /// The new content of elements, by id.
    replace: BTreeMap<&'static str, String>,
    append: BTreeMap<&'static str, String>,
    /// A job has ended, so the page's live parts are out of date.
    refresh: bool,
    /// A job is running, so it is worth asking again sooner.
    hurry: bool,
}

/// The markup, and whether it is what was asked for rather than why that failed.
pub(crate) fn show(request: &Request) -> (bool, Markup) {
    let screen = |title: &str, content: Result<Markup>| Ok(Screen { title: title.to_owned(), content: content? });
    let shown = match (request.page.as_str(), request.field("only")) {
        ("browse", "list") => screen("", browse::list(request)),
        ("browse", "pane") => screen("", browse::pane(request)),
        ("work", "bench") => screen("", workbench::bench(request)),
        ("work", "stand") => screen("", workbench::stand(request)),
        ("task", "earlier") => screen("", task::earlier(request)),
        ("progress", "overview") => screen("", start::overview(request)),
        ("welcome", "models") => screen("", Ok(welcome::models(request))),
        ("welcome", "doctor") => screen("", settings::doctor(request, true)),
        (_, "doctor") => screen("", settings::doctor(request, false)),
        (_, "mount") => screen("", settings::checked_mount(request)),
        ("start", _) => screen("New task", start::new_task(request)),
        ("welcome", _) => screen("Welcome", Ok(welcome::step(request))),
        ("projects", _) => screen("Projects", start::projects(request)),
        ("progress", _) => screen("Progress", Ok(live("sheet broad", "progress?only=overview", "Reading the checks"))),
        ("work", _) => Ok(workbench::screen(request)),
        ("settings", _) => screen("Settings", Ok(settings::all(request))),
        ("browse", _) => Ok(browse::screen(request)),
        ("task", _) => task::screen(request),
        ("evidence", _) => screen(request.field("id"), evidence::show(request)),
        (other, _) => Err(miette!(code = "usage", "the app has no page {other:?}")),
    };
    let is_found = shown.is_ok();
    let screen = shown.unwrap_or_else(|report| Screen {
        title: "Error".into(),
        content: html! { div.sheet { (prose::failure(&desk::failure(&report))) } },
    });
    (is_found, if request.given("only").is_some() { screen.content } else { frame::around(request, &screen) })
}

pub(crate) fn news(request: &Request) -> Result<News> {
    if request.page == "news" { frame::news(request) } else { task::news(request) }
}

/// Stands for a part that may take seconds, until it has loaded.
fn later(address: &str, doing: &str) -> Markup {
    html! { p.waiting data-load=(address) { (doing) } }
}

/// As [`later`], for a part that shows states or verdicts, and is read again whenever a job starts or ends.
fn live(class: &str, address: &str, doing: &str) -> Markup {
    html! { div class=(class) data-live=(address) { p.waiting { (doing) } } }
}

/// Before a task is started, and not only once it has failed.
fn missing_key(request: &Request) -> Markup {
    html! {
        @if let Some(missing) = request.desk().missing_key() { p.limitation { (missing) " " a href="welcome" { "Enter the key" } } }
    }
}

/// A field for a path. In the desktop window it has buttons for the system's picker.
fn path_field(name: &str, value: &str, hint: &str, kinds: &[&str], is_first: bool) -> Markup {
    html! {
        span.joined {
            input id=(name) name=(name) value=(value) autofocus[is_first] placeholder=(hint) spellcheck="false" autocomplete="off";
            @for kind in kinds { button.picker type="button" data-pick=(kind) data-for=(name) { "Choose " (kind) } }
        }
    }
}
