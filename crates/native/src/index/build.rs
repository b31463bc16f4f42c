//! Reads a file into an [`Index`].

use miette::Result;

use super::functions::{self, never_returns};
use super::{Data, FunctionKind, Index, Reference, ReferenceKind, Summary, function_at};
use crate::decode::{Decoder, addresses_taken};
use crate::demangle::demangle;
use crate::discover::{Discovery, Learned};
use crate::image::{DebugFile, Format, Image, Rank, Symbol};
use crate::metadata::{classes, go, objective_c, read_debug, unwind};
use crate::{Load, Memory, RegionKind, formats, strings};

/// Indexes `file`. `fetch` finds separate debug files.
pub fn index(
    name: &str,
    file: Vec<u8>,
    load: Load,
    fetch: &mut dyn FnMut(DebugFile) -> Option<Vec<u8>>,
    progress: &mut dyn FnMut(&str),
) -> Result<(Index, Memory)> {
    progress("reading headers and symbols");
    let mut image = formats::load(name, &file, load)?;
    let processor = image.machine.processor;
    let memory = Memory::new(processor, file, image.regions.clone(), std::mem::take(&mut image.patches));
    let (mut types, debug) = read_debug(&mut image, &memory, fetch);
    let pointers = pointers(&image, &memory);
    unwind::read(&mut image, &memory);
    go::read(&mut image, &memory);
    objective_c::read(&mut image, &memory);
    classes::read(&mut image, &memory, &pointers);
    image.symbols.extend(image.entry.map(|entry| Symbol::function(entry, 0, "entry", Rank::Derived)));

    let named = || image.symbols.iter().filter(|symbol| symbol.is_function);
    let mut starts: Vec<_> = named().map(|symbol| (symbol.address, symbol.size)).collect();
    starts.extend(&image.starts);
    let imports = image.imports.iter().enumerate().map(|(place, name)| (image.import_address(place), name));
    let exported = named().filter(|symbol| symbol.rank == Rank::Exported && image.kind == "library");
    let known = imports.chain(
        exported
            .map(|symbol| (processor.split(symbol.address).0, &symbol.name))
            .filter(|(_, name)| name.starts_with('_')),
    );
    let dead_ends = known.filter(|(_, name)| never_returns(name)).map(|(address, _)| address).collect();
    let decoder = Decoder { memory: &memory, position_independent: image.position_independent, got: image.got };
    let has_sections = !matches!(image.format, Format::Raw | Format::Dos)
        && !memory.regions.iter().any(|region| region.name.starts_with("segment"));
    let mut discovery =
        Discovery::new(decoder, Learned { dead_ends, tables: addresses_taken(&memory).collect() }, progress);
    discovery.run(&starts, &pointers.iter().map(|(_, to)| *to).collect::<Vec<_>>(), has_sections);

    let mut references: Vec<_> = pointers
        .iter()
        .filter(|(from, _)| memory.patch(*from).is_none_or(|slot| !slot.is_fixed))
        .map(|&(from, to)| Reference { from, to, kind: ReferenceKind::Pointer })
        .collect();
    for body in discovery.functions.values().map(|found| &found.body) {
        references.extend(&body.references);
        references.extend(body.exits.iter().map(|exit| Reference {
            from: exit.from,
            to: exit.to,
            kind: ReferenceKind::Jump,
        }));
    }
    for reference in references.iter_mut().filter(|reference| processor.is_arm() && memory.is_code(reference.to)) {
        reference.to &= if reference.kind == ReferenceKind::Read { !0 } else { !1 };
    }
    let mut functions = functions::list(&image, &memory, &discovery, &references);
    drop(discovery);
    for reference in references.iter_mut().filter(|reference| reference.kind <= ReferenceKind::Jump) {
        reference.to =
            function_at(&functions, reference.to).and_then(|function| function.leads_to).unwrap_or(reference.to);
    }
    references.retain(|reference| {
        super::function_containing(&functions, reference.from).is_none_or(|from| from.kind != FunctionKind::Thunk)
    });
    references.sort_unstable();
    references.dedup();

    progress("finding strings");
    let mut landmarks: Vec<_> = references
        .iter()
        .filter(|reference| reference.kind > ReferenceKind::Jump)
        .map(|reference| reference.to)
        .collect();
    landmarks.sort_unstable();
    landmarks.dedup();
    let strings = strings::find(&memory, &landmarks);
    // Pascal's strings and Rust's formats are referred to by the length byte before them.
    for reference in references.iter_mut().filter(|reference| reference.kind >= ReferenceKind::Address) {
        let length = memory.constant(reference.to, 1).filter(|length| (4..32).contains(length));
        let found = length.and_then(|_| strings.binary_search_by_key(&(reference.to + 1), |text| text.address).ok());
        reference.to += u64::from(found.is_some_and(|place| Some(strings[place].size.into()) == length));
    }
    functions::mix_in_strings(&mut functions, &references, &memory);
    functions::name_main(&mut functions, &references, image.entry.map(|entry| processor.split(entry).0));
    // A clone such as `parse.isra.0` no longer has the parameters that its source declares.
    let is_clone =
        |name: &String| [".isra", ".constprop", ".part", ".cold", ".llvm"].iter().any(|mark| name.contains(mark));
    types
        .prototypes
        .retain(|address, _| function_at(&functions, *address).is_some_and(|function| !is_clone(&function.name)));

    let data = data(&image, &memory);
    let Image {
        format,
        kind,
        machine,
        processors,
        base,
        position_independent,
        entry,
        got,
        build_id,
        libraries,
        regions,
        limitations,
        ..
    } = image;
    let kind = kind.to_owned();
    let debug = debug.map(String::from);
    let entry = entry.map(|entry| processor.split(entry).0);
    let summary = Summary {
        format,
        kind,
        machine,
        processors,
        base,
        position_independent,
        entry,
        got,
        build_id,
        debug,
        libraries,
        regions,
        limitations,
    };
    Ok((
        Index { summary, functions, data, references, strings, patches: memory.patches.clone(), types, landmarks },
        memory,
    ))
}

