//! `diff`: what changed between two versions of a program.

use miette::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use target::{Change, Pairing, Target};

use crate::{Audience, Context, Effect, Output, Page, Paging, Tool};

/// In a list, only so many changed functions are decompiled, and each diff is cut at so many lines.
pub(super) const SHOWN: (usize, usize) = (8, 60);

pub struct Diff;

#[derive(clap::Args, Deserialize, Serialize, JsonSchema)]
pub struct Input {
    /// The older version
    pub(super) old: String,
    /// The newer version
    pub(super) new: String,
    /// Show only this function, with its whole diff
    #[arg(long)]
    pub(super) function: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    pub(super) paging: Paging,
}

#[derive(Serialize)]
struct Difference {
    #[serde(flatten)]
    pairing: Pairing,
    #[serde(skip_serializing_if = "Option::is_none")]
    diff: Option<String>,
}

#[derive(Serialize)]
pub struct Differences {
    /// Found in both versions, changed or not.
    matched: usize,
    changed: usize,
    added: usize,
    removed: usize,
    functions: Vec<Difference>,
    #[serde(flatten)]
    page: Page,
    #[serde(skip)]
    limitations: Vec<String>,
}

impl Tool for Diff {
    type Input = Input;
    type Output = Differences;
    const NAME: &str = "diff";
    const DESCRIPTION: &str =
        "Compare two versions of a target: functions changed, added and removed, with pseudocode diffs.";
    const EFFECT: Effect = Effect::Read;
    const AUDIENCES: &[Audience] = Audience::ANALYSTS;

    fn call(&self, context: &Context, input: Input) -> Result<Self::Output> {
        let old = context.open_target(&input.old)?;
        let new = context.open_target(&input.new)?;
        let mut pairings = old.diff(&new)?;
        let count = |change| pairings.iter().filter(|pairing| pairing.change == change).count();
        let [same, changed, added, removed] =
            [Change::Same, Change::Changed, Change::Added, Change::Removed].map(count);
        // A function goes by its name in the older version on both sides, so that a move is no change.
        let mut renamed = new.annotations.clone();
        for (before, after) in pairings
            .iter()
            .filter_map(|pairing| pairing.old.as_ref().zip(pairing.new.as_ref()))
            .filter(|(before, after)| before.name != after.name)
        {
            renamed.at.entry(after.address).or_default().name = Some(before.name.clone());
        }
        match input
            .function
            .as_deref()
            .map(|name| {
                old.function(name)
                    .map(|found| (Some(found), None))
                    .or_else(|_| new.function(name).map(|found| (None, Some(found))))
            })
            .transpose()?
        {
            Some((before, after)) => {
                pairings.retain(|pairing| if before.is_some() { pairing.old == before } else { pairing.new == after })
            }
            None => pairings.retain(|pairing| pairing.change != Change::Same),
        }
        let mut limitations = [&old, &new].map(|target| target.summary.limitations.clone()).concat();
        limitations.push("Code, and the strings and floats that it uses, are compared; other data is not.".into());
        let new = context.targets.open_with(&new.path, renamed, context.on_progress.clone())?;
        let start = input.paging.start(pairings.len())?;
        let mut differences = Vec::new();
        for (place, pairing) in pairings.into_iter().enumerate() {
            context.cancel.check()?;
            let is_shown = pairing.change == Change::Changed && (start..start.saturating_add(SHOWN.0)).contains(&place);
            let most = if input.function.is_some() { usize::MAX } else { SHOWN.1 };
            let diff = is_shown.then(|| compare(&old, &new, &pairing, most)).transpose()?;
            differences.push(Difference { pairing, diff });
        }
        let (functions, page) = input.paging.page(context, differences)?;
        let has_hidden = functions
            .iter()
            .any(|difference| difference.pairing.change == Change::Changed && difference.diff.is_none());
        limitations
            .extend(has_hidden.then(|| format!("Only {} diffs are shown; name a function to see its own.", SHOWN.0)));
        Ok(Differences { matched: same + changed, changed, added, removed, functions, page, limitations })
    }
}

/// A unified diff of the two sides' pseudocode, of at most `most` lines.
fn compare(old: &Target, new: &Target, pairing: &Pairing, most: usize) -> Result<String> {
    let source = |target: &Target, function: &Option<target::Function>| {
        function.as_ref().map_or(Ok(String::new()), |function| {
            Ok::<_, miette::Report>(without_addresses(&target.decompile(function)?.source))
        })
    };
    Ok(unified(&source(old, &pairing.old)?, &source(new, &pairing.new)?, most))
}

pub(super) fn unified(before: &str, after: &str, most: usize) -> String {
    let diff = similar::TextDiff::configure()
        .timeout(std::time::Duration::from_secs(2))
        .diff_lines(before, after)
        .unified_diff()
        .context_radius(2)
        .to_string();
    let more = diff.lines().count().saturating_sub(most);
    let shown: String = diff.split_inclusive('\n').take(most).collect();
    match more {
        _ if diff.is_empty() => "(the instructions differ, and the pseudocode does not)\n".into(),
        0 => shown,
        _ => format!("{shown}({more} more lines)\n"),
    }
}

/// Numbers the names that were made from addresses in order of appearance, since addresses differ between versions.
fn without_addresses(source: &str) -> String {
    let mut seen: std::collections::HashMap<&str, Vec<&str>> = Default::default();
    let is_word = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
    let renumber = |piece| -> String {
        let word = str::trim_end_matches(piece, |letter| !is_word(letter));
        let Some((kind @ ("data" | "_data" | "label" | "joined" | "text"), digits)) = word.rsplit_once('_') else {
            return piece.to_owned();
        };
        let known = seen.entry(kind).or_default();
        let number = known.iter().position(|other| *other == digits).unwrap_or_else(|| {
            known.push(digits);
            known.len() - 1
        });
        if u64::from_str_radix(digits, 16).is_ok() {
            format!("{kind}{}{}", number + 1, &piece[word.len()..])
        } else {
            piece.to_owned()
        }
    };
    source.split_inclusive(|letter| !is_word(letter)).map(renumber).collect()
}

impl Output for Differences {
    fn render(&self) -> String {
        let Self { matched, changed, added, removed, .. } = self;
        let mut text =
            format!("{matched} functions matched, of which {changed} changed; {added} added, {removed} removed\n");
        for Difference { pairing, diff } in &self.functions {
            let sides = [&pairing.old, &pairing.new]
                .into_iter()
                .flatten()
                .map(|function| format!("{} ({})", function.name, function.address));
            let change = format!("{:?}", pairing.change).to_lowercase();
            text += &format!(
                "{change:<8}{}\n{}",
                sides.collect::<Vec<_>>().join(" -> "),
                diff.as_deref().unwrap_or_default()
            );
        }
        text + &self.page.render()
    }

    fn limitations(&self) -> Vec<String> {
        self.limitations.clone()
    }
}
