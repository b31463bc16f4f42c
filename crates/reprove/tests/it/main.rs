//! End-to-end tests of the real binary, with a module for each subject.

// A test that cannot set itself up has failed.
#![allow(clippy::unwrap_used)]

mod agents;
mod app;
mod apps;
mod bench;
mod checking;
mod command_line;
mod hosts;
mod matching;
mod native;
mod rebuild;
mod records;
mod reflexes;
mod released;
mod runtime;
mod sandboxes;
mod saved_checks;
mod serving;
mod tui;
mod typed;
mod verify_bytecode;
mod verify_declarations;
mod verify_engine;
mod verify_in_place;
mod verify_platforms;
mod verify_programs;
mod verify_questions;
mod verify_rebuilds;
mod verify_rules;
mod verify_search;
mod verify_state;
mod verify_verdicts;
mod versions;
mod whole;
