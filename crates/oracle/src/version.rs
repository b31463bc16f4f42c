//! The version of the oracle for each kind of side. `versions.rs`, beside `build.rs`, says which source counts for it.

use crate::Subject;

macro_rules! version_for {
    ($kind:literal) => {
        concat!(env!("CARGO_PKG_VERSION"), "+", $kind, ".", env!(concat!("ORACLE_SOURCE_", $kind)))
    };
}

pub const FUNCTION: &str = version_for!("function");
const PROGRAM: &str = version_for!("program");
const SCENARIO: &str = version_for!("scenario");
const SCRIPT: &str = version_for!("script");
const BYTECODE: &str = version_for!("bytecode");

impl Subject {
    /// Changes whenever the source that judges this kind of subject does.
    pub fn version(&self) -> &'static str {
        match self {
            Self::Function(_) | Self::Placed(_) => FUNCTION,
            Self::Program(_) => PROGRAM,
            Self::Scenario(_) => SCENARIO,
            Self::Script(_) => SCRIPT,
            Self::Method(_) => BYTECODE,
        }
    }
}

/// `version`, if it is still that of its kind.
pub fn current_version(version: &str) -> Option<&'static str> {
    [FUNCTION, PROGRAM, SCENARIO, SCRIPT, BYTECODE].into_iter().find(|current| *current == version)
}
