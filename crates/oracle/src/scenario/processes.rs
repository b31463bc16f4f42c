//! Tells when a program has done all that it will do with a key. A clock cannot: the machine may be busy.

use std::fs;

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getpid, gettid};

#[derive(Clone, Copy, Default)]
pub(super) struct Activity {
    /// Some thread is running, or could be.
    pub awake: bool,
    /// Changes whenever any thread has run.
    pub switches: u64,
    pub processor_ms: u64,
}

fn numbered(folder: &str) -> Vec<i32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// Each descendant of this process, with the processor time that it and its ended children have had.
fn descendants() -> Vec<(i32, u64)> {
    let about = |pid: i32| {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let ticks: u64 = fields.get(11..15)?.iter().filter_map(|ticks| ticks.parse::<u64>().ok()).sum();
        Some((pid, fields[1].parse::<i32>().ok()?, ticks * 10))
    };
    let mut others: Vec<_> = numbered("/proc").into_iter().filter_map(about).collect();
    let mut found = vec![(getpid().as_raw(), 0)];
    let mut next = 0;
    while let Some(&(parent, _)) = found.get(next) {
        found.extend(others.extract_if(.., |(_, theirs, _)| *theirs == parent).map(|(pid, _, ms)| (pid, ms)));
        next += 1;
    }
    found.split_off(1)
}

/// Of the descendants, and of this process's other threads, one of which may be tracing them.
pub(super) fn activity() -> Activity {
    let mut activity = Activity::default();
    for (pid, ms) in descendants().into_iter().chain([(getpid().as_raw(), 0)]) {
        activity.processor_ms += ms;
        for thread in numbered(&format!("/proc/{pid}/task")).into_iter().filter(|it| *it != gettid().as_raw()) {
            let status = fs::read_to_string(format!("/proc/{pid}/task/{thread}/status")).unwrap_or_default();
            for (name, value) in status.lines().filter_map(|line| line.split_once(":\t")) {
                activity.awake |= name == "State" && value.starts_with(['R', 'D', 't']);
                activity.switches += if name.ends_with("ctxt_switches") { value.parse().unwrap_or(0) } else { 0 };
            }
        }
    }
    activity
}

pub(super) fn kill_descendants() {
    for (pid, _) in descendants() {
        let _ = kill(Pid::from_raw(pid), Signal::SIGKILL);
    }
}
