//! Comparing one function: the host's half. The sandboxed half is [`crate::runner`].

pub(crate) mod case;
pub(crate) mod case_text;
mod corpus;
pub(crate) mod findings;
mod generate;
mod imports;
mod mutate;
mod pair;
pub(crate) mod scalar;
mod search;
pub(crate) mod shrink;
pub(crate) mod side;
pub(crate) mod signature;
mod solve;
pub(crate) mod values;
pub(crate) mod wire;

use std::collections::BTreeSet;
use std::time::Instant;

use miette::Result;
use serde_json::Value as Json;

use self::case::Case;
use self::generate::Generator;
use self::pair::{ORIGINAL, Pair};
use self::search::{Audit, Run, Stop};
use self::side::{Runner, Side};
use self::wire::{Batch, Entry, Load, Mode};
use crate::cases::Given;
use crate::rebuild::Built;
use crate::{Counterexample, Function, Original, Rebuild, Report, Search, Session, Signature};

/// A side's name in messages.
const REBUILD: &str = "the rebuild";
/// The most generated cases to offer for saving, and the longest as text.
const KEPT_CASES: usize = 200;
const KEPT_TEXT: usize = 16 << 10;

fn start_original(session: Session<'_>, original: &Original, function: &Function) -> Result<Side> {
    let entry = Entry::Original { name: function.name.clone(), address: function.address };
    let load = Load { signature: function.signature.clone(), file: original.place(), guide: None, entry };
    let sandbox = original.sandbox(session)?;
    let runner = match &function.harness {
        Some(harness) => crate::harness::guest::runner(session, harness, harness.platform, &sandbox, load)?,
        None => Runner::Native(load),
    };
    Side::start("the original", sandbox, runner)
}

fn start_both(
    session: Session<'_>,
    original: &Original,
    function: &Function,
    rebuild: &Rebuild,
) -> Result<([Side; 2], Built)> {
    let ours = start_original(session, original, function)?;
    let mut function = function.clone();
    function.harness.iter_mut().for_each(|harness| harness.linked.clone_from(&ours.constants.linked));
    let (mut built, sandbox) = rebuild.prepare(session, original, &ours.sandbox, Some(&function))?;
    let runner = built.runner(session, &sandbox, &function)?;
    let theirs = Side::start(REBUILD, sandbox, runner)
        .map_err(|error| built.refuse_if_original_was_touched().err().unwrap_or(error))?;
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
) -> Result<Report> {
    let (signature, all) = (&function.signature, read_cases(&function.signature.unbounded(), &search.cases)?);
    let given: Vec<&Case> = all.iter().filter(|case| case_text::outside_domain(signature, case).is_none()).collect();
    let (sides, mut built) = start_both(session, original, function, rebuild)?;
    let pair = Pair::new(signature, sides);
    let generator = Generator::new(&pair, &rebuild.literals(), search.seed);
    let mut run =
        Run { session, pair, generator, started: Instant::now(), tried: 0, compared: 0, separating: BTreeSet::new() };
    let mut ways_given = BTreeSet::new();
    let mut explore = || -> Result<Audit, Stop> {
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
        run.audit(&given, search.generate, search.trust_domains)
    };
    let explored = explore();
    built.refuse_if_original_was_touched()?;

    let mut report = Report { cases: run.compared, count: run.tried, seed: search.seed, ..built.report() };
    match explored {
        Err(Stop::Failed(error)) => return Err(error),
        Err(Stop::Differs(found)) => {
            findings::add_original(&mut report, &run.pair.sides[ORIGINAL].survey(search.trust_domains)?);
            let found = shrink::shrink(session, &mut run.pair, &run.generator.shape, *found)?;
            let [original, rebuild] =
                [0, 1].map(|side| case_text::write_outcome(signature, &found.case, found.outcomes[side].get(0)));
            report.counterexample =
                Some(Counterexample { input: case_text::write(signature, &found.case), original, rebuild });
            report.cases = report.cases.max(1);
            if let Some(harness) = &function.harness {
                findings::add_stubs_to_difference(&mut report, harness, &run.pair.sides[ORIGINAL].constants.linked);
            }
        }
        Ok(Audit { surveys: [ours, theirs], fates }) => {
            findings::add_original(&mut report, &ours);
            findings::add_rebuild(&mut report, &theirs, &built.lines(&theirs.ways)?);
            findings::add_faults(&mut report, &ours.faults, &fates);
            if let Some(harness) = &function.harness {
                findings::add_harness(&mut report, harness, &run.pair.sides[ORIGINAL].constants.linked);
            }
            findings::add_notes(&mut report, function, &run.pair.notes);
            let ways = run.generator.corpus.ways();
            let new_ways = ways.into_iter().filter(|(way, _)| !ways_given.contains(way)).map(|(_, case)| case);
            let kept: BTreeSet<_> = new_ways.chain(&run.separating).map(|case| (case::size(case), case)).collect();
            let kept = kept.into_iter().map(|(_, case)| case_text::write(signature, case));
            report.kept = kept.filter(|json| json.to_string().len() <= KEPT_TEXT).take(KEPT_CASES).collect();
        }
    }
    if given.len() < all.len() {
        report.limitations.push(format!(
            "{} of the given cases are outside the domain, and were not tried.",
            all.len() - given.len()
        ));
    }
    report.seconds = run.started.elapsed().as_secs_f64();
    Ok(report.conclude())
}
