//! Turns what a run of two JavaScript functions saw into a report's coverage, planted faults and blind spots.

use miette::Result;

use super::original::Map;
use super::planting::{Fate, Fault};
use super::search::Run;
use super::side::{Side, TIME_ZONE};
use super::signature::Signature;
use super::source::Role;
use super::survey::{Remark, Survey};
use super::value::Value;
use crate::cases::Given;
use crate::report::abridge;
use crate::{Rebuild, Report, Spot, SpotKind};

const QUOTED_CHARACTERS: usize = 70;
const LOCATED: usize = 32;

fn said(side: &Side<'_>, (place, what): &Remark) -> String {
    let code = side.quote(*place).split_whitespace().take(QUOTED_CHARACTERS).collect::<Vec<_>>().join(" ");
    let short: String = code.chars().take(QUOTED_CHARACTERS).collect();
    format!("{short}{}: {what}", if short.len() < code.len() { "…" } else { "" })
}

pub(super) fn add_original(report: &mut Report, run: &Run<'_>, map: &Map, survey: &Survey, faults: &[(Fault, Fate)]) {
    let (side, arity) = (&run.sides[0], run.signature.arity());
    let spot =
        |kind, remark: &Remark| Spot { line: map.line(&side.text, remark.0.0), ..Spot::new(kind, said(side, remark)) };
    report.coverage = survey.coverage;
    report.blind_spots.extend(survey.missed.iter().map(|remark| spot(SpotKind::Condition, remark)));
    report.excused.extend(survey.excused.iter().map(|(kind, remark)| spot(*kind, remark)));
    let unmeasured = survey.reach.unmeasured.iter().map(|(place, what)| (*place, format!("the original {what}")));
    report.blind_spots.extend(unmeasured.map(|remark| spot(SpotKind::Unmeasured, &remark)));
    let undeclared = survey.reach.read_params.iter().filter(|(index, _)| arity.is_some_and(|arity| *index >= arity));
    let what = "the original reads this parameter, which the signature lacks; declare it, if only as undefined";
    report.blind_spots.extend(undeclared.map(|(_, place)| spot(SpotKind::Unmeasured, &(*place, what.into()))));
    let what = "the original changes its `this`, which is not compared; declare it, as in f(this: TYPE)";
    let this = survey.reach.changes_this.filter(|_| !run.signature.has_this());
    report.blind_spots.extend(this.map(|place| spot(SpotKind::Unmeasured, &(place, what.into()))));
    if survey.reach.ran.is_empty() {
        let what = "none of the original's own code ran, so there is no coverage and no planted fault";
        report.blind_spots.push(Spot::new(SpotKind::Unmeasured, what));
    }
    report.planted.total = faults.len();
    for ((mark, _), fate) in faults {
        let mark = &side.probed.marks[*mark];
        let survivor = |kind, how: &str| spot(kind, &(mark.place, format!("{}; {how}", mark.what)));
        match fate {
            Fate::Caught => report.planted.caught += 1,
            Fate::Harmless => {
                report.planted.harmless += 1;
                report
                    .planted
                    .survivors
                    .push(survivor(SpotKind::Harmless, "it acted differently, and no result changed"));
            }
            Fate::Unexercised => {
                let how = if mark.role == Role::Literal {
                    "no result showed this constant"
                } else {
                    "no case made it act differently"
                };
                report.planted.survivors.push(survivor(SpotKind::Undecided, how));
                report.blind_spots.push(survivor(SpotKind::Undecided, how));
            }
            Fate::Untried => {}
        }
    }
    if let untried @ 1.. = faults.iter().filter(|(_, fate)| *fate == Fate::Untried).count() {
        report
            .blind_spots
            .insert(0, Spot::new(SpotKind::Unfinished, format!("{untried} planted faults were not tried")));
    }
}

pub(super) fn add_rebuild(report: &mut Report, side: &mut Side<'_>, rebuild: &Rebuild, survey: &Survey) -> Result<()> {
    let missed = survey.missed.iter().map(|remark| (SpotKind::RebuildCondition, remark));
    let remarks: Vec<_> =
        missed.chain(survey.reach.unmeasured.iter().map(|remark| (SpotKind::Unmeasured, remark))).collect();
    let places = side.locate(&remarks.iter().take(LOCATED).map(|(_, (place, _))| place.0).collect::<Vec<_>>())?;
    for (index, (kind, remark)) in remarks.into_iter().enumerate() {
        let line = places.get(index).and_then(|place| rebuild.quote(place));
        report.blind_spots.push(Spot { line, ..Spot::new(kind, format!("in the rebuild, {}", said(side, remark))) });
    }
    report.rebuild_coverage = Some(survey.coverage);
    Ok(())
}

