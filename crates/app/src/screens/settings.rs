//! Settings, doctor's checks, and the mounts with their toggles.

use desk::{MountView, SECTIONS, Setting, Takes};
use maud::{Markup, html};
use miette::Result;

use super::{later, missing_key};
use crate::prose;
use crate::request::{Request, link};

pub(super) fn all(request: &Request) -> Markup {
    let settings = request.desk().settings();
    html! {
        div.sheet {
            h1 { "Settings" }
            p.quiet { "They hold for every project. A change is saved as you leave its field." }
            (missing_key(request))
            h2 { "Checks" a.button href="welcome" { "Provider, key and models" } }
            (later("settings?only=doctor", "Running the checks"))
            h2 { "Mounts" small { "Other engines, which agents reach only through reprove" } }
            @match request.desk().mounts() {
                Ok(mounts) => @for view in &mounts { (mount(view)) },
                Err(report) => (prose::failure(&desk::failure(&report))),
            }
            @for (section, heading) in SECTIONS {
                h2 { (heading) }
                div.settings {
                    @for one in settings.iter().filter(|one| one.described.section_and_key().0 == section) { (setting(one)) }
                }
            }
        }
    }
}

fn setting(Setting { described, value, overridden }: &Setting) -> Markup {
    let name = described.name;
    html! {
        form method="post" action=(link("set", &[("name", name)])) data-auto {
            label for=(name) {
                (described.label) " " small.code { (name) }
                small.meaning { (described.meaning) }
                @if let Some(overridden) = overridden { small.overridden { "Overridden: " (overridden) } }
            }
            div {
                @match described.takes {
                    Takes::OneOf(choices) => select id=(name) name="value" {
                        option value="" { "not set" }
                        @for choice in choices { option selected[value.as_deref() == Some(choice)] { (choice) } }
                    },
                    _ => input id=(name) name="value" value=[value] placeholder="not set" spellcheck="false" autocomplete="off";,
                }
                @if let Takes::Whole(unit) | Takes::Number(unit) = described.takes { small { (unit) } }
                small.if-saved { "saved" }
                small.if-unsaved { "not saved" }
            }
        }
    }
}

pub(super) fn doctor(request: &Request, live: bool) -> Result<Markup> {
    Ok(html! {
        div.scroll { table.checks { tbody {
            @for check in request.desk().doctor(live)? {
                tr {
                    td { (super::status(&check.state)) }
                    td { (check.name) }
                    td.why.wide { (check.detail) @if let Some(fix) = &check.fix { p.quiet { (fix) } } }
                }
            }
        } } }
    })
}

pub(super) fn checked_mount(request: &Request) -> Result<Markup> {
    Ok(mount(&request.desk().check_mount(request.field("mount"))?))
}

fn mount(view: &MountView) -> Markup {
    let name = view.name.as_str();
    let again = link("settings", &[("only", "mount"), ("mount", name)]);
    html! {
        section.mount data-part=(again) data-load=[(view.enabled && view.health.is_none()).then_some(&again)] {
            form method="post" action=(link("switch", &[("mount", name)])) data-auto data-again {
                label.choice {
                    input id={ "mount-" (name) } type="checkbox" role="switch" name="on" checked[view.enabled];
                    strong { (name) } small.code.clipped { (view.source) }
                }
                @if view.enabled { button type="button" data-again { "Check again" } }
            }
            @match &view.health {
                Some(Ok(summary)) => p { (super::status("ok")) " " (summary) },
                Some(Err(failure)) => (prose::failure(failure)),
                None => @if view.enabled { p.waiting { "Checking" } },
            }
            @if view.enabled {
                div.scroll.tall { table {
                    thead { tr { th.wide { "Tool" } @for agent in MountView::AGENTS { th { (agent) } } } }
                    tbody {
                        @for row in &view.tools {
                            tr {
                                td.name { (row.tool) }
                                @for (agent, on) in MountView::AGENTS.into_iter().zip(row.on) {
                                    td { form method="post" action=(link("toggle", &[("mount", name), ("agent", agent), ("tool", &row.tool)])) data-auto {
                                        input type="checkbox" name="on" checked[on] aria-label={ (row.tool) " for " (agent) };
                                    } }
                                }
                            }
                        }
                    }
                } }
            }
        }
    }
}
