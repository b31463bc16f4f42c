//! DWARF in an object file that was just compiled: it needs relocating, and it also says where locals and lines are.

use std::borrow::Cow;
use std::collections::HashMap;

use gimli::{AttributeValue, Operation};
use object::{Object, ObjectSection, ObjectSymbol, RelocationKind, RelocationTarget, SectionIndex};

use super::{Place, Reader, Slice};
use crate::image::Image;
use crate::link::{Described, FrameBase, Local};

/// `shifts` says where each loaded section was laid out.
pub(crate) fn read_object(image: &mut Image, file: &object::File, shifts: &HashMap<SectionIndex, u64>) -> Described {
    let mut described = Described::default();
    let relocated = gimli::DwarfSections::load(|id| {
        let section = file.section_by_name(id.name());
        section.map_or(Ok(Cow::default()), |section| relocate(image, file, &section, shifts).map(Cow::Owned))
    });
    let Some(sections) = image.attempt("the DWARF", relocated) else { return described };
    let loaded = [sections];
    let mut reader = Reader::new(image, file, &loaded);
    for (place, address) in reader.read_placed(image, &mut described.types) {
        reader.add_locals(place, address, &mut described.locals);
        described.restricted.extend(reader.restricted(place).into_iter().map(|name| (address, name)));
    }
    reader.finish_types(&mut described.types);
    image.attempt("the DWARF", reader.add_lines(&mut described.lines));
    described.lines.sort_by_key(|(address, ..)| *address);
    described
}

fn relocate(
    image: &Image,
    file: &object::File,
    section: &object::Section,
    shifts: &HashMap<SectionIndex, u64>,
) -> object::Result<Vec<u8>> {
    let processor = image.machine.processor;
    let mut data = section.uncompressed_data()?.into_owned();
    for (offset, relocation) in section.relocations() {
        let RelocationTarget::Symbol(symbol) = relocation.target() else { continue };
        let symbol = file.symbol_by_index(symbol)?;
        let shift = symbol.section_index().and_then(|section| shifts.get(&section));
        let shift = if relocation.kind() == RelocationKind::Absolute { shift.copied().unwrap_or(0) } else { 0 };
        let size = (relocation.size() / 8).min(8);
        let Some(field) = data.get_mut(offset as usize..).and_then(|rest| rest.get_mut(..size.into())) else {
            continue;
        };
        let stored = if relocation.has_implicit_addend() { processor.number(field) } else { 0 };
        let value = symbol.address().wrapping_add(shift).wrapping_add(stored).wrapping_add_signed(relocation.addend());
        field.copy_from_slice(&processor.bytes(value, size));
    }
    Ok(data)
}

impl<'a> Reader<'a> {
    /// The location of an entry, where that is a single operation.
    fn operation(&self, place: Place, name: gimli::DwAt) -> Option<Operation<Slice<'a>>> {
        let AttributeValue::Exprloc(location) = self.entry(place)?.attr_value(name)? else { return None };
        let mut operations = location.operations(self.unit(place)?.0.encoding());
        let first = operations.next().ok()??;
        operations.next().ok()?.is_none().then_some(first)
    }

    /// The names of a function's parameters that are `restrict`.
    fn restricted(&self, function: Place) -> Vec<String> {
        const QUALIFIERS: usize = 4;
        let inner = |place: &Place| {
            self.attribute(*place, gimli::DW_AT_type).and_then(|(holder, value)| self.link(holder, value))
        };
        let mut names = Vec::new();
        for (parameter, _) in
            self.children(function).into_iter().filter(|(_, tag)| *tag == gimli::DW_TAG_formal_parameter)
        {
            let tags = std::iter::successors(inner(&parameter), inner)
                .take(QUALIFIERS)
                .filter_map(|it| Some(self.entry(it)?.tag()));
            if tags.take_while(|tag| *tag != gimli::DW_TAG_pointer_type).any(|tag| tag == gimli::DW_TAG_restrict_type) {
                names.extend(self.text(parameter, gimli::DW_AT_name));
            }
        }
        names
    }

    fn add_locals(&mut self, function: Place, address: u64, locals: &mut Vec<Local>) {
        let frame = match self.operation(function, gimli::DW_AT_frame_base) {
            Some(Operation::CallFrameCFA) => FrameBase::Caller,
            Some(Operation::Register { register }) => FrameBase::Register(register.0),
            _ => return,
        };
        let mut pending = self.children(function);
        while let Some((place, tag)) = pending.pop() {
            if [gimli::DW_TAG_lexical_block, gimli::DW_TAG_inlined_subroutine].contains(&tag) {
                pending.extend(self.children(place));
                continue;
            }
            let (base, offset) = match self.operation(place, gimli::DW_AT_location) {
                Some(Operation::FrameOffset { offset }) => (frame, offset),
                Some(Operation::RegisterOffset { register, offset, .. }) => (FrameBase::Register(register.0), offset),
                _ => continue,
            };
            let name = self.text(place, gimli::DW_AT_name).unwrap_or_default();
            locals.push(Local { function: address, name, base, offset, kind: self.type_of(place, 0) });
        }
    }

    fn add_lines(&self, lines: &mut Vec<(u64, String, u64)>) -> gimli::Result<()> {
        let (dwarf, units) = &self.parts[0];
        for unit in units {
            let Some(program) = unit.line_program.clone() else { continue };
            let mut rows = program.rows();
            while let Some((header, row)) = rows.next_row()? {
                let (Some(file), Some(line)) = (row.file(header), row.line()) else { continue };
                let name = dwarf.attr_string(unit, file.path_name())?.to_string_lossy().into_owned();
                if !row.end_sequence() {
                    lines.push((row.address(), name, line.get()));
                }
            }
        }
        Ok(())
    }
}
