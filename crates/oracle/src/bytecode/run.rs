//! Runs cases on two methods, judges where they disagree, and learns from the rest.

use std::collections::{HashMap, VecDeque};

use miette::Result;

use super::Runtime;
use super::foreign::Foreign;
use super::generate::Generator;
use super::outcome::{Likeness, Outcome, Standard};
use super::seen::{News, Seen};
use super::shape::{Case, Shape, Value};
use super::side::{Ran, Side};
use crate::function::wire::Constants;
use crate::probes::wire::{Event, Kind, Site};
use crate::search::{Count, stop_at};
use crate::{Rebuild, Search, Session};

pub(super) const BATCH: usize = 300;
/// In probes passed. A case that needs more than the first is heavy, and few of those are run to their ends.
const USUAL_FUEL: i64 = 40_000;
pub(super) const HEAVY_FUEL: i64 = 8_000_000;
pub(super) const MOST_FUEL: i64 = 80_000_000;
/// A rebuild may take this many times the original's steps before it is run alone.
const SLACK: i64 = 20;
const MOST_HEAVY: usize = 400;
const MOST_UNSTEERED: usize = 2000;
/// The first cases are kept for planting, whatever they reach.
const FIRST: usize = 60;
/// A case larger than this is compared, and is too slow to build on.
pub(super) const LARGEST_PARENT: usize = 3000;

pub(super) type Stop = crate::search::Stop<Difference>;

#[derive(Clone)]
pub(super) struct Difference {
    pub case: Case,
    pub outcomes: [Outcome; 2],
}

pub(super) enum Rebuilt {
    Probed(Box<Side>),
    /// In a language that is not run as bytecode.
    Foreign(Box<Foreign>),
}

impl Rebuilt {
    pub(super) fn run(&mut self, shape: &Shape, cases: &[Case], fuel: i64) -> Result<Vec<Ran>> {
        match self {
            _ if cases.is_empty() => Ok(Vec::new()),
            Self::Probed(side) => side.run(shape, cases, fuel),
            Self::Foreign(foreign) => foreign.run(shape, cases, fuel >= HEAVY_FUEL),
        }
    }
}

/// A case on which the two agreed.
pub(super) struct Compared {
    pub outcome: Outcome,
    pub traces: [Vec<Event>; 2],
}

#[derive(Clone)]
pub(super) struct Kept {
    pub case: Case,
    /// The original's.
    pub outcome: Outcome,
    pub fuel: i64,
}

/// A case for each thing that went amiss.
#[derive(Default)]
pub(super) struct Troubles {
    /// With what the original lacked.
    pub lacking: Option<(Case, String)>,
    pub overran: Option<Case>,
    pub unmatched: Option<Case>,
    pub unstable: [Option<Case>; 2],
    /// One that only this side finished.
    pub finished_alone: [Option<Case>; 2],
    /// How many the original did not finish, and how many the rebuild could not be given.
    pub unfinished: u64,
    pub withheld: u64,
}

pub(super) struct Run<'a> {
    pub session: Session<'a>,
    pub search: &'a Search,
    pub shape: &'a Shape,
    pub rebuild: &'a Rebuild,
    pub standard: Standard,
    pub ours: Side,
    pub theirs: Rebuilt,
    pub generator: Generator,
    pub count: Count,
    pub fuel: i64,
    /// For each side, by site.
    pub seen: [Vec<Seen>; 2],
    /// Cases that were the first to reach something, and how many of those were given.
    pub corpus: Vec<Kept>,
    pub from_given: usize,
    pub first: Vec<Kept>,
    /// Cases that came nearest to a condition's other way.
    pub near: Vec<Case>,
    pub unsteered: VecDeque<Case>,
    pub aimed_at: HashMap<(usize, usize), u32>,
    pub queue: VecDeque<Case>,
    /// Cases on which the original ran out of fuel, each with whether it took a new way first.
    pub heavy: Vec<(Case, bool)>,
    /// How many cases the original has ended in any way, and how many by returning.
    pub ended: u64,
    pub returned: u64,
    pub troubles: Troubles,
}

fn constants(sites: &[&Site]) -> Constants {
    let mut constants = Constants::default();
    for Site { constant, .. } in sites {
        constants.ints.extend(constant.as_i64().map(i64::cast_unsigned));
        constants.floats.extend(constant["$double"].as_i64().map(|bits| f64::from_bits(bits.cast_unsigned())));
        constants.texts.extend(constant.as_str().map(|text| text.as_bytes().to_vec()));
    }
    constants
}

