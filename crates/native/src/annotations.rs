//! What people and agents have said about a target.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Address, Processor};

/// How to load a file that does not say, or that holds several programs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Load {
    pub processor: Option<Processor>,
    /// Read the file as a raw image that starts at this address.
    pub base: Option<Address>,
}

/// Names, comments and types for one target.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Annotations {
    pub load: Load,
    /// C declarations. A later one replaces an earlier one of the same name.
    pub types: Vec<String>,
    pub at: BTreeMap<Address, Note>,
}

/// What was said about one address. An empty text withdraws what was said before.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Note {
    pub name: Option<String>,
    pub comment: Option<String>,
    /// A function's C prototype, or the C type of data.
    #[serde(rename = "type")]
    pub kind: Option<String>,
    /// By a variable's key: its name, or its C declaration.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub variables: BTreeMap<String, String>,
}

impl Annotations {
    /// Lays `newer` over these.
    pub fn merge(&mut self, newer: Annotations) {
        self.load.processor = newer.load.processor.or(self.load.processor);
        self.load.base = newer.load.base.or(self.load.base);
        self.types.retain(|text| !newer.types.contains(text));
        self.types.extend(newer.types);
        for (address, newer) in newer.at {
            let note = self.at.entry(address).or_default();
            note.name = newer.name.or(note.name.take());
            note.comment = newer.comment.or(note.comment.take());
            note.kind = newer.kind.or(note.kind.take());
            note.variables.extend(newer.variables);
        }
    }

    /// Drops what was withdrawn.
    pub fn settle(&mut self) {
        for note in self.at.values_mut() {
            for text in [&mut note.name, &mut note.comment, &mut note.kind] {
                text.take_if(|text| text.is_empty());
            }
            note.variables.retain(|_, text| !text.is_empty());
        }
        self.at.retain(|_, note| *note != Note::default());
    }

    /// The name given to `address`.
    pub fn name(&self, address: u64) -> Option<&str> {
        self.at.get(&Address(address))?.name.as_deref()
    }
}
