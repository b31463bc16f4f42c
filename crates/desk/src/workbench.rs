//! The work on one function or one check: where it stands, its source beside the original, and its verdict.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use miette::{Result, miette};
use project::{FunctionState, Overview, Standing, State, Tracked};
use target::{Address, Target};
use tools::Failure;

use crate::Desk;
use crate::browser::Opened;
use crate::excerpt::Excerpt;
use crate::hints::failure;
use crate::naming::FunctionRow;
use crate::picture::{MarkedFunction, Picture};

/// What the workbench is opened on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Subject {
    Function { target: String, function: String },
    Check(String),
}

/// A project's progress.
pub struct Progress {
    pub overview: Overview,
    /// Why the project's target is not in it.
    pub untracked: Option<String>,
}

/// Where a function or a check stands.
#[derive(Clone, Debug)]
pub struct Stand {
    /// A check's state; or `untouched`, or `library`.
    pub state: String,
    pub proved: bool,
    pub reason: Option<String>,
    /// The check that gives it its state.
    pub check: Option<String>,
}

pub struct Workbench {
    pub title: String,
    /// The target and the function, as the browser takes them.
    pub function: Option<(String, FunctionRow)>,
    pub stand: Stand,
    /// The function's other checks, each with its state.
    pub other_checks: Vec<(String, State)>,
    /// With the verdict's marks. `None` for a whole program or for data.
    pub original: Option<MarkedFunction>,
    /// Each part of the rebuild that can be opened: what [`Desk::workbench`] takes for it, and its name.
    pub parts: Vec<(String, String)>,
    /// `None` while there is no rebuild.
    pub source: Option<Result<Excerpt, Failure>>,
    /// A file for a first rebuild, where one can be made with no model.
    pub new_file: Option<String>,
    pub picture: Option<Picture>,
}

/// A subject, as the project's progress has it.
struct Found {
    overview: Overview,
    function: Option<(String, FunctionRow)>,
    native: Option<target::Function>,
    stand: Stand,
    /// Of all the checks on it.
    checks: Vec<Standing>,
}

impl Stand {
    pub fn of_check(check: &Standing) -> Stand {
        let reason = if check.proved { None } else { check.reason.clone() };
        Stand { state: check.state.to_string(), proved: check.proved, reason, check: Some(check.name.clone()) }
    }

    pub fn of_function(function: &Tracked) -> Stand {
        Stand {
            state: if function.is_broken { State::Failed.to_string() } else { function.state.to_string() },
            proved: function.proved,
            reason: if function.proved { None } else { function.reason.clone() },
            check: function.check.clone(),
        }
    }

    fn unchecked(state: &str, reason: &str) -> Stand {
        Stand { state: state.into(), proved: false, reason: Some(reason.into()), check: None }
    }
}

impl Found {
    fn check(&self) -> Option<&Standing> {
        self.overview.checks.iter().find(|check| Some(&check.name) == self.stand.check.as_ref())
    }
}

impl Desk {
    /// The project's checks, and the state of each function of its originals.
    pub fn progress(&self) -> Result<Progress> {
        let context = self.fresh_context()?;
        let overview = self.with_failures(project::overview(&context, None)?);
        Ok(Progress { overview, untracked: Overview::untracked(&context) })
    }

    /// Every check, and the function at that address alone.
    fn overview(&self, address: Option<Address>) -> Result<Overview> {
        Ok(self.with_failures(Overview::around(&*self.fresh_context()?, address)?))
    }

