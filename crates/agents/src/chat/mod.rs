//! Talks to a model at any provider: one conversation, in the protocol that keeps the most of it.
//!
//! A reply is kept as its provider gave it, and goes back in that form. Providers sign their reasoning, and reject a
//! request in which it was regrouped or renamed.

mod catalog;
mod exchange;
mod message;
mod protocol;
mod trial;
mod trouble;
mod web;

pub use catalog::{models, window};
pub use exchange::{Completion, Listener, complete};
pub use message::{BYTES_PER_TOKEN, Call, Forget, Message, Reply, Tool, Usage};
pub use trial::try_model;

/// The context window, where the user names none and the provider tells of no smaller one.
pub const DEFAULT_CONTEXT_TOKENS: u64 = 128_000;
