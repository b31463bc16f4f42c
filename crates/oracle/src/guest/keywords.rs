//! Follows the file's own texts that were given to `strcmp` or its kin.
//!
//! A loop over a table of names takes both ways of its condition once any one name is met. The rest are told here.

use std::collections::{BTreeMap, BTreeSet};

use super::image::Image;

/// The marks on an address that a case logged: it is a keyword's, and the other text was equal to it.
const KEYWORD: u64 = 1 << 63;
const EQUAL: u64 = 1 << 62;
const SHOWN: usize = 5;
const SHOWN_BYTES: usize = 64;

#[derive(Default)]
pub(super) struct Keywords {
    /// By each text's address: the call that compared it, until some case is equal to it.
    calls: BTreeMap<u64, Option<u64>>,
}

pub(super) fn is_keyword(logged: u64) -> bool {
    logged & KEYWORD != 0
}

impl Keywords {
    /// Gives the keyword's address, if this is the first time that it was met.
    pub(super) fn see(&mut self, image: &Image, call: u64, logged: u64) -> Option<u64> {
        let address = logged & !(KEYWORD | EQUAL);
        if !image.is_constant(address) {
            return None;
        }
        let unmet = self.calls.entry(address).or_insert(Some(call));
        if logged & EQUAL != 0 && unmet.take().is_some() { Some(address) } else { None }
    }

    /// For each call, the keywords that no case was equal to.
    pub(super) fn unmet(&self, image: &Image) -> Vec<(u64, String)> {
        let text = |at: u64| image.read(at, SHOWN_BYTES).split(|byte| *byte == 0).next().unwrap_or_default();
        // The second of two equal entries is never reached with its text.
        let met = self.calls.iter().filter(|(_, call)| call.is_none());
        let met: BTreeSet<_> = met.map(|(at, _)| text(*at).to_ascii_lowercase()).collect();
        let mut unmet: BTreeMap<u64, Vec<String>> = BTreeMap::new();
        for (&at, call) in &self.calls {
            if let Some(call) = call
                && !met.contains(&text(at).to_ascii_lowercase())
            {
                unmet.entry(*call).or_default().push(format!("\"{}\"", text(at).escape_ascii()));
            }
        }
        let tell = |(call, texts): (u64, Vec<String>)| {
            let more = if texts.len() > SHOWN { format!(" and {} more", texts.len() - SHOWN) } else { String::new() };
            let shown = texts[..texts.len().min(SHOWN)].join(", ");
            let why = format!("the original compares with {shown}{more}, which no case was equal to");
            (call.wrapping_sub(image.base), why)
        };
        unmet.into_iter().map(tell).collect()
    }
}
