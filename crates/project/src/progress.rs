//! A whole rebuild as its people track it: the state of each function of the original, and what to take next.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use miette::{Result, miette};
use serde::Serialize;
use target::{Address, FunctionKind, ReferenceKind};

use crate::Context;
use crate::bytes::{ByteCheck, Workshop, fits, project_target};
use crate::contradiction::contradict;
use crate::standing::{self, Checks, Standing, State, open_native};

const NEXT_SHOWN: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum FunctionState {
    Exact,
    Verified,
    Weak,
    Stale,
    Differs,
    Untouched,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Tally {
    pub count: usize,
    pub bytes: u64,
}

/// One function of an original.
#[derive(Clone, Debug, Serialize)]
pub struct Tracked {
    pub name: String,
    pub address: Address,
    /// With the parts that the compiler moved out of it.
    pub size: u64,
    pub state: FunctionState,
    /// The check that gives it its state, and why.
    pub check: Option<String>,
    pub reason: Option<String>,
    pub proved: bool,
    pub assumptions: Vec<String>,
    /// The file that holds its address comment.
    pub file: Option<String>,
    pub callers: usize,
    /// Its state is `stale` because its check cannot be run, or its source is gone.
    #[serde(skip)]
    pub is_broken: bool,
    /// By their places in the list.
    #[serde(skip)]
    callees: Vec<usize>,
}

#[derive(Serialize)]
pub struct Progress {
    pub original: String,
    #[serde(skip)]
    pub path: String,
    pub sha256: String,
    /// Without library code.
    pub total: Tally,
    pub states: BTreeMap<FunctionState, Tally>,
    pub library: Tally,
    pub next: Vec<Tracked>,
    /// By address.
    #[serde(skip)]
    pub all: Vec<Tracked>,
}

pub struct Overview {
    pub checks: Vec<Standing>,
    pub counts: BTreeMap<State, usize>,
    pub originals: Vec<Progress>,
}

impl Overview {
    /// Every check, and of each original only the function at `address`. A large original then costs little.
    pub fn around(context: &Context, address: Option<Address>) -> Result<Self> {
        overview_of(context, None, &|tracked| Some(Address(tracked)) == address)
    }

    /// Why the project's target has no progress of its own, if it has none.
    pub fn untracked(context: &Context) -> Option<String> {
        let name = context.settings.project.target.as_ref()?;
        let target = project_target(context)?;
        Some(match context.origin(&target) {
            Err(error) => format!("The project's target, {name}, is missing: {error}"),
            Ok(_) => format!("The project's target, {name}, is not tracked: {}", open_native(context, &target).err()?),
        })
    }
}

impl FunctionState {
    pub const ALL: [Self; 6] = [Self::Exact, Self::Verified, Self::Weak, Self::Stale, Self::Differs, Self::Untouched];

    pub fn is_done(self) -> bool {
        self <= Self::Verified
    }
}

impl std::fmt::Display for FunctionState {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

impl From<State> for FunctionState {
    fn from(state: State) -> Self {
        match state {
            State::Exact => Self::Exact,
            State::Verified => Self::Verified,
            State::Weak | State::Unchecked => Self::Weak,
            State::Stale | State::Failed => Self::Stale,
            State::Differs => Self::Differs,
        }
    }
}

impl Tally {
    fn add(&mut self, bytes: u64) {
        (self.count, self.bytes) = (self.count + 1, self.bytes + bytes);
    }

    /// In percent of `total`, by count and by bytes. Rounded down, so that only all of it is 100.0.
    pub fn shares(&self, total: &Tally) -> (f64, f64) {
        let share = |part: u64, whole: u64| (u128::from(part) * 1000 / u128::from(whole.max(1))) as f64 / 10.0;
        (share(self.count as u64, total.count as u64), share(self.bytes, total.bytes))
    }
}

/// Every check, and the progress of each original that a check is about or that is the project's target.
/// With `only`, the progress of that original alone.
pub fn overview(context: &Context, only: Option<&str>) -> Result<Overview> {
    overview_of(context, only, &|_| true)
}

/// `tracks` says by its address whether a function is wanted.
fn overview_of(context: &Context, only: Option<&str>, tracks: &dyn Fn(u64) -> bool) -> Result<Overview> {
    let context = &context.steady();
    let mut all = Checks::of_project(context)?;
    let mut checks = all.standings(context, &all.names.clone())?;
    contradict(&mut checks);
    let path = |name: &str| context.open_target(name).map(|target| target.path.display().to_string());
    let mut paths: BTreeSet<String> = checks.iter().filter_map(|check| Some(check.about.place.clone()?.0)).collect();
    let own = project_target(context).and_then(|target| open_native(context, &target).ok());
    paths.extend(own.map(|target| target.path.display().to_string()));
    if let Some(only) = only {
        paths = BTreeSet::from([path(only)?]);
    }
    let mut originals = Vec::new();
    for path in paths {
        let is_its = |workshop: &Workshop| workshop.target.path.display().to_string() == path;
        let check = ByteCheck { original: Some(path.clone()), ..ByteCheck::default() };
        // What is not machine code has no functions at addresses.
        if only.is_none() && context.open_target(&path).is_err() {
            continue;
        }
        let open = all.workshops.all.iter().position(is_its);
        let shop = open.map_or_else(|| all.workshops.place(context, &check, None), Ok)?;
        let about =
            checks.iter().filter(|check| check.about.place.as_ref().is_some_and(|(original, _)| *original == path));
        originals.push(Progress::of(context, &all.workshops.all[shop], about.collect(), tracks)?);
    }
    Ok(Overview { counts: standing::count(&checks), checks, originals })
}

/// Of several checks of one kind the worst counts. Other bytes do not make the behaviour wrong, so
/// between the kinds the better counts, unless the behaviour differs.
fn deciding<'a>(checks: &[&'a Standing]) -> Option<&'a Standing> {
    let state = |check: &&Standing| FunctionState::from(check.state);
    let worst =
        |by_bytes: bool| checks.iter().copied().filter(|check| check.about.by_bytes == by_bytes).max_by_key(state);
    // An address comment counts as a check of bytes, and may yet have been run in place.
    let behaves_otherwise = |check: &&Standing| {
        check.state == State::Differs && check.objection().is_some_and(|report| report.behaviour().is_some())
    };
    checks
        .iter()
        .copied()
        .find(behaves_otherwise)
        .or([worst(true), worst(false)].into_iter().flatten().min_by_key(state))
}

