//! The system calls through which a program meets its [`World`](super::world::World), and the seccomp filter that
//! hands them to the tracer. They are caught at the kernel, so it makes no difference what language made them.

use std::mem::offset_of;
use std::sync::LazyLock;

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET, BPF_W, seccomp_data, sock_filter};

const AUDIT_ARCH_X86_64: u32 = 0xc000_003e;

/// What a call is about. The numbers are the places of its arguments.
#[derive(Clone, Copy)]
pub(super) enum Topic {
    Seconds,
    TimeOfDay,
    Clock,
    /// It waits until a time of day.
    Deadline(usize),
    Random,
    /// Its result is a process id.
    GivesId,
    TakesIds(&'static [usize]),
    PointsToId(usize),
    /// A path may name a random device, or a process by its id.
    Path(usize),
}

/// Of the low half of one argument.
#[derive(Clone, Copy)]
enum Test {
    Is(usize, u32),
    HasAnyOf(usize, u32),
}

const fn is_given(argument: usize) -> Test {
    Test::HasAnyOf(argument, u32::MAX)
}

/// Each call, with the tests that its arguments must pass.
const CALLS: &[(i64, &[Test], Topic)] = &[
    (libc::SYS_time, &[], Topic::Seconds),
    (libc::SYS_gettimeofday, &[], Topic::TimeOfDay),
    (libc::SYS_clock_gettime, &[Test::Is(0, libc::CLOCK_REALTIME as u32)], Topic::Clock),
    (libc::SYS_clock_gettime, &[Test::Is(0, libc::CLOCK_REALTIME_COARSE as u32)], Topic::Clock),
    (
        libc::SYS_clock_nanosleep,
        &[Test::Is(0, libc::CLOCK_REALTIME as u32), Test::HasAnyOf(1, libc::TIMER_ABSTIME as u32)],
        Topic::Deadline(2),
    ),
    (libc::SYS_futex, &[Test::HasAnyOf(1, libc::FUTEX_CLOCK_REALTIME as u32), is_given(3)], Topic::Deadline(3)),
    (libc::SYS_getrandom, &[], Topic::Random),
    (libc::SYS_getpid, &[], Topic::GivesId),
    (libc::SYS_getppid, &[], Topic::GivesId),
    (libc::SYS_gettid, &[], Topic::GivesId),
    (libc::SYS_kill, &[], Topic::TakesIds(&[0])),
    (libc::SYS_tkill, &[], Topic::TakesIds(&[0])),
    (libc::SYS_tgkill, &[], Topic::TakesIds(&[0, 1])),
    (libc::SYS_rt_sigqueueinfo, &[], Topic::TakesIds(&[0])),
    (libc::SYS_rt_tgsigqueueinfo, &[], Topic::TakesIds(&[0, 1])),
    (libc::SYS_pidfd_open, &[], Topic::TakesIds(&[0])),
    (libc::SYS_setpgid, &[], Topic::TakesIds(&[0, 1])),
    (libc::SYS_getpgid, &[is_given(0)], Topic::TakesIds(&[0])),
    (libc::SYS_getsid, &[is_given(0)], Topic::TakesIds(&[0])),
    (libc::SYS_prlimit64, &[is_given(0)], Topic::TakesIds(&[0])),
    (libc::SYS_sched_getaffinity, &[is_given(0)], Topic::TakesIds(&[0])),
    (libc::SYS_sched_setaffinity, &[is_given(0)], Topic::TakesIds(&[0])),
    (libc::SYS_getpriority, &[is_given(1)], Topic::TakesIds(&[1])),
    (libc::SYS_setpriority, &[is_given(1)], Topic::TakesIds(&[1])),
    (libc::SYS_fcntl, &[Test::Is(1, libc::F_SETOWN as u32)], Topic::TakesIds(&[2])),
    (libc::SYS_ioctl, &[Test::Is(1, libc::TIOCSPGRP as u32)], Topic::PointsToId(2)),
    (libc::SYS_open, &[], Topic::Path(0)),
    (libc::SYS_openat, &[], Topic::Path(1)),
    (libc::SYS_readlink, &[], Topic::Path(0)),
    (libc::SYS_readlinkat, &[], Topic::Path(1)),
];

pub(super) fn topic(number: u64) -> Option<Topic> {
    CALLS.iter().find(|(known, ..)| *known as u64 == number).map(|(.., topic)| *topic)
}

fn step(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}

/// Hands a call to the tracer if each word of its description passes its test, and else falls through.
fn rule(tests: &[(usize, u32, u32)]) -> Vec<sock_filter> {
    let mut steps = Vec::new();
    for (index, &(offset, comparison, value)) in tests.iter().enumerate() {
        let rest_of_rule = 2 * (tests.len() - index) - 1;
        steps.push(step(BPF_LD | BPF_W | BPF_ABS, offset as u32));
        steps.push(sock_filter { jf: rest_of_rule as u8, ..step(BPF_JMP | comparison | BPF_K, value) });
    }
    steps.push(step(BPF_RET | BPF_K, libc::SECCOMP_RET_TRACE));
    steps
}

pub(super) static FILTER: LazyLock<Vec<sock_filter>> = LazyLock::new(|| {
    let allow = step(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW);
    let mut steps = vec![
        step(BPF_LD | BPF_W | BPF_ABS, offset_of!(seccomp_data, arch) as u32),
        sock_filter { jt: 1, ..step(BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH_X86_64) },
        allow,
    ];
    let argument = |place: usize| offset_of!(seccomp_data, args) + place * size_of::<u64>();
    for (number, arguments, _) in CALLS {
        let mut tests = vec![(offset_of!(seccomp_data, nr), BPF_JEQ, *number as u32)];
        for test in *arguments {
            tests.push(match *test {
                Test::Is(place, value) => (argument(place), BPF_JEQ, value),
                Test::HasAnyOf(place, bits) => (argument(place), BPF_JSET, bits),
            });
        }
        steps.extend(rule(&tests));
    }
    steps.push(allow);
    steps
});
