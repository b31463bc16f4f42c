//! Where a task stands: its plan, its delegations, what it has spent and what it has found.

use desk::text::{counted, grouped};
use desk::{Checked, Delegation, Label, TaskView, Usage};

use crate::action::{Action, act};
use crate::app::{App, Page};
use crate::chat::{Log, entry_paras, reply};
use crate::para::{Para, Piece, blank, faint, heading, link, para, piece, plain};
use crate::rich::{bar, field, prose, section, thousands, under};
use crate::sheet::Sheet;
use crate::theme::Ink;

const LATEST_STEPS: usize = 6;
/// How many steps of the plan, and how many delegations, stand beside the chat.
const BESIDE: usize = 6;

impl App {
    pub fn show_plan(&mut self) {
        let make = |view: &TaskView| {
            let all =
                [plan(view, usize::MAX), delegations(view, usize::MAX), usage(view, 24), spent(view), found(view)];
            all.concat().split_off(1)
        };
        let sheet = self.view().map(|view| Sheet::live(&format!("Task {}", view.id), view, make));
        if let Some(sheet) = sheet {
            self.open(sheet);
        }
    }

    pub fn show_findings(&mut self) {
        let sheet = self.view().map(|view| Sheet::live("Findings and open questions", view, findings));
        if let Some(sheet) = sheet {
            self.open(sheet);
        }
    }
}

pub fn side(view: &TaskView) -> Vec<Para> {
    [plan(view, BESIDE), usage(view, 8), found(view), delegations(view, BESIDE)].concat().split_off(1)
}

/// The plan in one line.
pub fn step(view: &TaskView) -> Vec<Piece> {
    let plan = view.plan();
    let done = view.plan().iter().filter(|step| step.done).count();
    let next = plan.iter().find(|step| !step.done).map(|step| faint(format!("  {}", step.text)));
    let count = link(format!("Plan {done}/{}", plan.len()), act(App::show_plan));
    if plan.is_empty() { Vec::new() } else { [count].into_iter().chain(next).collect() }
}

fn none(words: &str) -> Para {
    para([faint(words)])
}

fn more(count: usize) -> Option<Para> {
    (count > 0).then(|| para([link(format!("{count} more"), act(App::show_plan))]))
}

fn plan(view: &TaskView, most: usize) -> Vec<Para> {
    let plan = view.plan();
    let mut paras = heading("Plan").to_vec();
    let done = plan.iter().take_while(|step| step.done).count();
    paras.extend(plan.iter().skip(done.min(plan.len().saturating_sub(most))).take(most).map(|step| match step.done {
        true => para([faint(&step.text)]).marked(piece("✓ ", Ink::Good)),
        false => para([plain(&step.text)]).marked(faint("○ ")),
    }));
    paras.extend(more(plan.len().saturating_sub(most)));
    paras.extend(plan.is_empty().then(|| none("None has been made.")));
    paras
}

fn state(view: &TaskView, delegation: &Delegation) -> Piece {
    match delegation.report.as_ref().map(|report| report.checked) {
        Some(Checked::Yes) => piece("✓ contract holds", Ink::Good),
        Some(Checked::No) => piece("✗ contract fails", Ink::Bad),
        Some(Checked::Skipped) => piece("! skipped", Ink::Warning),
        None if view.status == "waiting" => piece("◆ waiting", Ink::Warning),
        None if view.running => piece("● working", Ink::Accent),
        None => piece("! unfinished", Ink::Warning),
    }
}

fn delegations(view: &TaskView, most: usize) -> Vec<Para> {
    let all = view.delegations();
    let mut paras = heading("Delegations").to_vec();
    paras.extend(more(all.len().saturating_sub(most)));
    for delegation in &all[all.len().saturating_sub(most)..] {
        let name = link(&delegation.agent, open_delegation(&delegation.agent));
        paras.push(para([name, plain("  "), state(view, delegation)]));
        paras.push(para([faint(&delegation.package.objective)]).one_row().indented(2));
    }
    paras.extend(all.is_empty().then(|| none("None so far.")));
    paras
}

/// A plus marks a cost that is too low because a provider reported none.
pub fn cost(usage: &Usage) -> String {
    format!("${:.2}{} of ${:.2}", usage.cost, if usage.cost_is_partial { "+" } else { "" }, usage.caps.cost)
}

fn usage(view: &TaskView, width: usize) -> Vec<Para> {
    let usage = view.usage();
    let gauge = |name: &str, used: f64, cap: f64, words: String| {
        let ink = if used >= 0.8 * cap { Ink::Warning } else { Ink::Accent };
        let cells = bar(width, &[(used.min(cap), "━", ink), ((cap - used).max(0.0), "─", Ink::Rule)]);
        para(cells.into_iter().chain([plain(format!(" {words}"))])).marked(faint(name).column(8))
    };
    let turns = usage.caps.turns;
    let minutes = usage.caps.minutes;
    let mut paras = heading("Spent").to_vec();
    paras.extend([
        gauge("Cost", usage.cost, usage.caps.cost, cost(&usage)),
        gauge("Turns", usage.turns.into(), turns.into(), format!("{} of {turns}", usage.turns)),
        gauge("Minutes", usage.minutes, minutes, format!("{:.1} of {minutes}", usage.minutes)),
    ]);
    paras.extend(field(
        "Tokens",
        7,
        &format!("{} in, {} out", thousands(usage.tokens_in), thousands(usage.tokens_out)),
    ));
    paras.extend(usage.cost_is_partial.then(|| none("+ A provider reported no cost, so the real one is higher.")));
    paras
}

