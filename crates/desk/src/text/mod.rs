//! Text from targets and models, taken apart into spans that a face can style. No span holds markup or a control character.

mod code;
mod harmless;
mod markdown;
mod numbers;
mod paths;

pub use code::{DiffKind, DiffLine, Line, Span, Token, diff, highlight};
pub use harmless::{harmless, harmless_json};
pub use markdown::{Block, Inline, cited, markdown};
pub use numbers::{counted, grouped};
pub use paths::file_name;
