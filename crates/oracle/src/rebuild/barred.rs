//! The libraries behind a thin original, which a rebuild may no more borrow than the original itself.

use std::path::PathBuf;

use miette::Result;
use sandbox::Sandbox;

use super::screen::{self, Question, Screened};
use super::{Rebuild, refusal};
use crate::program::wire::LIBRARIES;
use crate::{Original, Spot, SpotKind};

impl Rebuild {
    pub(crate) fn barred_from(&self, libraries: &[Original]) -> Self {
        Self { barred: libraries.to_vec(), ..self.clone() }
    }

    /// Their static twins, to be hidden from the build.
    pub(super) fn barred_archives(&self) -> impl Iterator<Item = PathBuf> {
        let stems = self.barred.iter().filter_map(|library| Some((library, library.name.split_once(".so")?.0)));
        stems
            .filter(|(_, stem)| !["libc", "libm"].contains(stem))
            .map(|(library, stem)| library.path.with_file_name(format!("{stem}.a")))
    }

    /// Asks the original's question of each library, and adds what must be hidden for it.
    pub(super) fn screen_barred(&self, originals: &Sandbox, mut question: Question, all: &mut Screened) -> Result<()> {
        for library in &self.barred {
            if self.hashes().values().any(|hash| *hash == library.sha256) {
                return Err(refusal(&format!("holds the original's library {}", library.name)));
            }
            question.original = format!("{LIBRARIES}/{}", library.name);
            question.host_path = library.path.to_string_lossy().into_owned();
            let screened = screen::ask(originals, &question)?.map_err(|reason| refusal(&reason))?;
            all.hide.extend(screened.hide);
            all.within_reach.extend(screened.runtime_needs_original.then(|| library.name.clone()));
        }
        all.hide.sort();
        all.hide.dedup();
        Ok(())
    }
}

pub(super) fn within_reach(library: &str) -> Spot {
    let what =
        format!("the rebuild's runtime needs {library}, so the rebuild may be calling it and not doing the work");
    Spot::new(SpotKind::Unmeasured, what)
}
