//! The seccomp filter: the ways past Landlock, between processes of one user.

use std::collections::BTreeMap;
use std::io;

use nix::libc;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

const REFUSED: &[i64] = &[
    // Stores and channels that the user's processes share.
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    libc::SYS_mq_open,
    libc::SYS_mq_unlink,
    libc::SYS_msgctl,
    libc::SYS_msgget,
    libc::SYS_msgrcv,
    libc::SYS_msgsnd,
    libc::SYS_semctl,
    libc::SYS_semget,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_shmget,
    // These tell the names in a folder that may not be read.
    libc::SYS_fanotify_init,
    libc::SYS_inotify_add_watch,
    // io_uring makes calls that no filter sees.
    libc::SYS_io_uring_setup,
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    libc::SYS_setns,
    libc::SYS_unshare,
    libc::SYS_ioprio_set,
    libc::SYS_setpriority,
];

/// Their first argument is a process, where 0 is the caller.
const ON_ITSELF_ONLY: &[i64] = &[
    libc::SYS_prlimit64,
    libc::SYS_sched_setaffinity,
    libc::SYS_sched_setattr,
    libc::SYS_sched_setparam,
    libc::SYS_sched_setscheduler,
];

/// On x86-64, a call's number with this bit is the same call of the x32 interface.
const X32: i64 = 0x4000_0000;

/// Binds the calling process and its descendants. A call of another processor's interface ends the caller.
pub(super) fn restrict(network: bool) -> io::Result<()> {
    seccompiler::apply_filter(&filter(network).map_err(io::Error::other)?).map_err(io::Error::other)
}

fn filter(network: bool) -> Result<BpfProgram, seccompiler::BackendError> {
    let unless_first_is = |allowed: &[i32]| {
        let differs = |value: &i32| SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Ne, *value as u64);
        Ok(vec![SeccompRule::new(allowed.iter().map(differs).collect::<Result<_, _>>()?)?])
    };
    let mut rules: BTreeMap<i64, Vec<SeccompRule>> = REFUSED.iter().map(|call| (*call, Vec::new())).collect();
    for call in ON_ITSELF_ONLY {
        rules.insert(*call, unless_first_is(&[0])?);
    }
    // Landlock does not govern sockets in the file system, so even a grant of the network gives none.
    let sockets = if network { unless_first_is(&[libc::AF_INET, libc::AF_INET6])? } else { Vec::new() };
    rules.insert(libc::SYS_socket, sockets);
    // One of a pair of datagram sockets could still be sent to any address.
    let datagrams = SeccompCondition::new(1, SeccompCmpArgLen::Dword, SeccompCmpOp::MaskedEq(0b110), 0b010)?;
    rules.insert(libc::SYS_socketpair, vec![SeccompRule::new(vec![datagrams])?]);
    rules.extend(rules.clone().into_keys().map(|call| (call | X32, Vec::new())));
    let refuse = SeccompAction::Errno(libc::EPERM as u32);
    SeccompFilter::new(rules, SeccompAction::Allow, refuse, std::env::consts::ARCH.try_into()?)?.try_into()
}
