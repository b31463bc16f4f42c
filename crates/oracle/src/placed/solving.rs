//! The solver's part in a check with a signature, where the function takes only numbers.
//!
//! The rebuild then stands alone: none of its names means anything of the original's. What the solver finds is only a
//! case, which the processor then judges as it does any other.

use machine::{Counterexample, Findings};
use miette::Result;
use serde_json::Value as Json;

use super::Placed;
use super::worker::{Request, Standing};
use crate::cases::Given;
use crate::verdict::{Found, Proof, Record};
use crate::{Function, Original, Rebuild, Search, Session};

/// Each gives the solver one more path.
const BATCHES: usize = 8;

enum Solved {
    Case(Json),
    Proof(Proof),
}

/// `record` is what the search on the processor found.
pub(crate) fn add_to(
    mut record: Record,
    session: Session<'_>,
    original: &Original,
    function: &Function,
    rebuild: &Rebuild,
    search: &Search,
) -> Result<Record> {
    let signature = &function.signature;
    let takes_numbers = !signature.rich && signature.params.iter().all(|param| !param.kind.is_pointer());
    let is_open =
        takes_numbers && search.generate && rebuild.is_c_or_cpp() && matches!(record.found, Found::NoDifference(_));
    let (Some(placed), true) = (&search.solvable, is_open) else { return Ok(record) };
    (session.progress)("asking the solver");
    match solve(session, original, placed, rebuild, search) {
        Ok(Solved::Proof(proof)) => record.proof = proof,
        Ok(Solved::Case(case)) if crate::function::case_text::read(signature, &case).is_ok() => {
            let only =
                Search { cases: Given::numbered(&[case]), remembered: Vec::new(), generate: false, ..search.clone() };
            let judged = crate::function::verify(session, original, function, rebuild, &only)?;
            if matches!(judged.found, Found::Difference { .. }) {
                record.found = judged.found;
            }
        }
        Ok(Solved::Case(_)) => {}
        // The verdict of the search stands without it.
        Err(error) => record.proof.gap = error.to_string().lines().next().map(String::from),
    }
    session.check().map(|()| record)
}

fn solve(
    session: Session<'_>,
    original: &Original,
    placed: &Placed,
    rebuild: &Rebuild,
    search: &Search,
) -> Result<Solved> {
    let mut worker = super::start(session, original, placed, rebuild, search)?;
    for _ in 0..BATCHES {
        session.check()?;
        if worker.ask::<Standing>(&Request::Batch(usize::MAX))?.is_settled {
            break;
        }
    }
    if let Some(Counterexample { arguments, .. }) = worker.ask(&Request::Counterexample)? {
        return Ok(Solved::Case(arguments.iter().map(|text| text.parse().unwrap_or(Json::Null)).collect()));
    }
    let Findings { is_proved, gap, assumptions, .. } = worker.ask(&Request::Findings)?;
    let assumptions = if is_proved { assumptions } else { Vec::new() };
    Ok(Solved::Proof(Proof { holds: is_proved, gap: gap.map(|gap| gap.to_string()), assumptions }))
}
