//! `observe`: runs a program in the sandbox, or watches a page or process over the DevTools protocol.

mod arguments;
mod attach;
mod consent;
mod devtools;
mod endpoint;
mod program;
mod ranking;
mod recording;
mod trace;
mod withholding;

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::time::Duration;

use miette::{Result, miette};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use target::App;

pub use devtools::{DevTools, Event};
pub use endpoint::Endpoint;

use crate::reading::{Room, matcher};
use crate::{Audience, Context, Effect, Output, Tool};
use recording::{Ran, Recording, Request, Said, Script};

const MAX_SECONDS: u64 = 3600;

pub struct Observe;

#[derive(Clone, clap::Args, Deserialize, Serialize, JsonSchema)]
pub struct Input {
    /// A program or Node script to run. With endpoint, the app whose function ids to use
    #[arg(required_unless_present = "endpoint")]
    target: Option<String>,
    /// Its arguments
    #[arg(last = true, conflicts_with = "endpoint")]
    #[serde(default)]
    args: Vec<String>,
    /// Text for its standard input
    #[arg(long, value_name = "TEXT", conflicts_with = "endpoint")]
    stdin: Option<String>,
    /// A loopback DevTools endpoint to watch instead, such as 127.0.0.1:9222
    #[arg(long)]
    endpoint: Option<String>,
    /// A regular expression for the page's title or URL
    #[arg(long, value_name = "RE", requires = "endpoint")]
    page: Option<String>,
    /// How long to run or watch
    #[arg(long, value_name = "S")]
    seconds: Option<f64>,
    /// First watch for so many seconds, and leave out the functions that run then
    #[arg(long, value_name = "S", requires = "endpoint")]
    idle: Option<f64>,
    /// Leave out what this other action runs, and rank the rest: a click, eval, stdin or arguments, like the first
    #[arg(long, value_name = "ACTION", allow_hyphen_values = true)]
    minus: Option<String>,
    /// List only the functions whose name or id matches
    #[arg(long = "match", value_name = "RE")]
    #[serde(rename = "match")]
    pattern: Option<String>,
    /// A JavaScript function of the target whose arguments to record
    #[arg(long, value_name = "FUNCTION", requires = "target")]
    arguments: Option<String>,
    /// Add those arguments to this file, for `verify --cases`
    #[arg(long, value_name = "FILE", requires = "arguments")]
    save_cases: Option<PathBuf>,
    /// Leave passwords and tokens in that file. The evidence never has them
    #[arg(long, requires = "save_cases")]
    #[serde(default)]
    keep_secrets: bool,
    /// The action: reload the page
    #[arg(long, requires = "endpoint")]
    #[serde(default)]
    reload: bool,
    /// The action: click the element that this CSS selector finds
    #[arg(long, value_name = "SELECTOR", requires = "endpoint")]
    click: Option<String>,
    /// The action: evaluate this JavaScript in the page or process
    #[arg(long, value_name = "JS", requires = "endpoint")]
    eval: Option<String>,
    /// Write a PNG of the page here afterwards
    #[arg(long, value_name = "FILE", requires = "endpoint")]
    screenshot: Option<PathBuf>,
    /// The most items in each list; 0 means all, and all of the output
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

/// How a program ended, and what it wrote.
#[derive(Serialize)]
struct Run {
    exit: Option<i32>,
    signal: Option<i32>,
    timed_out: bool,
    stdout: String,
    stderr: String,
}

#[derive(Serialize)]
struct Function {
    /// As `decompile` takes it.
    id: String,
    name: String,
    calls: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    original: Option<String>,
    /// In the app's index.
    #[serde(skip)]
    place: Option<u32>,
}

#[derive(Default, Serialize)]
pub struct Observation {
    #[serde(flatten)]
    run: Option<Run>,
    #[serde(skip_serializing_if = "Option::is_none")]
    page: Option<endpoint::Page>,
    /// The value of `eval`.
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    screenshot: Option<PathBuf>,
    /// Each distinct call of the function that was named, as a case for `verify`.
    #[serde(skip_serializing_if = "Option::is_none")]
    arguments: Option<Vec<Value>>,
    /// How many of them were new to the file of cases.
    #[serde(skip_serializing_if = "Option::is_none")]
    saved: Option<usize>,
    functions: Vec<Function>,
    requests: Vec<Request>,
    console: Vec<Said>,
    scripts: Vec<Script>,
    children: Vec<Vec<String>>,
    connections: Vec<String>,
    files: Vec<trace::File>,
    /// How long each list is before it is cut.
    totals: BTreeMap<&'static str, usize>,
    #[serde(skip)]
    limitations: Vec<String>,
    /// The ids of the functions that another action ran, which are left out.
    #[serde(skip)]
    subtracted: Option<HashSet<String>>,
}

fn duration(seconds: Option<f64>) -> Result<Option<Duration>> {
    let checked = |seconds| {
        Duration::try_from_secs_f64(seconds).ok().filter(|time| time.as_secs() <= MAX_SECONDS).ok_or_else(|| {
            miette!(
                code = "bad_input",
                help = format!("give from 0 to {MAX_SECONDS}"),
                "cannot watch for {seconds} seconds"
            )
        })
    };
    seconds.map(checked).transpose()
}

impl Tool for Observe {
    type Input = Input;
    type Output = Observation;
    const NAME: &str = "observe";
    const DESCRIPTION: &str = "Run a program or Node script in the sandbox, or watch a page or process over DevTools.\n\n\
        Gives output, exit, files and children, or scripts, requests and console; and the JavaScript functions that ran.";
    const EFFECT: Effect = Effect::Execute;
    const AUDIENCES: &[Audience] = Audience::ANALYSTS;
    /// An action runs outside any sandbox, so it is the user's to take.
    const USER_ONLY: &[&str] = &["reload", "click", "eval", "screenshot", "save_cases", "keep_secrets", "limit"];

