//! Cuts a unit into functions and data, and says which of them a site means.

use std::ops::Range;

use super::decode::Sweep;
use super::{Access, Content, Form, Merge, Section, Site, Symbol, Target, Unit, Via, natural_alignment};

/// A function or a datum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Piece {
    pub section: usize,
    pub start: u64,
    pub end: u64,
    /// From here to the end are zeros that may be padding.
    pub firm: u64,
    /// Whether the unit says where it ends.
    pub sized: bool,
    pub symbol: Option<usize>,
    /// It is data in a section of code.
    pub is_inlaid: bool,
}

impl Piece {
    pub(crate) fn range(&self) -> Range<u64> {
        self.start..self.end
    }

    pub(crate) fn key(&self) -> (usize, u64) {
        (self.section, self.start)
    }

    pub(crate) fn len(&self) -> u64 {
        self.end - self.start
    }
}

/// Where a reference arrives.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Landing {
    /// `None` for a symbol that the unit does not define.
    pub piece: Option<Piece>,
    pub symbol: Option<usize>,
    /// From the start of the piece, or else of the symbol. It may lie outside.
    pub offset: i64,
    /// The unit names only a section and an offset, so the piece is inferred.
    pub inferred: bool,
}

impl Unit {
    pub(super) fn cut_into_pieces(&mut self) {
        for (index, symbol) in self.symbols.iter().enumerate().filter(|(_, symbol)| !symbol.is_section) {
            for (section, offset) in symbol.place.iter() {
                self.sections[*section].labels.push((*offset, index));
            }
        }
        for (index, section) in self.sections.iter_mut().enumerate() {
            section.labels.sort_by_key(|(offset, symbol)| (*offset, !self.symbols[*symbol].global));
            section.pieces = named(index, section, &self.symbols, self.coff);
            if section.content == Content::Code {
                let mut pieces = std::mem::take(&mut section.pieces);
                let mut sweep = Sweep {
                    processor: self.processor,
                    symbols: &self.symbols,
                    section,
                    found: Vec::new(),
                    last_target: None,
                };
                for piece in pieces.iter_mut().filter(|piece| !piece.is_inlaid) {
                    self.bodies.insert(piece.key(), sweep.function(piece));
                }
                let found = sweep.found;
                section.sites.extend(found);
                section.sites.sort_by_key(|site| site.offset);
                section.pieces = pieces;
            }
        }
        // Code says where tables start, and the relative entries of a table count from its start.
        self.note_landings(|section| section.content == Content::Code);
        for section in self.sections.iter_mut().filter(|section| section.content != Content::Code) {
            let counts_from_itself = section.is_exception_table() || section.name.starts_with(".eh_frame");
            for site in section.sites.iter_mut().filter(|site| site.form == Form::Relative && !counts_from_itself) {
                let before = &section.landings[..section.landings.partition_point(|start| *start <= site.offset)];
                site.origin = -(site.offset - before.last().unwrap_or(&site.offset)).cast_signed();
                site.addend += site.origin;
            }
        }
        self.note_landings(|section| section.content != Content::Code);
    }

    fn note_landings(&mut self, from: impl Fn(&Section) -> bool) {
        let sites = self.sections.iter().filter(|section| from(section)).flat_map(|section| &section.sites);
        let landings: Vec<(usize, u64)> = sites
            .filter_map(|site| match site.target {
                Target::Section(section) => Some((section, u64::try_from(site.addend).ok()?)),
                Target::Symbol(symbol) => self.symbols[symbol].place,
            })
            .collect();
        for (section, offset) in landings {
            self.sections[section].landings.push(offset);
        }
        for section in &mut self.sections {
            section.landings.sort_unstable();
            section.landings.dedup();
        }
    }

    pub(crate) fn content(&self, piece: &Piece) -> Content {
        if piece.is_inlaid { Content::Constant } else { self.sections[piece.section].content }
    }

    /// The alignment that a datum has wherever the unit is linked. Its source asked for no more.
    pub(crate) fn assured_alignment(&self, piece: &Piece) -> u64 {
        let section = &self.sections[piece.section];
        let within = if section.merge == Merge::No { natural_alignment(piece.start) } else { u64::MAX };
        section.alignment.clamp(1, within)
    }

