//! `reprove key`: providers' keys in the system's keychain. No command prints one.

use std::io::{IsTerminal, Read};

use miette::{Result, miette};
use serde_json::json;
use settings::{Provider, Secret};

use crate::reply::Reply;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Store a key, read from the terminal or from stdin
    Set(Which),
    /// Say whether a key is stored
    Status(Which),
    /// Remove a key
    Remove(Which),
}

#[derive(clap::Args)]
pub struct Which {
    /// openrouter, anthropic, openai, gemini, deepseek, typesafe or a base URL
    provider: String,
}

pub fn run(command: Command) -> Result<Reply> {
    let (Command::Set(which) | Command::Status(which) | Command::Remove(which)) = &command;
    let provider = Provider::parse(&which.provider)?;
    let name = provider.name();
    // Asked first, so that nobody types a key that has nowhere to go.
    let was_stored = provider.stored_key()?.is_some();
    let (stored, text) = match command {
        Command::Set(_) => (provider.store_key(&read_key(name)?).map(|()| true)?, format!("stored the key for {name}")),
        Command::Status(_) if was_stored => (true, format!("a key for {name} is stored")),
        Command::Remove(_) if provider.remove_key()? => (false, format!("removed the key for {name}")),
        _ => (false, format!("no key for {name} is stored")),
    };
    Reply::done(json!({"provider": name, "stored": stored}), text)
}

fn read_key(name: &str) -> Result<Secret> {
    let stdin = std::io::stdin();
    let text = match stdin.is_terminal() {
        true => rpassword::prompt_password(format!("Key for {name} (not shown): ")),
        false => {
            let mut bytes = Vec::new();
            stdin
                .take(Secret::MAX_BYTES as u64 + 1)
                .read_to_end(&mut bytes)
                .and_then(|_| Ok(host::text(&bytes)?.into()))
        }
    };
    let text = text.map_err(|error| miette!(code = "bad_key", "cannot read the key: {error}"))?;
    Secret::typed(&text)
}
