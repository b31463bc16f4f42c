//! The `reprove` binary: arguments in, output and an exit code out.

mod approve;
mod config;
mod console;
mod doctor;
mod evidence;
mod hook;
mod interrupt;
mod judge;
mod key;
mod mount;
mod outcome;
mod patch;
mod project;
mod prune;
mod reference;
mod reply;
mod run;
mod setup;
mod tasks;
mod terminal;
mod watch;
mod window;
mod workers;

use std::any::TypeId;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use clap::ValueHint;
use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Arg, ArgAction, ArgMatches, Command, FromArgMatches, Subcommand};
use miette::{Result, miette};
use tools::{Catalog, Context};

use crate::reply::Reply;

/// The commands that are not tools: the user's records and decisions, which no model is offered.
#[derive(Subcommand)]
enum Own {
    /// Have models explain or rebuild a target, and check what they say
    #[command(display_order = 0)]
    Run(run::Start),
    /// Browse a target in the terminal UI, which `reprove` alone also starts
    Open {
        /// A path, or the name of a program or of a system library
        target: String,
    },
    /// Open the app, in a window or in your browser
    #[command(display_order = 0)]
    App(window::Arguments),
    /// Carry on with a task that stopped
    Resume(run::Resume),
    /// Answer a question that a task waits on
    Answer(tasks::Answer),
    /// List this project's tasks, or show one
    Tasks(tasks::Tasks),
    /// Read, apply or reject the changes that a task proposes
    #[command(subcommand)]
    Patch(patch::Command),
    /// Show what tool calls saw, or move it between machines
    #[command(subcommand)]
    Evidence(evidence::Command),
    /// List the projects that have records, or adopt or forget one's
    #[command(subcommand)]
    Project(project::Command),
    /// Remove this project's old records that nothing needs
    Prune(prune::Arguments),
    /// Store a provider's key in the system's keychain
    #[command(subcommand)]
    Key(key::Command),
    /// Show or change settings
    #[command(subcommand)]
    Config(config::Command),
    /// Offer the tools to another agent, over MCP on stdin and stdout
    Mcp(Roots),
    /// Offer the tools over HTTP, to clients that have REPROVE_BRIDGE_TOKEN
    Serve {
        /// Where to listen; MCP is at /mcp
        #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8080")]
        listen: String,
        #[command(flatten)]
        roots: Roots,
    },
    /// Register reprove with the MCP clients that are installed, or with AppArmor
    Setup(setup::Arguments),
    /// Check the sandbox, compilers, models, registrations and mounts
    Doctor {
        /// Also have each model call a tool and read the result, which costs a few hundred tokens
        #[arg(long)]
        live: bool,
    },
    /// Mount other engines, and choose which of their tools each agent has
    #[command(subcommand)]
    Mount(mount::Command),
    /// Let agents look at a process, a page or what a mounted engine has open, or use a project's models
    #[command(subcommand)]
    Approve(approve::Command),
    /// Rank, classify or check texts, or see what the reflexes have decided
    #[command(subcommand)]
    Judge(judge::Command),
    /// Print a script that completes commands and flags in your shell
    Completions { shell: clap_complete::Shell },
    /// Print the reference of every command or tool
    Reference { page: reference::Page },
    /// Answer one of Claude Code's hooks; it always exits with 0
    Hook {
        /// SessionStart, UserPromptSubmit, PreToolUse, PostToolUse, PostToolUseFailure or Stop
        event: String,
    },
}

#[derive(clap::Args)]
struct Roots {
    /// A folder whose files the client may use [default: the working folder, and the system's
    /// programs and libraries]
    #[arg(long, value_name = "FOLDER")]
    root: Vec<PathBuf>,
}

fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().collect();
    // A worker may fork or confine itself, so it starts before any thread or signal handler exists.
    if arguments.get(1).is_some_and(|first| first == "__worker") {
        return workers::run(&arguments[2..]);
    }
    // To Claude Code, clap's exit code for a usage error would mean "block".
    let words: Vec<_> =
        arguments.iter().skip(1).filter(|word| *word != "--json").map(|word| word.to_string_lossy()).collect();
    match &words.iter().map(AsRef::as_ref).collect::<Vec<&str>>()[..] {
        [] if arguments.len() == 1 && tui::is_possible() => return reply::deliver(terminal_ui(None), false),
        ["hook", "-h" | "--help"] => {}
        ["hook", event] => return hook::run(event),
        ["hook", ..] => return ExitCode::SUCCESS,
        _ => {}
    }
    let mut catalog = tools::catalog();
    app::register(&mut catalog);
    match command(&catalog).try_get_matches_from(&arguments) {
        Ok(matches) => reply::deliver(dispatch(&catalog, &matches), matches.get_flag("json")),
        Err(mut error) => {
            let lists = arguments.get(1).is_some_and(|name| name == "functions" || name == "strings");
            let stray = error.get(ContextKind::InvalidArg).is_some_and(|word| !word.to_string().starts_with('-'));
            if lists && stray && error.kind() == ErrorKind::UnknownArgument {
                error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec!["to search, use --match".into()]));
            }
            let json = arguments.iter().take_while(|argument| *argument != "--").any(|argument| argument == "--json");
            reply::deliver_usage(&error, json)
        }
    }
}

