//! What the host and a runner say to each other.
//!
//! A runner's arguments are `probed` or `plain`, and then what finds the method: an original's entry, or a rebuild's
//! count of parameters and its possible names. A request is one frame of 64-bit words: 0 to run cases or 1 to read
//! static fields; the site of a fault, or -1; the [`Change`]; the fuel for a case; a count; and that many cases or names.
//! A number is one word. A string, an array or an object is a count and then its parts, -1 for null, or -2 - N for the
//! object that parameter N has. For WebAssembly, a number is -1 and a word, and a buffer is its size and its bytes.
//!
//! An answer is a frame of JSON, a [`Reply`], and a frame of words: for each case, a count and that many [`Event`]s.
//! The first answer's value is a [`Description`]. In JSON a float is `{"$double": BITS}`, a string with surrogates is
//! `{"$utf16": [UNITS]}`, and what cannot be looked into is `{"$opaque": WHAT}`.

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

#[derive(Deserialize)]
pub(crate) struct Reply<T> {
    /// The sites that have been made since the last answer, and the number of the first.
    pub first: usize,
    pub sites: Vec<Site>,
    pub value: T,
}

#[derive(Default, Deserialize, Serialize)]
pub(crate) struct Description {
    pub params: Vec<(String, Described)>,
    pub result: Described,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Described {
    #[default]
    Void,
    Bool,
    Char,
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    F32,
    F64,
    String,
    Array(Box<Described>),
    /// With the count of its constants.
    Enum(u32),
    /// A class, with the parameters of the constructor that makes it.
    New(Vec<(String, Described)>),
    /// A type of this name, of which no value can be made.
    Other(String),
}

/// A place in the code that has a probe.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Site {
    pub kind: Kind,
    pub what: String,
    pub place: String,
    /// `file:line` in its source.
    pub line: Option<String>,
    /// Of its operands: 32 or 64 for integers, and 0 for floats, which events give as a double's bits.
    pub bits: Option<u32>,
    /// For an arm, its switch or its method's entry.
    pub parent: Option<usize>,
    pub constant: Json,
    /// For a switch, how many of the sites after it are its numbered arms.
    pub arms: u32,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Kind {
    /// A method's start, and the top of each of its loops.
    #[default]
    Entry,
    /// A condition on equality.
    Test,
    /// A condition on which operand is the greater.
    Order,
    Switch,
    /// A case of a switch, or a `catch`.
    Arm,
    Constant,
    Product,
    /// The index of an array's element that is read.
    Index,
    /// A call that leaves the side's own code.
    Call,
    /// A use of a static field.
    State,
}

/// A probe reports its first two turns in a case, each new way, and each time that its operands come much nearer.
#[derive(Clone, Copy)]
pub(crate) struct Event {
    pub site: usize,
    pub held: bool,
    /// Whether the planted fault changed what happened here.
    pub acted: bool,
    pub operands: [i64; 2],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Change {
    /// A condition is turned round, or a value is a little off.
    Always,
    /// A condition is turned round when its operands are equal.
    Boundary,
}

pub(crate) type Fault = (usize, Change);

/// Takes one case's events off the words of an answer. `None` unless they are of the first `sites` sites.
pub(crate) fn take_events(words: &mut impl Iterator<Item = i64>, sites: usize) -> Option<Vec<Event>> {
    let mut events = Vec::new();
    for _ in 0..words.next()? {
        let head = words.next()?;
        let site = usize::try_from(head >> 2).ok().filter(|site| *site < sites)?;
        events.push(Event {
            site,
            held: head & 1 != 0,
            acted: head & 2 != 0,
            operands: [words.next()?, words.next()?],
        });
    }
    Some(events)
}
