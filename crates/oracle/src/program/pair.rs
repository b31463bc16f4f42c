//! The two programs, and what counts as their results: what they do, or what can be read back from what they write.

use std::collections::BTreeMap;

use miette::Result;

use super::invocation::{End, Invocation, Ran, Written};
use super::side::Side;
use super::template::Template;
use super::wire::{Answer, Measure, Request};
use super::world::World;
use crate::function::wire::Fault;

pub(super) struct Pair {
    /// The original, then the rebuild.
    pub sides: [Side; 2],
    /// For a round trip: the command line that reads what a case wrote.
    pub reader: Option<Invocation>,
    pub loose_rejects: bool,
    /// Runs on which the two wrote different bytes that a round trip, or a loose rejection, left uncompared.
    pub wrote_differently: u64,
    pub rejected_differently: u64,
}

impl Pair {
    pub(super) fn new(sides: [Side; 2], reader: Option<&Template>, loose_rejects: bool) -> Self {
        let reader = reader.map(Template::blank);
        Self { sides, reader, loose_rejects, wrote_differently: 0, rejected_differently: 0 }
    }

    pub(super) fn is_measured(&self) -> bool {
        self.sides.iter().any(|side| side.measure == Measure::Traced)
    }

    /// Runs each side's own cases, side by side. A case marked `true` is traced too.
    fn each(&mut self, cases: [Vec<(Invocation, bool)>; 2], patience_ms: u64) -> Result<[Vec<Answer>; 2]> {
        let counts = cases.each_ref().map(Vec::len);
        for (side, cases) in self.sides.iter_mut().zip(cases) {
            side.tell(&Request::Run { cases, patience_ms, fault: None });
        }
        let mut answers = |side: usize| (0..counts[side]).map(|_| self.sides[side].receive()).collect::<Result<_>>();
        Ok([answers(0)?, answers(1)?])
    }

    /// The two results for each case. They are equal if the sides agree.
    pub(super) fn both(&mut self, cases: &[(Invocation, bool)], patience_ms: u64) -> Result<Vec<[Answer; 2]>> {
        let [ours, theirs] = self.each([cases.to_vec(), cases.to_vec()], patience_ms)?;
        let mut results = Vec::new();
        for ((ours, theirs), (case, trace)) in ours.into_iter().zip(theirs).zip(cases) {
            let mut answers = [ours, theirs];
            let differed = answers[0].ran != answers[1].ran;
            if let [Some(first), Some(second)] = answers.each_ref().map(|answer| self.reading(&answer.ran, case.world))
            {
                self.wrote_differently += u64::from(differed);
                self.read_back(&mut answers, [first, second], *trace, patience_ms)?;
            } else {
                for answer in answers.iter_mut() {
                    self.loosen(&mut answer.ran);
                }
                self.rejected_differently += u64::from(differed && answers[0].ran == answers[1].ran);
            }
            results.push(answers);
        }
        Ok(results)
    }

    /// The original reading its own output sets the standard. The three other pairings must meet it.
    fn read_back(
        &mut self,
        answers: &mut [Answer; 2],
        [ours, theirs]: [Invocation; 2],
        trace: bool,
        patience_ms: u64,
    ) -> Result<()> {
        let mut cases = vec![(ours.clone(), trace)];
        cases.extend((ours != theirs).then_some((theirs, false)));
        let mut read = self.each([cases.clone(), cases], patience_ms)?;
        for (answer, read) in answers.iter_mut().zip(&mut read) {
            answer.news.append(&mut read[0].news);
            answer.constants.append(&mut read[0].constants);
            for read in read.iter_mut() {
                self.loosen(&mut read.ran);
            }
        }
        let pairings = [
            (read[0].get(1), "the original read what the rebuild wrote"),
            (read[1].first(), "the rebuild read what the original wrote"),
            (read[1].get(1), "the rebuild read what the rebuild wrote"),
        ];
        let standard = &read[0][0].ran;
        let odd = pairings.into_iter().find_map(|(read, when)| {
            read.filter(|read| read.ran != *standard).map(|read| Ran { when: Some(when.into()), ..read.ran.clone() })
        });
        (answers[0].ran, answers[1].ran) = (standard.clone(), odd.unwrap_or_else(|| standard.clone()));
        Ok(())
    }

    /// The original's result, as [`Self::both`] gives it. A fault comes with the result without it.
    /// In a round trip it is in the writer, and if that does not show, in the reader too.
    pub(super) fn original(
        &mut self,
        case: &Invocation,
        patience_ms: u64,
        fault: Option<(&Fault, &Ran)>,
    ) -> Result<Ran> {
        let (fault, clean) = fault.unzip();
        let mut ran = self.sides[0].run(case, patience_ms, fault)?;
        if let Some(reading) = self.reading(&ran, case.world) {
            ran = self.sides[0].run(&reading, patience_ms, None)?;
            if clean == Some(&ran) {
                ran = self.sides[0].run(&reading, patience_ms, fault)?;
            }
        }
        self.loosen(&mut ran);
        Ok(ran)
    }

    /// The run that reads what `wrote` left: its output as standard input and as each `{file}`, and its files.
    fn reading(&self, wrote: &Ran, world: World) -> Option<Invocation> {
        let reader = self.reader.as_ref().filter(|_| wrote.end == End::Status(0))?;
        let mut files: BTreeMap<_, _> = reader.files.keys().map(|name| (name.clone(), wrote.stdout.clone())).collect();
        for (name, written) in wrote.files.iter().filter(|(name, _)| !name.starts_with('/')) {
            if let Written::File(bytes) = written {
                files.insert(name.clone(), bytes.clone());
            }
        }
        Some(Invocation { args: reader.args.clone(), stdin: wrote.stdout.clone(), files, world })
    }

    fn loosen(&self, ran: &mut Ran) {
        if self.loose_rejects && matches!(ran.end, End::Status(1..)) {
            *ran = Ran::silent(ran.end);
        }
    }
}
