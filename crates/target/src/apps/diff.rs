//! Pairs the functions of two versions of an app, by the surest likeness first.

use std::collections::HashMap;

use formats::{Function, FunctionKind, ReferenceKind};
use miette::Result;

use super::App;
use crate::Change;

pub struct AppPairing {
    pub change: Change,
    pub old: Option<u32>,
    pub new: Option<u32>,
}

/// What a function can be told by.
struct Traits<'a> {
    place: u32,
    record: &'a Function,
    /// Its module or file. For a target of one file, nothing.
    home: &'a str,
    /// Unless a minifier chose it, or it has none.
    name: Option<&'a str>,
    texts: Vec<&'a str>,
}

fn traits(app: &App) -> Result<Vec<Traits<'_>>> {
    let code = app.code()?;
    let mut all = Vec::new();
    for (place, record) in (0..).zip(&code.functions).filter(|(_, record)| record.is_listed()) {
        let file = &app.file(place)?.0;
        let own_file = if code.files.len() == 1 { "" } else { file };
        let home = record.module.map_or(own_file, |module| &code.functions[module as usize].name);
        let is_chosen = record.name.split(['.', '(', ' ']).any(|word| word.len() > 2) && record.name != "(anonymous)";
        let is_top = record.kind == FunctionKind::Module && record.name == *file;
        let name = if is_top { Some(own_file) } else { is_chosen.then_some(&*record.name) };
        let texts = app.references_from(place)?.iter().filter(|used| used.kind == ReferenceKind::Text);
        all.push(Traits {
            place,
            record,
            home,
            name,
            texts: texts.map(|used| &*code.words[used.to as usize]).collect(),
        });
    }
    Ok(all)
}

type Key = fn(&Traits) -> Option<String>;

/// Each likeness, and whether several functions that share it are paired in their order.
const PASSES: [(Key, bool); 9] = [
    (|one| Some(format!("{} {}{} {}", one.home, one.name?, one.record.signature, one.record.fingerprint)), true),
    (|one| Some(format!("{} {}{}", one.home, one.name?, one.record.signature)), false),
    (|one| Some(format!("{} {}", one.name?, one.record.fingerprint)), true),
    (|one| Some(format!("{} {}", one.home, one.name?)), false),
    (|one| Some(format!("{}{}", one.name?, one.record.signature)), false),
    // In bytecode, many methods have the same body or none, and a new name is a new method.
    (|one| is_script(one).then(|| format!("{} {}", one.home, one.record.fingerprint)), true),
    (|one| is_script(one).then(|| one.record.fingerprint.to_string()), true),
    (|one| (is_script(one) && !one.texts.is_empty()).then(|| one.texts.join("\0")), false),
    (|one| is_script(one).then(|| format!("{} {:?} {:?}", one.home, one.name, one.record.kind)), false),
];

fn is_script(one: &Traits) -> bool {
    one.record.extent[0].line > 0
}

impl App {
    /// Changed functions first, and then the added, the removed and the same.
    pub fn diff(&self, newer: &App) -> Result<Vec<AppPairing>> {
        let mut sides = [traits(self)?, traits(newer)?].map(|side| side.into_iter().map(Some).collect::<Vec<_>>());
        let mut pairings = Vec::new();
        for (key, in_order) in PASSES {
            let mut groups: HashMap<String, [Vec<usize>; 2]> = HashMap::new();
            for (side, functions) in sides.iter().enumerate() {
                for (place, key) in
                    functions.iter().enumerate().filter_map(|(place, one)| Some((place, key(one.as_ref()?)?)))
                {
                    groups.entry(key).or_default()[side].push(place);
                }
            }
            let sure = groups.into_values().filter(|[old, new]| in_order || old.len() == new.len());
            for (old, new) in sure.flat_map(|[old, new]| old.into_iter().zip(new)) {
                let Some((old, new)) = sides[0][old].take().zip(sides[1][new].take()) else { continue };
                let is_same = old.record.fingerprint == new.record.fingerprint
                    && (is_script(&old) || old.record.signature == new.record.signature);
                let change = if is_same { Change::Same } else { Change::Changed };
                pairings.push(AppPairing { change, old: Some(old.place), new: Some(new.place) });
            }
        }
        let [old, new] = sides.map(|side| side.into_iter().flatten().map(|one| Some(one.place)));
        pairings.extend(old.map(|old| AppPairing { change: Change::Removed, old, new: None }));
        pairings.extend(new.map(|new| AppPairing { change: Change::Added, old: None, new }));
        pairings.sort_by_key(|pairing| (pairing.change, pairing.new, pairing.old));
        Ok(pairings)
    }
}
