//! Checks a rebuilt function in the original's place, on SLEIGH's p-code.
//!
//! One meaning of each instruction serves to run both sides from made-up states, to plant faults, and to prove the two
//! equal. It parses both files and starts `z3`, so it belongs in a sandboxed worker.

pub mod code;
mod proof;
mod run;
mod search;
mod terms;
pub mod world;

use std::rc::Rc;

use miette::{Result, miette};
use native::declarations::Declarations;

use self::code::lift::Instructions;
pub use self::proof::Gap;
pub use self::run::calls::variable_arguments;
pub use self::search::check::Check;
pub use self::search::pace::Pace;
pub use self::search::{Argument, Asked, Parameter, RuledOut, Solved, Table};
pub use self::search::{CaseText, Counterexample, Domain, Doubt, Fault, Findings, Question, Spot};
pub use self::world::original::Index;
use self::world::original::Original;
use self::world::rebuilt::Rebuilt;
pub use self::world::rebuilt::{Name, Subject};
use self::world::{Program, World};

/// An original, ready for any number of checks.
pub struct Loaded(Rc<Program>);

impl Loaded {
    pub fn new(file: Vec<u8>, index: Index<'_>) -> Result<Self> {
        let machine = index.summary.machine;
        let instructions = Instructions::new(machine).ok_or_else(|| {
            let help = "give a signature; without one, x86, x86-64, ARM, AArch64, and 32-bit MIPS and PowerPC code in C's conventions is checked";
            let what = if machine.go { "Go".to_owned() } else { machine.processor.to_string() };
            miette!(code = "unsupported_original", help = help, "{what} code cannot be checked in place")
        })?;
        let original = Original::load(file, index, instructions.convention.pushed());
        Ok(Self(Rc::new(Program { instructions, original, declarations: Declarations::with_libraries(machine) })))
    }

    /// The original with no rebuild beside it, for reading its code.
    pub fn alone(&self) -> World {
        World::new(self.0.clone(), Rebuilt::none(&self.0.original))
    }

    /// Changes with anything in `object` that a check of `subject` depends on, and not with its other functions.
    pub fn digest(&self, name: &str, object: &[u8], subject: &Subject) -> Result<String> {
        Rebuilt::link(&self.0.original, name, object, subject)?.digest(object)
    }

    /// `object` was compiled from the file `name`. With `trusts_domains`, a domain excuses the code that it rules out.
    pub fn check(
        &self,
        name: &str,
        object: &[u8],
        subject: &Subject,
        domains: Vec<Domain>,
        trusts_domains: bool,
        seed: u64,
    ) -> Result<Check> {
        let rebuilt = Rebuilt::link(&self.0.original, name, object, subject)?;
        if !self.0.original.memory.is_code(rebuilt.original) {
            return Err(miette!(code = "unknown_function", "the original has no code at {:#x}", subject.address));
        }
        Ok(Check::new(World::new(self.0.clone(), rebuilt), domains, trusts_domains, seed))
    }
}
