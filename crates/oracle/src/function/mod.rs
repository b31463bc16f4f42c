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
pub(crate) mod solver;
mod starving;
pub(crate) mod surveyed;
pub(crate) mod values;
pub(crate) mod wire;

use miette::Result;
use serde_json::Value as Json;

use self::case::Case;
use self::search::Run;
use self::side::Side;
use self::solver::Solver;
use self::wire::{Batch, Entry, Load, Mode};
use crate::cases::Given;
use crate::rebuild::Built;
use crate::search::Known;
use crate::verdict::Record;
use crate::{Function, Original, Rebuild, Search, Session, Signature};

/// A side's name in messages.
const REBUILD: &str = "the rebuild";

fn start_original(session: Session<'_>, original: &Original, function: &Function) -> Result<Side> {
    let entry = Entry::Original { address: function.address };
    let load = Load { signature: function.signature.clone(), file: original.place(), guide: None, entry };
    let sandbox = original.sandbox(session)?;
    let runner = crate::harness::guest::runner(session, &function.harness, function.harness.platform, &sandbox, load)?;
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
    function.harness.linked.clone_from(&ours.constants.linked);
    let (mut built, sandbox) = rebuild.prepare(session, original, &ours.sandbox, Some(&function))?;
    let runner = built.runner(session, &sandbox, &function)?;
    let mut theirs = Side::start(REBUILD, sandbox, runner)
        .map_err(|error| built.refuse_if_original_was_touched().err().unwrap_or(error))?;
    if built.imports().iter().any(|import| crate::rebuild::starts_programs(import)) {
        crate::rebuild::refuse_starting_programs(&ours.imports()?, &theirs.imports()?)?;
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
    let signature = &function.signature;
    let cases = read_cases(&function.signature, &Given::numbered(cases))?;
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
    solver: Option<Solver<'_>>,
) -> Result<Record> {
    let unbounded = function.signature.unbounded();
    let known = Known::read(search, |json| {
        let case = case_text::read(&unbounded, json)?;
        Ok(case_text::outside_domain(&function.signature, &case).is_none().then_some(case))
    })?;
    let (sides, built) = start_both(session, original, function, rebuild)?;
    let mut run = Run::new(session, search, function, sides, built, &rebuild.literals());
    run.solver = solver;
    crate::search::run(session, search, known, run)
}
