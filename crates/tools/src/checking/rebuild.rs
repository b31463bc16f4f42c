//! `rebuild`: pseudocode to compilable C, and then `verify`, with no model.

use std::path::PathBuf;

use ledger::VerdictRecord;
use miette::{Result, miette};
use oracle::Subject;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::check::{Check, Prepared};
use super::checked::Checked;
use super::verify::{self, Effort};
use crate::{Audience, Context, Effect, Output, Tool};

pub struct Rebuild;

#[derive(clap::Args, Deserialize, Serialize, JsonSchema)]
pub struct Input {
    /// A path, or the name of a program or system library
    target: String,
    /// A name or an address
    function: String,
    /// Its C prototype, with lengths on buffers: 'int f(const uint8_t in[n], size_t n, uint8_t out[16], const char *s)'
    #[arg(long, value_name = "PROTOTYPE")]
    signature: Option<String>,
    /// The inclusive range of an argument, such as n=0..4096
    #[arg(long, value_name = "NAME=LOW..HIGH")]
    #[serde(default)]
    domain: Vec<String>,
    /// Write the C to this file, replacing it, and do not print it
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Only make the C, which needs no signature
    #[arg(long)]
    #[serde(default)]
    no_verify: bool,
    #[command(flatten)]
    #[serde(flatten)]
    effort: Effort,
}

#[derive(Serialize)]
pub struct Rebuilt {
    #[serde(flatten)]
    checked: Option<Checked>,
    source: String,
    out: Option<PathBuf>,
    #[serde(skip)]
    limitations: Vec<String>,
}

impl Tool for Rebuild {
    type Input = Input;
    type Output = Rebuilt;
    const NAME: &str = "rebuild";
    const DESCRIPTION: &str = "Turn a function into self-contained C, with no model, and verify that C against the original.\n\
        The C holds the callees and constant tables that the function needs, and defines it under the original's name.";
    const EFFECT: Effect = Effect::Execute;
    const AUDIENCES: &[Audience] = Audience::ANALYSTS;
    const USER_ONLY: &[&str] = &["out"];

    fn call(&self, context: &Context, input: Input) -> Result<Rebuilt> {
        let name = input.out.as_ref().map_or("the decompiled C".into(), |out| out.display().to_string());
        let (function, signature) = (Some(input.function.clone()), input.signature);
        let check = Check {
            original: input.target,
            function,
            signature,
            domain: input.domain,
            rebuild: name,
            ..Check::default()
        };
        let located = (check.signature.is_some() || !input.no_verify).then(|| check.locate(context)).transpose()?;
        let prototype = located.as_ref().and_then(|(_, subject)| match subject {
            Subject::Function(function) => function.c_prototype(),
            _ => None,
        });
        let target = context.open_target(&check.original)?;
        let function = target.function(&input.function)?;
        context.progress(&format!("decompiling {}", function.name));
        let target::Compilable { source, limitations } =
            target.compilable_with_limitations(&function, prototype.as_deref())?;
        if let Some(out) = &input.out {
            let unwritable = |why: String| {
                miette!(code = "unwritable_file", help = "choose another path", "cannot write {}: {why}", out.display())
            };
            if out.canonicalize().is_ok_and(|out| out == target.path) {
                return Err(unwritable("it is the original".into()));
            }
            std::fs::write(out, &source).map_err(|error| unwritable(error.to_string()))?;
        }
        let checked = located.filter(|_| !input.no_verify).map(|(original, subject)| {
            let rebuild = oracle::Rebuild::from_c(&check.rebuild, source.clone());
            verify::run(
                context,
                &Prepared { check, original, subject, rebuild },
                &[],
                &input.effort,
                true,
                context.caller.is_model(),
            )
        });
        Ok(Rebuilt { checked: checked.transpose()?, source, out: input.out, limitations })
    }
}

impl Output for Rebuilt {
    fn render(&self) -> String {
        match (&self.checked, &self.out) {
            (Some(checked), Some(_)) => checked.render(),
            (Some(checked), None) => format!("{}\n{}", self.source, checked.render()),
            (None, Some(out)) => format!("wrote {}", out.display()),
            (None, None) => self.source.clone(),
        }
    }

    fn limitations(&self) -> Vec<String> {
        let unchecked = || vec!["The C was neither compiled nor run.".into()];
        [self.limitations.clone(), self.checked.as_ref().map_or_else(unchecked, Checked::limitations)].concat()
    }

    fn verdict(&self) -> Option<VerdictRecord> {
        self.checked.as_ref()?.verdict()
    }
}
