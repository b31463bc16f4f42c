//! `decompile` of an app: each function's source, in parts if it is long, with its callers, callees and strings.

use miette::{Result, miette};
use serde::Serialize;
use target::formats::{Original, Position, ReferenceKind};
use target::{App, AppFunction};

use super::lists::heading;
use super::{ForApps, Room, Shown, clip, label, page};
use crate::Context;
use crate::reading::decompile::{Decompile, Input, MAX_FUNCTIONS};

/// The most callers, callees or strings in one dossier.
const SHOWN: usize = 30;

#[derive(Clone, Serialize)]
struct Dossier {
    #[serde(flatten)]
    function: AppFunction,
    source: String,
    language: String,
    /// The number of the first line of `source`, where a function comes in parts.
    first_line: u32,
    /// For lines of `source`, where each is in the target: `line:column` in a script, and an offset in bytecode.
    #[serde(serialize_with = "by_line")]
    positions: Vec<(u32, Position)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    original_source: Option<Original>,
    callers: Vec<String>,
    callees: Vec<String>,
    strings: Vec<Literal>,
    /// The outer variables, fields and resources that it reads or writes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    uses: Vec<String>,
    #[serde(skip)]
    limitations: Vec<String>,
}

#[derive(Clone, Serialize)]
struct Literal {
    text: String,
}

fn by_line<S: serde::Serializer>(positions: &[(u32, Position)], out: S) -> Result<S::Ok, S::Error> {
    out.collect_map(positions.iter().map(|(line, at)| (line.to_string(), at.to_string())))
}

/// The first of some functions or words that fit, and whether those are all.
fn some(mut places: Vec<u32>, show: impl Fn(u32) -> Result<String>) -> Result<(Vec<String>, bool)> {
    let mut seen = std::collections::HashSet::new();
    places.retain(|place| seen.insert(*place));
    let shown = Room::share(8).fill(places.iter().take(SHOWN).map(|place| show(*place)).collect::<Result<Vec<_>>>()?);
    let is_all = shown.len() == places.len();
    Ok((shown, is_all))
}

impl Dossier {
    fn of(app: &App, function: u32) -> Result<Self> {
        let mut source = app.source(function)?;
        let code = app.code()?;
        let own = app.references_from(function)?;
        let stand_ins = app.stand_ins(&[function])?;
        let calls = || code.references.iter().filter(|used| used.kind.is_call());
        let callers = calls().filter(|used| used.to == function);
        if calls().any(|used| stand_ins.contains(&used.to)) {
            source
                .limitations
                .push("Calls through an interface or a base class may reach it; `xrefs` lists them.".into());
        }
        let callers = some(callers.map(|used| used.from).collect(), |caller| label(app, caller))?;
        let callees =
            some(own.iter().filter(|used| used.kind.is_call()).map(|used| used.to).collect(), |to| label(app, to))?;
        let texts = own.iter().filter(|used| used.kind == ReferenceKind::Text).map(|used| used.to).collect();
        let texts = some(texts, |word| Ok(code.words[word as usize].chars().take(120).collect()))?;
        let state = own.iter().filter(|used| matches!(used.kind, ReferenceKind::Read | ReferenceKind::Write));
        let uses = some(state.map(|used| used.to).collect(), |word| Ok(clip(&code.words[word as usize])))?;
        let cut = [("callers", callers.1), ("callees", callees.1), ("strings", texts.1), ("uses", uses.1)];
        let cut = cut.into_iter().filter(|list| !list.1);
        let cut: Vec<_> = cut.map(|list| list.0).collect();
        source
            .limitations
            .extend((!cut.is_empty()).then(|| format!("Only its first {} are listed.", cut.join(" and "))));
        Ok(Self {
            function: app.present(function)?,
            source: source.text,
            language: source.language,
            first_line: 1,
            positions: source.lines,
            original_source: source.original,
            callers: callers.0,
            callees: callees.0,
            strings: texts.0.into_iter().map(|text| Literal { text }).collect(),
            uses: uses.0,
            limitations: source.limitations,
        })
    }

