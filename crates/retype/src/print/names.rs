//! What variables are called.

use std::collections::{BTreeMap, BTreeSet};

use crate::infer::Typing;
use crate::tree::{Function, each_expression, is_made_up};
use crate::types::{Prototype, Type, Types};
use crate::{Program, Setting};

struct Namer<'a> {
    taken: &'a BTreeSet<String>,
    used: BTreeSet<String>,
    /// The last number that each name has had.
    numbers: BTreeMap<String, usize>,
}

impl<'a> Namer<'a> {
    fn new(setting: &'a Setting, used: &[String]) -> Self {
        Self { taken: &setting.taken, used: used.iter().cloned().collect(), numbers: BTreeMap::new() }
    }

    /// Unless `is_numbered`, the first of a name has no number.
    fn unique(&mut self, name: &str, is_numbered: bool) -> String {
        let separator = if name.ends_with(|last: char| last.is_ascii_digit()) { "_" } else { "" };
        let number = self.numbers.entry(name.to_owned()).or_default();
        loop {
            *number += 1;
            let unique =
                if *number == 1 && !is_numbered { name.to_owned() } else { format!("{name}{separator}{number}") };
            if !self.taken.contains(&unique) && self.used.insert(unique.clone()) {
                return unique;
            }
        }
    }
}

/// A pointer to a struct is called after it.
fn by_type(types: &Types, kind: &Type) -> Option<String> {
    match kind.pointee()? {
        Type::Record(record) if !types.records[*record].name.is_empty() => {
            Some(types.records[*record].name.to_lowercase())
        }
        Type::Function(_) => Some("callback".into()),
        Type::Char => Some("text".into()),
        _ => None,
    }
}

pub fn parameter_names(
    setting: &Setting,
    name: &str,
    prototype: &Prototype,
    hints: Vec<Option<String>>,
) -> Vec<String> {
    let mut namer = Namer::new(setting, &[]);
    let mut names = Vec::new();
    for (number, (kind, hint)) in (1..).zip(prototype.parameters.iter().zip(hints)) {
        names.push(match hint.or_else(|| by_type(&setting.types, kind)) {
            Some(hint) => namer.unique(&hint, false),
            None if setting.functions[name].is_import => String::new(),
            None => namer.unique(&format!("param_{number}"), false),
        });
    }
    names
}

/// The names of a function's variables, and of its locals. Variables are numbered as they come.
pub fn choose(program: &Program, function: &Function, typing: &Typing) -> (Vec<String>, Vec<String>) {
    let mut names = program.interfaces.get(&function.name).map(|it| it.names.clone()).unwrap_or_default();
    let mut namer = Namer::new(&program.setting, &names);
    let is_register = |name: &str| !name.contains(char::is_lowercase);
    let own = |name: &str| if is_register(name) { name.to_lowercase() } else { name.to_owned() };
    let mut locals = Vec::new();
    for local in &function.locals {
        let name = if is_made_up(&local.name) { "parts".into() } else { own(&local.name) };
        locals.push(namer.unique(&name, false));
    }
    names.resize(function.variables.len(), String::new());
    each_expression(&function.body, &mut |value| {
        let Some(variable) = value.as_variable().filter(|variable| names[*variable].is_empty()) else { return };
        let name = &function.variables[variable].name;
        let (kind, hint) = &typing.variables[variable];
        names[variable] = match hint.clone().or_else(|| by_type(&program.setting.types, kind)) {
            _ if is_register(name) => namer.unique(&format!("{}_", own(name)), true),
            _ if !is_made_up(name) => namer.unique(name, false),
            Some(hint) => namer.unique(&hint, false),
            None if kind.is_pointer() => namer.unique("p", true),
            None => namer.unique(if matches!(kind, Type::Float(_)) { "x" } else { "v" }, true),
        };
    });
    (names, locals)
}
