//! The terminal UI, in a real tmux pane of 80×24. Only the model service is scripted.

mod browser;
mod cards;
mod keeping;
mod settings;
mod tasks;
mod terminal;
mod tmux;
mod workbench;

use crate::agents::scene::LIBRARY;
use crate::bench::Bench;
use tmux::Tmux;

/// The UI with the toy library as its target.
fn start(bench: &Bench) -> Tmux {
    let tmux = Tmux::start(bench, "$REPROVE; echo left with $?");
    tmux.shows("New task");
    tmux.enter(&format!("/target {LIBRARY}"));
    tmux.shows("About the target");
    tmux
}