impl<'a> Run<'a> {
    pub(super) fn new(
        session: Session<'a>,
        search: &'a Search,
        shape: &'a Shape,
        (ours, theirs): (Side, Rebuilt),
        standard: Standard,
        rebuild: &'a Rebuild,
    ) -> Self {
        let mut generator = Generator::new(search.seed);
        generator.learn(&rebuild.literals());
        if let Rebuilt::Foreign(foreign) = &theirs {
            generator.learn(foreign.constants());
        }
        Self {
            session,
            search,
            shape,
            rebuild,
            standard,
            ours,
            theirs,
            generator,
            count: Count::default(),
            fuel: USUAL_FUEL,
            seen: Default::default(),
            corpus: Vec::new(),
            from_given: 0,
            first: Vec::new(),
            near: Vec::new(),
            unsteered: VecDeque::new(),
            aimed_at: HashMap::new(),
            queue: VecDeque::new(),
            heavy: Vec::new(),
            ended: 0,
            returned: 0,
            troubles: Troubles::default(),
        }
    }

    pub(super) fn sites(&self, side: usize) -> &[Site] {
        match &self.theirs {
            _ if side == 0 => &self.ours.sites,
            Rebuilt::Probed(theirs) => &theirs.sites,
            Rebuilt::Foreign(_) => &[],
        }
    }

    /// Whether the rebuild's language has such arguments, and could be expected to end as the original did.
    fn can_be_given(&self, case: &Case, original: &Outcome) -> bool {
        fn has_null(value: &Value) -> bool {
            *value == Value::Null || value.items().iter().any(has_null)
        }
        let has_no_objects = match &self.theirs {
            Rebuilt::Probed(side) if side.runtime != Runtime::Wasm => return true,
            Rebuilt::Probed(_) => true,
            Rebuilt::Foreign(foreign) => !foreign.is_script(),
        };
        let is_shared = case.iter().any(|value| matches!(value, Value::Same(_)));
        !is_shared && !(case.iter().any(has_null) && (has_no_objects || original.threw.is_some()))
    }

    /// Notes why the original's outcome is no standard for the rebuild.
    fn set_aside(&mut self, case: &Case, ran: &Ran) {
        if let Some(what) = &ran.outcome.lacks {
            self.troubles.lacking.get_or_insert_with(|| (case.clone(), what.clone()));
        } else if ran.outcome.overran {
            self.troubles.overran.get_or_insert_with(|| case.clone());
        } else if ran.outcome.unfinished {
            self.troubles.unfinished += 1;
            let is_new =
                |event: &Event| self.seen[0].get(event.site).is_none_or(|seen| !seen.ways[usize::from(event.held)]);
            let is_promising = ran.events.iter().any(is_new);
            if self.heavy.len() == MOST_HEAVY {
                let dull = self.heavy.iter().position(|(_, is_promising)| !is_promising);
                self.heavy.remove(dull.unwrap_or(0));
            }
            self.heavy.push((case.clone(), is_promising));
        } else {
            self.troubles.withheld += 1;
        }
    }

    /// Compares some cases, and learns from each that both sides finish alike.
    pub(super) fn compare(&mut self, cases: &[Case], fuel: i64) -> Result<Vec<Option<Compared>>, Stop> {
        let mut all = Vec::new();
        for cases in cases.chunks(BATCH) {
            self.session.check()?;
            let ours = self.ours.run(self.shape, cases, fuel)?;
            let is_live: Vec<bool> = cases
                .iter()
                .zip(&ours)
                .map(|(case, ran)| ran.outcome.is_whole() && self.can_be_given(case, &ran.outcome))
                .collect();
            let live: Vec<Case> =
                cases.iter().zip(&is_live).filter(|(_, is_live)| **is_live).map(|(case, _)| case.clone()).collect();
            let mut theirs = self.theirs.run(self.shape, &live, (fuel * SLACK).min(MOST_FUEL))?.into_iter();
            for ((case, ours), is_live) in cases.iter().zip(ours).zip(is_live) {
                if !is_live {
                    self.set_aside(case, &ours);
                    all.push(None);
                    continue;
                }
                let theirs = theirs.next().unwrap_or_default();
                all.push(self.judge(case, [ours, theirs], fuel)?);
            }
        }
        Ok(all)
    }

