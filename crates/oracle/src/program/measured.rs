//! Puts what breakpoints and planted faults showed of two whole programs into a report.

use super::tracing::REMEDY;
use super::wire::{FILE_SHIFT, Measure, Reached};
use crate::function::findings;
use crate::function::wire::{Fate, Standing};
use crate::{Coverage, Original, Report, Spot, SpotKind};

pub(crate) fn add_coverage(report: &mut Report, reached: &Reached) {
    findings::add_original(report, &reached.survey);
    report.coverage.total += reached.unreached * 2;
}

pub(crate) fn add_faults(report: &mut Report, reached: &Reached, fates: &[Option<Fate>]) {
    findings::add_faults(report, &reached.survey.faults, fates);
    // The list is cut short, so what speaks for much goes first.
    report.blind_spots.sort_by_key(|spot| spot.address.is_some());
    let unreached = reached.unreached_runs.iter().map(|&(address, count)| {
        let what = format!("{count} conditions in a row were never reached, of {} in all", reached.unreached);
        Spot::at(SpotKind::Condition, address, what)
    });
    report.blind_spots.splice(..0, unreached);
}

pub(crate) fn add_other_libraries(report: &mut Report, reached: &Reached) {
    if !reached.other_libraries.is_empty() {
        let what = format!(
            "the original also loads {}: name a library with --library to measure it and keep it from the rebuild",
            reached.other_libraries.join(", ")
        );
        report.blind_spots.insert(0, Spot::new(SpotKind::Unmeasured, what));
    }
}

/// Two thin programs over one library agree, whether or not anything was rebuilt.
pub(crate) fn add_shared_libraries(report: &mut Report, ours: &Reached, theirs: &Reached) {
    for name in ours.other_libraries.iter().filter(|name| theirs.other_libraries.contains(name)) {
        let what = format!("both sides load {name}, so what it does for them was not rebuilt; --library refuses that");
        report.blind_spots.insert(0, Spot::new(SpotKind::Unmeasured, what));
    }
}

/// `theirs` is what the rebuild reached, if it was traced.
pub(crate) fn add_sides(
    report: &mut Report,
    measures: [&Measure; 2],
    theirs: Option<&Reached>,
    libraries: &[Original],
) {
    let [original, rebuild] = measures;
    if let [Measure::NoPtrace(why), _] | [_, Measure::NoPtrace(why)] = measures {
        let what = format!("ptrace does not work in the sandbox ({why}), so there is no coverage and no planted fault");
        report.blind_spots.insert(0, Spot::new(SpotKind::Unmeasured, what));
        report.limitations.push(format!("To measure a whole program, {REMEDY}."));
    }
    if *original == Measure::NotNative {
        let what = "the original is not a native program, so it has no coverage and no planted faults";
        report.blind_spots.push(Spot::new(SpotKind::Unmeasured, what));
    }
    if let Some(theirs) = theirs {
        let count = |standing| theirs.survey.ways.iter().filter(|way| way.standing == standing).count();
        let Coverage { taken, total } = *report.rebuild_coverage.insert(Coverage {
            taken: count(Standing::Seen),
            total: count(Standing::Seen) + count(Standing::Missed) + theirs.unreached * 2,
        });
        let what = format!("{} ways of the rebuild's conditions were never taken", total - taken);
        report.blind_spots.extend((taken < total).then(|| Spot::new(SpotKind::RebuildCondition, what)));
    } else if *rebuild == Measure::NotNative {
        let what = "the coverage of a whole rebuild that is not native is not measured";
        report.blind_spots.push(Spot::new(SpotKind::Unmeasured, what));
    }
    let names: Vec<_> = libraries.iter().map(|library| library.name.as_str()).collect();
    report.limitations.push(match names.join(", ") {
        names if names.is_empty() => {
            "Coverage and planted faults are those of the program's own file, not of its libraries.".into()
        }
        names => format!("Coverage and planted faults are those of the program's own file and of {names}."),
    });
}

/// A spot's `address` is in the original's own file, so a place in a library goes into its text.
pub(crate) fn name_libraries(report: &mut Report, libraries: &[Original]) {
    for spot in report.spots_mut() {
        let number = spot.address.map_or(0, |address| address >> FILE_SHIFT) as usize;
        if let Some(library) = number.checked_sub(1).and_then(|index| libraries.get(index)) {
            let address = spot.address.take().unwrap_or_default() & ((1 << FILE_SHIFT) - 1);
            spot.what = format!("{} {address:#x}: {}", library.name, spot.what);
        }
    }
}
