//! The one rule that makes a verdict, and the record that every kind of side must fill in for it.
//!
//! Nothing here has a default. A kind of side that forgets a question does not compile, so it cannot pass by silence.

use std::time::Instant;

use serde_json::Value as Json;

use crate::report::{Answered, Counterexample, Coverage, Planted, Report, Spot, SpotKind, Verdict};

/// A list in a report holds no more than this. Its total is given beside it.
const LISTED: usize = 16;

/// What one run found.
pub(crate) struct Record {
    /// Cases that were compared.
    pub cases: u64,
    /// Cases that were tried.
    pub count: u64,
    pub started: Instant,
    pub coverage: Coverage,
    pub excused: Vec<Spot>,
    pub imports: Vec<String>,
    pub limitations: Vec<String>,
    pub proof: Proof,
    pub found: Found,
}

/// What a solver made of the two sides. Unlike a question, it may be left out: that proves nothing.
#[derive(Clone, Default)]
pub(crate) struct Proof {
    pub holds: bool,
    /// Why it does not, if it was tried.
    pub gap: Option<String>,
    /// What the verdict takes for granted, proved or not.
    pub assumptions: Vec<String>,
}

pub(crate) enum Found {
    Difference { counterexample: Box<Counterexample>, picture: Option<Vec<u8>> },
    NoDifference(Box<Audit>),
}

impl From<Counterexample> for Found {
    fn from(counterexample: Counterexample) -> Self {
        Self::Difference { counterexample: counterexample.into(), picture: None }
    }
}

/// How far a search that found no difference can be trusted.
pub(crate) struct Audit {
    /// Is all that the original does compared?
    pub compared: Answer,
    /// Does the rebuild do nothing more?
    pub nothing_more: Answer,
    /// Were both exercised?
    pub exercised: Answer,
    /// Would the cases notice a fault? Each planted fault with its fate, or why none could be planted.
    pub noticed: Result<Vec<(Spot, Fate)>, String>,
    /// Were the inputs as rough as callers' are?
    pub rough: Answer,
    pub rebuild_coverage: Option<Coverage>,
    /// Generated cases worth saving.
    pub kept: Vec<Json>,
}

pub(crate) enum Answer {
    /// With each blind spot that the measuring found.
    Measured(Vec<Spot>),
    /// It should have been, so the verdict is `weak`.
    NotMeasured(String),
    /// This kind of check makes no claim on it, and its result says so.
    Unclaimed(String),
}

/// What became of a planted fault, from the least that can be known to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fate {
    Untried,
    /// With what did not happen.
    Undecided(&'static str),
    /// It acted differently, and no result changed.
    Harmless,
    Caught,
}

impl Fate {
    pub(crate) const UNEXERCISED: Fate = Fate::Undecided("no case made it act differently");

    /// Takes in one more trial, and says whether it showed more than those before.
    pub(crate) fn raise(&mut self, to: Fate) -> bool {
        let is_more = to > *self;
        *self = to.max(*self);
        is_more
    }
}

impl Record {
    /// `unapproved` is each domain, mask or leniency that a model chose. It could have been chosen to hide a difference.
    pub(crate) fn conclude(self, seed: u64, unapproved: &[String]) -> Report {
        let mut report = Report {
            verdict: Verdict::Differs,
            cases: self.cases,
            seconds: (self.started.elapsed().as_secs_f64() * 1000.0).round() / 1000.0,
            seed,
            count: self.count,
            counterexample: None,
            coverage: self.coverage,
            rebuild_coverage: None,
            planted: Planted::default(),
            proved: false,
            not_proved: None,
            assumptions: Vec::new(),
            questions: Vec::new(),
            blind_spots: Vec::new(),
            blind_spots_total: 0,
            excused_total: self.excused.len(),
            excused: self.excused,
            imports: self.imports,
            limitations: self.limitations,
            kept: Vec::new(),
            picture: None,
        };
        match self.found {
            Found::Difference { counterexample, picture } => {
                report.cases = report.cases.max(1);
                report.counterexample = Some(*counterexample);
                report.picture = picture;
            }
            Found::NoDifference(audit) => {
                audit.add_to(&mut report, unapproved);
                report.verdict = if report.blind_spots.is_empty() { Verdict::Verified } else { Verdict::Weak };
                report.proved = self.proof.holds && report.verdict == Verdict::Verified;
                report.not_proved = self.proof.gap;
                report.assumptions = self.proof.assumptions;
            }
        }
        // The lists are cut short, so what speaks of the whole run goes before what speaks of one place.
        report.blind_spots.sort_by_key(|spot| spot.address.is_some() || spot.line.is_some());
        report.planted.survivors.sort_by_key(|spot| spot.kind == SpotKind::Harmless);
        report.blind_spots_total = report.blind_spots.len();
        for list in [&mut report.blind_spots, &mut report.excused, &mut report.planted.survivors] {
            list.truncate(LISTED);
        }
        report
    }
}

