//! Names, prototypes and types from a PDB.

use std::collections::HashMap;
use std::io::Cursor;

use decompiler::{Definition, Field, Prototype, Type};
use pdb2::{FallibleIterator, PDB, PrimitiveKind, SymbolData, TypeData, TypeFinder, TypeIndex};

use crate::formats::undecorated;
use crate::image::{Image, Rank, Symbol};
use crate::{DebugTypes, Processor};

const MAX_DEPTH: u32 = 24;

/// Nothing if the file is not the PDB of the build that `guid` names.
pub(crate) fn read(image: &mut Image, file: &[u8], guid: [u8; 16], types: &mut DebugTypes) -> Option<()> {
    let mut pdb = image.attempt("the PDB", PDB::open(Cursor::new(file)))?;
    if image.attempt("the PDB", pdb.pdb_information())?.guid.to_bytes_le() != guid {
        image.limit("The PDB beside the file belongs to another build, and was not used.");
        return None;
    }
    let read = read_streams(image, &mut pdb, types);
    image.attempt("the PDB", read);
    Some(())
}

fn read_streams<'a>(
    image: &mut Image,
    pdb: &mut PDB<'a, Cursor<&'a [u8]>>,
    types: &mut DebugTypes,
) -> pdb2::Result<()> {
    let information = pdb.type_information()?;
    let mut reader = Reader { finder: information.finder(), sizes: HashMap::new(), word: image.word() };
    let mut records = information.iter();
    let mut complete = Vec::new();
    while let Some(record) = records.next()? {
        reader.finder.update(&records);
        let (name, size, fields) = match record.parse() {
            Ok(TypeData::Class(class)) => (class.name, class.size, class.fields),
            Ok(TypeData::Union(union)) => (union.name, union.size, Some(union.fields)),
            _ => continue,
        };
        if let Some(fields) = fields.filter(|_| size > 0) {
            reader.sizes.insert(word(name), size);
            complete.push((
                word(name),
                size.min(1 << 28) as u32,
                fields,
                matches!(record.parse(), Ok(TypeData::Union(_))),
            ));
        }
    }
    for (name, size, fields, is_union) in complete {
        let fields = reader.fields(fields);
        types.definitions.insert(
            name,
            if is_union { Definition::Union { size, fields } } else { Definition::Struct { size, fields } },
        );
    }

    let map = pdb.address_map()?;
    let thumb = u64::from(image.machine.processor == Processor::Thumb);
    let mut add = |image: &mut Image, mut symbols: pdb2::SymbolIter| -> pdb2::Result<()> {
        // The function being read, and how many of its parameters have their names.
        let mut current = (0, 0);
        while let Some(symbol) = symbols.next()? {
            let base = image.base;
            let place = |offset: pdb2::PdbInternalSectionOffset| {
                offset.to_rva(&map).map_or(0, |rva| base.wrapping_add(rva.0.into()))
            };
            let parameter = match symbol.parse() {
                Ok(SymbolData::Public(public)) => {
                    let name = undecorated(image, &public.name.to_string()).to_owned();
                    let symbol = if public.function {
                        Symbol::function(place(public.offset) | thumb, 0, name, Rank::Debug)
                    } else {
                        Symbol::data(place(public.offset), 0, name, Rank::Debug)
                    };
                    image.symbols.extend((!public.name.as_bytes().starts_with(b"??_C")).then_some(symbol));
                    continue;
                }
                Ok(SymbolData::Procedure(procedure)) => {
                    current = (place(procedure.offset), 0);
                    image.symbols.push(Symbol::function(
                        current.0 | thumb,
                        procedure.len.into(),
                        procedure.name.to_string(),
                        Rank::Listed,
                    ));
                    // A compiler may give a private function a convention of its own.
                    let prototype = reader.prototype(procedure.type_index).filter(|_| procedure.global);
                    types.prototypes.extend(prototype.map(|prototype| (current.0, prototype)));
                    continue;
                }
                Ok(SymbolData::Data(data)) => {
                    image.symbols.push(Symbol::data(place(data.offset), 0, data.name.to_string(), Rank::Listed));
                    types.variables.insert(place(data.offset), reader.convert(data.type_index, 0));
                    continue;
                }
                Ok(SymbolData::Local(local)) if local.flags.isparam => local.name,
                Ok(SymbolData::RegisterRelative(local)) => local.name,
                _ => continue,
            };
            if let Some((name, _)) =
                types.prototypes.get_mut(&current.0).and_then(|prototype| prototype.parameters.get_mut(current.1))
            {
                *name = word(parameter);
                current.1 += 1;
            }
        }
        Ok(())
    };
    add(image, pdb.global_symbols()?.iter())?;
    let debug = pdb.debug_information()?;
    let mut modules = debug.modules()?;
    while let Some(module) = modules.next()? {
        if let Some(information) = pdb.module_info(&module)? {
            add(image, information.symbols()?)?;
        }
    }
    Ok(())
}

