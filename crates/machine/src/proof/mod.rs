//! Proves two functions equal for every state, or surveys one for what it can never do.
//!
//! Both sides are followed to their next calls, which must be alike, and then on from there together. A place that they
//! come round to again is cut by induction. Nothing here is bounded by a number of rounds, and a question that the
//! solver leaves open proves nothing.

mod calls;
mod loops;
mod path;
mod pieces;
mod product;
mod risks;
mod walk;

use serde::{Deserialize, Serialize};

pub use self::product::{Proof, Prover};
pub use self::walk::{Risk, leads_to};

/// Why there is no proof.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Gap {
    NoSolver,
    Effort,
    TooLarge,
    Instruction,
    Jump,
    IndexedLocal,
    KeptLocal,
    CopiedStruct,
    OwnVariable,
    Actions,
    Arguments,
    Memory,
    Locals,
    Result,
    Risk,
    Loops,
    /// The proof held with a fault planted, so it cannot be trusted.
    Blind,
}

impl std::fmt::Display for Gap {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(match self {
            Self::NoSolver => "z3 is not installed",
            Self::Effort => "the solver ran out of effort",
            Self::TooLarge => "it is too large",
            Self::Instruction => "an instruction has no formula",
            Self::Jump => "a jump cannot be followed",
            Self::IndexedLocal => "it indexes a local array, or sizes its frame as it runs",
            Self::KeptLocal => "it stores the address of a local in memory",
            Self::CopiedStruct => "it copies a large struct to the stack for a call",
            Self::OwnVariable => "the rebuild has a variable of its own",
            Self::Actions => "the two were not shown to make the same calls in the same order",
            Self::Arguments => "a call's arguments were not shown to be equal",
            Self::Memory => "memory was not shown to be equal, however pointers overlap",
            Self::Locals => "a local that a callee gets was not shown to be equal",
            Self::Result => "the results were not shown to be equal",
            Self::Risk => "the rebuild may read, write or divide where the original does not",
            Self::Loops => "no relation was found that keeps the two sides' loops in step",
            Self::Blind => "the proof also held with a fault planted",
        })
    }
}
