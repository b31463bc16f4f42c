//! `functions`: lists a target's functions or imports.

use miette::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use target::Function;

use super::matcher;
use crate::{Audience, Context, Effect, Output, Page, Paging, Tool};

pub struct Functions;

#[derive(clap::Args, Deserialize, Serialize, JsonSchema)]
pub struct Input {
    /// A path, ARCHIVE!MEMBER, or a program or library name
    pub(super) target: String,
    /// A regular expression; case is ignored
    #[arg(long = "match", value_name = "RE")]
    #[serde(rename = "match")]
    pub(super) pattern: Option<String>,
    /// List imports instead
    #[arg(long)]
    #[serde(default)]
    pub(super) imports: bool,
    #[command(flatten)]
    #[serde(flatten)]
    pub(super) paging: Paging,
}

#[derive(Serialize)]
pub struct Listed {
    functions: Vec<Function>,
    #[serde(flatten)]
    page: Page,
    #[serde(skip)]
    limitations: Vec<String>,
}

impl Tool for Functions {
    type Input = Input;
    type Output = Listed;
    const NAME: &str = "functions";
    const DESCRIPTION: &str = "List functions: address, size and name. Unnamed ones are sub_ADDRESS.";
    const EFFECT: Effect = Effect::Read;
    const AUDIENCES: &[Audience] = Audience::ANALYSTS;

    fn call(&self, context: &Context, input: Input) -> Result<Self::Output> {
        let accepts = matcher(input.pattern.as_deref())?;
        let target = context.open_target(&input.target)?;
        let (functions, page) = input.paging.page(context, target.functions(input.imports, accepts)?)?;
        Ok(Listed { functions, page, limitations: target.summary.limitations.clone() })
    }
}

impl Output for Listed {
    fn render(&self) -> String {
        if self.page.total == 0 {
            return "no functions\n".into();
        }
        let row = |function: &Function| format!("{} {:>6}  {}\n", function.address, function.size, function.name);
        self.functions.iter().map(row).collect::<String>() + &self.page.render()
    }

    fn limitations(&self) -> Vec<String> {
        self.limitations.clone()
    }
}
