//! Checks in place of many functions whose files are compiled already. They share one worker.

use std::sync::Arc;

use machine::{Index, Name, Subject};
use miette::Result;

use super::sides::InPlace;
use super::worker::{Request, Worker};
use crate::search::{self, Known};
use crate::{Original, Report, Search, Session};

/// One function of an object file, and the original's function that it stands for.
#[derive(Clone)]
pub struct Compiled {
    pub file: String,
    pub object: Arc<Vec<u8>>,
    pub symbol: String,
    pub address: u64,
}

pub struct Placer {
    worker: Worker,
    names: Vec<Name>,
}

impl Placer {
    /// `names` say what the rebuild's names mean in the original.
    pub fn start(session: Session<'_>, original: &Original, index: &Index<'_>, names: Vec<Name>) -> Result<Self> {
        Ok(Self { worker: Worker::start(session, original, index)?, names })
    }

    fn subject(&self, compiled: &Compiled) -> Subject {
        let symbols = vec![compiled.symbol.clone()];
        Subject { address: compiled.address, symbols, names: self.names.clone(), ..Subject::default() }
    }

    /// Changes with anything in the object that the function's verdict depends on, and not with its neighbours.
    pub fn digest(&mut self, compiled: &Compiled) -> Result<String> {
        let subject = self.subject(compiled);
        self.worker.ask(&Request::Digest { name: compiled.file.clone(), object: compiled.object.to_vec(), subject })
    }

    /// With `is_quick` each stage gets little effort. What that does not settle is `weak`.
    pub fn verify(
        &mut self,
        session: Session<'_>,
        compiled: &Compiled,
        search: &Search,
        is_quick: bool,
    ) -> Result<Report> {
        self.worker.ask::<()>(&Request::Open {
            name: compiled.file.clone(),
            object: compiled.object.to_vec(),
            subject: self.subject(compiled),
            domains: Vec::new(),
            trusts_domains: true,
            seed: search.seed,
        })?;
        let known = Known::read(search, |_| Ok(None))?;
        let mut sides = InPlace::new(session, &mut self.worker, true);
        if is_quick {
            sides.hurry()?;
        }
        Ok(search::run(session, search, known, sides)?.conclude(search.seed, &[]))
    }
}
