//! What a datum's place in the original shows: zeros after it that nothing explains, and its alignment.
//!
//! A file states the alignment of each section, and no datum's. So a verdict is certain only where the rebuild
//! accounts for all else that could be the cause.

use std::ops::Range;

use native::Region;

use super::{Job, Step, Walk};
use crate::explain;
use crate::unit::{Content, Piece, Section, natural_alignment};

/// Up to this, a compiler aligns data without being asked.
const UNASKED: u64 = 32;
/// An address is seldom this well aligned by chance.
const SELDOM_BY_CHANCE: u64 = 256;
/// The padding that is allowed for before a datum of which nothing is known.
const LEAST_PADDING: u64 = 64;
const MOST_PADDING: u64 = 4096;
/// A linker gathers the sections whose names start with one of these under that name.
const GATHERED: [&str; 4] = [".data.rel.ro", ".rodata", ".data", ".bss"];

/// How sure it is that the original's datum goes on.
pub(super) enum Surplus {
    Certain,
    Likely,
}

/// Who owns what in one section of the original.
struct Owners {
    /// The unit's data, each with its address.
    ours: Vec<(Piece, u64)>,
    /// The addresses that are named or referred to, and are neither the unit's nor the start-up code's.
    foreign: Vec<u64>,
}

impl Walk<'_> {
    /// Whether the `gap` zeros after a datum are more than alignment or the unit's other data would explain.
    pub(super) fn zeros(&self, Job { piece, base, .. }: &Job, gap: u64, is_last: bool) -> Option<Surplus> {
        let unit = self.scene.unit;
        let original = self.scene.original;
        let region = original.memory.region(*base)?;
        let section = &unit.sections[piece.section];
        let following = section.pieces.iter().find(|other| other.start >= piece.end);
        if gap == 0 || (!is_last && following.is_some_and(|other| other.start - piece.end == gap)) {
            return None;
        }
        let end = base + piece.len();
        let next = end + gap;
        let owners = self.owners(region);
        let unexplained = gap.saturating_sub(self.filler(piece, region, &owners, end..next));
        let any_padding = natural_alignment(next).clamp(LEAST_PADDING, MOST_PADDING);
        let Some(section_alignment) = original.section_alignment(*base) else {
            return (unexplained >= any_padding).then_some(Surplus::Likely);
        };
        let neighbour = owners.ours.iter().find(|(_, at)| *at == next);
        let neighbours_alignment = neighbour.map(|(other, _)| unit.assured_alignment(other));
        let is_one_unit = neighbour.is_some_and(|neighbour| self.seen.contains(neighbour));
        let padding = match neighbours_alignment {
            // The linker rounds the size of .bss up to a word, and pads no other section.
            _ if is_last && section.bytes.is_empty() => u64::from(unit.processor.word()),
            _ if is_last => 1,
            Some(alignment) if is_one_unit => alignment,
            _ => natural_alignment(next).min(section_alignment),
        };
        if unexplained >= padding && owners.foreign.is_empty() {
            return Some(Surplus::Certain);
        }
        let likely_padding = if is_last { padding } else { neighbours_alignment.unwrap_or(any_padding) };
        (unexplained >= likely_padding).then_some(Surplus::Likely)
    }

    /// How much of a run of zeros could be the unit's other data, with its padding.
    fn filler(&self, piece: &Piece, region: &Region, owners: &Owners, zeros: Range<u64>) -> u64 {
        let mut filler = 0;
        for section in self.sections_for(piece, region) {
            for other in &section.pieces {
                let is_elsewhere = owners.ours.iter().any(|(it, at)| it.key() == other.key() && !zeros.contains(at));
                let is_pointer = !section.sites_in(other.start..other.start + 1).is_empty();
                if !is_elsewhere && !is_pointer && section.byte(other.start) == 0 {
                    filler += other.len() + self.scene.unit.assured_alignment(other) - 1;
                }
            }
        }
        filler
    }

    /// Code may rely on an alignment that none of its instructions shows.
    pub(super) fn check_alignment(&mut self, Job { piece, base, origin, size, .. }: &Job) -> Step {
        let unit = self.scene.unit;
        let original = self.scene.original;
        if !piece.sized {
            return Ok(());
        }
        let Some(symbol) = unit.names(piece).next() else { return Ok(()) };
        let (Some(region), Some(theirs)) = (original.memory.region(*base), original.section_alignment(*base)) else {
            return Ok(());
        };
        let name = explain::our_piece(self.scene, piece, 0);
        let demanded = unit.demanded_alignment(piece);
        if demanded > UNASKED && demanded > theirs.min(natural_alignment(*base)) {
            return origin.says(format!("aligns {name} to {demanded} bytes; the original does not"));
        }

        // Some datum gave the original's section its alignment, and this one lies where that datum would.
        let is_unassured = theirs > unit.assured_alignment(piece).max(unit.processor.word().into());
        if !is_unassured || base % theirs != 0 || region.is_code() {
            return Ok(());
        }
        let unit_has_one = self.sections_for(piece, region).any(|section| section.alignment >= theirs);
        if unit_has_one && theirs < SELDOM_BY_CHANCE {
            return Ok(());
        }
        let owners = self.owners(region);
        let is_the_cause = |(other, at): &(Piece, u64)| at % theirs == 0 && unit.assured_alignment(other) >= theirs;
        if owners.ours.iter().any(is_the_cause) {
            return Ok(());
        }
        // Code need not refer to the first field of a structure.
        let has_rival = owners.foreign.iter().any(|at| at % theirs < UNASKED);
        if !has_rival && !unit_has_one {
            return origin.says(format!("does not align {name}; the original aligns its data there to {theirs} bytes"));
        }
        if theirs >= SELDOM_BY_CHANCE && size.is_none() {
            let entry = format!("{} = {base:#x} // size:{:#x}", self.bare(symbol), piece.len());
            let what = format!("{name} may need aligning: the original has it at a multiple of {theirs} bytes");
            self.unsettled(*origin, what, Some(entry));
        }
        Ok(())
    }

    /// The unit's sections that a linker would put where it put `piece`.
    fn sections_for(&self, piece: &Piece, region: &Region) -> impl Iterator<Item = &Section> {
        let gathered = |name: &str| GATHERED.into_iter().find(|start| name.starts_with(start));
        let place = gathered(&region.name);
        let content = self.scene.unit.sections[piece.section].content;
        self.scene.unit.sections.iter().filter(move |section| match (gathered(&section.name), place) {
            (Some(own), Some(place)) if !self.scene.unit.coff => own == place,
            _ => section.content == content && !section.name.starts_with(".eh_frame"),
        })
    }

    fn owners(&self, region: &Region) -> Owners {
        let survey = self.survey();
        let mut ours = Vec::from_iter(survey.seen.iter().copied());
        ours.retain(|(piece, _)| self.content(piece) != Content::Code);
        // A comparison's verdict must not hang on the order of a hash table.
        ours.sort_by_key(|(piece, at)| (*at, !self.seen.contains(&(*piece, *at)), piece.key()));
        let start_ups = self.scene.original.start_up_data();
        let mut foreign = self.scene.original.landmarks_in(region.range()).to_vec();
        foreign.retain(|at| !self.covers(*at) && !survey.covers(*at) && !start_ups.contains(at));
        Owners { ours, foreign }
    }
}
