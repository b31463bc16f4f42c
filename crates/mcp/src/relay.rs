//! Joins stdin and stdout to a socket, for a client that can only start its servers itself.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::process::ExitCode;

/// The entry of `reprove __worker relay SOCKET`.
pub fn relay(arguments: &[String]) -> ExitCode {
    match join(arguments.first().map_or("", String::as_str)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("cannot relay to reprove: {error}");
            ExitCode::FAILURE
        }
    }
}

fn join(path: &str) -> std::io::Result<()> {
    let socket = UnixStream::connect(path)?;
    let outgoing = socket.try_clone()?;
    std::thread::spawn(move || {
        let sent = pump(std::io::stdin(), &outgoing);
        outgoing.shutdown(Shutdown::Both).and(sent)
    });
    pump(&socket, std::io::stdout())
}

/// Unlike `io::copy`, holds nothing back in a buffer or a kernel splice.
fn pump(mut from: impl Read, mut to: impl Write) -> std::io::Result<()> {
    let mut chunk = vec![0; 64 << 10];
    loop {
        match from.read(&mut chunk)? {
            0 => return Ok(()),
            count => to.write_all(&chunk[..count]).and_then(|()| to.flush())?,
        }
    }
}