    fn call(&self, context: &Context, input: Input) -> Result<Observation> {
        matcher(input.pattern.as_deref()).map(drop)?;
        let mut seen = Observation::default();
        if let Some(other) = input.other_action()? {
            context.progress("doing the action that is to be left out");
            let ran = other.observe(context, Observation::default())?.functions;
            seen.subtracted = Some(ran.into_iter().map(|function| function.id).collect());
        }
        input.observe(context, seen)
    }
}

impl Input {
    fn observe(&self, context: &Context, seen: Observation) -> Result<Observation> {
        match (&self.endpoint, &self.target) {
            (Some(endpoint), _) => attach::observe(context, self, endpoint, seen),
            (None, Some(name)) => program::observe(context, self, name, seen),
            (None, None) => {
                Err(miette!(code = "bad_input", help = "give a target or an endpoint", "there is nothing to observe"))
            }
        }
    }

    /// The same with `minus` for its action. It is of the first action's kind, so a model cannot act by it.
    fn other_action(&self) -> Result<Option<Self>> {
        let Some(action) = self.minus.clone() else { return Ok(None) };
        let (pattern, arguments, save_cases, screenshot, idle) = Default::default();
        let mut other = Self { pattern, arguments, save_cases, screenshot, idle, limit: Some(0), ..self.clone() };
        let unusable = |help: &str| {
            miette!(
                code = "bad_input",
                help = help,
                "{:?} cannot be the other action",
                self.minus.as_deref().unwrap_or_default()
            )
        };
        if self.eval.is_some() {
            other.eval = Some(action);
        } else if self.click.is_some() {
            other.click = Some(action);
        } else if self.endpoint.is_some() {
            return Err(unusable(
                "give the first action with --click or --eval; --idle leaves out what you do by hand first",
            ));
        } else if self.stdin.is_some() {
            other.stdin = Some(action);
        } else {
            other.args = shlex::split(&action).ok_or_else(|| unusable("quote its arguments as for a shell"))?;
        }
        Ok(Some(other))
    }
}

impl Observation {
    /// The first of a list: as many as the user asked for, or else as fit in one of so many parts of a page.
    fn first<T: Serialize>(&mut self, input: &Input, name: &'static str, parts: usize, all: Vec<T>) -> Vec<T> {
        self.totals.insert(name, all.len());
        match input.limit {
            None => Room::share(parts).fill(all),
            Some(limit) => all.into_iter().take(if limit == 0 { usize::MAX } else { limit }).collect(),
        }
    }

