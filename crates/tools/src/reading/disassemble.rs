//! `disassemble`: a function's instructions.

use miette::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use target::{Function, Instruction};

use crate::{Audience, Context, Effect, Output, Page, Paging, Tool};

pub struct Disassemble;

#[derive(clap::Args, Deserialize, Serialize, JsonSchema)]
pub struct Input {
    /// A path, ARCHIVE!MEMBER, or a program or library name
    pub(super) target: String,
    /// A name, address or id
    pub(super) function: String,
    #[command(flatten)]
    #[serde(flatten)]
    pub(super) paging: Paging,
}

#[derive(Serialize)]
pub struct Listing {
    function: Function,
    instructions: Vec<Instruction>,
    #[serde(flatten)]
    page: Page,
    #[serde(skip)]
    limitations: Vec<String>,
}

impl Tool for Disassemble {
    type Input = Input;
    type Output = Listing;
    const NAME: &str = "disassemble";
    const DESCRIPTION: &str = "Show a function's instructions, with the names, strings and floats they use.";
    const EFFECT: Effect = Effect::Read;
    const AUDIENCES: &[Audience] = Audience::ANALYSTS;

    fn call(&self, context: &Context, input: Input) -> Result<Self::Output> {
        let target = context.open_target(&input.target)?;
        let function = target.function(&input.function)?;
        let (instructions, page) = input.paging.page(context, target.disassemble(&function)?)?;
        Ok(Listing { function, instructions, page, limitations: target.summary.limitations.clone() })
    }
}

impl Output for Listing {
    fn render(&self) -> String {
        let rows: String = self.instructions.iter().map(|instruction| format!("{instruction}\n")).collect();
        format!("{}:\n{rows}{}", self.function.name, self.page.render())
    }

    fn limitations(&self) -> Vec<String> {
        self.limitations.clone()
    }
}
