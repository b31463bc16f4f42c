//! `reprove app`: serves the app, and shows it in its window or in the user's browser.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use miette::Result;
use tools::Cancel;

use crate::reply::Reply;
use crate::terminal::note;

const WINDOW: &str = "reprove-desktop";

#[derive(clap::Args)]
pub struct Arguments {
    /// A target to start with
    target: Option<String>,
    /// The port on 127.0.0.1 [default: any free one]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,
    /// Use the browser, even if reprove-desktop is installed
    #[arg(long)]
    browser: bool,
    /// Only print the address
    #[arg(long, conflicts_with = "browser")]
    no_open: bool,
}

pub fn run(working_folder: &Path, arguments: &Arguments) -> Result<Reply> {
    let server = app::Server::bind(desk::Desk::open(working_folder)?, arguments.port, arguments.target.as_deref())?;
    let closed = Cancel::default();
    let address = server.address();
    let ticket = server.ticket();
    note(&format!("the app is at {address}\nwhoever has that address can act as you; Ctrl-C closes the app"));
    if !arguments.no_open {
        let window = window().filter(|_| !arguments.browser);
        let closed = closed.clone();
        std::thread::spawn(move || {
            if window.is_some_and(|program| show(&program, &address)) {
                closed.request();
            } else if let Err(error) = open::that_detached(ticket) {
                note(&format!("no browser could be started ({error}); open the address yourself"));
            }
        });
    }
    server.run(&closed)?;
    Reply::done(serde_json::json!({"stopped": true}), "")
}

fn window() -> Option<PathBuf> {
    let beside = std::env::current_exe().ok()?.with_file_name(WINDOW);
    which::which(beside).or_else(|_| which::which(WINDOW)).ok()
}

/// Whether the window opened and the user closed it. It also closes when its input does, and so with this process.
fn show(program: &Path, address: &str) -> bool {
    let shown = Command::new(program).arg("--address-on-stdin").stdin(Stdio::piped()).spawn().and_then(|mut window| {
        let lifeline = window.stdin.take();
        lifeline.iter().try_for_each(|mut input| writeln!(input, "{address}"))?;
        window.wait()
    });
    let is_closed = shown.is_ok_and(|status| status.success());
    if !is_closed {
        note(&format!("{} failed, so the browser takes its place", program.display()));
    }
    is_closed
}
