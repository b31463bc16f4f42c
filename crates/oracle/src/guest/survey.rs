//! Reports what a side's code holds: its conditions, the faults worth planting and what was not followed.

use std::collections::{BTreeMap, BTreeSet};

use machine::RuledOut;

use super::copy::Traced;
use super::flow::{Node, OPEN_JUMP};
use super::isa::Step;
use super::{Runner, process, ranges, tables, wasted};
use crate::function::wire::{Change, Fault, Standing, Survey, Way};
use crate::harness::platform::Processor;

/// Tables that are filled on first use change a rebuild's globals a few times. State changes them all the time.
const SETTLING_CHANGES: usize = 3;
const KEEPS_STATE: &str = "the rebuild keeps changing globals of its own and the original has none, so only the original \
    can be called from two threads";
const THREAD_LOCAL: &str = "the original uses a thread-local variable, which was neither varied nor compared";
/// With a driver, what these do is in the scratch folder, where it shows in later calls and in the files left.
const SCRATCH: &str = "open openat creat close read write pread pwrite readv writev lseek fstat stat lstat fstatat fxstat xstat \
    ftruncate truncate fsync fdatasync msync mmap munmap mremap flock fcntl lockf unlink remove rename mkdir rmdir access \
    mkstemp fopen fdopen fclose fread fseek fseeko ftell ftello fflush feof ferror fileno fgets fgetc getc rewind \
    posix_fallocate sysconf getpagesize tls_get_addr";

fn shown(traced: &Traced, node: &Node) -> String {
    let setter = traced.flow.flag_setter(node.instruction.address);
    setter.into_iter().chain([&node.instruction]).map(|it| it.text.as_str()).collect::<Vec<_>>().join("; ")
}

/// The ways that the solver's findings rule out. `None` if a case did what they rule out: then they do not fit this code.
fn impossible_ways(runner: &Runner, ruled_out: &RuledOut) -> Option<BTreeSet<usize>> {
    let mut by_address: BTreeMap<u64, Vec<usize>> = BTreeMap::new();
    for (index, (address, _)) in runner.traced.ways.iter().enumerate() {
        by_address.entry(address.wrapping_sub(runner.traced.image.base)).or_default().push(index);
    }
    let mut found = BTreeSet::new();
    for (address, ways) in by_address {
        // The two may number an instruction's ways differently, so the impossible ones are known only when all others are seen.
        let impossible = match ruled_out.ways.get(&address) {
            _ if ruled_out.instructions.contains(&address) => ways.len(),
            Some((impossible, all)) if *all == ways.len() => *impossible,
            _ => 0,
        };
        let missed: Vec<usize> = ways.into_iter().filter(|way| !runner.goals.seen(*way)).collect();
        if missed.len().checked_sub(impossible)? == 0 {
            found.extend(missed);
        }
    }
    Some(found)
}

