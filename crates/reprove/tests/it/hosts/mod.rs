//! Hosts that are not the tests' own: other distributions' layouts, no ptrace, and Ubuntu's AppArmor.

mod apparmor;
mod layouts;
mod ptrace;

use crate::bench::{Bench, assert_contains, repository};

#[test]
fn the_releases_main_job_passes_for_an_ordinary_user_and_fails_with_no_sandbox() {
    let bench = Bench::new();
    let script = repository("scripts/try-main-job");
    bench.shell(&format!("cp {} {} .; chmod a+rx ..", script.display(), env!("CARGO_BIN_EXE_reprove")));
    let user = "setpriv --reuid 10001 --regid 10001 --clear-groups env -i PATH=/usr/bin:/bin";
    assert_contains(bench.shell(&format!("{user} ./try-main-job ./reprove")), "ok: reprove verify");
    let without = "REPROVE_SANDBOX=docker DOCKER_HOST=unix://$PWD/nowhere";
    assert_contains(
        bench.shell(&format!("! {user} {without} ./try-main-job ./reprove 2>&1")),
        "cannot start a sandbox",
    );
}
