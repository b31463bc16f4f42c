//! The clock, process id and randomness of one case, which both sides are given alike.

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

/// Longer than a tick of the clocks that programs show.
pub(crate) const CLOCK_TICK: std::time::Duration = std::time::Duration::from_millis(1100);
const MICROSECONDS: u32 = 1_000_000;
/// The end of the year 9999.
const LAST_TIME: u64 = 253_402_300_799;
/// Linux gives no ordinary process an id outside these.
const PIDS: std::ops::RangeInclusive<i32> = 300..=4_194_303;
const USUAL_PIDS: std::ops::RangeInclusive<i32> = 300..=32_767;
/// From 2001 to 2106, so that half are too late for a signed 32-bit number.
const VARIED_TIMES: std::ops::Range<u64> = 1_000_000_000..1 << 32;
/// The C library draws a key of this size for its heap, and it shows in no result.
const HEAP_KEY_BYTES: u64 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct World {
    /// Seconds since 1970.
    pub time: u64,
    pub microseconds: u32,
    /// Whether the clock runs on from `time`. Else it stands still.
    pub ticks: bool,
    pub pid: i32,
    /// The seed of the random bytes.
    pub random: u32,
}

impl Default for World {
    fn default() -> Self {
        Self { time: 1_700_000_000, microseconds: 0, ticks: false, pid: 4242, random: 0 }
    }
}

impl World {
    pub(crate) fn varied(rng: &mut fastrand::Rng) -> Self {
        let pids = if rng.bool() { USUAL_PIDS } else { PIDS };
        Self {
            time: rng.u64(VARIED_TIMES),
            microseconds: rng.u32(..MICROSECONDS),
            ticks: false,
            pid: rng.i32(pids),
            random: rng.u32(..),
        }
    }

    /// The same, with other random bytes.
    pub(crate) fn redrawn(self, number: u32) -> Self {
        Self { random: self.random.wrapping_add(number), ..self }
    }

    pub(crate) fn checked(self) -> Result<Self, String> {
        if self.time > LAST_TIME || self.microseconds >= MICROSECONDS {
            return Err(format!("world: time is at most {LAST_TIME}, and microseconds below {MICROSECONDS}"));
        }
        if !PIDS.contains(&self.pid) {
            return Err(format!("world: pid is from {} to {}", PIDS.start(), PIDS.end()));
        }
        Ok(self)
    }

    pub(crate) fn write(self) -> Json {
        let mut json =
            json!({ "time": self.time, "microseconds": self.microseconds, "pid": self.pid, "random": self.random });
        if self.ticks {
            json["ticks"] = true.into();
        }
        json
    }
}

/// What a run took from its world.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Drawn {
    pub clock_readings: u64,
    /// Random bytes from the one sequence that every language's plain request reads.
    pub plain: u64,
    /// Those by requests that may not block, which is how runtimes seed themselves.
    pub incidental: u64,
}

impl Drawn {
    /// Whether the original may have seen random bytes that the rebuild did not.
    pub(crate) fn is_unlike(self, rebuilds: Drawn) -> bool {
        if self.plain > 0 { self.plain != rebuilds.plain } else { self.incidental > HEAP_KEY_BYTES }
    }
}

/// The blind spot that [`Drawn::is_unlike`] leads to, when the bytes matter.
pub(crate) const DRAWN_UNLIKE: &str = "the original's result depends on random bytes, and the rebuild draws them in \
    another way; take the same bytes from getrandom or /dev/urandom, and not from a runtime's own generator";
