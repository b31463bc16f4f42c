//! Records the arguments of one JavaScript function, by a breakpoint that never pauses, and saves them as cases.

use std::collections::HashSet;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use miette::{Result, miette};
use serde_json::{Value, json};
use target::App;
use target::formats::{Entrance, FunctionKind, Position};

use super::{DevTools, Input};

pub(super) const BINDING: &str = "__reproveArguments";
const SPELL: &str = include_str!("arguments.js");
/// The breakpoint is removed after so many distinct calls, or so many in all.
const MOST: [usize; 2] = [1000, 10_000];

pub(super) struct Arguments {
    pub id: String,
    pub name: String,
    /// A regular expression for the URL of its script.
    url: String,
    entrance: Entrance,
    breakpoints: Vec<Value>,
    /// Each distinct list of arguments, in the order of the calls.
    pub distinct: Vec<Value>,
    known: HashSet<String>,
    calls: usize,
    unwritable: usize,
}

/// A path as a regular expression for its part of a URL.
fn spelled(path: &str) -> String {
    let letter = |letter: char| match letter {
        _ if letter.is_ascii_alphanumeric() => letter.to_string(),
        '/' | '!' => r"[/\\]".to_owned(),
        _ => {
            let units: String = letter.to_string().encode_utf16().map(|unit| format!(r"\u{unit:04x}")).collect();
            format!("(?:{units}|{})", letter.to_string().bytes().map(|byte| format!("%{byte:02X}")).collect::<String>())
        }
    };
    path.chars().map(letter).collect()
}

/// Matches a URL that ends with the script's path, or whose whole path is the end of the script's, unless it is more
/// like one of the `others`.
fn url_pattern<'a>(script: &str, others: impl Iterator<Item = &'a str>) -> String {
    const END: &str = "(?:[?#].*)?$";
    let mut tails: Vec<_> = script.match_indices(['/', '!']).map(|(at, _)| &script[at + 1..]).chain([script]).collect();
    tails.extend(tails.clone().into_iter().filter_map(|tail| tail.strip_suffix("index.html")));
    let mut longer = Vec::from_iter((!script.contains("node_modules/")).then(|| r".*node_modules[/\\]".to_owned()));
    for other in others.filter(|other| *other != script) {
        tails.retain(|tail| *tail != other);
        if other.strip_suffix(script).is_some_and(|rest| rest.ends_with(['/', '!']) && !rest.contains("node_modules/"))
        {
            longer.push(format!(r".*[/\\]{}{END}", spelled(other)));
        }
    }
    let not: String = longer.iter().map(|other| format!("(?!{other})")).collect();
    let tails = tails.into_iter().map(spelled).collect::<Vec<_>>().join("|");
    format!(r"^{not}(?:.*[/\\]{}|[\w+-]+://[^/]*/(?:{tails})){END}", spelled(script))
}

impl Arguments {
    /// What `input` asks to have recorded, if anything.
    pub fn wanted(input: &Input, app: Option<&App>) -> Result<Option<Self>> {
        let Some(wanted) = &input.arguments else { return Ok(None) };
        let bad = |why: String| miette!(code = "bad_input", help = "name a function of a script in TARGET", "{why}");
        let app = app.ok_or_else(|| bad(format!("{wanted} must be in a JavaScript target")))?;
        let function = app.function(wanted)?;
        let (record, (script, format)) = (app.present(function)?, app.file(function)?);
        if record.kind != FunctionKind::Function || !format.is_script() {
            return Err(bad(format!("{} is not a JavaScript function", record.name)));
        }
        let entrance = app.entrance(function)?;
        // A parser of the target wrote this, and it may run in the user's own process. These can call nothing.
        if !entrance.arguments.chars().all(|letter| letter.is_alphanumeric() || "_$[]{}:,.".contains(letter)) {
            return Err(bad(format!("the arguments of {} cannot be named", record.name)));
        }
        input.save_cases.as_deref().map(existing).transpose()?;
        let url = url_pattern(script, app.code()?.files.iter().map(|(path, _)| path.as_str()));
        let (breakpoints, distinct, known, calls, unwritable) = Default::default();
        Ok(Some(Self {
            id: record.id,
            name: record.name,
            url,
            entrance,
            breakpoints,
            distinct,
            known,
            calls,
            unwritable,
        }))
    }

