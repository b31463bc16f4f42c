//! The `reprove` binary: arguments in, output and an exit code out.

mod evidence;
mod interrupt;
mod reply;
mod terminal;
mod workers;

use std::ffi::OsString;
use std::process::ExitCode;
use std::sync::Arc;

use clap::{Arg, ArgAction, ArgMatches, Command, FromArgMatches, Subcommand};
use miette::{Result, miette};
use tools::{Catalog, Context};

use crate::reply::Reply;

/// The commands that are not tools: the user's records and decisions, which no model is offered.
#[derive(Subcommand)]
enum Own {
    /// Show what tool calls saw
    #[command(subcommand)]
    Evidence(evidence::Command),
}

fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().collect();
    // A worker may fork or confine itself, so it starts before any thread or signal handler exists.
    if arguments.get(1).is_some_and(|first| first == "__worker") {
        return workers::run(&arguments[2..]);
    }
    let catalog = tools::catalog();
    match command(&catalog).try_get_matches_from(&arguments) {
        Ok(matches) => reply::deliver(dispatch(&catalog, &matches), matches.get_flag("json")),
        Err(error) => {
            let json = arguments.iter().take_while(|argument| *argument != "--").any(|argument| argument == "--json");
            reply::deliver_usage(&error, json)
        }
    }
}

fn command(catalog: &Catalog) -> Command {
    let json = Arg::new("json").long("json").global(true).action(ArgAction::SetTrue);
    Own::augment_subcommands(Command::new("reprove").subcommands(catalog.commands()))
        .version(env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .long_about(None)
        .after_help("Exit codes: 0 done, 1 differs, 2 failed, 3 inconclusive, 4 waiting for you.")
        .arg(json.help("Print one JSON document and nothing else").display_order(usize::MAX))
        .subcommand_required(true)
        .arg_required_else_help(true)
}

fn dispatch(catalog: &Catalog, matches: &ArgMatches) -> Result<Reply> {
    let working_folder = std::env::current_dir().map_err(|error| {
        miette!(code = "unreadable_file", help = "change to a folder that exists", "no working folder: {error}")
    })?;
    let context = || -> Result<Context> {
        let mut context = Context::for_user(&working_folder)?;
        context.on_progress = Arc::new(terminal::progress);
        interrupt::watch(context.cancel.clone())?;
        Ok(context)
    };
    if let Some((name, arguments)) = matches.subcommand().filter(|(name, _)| !Own::has_subcommand(name)) {
        return catalog.call_with_arguments(&context()?, name, arguments).map(Reply::from);
    }
    match Own::from_arg_matches(matches).map_err(|error| miette!(code = "usage", "{error}"))? {
        Own::Evidence(command) => evidence::run(&context()?, command),
    }
}
