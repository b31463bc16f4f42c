//! Tasks, end to end. Only the model service is scripted: sandboxes, compilers, the oracle and Claude Code are real.

mod apps;
mod claude;
mod clean_room;
mod contracts;
pub mod keys;
mod long_runs;
mod main_job;
pub mod mcp;
pub mod model;
mod next;
mod patches;
mod projects;
mod providers;
mod questions;
mod refusals;
pub mod scene;
mod services;
mod stand_in;