    /// The least alignment that a datum's source can have asked for: its section's if it is alone there, or else what
    /// the padding before it shows.
    pub(crate) fn demanded_alignment(&self, piece: &Piece) -> u64 {
        let section = &self.sections[piece.section];
        if piece.range() == (0..section.size) {
            return section.alignment;
        }
        let before = section.pieces.iter().map(|other| other.end).filter(|end| *end <= piece.start).max();
        let padding = before.unwrap_or(piece.start)..piece.start;
        let is_used = section.landings.iter().any(|at| padding.contains(at))
            || section.stored(padding.clone()).iter().any(|byte| *byte != 0);
        if is_used {
            1
        } else {
            (padding.end - padding.start + 1).next_power_of_two().min(self.assured_alignment(piece))
        }
    }

    /// The symbols at the start of a piece, global ones first.
    pub(crate) fn names(&self, piece: &Piece) -> impl Iterator<Item = &Symbol> + use<'_> {
        let labels = &self.sections[piece.section].labels;
        let start = piece.start;
        let rest = &labels[labels.partition_point(|(offset, _)| *offset < start)..];
        let there = rest.iter().take_while(move |(offset, _)| *offset == start);
        there.map(|(_, symbol)| &self.symbols[*symbol]).filter(|symbol| !symbol.is_label())
    }

    /// The piece of a symbol that the unit defines.
    pub(crate) fn piece_of(&self, symbol: usize) -> Option<Piece> {
        let (section, offset) = self.symbols[symbol].place?;
        Some(self.piece_at(section, offset.cast_signed(), Access::Open))
    }

    pub(crate) fn landing(&self, site: &Site) -> Landing {
        let addend = if site.via == Via::Direct || !self.is_x86() { site.addend } else { 0 };
        let (section, place, symbol) = match site.target {
            Target::Section(section) => (section, None, None),
            Target::Symbol(symbol) => match self.symbols[symbol].place {
                Some((section, offset)) => (section, Some(offset.cast_signed()), Some(symbol)),
                None => return Landing { piece: None, symbol: Some(symbol), offset: addend, inferred: false },
            },
        };
        let meant = place.unwrap_or(0) + addend;
        let symbol = symbol.filter(|symbol| !self.symbols[*symbol].is_label());
        // An open use of a label's data is of all of it, wherever the addend points.
        let at = place.filter(|_| symbol.is_some() || !matches!(site.access, Access::Exact(_))).unwrap_or(meant);
        let piece = self.piece_at(section, at, site.access);
        let symbol = symbol.filter(|_| place == Some(piece.start.cast_signed())).or(piece.symbol);
        Landing { piece: Some(piece), symbol, offset: meant - piece.start.cast_signed(), inferred: place.is_none() }
    }

    /// Whether its C names have the marks of 32-bit Windows.
    pub(crate) fn is_decorated(&self) -> bool {
        self.coff && self.processor == native::Processor::X86
    }

    pub(crate) fn is_x86(&self) -> bool {
        self.processor != native::Processor::Aarch64
    }

    /// The piece that holds `offset`, or the nearest when the section does not.
    pub(crate) fn piece_at(&self, index: usize, offset: i64, access: Access) -> Piece {
        let section = &self.sections[index];
        let at = offset.clamp(0, section.size.saturating_sub(1).cast_signed()).cast_unsigned();
        let after = section.pieces.partition_point(|piece| piece.start <= at);
        let before = section.pieces[..after].last();
        let anonymous =
            |start, end, sized| Piece { section: index, start, end, firm: end, sized, symbol: None, is_inlaid: false };
        let is_past = offset.cast_unsigned() >= section.size;
        match (before, section.merge, access) {
            (Some(piece), ..) if section.content == Content::Code => *piece,
            (Some(piece), ..) if at < piece.end => settled(section, *piece),
            (None, ..) if section.content == Content::Code => anonymous(0, 0, true),
            (.., Access::Exact(size)) if !is_past => anonymous(at, (at + size).min(section.size), true),
            (_, Merge::Entries(size), _) => anonymous(at - at % size, (at - at % size + size).min(section.size), true),
            (_, Merge::Strings(width), _) => {
                let is_end = |at: &u64| section.stored(*at..at + width).iter().all(|byte| *byte == 0);
                let step = width as usize;
                let at = at - at % width;
                let start = (0..at / width).rev().map(|n| n * width).find(is_end).map_or(0, |end| end + width);
                let end = (at..section.size).step_by(step).find(is_end).map_or(section.size, |end| end + width);
                anonymous(if is_end(&at) { at } else { start }, end.min(section.size), true)
            }
            _ => {
                let floor = before.map_or(0, |piece| piece.end);
                let ceiling = section.pieces.get(after).map_or(section.size, |piece| piece.start);
                let later = section.landings.partition_point(|landing| *landing <= at);
                let mut start = section.landings[..later].last().map_or(floor, |landing| floor.max(*landing));
                let mut end = section.landings.get(later).map_or(ceiling, |landing| ceiling.min(*landing));
                // A reference into the middle of some text divides nothing.
                let has_sites = !section.sites_in(start..end).is_empty();
                let is_text = |at: u64| matches!(section.byte(at), b'\t'..=b'\r' | b' '..=b'~') && !has_sites;
                if (start..end).all(is_text) {
                    end = (end..ceiling)
                        .find(|at| !is_text(*at))
                        .filter(|at| section.byte(*at) == 0)
                        .map_or(end, |at| at + 1);
                }
                let first = (floor..start).rev().take_while(|at| is_text(*at)).last();
                if is_text(start) && first.is_some_and(|first| section.landings.binary_search(&first).is_err()) {
                    start = first.unwrap_or(start);
                }
                settled(section, anonymous(start, end, false))
            }
        }
    }
}

