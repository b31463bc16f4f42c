//! Measures the WebAssembly that a script runs: the ways of its conditions, and faults planted in it.

use miette::miette;
use sandbox::Command;
use serde::Deserialize;

use super::run::{BATCH, Run, Stop};
use super::source::Constant;
use super::value::Value;
use crate::verdict::Fate;
use crate::{Coverage, Spot, SpotKind};

/// Nothing steers cases by the module's conditions, so it gets many, with its constants in them.
const CASES: usize = 5 * BATCH;

/// As `runner.js` gives it. Each place comes with what is to be said of it.
#[derive(Default, Deserialize)]
pub(super) struct Measured {
    taken: usize,
    missed: Vec<(String, String)>,
    /// With whether it acted, and whether a result showed it.
    faults: Vec<(String, String, bool, bool)>,
    constants: Vec<f64>,
}

impl Measured {
    pub(super) fn add_to(&self, coverage: &mut Coverage) {
        coverage.taken += self.taken;
        coverage.total += self.taken + self.missed.len();
    }

    pub(super) fn missed(&self, kind: SpotKind) -> Vec<Spot> {
        self.missed.iter().map(|(place, what)| spot(kind, place, what)).collect()
    }

    pub(super) fn fates(&self) -> impl Iterator<Item = (Spot, Fate)> {
        self.faults.iter().map(|(place, what, acted, shown)| {
            let fate = match (acted, shown) {
                (_, true) => Fate::Caught,
                (true, false) => Fate::Harmless,
                (false, false) => Fate::UNEXERCISED,
            };
            (spot(SpotKind::Undecided, place, what), fate)
        })
    }
}

fn spot(kind: SpotKind, place: &str, what: &str) -> Spot {
    Spot { line: Some(place.into()), ..Spot::new(kind, format!("in WebAssembly, {what}")) }
}

impl Run<'_> {
    pub(super) fn measure_wasm(&mut self) -> Result<[Measured; 2], Stop> {
        let mut all: [Measured; 2] = Default::default();
        let sides: Vec<usize> = (0..2).filter(|side| !self.sides[*side].noted("wasm").is_empty()).collect();
        let mut cases: Vec<Value> = [&self.corpus[..], &self.first].concat();
        for side in &sides {
            let side = &mut self.sides[*side];
            for module in side.noted("wasm") {
                let output = side.sandbox.run(&Command::worker("oracle").args(["wasm-whole", module]), &[])?;
                if !output.success() {
                    let why = output.complaint();
                    return Err(miette!(
                        code = "runner_failed",
                        "the WebAssembly of {} cannot be read: {why}",
                        side.name
                    )
                    .into());
                }
            }
            for constant in side.measure_wasm(&cases, false)?.constants {
                self.generator.learn(&Constant::Number(constant));
            }
        }
        if !sides.is_empty() && self.search.generate {
            let of = self.case_type();
            let mut more: Vec<Value> = (0..CASES).map(|_| self.generate(&of)).collect();
            more.retain(|case| self.signature.holds(case));
            self.compare(&more, false)?;
            cases.extend(more);
        }
        for side in sides {
            all[side] = self.sides[side].measure_wasm(&cases, side == 0)?;
        }
        Ok(all)
    }
}
