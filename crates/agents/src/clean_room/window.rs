//! Room B's only view of the original: inputs, outputs, and a verdict with its numbers.
//!
//! Each answer is built from named fields, never by taking things out of the oracle's report, so what
//! that report gains later does not cross. The full report stays in the project's ledger.

use std::path::PathBuf;
use std::sync::Arc;

use miette::{Result, miette};
use oracle::{Counterexample, SpotKind};
use project::Check;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tools::{Audience, Catalog, Context, Failure, Files};

use super::filter::Filter;
use super::interface::Interface;
use super::state;
use crate::event::Event;
use crate::halt::Halt;
use crate::seat::{Seat, agent_tool};
use crate::second_look::{CASES, with_cases};
use crate::vectors;

/// Errors that are about room B's own input. Any other might describe the original.
const OWN_MISTAKES: [&str; 8] =
    ["usage", "bad_input", "bad_case", "bad_args", "bad_rebuild", "sandbox_file", "too_large", "does_not_compile"];

pub struct Window {
    seat: Arc<Seat>,
    pub interface: Interface,
    filter: Filter,
}

pub fn add_tools(catalog: &mut Catalog, window: &Arc<Window>) {
    catalog.add_for_models(Verify(window.clone()));
    catalog.add_for_models(RunOriginal(window.clone()));
    catalog.add_for_models(ReplayVectors(window.clone()));
}

impl Window {
    pub fn new(seat: Arc<Seat>, interface: Interface, filter: Filter) -> Window {
        Window { seat, interface, filter }
    }

    /// Records that `text` goes to room B.
    pub fn cross(&self, what: &str, text: String) -> Result<String> {
        self.seat.run.record(Event::Crossed { what: what.to_owned(), text: text.clone() })?;
        Ok(text)
    }

    /// The context in which the target can be named. Nothing that it gives may reach room B as it is.
    pub fn far_side(&self) -> Context {
        let mut context = self.seat.run.context.clone();
        context.files = Arc::new(BothSides { seat: self.seat.clone() });
        (context.caller, context.task) = (Audience::Orchestrator, self.seat.context.task);
        context
    }

    /// Does `work` on the far side, and lets its answer cross.
    fn through(&self, what: &str, cases: &[Value], work: impl FnOnce(&Context) -> Result<String>) -> Result<String> {
        let report = match work(&with_cases(&self.far_side(), cases)) {
            Ok(text) => return self.cross(what, text),
            Err(report) => report,
        };
        let Failure { code, message, .. } = Failure::from(&report);
        let message = match code.as_str() {
            "shortcut" => "the rebuild is refused: it must do the work in its own source, with no assembly".into(),
            "cannot_run" | "unknown_symbol" if message.starts_with("the rebuild") => {
                "the rebuild cannot be loaded: does it define the function under its given name, and all that it calls?"
                    .into()
            }
            "bad_domain" => "a domain names what your rebuild does not: call its parameters as the domains do".into(),
            code if OWN_MISTAKES.contains(&code) => message,
            _ => return Err(Halt::fatal(report)),
        };
        Err(miette!(code = code, "{}", self.cross(what, message)?))
    }
}

/// The task's targets, with room B's own files.
struct BothSides {
    seat: Arc<Seat>,
}

impl Files for BothSides {
    fn target(&self, name: &str) -> Result<PathBuf> {
        let path = self.seat.run.subject.files.get(&crate::workspace::relative(name));
        path.cloned().ok_or_else(|| miette!(code = "unknown_target", "{name} is not a target"))
    }

    fn read(&self, path: &str) -> Result<Vec<u8>> {
        self.seat.saved_file(path)
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.seat.workspace.list(&crate::hands::inside(folder)?)
    }
}

#[derive(Deserialize, Serialize, JsonSchema)]
pub struct VerifyInput {
    /// Which function, when you are to rebuild several things. Leave it out for the whole program
    function: Option<String>,
    /// Your main source file in /work: C, C++, Rust, Python, JavaScript or TypeScript
    rebuild: String,
    /// How long to search for a difference
    seconds: Option<f64>,
    /// Inputs to try besides the vectors and the generated ones, as for `run_original`
    #[serde(default)]
    inputs: Vec<Map<String, Value>>,
    /// For a whole program: further command lines, with the holes {int:A..B}, {text}, {path}, {a|b} and {file}
    #[serde(default)]
    args: Vec<String>,
}

agent_tool!(
    Verify(Window),
    "verify",
    Execute,
    verify(VerifyInput),
    "Run your rebuild and the original on the same generated inputs, and get a verdict: differs, weak or verified."
);

