//! Rebuilds and checks that the user starts. They need no model, run one at a time in each project, and can be stopped.

use std::collections::{BTreeMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use miette::{IntoDiagnostic, Result, miette};
use project::{Standing, State};
use serde::Deserialize;
use serde_json::{Value, json};
use tools::{Answer, Cancel, Failure};

use crate::hints::{failure, reworded};
use crate::text::{counted, file_name};
use crate::{Desk, locked};

#[derive(Clone, Debug, PartialEq)]
pub struct JobView {
    pub title: String,
    /// `running`, `stopping` or `stopped`; or how it ended: `done`, `differs`, `inconclusive` or `failed`.
    pub status: String,
    /// What it is doing, or what it came to.
    pub said: String,
    /// Within the present stage: the step, and how many there are.
    pub steps: Option<(u64, u64)>,
    /// The folder of the project that it made.
    pub made: Option<PathBuf>,
}

impl JobView {
    pub fn is_running(&self) -> bool {
        ["running", "stopping"].contains(&self.status.as_str())
    }
}

#[derive(Clone)]
enum Work {
    Whole {
        target: String,
        out: PathBuf,
    },
    Function {
        target: String,
        address: String,
        out: PathBuf,
        check: String,
    },
    /// With no names, all that are stale.
    Checks {
        names: Vec<String>,
        afresh: bool,
    },
}

#[derive(Clone)]
struct Job {
    title: String,
    work: Work,
    cancel: Cancel,
    doing: Arc<Mutex<String>>,
}

/// One project's.
#[derive(Default)]
pub(crate) struct Jobs {
    /// The first is running.
    queue: VecDeque<Job>,
    ended: Option<JobView>,
    /// How many have ended.
    revision: u64,
    /// Why checks could not be run, and when that was tried. The ledger keeps only verdicts.
    pub(crate) failures: BTreeMap<String, (String, SystemTime)>,
}

impl Jobs {
    pub(crate) fn is_busy(&self) -> bool {
        !self.queue.is_empty()
    }
}

#[derive(Deserialize)]
struct Rechecked {
    checks: Vec<Standing>,
    counts: BTreeMap<State, usize>,
    workload: Option<Workload>,
}

#[derive(Deserialize)]
struct Workload {
    outcome: String,
    reason: Option<String>,
}

#[derive(Deserialize)]
struct Whole {
    functions: usize,
    passing: usize,
    proved: usize,
}

impl Work {
    fn call(&self) -> (&'static str, Value) {
        match self {
            Work::Whole { target, out } => ("rebuild", json!({"target": target, "out": out})),
            Work::Function { target, address, out, check } => {
                ("rebuild", json!({"target": target, "function": address, "out": out, "save": check}))
            }
            Work::Checks { names, afresh } => ("recheck", json!({"names": names, "all": afresh})),
        }
    }
}

/// The numbers in a message such as `checking f (3 of 9)`.
fn steps(doing: &str) -> Option<(u64, u64)> {
    let (step, total) = doing.strip_suffix(')')?.rsplit_once('(')?.1.split_once(" of ")?;
    Some((step.parse().ok()?, total.parse().ok()?))
}

impl Desk {
    pub(crate) fn with_jobs<T>(&self, look: impl FnOnce(&mut Jobs) -> T) -> T {
        let project = self.project().folder;
        look(locked(&self.launch).jobs.entry(project).or_default())
    }

    /// The job that is running, or else the last one, until it is dismissed.
    pub fn job(&self) -> Option<JobView> {
        self.with_jobs(|jobs| {
            let Some(job) = jobs.queue.front() else { return jobs.ended.clone() };
            let said = locked(&job.doing).clone();
            let status = if job.cancel.requested() { "stopping" } else { "running" };
            Some(JobView { title: job.title.clone(), status: status.into(), steps: steps(&said), said, made: None })
        })
    }

    /// Grows whenever a job ends, and so whenever states and verdicts are worth reading again.
    pub fn jobs_ended(&self) -> u64 {
        self.with_jobs(|jobs| jobs.revision)
    }

    /// Stops the job that is running, and drops those that wait.
    pub fn stop_job(&self) {
        self.with_jobs(|jobs| {
            jobs.queue.truncate(1);
            if let Some(job) = jobs.queue.front() {
                job.cancel.request();
            }
        });
    }

    pub fn dismiss_job(&self) {
        self.with_jobs(|jobs| jobs.ended = None);
    }

    /// Where a whole rebuild goes unless the user says otherwise. Inside a declared project, its address comments
    /// would count as that project's.
    pub fn usual_folder(&self, target: &str) -> String {
        let stem = file_name(target).split('.').find(|part| !part.is_empty()).unwrap_or("target");
        let project = &self.context().settings.project;
        match project.folder.parent() {
            Some(above) if project.declared && project.folder != self.folder => {
                above.join(format!("{stem}-rebuild")).display().to_string()
            }
            Some(_) if project.declared => format!("../{stem}-rebuild"),
            _ => format!("{stem}-rebuild"),
        }
    }

    /// Starts to make a project of a whole file, in a new or empty folder.
    pub fn rebuild_whole(&self, target: &str, folder: &str) -> Result<()> {
        if folder.trim().is_empty() {
            return Err(miette!(code = "usage", help = "name a new or empty folder", "no folder was given"));
        }
        self.native(target)?;
        let work = Work::Whole { target: self.locate(target), out: self.path(folder.trim()) };
        self.queue(format!("Rebuild of {}", file_name(target)), work);
        Ok(())
    }

    /// Starts to decompile one function into a new file, and to check it. The check is saved in the project.
    pub fn rebuild_function(&self, target: &str, function: &str, file: &str) -> Result<()> {
        let function = self.native(target)?.function(function)?;
        let out = self.path(file.trim());
        if out.extension().is_none_or(|ending| ending != "c") {
            return Err(miette!(code = "usage", help = "name a file that ends in .c", "{file:?} is no file for C"));
        }
        if out.symlink_metadata().is_ok() {
            return Err(miette!(code = "unwritable_file", help = "name a new file", "{file} exists"));
        }
        let check = self.free_name(&function, "checks", "toml");
        let work = Work::Function { target: self.locate(target), address: function.address.to_string(), out, check };
        self.queue(format!("Rebuild of {}", function.name), work);
        Ok(())
    }

    /// A name for a function's file, which nothing in that folder of the project has.
    pub(crate) fn free_name(&self, function: &target::Function, folder: &str, ending: &str) -> String {
        let plain = format!("{:.60}", function.name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_"));
        let folder = self.project().folder.join(folder);
        let mut names = std::iter::once(plain.clone()).chain((2..).map(|number| format!("{plain}-{number}")));
        names.find(|name| !folder.join(format!("{name}.{ending}")).exists()).unwrap_or_default()
    }

    /// Starts every check that is stale, and the workload.
    pub fn check_stale(&self) {
        self.queue("Check of what is stale".into(), Work::Checks { names: Vec::new(), afresh: false });
    }

    /// Starts one check, with fresh cases and a full search.
    pub fn check_again(&self, check: &str) {
        self.queue(format!("Check of {check}"), Work::Checks { names: vec![check.to_owned()], afresh: true });
    }

    /// Starts those of these checks that are stale.
    pub(crate) fn check_after_edit(&self, file: &str, names: Vec<String>) {
        self.queue(format!("Check of {file}"), Work::Checks { names, afresh: false });
    }

    fn queue(&self, title: String, work: Work) {
        let job = Job { title, work, cancel: Cancel::default(), doing: Arc::default() };
        let is_first = self.with_jobs(|jobs| {
            jobs.queue.push_back(job.clone());
            jobs.queue.len() == 1
        });
        if is_first {
            let desk = self.clone();
            std::thread::spawn(move || desk.work_through(job));
        }
    }

    fn work_through(&self, first: Job) {
        let mut next = Some(first);
        while let Some(job) = next {
            let ended = catch_unwind(AssertUnwindSafe(|| self.perform(&job)));
            let ended = ended.unwrap_or_else(|_| Err(miette!(help = "this is a bug in reprove", "the job panicked")));
            let view = ended.unwrap_or_else(|report| {
                let Failure { message, hint, .. } = failure(&report);
                let (status, said) = match hint {
                    _ if job.cancel.requested() => ("stopped", "Start it again, and it keeps its verdicts.".into()),
                    Some(hint) => ("failed", format!("{}\n{hint}", message.trim_end())),
                    None => ("failed", message),
                };
                JobView { title: job.title.clone(), status: status.into(), said, steps: None, made: None }
            });
            next = self.with_jobs(|jobs| {
                jobs.queue.pop_front();
                jobs.ended = Some(JobView { said: self.without_folder(&view.said), ..view });
                jobs.revision += 1;
                jobs.queue.front().cloned()
            });
        }
    }

    fn perform(&self, job: &Job) -> Result<JobView> {
        let mut context = self.fresh_context()?;
        let doing = job.doing.clone();
        context.on_progress = Arc::new(move |message| message.clone_into(&mut locked(&doing)));
        context.cancel = job.cancel.clone();
        let started = SystemTime::now();
        let (tool, input) = job.work.call();
        let Answer { json, text, status, limitations, .. } = self.catalog.call(&context, tool, &input)?;
        let mut made = None;
        let said = match &job.work {
            Work::Function { .. } => {
                let verdict = text.lines().next().unwrap_or_default().to_owned();
                std::iter::once(verdict)
                    .chain(limitations.iter().map(|line| reworded(line)))
                    .collect::<Vec<_>>()
                    .join("\n")
            }
            Work::Whole { out, .. } => {
                let Whole { functions, passing, proved } = Whole::deserialize(&json).into_diagnostic()?;
                made = Some(out.clone());
                format!("{passing} of {} pass, and {proved} of those are proved.", counted(functions, "function"))
            }
            Work::Checks { .. } => self.take_in(Rechecked::deserialize(&json).into_diagnostic()?, started),
        };
        Ok(JobView { title: job.title.clone(), status: status.to_string(), said, steps: None, made })
    }

    /// Remembers which checks could not be run, and says what they all came to.
    fn take_in(&self, rechecked: Rechecked, started: SystemTime) -> String {
        self.with_jobs(|jobs| {
            for check in rechecked.checks {
                match check.reason {
                    Some(reason) if check.state == State::Failed => jobs.failures.insert(check.name, (reason, started)),
                    _ => jobs.failures.remove(&check.name),
                };
            }
        });
        let counts: Vec<String> = rechecked.counts.iter().map(|(state, count)| format!("{count} {state}")).collect();
        let mut said = counts.join(", ");
        if let Some(Workload { outcome, reason }) = rechecked.workload {
            said += &format!("; the workload {outcome}{}", reason.map(|why| format!(": {why}")).unwrap_or_default());
        }
        said
    }
}
