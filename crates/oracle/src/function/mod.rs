//! Comparing one function: the host's half. The sandboxed half is [`crate::guest`].

pub(crate) mod case;
pub(crate) mod case_text;
mod corpus;
mod findings;
mod generate;
mod imports;
mod mutate;
mod pair;
mod rough;
mod rounding;
mod sanitized;
pub(crate) mod scalar;
mod search;
mod sharing;
pub(crate) mod shrink;
pub(crate) mod side;
pub(crate) mod signature;
mod solve;
pub(crate) mod surveyed;
pub(crate) mod values;
pub(crate) mod wire;

use std::collections::BTreeSet;
use std::time::Instant;

use miette::Result;
use serde_json::Value as Json;

use self::case::Case;
use self::findings::Findings;
use self::generate::Generator;
use self::pair::{Difference, ORIGINAL, Pair};
use self::search::{Audited, Run, Stop};
use self::side::Side;
use self::surveyed::Ways;
use self::wire::{Batch, Entry, Load, Mode};
use crate::cases::Given;
use crate::rebuild::Built;
use crate::verdict::{Answer, Audit, Found, Record};
use crate::{Counterexample, Function, Original, Rebuild, Search, Session, Signature};

/// A side's name in messages.
const REBUILD: &str = "the rebuild";
/// The most generated cases to offer for saving, and the longest as text.
const KEPT_CASES: usize = 200;
const KEPT_TEXT: usize = 16 << 10;

fn start_original(session: Session<'_>, original: &Original, function: &Function) -> Result<Side> {
    let entry = Entry::Original { name: function.name.clone(), address: function.address };
    let load = Load { signature: function.signature.clone(), file: original.place(), guide: None, entry };
    let sandbox = original.sandbox(session)?;
    let runner = crate::harness::guest::runner(session, function, None, &sandbox, load)?;
    Side::start("the original", sandbox, runner)
}

fn start_both(
    session: Session<'_>,
    original: &Original,
    function: &Function,
    rebuild: &Rebuild,
) -> Result<([Side; 2], Built)> {
    let mut ours = start_original(session, original, function)?;
    let mut function = function.clone();
    function.harness.iter_mut().for_each(|harness| harness.linked.clone_from(&ours.constants.linked));
    let (mut built, sandbox) = rebuild.prepare(session, original, &ours.sandbox, Some(&function))?;
    let runner = built.runner(session, &sandbox, &function)?;
    let mut theirs = Side::start(REBUILD, sandbox, runner)
        .map_err(|error| built.refuse_if_original_was_touched().err().unwrap_or(error))?;
    if built.imports().iter().any(|import| crate::rebuild::starts_programs(import)) {
        crate::rebuild::refuse_starting_programs(&ours.survey(false)?.imports, &theirs.survey(false)?.imports)?;
    }
    Ok(([ours, theirs], built))
}

fn read_cases(signature: &Signature, given: &[Given]) -> Result<Vec<Case>> {
    given.iter().map(|case| case_text::read(signature, &case.json).map_err(|why| case.wrong(&why))).collect()
}

pub(crate) fn observe(
    session: Session<'_>,
    original: &Original,
    function: &Function,
    rebuild: Option<&Rebuild>,
    cases: &[Json],
) -> Result<Vec<Json>> {
    let (signature, cases) = (&function.signature, read_cases(&function.signature, &Given::numbered(cases))?);
    let (mut side, mut built) =
        match rebuild.map(|rebuild| start_both(session, original, function, rebuild)).transpose()? {
            Some(([_, side], built)) => (side, Some(built)),
            None => (start_original(session, original, function)?, None),
        };
    side.fresh_globals = true;
    let observe = |case: &Case| {
        session.check()?;
        let outcomes = side.run(Mode::Plain { patience_ms: pair::PATIENT_MS }, &Batch::of(signature, [case]))?;
        Ok(case_text::write_outcome(signature, case, outcomes.get(0)))
    };
    let observed = cases.iter().map(observe).collect();
    built.as_mut().map(Built::refuse_if_original_was_touched).transpose()?;
    observed
}

