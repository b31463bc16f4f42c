//! What a side's cases reached, from V8's counts and the probes' marks, and what they could not have.

use std::collections::HashSet;

use miette::{Result, miette};

use super::planting::Fault;
use super::side::Side;
use super::signature::Signature;
use super::source::{self, Mark, Place, Question, Reach, Role, RuledOut};
use super::types::{Field, Type};
use super::value::Value;
use crate::{Coverage, SpotKind};

const EXCUSES: [(SpotKind, &str); 3] = [
    (SpotKind::Signature, "which no arguments can bring about"),
    (SpotKind::Signature, "which the signature rules out"),
    (SpotKind::Domain, "which the domain rules out"),
];

/// A place in a side's script, and what is to be said of it.
pub(super) type Remark = (Place, String);

#[derive(Default)]
pub(super) struct Survey {
    pub reach: Reach,
    pub coverage: Coverage,
    pub missed: Vec<Remark>,
    pub excused: Vec<(SpotKind, Remark)>,
    pub faults: Vec<Fault>,
}

pub(super) fn holds(outer: Place, inner: Place) -> bool {
    outer.0 <= inner.0 && inner.1 <= outer.1
}

/// V8's blocks take in the punctuation and the `else` around their code. This is the first byte that is neither, nor excused.
fn first_code(side: &Side<'_>, (start, end): Place, dead: &[Place]) -> Option<u32> {
    let mut at = start;
    while at < end {
        let rest = side.quote((at, end));
        at += match dead.iter().find(|(from, to)| (*from..*to).contains(&at)) {
            Some((_, to)) => to - at,
            None if rest.starts_with("else") && !rest[4..].starts_with(char::is_alphanumeric) => 4,
            None if rest.starts_with("//") => rest.find('\n').unwrap_or(rest.len()) as u32,
            None if rest.starts_with("/*") => rest.find("*/").map_or(rest.len(), |end| end + 2) as u32,
            None if rest.starts_with(|c: char| c.is_ascii_whitespace() || "{}();:?&|,".contains(c)) => 1,
            None => return Some(at),
        };
    }
    None
}

fn rules_out(ruled: &RuledOut, mark: &Mark) -> bool {
    let decided = ruled.decided.iter().find(|(place, _)| *place == mark.place).map(|(_, way)| *way);
    ruled.dead.iter().any(|dead| holds(*dead, mark.place))
        || match mark.role {
            Role::Way(way) => decided == Some(!way),
            Role::Fault => decided.is_some(),
            _ => false,
        }
}

fn types(signature: &Signature, fields: &[Field]) -> Vec<Type> {
    let with_absence = |field: &Field| {
        Type::Union(
            [field.of.clone()].into_iter().chain(field.optional.then_some(Type::Only(Value::Undefined))).collect(),
        )
    };
    signature.positional(fields).into_iter().map(with_absence).collect()
}

pub(super) fn survey(
    side: &mut Side<'_>,
    signature: &Signature,
    cases: &[Value],
    trust_domains: bool,
) -> Result<Survey> {
    let counted = side.count(cases)?;
    let wholes = || counted.iter().filter_map(|function| Some((function.entry, *function.blocks.first()?)));
    // The signature says nothing of the calls that a function makes to itself.
    let (entry, calls) = wholes().find(|(entry, _)| *entry).map(|(_, whole)| whole).unzip();
    let recurs = calls != Some(cases.len() as u64);
    let params = [&signature.unbounded, if trust_domains { &signature.fields } else { &signature.unbounded }]
        .map(|it| if recurs { Vec::new() } else { types(signature, it) });
    let text = side.text.clone();
    let ran = wholes().map(|(_, (place, _))| place).collect();
    let names = signature.names.clone();
    let reach: Reach = source::ask(side.sandbox, &Question::Reach { text, ran, entry, params, names })?
        .map_err(|why| miette!(code = "runner_failed", "{} cannot be surveyed: {why}", side.name))?;

    let mut survey = Survey::default();
    let mut unrun = Vec::new();
    let inner = |place: &Place| reach.ran.iter().any(|ran| holds(*ran, *place) && ran != place);
    let nested = side.probed.functions.iter().filter(|it| inner(it) && !reach.ran.contains(it));
    let uncalled: Vec<_> = reach.uncalled.iter().chain(nested).map(|place| (*place, 0)).collect();
    for (block, count) in counted.iter().flat_map(|it| it.blocks.iter().copied()).chain(uncalled) {
        let Some(start) = first_code(side, block, &[]).filter(|_| !unrun.iter().any(|outer| holds(*outer, block)))
        else {
            continue;
        };
        match reach.ruled_out.iter().position(|ruled| first_code(side, block, &ruled.dead).is_none()) {
            _ if count > 0 => survey.coverage.taken += 1,
            Some(why) => {
                survey.excused.push((EXCUSES[why].0, ((start, block.1), format!("it never ran, {}", EXCUSES[why].1))))
            }
            None => survey.missed.push(((start, block.1), "it never ran".into())),
        }
        unrun.extend((count == 0).then_some(block));
    }
    survey.coverage.total = survey.coverage.taken + survey.missed.len();

    let ran: HashSet<_> = reach.ran.iter().copied().collect();
    let regexes: HashSet<_> = side.probed.regexes.iter().map(|regex| regex.probe).collect();
    for (index, mark) in side.probed.marks.iter().enumerate().filter(|(_, mark)| mark.role != Role::Unused) {
        let in_call = mark.owner.is_some_and(|owner| ran.contains(&owner));
        let loaded =
            !in_call && reach.loaded.iter().any(|(place, owner)| holds(*place, mark.place) && *owner == mark.owner);
        // The same expression elsewhere in a bundle shares this one's matches, so it counts only where it is read.
        let is_regex = regexes.contains(&mark.probe);
        let stands_in = |other: &source::Regex| {
            let other = &side.probed.marks[other.probe];
            side.quote(other.place) == side.quote(mark.place)
                && (other.owner.is_some_and(|it| ran.contains(&it))
                    || reach.loaded.iter().any(|(place, _)| holds(*place, other.place)))
        };
        let used = is_regex
            && (side.seen[mark.probe] || side.seen[mark.probe + 1])
            && !side.probed.regexes.iter().any(stands_in);
        if !(in_call || used || (loaded && (is_regex || mark.role == Role::Literal))) {
            continue;
        }
        let excuse = reach.ruled_out.iter().position(|ruled| rules_out(ruled, mark)).filter(|_| !side.seen[index]);
        let never_ran = unrun.iter().any(|block| holds(*block, mark.place));
        match (mark.role, excuse) {
            (Role::Way(_), Some(why)) if !never_ran => {
                survey.excused.push((EXCUSES[why].0, (mark.place, format!("{}, {}", mark.what, EXCUSES[why].1))));
            }
            (_, Some(_)) => {}
            (Role::Way(_), None) => {
                survey.coverage.total += 1;
                survey.coverage.taken += usize::from(side.seen[index]);
                survey.missed.extend((!side.seen[index] && !never_ran).then(|| (mark.place, mark.what.clone())));
            }
            // Code that never ran is a blind spot already.
            _ if never_ran && !side.seen[index] => {}
            _ => survey.faults.push((index, loaded && mark.role == Role::Literal)),
        }
    }
    survey.missed.sort();
    Ok(Survey { reach, ..survey })
}
