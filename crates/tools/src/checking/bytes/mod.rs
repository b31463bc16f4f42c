//! `match`: the byte oracle, for one function or for every address comment of a tree.

mod matched;
mod premises;
mod project;
mod units;
mod workshop;

use miette::{Result, miette};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(super) use self::matched::{Found, Matched};
pub(super) use self::premises::Present;
pub(super) use self::project::{fits, project_target};
pub(super) use self::workshop::{Workshop, Workshops};
use super::recheck::{self, Rechecked};
use super::saved::Saved;
use super::saving::filled;
use super::standing::Checks;
use super::{contradiction, paths};
use crate::{Audience, Context, Effect, Output, Status, Tool};

const KIND: &str = "match";

pub struct Match;

/// What is compared with what, by bytes. `checks/NAME.toml` may hold one.
#[derive(Clone, Debug, Default, clap::Args, Deserialize, Serialize, JsonSchema)]
pub struct ByteCheck {
    /// The linked original; the project's target unless given
    #[arg(long, value_name = "TARGET")]
    pub original: Option<String>,
    /// By name or address. Without one, every function that has an address comment
    #[arg(long)]
    pub function: Option<String>,
    /// A C or C++ file, or an ELF or COFF object; without `function`, a file or folder of the tree
    #[arg(long, value_name = "PATH")]
    pub rebuild: Option<String>,
    /// The rebuilt function's name, unless it is the original's, `rebuild`, or the only function
    #[arg(long, value_name = "NAME")]
    pub symbol: Option<String>,
    /// The compiler and its options; the project's, or else `cc -O2`
    #[arg(long, value_name = "COMMAND")]
    pub cc: Option<String>,
    /// A symbol map to use in place of the project's
    #[arg(long, value_name = "FILE")]
    pub symbols: Option<String>,
}

#[derive(clap::Args, Deserialize, Serialize, JsonSchema)]
pub struct Input {
    #[command(flatten)]
    #[serde(flatten)]
    check: ByteCheck,
    /// Keep the check in the project, as checks/NAME.toml
    #[arg(long, value_name = "NAME", requires = "function")]
    save: Option<String>,
    /// Run again whenever a file that it read is saved
    #[arg(long)]
    #[serde(default)]
    watch: bool,
}

/// The keys are the flags. Spelt out, since a flattened [`ByteCheck`] could not refuse a misspelt one.
#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct CheckFile {
    format: Option<u32>,
    kind: String,
    original: Option<String>,
    function: String,
    rebuild: String,
    symbol: Option<String>,
    cc: Option<String>,
    symbols: Option<String>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Outcome {
    One(Box<Matched>),
    Tree(Rechecked),
}

impl Tool for Match {
    type Input = Input;
    type Output = Outcome;
    const NAME: &str = "match";
    const DESCRIPTION: &str = "Compile a rebuild and compare its bytes with a function of the original, following every reference.\n\
        The verdict is `exact`; `differs`, with both listings and the first difference explained; or `unchecked`, with the \
        references that nothing settles. A declared sub_401000 or data_404000 means that address.";
    const EFFECT: Effect = Effect::Execute;
    const AUDIENCES: &[Audience] = Audience::CHECKERS;
    const USER_ONLY: &[&str] = &["save", "watch", "symbols"];

    fn call(&self, context: &Context, Input { check, save, .. }: Input) -> Result<Outcome> {
        if let Some(cc) = check.cc.as_deref().filter(|_| context.caller.is_model()) {
            matching::check_plain(cc)?;
        }
        if check.function.is_none() {
            return tree(context, &check).map(Outcome::Tree);
        }
        let comparison = check.comparison(context);
        let saved = save.as_deref().map(|name| Saved::for_saving(context, name, &comparison)).transpose()?;
        let kept = saved.as_ref().map(|saved| ByteCheck::of(context, saved)).transpose()?.flatten();
        let whole = filled(&check, &kept.unwrap_or_default())?;
        let mut workshop = Workshop::open(context, &whole, None)?;
        let mut matched = workshop.check(&whole)?;
        if let Some(saved) = saved {
            saved.store(context, &comparison, &check.file(|path| paths::relative(context, path)))?;
            matched.check = Some(saved.name.clone());
            matched.contradict(contradiction::rival(context, &matched)?);
        }
        Ok(Outcome::One(Box::new(matched)))
    }
}

fn tree(context: &Context, check: &ByteCheck) -> Result<Rechecked> {
    if check.symbol.is_some() || project::is_in_task(context) {
        return Err(miette!(code = "usage", help = "name the function in the original", "no function was given"));
    }
    let mut checks = Checks::of_tree(context, check)?;
    if checks.names.is_empty() {
        let help = "give --function, or put a comment such as `// FUNCTION: MAIN 0x401000` above each rebuilt function";
        let place = check.rebuild.clone().unwrap_or_else(|| context.project().display().to_string());
        return Err(miette!(code = "usage", help = help, "no function was given, and {place} has no address comment"));
    }
    let names = checks.names.clone();
    Ok(recheck::run(context, &mut checks, &names, false)?.without_passes())
}

impl ByteCheck {
    fn file(&self, path: impl Fn(&str) -> String) -> CheckFile {
        let Self { original, function, rebuild, symbol, cc, symbols } = self.clone();
        let (original, symbols) = (original.as_deref().map(&path), symbols.as_deref().map(&path));
        let (function, rebuild) = (function.unwrap_or_default(), path(&rebuild.unwrap_or_default()));
        CheckFile { format: Some(1), kind: KIND.into(), original, function, rebuild, symbol, cc, symbols }
    }

    /// As the text of `checks/NAME.toml`. Its paths must be relative to the project already.
    pub fn to_toml(&self) -> String {
        toml::to_string(&self.file(str::to_owned)).unwrap_or_default()
    }

    /// The saved check, with its paths made absolute, if it is one of this kind.
    pub(super) fn of(context: &Context, saved: &Saved) -> Result<Option<Self>> {
        if saved.document()?.get("kind").and_then(|kind| kind.as_str()) != Some(KIND) {
            return Ok(None);
        }
        let CheckFile { original, function, rebuild, symbol, cc, symbols, .. } = saved.parse()?;
        let within = |path: &str| paths::within(context, path);
        let (original, symbols) = (original.map(|name| paths::target(context, &name)), symbols.as_deref().map(within));
        Ok(Some(Self { original, function: Some(function), rebuild: Some(within(&rebuild)), symbol, cc, symbols }))
    }
}

impl Output for Outcome {
    fn render(&self) -> String {
        match self {
            Self::One(matched) => matched.render(),
            Self::Tree(rechecked) => rechecked.render(),
        }
    }

    fn limitations(&self) -> Vec<String> {
        if let Self::One(matched) = self { matched.limitations() } else { Vec::new() }
    }

    fn verdict(&self) -> Option<ledger::VerdictRecord> {
        if let Self::One(matched) = self { matched.verdict() } else { None }
    }

    fn status(&self) -> Status {
        match self {
            Self::One(matched) => matched.status(),
            Self::Tree(rechecked) => rechecked.status(),
        }
    }
}
