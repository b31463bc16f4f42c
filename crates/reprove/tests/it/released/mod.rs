//! What has been released stays: the public surface, and whatever users have stored.

mod bundles;
mod reports;
mod stored;
mod surface;

const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/released");
