//! Two whole programs, as the search sees them.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::{Duration, Instant};

use miette::Result;

use super::findings;
use super::invocation::{End, Invocation, Ran};
use super::long::Long;
use super::measured::Measured;
use super::pair::Pair;
use super::samples::{self, Samples};
use super::side::{PATIENT_MS, USUAL_MS};
use super::tally::{Tally, hash};
use super::template::Template;
use super::wire::{Answer, Event, Measure, Reached, Request};
use super::world::{CLOCK_TICK, World};
use crate::function::case::{self, Case};
use crate::function::shrink::candidates;
use crate::function::values::Values;
use crate::function::wire::Constants;
use crate::rebuild::Built;
use crate::search::{Count, Extent, Planting, REPLAY_PLANTING_TIME, Shrunk, Sides, stop_at};
use crate::verdict::{self, Audit, Fate, Found};
use crate::{Budget, Counterexample, Program, Search, Session};

const BATCH: usize = 12;
/// Tracing costs several runs, so after the first cases only one in this many is traced.
const TRACE_ONE_IN: u64 = 8;
const TRACED_AT_FIRST: u64 = 24;
const MOST_UNSTABLE: u32 = 8;
/// The candidates for a larger case would not fit in memory.
const SHRINK_BYTES: usize = 1 << 20;
/// Planting gets half as long again as the search did, and at least this.
const LEAST_PLANTING_TIME: Duration = Duration::from_secs(15);
/// A fault is tried on the cases that showed something at its condition, and then on this many others.
const OTHER_CASES: usize = 6;
const FAULT_MS: u64 = 200;

/// How often a case is run with other random bytes, to learn whether they are what separates the sides.
const REDRAWS: u32 = 8;

#[derive(Clone)]
pub(super) struct Filled {
    /// The index of the template whose holes `case` fills.
    pub template: usize,
    pub case: Case,
    pub world: World,
}

impl Filled {
    /// With a new template, whose holes are the case's inputs.
    pub(super) fn around(invocation: &Invocation, templates: &mut Vec<Template>) -> Self {
        let (template, case) = Template::around(invocation);
        templates.push(template);
        Self { template: templates.len() - 1, case, world: invocation.world }
    }
}

#[derive(Clone)]
pub(super) struct Difference {
    pub case: Filled,
    pub ran: [Ran; 2],
}

pub(super) type Stop = crate::search::Stop<Difference>;

pub(super) struct Run<'a> {
    pub session: Session<'a>,
    pub search: &'a Search,
    pub program: &'a Program,
    /// The user's command lines. They gave the first of the templates.
    pub typed: Vec<&'a str>,
    pub pair: Pair,
    built: Built,
    pub samples: Samples<'a>,
    /// For each of the templates that the user's command lines gave.
    pub tallies: Vec<Tally>,
    pub templates: Vec<Template>,
    pub values: Values,
    /// Draws each case's world.
    pub worlds: fastrand::Rng,
    /// Whether every case's clock runs, because a side waited in vain for one that stood still.
    pub ticks: bool,
    pub count: Count,
    /// Cases that were the first to do something, each with what the original made of it.
    pub corpus: Vec<(Filled, Ran)>,
    /// How many of those were given, or are samples.
    from_given: usize,
    /// Those that still give their result. Only they can catch a fault.
    stable: BTreeSet<usize>,
    /// Which case of the corpus first showed each event in the original.
    pub witnesses: BTreeMap<(u64, Event), usize>,
    /// How many cases ended in each way.
    pub endings: BTreeMap<Option<i32>, u64>,
    pub unfinished: Option<Invocation>,
    /// A case on which the original disagreed with itself, and how often that has happened.
    pub unstable: Option<(Difference, u32)>,
    pub rebuild_unstable: Option<Invocation>,
    /// The cases on which the sides differed because they draw random bytes in different ways.
    pub drawn_unlike: u32,
    pub long: Long,
    /// The hashes of the runs that shrinking has tried in vain.
    in_vain: HashSet<u64>,
    /// What each side had reached at the end.
    ours: Reached,
    theirs: Option<Reached>,
    limitations: Vec<String>,
}

