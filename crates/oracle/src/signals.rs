//! Linux's signals, which end the code under test whatever the host is.

pub(crate) const ABRT: i32 = 6;
pub(crate) const BUS: i32 = 7;
pub(crate) const FPE: i32 = 8;
pub(crate) const SEGV: i32 = 11;

const NAMES: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP TSTP \
                     TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS";

pub(crate) fn name(signal: i32) -> String {
    let name = (1..).zip(NAMES.split(' ')).find(|(number, _)| *number == signal);
    name.map_or_else(|| format!("signal {signal}"), |(_, name)| format!("SIG{name}"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn signals_have_the_names_and_numbers_that_linux_gives_them() {
        for signal in nix::sys::signal::Signal::iterator() {
            assert_eq!(super::name(signal as i32), signal.as_str());
        }
        assert_eq!([super::BUS, super::SEGV], [libc::SIGBUS, libc::SIGSEGV]);
        assert_eq!(super::name(40), "signal 40");
    }
}
