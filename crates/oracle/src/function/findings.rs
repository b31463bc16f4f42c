//! Turns what a run saw into a report's coverage, planted faults and blind spots.

use super::case::Case;
use super::case_text;
use super::imports::{is_pure, reaches_outside};
use super::pair::{Notes, ORIGINAL, REBUILD};
use super::signature::Domain;
use super::wire::{Fate, Fault, Standing, Survey};
use crate::{Coverage, Function, Harness, Report, Spot, SpotKind};

pub(crate) fn add_original(report: &mut Report, survey: &Survey) {
    for way in &survey.ways {
        let excuse = |kind, why: &str| Spot::at(kind, way.address, format!("{}: {}, {why}", way.condition, way.missed));
        match way.standing {
            Standing::BySignature => report.excused.push(excuse(SpotKind::Signature, "which the signature rules out")),
            Standing::ByDomain => report.excused.push(excuse(SpotKind::Domain, "which the domain rules out")),
            Standing::StackProtector => {
                report.excused.push(excuse(SpotKind::StackProtector, "which is a stack-protector failure"))
            }
            Standing::Seen => report.coverage.taken += 1,
            Standing::Dead => report.blind_spots.push(excuse(SpotKind::Condition, "and it looks like dead code")),
            Standing::Missed | Standing::Guard => {
                report.blind_spots.push(Spot::at(
                    SpotKind::Condition,
                    way.address,
                    format!("{}: {}", way.condition, way.missed),
                ));
            }
        }
    }
    report.coverage.total = survey.ways.len() - report.excused.len();
    report
        .blind_spots
        .extend(survey.unmeasured.iter().map(|(address, why)| Spot::at(SpotKind::Unmeasured, *address, why)));
    report.blind_spots.splice(..0, survey.notes.iter().map(|note| Spot::new(SpotKind::Unmeasured, note)));
    let effects: Vec<&str> = survey.imports.iter().map(String::as_str).filter(|import| !is_pure(import)).collect();
    if !effects.is_empty() {
        let what = format!("the original calls {}, whose effects are not compared", effects.join(", "));
        report.blind_spots.push(Spot::new(SpotKind::Unmeasured, what));
    }
    if !survey.imports.is_empty() {
        let imports = survey.imports.join(", ");
        report.limitations.push(format!("Coverage and planted faults stop at the original's calls to {imports}."));
    }
}

/// `lines` has each way's place in the rebuild's own source, or `None` where it is a library's.
pub(super) fn add_rebuild(report: &mut Report, survey: &Survey, lines: &[Option<String>]) {
    let (mut coverage, mut guards) = (Coverage::default(), 0);
    for (way, line) in survey.ways.iter().zip(lines).filter(|(_, line)| line.is_some()) {
        match way.standing {
            Standing::Seen => coverage.taken += 1,
            Standing::Guard => {
                guards += 1;
                continue;
            }
            Standing::Missed => {
                let what = format!("in the rebuild, {}: {}", way.condition, way.missed);
                report.blind_spots.push(Spot { line: line.clone(), ..Spot::new(SpotKind::RebuildCondition, what) });
            }
            _ => continue,
        }
        coverage.total += 1;
    }
    report.rebuild_coverage = Some(coverage);
    report.blind_spots.extend(survey.notes.iter().map(|note| Spot::new(SpotKind::Unmeasured, note)));
    let effects: Vec<&str> =
        survey.imports.iter().map(String::as_str).filter(|import| reaches_outside(import)).collect();
    if !effects.is_empty() {
        let what = format!("the rebuild calls {}, whose effects are not compared", effects.join(", "));
        report.blind_spots.push(Spot::new(SpotKind::Unmeasured, what));
    }
    if guards > 0 {
        report.limitations.push(format!(
            "The rebuild has {guards} checks that lead only to an abort or a panic; no case set one off."
        ));
    }
}

pub(crate) fn add_faults(report: &mut Report, faults: &[Fault], fates: &[Option<Fate>]) {
    report.planted.total = faults.len();
    for (fault, fate) in faults.iter().zip(fates) {
        let spot = |kind, how: &str| Spot::at(kind, fault.address, format!("{}: {how}", fault.text));
        match fate {
            Some(Fate::Caught(_)) => report.planted.caught += 1,
            Some(Fate::Harmless(_)) => {
                report.planted.harmless += 1;
                report.planted.survivors.push(spot(SpotKind::Harmless, "it acted differently, and no result changed"));
            }
            Some(Fate::Unexercised) => {
                let spot = spot(SpotKind::Undecided, "no case made it act differently");
                report.blind_spots.push(spot.clone());
                report.planted.survivors.push(spot);
            }
            None => {}
        }
    }
    if let untried @ 1.. = fates.iter().filter(|fate| fate.is_none()).count() {
        report.blind_spots.push(Spot::new(SpotKind::Unfinished, format!("{untried} planted faults were not tried")));
    }
}

