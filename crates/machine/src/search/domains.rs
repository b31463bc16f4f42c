//! Keeps states within the ranges that the user has given to their cells.

use std::collections::BTreeSet;

use miette::{Result, miette};

use super::check::Check;
use super::naming::{Domain, Naming};
use crate::code::op::{Slot, mask};
use crate::run::pair::Pair;
use crate::run::state::{Case, Cell, Maker, Place, State};
use crate::run::watcher::Nobody;

impl Check {
    /// If some cells are outside their domains: the state with those moved inside.
    pub(super) fn moved_into_domains(&mut self, case: &Case) -> Option<Case> {
        if self.domains.is_empty() {
            return None;
        }
        let naming = Naming { world: &self.world, cells: &case.cells };
        let mut inside = None;
        for (index, cell) in case.cells.iter().enumerate() {
            let named = naming.name(cell.place, cell.call);
            let size = naming.size(cell, &named);
            for domain in self.domains.iter().filter(|domain| domain.name == named.name) {
                self.notes.domains_met.insert(domain.name.clone());
                if !domain.holds(cell.value, size) {
                    let any = self.values.rng.i128(domain.least..=domain.greatest);
                    let value = [domain.least, domain.greatest, any, any][self.values.rng.usize(..4)].cast_unsigned();
                    let fitted =
                        Some(value & mask(u32::from(cell.place.size()) * 8)).filter(|value| domain.holds(*value, size));
                    inside.get_or_insert_with(|| case.clone()).cells[index].value = fitted.unwrap_or(cell.value);
                }
            }
        }
        inside
    }

    /// A cell that is left out is zero, and that may be outside a domain too.
    pub(super) fn outside_domains(&self, case: &Case, fuel: u64) -> bool {
        struct Zeros;
        impl Maker for Zeros {
            fn make(&mut self, _: &Cell, earlier: Option<u128>, _: &State<'_>) -> u128 {
                earlier.unwrap_or(0)
            }
        }
        if self.domains.is_empty() {
            return false;
        }
        let mut zeros = Zeros;
        let mut nobody = Nobody;
        let maker = (case.fill == 0).then_some(&mut zeros as &mut dyn Maker);
        let mut pair =
            Pair::new(&self.world, &self.plan, State::new(&self.world, case, maker), &mut nobody, self.manner(fuel));
        pair.run();
        let cells = pair.state.case().cells;
        let naming = Naming { world: &self.world, cells: &cells };
        cells.iter().any(|cell| {
            let named = naming.name(cell.place, cell.call);
            self.domains
                .iter()
                .any(|domain| domain.name == named.name && !domain.holds(cell.value, naming.size(cell, &named)))
        })
    }

    /// The domains that a proof can use: those of arguments in registers.
    pub(super) fn register_domains(&self) -> Vec<(Slot, i128, i128)> {
        let naming = Naming { world: &self.world, cells: &[] };
        let mut found = Vec::new();
        for register in &self.plan.inputs {
            let cell = Cell { call: 0, place: Place::Register(*register), value: 0, reader: 0 };
            let named = naming.name(cell.place, 0);
            let size = naming.size(&cell, &named);
            let fits = |domain: &&Domain| {
                [domain.least, domain.greatest].iter().all(|end| domain.holds(end.cast_unsigned(), size))
            };
            let own = self.domains.iter().filter(|domain| domain.name == named.name).filter(fits);
            found.extend(own.map(|domain| (register.low(size), domain.least, domain.greatest)));
        }
        found
    }

    /// Refuses a domain whose name no state had.
    pub fn check_domains(&self) -> Result<()> {
        let Some(domain) =
            self.domains.iter().find(|domain| self.compared() > 0 && !self.notes.domains_met.contains(&domain.name))
        else {
            return Ok(());
        };
        let mut names = BTreeSet::new();
        for entry in &self.corpus {
            let naming = Naming { world: &self.world, cells: &entry.case.cells };
            names.extend(entry.case.cells.iter().take(8).map(|cell| naming.name(cell.place, cell.call).name));
        }
        let help = format!("it reads: {}", names.into_iter().take(24).collect::<Vec<_>>().join(", "));
        Err(miette!(code = "bad_domain", help = help, "the function reads nothing that is called {}", domain.name))
    }
}
