//! `decompile`: a function's dossier: pseudocode, callers, callees, strings and constants.

use std::time::Duration;

use miette::{Result, miette};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use target::{Address, Constant, DECOMPILE_DEADLINE, Function, Line, Target};

use super::some_of;
use crate::{Audience, Context, Effect, Output, Page, Paging, Tool};

/// The most callers, callees, strings or constants in one dossier.
const SHOWN: usize = 30;
pub(super) const MAX_FUNCTIONS: usize = 1000;
/// A model gets a long function in parts of about this many bytes.
const PART_BYTES: usize = 9 * 1024;

pub struct Decompile;

#[derive(clap::Args, Deserialize, Serialize, JsonSchema)]
pub struct Input {
    /// A path, ARCHIVE!MEMBER, or a program or library name
    pub(super) target: String,
    /// Names, addresses or ids
    #[arg(required = true, value_name = "FUNCTION")]
    pub(super) functions: Vec<String>,
    /// Show each line's address
    #[arg(long)]
    #[serde(default)]
    pub(super) addresses: bool,
    /// Time for each function before its disassembly is given instead; 20 by default
    #[arg(long, value_name = "S")]
    pub(super) seconds: Option<f64>,
    #[command(flatten)]
    #[serde(flatten)]
    pub(super) paging: Paging,
}

#[derive(Clone, Serialize)]
struct Literal {
    address: Address,
    text: String,
}

#[derive(Clone, Serialize)]
struct Dossier {
    #[serde(flatten)]
    function: Function,
    source: String,
    /// `pseudocode`, or `disassembly` when that is all there is.
    language: &'static str,
    /// The number of the first line of `source`, where a function comes in parts.
    first_line: usize,
    lines: Vec<Line>,
    callers: Vec<String>,
    callees: Vec<String>,
    strings: Vec<Literal>,
    constants: Vec<Constant>,
    #[serde(skip)]
    limitations: Vec<String>,
}

#[derive(Serialize)]
pub struct Dossiers {
    functions: Vec<Dossier>,
    #[serde(flatten)]
    page: Page,
    #[serde(skip)]
    addresses: bool,
    #[serde(skip)]
    limitations: Vec<String>,
}

impl Tool for Decompile {
    type Input = Input;
    type Output = Dossiers;
    const NAME: &str = "decompile";
    const DESCRIPTION: &str =
        "Show functions or classes as pseudocode or source, each with its callers, callees, strings and constants.";
    const EFFECT: Effect = Effect::Read;
    const AUDIENCES: &[Audience] = Audience::ANALYSTS;

    fn call(&self, context: &Context, input: Input) -> Result<Self::Output> {
        let deadline =
            input.seconds.map_or(Some(DECOMPILE_DEADLINE), |seconds| Duration::try_from_secs_f64(seconds).ok());
        let deadline = deadline.filter(|deadline| !deadline.is_zero() && deadline.as_secs() <= 3600);
        let deadline = deadline.ok_or_else(|| {
            miette!(
                code = "bad_input",
                help = "give more than 0 and at most 3600",
                "the number of seconds is out of range"
            )
        })?;
        if !(1..=MAX_FUNCTIONS).contains(&input.functions.len()) {
            return Err(miette!(
                code = "bad_input",
                help = "name from 1 to 1000",
                "{} functions were named",
                input.functions.len()
            ));
        }
        let target = context.open_target(&input.target)?;
        target.preload();
        let functions = input.functions.iter().map(|name| target.function(name)).collect::<Result<Vec<_>>>()?;
        let mut dossiers = Vec::new();
        for function in functions {
            context.cancel.check()?;
            let dossier = Dossier::of(&target, function, deadline)?;
            dossiers.extend(if context.caller.is_model() { dossier.in_parts() } else { vec![dossier] });
        }
        // The user named each function, so gets each one.
        let paging = Paging { limit: input.paging.limit.or(Some(0)), ..input.paging };
        let (functions, page) = paging.page(context, dossiers)?;
        let own = functions
            .iter()
            .flat_map(|dossier| dossier.limitations.iter().map(|line| format!("{}: {line}", dossier.function.name)));
        let limitations = target.summary.limitations.iter().cloned().chain(own).collect();
        Ok(Dossiers { functions, page, addresses: input.addresses, limitations })
    }
}

