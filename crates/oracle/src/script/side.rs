//! The host's hold on one side: its script, what is known of that, and the Node process that runs it.

use std::collections::BTreeSet;
use std::time::Duration;

use miette::{Result, miette};
use sandbox::{Command, Sandbox, frame};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};

use super::outcome::UNFINISHED;
use super::signature::Signature;
use super::source::{self, Import, Place, Probed, Question, Unbound};
use super::value::Value;
use crate::link::{Death, Link};

pub(super) const DEADLINE: Duration = Duration::from_secs(300);
/// The processor time that one case may take.
pub(super) const USUAL: Duration = Duration::from_secs(3);
pub(super) const PATIENT: Duration = Duration::from_secs(15);
/// Off UTC by a fraction of an hour, and with summer time, so that local time is not mistaken for UTC.
pub(super) const TIME_ZONE: &str = "America/St_Johns";
const PARTS: [&str; 5] = [
    include_str!("realm.js"),
    include_str!("inputs.js"),
    include_str!("values.js"),
    include_str!("world.js"),
    include_str!("probes.js"),
];

/// A script, and how to find the function in it if it does not set `entry` in its hook.
#[derive(Clone, Default)]
pub(crate) struct Loadable {
    pub text: String,
    /// For an original: the variable through which it reaches `realm.js`.
    pub hook: Option<String>,
    /// Exports to try, in order.
    pub names: Vec<String>,
    /// Whether the module itself will do, if it is a function; and its only export.
    pub whole: bool,
    pub guess: bool,
    /// For a rebuild: its source map, in base 64.
    pub map: Option<String>,
    pub rebuild: bool,
}

pub(super) struct Side<'a> {
    pub name: &'static str,
    pub sandbox: &'a Sandbox,
    pub text: String,
    pub probed: Probed,
    /// Whether a case has reached each mark.
    pub seen: Vec<bool>,
    /// What the realms noticed, by kind.
    pub notes: BTreeSet<(String, String)>,
    /// The imports that the signature declares, on this side or in the original.
    pub imports: Vec<Import>,
    /// The processor time that it has taken.
    pub spent: Duration,
    setup: Vec<u8>,
    link: Option<Link>,
}

/// A case's index, a probe, and the two values that it compared.
pub(super) type Hint = (usize, usize, Json, Json);

#[derive(Default, Deserialize)]
pub(super) struct Ran {
    /// As JSON. They stop at a case that took too long.
    pub outcomes: Vec<String>,
    /// A case's index, and a mark that it was the first to reach.
    pub news: Vec<(usize, usize)>,
    pub hints: Vec<Hint>,
    /// A case that came out in two ways.
    pub unstable: Option<usize>,
}

#[derive(Default, Deserialize)]
pub(super) struct Planted {
    pub caught: Option<usize>,
    pub acted: Vec<usize>,
    pub hints: Vec<Hint>,
}

/// A number that one of some cases rounded, or cut to 32 bits.
#[derive(Clone, Deserialize)]
pub(super) struct Cut {
    pub case: usize,
    pub operand: f64,
    pub rounded: bool,
}

/// A function that ran: its whole, and then the blocks that ran more or less often, each with its count.
#[derive(Deserialize)]
pub(super) struct Counted {
    pub entry: bool,
    pub blocks: Vec<(Place, u64)>,
}

fn written(cases: &[Value]) -> Vec<Json> {
    // A case is never one of the values that a lone `$` key stands for.
    let one = |case: &Value| case.write().get_mut("$object").map(Json::take).unwrap_or_else(|| case.write());
    cases
        .iter()
        .map(|case| if matches!(case, Value::Object(fields) if fields.len() == 1) { one(case) } else { case.write() })
        .collect()
}

impl<'a> Side<'a> {
    /// The inner error says why the script does not give the function. A rebuild is given the original's `imports`.
    pub(super) fn start(
        sandbox: &'a Sandbox,
        script: &Loadable,
        signature: &Signature,
        mut imports: Vec<Import>,
    ) -> Result<Result<Self, String>> {
        let Loadable { text, hook, names, whole, guess, map, rebuild } = script;
        let mut text = text.clone();
        if !signature.globals.is_empty() {
            match source::ask::<Unbound>(sandbox, &Question::Unbind { text, names: signature.globals.clone() })? {
                Ok(unbound) => {
                    text = unbound.text;
                    imports.extend(unbound.imports);
                }
                Err(why) => return Ok(Err(why)),
            }
        }
        let mut probed: Probed = match source::ask(sandbox, &Question::Probe { text: text.clone() })? {
            Ok(probed) => probed,
            Err(why) => return Ok(Err(why)),
        };
        let promises = ["Promise", "async", "then", "queueMicrotask"].iter().any(|word| text.contains(word));
        // These are parameters. An empty pattern takes an argument, and gives it no name.
        let hooks = [probed.hook.clone(), hook.clone().unwrap_or_else(|| "{}".into())];
        let setup = json!({
            "parts": PARTS, "plain": text, "probed": std::mem::take(&mut probed.text), "marks": probed.marks.len(),
            "globals": probed.globals, "regexes": probed.regexes, "promises": promises, "signature": signature.describe(),
            "names": names, "whole": whole, "guess": guess, "map": map, "hooks": hooks, "imports": imports,
        });
        let mut side = Self {
            name: if *rebuild { "the rebuild" } else { "the original" },
            sandbox,
            text,
            seen: vec![false; probed.marks.len()],
            probed,
            notes: BTreeSet::new(),
            imports,
            spent: Duration::ZERO,
            setup: setup.to_string().into_bytes(),
            link: None,
        };
        Ok(side.open()?.map(|()| side))
    }

