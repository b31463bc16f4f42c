//! Two functions of machine code, as the search sees them.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use machine::{Asked, RuledOut};
use miette::Result;
use serde_json::Value as Json;

use super::case::{self, Case};
use super::findings::{self, Findings};
use super::generate::{Generator, Planned};
use super::imports::uses_errno;
use super::pair::{Difference, Judged, ORIGINAL, Pair, REBUILD};
use super::side::Side;
use super::solver::{self, Solution, Solver};
use super::surveyed::{self, Ways};
use super::wire::{self, Batch, Constants, Fault, Standing, Survey};
use super::{case_text, rough, sanitized, shrink};
use crate::harness::platform::Platform;
use crate::rebuild::Built;
use crate::search::{Count, Extent, Planting, Shrunk, Sides, stop_at};
use crate::verdict::{Answer, Audit, Fate, Found, Proof};
use crate::{Budget, Counterexample, Function, Search, Session};

const CHUNK_CASES: usize = 512;
const CHUNK_BYTES: usize = 4 << 20;
/// The hunt for cases that catch the surviving faults: at most this many batches, or this much fuel.
const HUNT_ROUNDS: usize = 24;
const HUNT_FUEL: u64 = 12_000_000;
/// The solver starts from at most this many of the search's cases, of at most this size.
const SOLVER_CASES: usize = 128;
const SOLVER_BYTES: usize = 512;
/// The cases that are tried again in rough circumstances: at most this many, and generated ones of at most this size.
const ROUGH_CASES: usize = 256;
const ROUGH_BYTES: usize = 2048;
const SPARE_CASES: usize = 64;
/// The most generated cases to offer for saving.
const KEPT_CASES: usize = 200;

pub(super) type Stop = crate::search::Stop<Difference>;

pub(super) struct Run<'a> {
    session: Session<'a>,
    search: &'a Search,
    function: &'a Function,
    pair: Pair,
    built: Built,
    generator: Generator,
    /// The batch that was made while the runners worked on the last.
    next: Option<Planned>,
    count: Count,
    given: Vec<Case>,
    /// The ways of either side that the given cases take.
    ways_given: BTreeSet<(usize, u64, u32)>,
    /// Generated cases that caught or exercised a fault.
    separating: BTreeSet<Case>,
    /// What each side had seen when faults were last asked for.
    surveys: [Survey; 2],
    is_shrinking: bool,
    limitations: Vec<String>,
    pub solver: Option<Solver<'a>>,
    ruled_out: RuledOut,
    proof: Proof,
}

impl<'a> Run<'a> {
    pub(super) fn new(
        session: Session<'a>,
        search: &'a Search,
        function: &'a Function,
        sides: [Side; 2],
        built: Built,
        literals: &Constants,
    ) -> Self {
        let pair = Pair::new(&function.signature, sides);
        Self {
            session,
            search,
            function,
            generator: Generator::new(&pair, literals, search.seed),
            pair,
            built,
            next: None,
            count: Count::default(),
            given: Vec::new(),
            ways_given: BTreeSet::new(),
            separating: BTreeSet::new(),
            surveys: Default::default(),
            is_shrinking: false,
            limitations: Vec::new(),
            solver: None,
            ruled_out: RuledOut::default(),
            proof: Proof::default(),
        }
    }

