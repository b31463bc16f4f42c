//! What a whole rebuild came to.

use std::fmt;
use std::path::PathBuf;

use matching::Marker;
use miette::Result;
use serde::Serialize;
use target::Address;

use super::tree::{INCOMPLETE, LITERAL, built_name};
use crate::bytes::{ByteCheck, Workshop};
use crate::recheck::{self, Gate, Rechecked};
use crate::{Context, State};

#[derive(Serialize)]
pub struct Whole {
    pub out: PathBuf,
    /// What `make` gives, from the project's folder.
    built: String,
    functions: usize,
    passing: usize,
    proved: usize,
    literal: Vec<Remark>,
    /// The program stops at some place in each of these.
    incomplete: Vec<Remark>,
    #[serde(flatten)]
    pub rechecked: Rechecked,
}

#[derive(Serialize)]
struct Remark {
    function: String,
    address: Address,
    reason: String,
}

impl Whole {
    /// Runs the checks of the project that `context` is for. `out` is its folder as the user named it.
    pub fn check(context: &Context, out: PathBuf, gate: Gate<'_>) -> Result<Self> {
        let rechecked = recheck::call(context, recheck::Input::default(), gate)?;
        let workshop = Workshop::open(context, &ByteCheck::default(), None)?;
        let built = format!("build/{}", built_name(&workshop.original));
        let mut whole = Self {
            out,
            built,
            functions: 0,
            passing: 0,
            proved: 0,
            literal: Vec::new(),
            incomplete: Vec::new(),
            rechecked,
        };
        let standings: std::collections::HashMap<_, _> =
            whole.rechecked.standings().iter().map(|it| (&it.name, it)).collect();
        for comments in workshop.comments.chunk_by(|a, b| a.file == b.file) {
            let bytes = context.files.read(&context.project().join(&comments[0].file).to_string_lossy())?;
            let text = host::lossy_text(&bytes);
            let lines: Vec<&str> = text.lines().collect();
            for comment in comments.iter().filter(|comment| comment.marker == Marker::Function) {
                let standing = standings.get(&format!("{}:{:#x}", comment.module, comment.address));
                whole.functions += 1;
                whole.passing += usize::from(standing.is_some_and(|it| it.state <= State::Verified));
                whole.proved += usize::from(standing.is_some_and(|it| it.proved));
                let above = lines.iter().take(comment.line - 1).rev().take_while(|line| line.starts_with("//"));
                for (mark, list) in [(LITERAL, &mut whole.literal), (INCOMPLETE, &mut whole.incomplete)] {
                    let remark = |reason: &str| Remark {
                        function: comment.name.clone(),
                        address: Address(comment.address),
                        reason: reason.into(),
                    };
                    list.extend(above.clone().find_map(|line| line.strip_prefix(mark)).map(remark));
                }
            }
        }
        Ok(whole)
    }
}

impl fmt::Display for Whole {
    fn fmt(&self, text: &mut fmt::Formatter) -> fmt::Result {
        let Self { functions, passing, proved, built, .. } = self;
        writeln!(text, "Functions and sections of data:\n{}", self.rechecked)?;
        for Remark { function, reason, .. } in &self.incomplete {
            writeln!(text, "{function} is incomplete, and stops the program there: {reason}")?;
        }
        let literal = self.literal.len();
        writeln!(
            text,
            "{passing} of {functions} functions pass, and {proved} of those are proved. {literal} are literal translations."
        )?;
        writeln!(text, "`make -C {0}` gives {0}/{built}", self.out.display())
    }
}
