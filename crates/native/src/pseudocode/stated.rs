//! What annotations, headers, debug information and the C library's prototypes say of a target's names and types.

use std::collections::BTreeMap;

use decompiler::{Definition, Prototype, Type};

use super::Workbench;
use crate::declarations::Declared;

impl Workbench {
    /// Of the function or import at `address`.
    pub fn stated_prototype(&self, address: u64) -> Option<&Prototype> {
        self.known.prototype(self.known.function(address)?)
    }

    pub fn definition(&self, name: &str) -> Option<&Definition> {
        self.known.declarations.definition(name)
    }

    /// The names of a function's variables that were given a type.
    pub fn stated_variables(&self, function: u64) -> impl Iterator<Item = (&String, &Type)> {
        let variables = self.known.variables.get(&function).into_iter().flatten();
        variables.filter_map(|(_, name, kind)| Some((name, kind.as_ref()?)))
    }

    /// The name and the type of each place in the data that has either.
    pub fn stated_data(&self) -> BTreeMap<u64, (Option<String>, Option<Type>)> {
        let known = &self.known;
        let mut stated = BTreeMap::<u64, (Option<String>, Option<Type>)>::new();
        for (address, kind) in &known.subject.types.variables {
            stated.entry(*address).or_default().1 = Some(kind.clone());
        }
        let own = known.subject.data.iter().map(|data| (data.address, &data.name));
        let annotated =
            known.annotations.at.iter().filter_map(|(address, note)| Some((address.0, note.name.as_ref()?)));
        for (address, name) in own.chain(annotated) {
            let place = stated.entry(address).or_default();
            place.0 = Some(name.clone());
            if let Some(Declared::Variable(kind)) = known.declarations.symbols.get(name) {
                place.1 = Some(kind.clone());
            }
        }
        for (address, declared) in &known.typed {
            if let Declared::Variable(kind) = declared {
                stated.entry(*address).or_default().1 = Some(kind.clone());
            }
        }
        stated
    }
}
