//! The tool catalog and its gate.
//!
//! A tool is declared once, as a [`Tool`]. The command line, MCP and the agents are projections of the
//! [`Catalog`], and each of their calls passes the same gate, which records it as evidence.

mod approval;
mod catalog;
mod checking;
mod context;
mod form;
mod gate;
mod live;
mod mounts;
mod observing;
mod paging;
mod reading;
mod recall;
mod reflexes;
mod tool;

pub use approval::Approval;
pub use catalog::{Catalog, Entry};
pub use context::Context;
pub use form::Form;
pub use gate::Answer;
pub use mounts::{Health, Mount, Roster, Stated};
pub use observing::{DevTools, Endpoint, Event};
pub use paging::{PAGE_BYTES, Page, Paging, some_of};
pub use project::{Cancel, Failure, Files, HostFiles, MAX_FILE_BYTES};
pub use recall::Recall;
pub use reflexes::Watched;
pub use tool::{Audience, Effect, Output, Status, Tool};

/// Every tool that works without a model, in the order that help lists them.
pub fn catalog() -> Catalog {
    let mut catalog = Catalog::default();
    reading::register(&mut catalog);
    catalog.add(observing::Observe);
    checking::register(&mut catalog);
    catalog.add(live::Memory);
    mounts::register(&mut catalog);
    catalog.add_for_models(recall::Recall);
    catalog
}
