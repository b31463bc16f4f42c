//! The verdict of an address comment. Where the project asks for it, a function whose bytes differ is checked in place.

use std::collections::HashMap;
use std::sync::Arc;

use matching::{Marker, Verdict};
use miette::Result;
use oracle::{Compiled, Name};
use serde_json::json;

use super::{Fingerprint, Workshop, again, digest};
use crate::placed::name_in;
use crate::placing::{self, Depth};
use crate::{Checked, Failure, Recorded, Report};

pub(super) struct Placed {
    names: Vec<Name>,
    /// The parts of a fingerprint that are others than for bytes.
    parts: Fingerprint,
    /// By the file that each was compiled from.
    pub objects: HashMap<String, Arc<Vec<u8>>>,
    /// By the places of their comments.
    found: HashMap<usize, Result<Report, Failure>>,
}

impl Placed {
    pub(super) fn new(names: Vec<Name>) -> Self {
        let parts = [("symbols".into(), digest(json!(names))), ("oracle".into(), oracle::FUNCTION_VERSION.into())];
        Self { names, parts: parts.into(), objects: HashMap::new(), found: HashMap::new() }
    }
}

impl Workshop {
    /// What the annotations, the symbol map and the address comments say that names mean.
    pub(crate) fn names(&self) -> Vec<Name> {
        let mut names = Vec::new();
        for (address, note) in &self.target.annotations.at {
            let name = note.name.iter().filter(|name| !name.is_empty());
            names.extend(name.map(|name| Name { name: name.clone(), address: address.0, size: None }));
        }
        names.extend(self.map.pins.iter().map(|pin| Name {
            name: pin.name.clone(),
            address: pin.address,
            size: pin.size,
        }));
        names.extend(self.comments.iter().filter(|comment| !comment.is_static).filter_map(name_in));
        names
    }

    pub(crate) fn checks_in_place(&self) -> bool {
        self.placed.is_some()
    }

    /// The objects that the checks are of, by the paths of their sources. One that does not compile is left out.
    pub(crate) fn objects(&mut self) -> Vec<(String, Vec<u8>)> {
        let mut objects = Vec::new();
        let mut units = Vec::new();
        for file in self.files.clone().into_iter().filter(|file| matching::is_unit(file)) {
            match self.placed.as_ref().and_then(|placed| placed.objects.get(&file)) {
                Some(object) => objects.push((file, object.to_vec())),
                None => units.extend(self.tree_unit(&file)),
            }
        }
        self.builder.prepare(&self.context, &units).ok();
        for unit in units {
            if let Ok(object) = self.builder.object(&self.context, &unit) {
                objects.push((unit.sources.main, object));
            }
        }
        objects
    }

    /// Checks these comments side by side, ahead of their verdicts.
    pub(crate) fn place(&mut self, comments: &[usize], depth: Depth) -> Result<()> {
        if !self.checks_in_place() {
            return Ok(());
        }
        let mut found = HashMap::new();
        let mut unlike = Vec::new();
        let mut compiled = Vec::new();
        for place in comments.iter().copied() {
            self.context.cancel.check()?;
            let matched = match self.comment(place) {
                Ok(matched)
                    if self.comments[place].marker == Marker::Function && matched.report.verdict != Verdict::Exact =>
                {
                    matched
                }
                other => {
                    found
                        .insert(place, other.map(|it| Report::Bytes(it.into())).map_err(|error| Failure::from(&error)));
                    continue;
                }
            };
            let object = self.placed.as_ref().and_then(|placed| placed.objects.get(&matched.rebuild));
            if let (Some(object), Some(Ok((file, symbol, address)))) =
                (object.cloned(), self.resolved.get(&place).cloned())
            {
                compiled.push(Compiled { file, object, symbol, address });
                unlike.push((place, matched));
            }
        }
        let Some(placed) = &mut self.placed else { return Ok(()) };
        let reports = placing::check_all(&self.context, &self.target, &placed.names, &compiled, depth)?;
        for ((place, matched), report) in unlike.into_iter().zip(reports) {
            let fingerprint = matched.fingerprint.clone().into_iter().chain(placed.parts.clone()).collect();
            found.insert(
                place,
                report.map(|it| Report::Behaviour(Checked::in_place_of(&matched, it, fingerprint).into())),
            );
        }
        placed.found = found;
        Ok(())
    }

    pub(crate) fn verdict(&mut self, place: usize) -> Result<Report> {
        match self.placed.as_mut().and_then(|placed| placed.found.remove(&place)) {
            Some(found) => found.map_err(again),
            None => Ok(Report::Bytes(self.comment(place)?.into())),
        }
    }

    /// What the comment that gave `recorded` would be checked with now.
    pub(crate) fn fingerprint_for(&mut self, place: usize, recorded: &Recorded) -> Result<Fingerprint> {
        let consulted = recorded.report.bytes().map_or(&[][..], |matched| &matched.report.consulted);
        let mut now = self.comment_fingerprint(place, &recorded.record.rebuild, consulted)?;
        if let (Some(placed), Report::Behaviour(_)) = (&self.placed, &recorded.report) {
            now.extend(placed.parts.clone());
        }
        Ok(now)
    }
}
