//! The process that parses the original and the rebuilds, inside a sandbox.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, Read, Write};

use native::Address;
use sandbox::frame;
use serde::{Deserialize, Serialize};

use crate::frames::{self, Handlers};
use crate::original::Original;
use crate::pins::{Pin, Pins};
use crate::report::{Kind, Report, Verdict};
use crate::select::{self, Directory};
use crate::source::comments::Comment;
use crate::unit::{Content, Piece, Unit};
use crate::walk::{self, Cause, Scene};
use crate::{explain, plant};

const LISTED: usize = 50;
/// Of the functions that names settled, this many are compared all the same, for a note.
const SECOND_LOOKS: usize = 32;

/// What is compared.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Subject {
    /// The symbols that it may have, in order.
    pub names: Vec<String>,
    /// Whether the unit's only function will do.
    pub guess: bool,
    /// Whether it may be data.
    pub data: bool,
    pub address: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    Load { unit: u32, files: Vec<String>, object: Vec<u8> },
    Pin(Vec<Pin>),
    Resolve { unit: u32, comments: Vec<Comment> },
    Compare { unit: u32, subject: Subject },
}

/// What an address comment stands for in one unit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Resolved {
    /// The first symbol is the one to compare; the rest are its aliases.
    Symbols(Vec<String>, u64),
    Absent,
    Ambiguous(String),
}

/// The texts complete "the rebuild …".
#[derive(Serialize, Deserialize)]
pub(crate) enum Reply {
    Done,
    Unreadable(String),
    Refused(String),
    NoSymbol(String),
    Resolved(Vec<Resolved>),
    Report(Box<Report>),
}

struct Loaded {
    unit: Unit,
    context: Context,
}

struct Context {
    handlers: Handlers,
    files: Vec<String>,
    directory: Directory,
}

struct Comparing {
    original: Original,
    pins: Pins,
    units: HashMap<u32, Loaded>,
}

pub(crate) fn serve(input: &mut impl Read, output: &mut impl Write) -> io::Result<()> {
    if frame::read::<String>(input)? != crate::VERSION {
        return Err(io::Error::other("the sandbox has another version of reprove"));
    }
    let mut file = Vec::new();
    frame::read_bytes(input, &mut file)?;
    let original = Original::new(file, frame::read(input)?);
    let mut comparing = Comparing { original, pins: Pins::default(), units: HashMap::new() };
    while let Ok(request) = frame::read(input) {
        frame::write(output, &comparing.answer(request))?;
    }
    Ok(())
}

fn scene<'a>(unit: &'a Unit, context: &'a Context, original: &'a Original, pins: &'a Pins) -> Scene<'a> {
    Scene { unit, handlers: &context.handlers, files: &context.files, original, pins }
}

impl Comparing {
    fn answer(&mut self, request: Request) -> Reply {
        let Self { original, pins, units } = self;
        let unknown = || Reply::Unreadable("was not loaded".into());
        match request {
            Request::Load { unit: id, files, object } => {
                match Unit::read(&object).and_then(|unit| fits(unit, original)) {
                    Ok(unit) if unit.assembled => Reply::Refused("was written in assembly".into()),
                    Ok(unit) => {
                        let context =
                            Context { handlers: frames::handlers(&unit), files, directory: Directory::of(&unit) };
                        units.insert(id, Loaded { unit, context });
                        Reply::Done
                    }
                    Err(why) => Reply::Unreadable(why),
                }
            }
            Request::Pin(more) => {
                pins.add(more);
                Reply::Done
            }
            Request::Resolve { unit, comments } => units.get(&unit).map_or_else(unknown, |Loaded { unit, context }| {
                let scene = scene(unit, context, original, pins);
                let resolve = |comment| match context.directory.resolve(scene, comment) {
                    Ok(Some((symbol, address))) => {
                        let aliases = unit.piece_of(symbol).into_iter().flat_map(|piece| unit.names(&piece));
                        let aliases = aliases.filter(|alias| alias.name != unit.symbols[symbol].name);
                        let names = [&unit.symbols[symbol]].into_iter().chain(aliases);
                        Resolved::Symbols(names.map(|it| scene.bare(&it.name).to_owned()).collect(), address)
                    }
                    Ok(None) => Resolved::Absent,
                    Err(why) => Resolved::Ambiguous(why),
                };
                Reply::Resolved(comments.iter().map(resolve).collect())
            }),
            Request::Compare { unit, subject } => {
                units.get_mut(&unit).map_or_else(unknown, |loaded| compare(loaded, original, pins, &subject))
            }
        }
    }
}

