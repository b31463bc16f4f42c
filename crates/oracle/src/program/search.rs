//! The search for a difference between two programs, and the trial of its cases against planted faults.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use miette::Result;

use super::invocation::{End, Invocation, Ran};
use super::long::Long;
use super::pair::Pair;
use super::samples::{self, Samples};
use super::side::{PATIENT_MS, USUAL_MS};
use super::tally::Tally;
use super::template::Template;
use super::wire::{Answer, Event, Reached};
use super::world::World;
use crate::function::case::{self, Case};
use crate::function::shrink::candidates;
use crate::function::values::Values;
use crate::function::wire::{Constants, Fate};
use crate::{Budget, Session};

const BATCH: usize = 12;
/// Tracing costs several runs, so after the first cases only one in this many is traced.
const TRACE_ONE_IN: u64 = 8;
const TRACED_AT_FIRST: u64 = 24;
/// Longer than a tick of the clocks that programs print.
const CLOCK_TICK: Duration = Duration::from_millis(1100);
const MOST_UNSTABLE: u32 = 8;
const SHRINK_RUNS: usize = 3000;
/// The candidates for a larger case would not fit in memory.
const SHRINK_BYTES: usize = 1 << 20;
const SHRINK_TIME: Duration = Duration::from_secs(10);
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

pub(super) struct Difference {
    pub case: Invocation,
    pub ran: [Ran; 2],
}

pub(super) struct Run<'a> {
    pub session: Session<'a>,
    pub pair: Pair,
    pub samples: Samples<'a>,
    /// For each of the templates that the user's command lines gave.
    pub tallies: Vec<Tally>,
    pub templates: Vec<Template>,
    pub values: Values,
    /// Draws each case's world.
    pub worlds: fastrand::Rng,
    /// Whether every case's clock runs, because a side waited in vain for one that stood still.
    pub ticks: bool,
    pub started: Instant,
    pub tried: u64,
    pub compared: u64,
    /// Cases that were the first to do something, each with what the original made of it.
    pub corpus: Vec<(Filled, Ran)>,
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
}

