//! Probes in bytecode: what they report, and how WebAssembly gets them. Checks of methods and of scripts both use these.

pub(crate) mod wasm;
pub(crate) mod wire;
