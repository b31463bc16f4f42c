//! Two methods, as the search sees them.

use std::time::{Duration, Instant};

use miette::Result;

use super::findings;
use super::generate::{simpler, weight};
use super::outcome::{Likeness, Standard};
use super::run::{BATCH, Difference, HEAVY_FUEL, Kept, Rebuilt, Run, Stop};
use super::shape::Case;
use crate::probes::wire::{Fault, Kind};
use crate::rebuild::Built;
use crate::search::{Count, Extent, Planting, REPLAY_PLANTING_TIME, Shrunk, Sides};
use crate::verdict::{Audit, Fate, Found};
use crate::{Budget, Counterexample};

/// A batch has this many cases more than all before it, so that what the first cases show is soon put to use.
const FIRST_BATCH: usize = 25;
const STEERED_PER_BATCH: usize = 3;
/// A search has at least this many cases, however slowly the runtimes warm up.
const WARM_UP: u64 = 3000;
const MOST_WARM_UP: Duration = Duration::from_secs(20);
const LEAST_PLANTING_TIME: Duration = Duration::from_secs(60);
const HUNTS: usize = 3;
/// A fault is tried on so many cases first, since most are caught at once.
const FIRST_TRIAL: usize = 24;

impl Run<'_> {
    /// Compares cases that count.
    fn try_counted(&mut self, cases: &[Case], fuel: i64) -> Result<usize, Stop> {
        self.count.tried += cases.len() as u64;
        let compared = self.compare(cases, fuel)?.iter().flatten().count();
        self.count.compared += compared as u64;
        Ok(compared)
    }

    /// Raises a fault's fate by what it does on these cases. Gives the one that catches it.
    fn try_fault<'k>(&mut self, fault: Fault, fate: &mut Fate, kept: &'k [Kept]) -> Result<Option<&'k Kept>> {
        let site = &self.ours.sites[fault.0];
        // A needle is read by every case, and matters to few. It has not acted until a result shows it.
        let must_show = site.kind == Kind::Constant && site.constant.as_str().is_some_and(|text| !text.is_empty());
        fate.raise(if must_show { Fate::Undecided("no result showed this constant") } else { Fate::UNEXERCISED });
        let (first, rest) = kept.split_at(kept.len().min(FIRST_TRIAL));
        for kept in
            [first, rest].into_iter().flat_map(|part| part.chunk_by(|one, next| one.fuel.max(next.fuel) < HEAVY_FUEL))
        {
            if kept[0].fuel >= HEAVY_FUEL && *fate == Fate::Harmless {
                continue;
            }
            let cases: Vec<Case> = kept.iter().map(|kept| kept.case.clone()).collect();
            let fuel = kept.iter().map(|kept| kept.fuel).max().unwrap_or_default();
            let Some(all) = self.ours.plant(self.shape, &cases, 2 * fuel, fault)? else {
                fate.raise(Fate::Caught);
                return Ok(None);
            };
            for (kept, ran) in kept.iter().zip(all).filter(|(_, ran)| ran.events.iter().any(|event| event.acted)) {
                if kept.outcome.likeness(&ran.outcome, self.shape, &kept.case, Standard::EXACT) != Likeness::Same {
                    fate.raise(Fate::Caught);
                    return Ok(Some(kept));
                }
                if !must_show {
                    fate.raise(Fate::Harmless);
                }
            }
        }
        Ok(None)
    }
}

