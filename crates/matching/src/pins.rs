//! What the user has said about where names are in the original: a symbol map, and address comments.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Pin {
    /// A symbol, or a C name.
    pub name: String,
    pub address: u64,
    pub size: Option<u64>,
    /// The file that holds its comment. `None` in the symbol map, whose names hold everywhere.
    pub file: Option<String>,
    /// It is declared `static`, so the name means nothing outside its file.
    pub is_static: bool,
}

#[derive(Default)]
pub(crate) struct Pins(HashMap<String, Vec<Pin>>);

impl Pins {
    pub(crate) fn add(&mut self, pins: Vec<Pin>) {
        for pin in pins {
            self.0.entry(pin.name.clone()).or_default().push(pin);
        }
    }

    /// Those that hold for a symbol of a unit that was made from `files`.
    pub(crate) fn of<'a>(
        &'a self,
        name: &str,
        global: bool,
        files: &'a [String],
    ) -> impl Iterator<Item = &'a Pin> + use<'a> {
        let holds = move |pin: &&Pin| match &pin.file {
            Some(file) => files.contains(file) || (global && !pin.is_static),
            None => true,
        };
        self.0.get(name).into_iter().flatten().filter(holds)
    }
}
