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

use std::time::{Duration, Instant};

use miette::{Result, miette};
use sandbox::Sandbox;
use serde_json::Value as Json;

use self::invocation::Invocation;
use self::masks::Masks;
use self::measured::Measured;
use self::pair::Pair;
use self::samples::Samples;
use self::search::{Difference, Filled, Run};
use self::side::{PATIENT_MS, Side};
use self::template::Template;
use self::wire::{Measure, Start};
use crate::cases::Given;
use crate::function::values::Values;
use crate::rebuild::Built;
use crate::verdict::{Answer, Audit, Found, Record};
use crate::{Budget, Counterexample, Original, Program, Rebuild, Search, Session};

/// Planting gets half as long again as the search did, and at least this.
const LEAST_PLANTING_TIME: Duration = Duration::from_secs(15);
/// With a count, no more faults than cases are tried, so that a replay does not depend on the machine's speed.
const LONGEST_REPLAY_PLANTING: Duration = Duration::from_secs(180);
const KEPT_TEXT: usize = 16 << 10;

/// The original's sandbox, with its libraries, and how to start it there.
pub(crate) fn set_up_original(
    session: Session<'_>,
    original: &Original,
    libraries: &[Original],
) -> Result<(Sandbox, Start)> {
    let (sandbox, mut paths) = (original.sandbox(session)?, Vec::new());
    for library in libraries {
        let place = format!("{}/{}", wire::LIBRARIES, library.name);
        sandbox.put_copy(&place, &library.path)?;
        paths.push([place, library.path.to_string_lossy().into_owned()]);
    }
    Ok((sandbox, Start { file: original.place(), words: vec![original.name.clone()], own: true, libraries: paths }))
}

/// The same for the rebuild, which may use neither the original nor its libraries.
pub(crate) fn set_up_rebuild(
    session: Session<'_>,
    (original, originals): (&Original, &Sandbox),
    libraries: &[Original],
    rebuild: &Rebuild,
) -> Result<(Sandbox, Start, Built)> {
    let (built, sandbox) = rebuild.barred_from(libraries).prepare(session, original, originals, None)?;
    let (file, words) = built.program();
    Ok((sandbox, Start { own: words.len() == 1, file, words, libraries: Vec::new() }, built))
}

fn start_original(session: Session<'_>, original: &Original, program: &Program) -> Result<Side> {
    let (sandbox, start) = set_up_original(session, original, &program.libraries)?;
    Side::start("the original", sandbox, &start, Masks::read(&program.masks)?)
}

