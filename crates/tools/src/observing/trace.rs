//! From strace's log to the files that a program touched, its children and its connections.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::reading::clip;

/// What any program touches in starting up. These are listed last.
const SYSTEM: [&str; 9] = ["/lib", "/usr/", "/nix/store/", "/bin/", "/sbin/", "/etc/ld.so", "/proc/", "/sys/", "/dev/"];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Access {
    Write,
    Delete,
    Read,
    /// Only its existence or its status was asked for.
    Look,
    Missing,
    Denied,
}

#[derive(Serialize)]
pub(super) struct File {
    pub path: String,
    pub access: BTreeSet<Access>,
    /// At the end, for one that was written in the workspace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
}

#[derive(Default)]
pub(super) struct Trace {
    files: BTreeMap<String, File>,
    /// The command line of each program that it started.
    pub children: Vec<Vec<String>>,
    pub connections: BTreeSet<String>,
    pub failed_to_start: bool,
}

/// Whole lines only, with strings in hexadecimal, and each descriptor followed by its path.
pub(super) fn command(log: &str) -> Vec<String> {
    let filters = ["-e", "trace=%file,connect", "-e", "status=successful,failed", "-e", "signal=none"];
    ["strace", "-f", "-qq", "-y", "-xx", "-s", "400", "-o", log].into_iter().chain(filters).map(String::from).collect()
}

/// The quoted strings among some arguments. A relative one is joined to the folder that comes before it.
fn strings(arguments: &str) -> Vec<String> {
    let decode =
        |text: &str| String::from_utf8_lossy(&hex::decode(text.replace("\\x", "")).unwrap_or_default()).into_owned();
    let pieces: Vec<_> = arguments.split('"').collect();
    let string = |pair: &[&str]| {
        let folder =
            pair[0].strip_suffix(">, ").and_then(|before| before.rsplit_once('<')).map(|(_, folder)| decode(folder));
        match (decode(pair[1]), folder) {
            (name, Some(folder)) if !name.is_empty() && !name.starts_with('/') => {
                format!("{folder}/{}", name.trim_start_matches("./"))
            }
            (name, _) => name,
        }
    };
    pieces.chunks_exact(2).map(string).collect()
}

impl Trace {
    /// `restate` turns a path that the kernel saw into the sandbox's name for it.
    pub fn parse(log: &str, restate: impl Fn(&str) -> String) -> Self {
        let mut trace = Self::default();
        let mut has_started = false;
        for line in log.lines() {
            let Some(((head, arguments), (_, result))) = line.split_once('(').zip(line.rsplit_once(" = ")) else {
                continue;
            };
            let call = head.rsplit(' ').next().unwrap_or_default();
            let names: Vec<_> = strings(arguments).iter().map(|name| restate(name)).collect();
            let is_any = |starts: &[&str]| starts.iter().any(|start| call.starts_with(start));
            let accesses: &[Access] = match result {
                _ if call == "connect" => {
                    let port = arguments.split_once("port=htons(").and_then(|(_, rest)| rest.split_once(')'));
                    trace
                        .connections
                        .extend(port.zip(names.first()).map(|((port, _), host)| clip(&format!("{host}:{port}"))));
                    continue;
                }
                _ if is_any(&["execve"]) => {
                    trace.failed_to_start |= !has_started && result != "0";
                    if std::mem::replace(&mut has_started, true) && result == "0" {
                        trace.children.push(names.iter().skip(1).take(30).map(|word| clip(word)).collect());
                    }
                    continue;
                }
                _ if call == "getcwd" => continue,
                _ if result.contains("ENOENT") => &[Access::Missing],
                _ if ["EACCES", "EPERM", "EROFS"].iter().any(|error| result.contains(error)) => &[Access::Denied],
                _ if result.starts_with('-') => &[Access::Look],
                _ if is_any(&["open"])
                    && ["O_WRONLY", "O_RDWR", "O_CREAT"].iter().any(|flag| arguments.contains(flag)) =>
                {
                    &[Access::Write]
                }
                _ if is_any(&["open"]) => &[Access::Read],
                _ if is_any(&["unlink", "rmdir"]) => &[Access::Delete],
                _ if is_any(&["rename"]) => &[Access::Delete, Access::Write],
                _ if is_any(&["link", "symlink"]) => &[Access::Look, Access::Write],
                _ if is_any(&["creat", "mk", "truncate", "chmod", "fchmod", "chown", "fchown", "utime"]) => {
                    &[Access::Write]
                }
                _ => &[Access::Look],
            };
            for (name, access) in names.iter().zip(accesses).filter(|(name, _)| !name.is_empty()) {
                trace.file(name).access.insert(*access);
            }
        }
        trace
    }

    fn file(&mut self, path: &str) -> &mut File {
        let inside = path.strip_prefix(sandbox::WORK).and_then(|rest| rest.strip_prefix('/'));
        let path = clip(inside.unwrap_or(path).trim_start_matches("./"));
        self.files.entry(path.clone()).or_insert(File { path, access: BTreeSet::new(), size: None })
    }

    /// Notes a file that is in the workspace at the end.
    pub fn left(&mut self, path: &str, size: u64, is_new: bool) {
        if is_new || self.files.get(path).is_some_and(|file| file.access.contains(&Access::Write)) {
            let file = self.file(path);
            file.size = Some(size);
            file.access.insert(Access::Write);
        }
    }

    /// What it changed first, and the system's own files last. Those that it only searched for are left out.
    pub fn files(self) -> Vec<File> {
        let is_system = |file: &File| SYSTEM.iter().any(|folder| file.path.starts_with(folder));
        let is_touched =
            |file: &File| file.access.iter().any(|access| ![Access::Look, Access::Missing].contains(access));
        let mut files: Vec<_> = self.files.into_values().filter(|file| is_touched(file) || !is_system(file)).collect();
        files.sort_by_key(|file| (is_system(file), file.access.first().copied()));
        files
    }
}
