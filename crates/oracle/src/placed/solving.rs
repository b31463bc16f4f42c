//! A check with a signature, with the solver's help where the function takes only numbers, buffers and strings.
//!
//! The rebuild then stands alone: none of its names means anything of the original's.

use machine::{Findings, Solved};
use miette::Result;

use super::worker::Request;
use crate::function::solver::{Solution, Solver};
use crate::verdict::{Proof, Record};
use crate::{Function, Original, Rebuild, Search, Session};

pub(crate) fn verify(
    session: Session<'_>,
    original: &Original,
    function: &Function,
    rebuild: &Rebuild,
    search: &Search,
) -> Result<Record> {
    let placed = search.solvable.as_ref().filter(|_| !function.signature.rich && rebuild.is_c_or_cpp());
    let solve = placed.map(|placed| {
        move |asked| {
            let mut worker = super::start(session, original, placed, rebuild, search)?;
            worker.ask::<()>(&Request::Within(search.budget.overtime()))?;
            let Solved { calls, ruled_out } = worker.ask(&Request::Solve(asked))?;
            let Findings { is_proved, gap, assumptions, .. } = worker.ask(&Request::Findings)?;
            let assumptions = if is_proved { assumptions } else { Vec::new() };
            let proof = Proof { holds: is_proved, gap: gap.map(|gap| gap.to_string()), assumptions };
            Ok(Solution { calls, ruled_out, proof })
        }
    });
    crate::function::verify(session, original, function, rebuild, search, solve.as_ref().map(|it| it as Solver<'_>))
}
