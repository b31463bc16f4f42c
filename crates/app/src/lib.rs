//! Pages for a browser: the HTML report, and the parts that it is made of.
//!
//! Templates are escaped at compile time, and a page has no script and no inline style, so it works under a content
//! security policy that allows nothing but [`STYLESHEET`].

mod overview;
mod page;
mod report;
mod treemap;

pub use overview::overview;
pub use page::{STYLESHEET, document};

/// Adds `report` to the catalog.
pub fn register(catalog: &mut tools::Catalog) {
    catalog.add(report::Report);
}