pub(super) fn survey(runner: &Runner, trust_domains: bool, ruled_out: RuledOut) -> Survey {
    let (impossible, ruled_out) = impossible_ways(runner, &ruled_out).map(|ways| (ways, ruled_out)).unwrap_or_default();
    let traced = &runner.traced;
    let mut survey = Survey::default();
    let mut half_excused = BTreeSet::new();
    let flow = &traced.flow;
    let own = |address: u64| address.wrapping_sub(traced.image.base);
    let openings = ranges::openings(runner, trust_domains);
    for (index, &(address, way)) in traced.ways.iter().enumerate() {
        let node = &flow.nodes[&address];
        let (start, missed) = match (&node.instruction.step, way) {
            (Step::Table { targets, .. }, _) => {
                (None, format!("the jump never went to {:#x}", own(targets[way as usize])))
            }
            (Step::Branch(target), 1) => (Some(*target), "the jump was never taken".into()),
            (Step::Branch(_), _) => (Some(node.instruction.next()), "the jump was never passed by".into()),
            _ => (None, format!("the condition was never {}", way == 1)),
        };
        let open = openings.as_ref().map_or(Standing::Missed, |openings| openings.standing((address, way)));
        let checks_stack = flow.flag_setter(address).is_some_and(|setter| setter.checks_stack);
        let standing = match (open, start.and_then(|start| flow.fatal_end(start))) {
            _ if runner.goals.seen(index) => Standing::Seen,
            (Standing::Missed, Some(end)) if end == "__stack_chk_fail" || checks_stack => Standing::StackProtector,
            (Standing::Missed | Standing::Dead, _) if impossible.contains(&index) => Standing::BySolver,
            (Standing::Missed, Some(_)) => Standing::Guard,
            (open, _) => open,
        };
        if matches!(
            standing,
            Standing::BySignature | Standing::ByDomain | Standing::BySolver | Standing::StackProtector
        ) {
            half_excused.extend([address].into_iter().chain(flow.flag_setter(address).map(|it| it.address)));
        }
        survey.ways.push(Way { address: own(address), condition: shown(traced, node), missed, standing, place: None });
    }
    let live = |node: &&Node| {
        let address = node.instruction.address;
        !ruled_out.instructions.contains(&own(address)) && openings.as_ref().is_none_or(|it| !it.rules_out(address))
    };
    let nodes = || flow.nodes.values().filter(live);
    add_unmeasured(runner, nodes(), &mut survey);
    survey.atomic = nodes().find(|node| node.instruction.is_atomic).map(|node| own(node.instruction.address));
    if !runner.is_driven() {
        survey.unmeasured.extend(wasted::arguments(runner));
    }
    if runner.original && !runner.is_driven() {
        survey.unmeasured.extend(wasted::result(runner));
        let thread_local = nodes().find(|node| node.instruction.uses_thread_local);
        survey.unmeasured.extend(thread_local.map(|node| (own(node.instruction.address), THREAD_LOCAL.into())));
        survey.unmeasured.extend(runner.keywords.unmet(&traced.image));
    } else if !runner.fresh_globals && runner.global_changes > SETTLING_CHANGES {
        survey.notes.push(KEEPS_STATE.into());
    }
    for node in nodes().filter(|_| runner.original) {
        let it = &node.instruction;
        let excused = half_excused.contains(&node.instruction.address);
        let mut add = |change, text| survey.faults.push(Fault { address: own(it.address), change, text });
        if let Some(condition) = it.condition {
            add(Change::SwapBranches, format!("{}, with its branches swapped", shown(traced, node)));
            // Where the sides cannot be equal, the other condition is the same program and no fault.
            let tie = openings.as_ref().is_none_or(|openings| openings.0[2].ties.contains(&it.address))
                && flow.flag_setter(it.address).is_none_or(|setter| !ruled_out.ties.contains(&own(setter.address)));
            if let Some(other) = condition.off_by_one.filter(|_| tie && !excused) {
                add(Change::OffByOne, format!("{}, off by one ({other})", shown(traced, node)));
            }
        }
        if let Some(changed) = it.changed.as_ref().filter(|_| !excused) {
            add(Change::Immediate, format!("{}, changed to {changed}", it.text));
        }
        if !excused && let Some(text) = tables::constant_fault(runner, it) {
            add(Change::Data, text);
        }
    }
    if runner.original {
        let open = openings.as_ref().map(|openings| &openings.0[2]);
        tables::add_to(&mut survey, runner, open, &half_excused, &ruled_out.entries);
    }
    survey
}

/// Why a global is a blind spot. A program may change it, and then a rebuild that took its first value is wrong.
fn undeclared(global: u64) -> String {
    format!("the original uses the global at {global:#x}, which is not declared and so was neither varied nor compared")
}

/// Whether what a jump or a call to `target` does is compared. A driver's own functions are outside the file too.
fn is_accounted_for(runner: &Runner, target: u64) -> bool {
    let image = &runner.traced.image;
    match image.outside.get(&target) {
        _ if image.is_code(target) => false,
        _ if runner.is_driven() || image.guest.offers.values().any(|offer| *offer == target) => true,
        // The original's import is judged by its name. Another case could send the rebuild to another.
        Some(name) => runner.original || image.compared.contains(name),
        None => false,
    }
}

