//! Whether the original's function or table ends where the rebuild's does. A stripped file seldom says.

use super::{Job, Origin, Step, Walk};
use crate::report::Kind;
use crate::unit::{Access, Content, Piece, Section, padding_length};
use crate::{explain, names};

/// How far past a table its neighbour is looked for.
const LOOK_AHEAD: u64 = 4096;

impl Walk<'_> {
    pub(super) fn check_end(&mut self, piece: Piece, base: u64) -> Step {
        let (unit, original) = (self.scene.unit, self.scene.original);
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
    pub(super) fn check_length(&mut self, job: &Job, kind: Kind) -> Step {
        let Job { piece, base, origin, .. } = *job;
        let (unit, original) = (self.scene.unit, self.scene.original);
        let name = explain::our_piece(self.scene, &piece, 0);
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
        if job.access != Access::Open
            || matches!(kind, Kind::JumpTable | Kind::ExceptionTable)
            || names::is_compilers_own(bare) && kind != Kind::String
        {
            return Ok(());
        }
        let (end, room) = (base + piece.len(), original.view(base).map_or(0, |(_, room)| room));
        let from = if piece.sized { end } else { base + (piece.firm - piece.start).max(1) };
        let (landmark, last) = (original.next_landmark(from), base + room);
        let rest = original.read(end, landmark.min(last).saturating_sub(end).min(LOOK_AHEAD));
        let Some(first) = rest.iter().position(|byte| *byte != 0) else { return Ok(()) };
        if names::vtable_class(bare).is_some() {
            let goes_on = original
                .memory
                .pointer(end)
                .is_some_and(|to| original.memory.is_code(to) || original.memory.is_import(to));
            let what = format!("ends {name} after {} bytes; the original's has more functions", piece.len());
            return if goes_on { origin.says(what) } else { Ok(()) };
        }
        if original.memory.is_code(end) || self.is_another_datum(&piece, &rest, first) {
            return Ok(());
        }
        // Nothing else could own bytes that run to the end of the section.
        let is_last = landmark >= last && end + rest.len() as u64 == last && !original.is_pe();
        let more = format!("{} more bytes that nothing else refers to", rest.len());
        let is_text = rest[first..].split(|byte| *byte == 0).next().is_some_and(|text| {
            text.len() >= 8 && text.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace())
        });
        if is_last && first < 16 && !is_text {
            return origin.says(format!("ends {name} after {} bytes; the original has {more}", piece.len()));
        }
        if kind != Kind::String && !is_text {
            let entry = symbol.map(|_| format!("{bare} = {base:#x} // size:{:#x}", piece.len()));
            self.unsettled(origin, format!("{name} may be too short: after it the original has {more}"), entry);
        }
        Ok(())
    }

    /// Whether the unit has the bytes that follow `piece` in the original, as something else.
    fn is_another_datum(&self, piece: &Piece, rest: &[u8], first: usize) -> bool {
        let unit = self.scene.unit;
        let sample = &rest[first..rest.len().min(first + 8)];
        let holds = |section: &Section, at: u64| {
            let is_field = |at: u64| {
                section.sites[section.sites_in(at.saturating_sub(7)..at + 1)].iter().any(|site| at < site.end())
            };
            let sample = &sample[..sample.len().min(section.size.saturating_sub(at) as usize)];
            !sample.is_empty() && (at..).zip(sample).all(|(at, byte)| section.byte(at) == *byte || is_field(at))
        };
        if holds(&unit.sections[piece.section], piece.end + first as u64) {
            return true;
        }
        let sections =
            unit.sections.iter().enumerate().filter(|(_, it)| !matches!(it.content, Content::Code | Content::Other));
        sections.filter(|(_, section)| !section.name.starts_with(".eh_frame")).any(|(index, section)| {
            let starts =
                section.pieces.iter().map(|other| other.start).chain(section.landings.iter().copied()).chain([0]);
            starts.filter(|start| (index, *start) != piece.key()).any(|start| {
                let zeros = section.stored(start..section.size).iter().take_while(|byte| **byte == 0).count() as u64;
                section.sites_in(start..start + zeros + 1).is_empty() && holds(section, start + zeros)
            })
        })
    }
}
