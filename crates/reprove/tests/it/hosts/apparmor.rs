//! Ubuntu's restriction of user namespaces, in an emulated machine with Debian 13's kernel, AppArmor and bubblewrap.
//!
//! Ubuntu's kernel moves a process that makes a user namespace into a profile with no capabilities. Debian's does not,
//! so `ubuntu.sh` gives bubblewrap a profile from its start, with only the capability that making namespaces takes.

use crate::bench::{Bench, assert_contains, repository};

#[test]
fn the_denial_names_its_fix_and_the_fix_lets_only_bubblewrap_through() {
    let bench = Bench::new();
    let machine = repository("target/apparmor-machine");
    bench.write("files/init", include_str!("ubuntu.sh"));
    let said = bench.shell(&format!(
        "chmod +x files/init; mkdir 'files/my bin'; strip -o 'files/my bin/reprove' {reprove}
         (cat {machine}/root.cpio; cd files; find . | cpio --quiet --create --format newc) >root.cpio
         timeout 900 qemu-system-x86_64 -accel tcg -cpu max -m 2560 -nographic -no-reboot -nic none \
             -kernel {machine}/kernel -initrd root.cpio -append 'console=ttyS0 loglevel=1 panic=-1' </dev/null",
        reprove = env!("CARGO_BIN_EXE_reprove"),
        machine = machine.display(),
    ));
    let part = |name: &str| {
        let (_, rest) = said.split_once(&format!("=== {name}\r\n")).unwrap_or_else(|| panic!("no {name} in:\n{said}"));
        rest.split("=== ").next().unwrap().to_owned()
    };
    for denied in ["doctor before", "rebuild before", "doctor after removal"] {
        assert_contains(part(denied), "AppArmor restricts user namespaces: bwrap: loopback: Failed RTM_NEWADDR");
        assert_contains(part(denied), "run `sudo '/my bin/reprove' setup --apparmor` once");
    }
    assert_contains(part("setup with no restriction"), "nothing was changed");
    assert_contains(part("setup as a user"), "run this command with sudo");
    assert_contains(part("setup"), "The sandbox starts.");
    for check in ["sandbox", "cc", "ptrace"] {
        assert_contains(part("doctor"), &format!("ok      {check} "));
    }
    assert_contains(part("rebuild"), "verified");
    assert_contains(part("hidden original"), "the rebuild is refused");
    assert_contains(part("profile inside"), "reprove-bwrap//&reprove-sandbox (enforce)");
    assert_contains(part("bubblewrap for others"), "Failed RTM_NEWADDR");
    for tried in ["capability through the launcher", "capability as a false bubblewrap"] {
        assert_contains(part(tried), "sethostname: Operation not permitted");
    }
    assert_eq!(part("left after removal"), "");
    let log = part("log");
    let denials: Vec<_> = log.lines().filter(|line| line.contains("DENIED")).collect();
    assert!(!denials.is_empty() && denials.iter().all(|line| !line.contains("profile=\"reprove")), "{denials:#?}");
}
