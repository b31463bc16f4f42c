//! Comparing whole programs: their output, their exit status and the files that they write.

#[cfg(target_os = "linux")]
mod calls;
mod checksums;
#[cfg(target_os = "linux")]
pub(crate) mod code;
#[cfg(target_os = "linux")]
pub(crate) mod files;
mod findings;
#[cfg(target_os = "linux")]
mod fixer;
pub(crate) mod invocation;
mod long;
pub(crate) mod masks;
pub(crate) mod measured;
#[cfg(target_os = "linux")]
pub(crate) mod meddler;
#[cfg(target_os = "linux")]
mod memory;
mod pair;
#[cfg(target_os = "linux")]
pub(crate) mod runner;
#[cfg(target_os = "linux")]
mod runtime;
mod samples;
mod search;
pub(crate) mod side;
#[cfg(target_os = "linux")]
mod sites;
#[cfg(target_os = "linux")]
mod start_up;
mod tally;
mod template;
#[cfg(target_os = "linux")]
pub(crate) mod tracer;
pub(crate) mod tracing;
pub(crate) mod wire;
pub(crate) mod world;

use miette::{Result, miette};
use serde_json::Value as Json;

use self::invocation::Invocation;
use self::masks::Masks;
use self::pair::Pair;
use self::search::{Filled, Run};
use self::side::{PATIENT_MS, Setting};
use self::template::Template;
use crate::cases::Given;
use crate::rebuild::Built;
use crate::search::Known;
use crate::verdict::Record;
use crate::{Original, Program, Rebuild, Search, Session};

fn setting<'a>(session: Session<'a>, original: &'a Original, program: &'a Program) -> Setting<'a> {
    let help = "a whole program must be an x86-64 Linux program, a script, a jar or a .NET program; to compare one \
                function, name it and give its signature";
    Setting { session, original, libraries: &program.libraries, masks: &program.masks, worker: "program", help }
}

fn reader(program: &Program) -> Result<Option<Template>> {
    let reader = program.round_trip.as_deref().map(|line| Template::parse(line, &[])).transpose()?;
    if reader.as_ref().is_some_and(Template::has_choices) {
        let help = "give the one command line that reads the output back, such as '-d' or '-d {file}'";
        return Err(miette!(
            code = "bad_args",
            help = help,
            "a round trip's command line can have no hole but {{file}}"
        ));
    }
    if reader.is_some() && !Masks::read(&program.masks)?.everywhere.is_empty() {
        let help = "leave the mask out: a round trip does not compare the bytes that are written";
        return Err(miette!(code = "usage", help = help, "a mask would spoil what a round trip reads back"));
    }
    Ok(reader)
}

pub(crate) fn observe(
    session: Session<'_>,
    original: &Original,
    program: &Program,
    rebuild: Option<&Rebuild>,
    cases: &[Json],
) -> Result<Vec<Json>> {
    let read = |case: &Given| Invocation::read(&case.json).map_err(|why| case.wrong(&why));
    let cases = Given::numbered(cases).iter().map(read).collect::<Result<Vec<_>>>()?;
    let setting = setting(session, original, program);
    let (mut side, mut built) = match rebuild.map(|rebuild| setting.start_both(rebuild)).transpose()? {
        Some(([_, side], built)) => (side, Some(built)),
        None => (setting.start_original()?, None),
    };
    let observed =
        cases.iter().map(|case| session.check().and_then(|()| Ok(side.run(case, PATIENT_MS, None)?.write()))).collect();
    built.as_mut().map(Built::refuse_if_original_was_touched).transpose()?;
    observed
}

pub(crate) fn verify(
    session: Session<'_>,
    original: &Original,
    program: &Program,
    rebuild: &Rebuild,
    search: &Search,
) -> Result<Record> {
    let reader = reader(program)?;
    let mut typed: Vec<&str> = program.args.iter().map(String::as_str).collect();
    if typed.is_empty() && (search.cases.is_empty() || !program.samples.is_empty()) {
        typed.push("");
    }
    let mut templates = typed.iter().map(|line| Template::parse(line, &program.samples)).collect::<Result<Vec<_>>>()?;
    let known = Known::read(search, |json| Ok(Some(Filled::around(&Invocation::read(json)?, &mut templates))))?;
    let (sides, built) = setting(session, original, program).start_both(rebuild)?;
    let pair = Pair::new(sides, reader.as_ref(), program.loose_rejects);
    crate::search::run(session, search, known, Run::new(session, search, program, typed, templates, pair, built))
}
