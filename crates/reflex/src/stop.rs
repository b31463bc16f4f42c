//! Stop: "done" must be earned. Cited evidence exists, and a rebuild that is said to match has a current verdict.

use std::collections::BTreeSet;

use ledger::Verdict;
use miette::Result;
use serde_json::json;

use crate::journal::EXCERPT;
use crate::wording::claim::{REBUILD, claims};
use crate::{Finding, Hold, Moment, Question, Standing, fit, hash, matches, redaction};

const MOST_BLOCKS: usize = 2;
/// The length of REA's evidence ids.
const REA_ID: usize = 3 + 64;
/// Anything shorter may be a name in the target, such as `ev_feed`.
const PLAUSIBLE_ID: usize = 3 + 8;

const BY_BYTES: &str = r"\b(?:compiles?\s+to|object\s+code|machine\s+code|instruction|`exact`)";

/// All that is written as an evidence id in a text, each once, in order.
pub fn citations(text: &str) -> Vec<&str> {
    let id = |(at, _): (usize, &str)| {
        let digits = text[at + 3..].bytes().take_while(u8::is_ascii_alphanumeric).count();
        let id = &text[at..at + 3 + digits];
        let stands_alone = !text[..at].ends_with(|letter: char| letter.is_alphanumeric() || letter == '_');
        (stands_alone && digits >= 4 && id[3..].bytes().all(|digit| digit.is_ascii_hexdigit())).then_some(id)
    };
    let mut seen = BTreeSet::new();
    text.match_indices("ev_").filter_map(id).filter(|id| seen.insert(*id)).collect()
}

impl Moment<'_> {
    pub(crate) fn stop(&mut self, message: &str, continuing: bool) -> Result<()> {
        self.record.key = hash(message);
        let records = &self.past.records;
        let cited = citations(message).into_iter().filter(|id| id.len() >= PLAUSIBLE_ID).collect::<Vec<_>>();
        // Other work has its own words for a match.
        if cited.is_empty()
            && !records.iter().any(|record| record.reflex == "score" || record.rules.iter().any(|rule| rule == "route"))
        {
            return Ok(());
        }
        std::thread::spawn(settings::secrets::prepare);
        let mut grounds = Vec::new();
        let saw_all = !self.past.is_cut && !records.iter().any(|record| record.partial);
        for id in cited
            .into_iter()
            .take(200)
            .filter(|id| !records.iter().any(|record| record.evidence.iter().any(|seen| seen.starts_with(id))))
        {
            // Only the journal knows REA's ids, so one that it lacks is decisive only if it saw them all.
            let is_ours = id.len() != REA_ID;
            if !is_ours || !self.session.facts.has_evidence(id)? {
                grounds.push((
                    Finding::note("citation", format!("The answer cites {id}, which no tool returned.")),
                    is_ours || saw_all,
                ));
            }
        }
        grounds.truncate(5);
        let blocks = records.iter().filter(|record| record.reflex == "stop" && record.decision == "deny").count();
        if let Some(why) = self.unearned(message)? {
            grounds.push((Finding::note("unearned", reproach(&why)), true));
        }
        let may_block = !continuing && blocks < MOST_BLOCKS;
        let settle = |(finding, is_decisive): (Finding, bool)| {
            if is_decisive && may_block { finding.hold_if_enforced(Hold::Deny) } else { finding }
        };
        self.findings.extend(grounds.into_iter().map(settle));
        Ok(())
    }

    /// Why the ledger does not bear out what the message claims.
    fn unearned(&mut self, message: &str) -> Result<Option<String>> {
        let claims = claims(message);
        if claims.is_empty() && (self.thresholds().jev.is_none() || !matches(REBUILD, message)) {
            return Ok(None);
        }
        let standings = self.session.facts.standings()?;
        if claims.is_empty() && !standings.iter().any(passes) {
            let question = Question::whether(
                "Does `message` assert, with no hedge, that a rebuild matches the original software?",
            );
            let answer = self.consult(|_| json!({"message": fit(message, redaction::MESSAGE)}), [question]);
            let is_claim = answer.is_some_and(|[answer]| answer.value >= self.thresholds().stop_threshold);
            return Ok(is_claim.then(|| "the ledger holds no current `verified` or `exact` verdict".into()));
        }
        let was_studied = |word: &str| {
            self.past.records.iter().any(|record| record.reflex == "score" && record.names.contains(&hash(word)))
        };
        let Some((claim, why)) =
            claims.iter().find_map(|claim| Some((claim, contradiction(claim, &standings, was_studied)?)))
        else {
            return Ok(None);
        };
        self.record.excerpt = fit(claim, EXCERPT);
        Ok(Some(why))
    }
}

/// What to say of a message that claims a match which `standings` do not bear out.
pub fn unearned(message: &str, standings: &[Standing]) -> Option<String> {
    claims(message).iter().find_map(|claim| contradiction(claim, standings, |_| false)).map(|why| reproach(&why))
}

fn reproach(why: &str) -> String {
    format!(
        "The answer says that a rebuild matches, but {why}. Short of a current `verified` or `exact`, an honest answer says how far the rebuild was checked."
    )
}

fn contradiction(claim: &str, standings: &[Standing], was_studied: impl Fn(&str) -> bool) -> Option<String> {
    let words: Vec<&str> = claim
        .split(|letter: char| !letter.is_alphanumeric() && !"_:".contains(letter))
        .map(|word| word.trim_matches(':'))
        .collect();
    let named: Vec<_> = standings.iter().filter(|standing| words.contains(&standing.name.as_str())).collect();
    let passed = |name: &str| standings.iter().any(|standing| standing.name == name && passes(standing));
    let describe = |standing: &Standing| {
        let verdict = standing.verdict.map_or("stale".into(), |verdict| verdict.to_string());
        format!("the verdict of {:.120?} is {verdict}", standing.name)
    };
    if let Some(failing) = named.iter().find(|standing| !passed(&standing.name)) {
        return Some(describe(failing));
    }
    if let Some(unchecked) = words.iter().find(|word| was_studied(word)).filter(|_| named.is_empty()) {
        return Some(format!("the ledger holds no verdict on {unchecked:.120?}"));
    }
    if !standings.iter().any(passes) {
        return Some(standings.last().map_or("the ledger holds no verdict".into(), describe));
    }
    let is_exact = |standing: &Standing| standing.verdict == Some(Verdict::Exact);
    (matches(BY_BYTES, claim) && !standings.iter().any(is_exact)).then(|| "no verdict is `exact`".into())
}

fn passes(standing: &Standing) -> bool {
    matches!(standing.verdict, Some(Verdict::Verified | Verdict::Exact))
}