impl Dossier {
    fn of(target: &Target, function: Function, deadline: Duration) -> Result<Self> {
        let mut pseudocode = target.decompile_within(&function, deadline)?;
        let mut strings: Vec<Literal> = Vec::new();
        for reference in target.references_from(function.address.0..function.address.0.saturating_add(function.size))? {
            let address = Address(reference.to);
            let is_new = strings.len() <= SHOWN && strings.iter().all(|known| known.address != address);
            if let Some(text) = target.string_at(address)?.filter(|_| is_new) {
                let rest = text.text.get((reference.to - text.address) as usize..).unwrap_or(&text.text);
                strings.push(Literal { address, text: rest.chars().take(120).collect() });
            }
        }
        let names = |functions: Vec<Function>| functions.into_iter().map(|function| function.name).collect::<Vec<_>>();
        let mut callers = names(target.callers(&function)?);
        let mut callees = names(target.callees(&function)?);
        let counts = [
            ("callers", callers.len()),
            ("callees", callees.len()),
            ("strings", strings.len()),
            ("constants", pseudocode.constants.len()),
        ];
        let cut: Vec<_> = counts.iter().filter(|(_, count)| *count > SHOWN).map(|(what, _)| *what).collect();
        pseudocode
            .limitations
            .extend((!cut.is_empty()).then(|| format!("Only its first {SHOWN} {} are listed.", cut.join(" and "))));
        callers.truncate(SHOWN);
        callees.truncate(SHOWN);
        strings.truncate(SHOWN);
        pseudocode.constants.truncate(SHOWN);
        let language = if pseudocode.is_disassembly { "disassembly" } else { "pseudocode" };
        let target::Pseudocode { source, lines, constants, limitations, .. } = pseudocode;
        Ok(Self { function, source, language, first_line: 1, lines, callers, callees, strings, constants, limitations })
    }

    /// Cuts the source at line ends. The first part keeps the lists.
    fn in_parts(mut self) -> Vec<Self> {
        let source = std::mem::take(&mut self.source);
        let mut lines = std::mem::take(&mut self.lines).into_iter().peekable();
        let function = self.function.clone();
        let language = self.language;
        let mut parts = Vec::new();
        let mut part = self;
        let mut bytes = 0;
        for (line, number) in source.split_inclusive('\n').zip(1..) {
            if bytes > PART_BYTES {
                let (callers, callees, strings, constants, limitations) = Default::default();
                let next = Self {
                    function: function.clone(),
                    source: String::new(),
                    language,
                    first_line: number,
                    lines: Vec::new(),
                    callers,
                    callees,
                    strings,
                    constants,
                    limitations,
                };
                parts.push(std::mem::replace(&mut part, next));
                bytes = 0;
            }
            let mapped = lines.next_if(|mapped| mapped.line == number);
            bytes += line.len() + mapped.as_ref().map_or(0, |mapped| 16 + 8 * mapped.addresses.len());
            part.source += line;
            part.lines.extend(mapped);
        }
        parts.push(part);
        parts
    }

    fn render(&self, addresses: bool) -> String {
        let Function { name, address, size, .. } = &self.function;
        let mut text = match self.first_line {
            1 => {
                format!("// {name} at {address}{}\n", if *size > 0 { format!(", {size} bytes") } else { String::new() })
            }
            line => format!("// {name}, from line {line}\n"),
        };
        let strings = self.strings.iter().map(|Literal { address, text }| format!("{text:?} at {address}")).collect();
        let constant = |Constant { value, kind, address, used_at }: &Constant| match address {
            Some(address) => format!("{value} ({kind} at {address})"),
            None => format!("{value} (built at {used_at})"),
        };
        let lists = [
            ("callers", &self.callers),
            ("callees", &self.callees),
            ("strings", &strings),
            ("constants", &self.constants.iter().map(constant).collect()),
        ];
        for (title, items) in lists.into_iter().filter(|(_, items)| !items.is_empty()) {
            text += &format!("// {title}: {}\n", some_of(items.iter().map(String::as_str), SHOWN));
        }
        let mut mapped = self.lines.iter().peekable();
        for (line, number) in self.source.lines().zip(self.first_line..) {
            let first = mapped.next_if(|mapped| mapped.line == number).and_then(|mapped| mapped.addresses.first());
            text += &if addresses {
                format!("{:>12}  {line}\n", first.map(Address::to_string).unwrap_or_default())
            } else {
                format!("{line}\n")
            };
        }
        text
    }
}

impl Output for Dossiers {
    fn render(&self) -> String {
        let dossiers: Vec<_> = self.functions.iter().map(|dossier| dossier.render(self.addresses)).collect();
        dossiers.join("\n") + &self.page.render()
    }

    fn limitations(&self) -> Vec<String> {
        self.limitations.clone()
    }
}
