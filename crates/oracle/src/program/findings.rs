//! What the runs of two whole programs showed, apart from what their breakpoints did.

use super::invocation::Invocation;
use super::masks;
use super::search::{Difference, Run};
use super::world::DRAWN_UNLIKE;
use crate::report::abridge;
use crate::verdict::Answer;
use crate::{Spot, SpotKind};

fn show(case: &Invocation) -> String {
    abridge(&case.write().to_string())
}

pub(super) fn uncompared(run: &Run<'_>) -> Vec<Spot> {
    let uncompared = [
        (
            run.pair.wrote_differently,
            "the two wrote different bytes, and only what was read back from them was compared",
        ),
        (run.pair.rejected_differently, "both rejected an input with different output, which was not compared"),
    ];
    let seen = uncompared.into_iter().filter(|(runs, _)| *runs > 0);
    seen.map(|(runs, what)| Spot::unmeasured(format!("on {runs} runs {what}"))).collect()
}

pub(super) fn unstable_rebuild(run: &Run<'_>) -> Option<Spot> {
    let case = run.rebuild_unstable.as_ref()?;
    Some(Spot::new(SpotKind::Unstable, format!("the rebuild disagrees with itself on {}", show(case))))
}

pub(super) fn unexercised(run: &Run<'_>) -> Vec<Spot> {
    let mut spots = Vec::new();
    if let Some((Difference { case, ran: [first, second] }, _)) = &run.unstable {
        let mask = first.suggest_mask(second);
        let offer =
            mask.and_then(|mask| Some(format!("; to ignore that part, add --mask {}", shlex::try_quote(&mask).ok()?)));
        let what = format!(
            "the original disagrees with itself on {}, giving {} and then {}{}",
            show(&run.invocation(case)),
            abridge(&first.write().to_string()),
            abridge(&second.write().to_string()),
            offer.unwrap_or_default()
        );
        spots.push(Spot::new(SpotKind::Unstable, what));
    }
    if run.drawn_unlike > 0 {
        spots.push(Spot::new(SpotKind::Unstable, DRAWN_UNLIKE));
    }
    if let Some(case) = &run.unfinished {
        spots.push(Spot::new(SpotKind::Unfinished, format!("neither side finished {}", show(case))));
    }
    if run.count.compared > 0 && !run.endings.contains_key(&Some(0)) {
        spots.push(Spot::unmeasured("the original exited with status 0 on no case; check the command lines"));
    }
    spots.extend(run.tallies.iter().zip(&run.typed).filter_map(|(tally, line)| tally.spot(line, run.program)));
    spots
}

pub(super) fn rough(run: &Run<'_>) -> Answer {
    if run.search.generate {
        Answer::Measured(run.long.spots.clone())
    } else {
        Answer::Unclaimed("inputs longer than those that were given".into())
    }
}

pub(super) fn limitations(run: &Run<'_>) -> Vec<String> {
    let ending = |(status, count): (&Option<i32>, &u64)| {
        status.map_or(format!("{count} crashed"), |status| format!("{count} exited with {status}"))
    };
    let endings: Vec<_> = run.endings.iter().take(6).map(ending).collect();
    let mut limitations = vec![format!(
        "Stdout, stderr, exit status, and written files with their modes were compared: {}.",
        endings.join(", ")
    )];
    if run.long.compared > 0 {
        limitations.push(format!("{} long inputs were compared too.", run.long.compared));
    }
    if let beyond @ 1.. = run.long.beyond_the_original {
        limitations.push(format!("Outside this verdict: {beyond} long inputs on which the original crashed or hung."));
    }
    for mask in &run.program.masks {
        limitations.push(format!("Outside this verdict: {}, which is masked.", masks::describe(mask)));
    }
    limitations
}
