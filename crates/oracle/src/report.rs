//! A verdict with its reasons, as callers get it. [`crate::verdict`] makes it.
//!
//! Ledgers hold reports for ever. So a new field needs `#[serde(default)]`, and no field or kind of spot may go.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

/// Results that are no longer than this as text are compared by eye.
const SHORT_RESULT: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Verified,
    Weak,
    Differs,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Report {
    pub verdict: Verdict,
    /// Cases of the search that were compared.
    pub cases: u64,
    pub seconds: f64,
    /// With `count`, replays this run.
    pub seed: u64,
    /// Cases of the search that were tried. It is more than `cases` only where some did not finish.
    pub count: u64,
    pub counterexample: Option<Counterexample>,
    pub coverage: Coverage,
    pub rebuild_coverage: Option<Coverage>,
    pub planted: Planted,
    /// The two sides are equal in every state that the assumptions allow.
    #[serde(default)]
    pub proved: bool,
    /// Why a proof that was tried failed.
    #[serde(default)]
    pub not_proved: Option<String>,
    #[serde(default)]
    pub assumptions: Vec<String>,
    /// The five questions behind a verdict that is not `differs`.
    #[serde(default)]
    pub questions: Vec<Answered>,
    /// Why the verdict is not `verified`.
    pub blind_spots: Vec<Spot>,
    pub blind_spots_total: usize,
    pub excused: Vec<Spot>,
    pub excused_total: usize,
    /// What the rebuild takes from libraries.
    pub imports: Vec<String>,
    #[serde(skip)]
    pub limitations: Vec<String>,
    /// Generated cases worth saving: each takes a way, or catches a fault, that the given ones do not.
    #[serde(skip)]
    pub kept: Vec<Json>,
    /// A PNG of two windows that differ.
    #[serde(skip)]
    pub picture: Option<Vec<u8>>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Answered {
    pub question: String,
    pub measured: bool,
    /// Why it was not.
    pub because: Option<String>,
    pub blind_spots: usize,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Counterexample {
    /// In the form of a case.
    pub input: Json,
    /// What else it takes for them to differ, such as that two buffers overlap.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub when: Option<String>,
    pub original: Json,
    pub rebuild: Json,
}

/// Adds to each side's map the values at and below `path` that the other side does not have too.
fn add_differing(path: &str, values: [Option<&Json>; 2], sides: &mut [Map<String, Json>; 2]) {
    match values {
        [ours, theirs] if ours == theirs => {}
        [Some(bytes @ Json::Object(ours)), Some(Json::Object(theirs))] if !crate::bytes_text::is_spelling(bytes) => {
            let dot = if path.is_empty() { "" } else { "." };
            for name in ours.keys().chain(theirs.keys().filter(|name| !ours.contains_key(*name))) {
                add_differing(&format!("{path}{dot}{name}"), [ours.get(name), theirs.get(name)], sides);
            }
        }
        [Some(Json::Array(ours)), Some(Json::Array(theirs))] => {
            for index in 0..ours.len().max(theirs.len()) {
                add_differing(&format!("{path}[{index}]"), [ours.get(index), theirs.get(index)], sides);
            }
        }
        _ => {
            for (side, value) in sides.iter_mut().zip(values) {
                side.insert(path.into(), value.cloned().unwrap_or("(none)".into()));
            }
        }
    }
}

impl Counterexample {
    /// The original's result and the rebuild's. Of long ones, only the paths that differ.
    pub fn differing(&self) -> [Json; 2] {
        let whole = [&self.original, &self.rebuild];
        let is_short = whole.iter().all(|result| result.to_string().len() <= SHORT_RESULT);
        let has_paths = whole.iter().all(|result| result.is_object() && result.get("failure").is_none());
        if is_short || !has_paths {
            return whole.map(Json::clone);
        }
        let mut sides = [Map::new(), Map::new()];
        add_differing("", whole.map(Some), &mut sides);
        sides.map(Json::Object)
    }

    /// Where the results first part, if that is inside bytes too long to compare by eye.
    pub fn first_difference(&self) -> Option<String> {
        let (name, ours) = self.original.as_object()?.iter().find(|(name, ours)| self.rebuild[name] != **ours)?;
        let ours = crate::bytes_text::read(ours).ok()?;
        let theirs = crate::bytes_text::read(&self.rebuild[name]).ok()?;
        let at = ours.iter().zip(&theirs).take_while(|(one, other)| one == other).count();
        let byte = |bytes: &[u8]| bytes.get(at).map_or("its end".into(), |byte| format!("{byte:#04x}"));
        (ours.len().max(theirs.len()) > 32)
            .then(|| format!("byte {at} of {name}: {} in the original, {} in the rebuild", byte(&ours), byte(&theirs)))
    }
}

/// Ways of conditions: two for each, or one for each target of a jump table. Excused ways are not counted.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct Coverage {
    pub taken: usize,
    pub total: usize,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Planted {
    pub caught: usize,
    /// Exercised without effect.
    pub harmless: usize,
    pub total: usize,
    /// Faults that were not caught: the undecided, then the harmless.
    pub survivors: Vec<Spot>,
}

/// A place, or a circumstance, that a verdict must mention.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Spot {
    pub kind: SpotKind,
    /// In the original.
    #[serde(with = "hexadecimal")]
    pub address: Option<u64>,
    pub what: String,
    /// The line of the original's pseudocode, or of the rebuild's source.
    pub line: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SpotKind {
    /// A way of a condition in the original that no case took.
    Condition,
    RebuildCondition,
    /// A planted fault that no case caught or exercised.
    Undecided,
    Harmless,
    /// Code or effects that could not be followed or compared.
    Unmeasured,
    /// Cases, or a stage of the run, that did not finish.
    Unfinished,
    /// A side that disagrees with itself.
    Unstable,
    Signature,
    Domain,
    StackProtector,
    /// Code that the toolchain links into every program.
    StartUp,
    /// A way that the solver shows no state to take.
    Dead,
}

mod hexadecimal {
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

    pub fn serialize<S: Serializer>(address: &Option<u64>, serializer: S) -> Result<S::Ok, S::Error> {
        address.map(|address| format!("{address:#x}")).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
        let Some(text) = Option::<String>::deserialize(deserializer)? else { return Ok(None) };
        u64::from_str_radix(text.trim_start_matches("0x"), 16).map(Some).map_err(de::Error::custom)
    }
}

impl Spot {
    pub(crate) fn new(kind: SpotKind, what: impl Into<String>) -> Self {
        Self { kind, address: None, what: what.into(), line: None }
    }

    pub(crate) fn unmeasured(what: impl Into<String>) -> Self {
        Self::new(SpotKind::Unmeasured, what)
    }

    pub(crate) fn at(kind: SpotKind, address: u64, what: impl Into<String>) -> Self {
        Self { address: Some(address), ..Self::new(kind, what) }
    }
}

impl Report {
    /// Whether two runs of one check found the same. If so, the ledger keeps only the first.
    pub fn finds_the_same(&self, other: &Self) -> bool {
        self.verdict == other.verdict
            && self.counterexample == other.counterexample
            && self.proved == other.proved
            && self.assumptions == other.assumptions
    }

    pub fn spots_mut(&mut self) -> impl Iterator<Item = &mut Spot> {
        self.blind_spots.iter_mut().chain(&mut self.excused).chain(&mut self.planted.survivors)
    }
}

/// Short enough to stand in a sentence.
pub(crate) fn abridge(text: &str) -> String {
    const CHARACTERS: usize = 240;
    text.char_indices().nth(CHARACTERS).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

/// The start of what a compiler said.
pub(crate) fn abridge_lines(text: &str) -> String {
    text.lines().take(40).map(abridge).collect::<Vec<_>>().join("\n")
}
