//! Archives, JavaScript, .NET, Android, JVM and WebAssembly, read into one kind of [`Index`].
//!
//! All but [`Format::of`] and the plain data types parse a target, and so belong in a sandboxed worker.

mod android;
mod builder;
mod bytecode;
mod containers;
mod dotnet;
mod format;
mod index;
mod java;
mod javascript;
mod lines;
mod packages;
mod python;
mod reader;
mod text;
mod wasm;

pub use bytecode::cut_method;
pub use containers::{Fetch, HostFile, MAX_ENTRIES, MAX_EXPANDED_BYTES, MAX_MEMBER_BYTES, Tree, is_safe, join};
pub use format::{Format, HEAD_BYTES};
pub use index::{
    Code, Detail, Entrance, Fact, Function, FunctionKind, Index, Instruction, Original, Position, Reference,
    ReferenceKind, Source, Summary, Topic,
};
pub use java::java_signature;
pub use javascript::maps_beside;
pub use lines::Lines;
pub use reader::Reader;

/// A Python script that serves a DEX file's classes as class files. It parses the file, so it belongs in a sandbox.
pub const DEX_TRANSLATOR: &str = include_str!("java/translate.py");

/// The error for a file that a parser gave up on. Whoever knows the file's name adds it.
fn damaged(cause: impl std::fmt::Display) -> miette::Report {
    miette::miette!(code = "damaged_file", help = "get a whole copy", "{cause:.300}", cause = cause.to_string())
}

/// The last part of a member's path.
fn base_name(path: &str) -> &str {
    path.rsplit(['/', '!']).next().unwrap_or(path)
}

/// The folder or archive that holds a member, with its separator.
pub fn folder_of(path: &str) -> &str {
    &path[..path.len() - base_name(path).len()]
}
