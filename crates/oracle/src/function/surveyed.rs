//! What a survey of machine code says to a verdict. Functions and whole programs share it.

use super::imports::is_pure;
use super::wire::{Fault, Standing, Survey};
use crate::{Coverage, Spot, SpotKind};

/// The ways of the original's conditions.
#[derive(Default)]
pub(crate) struct Ways {
    pub coverage: Coverage,
    pub missed: Vec<Spot>,
    pub excused: Vec<Spot>,
}

impl Ways {
    pub(crate) fn of(survey: &Survey) -> Ways {
        let mut ways = Ways::default();
        for way in &survey.ways {
            let spot = |kind, why: &str| Spot::at(kind, way.address, format!("{}: {}{why}", way.condition, way.missed));
            match way.standing {
                Standing::BySignature => {
                    ways.excused.push(spot(SpotKind::Signature, ", which the signature rules out"))
                }
                Standing::ByDomain => ways.excused.push(spot(SpotKind::Domain, ", which the domain rules out")),
                Standing::StackProtector => {
                    ways.excused.push(spot(SpotKind::StackProtector, ", which is a stack-protector failure"));
                }
                Standing::BySolver => ways.excused.push(spot(SpotKind::Dead, ", which the solver rules out")),
                Standing::Seen => ways.coverage.taken += 1,
                Standing::Dead => ways.missed.push(spot(SpotKind::Condition, ", and it looks like dead code")),
                Standing::Missed | Standing::Guard => ways.missed.push(spot(SpotKind::Condition, "")),
            }
        }
        ways.coverage.total = survey.ways.len() - ways.excused.len();
        ways
    }
}

/// What the original does that no outcome shows.
pub(crate) fn uncompared(survey: &Survey) -> Vec<Spot> {
    let mut spots: Vec<Spot> = survey.notes.iter().map(Spot::unmeasured).collect();
    spots.extend(survey.unmeasured.iter().map(|(address, why)| Spot::at(SpotKind::Unmeasured, *address, why)));
    let effects: Vec<&str> = survey.imports.iter().map(String::as_str).filter(|import| !is_pure(import)).collect();
    if !effects.is_empty() {
        spots.push(Spot::unmeasured(format!(
            "the original calls {}, whose effects are not compared; declare each as a stub, and for all that prints, \
             --declare 'int printf(const char *, ...);'",
            effects.join(", ")
        )));
    }
    spots
}

pub(crate) fn limitation(survey: &Survey) -> Option<String> {
    let imports = survey.imports.join(", ");
    (!imports.is_empty()).then(|| format!("Coverage and planted faults stop at the original's calls to {imports}."))
}

pub(crate) fn fault(fault: &Fault) -> Spot {
    Spot::at(SpotKind::Undecided, fault.address, &fault.text)
}