/// The addresses stored in data, each after its place. Without relocations, any aligned word may be one.
fn pointers(image: &Image, memory: &Memory) -> Vec<(u64, u64)> {
    let relocated = memory.patches.iter().filter(|patch| patch.is_pointer && !memory.is_code(patch.address));
    let mut pointers: Vec<_> = relocated.map(|patch| (patch.address, patch.value)).collect();
    let is_listed = image.position_independent
        || image.kind == "object"
        || image.format == Format::Pe && pointers.iter().any(|(_, to)| !memory.is_import(*to));
    let word = usize::from(image.word());
    for region in memory.regions.iter().filter(|region| !is_listed && region.is_data() && word > 2) {
        let words = memory.contents(region).chunks_exact(word).zip((region.address..).step_by(word));
        pointers.extend(
            words
                .map(|(bytes, slot)| (slot, memory.processor.number(bytes)))
                .filter(|(slot, to)| *to > 0xff && memory.patch(*slot).is_none()),
        );
    }
    pointers.retain(|(_, to)| memory.region(*to).is_some());
    pointers
}

fn data(image: &Image, memory: &Memory) -> Vec<Data> {
    let is_placed =
        |symbol: &&Symbol| memory.region(symbol.address).is_some_and(|region| region.kind != RegionKind::Imports);
    let mut symbols: Vec<_> = image.symbols.iter().filter(|symbol| !symbol.is_function).filter(is_placed).collect();
    symbols.sort_by_key(|symbol| (symbol.address, symbol.size == 0, functions::preference(symbol)));
    symbols.dedup_by_key(|symbol| symbol.address);
    let name = |symbol: &Symbol| demangle(&symbol.name).unwrap_or_else(|| symbol.name.clone());
    symbols.into_iter().map(|symbol| Data { address: symbol.address, size: symbol.size, name: name(symbol) }).collect()
}
