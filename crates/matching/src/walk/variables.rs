//! Which variable is which. Two that start at zero are told apart only by the other code that uses them.

use std::collections::HashSet;

use super::{Job, Origin, Step, Walk};
use crate::explain;
use crate::original::THREAD;
use crate::unit::{Access, Content};

impl Walk<'_> {
    /// A variable with no name is settled if the rest of the unit agrees on its address, or if
    /// nothing uses it in the original but what was compared.
    pub(super) fn settle_variables(&mut self) -> Step {
        let mut seen = HashSet::new();
        let mut ours = std::mem::take(&mut self.variables);
        ours.retain(|job| seen.insert(job.piece));
        if ours.is_empty() {
            return Ok(());
        }
        let (witnesses, scene) = (self.survey(), self.scene);
        let span = |job: &Job| job.base..job.base + (job.piece.firm - job.piece.start).max(1);
        let is_apart = |one: &Job, other: &Job| span(one).end <= other.base || span(other).end <= one.base;
        let name = |job: &Job| explain::our_piece(scene, &job.piece, 0);
        for job in &ours {
            if let Some(other) = ours.iter().find(|other| other.piece.key() != job.piece.key() && !is_apart(job, other))
            {
                let what = format!(
                    "has two variables, {} and {}; the original has one, at {:#x}",
                    name(job),
                    name(other),
                    job.base
                );
                return other.origin.says(what);
            }
            let mut is_witnessed = false;
            for witness in &witnesses {
                let user = witness.origin.function.and_then(|(piece, _)| scene.name_of(&piece));
                let user = user.unwrap_or_else(|| "other data".into());
                let (ours, theirs, here) = (name(job), name(witness), job.base);
                match (witness.piece.key() == job.piece.key(), witness.base == job.base) {
                    (true, true) => is_witnessed = true,
                    (true, false) => {
                        let there = witness.base;
                        return job.origin.says(format!(
                            "uses {ours}, which {user} shows to be at {there:#x}; the original uses {here:#x}"
                        ));
                    }
                    (false, _) if !is_apart(job, witness) => {
                        return job.origin.says(format!(
                            "uses {ours}; the original uses {here:#x}, which {user} shows to be {theirs}"
                        ));
                    }
                    (false, _) => {}
                }
            }
            if !is_witnessed && let Some(why) = self.other_use(job) {
                let entry =
                    scene.unit.names(&job.piece).next().map(|it| format!("{} = {:#x}", self.bare(it), job.base));
                self.unsettled(
                    job.origin,
                    format!("{} holds the right value at the start, but {why}", name(job)),
                    entry,
                );
            }
        }
        Ok(())
    }

    /// Why the original's variable may be shared with code that was not compared.
    fn other_use(&self, job: &Job) -> Option<String> {
        let (unit, original) = (self.scene.unit, self.scene.original);
        if job.base >= THREAD {
            let own: u64 = unit.sections.iter().filter(|it| it.content == Content::Thread).map(|it| it.size).sum();
            let is_alone = own == original.thread.size && job.piece.len() == own;
            return (!is_alone).then(|| "the original has other thread-local variables".into());
        }
        let used = if job.piece.sized { job.piece.len() } else { (job.piece.firm - job.piece.start).max(1) };
        if let Some((name, _)) = original.stated_around(job.base) {
            return Some(format!("the original calls it {name}"));
        }
        let uses = original.references.iter().filter(|reference| (job.base..job.base + used).contains(&reference.to));
        let stranger =
            uses.map(|reference| reference.from).find(|from| self.covered.iter().all(|range| !range.contains(from)))?;
        Some(format!("the original also uses it at {stranger:#x}, which nothing here accounts for"))
    }

    /// Each use of an unnamed variable by the unit's other functions and data, as far as names lead to them.
    fn survey(&mut self) -> Vec<Job> {
        let unit = self.scene.unit;
        let mut survey = Walk { surveying: true, ..Walk::new(self.scene, self.root) };
        for piece in unit.sections.iter().flat_map(|section| &section.pieces) {
            for symbol in unit.names(piece) {
                let pinned = survey.pins(symbol).into_iter().map(|pin| pin.address);
                if let Some(base) = pinned.chain(survey.stated(symbol).into_iter().map(|(address, _)| address)).next() {
                    let piece = unit.piece_at(piece.section, piece.start.cast_signed(), Access::Open);
                    let base = self.scene.original.through(base).pop().unwrap_or(base);
                    survey.placed.insert(piece.key(), base);
                    survey.push(Job {
                        piece,
                        base,
                        access: Access::Exact(0),
                        origin: Origin::default(),
                        named: true,
                        size: None,
                    });
                }
            }
        }
        // What is being compared cannot vouch for itself.
        survey.queue.retain(|job| !self.seen.contains(&(job.piece, job.base)));
        survey.seen.extend(self.seen.iter().copied());
        survey.run().ok();
        self.found.consulted.append(&mut survey.found.consulted);
        survey.variables
    }
}