/// Whether an entry of `library` in reprove.toml covers a function.
fn covers(entry: &str, name: &str, address: u64) -> Result<bool> {
    let parse = |text: &str| {
        let help = "give a name with * in it, an address, or a range such as 0x401000..0x408000";
        text.trim()
            .parse::<Address>()
            .map_err(|why| miette!(code = "bad_setting", help = help, "reprove.toml, library: {why}"))
    };
    Ok(match entry.split_once("..") {
        Some((start, end)) => (parse(start)?.0..parse(end)?.0).contains(&address),
        None if entry.starts_with("0x") => parse(entry)?.0 == address,
        None => fits(entry, name),
    })
}

/// The file that held a function's address comment when it was last checked, if there is no such file now.
fn lost_source(context: &Context, workshop: &Workshop, address: u64) -> Result<Option<String>> {
    let named = context.settings.project.matching.module.as_ref();
    let Some(module) = named.or(workshop.comments.first().map(|comment| &comment.module)) else { return Ok(None) };
    let record = context.ledger.latest_verdict(&format!("{module}:{address:#x}"))?;
    Ok(record.map(|record| record.rebuild).filter(|file| !context.project().join(file).exists()))
}

impl Progress {
    fn of(
        context: &Context,
        workshop: &Workshop,
        checks: Vec<&Standing>,
        tracks: &dyn Fn(u64) -> bool,
    ) -> Result<Self> {
        let target = &workshop.target;
        let comments = &workshop.comments;
        let mut by_address: HashMap<u64, Vec<&Standing>> = HashMap::new();
        for check in &checks {
            for (_, address) in check.about.place.iter() {
                by_address.entry(*address).or_default().push(check);
            }
        }
        let exact = checks.iter().filter(|check| check.state == State::Exact);
        let covered: HashMap<u64, &Standing> =
            exact.flat_map(|check| check.about.matched.iter().map(|at| (at.0, *check))).collect();
        let commented: HashMap<u64, _> = comments.iter().map(|comment| (comment.address, comment)).collect();
        let pinned: HashMap<u64, &str> = workshop.map.pins.iter().map(|pin| (pin.address, pin.name.as_str())).collect();
        let marked = comments.iter().filter(|it| it.marker == matching::Marker::Library).map(|it| it.address);
        let marked: HashSet<u64> = marked.chain(workshop.map.library.iter().copied()).collect();

        let mut all = Vec::new();
        let mut library = Tally::default();
        let mut parts = Vec::new();
        for function in target.functions(false, |_| true)? {
            let address = function.address.0;
            if !tracks(address) {
                continue;
            }
            if function.kind == FunctionKind::Fragment && !by_address.contains_key(&address) {
                parts.push(function);
                continue;
            }
            let comment = commented.get(&address);
            let own = comment
                .map(|comment| comment.name.as_str())
                .filter(|name| !name.is_empty())
                .or(pinned.get(&address).copied());
            let name = own.map_or(function.name.clone(), str::to_owned);
            let entries = context.settings.project.matching.library.iter().map(|entry| covers(entry, &name, address));
            if entries.collect::<Result<Vec<_>>>()?.contains(&true) || marked.contains(&address) {
                library.add(function.size);
                continue;
            }
            let check = by_address.get(&address).and_then(|checks| deciding(checks)).or(covered.get(&address).copied());
            let mut tracked = Tracked {
                name,
                address: function.address,
                size: function.size,
                state: check.map_or(FunctionState::Untouched, |check| check.state.into()),
                check: check.map(|check| check.name.clone()),
                reason: check.and_then(|check| check.reason.clone()),
                proved: check.is_some_and(|check| check.proved),
                assumptions: check.map(|check| check.assumptions.clone()).unwrap_or_default(),
                file: comment.map(|comment| comment.file.clone()),
                callers: 0,
                is_broken: check.is_some_and(|check| check.state == State::Failed),
                callees: Vec::new(),
            };
            if check.is_none()
                && let Some(file) = lost_source(context, workshop, address)?
            {
                tracked.state = FunctionState::Stale;
                tracked.reason = Some(format!("its source, {file}, is gone"));
                tracked.is_broken = true;
            }
            all.push((tracked, function));
        }

        let places: HashMap<u64, usize> =
            all.iter().enumerate().map(|(place, (it, _))| (it.address.0, place)).collect();
        let mut parts: HashMap<u64, u64> = parts.into_iter().map(|part| (part.address.0, part.size)).collect();
        for place in 0..all.len() {
            let function = all[place].1.clone();
            let jumps = target.references_from(function.address.0..function.address.0.saturating_add(function.size))?;
            let jumps = jumps.iter().filter(|reference| reference.kind == ReferenceKind::Jump);
            all[place].0.size += jumps.filter_map(|jump| parts.remove(&jump.to)).sum::<u64>();
            let callees =
                target.callees(&function)?.into_iter().filter_map(|callee| places.get(&callee.address.0).copied());
            all[place].0.callees = callees.filter(|callee| *callee != place).collect();
            for callee in all[place].0.callees.clone() {
                all[callee].0.callers += 1;
            }
        }
        let all: Vec<Tracked> = all.into_iter().map(|(tracked, _)| tracked).collect();
        let mut states: BTreeMap<_, _> =
            FunctionState::ALL.into_iter().map(|state| (state, Tally::default())).collect();
        let mut total = Tally::default();
        for function in &all {
            states.entry(function.state).or_default().add(function.size);
            total.add(function.size);
        }
        let mut progress = Self {
            original: target.name.clone(),
            path: target.path.display().to_string(),
            sha256: target.sha256.clone(),
            total,
            states,
            library,
            next: Vec::new(),
            all,
        };
        progress.next = progress.ready(NEXT_SHOWN);
        Ok(progress)
    }

