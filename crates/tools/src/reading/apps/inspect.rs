//! `inspect` of an app: the start of each of its lists, or all of one.

use miette::{Result, miette};
use serde_json::{Map, Value, json};
use target::App;
use target::formats::{Detail, Fact, Topic};

use super::{ForApps, Room, Shown, clip, page};
use crate::Context;
use crate::reading::inspect::{Input, Inspect};
use crate::reading::matcher;

/// The most rows of one topic in the overview, and the most items of a list in one row there and on a page.
const ROWS: usize = 40;
const ITEMS: [usize; 2] = [12, 25];

fn name_of(topic: Topic) -> String {
    json!(topic).as_str().unwrap_or_default().to_owned()
}

pub(crate) fn row(fact: &Fact, most: usize) -> Value {
    let clip = |text: &str| if most == usize::MAX { text.to_owned() } else { clip(text) };
    let mut fields = Map::from_iter([("name".to_owned(), clip(&fact.name).into())]);
    for (key, detail) in fact.details.iter().take(most.saturating_mul(2)) {
        let value = match detail {
            Detail::Text(text) => clip(text).into(),
            Detail::Number(number) => (*number).into(),
            Detail::Flag(flag) => (*flag).into(),
            Detail::List(all) => {
                let more = all.len().checked_sub(most).filter(|more| *more > 0).map(|more| format!("({more} more)"));
                all.iter().take(most).map(|one| clip(one)).chain(more).collect()
            }
        };
        fields.entry(clip(key)).or_insert(value);
    }
    fields.into()
}

pub(crate) fn line(row: &Value) -> String {
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), |text| text.replace('\n', "\\n"));
    let details = row.as_object().into_iter().flatten().skip(1).map(|(key, value)| match value {
        Value::Array(all) => format!("{key}: {}", all.iter().map(plain).collect::<Vec<_>>().join(", ")),
        value => format!("{key}: {}", plain(value)),
    });
    format!("{}  {}", plain(&row["name"]), details.collect::<Vec<_>>().join("; ")).trim_end().to_owned() + "\n"
}

impl ForApps for Inspect {
    fn target(input: &Input) -> &str {
        &input.target
    }

    fn answer(context: &Context, app: &App, input: Input) -> Result<Shown> {
        let summary = app.summary()?;
        let head =
            |text| Shown::new(text).with("name", &app.name).with("format", summary.format).with("sha256", &app.sha256);
        if let Some(wanted) = &input.list {
            let topic: Topic = serde_json::from_value(wanted.replace(['-', ' '], "_").into()).map_err(|_| {
                let topics: Vec<_> = summary.facts.keys().copied().map(name_of).collect();
                let help = format!("{} has: {}", app.name, topics.join(", "));
                miette!(code = "bad_input", help = help, "there is no list called {wanted:?}")
            })?;
            let accepts = matcher(input.pattern.as_deref())?;
            let is_accepted =
                |fact: &&Fact| input.pattern.is_none() || accepts(&fact.name) || accepts(&line(&row(fact, usize::MAX)));
            let facts: Vec<_> = summary.facts.get(&topic).into_iter().flatten().filter(is_accepted).collect();
            let most = if input.paging.limit.is_some() && !context.caller.is_model() { usize::MAX } else { ITEMS[1] };
            let rows = page(context, &input.paging, &facts, Room::share(1), |fact| Ok(row(fact, most)))?;
            return Ok(head(String::new()).page(&name_of(topic), rows, line));
        }
        // The topics take turns, so that each gets its first rows in.
        let mut topics: Vec<_> = summary.facts.iter().map(|(topic, facts)| (*topic, facts, Vec::new())).collect();
        let mut room = Room::share(1);
        room.takes(&" ".repeat(50 * topics.len()));
        for place in 0..ROWS {
            for (topic, facts, rows) in topics.iter_mut().filter(|(_, _, rows)| rows.len() == place) {
                let is_bulk = (Topic::Types..=Topic::Resources).contains(topic) && place >= 10;
                rows.extend(
                    facts.get(place).filter(|_| !is_bulk).map(|fact| row(fact, ITEMS[0])).filter(|row| room.takes(row)),
                );
            }
        }
        let App { name, sha256, .. } = app;
        let contents: Vec<_> = summary.contents.iter().map(|(format, count)| format!("{count} {format}")).collect();
        let mut shown = head(format!(
            "{name}: {} ({}), {} bytes\nsha256: {sha256}\nfiles: {}\nfunctions: {}\n",
            summary.format,
            summary.kind,
            summary.size,
            contents.join(", "),
            summary.functions
        ));
        shown = shown.with("kind", &summary.kind).with("size", summary.size).with("functions", summary.functions);
        shown = shown.with("contents", &summary.contents).with("start_at", json!([]));
        for (topic, facts, rows) in topics {
            let name = name_of(topic);
            let total = facts.len();
            let more = if rows.len() < total { format!("; all with --list {name}") } else { String::new() };
            shown.text += &format!("{} ({total}{more}):\n", name.replace('_', " "));
            shown.text.extend(rows.iter().map(|row| format!("  {}", line(row))));
            shown = shown.with(
                &name,
                if topic == Topic::StartAt { json!(rows) } else { json!({"total": total, "first": rows}) },
            );
        }
        Ok(shown)
    }
}