    fn judge(&mut self, case: &Case, [ours, mut theirs]: [Ran; 2], fuel: i64) -> Result<Option<Compared>, Stop> {
        if theirs.outcome.unfinished {
            let is_heavy = fuel > self.fuel;
            if is_heavy && self.troubles.finished_alone[0].is_some() {
                return Ok(None);
            }
            theirs = self.theirs.run(self.shape, std::slice::from_ref(case), MOST_FUEL)?.pop().unwrap_or_default();
            // Nothing tells a slower way to the same result from a loop that never ends, unless the original was quick.
            if theirs.outcome.unfinished && is_heavy {
                self.troubles.finished_alone[0] = Some(case.clone());
                return Ok(None);
            }
        }
        match ours.outcome.likeness(&theirs.outcome, self.shape, case, self.standard) {
            Likeness::Same => {}
            Likeness::Unmatched => drop(self.troubles.unmatched.get_or_insert_with(|| case.clone())),
            Likeness::Different => {
                let found = Difference { case: case.clone(), outcomes: [ours.outcome, theirs.outcome] };
                stop_at(self.repeated(found)?)?;
                return Ok(None);
            }
        }
        let compared = Compared { outcome: ours.outcome, traces: [ours.events, theirs.events] };
        self.learn(case, &compared, fuel);
        Ok(Some(compared))
    }

    /// The difference, if the original ends as it did once more and the two still differ.
    pub(super) fn repeated(&mut self, mut found: Difference) -> Result<Option<Difference>> {
        let case = std::slice::from_ref(&found.case);
        if self.ours.run(self.shape, case, MOST_FUEL)?.iter().any(|again| again.outcome != found.outcomes[0]) {
            self.troubles.unstable[0].get_or_insert(found.case);
            return Ok(None);
        }
        if !found.outcomes[1].unfinished {
            found.outcomes[1] = self.theirs.run(self.shape, case, MOST_FUEL)?.pop().unwrap_or_default().outcome;
        }
        if self.is_apart(&found) {
            return Ok(Some(found));
        }
        self.troubles.unstable[1].get_or_insert(found.case);
        Ok(None)
    }

    pub(super) fn is_apart(&self, Difference { case, outcomes: [ours, theirs] }: &Difference) -> bool {
        ours.is_whole()
            && self.can_be_given(case, ours)
            && ours.likeness(theirs, self.shape, case, self.standard) == Likeness::Different
    }

    fn learn(&mut self, case: &Case, compared: &Compared, fuel: i64) {
        let mut news = News::None;
        for (side, events) in compared.traces.iter().enumerate() {
            let mut seen = std::mem::take(&mut self.seen[side]);
            let sites = self.sites(side);
            seen.resize(sites.len(), Seen::default());
            let mut reached = Vec::new();
            for event in events {
                let site = &sites[event.site];
                if site.kind == Kind::Entry && !seen[event.site].is_reached() {
                    // The constants of a method that has begun to run.
                    reached.extend(sites[event.site + 1..].iter().take_while(|site| site.kind != Kind::Entry));
                }
                news = news.max(seen[event.site].note(site, event, self.shape, case));
            }
            if !reached.is_empty() {
                let constants = constants(&reached);
                self.generator.learn(&constants);
            }
            self.seen[side] = seen;
        }
        self.ended += 1;
        self.returned += u64::from(compared.outcome.threw.is_none());
        let kept = || Kept { case: case.clone(), outcome: compared.outcome.clone(), fuel };
        match news {
            News::Reached => self.corpus.push(kept()),
            News::Nearer => self.near.push(case.clone()),
            News::None if self.first.len() < FIRST && fuel <= self.fuel => self.first.push(kept()),
            News::None => {}
        }
        if news != News::None && self.unsteered.len() < MOST_UNSTEERED && fuel <= self.fuel && is_small(case) {
            self.unsteered.push_back(case.clone());
        }
    }

    pub(super) fn generate(&mut self) -> Case {
        let rng = &mut self.generator.values.rng;
        let parent = match rng.u32(..8) {
            0..=3 if let Some(case) = self.queue.pop_front() => return case,
            0 | 1 | 4 => rng.choice(&self.corpus).map(|kept| &kept.case),
            5 => rng.choice(&self.near),
            _ => None,
        };
        match parent {
            Some(parent) if is_small(parent) => self.generator.varied(self.shape, parent),
            _ => self.generator.fresh(self.shape),
        }
    }
}

pub(super) fn is_small(case: &Case) -> bool {
    case.iter().map(Value::size).sum::<usize>() <= LARGEST_PARENT
}
