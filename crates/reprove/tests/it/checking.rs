//! Setting up an original and a rebuild, and running `verify` on them.

use serde_json::Value;

use crate::bench::{Bench, Ran};

pub const HEADERS: &str =
    "#include <stdint.h>\n#include <stddef.h>\n#include <stdlib.h>\n#include <string.h>\n#include <math.h>\n";
/// A count and a seed, where users would give seconds, keep the tests the same on any machine.
const CASES: &str = "60000";

/// A stripped library `original.so` that defines `f`, and the way to call it.
pub struct Subject {
    pub bench: Bench,
    pub source: String,
    pub signature: String,
}

impl Subject {
    pub fn new(signature: &str, source: &str) -> Subject {
        let bench = Bench::new();
        bench.write("original.c", format!("{HEADERS}{source}"));
        bench.shell("cc -O2 -shared -fPIC -s original.c -o original.so -lm");
        Subject { bench, source: source.into(), signature: signature.into() }
    }

    /// Verifies a file that is already there.
    pub fn run(&self, rebuild: &str, more: &[&str]) -> Ran {
        let mut arguments =
            vec!["verify", "--original", "original.so", "--function", "f", "--signature", &self.signature];
        arguments.extend(["--rebuild", rebuild]);
        if !more.contains(&"--seconds") && !more.contains(&"--count") {
            arguments.extend(["--seed", "1", "--count", CASES]);
        }
        self.bench.run(&[&arguments, more].concat())
    }

    #[track_caller]
    pub fn verify(&self, source: &str, more: &[&str], code: i32) -> Value {
        self.bench.write("rebuild.c", format!("{HEADERS}{source}"));
        self.run("rebuild.c", &[more, &["--json"]].concat()).exits(code).json()
    }

    /// Verifies the original's own source.
    #[track_caller]
    pub fn right(&self, more: &[&str], code: i32) -> Value {
        self.verify(&self.source, more, code)
    }

    /// Verifies the original's source with one piece replaced, and gives the counterexample.
    #[track_caller]
    pub fn wrong(&self, piece: &str, with: &str, more: &[&str]) -> Value {
        assert_eq!(self.source.matches(piece).count(), 1, "{piece}");
        self.verify(&self.source.replace(piece, with), more, 1)["counterexample"].take()
    }
}

/// The `kind` of each spot in a list.
pub fn kinds(spots: &Value) -> Vec<&str> {
    spots.as_array().unwrap().iter().map(|spot| spot["kind"].as_str().unwrap()).collect()
}
