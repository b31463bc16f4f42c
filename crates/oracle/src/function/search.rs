//! The search for a difference, and then the trial of its cases against planted faults.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use miette::Result;

use super::case::{self, Case};
use super::generate::{Generator, Planned};
use super::imports::uses_errno;
use super::pair::{Difference, ORIGINAL, Pair};
use super::wire::{Batch, Fate, Fault, Survey};
use crate::{Budget, Session};

const PROGRESS_EVERY: Duration = Duration::from_millis(100);
const CHUNK_CASES: usize = 512;
const CHUNK_BYTES: usize = 4 << 20;
/// The hunt for cases that catch the surviving faults: at most this many batches, or this much fuel.
const HUNT_ROUNDS: usize = 24;
const HUNT_FUEL: u64 = 12_000_000;
/// Planting is bounded by work, so that a replay is exact. This is for when that is not enough.
const PLANTING_TIME: Duration = Duration::from_secs(60);
/// The cases that are tried again in rough circumstances: at most this many, and generated ones of at most this size.
const ROUGH_CASES: usize = 256;
const ROUGH_BYTES: usize = 2048;
const SPARE_CASES: usize = 64;

pub(super) struct Run<'a> {
    pub session: Session<'a>,
    pub pair: Pair,
    pub generator: Generator,
    pub started: Instant,
    pub tried: u64,
    pub compared: u64,
    /// Generated cases that caught or exercised a fault.
    pub separating: BTreeSet<Case>,
}

/// Ends a run early: with a difference, or with an error.
pub(super) enum Stop {
    Differs(Box<Difference>),
    Failed(miette::Report),
}

impl From<miette::Report> for Stop {
    fn from(error: miette::Report) -> Self {
        Self::Failed(error)
    }
}

pub(super) struct Audited {
    pub surveys: [Survey; 2],
    /// For each of the original's faults. `None` if time ran out before it was tried.
    pub fates: Vec<Option<Fate>>,
    /// Cases that take every way that was taken, the shortest first.
    pub samples: Vec<Case>,
}

