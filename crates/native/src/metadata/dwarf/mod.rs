//! Names, prototypes and types from DWARF.

mod compiled;

use std::borrow::Cow;
use std::collections::HashMap;

use decompiler::{Definition, Field, Prototype, Type};
use gimli::{AttributeValue, DwAt, DwTag, EndianSlice, RunTimeEndian, UnitOffset};
use object::{Object, ObjectSection};

pub(crate) use self::compiled::read_object;
use super::Fetch;
use crate::image::{DebugFile, Image, Rank, Symbol};
use crate::{DebugTypes, Processor};

type Slice<'a> = EndianSlice<'a, RunTimeEndian>;
type Entry<'a> = gimli::DebuggingInformationEntry<Slice<'a>>;

/// The most that one section may hold once it is decompressed.
const MAX_SECTION: u64 = 1 << 30;
const MAX_DEPTH: u32 = 24;

/// An entry: whether it is in the shared file, and its offset there.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Place(bool, usize);

struct Reader<'a> {
    /// The file's own part and the shared one, each with its units.
    parts: Vec<(gimli::Dwarf<Slice<'a>>, Vec<gimli::Unit<Slice<'a>>>)>,
    known: HashMap<Place, Type>,
    /// Composite types that have a name and still need their members.
    unfinished: Vec<(Place, String)>,
    sizes: HashMap<String, u64>,
}

fn sections<'a>(file: &object::File<'a>) -> object::Result<gimli::DwarfSections<Cow<'a, [u8]>>> {
    use gimli::SectionId::*;
    gimli::DwarfSections::load(|id| {
        let section = file
            .section_by_name(id.name())
            .filter(|_| !matches!(id, DebugLoc | DebugLocLists | DebugMacro | DebugAranges));
        let data = section.map(|section| section.compressed_data()).transpose()?;
        let plausible =
            |data: &object::CompressedData| data.uncompressed_size <= MAX_SECTION.min(data.data.len() as u64 * 1024);
        data.filter(plausible).map_or(Ok(Cow::default()), |data| data.decompress())
    })
}

pub(crate) fn read(image: &mut Image, file: &object::File, fetch: Fetch, types: &mut DebugTypes) {
    let link = file.gnu_debugaltlink().ok().flatten();
    let shared = link.and_then(|(path, _)| fetch(DebugFile::Shared(String::from_utf8_lossy(path).into_owned())));
    let shared = shared.as_deref().and_then(|bytes| object::File::parse(bytes).ok());
    let shared = shared.filter(|shared| shared.build_id().ok().flatten() == link.map(|(_, id)| id));
    if link.is_some() && shared.is_none() {
        image.limit("The debug file's shared part is missing, and with it some names and types.");
    }
    let loaded: Vec<_> = [Some(file), shared.as_ref()]
        .into_iter()
        .flatten()
        .map_while(|file| image.attempt("the DWARF", sections(file)))
        .collect();
    let mut reader = Reader::new(image, file, &loaded);
    reader.read_placed(image, types);
    reader.finish_types(types);
}

