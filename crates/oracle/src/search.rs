//! The one search: try cases on two sides, shrink a difference, or else plant faults to learn what the cases are worth.
//!
//! A kind of side implements [`Sides`] and calls [`run`]. The order of the stages, the budget, the deadlines and the
//! record are decided here. No clock decides which cases are made, so a seed and a count replay a run.

use std::time::{Duration, Instant};

use miette::Result;
use serde_json::Value as Json;

use crate::cases::Given;
use crate::rebuild::Built;
use crate::verdict::{Audit, Fate, Found, Proof, Record};
use crate::{Budget, Coverage, Search, Session, Spot};

const PROGRESS_EVERY: Duration = Duration::from_millis(100);
const SHRINK_ROUNDS: usize = 1000;
/// A replay should not depend on the machine's speed, so its planting is given long.
pub(crate) const REPLAY_PLANTING_TIME: Duration = Duration::from_secs(300);
/// Each stage that follows the search may take as long as the search, and at least this long.
const LEAST_OVERTIME: Duration = Duration::from_secs(10);
/// The longest generated case, as text, that is offered for saving.
const KEPT_TEXT: usize = 16 << 10;

impl Budget {
    /// How long a stage that follows the search may take.
    pub(crate) fn overtime(self) -> Duration {
        match self {
            Self::Time(time) => time.max(LEAST_OVERTIME),
            Self::Count(_) => REPLAY_PLANTING_TIME,
        }
    }
}

/// An original and a rebuild, started and ready for cases.
///
/// Whatever runs cases on both judges them too: a disagreement becomes [`Stop::Differs`] only once it has repeated.
pub(crate) trait Sides {
    type Case;
    /// A case that separates the sides, with what each did.
    type Difference: Clone;
    type Fault: Clone + PartialEq;

    const SHRINK_TIME: Duration = Duration::from_secs(10);

    /// Compares counterexamples to earlier rebuilds. They leave no mark on the run.
    fn try_remembered(&mut self, cases: &[Self::Case]) -> Step<Self>;

    /// Compares the user's cases. They count, and the search builds on them.
    fn try_given(&mut self, cases: Vec<Self::Case>) -> Step<Self>;

    /// For a kind whose batches, or rough inputs, can take long: all of them must end within this time from now.
    fn end_within(&mut self, _time: Duration) -> Result<()> {
        Ok(())
    }

    /// Makes a batch, cuts it to `most` cases, compares them and learns from them.
    fn try_batch(&mut self, most: usize) -> Step<Self>;

    /// Whether no further batch could change the verdict, as with a proof, or an original that disagrees with itself.
    fn is_settled(&self) -> bool;

    /// What follows every search that generates, however short it was.
    fn try_rough(&mut self) -> Step<Self> {
        Ok(())
    }

    fn count(&self) -> Count;

    /// For the line of progress.
    fn ways_taken(&self) -> usize;

    /// Cases simpler than that of `found`, the most promising first.
    fn simpler(&mut self, _found: &Self::Difference) -> Result<Vec<Self::Case>> {
        Ok(Vec::new())
    }

    /// Looks at one or more cases from the start of `cases` for a difference of the same kind as `found`.
    fn try_simpler(&mut self, cases: &[Self::Case], _found: &Self::Difference) -> Result<Shrunk<Self::Difference>> {
        Ok(Shrunk::Not(cases.len()))
    }

    /// Judges what shrinking came to, as strictly as a difference is judged in the search.
    fn confirm(&mut self, smallest: Self::Difference) -> Result<Option<Self::Difference>> {
        Ok(Some(smallest))
    }

    fn counterexample(&mut self, found: Self::Difference) -> Result<Found>;

    fn planting(&self, budget: Budget) -> Planting;

    /// The faults that can be planted in the code that has run. It is asked again after a hunt.
    fn faults(&mut self) -> Step<Self, Vec<Self::Fault>>;

