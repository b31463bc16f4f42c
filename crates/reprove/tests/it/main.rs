//! End-to-end tests of the real binary, with a module for each subject.

// A test that cannot set itself up has failed.
#![allow(clippy::unwrap_used)]

mod bench;
mod command_line;