pub(crate) fn verify(
    session: Session<'_>,
    original: &Original,
    function: &Function,
    rebuild: &Rebuild,
    search: &Search,
) -> Result<Record> {
    let (signature, all) = (&function.signature, read_cases(&function.signature.unbounded(), &search.cases)?);
    let given: Vec<&Case> = all.iter().filter(|case| case_text::outside_domain(signature, case).is_none()).collect();
    let (sides, mut built) = start_both(session, original, function, rebuild)?;
    let pair = Pair::new(signature, sides);
    let generator = Generator::new(&pair, &rebuild.literals(), search.seed);
    let mut run =
        Run { session, pair, generator, started: Instant::now(), tried: 0, compared: 0, separating: BTreeSet::new() };
    let mut ways_given = BTreeSet::new();
    let mut explore = || -> Result<Audited, Stop> {
        let remembered: Vec<Case> =
            search.remembered.iter().filter_map(|json| case_text::read(signature, json).ok()).collect();
        run.compare(&remembered.iter().collect::<Vec<_>>(), false)?;
        run.tried = given.len() as u64;
        run.compared = run.compare(&given, true)?;
        run.compare(&given, false)?;
        ways_given.extend(run.generator.corpus.ways().into_keys());
        if search.generate {
            run.search(search.budget)?;
        }
        run.audit(&given, search.generate, search.trusts_domains())
    };
    let explored = explore();
    built.refuse_if_original_was_touched()?;

    let linked = run.pair.sides[ORIGINAL].constants.linked.clone();
    let mut limitations = built.limitations();
    let (survey, found) = match explored {
        Err(Stop::Failed(error)) => return Err(error),
        Err(Stop::Differs(found)) => {
            let survey = run.pair.sides[ORIGINAL].survey(search.trusts_domains())?;
            let found = shrink::shrink(session, &mut run.pair, &run.generator.shape, *found)?;
            let stubs = function.harness.as_ref().and_then(|harness| findings::stubs_in_a_difference(harness, &linked));
            limitations.extend(stubs);
            (survey, Found::Difference { counterexample: counterexample(signature, &found).into(), picture: None })
        }
        Ok(Audited { surveys, fates, samples }) => {
            let lines = built.lines(&surveys[pair::REBUILD].ways)?;
            let findings = Findings { function, notes: &run.pair.notes, surveys: &surveys, fates: &fates, lines };
            let sanitized = sanitized::first_fault(&run.pair, &built, &samples, &mut limitations)?;
            limitations.extend(findings.limitations(&linked));
            let audit = Audit {
                compared: findings.compared(run.compared),
                nothing_more: findings.nothing_more(&built, sanitized)?,
                exercised: findings.exercised(Ways::of(&surveys[ORIGINAL]).missed),
                noticed: Ok(surveyed::faults(&surveys[ORIGINAL].faults, &fates)),
                rough: roughness(&run.pair, search),
                rebuild_coverage: Some(findings.rebuild_coverage()),
                kept: kept(&run, &ways_given),
            };
            let [ours, _] = surveys;
            (ours, Found::NoDifference(audit.into()))
        }
    };
    limitations.extend(surveyed::limitation(&survey));
    if let outside @ 1.. = all.len() - given.len() {
        limitations.push(format!("{outside} of the given cases are outside the domain, and were not tried."));
    }
    let Ways { coverage, excused, .. } = Ways::of(&survey);
    let imports = built.imports().to_vec();
    Ok(Record {
        cases: run.compared,
        count: run.tried,
        started: run.started,
        coverage,
        excused,
        imports,
        limitations,
        found,
    })
}

fn counterexample(signature: &Signature, found: &Difference) -> Counterexample {
    let [original, rebuild] =
        [0, 1].map(|side| case_text::write_outcome(signature, &found.case, found.outcomes[side].get(0)));
    let when = rough::describe(signature, found.manner);
    Counterexample { input: case_text::write(signature, &found.case), when, original, rebuild }
}

fn roughness(pair: &Pair, search: &Search) -> Answer {
    let has_pointers =
        pair.signature.params.iter().any(|param| param.kind.is_pointer()) || !pair.signature.repeats.is_empty();
    if has_pointers && !search.generate {
        Answer::Unclaimed("inputs longer than the given cases".into())
    } else if has_pointers && !pair.takes_manners() {
        Answer::Unclaimed("buffers that overlap, and inputs of megabytes".into())
    } else {
        Answer::Measured(Vec::new())
    }
}

/// The generated cases that take a way, or catch a fault, that the given ones do not.
fn kept(run: &Run<'_>, ways_given: &BTreeSet<(usize, u64, u32)>) -> Vec<Json> {
    let ways = run.generator.corpus.ways();
    let new_ways = ways.into_iter().filter(|(way, _)| !ways_given.contains(way)).map(|(_, case)| case);
    let kept: BTreeSet<_> = new_ways.chain(&run.separating).map(|case| (case::size(case), case)).collect();
    let kept = kept.into_iter().map(|(_, case)| case_text::write(&run.pair.signature, case));
    kept.filter(|json| json.to_string().len() <= KEPT_TEXT).take(KEPT_CASES).collect()
}
