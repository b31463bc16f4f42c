//! Route: whether a prompt is about reverse engineering, and if so of what and how.

use miette::Result;
use serde_json::json;

use crate::journal::{EXCERPT, MOST_IDS};
use crate::wording::request::{self, Likelihood};
use crate::{Finding, Moment, Question, fit, hash, hash_path, matches, redaction, sniff};

/// The start of a prompt says what it is for. The rest is pasted material.
const READ_BYTES: usize = 8000;

const RUNNING: &str = r"\b(?: at\s+run\s?time | while\s+(?:it\s+)?(?:is\s+)?running | running\s+(?:process|game|app) | when\s+i\s+(?:click|press|run|open|start)
    | network | traffic | requests?\b | phones?\s+home | in\s+memory | files\s+(?:it|does\s+it) | watch | observe | live\b )";

/// The name, the words that suggest it, and its steps.
const WORKFLOWS: [(&str, &str, &str); 4] = [
    (
        "match",
        r"\b(?:byte[\s-](?:for|exact|identical|match|perfect)|matching\s+decomp|same\s+bytes)",
        "inspect, decompile, then match each function",
    ),
    (
        "rebuild",
        r"\b(?:rebuild|re-?implement|re-?create|rewrite|port\b|clone|replicate|replacement|equivalent)",
        "inspect, decompile, write the rebuild, then verify",
    ),
    (
        "compare",
        r"\b(?:compare|diff\b|changed?\s+between|differences?\s+between|two\s+(?:versions|builds))",
        "diff, then decompile what changed",
    ),
    ("explain", "", "inspect, then strings, search and xrefs to find the place, then decompile"),
];

impl Moment<'_> {
    pub(crate) fn route(&mut self, prompt: &str) -> Result<()> {
        self.record.key = hash(prompt);
        let start = &prompt[..prompt.floor_char_boundary(READ_BYTES)];
        let words = words(start);
        let paths = words.iter().filter(|word| word.contains(['.', '/']) && !word.contains("://")).take(16);
        let named: Vec<_> = paths.filter_map(|word| Some((word, self.session.facts.locate(word)?))).collect();
        let targets: Vec<_> =
            named.iter().filter_map(|(word, path)| Some((word, path, sniff::kind_of(path)?))).collect();

        let says = |source: &str| matches(source, start);
        let rebuilds = || WORKFLOWS[..2].iter().any(|(_, words, _)| says(words));
        let judged = match request::weigh(start, !targets.is_empty(), rebuilds) {
            Likelihood::No => return Ok(()),
            Likelihood::Yes => None,
            Likelihood::Perhaps => {
                let options =
                    WORKFLOWS.iter().map(|(name, _, steps)| ((*name).into(), Some((*steps).into()))).collect();
                let questions = [
                    Question::whether("Does `prompt` ask to study or reimplement software without its source code?"),
                    Question::Which("Which workflow serves `prompt` best?".into(), options),
                    Question::whether("Can `prompt` be answered only by running the software?"),
                ];
                let answers = self.consult(|_| json!({"prompt": fit(prompt, redaction::PROMPT)}), questions);
                let Some([_, workflow, runs]) =
                    answers.filter(|[is, ..]| is.value >= self.thresholds().route_threshold)
                else {
                    return Ok(());
                };
                Some((workflow.choice, runs.value >= 0.5))
            }
        };
        let fits = |(name, words, _): &&(&str, &str, &str)| {
            judged.as_ref().map_or_else(|| says(words), |(choice, _)| choice.as_deref() == Some(name))
        };
        let (workflow, _, steps) = WORKFLOWS.iter().find(fits).unwrap_or(&WORKFLOWS[3]);
        let running = match judged.map_or_else(|| says(RUNNING), |(_, runs)| runs) {
            true => "The question seems to need the target to run, which observe does.",
            false => "Reading the target seems to be enough to start with.",
        };
        let kinds: String = targets.iter().take(4).map(|(word, _, kind)| format!(" {word:.120?} is {kind}.")).collect();
        let text =
            format!("This looks like reverse engineering.{kinds} reprove's workflow to {workflow}: {steps}. {running}");
        self.findings.push(Finding::note("route", text));
        self.record.excerpt = fit(start, EXCERPT);
        self.record.declared = named.iter().filter(|_| !targets.is_empty()).map(|(_, path)| hash_path(path)).collect();
        self.record.names = words.iter().take(MOST_IDS).map(|word| hash(word)).collect();
        Ok(())
    }
}

/// What is quoted, whole, since a path may have spaces; then each word without its punctuation.
fn words(prompt: &str) -> Vec<&str> {
    let quoted = ['"', '`', '\''].into_iter().flat_map(|quote| prompt.split(quote).skip(1).step_by(2));
    let bare = prompt.split_whitespace().map(|word| {
        word.trim_end_matches(['.', '?', '!', ':']).trim_matches(|letter| "\"'`()[]<>,;@*".contains(letter))
    });
    let mut seen = std::collections::BTreeSet::new();
    quoted.chain(bare).filter(|word| (2..1000).contains(&word.len()) && seen.insert(*word)).collect()
}
