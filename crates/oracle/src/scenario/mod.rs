//! The runtime oracle: takes both whole programs through one scenario, and compares what a user would see.

mod file;
mod frame;
mod keys;
mod picture;
#[cfg(target_os = "linux")]
mod processes;
#[cfg(target_os = "linux")]
pub(crate) mod runner;
mod side;
#[cfg(target_os = "linux")]
mod terminal;
#[cfg(target_os = "linux")]
mod window;
mod wire;

use std::time::{Duration, Instant};

use miette::{IntoDiagnostic, Result};
use serde_json::json;

pub use self::file::Scenario;
use self::file::{Case, Screen, Step};
use self::frame::Frame;
use self::side::{Manner, Played, Side};
use self::wire::IN_VAIN;
use crate::function::wire::Fate;
use crate::program::wire::{Measure, Reached};
use crate::program::world::{DRAWN_UNLIKE, World};
use crate::program::{self, masks, measured::Measured};
use crate::report::abridge;
use crate::verdict::{Answer, Audit, Found, Record};
use crate::{Counterexample, Original, Rebuild, Search, Session, Spot, SpotKind};

const WHOLE: usize = usize::MAX;
/// Longer than a tick of the clocks that programs show.
const CLOCK_TICK: Duration = Duration::from_millis(1100);
/// After this many screens that would not stay the same, the rest are given up.
const MOST_DOUBTS: usize = 3;
/// How often the original is played with other random bytes, to learn whether they are what separates the sides.
const REDRAWS: u32 = 4;

struct Run<'a> {
    session: Session<'a>,
    scenario: &'a Scenario,
    ours: Side<'a>,
    theirs: Side<'a>,
    compared: u64,
    spots: Vec<Spot>,
}

enum Compared {
    /// The original's run, without the frames that could not be compared, and those that needed care.
    Alike(Played, Vec<usize>),
    Differs(World, Vec<Step>, Box<[Frame; 2]>),
    /// The original never showed what a step waits for.
    Stuck(String),
}

fn moment(steps: &[Step], frame: usize) -> String {
    match frame.checked_sub(1).map(|index| steps.get(index)) {
        None => "at the start".into(),
        Some(Some(step)) => format!("after step {frame}, {}", abridge(&json!(step).to_string())),
        Some(None) => "in what the run left behind".into(),
    }
}

fn stuck(steps: &[Step], played: &Played) -> Option<String> {
    let frame = played.frames.last()?.as_ref()?;
    let text = frame.facts.get(IN_VAIN)?;
    let rows: Vec<_> = frame.rows.iter().map(|row| frame::text(row)).collect();
    let shown = if rows.is_empty() { format!("the titles {:?}", frame.facts.get("title")?) } else { rows.join("\n") };
    let (when, program) = (moment(steps, played.frames.len() - 1), frame.facts.get("program")?);
    Some(format!("the original never showed {text:?} ({when}; {program}). It showed:\n{}", shown.trim_end()))
}

type Measures = (Reached, Option<Reached>, Vec<Option<Fate>>);

