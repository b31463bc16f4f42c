//! The numbers and strings written in a rebuild's source, which a compiler may have folded out of sight.

use std::collections::BTreeSet;

use regex::bytes::Regex;

use super::{Kind, Rebuild};
use crate::function::scalar::parse_int;
use crate::function::wire::Constants;

/// More would come from a table, and would drown the rest.
const MOST: usize = 256;

impl Rebuild {
    pub(crate) fn literals(&self) -> Constants {
        let pattern = r#"(?-u)"([^"\n\\]{2,128})"|'([^'\n\\]{2,128})'|\b(0[xX][0-9a-fA-F_]+|[0-9][0-9_]*)"#;
        let pattern = Regex::new(pattern).expect("the pattern is valid");
        let sources = self.files.values().filter(|_| matches!(self.kind, Kind::Source(_)));
        let mut texts = BTreeSet::new();
        let mut ints = BTreeSet::new();
        for found in sources.flat_map(|source| pattern.captures_iter(source)) {
            texts.extend(found.get(1).or(found.get(2)).map(|text| text.as_bytes().to_vec()));
            ints.extend(
                found
                    .get(3)
                    .and_then(|number| parse_int(str::from_utf8(number.as_bytes()).ok()?))
                    .map(|int| int as u64),
            );
        }
        Constants {
            texts: texts.into_iter().take(MOST).collect(),
            ints: ints.into_iter().take(MOST).collect(),
            ..Constants::default()
        }
    }
}