pub(super) fn add_notes(report: &mut Report, run: &Run<'_>, map: &Map) {
    let (troubles, mut spots) = (&run.troubles, Vec::new());
    let mut add = |kind, case: &Option<Value>, what: &str, advice: &str| {
        spots.extend(
            case.as_ref()
                .map(|case| Spot::new(kind, format!("{what} on {}{advice}", abridge(&case.write().to_string())))),
        );
    };
    add(SpotKind::Unfinished, &troubles.unfinished, "a side did not finish", "; a domain can leave such inputs out");
    add(SpotKind::Unstable, &troubles.unstable[0], "the original disagrees with itself", "");
    add(
        SpotKind::Unstable,
        &troubles.unstable[1],
        "the rebuild disagrees with itself",
        "; look for state kept between calls",
    );
    add(SpotKind::Unmeasured, &troubles.reordered, "the two give an object's keys in different orders", "");
    let mut unmeasured = |what: String| spots.push(Spot::new(SpotKind::Unmeasured, what));
    if run.returned * 20 < run.compared {
        unmeasured(format!(
            "the original threw on nearly every case: it returned from {} of {}",
            run.returned, run.compared
        ));
    }
    if let [only] = &run.outcomes[..]
        && !run.signature.fields.is_empty()
    {
        unmeasured(format!("the original gave {} on every case, so what it does may not show", abridge(only)));
    }
    for side in &run.sides {
        let (name, list) = (side.name, |kind| Some(abridge(&side.noted(kind).join(", "))).filter(|it| !it.is_empty()));
        list("stub").into_iter().for_each(|stubs| {
            unmeasured(format!("{name} uses the value of {stubs}, which a stub makes up; add `declare const NAME: TYPE` to the signature"));
        });
        list("stub at load").into_iter().for_each(|stubs| {
            unmeasured(format!("while loading, {name} uses the value of {stubs}, which a stub makes up"))
        });
        side.noted("opaque").into_iter().for_each(|what| unmeasured(format!("{name} hands out {what}")));
    }
    if let patterns @ [_, ..] = &run.sides[0].noted("pattern")[..] {
        unmeasured(format!(
            "the original puts together {}, in which no faults were planted",
            abridge(&patterns.join(", "))
        ));
    }
    if !map.lifted.changed_elsewhere.is_empty() {
        let names = abridge(&map.lifted.changed_elsewhere.join(", "));
        unmeasured(format!("code that was not lifted changes {names}; only the first value of each was tried"));
    }
    report.blind_spots.splice(..0, spots);
    if !map.lifted.free.is_empty() {
        let names = abridge(&map.lifted.free.join(", "));
        report
            .limitations
            .push(format!("The functions around it give it {names}. Those were globals here: stubs, unless declared."));
    }
    report.limitations.push(format!(
        "Results, exceptions, changes to arguments and calls to stubs were compared, in the time zone {TIME_ZONE}. The engine's own \
         errors were compared by name. Code that runs only while loading has faults in its constants alone."
    ));
}

/// A case that was seen or written down, and that the types do not allow, suggests that they are too narrow.
pub(super) fn add_passed_over(report: &mut Report, signature: &Signature, cases: &[&Given]) {
    let unbounded = signature.without_domains();
    let (bounded, untyped): (Vec<&Given>, Vec<_>) =
        cases.iter().partition(|case| matches!(unbounded.read_case(&case.json), Ok(Some(_))));
    if let [first, ..] = untyped[..] {
        let (count, shown) = (untyped.len(), abridge(&first.json.to_string()));
        let what = format!("{count} given cases do not fit the signature, and were not run; {}: {shown}", first.origin);
        report.blind_spots.insert(0, Spot::new(SpotKind::Unmeasured, what));
    }
    if !bounded.is_empty() {
        report.limitations.push(format!("{} given cases are outside the domain, and were not run.", bounded.len()));
    }
}
