//! A project's checks, saved or written as address comments, and where each stands.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ledger::Verdict;
use matching::{Binding, Marker};
use miette::{Result, miette};
use serde::{Deserialize, Serialize};
use target::{Address, Target};

use crate::bytes::{ByteCheck, Workshop, Workshops, project_target};
use crate::fingerprint::{self, Known};
use crate::listing;
use crate::saved::{LACKED, Saved};
use crate::{Context, Recorded, Report};

/// Past this many checks, `recheck` leaves those that pass out of its text, and `status` lists the worst first.
pub const LISTED_WHOLE: usize = 100;
const REASON_CHARACTERS: usize = 400;

/// From the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Exact,
    Verified,
    Stale,
    Weak,
    Unchecked,
    /// The check cannot be read or run.
    Failed,
    Differs,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Standing {
    pub name: String,
    pub state: State,
    /// What changed, what went wrong, the difference or the first blind spot.
    pub reason: Option<String>,
    /// The verdict last given, current or not.
    pub last_verdict: Option<Verdict>,
    pub last_evidence: Option<String>,
    /// The function or the data that it is about.
    pub function: Option<String>,
    /// Its current verdict is proved, with these assumptions.
    pub proved: bool,
    pub assumptions: Vec<String>,
    #[serde(skip)]
    pub(crate) about: About,
}

#[derive(Clone, Default)]
pub(crate) struct About {
    /// The original's path, and the function's address.
    pub place: Option<(String, u64)>,
    /// The original's path, whatever kind of file it is.
    pub original: Option<String>,
    /// The rebuild's main file or folder, with the line of the address comment if the check is one.
    pub source: Option<(PathBuf, Option<usize>)>,
    /// The files that its last verdict was on.
    pub files: Vec<PathBuf>,
    /// Of a current verdict that is no pass.
    pub report: Option<Arc<Report>>,
    pub by_bytes: bool,
    /// The other functions that its verdict covers.
    pub matched: Vec<Address>,
    pub bindings: Vec<Binding>,
    /// Its verdict was given because of another check's.
    pub was_contradicted: bool,
}

/// How a check is run. Each number is a place among the workshops.
#[derive(Clone)]
pub(crate) enum Way {
    Behaviour,
    Bytes(usize, Box<ByteCheck>),
    /// With the comment's place in the workshop.
    Comment(usize, usize),
}

pub(crate) struct Checks {
    /// The saved ones by name, then the comments by address.
    pub names: Vec<String>,
    pub workshops: Workshops,
    comments: HashMap<String, Way>,
    known: Known,
}

/// The target called `name`, if it is machine code. Bytecode in an executable would be read as that, at length and in vain.
pub(crate) fn open_native(context: &Context, name: &str) -> Result<Arc<Target>> {
    match context.open_app(name)? {
        Some(_) => Err(miette!(code = "unsupported_original", "only machine code is tracked function by function")),
        None => context.open_target(name),
    }
}

impl Checks {
    fn saved(names: Vec<String>) -> Self {
        Self { names, workshops: Workshops::default(), comments: HashMap::new(), known: Known::default() }
    }

    pub(crate) fn of_project(context: &Context) -> Result<Self> {
        let mut checks = Self::saved(listing::names(context)?);
        // A target may be an archive or a folder, or not be at hand, in a project that has no use for bytes.
        let is_native = project_target(context).is_some_and(|target| open_native(context, &target).is_ok());
        if is_native || (project_target(context).is_some() && context.settings.project.matching.cc.is_some()) {
            checks.add_comments(context, &ByteCheck::default())?;
        }
        context.cancel.check().map(|()| checks)
    }

    /// The address comments alone, below the check's `rebuild` if it has one.
    pub(crate) fn of_tree(context: &Context, check: &ByteCheck) -> Result<Self> {
        let mut checks = Self::saved(Vec::new());
        checks.add_comments(context, check).map(|()| checks)
    }

    fn add_comments(&mut self, context: &Context, check: &ByteCheck) -> Result<()> {
        let inside = Workshop::inside(context, check.rebuild.as_deref())?;
        let shop = self.workshops.place(context, check, Some(&inside))?;
        let comments = &self.workshops.all[shop].comments;
        let mut order: Vec<usize> = (0..comments.len()).collect();
        order.retain(|place| matches!(comments[*place].marker, Marker::Function | Marker::Global | Marker::Vtable));
        order.sort_by_key(|place| comments[*place].address);
        let mut counts = HashMap::new();
        for (place, comment) in order.into_iter().map(|place| (place, &comments[place])) {
            // A linker may have folded several functions into one.
            let count = *counts.entry(comment.address).and_modify(|count| *count += 1).or_insert(1);
            let name = format!(
                "{}:{:#x}{}",
                comment.module,
                comment.address,
                if count > 1 { format!("#{count}") } else { String::new() }
            );
            if Path::new(&comment.file).starts_with(&inside) {
                self.comments.insert(name.clone(), Way::Comment(shop, place));
                self.names.push(name);
            }
        }
        Ok(())
    }

