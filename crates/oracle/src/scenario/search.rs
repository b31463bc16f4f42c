//! Two programs in one scenario, as the search sees them. No case is generated: the steps are all that there is.

use std::time::{Duration, Instant};

use miette::{IntoDiagnostic, Result};
use serde_json::json;

use super::file::{self, Case, Scenario, Screen, Step};
use super::frame::{self, Frame};
use super::picture;
use super::side::{Manner, Played, Side};
use super::wire::IN_VAIN;
use crate::program::masks;
use crate::program::measured::Measured;
use crate::program::wire::{Event, Measure, Reached};
use crate::program::world::{CLOCK_TICK, DRAWN_UNLIKE, World};
use crate::rebuild::Built;
use crate::report::abridge;
use crate::search::{Count, Extent, Planting, Sides};
use crate::verdict::{Answer, Audit, Fate, Found};
use crate::{Budget, Counterexample, Session, Spot, SpotKind};

const WHOLE: usize = usize::MAX;
/// After this many screens that would not stay the same, the rest are given up.
const MOST_DOUBTS: usize = 3;
/// How often the original is played with other random bytes, to learn whether they are what separates the sides.
const REDRAWS: u32 = 4;
/// With a count, the count alone bounds planting.
const LONGEST_PLANTING: Duration = Duration::from_secs(24 * 60 * 60);

type Stop = crate::search::Stop<Difference>;

pub(super) struct Run<'a> {
    session: Session<'a>,
    scenario: &'a Scenario,
    /// Of the scenario's own run.
    world: World,
    ours: Side<'a>,
    theirs: Side<'a>,
    built: Built,
    /// Screens are what is compared, and planted faults what is tried.
    count: Count,
    spots: Vec<Spot>,
    /// The original's run of the scenario, without the frames that could not be compared, and those that needed care.
    clean: Played,
    careful: Vec<usize>,
    /// Cases that wait until the scenario itself has been played.
    others: Vec<Case>,
    /// What happened at the original's conditions.
    news: Vec<(u64, Event)>,
    /// Whether the original shows the same when the steps are rushed.
    hasty: bool,
    reached: Reached,
    reached_by_rebuild: Option<Reached>,
    pub limitations: Vec<String>,
}

#[derive(Clone)]
pub(super) struct Difference {
    world: World,
    /// As far as the frames.
    steps: Vec<Step>,
    frames: [Frame; 2],
}

enum Compared {
    /// As for [`Run::clean`] and [`Run::careful`].
    Alike(Played, Vec<usize>),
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
    let when = moment(steps, played.frames.len() - 1);
    let program = frame.facts.get("program")?;
    Some(format!("the original never showed {text:?} ({when}; {program}). It showed:\n{}", shown.trim_end()))
}

impl<'a> Run<'a> {
    pub(super) fn new(
        session: Session<'a>,
        scenario: &'a Scenario,
        seed: u64,
        sides: [Side<'a>; 2],
        built: Built,
    ) -> Self {
        let [ours, theirs] = sides;
        Self {
            session,
            scenario,
            world: scenario.world.unwrap_or_else(|| World::varied(&mut fastrand::Rng::with_seed(seed))),
            ours,
            theirs,
            built,
            count: Count::default(),
            spots: Vec::new(),
            clean: Played::default(),
            careful: Vec::new(),
            others: Vec::new(),
            news: Vec::new(),
            hasty: false,
            reached: Reached::default(),
            reached_by_rebuild: None,
            limitations: Vec::new(),
        }
    }

    fn measured(&self) -> Measured<'_> {
        Measured {
            ours: &self.reached,
            theirs: self.reached_by_rebuild.as_ref(),
            measures: [&self.ours.runner.measure, &self.theirs.runner.measure],
            libraries: &self.scenario.libraries,
        }
    }

    fn enter(&mut self, world: World) {
        self.ours.world = world;
        self.theirs.world = world;
    }

