//! The search for a difference between two programs, and the trial of its cases against planted faults.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use miette::Result;

use super::invocation::{End, Invocation, Ran};
use super::pair::Pair;
use super::samples::{self, Samples};
use super::side::{PATIENT_MS, USUAL_MS};
use super::tally::Tally;
use super::template::Template;
use super::wire::{Event, Reached};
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

/// A case, and the index of its template.
pub(super) type Filled = (usize, Case);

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
}

impl Run<'_> {
    pub(super) fn invocation(&self, (template, case): &Filled) -> Invocation {
        self.templates[*template].fill(case)
    }

    /// Compares some cases. Unless `counted`, they leave no other mark on the run.
    pub(super) fn compare(&mut self, cases: &[Filled], counted: bool, trace_all: bool) -> Result<Option<Difference>> {
        self.session.check()?;
        let trace =
            |index: u64| counted && (trace_all || index < TRACED_AT_FIRST || index.is_multiple_of(TRACE_ONE_IN));
        let batch: Vec<_> =
            cases.iter().zip(self.tried..).map(|(case, index)| (self.invocation(case), trace(index))).collect();
        let answers = self.pair.both(&batch, USUAL_MS)?;
        for ((case, [ours, theirs]), (invocation, _)) in cases.iter().zip(answers).zip(&batch) {
            self.tried += u64::from(counted);
            if ours.ran.end == End::Hung && theirs.ran.end == End::Hung {
                self.unfinished.get_or_insert_with(|| self.templates[case.0].fill(&case.1));
                continue;
            }
            if ours.ran != theirs.ran {
                let Some(difference) = self.judge(self.invocation(case), [ours.ran, theirs.ran])? else { continue };
                self.compared += u64::from(counted);
                return self.shrink(case, difference).map(Some);
            }
            if !counted {
                continue;
            }
            self.compared += 1;
            self.tallies.get_mut(case.0).into_iter().for_each(|tally| tally.add(invocation, &ours.ran));
            *self
                .endings
                .entry(if let End::Status(status) = ours.ran.end { Some(status) } else { None })
                .or_default() += 1;
            self.values.add_constants(&Constants {
                ints: [ours.constants, theirs.constants].concat(),
                ..Constants::default()
            });
            if !ours.news.is_empty() || !theirs.news.is_empty() {
                self.witnesses.extend(ours.news.into_iter().map(|event| (event, self.corpus.len())));
                self.corpus.push((case.clone(), ours.ran));
            }
        }
        Ok(None)
    }

    /// Runs both again, and the original once more a little later. Only this can call a difference.
    fn judge(&mut self, case: Invocation, first: [Ran; 2]) -> Result<Option<Difference>> {
        if self.is_hopeless() {
            return Ok(None);
        }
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
        Ok((ran[0] != ran[1]).then_some(Difference { case, ran }))
    }

    fn once(&mut self, case: &Invocation, patience_ms: u64) -> Result<[Ran; 2]> {
        Ok(self.pair.both(&[(case.clone(), false)], patience_ms)?.remove(0).map(|answer| answer.ran))
    }

    fn is_hopeless(&self) -> bool {
        self.unstable.as_ref().is_some_and(|(_, times)| *times >= MOST_UNSTABLE)
    }

    fn shrink(&mut self, (template, case): &Filled, found: Difference) -> Result<Difference> {
        (self.session.progress)("shrinking the counterexample");
        let (started, mut case, mut smaller, mut tried) = (Instant::now(), case.clone(), None, Vec::new());
        'rounds: while found.ran.iter().all(|ran| ran.end != End::Hung) && case::size(&case) <= SHRINK_BYTES {
            for candidate in candidates(&self.templates[*template].shape, &case) {
                self.session.check()?;
                let invocation = self.templates[*template].fill(&candidate);
                if tried.len() == SHRINK_RUNS || started.elapsed() > SHRINK_TIME {
                    break 'rounds;
                }
                let known = tried.iter().find(|(known, _)| *known == invocation).map(|(_, differs)| *differs);
                if known.is_none() {
                    let ran = self.once(&invocation, USUAL_MS)?;
                    // It must stay the same kind of difference: output should not shrink into an error that hides it.
                    let differs =
                        ran[0] != ran[1] && ran.iter().zip(&found.ran).all(|(now, before)| now.end == before.end);
                    smaller = differs.then(|| Difference { case: invocation.clone(), ran }).or(smaller);
                    tried.push((invocation, differs));
                }
                if known.or(tried.last().map(|(_, differs)| *differs)) == Some(true) {
                    case = candidate;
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
            let fill = |line: usize| (line, self.templates[line].fresh(&mut self.values, Some(sample)));
            let cases: Vec<_> = (0..self.tallies.len()).map(fill).collect();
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
        if let Some(((template, parent), _)) = self.values.rng.choice(accepted).filter(|_| self.values.chance(3)) {
            let (mut case, other) =
                (parent.clone(), &self.samples.files[self.values.rng.usize(..self.samples.files.len())]);
            let tweak = |values: &mut Values, bytes: &mut Vec<u8>| samples::tweak(values, bytes, other);
            self.templates[*template].change_input(&mut self.values, &mut case, tweak);
            return (*template, case);
        }
        let (line, sample) = (self.values.rng.usize(..self.tallies.len()), self.samples.varied(&mut self.values));
        (line, self.templates[line].fresh(&mut self.values, Some(&sample)))
    }

    fn generate(&mut self, lines: usize) -> Filled {
        if !self.samples.files.is_empty() && !self.values.chance(3) {
            return self.vary_sample();
        }
        let rng = &mut self.values.rng;
        let (choice, line, parent, other) =
            (rng.u32(..16), rng.usize(..lines.max(1)), rng.choice(&self.corpus), rng.choice(&self.corpus));
        match (choice, parent) {
            (8.., Some(((template, parent), _))) => {
                let other = other.filter(|((theirs, _), _)| theirs == template).map_or(parent, |((_, case), _)| case);
                let mut case = parent.clone();
                self.values.mutate(&self.templates[*template].shape, &mut case, other);
                (*template, case)
            }
            // What a program writes is often what it, or another of its modes, reads.
            (0, Some((_, ran))) => (line, self.templates[line].fresh(&mut self.values, Some(&ran.stdout))),
            _ => (line, self.templates[line].fresh(&mut self.values, None)),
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
            let others = (0..OTHER_CASES).filter_map(|_| self.values.rng.choice(0..self.corpus.len()));
            let (mut fate, mut done) = (Fate::Unexercised, BTreeSet::new());
            for index in exercising
                .iter()
                .copied()
                .chain(reaching)
                .chain(others)
                .filter(|index| stable.contains(index) && done.insert(*index))
            {
                let (case, clean) = &self.corpus[index];
                let case = self.templates[case.0].fill(&case.1);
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