/// Finds where the zeros at the end of a piece begin, if its size is not known.
fn settled(section: &Section, piece: Piece) -> Piece {
    if piece.sized {
        return piece;
    }
    let bytes = section.stored(piece.range());
    let used = bytes.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1);
    let is_text = bytes[..used].iter().all(|byte| matches!(byte, b'\t'..=b'\r' | b' '..));
    let last_site = section.sites[section.sites_in(piece.range())].last().map_or(0, Site::end);
    let firm = (piece.start + used as u64 + u64::from(is_text)).max(last_site).min(piece.end);
    Piece { firm, ..piece }
}

fn named(index: usize, section: &Section, symbols: &[Symbol], coff: bool) -> Vec<Piece> {
    let is_code = section.content == Content::Code;
    // COFF gives no sizes. The labels that Microsoft's compiler leaves in code have a `$`.
    let is_datum = |symbol: &Symbol| {
        let is_sized = symbol.size > 0 || coff && (symbol.global || !symbol.name.contains('$'));
        !symbol.function && !symbol.is_label() && is_sized
    };
    let inlaid = section.labels.iter().filter(|(_, symbol)| is_code && is_datum(&symbols[*symbol]));
    let inlaid: Vec<u64> = inlaid.map(|(at, _)| *at).collect();
    let counts =
        |symbol: &Symbol| !symbol.is_label() && (!is_code || symbol.function || symbol.global || is_datum(symbol));
    let mut starts: Vec<(u64, Option<usize>)> = section
        .labels
        .iter()
        .filter(|(_, symbol)| counts(&symbols[*symbol]))
        .map(|(at, it)| (*at, Some(*it)))
        .collect();
    starts.retain(|(at, _)| *at < section.size);
    starts.dedup_by_key(|(at, _)| *at);
    if is_code && starts.first().is_none_or(|(at, _)| *at > 0) {
        starts.insert(0, (0, None));
    }
    let piece = |(place, (start, symbol)): (usize, &(u64, Option<usize>))| {
        let next = starts.get(place + 1).map_or(section.size, |(next, _)| *next);
        let size = symbol.map(|symbol| symbols[symbol].size).filter(|size| *size > 0);
        let cut = section.cuts.get(section.cuts.partition_point(|cut| cut <= start)).map_or(next, |cut| next.min(*cut));
        let end = size.map_or(cut, |size| (start + size).min(if is_code { next } else { section.size }));
        let is_inlaid = inlaid.binary_search(start).is_ok();
        Piece { section: index, start: *start, end, firm: end, sized: size.is_some(), symbol: *symbol, is_inlaid }
    };
    starts.iter().enumerate().map(piece).collect()
}