/// An undeclared global that an instruction names, itself or through a word that holds its address. An import may be
/// all that touches it. Only x86-64 code names one so plainly.
fn undeclared_named(runner: &Runner, node: &Node) -> Option<u64> {
    let image = &runner.traced.image;
    let (named, _) = node.instruction.refers?;
    if image.guest.platform.processor != Processor::X86_64 {
        return None;
    }
    let global = if image.is_variable(named) { named } else { image.pointer(named)? };
    let ends_declared = image.globals.iter().any(|declared| declared.end == global);
    (image.is_undeclared(global) && !ends_declared).then_some(global)
}

fn add_unmeasured<'a>(runner: &Runner, nodes: impl Iterator<Item = &'a Node>, survey: &mut Survey) {
    let image = &runner.traced.image;
    let mut imports = BTreeSet::new();
    let own = |address: u64| address.wrapping_sub(image.base);
    let mut first_users = BTreeMap::new();
    for node in nodes {
        let address = node.instruction.address;
        let mut add = |why: String| survey.unmeasured.push((own(address), why));
        if let Some(why) = node.instruction.unmeasured {
            add(why.into());
        }
        imports.extend(node.import.as_ref().filter(|_| node.goes_on));
        let targets = runner.targets.get(&address).filter(|_| node.is_open());
        imports.extend(targets.into_iter().flatten().filter_map(|target| image.outside.get(target)));
        if node.is_open()
            && targets.is_none_or(|targets| !targets.iter().all(|target| is_accounted_for(runner, *target)))
        {
            add(OPEN_JUMP.into());
        }
        if let Some(global) = runner.undeclared.get(&address).copied().or_else(|| undeclared_named(runner, node)) {
            first_users.entry(global).or_insert(address);
        }
    }
    if runner.original && !runner.is_driven() {
        survey.unmeasured.extend(first_users.into_iter().map(|(global, user)| (own(user), undeclared(own(global)))));
    }
    let in_scratch = |name: &str| {
        let name = name.trim_start_matches('_').trim_end_matches("_chk").trim_end_matches("_2").trim_end_matches("64");
        runner.is_driven() && SCRATCH.split_whitespace().any(|it| it == name)
    };
    survey.imports =
        imports.into_iter().filter(|it| !image.compared.contains(*it) && !in_scratch(it)).cloned().collect();
    let side = if runner.original { "original" } else { "rebuild" };
    if runner.notes & process::PADDING != 0 {
        let advice = "declare the field that is there";
        survey
            .notes
            .push(format!("the {side} writes between a struct's declared fields, which is not compared; {advice}"));
    }
    if runner.notes & process::STRAYED != 0 {
        survey.notes.push(format!("the {side} uses a path outside the scratch folder, which is not compared"));
    }
    // The rest shows on both sides alike.
    if !runner.original {
        return;
    }
    let uncalled = image.driven.iter().filter(|(function, _)| !runner.entered.contains(function));
    survey.notes.extend(uncalled.map(|(_, name)| format!("no case made the driver call {name}")));
    let notes = [
        (
            process::UNTYPED,
            "a pointer of no known type or length leads outside the given state, so what it points to is not compared",
        ),
        (
            process::UNFORMATTED,
            "it prints by a format that is an input or is of a rare kind, whose arguments are not compared",
        ),
        (process::TOO_DEEP, "it leaves more structs or folders than can be followed, and the rest are not compared"),
    ];
    survey
        .notes
        .extend(notes.into_iter().filter(|(note, _)| runner.notes & note != 0).map(|(_, text)| text.to_owned()));
    if runner.is_driven() && runner.notes & process::REPORTED == 0 {
        survey.notes.push("the driver reported nothing and left no file, so nothing is compared".into());
    }
}
