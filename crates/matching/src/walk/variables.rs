//! Which variable is which. Two that start at zero are told apart only by the other code that uses them.

use std::collections::{BTreeSet, HashSet};

use native::{Reference, ReferenceKind};

use super::{Cause, Job, Origin, Step, Walk, resembles};
use crate::explain;
use crate::original::THREAD;
use crate::unit::{Access, Content, Piece};

/// So many uses of one variable are searched for a function that the unit has.
const MAX_STRANGERS: usize = 16;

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
        let mut survey = self.survey();
        let scene = self.scene;
        let is_unseen = |job: &&Job| survey.variables.iter().all(|witness| witness.piece.key() != job.piece.key());
        let doubtful: Vec<&Job> = ours.iter().filter(is_unseen).collect();
        if !doubtful.is_empty() {
            self.survey_unnamed(&mut survey, &doubtful);
        }
        self.found.consulted.append(&mut survey.found.consulted);
        let span = |job: &Job| job.base..job.base + (job.piece.firm - job.piece.start).max(1);
        let is_apart = |one: &Job, other: &Job| span(one).end <= other.base || span(other).end <= one.base;
        let name = |job: &Job| explain::our_piece(scene, &job.piece, 0);
        for job in &ours {
            if scene.original.stated_around(job.base).is_some() && scene.unit.names(&job.piece).any(|it| it.global) {
                return job.origin.fails(Cause::Operand(name(job), explain::original_thing(scene, job.base)));
            }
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
            for witness in &survey.variables {
                let user = witness.origin.function.and_then(|(piece, _)| scene.name_of(&piece));
                let user = user.unwrap_or_else(|| "other data".into());
                let ours = name(job);
                let theirs = name(witness);
                let here = job.base;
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
            if !is_witnessed && let Some(why) = self.other_use(job, &survey) {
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

    pub(super) fn covers(&self, address: u64) -> bool {
        self.covered.iter().any(|range| range.contains(&address))
    }

    /// The places in the original that use a variable, and that neither walk explains.
    fn strangers(&self, job: &Job, survey: &Self) -> impl Iterator<Item = u64> {
        let used = if job.piece.sized { job.piece.len() } else { (job.piece.firm - job.piece.start).max(1) };
        let span = job.base..job.base + used;
        // The end of one array is the start of what follows it.
        let means_another = |from: u64| survey.variables.iter().any(|witness| witness.origin.address() == Some(from));
        let unit = self.scene.unit;
        let is_computed = move |reference: &Reference| {
            let holds = |(piece, base): &&(Piece, u64)| (*base..base + piece.len()).contains(&reference.from);
            let Some((piece, base)) = survey.found.functions.iter().find(holds) else { return false };
            let section = &unit.sections[piece.section];
            let at = piece.start + (reference.from - base);
            (unit.is_x86() || (reference.kind == ReferenceKind::Address && !unit.anchored))
                && section.sites[section.sites_in(at..at + 15)].iter().all(|site| site.instruction != at)
        };
        let uses = self.scene.original.references.iter().filter(move |it| span.contains(&it.to) && !is_computed(it));
        uses.map(|reference| reference.from).filter(move |from| !self.covers(*from) && !means_another(*from))
    }

    /// Why the original's variable may be shared with code that was not compared.
    fn other_use(&self, job: &Job, survey: &Self) -> Option<String> {
        let unit = self.scene.unit;
        let original = self.scene.original;
        if let Some((name, _)) = original.stated_around(job.base) {
            return Some(format!("the original calls it {name}"));
        }
        if job.base >= THREAD {
            let own: u64 = unit.sections.iter().filter(|it| it.content == Content::Thread).map(|it| it.size).sum();
            let is_slot = |to: &u64| original.bound.get(to).is_some_and(|bound| bound.is_thread && !bound.is_import);
            let users: Vec<u64> = original.references.iter().filter(|it| is_slot(&it.to)).map(|it| it.from).collect();
            let is_all_known = !users.is_empty() && users.iter().all(|at| self.covers(*at) || survey.covers(*at));
            let is_alone = is_all_known || (own == original.thread.size && job.piece.len() == own);
            return (!is_alone).then(|| "the original has other thread-local variables".into());
        }
        let stranger = self.strangers(job, survey).next()?;
        Some(format!("the original also uses it at {stranger:#x}, which nothing here accounts for"))
    }

    /// Each use of an unnamed variable by the unit's other functions and data, as far as names lead to them.
    pub(super) fn survey(&self) -> Self {
        let unit = self.scene.unit;
        let mut survey = Walk { surveying: true, ..Walk::new(self.scene, self.root) };
        // What is being compared cannot vouch for itself.
        survey.seen.clone_from(&self.seen);
        for piece in unit.sections.iter().flat_map(|section| &section.pieces) {
            for symbol in unit.names(piece) {
                let pinned = survey.pins(symbol).into_iter().map(|pin| pin.address);
                if let Some(base) = pinned.chain(survey.stated(symbol).into_iter().map(|(address, _)| address)).next() {
                    let piece = unit.piece_at(piece.section, piece.start.cast_signed(), Access::Open);
                    survey.place(piece, self.scene.original.through(base).pop().unwrap_or(base));
                }
            }
        }
        survey.run().ok();
        survey
    }

    fn place(&mut self, piece: Piece, base: u64) {
        self.placed.insert(piece.key(), base);
        self.push(Job { piece, base, access: Access::Exact(0), origin: Origin::default(), named: true, size: None });
    }

    /// Goes on to the functions that no name leads to, such as constructors and those that are not exported. One is
    /// found by its bytes: as far from a known function as it is in the unit, or else as the only one with such bytes.
    fn survey_unnamed(&self, survey: &mut Self, doubtful: &[&Job]) {
        let scene = self.scene;
        let functions = &self.scene.original.functions;
        let known: Vec<(Piece, u64)> = self.found.functions.iter().chain(&survey.found.functions).copied().collect();
        let is_free = |survey: &Self, piece: &Piece| {
            self.content(piece) == Content::Code
                && piece.len() > 0
                && !self.placed.contains_key(&piece.key())
                && !survey.placed.contains_key(&piece.key())
        };
        let pieces = || scene.unit.sections.iter().flat_map(|section| &section.pieces);
        for piece in pieces() {
            let neighbours = known.iter().filter(|(other, _)| other.section == piece.section && is_free(survey, piece));
            let nearest = neighbours.min_by_key(|(other, _)| other.start.abs_diff(piece.start));
            let base = nearest.map(|(other, base)| base.wrapping_add(piece.start).wrapping_sub(other.start));
            if let Some(base) = base.filter(|base| resembles(scene, *piece, *base)) {
                survey.place(*piece, base);
            }
        }
        survey.run().ok();
        let strangers = doubtful.iter().flat_map(|job| self.strangers(job, survey).take(MAX_STRANGERS));
        let users: BTreeSet<u64> =
            strangers.filter_map(|from| Some(native::function_containing(functions, from)?.address)).collect();
        let is_doubtful = |piece: Piece| doubtful.iter().any(|job| job.piece.key() == piece.key());
        let is_user = |piece: &Piece| {
            let section = &scene.unit.sections[piece.section];
            section.sites[section.sites_in(piece.range())]
                .iter()
                .any(|it| scene.unit.landing(it).piece.is_some_and(is_doubtful))
                || users.iter().any(|base| resembles(scene, *piece, *base))
        };
        let taken: HashSet<u64> = self.placed.values().chain(survey.placed.values()).copied().collect();
        let free: Vec<Piece> = pieces().filter(|piece| is_free(survey, piece)).copied().collect();
        for piece in free.iter().filter(|piece| is_user(piece)) {
            let starts = functions.iter().map(|function| function.address).filter(|base| !taken.contains(base));
            let alike: Vec<u64> = starts.filter(|base| resembles(scene, *piece, *base)).take(2).collect();
            if let [base] = alike[..]
                && free.iter().all(|other| other == piece || !resembles(scene, *other, base))
            {
                survey.place(*piece, base);
            }
        }
        survey.run().ok();
    }
}
