//! When two outcomes that are not the same text still agree.

use serde_json::Value as Json;

const ENGINE: &str = "$EngineError";

#[derive(PartialEq, Eq)]
pub(super) enum Likeness {
    Same,
    /// Their objects have the same keys in another order, which a caller could see and few do.
    Reordered,
    Different,
}

pub(super) fn parse(outcome: &str) -> Json {
    serde_json::from_str(outcome).unwrap_or_else(|_| outcome.into())
}

/// The engine's messages name variables, so where the original fails in the engine, only the error's kind must match.
fn align(original: &mut Json, rebuild: &mut Json) {
    let name = |error: &Json| Some(error.get(ENGINE).or(error.get("$Error"))?.get("name")?.clone());
    if original.get(ENGINE).is_some() && name(original) == name(rebuild) {
        return rebuild.clone_from(original);
    }
    match (original, rebuild) {
        (Json::Object(ours), Json::Object(theirs)) => {
            for (key, ours) in ours {
                theirs.get_mut(key).into_iter().for_each(|theirs| align(ours, theirs));
            }
        }
        (Json::Array(ours), Json::Array(theirs)) => {
            ours.iter_mut().zip(theirs).for_each(|(ours, theirs)| align(ours, theirs))
        }
        _ => {}
    }
}

pub(super) fn compare(original: &str, rebuild: &str) -> Likeness {
    if original == rebuild {
        return Likeness::Same;
    }
    let (mut ours, mut theirs) = (parse(original), parse(rebuild));
    align(&mut ours, &mut theirs);
    let texts = [&ours, &theirs].map(Json::to_string);
    match () {
        () if texts[0] == texts[1] => Likeness::Same,
        () if ours == theirs => Likeness::Reordered,
        () => Likeness::Different,
    }
}

/// An outcome that someone wrote down. A bare value stands for a result.
pub(crate) fn respell(claimed: &Json) -> Json {
    let is_outcome =
        ["result", "threw", "resolved", "rejected", "pending"].iter().any(|key| claimed.get(key).is_some());
    if is_outcome { claimed.clone() } else { serde_json::json!({ "result": claimed }) }
}
