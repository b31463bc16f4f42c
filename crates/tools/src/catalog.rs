//! The catalog: tools of different types in one list, and their projections as commands and as JSON Schemas.

use std::sync::Arc;

use clap::{ArgMatches, Args, Command, FromArgMatches};
use miette::{Result, miette};
use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::{Map, Value};

use crate::gate::{self, Answer};
use crate::{Audience, Context, Effect, Tool};

#[derive(Clone, Default)]
pub struct Catalog {
    entries: Vec<Entry>,
}

type Call<I> = Arc<dyn Fn(&Context, &I) -> Result<Answer> + Send + Sync>;

/// The command-line projection of a tool.
#[derive(Clone)]
struct CommandLine {
    arguments: fn(Command) -> Command,
    call: Call<ArgMatches>,
}

/// One tool, with its types erased.
#[derive(Clone)]
pub struct Entry {
    pub name: &'static str,
    pub description: &'static str,
    pub effect: Effect,
    audiences: &'static [Audience],
    user_only: &'static [&'static str],
    schema: fn() -> Map<String, Value>,
    call: Call<Value>,
    command_line: Option<CommandLine>,
}

impl Catalog {
    /// Adds a tool that is also a command.
    pub fn add<T: Tool<Input: Args>>(&mut self, tool: T) {
        let tool = Arc::new(tool);
        let entry = Entry::of(tool.clone());
        let call: Call<ArgMatches> = Arc::new(move |context, matches| {
            let input = T::Input::from_arg_matches(matches).map_err(|error| miette!(code = "usage", "{error}"))?;
            gate::pass(&*tool, context, input)
        });
        let command_line = Some(CommandLine { arguments: T::Input::augment_args, call });
        self.entries.push(Entry { command_line, ..entry });
    }

    /// Adds a tool that has no command.
    pub fn add_for_models<T: Tool>(&mut self, tool: T) {
        self.entries.push(Entry::of(Arc::new(tool)));
    }

    pub fn offered_to(&self, audience: Audience) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(move |entry| entry.audiences.contains(&audience))
    }

    /// The user's tools as subcommands.
    pub fn commands(&self) -> impl Iterator<Item = Command> {
        self.offered_to(Audience::User).filter_map(|entry| {
            let command = (entry.command_line.as_ref()?.arguments)(Command::new(entry.name));
            Some(
                command
                    .about(entry.description.lines().next().unwrap_or_default().trim_end_matches('.'))
                    .long_about(entry.description),
            )
        })
    }

    /// Calls a tool with the arguments that its subcommand parsed.
    pub fn call_with_arguments(&self, context: &Context, name: &str, matches: &ArgMatches) -> Result<Answer> {
        let command_line = self.find(context, name)?.command_line.as_ref();
        (command_line.ok_or_else(|| miette!(code = "unknown_tool", "{name} is not a command"))?.call)(context, matches)
    }

    /// Calls a tool with JSON input.
    pub fn call(&self, context: &Context, name: &str, input: &Value) -> Result<Answer> {
        let entry = self.find(context, name)?;
        let fields = input
            .as_object()
            .ok_or_else(|| miette!(code = "bad_input", "the input of {name} must be a JSON object"))?;
        let schema = if context.caller.is_model() { entry.schema() } else { (entry.schema)() };
        let known: Vec<&str> = match schema.get("properties") {
            Some(Value::Object(properties)) => properties.keys().map(String::as_str).collect(),
            _ => Vec::new(),
        };
        if let Some(field) = fields.keys().find(|field| !known.contains(&field.as_str())) {
            let problem =
                if entry.user_only.contains(&field.as_str()) { "is for the user alone" } else { "is unknown" };
            let help = format!("{name} takes: {}", known.join(", "));
            return Err(miette!(code = "bad_input", help = help, "the field {field:?} {problem}"));
        }
        // Models write null for a field that they mean to leave out.
        let given =
            fields.iter().filter(|(_, value)| !value.is_null()).map(|(key, value)| (key.clone(), value.clone()));
        (entry.call)(context, &Value::Object(given.collect()))
    }

    fn find(&self, context: &Context, name: &str) -> Result<&Entry> {
        let offered = || self.offered_to(context.caller);
        offered().find(|entry| entry.name == name).ok_or_else(|| {
            let help = format!("the tools are: {}", offered().map(|entry| entry.name).collect::<Vec<_>>().join(", "));
            miette!(code = "unknown_tool", help = help, "you have no tool {name:?}")
        })
    }
}

impl Entry {
    fn of<T: Tool>(tool: Arc<T>) -> Entry {
        Entry {
            name: T::NAME,
            description: T::DESCRIPTION,
            effect: T::EFFECT,
            audiences: T::AUDIENCES,
            user_only: T::USER_ONLY,
            schema: schema_of::<T>,
            call: Arc::new(move |context, input| {
                let input = serde_path_to_error::deserialize(input)
                    .map_err(|error| miette!(code = "bad_input", "the input of {} is wrong: {error}", T::NAME))?;
                gate::pass(&*tool, context, input)
            }),
            command_line: None,
        }
    }

    /// The JSON Schema of the input, as models see it.
    pub fn schema(&self) -> Map<String, Value> {
        let mut schema = (self.schema)();
        if let Some(Value::Object(properties)) = schema.get_mut("properties") {
            properties.retain(|field, _| !self.user_only.contains(&field.as_str()));
        }
        schema
    }
}

fn schema_of<T: Tool>() -> Map<String, Value> {
    // Several providers reject `$ref`, so nothing is shared by reference.
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let settings = settings.with_transform(RecursiveTransform(simplify));
    let schema = settings.into_generator().into_root_schema_for::<T::Input>();
    let mut schema = schema.as_object().cloned().unwrap_or_default();
    schema.retain(|key, _| key != "title" && key != "description");
    schema.entry("properties").or_insert_with(|| Map::new().into());
    schema
}

/// Some providers also reject lists of types and Rust's number formats. A field that is not required says enough.
fn simplify(schema: &mut Schema) {
    schema.remove("format");
    for key in ["type", "enum"] {
        if let Some(Value::Array(choices)) = schema.get_mut(key) {
            choices.retain(|choice| !choice.is_null() && choice != "null");
        }
    }
    if let Some([only]) = schema.get("type").and_then(Value::as_array).map(Vec::as_slice) {
        schema.insert("type".into(), only.clone());
    }
    if schema
        .get("default")
        .is_some_and(|default| default.is_null() || *default == false || *default == Value::Array(Vec::new()))
    {
        schema.remove("default");
    }
}
