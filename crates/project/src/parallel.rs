//! Work on every core.

use std::sync::atomic::{AtomicUsize, Ordering};

use miette::Result;

use crate::Cancel;

/// What `work` makes of each item, in their order. Each thread has a state of its own, which starts as the default.
pub(crate) fn map<Item: Sync, State: Default, Made: Send>(
    cancel: &Cancel,
    items: &[Item],
    work: impl Fn(&mut State, &Item) -> Made + Sync,
) -> Result<Vec<Made>> {
    let next = AtomicUsize::new(0);
    let share = || {
        let mut state = State::default();
        let mut made = Vec::new();
        loop {
            let place = next.fetch_add(1, Ordering::Relaxed);
            match items.get(place) {
                Some(item) if !cancel.requested() => made.push((place, work(&mut state, item))),
                _ => return made,
            }
        }
    };
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(items.len());
    let mut made = Vec::new();
    std::thread::scope(|scope| {
        let running: Vec<_> = (0..threads).map(|_| scope.spawn(share)).collect();
        for thread in running {
            made.extend(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
    });
    cancel.check()?;
    made.sort_by_key(|(place, _)| *place);
    Ok(made.into_iter().map(|(_, made)| made).collect())
}