    fn open(&mut self) -> Result<Result<(), String>> {
        let node = Command::new("node").args(["-e", include_str!("runner.js")]).env("TZ", TIME_ZONE);
        // In a container the system's file is there and may not be read, and then Node does not start.
        let node = node.env("OPENSSL_CONF", "/dev/null");
        let help = "install it for the whole system: apt install nodejs esbuild";
        let link = Link::open(self.sandbox, &node);
        let link = self.link.insert(
            link.map_err(|why| miette!(code = "missing_program", help = help, "JavaScript needs node: {why}"))?,
        );
        link.send(DEADLINE, |to| frame::write_bytes(to, &self.setup));
        Ok(self.receive().unwrap_or_else(|death| Err(death.to_string())))
    }

    fn receive<T: DeserializeOwned>(&mut self) -> Result<T, Death> {
        let mut link = self.link.take().ok_or(Death { exit: None, said: String::new() })?;
        let mut bytes = Vec::new();
        let (answer, notes, milliseconds): (T, Vec<_>, u64) = link.receive(DEADLINE, |from| {
            frame::read_bytes(from, &mut bytes).and_then(|()| Ok(serde_json::from_slice(&bytes)?))
        })?;
        self.notes.extend(notes);
        self.spent += Duration::from_millis(milliseconds);
        self.link = Some(link);
        Ok(answer)
    }

    /// A process that has died, as one that runs out of memory does, is started again.
    fn send(&mut self, request: &Json) -> Result<()> {
        if self.link.is_none() {
            self.open()?.map_err(|why| self.failed(why))?;
        }
        for link in self.link.iter_mut() {
            link.send(DEADLINE, |to| frame::write_bytes(to, request.to_string().as_bytes()));
        }
        Ok(())
    }

    fn failed(&self, why: impl std::fmt::Display) -> miette::Report {
        miette!(code = "runner_failed", "{} cannot be run: {why}", self.name)
    }

    fn ask<T: DeserializeOwned>(&mut self, request: &Json) -> Result<T> {
        self.send(request)?;
        self.receive().map_err(|death| self.failed(death))
    }

    /// Runs the cases in one realm on each side, side by side. Without `learn` they leave no mark.
    pub(super) fn run_both(sides: &mut [Self; 2], cases: &[Value], learn: bool) -> Result<[Ran; 2]> {
        let request = json!({ "do": "run", "cases": written(cases), "learn": learn });
        sides.iter_mut().try_for_each(|side| side.send(&request))?;
        Ok(sides.each_mut().map(|side| {
            let mut ran: Ran = side.receive().unwrap_or_default();
            ran.news.retain(|(_, mark)| side.seen.get_mut(*mark).is_some_and(|seen| !std::mem::replace(seen, true)));
            ran
        }))
    }

    /// The outcome of one case, in a realm of its own and with no probes.
    pub(super) fn alone(&mut self, case: &Value, limit: Duration) -> Result<String> {
        let cases = written(std::slice::from_ref(case));
        self.send(&json!({ "do": "alone", "cases": cases, "limit": limit.as_secs_f64() * 1000.0 }))?;
        Ok(self.receive().unwrap_or_else(|_| UNFINISHED.into()))
    }

    /// `None` if the fault brought the process down, which catches it.
    pub(super) fn plant(&mut self, mark: usize, loaded: bool, cases: &[Value]) -> Result<Option<Planted>> {
        let probe = self.probed.marks[mark].probe;
        self.send(&json!({ "do": "plant", "cases": written(cases), "mark": mark, "probe": probe, "loaded": loaded }))?;
        Ok(self.receive().ok())
    }

    pub(super) fn cuts(&mut self, cases: &[Value]) -> Result<Vec<Cut>> {
        self.ask(&json!({ "do": "cuts", "cases": written(cases) }))
    }

    pub(super) fn count(&mut self, cases: &[Value]) -> Result<Vec<Counted>> {
        self.ask(&json!({ "do": "survey", "cases": written(cases) }))
    }

    /// For modules that have been given their probes.
    pub(super) fn measure_wasm(&mut self, cases: &[Value], plants: bool) -> Result<super::wasm::Measured> {
        self.ask(&json!({ "do": "wasm", "cases": written(cases), "plants": plants }))
    }

    pub(super) fn locate(&mut self, offsets: &[u32]) -> Result<Vec<String>> {
        self.ask(&json!({ "do": "locate", "offsets": offsets }))
    }

    pub(super) fn noted(&self, kind: &str) -> Vec<&str> {
        self.notes.iter().filter(|(own, _)| own == kind).map(|(_, text)| text.as_str()).collect()
    }

    pub(super) fn quote(&self, (start, end): Place) -> &str {
        self.text.get(start as usize..(end as usize).min(self.text.len())).unwrap_or_default()
    }
}
