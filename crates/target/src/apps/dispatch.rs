//! Which other methods a call may name and still reach a method: those of its interfaces, bases and subclasses.

use std::collections::{HashMap, HashSet};

use formats::{Detail, Function, FunctionKind, Topic};
use miette::Result;

use super::App;

type Bases<'a> = HashMap<&'a str, &'a [String]>;

/// A method's class and its own name. .NET names an explicit implementation `Class.Namespace.Interface.Method`.
fn parts<'a>(method: &'a Function, bases: &Bases) -> Option<(&'a str, &'a str)> {
    let (class, name) = method.name.rsplit_once('.')?;
    let mut shorter = std::iter::successors(Some(class), |class| Some(class.rsplit_once('.')?.0));
    let is_constructor = class.ends_with('.') || name.starts_with('<');
    (!is_constructor).then(|| (shorter.find(|class| bases.contains_key(class)).unwrap_or(class), name))
}

/// A generic type's parameter, `!0`, stands for any type.
fn take_the_same(one: &Function, other: &Function) -> bool {
    let lists = [one, other].map(|method| method.signature.rsplit_once(')').unwrap_or_default().0);
    let is_generic = lists.iter().any(|list| list.contains('!'));
    lists[0] == lists[1] || is_generic && lists.iter().all(|list| !list.ends_with('('))
}

/// With the class itself.
fn ancestors<'a>(class: &'a str, bases: &Bases<'a>) -> HashSet<&'a str> {
    let mut found = HashSet::new();
    let mut waiting = vec![class];
    while let Some(class) = waiting.pop() {
        if found.insert(class) {
            waiting.extend(bases.get(class).into_iter().flat_map(|all| all.iter().map(String::as_str)));
        }
    }
    found
}

impl App {
    /// The methods whose callers may be calling one of `methods`.
    pub fn stand_ins(&self, methods: &[u32]) -> Result<HashSet<u32>> {
        let mut bases = Bases::new();
        for class in self.summary()?.facts.get(&Topic::Types).into_iter().flatten() {
            if let Some((_, Detail::List(all))) = class.details.iter().find(|(key, _)| key == "bases") {
                bases.insert(&class.name, all);
            }
        }
        let mut found = HashSet::new();
        for method in methods {
            let method = self.record(*method)?;
            let is_typed = method.signature.contains("):");
            let (true, Some((class, name))) = (is_typed, parts(method, &bases)) else { continue };
            let lines = bases.keys().map(|class| ancestors(class, &bases)).filter(|line| line.contains(class));
            let related = std::cell::LazyCell::new(|| lines.flatten().collect::<HashSet<_>>());
            for (other, place) in self.code()?.functions.iter().zip(0..) {
                if other.name.ends_with(name)
                    && !methods.contains(&place)
                    && take_the_same(method, other)
                    && let Some((their_class, their_name)) = parts(other, &bases)
                    && their_name == name
                {
                    // What is outside the target has bases that are not known.
                    let is_outside = [method, other].iter().any(|one| one.kind == FunctionKind::Import);
                    if is_outside || related.contains(their_class) {
                        found.insert(place);
                    }
                }
            }
        }
        Ok(found)
    }
}
