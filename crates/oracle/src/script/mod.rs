//! Comparing JavaScript functions: a module's export, or a function lifted out of a bundle.

mod circumstance;
mod edges;
mod findings;
mod generate;
mod long;
mod original;
mod outcome;
mod parser;
mod pattern;
mod planting;
mod rough;
mod search;
mod side;
mod signature;
mod solve;
pub(crate) mod source;
mod survey;
mod types;
mod value;

use std::time::{Duration, Instant};

use miette::{Result, miette};
use sandbox::Spec;
use serde_json::Value as Json;

use self::generate::Generator;
pub(crate) use self::outcome::respell as respell_outcome;
use self::search::{Difference, Run};
pub(crate) use self::side::Loadable;
use self::side::{Side, USUAL};
pub use self::signature::Signature;
use self::source::Import;
use self::survey::{Survey, holds};
use self::value::Value;
use crate::cases::Given;
use crate::verdict::{Answer, Audit, Found, Record};
use crate::{Budget, Counterexample, Original, Rebuild, Search, Session, SpotKind};

/// In a longer script most constants are of other functions, and are learnt only once their code has run.
const SHORT_SCRIPT: usize = 12 << 10;
/// After this many cases, what has run is looked at again.
const LOOKS: [u64; 3] = [100, 3000, u64::MAX];
const LEAST_PLANTING_TIME: Duration = Duration::from_secs(60);
/// A replay should not depend on the machine's speed.
const REPLAY_PLANTING_TIME: Duration = Duration::from_secs(300);
const MOST_LOADED_FAULTS: usize = 200;
const KEPT_TEXT: usize = 16 << 10;
/// Shorter code may well be written twice in the same words.
const COPIED_BYTES: usize = 200;

#[derive(Clone, Debug)]
pub struct Script {
    /// An export, a name or an id.
    pub function: String,
    pub signature: Signature,
    /// The original's file, with the files of its package that it imports.
    pub sources: Rebuild,
    /// What a module that is itself the function may be called: its package's name, and its file's.
    pub own_names: Vec<String>,
}

impl Script {
    pub(crate) fn accepts(&self, case: &Json) -> bool {
        matches!(self.signature.read_case(case), Ok(Some(_)))
    }
}

fn start_rebuild<'a>(
    sandbox: &'a sandbox::Sandbox,
    loadable: &Loadable,
    script: &Script,
    imports: Vec<Import>,
) -> Result<Side<'a>> {
    let help = "export the function, and name it with --symbol unless it is the only export";
    let side = Side::start(sandbox, loadable, &script.signature, imports)?;
    side.map_err(|why| miette!(code = "cannot_load", help = help, "the rebuild cannot be called: {why}"))
}

/// What one side does on each case.
pub(crate) fn observe(
    session: Session<'_>,
    original: &Original,
    script: &Script,
    rebuild: Option<&Rebuild>,
    cases: &[Json],
) -> Result<Vec<Json>> {
    let prepared = rebuild.map(|rebuild| rebuild.prepare_script(session, original, script)).transpose()?;
    let own = session.sandboxes.open(Spec::default())?;
    let mut side = match &prepared {
        Some((loadable, sandbox)) if script.signature.globals.is_empty() => {
            start_rebuild(sandbox, loadable, script, Vec::new())?
        }
        Some((loadable, sandbox)) => {
            start_rebuild(sandbox, loadable, script, original::start(&own, original, script)?.0.imports)?
        }
        None => original::start(&own, original, script)?.0,
    };
    let observe = |case: &Given| {
        let read =
            script.signature.read_case(&case.json).and_then(|case| case.ok_or("it does not fit the signature".into()));
        session.check()?;
        Ok(outcome::parse(&side.alone(&read.map_err(|why| case.wrong(&why))?, USUAL)?))
    };
    Given::numbered(cases).iter().map(observe).collect()
}

