//! `reprove run` and `reprove resume`.

use std::path::PathBuf;
use std::sync::Arc;

use agents::{CapFlags, Manner, Request};
use miette::Result;
use tools::{Catalog, Context};

use crate::console::Console;
use crate::outcome;
use crate::reply::Reply;

#[derive(clap::Args)]
pub struct Start {
    /// A file, a folder, a program on PATH or a system library [default: the target in reprove.toml]
    #[arg(required_unless_present = "next")]
    target: Option<String>,
    /// What to explain or rebuild, in your own words
    request: Option<String>,
    /// Rebuild this many of the functions that `status` lists as next, within the caps below
    #[arg(long, value_name = "N", conflicts_with_all = ["into", "clean_room"], value_parser = clap::value_parser!(u16).range(1..=500))]
    next: Option<u16>,
    /// The folder that the rebuild is for. Agents work on a copy, and you get a patch
    #[arg(long, value_name = "DIR")]
    into: Option<PathBuf>,
    /// One agent writes a specification, and another rebuilds from that alone
    #[arg(long)]
    clean_room: bool,
    /// A name or string from the original that the specification may use
    #[arg(long, value_name = "NAME", requires = "clean_room")]
    allow_name: Vec<String>,
    #[command(flatten)]
    flags: Flags,
}

#[derive(clap::Args)]
pub struct Resume {
    /// A task's id, such as t3
    task: String,
    #[command(flatten)]
    flags: Flags,
}

#[derive(clap::Args)]
struct Flags {
    /// Let technical questions take their defaults. Authorisation, refusals, targets and patches still wait for you
    #[arg(long)]
    auto: bool,
    /// Stop when the task has cost this many US dollars [default: 5]
    #[arg(long, value_name = "USD", value_parser = positive)]
    max_cost: Option<f64>,
    /// Where the cost is not known, stop after this many tokens, in and out [default: 2000000]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    max_tokens: Option<u64>,
    /// Stop after this many model replies, over all agents [default: 200]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_turns: Option<u32>,
    /// Stop after this much running time [default: 60]
    #[arg(long, value_name = "N", value_parser = positive)]
    max_minutes: Option<f64>,
    /// Stop after this many replies of the clean room's builder [default: 25]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_builder_turns: Option<u32>,
}

fn positive(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|number: &f64| number.is_finite() && *number > 0.0).ok_or("it must be a number above zero")
}

impl Flags {
    fn manner(self, context: &Context, catalog: &Catalog) -> Manner {
        let caps = CapFlags {
            cost: self.max_cost,
            tokens: self.max_tokens,
            turns: self.max_turns,
            minutes: self.max_minutes,
            builder_turns: self.max_builder_turns,
        };
        Manner { catalog: catalog.clone(), front: Arc::new(Console::new(context)), caps, auto: self.auto }
    }
}

pub fn start(context: &Context, catalog: &Catalog, arguments: Start) -> Result<Reply> {
    let Start { target, request, next, into, clean_room, allow_name, flags } = arguments;
    // One word alone is the request, unless --next stands for that and the project has no target.
    let is_target = request.is_some() || (next.is_some() && context.settings.project.target.is_none());
    let (target, text) = if is_target { (target, request) } else { (None, target) };
    let text = text.unwrap_or_default();
    let next = next.map(usize::from);
    let request = Request { target, text, into, clean_room, allow_names: allow_name, next };
    outcome::conclude(&agents::start(context, request, flags.manner(context, catalog))?)
}

pub fn resume(context: &Context, catalog: &Catalog, Resume { task, flags }: Resume) -> Result<Reply> {
    outcome::conclude(&agents::resume(context, context.ledger.task(&task)?, flags.manner(context, catalog))?)
}
