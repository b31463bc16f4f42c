//! The result of a check, as data and as text.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use ledger::VerdictRecord;
use oracle::{Report, Spot, SpotKind, Verdict};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use target::Address;

use crate::check::Prepared;
use crate::fingerprint::Fingerprint;
use crate::state::State;
use crate::{Context, Matched};

/// The text shows this many spots of a list, and this much of a value. The JSON has more.
const SHOWN_SPOTS: usize = 10;
const SHOWN_CHARACTERS: usize = 1500;
/// Pseudocode lines are looked up in this many functions at most.
const DECOMPILED: usize = 4;
const DECOMPILE_TIME: Duration = Duration::from_secs(3);
const NEARBY: u64 = 48;

/// The ledger holds these, so a new field needs `#[serde(default)]`.
#[derive(Clone, Deserialize, Serialize)]
pub struct Checked {
    #[serde(flatten)]
    pub report: Report,
    pub original: String,
    pub function: Option<String>,
    pub signature: Option<String>,
    pub domain: Vec<String>,
    #[serde(flatten)]
    pub state: State,
    pub args: Vec<String>,
    pub rebuild: String,
    /// The name under which it is saved.
    pub check: Option<String>,
    pub fingerprint: Fingerprint,
    #[serde(skip)]
    record: VerdictRecord,
}

impl Checked {
    pub(crate) fn new(
        context: &Context,
        prepared: &Prepared,
        mut report: Report,
        domains_from_model: bool,
        fingerprint: Fingerprint,
    ) -> Self {
        let Prepared { check, original, .. } = prepared;
        add_pseudocode(context, &check.original, &mut report);
        if domains_from_model {
            report
                .limitations
                .push("A model chose the domain, so it excuses nothing, and inputs outside it were not tried.".into());
        }
        let function = prepared.subject.function().cloned();
        let record = VerdictRecord {
            verdict: ledger_verdict(report.verdict),
            original: original.path.display().to_string(),
            original_sha256: original.sha256.clone(),
            function: function.clone(),
            rebuild: check.rebuild.clone(),
            rebuild_files: prepared.rebuild.hashes(),
            signature: check.signature.clone(),
            domains: check.domain.clone(),
            domains_from_model,
            ..VerdictRecord::default()
        };
        Self {
            report,
            original: original.name.clone(),
            function,
            signature: check.signature.clone(),
            domain: check.domain.clone(),
            state: check.state.clone(),
            args: check.args.clone(),
            rebuild: check.rebuild.clone(),
            check: None,
            fingerprint,
            record,
        }
    }

    /// The check in place of a function whose bytes were compared first, and differ.
    pub(crate) fn in_place_of(matched: &Matched, report: Report, fingerprint: Fingerprint) -> Self {
        Self {
            record: VerdictRecord { verdict: ledger_verdict(report.verdict), ..matched.record() },
            report,
            original: matched.original.clone(),
            function: Some(matched.function.clone()),
            signature: None,
            domain: Vec::new(),
            state: State::default(),
            args: Vec::new(),
            rebuild: matched.rebuild.clone(),
            check: None,
            fingerprint,
        }
    }

    /// For the gate to write to the ledger.
    pub fn record(&self) -> VerdictRecord {
        self.record.clone()
    }
}

pub(crate) fn ledger_verdict(verdict: Verdict) -> ledger::Verdict {
    match verdict {
        Verdict::Verified => ledger::Verdict::Verified,
        Verdict::Weak => ledger::Verdict::Weak,
        Verdict::Differs => ledger::Verdict::Differs,
    }
}

/// A spot that cannot be placed in pseudocode keeps its address and instruction, which say enough.
fn add_pseudocode(context: &Context, original: &str, report: &mut Report) {
    let target = LazyCell::new(|| context.open_target(original).ok());
    let mut decompiled = BTreeMap::new();
    let mut line_of = |address: Address| {
        let function = target.as_ref()?.function_around(address).ok()??;
        (decompiled.len() < DECOMPILED || decompiled.contains_key(&function.address)).then_some(())?;
        let decompile =
            || target.as_ref()?.decompile_within(&function, DECOMPILE_TIME).ok().filter(|it| !it.is_disassembly);
        let pseudocode = decompiled.entry(function.address).or_insert_with(decompile).as_ref()?;
        // An instruction that only feeds another has no line of its own, and takes that of the next one.
        let places = pseudocode.lines.iter().flat_map(|line| line.addresses.iter().map(|at| (*at, line.line)));
        let (_, line) = places.filter(|(at, _)| (address.0..address.0 + NEARBY).contains(&at.0)).min()?;
        Some(format!("{}:{line}: {}", function.name, pseudocode.source.lines().nth(line - 1)?.trim()))
    };
    for spot in report.spots_mut().filter(|spot| spot.kind != SpotKind::Harmless) {
        spot.line = spot.line.take().or_else(|| line_of(Address(spot.address?)));
    }
}