fn start_both(
    session: Session<'_>,
    original: &Original,
    rebuild: &Rebuild,
    program: &Program,
) -> Result<([Side; 2], Built)> {
    let ours = start_original(session, original, program)?;
    let (sandbox, start, built) = set_up_rebuild(session, (original, &ours.sandbox), &program.libraries, rebuild)?;
    Ok(([ours, Side::start("the rebuild", sandbox, &start, Masks::read(&program.masks)?)?], built))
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

fn read_cases(given: &[Given]) -> Result<Vec<Invocation>> {
    given.iter().map(|case| Invocation::read(&case.json).map_err(|why| case.wrong(&why))).collect()
}

pub(crate) fn observe(
    session: Session<'_>,
    original: &Original,
    program: &Program,
    rebuild: Option<&Rebuild>,
    cases: &[Json],
) -> Result<Vec<Json>> {
    let cases = read_cases(&Given::numbered(cases))?;
    let (mut side, mut built) =
        match rebuild.map(|rebuild| start_both(session, original, rebuild, program)).transpose()? {
            Some(([_, side], built)) => (side, Some(built)),
            None => (start_original(session, original, program)?, None),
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
    let (reader, given) = (reader(program)?, read_cases(&search.cases)?);
    let no_arguments = (program.args.is_empty() && (given.is_empty() || !program.samples.is_empty())).then_some("");
    let typed: Vec<&str> = program.args.iter().map(String::as_str).chain(no_arguments).collect();
    let mut templates = typed.iter().map(|line| Template::parse(line, &program.samples)).collect::<Result<Vec<_>>>()?;
    // With no command line, the search varies the inputs of the given cases.
    let lines = if templates.is_empty() { given.len() } else { templates.len() };
    let mut fill = |case: &Invocation| -> Filled {
        let (template, filling) = Template::around(case);
        templates.push(template);
        Filled { template: templates.len() - 1, case: filling, world: case.world }
    };
    let given: Vec<_> = given.iter().map(&mut fill).collect();
    let remembered: Vec<_> =
        search.remembered.iter().filter_map(|json| Invocation::read(json).ok()).map(|case| fill(&case)).collect();
    let (sides, mut built) = start_both(session, original, rebuild, program)?;
    let mut run = Run {
        session,
        pair: Pair::new(sides, reader.as_ref(), program.loose_rejects),
        samples: Samples::new(&program.samples),
        tallies: vec![Default::default(); typed.len()],
        templates,
        values: Values::new(search.seed),
        worlds: fastrand::Rng::with_seed(search.seed).fork(),
        ticks: false,
        started: Instant::now(),
        tried: 0,
        compared: 0,
        corpus: Vec::new(),
        witnesses: Default::default(),
        endings: Default::default(),
        unfinished: None,
        unstable: None,
        rebuild_unstable: None,
        drawn_unlike: 0,
        long: Default::default(),
    };
    let mut from_given = 0;
    let mut explore = || -> Result<Option<Difference>> {
        for (cases, counted) in
            remembered.chunks(16).map(|cases| (cases, false)).chain(given.chunks(16).map(|cases| (cases, true)))
        {
            if let found @ Some(_) = run.compare(cases, counted, true)? {
                return Ok(found);
            }
        }
        if let found @ Some(_) = run.compare_samples()? {
            return Ok(found);
        }
        from_given = run.corpus.len();
        if !search.generate {
            return Ok(None);
        }
        match run.search(search.budget, lines)? {
            None => run.compare_long(lines),
            found => Ok(found),
        }
    };
    let found = explore();
    built.refuse_if_original_was_touched()?;

    let found = found?;
    let ours = run.pair.sides[0].survey()?;
    let fates = match search.budget {
        _ if found.is_some() => Vec::new(),
        Budget::Time(time) => run.plant(&ours, usize::MAX, (time / 2).max(LEAST_PLANTING_TIME))?,
        Budget::Count(count) => run.plant(&ours, count as usize, LONGEST_REPLAY_PLANTING)?,
    };
    let is_traced = found.is_none() && run.pair.sides[1].measure == Measure::Traced;
    let theirs = is_traced.then(|| run.pair.sides[1].survey()).transpose()?;
    let measures = run.pair.sides.each_ref().map(|side| &side.measure);
    let measured = Measured { ours: &ours, theirs: theirs.as_ref(), measures, libraries: &program.libraries };
    let mut limitations = built.limitations();
    let found = match found {
        Some(Difference { case, ran: [original, rebuild] }) => {
            let counterexample = Counterexample {
                input: case.write(),
                when: None,
                original: original.write(),
                rebuild: rebuild.write(),
            };
            Found::Difference { counterexample: counterexample.into(), picture: None }
        }
        None => {
            limitations.extend(measured.limitations());
            limitations.extend(findings::limitations(&run, program));
            let unstable = findings::unstable_rebuild(&run).into_iter().collect();
            let kept = run.corpus[from_given..].iter().map(|(case, _)| run.invocation(case).write());
            Found::NoDifference(Box::new(Audit {
                compared: Answer::Measured([findings::uncompared(&run), measured.uncompared()].concat()),
                nothing_more: Answer::Measured([unstable, measured.shared_libraries(), built.within_reach()].concat()),
                exercised: Answer::Measured(
                    [findings::unexercised(&run, program, &typed), measured.unexercised()].concat(),
                ),
                noticed: measured.noticed(&fates),
                rough: findings::rough(&run, search.generate),
                rebuild_coverage: measured.rebuild_coverage(),
                kept: kept.filter(|json| json.to_string().len() <= KEPT_TEXT).collect(),
            }))
        }
    };
    Ok(Record {
        cases: run.compared,
        count: run.tried,
        started: run.started,
        coverage: measured.coverage(),
        excused: measured.excused(),
        imports: built.imports().to_vec(),
        limitations,
        found,
    })
}
