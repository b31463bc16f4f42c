//! A check in place, as the one search sees it.

use std::time::{Duration, Instant};

use machine::{CaseText, Doubt, Fault, Findings, Question};
use miette::{Result, miette};
use serde_json::json;

use super::worker::{Request, Standing, Worker};
use crate::rebuild::Built;
use crate::search::{Count, Extent, Planting, Shrunk, Sides, Step, stop_at};
use crate::verdict::{Answer, Audit, Fate, Found, Proof};
use crate::{Budget, Counterexample, Coverage, Rebuild, Session, Spot, SpotKind};

const FAULTS_AT_ONCE: usize = 64;
/// Effort ends a quick check, and nearly always well within this.
const QUICK_LIMIT: Duration = Duration::from_secs(12);

pub(super) enum Case {
    State(CaseText),
    /// By its number among the worker's simpler states.
    Simpler(usize),
}

/// The worker keeps the state that separates the sides, so a difference here says only that there is one.
pub(super) struct InPlace<'a> {
    session: Session<'a>,
    worker: &'a mut Worker,
    /// Its source, to quote lines from.
    pub rebuild: Option<&'a Rebuild>,
    /// The search ends within this, whatever its budget allows.
    limit: Duration,
    /// When the worker stops trying states.
    deadline: Option<Instant>,
    generates: bool,
    standing: Standing,
    proof: Proof,
}

impl<'a> InPlace<'a> {
    pub(super) fn new(session: Session<'a>, worker: &'a mut Worker, generates: bool) -> Self {
        let standing = Standing::default();
        Self {
            session,
            worker,
            rebuild: None,
            limit: Duration::MAX,
            deadline: None,
            generates,
            standing,
            proof: Proof::default(),
        }
    }

    pub(super) fn hurry(&mut self) -> Result<()> {
        self.limit = QUICK_LIMIT;
        self.worker.ask(&Request::Hurry)
    }

    fn advance(&mut self, request: &Request) -> Step<Self> {
        self.standing = self.worker.ask(request)?;
        stop_at(self.standing.differs.then_some(()))
    }

    fn try_states(&mut self, cases: &[Case], counts: bool) -> Step<Self> {
        let state = |case: &Case| if let Case::State(state) = case { Some(state.clone()) } else { None };
        self.advance(&Request::Try { states: cases.iter().filter_map(state).collect(), counts })
    }

    fn spot(&self, kind: SpotKind, spot: machine::Spot) -> Spot {
        let line = spot.line.map(|line| self.rebuild.and_then(|rebuild| rebuild.quote_by_name(&line)).unwrap_or(line));
        Spot { kind, address: spot.address, what: spot.what, line }
    }

    fn answer(&self, doubts: &[Doubt], question: Question) -> Answer {
        let spot = |doubt: &Doubt| {
            let kind = match doubt.way_of {
                Some(true) => SpotKind::RebuildCondition,
                Some(false) => SpotKind::Condition,
                None => SpotKind::Unmeasured,
            };
            self.spot(kind, doubt.spot.clone())
        };
        Answer::Measured(doubts.iter().filter(|doubt| doubt.question == question).map(spot).collect())
    }
}

fn coverage((taken, total): (usize, usize)) -> Coverage {
    Coverage { taken, total }
}

