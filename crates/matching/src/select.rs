//! Finds the rebuild's symbol that a name, or an address comment, stands for.

use std::collections::HashMap;

use crate::names;
use crate::source::comments::{Comment, Marker};
use crate::unit::{Content, Piece, Unit};
use crate::walk::{Scene, resembles};

/// A unit's defined symbols, by the last part of their plain names and by their own.
pub(crate) struct Directory(HashMap<String, Vec<(usize, String)>>);

fn last_part(key: &str) -> &str {
    let mut depth = 0;
    let is_divider = |at: &usize| {
        depth += i32::from(key.as_bytes()[*at] == b'>') - i32::from(key.as_bytes()[*at] == b'<');
        depth <= 0 && key.as_bytes()[*at..].starts_with(b"::")
    };
    (0..key.len()).rev().find(is_divider).map_or(key, |at| &key[at + 2..])
}

impl Directory {
    pub(crate) fn of(unit: &Unit) -> Self {
        let mut directory: HashMap<String, Vec<(usize, String)>> = HashMap::new();
        for (index, symbol) in unit.symbols.iter().enumerate().filter(|(_, it)| it.place.is_some() && !it.is_label()) {
            let bare = names::undecorated(&symbol.name, unit.is_decorated());
            let mut key = names::key(
                &names::vtable_class(bare).map_or_else(|| names::plain(bare), |class| class + "::`vftable'"),
            );
            // A static variable in a C function is `count.0` to GCC, and `f.count` to clang.
            if !symbol.function && !symbol.global && !names::is_mangled(bare) {
                let parts: Vec<_> = bare.split('.').filter(|part| part.parse::<u32>().is_err()).collect();
                key = parts.join("::");
            }
            for name in [last_part(&key), bare, &symbol.name] {
                let listed = directory.entry(name.to_owned()).or_default();
                if listed.last().is_none_or(|(last, _)| *last != index) {
                    listed.push((index, key.clone()));
                }
            }
        }
        Self(directory)
    }

    /// The symbols that are spelt so, or else that have this qualified name, or else whose name ends in it.
    pub(crate) fn find(&self, scene: Scene<'_>, name: &str) -> Vec<usize> {
        let key = names::key(name);
        let unit = scene.unit;
        let listed = |name: &str| self.0.get(name).into_iter().flatten();
        let among = |name: &str, fits: &dyn Fn(usize, &str) -> bool| -> Vec<usize> {
            listed(name).filter(|(index, key)| fits(*index, key)).map(|(index, _)| *index).collect()
        };
        let tries = [
            among(name, &|index, _| scene.bare(&unit.symbols[index].name) == name),
            among(name, &|index, _| unit.symbols[index].name == name),
            among(last_part(&key), &|_, other| other == key),
            among(last_part(&key), &|_, other| other.strip_suffix(&key).is_some_and(|outer| outer.ends_with("::"))),
        ];
        let mut found = tries.into_iter().find(|found| !found.is_empty()).unwrap_or_default();
        // Several names of one thing count once.
        found.sort_by_key(|index| unit.symbols[*index].place);
        found.dedup_by_key(|index| unit.symbols[*index].place);
        found
    }

    /// The symbol of a comment, and its address. `Ok(None)` if the unit does not define it.
    pub(crate) fn resolve(&self, scene: Scene<'_>, comment: &Comment) -> Result<Option<(usize, u64)>, String> {
        let unit = scene.unit;
        let mut address = comment.address;
        let is_function = !matches!(comment.marker, Marker::Global | Marker::Declared | Marker::Vtable);
        let name = if comment.marker == Marker::Vtable {
            format!("{}::`vftable'", comment.name)
        } else {
            comment.name.clone()
        };
        let mut found = self
            .find(scene, &comment.name)
            .into_iter()
            .filter(|_| comment.marker != Marker::Vtable || names::is_mangled(&comment.name))
            .collect::<Vec<_>>();
        if found.is_empty() {
            found = self.find(scene, &name);
        }
        found.retain(|index| is_code(unit, *index) == is_function);
        let bare = |index: &usize| scene.bare(&unit.symbols[*index].name);
        if comment.marker == Marker::Vtable {
            narrow(&mut found, |index| bare(index).ends_with("@6B@") == comment.base.is_none());
            let base = comment.base.as_deref().map(|base| format!("@6B{}@", last_part(base)));
            narrow(&mut found, |index| base.as_ref().is_some_and(|base| bare(index).contains(base)));
            // People note where objects point, which in the Itanium ABI is two words into the table.
            let is_inside = scene.original.memory.pointer(address).is_some_and(|word| word != 0);
            if found.first().is_some_and(|index| bare(index).starts_with("_ZTV")) && is_inside {
                address = address.wrapping_sub(2 * u64::from(unit.processor.word()));
            }
        }
        if let Some(ours) = &comment.parameters {
            let theirs = |index: &usize| parameters(&names::full(bare(index)));
            narrow(&mut found, |index| theirs(index).0.len() == ours.len());
            narrow(&mut found, |index| theirs(index).1 == comment.is_const);
            let score = |index: &usize| {
                theirs(index).0.iter().zip(ours).map(|(theirs, ours)| likeness(theirs, ours)).sum::<i32>()
            };
            let best = found.iter().map(score).max();
            narrow(&mut found, |index| Some(score(index)) == best);
        }
        let is_one_source = found.windows(2).all(|pair| names::full(bare(&pair[0])) == names::full(bare(&pair[1])));
        // Where a typedef hides which overload is meant, it is the one whose code is at the address.
        if is_function {
            narrow(&mut found, |index| unit.piece_of(*index).is_some_and(|piece| resembles(scene, piece, address)));
        }
        // One constructor or destructor of the source is several in the Itanium ABI.
        if is_one_source && is_function {
            narrow(&mut found, |index| !bare(index).contains("D0E"));
            found.truncate(1);
        }
        match found[..] {
            [] => Ok(None),
            [only] => Ok(Some((only, address))),
            _ => Err(format!("{} could be any of {}", comment.name, list(scene, &found))),
        }
    }
}