/// A rebuild that does not call a stub differs, which surprises whoever put a prototype in a header for another reason.
pub(super) fn add_stubs_to_difference(report: &mut Report, harness: &Harness, linked: &[String]) {
    let stubs: Vec<&str> = harness.stubbed(linked).map(|(name, _)| name.as_str()).collect();
    report.limitations.extend((!stubs.is_empty()).then(|| {
        format!(
            "Calls to {} are compared and not run, since each prototype that is declared is a stub. Remove one to run its code.",
            stubs.join(", ")
        )
    }));
}

/// Says what a harness leaves out. `linked` is what its driver takes from the original.
pub(super) fn add_harness(report: &mut Report, harness: &Harness, linked: &[String]) {
    let stubs: Vec<&str> = harness.stubbed(linked).map(|(name, _)| name.as_str()).collect();
    if !stubs.is_empty() {
        report.limitations.push(format!("Calls to {} were compared, and their code was not run.", stubs.join(", ")));
    }
    if harness.driver.is_some() {
        report.limitations.push(format!("Only what the driver uses was compared: {}.", linked.join(", ")));
        if report.planted.total > 0 && report.planted.caught == 0 {
            let what = "no planted fault changed what the driver reported; have it report what the calls give";
            report.blind_spots.insert(0, Spot::new(SpotKind::Unmeasured, what));
        }
    }
    report.limitations.extend(harness.limitations.iter().cloned());
}

pub(super) fn add_notes(report: &mut Report, Function { signature, harness, .. }: &Function, notes: &Notes) {
    let show = |case: &Case| crate::report::abridge(&case_text::write(signature, case).to_string());
    let mut spots = Vec::new();
    let mut add = |kind, case: &Option<Case>, what: &str, advice: &str| {
        spots.extend(case.as_ref().map(|case| Spot::new(kind, format!("{what} on {}{advice}", show(case)))));
    };
    add(
        SpotKind::Unstable,
        &notes.unstable[ORIGINAL],
        "the original disagrees with itself",
        "; it may read the time, random numbers or memory that was never set",
    );
    add(
        SpotKind::Unstable,
        &notes.unstable[REBUILD],
        "the rebuild disagrees with itself",
        "; look for undefined behaviour, or for state kept between calls",
    );
    add(SpotKind::Unfinished, &notes.unfinished, "a side did not finish", "; a domain can leave such inputs out");
    add(
        SpotKind::Unmeasured,
        &notes.trespassed,
        &format!("both sides touched memory that is not theirs ({})", notes.trespass),
        "; give each buffer the length that the function needs, or leave such inputs out with a domain",
    );
    add(
        SpotKind::Unmeasured,
        &notes.undeclared,
        if signature.rich {
            "the original reads an argument or a field that is not declared"
        } else {
            "the original reads an argument that the signature lacks"
        },
        "; declare it",
    );
    let flat = || signature.result.is_some() || signature.params.iter().any(|param| param.kind.is_writable());
    if !harness.as_ref().map_or_else(flat, |harness| harness.compares) {
        spots.push(Spot::new(
            SpotKind::Unmeasured,
            "the signature has no result and no writable buffer, so nothing is compared",
        ));
    }
    if notes.wrote_globals {
        spots.push(Spot::new(
            SpotKind::Unmeasured,
            "the original writes global data, which is reset for each case and not compared; declare the global",
        ));
    }
    if !notes.returned && report.cases > 0 {
        spots.push(Spot::new(SpotKind::Unmeasured, "the original returned from no case"));
    }
    report.blind_spots.splice(..0, spots);
    let failed = notes.failed.as_ref().map(show);
    report
        .limitations
        .extend(failed.map(|case| format!("Both sides fail on some cases, such as {case}; that counts as agreement.")));
    for (index, param) in signature.params.iter().enumerate().filter(|(_, param)| param.domain.is_none()) {
        if let Some(Domain::Int(_, longest)) = signature.generated(index) {
            report
                .limitations
                .push(format!("{} was generated up to a length of {longest}; a domain can raise that.", param.name));
        }
    }
}
