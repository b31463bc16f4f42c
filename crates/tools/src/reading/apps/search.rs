//! `search` in an app: among the strings and numbers that code uses, and in the bytes of every member.

use std::collections::HashSet;

use miette::Result;
use serde::Serialize;
use target::formats::{Format, Reference, ReferenceKind, Topic};
use target::{App, Hit, Processor, number_test};

use super::{ForApps, Room, Shown, clip, label, page, with_id};
use crate::Context;
use crate::reading::search::{Input, Search};

enum Match<'a> {
    Used(&'a Reference),
    Resource(&'a str, &'a str),
    Raw(Hit),
}

#[derive(Serialize)]
struct Row {
    address: (),
    form: &'static str,
    place: String,
    functions: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    text: String,
}

impl ForApps for Search {
    fn target(input: &Input) -> &str {
        &input.target
    }

    fn answer(context: &Context, app: &App, input: Input) -> Result<Shown> {
        let patterns = input.patterns(Processor::X86_64)?;
        let code = app.code()?;
        let text = input.text.as_deref();
        let is_number = input.number.as_deref().map(number_test);
        let format_of = |function: u32| code.functions[function as usize].file.map(|file| &code.files[file as usize]);
        let used = code.references.iter().filter(|used| match (used.kind, text, &is_number) {
            (ReferenceKind::Text, Some(text), _) => code.words[used.to as usize].contains(text),
            (ReferenceKind::Number, _, Some(is_it)) => is_it(&code.words[used.to as usize]),
            _ => false,
        });
        let (mut hits, has_more) = app.search(&patterns)?;
        // A script's own text says more than its strings do, unless the text is written there with escapes.
        let scripts: HashSet<_> = hits
            .iter()
            .filter(|hit| hit.format.is_script() && hit.line.is_some() && text.is_some())
            .map(|hit| hit.member.clone())
            .collect();
        let used: Vec<_> =
            used.filter(|used| format_of(used.from).is_none_or(|(file, _)| !scripts.contains(file))).collect();
        let explained: HashSet<_> = used.iter().filter_map(|used| format_of(used.from)).map(|(file, _)| file).collect();
        hits.retain(|hit| {
            !explained.contains(&hit.member)
                && (is_number.is_none() || matches!(hit.format, Format::Native | Format::Wasm | Format::Dotnet))
        });
        hits.sort_by_key(|hit| (!hit.format.is_code(), hit.member.contains("node_modules/")));
        let resources = app.summary()?.facts.get(&Topic::Resources).into_iter().flatten().filter_map(|fact| {
            let value = fact.detail("value")?;
            value.contains(text?).then_some(Match::Resource(&fact.name, value))
        });
        let all: Vec<_> =
            used.into_iter().map(Match::Used).chain(resources).chain(hits.into_iter().map(Match::Raw)).collect();
        let rows = page(context, &input.paging, &all, Room::share(1), |found| {
            let (form, place, function, text) = match found {
                Match::Used(used) => {
                    let form = if used.kind == ReferenceKind::Text { "string" } else { "number" };
                    (form, code.place(used.from, used.at), Some(used.from), &*code.words[used.to as usize])
                }
                Match::Resource(name, value) => ("resource", (*name).to_owned(), None, *value),
                Match::Raw(Hit { member, pattern, line: Some((at, text)), format, .. }) => {
                    let function = format.is_script().then(|| app.function_at(member, *at)).transpose()?.flatten();
                    (patterns[*pattern].form, format!("{member}:{at}"), function, text.as_str())
                }
                Match::Raw(Hit { member, pattern, offset, .. }) => {
                    (patterns[*pattern].form, format!("{member}:{offset:#x}"), None, "")
                }
            };
            let functions = function.map(|function| label(app, function)).into_iter().collect::<Result<_>>()?;
            let id = function.map(|function| clip(&code.functions[function as usize].id));
            Ok(Row { address: (), form, place: clip(&place), functions, id, text: clip(text) })
        })?;
        let row = |Row { form, place, functions, id, text, .. }: &Row| {
            let within: String = functions
                .iter()
                .filter(|one| !place.starts_with(*one))
                .map(|one| format!("  in {}", with_id(one, id.as_ref())))
                .collect();
            format!("{place}  {form}{within}{}\n", if text.is_empty() { String::new() } else { format!("  {text:?}") })
        };
        let note = has_more.then_some("The search of the members' bytes stopped at 10,000 matches.");
        Ok(Shown::new(format!("{} matches\n", all.len())).page("matches", rows, row).noting(note))
    }
}
