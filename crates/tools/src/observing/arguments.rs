//! Records the arguments of one JavaScript function, by a breakpoint that never pauses, and saves them as cases.

use std::collections::HashSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use miette::{Result, miette};
use serde::Deserialize;
use serde_json::{Value, json};
use target::App;
use target::formats::{Entrance, FunctionKind, Position};

use super::withholding::Call;
use super::{DevTools, Input};

pub(super) const BINDING: &str = "__reproveArguments";
const SPELL: &str = include_str!("arguments.js");
/// The breakpoint is removed after so many distinct calls, or so many in all.
const MOST_DISTINCT: usize = 1000;
const MOST_CALLS: usize = 10_000;
/// The mode of a file that holds secrets.
const PRIVATE: u32 = 0o600;

/// What `arguments.js` says of one call.
#[derive(Deserialize)]
struct Reported {
    given: Vec<Value>,
    typed: Vec<String>,
}

pub(super) struct Arguments {
    pub id: String,
    pub name: String,
    /// A regular expression for the URL of its script.
    url: String,
    entrance: Entrance,
    breakpoints: Vec<Value>,
    /// Each distinct list of arguments, in the order of the calls, with no secret in it.
    pub distinct: Vec<Value>,
    known: HashSet<String>,
    calls: usize,
    unwritable: usize,
    /// How many calls had a secret.
    withheld: usize,
    file: Option<PathBuf>,
    /// The calls as they were, if the user wants those in the file.
    whole: Option<Vec<Value>>,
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
        let record = app.present(function)?;
        let (script, format) = app.file(function)?;
        if record.kind != FunctionKind::Function || !format.is_script() {
            return Err(bad(format!("{} is not a JavaScript function", record.name)));
        }
        let entrance = app.entrance(function)?;
        // A parser of the target wrote this, and it may run in the user's own process. These can call nothing.
        if !entrance.arguments.chars().all(|letter| letter.is_alphanumeric() || "_$[]{}:,.".contains(letter)) {
            return Err(bad(format!("the arguments of {} cannot be named", record.name)));
        }
        let file = input.save_cases.as_ref().map(|file| host::typed_path(Path::new("."), file));
        file.as_deref().map(existing).transpose()?;
        let url = url_pattern(script, app.code()?.files.iter().map(|(path, _)| path.as_str()));
        Ok(Some(Self {
            id: record.id,
            name: record.name,
            url,
            entrance,
            breakpoints: Vec::new(),
            distinct: Vec::new(),
            known: HashSet::new(),
            calls: 0,
            unwritable: 0,
            withheld: 0,
            file,
            whole: input.keep_secrets.then(Vec::new),
        }))
    }

    /// Sets the breakpoints, in the script as it is loaded now or later.
    pub fn start(&mut self, tools: &mut DevTools) -> Result<()> {
        tools.call("Runtime.addBinding", json!({"name": BINDING}))?;
        let Entrance { arguments, at, exits, .. } = &self.entrance;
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

    /// The calls that go into the file.
    fn kept(&self) -> &[Value] {
        self.whole.as_ref().unwrap_or(&self.distinct)
    }

    fn is_full(&self) -> bool {
        self.kept().len() >= MOST_DISTINCT || self.calls >= MOST_CALLS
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
        let Ok(Reported { given, typed }) = serde_json::from_str(said) else {
            self.unwritable += 1;
            return Ok(());
        };
        let mut screened = given.clone();
        Call { function: &self.name, parameters: &self.entrance.parameters, typed: &typed }.withhold(&mut screened);
        if screened != given {
            self.withheld += 1;
        }
        let screened = Value::Array(screened);
        if self.known.insert(screened.to_string()) {
            self.distinct.push(screened);
        }
        let given = Value::Array(given);
        if let Some(whole) = &mut self.whole
            && !whole.contains(&given)
        {
            whole.push(given);
        }
        Ok(())
    }

    /// `counted` is how often the function ran, by a count that does not depend on the breakpoint.
    pub fn limitations(&self, counted: Option<u64>) -> Vec<String> {
        let Self { name, calls, unwritable, withheld, .. } = self;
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
        let mut limitations = Vec::from_iter(count);
        if *unwritable > 0 {
            limitations.push(left_out);
        }
        if *withheld > 0 {
            let file = if self.whole.is_some() { "is only in the file of cases" } else { "is kept nowhere" };
            limitations.push(format!(
                "What may be a password or a token in {withheld} calls of {name} is withheld, as {:?} or 0, and {file}.",
                settings::secrets::MASK
            ));
        }
        limitations
    }

    /// Adds the calls to those in the case file, if there is one, and says how many are new.
    pub fn save(&self) -> Result<Option<usize>> {
        let Some(file) = &self.file else { return Ok(None) };
        let locked = host::UserFile::lock(file).map_err(|error| unwritable(file, error))?;
        let (comments, mut cases) = existing(file)?;
        let before = cases.len();
        let mut known: HashSet<_> = cases.iter().cloned().collect();
        let recorded = self.kept().iter().map(|case| settings::redact(&case.to_string()).into_owned());
        cases.extend(recorded.filter(|case| known.insert(case.clone())));
        // In one array, since a file of one line such as `[[1], [2]]` would be read as two cases.
        let text = format!("{comments}[\n{}\n]\n", cases.join(",\n"));
        let written = if self.whole.is_some() {
            locked.replace_with_mode(text.as_bytes(), PRIVATE)
        } else {
            locked.replace(text.as_bytes())
        };
        written.map_err(|error| unwritable(file, error))?;
        Ok(Some(cases.len() - before))
    }
}

fn unwritable(file: &Path, error: std::io::Error) -> miette::Report {
    let help = "name a file in a folder that you can write to";
    miette!(code = "unwritable_file", help = help, "cannot save cases in {}: {error}", file.display())
}

/// The comments and the cases that a file has already.
fn existing(file: &Path) -> Result<(String, Vec<String>)> {
    let bytes = match std::fs::read(file) {
        Err(error) if error.kind() == ErrorKind::NotFound && file.parent().is_some_and(Path::is_dir) => {
            oracle::cases::header().into()
        }
        read => read.map_err(|error| unwritable(file, error))?,
    };
    let cases = oracle::cases::parse(&file.display().to_string(), &bytes)?;
    let text = host::text(&bytes).map_err(|error| unwritable(file, error))?;
    let comments = text.lines().filter(|line| line.trim_start().starts_with('#'));
    Ok((comments.map(|line| format!("{line}\n")).collect(), cases.iter().map(|case| case.json.to_string()).collect()))
}