impl<'a> Run<'a> {
    pub(super) fn new(
        session: Session<'a>,
        search: &'a Search,
        program: &'a Program,
        typed: Vec<&'a str>,
        templates: Vec<Template>,
        pair: Pair,
        built: Built,
    ) -> Self {
        Self {
            session,
            search,
            program,
            tallies: vec![Tally::default(); typed.len()],
            typed,
            pair,
            built,
            samples: Samples::new(&program.samples),
            templates,
            values: Values::new(search.seed),
            worlds: fastrand::Rng::with_seed(search.seed).fork(),
            ticks: false,
            count: Count::default(),
            corpus: Vec::new(),
            from_given: 0,
            stable: BTreeSet::new(),
            witnesses: BTreeMap::new(),
            endings: BTreeMap::new(),
            unfinished: None,
            unstable: None,
            rebuild_unstable: None,
            drawn_unlike: 0,
            long: Long::default(),
            in_vain: HashSet::new(),
            ours: Reached::default(),
            theirs: None,
            limitations: Vec::new(),
        }
    }

    /// How many of the templates the search fills. With no command line, it varies the inputs of the given cases.
    pub(super) fn lines(&self) -> usize {
        if self.typed.is_empty() { self.search.cases.len() } else { self.typed.len() }
    }

    fn measured(&self) -> Measured<'_> {
        let measures = self.pair.sides.each_ref().map(|side| &side.measure);
        Measured { ours: &self.ours, theirs: self.theirs.as_ref(), measures, libraries: &self.program.libraries }
    }

    pub(super) fn invocation(&self, filled: &Filled) -> Invocation {
        let world = World { ticks: filled.world.ticks || self.ticks, ..filled.world };
        Invocation { world, ..self.templates[filled.template].fill(&filled.case) }
    }

    fn in_new_world(&mut self, template: usize, case: Case) -> Filled {
        Filled { template, case, world: World::varied(&mut self.worlds) }
    }

    fn fresh(&mut self, line: usize, input: Option<&[u8]>) -> Filled {
        let case = self.templates[line].fresh(&mut self.values, input);
        self.in_new_world(line, case)
    }

    /// Compares some cases. Unless `counted`, they leave no other mark on the run.
    fn compare(&mut self, cases: &[Filled], counted: bool, trace_all: bool) -> Result<(), Stop> {
        self.session.check()?;
        let trace =
            |index: u64| counted && (trace_all || index < TRACED_AT_FIRST || index.is_multiple_of(TRACE_ONE_IN));
        let batch: Vec<_> =
            cases.iter().zip(self.count.tried..).map(|(case, index)| (self.invocation(case), trace(index))).collect();
        let answers = self.pair.both(&batch, USUAL_MS)?;
        let waits = |answer: &Answer| answer.ran.end == End::Hung && answer.drawn.clock_readings > 1;
        if !self.ticks && answers.iter().flatten().any(waits) {
            self.ticks = true;
            return self.compare(cases, counted, trace_all);
        }
        for ((case, [ours, theirs]), (invocation, _)) in cases.iter().zip(answers).zip(&batch) {
            self.count.tried += u64::from(counted);
            if ours.ran.end == End::Hung && theirs.ran.end == End::Hung {
                self.unfinished.get_or_insert_with(|| invocation.clone());
                continue;
            }
            if ours.ran != theirs.ran {
                let Some(difference) = self.judge(case, [ours, theirs])? else { continue };
                self.count.compared += u64::from(counted);
                return stop_at(Some(difference));
            }
            if !counted {
                continue;
            }
            self.count.compared += 1;
            if let Some(tally) = self.tallies.get_mut(case.template) {
                tally.add(invocation, &ours.ran);
            }
            *self
                .endings
                .entry(if let End::Status(status) = ours.ran.end { Some(status) } else { None })
                .or_default() += 1;
            self.learn(case, [ours, theirs]);
        }
        Ok(())
    }

    /// Takes in what tracing showed of a case on which the sides agree.
    pub(super) fn learn(&mut self, case: &Filled, [ours, theirs]: [Answer; 2]) {
        let ints = [ours.constants, theirs.constants].concat();
        self.values.add_constants(&Constants { ints, ..Constants::default() });
        if !ours.news.is_empty() || !theirs.news.is_empty() {
            self.witnesses.extend(ours.news.into_iter().map(|event| (event, self.corpus.len())));
            self.corpus.push((case.clone(), ours.ran));
        }
    }

    /// Runs both again, and the original once more a little later. Only this can call a difference.
    pub(super) fn judge(&mut self, filled: &Filled, first: [Answer; 2]) -> Result<Option<Difference>> {
        if self.is_settled() {
            return Ok(None);
        }
        let case = self.invocation(filled);
        let is_drawn_unlike = first[0].drawn.is_unlike(first[1].drawn);
        let first = first.map(|answer| answer.ran);
        let ran = self.once(&case, PATIENT_MS)?;
        let slow = first.iter().any(|ran| ran.end == End::Hung);
        let mut before = Some(first[0].clone()).filter(|first| first.end != End::Hung && *first != ran[0]);
        if before.is_none() && ran[0].end != End::Hung && !(slow && ran[0] == ran[1]) {
            std::thread::sleep(CLOCK_TICK);
            before = Some(self.pair.original(&case, PATIENT_MS, None)?).filter(|later| *later != ran[0]);
        }
        if let Some(other) = before {
            let [ours, _] = ran;
            self.unstable.get_or_insert((Difference { case: filled.clone(), ran: [ours, other] }, 0)).1 += 1;
            return Ok(None);
        }
        if ran[0] == ran[1] && !slow {
            self.rebuild_unstable.get_or_insert_with(|| case.clone());
        }
        if ran[0] != ran[1] && is_drawn_unlike && !slow && self.is_by_chance(&case, &ran[0])? {
            self.drawn_unlike += 1;
            return Ok(None);
        }
        Ok((ran[0] != ran[1]).then(|| Difference { case: filled.clone(), ran }))
    }

    /// Whether other random bytes change what the original gave, or make the rebuild give it too.
    fn is_by_chance(&mut self, case: &Invocation, gave: &Ran) -> Result<bool> {
        for number in 1..=REDRAWS {
            let [ours, theirs] =
                self.once(&Invocation { world: case.world.redrawn(number), ..case.clone() }, USUAL_MS)?;
            if ours.end != End::Hung && (ours != *gave || theirs == *gave) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn once(&mut self, case: &Invocation, patience_ms: u64) -> Result<[Ran; 2]> {
        Ok(self.pair.both(&[(case.clone(), false)], patience_ms)?.remove(0).map(|answer| answer.ran))
    }

    /// A sample, or a case that the original accepted and that did something new, with a small change.
    fn vary_sample(&mut self) -> Filled {
        let accepted: Vec<_> = self.corpus.iter().filter(|(_, ran)| ran.end == End::Status(0)).collect();
        if let Some((parent, _)) = self.values.rng.choice(accepted)
            && self.values.chance(3)
        {
            let mut child = parent.clone();
            let other = &self.samples.files[self.values.rng.usize(..self.samples.files.len())];
            let tweak = |values: &mut Values, bytes: &mut Vec<u8>| samples::tweak(values, bytes, other);
            self.templates[child.template].change_input(&mut self.values, &mut child.case, tweak);
            return child;
        }
        let line = self.values.rng.usize(..self.tallies.len());
        let sample = self.samples.varied(&mut self.values);
        self.fresh(line, Some(&sample))
    }

    fn generate(&mut self) -> Filled {
        if !self.samples.files.is_empty() && !self.values.chance(3) {
            return self.vary_sample();
        }
        let lines = self.lines();
        let rng = &mut self.values.rng;
        let choice = rng.u32(..16);
        let line = rng.usize(..lines.max(1));
        let parent = rng.choice(&self.corpus);
        let other = rng.choice(&self.corpus);
        match (choice, parent) {
            (8.., Some((parent, _))) => {
                let other = other.map(|(other, _)| other).filter(|other| other.template == parent.template);
                let mut child = parent.clone();
                self.values.mutate(
                    &self.templates[child.template].shape,
                    &mut child.case,
                    &other.unwrap_or(parent).case,
                );
                // Its world may be what took the parent somewhere new.
                if self.worlds.bool() { child } else { self.in_new_world(child.template, child.case) }
            }
            // What a program writes is often what it, or another of its modes, reads.
            (0, Some((_, ran))) => self.fresh(line, Some(&ran.stdout.clone())),
            _ => self.fresh(line, None),
        }
    }

    /// `Untried` if time ran out.
    fn fate(&mut self, which: usize, deadline: Instant) -> Result<Fate> {
        let fault = &self.ours.survey.faults[which];
        let (address, events) = &self.ours.exercised_by[which];
        let witnesses = |events: &[Event]| -> Vec<usize> {
            events.iter().filter_map(|event| self.witnesses.get(&(*address, *event)).copied()).collect()
        };
        let exercising = witnesses(events);
        let mut order =
            [witnesses(events), witnesses(&[Event::Failed, Event::Held, Event::Tied, Event::Hinged])].concat();
        order.extend((0..OTHER_CASES).filter_map(|_| self.values.rng.choice(0..self.corpus.len())));
        let mut fate = Fate::UNEXERCISED;
        let mut done = BTreeSet::new();
        for index in order.into_iter().filter(|index| self.stable.contains(index) && done.insert(*index)) {
            if Instant::now() > deadline {
                return Ok(Fate::Untried);
            }
            let (case, clean) = &self.corpus[index];
            let case = self.invocation(case);
            if self.pair.original(&case, FAULT_MS * 2, Some((fault, clean)))? != *clean {
                return Ok(Fate::Caught);
            }
            if exercising.contains(&index) {
                fate = Fate::Harmless;
            }
        }
        Ok(fate)
    }
}

impl Sides for Run<'_> {
    type Case = Filled;
    type Difference = Difference;
    /// An index into the survey's faults.
    type Fault = usize;

    fn try_remembered(&mut self, cases: &[Filled]) -> Result<(), Stop> {
        cases.chunks(BATCH).try_for_each(|cases| self.compare(cases, false, true))
    }

    /// And then each sample as it is, on each of the user's command lines.
    fn try_given(&mut self, cases: Vec<Filled>) -> Result<(), Stop> {
        cases.chunks(BATCH).try_for_each(|cases| self.compare(cases, true, true))?;
        for (index, sample) in self.samples.files.iter().enumerate() {
            (self.session.progress)(&format!("sample {} of {}", index + 1, self.samples.files.len()));
            let cases: Vec<_> = (0..self.typed.len()).map(|line| self.fresh(line, Some(sample))).collect();
            self.compare(&cases, true, true)?;
        }
        self.from_given = self.corpus.len();
        Ok(())
    }

    fn try_batch(&mut self, most: usize) -> Result<(), Stop> {
        let mut batch: Vec<Filled> = (0..BATCH).map(|_| self.generate()).collect();
        batch.truncate(most);
        self.compare(&batch, true, false)
    }

    fn is_settled(&self) -> bool {
        self.unstable.as_ref().map_or(0, |(_, times)| *times) + self.drawn_unlike >= MOST_UNSTABLE
    }

    fn try_rough(&mut self) -> Result<(), Stop> {
        self.compare_long()
    }

    fn count(&self) -> Count {
        self.count
    }

    fn ways_taken(&self) -> usize {
        self.witnesses.keys().filter(|(_, event)| *event <= Event::Held).count()
    }

    fn simpler(&mut self, Difference { case: filled, ran }: &Difference) -> Result<Vec<Filled>> {
        let mut simpler = Vec::new();
        if ran.iter().any(|ran| ran.end == End::Hung) {
            return Ok(simpler);
        }
        if filled.world != World::default() && self.in_vain.is_empty() {
            simpler.push(Filled { world: World::default(), ..filled.clone() });
        }
        if case::size(&filled.case) <= SHRINK_BYTES {
            let cases = candidates(&self.templates[filled.template].shape, &filled.case);
            simpler.extend(cases.into_iter().map(|case| Filled { case, ..*filled }));
        }
        Ok(simpler)
    }

    /// Both must end as they did: output should not shrink into an error that hides it.
    fn try_simpler(&mut self, cases: &[Filled], found: &Difference) -> Result<Shrunk<Difference>> {
        let invocation = self.invocation(&cases[0]);
        if self.in_vain.contains(&hash(&invocation)) {
            return Ok(Shrunk::Not(1));
        }
        let is_same_run = invocation == self.invocation(&found.case);
        let ran = if is_same_run { found.ran.clone() } else { self.once(&invocation, USUAL_MS)? };
        if ran[0] != ran[1] && ran.iter().zip(&found.ran).all(|(now, before)| now.end == before.end) {
            return Ok(Shrunk::To(Difference { case: cases[0].clone(), ran }));
        }
        self.in_vain.insert(hash(&invocation));
        Ok(Shrunk::Not(1))
    }

    fn confirm(&mut self, smallest: Difference) -> Result<Option<Difference>> {
        let again = self.pair.original(&self.invocation(&smallest.case), PATIENT_MS, None)?;
        Ok((again == smallest.ran[0]).then_some(smallest))
    }

    fn counterexample(&mut self, found: Difference) -> Result<Found> {
        self.ours = self.pair.sides[0].ask(&Request::Survey)?;
        let [original, rebuild] = found.ran.map(|ran| ran.write());
        Ok(Counterexample { input: self.invocation(&found.case).write(), when: None, original, rebuild }.into())
    }

    /// With a count, no more faults than cases are tried, so that a replay does not depend on the machine's speed.
    fn planting(&self, budget: Budget) -> Planting {
        let (time, most) = match budget {
            Budget::Time(time) => ((time / 2).max(LEAST_PLANTING_TIME), usize::MAX),
            Budget::Count(count) => (REPLAY_PLANTING_TIME, count as usize),
        };
        Planting { time, most, at_once: 1, hunts: false }
    }

    fn faults(&mut self) -> Result<Vec<usize>, Stop> {
        self.ours = self.pair.sides[0].ask(&Request::Survey)?;
        for (index, (case, clean)) in self.corpus.iter().enumerate() {
            let again = self.pair.original(&self.invocation(case), FAULT_MS, None)?;
            if again == *clean {
                self.stable.insert(index);
            } else if again.end != End::Hung {
                self.unstable.get_or_insert((Difference { case: case.clone(), ran: [again, clean.clone()] }, 1));
            }
        }
        Ok((0..self.ours.survey.faults.len()).collect())
    }

    fn plant(&mut self, faults: &mut [(usize, Fate)], deadline: Instant) -> Result<(), Stop> {
        for (which, fate) in faults {
            fate.raise(self.fate(*which, deadline)?);
        }
        Ok(())
    }

    fn audit(&mut self, fates: Vec<(usize, Fate)>) -> Result<Audit, Stop> {
        if self.pair.sides[1].measure == Measure::Traced {
            self.theirs = Some(self.pair.sides[1].ask(&Request::Survey)?);
        }
        self.limitations = [self.measured().limitations(), findings::limitations(self)].concat();
        let measured = self.measured();
        let unstable = Vec::from_iter(findings::unstable_rebuild(self));
        Ok(Audit {
            compared: verdict::Answer::Measured([findings::uncompared(self), measured.uncompared()].concat()),
            nothing_more: verdict::Answer::Measured(
                [unstable, measured.shared_libraries(), self.built.within_reach()].concat(),
            ),
            exercised: verdict::Answer::Measured([findings::unexercised(self), measured.unexercised()].concat()),
            noticed: measured.noticed(&fates),
            rough: findings::rough(self),
            rebuild_coverage: measured.rebuild_coverage(),
            kept: self.corpus[self.from_given..].iter().map(|(case, _)| self.invocation(case).write()).collect(),
        })
    }

    fn extent(&mut self) -> Result<Extent> {
        Ok(self.measured().extent(self.limitations.clone()))
    }

    fn built(&mut self) -> Option<&mut Built> {
        Some(&mut self.built)
    }
}
