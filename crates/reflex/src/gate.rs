//! Gate: what to say of a call before it is made.

use miette::Result;
use serde_json::json;

use crate::call::Kind;
use crate::{Call, Finding, Hold, Moment, Question, find, hash, hash_path, redaction};

impl Moment<'_> {
    pub(crate) fn gate(&mut self, call: &Call) -> Result<()> {
        self.describe(call);
        if let Some(endpoint) = call.strings(is_endpoint).into_iter().find(|endpoint| !is_local(endpoint)) {
            let text = format!(
                "{:?} is not on loopback, and only a debugger on this machine may be attached to.",
                crate::fit(endpoint, 120)
            );
            self.findings.push(Finding::note("endpoint", text).hold(Hold::Deny));
        }
        match call.kind() {
            Kind::Inspection => self.refuse_repeat(call),
            Kind::Run if self.findings.is_empty() => self.weigh_run(call),
            _ => {}
        }
        Ok(())
    }

    pub(crate) fn gate_command(&mut self, command: &str) -> Result<()> {
        let runs =
            |verbs: &str| find(&format!(r"\breprove['\x22]? (?:\s+--json)? \s+ (?:{verbs})\b"), command).is_some();
        self.record.forgets = runs("annotate");
        if runs(r"approve\s+(?:process|mount|models|page) | mount\s+(?:add|enable|allow) | patch\s+apply | answer") {
            let text = "This command makes a decision that reprove leaves to you.";
            self.findings.push(Finding::note("decision", text).hold(Hold::Ask));
        }
        Ok(())
    }

    /// Names the call in the record. Its key changes with its input, whatever the order of that, and with its files.
    pub(crate) fn describe(&mut self, call: &Call) {
        let mut input = call.input.clone();
        input.sort_all_objects();
        let state = |name: &str| {
            let about = self.session.facts.locate(name)?.metadata().ok()?;
            // A folder's own times do not show a change deep inside it, so no call on one is a repeat.
            Some((host::stamp(&about), about.is_dir().then(ledger::now)))
        };
        let files: Vec<_> = call.targets().into_iter().map(state).collect();
        self.record.key = hash(&json!([call.is_ours, call.tool, input, files]).to_string());
        self.record.tool = format!("{:.64}", call.tool);
    }

    fn refuse_repeat(&mut self, call: &Call) {
        let mut recent = self.past.records.iter().rev().take_while(|record| !record.forgets);
        let same = recent
            .find(|old| (&old.key, &old.agent) == (&self.record.key, &self.record.agent) && !old.evidence.is_empty());
        if let Some(id) = same.filter(|old| old.outcome != "failed").map(|old| &old.evidence[0]) {
            let again = if call.is_ours { "`recall` shows it again" } else { "REA's evidence bundle holds it" };
            let text =
                format!("This very call was made before, and nothing has changed since. Its result is {id}; {again}.");
            self.findings.push(Finding::note("repeat", text).hold(Hold::Deny));
        }
    }

    fn weigh_run(&mut self, call: &Call) {
        let facts = self.session.facts;
        let project = &self.session.settings.project;
        let prompts = || self.past.records.iter().filter(|record| record.reflex == "route");
        let mut declared: Vec<String> = prompts().flat_map(|record| record.declared.clone()).collect();
        if let Some(name) = project.located_target() {
            declared.push(hash_path(&facts.locate(&name).unwrap_or_else(|| project.folder.join(&name))));
        }
        let is_declared = |name: &&str| {
            let path = facts.locate(name).and_then(|path| path.canonicalize().ok());
            facts.is_approved(name)
                || path.is_some_and(|path| path.ancestors().any(|above| declared.contains(&hash_path(above))))
                || prompts().any(|record| record.names.contains(&hash(name)))
        };
        if let Some(name) = call.targets().into_iter().find(|name| !declared.is_empty() && !is_declared(name)) {
            let text = format!("{} would run {name:.200?}, which is not the target that you declared.", call.tool);
            return self.findings.push(Finding::note("other-target", text).hold(Hold::Ask));
        }
        let state = |moment: &Self| json!({"request": moment.request(), "tool": call.tool, "input": redaction::fit_input(call.input)});
        let questions = [
            Question::whether("Does calling `tool` with `input` go beyond what `request` asks for?"),
            Question::whether("Could calling `tool` with `input` delete, send, buy or change something for good?"),
        ];
        let Some(answers) = self.consult(state, questions) else { return };
        let doubts =
            [("scope", "may go beyond the request"), ("irreversible", "may do something that cannot be undone")];
        for (answer, (rule, doubt)) in answers.iter().zip(doubts) {
            if answer.value >= self.thresholds().gate_threshold {
                let text = format!("Jev judges that this call of {} {doubt} ({:.2}).", call.tool, answer.value);
                self.findings.push(Finding::note(rule, text).hold_if_enforced(Hold::Ask));
            }
        }
    }
}

fn is_endpoint(key: &str) -> bool {
    let key = key.to_lowercase();
    key.ends_with("endpoint")
        || ["cdp", "inspector", "devtools", "debugger"].iter().any(|word| key.contains(word) && key.ends_with("url"))
}

/// A port alone is on this machine. What cannot be read as a URL is not.
fn is_local(endpoint: &str) -> bool {
    let url = endpoint.trim().parse::<http::Uri>();
    endpoint.trim().parse::<u16>().is_ok()
        || url.is_ok_and(|url| url.host().is_some_and(settings::is_loopback) && !endpoint.contains('@'))
}