impl Run<'_> {
    fn enter(&mut self, world: World) {
        self.ours.world = world;
        self.theirs.world = world;
    }

    fn compare(&mut self, world: World, steps: &[Step]) -> Result<Compared> {
        self.enter(world);
        let (mut careful, mut unstable) = (Vec::new(), Vec::new());
        loop {
            (self.session.progress)(&format!("playing {} steps", steps.len()));
            let mut ours = self.ours.play(steps, WHOLE, Manner { careful: &careful, ..Manner::default() })?;
            if let Some(why) = stuck(steps, &ours) {
                return Ok(Compared::Stuck(why));
            }
            unstable.iter().for_each(|index: &usize| ours.frames[*index] = None);
            let manner = Manner { like: Some(&ours), careful: &careful, ..Manner::default() };
            let theirs = self.theirs.play(steps, WHOLE, manner)?;
            let is_drawn_unlike = ours.drawn.is_unlike(theirs.drawn);
            let unlike = ours.first_unlike(&theirs);
            let alike = unlike.unwrap_or(theirs.frames.len());
            let Some(index) = unlike.filter(|_| careful.len() < MOST_DOUBTS) else {
                if alike < ours.frames.len() {
                    let what = format!("nothing was compared {} or later", moment(steps, alike));
                    self.spots.push(Spot::new(SpotKind::Unfinished, what));
                }
                ours.frames.iter_mut().skip(alike).for_each(|frame| *frame = None);
                self.compared += ours.frames.iter().flatten().count() as u64;
                return Ok(Compared::Alike(ours, careful));
            };
            careful.push(index);
            let Some([first, theirs, second]) = self.look_again(steps, index, &careful)? else {
                unstable.push(index);
                let what = format!("a side did not get as far again as {}", moment(steps, index));
                self.spots.push(Spot::new(SpotKind::Unstable, what));
                continue;
            };
            let what = if first != second {
                unstable.push(index);
                let offer =
                    first.region_unlike(&second).map(|region| format!("; to ignore that part, add {region} to masks"));
                let shown = abridge(&first.unlike(&second).to_string());
                format!(
                    "the original disagrees with itself {}, in {shown}{}",
                    moment(steps, index),
                    offer.unwrap_or_default()
                )
            } else if first != theirs && is_drawn_unlike && self.is_by_chance(steps, index, &first)? {
                unstable.push(index);
                format!("{}, {DRAWN_UNLIKE}", moment(steps, index))
            } else if first != theirs {
                self.compared += ours.frames.iter().take(index + 1).flatten().count() as u64;
                return Ok(Compared::Differs(
                    world,
                    steps[..index.min(steps.len())].to_vec(),
                    Box::new([first, theirs]),
                ));
            } else {
                format!(
                    "the two differed {}, and agreed when given longer; add a wait or a pause",
                    moment(steps, index)
                )
            };
            self.spots.push(Spot::new(SpotKind::Unstable, what));
        }
    }

    /// One frame of the original, of the rebuild, and of the original again a little later. Only this can call a difference.
    fn look_again(&mut self, steps: &[Step], index: usize, careful: &[usize]) -> Result<Option<[Frame; 3]>> {
        (self.session.progress)(&format!("looking again {}", moment(steps, index)));
        let (started, manner) = (Instant::now(), Manner { careful, ..Manner::default() });
        let first = self.ours.play(steps, index, manner)?;
        let taken = Instant::now();
        let theirs = self.theirs.play(steps, index, manner)?;
        std::thread::sleep(CLOCK_TICK.saturating_sub(taken.elapsed() + (taken - started)));
        let second = self.ours.play(steps, index, manner)?;
        let frames = [first, theirs, second].map(|played| played.frames.into_iter().nth(index).flatten());
        Ok(if let [Some(first), Some(theirs), Some(second)] = frames { Some([first, theirs, second]) } else { None })
    }

    /// Whether other random bytes change a frame of the original.
    fn is_by_chance(&mut self, steps: &[Step], index: usize, shown: &Frame) -> Result<bool> {
        let world = self.ours.world;
        for number in 1..=REDRAWS {
            self.ours.world = world.redrawn(number);
            let played = self.ours.play(steps, index, Manner::default());
            self.ours.world = world;
            if played?.frames.get(index).and_then(Option::as_ref) != Some(shown) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Each fault costs a run of the scenario, so a sample of them is tried: as many as the budget allows.
    fn plant(
        &mut self,
        reached: &Reached,
        traced: &Played,
        (clean, careful): (&Played, &[usize]),
        search: &Search,
    ) -> Result<Vec<Option<Fate>>> {
        let (started, total) = (Instant::now(), reached.survey.faults.len());
        let (mut order, mut fates) = (Vec::from_iter(0..total), vec![None; total]);
        fastrand::Rng::with_seed(search.seed).shuffle(&mut order);
        let (steps, mut manner) = (&self.scenario.steps, Manner { like: Some(clean), careful, ..Manner::default() });
        // Haste must not be what catches a fault.
        let hasty = Manner { hasty: true, ..manner };
        manner.hasty = total > 0 && self.ours.play(steps, WHOLE, hasty)?.first_unlike(clean).is_none();
        for (number, which) in (0..).zip(order).take_while(|(number, _)| search.budget.left(started, *number) > 0) {
            (self.session.progress)(&format!("planting fault {} of {total}", number + 1));
            let manner = Manner { fault: Some(&reached.survey.faults[which]), ..manner };
            let caught = self.ours.play(steps, WHOLE, manner)?.first_unlike(clean).is_some();
            let (address, events) = &reached.exercised_by[which];
            fates[which] = Some(match events.iter().any(|event| traced.news.contains(&(*address, *event))) {
                _ if caught => Fate::Caught(None),
                true => Fate::Harmless(0),
                false => Fate::Unexercised,
            });
        }
        Ok(fates)
    }

    /// Gives what each side reached, and the fate of each of the original's faults.
    fn measure(&mut self, clean: &Played, careful: &[usize], search: &Search) -> Result<Measures> {
        let (scenario, manner) =
            (self.scenario, Manner { like: Some(clean), careful, trace: true, ..Manner::default() });
        (self.session.progress)("measuring coverage");
        let traced = self.ours.play(&scenario.steps, WHOLE, manner)?;
        if let Some(index) = traced.first_unlike(clean) {
            let when = moment(&scenario.steps, index);
            let what = format!("run again to measure its coverage, the original showed something else {when}");
            self.spots.push(Spot::new(SpotKind::Unstable, what));
        }
        let reached = self.ours.survey()?;
        let fates = self.plant(&reached, &traced, (clean, careful), search)?;
        let side = &mut self.theirs;
        let is_traced = side.measure == Measure::Traced;
        let theirs =
            is_traced.then(|| side.play(&scenario.steps, WHOLE, manner).and_then(|_| side.survey())).transpose()?;
        Ok((reached, theirs, fates))
    }

    /// What the scenario's steps and masks leave out.
    fn uncompared(&self, clean: &Played) -> Vec<Spot> {
        let scenario = self.scenario;
        let mut notes = Vec::new();
        let later = |index: &usize| {
            scenario.steps.iter().skip(*index).any(|step| !matches!(step, Step::Wait(_) | Step::Pause(_)))
        };
        if let Some(index) = clean.ended_at.filter(later) {
            notes.push(format!(
                "the original had ended {}, so the later steps show nothing",
                moment(&scenario.steps, index)
            ));
        }
        if clean.ended_at.is_none() {
            notes.push("the original was still running after the last step, so its exit was not compared".into());
        }
        let screens: Vec<_> = clean.frames.iter().flatten().filter(|frame| frame.left.is_none()).collect();
        if screens.len() > 1
            && screens.iter().all(|frame| (&frame.rows, &frame.pixels) == (&screens[0].rows, &screens[0].pixels))
        {
            notes.push("no step changed what the original showed".into());
        }
        notes.extend(
            scenario.regions.iter().map(|region| format!("the region {region} is masked, and was not compared")),
        );
        notes.extend(
            scenario.masks.iter().map(|mask| format!("{} is masked, and was not compared", masks::describe(mask))),
        );
        for (name, side) in [("original", &self.ours), ("rebuild", &self.theirs)]
            .into_iter()
            .filter(|(_, side)| !side.unknown.is_empty())
        {
            let all = abridge(&Vec::from_iter(side.unknown.iter().map(String::as_str)).join(" "));
            notes.push(format!("the {name} wrote what the terminal does not show, so it was not compared: {all}"));
        }
        notes.into_iter().map(Spot::unmeasured).collect()
    }
}

pub(crate) fn verify(
    session: Session<'_>,
    original: &Original,
    scenario: &Scenario,
    rebuild: &Rebuild,
    search: &Search,
) -> Result<Record> {
    let given = search.cases.iter().map(|case| scenario.read_case(&case.json).map_err(|why| case.wrong(&why)));
    let given = given.collect::<Result<Vec<_>>>()?;
    let remembered = search.remembered.iter().filter_map(|json| scenario.read_case(json).ok()?);
    let mut others: Vec<_> = given.iter().flatten().cloned().chain(remembered).collect();
    let world = scenario.world.unwrap_or_else(|| World::varied(&mut fastrand::Rng::with_seed(search.seed)));
    // A case that only opens the scenario shows nothing more.
    others.retain(|case| !scenario.steps.starts_with(&case.steps) || case.world.is_some_and(|own| own != world));
    others.dedup();

    let (sandbox, start) = program::set_up_original(session, original, &scenario.libraries)?;
    let ours = Side::start(session, "the original", scenario, sandbox, &start)?;
    let (sandbox, start, mut built) =
        program::set_up_rebuild(session, (original, &ours.sandbox), &scenario.libraries, rebuild)?;
    let theirs = Side::start(session, "the rebuild", scenario, sandbox, &start)?;
    let (started, mut run) = (Instant::now(), Run { session, scenario, ours, theirs, compared: 0, spots: Vec::new() });
    let mut compare = || {
        let main = run.compare(world, &scenario.steps)?;
        if !matches!(main, Compared::Alike(..)) {
            return Ok(main);
        }
        for Case { world: own, steps } in &others {
            match run.compare(own.unwrap_or(world), steps)? {
                found @ Compared::Differs(..) => return Ok(found),
                Compared::Stuck(why) => {
                    run.spots.push(Spot::new(SpotKind::Unfinished, abridge(&format!("in a case, {why}"))))
                }
                Compared::Alike(..) => {}
            }
        }
        Ok::<_, miette::Report>(main)
    };
    let compared = compare();
    built.refuse_if_original_was_touched()?;

    let cases = run.compared;
    let imports = built.imports().to_vec();
    let mut record = match compared? {
        Compared::Stuck(why) => return Err(file::malformed(&scenario.name, why)),
        Compared::Differs(world, steps, frames) => {
            let [ours, theirs] = &*frames;
            let input = scenario.write_case(world, &steps);
            let counterexample =
                Counterexample { input, when: None, original: ours.unlike(theirs), rebuild: theirs.unlike(ours) };
            let draw = || picture::draw(&ours.pixels, &theirs.pixels).into_diagnostic();
            let found = Found::Difference {
                counterexample: counterexample.into(),
                picture: (ours.pixels.width > 0).then(draw).transpose()?,
            };
            let coverage = crate::Coverage::default();
            Record { cases, count: 1, started, coverage, excused: Vec::new(), imports, limitations: Vec::new(), found }
        }
        Compared::Alike(clean, careful) => {
            run.enter(world);
            let (ours, theirs, fates) = run.measure(&clean, &careful, search)?;
            let measures = [&run.ours.measure, &run.theirs.measure];
            let measured = Measured { ours: &ours, theirs: theirs.as_ref(), measures, libraries: &scenario.libraries };
            let audit = Audit {
                compared: Answer::Measured([run.uncompared(&clean), measured.uncompared()].concat()),
                nothing_more: Answer::Measured([measured.shared_libraries(), built.within_reach()].concat()),
                exercised: Answer::Measured([run.spots.clone(), measured.unexercised()].concat()),
                noticed: measured.noticed(&fates),
                rough: Answer::Unclaimed("any input but the scenario's own".into()),
                rebuild_coverage: measured.rebuild_coverage(),
                kept: Vec::new(),
            };
            Record {
                cases,
                count: fates.iter().flatten().count().max(1) as u64,
                started,
                coverage: measured.coverage(),
                excused: measured.excused(),
                imports,
                limitations: measured.limitations(),
                found: Found::NoDifference(audit.into()),
            }
        }
    };
    record.limitations.extend(built.limitations());
    let seen = match scenario.setting.screen {
        Screen::Terminal => "text, styles, the cursor, the title and the bell",
        Screen::Window => "pixels and window titles",
    };
    record.limitations.push(format!(
        "A case is one screen, taken once the program is idle: {seen}. Exit status, and written files with their modes, \
         were compared too. Outside this verdict: what shows only between two screens or before a wait, and sound."
    ));
    if let stale @ 1.. = given.iter().filter(|case| case.is_none()).count() {
        record
            .limitations
            .push(format!("{stale} cases were made with other arguments or files, and were passed over."));
    }
    Ok(record)
}
