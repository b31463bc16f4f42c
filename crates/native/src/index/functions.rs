//! Names and classifies the functions that were found.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use super::{Function, FunctionKind, Helper, Reference, ReferenceKind, function_at};
use crate::decode::is_program_counter_thunk;
use crate::demangle::demangle;
use crate::discover::Discovery;
use crate::image::{Image, Rank, Symbol};
use crate::{Memory, RegionKind};

/// Library functions that never return, without their leading underscores.
const DEAD_ENDS: &str = "abort exit Exit quick_exit assert assert_fail assert_perror_fail assert_rtn stack_chk_fail \
    stack_chk_fail_local chk_fail fortify_fail libc_fatal libc_start_main longjmp siglongjmp longjmp_chk err errx verr verrx \
    pthread_exit thrd_exit cxa_throw cxa_rethrow cxa_bad_cast cxa_bad_typeid cxa_pure_virtual cxa_call_unexpected \
    cxa_call_terminate cxa_throw_bad_array_new_length cxa_end_cleanup Unwind_Resume ZSt9terminatev ExitProcess ExitThread \
    FatalExit FreeLibraryAndExitThread CxxThrowException invalid_parameter_noinfo_noreturn invoke_watson amsg_exit \
    std_terminate objc_exception_throw objc_exception_rethrow";

pub(super) fn never_returns(symbol: &str) -> bool {
    let bare = symbol.trim_start_matches('_');
    let throws = symbol.starts_with("_ZSt") && symbol.contains("__throw_")
        || symbol.starts_with("?_X") && symbol.contains("@std@@");
    throws || bare.len() < 36 && DEAD_ENDS.split(' ').any(|known| known == bare)
}

/// Orders the names of one address: `malloc` before `__libc_malloc`.
pub(super) fn preference(symbol: &Symbol) -> (Rank, usize, usize) {
    match symbol.rank {
        Rank::Derived => (symbol.rank, 0, 0),
        rank => (rank, symbol.name.len() - symbol.name.trim_start_matches('_').len(), symbol.name.len()),
    }
}

fn set_name(function: &mut Function, symbol: &str) {
    function.is_named = true;
    function.name = symbol.to_owned();
    if let Some(readable) = demangle(symbol) {
        function.aliases.push(std::mem::replace(&mut function.name, readable));
    }
}

pub(super) fn list(image: &Image, memory: &Memory, discovery: &Discovery, references: &[Reference]) -> Vec<Function> {
    let processor = memory.processor;
    let mut names: HashMap<u64, Vec<&Symbol>> = HashMap::new();
    for symbol in image.symbols.iter().filter(|symbol| symbol.is_function) {
        names.entry(processor.split(symbol.address).0).or_default().push(symbol);
    }
    let entered =
        references.iter().filter(|reference| reference.kind != ReferenceKind::Jump && memory.is_code(reference.to));
    let entered: HashSet<u64> = entered.map(|reference| reference.to).collect();
    // For each place that is jumped to: the one function that does so, and whether it could not be a tail call.
    let mut jumps: HashMap<u64, (Option<u64>, bool)> = HashMap::new();
    for (from, exit) in
        discovery.functions.iter().flat_map(|(from, found)| found.body.exits.iter().map(move |exit| (*from, exit)))
    {
        let (only, is_branch) = jumps.entry(processor.split(exit.to).0).or_insert((Some(from), false));
        (*only, *is_branch) = (only.filter(|only| *only == from), *is_branch || !exit.is_clean);
    }

    let mut functions = Vec::with_capacity(discovery.functions.len() + image.imports.len());
    for (&address, found) in &discovery.functions {
        let body = &found.body;
        let next = discovery.functions.range(address + 1..).next().map_or(u64::MAX, |(next, _)| *next);
        let size = found.size.unwrap_or(body.end - address).min(next - address).min(memory.from(address).len() as u64);
        let mut function = Function::unnamed(address, size, found.thumb);
        let mut symbols = names.remove(&address).unwrap_or_default();
        symbols.sort_by_key(|symbol| preference(symbol));
        if let Some((best, others)) = symbols.split_first() {
            set_name(&mut function, &best.name);
            function.is_exported = best.rank == Rank::Exported;
            for other in others.iter().filter(|other| other.rank != Rank::Derived && other.name != best.name).take(16) {
                if !function.aliases.contains(&other.name) {
                    function.aliases.push(other.name.clone());
                }
            }
        }
        let in_stubs = memory.region(address).is_some_and(|region| region.kind == RegionKind::Stubs);
        let only_exit = body
            .exits
            .first()
            .filter(|_| body.exits.len() == 1 && !body.returns)
            .map(|exit| processor.split(exit.to).0);
        // An import's stub takes up to three instructions, of which only the last has an effect that a caller could see.
        let is_stub = |to: &u64| {
            memory.is_import(*to)
                && !function.is_exported
                && body.count <= if processor.is_x86() { 1 } else { 3 }
                && (!function.is_named || image.import_at(*to) == Some(&function.name))
                && body.references.iter().any(|reference| reference.kind == ReferenceKind::Read)
                && body.references.iter().all(|reference| {
                    reference.kind != ReferenceKind::Address || reference.to == *to || !processor.is_x86()
                })
        };
        function.leads_to = only_exit.filter(|to| in_stubs || is_stub(to));
        let is_moved = if function.is_named {
            function.name.contains(".cold")
        } else {
            matches!(jumps.get(&address), Some((Some(_), true))) && !entered.contains(&address)
        };
        function.kind = match () {
            _ if in_stubs || function.leads_to.is_some() => FunctionKind::Thunk,
            _ if is_moved => FunctionKind::Fragment,
            _ => FunctionKind::Function,
        };
        function.helper = helper(memory, address, &function.name);
        function.has_handlers = image.handling.contains(&address);
        function.never_returns = discovery.learned.dead_ends.contains(&address);
        (function.pops, function.instructions, function.fingerprint) = (body.pops, body.count, body.fingerprint);
        functions.push(function);
    }
    for (place, symbol) in image.imports.iter().enumerate() {
        let mut function = Function::unnamed(image.import_address(place), 0, false);
        set_name(&mut function, symbol);
        function.kind = FunctionKind::Import;
        function.helper = helper(memory, function.address, symbol);
        function.never_returns = never_returns(symbol);
        functions.push(function);
    }
    for place in 0..functions.len() {
        // A Thumb caller's stub leads to the ARM one after it.
        let hop = |to: u64| function_at(&functions, to).and_then(|next| next.leads_to).unwrap_or(to);
        let Some(target) = functions[place].leads_to.map(hop).and_then(|to| function_at(&functions, to)) else {
            continue;
        };
        (functions[place].name, functions[place].leads_to) = (target.name.clone(), Some(target.address));
    }
    functions
}