impl Run<'_> {
    fn survey(&mut self, side: usize, trust_domains: bool) -> Result<Survey> {
        let cases = [&self.corpus[..], &self.first].concat();
        survey::survey(&mut self.sides[side], self.signature, &cases, trust_domains)
    }

    /// Learns the constants of the code that has run, and of the tables that it reads.
    fn learn(&mut self, first: bool) -> Result<()> {
        for side in 0..2 {
            let is_short = self.sides[side].text.len() <= SHORT_SCRIPT;
            let places = match (first, is_short) {
                (true, true) => vec![(0, u32::MAX)],
                (false, false) => {
                    let reach = self.survey(side, false)?.reach;
                    reach.ran.into_iter().chain(reach.loaded.into_iter().map(|(place, _)| place)).collect()
                }
                _ => Vec::new(),
            };
            let constants = self.sides[side].probed.constants.iter();
            let relevant = constants.filter(|(at, _)| places.iter().any(|place| holds(*place, (*at, *at))));
            relevant.for_each(|(_, constant)| self.generator.learn(constant));
        }
        let of = self.case_type();
        let mut cases = self.generator.sweep(&of);
        cases.retain(|case| self.signature.holds(case));
        self.queue.extend(cases.iter().cloned());
        self.swept.extend(cases);
        Ok(())
    }

    fn explore(&mut self, search: &Search, given: &[Value]) -> Result<(Option<Difference>, usize)> {
        let remembered: Vec<_> =
            search.remembered.iter().filter_map(|json| self.signature.read_case(json).ok()?).collect();
        self.learn(true)?;
        for (cases, counted) in
            [(&remembered[..], false), (given, true)].into_iter().filter(|(cases, _)| !cases.is_empty())
        {
            if let found @ Some(_) = self.compare(cases, counted)? {
                return Ok((found, 0));
            }
        }
        self.near.extend(given.iter().take(1000).cloned());
        let from_given = self.corpus.len();
        for look in LOOKS.into_iter().filter(|_| search.generate) {
            if let found @ Some(_) = self.search(search.budget, look)? {
                return Ok((found, from_given));
            }
            let paused = Instant::now();
            if search.budget.left(self.started, self.tried) > 0 {
                self.learn(false)?;
            }
            self.started += paused.elapsed();
        }
        let found = if search.generate { self.try_rough_inputs()? } else { None };
        Ok((found, from_given))
    }

    /// Whether most of the code that ran in the original is in the rebuild's files, letter for letter.
    fn is_copied(&self, survey: &Survey, rebuild: &Rebuild) -> bool {
        let (ran, theirs) = (&survey.reach.ran, rebuild.squeezed());
        let outermost = ran.iter().filter(|place| !ran.iter().any(|outer| outer != *place && holds(*outer, **place)));
        let lines = outermost.map(|place| crate::rebuild::squeeze(self.sides[0].quote(*place)));
        let (mut copied, mut all) = (0, 0);
        for text in lines {
            for piece in text.as_bytes().chunks(40) {
                all += piece.len();
                copied += if theirs.contains(&*String::from_utf8_lossy(piece)) { piece.len() } else { 0 };
            }
        }
        copied >= COPIED_BYTES && copied * 10 >= all * 9
    }
}