    /// Sets the breakpoints, in the script as it is loaded now or later.
    pub fn start(&mut self, tools: &mut DevTools) -> Result<()> {
        tools.call("Runtime.addBinding", json!({"name": BINDING}))?;
        let Entrance { arguments, at, exits } = &self.entrance;
        let report = format!("({SPELL})({BINDING}, {arguments})");
        // A loop comes back to the first statement, so that counts only once between two exits.
        let enter =
            if exits.is_empty() { report } else { format!("{BINDING}.busy || ({BINDING}.busy = true, {report})") };
        let leave = format!("{BINDING}.busy = false");
        if !exits.is_empty() {
            tools.call("Runtime.evaluate", json!({"expression": leave, "silent": true}))?;
        }
        for (Position { line, column }, action) in exits.iter().map(|at| (*at, &leave)).chain([(*at, &enter)]) {
            let breakpoint = json!({
                "urlRegex": self.url,
                "lineNumber": line.saturating_sub(1),
                "columnNumber": column.saturating_sub(1),
                "condition": format!("({action}, false)"),
            });
            self.breakpoints.push(tools.call("Debugger.setBreakpointByUrl", breakpoint)?["breakpointId"].take());
        }
        Ok(())
    }

    fn is_full(&self) -> bool {
        self.distinct.len() >= MOST[0] || self.calls >= MOST[1]
    }

    /// Takes what the breakpoint said of one call.
    pub fn note(&mut self, tools: &mut DevTools, said: &str) -> Result<()> {
        if self.is_full() {
            return self
                .breakpoints
                .drain(..)
                .try_for_each(|id| tools.send("Debugger.removeBreakpoint", json!({"breakpointId": id})).map(drop));
        }
        self.calls += 1;
        match serde_json::from_str(said).ok().filter(Value::is_array) {
            Some(given) => self.distinct.extend(self.known.insert(said.to_owned()).then_some(given)),
            None => self.unwritable += 1,
        }
        Ok(())
    }

    /// `counted` is how often the function ran, by a count that does not depend on the breakpoint.
    pub fn limitations(&self, counted: Option<u64>) -> impl Iterator<Item = String> {
        let Self { name, calls, unwritable, .. } = self;
        let count = match counted {
            _ if self.is_full() => Some(format!("Only the first {calls} calls of {name} were recorded.")),
            None if *calls == 0 => Some(format!("No call of {name} was seen.")),
            Some(counted) if counted != *calls as u64 => {
                Some(format!("{name} ran {counted} times, but its arguments were seen {calls} times."))
            }
            _ => None,
        };
        let left_out = format!(
            "{unwritable} calls of {name} are left out: an argument was too large, or held a cycle, a getter, a symbol \
             or an object of the host's."
        );
        count.into_iter().chain((*unwritable > 0).then_some(left_out))
    }

    /// Adds the calls to those in a case file, and says how many are new.
    pub fn save(&self, file: &Path) -> Result<usize> {
        let (comments, mut cases) = existing(file)?;
        let (mut known, before) = (cases.iter().cloned().collect::<HashSet<_>>(), cases.len());
        cases.extend(self.distinct.iter().map(Value::to_string).filter(|case| known.insert(case.clone())));
        // In one array, since a file of one line such as `[[1], [2]]` would be read as two cases.
        let text = format!("{comments}[\n{}\n]\n", cases.join(",\n"));
        let write = || {
            let mut partial = tempfile::NamedTempFile::new_in(folder_of(file))?;
            partial.write_all(settings::redact(&text).as_bytes())?;
            partial.persist(file).map_err(|error| error.error)
        };
        write().map(|_| cases.len() - before).map_err(|error| unwritable(file, error))
    }
}

fn folder_of(file: &Path) -> PathBuf {
    Path::new(".").join(file.parent().unwrap_or(file))
}

fn unwritable(file: &Path, error: std::io::Error) -> miette::Report {
    let help = "name a file in a folder that you can write to";
    miette!(code = "unwritable_file", help = help, "cannot save cases in {}: {error}", file.display())
}

/// The comments and the cases that a file has already.
fn existing(file: &Path) -> Result<(String, Vec<String>)> {
    let bytes = match std::fs::read(file) {
        Err(error) if error.kind() == ErrorKind::NotFound && folder_of(file).is_dir() => oracle::cases::header().into(),
        read => read.map_err(|error| unwritable(file, error))?,
    };
    let cases = oracle::cases::parse(&file.display().to_string(), &bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    let comments = text.trim_start_matches('\u{feff}').lines().filter(|line| line.trim_start().starts_with('#'));
    Ok((comments.map(|line| format!("{line}\n")).collect(), cases.iter().map(|case| case.json.to_string()).collect()))
}
