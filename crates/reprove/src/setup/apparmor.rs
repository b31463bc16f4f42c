//! `reprove setup --apparmor`: lets the sandbox start where AppArmor forbids it.

use miette::{Result, miette};

use super::Arguments;
use crate::reply::Reply;

#[cfg(not(target_os = "linux"))]
pub fn run(_: &Arguments) -> Result<Reply> {
    Err(miette!(code = "usage", help = "leave out --apparmor", "only Linux has AppArmor"))
}

#[cfg(target_os = "linux")]
pub fn run(arguments: &Arguments) -> Result<Reply> {
    use sandbox::apparmor::{self, LAUNCHER, PROFILE};
    use sandbox::{Engine, Sandboxes, Spec};

    let sandboxes = Sandboxes::new(Engine::Bubblewrap)?;
    let start = || sandboxes.open(Spec::default()).map(drop);
    let reply = |action: &str, text: &str| {
        Reply::done(serde_json::json!({"action": action, "files": [PROFILE, LAUNCHER]}), text)
    };
    if arguments.remove {
        if arguments.dry_run {
            return reply("remove", &format!("This would remove {PROFILE} and {LAUNCHER}."));
        }
        apparmor::remove()?;
        return reply("remove", "reprove has no AppArmor profile now.");
    }
    // One that is there is written again, since it may be of an earlier version.
    let is_needed = apparmor::is_installed() || (apparmor::is_restricting() && start().is_err());
    if !is_needed {
        return reply("keep", "AppArmor does not hinder the sandbox here, so nothing was changed.");
    }
    if arguments.dry_run {
        return reply("add", &format!("This would write {PROFILE} and {LAUNCHER}."));
    }
    apparmor::install()?;
    start().map_err(|report| {
        let help = "`journalctl --dmesg --grep apparmor` shows what was denied; or set REPROVE_SANDBOX=docker";
        miette!(code = "no_sandbox", help = help, "the profile is loaded, but reprove still {report}")
    })?;
    reply("add", &format!("Wrote {PROFILE} and {LAUNCHER}. The sandbox starts."))
}
