//! Comparing methods in bytecode: the JVM's, Dalvik's, .NET's and WebAssembly's.
//!
//! Each runtime has a thin runner, which puts probes in the code and reports what they see. All else is on the host.

mod findings;
mod foreign;
mod generate;
mod outcome;
mod pointers;
mod rough;
mod run;
mod runtime;
mod search;
mod seen;
mod shape;
mod side;
mod steer;

use std::path::PathBuf;

use miette::{Result, miette};
use serde_json::Value as Json;

use self::foreign::Foreign;
use self::outcome::Standard;
use self::run::{Rebuilt, Run};
pub use self::runtime::{Code, Runtime};
use self::shape::Shape;
use self::side::Side;
use crate::cases::Given;
use crate::search::Known;
use crate::verdict::Record;
use crate::{Function, Original, Rebuild, Search, Session};

#[derive(Clone, Debug)]
pub struct Method {
    /// With its class, and its parameters if it has overloads.
    pub name: String,
    pub code: Code,
    /// What its runner finds it by: a Java method's name and signature, a .NET token, or a function's index.
    pub entry: String,
    /// For WebAssembly, whose types do not tell a pointer from a number: a C prototype.
    pub prototype: Option<String>,
    pub domains: Vec<String>,
    /// A Python script that serves a DEX file's classes as class files.
    pub translator: &'static str,
    /// A folder in which to keep the compiled runners.
    pub cache: Option<PathBuf>,
}

impl Method {
    /// Without its class and its parameters.
    pub(crate) fn own_name(&self) -> &str {
        let name = self.name.split('(').next().unwrap_or_default();
        name.rsplit('.').next().unwrap_or_default()
    }

    fn start(&self, session: Session<'_>) -> Result<(Side, Shape)> {
        (session.progress)(&format!("loading {}", self.name));
        let mut side = Side::start(session, self, &self.code, vec![self.entry.clone()], None)?;
        let mut shape = Shape::described(&side.description, &self.name)?;
        if let Some(prototype) = &self.prototype {
            shape = shape.declared(&Function::on_host(self.own_name(), prototype, None)?.signature)?;
        } else if self.code.runtime == Runtime::Wasm {
            pointers::find(&mut side, &mut shape)?;
        }
        for domain in &self.domains {
            shape.restrict(domain)?;
        }
        Ok((side, shape))
    }

    fn start_rebuild(
        &self,
        session: Session<'_>,
        original: &Original,
        shape: &Shape,
        rebuild: &Rebuild,
    ) -> Result<(Rebuilt, Standard)> {
        let is_wasm = self.code.runtime == Runtime::Wasm;
        let Some(code) = rebuild.bytecode(session, original)? else {
            let foreign = Foreign::start(session, original, self, shape, rebuild)?;
            let standard = Standard { exceptions: false, identities: false, signless: is_wasm };
            return Ok((Rebuilt::Foreign(foreign.into()), standard));
        };
        let usual = [self.own_name(), "rebuild", "*"].map(String::from);
        let mut entry = vec![shape.params.len().to_string()];
        entry.extend(rebuild.symbol().map_or(usual.into(), |symbol| vec![symbol.to_owned()]));
        let side = Side::start(session, self, &code, entry, Some(original))?;
        findings::refuse_loaders(&side.sites)?;
        let theirs = Shape::described(&side.description, "the rebuild")?;
        let signless = shape.admits(&theirs, code.runtime == Runtime::Wasm).ok_or_else(|| {
            let help = "give it the original's parameters and result; an integer may be wider";
            miette!(code = "bad_rebuild", help = help, "the rebuild is {theirs}, and the original is {shape}")
        })?;
        let identities = !is_wasm && code.runtime != Runtime::Wasm;
        let standard = Standard { exceptions: code.runtime == self.code.runtime, identities, signless };
        Ok((Rebuilt::Probed(side.into()), standard))
    }
}

pub(crate) use outcome::respell as respell_outcome;

/// What one side does on each case.
pub(crate) fn observe(
    session: Session<'_>,
    original: &Original,
    method: &Method,
    rebuild: Option<&Rebuild>,
    cases: &[Json],
) -> Result<Vec<Json>> {
    let (ours, shape) = method.start(session)?;
    let (mut side, standard) = match rebuild {
        Some(rebuild) => method.start_rebuild(session, original, &shape, rebuild)?,
        None => (Rebuilt::Probed(ours.into()), Standard::EXACT),
    };
    let mut observed = Vec::new();
    for given in Given::numbered(cases) {
        session.check()?;
        let case = shape.read(&given.json).map_err(|why| given.wrong(&why))?;
        let ran = side.run(&shape, std::slice::from_ref(&case), run::MOST_FUEL)?;
        observed.extend(ran.iter().map(|ran| ran.outcome.show(&shape, &case, standard)));
    }
    Ok(observed)
}

pub(crate) fn verify(
    session: Session<'_>,
    original: &Original,
    method: &Method,
    rebuild: &Rebuild,
    search: &Search,
) -> Result<Record> {
    let (ours, shape) = method.start(session)?;
    let known = Known::read(search, |json| Ok(Some(shape.read(json)?).filter(|case| shape.holds(case))))?;
    let (theirs, standard) = method.start_rebuild(session, original, &shape, rebuild)?;
    let run = Run::new(session, search, &shape, (ours, theirs), standard, rebuild);
    crate::search::run(session, search, known, run)
}
