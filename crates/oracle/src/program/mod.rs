//! Comparing whole programs: stdout, exit status and the files that they write.

pub(crate) mod invocation;
pub(crate) mod runner;
mod search;
mod side;
mod sites;
mod template;
mod tracer;
mod wire;

use std::time::{Duration, Instant};

use miette::{Result, miette};
use regex::bytes::Regex;
use serde_json::Value as Json;

use self::invocation::Invocation;
use self::search::{Difference, Filled, Run};
use self::side::{PATIENT_MS, Side};
use self::template::Template;
use crate::cases::Given;
use crate::function::findings;
use crate::function::values::Values;
use crate::function::wire::Standing;
use crate::rebuild::Built;
use crate::report::abridge;
use crate::{Budget, Counterexample, Coverage, Original, Program, Rebuild, Report, Search, Session, Spot, SpotKind};

/// Planting gets half as long again as the search did, and at least this.
const LEAST_PLANTING_TIME: Duration = Duration::from_secs(15);
const KEPT_TEXT: usize = 16 << 10;

fn masks(program: &Program) -> Result<Vec<Regex>> {
    let mask = |mask: &String| {
        let help = "a mask is a regular expression, such as '[0-9]+ ms'";
        Regex::new(mask)
            .map_err(|error| miette!(code = "bad_mask", help = help, "the mask {mask:?} is malformed: {error}"))
    };
    program.masks.iter().map(mask).collect()
}

fn start_original(session: Session<'_>, original: &Original, masks: &[Regex]) -> Result<Side> {
    Side::start("the original", original.sandbox(session)?, (original.place(), vec![original.name.clone()]), masks)
}

