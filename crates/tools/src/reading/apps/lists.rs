//! `functions`, `disassemble`, `strings` and `xrefs` of an app.

use std::collections::{BTreeMap, HashSet};

use miette::{Result, miette};
use serde::Serialize;
use target::formats::{FunctionKind, Instruction, Reference, ReferenceKind, Topic};
use target::{App, AppFunction};

use super::{ForApps, Room, Shown, clip, label, page};
use crate::Context;
use crate::reading::{disassemble, functions, matcher, strings, xrefs};

/// The most users that are named for one string.
const USERS: usize = 8;

pub(super) fn heading(function: &AppFunction) -> String {
    let AppFunction { id, name, signature, module, original, .. } = function;
    let named =
        if id.ends_with(&format!("{name}{signature}")) { String::new() } else { format!("  {name}{signature}") };
    let place = original.as_ref().or(module.as_ref()).map(|place| format!("  from {place}"));
    format!("{id}{named}{}", place.unwrap_or_default())
}

impl ForApps for functions::Functions {
    fn target(input: &functions::Input) -> &str {
        &input.target
    }

    fn needs_no_code(input: &functions::Input) -> bool {
        !input.imports
    }

    fn answer(context: &Context, app: &App, input: functions::Input) -> Result<Shown> {
        let accepts = matcher(input.pattern.as_deref())?;
        let listed = (0..).zip(&app.code()?.functions).filter(|(_, one)| {
            (if input.imports { one.kind == FunctionKind::Import } else { one.is_listed() })
                && (accepts(&one.name) || one.aliases.iter().any(|alias| accepts(alias)))
        });
        let listed: Vec<u32> = listed.map(|(place, _)| place).collect();
        let functions = page(context, &input.paging, &listed, Room::share(1), |function| app.present(*function))?;
        Ok(Shown::new(String::new())
            .page("functions", functions, |function| heading(function) + "\n")
            .noting(app.machine_code()?))
    }
}

impl ForApps for disassemble::Disassemble {
    fn target(input: &disassemble::Input) -> &str {
        &input.target
    }

    fn answer(context: &Context, app: &App, input: disassemble::Input) -> Result<Shown> {
        let found = app.functions_called(&input.function)?;
        if app.file(found[0])?.1.is_script() {
            // A script is its own lowest form, so this shows where each line is.
            let (functions, paging) = (vec![input.function], input.paging);
            let request = crate::reading::decompile::Input {
                target: input.target,
                functions,
                addresses: true,
                seconds: None,
                paging,
            };
            return crate::reading::decompile::Decompile::answer(context, app, request);
        }
        let (function, all) = (app.present(found[0])?, app.disassemble(found[0])?);
        let clipped = |one: &Instruction| Ok(Instruction { offset: one.offset, text: format!("{:.4000}", one.text) });
        let instructions = page(context, &input.paging, &all, Room::share(1), clipped)?;
        let others =
            found[1..].iter().take(8).map(|other| Ok(clip(&app.record(*other)?.id))).collect::<Result<Vec<_>>>()?;
        let others = (found.len() > 1)
            .then(|| format!("{} more have this name, such as {}.", found.len() - 1, others.join(", ")));
        let row =
            |one: &Instruction| if one.text.starts_with('.') { format!("{}\n", one.text) } else { format!("{one}\n") };
        Ok(Shown::new(heading(&function) + ":\n")
            .with("function", function)
            .page("instructions", instructions, row)
            .noting(others))
    }
}

#[derive(Serialize)]
struct Found {
    address: (),
    text: String,
    /// Where it is first used, or the resource that it is.
    place: String,
    functions: Vec<String>,
}

impl ForApps for strings::Strings {
    fn target(input: &strings::Input) -> &str {
        &input.target
    }

    fn answer(context: &Context, app: &App, input: strings::Input) -> Result<Shown> {
        let (accepts, code) = (matcher(input.pattern.as_deref())?, app.code()?);
        let mut uses: BTreeMap<u32, Vec<&Reference>> = BTreeMap::new();
        for used in code.references.iter().filter(|used| used.kind == ReferenceKind::Text) {
            uses.entry(used.to).or_default().push(used);
        }
        let in_code = uses.into_iter().map(|(word, uses)| (&*code.words[word as usize], "", uses));
        let resources = app.summary()?.facts.get(&Topic::Resources).into_iter().flatten();
        // Android's other resources are numbers, colours and the names of files.
        let texts = resources.filter(|fact| fact.detail("id").is_none() || fact.name.starts_with("string/"));
        let texts = texts.filter_map(|fact| Some((fact.detail("value")?, &*fact.name, Vec::new())));
        let matching: Vec<_> = in_code.chain(texts).filter(|(text, ..)| accepts(text)).collect();
        let strings = page(context, &input.paging, &matching, Room::share(1), |(text, resource, uses)| {
            let mut users: Vec<u32> = uses.iter().map(|used| used.from).collect();
            users.dedup();
            let mut functions = users.iter().take(USERS).map(|user| label(app, *user)).collect::<Result<Vec<_>>>()?;
            functions.extend((users.len() > USERS).then(|| format!("({} more: see xrefs)", users.len() - USERS)));
            let place = clip(&uses.first().map_or(resource.to_string(), |first| code.place(first.from, first.at)));
            Ok(Found { address: (), text: text[..text.floor_char_boundary(2000)].to_owned(), place, functions })
        })?;
        let row = |Found { text, place, functions, .. }: &Found| match functions.is_empty() {
            true => format!("{text:?}  resource {place}\n"),
            false => format!("{text:?}  used by {}\n", functions.join(", ")),
        };
        Ok(Shown::new(String::new()).page("strings", strings, row).noting(app.machine_code()?))
    }
}

