//! `calls` in an app. Callbacks and Electron's messages count as calls.

use std::collections::{HashMap, HashSet, VecDeque};

use miette::Result;
use serde::Serialize;
use target::App;
use target::formats::{Reference, ReferenceKind};

use super::{ForApps, Room, Shown, clip, label, page};
use crate::Context;
use crate::reading::calls::{Calls, Direction, Input, MAX_CALLS, draw};

#[derive(Serialize)]
struct Call {
    caller: String,
    caller_id: String,
    callee: String,
    callee_id: String,
    kind: ReferenceKind,
    #[serde(skip)]
    ends: [u32; 2],
}

/// The calls met in going outward from `starts`, nearest first, each with how far away it is.
fn outward<'a>(
    app: &'a App,
    starts: &[u32],
    direction: Direction,
) -> Result<impl Iterator<Item = (&'a Reference, u8)>> {
    let ends = move |call: &Reference| {
        if direction == Direction::Callers { (call.to, call.from) } else { (call.from, call.to) }
    };
    let mut edges: HashMap<u32, Vec<&Reference>> = HashMap::new();
    for call in app.code()?.references.iter().filter(|used| used.kind.is_call()) {
        edges.entry(ends(call).0).or_default().push(call);
    }
    let mut expand = move |from: u32, away: u8| edges.remove(&from).into_iter().flatten().map(move |call| (call, away));
    let mut queue: VecDeque<_> = starts.iter().flat_map(|start| expand(*start, 1)).collect();
    Ok(std::iter::from_fn(move || {
        let (call, away) = queue.pop_front()?;
        queue.extend(expand(ends(call).1, away.saturating_add(1)));
        Some((call, away))
    }))
}

fn shortest<'a>(app: &'a App, starts: &[u32], goals: &[u32]) -> Result<Vec<&'a Reference>> {
    let mut reached_by = HashMap::new();
    for (call, _) in outward(app, starts, Direction::Callees)? {
        if goals.contains(&call.to) {
            let back = |call: &&Reference| reached_by.get(&call.from).copied().filter(|_| !starts.contains(&call.from));
            let mut path: Vec<_> = std::iter::successors(Some(call), back).collect();
            path.reverse();
            return Ok(path);
        }
        reached_by.entry(call.to).or_insert(call);
    }
    Ok(Vec::new())
}

impl ForApps for Calls {
    fn target(input: &Input) -> &str {
        &input.target
    }

    fn answer(context: &Context, app: &App, input: Input) -> Result<Shown> {
        let depth = input.depth()?;
        let starts = app.functions_called(&input.function)?;
        let mut notes =
            vec!["A call on an object of unknown type, or to an override, is not followed; see `xrefs`.".to_owned()];
        let path = input.to.as_ref().map(|to| shortest(app, &starts, &app.functions_called(to)?)).transpose()?;
        let mut all = path.clone().unwrap_or_default();
        let mut seen = HashSet::new();
        for direction in [Direction::Callers, Direction::Callees] {
            if path.is_none() && [Direction::Both, direction].contains(&input.direction) {
                let near =
                    outward(app, &starts, direction)?.take_while(|(_, away)| *away <= depth).map(|(call, _)| call);
                let before = all.len();
                all.extend(near.filter(|call| seen.insert((call.from, call.to))).take(MAX_CALLS));
                notes.extend(
                    (all.len() - before == MAX_CALLS).then(|| format!("The graph was cut at {MAX_CALLS} calls.")),
                );
            }
        }
        let room = Room::share(if input.format.is_some() { 2 } else { 1 });
        let (calls, rest) = page(context, &input.paging, &all, room, |call| {
            let id = |function: u32| app.record(function).map(|record| clip(&record.id));
            let caller = label(app, call.from)?;
            let callee = label(app, call.to)?;
            Ok(Call {
                caller,
                caller_id: id(call.from)?,
                callee,
                callee_id: id(call.to)?,
                kind: call.kind,
                ends: [call.from, call.to],
            })
        })?;
        let ends = calls.iter().map(|call| [(call.ends[0].into(), &call.caller), (call.ends[1].into(), &call.callee)]);
        let graph = input.format.map(|drawing| draw(drawing, &ends.collect::<Vec<_>>()));
        let row = |call: &Call| match call.kind {
            ReferenceKind::Call => format!("{} -> {}\n", call.caller, call.callee),
            kind => format!("{} -> {}  ({})\n", call.caller, call.callee, format!("{kind:?}").to_lowercase()),
        };
        let mut shown =
            Shown::new(String::new()).with("function", app.present(starts[0])?).page("calls", (calls, rest), row);
        if let Some(path) = path {
            let functions = path.first().map(|call| call.from).into_iter().chain(path.iter().map(|call| call.to));
            let names = functions.take(100).map(|function| label(app, function)).collect::<Result<Vec<_>>>()?;
            shown.text = if names.is_empty() { "no path of direct calls\n".into() } else { names.join(" -> ") + "\n" };
            shown = shown.with("path", names);
        }
        if let Some(graph) = graph {
            shown.text.clone_from(&graph);
            shown = shown.with("graph", graph);
        }
        Ok(shown.noting(notes))
    }
}