impl Run<'_> {
    fn chunks(&self, cases: &[&Case]) -> Vec<Batch> {
        let mut batches: Vec<Batch> = Vec::new();
        for case in cases {
            if batches
                .last()
                .is_none_or(|last| last.len() == CHUNK_CASES || last.bytes.len() + case::size(case) > CHUNK_BYTES)
            {
                batches.push(Batch::default());
            }
            batches.last_mut().into_iter().for_each(|batch| batch.push(&self.pair.signature, case, 0));
        }
        batches
    }

    /// Compares every one of the cases, and gives how many could be compared.
    pub(super) fn compare(&mut self, cases: &[&Case], traced: bool) -> Result<u64, Stop> {
        let (mut batches, mut compared) = (self.chunks(cases), 0);
        batches.reverse();
        while let Some(batch) = batches.pop().filter(|_| !self.pair.is_hopeless()) {
            self.session.check()?;
            let planned = Planned::given(batch);
            let exchange = self.pair.exchange(traced, &planned.batch)?;
            compared += exchange.compared as u64;
            if traced {
                self.generator.absorb(&planned, &exchange);
            }
            if let Some(difference) = exchange.difference {
                return Err(Stop::Differs(difference.into()));
            }
            // A runner gives up on a batch after a hang.
            let skipped: Vec<_> =
                exchange.skipped.iter().map(|index| planned.batch.case(&self.pair.signature, *index)).collect();
            if skipped.len() < planned.batch.len() {
                batches.extend(self.chunks(&skipped.iter().collect::<Vec<_>>()));
            }
        }
        Ok(compared)
    }

    /// The next batch is made while the runners work on this one.
    pub(super) fn search(&mut self, budget: Budget) -> Result<(), Stop> {
        let (mut planned, mut shown) = (self.generator.next(), Instant::now());
        while let left @ 1.. = budget.left(self.started, self.tried) {
            self.session.check()?;
            planned.batch.truncate(left);
            let sent = self.pair.send(planned.traced, &planned.batch);
            let next = self.generator.next();
            let exchange = self.pair.receive(sent, &planned.batch)?;
            self.tried += exchange.tried as u64;
            self.compared += exchange.compared as u64;
            self.generator.absorb(&planned, &exchange);
            if let Some(difference) = exchange.difference {
                return Err(Stop::Differs(difference.into()));
            }
            if self.pair.is_hopeless() {
                break;
            }
            if shown.elapsed() > PROGRESS_EVERY {
                let (seconds, ways) = (self.started.elapsed().as_secs_f64(), self.generator.corpus.ways());
                let (rate, ways) =
                    (self.compared as f64 / seconds, ways.keys().filter(|(side, ..)| *side == ORIGINAL).count());
                (self.session.progress)(&format!(
                    "{seconds:.1} s: {} cases, {rate:.0} a second, {ways} ways taken, no difference",
                    self.compared
                ));
                shown = Instant::now();
            }
            planned = next;
        }
        Ok(())
    }

    /// Compares the corpus once more, as built and as traced, and asks each side what it has seen.
    fn survey(&mut self, trust_domains: bool) -> Result<[Survey; 2], Stop> {
        let corpus: Vec<Case> = self.generator.corpus.cases().into_iter().cloned().collect();
        let corpus: Vec<&Case> = corpus.iter().collect();
        self.compare(&corpus, false)?;
        self.compare(&corpus, true)?;
        let [original, rebuild] = &mut self.pair.sides;
        Ok([original.survey(trust_domains)?, rebuild.survey(trust_domains)?])
    }

    /// Plants each fault against the given cases, then the corpus, and if `hunt`, new cases too.
    pub(super) fn audit(&mut self, given: &[&Case], hunt: bool, trust_domains: bool) -> Result<Audited, Stop> {
        let deadline = Instant::now() + PLANTING_TIME;
        let mut surveys = self.survey(trust_domains)?;
        let mut faults: Vec<(Fault, Option<Fate>)> =
            surveys[ORIGINAL].faults.iter().map(|fault| (fault.clone(), None)).collect();
        let (mut rounds, mut fuel) = (0, 0);
        loop {
            self.plant(&mut faults, given, false, deadline)?;
            let corpus: Vec<Case> = self.generator.corpus.cases().into_iter().filter(|_| hunt).cloned().collect();
            self.plant(&mut faults, &corpus.iter().collect::<Vec<_>>(), true, deadline)?;
            if rounds > 0 || !hunt {
                break;
            }
            while let alive @ 1.. =
                faults.iter().filter(|(_, fate)| !matches!(fate, Some(Fate::Caught(_)))).count() as u64
            {
                if rounds == HUNT_ROUNDS || fuel > HUNT_FUEL || self.pair.is_hopeless() {
                    break;
                }
                let planned = self.generator.plan(true);
                let exchange = self.pair.exchange(true, &planned.batch)?;
                self.generator.absorb(&planned, &exchange);
                if let Some(difference) = exchange.difference {
                    return Err(Stop::Differs(difference.into()));
                }
                // Only a case that both sides have run may take the credit for a fault.
                let compared = (0..exchange.tried)
                    .filter(|index| !exchange.slow.contains(index) && !exchange.skipped.contains(index));
                let cases: Vec<Case> = compared.map(|index| planned.batch.case(&self.pair.signature, index)).collect();
                self.plant(&mut faults, &cases.iter().collect::<Vec<_>>(), true, deadline)?;
                fuel += alive
                    * (exchange.feedback[ORIGINAL].fuel
                        + cases.len() as u64 * 8
                        + planned.batch.bytes.len() as u64 / 16);
                rounds += 1;
            }
            // The hunt may have reached new code, with faults of its own.
            let separating: Vec<Case> = self.separating.iter().cloned().collect();
            self.compare(&separating.iter().collect::<Vec<_>>(), false)?;
            surveys = self.survey(trust_domains)?;
            let known = |fault: &Fault| faults.iter().find(|(known, _)| known == fault).and_then(|(_, fate)| *fate);
            faults = surveys[ORIGINAL].faults.iter().map(|fault| (fault.clone(), known(fault))).collect();
            if rounds == 0 || faults.iter().all(|(_, fate)| fate.is_some()) {
                break;
            }
        }
        let samples = self.samples(given, hunt)?;
        self.pair.look_for_undeclared_arguments(samples.iter())?;
        (self.session.progress)("trying rough inputs");
        self.pair.compare_first_values(&self.generator.shape)?;
        if self.pair.takes_manners() {
            self.pair.compare_strictly(&samples, uses_errno(&surveys[ORIGINAL].imports))?;
            self.pair.compare_overlapping(&self.generator.shape, &samples)?;
        }
        if hunt && !self.pair.is_hopeless() {
            self.pair.compare_long(&samples)?;
        }
        Ok(Audited { surveys, fates: faults.into_iter().map(|(_, fate)| fate).collect(), samples })
    }

    /// A few cases on which both sides return alike, the shortest first.
    fn samples(&mut self, given: &[&Case], generate: bool) -> Result<Vec<Case>, Stop> {
        // Code with no condition and no constant leaves no case in the corpus.
        let spare = if generate { self.generator.plan(false).batch } else { Batch::default() };
        let spare = (0..spare.len()).rev().take(SPARE_CASES).map(|index| spare.case(&self.pair.signature, index));
        let ways = self.generator.corpus.ways().into_values();
        let known = ways.chain(&self.separating).chain(self.generator.corpus.cases());
        let generated = spare.chain(known.cloned());
        let least = self.generator.corpus.cases().first().map_or(0, |case| case::size(case));
        let generated = generated.filter(|case| case::size(case) <= least + ROUGH_BYTES);
        let mut samples = BTreeSet::new();
        for case in given.iter().take(ROUGH_CASES).map(|case| Case::clone(case)).chain(generated) {
            if samples.len() < ROUGH_CASES + given.len().min(ROUGH_CASES) {
                samples.insert((case::size(&case), case));
            }
        }
        let samples: Vec<&Case> = samples.iter().map(|(_, case)| case).collect();
        let mut returned = Vec::new();
        for batch in self.chunks(&samples) {
            let exchange = self.pair.exchange(true, &batch)?;
            if let Some(difference) = exchange.difference {
                return Err(Stop::Differs(difference.into()));
            }
            returned.extend(exchange.returned.iter().map(|index| batch.case(&self.pair.signature, *index)));
        }
        Ok(returned)
    }

    fn plant(
        &mut self,
        faults: &mut [(Fault, Option<Fate>)],
        cases: &[&Case],
        generated: bool,
        deadline: Instant,
    ) -> Result<()> {
        let (session, total) = (self.session, faults.len());
        for batch in self.chunks(cases) {
            let mut alive: Vec<_> =
                faults.iter_mut().filter(|(_, fate)| !matches!(fate, Some(Fate::Caught(_)))).collect();
            let planted: Vec<Fault> = alive.iter().map(|(fault, _)| fault.clone()).collect();
            (session.progress)(&format!("planting faults: {} of {total} caught", total - planted.len()));
            let go_on = || Instant::now() < deadline && session.check().is_ok();
            if !go_on() {
                break;
            }
            let fates = self.pair.sides[ORIGINAL].plant(&planted, &batch, self.pair.fuel[ORIGINAL], &go_on)?;
            for ((_, known), fate) in alive.iter_mut().zip(fates) {
                let by = match (fate, *known) {
                    (Fate::Caught(by), _) => by,
                    (Fate::Harmless(by), None | Some(Fate::Unexercised)) => Some(by),
                    (_, None) => None,
                    (_, Some(_)) => continue,
                };
                *known = Some(fate);
                self.separating.extend(
                    by.filter(|by| generated && *by < batch.len()).map(|by| batch.case(&self.pair.signature, by)),
                );
            }
        }
        session.check()
    }
}