fn verify(window: &Window, _: &Context, input: VerifyInput) -> Result<String> {
    let part = window.interface.part(input.function.as_ref())?;
    let vectors = part.vectors.iter().map(|vector| vector.input.clone());
    let cases: Vec<Value> = vectors.chain(input.inputs.into_iter().map(Value::Object)).collect();
    let mut request = json!({
        "original": part.callee.original,
        "rebuild": input.rebuild,
        "seconds": input.seconds,
        "cases": (!cases.is_empty()).then_some(CASES),
    });
    match &part.callee.function {
        Some(function) => {
            (request["function"], request["signature"]) = (json!(function), json!(part.callee.signature));
            (request["symbol"], request["domain"]) = (json!(part.name), json!(part.domain));
        }
        None => request["args"] = json!([&part.command_lines[..], &input.args].concat()),
    }
    window.through("a verdict", &cases, |context| {
        let report = window.seat.run.catalog.call(context, "verify", &request)?.report()?;
        let checked = report.behaviour().ok_or_else(|| miette!("verify gave no verdict on behaviour"))?;
        let found = match &checked.report.counterexample {
            Some(found) if part.is_in_place() => {
                let source = window.seat.saved_file(&input.rebuild)?;
                state::describe(found, &String::from_utf8_lossy(&source), &window.filter)
            }
            Some(Counterexample { input, original, rebuild, .. }) => {
                format!("input:    {input}\noriginal: {original}\nrebuild:  {rebuild}")
            }
            None => summary(&checked.report),
        };
        Ok(format!("{}: {}, after {} cases\n{found}", report.verdict(), part.title(), checked.report.cases))
    })
}

/// Of a report with no counterexample.
fn summary(report: &oracle::Report) -> String {
    if report.proved {
        return "It is proved equal to the original.\n".into();
    }
    let oracle::Report { coverage, planted, .. } = report;
    let mut text =
        format!("The cases took {} of the {} ways through the original's conditions, ", coverage.taken, coverage.total);
    text += &format!("and caught {} of {} planted faults.\n", planted.caught, planted.total);
    let mut kinds = std::collections::BTreeSet::new();
    for spot in &report.blind_spots {
        kinds.insert(match spot.kind {
            SpotKind::Condition => {
                "some behaviour of the original was never reached; other `inputs` might reach it".to_owned()
            }
            SpotKind::RebuildCondition => {
                format!("a condition in your rebuild went only one way: {}", spot.line.as_deref().unwrap_or("?"))
            }
            SpotKind::Undecided => "a planted fault was never exercised; boundary `inputs` might do it".to_owned(),
            SpotKind::Unfinished => "the search did not finish; more `seconds` might help".to_owned(),
            SpotKind::Domain => {
                "the domain keeps some behaviour out of reach, which only the user can excuse".to_owned()
            }
            _ => "something could not be measured, which you cannot change".to_owned(),
        });
    }
    text + &kinds.iter().map(|kind| format!("blind spot: {kind}\n")).collect::<String>()
}

#[derive(Deserialize, Serialize, JsonSchema)]
pub struct RunInput {
    /// Which function, when you are to rebuild several things. Leave it out for the whole program
    function: Option<String>,
    /// For a function, each is an object with a value for each parameter. For a program, each is
    /// {"args": [...], "stdin": BYTES}. Bytes are "text", or {"hex": "00ff"} with an optional "repeat"
    inputs: Vec<Map<String, Value>>,
}

agent_tool!(
    RunOriginal(Window),
    "run_original",
    Execute,
    run_original(RunInput),
    "See what the original gives for inputs that you choose."
);

fn run_original(window: &Window, _: &Context, input: RunInput) -> Result<String> {
    let part = window.interface.part(input.function.as_ref())?;
    if part.is_in_place() {
        return Err(miette!(code = "bad_input", "{} has no signature, so only `verify` runs it", part.title()));
    }
    window.through("the original's outputs", &[], |context| {
        vectors::observe(context, &part.callee, input.inputs, (None, None))
    })
}

#[derive(Deserialize, Serialize, JsonSchema)]
pub struct ReplayInput {
    /// Which function, when you are to rebuild several things. Leave it out for the whole program
    function: Option<String>,
    /// Your main source file in /work
    rebuild: String,
}

agent_tool!(
    ReplayVectors(Window),
    "replay_vectors",
    Execute,
    replay_vectors(ReplayInput),
    "Run the vectors on your rebuild, and compare byte for byte. It shows every vector that fails, but gives no \
     verdict."
);

fn replay_vectors(window: &Window, _: &Context, input: ReplayInput) -> Result<String> {
    let part = window.interface.part(input.function.as_ref())?;
    let vectors: Vec<_> = part.vectors.iter().map(|vector| (part.callee.clone(), vector.clone())).collect();
    window.through("a replay of the vectors", &[], |context| {
        vectors::replay(context, &vectors, |check| Check {
            rebuild: input.rebuild.clone(),
            symbol: part.name.clone(),
            ..check
        })
    })
}
