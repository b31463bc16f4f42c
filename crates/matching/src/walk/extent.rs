//! Whether the original's function or table ends where the rebuild's does. A stripped file seldom says.

use super::fields::{Field, Seen};
use super::layout::Surplus;
use super::{Cause, Job, Origin, Step, Walk};
use crate::report::Kind;
use crate::unit::{Access, Merge, Piece, Section, Site, padding_length};
use crate::{explain, names};

/// How far past a table its neighbour is looked for.
const LOOK_AHEAD: u64 = 4096;

impl Walk<'_> {
    pub(super) fn check_end(&mut self, piece: Piece, base: u64) -> Step {
        let unit = self.scene.unit;
        let original = self.scene.original;
        let end = base + piece.len();
        let body = unit.bodies.get(&piece.key()).cloned().unwrap_or_default();
        let pinned = unit.names(&piece).flat_map(|symbol| self.pins(symbol)).find_map(|pin| pin.size);
        let stated = pinned.or(original.stated.get(&base).map(|(_, size)| *size)).filter(|size| *size > 0);
        let stated = stated.or(original.frames().of(base).map(|frame| frame.size).filter(|size| *size > 0));
        let traced = native::function_containing(&original.functions, base).map(|function| function.end() - base);
        // Tracing takes a tail call to the next function for more of this one.
        let others = self.placed.values().chain(self.free.values()).chain(self.found.trusted.iter().map(|(_, at)| at));
        let next = others.copied().filter(|other| *other >= end).min().unwrap_or(u64::MAX);
        // Where the rebuild's code cannot go on and has no table to cut short, what follows cannot be reached.
        let has_cases = self.found.followed.contains_key(&Kind::JumpTable) || body.code_end < piece.end;
        let size = stated.or(traced.filter(|_| body.runs_on || has_cases)).unwrap_or(0);
        let rest = original.read(end, base.saturating_add(size).min(next).saturating_sub(end));
        let idle = padding_length(unit.processor, &rest, true);
        let origin = Origin { function: Some((piece, base)), instruction: piece.len() + idle as u64, holder: None };
        if rest[idle..].iter().any(|byte| *byte != 0) {
            return origin.says(format!(
                "ends after {} bytes; the original goes on for {} more",
                piece.len(),
                rest.len()
            ));
        }
        if body.runs_on && size == 0 {
            self.unsettled(
                origin,
                "the function does not end in a return, and where the original's ends is not known".into(),
                None,
            );
        }
        Ok(())
    }

    /// A table that is too short agrees with the original as far as it goes.
    pub(super) fn check_length(&mut self, job: &Job) -> Step {
        let Job { piece, base, origin, .. } = *job;
        let unit = self.scene.unit;
        let original = self.scene.original;
        let name = explain::our_piece(self.scene, &piece, 0);
        let kind = self.kind_of(&piece);
        if let Some(size) = job.size {
            let fits = if piece.sized {
                piece.len() == size
            } else {
                (piece.firm - piece.start..=piece.len()).contains(&size)
            };
            return if fits {
                Ok(())
            } else {
                origin.says(format!("has {} bytes in {name}; the original has {size}", piece.len()))
            };
        }
        let symbol = unit.names(&piece).next();
        let bare = symbol.map_or("", |symbol| self.bare(symbol));
        let is_whole = kind == Kind::ExceptionTable || names::is_compilers_own(bare) && kind != Kind::String;
        if job.access != Access::Open || is_whole {
            return Ok(());
        }
        if kind == Kind::JumpTable {
            let size = piece.firm - piece.start;
            let what = "the original has more cases in it";
            let goes_on = original.next_landmark(base + size) > base + size && self.has_another_case(job);
            return if goes_on { origin.says(format!("ends {name} after {size} bytes; {what}")) } else { Ok(()) };
        }
        if symbol.is_some() && kind != Kind::String {
            self.found.unbounded.insert(name.clone());
        }
        let entry = |size: u64| symbol.map(|_| format!("{bare} = {base:#x} // size:{size:#x}"));
        // COFF gives no sizes, so the zeros that end a datum may be padding, where the original may have another.
        let is_padding = |offset: &u64| original.view(base).is_some_and(|(_, room)| *offset < room);
        if let Some(offset) =
            self.first_difference(&piece, base).filter(is_padding).filter(|_| symbol.is_some() && kind != Kind::String)
        {
            let reads = |site: &Site| {
                let (landing, Access::Exact(size)) = (unit.landing(site), site.access) else { return false };
                landing.piece.is_some_and(|it| it.key() == piece.key())
                    && offset < size.saturating_add_signed(landing.offset)
            };
            if unit.sections.iter().flat_map(|section| &section.sites).any(reads) {
                return origin.fails(Cause::Data { piece, base, offset });
            }
            let size = original.next_landmark(base + (piece.firm - piece.start).max(1)) - base;
            let what =
                format!("{name} has zeros from byte {size}, where the original has a value that may be part of it");
            self.unsettled(origin, what, entry(size));
            return Ok(());
        }
        let end = base + piece.len();
        let room = original.view(base).map_or(0, |(_, room)| room);
        let from = if piece.sized { end } else { base + (piece.firm - piece.start).max(1) };
        let landmark = original.next_landmark(from);
        let last = base + room;
        let gap = landmark.min(last).saturating_sub(end);
        let rest = original.read(end, gap.min(LOOK_AHEAD));
        let ends =
            |more: &str| origin.says(format!("ends {name} after {} bytes; the original has {more}", piece.len()));
        let doubt = |walk: &mut Self, more: &str| {
            walk.unsettled(
                origin,
                format!("{name} may be too short: after it the original has {more}"),
                entry(piece.len()),
            );
            Ok(())
        };
        let Some(first) = rest.iter().position(|byte| *byte != 0) else {
            if symbol.is_none() || kind == Kind::String {
                return Ok(());
            }
            let more = format!("{gap} more zeros that nothing else refers to");
            return match self.zeros(job, gap, end + gap == last) {
                Some(Surplus::Certain) => ends(&more),
                Some(Surplus::Likely) => doubt(self, &more),
                None => Ok(()),
            };
        };
        if names::vtable_class(bare).is_some() {
            let goes_on = original
                .memory
                .pointer(end)
                .is_some_and(|to| original.memory.is_code(to) || original.memory.is_import(to));
            return if goes_on { ends("more functions in it") } else { Ok(()) };
        }
        let word = u64::from(unit.processor.word());
        let is_unwinders = original.is_for_unwinding((end + first as u64) / word * word);
        if original.memory.is_code(end) || is_unwinders || self.is_another_datum(job, &rest, first) {
            return Ok(());
        }
        // Compilers and linkers leave text that nothing refers to. It is no excuse for an array of text.
        let is_letter = |byte: &u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
        let text = rest[first..].split(|byte| *byte == 0).next().unwrap_or_default();
        let ours = unit.sections[piece.section].stored(piece.start..piece.firm);
        let is_one_string = ours.split_last().is_some_and(|(last, body)| *last == 0 && !body.contains(&0));
        let holds_text = symbol.is_some()
            && ours.iter().all(|byte| *byte == 0 || is_letter(byte))
            && ours.windows(3).any(|word| word.iter().all(is_letter));
        let may_be_more = holds_text && !is_one_string && !text.starts_with(b"GCC: (");
        let is_text = text.len() >= 8 && text.iter().all(is_letter) && !may_be_more;
        // Nothing else could own bytes that run to the end of the section, or to what comes next in the unit.
        let is_last = landmark >= last && end + rest.len() as u64 == last && !original.is_pe();
        let more = format!("{} more bytes that nothing else refers to", rest.len());
        if first < 16 && !is_text && (is_last || (kind != Kind::String && self.is_next_at(job, landmark))) {
            return ends(&more);
        }
        if kind != Kind::String && !is_text { doubt(self, &more) } else { Ok(()) }
    }

    /// Whether the entry after a jump table's last leads into the same function.
    fn has_another_case(&self, Job { piece, base, origin, .. }: &Job) -> bool {
        let section = &self.scene.unit.sections[piece.section];
        let original = self.scene.original;
        let (Some(last), Some((function, start))) =
            (section.sites[section.sites_in(piece.range())].last(), origin.function)
        else {
            return false;
        };
        let site = Site { origin: last.origin - i64::from(last.width), ..*last };
        let at = last.end() - piece.start;
        let theirs = original.read(*base, at + 8);
        let to = match self.read_field(&Field { site: &site, at: at as usize, ours: &[], theirs: &theirs, base: *base })
        {
            Some((Seen::Address(to, _), _)) => Some(to),
            Some((Seen::FromGot(offset, _), _)) => self.got.map(|got| original.wrap(got.wrapping_add_signed(offset))),
            _ => None,
        };
        to.is_some_and(|to| (start + 1..start + function.len()).contains(&to))
    }

    /// Whether the original has this datum of the unit at `base`, with all that it points to.
    fn probe(&self, piece: Piece, base: u64) -> bool {
        let is_elsewhere = || self.seen.iter().any(|(other, at)| other.key() == piece.key() && *at != base);
        if self.firm_difference(&piece, base).is_some() || is_elsewhere() {
            return false;
        }
        let mut probe = Walk { got: self.got, placed: self.placed.clone(), ..Walk::new(self.scene, self.root) };
        probe.push(Job { piece, base, access: Access::Exact(0), origin: Origin::default(), named: true, size: None });
        probe.run().is_ok()
    }

    /// Whether what follows a datum in the unit is at `address` in the original.
    fn is_next_at(&self, job: &Job, address: u64) -> bool {
        let unit = self.scene.unit;
        let section = &self.scene.unit.sections[job.piece.section];
        let starts = section.pieces.iter().map(|other| other.start).chain(section.landings.iter().copied());
        let next = starts.filter(|start| (job.piece.end..section.size).contains(start)).min();
        let next = next.map(|start| unit.piece_at(job.piece.section, start.cast_signed(), Access::Open));
        next.is_some_and(|next| self.scene.original.view(address).is_some() && self.probe(next, address))
    }

    /// Whether the bytes that follow a datum in the original are another of the unit's: the one that follows it there,
    /// or one that a linker is free to put after it.
    fn is_another_datum(&self, Job { piece, base, .. }: &Job, rest: &[u8], first: usize) -> bool {
        let unit = self.scene.unit;
        let found = base + piece.len() + first as u64;
        let has_byte = |section: &Section, at: u64| {
            let is_field = section.sites[section.sites_in(at.saturating_sub(7)..at + 1)].iter().any(|it| at < it.end());
            at < section.size && (is_field || section.byte(at) == rest[first])
        };
        let is_there = |index: usize, at: u64| {
            has_byte(&unit.sections[index], at) && {
                let other = unit.piece_at(index, at.cast_signed(), Access::Open);
                let start = found.wrapping_sub(at.wrapping_sub(other.start));
                other.key() != piece.key() && self.probe(other, start)
            }
        };
        let is_kin = |(_, section): &(usize, &Section)| {
            section.content == unit.sections[piece.section].content && !section.name.starts_with(".eh_frame")
        };
        is_there(piece.section, piece.end + first as u64)
            || unit.sections.iter().enumerate().filter(is_kin).any(|(index, section)| {
                let merged = section.landings.iter().copied().filter(|_| section.merge != Merge::No);
                merged.chain([0]).any(|start| {
                    let zeros =
                        section.stored(start..section.size).iter().take_while(|byte| **byte == 0).count() as u64;
                    let field = section.sites[section.sites_in(start..start + zeros + 1)].first();
                    is_there(index, field.map_or(start + zeros, |site| site.offset + found % u64::from(site.width)))
                })
            })
    }
}
