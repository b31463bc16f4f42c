//! Comparing JavaScript functions: a module's export, or a function lifted out of a bundle.

mod circumstance;
mod declared;
mod edges;
mod findings;
mod generate;
mod long;
mod original;
mod outcome;
mod pattern;
mod planting;
mod rough;
mod run;
mod search;
mod side;
mod signature;
mod solve;
pub(crate) mod source;
mod survey;
mod texts;
mod types;
mod value;
mod wasm;

use miette::{Result, miette};
use sandbox::Spec;
use serde_json::Value as Json;

pub(crate) use self::outcome::{abridged, respell as respell_outcome};
use self::run::Run;
pub(crate) use self::side::Loadable;
use self::side::{Side, USUAL};
pub use self::signature::Signature;
pub(crate) use self::solve::without_pieces;
use self::source::Import;
pub(crate) use self::texts::Texts;
use crate::cases::Given;
use crate::search::Known;
use crate::verdict::Record;
use crate::{Original, Rebuild, Search, Session};

#[derive(Clone, Debug)]
pub struct Script {
    /// An export, a name or an id.
    pub function: String,
    pub signature: Signature,
    /// The original's file, with the files of its package that it imports.
    pub sources: Rebuild,
    /// What a module that is itself the function may be called: its package's name, and its file's.
    pub own_names: Vec<String>,
    /// What the file's index knows: a byte of the function, if it has one by this name; and where a parameter of an
    /// AMD module is another module, the byte at which each starts.
    pub place: Option<u32>,
    pub imports: Vec<(u32, u32)>,
}

impl Script {
    pub(crate) fn accepts(&self, case: &Json) -> bool {
        matches!(self.signature.read_case(case), Ok(Some(_)))
    }
}

/// A float as a case spells it.
pub(crate) fn write_number(number: f64) -> Json {
    value::Value::Number(number).write()
}

fn start_rebuild<'a>(
    sandbox: &'a sandbox::Sandbox,
    loadable: &Loadable,
    script: &Script,
    imports: Vec<Import>,
) -> Result<Side<'a>> {
    let help = "export the function, and name it with --symbol unless it is the only export";
    let side = Side::start(sandbox, loadable, &script.signature, imports)?;
    side.map_err(|why| miette!(code = "cannot_load", help = help, "the rebuild cannot be called: {why}"))
}

/// What one side does on each case.
pub(crate) fn observe(
    session: Session<'_>,
    original: &Original,
    script: &Script,
    rebuild: Option<&Rebuild>,
    cases: &[Json],
) -> Result<Vec<Json>> {
    let prepared = rebuild.map(|rebuild| rebuild.prepare_script(session, original, script)).transpose()?;
    let own = session.sandboxes.open(Spec::default())?;
    let mut side = match &prepared {
        Some((loadable, sandbox)) if script.signature.globals.is_empty() => {
            start_rebuild(sandbox, loadable, script, Vec::new())?
        }
        Some((loadable, sandbox)) => {
            start_rebuild(sandbox, loadable, script, original::start(&own, original, script)?.0.imports)?
        }
        None => original::start(&own, original, script)?.0,
    };
    let observe = |case: &Given| {
        let read =
            script.signature.read_case(&case.json).and_then(|case| case.ok_or("it does not fit the signature".into()));
        session.check()?;
        Ok(outcome::parse(&side.alone(&read.map_err(|why| case.wrong(&why))?, USUAL)?))
    };
    Given::numbered(cases).iter().map(observe).collect()
}

pub(crate) fn verify(
    session: Session<'_>,
    original: &Original,
    script: &Script,
    rebuild: &Rebuild,
    search: &Search,
) -> Result<Record> {
    let mut known = Known::read(search, |json| script.signature.read_case(json))?;
    let untyped = findings::untyped(&script.signature, &mut known.outside);
    (session.progress)(&format!("loading {}", original.name));
    let ours = session.sandboxes.open(Spec::default())?;
    let (first, map) = original::start(&ours, original, script)?;
    let (loadable, theirs) = rebuild.prepare_script(session, original, script)?;
    let second = start_rebuild(&theirs, &loadable, script, first.imports.clone())?;
    let mut run = Run::new(session, search, &script.signature, [first, second], map, rebuild);
    run.troubles.untyped = untyped;
    run.learn(true)?;
    crate::search::run(session, search, known, run)
}