    /// Tries each fault on the cases that there are, and raises its fate.
    fn plant(&mut self, faults: &mut [(Self::Fault, Fate)], deadline: Instant) -> Step<Self>;

    /// The same on new cases, aimed at these faults. Only a case that both sides have run may catch one.
    fn hunt(&mut self, _faults: &mut [(Self::Fault, Fate)], _deadline: Instant) -> Step<Self> {
        Ok(())
    }

    /// Asks a solver for what the hunt has left open. True if that gave new cases, or ruled out some code.
    fn solve(&mut self, _faults: &[(Self::Fault, Fate)]) -> Step<Self, bool> {
        Ok(false)
    }

    /// Answers the verdict's questions. Measuring may run more cases, and so find a difference after all.
    fn audit(&mut self, faults: Vec<(Self::Fault, Fate)>) -> Step<Self, Audit>;

    /// Asked after the audit.
    fn proof(&self) -> Proof {
        Proof::default()
    }

    /// Asked last, whatever was found.
    fn extent(&mut self) -> Result<Extent>;

    /// `None` for a rebuild that cannot reach the original while it runs.
    fn built(&mut self) -> Option<&mut Built>;
}

pub(crate) type Step<S, T = ()> = Result<T, Stop<<S as Sides>::Difference>>;

/// Ends a run early.
pub(crate) enum Stop<Difference> {
    Differs(Box<Difference>),
    Failed(miette::Report),
}

impl<Difference> From<miette::Report> for Stop<Difference> {
    fn from(error: miette::Report) -> Self {
        Self::Failed(error)
    }
}

/// Stops the run if there is a difference.
pub(crate) fn stop_at<Difference>(found: Option<Difference>) -> Result<(), Stop<Difference>> {
    found.map_or(Ok(()), |found| Err(Stop::Differs(found.into())))
}

/// Of the given cases and the search's batches.
#[derive(Clone, Copy, Default)]
pub(crate) struct Count {
    pub tried: u64,
    pub compared: u64,
    /// Time that is not charged to the budget, such as a stall of the machine.
    pub paused: Duration,
}

pub(crate) enum Shrunk<Difference> {
    To(Difference),
    /// So many cases were looked at in vain.
    Not(usize),
}

pub(crate) struct Planting {
    pub time: Duration,
    /// No more faults than this are tried. They are a fair sample.
    pub most: usize,
    /// How many faults [`Sides::plant`] is given at a time.
    pub at_once: usize,
    /// Whether [`Sides::hunt`] is to be called.
    pub hunts: bool,
}

/// How much of the original a run reached, and what its result must say besides.
#[derive(Default)]
pub(crate) struct Extent {
    pub coverage: Coverage,
    pub excused: Vec<Spot>,
    pub limitations: Vec<String>,
}

/// The cases that are there before any is generated.
pub(crate) struct Known<'a, Case> {
    pub given: Vec<Case>,
    pub remembered: Vec<Case>,
    /// Given cases that are outside the domain.
    pub outside: Vec<&'a Given>,
}

impl<'a, Case> Known<'a, Case> {
    /// `read` gives `None` for a case outside the domain. A remembered case that no longer reads is dropped.
    pub(crate) fn read(
        search: &'a Search,
        mut read: impl FnMut(&Json) -> Result<Option<Case>, String>,
    ) -> Result<Self> {
        let mut known = Known { given: Vec::new(), remembered: Vec::new(), outside: Vec::new() };
        for given in &search.cases {
            match read(&given.json).map_err(|why| given.wrong(&why))? {
                Some(case) => known.given.push(case),
                None => known.outside.push(given),
            }
        }
        known.remembered.extend(search.remembered.iter().filter_map(|json| read(json).ok()?));
        Ok(known)
    }
}

