//! Settings, doctor's checks, and the mounts with their toggles.

use desk::{Failure, MountView};
use maud::{Markup, html};
use miette::Result;

use super::later;
use crate::prose;
use crate::request::{Request, link};

pub(super) fn all(request: &Request) -> Markup {
    let settings = request.desk().settings();
    let section = |name: &str| name.split('.').next().unwrap_or_default().to_owned();
    html! {
        div.sheet {
            h1 { "Settings" }
            h2 { "Checks" a.button href="welcome" { "Provider, key and models" } }
            (later("settings?only=doctor", "Running the checks"))
            h2 { "Mounts" small { "Other engines, which agents reach only through reprove" } }
            @match request.desk().mounts() {
                Ok(mounts) => @for view in &mounts { (mount(view)) },
                Err(report) => (prose::failure(&Failure::from(&report))),
            }
            h2 { "Every setting" small { "A change is saved as you leave its field. A variable or the project's file wins over it" } }
            @for group in settings.chunk_by(|one, other| section(&one.name) == section(&other.name)) {
                div.settings {
                    @for setting in group {
                        form method="post" action=(link("set", &[("name", &setting.name)])) data-auto {
                            label.code for=(setting.name) {
                                (setting.name)
                                @if let Some(chosen) = &setting.of_project { small { " reprove.toml chooses " (chosen) " here" } }
                            }
                            input id=(setting.name) name="value" value=[&setting.value] placeholder="not set" spellcheck="false";
                        }
                    }
                }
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
