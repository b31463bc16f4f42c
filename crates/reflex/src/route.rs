//! Route: whether a prompt is about reverse engineering, and if so of what and how.

use miette::Result;
use serde_json::json;

use crate::journal::{EXCERPT, MOST_IDS};
use crate::{Finding, Moment, Question, find, fit, hash, hash_path, redaction, sniff};

/// The start of a prompt says what it is for. The rest is pasted material.
const READ_BYTES: usize = 8000;

/// Any one of these settles it.
const TRADE: &str = r"\b(?: reverse[\s-]?engineer | reversing\s+(?:this|the|a|an|an?\s+old)\s+(?:\w+\s+)?(?:binary|app|game|dll|firmware|protocol)
    | decompil | decomp\b | disassembl | deobfuscat | de-?minif | un-?minif | ghidra | ida\s+pro | hex-?rays | binary\s+ninja | radare
    | jadx | apktool | smali | ilspy | dnspy | crackme | clean[\s-]room | (?:fun|sub)_[0-9a-f]{5,}\b | xrefs?\s+to )";
/// The target has no source.
const SOURCELESS: &str = r"\b(?: closed[\s-]source | proprietary | undocumented | stripped\s+(?:\w+\s+)?(?:binar|elf|exe|lib|\.so|of\s+symbols)
    | obfuscated | minified | abandonware | binary[\s-]only | black[\s-]?box
    | (?:no|without|lost|(?:don.{1,3}t|do\s+not|never|no\s+longer)\s+(?:have|had|got))\s+(?:(?:the|any|its|original|access\s+to)\s+){0,3}(?:source|code\b|docs|documentation|symbols|spec)
    | (?:source|code)\s+(?:code\s+)?(?:\w+\s+){0,4}(?:lost|gone|missing|unavailable)
    | (?:only|all)\s+(?:\w+\s+){0,2}(?:have|got|left|survives)\s+(?:\w+\s+){0,3}(?:binar|compiled|exe|jar|dll|apk|program)
    | (?:vendor|company|maker|developer|manufacturer|author)\s+(?:\w+\s+){0,3}(?:gone|bust|bankrupt|defunct|under|folded|vanished|business) )";
const ARTEFACT: &str = r"\.(?: exe|dll|so|dylib|sys|apk|aab|dex|jar|class|wasm|asar|ipa|elf|bin|rom|ocx|pyc|ko|min\.js )\b
    | \b(?: (?:the|this|that|a|an|old|two|both|their|vendor|compiled|stripped|arm|x86)\s+(?:binary|binaries)\s*(?:[.,;:?!]|$|\s(?:and|to|that|is|was|does|uses|from|for|in|of|with|we|i|has|at)\b)
    | executable | firmware | dll | apk | elf\b | mach-o | bytecode | machine\s+code | rom\b | wasm\s+(?:module|blob|file) | asar | electron\s+app
    | (?:js|javascript|webpack|web|production|site.{1,3}s)\s+bundle | shared\s+(?:library|object) | compiled\s+\w+ )";
const SOFTWARE: &str = r"\b(?: program | app\b | application | software | game | tool | utility | library | driver | plugin | binary | bundle
    | format | protocol | script | client | extension | sdk | installer | device )";
const INQUIRY: &str = r"\b(?: (?:figure|work|find)\s+out | understand | analy[sz]e | examine | dissect | (?:take|pull|pick)\s+(?:\w+\s+){0,3}apart
    | (?:look|dig|peek)\s+(?:inside|into|through) | recover | reconstruct | re-?implement | re-?create | replicate | trace | locate | map\s+out | identify
    | (?:how|what|where|which|whether)\b[^.?!\n]{0,80}\b(?:work|comput|calculat|generat|do(?:es|ing)?\b|send|talk|stor|encod|decod|check|call|use[sd]?\b|export|decid|sign|chang|contain|inside)
    | explain | inspect | compare | diff\b )";
/// The user builds it, so has its source.
const OWN_BUILD: &str = r"\b(?: cargo | gradle | maven | mvn | cmake | makefile | npm\s+run | wasm-pack | pyinstaller | electron-builder | docker
    | ci\b | github\s+actions | linker | (?:our|my)\s+(?:own\s+)?(?:build|project|repo|codebase|source|release) | (?:build|package|publish|sign|ship|compile|cross-compile)\s+(?:an?|the|our|my)\b )";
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

        let says = |source: &str| find(source, start).is_some();
        let mut judged = None;
        if !says(TRADE) {
            let (sourceless, artefact) = (says(SOURCELESS), !targets.is_empty() || says(ARTEFACT));
            if !sourceless && !artefact && !(says(SOFTWARE) && self.thresholds().jev.is_some() && says(INQUIRY)) {
                return Ok(());
            }
            let rebuilds = || !targets.is_empty() && WORKFLOWS[..2].iter().any(|(_, words, _)| says(words));
            let is_sure = match (sourceless, artefact) {
                (true, true) => !says(OWN_BUILD) || says(INQUIRY),
                (true, false) => says(SOFTWARE) && (says(INQUIRY) || says(WORKFLOWS[1].1)),
                (false, true) => (says(INQUIRY) || rebuilds()) && !says(OWN_BUILD),
                (false, false) => false,
            };
            if !is_sure {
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
                judged = Some((workflow.choice, runs.value >= 0.5));
            }
        }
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