fn grouped(number: u64) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", grouped(number / 1000), number % 1000) }
}

fn value(json: &Value) -> String {
    let text = json.to_string();
    text.char_indices()
        .nth(SHOWN_CHARACTERS)
        .map_or_else(|| text.clone(), |(end, _)| format!("{}… (whole in the JSON)", &text[..end]))
}

fn list(text: &mut fmt::Formatter, title: &str, spots: &[Spot], total: usize) -> fmt::Result {
    if total > 0 {
        writeln!(text, "\n{title}")?;
    }
    for spot in spots.iter().take(SHOWN_SPOTS) {
        writeln!(text, "  {}{}", spot.address.map(|address| format!("{address:#x}  ")).unwrap_or_default(), spot.what)?;
        spot.line.iter().try_for_each(|line| writeln!(text, "      {line}"))?;
    }
    if total > SHOWN_SPOTS {
        writeln!(text, "  and {} more, which show as these are closed", total - SHOWN_SPOTS)?;
    }
    Ok(())
}

impl fmt::Display for Checked {
    fn fmt(&self, text: &mut fmt::Formatter) -> fmt::Result {
        let Self { report, rebuild, .. } = self;
        let original = match &self.function {
            Some(driver) if self.state.driver.is_some() => format!("{} under {driver}", self.original),
            Some(function) => format!("{function} in {}", self.original),
            None => self.original.clone(),
        };
        match report.verdict {
            Verdict::Verified if report.proved => {
                writeln!(
                    text,
                    "verified: {rebuild} is proved to do what {original} does, in every state that the assumptions allow"
                )
            }
            Verdict::Verified => writeln!(
                text,
                "verified: {rebuild} showed no difference from {original}, and the cases passed their own test"
            ),
            Verdict::Weak if report.cases == 0 => {
                writeln!(text, "weak: {rebuild} was not compared with {original}: no case finished")
            }
            Verdict::Weak => {
                writeln!(text, "weak: {rebuild} showed no difference from {original}, but the cases have blind spots")
            }
            Verdict::Differs => writeln!(text, "differs: {rebuild} does not do what {original} does"),
        }?;
        let mut row = |label: &str, content: String| {
            if content.is_empty() { Ok(()) } else { writeln!(text, "  {label:<10} {content}") }
        };
        if let Some(found) = &report.counterexample {
            let [ours, theirs] = found.differing();
            row("input", value(&found.input))?;
            row("when", found.when.clone().unwrap_or_default())?;
            row("original", value(&ours))?;
            row("rebuild", value(&theirs))?;
            row("first at", found.first_difference().unwrap_or_default())?;
        }
        row("signature", self.signature.clone().unwrap_or_default())?;
        row("domain", self.domain.join(", "))?;
        row("with", self.state.describe())?;
        row("args", self.args.iter().map(|line| format!("{line:?}")).collect::<Vec<_>>().join(", "))?;
        let cases = grouped(report.cases);
        let oracle::Report { seconds, seed, count, .. } = report;
        row(
            "cases",
            match (report.verdict, count) {
                (Verdict::Differs, 0) => {
                    "an earlier counterexample still holds; to repeat it, put the input in a file of cases".into()
                }
                _ => format!("{cases} in {seconds:.1} s; replay with --seed {seed} --count {count}"),
            },
        )?;
        if report.verdict != Verdict::Differs {
            let theirs = report
                .rebuild_coverage
                .map(|it| format!(", {} of {} in the rebuild", it.taken, it.total))
                .unwrap_or_default();
            row(
                "coverage",
                format!(
                    "{} of {} ways of the original's conditions{theirs}",
                    report.coverage.taken, report.coverage.total
                ),
            )?;
            let oracle::Planted { caught, harmless, total, .. } = report.planted;
            let undecided = total - caught - harmless;
            row(
                "planted",
                format!("{total} faults: {caught} caught, {harmless} exercised without effect, {undecided} undecided"),
            )?;
            row("not proved", report.not_proved.clone().unwrap_or_default())?;
            row("imports", if self.function.is_some() { report.imports.join(", ") } else { String::new() })?;
        }
        row("saved", crate::saved::path_of(self.check.as_deref()))?;
        list(text, "Blind spots", &report.blind_spots, report.blind_spots_total)?;
        list(text, "Excused", &report.excused, report.excused_total)?;
        if !report.assumptions.is_empty() {
            writeln!(text, "\nAssumptions")?;
        }
        report.assumptions.iter().try_for_each(|assumption| writeln!(text, "  {assumption}"))
    }
}