fn word(name: pdb2::RawString) -> String {
    name.to_string().replace(|letter: char| !letter.is_ascii_graphic(), "_")
}

struct Reader<'a> {
    finder: TypeFinder<'a>,
    sizes: HashMap<String, u64>,
    word: u8,
}

impl<'a> Reader<'a> {
    fn record(&self, index: TypeIndex) -> Option<TypeData<'a>> {
        self.finder.find(index).ok()?.parse().ok()
    }

    fn fields(&self, list: TypeIndex) -> Vec<Field> {
        let Some(TypeData::FieldList(list)) = self.record(list) else { return Vec::new() };
        let field = |record: &TypeData| match record {
            TypeData::Member(member) => Some(Field {
                name: word(member.name),
                offset: member.offset.try_into().ok()?,
                kind: self.convert(member.field_type, 0),
            }),
            TypeData::BaseClass(base) => Some(Field {
                name: format!("base_{:x}", base.offset),
                offset: base.offset,
                kind: self.convert(base.base_class, 0),
            }),
            _ => None,
        };
        let mut fields: Vec<_> = list.fields.iter().filter_map(field).collect();
        fields.sort_by_key(|field| field.offset);
        fields
    }

    fn prototype(&self, index: TypeIndex) -> Option<Prototype> {
        let (result, object, list, attributes) = match self.record(index)? {
            TypeData::Procedure(procedure) => {
                (procedure.return_type?, None, procedure.argument_list, procedure.attributes)
            }
            TypeData::MemberFunction(method) => {
                (method.return_type, method.this_pointer_type, method.argument_list, method.attributes)
            }
            _ => return None,
        };
        let TypeData::ArgumentList(list) = self.record(list)? else { return None };
        let mut parameters: Vec<_> =
            object.iter().chain(&list.arguments).map(|index| (String::new(), self.convert(*index, 0))).collect();
        let variadic = parameters.pop_if(|(_, kind)| *kind == Type::Void).is_some();
        let convention = match attributes.calling_convention() {
            _ if self.word == 8 => None,
            4 => Some("__fastcall"),
            7 => Some("__stdcall"),
            11 => Some("__thiscall"),
            _ => Some("__cdecl"),
        };
        let result = Some(self.convert(result, 0)).filter(|result| !matches!(result, Type::Named(_)))?;
        Some(Prototype { result, parameters, variadic, never_returns: false, convention: convention.map(String::from) })
    }

    fn size(&self, kind: &Type) -> u64 {
        match kind {
            Type::Char(size) | Type::Signed(size) | Type::Unsigned(size) | Type::Float(size) | Type::Unknown(size) => {
                (*size).into()
            }
            Type::Pointer(_) => self.word.into(),
            Type::Array(length, element) => self.size(element).saturating_mul((*length).into()),
            Type::Named(name) => self.sizes.get(name).copied().unwrap_or(1),
            Type::Void | Type::Bool | Type::Code => 1,
        }
    }

    fn convert(&self, index: TypeIndex, depth: u32) -> Type {
        match self.record(index).filter(|_| depth < MAX_DEPTH) {
            Some(TypeData::Primitive(primitive)) if primitive.indirection.is_some() => scalar(primitive.kind).pointer(),
            Some(TypeData::Primitive(primitive)) => scalar(primitive.kind),
            Some(TypeData::Pointer(pointer)) => self.convert(pointer.underlying_type, depth + 1).pointer(),
            Some(TypeData::Modifier(modifier)) => self.convert(modifier.underlying_type, depth + 1),
            Some(TypeData::Enumeration(enumeration)) => self.convert(enumeration.underlying_type, depth + 1),
            Some(TypeData::Class(class)) => Type::Named(word(class.name)),
            Some(TypeData::Union(union)) => Type::Named(word(union.name)),
            Some(TypeData::Procedure(_) | TypeData::MemberFunction(_)) => Type::Code,
            Some(TypeData::Array(array)) => {
                let element = self.convert(array.element_type, depth + 1);
                let bytes = array.dimensions.last().map_or(0, |bytes| u64::from(*bytes));
                Type::Array((bytes / self.size(&element).max(1)) as u32, Box::new(element))
            }
            _ => Type::Void,
        }
    }
}

fn scalar(kind: PrimitiveKind) -> Type {
    use PrimitiveKind::*;
    match kind {
        Char | RChar => Type::Char(1),
        WChar | RChar16 => Type::Char(2),
        I8 => Type::Signed(1),
        UChar | U8 => Type::Unsigned(1),
        Short | I16 => Type::Signed(2),
        UShort | U16 => Type::Unsigned(2),
        Long | I32 | HRESULT => Type::Signed(4),
        ULong | U32 | RChar32 | Bool32 => Type::Unsigned(4),
        Quad | I64 => Type::Signed(8),
        UQuad | U64 => Type::Unsigned(8),
        F32 => Type::Float(4),
        F64 => Type::Float(8),
        Bool8 => Type::Bool,
        NoType | Void => Type::Void,
        _ => Type::Named("unsupported_scalar".into()),
    }
}
