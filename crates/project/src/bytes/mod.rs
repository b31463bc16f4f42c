//! Checks of bytes: of one function, or of every address comment of a tree.

mod matched;
mod premises;
mod project;
mod units;
mod workshop;

use miette::{Result, miette};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::matched::Matched;
pub(crate) use self::premises::Projects;
pub(crate) use self::project::{fits, project_target};
pub(crate) use self::workshop::{Workshop, Workshops};
use crate::Context;
use crate::recheck::{self, Gate, Rechecked};
use crate::saved::Saved;
use crate::saving::filled;
use crate::standing::Checks;
use crate::{contradiction, paths};

const KIND: &str = "match";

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

impl ByteCheck {
    /// Compares its one function. With `save`, keeps the check under that name.
    pub fn run(&self, context: &Context, save: Option<&str>) -> Result<Matched> {
        self.screen_command(context)?;
        let comparison = self.comparison(context);
        let saved = save.map(|name| Saved::for_saving(context, name, &comparison)).transpose()?;
        let kept = saved.as_ref().map(|saved| ByteCheck::of(context, saved)).transpose()?.flatten();
        let whole = filled(self, &kept.unwrap_or_default())?;
        let mut workshop = Workshop::open(context, &whole, None)?;
        let mut matched = workshop.check(&whole)?;
        if let Some(saved) = saved {
            saved.store(context, &comparison, &self.file(|path| paths::relative(context, path)))?;
            matched.check = Some(saved.name.clone());
            matched.contradict(contradiction::rival(context, &matched)?);
        }
        Ok(matched)
    }

    /// Compares each address comment below its `rebuild` whose verdict is stale.
    pub fn run_tree(&self, context: &Context, gate: Gate<'_>) -> Result<Rechecked> {
        self.screen_command(context)?;
        if self.symbol.is_some() || project::is_in_task(context) {
            return Err(miette!(code = "usage", help = "name the function in the original", "no function was given"));
        }
        let mut checks = Checks::of_tree(context, self)?;
        if checks.names.is_empty() {
            let help =
                "give --function, or put a comment such as `// FUNCTION: MAIN 0x401000` above each rebuilt function";
            let place = self.rebuild.clone().unwrap_or_else(|| context.project().display().to_string());
            return Err(miette!(
                code = "usage",
                help = help,
                "no function was given, and {place} has no address comment"
            ));
        }
        let names = checks.names.clone();
        Ok(recheck::run(context, &mut checks, &names, false, gate)?.without_passes())
    }

    fn screen_command(&self, context: &Context) -> Result<()> {
        match &self.cc {
            Some(cc) if context.caller.is_model() => matching::check_plain(cc),
            _ => Ok(()),
        }
    }

    fn file(&self, path: impl Fn(&str) -> String) -> CheckFile {
        let Self { original, function, rebuild, symbol, cc, symbols } = self.clone();
        let original = original.as_deref().map(&path);
        let symbols = symbols.as_deref().map(&path);
        let function = function.unwrap_or_default();
        let rebuild = path(&rebuild.unwrap_or_default());
        CheckFile { format: Some(1), kind: KIND.into(), original, function, rebuild, symbol, cc, symbols }
    }

    /// As the text of `checks/NAME.toml`. Its paths must be relative to the project already.
    pub fn to_toml(&self) -> String {
        toml::to_string(&self.file(str::to_owned)).unwrap_or_default()
    }

    /// The saved check, with its paths made absolute, if it is one of this kind.
    pub(crate) fn of(context: &Context, saved: &Saved) -> Result<Option<Self>> {
        if saved.document()?.get("kind").and_then(|kind| kind.as_str()) != Some(KIND) {
            return Ok(None);
        }
        let CheckFile { original, function, rebuild, symbol, cc, symbols, .. } = saved.parse()?;
        let within = |path: &str| paths::within(context, path);
        let original = original.map(|name| paths::target(context, &name));
        let symbols = symbols.as_deref().map(within);
        Ok(Some(Self { original, function: Some(function), rebuild: Some(within(&rebuild)), symbol, cc, symbols }))
    }
}