    fn chunks<'c>(&self, cases: impl IntoIterator<Item = &'c Case>) -> Vec<Batch> {
        let mut batches: Vec<Batch> = Vec::new();
        for case in cases {
            let is_full = |last: &Batch| last.len() == CHUNK_CASES || last.bytes.len() + case::size(case) > CHUNK_BYTES;
            match batches.last_mut() {
                Some(last) if !is_full(last) => last.push(&self.pair.signature, case, 0),
                _ => batches.push(Batch::of(&self.pair.signature, [case])),
            }
        }
        batches
    }

    /// Compares every case of the batches, and gives how many could be compared.
    fn compare(&mut self, mut batches: Vec<Batch>, traced: bool) -> Result<u64, Stop> {
        let mut compared = 0;
        batches.reverse();
        while !self.pair.is_hopeless()
            && let Some(batch) = batches.pop()
        {
            self.session.check()?;
            let planned = Planned::given(batch);
            let exchange = self.pair.exchange(traced, &planned.batch)?;
            compared += exchange.compared as u64;
            if traced {
                self.generator.absorb(&planned, &exchange);
            }
            stop_at(exchange.difference)?;
            // A runner gives up on a batch after a hang.
            let skipped: Vec<_> =
                exchange.skipped.iter().map(|index| planned.batch.case(&self.pair.signature, *index)).collect();
            if skipped.len() < planned.batch.len() {
                batches.extend(self.chunks(&skipped));
            }
        }
        Ok(compared)
    }

    /// A few cases on which both sides return alike, the shortest first. Only in `starved` ones may an allocation fail.
    fn samples(&mut self, starved: bool) -> Result<Vec<Case>, Stop> {
        // Code with no condition and no constant leaves no case in the corpus.
        let spare = if self.search.generate { self.generator.plan(false).batch } else { Batch::default() };
        let spare = (0..spare.len()).rev().take(SPARE_CASES).map(|index| spare.case(&self.pair.signature, index));
        let ways = self.generator.corpus.ways().into_values();
        let known = ways.chain(&self.separating).chain(self.generator.corpus.cases());
        let generated = spare.chain(known.cloned());
        let least = self.generator.corpus.cases().first().map_or(0, |case| case::size(case));
        let generated = generated.filter(|case| case::size(case) <= least + ROUGH_BYTES);
        let mut samples = BTreeSet::new();
        for mut case in self.given.iter().take(ROUGH_CASES).cloned().chain(generated) {
            if !starved && let Some(failing) = self.pair.signature.failing {
                case[failing].bits = 0;
            }
            if samples.len() < ROUGH_CASES + self.given.len().min(ROUGH_CASES) {
                samples.insert((case::size(&case), case));
            }
        }
        let mut returned = Vec::new();
        for batch in self.chunks(samples.iter().map(|(_, case)| case)) {
            let exchange = self.pair.exchange(true, &batch)?;
            stop_at(exchange.difference)?;
            returned.extend(exchange.returned.iter().map(|index| batch.case(&self.pair.signature, *index)));
        }
        Ok(returned)
    }

    /// Tries the faults that are not yet caught. A `generated` case that shows more of one is kept.
    fn plant_on(
        &mut self,
        faults: &mut [(Fault, Fate)],
        batches: Vec<Batch>,
        generated: bool,
        deadline: Instant,
    ) -> Result<()> {
        let session = self.session;
        let go_on = || Instant::now() < deadline && session.check().is_ok();
        for batch in batches.into_iter().take_while(|_| go_on()) {
            let alive: Vec<_> = faults.iter_mut().filter(|(_, fate)| *fate != Fate::Caught).collect();
            let planted: Vec<Fault> = alive.iter().map(|(fault, _)| fault.clone()).collect();
            let fates = self.pair.sides[ORIGINAL].plant(&planted, &batch, self.pair.fuel[ORIGINAL], &go_on)?;
            for ((_, known), fate) in alive.into_iter().zip(fates) {
                let (fate, by) = match fate {
                    wire::Fate::Caught(by) => (Fate::Caught, by),
                    wire::Fate::Harmless(by) => (Fate::Harmless, Some(by)),
                    wire::Fate::Unexercised => (Fate::UNEXERCISED, None),
                };
                if known.raise(fate)
                    && generated
                    && let Some(by) = by.filter(|by| *by < batch.len())
                {
                    self.separating.insert(batch.case(&self.pair.signature, by));
                }
            }
        }
        session.check()
    }

    /// They come after planting, since the cases that separate faults are at the edges that matter.
    fn compare_roughly(&mut self, samples: &[Case]) -> Result<Answer, Stop> {
        self.pair.look_for_undeclared_arguments(samples.iter())?;
        self.pair.compare_first_values(&self.generator.shape)?;
        if self.pair.takes_manners() {
            self.pair.compare_strictly(samples, uses_errno(&self.surveys[ORIGINAL].imports))?;
            if self.pair.signature.failing.is_some() {
                let starved = self.samples(true)?;
                self.pair.compare_strictly(&starved, false)?;
            }
            self.pair.compare_overlapping(&self.generator.shape, samples)?;
        }
        if self.search.generate && !self.pair.is_hopeless() {
            self.pair.compare_long(samples)?;
        }
        let signature = &self.pair.signature;
        let has_pointers = signature.params.iter().any(|it| it.kind.is_pointer()) || !signature.repeats.is_empty();
        Ok(if has_pointers && !self.search.generate {
            Answer::Unclaimed("inputs longer than the given cases".into())
        } else if signature.is_driven {
            Answer::Unclaimed("objects that overlap, unless the driver gives them".into())
        } else if has_pointers && !self.pair.takes_manners() {
            Answer::Unclaimed("buffers that overlap, and inputs of megabytes".into())
        } else {
            Answer::Measured(Vec::new())
        })
    }

    fn survey(&mut self) -> Result<()> {
        for (side, ruled_out) in [(ORIGINAL, &self.ruled_out), (REBUILD, &RuledOut::default())] {
            self.surveys[side] = self.pair.sides[side].survey(self.search.trusts_domains(), ruled_out)?;
        }
        Ok(())
    }

    /// What the search has left open, for the solver.
    fn open(&self, faults: &[(Fault, Fate)]) -> Asked {
        let signature = &self.pair.signature;
        let [missed, missed_in_rebuild] = self
            .surveys
            .each_ref()
            .map(|survey| survey.ways.iter().filter(|way| matches!(way.standing, Standing::Missed | Standing::Dead)));
        let undecided = faults.iter().filter(|(_, fate)| *fate < Fate::Harmless).map(|(fault, _)| fault.address);
        let ways = self.generator.corpus.ways().into_values();
        let known: BTreeSet<_> = ways.chain(&self.separating).map(|case| (case::size(case), case)).collect();
        let known = known.into_iter().take_while(|(size, _)| *size <= SOLVER_BYTES).take(SOLVER_CASES);
        Asked {
            parameters: solver::parameters(signature, self.function.harness.platform.word() as u8),
            known: known.map(|(_, case)| solver::call_of(signature, case)).collect(),
            seeks_difference: signature.arguments().iter().all(|param| !param.kind.is_pointer()),
            open: missed.map(|way| way.address).chain(undecided).collect(),
            is_rebuild_open: missed_in_rebuild.count() > 0,
            tables: self.surveys[ORIGINAL].tables.clone(),
        }
    }

    /// Whether a proof stands in for the cases. It is about the rebuild as built for the original's platform.
    fn is_proved(&self) -> bool {
        self.proof.holds && self.function.harness.platform == Platform::HOST
    }

    /// What no check of this kind compares.
    fn outside(&self) -> String {
        let mut outside = vec![
            "floating-point flags",
            "errno, unless the original names it",
            "a failing malloc, unless it is a stub",
            "selections by vector, min and max instructions",
            "the rebuild's own table entries, and the original's past the last that was read if no bound is seen",
        ];
        if self.pair.sides[REBUILD].is_script() {
            outside.push("what a script prints or writes to files");
        }
        if !self.pair.signature.shares.is_empty() {
            outside.push("cases on which the original fails when given one object twice");
        }
        if !self.function.harness.stubs.is_empty() {
            outside.push("an undeclared argument that is passed on untouched, and that the callee is not seen to read");
        }
        format!("Outside this verdict: {}.", outside.join("; "))
    }

    /// The generated cases that take a way, or catch a fault, that the given ones do not.
    fn kept(&self) -> Vec<Json> {
        let ways = self.generator.corpus.ways();
        let new_ways = ways.into_iter().filter(|(way, _)| !self.ways_given.contains(way)).map(|(_, case)| case);
        let kept: BTreeSet<_> = new_ways.chain(&self.separating).map(|case| (case::size(case), case)).collect();
        kept.into_iter().take(KEPT_CASES).map(|(_, case)| case_text::write(&self.pair.signature, case)).collect()
    }
}

