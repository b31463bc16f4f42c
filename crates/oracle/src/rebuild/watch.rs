//! Notices when a rebuild opens the empty file that stands where the original would be.

use std::time::Duration;

use miette::{Result, miette};
use sandbox::{Command, Sandbox, frame};

use crate::link::Link;

const DEADLINE: Duration = Duration::from_secs(30);

pub(super) struct Watch(Link);

impl Watch {
    pub(super) fn start(sandbox: &Sandbox, paths: &[String]) -> Result<Self> {
        let mut link = Link::open(sandbox, &Command::worker("oracle").arg("watch").args(paths))?;
        let ready = link.receive(DEADLINE, |from| frame::read::<()>(from));
        ready.map_err(|death| miette!(code = "runner_failed", "cannot watch for uses of the original: {death}"))?;
        Ok(Self(link))
    }

    /// A watcher that was killed cannot vouch for the rebuild, but the original was absent all the same.
    pub(super) fn tripped(&mut self) -> bool {
        self.0.send(DEADLINE, |to| frame::write(to, &()));
        self.0.receive(DEADLINE, |from| frame::read(from)).unwrap_or(false)
    }
}

#[cfg(target_os = "linux")]
pub(crate) fn serve(paths: &[String]) -> std::io::Result<()> {
    use std::io;

    use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};

    let inotify = Inotify::init(InitFlags::IN_NONBLOCK)?;
    for path in paths {
        match inotify.add_watch(path.as_str(), AddWatchFlags::IN_OPEN) {
            // In a container nothing may be watched, and the original cannot be opened at all.
            Ok(_) | Err(nix::errno::Errno::EPERM) => {}
            Err(error) => return Err(error.into()),
        }
    }
    frame::write(&mut io::stdout(), &())?;
    let mut tripped = false;
    while frame::read::<()>(&mut io::stdin()).is_ok() {
        tripped |= inotify.read_events().is_ok();
        frame::write(&mut io::stdout(), &tripped)?;
    }
    Ok(())
}