impl Run<'_> {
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
    pub(super) fn compare(&mut self, cases: &[Filled], counted: bool, trace_all: bool) -> Result<Option<Difference>> {
        self.session.check()?;
        let trace =
            |index: u64| counted && (trace_all || index < TRACED_AT_FIRST || index.is_multiple_of(TRACE_ONE_IN));
        let batch: Vec<_> =
            cases.iter().zip(self.tried..).map(|(case, index)| (self.invocation(case), trace(index))).collect();
        let answers = self.pair.both(&batch, USUAL_MS)?;
        let waits = |answer: &Answer| answer.ran.end == End::Hung && answer.drawn.clock_readings > 1;
        if !self.ticks && answers.iter().flatten().any(waits) {
            self.ticks = true;
            return self.compare(cases, counted, trace_all);
        }
        for ((case, [ours, theirs]), (invocation, _)) in cases.iter().zip(answers).zip(&batch) {
            self.tried += u64::from(counted);
            if ours.ran.end == End::Hung && theirs.ran.end == End::Hung {
                self.unfinished.get_or_insert_with(|| invocation.clone());
                continue;
            }
            if ours.ran != theirs.ran {
                let Some(difference) = self.judge(invocation.clone(), [ours, theirs])? else { continue };
                self.compared += u64::from(counted);
                return self.shrink(case, difference).map(Some);
            }
            if !counted {
                continue;
            }
            self.compared += 1;
            if let Some(tally) = self.tallies.get_mut(case.template) {
                tally.add(invocation, &ours.ran);
            }
            *self
                .endings
                .entry(if let End::Status(status) = ours.ran.end { Some(status) } else { None })
                .or_default() += 1;
            self.learn(case, [ours, theirs]);
        }
        Ok(None)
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
    pub(super) fn judge(&mut self, case: Invocation, first: [Answer; 2]) -> Result<Option<Difference>> {
        if self.is_hopeless() {
            return Ok(None);
        }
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
            self.unstable.get_or_insert((Difference { case, ran: [ours, other] }, 0)).1 += 1;
            return Ok(None);
        }
        if ran[0] == ran[1] && !slow {
            self.rebuild_unstable.get_or_insert_with(|| case.clone());
        }
        if ran[0] != ran[1] && is_drawn_unlike && !slow && self.is_by_chance(&case, &ran[0])? {
            self.drawn_unlike += 1;
            return Ok(None);
        }
        Ok((ran[0] != ran[1]).then_some(Difference { case, ran }))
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

    fn is_hopeless(&self) -> bool {
        self.unstable.as_ref().map_or(0, |(_, times)| *times) + self.drawn_unlike >= MOST_UNSTABLE
    }

    /// The difference on another case, if it is of the same kind: output should not shrink into an error that hides it.
    fn differs_alike(&mut self, case: &Invocation, found: &Difference) -> Result<Option<Difference>> {
        let ran = self.once(case, USUAL_MS)?;
        let is_alike = ran[0] != ran[1] && ran.iter().zip(&found.ran).all(|(now, before)| now.end == before.end);
        Ok(is_alike.then(|| Difference { case: case.clone(), ran }))
    }

    pub(super) fn shrink(&mut self, filled: &Filled, found: Difference) -> Result<Difference> {
        if found.ran.iter().any(|ran| ran.end == End::Hung) {
            return Ok(found);
        }
        (self.session.progress)("shrinking the counterexample");
        let started = Instant::now();
        let mut filled = filled.clone();
        let mut tried = Vec::new();
        let plain = Filled { world: World::default(), ..filled.clone() };
        let mut smaller = self.differs_alike(&self.invocation(&plain), &found)?;
        if smaller.is_some() {
            filled = plain;
        }
        'rounds: while case::size(&filled.case) <= SHRINK_BYTES {
            for case in candidates(&self.templates[filled.template].shape, &filled.case) {
                self.session.check()?;
                if tried.len() == SHRINK_RUNS || started.elapsed() > SHRINK_TIME {
                    break 'rounds;
                }
                let candidate = Filled { case, ..filled };
                let invocation = self.invocation(&candidate);
                let known = tried.iter().find(|(known, _)| *known == invocation).map(|(_, differs)| *differs);
                if known.is_none() {
                    let difference = self.differs_alike(&invocation, &found)?;
                    tried.push((invocation, difference.is_some()));
                    smaller = difference.or(smaller);
                }
                if known.or(tried.last().map(|(_, differs)| *differs)) == Some(true) {
                    filled = candidate;
                    continue 'rounds;
                }
            }
            break;
        }
        match smaller {
            Some(smaller) if self.pair.original(&smaller.case, PATIENT_MS, None)? == smaller.ran[0] => Ok(smaller),
            _ => Ok(found),
        }
    }

    /// Each sample as it is, on each of the user's command lines.
    pub(super) fn compare_samples(&mut self) -> Result<Option<Difference>> {
        for (index, sample) in self.samples.files.iter().enumerate() {
            (self.session.progress)(&format!("sample {} of {}", index + 1, self.samples.files.len()));
            let cases: Vec<_> = (0..self.tallies.len()).map(|line| self.fresh(line, Some(sample))).collect();
            if let found @ Some(_) = self.compare(&cases, true, true)? {
                return Ok(found);
            }
        }
        Ok(None)
    }

    /// `lines` are the templates that the user's command lines gave.
    pub(super) fn search(&mut self, budget: Budget, lines: usize) -> Result<Option<Difference>> {
        while let left @ 1.. = budget.left(self.started, self.tried) {
            let mut batch: Vec<Filled> = (0..BATCH).map(|_| self.generate(lines)).collect();
            batch.truncate(left);
            let difference = self.compare(&batch, true, false)?;
            if difference.is_some() || self.is_hopeless() {
                return Ok(difference);
            }
            let (seconds, ways) = (
                self.started.elapsed().as_secs_f64(),
                self.witnesses.keys().filter(|(_, event)| *event <= Event::Held).count(),
            );
            (self.session.progress)(&format!(
                "{seconds:.1} s: {} cases, {ways} ways taken, no difference",
                self.compared
            ));
        }
        Ok(None)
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

    fn generate(&mut self, lines: usize) -> Filled {
        if !self.samples.files.is_empty() && !self.values.chance(3) {
            return self.vary_sample();
        }
        let rng = &mut self.values.rng;
        let (choice, line, parent, other) =
            (rng.u32(..16), rng.usize(..lines.max(1)), rng.choice(&self.corpus), rng.choice(&self.corpus));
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

    /// `None` for a fault that there was no time for.
    pub(super) fn plant(&mut self, reached: &Reached, most: usize, time: Duration) -> Result<Vec<Option<Fate>>> {
        let (total, mut order) = (reached.survey.faults.len(), Vec::from_iter(0..reached.survey.faults.len()));
        // If time runs out, those that were tried are a fair sample.
        self.values.rng.shuffle(&mut order);
        let mut fates = vec![None; total];
        // Only a case that still gives its result can catch a fault.
        let mut stable = BTreeSet::new();
        for index in 0..self.corpus.len() {
            let case = self.invocation(&self.corpus[index].0);
            match self.pair.original(&case, FAULT_MS, None)? {
                again if again == self.corpus[index].1 => drop(stable.insert(index)),
                again if again.end == End::Hung => {}
                again => drop(
                    self.unstable.get_or_insert((Difference { case, ran: [again, self.corpus[index].1.clone()] }, 1)),
                ),
            }
        }
        let started = Instant::now();
        for (number, which) in order.into_iter().take(most).enumerate().take_while(|_| started.elapsed() <= time) {
            let (fault, (address, events)) = (&reached.survey.faults[which], &reached.exercised_by[which]);
            self.session.check()?;
            (self.session.progress)(&format!("planting fault {} of {total}", number + 1));
            let witnesses = |events: &[Event]| {
                events.iter().filter_map(|event| self.witnesses.get(&(*address, *event)).copied()).collect::<Vec<_>>()
            };
            let (exercising, reaching) =
                (witnesses(events), witnesses(&[Event::Failed, Event::Held, Event::Tied, Event::Hinged]));
            let others = Vec::from_iter((0..OTHER_CASES).filter_map(|_| self.values.rng.choice(0..self.corpus.len())));
            let (mut fate, mut done) = (Fate::Unexercised, BTreeSet::new());
            for index in exercising
                .iter()
                .copied()
                .chain(reaching)
                .chain(others)
                .filter(|index| stable.contains(index) && done.insert(*index))
            {
                let (case, clean) = &self.corpus[index];
                let case = self.invocation(case);
                if started.elapsed() > time {
                    break;
                } else if self.pair.original(&case, FAULT_MS * 2, Some((fault, clean)))? != *clean {
                    fate = Fate::Caught(Some(index));
                    break;
                } else if exercising.contains(&index) {
                    fate = Fate::Harmless(index);
                }
            }
            fates[which] = (started.elapsed() <= time).then_some(fate);
        }
        Ok(fates)
    }
}
