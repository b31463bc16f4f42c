//! From an address comment to its symbol, which only the object that defines it can tell.

use matching::{Marker, Report, Resolved, Subject};
use miette::{Result, miette};
use serde_json::json;

use super::{Fingerprint, Matched, Unit, Workshop, again, describe, pin, stem};

impl Workshop {
    pub(super) fn resolve_in(&mut self, unit: &Unit, mut places: Vec<usize>) -> Result<()> {
        let loaded = self.loaded[&unit.key()].clone().map_err(again)?;
        places.retain(|place| !matches!(self.resolved.get(place), Some(Ok(_))));
        if places.is_empty() {
            return Ok(());
        }
        let asked = places.iter().map(|place| self.comments[*place].clone()).collect();
        let mut pins = Vec::new();
        for (place, resolved) in places.into_iter().zip(self.comparer()?.resolve(&loaded, asked)?) {
            let found = match resolved {
                Resolved::Symbols(symbols, address) => {
                    pins.extend(symbols.iter().map(|symbol| pin(&self.comments[place], symbol.clone(), address)));
                    Ok((unit.sources.main.clone(), symbols.first().cloned().unwrap_or_default(), address))
                }
                Resolved::Ambiguous(why) => Err(why),
                Resolved::Absent => continue,
            };
            self.resolved.insert(place, found);
        }
        self.comparer()?.pin(pins)
    }

    /// Looks for a comment's symbol in its own file, then in those that include it. A template may be anywhere.
    fn seek(&mut self, place: usize) -> Result<()> {
        let comment = self.comments[place].clone();
        let units: Vec<String> = self.files.iter().filter(|file| matching::is_unit(file)).cloned().collect();
        let own = units.iter().filter(|file| **file == comment.file).map(|file| (file, true));
        let is_anywhere = comment.parameters.is_none() && matches!(comment.marker, Marker::Function | Marker::Vtable);
        let others =
            units.iter().map(|file| (file, true)).chain(units.iter().filter(|_| is_anywhere).map(|file| (file, false)));
        let mut failure = None;
        for (file, must_include) in own.chain(others) {
            if self.resolved.contains_key(&place) {
                return Ok(());
            }
            let unit = self.tree_unit(file)?;
            match unit.sources.files.contains_key(&comment.file) {
                true if must_include => failure = failure.or(self.load(&unit).err()),
                false if !must_include && self.load(&unit).is_ok() => self.resolve_in(&unit, vec![place])?,
                _ => {}
            }
            self.context.cancel.check()?;
        }
        failure.filter(|_| !self.resolved.contains_key(&place)).map_or(Ok(()), Err)
    }

    /// Compares, and does so again while the names that it asked for lead to comments whose symbols are new.
    pub(super) fn compare(&mut self, unit: &Unit, subject: &Subject) -> Result<Report> {
        let loaded = self.load(unit)?;
        loop {
            let mut report = self.comparer()?.compare(&loaded, subject)?;
            let is_cpp = report.consulted.iter().any(|name| name.starts_with('?') || name.starts_with("_Z"));
            report.consulted = report.consulted.iter().map(|name| stem(name)).collect();
            report.consulted.sort();
            report.consulted.dedup();
            let wanted = report.consulted.iter().filter(|_| is_cpp).filter_map(|name| self.about.get(name)).flatten();
            let is_new =
                |place: &usize| !self.resolved.contains_key(place) && self.comments[*place].marker != Marker::Library;
            let wanted: Vec<usize> =
                wanted.copied().filter(is_new).filter(|place| !self.sought.contains(place)).collect();
            let known = self.resolved.len();
            for place in wanted {
                self.sought.insert(place);
                // A file that does not compile leaves its names unsettled, and the verdict says so.
                self.seek(place).ok();
            }
            if self.resolved.len() == known {
                return Ok(report);
            }
        }
    }

    pub(super) fn comment(&mut self, place: usize) -> Result<Matched> {
        self.seek(place)?;
        let comment = self.comments[place].clone();
        let (file, symbol, address) = match self.resolved.get(&place).cloned() {
            Some(Ok(found)) => found,
            found => {
                let absent = match comment.name.as_str() {
                    "" => "no declaration follows the address comment".into(),
                    name => format!("no object has {name}; it may have been inlined, or never used"),
                };
                let why = found.and_then(Result::err).unwrap_or(absent);
                let help = "give its symbol in a comment on the next line";
                return Err(miette!(code = "unknown_symbol", help = help, "{}:{}: {why}", comment.file, comment.line));
            }
        };
        let subject = Subject { names: vec![symbol], guess: false, data: comment.marker != Marker::Function, address };
        let unit = self.tree_unit(&file)?;
        self.conclude(&unit, &subject, comment.name.clone(), json!(describe(&comment)))
    }

    /// As [`Self::check_fingerprint`]. `file` is the one that defined the comment's symbol last time.
    pub(super) fn comment_fingerprint(
        &mut self,
        place: usize,
        file: &str,
        consulted: &[String],
    ) -> Result<Fingerprint> {
        let unit = self.tree_unit(file)?;
        self.fingerprint(&unit, json!(describe(&self.comments[place])), consulted)
    }
}
