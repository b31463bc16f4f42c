//! Pages for a browser: the app, and the HTML report that shares its templates.
//!
//! Templates escape what they are given, and no page has an inline script or style, so each works under a content
//! security policy that allows nothing but reprove's own files.

mod actions;
mod overview;
mod page;
mod picture;
mod prose;
mod report;
mod request;
mod screens;
mod server;
mod site;
mod treemap;

pub use server::Server;

/// Adds `report` to the catalog.
pub fn register(catalog: &mut tools::Catalog) {
    catalog.add(report::Report);
}
