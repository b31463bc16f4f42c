//! How a call ended, and when two outcomes that are not the same text still agree.

use serde_json::Value as Json;

const ENGINE: &str = "$EngineError";
pub(super) const UNFINISHED: &str = r#"{"failure":"it did not finish"}"#;
/// Only a case that runs alone is told from one that did not finish.
pub(super) const OVERFLOWED: &str = r#"{"failure":"it ran out of stack"}"#;
/// A counterexample shows no more of a collection, or of a text, than this.
const SHOWN_ITEMS: usize = 100;
const SHOWN_CHARACTERS: usize = 1000;
/// Of a longer one, it shows so many from where the two sides part.
const EXCERPT_ITEMS: usize = 5;
const EXCERPT_CHARACTERS: usize = 40;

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

pub(super) fn is_finished(outcome: &str) -> bool {
    outcome != UNFINISHED && outcome != OVERFLOWED
}

pub(super) fn has_returned(outcome: &str) -> bool {
    outcome.starts_with(r#"{"result""#) || outcome.starts_with(r#"{"resolved""#)
}

pub(super) fn is_engine_error(outcome: &str) -> bool {
    ["threw", "rejected"].iter().any(|how| outcome.starts_with(&format!(r#"{{"{how}":{{"{ENGINE}""#)))
}

fn agreeing<T: PartialEq>(ours: impl IntoIterator<Item = T>, theirs: impl IntoIterator<Item = T>) -> usize {
    ours.into_iter().zip(theirs).take_while(|(ours, theirs)| ours == theirs).count()
}

/// One side's outcome for a reader, with each long part cut down to where it parts from the other side's.
pub(crate) fn abridged(own: &Json, other: &Json) -> Json {
    let excerpt = |length: usize, agreeing: usize, shown: &dyn Fn(usize) -> Json| {
        let from = if own == other { 0 } else { agreeing };
        serde_json::json!({ "$excerpt": { "length": length, "from": from, "holds": shown(from) } })
    };
    match own {
        Json::String(text) if text.chars().count() > SHOWN_CHARACTERS => {
            let same = agreeing(text.chars(), other.as_str().unwrap_or_default().chars());
            let shown = |from| text.chars().skip(from).take(EXCERPT_CHARACTERS).collect::<String>().into();
            excerpt(text.chars().count(), same, &shown)
        }
        Json::Array(items) => {
            let each = || items.iter().enumerate().map(|(index, item)| (item, &other[index]));
            let shown = |from, count| each().skip(from).take(count).map(|(own, other)| abridged(own, other)).collect();
            if items.len() <= SHOWN_ITEMS {
                return shown(0, SHOWN_ITEMS);
            }
            let same = agreeing(items, other.as_array().into_iter().flatten());
            excerpt(items.len(), same, &|from| shown(from, EXCERPT_ITEMS))
        }
        Json::Object(fields) => {
            let shown = |from, count| {
                let some = fields.iter().skip(from).take(count);
                some.map(|(key, own)| (key.clone(), abridged(own, &other[key]))).collect::<Json>()
            };
            if fields.len() <= SHOWN_ITEMS {
                return shown(0, SHOWN_ITEMS);
            }
            let same = agreeing(fields, other.as_object().into_iter().flatten());
            excerpt(fields.len(), same, &|from| shown(from, EXCERPT_ITEMS))
        }
        _ => own.clone(),
    }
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
                if let Some(theirs) = theirs.get_mut(key) {
                    align(ours, theirs);
                }
            }
        }
        (Json::Array(ours), Json::Array(theirs)) => {
            for (ours, theirs) in ours.iter_mut().zip(theirs) {
                align(ours, theirs);
            }
        }
        _ => {}
    }
}

pub(super) fn compare(original: &str, rebuild: &str) -> Likeness {
    if original == rebuild {
        return Likeness::Same;
    }
    let mut ours = parse(original);
    let mut theirs = parse(rebuild);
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
