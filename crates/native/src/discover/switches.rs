//! The jump tables of one function, for callers that follow its code themselves.

use super::trace::{Extent, Surroundings, Tracer};
use crate::decode::Decoder;
use crate::{Function, Memory, Summary, function_at};

/// An indirect jump whose table was read.
#[derive(Clone, Debug)]
pub struct Switch {
    pub site: u64,
    /// Where the table's entries are.
    pub entries: std::ops::Range<u64>,
    /// Where each entry leads.
    pub targets: Vec<u64>,
}

impl Switch {
    /// Each place that it leads to, once.
    pub fn cases(&self) -> std::collections::BTreeSet<u64> {
        self.targets.iter().copied().collect()
    }
}

struct Around<'a> {
    functions: &'a [Function],
    landmarks: &'a [u64],
}

impl Surroundings for Around<'_> {
    fn never_returns(&self, address: u64) -> bool {
        function_at(self.functions, address).is_some_and(|function| function.never_returns)
    }

    fn is_referred_to(&self, address: u64) -> bool {
        self.landmarks.binary_search(&address).is_ok()
    }
}

/// `landmarks` are the addresses in data that something refers to, sorted.
pub fn switches(
    summary: &Summary,
    memory: &Memory,
    functions: &[Function],
    landmarks: &[u64],
    function: &Function,
) -> Vec<Switch> {
    let decoder = Decoder { memory, position_independent: summary.position_independent, got: summary.got };
    let extent = Extent {
        start: function.address,
        limit: function.end(),
        sized: true,
        thumb: function.thumb,
        entries: Vec::new(),
    };
    Tracer::new(decoder, &Around { functions, landmarks }, &extent).detailed().run().switches
}
