//! The parts of the host's system that a sandbox is shown.
#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

const NIX_STORE: &str = "/nix/store";
pub(crate) const FOLDERS: [&str; 8] = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", NIX_STORE];
/// The parts of /etc that programs need in order to start. The rest describes the host.
const SETTINGS: [&str; 9] = [
    "/etc/alternatives",
    "/etc/crypto-policies",
    "/etc/ld.so.cache",
    "/etc/ld.so.conf",
    "/etc/ld.so.conf.d",
    "/etc/fonts",
    "/etc/mono/config",
    "/etc/mono/4.5",
    "/etc/X11/app-defaults",
];
const NETWORK_SETTINGS: [&str; 4] = ["/etc/resolv.conf", "/etc/hosts", "/etc/nsswitch.conf", "/etc/ssl/certs"];
const JAVA_RUNTIMES: [&str; 2] = ["/usr/lib/jvm", "/usr/lib64/jvm"];
/// Below a Java runtime. Each distribution links these to another place in /etc.
const JAVA_SECURITY: [&str; 3] =
    ["conf/security/java.security", "lib/security/default.policy", "jre/lib/security/java.security"];

/// Whether every sandbox on this host has `path`, at the same place.
pub fn is_system(path: &Path) -> bool {
    FOLDERS.iter().any(|folder| path.starts_with(folder))
}

/// The folders of this process's `PATH` that are in the Nix store, where Nix keeps every program.
pub fn nix_programs() -> Vec<String> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).filter(|folder| folder.is_absolute());
    let real = folders.filter_map(|folder| folder.canonicalize().ok());
    real.filter(|folder| folder.starts_with(NIX_STORE)).map(|folder| folder.display().to_string()).collect()
}

/// What is shown of /etc. Some of it may not exist.
pub(crate) fn settings(network: bool) -> BTreeSet<PathBuf> {
    let mut shown = BTreeSet::from(SETTINGS.map(PathBuf::from));
    if network {
        shown.extend(NETWORK_SETTINGS.map(PathBuf::from));
    }
    for runtime in JAVA_RUNTIMES.iter().flat_map(std::fs::read_dir).flatten().flatten() {
        for file in JAVA_SECURITY {
            // Only that folder: its neighbour holds the passwords for remote management.
            if let Ok(real) = runtime.path().join(file).canonicalize()
                && let Some(folder) = real.parent()
                && folder.starts_with("/etc")
                && folder != Path::new("/etc")
            {
                shown.insert(folder.to_owned());
            }
        }
    }
    shown
}