    /// Cuts the source into parts that each fit a page. The first keeps the lists.
    fn in_parts(mut self, file: &str) -> Vec<Self> {
        if let Some(original) = self.original_source.take_if(|original| !Room::share(3).takes(original)) {
            let Original { file: name, first_line, .. } = original;
            self.limitations.push(format!("Its original is long: `read` has it at {file}!{name}:{first_line}."));
        }
        let source = std::mem::take(&mut self.source);
        let positions = std::mem::take(&mut self.positions);
        let (callers, callees, strings, uses, limitations) = Default::default();
        let later = Self { original_source: None, callers, callees, strings, uses, limitations, ..self.clone() };
        let mut parts = Vec::new();
        let mut positions = positions.into_iter().peekable();
        let mut room = Room::share(1);
        room.takes(&self);
        for (mut line, number) in source.split_inclusive('\n').zip(1..) {
            let mut position = positions.next_if(|(mapped, _)| *mapped == number);
            // A line of data can be longer than a page.
            while !line.is_empty() {
                let piece;
                (piece, line) = line.split_at(line.floor_char_boundary(2000));
                let cost =
                    format!("{piece}{}", position.map(|(_, at)| format!("{number}:   {at}     ")).unwrap_or_default());
                if !room.takes(&cost) {
                    parts.push(std::mem::replace(&mut self, Self { first_line: number, ..later.clone() }));
                    room = Room::share(1);
                    let _ = room.takes(&self) && room.takes(&cost);
                }
                self.source += piece;
                self.positions.extend(position.take());
            }
        }
        parts.push(self);
        parts
    }

    fn render(&self, addresses: bool) -> String {
        let from = if self.first_line > 1 { format!(", from line {}", self.first_line) } else { String::new() };
        let mut text = format!("// {}{from}\n", heading(&self.function));
        let strings = self.strings.iter().map(|literal| format!("{:?}", literal.text)).collect();
        for (title, items) in
            [("callers", &self.callers), ("callees", &self.callees), ("strings", &strings), ("uses", &self.uses)]
        {
            text.extend((!items.is_empty()).then(|| format!("// {title}: {}\n", items.join(", "))));
        }
        let mut positions = self.positions.iter().peekable();
        for (line, number) in self.source.lines().zip(self.first_line..) {
            let at = positions.next_if(|(mapped, _)| *mapped == number).map(|(_, at)| at.to_string());
            text += &if addresses { format!("{:>12}  {line}\n", at.unwrap_or_default()) } else { format!("{line}\n") };
        }
        if let Some(Original { file, first_line, source }) = &self.original_source {
            text += &format!("// as written, by its source map: {file}:{first_line}\n{source}");
        }
        text + "\n"
    }
}

impl ForApps for Decompile {
    fn target(input: &Input) -> &str {
        &input.target
    }

    fn answer(context: &Context, app: &App, input: Input) -> Result<Shown> {
        if input.seconds.is_some() {
            return Err(super::for_machine_code("--seconds", app));
        }
        let named = input.functions.iter().take(MAX_FUNCTIONS + 1).map(|name| app.functions_called(name));
        let functions = named.collect::<Result<Vec<_>>>()?.concat();
        if !(1..=MAX_FUNCTIONS).contains(&functions.len()) {
            return Err(miette!(
                code = "bad_input",
                help = "name from 1 to 1000",
                "{} functions were named",
                functions.len()
            ));
        }
        let is_whole = input.paging.limit == Some(0) && !context.caller.is_model();
        let mut dossiers = Vec::new();
        for function in functions {
            context.cancel.check()?;
            let dossier = Dossier::of(app, function)?;
            dossiers.extend(if is_whole { vec![dossier] } else { dossier.in_parts(&app.file(function)?.0) });
        }
        let (dossiers, rest) = page(context, &input.paging, &dossiers, Room::share(1), |one| Ok(one.clone()))?;
        let mut notes: Vec<String> = Vec::new();
        for (dossier, line) in dossiers.iter().flat_map(|one| one.limitations.iter().map(move |line| (one, line))) {
            let note = format!("{:.80}: {}", dossier.function.name, clip(line));
            notes.extend((notes.len() < 5 && !notes.contains(&note)).then_some(note));
        }
        Ok(Shown::new(String::new())
            .page("functions", (dossiers, rest), |one| one.render(input.addresses))
            .noting(notes))
    }
}