    /// A check that a job could not run has no new verdict, and so is only stale to the ledger. Here it has failed,
    /// until one of its files changes again.
    fn with_failures(&self, mut overview: Overview) -> Overview {
        let failures = self.with_jobs(|jobs| jobs.failures.clone());
        for check in &mut overview.checks {
            if let Some((reason, tried)) = failures.get(&check.name)
                && check.state == State::Stale
                && check
                    .files()
                    .iter()
                    .all(|file| file.metadata().and_then(|it| it.modified()).is_ok_and(|at| at <= *tried))
            {
                check.state = State::Failed;
                check.reason = Some(reason.clone());
                let functions = overview.originals.iter_mut().flat_map(|progress| &mut progress.all);
                for function in functions.filter(|function| function.check.as_ref() == Some(&check.name)) {
                    function.is_broken = true;
                    function.reason = Some(reason.clone());
                }
            }
        }
        overview
    }

    pub(crate) fn native(&self, target: &str) -> Result<Arc<Target>> {
        match self.opened(target)? {
            Opened::Native(target) => Ok(target),
            Opened::App(app) => Err(miette!(
                code = "unsupported_original",
                help = "start a task on it",
                "{} is not machine code, so rebuilding it takes a model",
                app.name
            )),
        }
    }

    fn find(&self, subject: &Subject) -> Result<Found> {
        match subject {
            Subject::Function { target, function } => self.find_function(target, function),
            Subject::Check(name) => {
                let overview = self.overview(None)?;
                let check = overview.checks.iter().find(|check| check.name == *name).cloned();
                let check =
                    check.ok_or_else(|| miette!(code = "unknown_check", "the project has no check {name:?}"))?;
                let function = self.function_of(&check);
                Ok(Found { function, native: None, stand: Stand::of_check(&check), checks: vec![check], overview })
            }
        }
    }

    /// The function that a check is about, if it can still be found in the original.
    fn function_of(&self, check: &Standing) -> Option<(String, FunctionRow)> {
        let original = check.original()?;
        let wanted = check.address().map(|address| address.to_string()).or(check.function.clone())?;
        Some((self.shorten(original), self.opened(original).ok()?.function(&wanted).ok()?))
    }

    fn find_function(&self, target: &str, wanted: &str) -> Result<Found> {
        let opened = self.opened(target)?;
        let row = opened.function(wanted)?;
        let overview = self.overview(row.address.as_ref().and_then(|address| address.parse().ok()))?;
        let path = self.context().target(target).map(|path| path.display().to_string()).unwrap_or_default();
        let on_target = overview.checks.iter().filter(|check| check.original() == Some(&path));
        let mut stand = Stand::unchecked(&FunctionState::Untouched.to_string(), "no check yet");
        let mut native = None;
        let checks: Vec<Standing> = match &opened {
            Opened::Native(file) => {
                let function = file.function(&row.id)?;
                let progress = overview.originals.iter().find(|progress| progress.path == path);
                match progress.map(|progress| progress.all.iter().find(|it| it.address == function.address)) {
                    _ if function.kind == target::FunctionKind::Import => {
                        stand = Stand::unchecked("library", "its code is in another file");
                    }
                    Some(None) => stand = Stand::unchecked("library", "it is left out, or is part of another function"),
                    Some(Some(tracked)) if tracked.state != FunctionState::Untouched => {
                        stand = Stand::of_function(tracked);
                    }
                    _ => {}
                }
                let address = function.address;
                native = Some(function);
                on_target.filter(|check| check.address() == Some(address)).cloned().collect()
            }
            Opened::App(_) => {
                let is_on_it = |check: &&Standing| self.function_of(check).is_some_and(|(_, other)| other.id == row.id);
                let checks: Vec<Standing> = on_target.filter(is_on_it).cloned().collect();
                if let Some(worst) = checks.iter().max_by_key(|check| check.state) {
                    stand = Stand::of_check(worst);
                }
                checks
            }
        };
        Ok(Found { function: Some((target.to_owned(), row)), native, stand, checks, overview })
    }

    pub fn stand(&self, subject: &Subject) -> Result<Stand> {
        Ok(self.find(subject)?.stand)
    }