impl Sides for Run<'_> {
    type Case = Case;
    type Difference = Difference;
    type Fault = Fault;

    const SHRINK_TIME: Duration = Duration::from_secs(3);

    fn try_remembered(&mut self, cases: &[Case]) -> Result<(), Stop> {
        self.compare(self.chunks(cases), false).map(drop)
    }

    fn try_given(&mut self, cases: Vec<Case>) -> Result<(), Stop> {
        self.count.tried = cases.len() as u64;
        self.count.compared = self.compare(self.chunks(&cases), true)?;
        self.compare(self.chunks(&cases), false)?;
        self.ways_given.extend(self.generator.corpus.ways().into_keys());
        self.given = cases;
        Ok(())
    }

    fn try_batch(&mut self, most: usize) -> Result<(), Stop> {
        let mut planned = self.next.take().unwrap_or_else(|| self.generator.next());
        planned.batch.truncate(most);
        let sent = self.pair.send(planned.traced, &planned.batch);
        self.next = Some(self.generator.next());
        let exchange = self.pair.receive(sent, &planned.batch)?;
        self.count.tried += exchange.tried as u64;
        self.count.compared += exchange.compared as u64;
        self.generator.absorb(&planned, &exchange);
        stop_at(exchange.difference)
    }

    fn is_settled(&self) -> bool {
        self.pair.is_hopeless()
    }

    fn count(&self) -> Count {
        self.count
    }

    fn ways_taken(&self) -> usize {
        self.generator.corpus.ways().keys().filter(|(side, ..)| *side == ORIGINAL).count()
    }

    fn simpler(&mut self, found: &Difference) -> Result<Vec<Case>> {
        if !shrink::can_shrink(found) {
            return Ok(Vec::new());
        }
        if !self.is_shrinking {
            self.is_shrinking = true;
            let plainest = shrink::plainest(&mut self.pair, &self.generator.shape, found)?;
            if plainest != found.case {
                return Ok(vec![plainest]);
            }
        }
        Ok(shrink::candidates(&self.generator.shape, &found.case))
    }

    fn try_simpler(&mut self, cases: &[Case], found: &Difference) -> Result<Shrunk<Difference>> {
        shrink::first_to_differ(&mut self.pair, cases, found)
    }

    fn confirm(&mut self, smallest: Difference) -> Result<Option<Difference>> {
        Ok(if let Judged::Differs(judged) = self.pair.judge(&smallest.case)? { Some(judged) } else { None })
    }

    fn counterexample(&mut self, found: Difference) -> Result<Found> {
        let ours = &mut self.pair.sides[ORIGINAL];
        self.surveys[ORIGINAL] = ours.survey(self.search.trusts_domains(), &self.ruled_out)?;
        self.limitations.extend(findings::stubs_in_a_difference(&self.function.harness, &ours.constants.linked));
        let signature = &self.pair.signature;
        let [original, rebuild] = found.outcomes.map(|it| case_text::write_outcome(signature, &found.case, it.get(0)));
        let input = case_text::write(signature, &found.case);
        Ok(Counterexample { input, when: rough::describe(signature, found.manner), original, rebuild }.into())
    }

    fn planting(&self, budget: Budget) -> Planting {
        Planting { time: budget.overtime() * 3, most: usize::MAX, at_once: usize::MAX, hunts: true }
    }

    /// Compares the corpus once more, as built and as traced, and asks each side what it has seen.
    fn faults(&mut self) -> Result<Vec<Fault>, Stop> {
        let corpus = self.chunks(self.generator.corpus.cases());
        self.compare(corpus.clone(), false)?;
        self.compare(corpus, true)?;
        self.survey()?;
        Ok(self.surveys[ORIGINAL].faults.clone())
    }

    fn plant(&mut self, faults: &mut [(Fault, Fate)], deadline: Instant) -> Result<(), Stop> {
        self.plant_on(faults, self.chunks(&self.given), false, deadline)?;
        if self.search.generate {
            self.plant_on(faults, self.chunks(self.generator.corpus.cases()), true, deadline)?;
        }
        Ok(())
    }

    fn hunt(&mut self, faults: &mut [(Fault, Fate)], deadline: Instant) -> Result<(), Stop> {
        let mut fuel = 0;
        for _ in 0..HUNT_ROUNDS {
            let alive = faults.iter().filter(|(_, fate)| *fate != Fate::Caught).count() as u64;
            if alive == 0 || fuel > HUNT_FUEL || self.pair.is_hopeless() {
                break;
            }
            let planned = self.generator.plan(true);
            let exchange = self.pair.exchange(true, &planned.batch)?;
            self.generator.absorb(&planned, &exchange);
            stop_at(exchange.difference)?;
            let compared =
                (0..exchange.tried).filter(|at| !exchange.slow.contains(at) && !exchange.skipped.contains(at));
            let cases: Vec<Case> = compared.map(|index| planned.batch.case(&self.pair.signature, index)).collect();
            self.plant_on(faults, self.chunks(&cases), true, deadline)?;
            let overhead = cases.len() * 8 + planned.batch.bytes.len() / 16;
            fuel += alive * (exchange.feedback[ORIGINAL].fuel + overhead as u64);
        }
        self.compare(self.chunks(&self.separating), false).map(drop)
    }

    fn solve(&mut self, faults: &[(Fault, Fate)]) -> Result<bool, Stop> {
        let Some(solve) = self.solver.filter(|_| !self.pair.is_hopeless()) else { return Ok(false) };
        (self.session.progress)("asking the solver");
        self.survey()?;
        let asked = self.open(faults);
        let is_open = !asked.open.is_empty() || asked.is_rebuild_open;
        // The verdict of the search stands without it.
        let Solution { calls, ruled_out, proof } = solve(asked).unwrap_or_else(|error| {
            let gap = error.to_string().lines().next().map(String::from);
            Solution { proof: Proof { gap, ..Proof::default() }, ..Solution::default() }
        });
        self.session.check()?;
        self.ruled_out = ruled_out;
        self.proof = proof;
        let cases: Vec<Case> = calls.into_iter().map(|call| solver::case_of(&self.generator.shape, call)).collect();
        self.compare(self.chunks(&cases), true)?;
        self.compare(self.chunks(&cases), false)?;
        Ok(is_open && !self.is_proved())
    }

    fn proof(&self) -> Proof {
        self.proof.clone()
    }

    fn audit(&mut self, mut fates: Vec<(Fault, Fate)>) -> Result<Audit, Stop> {
        let is_proved = self.is_proved();
        fates.retain(|(_, fate)| !is_proved || *fate >= Fate::Harmless);
        let samples = self.samples(false)?;
        let rough = self.compare_roughly(&samples)?;
        let sanitized = sanitized::first_fault(&self.pair, &self.built, &samples, &mut self.limitations)?;
        let lines = self.built.lines(&self.surveys[REBUILD].ways)?;
        let findings =
            Findings { function: self.function, notes: &self.pair.notes, surveys: &self.surveys, fates: &fates, lines };
        self.limitations.extend(findings.limitations(&self.pair.sides[ORIGINAL].constants.linked));
        self.limitations.push(self.outside());
        Ok(Audit {
            compared: findings.compared(self.count.compared),
            nothing_more: findings.nothing_more(&self.built, sanitized)?,
            exercised: findings.exercised(is_proved),
            noticed: Ok(fates.iter().map(|(fault, fate)| (surveyed::fault(fault), *fate)).collect()),
            rough,
            rebuild_coverage: Some(findings.rebuild_coverage()),
            kept: self.kept(),
        })
    }

    fn extent(&mut self) -> Result<Extent> {
        let Ways { coverage, excused, .. } = Ways::of(&self.surveys[ORIGINAL]);
        self.limitations.extend(surveyed::limitation(&self.surveys[ORIGINAL]));
        Ok(Extent { coverage, excused, limitations: std::mem::take(&mut self.limitations) })
    }

    fn built(&mut self) -> Option<&mut Built> {
        Some(&mut self.built)
    }
}
