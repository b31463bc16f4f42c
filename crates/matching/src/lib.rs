//! The byte oracle: whether a rebuild compiles to the original's bytes, with every reference followed to what it means.
//!
//! A [`Compiler`] makes an object in one sandbox, which lacks the original. A [`Comparer`] parses both in another.
//! The host only reads source text: its includes, and its address comments.

mod comparer;
mod explain;
mod frames;
mod listing;
mod names;
mod original;
mod pins;
mod plant;
mod report;
mod select;
mod source;
mod unit;
mod walk;
mod worker;

use std::io;
use std::process::ExitCode;

pub use comparer::{Comparer, Loaded};
pub use names::key as name_key;
pub use original::Index;
pub use pins::Pin;
pub use report::{Binding, Difference, Kind, Mark, Planted, Report, Row, Unsettled, Verdict};
pub use source::command::{Recipe, check_plain};
pub use source::comments::{Comment, Marker, comments};
pub use source::compiler::Compiler;
pub use source::gather::{Folder, Sources, is_source, is_unit};
pub use source::map::{SymbolMap, parse_map};
pub use worker::{Resolved, Subject};

/// Changes whenever the byte oracle's source does.
pub const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "+", env!("ORACLE_SOURCE"));

/// The entry of `reprove __worker matching ARGS…`.
pub fn worker(args: &[String]) -> ExitCode {
    let mut input = io::stdin().lock();
    let mut output = io::BufWriter::new(io::stdout().lock());
    sandbox::exit_code(match args.first().map(String::as_str) {
        Some("compare") => worker::serve(&mut input, &mut output),
        Some("compile") if args.len() > 1 => source::compiler::serve(&args[1..], &mut input, &mut output),
        _ => Err(io::Error::other(format!("unknown request {args:?}"))),
    })
}

fn refusal(name: &str, reason: &str) -> miette::Report {
    let help =
        "a rebuild is C or C++ that the compiler turns into the original's code; keep assembly in files of its own";
    miette::miette!(code = "shortcut", help = help, "the rebuild {name} is refused: it {reason}")
}
