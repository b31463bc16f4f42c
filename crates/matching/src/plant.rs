//! The self-test: before a comparison may say `exact`, it must reject a fault in each kind of thing that it met.

use std::collections::BTreeMap;

use crate::original::Original;
use crate::report::{Kind, Planted};
use crate::unit::{Site, Symbol, Target, Unit};

/// Planting further into a section of zeros would take that much memory.
const MAX_OFFSET: u64 = 1 << 30;

/// A change to the rebuild. A site is given by its section and its place there.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Fault {
    Byte {
        section: usize,
        offset: u64,
    },
    /// The site means a place a little further on.
    Shift {
        at: (usize, usize),
    },
    /// The site means another name: one that the original has, if it has any but at this address.
    Retarget {
        at: (usize, usize),
        away_from: u64,
    },
}

/// Plants each fault in turn, and asks `accepts` whether the rebuild would still pass. Leaves `unit` as it was.
pub(crate) fn plant(
    unit: &mut Unit,
    original: &Original,
    faults: &BTreeMap<Kind, Fault>,
    accepts: impl Fn(&Unit) -> bool,
) -> Planted {
    let mut planted = Planted::default();
    for (kind, fault) in faults {
        let survived = match *fault {
            Fault::Byte { offset, .. } if offset > MAX_OFFSET => true,
            Fault::Byte { section, offset } => {
                let stored = unit.sections[section].bytes.len();
                unit.sections[section].bytes.resize(stored.max(offset as usize + 1), 0);
                unit.sections[section].bytes[offset as usize] ^= 1;
                let survived = accepts(unit);
                unit.sections[section].bytes[offset as usize] ^= 1;
                unit.sections[section].bytes.truncate(stored);
                survived
            }
            Fault::Shift { at: (section, place) } => {
                let step = if unit.is_x86() { 1 } else { 4 };
                unit.sections[section].sites[place].addend += step;
                let survived = accepts(unit);
                unit.sections[section].sites[place].addend -= step;
                survived
            }
            Fault::Retarget { at: (section, place), away_from } => {
                let others = original
                    .stated
                    .iter()
                    .filter(|(address, _)| original.through(**address).last() != Some(&away_from));
                let other = others
                    .map(|(_, (name, _))| name.as_str())
                    .next()
                    .filter(|_| away_from != 0)
                    .unwrap_or("planted fault");
                let mark = if unit.is_decorated() { "_" } else { "" };
                let site = unit.sections[section].sites[place];
                // An offset in a section would lead from the other name back to the same place.
                let addend =
                    if let Target::Section(_) = site.target { unit.landing(&site).offset } else { site.addend };
                unit.sections[section].sites[place] =
                    Site { target: Target::Symbol(unit.symbols.len()), addend, ..site };
                unit.symbols.push(Symbol { name: format!("{mark}{other}"), global: true, ..Symbol::default() });
                let survived = accepts(unit);
                unit.symbols.pop();
                unit.sections[section].sites[place] = site;
                survived
            }
        };
        planted.total += 1;
        planted.kinds.push(*kind);
        if survived { planted.survivors.push(*kind) } else { planted.caught += 1 }
    }
    planted
}
