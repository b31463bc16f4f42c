//! Answers a verdict's questions from what a run of two JavaScript functions saw.

use miette::Result;

use super::long::Reached;
use super::original::Map;
use super::planting::Fault;
use super::run::Run;
use super::side::{Side, TIME_ZONE};
use super::signature::Signature;
use super::survey::Remark;
use super::value::Value;
use crate::cases::Given;
use crate::report::abridge;
use crate::verdict::Fate;
use crate::{Rebuild, Spot, SpotKind};

const QUOTED_CHARACTERS: usize = 70;
const LOCATED: usize = 32;

fn said(side: &Side<'_>, (place, what): &Remark) -> String {
    let code = side.quote(*place).split_whitespace().take(QUOTED_CHARACTERS).collect::<Vec<_>>().join(" ");
    let short: String = code.chars().take(QUOTED_CHARACTERS).collect();
    format!("{short}{}: {what}", if short.len() < code.len() { "…" } else { "" })
}

fn in_original(run: &Run<'_>, kind: SpotKind, remark: &Remark) -> Spot {
    let side = &run.sides[0];
    Spot { line: run.map.line(&side.text, remark.0.0), ..Spot::new(kind, said(side, remark)) }
}

/// A spot for each of the remarks, with the lines of the first few.
pub(super) fn in_rebuild(
    side: &mut Side<'_>,
    rebuild: &Rebuild,
    kind: SpotKind,
    remarks: &[Remark],
) -> Result<Vec<Spot>> {
    let places = side.locate(&remarks.iter().take(LOCATED).map(|(place, _)| place.0).collect::<Vec<_>>())?;
    let spot = |(index, remark): (usize, &Remark)| {
        let line = places.get(index).and_then(|place| rebuild.quote(place));
        Spot { line, ..Spot::new(kind, format!("in the rebuild, {}", said(side, remark))) }
    };
    Ok(remarks.iter().enumerate().map(spot).collect())
}

fn on_case(kind: SpotKind, case: &Option<Value>, what: &str, advice: &str) -> Option<Spot> {
    Some(Spot::new(kind, format!("{what} on {}{advice}", abridge(&case.as_ref()?.write().to_string()))))
}

/// What a side takes from a stub, and what it runs or hands out that nothing can look into.
fn made_up(side: &Side<'_>) -> Vec<Spot> {
    let name = side.name;
    let mut notes = Vec::new();
    if let stubs @ [_, ..] = &side.noted("stub")[..] {
        let stubs = abridge(&stubs.join(", "));
        notes.push(format!(
            "{name} uses the value of {stubs}, which a stub makes up; add `declare const NAME: TYPE` to the signature"
        ));
    }
    if let stubs @ [_, ..] = &side.noted("stub at load")[..] {
        notes.push(format!(
            "while loading, {name} uses the value of {}, which a stub makes up",
            abridge(&stubs.join(", "))
        ));
    }
    notes.extend(side.noted("opaque").into_iter().map(|what| format!("{name} hands out {what}")));
    notes.extend(side.noted("foreign").into_iter().map(|what| format!("{name} runs {what}, which is not measured")));
    notes.into_iter().map(Spot::unmeasured).collect()
}

pub(super) fn excused(run: &Run<'_>) -> Vec<Spot> {
    run.surveyed.excused.iter().map(|(kind, remark)| in_original(run, *kind, remark)).collect()
}

pub(super) fn uncompared(run: &Run<'_>) -> Vec<Spot> {
    let mut spots = Vec::from_iter(run.troubles.untyped.clone());
    spots.extend(made_up(&run.sides[0]));
    let reordered = "the two give an object's keys in different orders";
    spots.extend(on_case(SpotKind::Unmeasured, &run.troubles.reordered, reordered, ""));
    if let [only] = &run.outcomes[..]
        && !run.signature.fields.is_empty()
    {
        let only = abridge(only);
        spots.push(Spot::unmeasured(format!("the original gave {only} on every case, so what it does may not show")));
    }
    if !run.map.lifted.changed_elsewhere.is_empty() {
        let names = abridge(&run.map.lifted.changed_elsewhere.join(", "));
        let what = format!("code that was not lifted changes {names}; only the first value of each was tried");
        spots.push(Spot::unmeasured(what));
    }
    let reach = &run.surveyed.reach;
    let mut remarks: Vec<Remark> =
        reach.unmeasured.iter().map(|(at, what)| (*at, format!("the original {what}"))).collect();
    for (index, place) in &reach.read_params {
        if run.signature.arity().is_some_and(|arity| *index >= arity) {
            let what = "the original reads this parameter, which the signature lacks; declare it, if only as undefined";
            remarks.push((*place, what.into()));
        }
    }
    if let Some(place) = reach.changes_this
        && !run.signature.has_this()
    {
        let what = "the original changes its `this`, which is not compared; declare it, as in f(this: TYPE)";
        remarks.push((place, what.into()));
    }
    spots.extend(remarks.iter().map(|remark| in_original(run, SpotKind::Unmeasured, remark)));
    spots
}

