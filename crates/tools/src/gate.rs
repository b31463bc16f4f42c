//! The gate that every call passes: it runs the tool and records what was seen.

use ledger::{Evidence, EvidenceId, VerdictRecord};
use miette::{IntoDiagnostic, Result, miette};
use project::Report;
use serde_json::Value;

use crate::{Context, Output, PAGE_BYTES, Status, Tool};

/// What a call returned.
#[derive(Clone, Debug)]
pub struct Answer {
    /// The output, with `evidence` and `limitations`.
    pub json: Value,
    /// The output's rendering alone.
    pub text: String,
    pub limitations: Vec<String>,
    /// What the reflexes have to say of it.
    pub notes: Vec<String>,
    pub evidence: EvidenceId,
    pub status: Status,
}

impl Answer {
    /// The report of a call that gave a verdict, as the ledger has it: with secrets masked.
    pub fn report(&self) -> Result<Report> {
        Report::read(&self.json).ok_or_else(|| miette!(code = "usage", "{} is not a verdict", self.evidence))
    }

    /// The limitations and the evidence id, as lines to show after the text.
    pub fn footer(&self) -> String {
        let limitations: String = self.limitations.iter().map(|line| format!("limitation: {line}\n")).collect();
        let notes: String = self.notes.iter().map(|line| format!("note: {line}\n")).collect();
        format!("{limitations}{notes}evidence: {}", self.evidence)
    }

    /// Text and footer, bounded even where one item alone overflows a page.
    pub fn for_model(&self) -> String {
        let text = self.text.trim_end();
        if text.len() <= 2 * PAGE_BYTES {
            return format!("{text}\n{}", self.footer());
        }
        let shown = text.floor_char_boundary(2 * PAGE_BYTES);
        let rest = format!("[cut at byte {shown} of {}; `recall` with offset {shown} gives the rest]", text.len());
        format!("{}\n{rest}\n{}", &text[..shown], self.footer())
    }
}

pub(crate) fn pass<T: Tool>(tool: &T, context: &Context, input: T::Input) -> Result<Answer> {
    pass_again(tool, context, input, None)
}

/// For a saved check. A run that only confirms its `earlier` verdict answers with that one's evidence, and adds nothing.
pub(crate) fn pass_again<T: Tool>(
    tool: &T,
    context: &Context,
    input: T::Input,
    earlier: Option<&VerdictRecord>,
) -> Result<Answer> {
    context.cancel.check()?;
    let context = context.seeing(context.for_one_call());
    let mut given = serde_json::to_value(&input).into_diagnostic()?;
    if let Value::Object(fields) = &mut given {
        fields.retain(|_, value| !value.is_null());
    }
    let mut notes = context.before(T::NAME, &given)?;
    let output = tool
        .call(&context, input)
        .inspect_err(|report| drop(context.after(T::NAME, &given, &report.to_string(), true)))?;
    // A tool that was cancelled may have returned half a result.
    context.cancel.check()?;

    let verdict = output.verdict();
    let status = output.status();
    let mut record = Evidence {
        tool: T::NAME.to_owned(),
        input: given,
        targets: context.targets_opened(),
        text: settings::redact(&output.render()).into_owned(),
        limitations: output.limitations(),
        output: output.into_json().into_diagnostic()?,
    };
    settings::redact_json(&mut record.output);
    if let (Some(earlier), Some(verdict)) = (earlier, &verdict)
        && earlier.verdict == verdict.verdict
        && let (Some(then), Some(now)) = (Report::read(&earlier.result), Report::read(&record.output))
        && then.is_confirmed_by(&now)
    {
        let VerdictRecord { evidence, result, .. } = earlier.clone();
        let renewed = VerdictRecord { evidence: evidence.clone(), result, ..verdict.clone() };
        context.ledger.renew_verdict(&renewed)?;
        let Evidence { text, limitations, .. } = record;
        return Ok(Answer { json: renewed.result, text, limitations, notes, evidence, status });
    }
    let evidence = context.ledger.record_evidence(&record)?;

    let mut json = record.output;
    if let Value::Object(fields) = &mut json {
        fields.insert("evidence".into(), evidence.as_str().into());
        fields.insert("limitations".into(), record.limitations.clone().into());
    }
    if let Some(verdict) = verdict {
        let verdict = VerdictRecord { evidence: evidence.clone(), result: json.clone(), ..verdict };
        context.ledger.record_verdict(context.task, &verdict)?;
    }
    if context.watched.is_some() {
        notes.extend(context.after(T::NAME, &record.input, &format!("{}\nevidence: {evidence}", record.text), false));
    }
    Ok(Answer { json, text: record.text, limitations: record.limitations, notes, evidence, status })
}
