//! `functions`, `disassemble` and `strings` of an app.

use std::collections::BTreeMap;

use miette::Result;
use serde::Serialize;
use target::formats::{FunctionKind, Instruction, Reference, ReferenceKind, Topic};
use target::{App, AppFunction};

use super::{ForApps, Room, Shown, clip, label, page, with_id};
use crate::Context;
use crate::reading::{disassemble, functions, matcher, strings};

/// The most users that are named for one string.
const USERS: usize = 8;

pub(super) fn heading(function: &AppFunction) -> String {
    let AppFunction { id, name, signature, module, original, .. } = function;
    let named =
        if id.ends_with(&format!("{name}{signature}")) { String::new() } else { format!("  {name}{signature}") };
    let place = original.as_ref().or(module.as_ref()).map(|place| format!("  from {place}"));
    let comment = function.comment.as_ref().map(|comment| format!("  // {}", comment.replace('\n', " ")));
    format!("{id}{named}{}{}", place.unwrap_or_default(), comment.unwrap_or_default())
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
        let listed = (0..).zip(&app.code()?.functions).filter(|(place, one)| {
            (if input.imports { one.kind == FunctionKind::Import } else { one.is_listed() })
                && (accepts(&one.name)
                    || app.name_of(*place).is_ok_and(&accepts)
                    || one.aliases.iter().any(|alias| accepts(alias)))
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
            let functions = vec![input.function];
            let paging = input.paging;
            let request = crate::reading::decompile::Input {
                target: input.target,
                functions,
                addresses: true,
                seconds: None,
                paging,
            };
            return crate::reading::decompile::Decompile::answer(context, app, request);
        }
        let function = app.present(found[0])?;
        let all = app.disassemble(found[0])?;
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
    /// Of those functions, in their order.
    ids: Vec<String>,
}

impl ForApps for strings::Strings {
    fn target(input: &strings::Input) -> &str {
        &input.target
    }

    fn answer(context: &Context, app: &App, input: strings::Input) -> Result<Shown> {
        let accepts = matcher(input.pattern.as_deref())?;
        let code = app.code()?;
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
            let ids = users.iter().take(USERS).map(|user| clip(&code.functions[*user as usize].id)).collect();
            let place = clip(&uses.first().map_or(resource.to_string(), |first| code.place(first.from, first.at)));
            Ok(Found { address: (), text: text[..text.floor_char_boundary(2000)].to_owned(), place, functions, ids })
        })?;
        let row = |Found { text, place, functions, ids, .. }: &Found| {
            if functions.is_empty() {
                return format!("{text:?}  resource {place}\n");
            }
            let users = functions.iter().enumerate().map(|(at, name)| with_id(name, ids.get(at)));
            format!("{text:?}  used by {}\n", users.collect::<Vec<_>>().join(", "))
        };
        Ok(Shown::new(String::new()).page("strings", strings, row).noting(app.machine_code()?))
    }
}
