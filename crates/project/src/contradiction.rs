//! Holds checks of bytes to each other: what one infers about a name, no other may deny.

use std::collections::{BTreeMap, HashMap};

use matching::Binding;
use miette::Result;

use crate::Context;
use crate::bytes::Matched;
use crate::standing::{About, Checks, Standing, State};

/// Why each check, by its place, cannot stand beside the others: a name has two addresses, or two variables one.
fn contradictions(standings: &[Standing]) -> BTreeMap<usize, String> {
    let mut groups: HashMap<(&str, String), Vec<(usize, &Binding)>> = HashMap::new();
    for (place, standing) in standings.iter().enumerate() {
        let Some((original, _)) = &standing.about.place else { continue };
        for binding in &standing.about.bindings {
            let keys = [Some(binding.name.clone()), binding.variable.then(|| binding.address.to_string())];
            for key in keys.into_iter().flatten() {
                groups.entry((original, key)).or_default().push((place, binding));
            }
        }
    }
    // What a check is about outweighs what another only infers, and a pass outweighs what is unsettled.
    let weight = |(place, binding): &(usize, &Binding)| {
        let standing = &standings[*place];
        let is_subject = standing.about.place.as_ref().is_some_and(|(_, address)| *address == binding.address.0);
        (is_subject, standing.state != State::Unchecked)
    };
    let mut found = BTreeMap::new();
    for group in groups.values().filter(|group| group.iter().any(|(_, binding)| *binding != group[0].1)) {
        for one in group {
            let clashes = |other: &&(usize, &Binding)| {
                other.0 != one.0
                    && (other.1.name == one.1.name) != (other.1.address == one.1.address)
                    && weight(other) >= weight(one)
            };
            if let Some((place, other)) = group.iter().find(clashes) {
                let ours = one.1;
                let name = &standings[*place].name;
                found.insert(
                    one.0,
                    format!(
                        "has {} at {}; the check {name} has {} at {}",
                        ours.name, ours.address, other.name, other.address
                    ),
                );
            }
        }
    }
    found
}

/// One name must mean one address across all checks.
pub(crate) fn contradict(standings: &mut [Standing]) {
    let mut found = contradictions(standings);
    for (place, standing) in standings.iter_mut().enumerate() {
        match found.remove(&place) {
            Some(why) => (standing.state, standing.reason) = (State::Differs, Some(why)),
            None if standing.about.was_contradicted => {
                (standing.state, standing.reason) =
                    (State::Stale, Some("the check that contradicted it has changed".into()));
            }
            None => {}
        }
    }
}

/// Why a result that is about to be saved cannot stand beside the project's checks.
pub(crate) fn rival(context: &Context, matched: &Matched) -> Result<Option<String>> {
    let placed: Vec<_> = matched.report.bindings.iter().map(|it| (it.name.clone(), it.address.to_string())).collect();
    let mut names = context.ledger.checks_that_place(&placed)?;
    names.retain(|name| Some(name) != matched.check.as_ref());
    if names.is_empty() {
        return Ok(None);
    }
    let mut checks = Checks::of_project(context)?;
    names.retain(|name| checks.names.contains(name));
    let mut standings = checks.standings(context, &names)?;
    let place = Some((matched.original_path().to_owned(), matched.address.0));
    let about = About { place, bindings: matched.report.bindings.clone(), ..About::default() };
    let state = if matched.report.verdict == matching::Verdict::Exact { State::Exact } else { State::Unchecked };
    standings.push(Standing { state, about, ..Standing::stale("") });
    Ok(contradictions(&standings).remove(&(standings.len() - 1)))
}