fn start_both(
    session: Session<'_>,
    original: &Original,
    rebuild: &Rebuild,
    masks: &[Regex],
) -> Result<([Side; 2], Built)> {
    let ours = start_original(session, original, masks)?;
    let (built, sandbox) = rebuild.prepare(session, original, &ours.sandbox, None)?;
    Ok(([ours, Side::start("the rebuild", sandbox, built.program(), masks)?], built))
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
    let (masks, cases) = (masks(program)?, read_cases(&Given::numbered(cases))?);
    let (mut side, mut built) =
        match rebuild.map(|rebuild| start_both(session, original, rebuild, &masks)).transpose()? {
            Some(([_, side], built)) => (side, Some(built)),
            None => (start_original(session, original, &masks)?, None),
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
) -> Result<Report> {
    let (masks, given) = (masks(program)?, read_cases(&search.cases)?);
    let no_arguments = (program.args.is_empty() && given.is_empty()).then_some("");
    let mut templates =
        program.args.iter().map(String::as_str).chain(no_arguments).map(Template::parse).collect::<Result<Vec<_>>>()?;
    // With no command line, the search varies the inputs of the given cases.
    let lines = if templates.is_empty() { given.len() } else { templates.len() };
    let mut fill = |case: &Invocation| -> Filled {
        let (template, case) = Template::around(case);
        templates.push(template);
        (templates.len() - 1, case)
    };
    let given: Vec<_> = given.iter().map(&mut fill).collect();
    let remembered: Vec<_> =
        search.remembered.iter().filter_map(|json| Invocation::read(json).ok()).map(|case| fill(&case)).collect();
    let (sides, mut built) = start_both(session, original, rebuild, &masks)?;
    let mut run = Run {
        session,
        sides,
        templates,
        values: Values::new(search.seed),
        started: Instant::now(),
        tried: 0,
        compared: 0,
        corpus: Vec::new(),
        witnesses: Default::default(),
        endings: Default::default(),
        unfinished: None,
        unstable: None,
        rebuild_unstable: None,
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
        from_given = run.corpus.len();
        if search.generate { run.search(search.budget, lines) } else { Ok(None) }
    };
    let found = explore();
    built.refuse_if_original_was_touched()?;

    let mut report = Report { cases: run.compared, count: run.tried, seed: search.seed, ..built.report() };
    let (found, reached) = (found?, run.sides[0].survey()?);
    findings::add_original(&mut report, &reached.survey);
    report.coverage.total += reached.unreached * 2;
    if let Some(Difference { case, ran: [original, rebuild] }) = found {
        report.counterexample =
            Some(Counterexample { input: case.write(), original: original.write(), rebuild: rebuild.write() });
        report.cases = report.cases.max(1);
    } else {
        let time = if let Budget::Time(time) = search.budget { time / 2 } else { Duration::ZERO };
        let fates = run.plant(&reached, time.max(LEAST_PLANTING_TIME))?;
        findings::add_faults(&mut report, &reached.survey.faults, &fates);
        let unreached = reached.unreached_runs.iter().map(|&(address, count)| {
            let what = format!("{count} conditions in a row were never reached, of {} in all", reached.unreached);
            Spot::at(SpotKind::Condition, address, what)
        });
        report.blind_spots.splice(..0, unreached);
        add_notes(&mut report, &mut run, program)?;
        let kept = run.corpus[from_given..].iter().map(|(case, _)| run.invocation(case).write());
        report.kept = kept.filter(|json| json.to_string().len() <= KEPT_TEXT).collect();
    }
    report.seconds = run.started.elapsed().as_secs_f64();
    Ok(report.conclude())
}

fn add_notes(report: &mut Report, run: &mut Run<'_>, program: &Program) -> Result<()> {
    let (show, mut spots) = (|case: &Invocation| abridge(&case.write().to_string()), Vec::new());
    if let Some((Difference { case, ran: [first, second] }, _)) = &run.unstable {
        let offer = first
            .suggest_mask(second)
            .and_then(|mask| Some(format!("; to ignore that part, add --mask {}", shlex::try_quote(&mask).ok()?)));
        let (first, second) = (abridge(&first.write().to_string()), abridge(&second.write().to_string()));
        let what = format!(
            "the original disagrees with itself on {}, giving {first} and then {second}{}",
            show(case),
            offer.unwrap_or_default()
        );
        spots.push(Spot::new(SpotKind::Unstable, what));
    }
    spots.extend(
        run.rebuild_unstable
            .as_ref()
            .map(|case| Spot::new(SpotKind::Unstable, format!("the rebuild disagrees with itself on {}", show(case)))),
    );
    spots.extend(
        run.unfinished
            .as_ref()
            .map(|case| Spot::new(SpotKind::Unfinished, format!("neither side finished {}", show(case)))),
    );
    if run.compared > 0 && !run.endings.contains_key(&Some(0)) {
        spots.push(Spot::new(
            SpotKind::Unmeasured,
            "the original exited with status 0 on no case; check the command lines",
        ));
    }
    if !run.sides[0].native {
        spots.push(Spot::new(
            SpotKind::Unmeasured,
            "the original is not a native program, so it has no coverage and no planted faults",
        ));
    }
    report.blind_spots.splice(..0, spots);
    if run.sides[1].native {
        let theirs = run.sides[1].survey()?;
        let count = |standing| theirs.survey.ways.iter().filter(|way| way.standing == standing).count();
        let Coverage { taken, total } = *report.rebuild_coverage.insert(Coverage {
            taken: count(Standing::Seen),
            total: count(Standing::Seen) + count(Standing::Missed) + theirs.unreached * 2,
        });
        let what = format!("{} ways of the rebuild's conditions were never taken", total - taken);
        report.blind_spots.extend((taken < total).then(|| Spot::new(SpotKind::RebuildCondition, what)));
    } else {
        report.blind_spots.push(Spot::new(
            SpotKind::Unmeasured,
            "the coverage of a whole rebuild that is not native is not measured",
        ));
    }
    let ending = |(status, count): (&Option<i32>, &u64)| {
        status.map_or(format!("{count} crashed"), |status| format!("{count} exited with {status}"))
    };
    let endings: Vec<_> = run.endings.iter().take(6).map(ending).collect();
    report.limitations.push(format!(
        "Stdout, exit status and written files were compared, and stderr and file modes were not: {}.",
        endings.join(", ")
    ));
    report
        .limitations
        .push("Coverage and planted faults are those of the program's own file, not of its libraries.".into());
    report.limitations.extend(program.masks.iter().map(|mask| format!("Output that matches {mask} was not compared.")));
    Ok(())
}