impl<'a> Reader<'a> {
    fn new(image: &mut Image, file: &object::File, loaded: &'a [gimli::DwarfSections<Cow<'_, [u8]>>]) -> Self {
        let endian = if file.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
        let mut parts = Vec::new();
        for (place, part) in loaded.iter().enumerate() {
            let mut dwarf = part.borrow_with_sup(loaded.get(place + 1), |section| EndianSlice::new(section, endian));
            dwarf.populate_abbreviations_cache(gimli::AbbreviationsCacheStrategy::Duplicates);
            let mut headers = dwarf.units();
            let mut units = Vec::new();
            while let Some(Some(header)) = image.attempt("the DWARF", headers.next()) {
                units.extend(image.attempt("the DWARF", dwarf.unit(header)));
            }
            parts.push((dwarf, units));
        }
        Self { parts, known: HashMap::new(), unfinished: Vec::new(), sizes: HashMap::new() }
    }

    /// Adds each function and variable that has an address, and gives them.
    fn read_placed(&mut self, image: &mut Image, types: &mut DebugTypes) -> Vec<(Place, u64)> {
        let mut placed = Vec::new();
        for unit in 0..self.parts.first().map_or(0, |(_, units)| units.len()) {
            placed.extend(image.attempt("the DWARF", self.placed_entries(unit)).unwrap_or_default());
        }
        for (place, address) in &placed {
            self.add(image, types, *place, *address);
        }
        placed
    }

    fn finish_types(&mut self, types: &mut DebugTypes) {
        while let Some((place, name)) = self.unfinished.pop() {
            types.definitions.extend(self.define(place).map(|definition| (name, definition)));
        }
    }

    fn unit(&self, place: Place) -> Option<(gimli::UnitRef<'_, Slice<'a>>, UnitOffset)> {
        let (dwarf, units) = self.parts.get(usize::from(place.0))?;
        let unit = units[..units.partition_point(|unit| unit.header.offset().0 <= place.1)].last()?;
        Some((unit.unit_ref(dwarf), UnitOffset(place.1 - unit.header.offset().0)))
    }

    fn entry(&self, place: Place) -> Option<Entry<'a>> {
        let (unit, offset) = self.unit(place)?;
        unit.entry(offset).ok()
    }

    /// The functions and variables of a unit that have an address.
    fn placed_entries(&self, unit: usize) -> gimli::Result<Vec<(Place, u64)>> {
        let (dwarf, units) = &self.parts[0];
        let unit = units[unit].unit_ref(dwarf);
        let mut entries = unit.entries();
        let mut placed = Vec::new();
        while let Some(entry) = entries.next_dfs()? {
            let address = match (entry.tag(), entry.attr_value(gimli::DW_AT_location)) {
                (gimli::DW_TAG_subprogram, _) => unit.die_ranges(entry)?.next()?.map(|range| range.begin),
                (gimli::DW_TAG_variable, Some(AttributeValue::Exprloc(location))) => {
                    let mut operations = location.operations(unit.encoding());
                    match (operations.next(), operations.next()) {
                        (Ok(Some(gimli::Operation::Address { address })), Ok(None)) => Some(address),
                        (Ok(Some(gimli::Operation::AddressIndex { index })), Ok(None)) => unit.address(index).ok(),
                        _ => None,
                    }
                }
                _ => None,
            };
            let place = Place(false, unit.header.offset().0 + entry.offset().0);
            placed.extend(address.filter(|address| *address != 0).map(|address| (place, address)));
        }
        Ok(placed)
    }

    fn link(&self, from: Place, value: AttributeValue<Slice<'a>>) -> Option<Place> {
        match value {
            AttributeValue::UnitRef(offset) => {
                Some(Place(from.0, self.unit(from)?.0.header.offset().0.checked_add(offset.0)?))
            }
            AttributeValue::DebugInfoRef(offset) => Some(Place(from.0, offset.0)),
            AttributeValue::DebugInfoRefSup(offset) => Some(Place(true, offset.0)),
            _ => None,
        }
    }

    /// An attribute of an entry, or of the declaration that it completes, with the entry that has it.
    fn attribute(&self, mut place: Place, name: DwAt) -> Option<(Place, AttributeValue<Slice<'a>>)> {
        for _ in 0..4 {
            let entry = self.entry(place)?;
            if let Some(value) = entry.attr_value(name) {
                return Some((place, value));
            }
            place = self.link(
                place,
                entry.attr_value(gimli::DW_AT_abstract_origin).or(entry.attr_value(gimli::DW_AT_specification))?,
            )?;
        }
        None
    }

    fn text(&self, place: Place, name: DwAt) -> Option<String> {
        let (place, value) = self.attribute(place, name)?;
        Some(self.unit(place)?.0.attr_string(value).ok()?.to_string_lossy().chars().take(2048).collect())
    }

    fn number(&self, place: Place, name: DwAt) -> Option<u64> {
        let (_, value) = self.attribute(place, name)?;
        value.udata_value().or(value.sdata_value().map(i64::cast_unsigned))
    }

    fn children(&self, place: Place) -> Vec<(Place, DwTag)> {
        let mut children = Vec::new();
        let mut list = || {
            let (unit, offset) = self.unit(place)?;
            let mut tree = unit.entries_tree(Some(offset)).ok()?;
            let mut nodes = tree.root().ok()?.children();
            while let Some(node) = nodes.next().ok()? {
                children.push((Place(place.0, unit.header.offset().0 + node.entry().offset().0), node.entry().tag()));
            }
            Some(())
        };
        list();
        children
    }

    fn add(&mut self, image: &mut Image, types: &mut DebugTypes, place: Place, address: u64) -> Option<()> {
        let mangled = self.text(place, gimli::DW_AT_linkage_name);
        let is_c = mangled.as_ref().is_none_or(|name| !name.starts_with("_Z") && !name.starts_with("_R"));
        let name = mangled.filter(|_| !is_c).or_else(|| self.text(place, gimli::DW_AT_name))?;
        let kind = self.type_of(place, 0);
        if self.entry(place)?.tag() == gimli::DW_TAG_variable {
            image.symbols.push(Symbol::data(address, 0, name, Rank::Debug));
            types.variables.insert(address, kind);
            return Some(());
        }
        // On ARM the address does not say whether the code is Thumb, so only the symbol table can start a function.
        if !image.machine.processor.is_arm() {
            image.symbols.push(Symbol::function(address, 0, name, Rank::Debug));
        }
        let declaration = self.attribute(place, gimli::DW_AT_name).map_or(place, |(holder, _)| holder);
        let mut prototype =
            Prototype { result: kind, parameters: Vec::new(), variadic: false, never_returns: false, convention: None };
        for (child, tag) in self.children(if is_c { declaration } else { place }) {
            prototype.variadic |= tag == gimli::DW_TAG_unspecified_parameters;
            if tag == gimli::DW_TAG_formal_parameter {
                prototype
                    .parameters
                    .push((self.text(child, gimli::DW_AT_name).unwrap_or_default(), self.type_of(child, 0)));
            }
        }
        // A declared prototype would mislead where the compiler is free to pass values another way.
        let passes_class = !is_c
            && prototype
                .parameters
                .iter()
                .map(|(_, kind)| kind)
                .chain([&prototype.result])
                .any(|kind| matches!(kind, Type::Named(_)));
        let is_private = self.attribute(place, gimli::DW_AT_external).is_none()
            && image.machine.processor == Processor::X86
            && image.kind != "object";
        let is_changed = self.attribute(place, gimli::DW_AT_calling_convention).is_some();
        let is_assembly = self.attribute(place, gimli::DW_AT_decl_line).is_none() && prototype.parameters.is_empty();
        if !(passes_class || is_private || is_changed || is_assembly || image.machine.go) {
            types.prototypes.insert(address, prototype);
        }
        Some(())
    }

    /// The type that an entry has, or is made from.
    fn type_of(&mut self, place: Place, depth: u32) -> Type {
        let link = self.attribute(place, gimli::DW_AT_type).and_then(|(holder, value)| self.link(holder, value));
        let Some(place) = link else { return Type::Void };
        if let Some(known) = self.known.get(&place) {
            return known.clone();
        }
        let kind = (depth < MAX_DEPTH).then(|| self.convert(place, depth + 1)).flatten().unwrap_or(Type::Void);
        self.known.insert(place, kind.clone());
        kind
    }

    fn convert(&mut self, place: Place, depth: u32) -> Option<Type> {
        let entry = self.entry(place)?;
        let size = self.number(place, gimli::DW_AT_byte_size);
        Some(match entry.tag() {
            gimli::DW_TAG_base_type => {
                let size = size.filter(|size| (1..=32).contains(size))? as u8;
                let AttributeValue::Encoding(encoding) = entry.attr_value(gimli::DW_AT_encoding)? else { return None };
                match encoding {
                    gimli::DW_ATE_boolean if size == 1 => Type::Bool,
                    _ if size == 1 && self.text(place, gimli::DW_AT_name).is_some_and(|name| name == "char") => {
                        Type::Char(1)
                    }
                    gimli::DW_ATE_signed | gimli::DW_ATE_signed_char => Type::Signed(size),
                    gimli::DW_ATE_float if size <= 8 => Type::Float(size),
                    gimli::DW_ATE_float | gimli::DW_ATE_complex_float => Type::Named("unsupported_float".into()),
                    _ => Type::Unsigned(size),
                }
            }
            gimli::DW_TAG_pointer_type | gimli::DW_TAG_reference_type | gimli::DW_TAG_rvalue_reference_type => {
                self.type_of(place, depth).pointer()
            }
            gimli::DW_TAG_subroutine_type => Type::Code,
            gimli::DW_TAG_array_type => {
                self.children(place).into_iter().take(8).rfold(self.type_of(place, depth), |element, (range, _)| {
                    let length = self
                        .number(range, gimli::DW_AT_count)
                        .or(self.number(range, gimli::DW_AT_upper_bound).map(|last| last.wrapping_add(1)));
                    Type::Array(length.unwrap_or(1).min(1 << 24) as u32, Box::new(element))
                })
            }
            gimli::DW_TAG_structure_type
            | gimli::DW_TAG_class_type
            | gimli::DW_TAG_union_type
            | gimli::DW_TAG_enumeration_type => {
                let name = self.text(place, gimli::DW_AT_name).unwrap_or_else(|| format!("anonymous_{:x}", place.1));
                self.named(place, name)
            }
            gimli::DW_TAG_typedef => {
                // `typedef struct { … } name` gives the struct its only name.
                let inner =
                    self.attribute(place, gimli::DW_AT_type).and_then(|(holder, value)| self.link(holder, value));
                let unnamed = inner.filter(|inner| {
                    self.text(*inner, gimli::DW_AT_name).is_none()
                        && self.entry(*inner).is_some_and(|entry| {
                            [gimli::DW_TAG_structure_type, gimli::DW_TAG_union_type, gimli::DW_TAG_enumeration_type]
                                .contains(&entry.tag())
                        })
                });
                match unnamed.zip(self.text(place, gimli::DW_AT_name)) {
                    Some((inner, name)) => self.named(inner, name),
                    None => self.type_of(place, depth),
                }
            }
            gimli::DW_TAG_ptr_to_member_type => Type::Named("member_pointer".into()),
            _ => self.type_of(place, depth),
        })
    }

    /// Types of one name and size are taken to be one type, however many units define it.
    fn named(&mut self, place: Place, name: String) -> Type {
        let mut name = name.replace(|letter: char| !letter.is_ascii_graphic(), "_");
        if let Some(size) = self.number(place, gimli::DW_AT_byte_size) {
            if self.sizes.get(&name).is_some_and(|known| *known != size) {
                name = format!("{name}_{size}");
            }
            if self.sizes.insert(name.clone(), size).is_none() {
                self.unfinished.push((place, name.clone()));
            }
        }
        Type::Named(name)
    }

    fn define(&mut self, place: Place) -> Option<Definition> {
        let size = u32::try_from(self.number(place, gimli::DW_AT_byte_size)?).ok()?;
        let mut fields = Vec::new();
        let mut values = Vec::new();
        for (child, tag) in self.children(place) {
            let name = self.text(child, gimli::DW_AT_name);
            let skipped = [gimli::DW_AT_bit_size, gimli::DW_AT_declaration]
                .iter()
                .any(|mark| self.attribute(child, *mark).is_some());
            if tag == gimli::DW_TAG_enumerator {
                values.extend(name.zip(self.number(child, gimli::DW_AT_const_value).map(u64::cast_signed)));
            } else if [gimli::DW_TAG_member, gimli::DW_TAG_inheritance].contains(&tag) && !skipped {
                let offset = self.number(child, gimli::DW_AT_data_member_location).unwrap_or(0).min(size.into()) as u32;
                let name = name.unwrap_or_else(|| {
                    format!("{}_{offset:x}", if tag == gimli::DW_TAG_member { "field" } else { "base" })
                });
                fields.push(Field { name, offset, kind: self.type_of(child, 0) });
            }
        }
        fields.sort_by_key(|field| field.offset);
        Some(match self.entry(place)?.tag() {
            gimli::DW_TAG_enumeration_type => Definition::Enum { size: size.clamp(1, 8), values },
            gimli::DW_TAG_union_type => Definition::Union { size, fields },
            _ => Definition::Struct { size, fields },
        })
    }
}
