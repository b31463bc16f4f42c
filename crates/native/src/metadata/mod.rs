//! Tables that compilers and runtimes leave behind, which name functions or say where they are.

pub(crate) mod classes;
pub(crate) mod dwarf;
pub(crate) mod go;
pub(crate) mod objective_c;
pub(crate) mod pdb;
pub(crate) mod unwind;

use object::{Object, ObjectSection};

use crate::image::{DebugFile, Format, Image};
use crate::{DebugTypes, Memory, formats};

/// Gives the content of a debug file, if there is one.
pub(crate) type Fetch<'a> = &'a mut dyn FnMut(DebugFile) -> Option<Vec<u8>>;

/// Reads the debug information in the file, or in the separate file that it names. Also says where it was.
pub(crate) fn read_debug(image: &mut Image, memory: &Memory, fetch: Fetch) -> (DebugTypes, Option<&'static str>) {
    let mut types = DebugTypes::default();
    let program = memory.file().get(image.slice.clone()).unwrap_or_default();
    let Ok(own) = object::File::parse(program) else { return (types, None) };
    let has_dwarf = |file: &object::File| file.section_by_name(".debug_info").is_some_and(|section| section.size() > 0);
    if has_dwarf(&own) {
        if image.kind == "object" {
            image.limit("DWARF in an object file is not read; link it to see its types.");
            return (types, None);
        }
        dwarf::read(image, &own, fetch, &mut types);
        return (types, Some("DWARF"));
    }
    let last_part = |path: &[u8]| Some(String::from_utf8_lossy(path).rsplit(['/', '\\']).next()?.to_owned());
    if let Ok(Some(link)) = own.pdb_info() {
        let found = last_part(link.path()).and_then(|name| fetch(DebugFile::Beside(name)));
        let read = found.and_then(|file| pdb::read(image, &file, link.guid(), &mut types));
        return (types, read.map(|()| "PDB"));
    }
    let wanted = match image.format {
        Format::MachO => vec![DebugFile::Bundle],
        _ => {
            let beside =
                own.gnu_debuglink().ok().flatten().and_then(|(name, _)| last_part(name)).map(DebugFile::Beside);
            image.build_id.clone().map(DebugFile::BuildId).into_iter().chain(beside).collect()
        }
    };
    for bytes in wanted.into_iter().map(&mut *fetch).collect::<Vec<_>>().into_iter().flatten() {
        let Some(file) = image.attempt("the separate debug file", object::File::parse(&*bytes)) else { continue };
        let identity =
            |file: &object::File| (file.build_id().ok().flatten().map(<[u8]>::to_vec), file.mach_uuid().ok().flatten());
        if identity(&file) != identity(&own) {
            image.limit("A separate debug file belongs to another build, and was not used.");
            continue;
        }
        formats::add_symbols(image, &file, formats::linked);
        dwarf::read(image, &file, fetch, &mut types);
        return (types, Some("separate DWARF"));
    }
    (types, None)
}
