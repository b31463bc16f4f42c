//! Ubuntu's AppArmor leaves a user namespace without capabilities, unless a profile grants them. This is that profile.
//!
//! It is attached to a launcher that root owns, so it serves a reprove that is installed anywhere.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use miette::{Report, Result, miette};

pub const PROFILE: &str = "/etc/apparmor.d/reprove-bwrap";
pub const LAUNCHER: &str = "/usr/libexec/reprove/bwrap";
const LAUNCHER_FOLDER: &str = "/usr/libexec/reprove";
const RESTRICTION: &str = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";
const PARSER: &str = "/sbin/apparmor_parser";

pub fn is_restricting() -> bool {
    fs::read_to_string(RESTRICTION).is_ok_and(|value| value.trim() == "1")
}

pub fn is_installed() -> bool {
    Path::new(LAUNCHER).is_file()
}

/// The command that installs the profile. sudo has a `PATH` of its own, so it names the program in full.
pub fn command(program: &Path) -> String {
    let program = program.to_string_lossy();
    format!("sudo {} setup --apparmor", shlex::try_quote(&program).unwrap_or_default())
}

/// Writes the profile and loads it. AppArmor loads it again at each boot.
pub fn install() -> Result<()> {
    write(PROFILE, include_str!("profile.apparmor"), 0o644)?;
    if let Err(report) = parse("--replace") {
        // A profile that does not load would fail AppArmor's service at the next boot.
        remove()?;
        return Err(report);
    }
    write(LAUNCHER, include_str!("launcher.sh"), 0o755)?;
    // Root's umask may be strict, and every user must reach the launcher.
    fs::set_permissions(LAUNCHER_FOLDER, Permissions::from_mode(0o755))
        .map_err(|error| unwritable(LAUNCHER_FOLDER, &error))
}

pub fn remove() -> Result<()> {
    // It may not be loaded; and with the launcher gone, nothing can enter it.
    drop(parse("--remove"));
    for file in [LAUNCHER, PROFILE] {
        if let Err(error) = fs::remove_file(file)
            && error.kind() != io::ErrorKind::NotFound
        {
            return Err(unwritable(file, &error));
        }
    }
    drop(fs::remove_dir(LAUNCHER_FOLDER));
    Ok(())
}

fn write(file: &str, text: &str, mode: u32) -> Result<()> {
    host::UserFile::lock(Path::new(file))
        .and_then(|locked| locked.replace_with_mode(text.as_bytes(), mode))
        .map_err(|error| unwritable(file, &error))
}

fn parse(action: &str) -> Result<()> {
    let why = match Command::new(PARSER).args([action, "--skip-cache", PROFILE]).output() {
        Ok(output) if output.status.success() => return Ok(()),
        Ok(output) => String::from_utf8_lossy(&output.stderr).trim().to_owned(),
        Err(error) => format!("{PARSER} cannot be started: {error}"),
    };
    let help = "it needs AppArmor 4 or later, on the host and not in a container; or set REPROVE_SANDBOX=docker";
    Err(miette!(code = "apparmor", help = help, "cannot load the AppArmor profile: {why}"))
}

fn unwritable(file: &str, error: &io::Error) -> Report {
    miette!(code = "unwritable", help = "run this command with sudo", "cannot change {file}: {error}")
}