fn helper(memory: &Memory, address: u64, name: &str) -> Option<Helper> {
    // The probes of MinGW and MSVC touch each page of a large frame and leave every register as it was.
    const PROBES: [&[u8]; 4] = [
        b"\x51\x50\x48\x3d\x00\x10\x00\x00",
        b"\x51\x50\x3d\x00\x10\x00\x00\x8d",
        b"\x48\x83\xec\x10\x4c\x89\x14\x24\x4c\x89\x5c\x24\x08",
        b"\x50\x51\x48\x3d\x00\x10\x00\x00",
    ];
    if is_program_counter_thunk(memory, address).is_some() {
        return Some(Helper::ProgramCounter);
    }
    let is_named = memory.processor.word() == 8
        && ["chkstk", "chkstk_ms", "chkstk_darwin", "rust_probestack"].contains(&name.trim_start_matches('_'));
    (is_named || PROBES.iter().any(|code| memory.from(address).starts_with(code))).then_some(Helper::StackProbe)
}

/// Makes a function's fingerprint depend on the text it uses, which its code holds only as addresses.
pub(super) fn mix_in_strings(functions: &mut [Function], references: &[Reference], memory: &Memory) {
    for function in functions {
        let own = &references[references.partition_point(|reference| reference.from < function.address)..];
        let taken = own
            .iter()
            .take_while(|reference| reference.from < function.end())
            .filter(|reference| reference.kind == ReferenceKind::Address);
        let constant = taken
            .filter(|reference| memory.region(reference.to).is_some_and(|region| region.kind == RegionKind::Constant));
        let texts = constant
            .filter(|reference| memory.patch(reference.to).is_none())
            .filter_map(|reference| memory.text(reference.to));
        let mut hasher = DefaultHasher::new();
        function.fingerprint.hash(&mut hasher);
        for text in texts.filter(|text| {
            text.len() > 1 && !text.contains(|letter: char| letter.is_control() && !letter.is_whitespace())
        }) {
            text.hash(&mut hasher);
        }
        function.fingerprint = hasher.finish();
    }
}

/// Names `main`: the function whose address the entry point hands to the C library.
pub(super) fn name_main(functions: &mut [Function], references: &[Reference], entry: Option<u64>) -> Option<()> {
    let entry = function_at(functions, entry?)?;
    let own: Vec<_> =
        references.iter().filter(|reference| (entry.address..entry.end()).contains(&reference.from)).collect();
    let used = |reference: &&Reference| function_at(functions, reference.to);
    own.iter().filter_map(used).find(|function| function.name == "__libc_start_main")?;
    let taken = own.iter().filter(|reference| reference.kind == ReferenceKind::Address).filter_map(used);
    // Older programs also pass two routines of the C library's own, in an order that varies.
    let taken: Vec<_> = taken
        .filter(|function| function.is_own() && function.address != entry.address)
        .map(|function| function.address)
        .collect();
    let [main] = taken[..] else { return None };
    let function = functions.iter_mut().find(|function| function.address == main && !function.is_named)?;
    set_name(function, "main");
    Some(())
}
