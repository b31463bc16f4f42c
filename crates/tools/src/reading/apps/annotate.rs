//! `annotate` in an app: a name and a comment for a function, a class or a module.

use miette::Result;
use target::{Annotations, App, Note};

use super::lists::heading;
use super::{Room, for_machine_code};
use crate::Context;
use crate::reading::annotate::{Input, Recorded, bad, check_name, imported_notes};

pub(crate) fn annotate(context: &Context, app: &App, input: Input) -> Result<Recorded> {
    let types = [
        ("--type", input.kind.is_some()),
        ("--types", input.types.is_some()),
        ("--variable", !input.variables.is_empty()),
    ];
    if let Some((option, _)) = types.into_iter().find(|(_, is_given)| *is_given) {
        return Err(for_machine_code(option, app));
    }
    let mut addition = Annotations::default();
    if let Some(file) = &input.import {
        addition.at = imported_notes(context, file, &app.sha256)?
            .ok_or_else(|| for_machine_code("a header or a symbol list", app))?
            .at;
    }
    let function = input.at.as_deref().map(|at| app.function(at)).transpose()?;
    let note = Note { name: input.name, comment: input.comment, ..Note::default() };
    if note != Note::default() {
        let function =
            function.ok_or_else(|| bad("there is no place to annotate", "name a function after the target"))?;
        note.name.iter().try_for_each(|name| check_name(name))?;
        addition.merge(Annotations { at: [(app.note_key(function)?, note)].into(), ..Annotations::default() });
    }
    let recorded = addition.at.len();
    let notebook = context.notebook();
    if recorded > 0 {
        notebook.add(&app.name, &app.sha256, addition)?;
    }
    if let Some(file) = &input.export {
        notebook.export(&app.name, &app.sha256, &host::typed_path(".".as_ref(), file))?;
    }
    let reopened = context.open_app(&input.target)?;
    let app = reopened.as_deref().unwrap_or(app);
    let mut all = app.annotated()?;
    let total = all.len();
    all.retain(|one| function.is_none_or(|function| function == *one));
    let lines = all.into_iter().map(|one| Ok(heading(&app.present(one)?) + "\n")).collect::<Result<Vec<_>>>()?;
    let mut room = if context.caller.is_model() { Room::share(1) } else { Room::unbounded() };
    let annotations = room.fill(lines).concat();
    Ok(Recorded { recorded, total, rewritten: 0, exported: input.export, annotations, limitations: Vec::new() })
}