pub(crate) fn run<S: Sides>(
    session: Session<'_>,
    search: &Search,
    known: Known<'_, S::Case>,
    sides: S,
) -> Result<Record> {
    let outside = known.outside.len();
    let mut run = Loop { session, search, sides, started: Instant::now() };
    let compared = run.compare(known);
    run.refuse_if_original_was_touched()?;
    let audited = compared.and_then(|()| run.audit());
    run.refuse_if_original_was_touched()?;
    let found = match audited {
        Ok(audit) => Found::NoDifference(audit.into()),
        Err(Stop::Failed(error)) => return Err(error),
        Err(Stop::Differs(found)) => {
            let smallest = run.shrink(*found)?;
            run.sides.counterexample(smallest)?
        }
    };

    let Count { tried, compared, .. } = run.sides.count();
    let Extent { coverage, excused, mut limitations } = run.sides.extent()?;
    let mut imports = Vec::new();
    if let Some(built) = run.sides.built() {
        imports.extend_from_slice(built.imports());
        limitations.extend(built.limitations());
    }
    if outside > 0 {
        limitations.push(format!("{outside} of the given cases are outside the domain, and were not tried."));
    }
    let proof = run.sides.proof();
    Ok(Record {
        cases: compared,
        count: tried,
        started: run.started,
        coverage,
        excused,
        imports,
        limitations,
        proof,
        found,
    })
}

struct Loop<'a, S> {
    session: Session<'a>,
    search: &'a Search,
    sides: S,
    started: Instant,
}

#[derive(Clone, Copy, PartialEq)]
enum Round {
    KnownCases,
    Hunt,
}

