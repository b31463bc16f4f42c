//! A conversation, a few hundred entries at a time, however long it has grown.

use desk::{Checked, Delegation, Entry, EntryKind, TaskView};
use maud::{Markup, html};

use super::status;
use crate::prose::{citation, cited, prose};
use crate::request::link;

const PAGE: usize = 300;

/// The entries of one delegation's agent, or with no agent those of the chat.
pub(super) struct Thread<'a> {
    pub task: &'a TaskView,
    pub agent: Option<&'a str>,
}

impl<'a> Thread<'a> {
    pub fn delegation(&self) -> Option<&'a Delegation> {
        self.task.delegation(self.agent?)
    }

    /// The last page before the task's entry `end`, under a link to the page before that.
    pub fn before(&self, end: usize) -> Markup {
        let own = self.task.entries.iter().enumerate().take(end).rev().filter(|(_, entry)| entry.is_in(self.agent));
        let mut shown: Vec<_> = own.take(PAGE + 1).collect();
        let more = if shown.len() > PAGE { shown.pop().map(|(place, _)| (place + 1).to_string()) } else { None };
        html! {
            @if let Some(before) = more {
                @let fields = [("id", &*self.task.id.to_string()), ("agent", self.agent.unwrap_or_default()), ("only", "earlier"), ("before", &before)];
                button.more data-more=(link("task", &fields)) { "Show earlier" }
            }
            @for (_, shown) in shown.into_iter().rev() { (entry(shown)) }
        }
    }

    /// `None` when there is more than a page.
    pub fn since(&self, start: usize) -> Option<Markup> {
        let new = self.task.entries.get(start..)?.iter().filter(|entry| entry.is_in(self.agent));
        (new.clone().nth(PAGE).is_none()).then(|| html! { @for shown in new { (entry(shown)) } })
    }

    /// What is not settled yet: words that are streaming in, and messages that wait.
    pub fn tail(&self) -> Markup {
        let drafts: Vec<_> = self.task.drafts(self.agent).filter(|(_, text)| !text.is_empty()).collect();
        let report = self.delegation().filter(|delegation| delegation.report.is_some());
        html! {
            @for (agent, text) in &drafts { div.entry.reply.draft { span.who { (agent) } (prose(text)) } }
            @if let Some(delegation) = report { (checks(delegation)) }
            @else if self.task.running && drafts.is_empty() && self.task.cards.is_empty() { p.waiting { "Working" } }
            @for text in self.task.queued() { div.entry.user.queued { span.who { "you · queued" } p { (cited(text)) } } }
        }
    }
}

fn entry(entry: &Entry) -> Markup {
    let evidence = entry.evidence.as_deref();
    html! {
        @match entry.kind {
            EntryKind::User => div.entry.user { span.who { "you" } p { (cited(&entry.text)) } },
            EntryKind::Reply => div.entry.reply { span.who { (entry.agent) } (prose(&entry.text)) },
            EntryKind::Notice => p.entry.notice { (cited(&entry.text)) },
            EntryKind::Call => {
                @let (tool, arguments) = entry.text.split_once(' ').unwrap_or((&entry.text, ""));
                p.entry.call { b { (tool) } span.clipped { (arguments) } }
            }
            EntryKind::Result | EntryKind::Failure => p.entry.result.refused[entry.kind == EntryKind::Failure] {
                span.clipped title=(entry.text) { (entry.text) }
                @if let Some(id) = evidence { (citation(id)) }
            },
            EntryKind::Verdict => {
                @let (verdict, subject) = entry.text.split_once(": ").unwrap_or(("", &entry.text));
                a.entry.verdict data-drawer href=(link("evidence", &[("id", evidence.unwrap_or_default())])) {
                    (status(verdict)) span.code.clipped { (subject) } small { "from the ledger" }
                }
            }
        }
    }
}

pub(super) fn package(delegation: &Delegation) -> Markup {
    let package = &delegation.package;
    html! {
        section.panel {
            h3 { "The package for " (delegation.agent) small { "It sees this and nothing else" } }
            dl.facts {
                dt { "Objective" } dd { (cited(&package.objective)) }
                dt { "Brief" } dd { (cited(&package.brief)) }
                dt { "Files" } dd.code { (package.files.join("\n")) }
                @for (place, question) in package.questions.iter().enumerate() { dt { "Q" (place + 1) } dd { (question) } }
                @for constraint in &package.constraints { dt { "Constraint" } dd { (constraint) } }
                @if let Some(format) = &package.report_format { dt { "Report" } dd { (format) } }
            }
        }
    }
}

pub(super) fn standing(task: &TaskView, delegation: &Delegation) -> &'static str {
    match delegation.report.as_ref().map(|report| report.checked) {
        Some(Checked::Yes) => "checked",
        Some(Checked::No) => "unchecked",
        Some(Checked::Skipped) => "skipped",
        None if task.status == "waiting" => "waiting",
        None if task.running => "running",
        None => "interrupted",
    }
}

fn checks(delegation: &Delegation) -> Markup {
    let Some(report) = &delegation.report else { return html! {} };
    html! {
        section.panel {
            h3 { "Report" }
            (prose(&report.text))
            h3 { "Contract checks" }
            @match (report.checked, &report.contract) {
                (Checked::Yes, Some(contract)) => p {
                    (status("checked")) " Every citation and address was found. "
                    span.quiet {
                        "Functions: " (contract.functions.len()) ", constants: " (contract.constants.len())
                        ", claims: " (contract.claims.len()) ", vectors: " (contract.vectors.len())
                    }
                },
                (Checked::Skipped, _) => p { (status("skipped")) " You had this step skipped." },
                _ => p { (status("unchecked")) " The contract still failed after its corrections, so do not rely on it." },
            }
            @for problem in &report.problems { p.limitation { (cited(problem)) } }
            @for question in &report.unanswered { p.limitation { "Not answered: " (question) } }
        }
    }
}
