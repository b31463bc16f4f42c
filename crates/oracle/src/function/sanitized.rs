//! Runs a build of the rebuild that has the compiler's sanitizers. They see what no outcome shows: a step past a local
//! or a global array, and arithmetic that is undefined and only happens to come out right.

use std::time::Duration;

use miette::Result;
use sandbox::{Command, frame};

use super::case::Case;
use super::case_text;
use super::pair::{PATIENT_MS, Pair, REBUILD};
use super::wire::{Batch, Constants, Feedback, Load, Manner, Mode, Outcomes, Request, Status};
use crate::Spot;
use crate::harness::guest::Start;
use crate::harness::platform::Platform;
use crate::link::{Death, Link};
use crate::rebuild::{Built, Sanitized};
use crate::report::abridge;

const DEADLINE: Duration = Duration::from_secs(60);
const UNDEFINED: &str = ": runtime error: ";

/// The first fault that the sanitizers report on `cases`, or why they could not look although they should have.
pub(super) fn first_fault(
    pair: &Pair,
    built: &Built,
    cases: &[Case],
    limitations: &mut Vec<String>,
) -> Result<Result<Option<Spot>, String>> {
    let sandbox = &pair.sides[REBUILD].sandbox;
    let Some(start) = pair.sides[REBUILD].guest() else { return Ok(Ok(None)) };
    let is_possible = start.platform == Platform::HOST && start.harness.driver.is_none();
    let sanitized = if is_possible { built.sanitized(sandbox)? } else { Sanitized::Impossible };
    let (file, runtime) = match sanitized {
        Sanitized::Built { file, runtime } => (file, runtime),
        Sanitized::Needless => return Ok(Ok(None)),
        Sanitized::Failed(why) => return Ok(Err(unsanitized(&why))),
        Sanitized::Impossible => {
            limitations.push(
                "Outside this verdict: undefined behaviour that changed no result. Sanitizers look for it only in a C or \
                 C++ file that is built for the host, and not under a driver."
                    .into(),
            );
            return Ok(Ok(None));
        }
    };
    let load = Load { file, ..start.load.clone() };
    let mut link = Link::open(sandbox, &Command::worker("oracle").arg("guest"))?;
    link.send(DEADLINE, |to| frame::write(to, &Start { load, preload: Some(runtime), ..start.clone() }));
    match link.receive(DEADLINE, |from| frame::read::<Result<Constants, String>>(from)) {
        Ok(Ok(_)) => {}
        Ok(Err(why)) => return Ok(Err(unsanitized(&why))),
        Err(death) => return Ok(Err(unsanitized(&death.to_string()))),
    }
    let fresh_globals = pair.sides[REBUILD].fresh_globals;
    let request = Request::Run { mode: Mode::Plain { patience_ms: PATIENT_MS }, manner: Manner::Usual, fresh_globals };
    for case in cases {
        let batch = Batch::of(&pair.signature, [case]);
        link.send(DEADLINE, |to| frame::write(to, &request).and_then(|()| frame::write_bytes(to, &batch.bytes)));
        let answer = link.receive(DEADLINE, |from| {
            let mut bytes = Vec::new();
            frame::read_bytes(from, &mut bytes)?;
            frame::read::<Feedback>(from)?;
            Ok(Outcomes::parse(bytes, 1).map(|outcomes| outcomes.get(0).status()))
        });
        let shown = || abridge(&case_text::write(&pair.signature, case).to_string());
        match answer {
            Ok(Some(Status::Returned)) => {}
            Ok(_) => return Ok(Err(format!("with sanitizers, the rebuild did not return from {}", shown()))),
            Err(death) => return Ok(Ok(Some(report(built, &death, &shown())))),
        }
    }
    // An empty request ends the runner, and only then can what it said be read.
    link.send(DEADLINE, |to| frame::write_bytes(to, &[]));
    let said = link.receive(DEADLINE, |from| frame::read::<()>(from)).err().map(|death| death.said).unwrap_or_default();
    if let Some((place, _)) = said.lines().find_map(|line| line.split_once(UNDEFINED)) {
        limitations.push(format!(
            "Outside this verdict: what another compiler makes of the signed overflow at {}. This one, with and without \
             optimisation, gives what the original gives.",
            built.quote(place).unwrap_or_else(|| place.into())
        ));
    }
    Ok(Ok(None))
}

fn unsanitized(why: &str) -> String {
    let why = abridge(why.trim());
    format!("the rebuild was not run with sanitizers, which need the compiler's libasan and libubsan: {why}")
}

/// The fault that ended the runner: `AddressSanitizer: FAULT` with a stack below it, or `PLACE: runtime error: FAULT`.
fn report(built: &Built, death: &Death, case: &str) -> Spot {
    let said = &death.said;
    let stray = said.split_once("AddressSanitizer: ").and_then(|(_, rest)| rest.split_once(' '));
    let undefined = said.lines().filter_map(|line| line.split_once(UNDEFINED)).next_back();
    let (fault, places) = stray.or(undefined.map(|(place, fault)| (fault, place))).unwrap_or((said, ""));
    let fault = abridge(fault.trim_end_matches(':'));
    let line = places.split_whitespace().find_map(|word| built.quote(word));
    Spot { line, ..Spot::unmeasured(format!("the rebuild has undefined behaviour on {case}: {fault}")) }
}