fn command(catalog: &Catalog) -> Command {
    let json = Arg::new("json").long("json").global(true).action(ArgAction::SetTrue);
    with_typed_paths(Own::augment_subcommands(Command::new("reprove").subcommands(catalog.commands())))
        .version(env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .long_about(None)
        .after_help("Exit codes: 0 done, 1 differs, 2 failed, 3 inconclusive, 4 waiting for you.")
        .arg(json.help("Print one JSON document and nothing else").display_order(usize::MAX))
        .subcommand_required(true)
        .arg_required_else_help(true)
}

/// A shell leaves the `~` of `--out=~/x` as it is, so every argument that is a path takes it for the home folder.
fn with_typed_paths(command: Command) -> Command {
    let expand = |argument: Arg| {
        if argument.get_value_parser().type_id() != TypeId::of::<PathBuf>() {
            return argument;
        }
        let parser = PathBufValueParser::new().map(|path| host::typed_path(Path::new(""), path));
        argument.value_parser(parser).value_hint(ValueHint::AnyPath)
    };
    command.mut_args(expand).mut_subcommands(with_typed_paths)
}

fn working_folder() -> Result<PathBuf> {
    std::env::current_dir().map_err(|error| {
        miette!(code = "unreadable_file", help = "change to a folder that exists", "no working folder: {error}")
    })
}

/// The user's context. It is said if the project has moved, or is a copy.
fn arrive(working_folder: &Path) -> Result<Context> {
    let context = Context::for_user(working_folder)?;
    project::announce(&context.ledger);
    Ok(context)
}

/// As [`arrive`], once any patch that was cut short has been mended.
fn settle(working_folder: &Path) -> Result<Context> {
    let context = arrive(working_folder)?;
    patch::mend(&context, true)?;
    Ok(context)
}

/// For a command that shows its progress, and that Ctrl-C stops.
fn attended(mut context: Context) -> Result<Context> {
    context.on_progress = Arc::new(terminal::progress);
    interrupt::watch(context.cancel.clone())?;
    Ok(context)
}

fn terminal_ui(target: Option<String>) -> Result<Reply> {
    settle(&working_folder()?)?;
    tui::run(&working_folder()?, target)?;
    Reply::done((), "")
}

fn dispatch(catalog: &Catalog, matches: &ArgMatches) -> Result<Reply> {
    let working_folder = working_folder()?;
    let context = || {
        let context = attended(arrive(&working_folder)?)?;
        patch::mend(&context, true).map(|_| context)
    };
    if let Some((name, arguments)) = matches.subcommand().filter(|(name, _)| !Own::has_subcommand(name)) {
        if name == "match" && arguments.get_flag("watch") {
            return watch::run(&context()?, catalog, arguments, &working_folder);
        }
        return catalog.call_with_arguments(&context()?, name, arguments).map(Reply::from);
    }
    match Own::from_arg_matches(matches).map_err(|error| miette!(code = "usage", "{error}"))? {
        Own::Run(arguments) => run::start(&context()?, catalog, arguments),
        Own::Open { .. } if matches.get_flag("json") => {
            Err(miette!(code = "usage", help = "use `reprove inspect TARGET --json`", "the terminal UI has no JSON"))
        }
        Own::Open { target } => terminal_ui(Some(target)),
        Own::App(arguments) => settle(&working_folder).and_then(|_| window::run(&working_folder, &arguments)),
        Own::Resume(arguments) => run::resume(&context()?, catalog, arguments),
        Own::Answer(arguments) => tasks::answer(&context()?, arguments),
        Own::Tasks(arguments) => tasks::show(&context()?, arguments),
        Own::Patch(command) => patch::run(&attended(arrive(&working_folder)?)?, command),
        Own::Evidence(command) => evidence::run(&context()?, command),
        Own::Project(command) => project::run(&context()?, command),
        Own::Prune(arguments) => prune::run(&context()?, arguments),
        Own::Key(command) => key::run(command),
        Own::Config(command) => config::run(&working_folder, command),
        Own::Setup(arguments) => setup::run(&arguments),
        Own::Doctor { live } => doctor::run(context(), live),
        Own::Mount(command) => mount::run(&context()?, catalog, command),
        Own::Approve(command) => approve::run(&context()?, command),
        Own::Judge(command) => judge::run(&context()?, command),
        Own::Completions { shell } => reference::completions(command(catalog), shell),
        Own::Reference { page } => reference::page(command(catalog), catalog, page),
        Own::Hook { .. } => unreachable!("main answers hooks before it parses anything"),
        Own::Serve { listen, roots } => {
            mcp::serve_http(&listen, &roots.root, |address| {
                terminal::note(&format!("listening on http://{address}/mcp"))
            })?;
            Reply::done(serde_json::json!({"stopped": true}), "")
        }
        Own::Mcp(Roots { root }) => {
            let context = settle(&working_folder)?;
            let client = mcp::Client::new(catalog.clone(), context, &working_folder, &root, &[])?;
            mcp::serve_stdio(Arc::new(client))?;
            Reply::done((), "")
        }
    }
}