fn is_code(unit: &Unit, symbol: usize) -> bool {
    unit.piece_of(symbol).is_some_and(|piece| unit.content(&piece) == Content::Code)
}

/// Keeps those that fit, if any does.
fn narrow(found: &mut Vec<usize>, fits: impl Fn(&usize) -> bool) {
    if found.len() > 1 && found.iter().any(&fits) {
        found.retain(fits);
    }
}

fn list(scene: Scene<'_>, symbols: &[usize]) -> String {
    let names: Vec<_> = symbols.iter().take(12).map(|index| scene.bare(&scene.unit.symbols[*index].name)).collect();
    names.join(", ") + if symbols.len() > 12 { " and more" } else { "" }
}

/// The parameters in a demangled name, and whether it is a const method.
fn parameters(full: &str) -> (Vec<String>, bool) {
    let Some((front, rest)) = full.rsplit_once(')') else { return (Vec::new(), false) };
    let mut depth = 0;
    let mut parts = Vec::new();
    let mut end = front.len();
    for (at, character) in front.char_indices().rev() {
        match character {
            ')' | '>' => depth += 1,
            '(' | ',' if depth == 0 => {
                parts.insert(0, front[at + 1..end].trim().to_owned());
                end = at;
                if character == '(' {
                    break;
                }
            }
            '(' | '<' => depth -= 1,
            _ => {}
        }
    }
    parts.retain(|part| !part.is_empty() && part != "void");
    (parts, rest.contains("const"))
}

/// How well a demangled type fits a declaration. A word that only one of them has counts against it.
fn likeness(demangled: &str, declared: &str) -> i32 {
    let words = |text: &str| -> Vec<String> {
        let spaced = text.replace('*', " * ").replace('&', " & ").replace('[', " * ");
        spaced
            .split(|c: char| !c.is_alphanumeric() && !"_*&".contains(c))
            .filter(|word| !word.is_empty())
            .map(str::to_owned)
            .collect()
    };
    let theirs = words(demangled);
    let ours = words(declared);
    let is_type = |word: &&String| {
        ["*", "&", "unsigned", "signed", "long", "short", "char", "float", "double"].contains(&word.as_str())
    };
    let shared = theirs.iter().map(|word| if ours.contains(word) { 2 } else { -1 }).sum::<i32>();
    shared - ours.iter().filter(is_type).filter(|word| !theirs.contains(word)).count() as i32
}

/// The function to compare: the first of `wanted` that the unit defines or, with `guess`, its only global function.
pub(crate) fn subject(
    scene: Scene<'_>,
    directory: &Directory,
    wanted: &[String],
    guess: bool,
) -> Result<usize, String> {
    let unit = scene.unit;
    let pieces =
        unit.sections.iter().filter(|section| section.content == Content::Code).flat_map(|section| &section.pieces);
    let mut functions: Vec<usize> = pieces.filter_map(|piece: &Piece| piece.symbol).collect();
    functions.retain(|index| {
        !unit.symbols[*index].name.contains("get_pc_thunk") && !names::is_clone(&unit.symbols[*index].name)
    });
    for name in wanted {
        match directory.find(scene, name)[..] {
            [] => {}
            [only] => return Ok(only),
            ref several => return Err(format!("has several symbols called {name}: {}", list(scene, several))),
        }
    }
    let global: Vec<usize> = functions.iter().copied().filter(|index| unit.symbols[*index].global).collect();
    match (&global[..], &functions[..]) {
        ([only], _) | ([], [only]) if guess => Ok(*only),
        (_, []) => Err("defines no function".into()),
        _ => Err(format!(
            "does not define {}; it has {}",
            wanted.first().map_or("that", String::as_str),
            list(scene, &functions)
        )),
    }
}