    pub(crate) fn way(&mut self, context: &Context, name: &str) -> Result<Way> {
        if let Some(way) = self.comments.get(name) {
            return Ok(way.clone());
        }
        Ok(match ByteCheck::of(context, &Saved::named(context, name))? {
            Some(check) => Way::Bytes(self.workshops.place(context, &check, None)?, Box::new(check)),
            None => Way::Behaviour,
        })
    }

    /// Where each stands by itself. [`crate::contradiction::contradict`] then holds them to each other.
    pub(crate) fn standings(&mut self, context: &Context, names: &[String]) -> Result<Vec<Standing>> {
        let context = &context.steady();
        let mut standings = Vec::new();
        for name in names {
            context.cancel.check()?;
            let mut standing = Standing::stale(name);
            let record = context.ledger.latest_verdict(name)?;
            if let Some(record) = &record {
                standing.last_verdict = Some(record.verdict);
                standing.last_evidence = Some(record.evidence.to_string());
                standing.function.clone_from(&record.function);
                standing.about.original = Some(record.original.clone());
                standing.about.files = record.rebuild_files.keys().map(|file| context.project().join(file)).collect();
            }
            let recorded = record.and_then(Recorded::read);
            match (self.changes(context, &mut standing, recorded.as_ref()), recorded) {
                (Ok(None), Some(recorded)) => standing.adopt(recorded.record.verdict, recorded.report),
                (Ok(change), _) => standing.reason = change.or(Some("it has not been run here".into())),
                (Err(error), _) => standing.fail(context, &error),
            }
            standings.push(standing);
        }
        Ok(standings)
    }

    /// Why a verdict of the check no longer belongs to it, if it does not. Also says what the check is about.
    pub(crate) fn changes(
        &mut self,
        context: &Context,
        standing: &mut Standing,
        recorded: Option<&Recorded>,
    ) -> Result<Option<String>> {
        let matched = recorded.and_then(|recorded| recorded.report.bytes());
        let consulted = matched.map_or(&[][..], |matched| &matched.report.consulted);
        let way = self.way(context, &standing.name)?;
        let mut about = |workshop: &Workshop, (function, address): (String, u64), source| {
            let original = workshop.target.path.display().to_string();
            standing.about.place = Some((original.clone(), address));
            standing.about.original = Some(original);
            standing.about.source = source;
            standing.about.by_bytes = true;
            standing.function = Some(function);
        };
        let now = match way {
            Way::Behaviour => return self.behaviour_changes(context, standing, recorded),
            Way::Bytes(shop, check) => {
                let workshop = &mut self.workshops.all[shop];
                about(workshop, workshop.function(&check)?, check.rebuild.as_ref().map(|file| (file.into(), None)));
                workshop.check_fingerprint(&check, consulted)?
            }
            Way::Comment(shop, place) => {
                let workshop = &mut self.workshops.all[shop];
                let comment = &workshop.comments[place];
                let source = (context.project().join(&comment.file), Some(comment.line));
                about(workshop, (comment.name.clone(), comment.address), Some(source));
                let Some(recorded) = recorded else { return Ok(None) };
                match workshop.fingerprint_for(place, recorded) {
                    Ok(now) => now,
                    Err(_) => return Ok(Some("the file that defined it, or its compiler, is gone".into())),
                }
            }
        };
        Ok(recorded.and_then(|recorded| recorded.change(&now)))
    }

    fn behaviour_changes(
        &mut self,
        context: &Context,
        standing: &mut Standing,
        recorded: Option<&Recorded>,
    ) -> Result<Option<String>> {
        let saved = Saved::open(context, &standing.name)?;
        let (check, searching) = saved.check(context)?;
        standing.about.source = Some((PathBuf::from(&check.rebuild), None));
        let (original, subject) = check.locate(context)?;
        let path = original.path.display().to_string();
        standing.about.place = subject.address().map(|address| (path.clone(), address));
        standing.about.original = Some(path);
        if let Some(function) = subject.function() {
            standing.function = Some(function.clone());
        }
        let mut now = self.known.of_named_rebuild(context, &check)?;
        let Some(recorded) = recorded else { return Ok(None) };
        now.extend(self.known.of_the_rest(context, &check, &original, &subject, searching)?);
        now.extend([fingerprint::of_cases(&saved.cases)]);
        let change = recorded.change(&now);
        let is_untried = |lacked: String| recorded.report.fingerprint().get(LACKED) != Some(&lacked);
        if change.is_none()
            && recorded.record.verdict != Verdict::Differs
            && saved.lacked_digest(check.remembered(context, &original, &subject)?).is_some_and(is_untried)
        {
            return Ok(Some("a counterexample was found that its cases lack".into()));
        }
        Ok(change)
    }
}

