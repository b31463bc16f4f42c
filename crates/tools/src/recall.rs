//! `recall`: lets a model read an earlier result again.

use miette::{Result, miette};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Audience, Context, Effect, Output, PAGE_BYTES, Tool};

pub struct Recall;

#[derive(Deserialize, Serialize, JsonSchema)]
pub struct Input {
    /// An evidence id, such as ev_0123456789abcdef
    id: String,
    /// The byte of the text to start at
    #[serde(default)]
    offset: usize,
}

#[derive(Serialize)]
pub struct Recalled {
    id: String,
    tool: String,
    text: String,
    total: usize,
    next: Option<usize>,
    #[serde(skip)]
    limitations: Vec<String>,
}

impl Tool for Recall {
    type Input = Input;
    type Output = Recalled;
    const NAME: &str = "recall";
    const DESCRIPTION: &str = "Read an earlier tool result again, by its evidence id.";
    const EFFECT: Effect = Effect::Read;
    const AUDIENCES: &[Audience] = &[Audience::Client, Audience::Orchestrator, Audience::Specialist, Audience::Builder];

    fn call(&self, context: &Context, input: Input) -> Result<Recalled> {
        let evidence = context.ledger.evidence(&input.id)?;
        let text = &evidence.text;
        let total = evidence.text.len();
        if input.offset > total {
            return Err(miette!(code = "bad_cursor", "{} has only {total} bytes of text", input.id));
        }
        let start = text.floor_char_boundary(input.offset);
        let end = text.floor_char_boundary(start + PAGE_BYTES);
        Ok(Recalled {
            id: input.id,
            text: text[start..end].to_owned(),
            total,
            next: (end < total).then_some(end),
            tool: evidence.tool,
            limitations: evidence.limitations,
        })
    }
}

impl Output for Recalled {
    fn render(&self) -> String {
        let more = self.next.map(|next| format!("\n[{} bytes in all; go on at offset {next}]", self.total));
        format!("{} was a result of {}:\n{}{}", self.id, self.tool, self.text, more.unwrap_or_default())
    }

    fn limitations(&self) -> Vec<String> {
        self.limitations.clone()
    }
}
