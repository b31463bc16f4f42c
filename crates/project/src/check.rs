//! A check: what is compared with what. `verify` takes one as its flags, and `checks/NAME.toml` holds one.

use miette::{Result, miette};
use oracle::{Counterexample, Function, Original, Program, Rebuild, Session, Subject};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::paths::file_name;
use crate::state::{State, Surroundings};
use crate::{Context, Files, Recorded};

#[derive(Clone, Debug, Default, PartialEq, clap::Args, Deserialize, Serialize, JsonSchema)]
pub struct Check {
    /// The original: a path, or the name of a program or system library
    #[arg(long, value_name = "TARGET")]
    pub original: String,
    /// The function in it, by name or address. Without one, whole programs are compared
    #[arg(long)]
    pub function: Option<String>,
    /// Leave it out for bytecode, or to check C in the original's place. For another language or data layout, its C prototype, with lengths on buffers: 'int f(const uint8_t in[n], size_t n, uint8_t out[16], const char *s)'. For JavaScript, a TypeScript signature
    #[arg(long, value_name = "PROTOTYPE")]
    pub signature: Option<String>,
    /// The inclusive range of an argument, such as n=0..4096
    #[arg(long, value_name = "NAME=LOW..HIGH")]
    #[serde(default)]
    pub domain: Vec<String>,
    /// A .c, .cpp, .rs, .py, .js, .ts, .java or .cs file; bytecode; an ELF library or program, a DLL or a #! script; or, with `build`, a folder
    #[arg(long, value_name = "PATH")]
    pub rebuild: String,
    /// The rebuilt function's name, unless it is the original's, `rebuild`, or the only function
    #[arg(long, value_name = "NAME")]
    pub symbol: Option<String>,
    /// A shell command, run in a copy of the rebuild, that writes the library or program to $OUT
    #[arg(long, value_name = "COMMAND")]
    pub build: Option<String>,
    /// For whole programs: a command line to try, with holes {int:A..B}, {text}, {path}, {a|b}, {file}
    #[arg(long, value_name = "TEMPLATE", allow_hyphen_values = true)]
    #[serde(default)]
    pub args: Vec<String>,
    /// For whole programs: a regular expression for output that is not compared
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    #[serde(default)]
    pub mask: Vec<String>,
    #[command(flatten)]
    #[serde(flatten)]
    pub runtime: crate::runtime::Runtime,
    #[command(flatten)]
    #[serde(flatten)]
    pub state: State,
}

/// A check whose original has been found and whose rebuild has been read.
pub struct Prepared {
    pub check: Check,
    pub original: Original,
    pub subject: Subject,
    pub rebuild: Rebuild,
}

pub(crate) struct CallersFiles<'a>(pub &'a dyn Files);

impl oracle::Files for CallersFiles<'_> {
    fn read(&self, path: &str) -> Result<Vec<u8>> {
        self.0.read(path)
    }

    fn list(&self, folder: &str) -> Result<Option<Vec<String>>> {
        Ok(self.0.list(folder).ok().filter(|files| files.iter().any(|file| !file.is_empty())))
    }
}

/// Does some work with the oracle on the caller's behalf.
pub fn with_session<T>(context: &Context, work: impl FnOnce(Session<'_>) -> T) -> T {
    work(Session { sandboxes: &context.sandboxes, progress: &*context.on_progress, cancel: context.cancel.flag() })
}

pub(crate) fn usage(message: &str, help: &str) -> miette::Report {
    miette!(code = "usage", help = help, "{message}")
}

/// A target under the name that it was given by, not as links resolve it: a program may act on its own name.
pub(crate) fn original(context: &Context, name: &str) -> Result<Original> {
    let path = context.target(name)?;
    Ok(Original { name: file_name(name), sha256: context.sha256(&path)?, path })
}

impl Check {
    /// Finds the original, and the function in it.
    pub fn locate(&self, context: &Context) -> Result<(Original, Subject)> {
        if let Some(located) = self.runtime.locate(context, self)? {
            let mixed = || usage("state, stubs and drivers are for functions", "leave them out");
            return (self.state == State::default()).then_some(located).ok_or_else(mixed);
        }
        let state = &self.state;
        let plain = State::default();
        let calls = self.function.is_some() || state.driver.is_some();
        match (&self.function, &self.signature) {
            _ if calls && !(self.args.is_empty() && self.mask.is_empty()) => {
                return Err(usage("args and mask are for whole programs", "leave them out, or leave out the function"));
            }
            (Some(_), _) | (_, Some(_)) if state.driver.is_some() => {
                return Err(usage("a driver makes its own calls", "leave out the function and the signature"));
            }
            (Some(_), None) => {
                let placed = crate::placed::locate(context, self)?;
                return Ok((original(context, &self.original)?, Subject::Placed(placed)));
            }
            _ if !calls
                && (self.signature.is_some()
                    || self.symbol.is_some()
                    || !self.domain.is_empty()
                    || *state != plain) =>
            {
                return Err(usage(
                    "a signature, a domain, a symbol or state needs a function",
                    "name the function in the original",
                ));
            }
            _ => {}
        }
        let original = original(context, &self.original)?;
        if !calls {
            let program = Program { args: self.args.clone(), masks: self.mask.clone(), ..Program::default() };
            return Ok((original, Subject::Program(program)));
        }
        let target = context.open_target(&self.original)?;
        let function = self.function.as_ref().map(|function| target.function(function)).transpose()?;
        let named = function.zip(self.signature.as_deref()).map(|(it, signature)| (it.name, it.address.0, signature));
        let surroundings = Surroundings { context, target: &target, header: state.header.as_deref() };
        let function = Function::declare(&original, named, &self.domain, &state.setup(context)?, &surroundings)?;
        Ok((original, Subject::Function(function)))
    }

    pub fn prepare(&self, context: &Context) -> Result<Prepared> {
        let (original, subject) = self.locate(context)?;
        Ok(Prepared { check: self.clone(), original, subject, rebuild: self.gather(context)? })
    }

    pub(crate) fn gather(&self, context: &Context) -> Result<Rebuild> {
        Rebuild::gather(&CallersFiles(&*context.files), &self.rebuild, self.symbol.as_deref(), self.build.as_deref())
    }

    /// The counterexamples to earlier rebuilds of the same thing that are cases of this check too.
    pub(crate) fn remembered(&self, context: &Context, original: &Original, subject: &Subject) -> Result<Vec<Value>> {
        let mut inputs = Vec::new();
        let records = context.ledger.differences(&original.sha256, subject.function().map(String::as_str))?;
        for Recorded { report, .. } in Recorded::all(records) {
            let Some(checked) = report.behaviour() else { continue };
            let Some(Counterexample { input, .. }) = &checked.report.counterexample else { continue };
            let is_alike = checked.args == self.args && checked.signature.is_some() == self.signature.is_some();
            if is_alike && subject.accepts(input) && !inputs.contains(input) {
                inputs.push(input.clone());
            }
        }
        Ok(inputs)
    }
}

impl Prepared {
    pub(crate) fn remembered(&self, context: &Context) -> Result<Vec<Value>> {
        self.check.remembered(context, &self.original, &self.subject)
    }
}