pub(crate) fn verify(
    session: Session<'_>,
    original: &Original,
    script: &Script,
    rebuild: &Rebuild,
    search: &Search,
) -> Result<Record> {
    let signature = &script.signature;
    let read = search.cases.iter().map(|case| signature.read_case(&case.json).map_err(|why| case.wrong(&why)));
    let read = read.collect::<Result<Vec<_>>>()?;
    let outside: Vec<_> = search.cases.iter().zip(&read).filter(|(_, read)| read.is_none()).map(|it| it.0).collect();
    let given: Vec<_> = read.into_iter().flatten().collect();
    (session.progress)(&format!("loading {}", original.name));
    let ours = session.sandboxes.open(Spec::default())?;
    let (first, map) = original::start(&ours, original, script)?;
    let (loadable, theirs) = rebuild.prepare_script(session, original, script)?;
    let second = start_rebuild(&theirs, &loadable, script, first.imports.clone())?;
    let sides = [first, second];
    let (corpus, near, queue, troubles) = Default::default();
    let (generator, started) = (Generator::new(search.seed, &signature.names), Instant::now());
    let mut run = Run {
        session,
        signature,
        sides,
        generator,
        started,
        tried: 0,
        compared: 0,
        returned: 0,
        outcomes: Vec::new(),
        first: Vec::new(),
        swept: Vec::new(),
        corpus,
        near,
        queue,
        troubles,
    };

    let (mut found, from_given) = run.explore(search, &given)?;
    let cases = run.compared;
    let count = run.tried;
    let mut limitations = findings::limitations(&map);
    let mut surveys = [Survey::default(), Survey::default()];
    let mut fates = Vec::new();
    if found.is_none() && run.compared > 0 {
        let survey = run.survey(0, search.trusts_domains())?;
        if run.is_copied(&survey, rebuild) {
            return Err(crate::rebuild::refusal("holds the original's own code, letter for letter"));
        }
        let (mut loaded, mut faults): (Vec<_>, Vec<_>) = survey.faults.iter().partition(|(_, loaded)| *loaded);
        if loaded.len() > MOST_LOADED_FAULTS {
            let all = loaded.len();
            limitations.push(format!(
                "Faults went into {MOST_LOADED_FAULTS} of the {all} constants in the original's tables."
            ));
            run.generator.rng.shuffle(&mut loaded);
        }
        faults.extend(loaded.into_iter().take(MOST_LOADED_FAULTS));
        let time = if let Budget::Time(time) = search.budget { time } else { REPLAY_PLANTING_TIME };
        let known = run.corpus.len();
        match run.plant(&faults, search.generate, time.max(LEAST_PLANTING_TIME))? {
            Err(difference) => found = Some(difference),
            Ok(first) => {
                // The cases that hunting found may take ways of their own.
                let hunted = run.corpus.split_off(known);
                found = if hunted.is_empty() { None } else { run.compare(&hunted, true)? };
                run.corpus.extend(hunted);
                surveys = [run.survey(0, search.trusts_domains())?, run.survey(1, search.trusts_domains())?];
                fates.extend(faults.into_iter().zip(first));
                let late: Vec<_> =
                    surveys[0].faults.iter().filter(|fault| !survey.faults.contains(fault)).copied().collect();
                match run.plant(&late, search.generate, LEAST_PLANTING_TIME)? {
                    Ok(more) => fates.extend(late.into_iter().zip(more)),
                    Err(difference) => found = Some(difference),
                }
            }
        }
    }
    let [ours, theirs] = &surveys;
    let untyped = findings::passed_over(signature, &outside, &mut limitations);
    let found = if let Some(Difference { case, outcomes }) = found {
        let [original, rebuild] = outcomes.map(|it| outcome::parse(&it));
        let counterexample = Counterexample {
            input: case.write(),
            when: circumstance::describe(&case),
            original: outcome::abridged(&original, &rebuild),
            rebuild: outcome::abridged(&rebuild, &original),
        };
        Found::Difference { counterexample: counterexample.into(), picture: None }
    } else {
        let missed = findings::in_rebuild(&mut run.sides[1], rebuild, SpotKind::RebuildCondition, &theirs.missed)?;
        let unfollowed =
            findings::in_rebuild(&mut run.sides[1], rebuild, SpotKind::Unmeasured, &theirs.reach.unmeasured)?;
        let kept = run.corpus.iter().skip(from_given).map(Value::write);
        Found::NoDifference(Box::new(Audit {
            compared: Answer::Measured(untyped.into_iter().chain(findings::uncompared(&run, &map, ours)).collect()),
            nothing_more: Answer::Measured([findings::more(&run), unfollowed].concat()),
            exercised: Answer::Measured([findings::unexercised(&run, &map, ours), missed].concat()),
            noticed: findings::noticed(&run, &map, ours, &fates),
            rough: if search.generate {
                Answer::Measured(findings::tame(&run, &mut limitations))
            } else {
                Answer::Unclaimed("inputs rougher than the given cases, since none were generated".into())
            },
            rebuild_coverage: Some(theirs.coverage),
            kept: kept.filter(|json| json.to_string().len() <= KEPT_TEXT).collect(),
        }))
    };
    let excused = findings::excused(&run, &map, ours);
    Ok(Record { cases, count, started, coverage: ours.coverage, excused, imports: Vec::new(), limitations, found })
}