impl Sides for Run<'_> {
    type Case = Case;
    type Difference = Difference;
    type Fault = Fault;

    fn try_remembered(&mut self, cases: &[Case]) -> Result<(), Stop> {
        let ours = self.ours.run(self.shape, cases, HEAVY_FUEL)?;
        for (case, ours) in cases.iter().zip(ours).filter(|(_, ours)| ours.outcome.is_whole()) {
            let theirs = self.theirs.run(self.shape, std::slice::from_ref(case), HEAVY_FUEL)?.pop().unwrap_or_default();
            let found = Difference { case: case.clone(), outcomes: [ours.outcome, theirs.outcome] };
            if !found.outcomes[1].unfinished && self.is_apart(&found) {
                crate::search::stop_at(self.repeated(found)?)?;
            }
        }
        Ok(())
    }

    fn try_given(&mut self, cases: Vec<Case>) -> Result<(), Stop> {
        self.try_counted(&cases, self.fuel)?;
        let heavy: Vec<Case> = self.heavy.drain(..).map(|(case, _)| case).collect();
        self.troubles.unfinished = 0;
        for case in heavy {
            self.count.compared += self.compare(&[case], HEAVY_FUEL)?.iter().flatten().count() as u64;
        }
        self.from_given = self.corpus.len();
        Ok(())
    }

    fn try_batch(&mut self, most: usize) -> Result<(), Stop> {
        let began = Instant::now();
        for _ in 0..STEERED_PER_BATCH {
            if self.queue.len() < BATCH
                && let Some(seed) = self.unsteered.pop_front()
            {
                let cases = self.steered(&seed)?;
                self.queue.extend(cases);
            }
        }
        let size = BATCH.min(self.count.tried as usize + FIRST_BATCH);
        let mut batch: Vec<Case> = (0..size).map(|_| self.generate()).collect();
        batch.retain(|case| self.shape.holds(case));
        batch.truncate(most);
        let unfinished = self.troubles.unfinished;
        self.try_counted(&batch, self.fuel)?;
        // A method that always takes many steps needs more for its usual cases.
        if (self.troubles.unfinished - unfinished) * 10 > batch.len() as u64 * 9 && self.fuel * 8 < HEAVY_FUEL {
            self.fuel *= 8;
        }
        if self.count.tried <= WARM_UP && self.count.paused < MOST_WARM_UP {
            self.count.paused += began.elapsed();
        }
        Ok(())
    }

    fn is_settled(&self) -> bool {
        let is_hopeless = self.count.tried > 300 && self.count.compared == 0;
        is_hopeless || self.troubles.unstable[0].is_some() || self.shape.params.is_empty() && self.count.tried > 0
    }

    fn try_rough(&mut self) -> Result<(), Stop> {
        self.try_rough_inputs()
    }

    fn count(&self) -> Count {
        self.count
    }

    fn ways_taken(&self) -> usize {
        findings::ways(self, 0).coverage.taken
    }

    fn simpler(&mut self, found: &Difference) -> Result<Vec<Case>> {
        Ok(if found.outcomes[1].unfinished { Vec::new() } else { simpler(self.shape, &found.case) })
    }

    /// Each side must end as it did, by returning or by throwing.
    fn try_simpler(&mut self, cases: &[Case], found: &Difference) -> Result<Shrunk<Difference>> {
        let is_large = weight(self.shape, &found.case).0 > 500;
        let (count, fuel) = if is_large { (4, HEAVY_FUEL) } else { (BATCH, self.fuel) };
        let cases = &cases[..cases.len().min(count)];
        let ours = self.ours.run(self.shape, cases, fuel)?;
        let (live, ours): (Vec<Case>, Vec<_>) =
            cases.iter().cloned().zip(ours).filter(|(_, ours)| ours.outcome.is_whole()).unzip();
        let theirs = self.theirs.run(self.shape, &live, 4 * fuel)?;
        for ((case, ours), theirs) in live.into_iter().zip(ours).zip(theirs) {
            let smaller = Difference { case, outcomes: [ours.outcome, theirs.outcome] };
            let ends_alike = |side: usize| smaller.outcomes[side].threw == found.outcomes[side].threw;
            if !smaller.outcomes[1].unfinished && ends_alike(0) && ends_alike(1) && self.is_apart(&smaller) {
                return Ok(Shrunk::To(smaller));
            }
        }
        Ok(Shrunk::Not(cases.len()))
    }

    fn confirm(&mut self, smallest: Difference) -> Result<Option<Difference>> {
        self.repeated(smallest)
    }

    fn counterexample(&mut self, Difference { case, outcomes }: Difference) -> Result<Found> {
        let [original, rebuild] = outcomes.map(|outcome| outcome.show(self.shape, &case, self.standard));
        let counterexample = Counterexample {
            input: self.shape.write(&case),
            when: None,
            original: crate::script::abridged(&original, &rebuild),
            rebuild: crate::script::abridged(&rebuild, &original),
        };
        Ok(counterexample.into())
    }

    fn planting(&self, budget: Budget) -> Planting {
        let time = if let Budget::Time(time) = budget { time.max(LEAST_PLANTING_TIME) } else { REPLAY_PLANTING_TIME };
        Planting { time, most: usize::MAX, at_once: 64, hunts: true }
    }

    fn faults(&mut self) -> Result<Vec<Fault>, Stop> {
        let mut faults = Vec::new();
        for (index, (site, seen)) in self.ours.sites.iter().zip(&self.seen[0]).enumerate() {
            faults.extend(seen.faults(index, site, findings::excuse(self, seen).is_some()));
        }
        Ok(faults)
    }

    fn plant(&mut self, faults: &mut [(Fault, Fate)], _: Instant) -> Result<(), Stop> {
        let mut kept = [&self.corpus[..], &self.first].concat();
        kept.sort_by_cached_key(|kept| (kept.fuel, !super::run::is_small(&kept.case)));
        for (fault, fate) in faults {
            self.session.check()?;
            self.try_fault(*fault, fate, &kept)?;
        }
        Ok(())
    }

    fn hunt(&mut self, faults: &mut [(Fault, Fate)], _: Instant) -> Result<(), Stop> {
        for round in 0..HUNTS {
            // A fault that has acted without effect is hunted once.
            let is_open = |fate: Fate| fate < Fate::Harmless || fate == Fate::Harmless && round == 0;
            if !faults.iter().any(|(_, fate)| is_open(*fate)) {
                break;
            }
            self.steer_all()?;
            let mut cases: Vec<Case> = (0..BATCH).map(|_| self.generate()).collect();
            cases.retain(|case| self.shape.holds(case));
            let fuel = self.fuel;
            let compared = self.compare(&cases, fuel)?;
            let kept = |(case, compared): (Case, Option<super::run::Compared>)| {
                Some(Kept { case, outcome: compared?.outcome, fuel })
            };
            let mut kept: Vec<Kept> = cases.into_iter().zip(compared).filter_map(kept).collect();
            kept.extend(self.corpus.iter().filter(|kept| kept.fuel <= fuel).cloned());
            for (fault, fate) in faults.iter_mut().filter(|(_, fate)| is_open(*fate)) {
                let caught = self.try_fault(*fault, fate, &kept)?.cloned();
                self.corpus.extend(caught);
            }
        }
        Ok(())
    }

    fn audit(&mut self, faults: Vec<(Fault, Fate)>) -> Result<Audit, Stop> {
        Ok(findings::audit(self, &faults)?)
    }

    fn extent(&mut self) -> Result<Extent> {
        let ways = findings::ways(self, 0);
        Ok(Extent { coverage: ways.coverage, excused: ways.excused, limitations: findings::limitations(self) })
    }

    fn built(&mut self) -> Option<&mut Built> {
        if let Rebuilt::Foreign(foreign) = &mut self.theirs { Some(&mut foreign.built) } else { None }
    }
}
