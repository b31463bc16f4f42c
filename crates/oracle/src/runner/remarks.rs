//! Words for what else a call did, a line for each. They are part of an outcome, so every runner uses the same.

use nix::errno::Errno;

pub(crate) const FLOATING_POINT: &str = "left the rounding or the precision of floating point changed\n";

pub(super) const WROTE_OUTSIDE: u8 = 1;
pub(super) const FREED_WRONGLY: u8 = 2;
pub(crate) const COPIED_ONTO_ITSELF: u8 = 4;
const MISUSES: [(u8, &str); 3] = [
    (WROTE_OUTSIDE, "wrote outside a heap block"),
    (FREED_WRONGLY, "freed a block twice, or what is not a block"),
    (COPIED_ONTO_ITSELF, "gave memcpy two ranges that overlap"),
];

pub(crate) fn errno(number: i32) -> String {
    if number == 0 { String::new() } else { format!("set errno to {:?}\n", Errno::from_raw(number)) }
}

/// `misused` has a bit for each misuse.
pub(crate) fn heap(misused: u8, leaked: Option<u64>) -> String {
    let misuses = MISUSES.iter().filter(|(bit, _)| misused & bit != 0).map(|(_, what)| format!("{what}\n"));
    misuses.chain(leaked.map(|bytes| format!("leaked {bytes} bytes\n"))).collect()
}
