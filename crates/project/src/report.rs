//! A check's report, whichever oracle gave it. The ledger and the user get it as JSON; this is the one way back.

use ledger::{Verdict, VerdictRecord};
use oracle::Counterexample;
use serde::Deserialize;
use serde_json::Value;

use crate::checked::ledger_verdict;
use crate::fingerprint::Fingerprint;
use crate::{Checked, Matched};

/// The field that only a report on bytes has. The ledger's pruning goes by it too.
const ONLY_ON_BYTES: &str = "followed";

#[derive(Clone)]
pub enum Report {
    Behaviour(Box<Checked>),
    Bytes(Box<Matched>),
}

/// A verdict from the ledger, with its report.
pub struct Recorded {
    pub record: VerdictRecord,
    pub report: Report,
}

impl Report {
    /// `None` for the output of a call that gave no verdict.
    pub fn read(output: &Value) -> Option<Self> {
        match output.get(ONLY_ON_BYTES) {
            Some(_) => Box::deserialize(output).map(Self::Bytes).ok(),
            None => Box::deserialize(output).map(Self::Behaviour).ok(),
        }
    }

    pub fn behaviour(&self) -> Option<&Checked> {
        if let Self::Behaviour(checked) = self { Some(checked) } else { None }
    }

    pub fn bytes(&self) -> Option<&Matched> {
        if let Self::Bytes(matched) = self { Some(matched) } else { None }
    }

    pub fn verdict(&self) -> Verdict {
        match self {
            Self::Behaviour(checked) => ledger_verdict(checked.report.verdict),
            Self::Bytes(matched) => matched.ledger_verdict(),
        }
    }

    /// The original's file name.
    pub fn original(&self) -> &str {
        match self {
            Self::Behaviour(checked) => &checked.original,
            Self::Bytes(matched) => &matched.original,
        }
    }

    /// As the caller named it.
    pub fn rebuild(&self) -> &str {
        match self {
            Self::Behaviour(checked) => &checked.rebuild,
            Self::Bytes(matched) => &matched.rebuild,
        }
    }

    /// The name of the project's check that it is for.
    pub fn check(&self) -> Option<&str> {
        match self {
            Self::Behaviour(checked) => checked.check.as_deref(),
            Self::Bytes(matched) => matched.check.as_deref(),
        }
    }

    pub(crate) fn fingerprint(&self) -> &Fingerprint {
        match self {
            Self::Behaviour(checked) => &checked.fingerprint,
            Self::Bytes(matched) => &matched.fingerprint,
        }
    }

    pub fn counterexample(&self) -> Option<&Counterexample> {
        self.behaviour()?.report.counterexample.as_ref()
    }

    /// Why it is no pass: the difference, or the first thing that is unsettled or a blind spot.
    pub(crate) fn reason(&self) -> Option<String> {
        if let Some(Counterexample { input, original, rebuild, .. }) = self.counterexample() {
            if let Some(reason) = self.behaviour().and_then(|checked| in_words(checked, original, rebuild)) {
                return Some(reason);
            }
            return Some(format!("on {input} the original gives {original} and the rebuild {rebuild}"));
        }
        match self {
            Self::Behaviour(checked) => Some(checked.report.blind_spots.first()?.what.clone()),
            Self::Bytes(matched) => match &matched.report.difference {
                Some(difference) => Some(difference.what.clone()),
                None => Some(matched.report.unsettled.first()?.what.clone()),
            },
        }
    }

    /// Whether a `later` run of its check says no more than it does. Seeds and times may differ.
    pub fn is_confirmed_by(&self, later: &Self) -> bool {
        let finds_the_same = match (self, later) {
            (Self::Behaviour(then), Self::Behaviour(now)) => then.report.finds_the_same(&now.report),
            (Self::Bytes(then), Self::Bytes(now)) => {
                then.report.finds_the_same(&now.report)
                    && then.contradicted == now.contradicted
                    && then.premises == now.premises
            }
            _ => false,
        };
        finds_the_same && self.fingerprint() == later.fingerprint()
    }
}

impl Recorded {
    /// `None` if its report cannot be read, as when a later version of reprove gave it. It then counts for nothing.
    pub fn read(record: VerdictRecord) -> Option<Self> {
        Some(Self { report: Report::read(&record.result)?, record })
    }

    pub fn all(records: Vec<VerdictRecord>) -> Vec<Self> {
        records.into_iter().filter_map(Self::read).collect()
    }

    /// A difference in behaviour is a fact about the files, which no check with fewer cases or a narrower domain
    /// undoes. One in bytes may be the compiler's flags', and says nothing against the behaviour.
    pub(crate) fn is_a_fact(&self) -> bool {
        self.record.verdict == Verdict::Differs && self.report.behaviour().is_some()
    }

    /// Whether it stands in spite of a `later` verdict on the same files.
    pub fn outlasts(&self, later: &Self) -> bool {
        let only_bytes_fall_short = later.report.bytes().is_some() && later.record.verdict != Verdict::Exact;
        self.is_a_fact() || (self.record.verdict == Verdict::Verified && only_bytes_fall_short)
    }
}

/// The one thing that a check in place found to differ. Its made-up state is too long for a line.
fn in_words(checked: &Checked, original: &Value, rebuild: &Value) -> Option<String> {
    if checked.function.is_none() || checked.signature.is_some() {
        return None;
    }
    let (what, ours) = original.as_object()?.iter().next()?;
    let ours = ours.as_str()?;
    let theirs = rebuild.get(what)?.as_str()?;
    Some(match what.as_str() {
        "next" => format!("where the original {ours}, the rebuild {theirs}"),
        _ => format!("{what} is {ours} in the original, and {theirs} in the rebuild"),
    })
}
