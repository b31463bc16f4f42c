//! Machine code as ops, and what can be read off it without running it.

pub mod body;
mod callers;
pub mod convention;
pub mod float;
pub mod interface;
mod intrinsics;
pub mod lift;
pub mod live;
pub mod op;
pub mod outline;
#[cfg(test)]
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod processor_tests;
mod reach;
pub mod registers;
mod system;