fn fits(unit: Unit, original: &Original) -> Result<Unit, String> {
    let kind = |processor, coff| format!("{processor} {}", if coff { "COFF" } else { "ELF" });
    if (unit.processor, unit.coff) == (original.processor(), original.is_pe()) {
        return Ok(unit);
    }
    let ours = kind(unit.processor, unit.coff);
    let theirs = kind(original.processor(), original.is_pe());
    Err(format!("is compiled to {ours}, and the original needs {theirs}"))
}

fn compare(Loaded { unit, context }: &mut Loaded, original: &Original, pins: &Pins, subject: &Subject) -> Reply {
    let whole = scene(unit, context, original, pins);
    let symbol = match select::subject(whole, &context.directory, &subject.names, subject.guess) {
        Ok(symbol) => symbol,
        Err(why) => return Reply::NoSymbol(why),
    };
    let name = whole.bare(&unit.symbols[symbol].name).to_owned();
    let Some(piece) = unit.piece_of(symbol) else { return Reply::NoSymbol(format!("does not define {name}")) };
    let is_function = unit.content(&piece) == Content::Code && unit.symbols[symbol].function;
    if !is_function && !subject.data {
        return Reply::Refused(format!("has {name} as data, and not as a function"));
    }
    // A comment may give the address of an incremental linker's thunk.
    let chain = original.through(subject.address);
    let alike = chain.iter().copied().find(|at| chain.len() == 1 || walk::resembles(whole, piece, *at));
    let address = alike.or(chain.iter().copied().rfind(|at| original.memory.is_code(*at))).unwrap_or(subject.address);

    let found = walk::compare(whole, piece, address);
    if let Some(Cause::Refused(why)) = found.mismatch.as_ref().map(|mismatch| &mismatch.cause) {
        return Reply::Refused(why.clone());
    }
    let mut report = Report {
        verdict: found.verdict(),
        symbol: name,
        bytes: piece.len(),
        difference: found.mismatch.as_ref().map(|mismatch| explain::difference(whole, mismatch, (piece, address))),
        unsettled_total: found.unsettled.len(),
        unsettled: found.unsettled.iter().take(LISTED).cloned().collect(),
        followed: found.followed,
        consulted: found.consulted.into_iter().collect(),
        ..Report::default()
    };
    if report.verdict == Verdict::Differs {
        return Reply::Report(Box::new(report));
    }
    report.bindings = found.bindings.into_iter().collect();
    report.matched = found.functions.iter().map(|(_, at)| Address(*at)).filter(|at| at.0 != address).collect();
    report.notes = second_look(whole, found.trusted).into_iter().collect();
    if report.verdict == Verdict::Exact {
        report.notes.extend(outside(&report, &found.unbounded));
        report.planted = plant::plant(unit, original, &found.faults, |faulty| {
            let piece = faulty.piece_of(symbol).unwrap_or(piece);
            walk::compare(scene(faulty, context, original, pins), piece, address).verdict() == Verdict::Exact
        });
        for kind in &report.planted.survivors {
            let what =
                format!("a fault planted in the {kind} went unnoticed, so the comparison cannot be trusted there");
            report.unsettled.push(crate::Unsettled { address: Address(address), what, entry: None });
            (report.verdict, report.unsettled_total) = (Verdict::Unchecked, report.unsettled.len());
        }
    }
    Reply::Report(Box::new(report))
}

/// What an exact match does not claim.
fn outside(report: &Report, unbounded: &BTreeSet<String>) -> Vec<String> {
    let mut notes = Vec::new();
    if report.followed.contains_key(&Kind::Name) {
        notes.push("Outside this verdict: the code of each callee that its name settles.".into());
    }
    if !unbounded.is_empty() {
        let names = Vec::from_iter(unbounded.iter().take(LISTED).map(String::as_str)).join(", ");
        notes.push(format!(
            "Outside this verdict: any more size or alignment of {names} than the original's layout shows."
        ));
    }
    notes
}

/// A name settles which function is called, and not that the rebuild's own is right.
fn second_look(scene: Scene<'_>, mut trusted: Vec<(Piece, u64)>) -> Option<String> {
    trusted.sort_by_key(|(piece, _)| piece.key());
    trusted.dedup();
    let wrong =
        trusted.iter().take(SECOND_LOOKS).filter(|(piece, at)| walk::compare(scene, *piece, *at).mismatch.is_some());
    let wrong: Vec<String> = wrong.filter_map(|(piece, _)| scene.name_of(piece)).collect();
    (!wrong.is_empty())
        .then(|| format!("Settled by name, though the rebuild's own code for it differs: {}.", wrong.join(", ")))
}
