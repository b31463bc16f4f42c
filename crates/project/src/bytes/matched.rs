//! The result of a comparison of bytes, as data and as text.

use std::fmt;

use ledger::VerdictRecord;
use matching::{Difference, Kind, Mark, Report, Verdict};
use serde::{Deserialize, Serialize};
use target::Address;

use super::premises::Premises;
use crate::fingerprint::Fingerprint;

/// The text shows this many rows before the first difference, and this many in all. The JSON has more.
const SHOWN_ROWS: (usize, usize) = (8, 32);
const COLUMN: usize = 52;

/// The ledger holds these, so a new field needs `#[serde(default)]`.
#[derive(Clone, Deserialize, Serialize)]
pub struct Matched {
    #[serde(flatten)]
    pub report: Report,
    pub original: String,
    pub function: String,
    pub address: Address,
    pub rebuild: String,
    /// `None` for an object.
    pub cc: Option<String>,
    /// The name under which it is saved.
    pub check: Option<String>,
    /// Another check gives one of its names another address.
    pub contradicted: bool,
    pub fingerprint: Fingerprint,
    pub(crate) premises: Premises,
    #[serde(skip)]
    record: VerdictRecord,
}

impl Matched {
    pub(super) fn new(
        report: Report,
        record: VerdictRecord,
        named: &str,
        address: Address,
        cc: Option<String>,
        fingerprint: Fingerprint,
    ) -> Self {
        let original = named.rsplit('/').next().unwrap_or(named).to_owned();
        let function = record.function.clone().unwrap_or_default();
        let rebuild = record.rebuild.clone();
        Self {
            report,
            original,
            function,
            address,
            rebuild,
            cc,
            check: None,
            contradicted: false,
            fingerprint,
            premises: Premises::default(),
            record,
        }
    }

    pub(crate) fn original_path(&self) -> &str {
        &self.record.original
    }

    pub(super) fn contradict(&mut self, what: Option<String>) {
        if let Some(what) = what {
            (self.report.verdict, self.contradicted) = (Verdict::Differs, true);
            self.report.difference =
                Some(Difference { what, address: self.address, within: String::new(), listing: Vec::new() });
        }
    }

    /// For the gate to write to the ledger.
    pub fn record(&self) -> VerdictRecord {
        VerdictRecord { verdict: self.ledger_verdict(), ..self.record.clone() }
    }

    pub(crate) fn ledger_verdict(&self) -> ledger::Verdict {
        match self.report.verdict {
            Verdict::Exact => ledger::Verdict::Exact,
            Verdict::Unchecked => ledger::Verdict::Unchecked,
            Verdict::Differs => ledger::Verdict::Differs,
        }
    }

    /// What it does not show.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = self.report.notes.clone();
        if self.cc.is_none() && self.report.verdict == Verdict::Exact {
            notes.push("The rebuild is an object, so inline assembly in its source would go unseen.".into());
        }
        notes
    }

    fn write_unsettled(&self, text: &mut fmt::Formatter) -> fmt::Result {
        let Report { unsettled, unsettled_total, .. } = &self.report;
        if !unsettled.is_empty() {
            writeln!(text, "\nUnsettled")?;
        }
        unsettled.iter().try_for_each(|it| writeln!(text, "  {}  {}", it.address, it.what))?;
        if *unsettled_total > unsettled.len() {
            writeln!(text, "  and {} more", unsettled_total - unsettled.len())?;
        }
        let mut entries = unsettled.iter().filter_map(|it| it.entry.as_ref()).peekable();
        if entries.peek().is_some() {
            writeln!(
                text,
                "\nIf you know them to be true, these lines in a symbol map (the project's symbols.txt, or --symbols) settle them"
            )?;
        }
        entries.try_for_each(|entry| writeln!(text, "  {entry}"))
    }
}

impl fmt::Display for Matched {
    fn fmt(&self, text: &mut fmt::Formatter) -> fmt::Result {
        let Self { report, rebuild, function, original, .. } = self;
        let ours = format!("{} in {rebuild}", report.symbol);
        match report.verdict {
            Verdict::Exact => writeln!(text, "exact: {ours} is {function} in {original}"),
            Verdict::Differs => writeln!(text, "differs: {ours} is not {function} in {original}"),
            Verdict::Unchecked => writeln!(
                text,
                "unchecked: {ours} has the bytes of {function} in {original}, but not every reference is settled"
            ),
        }?;
        let mut row = |label: &str, content: String| {
            if content.is_empty() { Ok(()) } else { writeln!(text, "  {label:<10} {content}") }
        };
        if let Some(difference) = &report.difference {
            row("first", format!("{}  {}", difference.address, difference.what))?;
        }
        row("compiler", self.cc.clone().unwrap_or_default())?;
        if report.verdict != Verdict::Differs {
            let plural =
                |(kind, count): (&Kind, &usize)| format!("{count} {kind}{}", if *count == 1 { "" } else { "s" });
            let followed: Vec<_> =
                report.followed.iter().filter(|(kind, _)| **kind != Kind::Instruction).map(plural).collect();
            row("compared", format!("{} bytes at {}", report.bytes, self.address))?;
            row("followed", followed.join(", "))?;
        }
        if report.planted.total > 0 {
            let kinds: Vec<_> = report.planted.kinds.iter().map(Kind::to_string).collect();
            row(
                "planted",
                format!("{} of {} faults caught: {}", report.planted.caught, report.planted.total, kinds.join(", ")),
            )?;
        }
        row("saved", crate::saved::path_of(self.check.as_deref()))?;
        match &report.difference {
            Some(difference) => listing(text, difference),
            None => self.write_unsettled(text),
        }
    }
}

fn listing(text: &mut fmt::Formatter, difference: &Difference) -> fmt::Result {
    let first = difference.listing.iter().position(|row| row.mark == Mark::First).unwrap_or(0);
    let rows: Vec<_> = difference.listing.iter().skip(first.saturating_sub(SHOWN_ROWS.0)).take(SHOWN_ROWS.1).collect();
    let address = |row: &matching::Row| row.address.map(|address| address.to_string()).unwrap_or_default();
    let Some(places) = rows.iter().map(|row| address(row).len()).max() else { return Ok(()) };
    let width = rows.iter().map(|row| row.original.chars().count()).max().unwrap_or(0).clamp(8, COLUMN);
    writeln!(text, "\n  {:places$}  {:width$}   rebuild ({})", "", "original", difference.within)?;
    for row in &rows {
        let (lead, mark) = match row.mark {
            Mark::Same => (' ', ' '),
            Mark::Changed => (' ', '|'),
            Mark::First => ('>', '|'),
        };
        let cut: String = row.original.chars().take(width - 1).chain(['…']).collect();
        let original = if row.original.chars().count() > width { &cut } else { &row.original };
        writeln!(
            text,
            "{}",
            format!("{lead} {:places$}  {original:width$} {mark} {}", address(row), row.rebuild).trim_end()
        )?;
    }
    if difference.listing.len() > rows.len() {
        writeln!(text, "  (--json has more rows)")?;
    }
    Ok(())
}