impl<S: Sides> Loop<'_, S> {
    fn refuse_if_original_was_touched(&mut self) -> Result<()> {
        self.sides.built().map_or(Ok(()), Built::refuse_if_original_was_touched)
    }

    /// How many more cases the budget allows.
    fn left(&self) -> usize {
        let count = self.sides.count();
        match self.search.budget {
            Budget::Time(time) if self.started.elapsed().saturating_sub(count.paused) < time => usize::MAX,
            Budget::Time(_) => 0,
            Budget::Count(most) => most.saturating_sub(count.tried) as usize,
        }
    }

    fn compare(&mut self, known: Known<'_, S::Case>) -> Step<S> {
        self.sides.try_remembered(&known.remembered)?;
        self.sides.try_given(known.given)?;
        if !self.search.generate {
            return Ok(());
        }
        let searching = if let Budget::Time(time) = self.search.budget { time } else { Duration::ZERO };
        self.sides.end_within(searching + self.search.budget.overtime())?;
        let mut shown = Instant::now();
        while !self.sides.is_settled()
            && let left @ 1.. = self.left()
        {
            self.session.check()?;
            self.sides.try_batch(left)?;
            if shown.elapsed() > PROGRESS_EVERY {
                self.show_progress();
                shown = Instant::now();
            }
        }
        (self.session.progress)("trying rough inputs");
        self.sides.try_rough()
    }

    fn show_progress(&self) {
        let seconds = self.started.elapsed().as_secs_f64();
        let cases = self.sides.count().compared;
        let rate = cases as f64 / seconds;
        let ways = self.sides.ways_taken();
        let line = format!("{seconds:.1} s: {cases} cases, {rate:.0} a second, {ways} ways taken, no difference");
        (self.session.progress)(&line);
    }

    fn shrink(&mut self, found: S::Difference) -> Result<S::Difference> {
        (self.session.progress)("shrinking the counterexample");
        let deadline = Instant::now() + S::SHRINK_TIME;
        let mut smallest = None;
        for _ in 0..SHRINK_ROUNDS {
            let Some(smaller) = self.shrink_once(smallest.as_ref().unwrap_or(&found), deadline)? else { break };
            smallest = Some(smaller);
            if Instant::now() > deadline {
                break;
            }
        }
        let Some(smallest) = smallest else { return Ok(found) };
        Ok(self.sides.confirm(smallest)?.unwrap_or(found))
    }

    fn shrink_once(&mut self, found: &S::Difference, deadline: Instant) -> Result<Option<S::Difference>> {
        let cases = self.sides.simpler(found)?;
        let mut looked_at = 0;
        while looked_at < cases.len() {
            self.session.check()?;
            match self.sides.try_simpler(&cases[looked_at..], found)? {
                Shrunk::To(smaller) => return Ok(Some(smaller)),
                Shrunk::Not(_) if Instant::now() > deadline => break,
                Shrunk::Not(count) => looked_at += count.max(1),
            }
        }
        Ok(None)
    }

    fn audit(&mut self) -> Step<S, Audit> {
        let faults = self.plant()?;
        let mut audit = self.sides.audit(faults)?;
        audit.kept.retain(|case| case.to_string().len() <= KEPT_TEXT);
        Ok(audit)
    }

    /// Every fault is first tried on the cases that there are, since hunting is slow.
    fn plant(&mut self) -> Step<S, Vec<(S::Fault, Fate)>> {
        let mut faults: Vec<_> = self.sides.faults()?.into_iter().map(|fault| (fault, Fate::Untried)).collect();
        let planting = self.sides.planting(self.search.budget);
        let deadline = Instant::now() + planting.time;
        let all: Vec<usize> = (0..faults.len()).collect();
        self.round(Round::KnownCases, &mut faults, all.clone(), &planting, deadline)?;
        if !planting.hunts || !self.search.generate {
            return Ok(faults);
        }
        let has_survivors = faults.iter().any(|(_, fate)| *fate != Fate::Caught);
        self.round(Round::Hunt, &mut faults, all, &planting, deadline)?;
        let solving = Instant::now();
        let is_solved = self.sides.solve(&faults)?;
        if !has_survivors && !is_solved {
            return Ok(faults);
        }
        let deadline = deadline + solving.elapsed();

        // The hunt may have reached new code, with faults of its own, or found the case that another fault lacked.
        let hunted = std::mem::take(&mut faults);
        let mut late = Vec::new();
        let mut open = Vec::new();
        for (index, fault) in self.sides.faults()?.into_iter().enumerate() {
            let fate = hunted.iter().find(|(known, _)| *known == fault).map(|(_, fate)| *fate);
            match fate {
                None => late.push(index),
                Some(Fate::Undecided(_)) => open.push(index),
                Some(_) => {}
            }
            faults.push((fault, fate.unwrap_or(Fate::Untried)));
        }
        open.extend(&late);
        self.round(Round::KnownCases, &mut faults, open.clone(), &planting, deadline)?;
        self.round(Round::Hunt, &mut faults, if is_solved { open } else { late }, &planting, deadline)?;
        Ok(faults)
    }

    /// Takes those of the faults at `indexes` that are not yet caught.
    fn round(
        &mut self,
        round: Round,
        faults: &mut [(S::Fault, Fate)],
        mut indexes: Vec<usize>,
        planting: &Planting,
        deadline: Instant,
    ) -> Step<S> {
        indexes.retain(|index| faults[*index].1 != Fate::Caught);
        // If time runs out, those that were tried are a fair sample.
        fastrand::Rng::with_seed(self.search.seed).shuffle(&mut indexes);
        indexes.truncate(planting.most);
        for group in indexes.chunks_mut(planting.at_once) {
            self.session.check()?;
            if Instant::now() > deadline {
                // A fault that was due a hunt is not called harmless without one.
                if round == Round::Hunt {
                    for index in group.iter() {
                        faults[*index].1 = Fate::Untried;
                    }
                }
                continue;
            }
            let caught = faults.iter().filter(|(_, fate)| *fate == Fate::Caught).count();
            (self.session.progress)(&format!("planting faults: {caught} of {} caught", faults.len()));
            group.sort_unstable();
            let mut planted: Vec<_> = group.iter().map(|index| faults[*index].clone()).collect();
            match round {
                Round::KnownCases => self.sides.plant(&mut planted, deadline)?,
                Round::Hunt => self.sides.hunt(&mut planted, deadline)?,
            }
            for (index, (_, fate)) in group.iter().zip(planted) {
                faults[*index].1 = fate;
            }
        }
        Ok(self.session.check()?)
    }
}