impl Audit {
    fn add_to(self, report: &mut Report, unapproved: &[String]) {
        let noticed = match self.noticed {
            Ok(faults) => Answer::Measured(tally(faults, &mut report.planted)),
            Err(why) => Answer::NotMeasured(why),
        };
        for (question, answer) in [
            ("compared", self.compared),
            ("exercised", self.exercised),
            ("nothing_more", self.nothing_more),
            ("noticed", noticed),
            ("rough", self.rough),
        ] {
            let (because, spots) = match answer {
                Answer::Measured(spots) => (None, spots),
                Answer::NotMeasured(why) => (Some(why.clone()), vec![Spot::new(SpotKind::Unmeasured, why)]),
                Answer::Unclaimed(why) => {
                    report.limitations.push(format!("Outside this verdict: {why}."));
                    (Some(why), Vec::new())
                }
            };
            report.questions.push(Answered {
                question: question.into(),
                measured: because.is_none(),
                because,
                blind_spots: spots.len(),
            });
            report.blind_spots.extend(spots);
        }
        if report.cases == 0 {
            report.blind_spots.push(Spot::new(SpotKind::Unfinished, "no case was compared"));
        }
        if !unapproved.is_empty() {
            let what = format!("it was checked only with {}, which you have not approved", unapproved.join(", "));
            report.blind_spots.push(Spot::new(SpotKind::Domain, what));
        }
        report.rebuild_coverage = self.rebuild_coverage;
        report.kept = self.kept;
    }
}

/// Counts the faults into `planted`, and gives the blind spots among them.
fn tally(faults: Vec<(Spot, Fate)>, planted: &mut Planted) -> Vec<Spot> {
    planted.total = faults.len();
    let mut blind_spots = Vec::new();
    let mut untried = 0;
    for (fault, fate) in faults {
        let survivor = |kind, how: &str| Spot { kind, what: format!("{}: {how}", fault.what), ..fault.clone() };
        match fate {
            Fate::Caught => planted.caught += 1,
            Fate::Harmless => {
                planted.harmless += 1;
                planted.survivors.push(survivor(SpotKind::Harmless, "it acted differently, and no result changed"));
            }
            Fate::Undecided(how) => {
                planted.survivors.push(survivor(SpotKind::Undecided, how));
                blind_spots.push(survivor(SpotKind::Undecided, how));
            }
            Fate::Untried => untried += 1,
        }
    }
    if untried > 0 {
        blind_spots.push(Spot::new(SpotKind::Unfinished, format!("{untried} planted faults were not tried")));
    }
    blind_spots
}

#[cfg(test)]
mod tests {
    use super::*;

    fn clean() -> Audit {
        Audit {
            compared: Answer::Measured(Vec::new()),
            nothing_more: Answer::Measured(Vec::new()),
            exercised: Answer::Measured(Vec::new()),
            noticed: Ok(vec![(spot(), Fate::Caught), (spot(), Fate::Harmless)]),
            rough: Answer::Measured(Vec::new()),
            rebuild_coverage: None,
            kept: Vec::new(),
        }
    }

    fn spot() -> Spot {
        Spot::new(SpotKind::Unmeasured, "something")
    }

    fn report(cases: u64, audit: Audit, unapproved: &[String]) -> Report {
        let record = Record {
            cases,
            count: cases,
            started: Instant::now(),
            coverage: Coverage::default(),
            excused: Vec::new(),
            imports: Vec::new(),
            limitations: Vec::new(),
            proof: Proof { holds: true, ..Proof::default() },
            found: Found::NoDifference(Box::new(audit)),
        };
        record.conclude(1, unapproved)
    }

    #[test]
    fn any_one_doubt_is_enough_for_weak() {
        assert_eq!(report(1, clean(), &[]).verdict, Verdict::Verified);
        assert_eq!(report(0, clean(), &[]).verdict, Verdict::Weak);
        assert_eq!(report(1, clean(), &["n=0..9".into()]).verdict, Verdict::Weak);
        let doubts: [fn() -> Answer; 2] = [|| Answer::Measured(vec![spot()]), || Answer::NotMeasured("why".into())];
        let mut audits = Vec::new();
        for doubt in doubts {
            audits.push(Audit { compared: doubt(), ..clean() });
            audits.push(Audit { nothing_more: doubt(), ..clean() });
            audits.push(Audit { exercised: doubt(), ..clean() });
            audits.push(Audit { rough: doubt(), ..clean() });
        }
        for noticed in [Err("why".into()), Ok(vec![(spot(), Fate::UNEXERCISED)]), Ok(vec![(spot(), Fate::Untried)])] {
            audits.push(Audit { noticed, ..clean() });
        }
        for audit in audits {
            let report = report(1, audit, &[]);
            assert_eq!((report.verdict, report.blind_spots_total, report.proved), (Verdict::Weak, 1, false));
        }
    }

    #[test]
    fn what_a_verdict_does_not_claim_is_in_its_result() {
        let report = report(1, Audit { rough: Answer::Unclaimed("long inputs".into()), ..clean() }, &[]);
        assert_eq!(report.verdict, Verdict::Verified);
        assert_eq!(report.limitations, ["Outside this verdict: long inputs."]);
        assert_eq!(report.questions.iter().filter(|answered| !answered.measured).count(), 1);
    }
}