    /// The functions still to do whose callees are done. Those that most others wait for come first, then the smallest.
    pub fn ready(&self, most: usize) -> Vec<Tracked> {
        let done: Vec<bool> = self.all.iter().map(|function| function.state.is_done()).collect();
        self.ready_places(&done, &self.circles()).into_iter().take(most).map(|place| self.all[place].clone()).collect()
    }

    /// An order of work: as [`Self::ready`], and then those that become ready as the earlier ones are done.
    pub fn plan(&self, most: usize) -> Vec<Tracked> {
        let mut done: Vec<bool> = self.all.iter().map(|function| function.state.is_done()).collect();
        let circles = self.circles();
        let next = || {
            let place = *self.ready_places(&done, &circles).first()?;
            done[place] = true;
            Some(self.all[place].clone())
        };
        std::iter::from_fn(next).take(most).collect()
    }

    fn ready_places(&self, done: &[bool], circles: &[usize]) -> Vec<usize> {
        let is_open = |place: &usize| !done[*place] && self.all[*place].state >= FunctionState::Differs;
        // Functions that call each other would wait for each other for ever.
        let is_ready = |place: &usize| {
            self.all[*place].callees.iter().all(|callee| done[*callee] || circles[*callee] == circles[*place])
        };
        let mut ready: Vec<usize> = (0..self.all.len()).filter(is_open).filter(is_ready).collect();
        ready.sort_by_key(|place| (std::cmp::Reverse(self.all[*place].callers), self.all[*place].size));
        ready
    }

    /// For each function, a number that it shares with those that it both reaches and is reached by (Kosaraju).
    fn circles(&self) -> Vec<usize> {
        let mut order = Vec::new();
        let mut seen = vec![false; self.all.len()];
        let mut callers = vec![Vec::new(); self.all.len()];
        for (start, function) in self.all.iter().enumerate() {
            for callee in function.callees.iter() {
                callers[*callee].push(start);
            }
            let mut stack = vec![(start, false)];
            while let Some((place, is_finished)) = stack.pop() {
                if is_finished {
                    order.push(place);
                } else if !std::mem::replace(&mut seen[place], true) {
                    stack.push((place, true));
                    stack.extend(self.all[place].callees.iter().map(|callee| (*callee, false)));
                }
            }
        }
        let mut circles = vec![usize::MAX; self.all.len()];
        for start in order.into_iter().rev() {
            let mut stack = vec![start];
            while let Some(place) = stack.pop() {
                if circles[place] == usize::MAX {
                    circles[place] = start;
                    stack.extend(&callers[place]);
                }
            }
        }
        circles
    }
}
