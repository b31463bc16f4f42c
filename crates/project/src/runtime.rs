//! The parts of a check that are for file formats, scenarios and JavaScript.

use miette::{Result, miette};
use oracle::{Original, Program, Report, Scenario, Subject};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use target::formats::Format;

use crate::Context;
use crate::check::{CallersFiles, Check, original, usage};

const MOST_SAMPLES: usize = 2000;
const SAMPLE_BYTES: usize = 16 << 20;
const ALL_SAMPLE_BYTES: usize = 256 << 20;

#[derive(Clone, Debug, Default, PartialEq, clap::Args, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Runtime {
    /// A folder of real input files for a program, to try and mutate
    #[arg(long, value_name = "DIR")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub samples: Option<String>,
    /// A library that does a program's work, to measure too
    #[arg(long, value_name = "TARGET")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub library: Vec<String>,
    /// For writers: the command line with which each side reads the other's output
    #[arg(long, value_name = "ARGS", allow_hyphen_values = true)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub round_trip: Option<String>,
    /// Compare only the status of runs that fail
    #[arg(long)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub loose_rejects: bool,
    /// A TOML file of keys and clicks for a terminal or windowed program
    #[arg(long, value_name = "FILE")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scenario: Option<String>,
    /// Where to write a PNG of the two windows and their difference
    #[arg(long, value_name = "FILE", requires = "scenario")]
    #[serde(skip)]
    pub diff_image: Option<String>,
}

/// In an order that their names do not change.
fn samples(context: &Context, folder: &str) -> Result<Vec<Vec<u8>>> {
    let bad = |why: String| {
        let help = format!("give a folder with up to {MOST_SAMPLES} small, varied files of the format");
        miette!(code = "bad_samples", help = help, "{why}")
    };
    let mut names = context.files.list(folder)?;
    names.retain(|name| !name.is_empty() && !name.split('/').any(|part| part.starts_with('.')));
    if names.is_empty() || names.len() > MOST_SAMPLES {
        return Err(bad(format!("{folder} is not a folder of samples: it holds {} plain files", names.len())));
    }
    let mut samples = Vec::new();
    let mut total = 0;
    for name in names {
        let bytes = context.files.read(&format!("{folder}/{name}"))?;
        total += bytes.len();
        if bytes.len() > SAMPLE_BYTES || total > ALL_SAMPLE_BYTES {
            return Err(bad(format!("{folder}/{name} is past the limit of 16 MiB for a sample, or 256 MiB for all")));
        }
        samples.push(bytes);
    }
    samples.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
    samples.dedup();
    Ok(samples)
}

/// The original and subject of a check of a function in an app. `None` for machine code, and for whole programs.
fn in_app(context: &Context, check: &Check) -> Result<Option<(Original, Subject)>> {
    let Some(function) = &check.function else { return Ok(None) };
    // A name that is no target is for the check of machine code to complain of.
    let Ok(Some(app)) = context.open_app(&check.original) else { return Ok(None) };
    if !check.args.is_empty() || !check.mask.is_empty() {
        return Err(usage("args and mask are for whole programs", "leave them out, or leave out the function"));
    }
    let outline = app.outline();
    let app = outline.as_ref().unwrap_or(&app);
    let found = app.function(function);
    let is_script = match &found {
        Ok(found) => app.file(*found)?.1.is_script(),
        // An export is known only once its module has run.
        Err(_) => matches!(app.summary()?.format, Format::JavaScript | Format::Folder),
    };
    if is_script {
        return crate::javascript::locate(context, check, app, function, found).map(Some);
    }
    crate::bytecode::locate(context, check, app, found?).map(Some)
}

impl Runtime {
    /// The original and subject of a check that is of one of these kinds.
    pub(crate) fn locate(&self, context: &Context, check: &Check) -> Result<Option<(Original, Subject)>> {
        if *self == Self::default() {
            return in_app(context, check);
        }
        if check.function.is_some() || check.signature.is_some() || check.symbol.is_some() || !check.domain.is_empty() {
            let message = "samples, libraries, round trips and scenarios are for whole programs";
            return Err(usage(message, "leave them out, or leave out the function and its signature"));
        }
        let mut libraries = self.library.iter().map(|name| original(context, name)).collect::<Result<Vec<_>>>()?;
        libraries.sort_by(|a, b| a.path.cmp(&b.path));
        libraries.dedup_by(|a, b| a.path == b.path);
        if let Some(path) = &self.scenario {
            if !check.args.is_empty() || self.samples.is_some() || self.round_trip.is_some() || self.loose_rejects {
                let message = "a scenario takes no args, samples, round trip or loose rejects";
                return Err(usage(message, "put the program's arguments and files in the scenario"));
            }
            let mut scenario = Scenario::read(&CallersFiles(&*context.files), path)?;
            (scenario.masks, scenario.libraries) = (check.mask.clone(), libraries);
            return Ok(Some((original(context, &check.original)?, Subject::Scenario(scenario))));
        }
        let subject = Subject::Program(Program {
            args: check.args.clone(),
            masks: check.mask.clone(),
            samples: self.samples.as_deref().map(|folder| samples(context, folder)).transpose()?.unwrap_or_default(),
            libraries,
            round_trip: self.round_trip.clone(),
            loose_rejects: self.loose_rejects,
        });
        Ok(Some((original(context, &check.original)?, subject)))
    }

    /// Writes the image of a difference where the user asked for it.
    pub(crate) fn write_image(&self, report: &mut Report) {
        let Some(picture) = report.picture.take() else { return };
        // The verdict stands, even if its picture cannot be kept.
        report.limitations.push(
            match self.diff_image.as_ref().map(|path| (path, host::write_file(path.as_ref(), picture))) {
                Some((path, Ok(()))) => {
                    format!("{path} shows the original, the rebuild and, in red, where they differ.")
                }
                Some((path, Err(error))) => {
                    format!("The image of the difference could not be written to {path}: {error}.")
                }
                None => "On the command line, --diff-image FILE writes an image of the difference.".into(),
            },
        );
    }

    /// Whether the check has something to try besides its cases and generated ones.
    pub(crate) fn brings_cases(&self) -> bool {
        self.samples.is_some() || self.scenario.is_some()
    }

    /// With `file` applied to the path of each of the caller's files, and `target` to the name of each target.
    pub(crate) fn with_paths(&self, file: impl Fn(&str) -> String, target: impl Fn(&str) -> String) -> Self {
        Self {
            samples: self.samples.as_deref().map(&file),
            scenario: self.scenario.as_deref().map(&file),
            library: self.library.iter().map(|name| target(name)).collect(),
            ..self.clone()
        }
    }
}
