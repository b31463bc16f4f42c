//! `reprove serve`: MCP over Streamable HTTP, with a process for each session.

mod routes;
mod rules;
mod sessions;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use ledger::{Ledger, Scope};
use miette::{IntoDiagnostic, Result, miette};
use rustix::process::{DumpableBehavior, getpid, set_child_subreaper, set_dumpable_behavior};
use settings::Settings;
use tokio::signal::unix::{SignalKind, signal};
use tools::Context;

use crate::Client;
use rules::Rules;
use sessions::Shared;

const SWEEP: Duration = Duration::from_millis(250);

/// Serves until SIGINT or SIGTERM. `listening` is told the address once requests are taken.
pub fn serve_http(listen: &str, roots: &[PathBuf], listening: impl FnOnce(SocketAddr)) -> Result<()> {
    let rules = Arc::new(Rules::from_environment()?);
    // The token is in this process's environment, which is now closed to others of the same user.
    set_dumpable_behavior(DumpableBehavior::NotDumpable).into_diagnostic()?;
    set_child_subreaper(Some(getpid())).into_diagnostic()?;
    let no_folder = |error| {
        let help = "make /tmp writable, or set TMPDIR";
        miette!(code = "bridge", help = help, "cannot make a folder for the sessions: {error}")
    };
    // Whatever would stop a session from starting is said now.
    client(tempfile::tempdir().map_err(no_folder)?.path(), roots)?;
    let sessions = Shared::new(roots.to_vec()).map_err(no_folder)?;

    tokio::runtime::Builder::new_current_thread().enable_all().build().into_diagnostic()?.block_on(async {
        let listener = tokio::net::TcpListener::bind(listen).await.map_err(|error| {
            let help = "give --listen a free HOST:PORT, such as 127.0.0.1:8080";
            miette!(code = "bridge", help = help, "cannot listen on {listen}: {error}")
        })?;
        let mut interrupt = signal(SignalKind::interrupt()).into_diagnostic()?;
        let mut terminate = signal(SignalKind::terminate()).into_diagnostic()?;
        listening(listener.local_addr().into_diagnostic()?);
        let server = tokio::spawn(axum::serve(listener, routes::router(rules.clone(), sessions.clone())).into_future());
        loop {
            tokio::select! {
                _ = interrupt.recv() => break,
                _ = terminate.recv() => break,
                () = tokio::time::sleep(SWEEP) => {
                    sessions.lock().end_idle(Some(rules.idle));
                    sessions.lock().reap();
                }
            }
        }
        server.abort();
        sessions.lock().end_idle(None);
        while sessions.lock().reap() {
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(())
    })
}

/// A client whose ledger, annotations and caches are in `folder`, and go with it.
fn client(folder: &Path, roots: &[PathBuf]) -> Result<Client> {
    let working_folder = std::env::current_dir().into_diagnostic()?;
    let mut settings = Settings::load(&working_folder)?;
    let users = settings.folders.clone();
    (settings.folders.data, settings.folders.cache) = (folder.join("data"), folder.join("cache"));
    let ledger = Ledger::open(&settings.folders.data, Scope::private("session"))?;
    let context = Context::new(settings, &working_folder, ledger)?;
    let others = [users.data, users.cache, folder.parent().unwrap_or(folder).to_owned()];
    Client::new(tools::catalog(), context, &working_folder, roots, &others)
}

/// The entry of `reprove __worker session FOLDER ROOT…`.
pub fn session_worker(arguments: &[String]) -> ExitCode {
    let paths: Vec<PathBuf> = arguments.iter().map(PathBuf::from).collect();
    let Some((folder, roots)) = paths.split_first() else { return ExitCode::FAILURE };
    let served = client(folder, roots).and_then(|client| crate::serve_stdio(Arc::new(client)));
    served.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