impl Sides for InPlace<'_> {
    type Case = Case;
    type Difference = ();
    type Fault = Fault;

    fn try_remembered(&mut self, cases: &[Case]) -> Step<Self> {
        self.try_states(cases, false)
    }

    fn try_given(&mut self, cases: Vec<Case>) -> Step<Self> {
        self.try_states(&cases, true)
    }

    fn end_within(&mut self, time: Duration) -> Result<()> {
        let time = time.min(self.limit);
        self.deadline = Some(Instant::now() + time);
        self.worker.ask(&Request::Within(time))
    }

    fn try_batch(&mut self, most: usize) -> Step<Self> {
        self.advance(&Request::Batch(most))
    }

    fn is_settled(&self) -> bool {
        self.standing.is_settled || self.deadline.is_some_and(|deadline| Instant::now() > deadline)
    }

    fn try_rough(&mut self) -> Step<Self> {
        while !self.standing.is_closed {
            self.session.check()?;
            self.advance(&Request::Close)?;
        }
        Ok(self.worker.ask(&Request::CheckDomains)?)
    }

    fn count(&self) -> Count {
        Count { tried: self.standing.tried, compared: self.standing.compared, ..Count::default() }
    }

    fn ways_taken(&self) -> usize {
        self.standing.ways
    }

    fn simpler(&mut self, (): &()) -> Result<Vec<Case>> {
        Ok((0..self.worker.ask(&Request::Simpler)?).map(Case::Simpler).collect())
    }

    fn try_simpler(&mut self, cases: &[Case], (): &()) -> Result<Shrunk<()>> {
        let Some(Case::Simpler(start)) = cases.first() else { return Ok(Shrunk::Not(1)) };
        Ok(self.worker.ask::<Option<usize>>(&Request::TrySimpler(*start))?.map_or(Shrunk::To(()), Shrunk::Not))
    }

    fn counterexample(&mut self, (): ()) -> Result<Found> {
        let found = self.worker.ask::<Option<machine::Counterexample>>(&Request::Counterexample)?;
        let found =
            found.ok_or_else(|| miette!(code = "runner_failed", "the check in place lost its counterexample"))?;
        let [original, rebuild] = found.values.map(|value| json!({ &found.what: value }));
        let counterexample =
            Counterexample { input: super::json(found.state), when: Some(found.when), original, rebuild };
        Ok(Found::Difference { counterexample: counterexample.into(), picture: None })
    }

    fn planting(&self, budget: Budget) -> Planting {
        // The search itself aims at each fault, so there is nothing left to hunt for.
        Planting { time: budget.overtime(), most: usize::MAX, at_once: FAULTS_AT_ONCE, hunts: false }
    }

    fn faults(&mut self) -> Step<Self, Vec<Fault>> {
        Ok(self.worker.ask(&Request::Faults)?)
    }

    fn plant(&mut self, faults: &mut [(Fault, Fate)], _: Instant) -> Step<Self> {
        let fates: Vec<Option<bool>> =
            self.worker.ask(&Request::Plant(faults.iter().map(|(fault, _)| fault.number).collect()))?;
        for ((_, fate), is_caught) in faults.iter_mut().zip(fates) {
            *fate = match is_caught {
                Some(true) => Fate::Caught,
                Some(false) => Fate::Harmless,
                None => Fate::UNEXERCISED,
            };
        }
        Ok(())
    }

    fn audit(&mut self, faults: Vec<(Fault, Fate)>) -> Step<Self, Audit> {
        let findings: Findings = self.worker.ask(&Request::Findings)?;
        let gap = findings.gap.map(|gap| gap.to_string());
        self.proof = Proof { holds: findings.is_proved, assumptions: findings.assumptions, gap };
        let faults = faults.into_iter().map(|(fault, fate)| (self.spot(SpotKind::Undecided, fault.spot), fate));
        let rough = Answer::Unclaimed("objects that overlap, and long ones".into());
        Ok(Audit {
            compared: self.answer(&findings.doubts, Question::Compared),
            nothing_more: self.answer(&findings.doubts, Question::NothingMore),
            exercised: self.answer(&findings.doubts, Question::Exercised),
            noticed: Ok(faults.collect()),
            rough: if self.generates { Answer::Measured(Vec::new()) } else { rough },
            rebuild_coverage: Some(coverage(findings.ways[1])),
            kept: findings.kept.into_iter().map(super::json).collect(),
        })
    }

    fn proof(&self) -> Proof {
        self.proof.clone()
    }

    fn extent(&mut self) -> Result<Extent> {
        let findings: Findings = self.worker.ask(&Request::Findings)?;
        let excuse = |(spot, is_protector)| {
            self.spot(if is_protector { SpotKind::StackProtector } else { SpotKind::Dead }, spot)
        };
        let excused = findings.excused.into_iter().map(excuse).collect();
        Ok(Extent { coverage: coverage(findings.ways[0]), excused, limitations: Vec::new() })
    }

    fn built(&mut self) -> Option<&mut Built> {
        None
    }
}