impl Standing {
    /// Before anything is known of it.
    pub(crate) fn stale(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            state: State::Stale,
            reason: None,
            last_verdict: None,
            last_evidence: None,
            function: None,
            proved: false,
            assumptions: Vec::new(),
            about: About::default(),
        }
    }

    /// A check that cannot be read is still about the function of its last verdict.
    fn fail(&mut self, context: &Context, error: &miette::Report) {
        self.state = State::Failed;
        self.reason = Some(error.to_string());
        if let (None, Some(original), Some(function)) = (&self.about.place, &self.about.original, &self.function) {
            let found = open_native(context, original).and_then(|target| target.find_function(function));
            self.about.place = found.ok().flatten().map(|found| (original.clone(), found.address.0));
        }
    }

    /// The original's path.
    pub fn original(&self) -> Option<&str> {
        self.about.original.as_deref()
    }

    /// Of the function or the data, if the original is machine code.
    pub fn address(&self) -> Option<Address> {
        self.about.place.as_ref().map(|(_, address)| Address(*address))
    }

    /// The rebuild's main file or folder, then the other files that its last verdict was on.
    pub fn files(&self) -> Vec<&Path> {
        let main = self.about.source.as_ref().map(|(file, _)| file.as_path());
        let others = self.about.files.iter().map(PathBuf::as_path).filter(|file| Some(*file) != main);
        main.into_iter().chain(others).collect()
    }

    /// The line of its address comment in the main file, if it is one.
    pub fn line(&self) -> Option<usize> {
        self.about.source.as_ref()?.1
    }

    /// The report of its current verdict, if that is no pass.
    pub fn objection(&self) -> Option<&Report> {
        self.about.report.as_deref()
    }

    /// Takes its state from a current verdict.
    pub(crate) fn adopt(&mut self, verdict: Verdict, report: Report) {
        self.state = match verdict {
            Verdict::Exact => State::Exact,
            Verdict::Verified => State::Verified,
            Verdict::Weak => State::Weak,
            Verdict::Unchecked => State::Unchecked,
            Verdict::Differs => State::Differs,
        };
        self.reason = report.reason().map(|reason| shortened(reason, &report));
        self.about.report = (self.state > State::Verified).then(|| Arc::new(report.clone()));
        if let Some(checked) = report.behaviour() {
            self.proved = checked.report.proved;
            self.assumptions.clone_from(&checked.report.assumptions);
        }
        if self.proved {
            self.reason = Some("proved".into());
        }
        if let Report::Bytes(matched) = report {
            // The same instructions, with every reference followed, need no solver.
            self.proved = verdict == Verdict::Exact;
            self.about.matched = matched.report.matched;
            self.about.bindings = matched.report.bindings;
            self.about.was_contradicted = matched.contradicted;
        }
    }
}

/// A reason that is too long for a row. Half a counterexample would pass for a whole one, so none of it is given.
fn shortened(reason: String, report: &Report) -> String {
    if reason.chars().count() <= REASON_CHARACTERS {
        return reason;
    }
    match report.counterexample() {
        Some(found) => {
            let place = found.first_difference().map(|place| format!(", first at {place}")).unwrap_or_default();
            format!("the results differ{place}; the evidence has the long counterexample")
        }
        None => format!("{reason:.REASON_CHARACTERS$}…"),
    }
}

pub(crate) fn count(standings: &[Standing]) -> BTreeMap<State, usize> {
    let mut counts = BTreeMap::new();
    for standing in standings.iter() {
        *counts.entry(standing.state).or_default() += 1;
    }
    counts
}

impl std::fmt::Display for State {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

/// A row for each check, then the counts.
pub fn table<'a>(standings: impl IntoIterator<Item = &'a Standing>, counts: &BTreeMap<State, usize>) -> String {
    // An address says little by itself.
    let label = |standing: &Standing| match standing.function.as_ref().filter(|_| standing.name.contains(':')) {
        Some(function) => format!("{} {function}", standing.name),
        None => standing.name.clone(),
    };
    let standings: Vec<_> = standings.into_iter().collect();
    let width = standings.iter().map(|standing| label(standing).chars().count()).max().unwrap_or(0).min(56);
    let row = |standing: &&Standing| {
        let reason = standing.reason.as_deref().unwrap_or_default().replace('\n', &format!("\n{:1$}", "", width + 12));
        format!("{:<9} {:<width$}  {reason}", standing.state, label(standing)).trim_end().to_owned() + "\n"
    };
    let counts: Vec<_> = counts.iter().map(|(state, count)| format!("{count} {state}")).collect();
    format!("{}{}\n", standings.iter().map(row).collect::<String>(), counts.join(", "))
}
