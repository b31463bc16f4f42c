//! Follows one reference: through slots and thunks, then by name where there is one, and else by content.

use native::{FunctionKind, RegionKind};

use super::fields::Seen;
use super::{Cause, Job, Origin, Step, Walk, resembles};
use crate::original::THREAD;
use crate::pins::Pin;
use crate::plant::Fault;
use crate::report::Kind;
use crate::unit::{Access, Content, Form, Landing, Piece, Site, Symbol, Via};
use crate::{explain, names};

/// A site, by its section and its place in that section's list.
pub(super) type SiteAt = (usize, usize);

/// What names say of the claim that a symbol is at some address.
enum Named {
    /// With the size that they give.
    There(Option<u64>),
    Elsewhere,
    Unknown,
}

impl<'a> Walk<'a> {
    /// What the project says of a symbol.
    pub(super) fn pins(&mut self, symbol: &Symbol) -> Vec<&'a Pin> {
        let bare = self.bare(symbol);
        let scene = self.scene;
        let plain = names::plain(bare);
        let mut spellings = vec![symbol.name.as_str(), bare];
        // Functions are overloaded, so their plain name does not tell them apart.
        if !symbol.function && symbol.place.is_some() || !names::full(bare).contains('(') {
            spellings.push(&plain);
        }
        spellings.dedup();
        self.found.consulted.extend(spellings.iter().map(|name| (*name).to_owned()).chain([names::key(&plain)]));
        spellings.iter().flat_map(|name| scene.pins.of(name, symbol.global, scene.files)).collect()
    }

    /// Where the original's own names put a symbol, and whether it states that.
    pub(super) fn stated(&self, symbol: &Symbol) -> Vec<(u64, bool)> {
        let bare = self.bare(symbol);
        let whole = symbol.name.as_str();
        // A DLL may export `_f@4` or `f@4`. But the symbol `_exit` is C's `exit`, and not the export `_exit`.
        let marked = [whole, whole.strip_prefix('_').unwrap_or(whole)]
            .into_iter()
            .filter(|name| *name != bare && name.contains('@'));
        let is_imported = self.scene.original.is_pe() && symbol.place.is_none();
        let renamed = is_imported.then(|| names::runtime_name(bare)).flatten();
        let spellings = marked.chain([bare]).chain(renamed.as_deref()).filter(|_| symbol.global);
        let stated = spellings.flat_map(|name| self.scene.original.addresses(name)).copied();
        let spelt = native::address_in_name(bare);
        let spelt = spelt.filter(|address| symbol.place.is_none() && self.scene.original.view(*address).is_some());
        stated.chain(spelt.map(|address| (address, true))).collect()
    }

    fn named(&mut self, symbol: &Symbol, chain: &[u64], origin: Origin) -> Step<Named> {
        let original = self.scene.original;
        let is_there = |address: u64| original.through(address).last() == chain.last();
        let pins = self.pins(symbol);
        let stated = self.stated(symbol);
        let mut claims =
            pins.iter().map(|pin| pin.address).chain(stated.iter().filter(|it| it.1).map(|it| it.0).take(1));
        // A library may keep several versions of one name.
        let is_version = |address: u64| stated.iter().any(|(stated, _)| original.through(address).contains(stated));
        if let Some(pin) = pins.first()
            && let Some(other) = claims.find(|it| {
                original.through(*it).last() != original.through(pin.address).last()
                    && !(is_version(*it) && is_version(pin.address))
            })
        {
            let name = self.name(symbol);
            return origin.says(format!("{name} is given two addresses, {:#x} and {other:#x}", pin.address));
        }
        let stated_size = || original.stated.get(&chain[0]).map(|(_, size)| *size).filter(|size| *size > 0);
        Ok(match pins.first() {
            Some(pin) if is_there(pin.address) => {
                Named::There(pins.iter().find_map(|pin| pin.size).or_else(stated_size))
            }
            Some(_) => Named::Elsewhere,
            None if stated.iter().any(|(address, _)| is_there(*address)) => Named::There(stated_size()),
            None if stated.iter().any(|(_, is_stated)| *is_stated) => Named::Elsewhere,
            None => Named::Unknown,
        })
    }

    /// `place` is the field's address in the original.
    pub(super) fn follow(&mut self, at: SiteAt, seen: Seen, place: u64, origin: Origin) -> Step {
        let unit = self.scene.unit;
        let original = self.scene.original;
        let site = &unit.sections[at.0].sites[at.1];
        let differs = |theirs: String| origin.fails(Cause::Operand(explain::ours(self.scene, site), theirs));
        let (address, via) = match (seen, self.got) {
            (Seen::Address(address, via), _) => (address, via),
            (Seen::FromGot(offset, via), Some(got)) => (original.wrap(got.wrapping_add_signed(offset)), via),
            (Seen::Number(number), _) => return differs(format!("the number {number:#x}")),
            (Seen::Got(_) | Seen::Page(_) | Seen::Nothing, _) => return Ok(()),
            (Seen::Unknown(why), _) => {
                let kind = if let Form::Unknown(kind) = site.form { format!(" ({kind})") } else { String::new() };
                self.unsettled(origin, format!("{}: {why}{kind}", explain::ours(self.scene, site)), None);
                return Ok(());
            }
            (Seen::FromGot(..) | Seen::Low(..), _) => {
                self.unsettled(origin, "the global offset table's address is not known here".into(), None);
                return Ok(());
            }
        };
        let slot = if unit.is_x86() { address.wrapping_add_signed(site.addend.wrapping_neg()) } else { address };
        let is_table = original.memory.region(slot).is_some_and(|region| {
            region.name.starts_with(".got")
                || (region.name.starts_with("segment") && original.memory.patch(slot).is_some())
        });
        let bound = original.bound.get(&if via == Via::Direct { original.kept_at(place) } else { slot });
        let address = match via {
            Via::Direct => Some(address),
            _ if !is_table => {
                return differs(format!("the content of {}", explain::original_thing(self.scene, address)));
            }
            Via::Slot => original.memory.pointer(slot),
            Via::ModuleSlot if bound.is_some_and(|bound| bound.name.is_none()) => return Ok(()),
            Via::ModuleSlot => None,
            Via::ThreadSlot => return self.thread_slot(at, slot, origin),
        };
        let Some(address) = address else { return differs(explain::original_thing(self.scene, slot)) };
        if via == Via::Slot {
            self.covered.push(slot..slot + 1);
        }
        // An import's address is made up, so a sum with it could pass for another import.
        if let Some(bound) = bound.filter(|bound| bound.is_import && via == Via::Direct && site.form == Form::Absolute)
            && bound.addend != unit.landing(site).offset
        {
            return differs(explain::offset_from(
                &names::plain(bound.name.as_deref().unwrap_or_default()),
                bound.addend,
            ));
        }
        self.refer(site, Some((at, place)), address, origin)
    }

    fn thread_slot(&mut self, at: SiteAt, slot: u64, origin: Origin) -> Step {
        let unit = self.scene.unit;
        let original = self.scene.original;
        let site = &unit.sections[at.0].sites[at.1];
        let word = u64::from(unit.processor.word());
        let ours = unit.landing(site).symbol.map(|symbol| &unit.symbols[symbol]);
        let address = match original.bound.get(&slot) {
            Some(bound) => match bound.name.as_deref() {
                Some(name) if bound.is_import && ours.is_some_and(|ours| ours.name == name) => {
                    self.count(Kind::Name, Some(Fault::Retarget { at, away_from: 0 }));
                    return Ok(());
                }
                Some(name) if bound.is_import => {
                    return origin.fails(Cause::Operand(explain::ours(self.scene, site), names::plain(name)));
                }
                Some(name) => original.addresses(name).first().map(|(address, _)| *address),
                // The offset is in the relocation, or else in the second word of a pair.
                None => {
                    let second = original.memory.pointer(slot + word).filter(|_| bound.is_pair);
                    Some(THREAD.wrapping_add_signed(bound.addend).wrapping_add(second.unwrap_or(0)))
                }
            },
            None => None,
        };
        match address {
            Some(address) => self.refer(site, Some((at, slot)), address, origin),
            None => {
                self.unsettled(
                    origin,
                    format!("{}: its slot has no relocation", explain::ours(self.scene, site)),
                    None,
                );
                Ok(())
            }
        }
    }

    /// Holds the rebuild to meaning, at `site`, what the original has at `address`.
    pub(super) fn refer(&mut self, site: &Site, at: Option<(SiteAt, u64)>, address: u64, origin: Origin) -> Step {
        let unit = self.scene.unit;
        let original = self.scene.original;
        let scene = self.scene;
        let landing = self.landing(site, origin);
        let mut base = original.wrap(address.wrapping_add_signed(landing.offset.wrapping_neg()));
        let differs = |theirs: u64| {
            origin.fails(Cause::Operand(explain::ours(scene, site), explain::original_thing(scene, theirs)))
        };
        let is_code = landing.piece.is_some_and(|piece| self.content(&piece) == Content::Code);
        // A local function that is chosen at load is known by the code that chooses it.
        if landing.symbol.is_some_and(|symbol| unit.symbols[symbol].is_chosen && !unit.symbols[symbol].global) {
            let Some(chooser) = original.chooser(base) else { return differs(address) };
            base = chooser;
        }
        if let Some(known) = landing.piece.and_then(|piece| self.placed.get(&piece.key())).filter(|_| is_code) {
            return if original.through(base).contains(known) { Ok(()) } else { differs(address) };
        }

        let mut symbols: Vec<Symbol> = landing.symbol.iter().map(|symbol| unit.symbols[*symbol].clone()).collect();
        symbols.extend(landing.piece.iter().flat_map(|piece| unit.names(piece)).cloned());
        symbols.dedup_by(|one, other| one.name == other.name);
        let imported =
            original.memory.patch(base).filter(|slot| slot.is_fixed && original.is_pe()).map(|slot| slot.value);
        let mut shown = address;
        if let ([symbol], None) = (&mut symbols[..], landing.piece)
            && let Some(name) = symbol.name.strip_prefix("__imp_").map(str::to_owned)
            && self.pins(symbol).is_empty()
        {
            let Some(pointer) = imported.or_else(|| original.memory.constant(base, unit.processor.word())) else {
                return differs(address);
            };
            (symbol.name, shown, base) = (name, pointer, pointer);
        } else if let Some(import) =
            imported.filter(|_| at.is_some_and(|(_, place)| self.is_filled_at_start(base, place)))
        {
            (shown, base) = (import, import);
        }

        let chain = original.through(base);
        let mut size = None;
        let mut contradicted = false;
        for symbol in
            symbols.iter().filter(|symbol| !names::is_clone(&symbol.name) && !names::is_compilers_own(&symbol.name))
        {
            match self.named(symbol, &chain, origin)? {
                Named::There(known) => size = Some(known),
                // Of several names for one thing, the reference's own decides.
                Named::Elsewhere => contradicted |= landing.inferred || symbol.name == symbols[0].name,
                Named::Unknown => {}
            }
        }
        if contradicted && (size.is_none() || !landing.inferred) {
            return differs(shown);
        }
        let end = chain[chain.len() - 1];
        if size.is_some() {
            self.count(Kind::Name, at.map(|(at, _)| Fault::Retarget { at, away_from: end }));
            if let Some((at, _)) =
                at.filter(|_| !landing.inferred && site.via == Via::Direct && site.access != Access::Branch)
            {
                self.count(Kind::Addend, Some(Fault::Shift { at }));
            }
        }
        let job =
            |piece, base| Job { piece, base, access: site.access, origin, named: size.is_some(), size: size.flatten() };
        match landing.piece {
            None if size.is_some() => Ok(()),
            None => self.undefined(&landing, &symbols[0], (shown, end), origin, site),
            // The rebuild has its own copy of a template, say, that the original imports.
            Some(_) if original.memory.is_import(end) && size.is_some() => Ok(()),
            Some(piece) if is_code && size.is_some() && !self.surveying => {
                self.found.trusted.push((piece, end));
                Ok(())
            }
            Some(piece) if is_code => {
                // The function may itself be one jump, which looks like a thunk.
                let alike = chain.iter().copied().find(|address| chain.len() > 1 && resembles(scene, piece, *address));
                let base = alike.unwrap_or(end);
                if original.memory.is_import(base) {
                    return differs(shown);
                }
                for symbol in symbols.iter() {
                    self.bind(symbol, base, false);
                }
                self.placed.insert(piece.key(), base);
                self.push(job(piece, base));
                Ok(())
            }
            Some(piece) if site.access == Access::Branch => {
                let name = scene.name_of(&piece).unwrap_or_else(|| "an array".into());
                origin.fails(Cause::Refused(format!("holds machine code as data, in {name}")))
            }
            Some(piece) => self.refer_to_data(job(piece, base), &landing, &symbols),
        }
    }

    /// A table of a function may point just past its end, where the next function starts.
    fn landing(&self, site: &Site, origin: Origin) -> Landing {
        let unit = self.scene.unit;
        let landing = unit.landing(site);
        let is_own_table = |(table, _): (Piece, u64)| {
            unit.sections[table.section].is_exception_table() || matches!(site.form, Form::Relative | Form::FromGot)
        };
        let Some(piece) = landing.piece.filter(|_| landing.inferred && origin.holder.is_some_and(is_own_table)) else {
            return landing;
        };
        let pieces = &unit.sections[piece.section].pieces;
        let before = pieces[..pieces.partition_point(|other| other.start < piece.start)].last();
        let is_past = self.content(&piece) == Content::Code && !self.placed.contains_key(&piece.key());
        match before.filter(|before| is_past && landing.offset == 0 && before.end == piece.start) {
            Some(before) if self.placed.contains_key(&before.key()) && site.form != Form::FromImage => {
                Landing { piece: Some(*before), symbol: before.symbol, offset: before.len().cast_signed(), ..landing }
            }
            _ => landing,
        }
    }

    /// MinGW's runtime replaces the address of an import's slot by what the slot holds, at the places in a list.
    fn is_filled_at_start(&self, slot: u64, place: u64) -> bool {
        let memory = &self.scene.original.memory;
        let base = self.scene.original.summary.base;
        let entry = (place.wrapping_sub(base) << 32 | slot.wrapping_sub(base) & 0xffff_ffff).to_le_bytes();
        let mut constants = memory.regions.iter().filter(|region| region.kind == RegionKind::Constant);
        constants.any(|region| memchr::memmem::find(memory.contents(region), &entry).is_some())
    }

    /// A symbol that the rebuild only declares, and that neither the original nor the project names.
    fn undefined(
        &mut self,
        landing: &Landing,
        symbol: &Symbol,
        (shown, end): (u64, u64),
        origin: Origin,
        site: &Site,
    ) -> Step {
        let original = self.scene.original;
        let name = self.name(symbol);
        // An import by number has a name that reprove made up.
        let is_numbered = |other: &str| {
            original.is_pe() && other.rsplit_once('_').is_some_and(|(_, number)| number.parse::<u16>().is_ok())
        };
        let is_resolver = |other: &str| other.starts_with("chosen_by_");
        let other = original.stated_around(end).or(original.stated_around(shown));
        if other.is_some_and(|(other, _)| !is_numbered(other) && !is_resolver(other)) {
            return origin
                .fails(Cause::Operand(explain::ours(self.scene, site), explain::original_thing(self.scene, shown)));
        }
        let first = *self.free.entry(landing.symbol.unwrap_or_default()).or_insert(end);
        if first != end {
            return origin.says(format!("uses {name} twice; the original uses {first:#x}, then {end:#x}"));
        }
        let is_function =
            native::function_at(&original.functions, end).is_some_and(|it| it.kind != FunctionKind::Import);
        let what = if is_function { "a function" } else { "something" };
        self.bind(symbol, end, false);
        let entry = format!("{} = {end:#x}", self.bare(symbol));
        self.unsettled(
            origin,
            format!("{name} is only declared, and the original has {what} with no name there"),
            Some(entry),
        );
        Ok(())
    }
}
