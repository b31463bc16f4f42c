//! Ctrl-C and SIGTERM: ask the work to stop, and leave anyway if it does not.

use std::sync::atomic::{AtomicU8, Ordering};
use std::time::Duration;

use miette::{Result, miette};
use tools::Cancel;

/// Time to remove scratch files. Nothing depends on it: events are written as they happen, and
/// sandboxes end with this process.
const GRACE: Duration = Duration::from_secs(2);

static SIGNAL: AtomicU8 = AtomicU8::new(0);

pub fn watch(cancel: Cancel) -> Result<()> {
    let stop = move |signal| {
        SIGNAL.store(signal as u8, Ordering::Relaxed);
        cancel.request();
        std::thread::sleep(GRACE);
        crate::terminal::note("interrupted");
        std::process::exit(128 + signal);
    };
    host::on_signals(&[host::SIGINT, host::SIGTERM], stop).map_err(|error| miette!("cannot watch for Ctrl-C: {error}"))
}

/// The shell's conventional exit code, if a signal asked reprove to stop.
pub fn exit_code() -> Option<u8> {
    Some(SIGNAL.load(Ordering::Relaxed)).filter(|signal| *signal != 0).map(|signal| 128 + signal)
}
