//! Beside a task: its plan, delegations, verdicts, spending and findings.

use desk::text::grouped;
use desk::{EntryKind, Label, TaskView};
use maud::{Markup, html};

use super::conversation::standing;
use super::status;
use crate::prose::prose;
use crate::request::link;

pub(super) fn of(task: &TaskView, open: Option<&str>) -> Markup {
    let (findings, questions) = task.findings();
    let thread = |agent: &str| link("task", &[("id", &task.id.to_string()), ("agent", agent)]);
    html! {
        @if !task.plan().is_empty() {
            section { h3 { "Plan" } ol.plan { @for step in task.plan() { li.ticked[step.done] { (step.text) } } } }
        }
        @if !task.delegations().is_empty() {
            section.rows {
                h3 { "Agents" }
                a.task href=(thread("")) aria-current=[open.is_none().then_some("page")] { span { "The chat" } }
                @for delegation in task.delegations() {
                    @let latest = task.entries.iter().rfind(|entry| entry.agent == delegation.agent && entry.kind != EntryKind::Result);
                    a.task href=(thread(&delegation.agent)) aria-current=[(open == Some(&*delegation.agent)).then_some("page")] {
                        span.clipped { (delegation.package.objective) }
                        small { (status(standing(task, delegation))) (delegation.agent) }
                        @if let Some(latest) = latest.filter(|_| delegation.report.is_none()) {
                            small.code { span.clipped { (format!("{:.100}", latest.text)) } }
                        }
                    }
                }
            }
        }
        @if !task.verdicts().is_empty() {
            section.rows {
                h3 { "Verdicts" }
                @for earned in task.verdicts() {
                    a.task data-drawer href=(link("evidence", &[("id", &earned.evidence)])) {
                        span.code.clipped { (earned.function.as_deref().unwrap_or("the whole program")) }
                        small { (status(&earned.verdict.to_string())) span.clipped { (earned.rebuild) } }
                    }
                }
            }
        }
        @let checks = task.checks_to_keep();
        @if !checks.is_empty() {
            section {
                h3 { "Checks to keep" }
                @for check in &checks { div.finding { code { (check.command) } } }
                form method="post" action=(link("save", &[("id", &task.id.to_string())])) { button { "Save as my checks" } }
            }
        }
        (spending(task))
        @if !findings.is_empty() {
            section {
                h3 { "Findings" }
                @for finding in &findings {
                    div.finding {
                        small { (match finding.kind { Label::Observation => "observed", Label::Inference => "inferred", Label::Unknown => "unknown" }) }
                        (prose(&format!("{} {}", finding.text, finding.evidence.join(" "))))
                    }
                }
            }
        }
        @if !questions.is_empty() {
            section { h3 { "Open questions" } @for question in &questions { div.finding { (prose(question)) } } }
        }
    }
}

fn spending(task: &TaskView) -> Markup {
    let usage = task.usage();
    let gauge = |name: &str, used: f64, cap: f64, text: String| {
        html! { label.gauge { span { (name) } span.quiet { (text) } progress value=(used) max=(cap) {} } }
    };
    let at_least = if usage.cost_is_partial { "at least " } else { "" };
    let caps = &usage.caps;
    html! {
        section {
            h3 { "Spent" }
            (gauge("Cost", usage.cost, caps.cost, format!("{at_least}${:.2} of ${:.2}", usage.cost, caps.cost)))
            (gauge("Turns", usage.turns.into(), caps.turns.into(), format!("{} of {}", usage.turns, caps.turns)))
            (gauge("Minutes", usage.minutes, caps.minutes, format!("{:.1} of {}", usage.minutes, caps.minutes)))
            p.caption { (grouped(usage.tokens_in)) " tokens in, " (grouped(usage.tokens_out)) " out" }
        }
    }
}
