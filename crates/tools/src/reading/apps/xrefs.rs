//! `xrefs` of an app: the uses of a function, a class, a field, a variable, a resource or a constant.

use std::collections::HashSet;

use miette::{Result, miette};
use serde::Serialize;
use target::App;
use target::formats::{Code, FunctionKind, Reference, ReferenceKind, Topic};

use super::{ForApps, Room, Shown, clip, label, page};
use crate::Context;
use crate::reading::xrefs::{Input, Xrefs};

#[derive(Serialize)]
struct Use {
    from: String,
    kind: ReferenceKind,
    to: String,
    /// The function that `from` is in, and its id.
    function: String,
    id: String,
}

/// Whether `wanted` is a name, with or without its package. A script's variable is `name at file:line:column`.
fn is_called(name: &str, wanted: &str) -> bool {
    name.strip_suffix(wanted).is_some_and(|rest| rest.is_empty() || rest.ends_with(['.', '$', '/', ' ']))
        || name.strip_prefix(wanted).is_some_and(|rest| rest.starts_with(" at "))
}

/// What someone asked for the uses of.
struct Sought<'a> {
    code: &'a Code,
    as_written: &'a str,
    name: String,
    functions: HashSet<u32>,
    stand_ins: HashSet<u32>,
    /// What a call of unknown destination goes by: the names of methods, and the signatures of functions in tables.
    dispatched: HashSet<&'a str>,
    /// Each with a dot after it. A class is used wherever one of its methods is.
    classes: Vec<String>,
}

impl<'a> Sought<'a> {
    fn new(app: &'a App, as_written: &'a str) -> Result<Self> {
        let code = app.code()?;
        let resources = app.summary()?.facts.get(&Topic::Resources).map_or(&[][..], Vec::as_slice);
        let bare = as_written.trim_start_matches('@');
        let resource = resources.iter().find(|it| it.detail("id").is_some_and(|id| id == bare || it.name == bare));
        let name = resource.map_or(as_written.replace("::", "."), |it| format!("R.{}", it.name.replace('/', ".")));
        let found = app.candidates(as_written)?;
        let records = || found.iter().map(|one| &code.functions[*one as usize]);

        let mut dispatched: HashSet<_> = records().filter_map(|one| one.name.rsplit('.').next()).collect();
        dispatched.extend(as_written.rsplit(['.', ':']).next());
        for used in
            code.references.iter().filter(|used| used.kind == ReferenceKind::Address && found.contains(&used.to))
        {
            dispatched.insert(&code.functions[used.to as usize].signature);
        }
        let mut classes: HashSet<_> =
            records().filter(|one| one.kind == FunctionKind::Type).map(|one| &*one.name).collect();
        if found.is_empty() {
            // A class or a module from outside is known only by what is called of it.
            let imports = code.functions.iter().filter(|one| one.kind == FunctionKind::Import);
            let owners = imports.filter_map(|one| Some(one.name.rsplit_once('.')?.0.trim_end_matches('.')));
            classes.extend(owners.filter(|owner| is_called(owner, &name)));
        }
        let classes = classes.into_iter().map(|class| format!("{class}.")).collect();
        let stand_ins = app.stand_ins(&found)?;
        Ok(Self { code, as_written, name, functions: found.into_iter().collect(), stand_ins, dispatched, classes })
    }

    /// How a reference uses it, if it does.
    fn kind_of(&self, used: &Reference) -> Option<ReferenceKind> {
        let word = || &*self.code.words[used.to as usize];
        let is_in = |function: u32, class: &String| self.code.functions[function as usize].name.starts_with(class);
        let is_meant = match used.kind {
            kind if kind.is_to_function() && self.stand_ins.contains(&used.to) => {
                return Some(ReferenceKind::PossibleCall);
            }
            kind if kind.is_to_function() => {
                self.functions.contains(&used.to)
                    || self.classes.iter().any(|class| is_in(used.to, class) && !is_in(used.from, class))
            }
            ReferenceKind::Text | ReferenceKind::Number => word() == self.as_written,
            ReferenceKind::PossibleCall => self.dispatched.contains(word()),
            _ => is_called(word(), &self.name),
        };
        is_meant.then_some(used.kind)
    }
}

impl ForApps for Xrefs {
    fn target(input: &Input) -> &str {
        &input.target
    }

    fn answer(context: &Context, app: &App, input: Input) -> Result<Shown> {
        let code = app.code()?;
        let sought = Sought::new(app, &input.to)?;
        let mut uses: Vec<_> = code.references.iter().filter_map(|used| Some((used, sought.kind_of(used)?))).collect();
        let is_resource = sought.name.starts_with("R.") && sought.name != input.to;
        if uses.is_empty() && sought.functions.is_empty() && !is_resource {
            if input.to.contains(' ') {
                let help = "`search` and `strings --match` find a part of one";
                let text = clip(&input.to);
                return Err(miette!(code = "unknown_function", help = help, "no code uses the whole string {text:?}"));
            }
            app.functions_called(&input.to)?;
        }
        uses.sort_by_key(|(_, kind)| *kind == ReferenceKind::PossibleCall);
        let references = page(context, &input.paging, &uses, Room::share(1), |(used, kind)| {
            let to =
                if used.kind.is_to_function() { label(app, used.to)? } else { clip(&code.words[used.to as usize]) };
            let from = clip(&code.place(used.from, used.at));
            let user = app.record(used.from)?;
            Ok(Use { from, kind: *kind, to, function: clip(app.name_of(used.from)?), id: clip(&user.id) })
        })?;
        let row = |Use { from, kind, to, function, .. }: &Use| {
            let kind = serde_json::json!(kind).as_str().unwrap_or_default().replace('_', " ");
            let within = if from.starts_with(function) { String::new() } else { format!("  in {function}") };
            format!("{from}  {kind}{within}{}\n", if *to == input.to { String::new() } else { format!("  (of {to})") })
        };
        let mut notes = Vec::new();
        if is_resource {
            notes.push("These are its uses in code. XML files may use it too.");
        }
        if uses.is_empty() {
            notes.push("A name that is computed at run time leaves no reference.");
        }
        let shown = Shown::new(format!("{} references to {}\n", uses.len(), clip(&input.to)));
        Ok(shown.with("address", ()).page("references", references, row).noting(notes))
    }
}
