//! A function checked in the original's place, with no signature. The `machine` crate runs both sides, in one worker:
//! the rebuild is only ever interpreted, so it cannot reach the comparison.

mod compiler;
mod shared;
mod sides;
pub(crate) mod solving;
pub(crate) mod worker;

use std::sync::Arc;

use machine::{CaseText, Domain, Index, Name};
use miette::Result;
use serde_json::Value as Json;

pub use self::compiler::Compiler;
pub use self::shared::{Compiled, Placer};
use self::sides::InPlace;
use self::worker::{Request, Worker};
use crate::search::{self, Known};
use crate::verdict::Record;
use crate::{Original, Rebuild, Search, Session};

/// The index of an original. It is read only when a check runs.
pub trait Indexed: std::fmt::Debug + Send + Sync {
    fn index(&self) -> Result<Index<'_>>;
}

#[derive(Clone, Debug)]
pub struct Placed {
    pub name: String,
    /// As in the original's file.
    pub address: u64,
    /// Other names that the rebuild's function may have.
    pub aliases: Vec<String>,
    /// What the user has said that names mean. The file's own names need no saying.
    pub names: Vec<Name>,
    pub domains: Vec<Domain>,
    pub compiler: Compiler,
    pub indexed: Arc<dyn Indexed>,
}

impl Placed {
    pub(crate) fn has_no_vectors(&self) -> miette::Report {
        let help = "give its C prototype, such as --signature 'uint32_t f(const uint8_t buf[len], size_t len)'";
        miette::miette!(code = "usage", help = help, "{} cannot be called without a signature", self.name)
    }
}

/// A case's keys and values, if it has the shape of a state.
pub(crate) fn state(case: &Json) -> Result<CaseText, String> {
    let fields = case.as_object().ok_or("a state is an object, such as {\"n\": 2}")?;
    let value = |(key, value): (&String, &Json)| match value {
        Json::Number(number) => Ok((key.clone(), number.to_string())),
        Json::String(text) => Ok((key.clone(), text.clone())),
        _ => Err(format!("{key} must be a whole number")),
    };
    fields.iter().map(value).collect()
}

fn json(state: CaseText) -> Json {
    let value = |text: String| text.parse::<i64>().map_or(Json::String(text), Json::from);
    Json::Object(state.into_iter().map(|(key, text)| (key, value(text))).collect())
}

/// Compiles the rebuild, and starts a worker that has both sides.
fn start(
    session: Session<'_>,
    original: &Original,
    placed: &Placed,
    rebuild: &Rebuild,
    search: &Search,
) -> Result<Worker> {
    // It reads the original while the compiler runs.
    let mut worker = Worker::start(session, original, &placed.indexed.index()?)?;
    let object = rebuild.object(
        session,
        original,
        &placed.compiler,
        rebuild.symbol().or(placed.aliases.first().map(String::as_str)).unwrap_or(&placed.name),
    )?;
    let usual = || [&placed.name].into_iter().chain(&placed.aliases).cloned().chain(["rebuild".into()]).collect();
    let subject = machine::Subject {
        address: placed.address,
        symbols: rebuild.symbol().map_or_else(usual, |symbol| vec![symbol.to_owned()]),
        guess: rebuild.symbol().is_none(),
        names: placed.names.clone(),
        stands_alone: search.solvable.is_some(),
    };
    worker.ask::<()>(&Request::Open {
        name: rebuild.name().to_owned(),
        object,
        subject,
        domains: placed.domains.clone(),
        trusts_domains: search.trusts_domains(),
        seed: search.seed,
    })?;
    Ok(worker)
}

pub(crate) fn verify(
    session: Session<'_>,
    original: &Original,
    placed: &Placed,
    rebuild: &Rebuild,
    search: &Search,
) -> Result<Record> {
    let mut worker = start(session, original, placed, rebuild, search)?;
    let known = Known::read(search, |case| {
        let state = state(case)?;
        let admitted =
            worker.ask::<Result<bool, String>>(&Request::Admits(state.clone())).map_err(|error| error.to_string())?;
        Ok(admitted?.then_some(sides::Case::State(state)))
    })?;
    let mut sides = InPlace::new(session, &mut worker, search.generate);
    sides.rebuild = Some(rebuild);
    search::run(session, search, known, sides)
}