#[derive(Serialize)]
struct Use {
    from: String,
    kind: ReferenceKind,
    to: String,
    /// The function that `from` is in, and its id.
    function: String,
    id: String,
}

/// Whether `wanted` is a name, with or without its package.
fn is_called(name: &str, wanted: &str) -> bool {
    name.strip_suffix(wanted).is_some_and(|rest| rest.is_empty() || rest.ends_with(['.', '$', '/']))
}

impl ForApps for xrefs::Xrefs {
    fn target(input: &xrefs::Input) -> &str {
        &input.target
    }

    fn answer(context: &Context, app: &App, input: xrefs::Input) -> Result<Shown> {
        let (code, wanted) = (app.code()?, input.to.replace("::", "."));
        let functions: HashSet<u32> = app.candidates(&input.to)?.into_iter().collect();
        let mut methods = HashSet::from([wanted.rsplit('.').next().unwrap_or_default()]);
        methods.extend(functions.iter().filter_map(|one| code.functions[*one as usize].name.rsplit('.').next()));
        let is_meant = |used: &&Reference| match (used.kind, || &*code.words[used.to as usize]) {
            (kind, _) if kind.is_to_function() => functions.contains(&used.to),
            (ReferenceKind::Text | ReferenceKind::Number, word) => word() == input.to,
            (ReferenceKind::PossibleCall, word) => methods.contains(word()),
            (_, word) => is_called(word(), &wanted),
        };
        // A class is used wherever one of its methods is.
        let classes =
            functions.iter().map(|one| &code.functions[*one as usize]).filter(|one| one.kind == FunctionKind::Type);
        let mut classes: Vec<_> = classes.map(|class| format!("{}.", class.name)).collect();
        // The same goes for a class or a module from outside, which is known only by what is called of it.
        let imports = code.functions.iter().filter(|one| functions.is_empty() && one.kind == FunctionKind::Import);
        let owners = imports.filter_map(|one| one.name.rsplit_once('.')).map(|(owner, _)| owner.trim_end_matches('.'));
        let owners: HashSet<_> = owners.filter(|owner| is_called(owner, &wanted)).collect();
        classes.extend(owners.into_iter().map(|owner| format!("{owner}.")));
        let uses_class = |used: &&Reference| {
            let is_in = |function: u32, class: &String| code.functions[function as usize].name.starts_with(class);
            used.kind.is_to_function() && classes.iter().any(|class| is_in(used.to, class) && !is_in(used.from, class))
        };
        let mut uses: Vec<_> = code.references.iter().filter(|used| is_meant(used) || uses_class(used)).collect();
        if uses.is_empty() && functions.is_empty() {
            if input.to.contains(' ') {
                let help = "`search` and `strings --match` find a part of one";
                return Err(miette!(
                    code = "unknown_function",
                    help = help,
                    "no code uses the whole string {:?}",
                    clip(&input.to)
                ));
            }
            app.functions_called(&input.to)?;
        }
        uses.sort_by_key(|used| used.kind == ReferenceKind::PossibleCall);
        let references = page(context, &input.paging, &uses, Room::share(1), |used| {
            let to =
                if used.kind.is_to_function() { label(app, used.to)? } else { clip(&code.words[used.to as usize]) };
            let (from, user) = (clip(&code.place(used.from, used.at)), app.record(used.from)?);
            Ok(Use { from, kind: used.kind, to, function: clip(&user.name), id: clip(&user.id) })
        })?;
        let row = |Use { from, kind, to, function, .. }: &Use| {
            let kind = serde_json::json!(kind).as_str().unwrap_or_default().replace('_', " ");
            let within = if from.starts_with(function) { String::new() } else { format!("  in {function}") };
            format!("{from}  {kind}{within}{}\n", if *to == input.to { String::new() } else { format!("  (of {to})") })
        };
        let note = uses.is_empty().then_some("A name that is computed at run time leaves no reference.");
        let shown = Shown::new(format!("{} references to {}\n", uses.len(), clip(&input.to)));
        Ok(shown.with("address", ()).page("references", references, row).noting(note))
    }
}
