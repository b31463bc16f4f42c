//! Other engines, mounted as MCP servers. Agents reach them only through the two tools here, and so through the gate.

mod call;
mod find;
mod health;
mod ida;
mod identity;
mod link;
mod presets;
mod roster;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use miette::Result;

pub use health::Health;
use link::Link;
pub use roster::{Mount, Roster, Stated};

use crate::{Catalog, Context};

pub(crate) fn register(catalog: &mut Catalog) {
    catalog.add_for_models(find::FindMounted);
    catalog.add_for_models(call::CallMounted);
}

/// The open connections. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct Connections(Arc<Mutex<BTreeMap<String, Slot>>>);

type Slot = Arc<Mutex<Option<Connection>>>;

struct Connection {
    /// The settings that it was made with.
    stated: (Option<String>, Vec<String>),
    link: Link,
    /// The files that calls have named. The server may still have any of them open.
    files: Vec<PathBuf>,
}

impl Mount {
    /// Does `work` on this mount's connection. Calls take turns, so none comes between a check and its call.
    fn connected<T>(&self, context: &Context, work: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
        let mut all = context.connections.0.lock().unwrap_or_else(PoisonError::into_inner);
        let slot = all.entry(self.name.clone()).or_default().clone();
        drop(all);
        let mut slot = slot.lock().unwrap_or_else(PoisonError::into_inner);
        let stated = (self.url.clone(), self.command.clone());
        let connection = match slot.take().filter(|open| open.stated == stated && !open.link.is_broken()) {
            Some(open) => open,
            None => {
                let mut link = Link::open(self, &context.cancel)?;
                if self.is_ida() {
                    link.hide_database_argument();
                }
                Connection { link, stated, files: Vec::new() }
            }
        };
        work(slot.insert(connection))
    }
}
