//! Runs both sides from one made-up state, call by call, and compares what they do.

mod bytes;
pub mod calls;
mod compare;
pub mod frames;
mod memory;
mod models;
pub mod pair;
pub mod plan;
pub mod side;
pub mod state;
mod strings;
pub mod watcher;