    fn add_recording(
        &mut self,
        context: &Context,
        input: &Input,
        app: Option<&App>,
        recording: Recording,
        ran: Vec<Ran>,
    ) -> Result<()> {
        let accepts = matcher(input.pattern.as_deref())?;
        let mut functions = Vec::new();
        let mut files: BTreeMap<String, Option<String>> = BTreeMap::new();
        for Ran { url, at, name, calls } in ran {
            context.cancel.check()?;
            let path = script_path(&url, input.endpoint.is_none());
            let file = files.entry(path.clone()).or_insert_with(|| app?.script_called(&path).ok()?.pop());
            let place = app.zip(file.as_ref()).and_then(|(app, file)| app.function_at(file, at).ok()?);
            let known = app.zip(place).and_then(|(app, place)| app.present(place).ok());
            let name = if name.is_empty() { "(anonymous)".into() } else { name };
            let function = match known {
                Some(known) => {
                    Function { id: known.id, name: known.name, calls, original: known.original.or(known.module), place }
                }
                None => Function { id: format!("{path}:{at}"), name, calls, original: None, place },
            };
            functions.push(function);
        }
        let mut parts = if input.endpoint.is_some() { [2, 6, 6, 8] } else { [4, 16, 16, 16] };
        if let Some(arguments) = recording.arguments {
            let counts = functions.iter().filter(|function| function.id == arguments.id).map(|function| function.calls);
            self.limitations.extend(arguments.limitations(counts.reduce(u64::saturating_add)));
            self.saved = arguments.save()?;
            parts[0] *= 2;
            self.arguments = Some(self.first(input, "arguments", parts[0], arguments.distinct));
        }
        if let Some(subtracted) = &self.subtracted {
            let all = functions.len();
            functions.retain(|function| !subtracted.contains(&function.id));
            ranking::rank(app, &mut functions);
            let count = all - functions.len();
            self.limitations.push(format!(
                "{count} functions ran in the other action too, and are left out. The likeliest of the rest are first."
            ));
        }
        functions.retain(|function| accepts(&function.name) || accepts(&function.id));
        self.functions = self.first(input, "functions", parts[0], functions);
        self.requests = self.first(input, "requests", parts[1], recording.requests);
        self.console = self.first(input, "console", parts[2], recording.console);
        self.scripts = self.first(input, "scripts", parts[3], recording.scripts.into_values().collect());
        Ok(())
    }

