//! Compares a function: its bytes, then what each of its sites means, then its exception table.

use super::fields::{Field, Seen};
use super::{Cause, Job, Origin, Step, Walk};
use crate::plant::Fault;
use crate::report::Kind;
use crate::unit::{Content, Piece, Site, Via, padding_length};
use crate::{explain, names};

/// AArch64 splits an address over two instructions, which may lie in two parts of a function.
#[derive(Default)]
pub(super) struct Pages(Vec<Page>);

struct Page {
    site: Site,
    page: u64,
    origin: Origin,
    is_used: bool,
}

/// What the original has at each site, by its place in the section's list.
type Read = Vec<(usize, Seen)>;

impl Walk<'_> {
    /// Compares every byte that is no address, and reads those that are. Also gives the last byte compared.
    pub(super) fn read_code(&self, piece: Piece, base: u64) -> Step<(Read, Option<u64>)> {
        let unit = self.scene.unit;
        let original = self.scene.original;
        let section = &unit.sections[piece.section];
        let ours = section.stored(piece.range());
        let theirs = original.memory.from(base);
        let at = |instruction: usize| Origin {
            function: Some((piece, base)),
            instruction: instruction as u64,
            holder: None,
        };
        let mut read = Vec::new();
        let mut accounted = vec![false; ours.len()];
        let mut first = None;
        for index in section.sites_in(piece.range()) {
            let site = &section.sites[index];
            let offset = (section.sites[index].offset - piece.start) as usize;
            if accounted.get(offset) != Some(&false) {
                continue;
            }
            let Some((seen, span)) = self.read_field(&Field { site, at: offset, ours, theirs, base }) else {
                first = Some(offset);
                break;
            };
            accounted[span.start..span.end.min(ours.len())].fill(true);
            read.push((index, seen));
        }
        // Assemblers fill the same gap with different instructions.
        for gap in unit.bodies.get(&piece.key()).iter().flat_map(|body| &body.paddings) {
            let gap = (gap.start - piece.start) as usize..(gap.end - piece.start) as usize;
            let is_idle = |bytes: &[u8]| padding_length(unit.processor, bytes, false) == bytes.len();
            if ours.get(gap.clone()).is_some_and(is_idle) && theirs.get(gap.clone()).is_some_and(is_idle) {
                accounted[gap].fill(true);
            }
        }
        let compared = || (0..first.unwrap_or(ours.len())).filter(|offset| !accounted[*offset]);
        if let Some(offset) = compared().find(|offset| theirs.get(*offset) != Some(&ours[*offset])).or(first) {
            return at(offset).fails(Cause::Code);
        }
        let patches = original.memory.patches_in(base..base.saturating_add(piece.len()));
        if let Some(patch) = patches.iter().find(|patch| !accounted[(patch.address - base) as usize]) {
            let theirs = explain::original_thing(self.scene, patch.value);
            let what = format!("has the number {:#x}; the original has the address of {theirs}", patch.value);
            return at((patch.address - base) as usize).says(what);
        }
        let last = compared().next_back().map(|offset| piece.start + offset as u64);
        Ok((read, last))
    }

    pub(super) fn code(&mut self, Job { piece, base, origin: from, .. }: Job) -> Step {
        let unit = self.scene.unit;
        let original = self.scene.original;
        let section = &unit.sections[piece.section];
        if piece.len() == 0 || !original.memory.is_code(base) {
            let ours =
                if piece.len() == 0 { "an empty function".into() } else { explain::our_piece(self.scene, &piece, 0) };
            return from.fails(Cause::Operand(ours, explain::original_thing(self.scene, base)));
        }
        let (read, last) = self.read_code(piece, base)?;
        let kind = if self.found.functions.is_empty() && base == self.root { Kind::Instruction } else { Kind::Callee };
        self.count(kind, last.map(|offset| Fault::Byte { section: piece.section, offset }));
        self.found.functions.push((piece, base));
        self.covered.push(base..base + piece.len());

        let code_end = unit.bodies.get(&piece.key()).map_or(piece.end, |body| body.code_end);
        let origin = |site: &Site| Origin {
            function: Some((piece, base)),
            instruction: site.instruction - piece.start,
            holder: (site.offset >= code_end).then(|| (piece, site.offset - code_end)),
        };
        let own_pages = self.pages.0.len();
        for (index, seen) in &read {
            let site = section.sites[*index];
            match *seen {
                Seen::Got(got) if *self.got.get_or_insert(got) != got => {
                    return origin(&site)
                        .says("takes the address of the global offset table; the original takes another".into());
                }
                Seen::Page(page) => self.pages.0.push(Page { site, page, origin: origin(&site), is_used: false }),
                _ => {}
            }
        }
        for (index, seen) in read {
            let site = &section.sites[index];
            let place = base + (site.offset - piece.start);
            let from = origin(site);
            let step = match seen {
                Seen::Low(low, via) => self.with_pages(site, own_pages, from).into_iter().try_for_each(|page| {
                    self.follow((piece.section, index), Seen::Address(page + low, via), place, from)
                }),
                _ => self.follow((piece.section, index), seen, place, from),
            };
            self.heed(step)?;
        }
        self.exceptions(piece, base)
    }

    /// The pages that the original gives for the target of a low part: this function's, if it has any.
    fn with_pages(&mut self, low: &Site, own: usize, origin: Origin) -> Vec<u64> {
        let is_for =
            |page: &Page| page.site.target == low.target && (page.site.via == Via::Direct) == (low.via == Via::Direct);
        let distance =
            |page: &Page| Some(page.site.addend.abs_diff(low.addend)).filter(|apart| *apart < 64 && is_for(page));
        let nearest = |from: usize| self.pages.0[from..].iter().filter_map(distance).min().map(|apart| (from, apart));
        let choices = [nearest(own), nearest(0)];
        let Some((from, apart)) = choices.into_iter().flatten().min_by_key(|(_, apart)| *apart) else {
            self.unsettled(
                origin,
                format!("the page of {} is not in this function", explain::ours(self.scene, low)),
                None,
            );
            return Vec::new();
        };
        let mut pages = Vec::new();
        for page in self.pages.0[from..].iter_mut().filter(|page| distance(page) == Some(apart)) {
            page.is_used = true;
            pages.push(page.page);
        }
        pages.dedup();
        pages
    }

    /// A page whose low part was never met stands for an address that nothing has compared.
    pub(super) fn settle_pages(&mut self) {
        let pages = std::mem::take(&mut self.pages.0);
        let key = |page: &Page| (page.site.target, page.site.addend, page.site.via, page.page);
        for page in pages.iter().filter(|page| !page.is_used) {
            if !pages.iter().any(|other| other.is_used && key(other) == key(page)) {
                let what = format!("only the page of {} is used", explain::ours(self.scene, &page.site));
                self.unsettled(page.origin, what, None);
            }
        }
    }

    fn exceptions(&mut self, piece: Piece, base: u64) -> Step {
        let origin = Origin { function: Some((piece, base)), ..Origin::default() };
        let frame = self.scene.original.frames().of(base).unwrap_or_default();
        match (self.scene.handlers.get(&piece.key()), frame.table.filter(|_| frame.handles)) {
            (None, None) => Ok(()),
            (None, Some(_)) => origin.says("has no exception table; the original has one".into()),
            (Some(_), None) => origin.says("has an exception table; the original has none".into()),
            (Some((table, personality)), Some(address)) => {
                self.refer(table, None, address, origin)?;
                match (personality, frame.personality) {
                    (Some(site), Some(address)) => self.refer(site, None, address, origin),
                    (None, None) => Ok(()),
                    _ => origin.says("handles exceptions with another personality routine than the original".into()),
                }
            }
        }
    }

    /// Whether a site in data is an entry of a jump table: it leads into a function, and not to its start.
    pub(super) fn is_case(&self, site: &Site) -> bool {
        let landing = self.scene.unit.landing(site);
        let is_part = |piece: &Piece| self.scene.name_of(piece).is_some_and(|name| names::is_clone(&name));
        landing
            .piece
            .is_some_and(|piece| self.content(&piece) == Content::Code && (landing.offset != 0 || is_part(&piece)))
    }
}