/// What the rebuild may do besides, apart from what its survey shows.
pub(super) fn more(run: &Run<'_>) -> Vec<Spot> {
    let what = "the rebuild disagrees with itself";
    let unstable = on_case(SpotKind::Unstable, &run.troubles.unstable[1], what, "; look for state kept between calls");
    let mut spots: Vec<_> = unstable.into_iter().chain(made_up(&run.sides[1])).collect();
    let [ours, theirs] = run.sides.each_ref().map(|side| side.noted("call at load"));
    for stub in theirs.into_iter().filter(|stub| !ours.contains(stub)) {
        let stub = abridge(stub);
        spots.push(Spot::unmeasured(format!("while loading, the rebuild calls {stub}, and the original does not")));
    }
    spots
}

/// Where the inputs were less rough than callers' may be. What the original does not cope with is no blind spot.
pub(super) fn tame(run: &mut Run<'_>) -> Vec<Spot> {
    let Run { troubles, limitations, .. } = run;
    for (circumstance, count) in &troubles.uncoped {
        let when = circumstance.words();
        limitations
            .push(format!("Outside this verdict: {count} cases that the original does not cope with when {when}."));
    }
    for Reached { path, length, .. } in &troubles.shortened {
        let how = length.map_or("at great length".into(), |length| format!("with more than {length} items"));
        limitations.push(format!("Outside this verdict: {path} {how}; the original ran out of time or stack on more."));
    }
    if !troubles.never_long.is_empty() {
        let paths = abridge(&troubles.never_long.join(", "));
        limitations.push(format!("Outside this verdict: very long values of {paths}."));
    }
    let advice = "; make it about as fast as the original, or bound that length with a domain";
    on_case(SpotKind::Unfinished, &troubles.slow, "only the original finished", advice).into_iter().collect()
}

pub(super) fn unexercised(run: &Run<'_>) -> Vec<Spot> {
    let troubles = &run.troubles;
    let mut spots = Vec::new();
    let advice = "; a domain can leave such inputs out";
    spots.extend(on_case(SpotKind::Unfinished, &troubles.unfinished, "a side did not finish", advice));
    spots.extend(on_case(SpotKind::Unstable, &troubles.unstable[0], "the original disagrees with itself", ""));
    if run.returned * 20 < run.count.compared {
        let Run { returned, count, .. } = run;
        let what =
            format!("the original threw on nearly every case: it returned from {returned} of {}", count.compared);
        spots.push(Spot::unmeasured(what));
    }
    spots.extend(run.surveyed.missed.iter().map(|remark| in_original(run, SpotKind::Condition, remark)));
    spots
}

pub(super) fn noticed(run: &Run<'_>, faults: &[(Fault, Fate)]) -> Result<Vec<(Spot, Fate)>, String> {
    if run.surveyed.reach.ran.is_empty() {
        return Err("none of the original's own code ran, so there is no coverage and no planted fault".into());
    }
    let mut fates = Vec::new();
    for ((mark, _), fate) in faults {
        let mark = &run.sides[0].probed.marks[*mark];
        fates.push((in_original(run, SpotKind::Undecided, &(mark.place, mark.what.clone())), *fate));
    }
    for pattern in run.sides[0].noted("pattern") {
        let what = format!("the original puts together {}", abridge(pattern));
        fates.push((Spot::unmeasured(what), Fate::Undecided("no faults were planted in it")));
    }
    Ok(fates)
}

pub(super) fn limitations(map: &Map) -> Vec<String> {
    let mut limitations = Vec::new();
    if !map.lifted.free.is_empty() {
        let names = abridge(&map.lifted.free.join(", "));
        limitations
            .push(format!("The functions around it give it {names}. Those were globals here: stubs, unless declared."));
    }
    limitations.push(format!(
        "Results, exceptions, changes to arguments and calls to stubs were compared, in the time zone {TIME_ZONE}. The engine's own \
         errors were compared by name. Code that runs only while loading has faults in its constants alone."
    ));
    limitations.push(
        "Outside this verdict: stack traces; what a module does while it loads, short of calling a stub; and inputs that \
         are cyclic, sparse or very deep, or that change during the call."
            .into(),
    );
    limitations
}

/// A case that was seen or written down, and that the types do not allow, suggests that they are too narrow.
/// Such cases are taken out of `outside`.
pub(super) fn untyped(signature: &Signature, outside: &mut Vec<&Given>) -> Option<Spot> {
    let unbounded = signature.without_domains();
    let untyped: Vec<_> =
        outside.extract_if(.., |case| !matches!(unbounded.read_case(&case.json), Ok(Some(_)))).collect();
    let first = untyped.first()?;
    let shown = abridge(&first.json.to_string());
    let count = untyped.len();
    Some(Spot::unmeasured(format!(
        "{count} given cases do not fit the signature, and were not run; {}: {shown}",
        first.origin
    )))
}