    fn add_run(&mut self, input: &Input, mut run: Run, mut trace: trace::Trace) {
        let scale = if self.totals.is_empty() { 1 } else { 2 };
        self.limitations.extend(run.stderr.contains("MODULE_NOT_FOUND").then(|| {
            "It lacked a module. To run a script with the files around it, name it as FOLDER!MEMBER.".to_owned()
        }));
        for (name, text, parts) in [("stdout", &mut run.stdout, 3), ("stderr", &mut run.stderr, 6)] {
            let total = text.len();
            let mut end = text.len().min(crate::PAGE_BYTES);
            while !Room::share(scale * parts).takes(&&text[..text.floor_char_boundary(end)]) {
                end = end * 7 / 8;
            }
            if end < total && input.limit != Some(0) {
                text.truncate(text.floor_char_boundary(end));
                self.limitations.push(format!("Its {name} is cut from {total} bytes."));
            }
        }
        self.children = self.first(input, "children", 8 * scale, std::mem::take(&mut trace.children));
        self.connections =
            self.first(input, "connections", 32, std::mem::take(&mut trace.connections).into_iter().collect());
        self.files = self.first(input, "files", 3 * scale, trace.files());
        self.run = Some(run);
    }
}

/// A script's URL as a path that a target's member would end with.
fn script_path(address: &str, is_sandboxed: bool) -> String {
    let Ok(url) = url::Url::parse(address) else { return address.to_owned() };
    match url.to_file_path().ok().filter(|_| url.scheme() == "file") {
        Some(file) => {
            file.strip_prefix(sandbox::WORK).ok().filter(|_| is_sandboxed).unwrap_or(&file).display().to_string()
        }
        None if url.path().ends_with('/') => format!("{}index.html", &url.path()[1..]),
        None => url.path().trim_start_matches('/').to_owned(),
    }
}

impl Output for Observation {
    fn render(&self) -> String {
        let mut text = String::new();
        text.extend(self.page.iter().map(|page| format!("watched {} {:?} {}\n", page.kind, page.title, page.url)));
        text.extend(self.result.iter().map(|result| format!("result: {result}\n")));
        text.extend(self.screenshot.iter().map(|file| format!("screenshot: {}\n", file.display())));
        text.extend(self.saved.map(|count| format!("saved {count} new cases\n")));
        if let Some(run) = &self.run {
            let how = run
                .exit
                .map(|code| format!("exit status {code}"))
                .or(run.signal.map(|signal| format!("signal {signal}")));
            text += &(how.unwrap_or("stopped at the deadline".into()) + "\n");
            for (name, output) in
                [("stdout", &run.stdout), ("stderr", &run.stderr)].into_iter().filter(|one| !one.1.is_empty())
            {
                text.extend([format!("{name}:\n")].into_iter().chain(output.lines().map(|line| format!("  {line}\n"))));
            }
        }
        let function = |one: &Function| {
            format!(
                "{:>5}x  {}  {}{}",
                one.calls,
                one.id,
                one.name,
                one.original.as_ref().map(|at| format!("  from {at}")).unwrap_or_default()
            )
        };
        let request = |one: &Request| {
            format!(
                "{} {}  {} {}{}",
                one.method,
                one.url,
                one.kind,
                one.status.map(|status| status.to_string()).unwrap_or_default(),
                one.error
            )
        };
        let file = |one: &trace::File| {
            let access: Vec<_> = one.access.iter().map(|access| format!("{access:?}").to_lowercase()).collect();
            format!(
                "{}  {}{}",
                one.path,
                access.join(", "),
                one.size.map(|size| format!(", {size} bytes")).unwrap_or_default()
            )
        };
        let lists: [(&str, Vec<String>); 8] = [
            ("arguments", self.arguments.iter().flatten().map(Value::to_string).collect()),
            ("functions", self.functions.iter().map(function).collect()),
            ("requests", self.requests.iter().map(request).collect()),
            ("console", self.console.iter().map(|said| format!("{}: {}", said.level, said.text)).collect()),
            ("scripts", self.scripts.iter().map(|script| format!("{}  {} bytes", script.url, script.size)).collect()),
            ("children", self.children.iter().map(|line| format!("{line:?}")).collect()),
            ("connections", self.connections.clone()),
            ("files", self.files.iter().map(file).collect()),
        ];
        for (name, rows) in lists {
            let Some(total) = self.totals.get(name).filter(|total| **total > 0 || name == "functions") else {
                continue;
            };
            text += &if rows.len() < *total {
                format!("{name} (the first {} of {total}):\n", rows.len())
            } else {
                format!("{name} ({total}):\n")
            };
            text.extend(rows.iter().map(|row| format!("  {}\n", row.trim_end())));
        }
        text
    }

    fn limitations(&self) -> Vec<String> {
        self.limitations.clone()
    }
}