fn spent(view: &TaskView) -> Vec<Para> {
    let row =
        |cells: [String; 5]| format!("{:16}{:>6}{:>12}{:>12}{:>10}", cells[0], cells[1], cells[2], cells[3], cells[4]);
    let known = |number: Option<u64>| number.map_or("unknown".into(), grouped);
    let rows = view.spent().map(|(agent, spent)| {
        let cost = spent.cost.map_or("unknown".into(), |cost| format!("${cost:.2}"));
        let cells =
            [agent.clone(), spent.turns.to_string(), known(spent.input_tokens), known(spent.output_tokens), cost];
        para([plain(row(cells))]).one_row()
    });
    let names = para([faint(row(["Agent", "Turns", "Tokens in", "Tokens out", "Cost"].map(String::from)))]).one_row();
    [blank(), names].into_iter().chain(rows).collect()
}

fn found(view: &TaskView) -> Vec<Para> {
    let (findings, open) = view.findings();
    let words = format!("{}, {}", counted(findings.len(), "finding"), counted(open.len(), "open question"));
    heading("Found").into_iter().chain([para([link(words, act(App::show_findings))])]).collect()
}

fn claim(kind: Label, text: &str, evidence: &[String]) -> Vec<Para> {
    let label = match kind {
        Label::Observation => piece("observed  ", Ink::Good),
        Label::Inference => piece("inferred  ", Ink::Warning),
        Label::Unknown => faint("unknown   "),
    };
    under(label, prose(&format!("{text} {}", evidence.join(" ")), Ink::Text))
}

fn findings(view: &TaskView) -> Vec<Para> {
    let (findings, open) = view.findings();
    let mut paras: Vec<_> = findings.iter().flat_map(|each| claim(each.kind, &each.text, &each.evidence)).collect();
    paras.extend(findings.is_empty().then(|| none("No checked report has found anything yet.")));
    paras.extend(section("Open questions", piece("? ", Ink::Warning), &open));
    paras
}

pub fn open_delegation(agent: &str) -> Action {
    let agent = agent.to_owned();
    act(move |app| {
        let name = agent.clone();
        let make = move |view: &TaskView| view.delegation(&name).map(|own| delegation(view, own)).unwrap_or_default();
        let sheet = app.view().map(|view| Sheet::live(&agent, view, make));
        if let Some(sheet) = sheet {
            app.open(sheet);
        }
    })
}

fn delegation(view: &TaskView, delegation: &Delegation) -> Vec<Para> {
    let package = &delegation.package;
    let agent = delegation.agent.clone();
    let mut paras = vec![para([state(view, delegation).bold()])];
    paras.extend(heading("Package: all that it was told"));
    let questions = package.questions.iter().enumerate().map(|(index, text)| (format!("Q{}", index + 1), text.clone()));
    let fields = [
        ("Objective", package.objective.clone()),
        ("Brief", package.brief.clone()),
        ("Files", package.files.join(", ")),
    ]
    .into_iter()
    .chain(package.constraints.iter().map(|constraint| ("Constraint", constraint.clone())))
    .chain(package.report_format.clone().map(|format| ("Format", format)))
    .chain(package.sandbox.clone().map(|name| ("Sandbox", name)));
    let fields = fields.map(|(name, value)| (name.to_owned(), value)).chain(questions);
    paras.extend(fields.flat_map(|(name, value)| field(&name, 10, &value)));

    paras.extend(heading("Activity"));
    let steps = view.entries.iter().rev().filter(|entry| entry.agent == agent && entry.kind != desk::EntryKind::Reply);
    let latest: Vec<_> = steps.take(LATEST_STEPS).collect();
    paras.extend(latest.into_iter().rev().flat_map(|entry| entry_paras(view, entry)));
    let all = act(move |app| {
        let log = app.view().map(|view| Log::new(view, Some(agent.clone())));
        if let Some(log) = log {
            app.open(Page::Activity(log));
        }
    });
    paras.push(para([link("All that it did", all)]));

    let Some(report) = &delegation.report else { return paras };
    paras.extend(heading("Report").into_iter().chain(reply(&report.text)));
    paras.extend(section("Checks that its contract fails", piece("✗ ", Ink::Bad), &report.problems));
    paras.extend(section("Not answered", piece("? ", Ink::Warning), &report.unanswered));
    let Some(contract) = &report.contract else { return paras };
    paras.extend(heading("Contract"));
    if report.checked == Checked::Yes {
        let vectors = match contract.vectors.len() {
            0 => String::new(),
            count => format!(" Its {} gave the same results again.", counted(count, "vector")),
        };
        let words = format!("Its evidence exists, and its addresses and constants are in the target.{vectors}");
        paras.push(para([faint(words)]).marked(piece("✓ ", Ink::Good)));
    }
    for closed in &contract.closes {
        paras.extend(field(&closed.question, 9, &format!("{} {}", closed.answer, closed.evidence.join(" "))));
    }
    for function in &contract.functions {
        paras.extend(field("function", 9, function.signature.as_ref().unwrap_or(&function.name)));
        let parts = [
            ("in", &function.inputs),
            ("out", &function.outputs),
            ("effect", &function.side_effects),
            ("domain", &function.domain),
        ];
        for (name, items) in parts {
            paras.extend(items.iter().flat_map(|item| field(&format!("  {name}"), 9, item)));
        }
    }
    for constant in &contract.constants {
        let remark = if constant.estimated { " (estimated, not checked)" } else { "" };
        paras.extend(field("constant", 9, &format!("{} = {:.400}{remark}", constant.name, constant.value.to_string())));
    }
    paras.extend(contract.claims.iter().flat_map(|each| claim(each.kind, &each.text, &each.evidence)));
    paras.extend(contract.unknowns.iter().flat_map(|unknown| claim(Label::Unknown, unknown, &[])));
    paras
}
