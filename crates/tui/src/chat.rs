//! A task's conversation, or one specialist's part in it, as a log that only grows.

use desk::{Card, Entry, EntryKind, TaskView};

use crate::action::act;
use crate::overview::open_delegation;
use crate::pager::{Pager, Source};
use crate::para::{Para, blank, faint, lines, link, para, piece, plain};
use crate::rich::{citation, cited_line, markdown, prose, standing, under};
use crate::theme::{Ground, Ink};

/// How far back a specialist's latest step is looked for.
const RECENT: usize = 500;

pub struct Log {
    /// `None` for the chat.
    pub agent: Option<String>,
    pub pager: Pager,
    /// The places of its entries among the task's.
    shown: Vec<usize>,
    looked_at: usize,
}

/// Its entries, and then one item for all that is still in progress.
pub struct Entries<'a> {
    view: &'a TaskView,
    agent: Option<&'a str>,
    shown: &'a [usize],
}

impl Log {
    pub fn new(view: &TaskView, agent: Option<String>) -> Log {
        let mut log = Log { agent, pager: Pager::log(), shown: Vec::new(), looked_at: 0 };
        log.follow(view);
        log
    }

    pub fn follow(&mut self, view: &TaskView) {
        self.pager.forget_from(self.shown.len());
        let agent = self.agent.as_deref();
        self.shown.extend((self.looked_at..view.entries.len()).filter(|at| view.entries[*at].is_in(agent)));
        self.looked_at = view.entries.len();
    }

    pub fn with<'a>(&'a mut self, view: &'a TaskView) -> (&'a mut Pager, Entries<'a>) {
        (&mut self.pager, Entries { view, agent: self.agent.as_deref(), shown: &self.shown })
    }
}

impl Source for Entries<'_> {
    fn count(&self) -> usize {
        self.shown.len() + 1
    }

    fn item(&self, index: usize) -> Vec<Para> {
        let Some(at) = self.shown.get(index) else { return self.in_progress() };
        let entry = &self.view.entries[*at];
        let is_step = |kind| matches!(kind, EntryKind::Call | EntryKind::Result | EntryKind::Failure);
        let joins = index.checked_sub(1).is_none_or(|before| {
            let before = self.view.entries[self.shown[before]].kind;
            is_step(before) && is_step(entry.kind)
                || before == entry.kind && matches!(before, EntryKind::Notice | EntryKind::Verdict)
        });
        (!joins).then(blank).into_iter().chain(entry_paras(self.view, entry)).collect()
    }
}

impl Entries<'_> {
    fn in_progress(&self) -> Vec<Para> {
        let view = self.view;
        let mut paras = Vec::new();
        for (agent, text) in view.drafts(self.agent) {
            paras.push(blank());
            paras.extend(reply(text));
            paras.push(para([faint(format!("{agent} is writing…"))]).marked(piece("● ", Ink::Accent)));
        }
        if self.agent.is_some() {
            return paras;
        }
        let mut working = view.delegations().iter().filter(|each| view.running && each.report.is_none()).peekable();
        paras.extend(working.peek().map(|_| blank()));
        for delegation in working {
            let agent = &delegation.agent;
            let mut recent = view.entries.iter().rev().take(RECENT);
            let step = recent.find(|entry| entry.agent == *agent && entry.kind == EntryKind::Call);
            let asks = view.cards.iter().any(|card| matches!(card, Card::Question(asked) if asked.agent == *agent));
            let doing = if asks { "waits for you" } else { step.map_or("is reading its package", |entry| &entry.text) };
            let pieces = [link(agent, open_delegation(agent)), faint(format!(" {doing}"))];
            paras.push(para(pieces).one_row().marked(piece("● ", Ink::Accent)));
        }
        for message in view.queued() {
            paras.push(blank());
            paras.extend(under(piece("queued › ", Ink::Warning), lines(message, Ink::Faint).collect()));
        }
        if view.offers_resume() {
            let at_cap = view.raised_cap().map(|cap| format!("at a cap, which resuming raises to {cap}"));
            let why = at_cap.unwrap_or("before its end".into());
            let pieces = [plain(format!("The task stopped {why}. ")), link("/resume", act(|app| app.resume()))];
            paras.extend([blank(), para(pieces).marked(piece("! ", Ink::Warning))]);
        }
        paras
    }
}

/// A model's words stand behind a bar, so that they cannot pass for reprove's own.
pub fn reply(text: &str) -> impl Iterator<Item = Para> {
    markdown(text).into_iter().map(|para| para.barred(piece("│ ", Ink::Accent)))
}

pub fn entry_paras(view: &TaskView, entry: &Entry) -> Vec<Para> {
    let text = &entry.text;
    match entry.kind {
        EntryKind::User => {
            let lines = under(piece("› ", Ink::Accent).bold(), prose(text, Ink::Text));
            lines.into_iter().map(|line| line.on(Ground::Raised)).collect()
        }
        EntryKind::Reply => reply(text).collect(),
        EntryKind::Call => {
            let (tool, arguments) = text.split_once(' ').unwrap_or((text, ""));
            vec![para([plain(tool), faint(format!(" {arguments}"))]).one_row().marked(faint("→ "))]
        }
        EntryKind::Result => {
            let pieces = entry.evidence.as_deref().map(citation).into_iter().chain([faint(format!(" {text}"))]);
            vec![para(pieces).one_row().marked(faint("← "))]
        }
        EntryKind::Failure => vec![para([piece(text, Ink::Bad)]).marked(piece("✗ ", Ink::Bad))],
        EntryKind::Notice => {
            let (first, later) = text.split_once('\n').unwrap_or((text, ""));
            let agent = first.split(' ').next().filter(|word| view.delegation(word).is_some());
            let name = agent.map(|agent| link(agent, open_delegation(agent)));
            let rest = cited_line(&first[agent.map_or(0, str::len)..], Ink::Faint);
            let later = later.lines().map(|line| para(cited_line(line, Ink::Faint)).barred(faint("│ ")));
            under(faint("· "), [para(name.into_iter().chain(rest))].into_iter().chain(later).collect())
        }
        EntryKind::Verdict => {
            let (word, subject) = text.split_once(':').unwrap_or((text, ""));
            let (mark, ink) = standing(word);
            let id = entry.evidence.clone().unwrap_or_default();
            let picture = link("See why", act(move |app| app.show_evidence(&id)));
            vec![
                para([piece(word, ink).bold(), plain(format!(":{subject}  ")), picture])
                    .marked(piece(format!("{mark} "), ink)),
            ]
        }
    }
}
