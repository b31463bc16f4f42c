//! Compares data: its bytes, and what each pointer in it means.

use native::RegionKind;

use super::fields::Field;
use super::{Cause, Job, Origin, Step, Walk};
use crate::original::THREAD;
use crate::plant::Fault;
use crate::report::Kind;
use crate::unit::{Access, Content, Landing, Merge, Piece, Symbol};
use crate::{explain, names};

impl Walk<'_> {
    /// Whether the program may write it, so that it matters which one it is and not only what it holds.
    pub(super) fn is_variable(&self, piece: &Piece) -> bool {
        // Old compilers keep string literals among the variables.
        let is_literal = |symbol: &Symbol| symbol.name.starts_with("$SG");
        let unit = self.scene.unit;
        let section = &self.scene.unit.sections[piece.section];
        matches!(section.content, Content::Variable | Content::Thread)
            && !section.is_exception_table()
            && !unit.names(piece).any(|symbol| names::is_compilers_own(&symbol.name))
            && !section.labels.iter().any(|(at, symbol)| *at == piece.start && is_literal(&unit.symbols[*symbol]))
    }

    pub(super) fn refer_to_data(&mut self, mut job: Job, landing: &Landing, symbols: &[Symbol]) -> Step {
        let piece = job.piece;
        let base = job.base;
        let origin = job.origin;
        if let Access::Exact(size) = job.access {
            let used = piece.start.saturating_add_signed(landing.offset) + size;
            job.piece.firm = piece.firm.max(used.min(piece.end));
        }
        // An exception table reaches a type through one pointer, which the loader writes and nothing else does.
        let is_stub =
            origin.holder.is_some_and(|(table, _)| self.scene.unit.sections[table.section].is_exception_table())
                && piece.symbol.is_none()
                && self.content(&piece) == Content::Variable;
        if is_stub {
            job.access = Access::Exact(0);
        } else if self.is_variable(&piece) {
            let first = *self.placed.entry(piece.key()).or_insert(base);
            if first != base && !self.surveying {
                let name = explain::our_piece(self.scene, &piece, landing.offset);
                let now = base.wrapping_add_signed(landing.offset);
                let then = first.wrapping_add_signed(landing.offset);
                return origin
                    .says(format!("uses {name}, which the original has at {then:#x}; the original uses {now:#x}"));
            }
            if !job.named {
                for symbol in symbols.iter() {
                    self.bind(symbol, base, true);
                }
                self.variables.push(job);
            }
        }
        self.push(job);
        if landing.inferred && job.access == Access::Open {
            self.neighbours(job, landing)?;
        }
        Ok(())
    }

    /// The offset of the first byte of `piece` that is no address, and that the original lacks at `base`.
    pub(super) fn first_difference(&self, piece: &Piece, base: u64) -> Option<u64> {
        let section = &self.scene.unit.sections[piece.section];
        let original = self.scene.original;
        let ours = section.stored(piece.range());
        let (theirs, room) = original.view(base).unwrap_or_default();
        let base = original.kept_at(base);
        let stored = (ours.len().max(theirs.len()) as u64).min(piece.len()).min(room);
        let sites = section.sites[section.sites_in(piece.range())].iter();
        let fields = sites.map(|site| site.offset - piece.start..site.end() - piece.start);
        let mut from = 0;
        let byte = |bytes: &[u8], at: u64| bytes.get(at as usize).copied().unwrap_or(0);
        for field in fields.chain(std::iter::once(piece.len()..piece.len())) {
            let plain = from..field.start.min(stored);
            let patch = || original.memory.patches_in(base.wrapping_add(from)..base.wrapping_add(field.start)).first();
            let unlike = plain.clone().find(|at| byte(ours, *at) != byte(theirs, *at));
            let first = [unlike, patch().filter(|_| from < field.start).map(|patch| patch.address - base)];
            if let Some(first) = first.into_iter().flatten().min() {
                return Some(first);
            }
            from = field.end;
        }
        (room < piece.len()).then_some(room)
    }

    /// As [`Self::first_difference`], passing over zeros that only pad the piece.
    pub(super) fn firm_difference(&self, piece: &Piece, base: u64) -> Option<u64> {
        let first = self.first_difference(piece, base)?;
        let firm = piece.firm - piece.start;
        let original = self.scene.original;
        let is_outside = original.view(base).is_some_and(|(_, room)| first >= room);
        let is_another = || {
            matches!(self.kind_of(piece), Kind::String | Kind::JumpTable)
                || original.next_landmark(base + firm.max(1)) <= base + first
        };
        Some(first).filter(|first| *first < firm.max(1) || !(is_outside || is_another()))
    }

    pub(super) fn kind_of(&self, piece: &Piece) -> Kind {
        let section = &self.scene.unit.sections[piece.section];
        let sites = &section.sites[section.sites_in(piece.range())];
        match () {
            _ if section.is_exception_table() => Kind::ExceptionTable,
            _ if self.is_variable(piece) => Kind::Variable,
            _ if sites.first().is_some_and(|site| self.is_case(site)) => Kind::JumpTable,
            _ if matches!(section.merge, Merge::Strings(_)) => Kind::String,
            _ if matches!(section.merge, Merge::Entries(_)) => Kind::Constant,
            _ if explain::is_literal(self.scene, piece) => Kind::String,
            _ if piece.firm - piece.start <= 8 && sites.is_empty() => Kind::Constant,
            _ => Kind::Table,
        }
    }

    pub(super) fn data(&mut self, job: Job) -> Step {
        let Job { piece, base, origin, .. } = job;
        let unit = self.scene.unit;
        let original = self.scene.original;
        let section = &unit.sections[piece.section];
        let kind = self.kind_of(&piece);
        if original.view(base).is_none() || (section.content == Content::Thread) != (base >= THREAD) {
            let theirs = explain::original_thing(self.scene, base);
            return origin.fails(Cause::Operand(explain::our_piece(self.scene, &piece, 0), theirs));
        }
        if let Some(offset) = self.firm_difference(&piece, base) {
            return origin.fails(Cause::Data { piece, base, offset });
        }
        if original.starts_function(base) {
            let name = self.scene.name_of(&piece).unwrap_or_else(|| "an array".into());
            return origin.fails(Cause::Refused(format!("holds machine code as data, in {name}")));
        }
        self.check_writing(&job)?;
        let sites = section.sites_in(piece.range());
        let is_plain =
            |at: &u64| section.sites[sites.clone()].iter().all(|site| !(site.offset..site.end()).contains(at));
        let stored_end = piece.firm.min(section.bytes.len() as u64).max(piece.start + 1);
        let last = (piece.start..stored_end).rev().take(64).find(is_plain);
        self.count(kind, last.map(|offset| Fault::Byte { section: piece.section, offset }));
        self.covered.push(base..base + piece.len());
        self.data.push(job);

        let fields = sites.clone().last().map_or(0, |last| section.sites[last].end() - piece.start);
        let ours = section.stored(piece.range());
        let theirs = original.read(base, fields);
        for index in sites {
            let site = &section.sites[index];
            let offset = site.offset - piece.start;
            let at = (piece.section, index);
            let origin = Origin { holder: Some((piece, offset)), ..origin };
            let Some((seen, _)) = self.read_field(&Field { site, at: offset as usize, ours, theirs: &theirs, base })
            else {
                return origin.fails(Cause::Data { piece, base, offset });
            };
            if kind == Kind::JumpTable {
                self.found.faults.entry(kind).or_insert(Fault::Shift { at });
            } else {
                self.count(Kind::Pointer, Some(Fault::Retarget { at, away_from: 0 }));
            }
            let step = self.follow(at, seen, base + offset, origin);
            self.heed(step)?;
        }
        Ok(())
    }

    /// A constant in place of a variable holds the same at the start, and not later.
    fn check_writing(&self, job: &Job) -> Step {
        let Some(region) = self.scene.original.memory.region(job.base).filter(|_| !job.named) else { return Ok(()) };
        let ours = self.content(&job.piece);
        let name = explain::our_piece(self.scene, &job.piece, 0);
        // These hold constants that the loader writes first.
        let may_be_constant = region.name.starts_with("segment") || region.name.starts_with(".data.rel.ro");
        match region.kind {
            RegionKind::Variable if ours == Content::Constant && !may_be_constant => job
                .origin
                .says(format!("uses {name}, which is constant; the original uses a variable at {:#x}", job.base)),
            RegionKind::Constant | RegionKind::Code if self.is_variable(&job.piece) => job
                .origin
                .says(format!("uses {name}, which is a variable; the original uses a constant at {:#x}", job.base)),
            _ => Ok(()),
        }
    }

    /// An object file may give only a section and an offset. `table[i - 100]` then seems to mean whatever lies
    /// before the table, so the data around is held to the same distance wherever it could be what is meant.
    fn neighbours(&mut self, job: Job, landing: &Landing) -> Step {
        let unit = self.scene.unit;
        let piece = job.piece;
        let section = &unit.sections[piece.section];
        let is_plain = section.merge == Merge::No && section.content != Content::Code && !section.is_exception_table();
        if unit.is_told || !is_plain || self.kind_of(&piece) == Kind::JumpTable {
            return Ok(());
        }
        // On AArch64 clang may reach several variables from the first.
        let may_merge = !unit.is_x86() && section.content == Content::Variable;
        let anchored = (unit.anchored || may_merge) && job.origin.holder.is_none();
        let is_outside = !(0..piece.len().cast_signed()).contains(&landing.offset);
        let is_new = self.looked_over.insert((piece.section, job.base.wrapping_sub(piece.start)));
        let mut others = section.pieces.clone();
        if anchored {
            let starts =
                section.landings.iter().copied().chain(section.pieces.iter().map(|other| other.end)).chain([0]);
            let gaps = starts
                .filter(|at| *at < section.size)
                .map(|at| unit.piece_at(piece.section, at.cast_signed(), Access::Open));
            others.extend(gaps.filter(|gap| gap.symbol.is_none()));
        }
        let later = section.pieces.partition_point(|other| other.start <= piece.start);
        for (place, other) in others.iter().enumerate().filter(|(_, other)| other.start != piece.start) {
            let other = if other.symbol.is_some() {
                unit.piece_at(other.section, other.start.cast_signed(), Access::Open)
            } else {
                *other
            };
            // ELF refers to a global by its name, never by its section.
            let is_global = unit.names(&other).any(|symbol| symbol.global);
            let is_used = section
                .landings
                .get(section.landings.partition_point(|at| *at < other.start))
                .is_some_and(|at| *at < other.end);
            let is_likely =
                (!is_used && !is_global) || anchored || is_outside || (place == later && landing.offset != 0);
            if (is_global && !unit.coff && !anchored) || !(is_likely || is_new) {
                continue;
            }
            let base = self.scene.original.wrap(job.base.wrapping_add(other.start).wrapping_sub(piece.start));
            let pins: Vec<_> = unit.names(&other).flat_map(|symbol| self.pins(symbol)).collect();
            if pins.iter().any(|pin| pin.address != base) {
                continue;
            }
            let Some(offset) = self.firm_difference(&other, base) else {
                if is_likely {
                    self.push(Job { piece: other, base, access: Access::Exact(0), named: false, size: None, ..job });
                }
                continue;
            };
            let is_alike = self.is_mostly_there(&other, base);
            if is_alike && !is_used && !is_global {
                return job.origin.fails(Cause::Data { piece: other, base, offset });
            }
            if is_alike || is_likely {
                let this = explain::our_piece(self.scene, &piece, 0);
                let that = explain::our_piece(self.scene, &other, 0);
                let advice = if anchored { "keep the file's data in its order" } else { "-fdata-sections would tell" };
                let what =
                    format!("the use of {this} may reach {that}, which the original lacks at that distance; {advice}");
                self.unsettled(job.origin, what, None);
            }
        }
        Ok(())
    }

    /// Whether the original has half or more of the piece's bytes that are not zero.
    fn is_mostly_there(&self, piece: &Piece, base: u64) -> bool {
        let ours = self.scene.unit.sections[piece.section].stored(piece.range());
        let theirs = self.scene.original.read(base, ours.len() as u64);
        let same = ours.iter().zip(&theirs).filter(|(ours, theirs)| **ours != 0 && ours == theirs).count();
        same > 0 && 2 * same >= ours.iter().filter(|byte| **byte != 0).count()
    }
}
