//! Looks for a state that separates two functions, and measures what the states that it tried have exercised.

pub mod check;
mod closing;
mod declared;
mod domains;
mod follow;
mod goals;
mod hinted;
mod judge;
mod make;
mod mutate;
mod naming;
pub mod pace;
mod planting;
mod report;
mod rough;
mod shrink;
mod solve;
mod text;

pub use self::declared::{Argument, Asked, Parameter, RuledOut, Solved, Table};
pub use self::naming::Domain;
pub use self::report::{Counterexample, Doubt, Fault, Findings, Question, Spot};
pub use self::text::CaseText;
