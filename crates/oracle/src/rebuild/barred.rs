//! The files that a rebuild may not borrow: the original, and the libraries behind a thin one.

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

    fn holds(&self, file: &Original) -> bool {
        self.hashes().values().any(|hash| *hash == file.sha256)
    }

    pub(super) fn refuse_copy_of(&self, original: &Original) -> Result<()> {
        let reason = if self.files.len() == 1 { "is the original file" } else { "holds the original file" };
        if self.holds(original) { Err(refusal(reason)) } else { Ok(()) }
    }

    /// Asks the original's question of each library, and adds what must be hidden for it.
    pub(super) fn screen_barred(&self, originals: &Sandbox, mut question: Question, all: &mut Screened) -> Result<()> {
        for library in &self.barred {
            if self.holds(library) {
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

/// The path of a library's archive, to be hidden from the build.
pub(super) fn static_twin(library: &Original) -> Option<String> {
    let (stem, _) = library.name.split_once(".so").filter(|(stem, _)| !["libc", "libm"].contains(stem))?;
    Some(library.path.with_file_name(format!("{stem}.a")).display().to_string())
}

pub(super) fn within_reach(library: &str) -> Spot {
    let what =
        format!("the rebuild's runtime needs {library}, so the rebuild may be calling it and not doing the work");
    Spot::new(SpotKind::Unmeasured, what)
}
