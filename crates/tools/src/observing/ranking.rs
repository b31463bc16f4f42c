//! Orders the functions that one action ran and another did not, with the likeliest feature first.

use std::cmp::Reverse;
use std::collections::HashSet;

use miette::Result;
use target::App;

use super::Function;

/// A feature is in the app's own code, leads to much of what else is left, and is no small wrapper.
pub(super) fn rank(app: Option<&App>, functions: &mut [Function]) {
    let left: HashSet<u32> = functions.iter().filter_map(|function| function.place).collect();
    let weight = |start: u32| -> Result<u64> {
        let Some(app) = app else { return Ok(0) };
        let mut reached = HashSet::from([start]);
        let mut waiting = vec![start];
        // Its own code counts for more than its callees'.
        let mut weight = 3 * u64::from(app.record(start)?.size);
        while let Some(function) = waiting.pop() {
            for used in app.references_from(function)?.iter().filter(|used| used.kind.is_to_function()) {
                if left.contains(&used.to) && reached.insert(used.to) {
                    weight += u64::from(app.record(used.to)?.size);
                    waiting.push(used.to);
                }
            }
        }
        Ok(weight)
    };
    functions.sort_by_cached_key(|function| {
        let is_borrowed = [Some(&function.id), function.original.as_ref()]
            .into_iter()
            .flatten()
            .any(|it| it.contains("node_modules/"));
        let weight = function.place.and_then(|place| weight(place).ok()).unwrap_or(0);
        (is_borrowed, Reverse(weight), function.calls)
    });
}
