//! Answers a verdict's questions from what a run of two functions saw.

use miette::Result;

use super::case::Case;
use super::imports::{is_harmless, uses_errno};
use super::pair::{Notes, ORIGINAL, REBUILD};
use super::signature::Domain;
use super::wire::{Fault, Standing, Survey, Way};
use super::{case_text, surveyed};
use crate::rebuild::Built;
use crate::verdict::{Answer, Fate};
use crate::{Coverage, Function, Harness, Spot, SpotKind};

/// A run that found no difference.
pub(super) struct Findings<'a> {
    pub function: &'a Function,
    pub notes: &'a Notes,
    pub surveys: &'a [Survey; 2],
    pub fates: &'a [(Fault, Fate)],
    /// The place of each of the rebuild's ways in its own source, or `None` where it is a library's.
    pub lines: Vec<Option<String>>,
}

impl Findings<'_> {
    fn show(&self, case: &Case) -> String {
        crate::report::abridge(&case_text::write(&self.function.signature, case).to_string())
    }

    fn noted(&self, kind: SpotKind, case: &Option<Case>, what: &str, advice: &str) -> Option<Spot> {
        Some(Spot::new(kind, format!("{what} on {}; {advice}", self.show(case.as_ref()?))))
    }

    pub(super) fn compared(&self, cases: u64) -> Answer {
        let Function { signature, harness, .. } = self.function;
        let [ours, theirs] = self.surveys;
        let notes = self.notes;
        let mut spots = Vec::new();
        let trespass = format!("both sides touched memory that is not theirs ({})", notes.trespass);
        let advice = "give each buffer the length that the function needs, or leave such inputs out with a domain";
        spots.extend(self.noted(SpotKind::Unmeasured, &notes.trespassed, &trespass, advice));
        let undeclared = if signature.rich {
            "the original reads an argument, a field, or more of a stub's result than is declared"
        } else {
            "the original reads an argument that the signature lacks"
        };
        spots.extend(self.noted(SpotKind::Unmeasured, &notes.undeclared, undeclared, "declare it"));
        let shared = "the two differ when one object is given for two pointers, which the original does not allow for,";
        let advice =
            "declare the pointer `restrict` if no caller does that, or else read and write in the original's order";
        spots.extend(self.noted(SpotKind::Unmeasured, &notes.shared, shared, advice));
        let starved = "the two differ when an allocation fails, which may not be the same one on both sides,";
        let advice = "allocate as the original does, or give the domain '(malloc fails)=0..0'";
        spots.extend(self.noted(SpotKind::Unmeasured, &notes.starved, starved, advice));
        let rounded = "the two differ by what the original's wider x87 registers may explain,";
        let advice = "--cross builds the rebuild for the x87 too, and --x87 makes every bit count";
        spots.extend(self.noted(SpotKind::Unmeasured, &notes.rounded, rounded, advice));

        let is_driven = harness.driver.is_some();
        let is_any_caught = self.fates.iter().any(|(_, fate)| *fate == Fate::Caught);
        for (applies, what) in [
            (!harness.compares, "the signature has no result and no writable buffer, so nothing is compared"),
            (
                notes.wrote_globals,
                "the original writes global data, which is reset for each case and not compared; declare the global",
            ),
            (!notes.returned && cases > 0, "the original returned from no case"),
            (
                is_driven && !self.fates.is_empty() && !is_any_caught,
                "no planted fault changed what the driver reported; have it report what the calls give",
            ),
            (
                uses_errno(&ours.imports) && !notes.compared_errno && !is_driven,
                "the original uses errno, which is compared only with a compiled rebuild",
            ),
        ] {
            if applies {
                spots.push(Spot::unmeasured(what));
            }
        }
        if let (Some(address), None) = (ours.atomic, theirs.atomic) {
            let what =
                "the original's access is atomic and the rebuild has none that is, which only threads would show";
            spots.push(Spot::at(SpotKind::Unmeasured, address, what));
        }
        spots.extend(surveyed::uncompared(ours));
        Answer::Measured(spots)
    }

    /// `sanitized` is the first fault that the sanitizers found, or why they could not look.
    pub(super) fn nothing_more(&self, built: &Built, sanitized: Result<Option<Spot>, String>) -> Result<Answer> {
        let theirs = &self.surveys[REBUILD];
        let mut spots = built.within_reach();
        spots.extend(sanitized.unwrap_or_else(|why| Some(Spot::unmeasured(why))));
        let advice = "look for undefined behaviour, or for state kept between calls";
        let unstable = &self.notes.unstable[REBUILD];
        spots.extend(self.noted(SpotKind::Unstable, unstable, "the rebuild disagrees with itself", advice));
        spots.extend(theirs.notes.iter().map(Spot::unmeasured));
        let effects: Vec<&str> = theirs.imports.iter().map(String::as_str).filter(|it| !is_harmless(it)).collect();
        if !effects.is_empty() {
            let effects = effects.join(", ");
            spots.push(Spot::unmeasured(format!("the rebuild calls {effects}, whose effects are not compared")));
        }
        let addresses: Vec<u64> = theirs.unmeasured.iter().map(|(address, _)| *address).collect();
        for ((_, why), line) in theirs.unmeasured.iter().zip(built.lines_at(&addresses)?) {
            if line.is_some() {
                spots.push(Spot { line, ..Spot::unmeasured(format!("in the rebuild, {why}")) });
            }
        }
        Ok(Answer::Measured(spots))
    }

    /// A proof covers the ways that no case took.
    pub(super) fn exercised(&self, is_proved: bool) -> Answer {
        let notes = self.notes;
        let mut spots = Vec::new();
        let advice = "it may read the time, random numbers or memory that was never set";
        let unstable = &notes.unstable[ORIGINAL];
        spots.extend(self.noted(SpotKind::Unstable, unstable, "the original disagrees with itself", advice));
        let advice = "a domain can leave such inputs out";
        spots.extend(self.noted(SpotKind::Unfinished, &notes.unfinished, "a side did not finish", advice));
        if is_proved {
            return Answer::Measured(spots);
        }
        spots.extend(surveyed::Ways::of(&self.surveys[ORIGINAL]).missed);
        for (way, line) in self.rebuilds_ways(Standing::Missed) {
            let what = format!("in the rebuild, {}: {}", way.condition, way.missed);
            spots.push(Spot { line: line.clone(), ..Spot::new(SpotKind::RebuildCondition, what) });
        }
        Answer::Measured(spots)
    }

    fn rebuilds_ways(&self, standing: Standing) -> impl Iterator<Item = (&Way, &Option<String>)> {
        let ways = self.surveys[REBUILD].ways.iter().zip(&self.lines);
        ways.filter(move |(way, line)| way.standing == standing && line.is_some())
    }

    pub(super) fn rebuild_coverage(&self) -> Coverage {
        let taken = self.rebuilds_ways(Standing::Seen).count();
        Coverage { taken, total: taken + self.rebuilds_ways(Standing::Missed).count() }
    }

    /// `linked` is what a driver takes from the original.
    pub(super) fn limitations(&self, linked: &[String]) -> Vec<String> {
        let Function { signature, harness, .. } = self.function;
        let mut limitations = Vec::new();
        let guards = self.rebuilds_ways(Standing::Guard).count();
        if guards > 0 {
            limitations.push(format!(
                "The rebuild has {guards} checks that lead only to an abort or a panic; no case set one off."
            ));
        }
        if let Some(stubs) = stubs(harness, linked) {
            limitations.push(format!("Calls to {stubs} were compared, and their code was not run."));
        }
        if harness.driver.is_some() {
            limitations.push(format!("Only what the driver uses was compared: {}.", linked.join(", ")));
        }
        limitations.extend(harness.limitations.iter().cloned());
        if let Some(case) = &self.notes.failed {
            let case = self.show(case);
            limitations.push(format!("Both sides fail on some cases, such as {case}; that counts as agreement."));
        }
        for (index, param) in signature.params.iter().enumerate().filter(|(_, param)| param.domain.is_none()) {
            if let Some(Domain::Int(_, usual)) = signature.generated(index) {
                let longest = self.notes.longest.get(&index).filter(|longest| **longest as i128 > usual);
                let few = longest.map(|longest| format!(", and in a few cases {longest}")).unwrap_or_default();
                let name = &param.name;
                limitations
                    .push(format!("{name} was generated up to a length of {usual}{few}; a domain can raise that."));
            }
        }
        limitations
    }
}

fn stubs(harness: &Harness, linked: &[String]) -> Option<String> {
    let stubs: Vec<&str> = harness
        .stubbed(linked)
        .map(|(name, _)| name)
        .filter(|name| !harness.unreached.contains(name))
        .map(String::as_str)
        .collect();
    (!stubs.is_empty()).then(|| stubs.join(", "))
}

/// A rebuild that does not call a stub differs, which surprises whoever put a prototype in a header for another reason.
pub(super) fn stubs_in_a_difference(harness: &Harness, linked: &[String]) -> Option<String> {
    let stubs = stubs(harness, linked)?;
    Some(format!(
        "Calls to {stubs} are compared and not run, since each prototype that is declared is a stub. Remove one to run its code."
    ))
}