    fn compare(&mut self, world: World, steps: &[Step]) -> Result<Compared, Stop> {
        self.enter(world);
        let mut careful = Vec::new();
        let mut unstable = Vec::new();
        loop {
            (self.session.progress)(&format!("playing {} steps", steps.len()));
            let mut ours = self.ours.play(steps, WHOLE, Manner { careful: &careful, ..Manner::default() })?;
            if let Some(why) = stuck(steps, &ours) {
                return Ok(Compared::Stuck(why));
            }
            for index in unstable.iter() {
                ours.frames[*index] = None;
            }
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
                for frame in ours.frames.iter_mut().skip(alike) {
                    *frame = None;
                }
                self.count.compared += ours.frames.iter().flatten().count() as u64;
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
                self.count.compared += ours.frames.iter().take(index + 1).flatten().count() as u64;
                let steps = steps[..index.min(steps.len())].to_vec();
                return Err(Stop::Differs(Difference { world, steps, frames: [first, theirs] }.into()));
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
        let started = Instant::now();
        let manner = Manner { careful, ..Manner::default() };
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

impl Sides for Run<'_> {
    type Case = Case;
    type Difference = Difference;
    /// An index into the survey's faults.
    type Fault = usize;

    fn try_remembered(&mut self, cases: &[Case]) -> Result<(), Stop> {
        self.others = cases.to_vec();
        Ok(())
    }

    fn try_given(&mut self, mut cases: Vec<Case>) -> Result<(), Stop> {
        let Self { scenario, world, .. } = *self;
        match self.compare(world, &scenario.steps)? {
            Compared::Stuck(why) => return Err(file::malformed(&scenario.name, why).into()),
            Compared::Alike(clean, careful) => {
                self.clean = clean;
                self.careful = careful;
            }
        }
        cases.append(&mut self.others);
        // A case that only opens the scenario shows nothing more.
        cases.retain(|case| !scenario.steps.starts_with(&case.steps) || case.world.is_some_and(|own| own != world));
        cases.dedup();
        for case in cases {
            if let Compared::Stuck(why) = self.compare(case.world.unwrap_or(world), &case.steps)? {
                self.spots.push(Spot::new(SpotKind::Unfinished, abridge(&format!("in a case, {why}"))));
            }
        }
        self.enter(world);
        Ok(())
    }

    fn try_batch(&mut self, _: usize) -> Result<(), Stop> {
        Ok(())
    }

    fn is_settled(&self) -> bool {
        true
    }

    fn count(&self) -> Count {
        Count { tried: self.count.tried.max(1), ..self.count }
    }

    fn ways_taken(&self) -> usize {
        self.news.len()
    }

    fn counterexample(&mut self, Difference { world, steps, frames: [ours, theirs] }: Difference) -> Result<Found> {
        let input = self.scenario.write_case(world, &steps);
        let counterexample =
            Counterexample { input, when: None, original: ours.unlike(&theirs), rebuild: theirs.unlike(&ours) };
        let draw = || picture::draw(&ours.pixels, &theirs.pixels).into_diagnostic();
        let picture = (ours.pixels.width > 0).then(draw).transpose()?;
        Ok(Found::Difference { counterexample: counterexample.into(), picture })
    }

    /// Each fault costs a run of the scenario, so a sample of them is tried: as many as the budget allows.
    fn planting(&self, budget: Budget) -> Planting {
        let (time, most) = match budget {
            Budget::Time(time) => (time, usize::MAX),
            Budget::Count(count) => (LONGEST_PLANTING, count as usize),
        };
        Planting { time, most, at_once: 1, hunts: false }
    }

    fn faults(&mut self) -> Result<Vec<usize>, Stop> {
        (self.session.progress)("measuring coverage");
        let steps = &self.scenario.steps;
        let manner = Manner { like: Some(&self.clean), careful: &self.careful, ..Manner::default() };
        let traced = self.ours.play(steps, WHOLE, Manner { trace: true, ..manner })?;
        if let Some(index) = traced.first_unlike(&self.clean) {
            let when = moment(steps, index);
            let what = format!("run again to measure its coverage, the original showed something else {when}");
            self.spots.push(Spot::new(SpotKind::Unstable, what));
        }
        self.news = traced.news;
        self.reached = self.ours.survey()?;
        if self.theirs.runner.measure == Measure::Traced {
            self.theirs.play(steps, WHOLE, Manner { trace: true, ..manner })?;
            self.reached_by_rebuild = Some(self.theirs.survey()?);
        }
        let total = self.reached.survey.faults.len();
        if total > 0 {
            // Haste must not be what catches a fault.
            let rushed = self.ours.play(steps, WHOLE, Manner { hasty: true, ..manner })?;
            self.hasty = rushed.first_unlike(&self.clean).is_none();
        }
        Ok((0..total).collect())
    }

    fn plant(&mut self, faults: &mut [(usize, Fate)], _: Instant) -> Result<(), Stop> {
        for (which, fate) in faults {
            let fault = Some(&self.reached.survey.faults[*which]);
            let manner =
                Manner { like: Some(&self.clean), careful: &self.careful, hasty: self.hasty, trace: false, fault };
            let played = self.ours.play(&self.scenario.steps, WHOLE, manner)?;
            let (address, events) = &self.reached.exercised_by[*which];
            *fate = if played.first_unlike(&self.clean).is_some() {
                Fate::Caught
            } else if events.iter().any(|event| self.news.contains(&(*address, *event))) {
                Fate::Harmless
            } else {
                Fate::UNEXERCISED
            };
            self.count.tried += 1;
        }
        Ok(())
    }

    fn audit(&mut self, fates: Vec<(usize, Fate)>) -> Result<Audit, Stop> {
        self.limitations.extend(self.measured().limitations());
        let measured = self.measured();
        Ok(Audit {
            compared: Answer::Measured([self.uncompared(&self.clean), measured.uncompared()].concat()),
            nothing_more: Answer::Measured([measured.shared_libraries(), self.built.within_reach()].concat()),
            exercised: Answer::Measured([self.spots.clone(), measured.unexercised()].concat()),
            noticed: measured.noticed(&fates),
            rough: Answer::Unclaimed("any input but the scenario's own".into()),
            rebuild_coverage: measured.rebuild_coverage(),
            kept: Vec::new(),
        })
    }

    fn extent(&mut self) -> Result<Extent> {
        let seen = match self.scenario.setting.screen {
            Screen::Terminal => "text, styles, the cursor, the title and the bell",
            Screen::Window => "pixels and window titles",
        };
        self.limitations.push(format!(
            "A case is one screen, taken once the program is idle: {seen}. Exit status, and written files with their \
             modes, were compared too. Outside this verdict: what shows only between two screens or before a wait, and sound."
        ));
        Ok(self.measured().extent(self.limitations.clone()))
    }

    fn built(&mut self) -> Option<&mut Built> {
        Some(&mut self.built)
    }
}
