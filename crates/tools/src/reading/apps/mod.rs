//! The reading tools' answers for apps. Each tool keeps one name and one input for every kind of target.

pub(super) mod annotate;
mod calls;
mod decompile;
mod diff;
pub(super) mod inspect;
mod lists;
mod read;
mod search;
mod xrefs;

use miette::{Result, miette};
use serde::Serialize;
use serde_json::{Map, Value};
use target::App;

use crate::{Audience, Context, Effect, Output, PAGE_BYTES, Page, Paging, Tool};

/// What is left of a page once the fields round a list have theirs.
const LIST_BYTES: usize = PAGE_BYTES - 2560;

/// A reading tool's other half.
pub(super) trait ForApps: Tool {
    fn target(input: &Self::Input) -> &str;
    fn answer(context: &Context, app: &App, input: Self::Input) -> Result<Shown>;

    /// Whether an app's [outline](App::outline) is enough for the answer.
    fn needs_no_code(_input: &Self::Input) -> bool {
        false
    }

    /// Refuses, for machine code, what the two halves could not answer between them.
    fn check_native(_context: &Context, _input: &Self::Input) -> Result<()> {
        Ok(())
    }
}

pub(super) struct Both<T>(pub T);

#[derive(Serialize)]
#[serde(untagged)]
pub enum Either<T> {
    Native(T),
    App(Shown),
}

#[derive(Serialize)]
#[serde(transparent)]
pub struct Shown {
    fields: Map<String, Value>,
    #[serde(skip)]
    text: String,
    #[serde(skip)]
    limitations: Vec<String>,
}

impl<T: ForApps> Tool for Both<T> {
    type Input = T::Input;
    type Output = Either<T::Output>;
    const NAME: &'static str = T::NAME;
    const DESCRIPTION: &'static str = T::DESCRIPTION;
    const EFFECT: Effect = T::EFFECT;
    const AUDIENCES: &'static [Audience] = T::AUDIENCES;
    const USER_ONLY: &'static [&'static str] = T::USER_ONLY;

    fn call(&self, context: &Context, input: T::Input) -> Result<Self::Output> {
        let Some(app) = context.open_app(T::target(&input))? else {
            T::check_native(context, &input)?;
            return self.0.call(context, input).map(Either::Native);
        };
        let outline = T::needs_no_code(&input).then(|| app.outline()).flatten();
        let app = outline.as_ref().unwrap_or(&*app);
        let mut shown = T::answer(context, app, input)?;
        shown.limitations.splice(..0, app.summary()?.limitations.iter().take(4).map(|line| clip(line)));
        Ok(Either::App(shown))
    }
}

impl<T: Output> Output for Either<T> {
    fn into_json(self) -> serde_json::Result<Value> {
        match self {
            Self::Native(output) => output.into_json(),
            Self::App(shown) => Ok(shown.fields.into()),
        }
    }

    fn render(&self) -> String {
        match self {
            Self::Native(output) => output.render(),
            Self::App(shown) => shown.text.clone(),
        }
    }

    fn limitations(&self) -> Vec<String> {
        match self {
            Self::Native(output) => output.limitations(),
            Self::App(shown) => shown.limitations.clone(),
        }
    }
}

impl Shown {
    fn new(text: String) -> Self {
        Self { fields: Map::new(), text, limitations: Vec::new() }
    }

    fn with(mut self, name: &str, value: impl Serialize) -> Self {
        self.fields.insert(name.to_owned(), serde_json::to_value(value).unwrap_or_default());
        self
    }

    /// Adds a page of a list, with a row of text for each item.
    fn page<T: Serialize>(mut self, name: &str, (items, page): (Vec<T>, Page), row: impl Fn(&T) -> String) -> Self {
        self.text.extend(items.iter().map(row).chain([page.render()]));
        if self.text.is_empty() {
            self.text = format!("no {name}\n");
        }
        self.with(name, items).with("total", page.total).with("next", page.next)
    }

    fn noting(mut self, limitations: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.limitations.extend(limitations.into_iter().map(Into::into));
        self
    }
}

/// Bytes of an answer that are not yet spent, counted as the command line prints JSON.
pub(crate) struct Room(usize);

impl Room {
    /// One of so many equal parts of a page.
    pub fn share(parts: usize) -> Self {
        Self(LIST_BYTES / parts)
    }

    pub fn unbounded() -> Self {
        Self(usize::MAX)
    }

    pub fn takes(&mut self, item: &impl Serialize) -> bool {
        if self.0 == usize::MAX {
            return true;
        }
        let printed = serde_json::to_string_pretty(item).unwrap_or_default();
        let left = self.0.checked_sub(printed.len() + 6 * printed.lines().count() + 2);
        self.0 = left.unwrap_or(self.0);
        left.is_some()
    }

    pub fn fill<T: Serialize>(&mut self, items: impl IntoIterator<Item = T>) -> Vec<T> {
        items.into_iter().take_while(|item| self.takes(item)).collect()
    }
}

/// The start of a text from a target, which can be of any length.
pub(crate) fn clip(text: &str) -> String {
    const MOST: usize = 400;
    if text.len() <= MOST { text.to_owned() } else { format!("{}…", &text[..text.floor_char_boundary(MOST)]) }
}

/// As [`Paging::page`], but only the items of the page are made.
fn page<I, T: Serialize>(
    context: &Context,
    paging: &Paging,
    all: &[I],
    room: Room,
    mut present: impl FnMut(&I) -> Result<T>,
) -> Result<(Vec<T>, Page)> {
    let start = paging.start(all.len())?;
    let mut room = if context.caller.is_model() || paging.limit.is_none() { room } else { Room::unbounded() };
    let mut items = Vec::new();
    for item in all[start..].iter().take(paging.limit.filter(|limit| *limit > 0).unwrap_or(usize::MAX)) {
        let item = present(item)?;
        if !room.takes(&item) && !items.is_empty() {
            break;
        }
        items.push(item);
    }
    let end = start + items.len();
    Ok((items, Page { total: all.len(), next: (end < all.len()).then(|| end.to_string()) }))
}

/// A function's [`label`], with its id where that says more.
fn with_id(label: &str, id: Option<&String>) -> String {
    match id {
        Some(id) if !id.starts_with(label) && !label.ends_with(id) => format!("{label} at {id}"),
        Some(id) if id.starts_with(label) => id.clone(),
        _ => label.to_owned(),
    }
}

/// Refuses an option that is only for machine code.
fn for_machine_code(option: &str, app: &App) -> miette::Report {
    miette!(code = "usage", help = "leave it out", "{option} is for machine code, which {} is not", app.name)
}

/// How lists of names write a function: by its name, and where that is not enough, its id.
fn label(app: &App, function: u32) -> Result<String> {
    let record = app.record(function)?;
    let name = app.name_of(function)?;
    let is_vague = name.len() <= 2 || name == "(anonymous)";
    Ok(clip(&if is_vague && record.file.is_some() { format!("{name} at {}", record.id) } else { name.to_owned() }))
}