    /// `part` is the first of a pair in [`Workbench::parts`], or empty for the function's own source.
    pub fn workbench(&self, subject: &Subject, part: &str) -> Result<Workbench> {
        let found = self.find(subject)?;
        let check = found.check();
        let id = found.function.as_ref().map(|(_, row)| row.id.as_str());
        let mut picture = check.map(|check| self.picture_of_check(check, id)).transpose()?.flatten();
        let marked = picture.as_mut().and_then(|picture| picture.take_function(id?));
        let plain = || {
            let (target, row) = found.function.as_ref()?;
            self.pseudocode(target, &row.id).ok().map(MarkedFunction::plain)
        };
        let source = check.map(|check| {
            let (path, line) = self.part(check, part)?;
            Excerpt::read(&path, &self.shown(&path), line)
        });
        let mut new_file = None;
        if let Some(function) = &found.native
            && check.is_none()
            && found.stand.state != "library"
        {
            let name = format!("{}.c", self.free_name(function, "src", "c"));
            new_file = Some(self.shown(&self.project().folder.join("src").join(name)));
        }
        let title = match (&found.function, check) {
            (Some((_, row)), _) => row.title(),
            (None, check) => check.map(|it| it.function.clone().unwrap_or(it.name.clone())).unwrap_or_default(),
        };
        let others = found.checks.iter().filter(|other| Some(&other.name) != found.stand.check.as_ref());
        Ok(Workbench {
            title,
            other_checks: others.map(|other| (other.name.clone(), other.state)).collect(),
            original: marked.or_else(plain),
            parts: check.map(|check| self.parts(check)).unwrap_or_default(),
            source: source.map(|source| source.map_err(|report| failure(&report))),
            new_file,
            picture,
            function: found.function.clone(),
            stand: Stand {
                reason: found.stand.reason.as_deref().map(|it| self.without_folder(it)),
                ..found.stand.clone()
            },
        })
    }

    fn shown(&self, path: &Path) -> String {
        self.shorten(&path.to_string_lossy())
    }

    fn parts(&self, check: &Standing) -> Vec<(String, String)> {
        let files = check.files().into_iter().filter(|file| file.is_file()).map(|file| self.shown(file));
        let mut parts: Vec<_> = files.map(|file| (file.clone(), file)).collect();
        match parts.first_mut() {
            Some(_) if check.line().is_some() => parts.insert(0, (String::new(), "This function".into())),
            Some((main, _)) if check.files()[0].is_file() => main.clear(),
            _ => {}
        }
        parts
    }

    /// The file, with the line of the address comment where only that function is meant. No other file than the
    /// check's own can be named.
    fn part(&self, check: &Standing, part: &str) -> Result<(PathBuf, Option<usize>)> {
        let files = check.files();
        let (file, line) = match part {
            "" => (files.first(), check.line()),
            _ => (files.iter().find(|file| self.shown(file) == part), None),
        };
        let file = file.ok_or_else(|| miette!(code = "usage", "the check {} has no file {part:?}", check.name))?;
        Ok((file.to_path_buf(), line))
    }

    /// Writes an edited excerpt, and starts the checks that its file is part of. Returns the new stamp.
    pub fn save_source(&self, check: &str, part: &str, was: &str, text: &str) -> Result<String> {
        let checks = self.overview(None)?.checks;
        let own = checks.iter().find(|known| known.name == check);
        let own = own.ok_or_else(|| miette!(code = "unknown_check", "the project has no check {check:?}"))?;
        let (path, line) = self.part(own, part)?;
        let shown = self.shown(&path);
        let stamp = Excerpt::write(&path, &shown, line, was, text)?;
        // An edit of a whole file may have taken address comments out, or put some in.
        let checks = if line.is_some() { checks } else { self.overview(None)?.checks };
        let on_file = checks.into_iter().filter(|check| check.files().contains(&path.as_path()));
        self.check_after_edit(&shown, on_file.map(|check| check.name).collect());
        Ok(stamp)
    }
}
