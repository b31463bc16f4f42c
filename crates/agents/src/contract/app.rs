//! Places in an app, where a function's id says more than an address.

use std::sync::Arc;

use miette::{Result, miette};
use target::App;
use target::formats::{Function, ReferenceKind};
use tools::Context;

use super::source::{Source, file_among};

/// Some functions of an app: one, or the overloads of a name.
pub struct Within {
    app: Arc<App>,
    functions: Vec<u32>,
}

impl Within {
    /// What a source names by `in` or by `address`, or else by `name`. `None` if its file is not an app.
    pub fn of(context: &Context, files: &[String], source: &Source, name: Option<&str>) -> Result<Option<Self>> {
        let Some(wanted) = source.function.as_deref().or(source.address.as_deref()).or(name) else { return Ok(None) };
        let file = file_among(source.file.as_ref(), files)?;
        match context.open_app(file)? {
            Some(app) => {
                let functions = app.functions_called(wanted)?;
                app.file(functions[0])?;
                Ok(Some(Self { app, functions }))
            }
            None if source.function.is_some() => Err(miette!("{file} is machine code; cite an `address`, not `in`")),
            None => Ok(None),
        }
    }

    /// Whether their code has this string or number. A script's function includes those written inside it.
    pub fn uses(&self, value: &str, is_text: bool) -> Result<bool> {
        let code = self.app.code()?;
        let is_it = target::number_test(value);
        // A script's minus sign is not part of its number.
        let is_its_size = target::number_test(value.trim_start_matches('-'));
        let holds = |outer: &Function, inner: &Function| {
            outer.file == inner.file
                && (outer.extent[0]..outer.extent[1]).contains(&inner.extent[0])
                && inner.size <= outer.size
        };
        Ok(code.references.iter().any(|used| {
            let from = &code.functions[used.from as usize];
            let word = || &*code.words[used.to as usize];
            let is_equal = match used.kind {
                ReferenceKind::Text => is_text && word() == value,
                ReferenceKind::Number => !is_text && (is_it(word()) || used.at.line > 0 && is_its_size(word())),
                _ => false,
            };
            is_equal
                && self.functions.iter().any(|own| *own == used.from || holds(&code.functions[*own as usize], from))
        }))
    }

    pub fn name(&self) -> Result<&str> {
        Ok(&self.app.record(self.functions[0])?.name)
    }
}
