//! Which datum a site means, where an object gives only a section and an offset.
//!
//! `table[i - 100]` then seems to mean whatever lies before the table. The same source compiled with each datum in a
//! section of its own tells. Only the user's own object is compared; the second one just names what its sites mean.

use std::collections::HashMap;

use sandbox::frame;
use serde::{Deserialize, Serialize};

use super::{Access, Content, Merge, Piece, Site, Symbol, Target, Unit};

/// Starts an object that has its meanings before it.
const MARK: &[u8] = b"reprove meanings\0";

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Meanings {
    /// A site's section and offset, and where the datum that it means starts.
    starts: Vec<(usize, u64, u64)>,
    /// The section and offset of data with no name, where it follows named data of unknown size.
    cuts: Vec<(usize, u64)>,
    /// No site that is left can mean named data.
    is_whole: bool,
}

/// What holds a site, in terms that both objects share.
#[derive(PartialEq, Eq, Hash)]
enum Holder<'a> {
    /// By its place among the sections of code.
    Code(usize),
    Datum(&'a str),
}

impl Unit {
    /// The sites that give only an offset in a section of data: with their own section, and their place in a holder.
    fn vague_sites(&self) -> impl Iterator<Item = (usize, &Site, (Holder<'_>, u64))> {
        self.held_sites().filter(|(_, site, _)| match site.target {
            Target::Section(index) => {
                let section = &self.sections[index];
                section.content != Content::Code && section.merge == Merge::No && !section.is_exception_table()
            }
            Target::Symbol(_) => false,
        })
    }

    fn held_sites(&self) -> impl Iterator<Item = (usize, &Site, (Holder<'_>, u64))> {
        let sections = self.sections.iter().enumerate();
        let code = sections.clone().filter(|(_, section)| section.content == Content::Code).enumerate();
        let code = code.flat_map(|(place, (index, section))| {
            section.sites.iter().map(move |site| (index, site, (Holder::Code(place), site.offset)))
        });
        let data = sections.filter(|(_, section)| section.content != Content::Code).flat_map(|(_, it)| &it.pieces);
        code.chain(data.flat_map(|piece| {
            let section = &self.sections[piece.section];
            let name = piece.symbol.map_or("", |it| &self.symbols[it].name);
            let sites = section.sites[section.sites_in(piece.range())].iter();
            sites.map(move |site| (piece.section, site, (Holder::Datum(name), site.offset - piece.start)))
        }))
    }

    /// Whether a second object could settle anything. GCC names every table that it indexes, and clang does not.
    pub(crate) fn is_vague(&self) -> bool {
        let is_shared = |site: &Site| {
            let Target::Section(index) = site.target else { return false };
            let section = &self.sections[index];
            // A datum of unknown size seems to hold whatever follows it with no name.
            let is_alone = |only: &Piece| only.sized || section.landings.len() < 2;
            let is_one = section.pieces.first().is_some_and(|only| only.range() == (0..section.size) && is_alone(only));
            !is_one && (!section.pieces.is_empty() || (self.by_clang && section.landings.len() > 1))
        };
        !self.anchored && self.vague_sites().any(|(_, site, _)| site.access == Access::Open && is_shared(site))
    }

    /// `object`, which is this unit, with what `apart` tells of it. [`Unit::read`] takes the result.
    pub(crate) fn told_by(&self, apart: &Unit, object: &[u8]) -> std::io::Result<Vec<u8>> {
        let others: HashMap<_, _> = apart.held_sites().map(|(_, site, place)| (place, site)).collect();
        let mut meanings = Meanings { is_whole: true, ..Meanings::default() };
        let pieces = apart.sections.iter().flat_map(|section| &section.pieces);
        let length = |piece: &Piece| {
            let firm = apart.piece_at(piece.section, piece.start.cast_signed(), Access::Open).firm;
            Some((apart.symbols[piece.symbol?].name.as_str(), firm.saturating_sub(piece.start)))
        };
        let lengths: HashMap<&str, u64> = pieces.filter_map(length).collect();
        for (section, site, place) in self.vague_sites() {
            match others.get(&place).filter(|other| other.form == site.form).and_then(|it| self.start(site, apart, it))
            {
                Some(Some(start)) => meanings.starts.push((section, site.offset, start)),
                Some(None) => meanings.cuts.extend(self.cut(site, &lengths)),
                None => meanings.is_whole = false,
            }
        }
        let mut bytes = MARK.to_vec();
        frame::write(&mut bytes, &meanings).map(|()| [&bytes, object].concat())
    }

    /// Where a site that means no named data arrives, if that is past all of the datum that seems to hold it.
    fn cut(&self, site: &Site, lengths: &HashMap<&str, u64>) -> Option<(usize, u64)> {
        let landing = self.landing(site);
        let piece = landing.piece.filter(|piece| !piece.sized)?;
        let offset = u64::try_from(landing.offset).ok()?;
        let length = *lengths.get(self.symbols[piece.symbol?].name.as_str())?;
        (length.max(1)..piece.len()).contains(&offset).then_some((piece.section, piece.start + offset))
    }

    /// `Some(None)` if the site means data that has neither a name nor a section to itself.
    fn start(&self, site: &Site, apart: &Unit, other: &Site) -> Option<Option<u64>> {
        let Target::Section(ours) = site.target else { return None };
        let theirs = match other.target {
            Target::Section(index) => &apart.sections[index],
            Target::Symbol(symbol) => &apart.sections[apart.symbols[symbol].place.filter(|(_, at)| *at == 0)?.0],
        };
        let start = u64::try_from(site.addend - other.addend).ok().filter(|start| *start < self.sections[ours].size);
        match &theirs.pieces[..] {
            [] if theirs.name.contains("..L") => start.map(Some),
            [] => Some(None),
            [only] if only.start == 0 => {
                let name = &apart.symbols[only.symbol?].name;
                let piece = self.piece_at(ours, start?.cast_signed(), Access::Open);
                let is_same = Some(piece.start) == start && self.names(&piece).any(|symbol| symbol.name == *name);
                (is_same || self.symbols.iter().all(|symbol| symbol.name != *name)).then_some(start)
            }
            _ => None,
        }
    }

    /// Points each site at the symbol of what it means, before the unit is cut into pieces.
    pub(super) fn adopt(&mut self, meanings: &Meanings) {
        let named = self.symbols.iter().enumerate().filter(|(_, symbol)| !symbol.is_label());
        let mut symbols: HashMap<_, _> = named.filter_map(|(index, symbol)| Some((symbol.place?, index))).collect();
        for &(section, offset, start) in &meanings.starts {
            let Some(place) = self.sections.get(section).map(|it| it.sites_in(offset..offset.saturating_add(1))) else {
                continue;
            };
            let Some(Target::Section(target)) = self.sections[section].sites[place.clone()].first().map(|it| it.target)
            else {
                continue;
            };
            let start = start.min(self.sections[target].size);
            let symbol = *symbols.entry((target, start)).or_insert_with(|| {
                self.symbols.push(Symbol { place: Some((target, start)), ..Symbol::default() });
                self.symbols.len() - 1
            });
            let site = &mut self.sections[section].sites[place.start];
            (site.target, site.addend) = (Target::Symbol(symbol), site.addend - start.cast_signed());
        }
        for &(section, offset) in &meanings.cuts {
            if let Some(section) = self.sections.get_mut(section) {
                section.cuts.push(offset);
            }
        }
        for section in self.sections.iter_mut() {
            section.cuts.sort_unstable();
        }
        self.is_told = meanings.is_whole;
    }
}

impl Meanings {
    /// Those before an object, if it has any, and the object.
    pub(super) fn split(bytes: &[u8]) -> (Self, &[u8]) {
        let read = |mut rest: &'_ [u8]| frame::read(&mut rest).ok().map(|meanings| (meanings, rest.len()));
        match bytes.strip_prefix(MARK).and_then(read) {
            Some((meanings, length)) => (meanings, &bytes[bytes.len() - length..]),
            None => (Self::default(), bytes),
        }
    }
}
