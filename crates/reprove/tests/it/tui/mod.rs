//! The terminal UI, in a real tmux pane of 80×24. Only the model service is scripted.

mod browser;
mod cards;
mod settings;
mod tasks;
mod terminal;
mod tmux;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::agents::scene::{LIBRARY, wait_until};
use crate::bench::Bench;
use tmux::Tmux;

/// Holds a scripted model back until the test is ready for its reply.
#[derive(Clone, Default)]
struct Gate(Arc<AtomicBool>);

impl Gate {
    fn open(&self) {
        self.0.store(true, Ordering::SeqCst);
    }

    fn wait(&self) {
        wait_until("the gate opened", || self.0.load(Ordering::SeqCst));
    }
}

/// The UI with the toy library as its target.
fn start(bench: &Bench) -> Tmux {
    let tmux = Tmux::start(bench, "$REPROVE; echo left with $?");
    tmux.shows("New task");
    tmux.enter(&format!("/target {LIBRARY}"));
    tmux.shows("About the target");
    tmux
}
