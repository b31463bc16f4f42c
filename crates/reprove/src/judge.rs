//! `reprove judge`: Jev's quick decisions on the user's own texts, and what the reflexes have decided.

use std::io::Read;
use std::time::Duration;

use miette::{Result, miette};
use reflex::{Answer, Jev, Question, fit};
use serde::Serialize;
use serde_json::{Map, Value, json};
use tools::{Context, Paging, Status};

use crate::reply::Reply;

const USUAL_BYTES: u64 = 2_000_000;
/// In characters. Digits cost Jev a token each, and a request may have 32,000.
const ITEM: usize = 600;
const TEXT: usize = 6000;
const QUESTION: usize = 1200;
const ITEMS_AT_ONCE: usize = 40;
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Order items by how much they bear on a question; without Jev, by shared words
    Rank {
        question: String,
        #[command(flatten)]
        items: Source,
        #[command(flatten)]
        paging: Paging,
    },
    /// Give each item one of some labels
    Classify {
        /// NAME or NAME=MEANING; give two or more
        #[arg(long, required = true)]
        label: Vec<String>,
        #[command(flatten)]
        items: Source,
        #[command(flatten)]
        paging: Paging,
    },
    /// Say whether recorded evidence supports a claim; this is an opinion, not a verdict
    Verify {
        claim: String,
        /// One to four evidence ids
        #[arg(required = true, num_args = 1..=4)]
        evidence: Vec<String>,
    },
    /// Answer a yes-or-no question on a text
    Ask {
        question: String,
        #[command(flatten)]
        text: Source,
    },
    /// Show the reflexes' decisions, latency and cost
    Stats,
}

#[derive(clap::Args)]
pub struct Source {
    /// A file, or - for stdin. Items are lines, or a JSON list
    #[arg(default_value = "-")]
    file: String,
    /// Take a file of over 2 MB
    #[arg(long)]
    force: bool,
}

#[derive(Serialize)]
struct Judged {
    /// Its place in the file, from 1.
    number: usize,
    item: String,
    score: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<String>,
}

impl Source {
    fn text(&self) -> Result<String> {
        let file = &self.file;
        let most = if self.force { tools::MAX_FILE_BYTES } else { USUAL_BYTES };
        let unreadable = |error: &dyn std::fmt::Display| {
            miette!(
                code = "unreadable_file",
                help = "it must be readable, and saved as UTF-8",
                "cannot read {file}: {error}"
            )
        };
        let source: Box<dyn Read> = match file.as_str() {
            "-" => Box::new(std::io::stdin()),
            path => Box::new(std::fs::File::open(path).map_err(|error| unreadable(&error))?),
        };
        let mut bytes = Vec::new();
        source.take(most + 1).read_to_end(&mut bytes).map_err(|error| unreadable(&error))?;
        if bytes.len() as u64 > most {
            let help = if self.force { "split it" } else { "narrow it down, or give --force" };
            return Err(miette!(code = "too_large", help = help, "{file} has over {} MB", most / 1_000_000));
        }
        let text = host::text(&bytes).map_err(|error| unreadable(&error))?;
        if text.contains('\0') {
            return Err(unreadable(&"it has zero bytes, so it is not text"));
        }
        Ok(text.into_owned())
    }

    fn items(&self) -> Result<Vec<Judged>> {
        let text = self.text()?;
        let items: Vec<String> = match serde_json::from_str::<Vec<Value>>(&text) {
            Ok(list) => list.iter().map(|item| item.as_str().map_or_else(|| item.to_string(), String::from)).collect(),
            Err(_) => text.replace("\r\n", "\n").split(['\n', '\r']).map(String::from).collect(),
        };
        let numbered = (1..).zip(items).filter(|(_, item)| !item.trim().is_empty());
        Ok(numbered.map(|(number, item)| Judged { number, item, score: 0.0, label: None }).collect())
    }
}

pub fn run(context: &Context, command: Command) -> Result<Reply> {
    let jev = Jev::of(&context.settings).map(|jev| jev.with_patience(PATIENCE));
    match command {
        Command::Rank { question, items, paging } => {
            let mut items = items.items()?;
            let (by, cost) = match &jev {
                Ok(jev) => (
                    "jev",
                    each(context, jev, &mut items, &question, |key| {
                        Question::Whether(format!("Does `{key}` bear on `question`?"))
                    })?,
                ),
                Err(_) => {
                    let scores =
                        reflex::rank_by_words(&question, &items.iter().map(|judged| &judged.item).collect::<Vec<_>>());
                    for (judged, score) in items.iter_mut().zip(scores) {
                        judged.score = score;
                    }
                    ("words", 0.0)
                }
            };
            items.sort_by(|one, other| other.score.total_cmp(&one.score));
            let limitation = jev.err().map(|why| format!("Ranked locally, by shared words, because {why}."));
            list(
                context,
                &paging,
                items,
                json!({"by": by, "cost": cost, "limitations": limitation.as_slice()}),
                limitation,
            )
        }
        Command::Classify { label, items, paging } => {
            let option = |text: &String| {
                let (name, meaning) =
                    text.split_once('=').map_or((text.as_str(), None), |(name, meaning)| (name, Some(meaning)));
                (fit(name.trim(), 80), meaning.map(|meaning| fit(meaning, 200)))
            };
            let options: std::collections::BTreeMap<_, _> = label.iter().map(option).collect();
            if !(2..=255).contains(&options.len()) {
                return Err(miette!(
                    code = "usage",
                    help = "give --label once for each",
                    "there must be 2 to 255 different labels"
                ));
            }
            let mut items = items.items()?;
            let options = Vec::from_iter(options);
            let cost = each(context, &jev?, &mut items, "", |key| {
                Question::Which(format!("Which fits `{key}` best?"), options.clone())
            })?;
            list(context, &paging, items, json!({"by": "jev", "cost": cost}), None)
        }
        Command::Verify { claim, evidence } => {
            let texts = evidence.iter().map(|id| Ok(fit(&context.ledger.evidence(id)?.text, TEXT / evidence.len())));
            let state = json!({"claim": fit(&claim, QUESTION), "evidence": texts.collect::<Result<Vec<_>>>()?});
            let options = ["supported", "contradicted", "unsettled"].map(|name| (name.into(), None)).to_vec();
            let (answer, cost) =
                one(&jev?, state, Question::Which("Going by `evidence` alone, what is `claim`?".into(), options))?;
            let is_sure = answer.value >= context.settings.values.reflex.flag_threshold;
            let opinion = answer.choice.as_deref().filter(|_| is_sure).unwrap_or("unsettled");
            let status = match opinion {
                "supported" => Status::Done,
                "contradicted" => Status::Differs,
                _ => Status::Inconclusive,
            };
            let text = format!(
                "{opinion}, in Jev's opinion ({} at {:.2})",
                answer.choice.as_deref().unwrap_or_default(),
                answer.value
            );
            Ok(Reply { status, ..Reply::done(json!({"opinion": opinion, "answer": answer, "cost": cost}), text)? })
        }
        Command::Ask { question, text } => {
            let state = json!({"text": fit(&text.text()?, TEXT)});
            let (answer, cost) =
                one(&jev?, state, Question::Whether(format!("Of `text`: {}", fit(&question, QUESTION))))?;
            let word = if answer.value >= 0.5 { "yes" } else { "no" };
            let probability = answer.value;
            let json =
                json!({"answer": word, "probability": probability, "confidence": answer.confidence, "cost": cost});
            Reply::done(json, format!("{word} (the probability of yes is {probability:.2})"))
        }
        Command::Stats => stats(context),
    }
}

fn one(jev: &Jev, state: Value, question: Question) -> Result<(Answer, f64)> {
    jev.ask(state, &[question]).map(|(mut answers, usage)| (answers.remove(0), usage.cost))
}

/// Asks of every item, and returns the cost.
fn each(
    context: &Context,
    jev: &Jev,
    items: &mut [Judged],
    question: &str,
    ask: impl Fn(&str) -> Question,
) -> Result<f64> {
    let mut cost = 0.0;
    let total = items.len();
    for (batch, items) in items.chunks_mut(ITEMS_AT_ONCE).enumerate() {
        context.cancel.check()?;
        context.progress(&format!("asking Jev: {} of {total}", batch * ITEMS_AT_ONCE));
        let mut state: Map<_, _> =
            items.iter().map(|judged| (format!("item{}", judged.number), fit(&judged.item, ITEM).into())).collect();
        let questions: Vec<_> = state.keys().map(|key| ask(key)).collect();
        state.insert("question".into(), fit(question, QUESTION).into());
        let (answers, usage) = jev.ask(state.into(), &questions)?;
        for (judged, answer) in items.iter_mut().zip(answers) {
            (judged.score, judged.label) = (answer.value, answer.choice);
        }
        cost += usage.cost;
    }
    Ok(cost)
}

fn list(
    context: &Context,
    paging: &Paging,
    items: Vec<Judged>,
    mut json: Value,
    footer: Option<String>,
) -> Result<Reply> {
    let (items, page) = paging.page(context, items)?;
    let line = |Judged { number, item, score, label }: &Judged| {
        format!(
            "{score:.2}  {}{number}: {:.200}\n",
            label.as_ref().map(|label| format!("{label}  ")).unwrap_or_default(),
            item.replace('\n', " ")
        )
    };
    let text = items.iter().map(line).collect::<String>() + &page.render();
    (json["items"], json["total"], json["next"]) = (json!(items), page.total.into(), page.next.into());
    Ok(Reply { footer, ..Reply::done(json, text)? })
}

fn stats(context: &Context) -> Result<Reply> {
    let reflexes = reflex::stats(&context.settings.folders.data);
    let counts = |counts: &std::collections::BTreeMap<String, usize>| {
        let each: Vec<_> = counts.iter().map(|(name, count)| format!("{count} {name}")).collect();
        if each.is_empty() { "none".into() } else { each.join(", ") }
    };
    let block = |(name, stats): (&String, &reflex::Stats)| {
        let reflex::Stats { events, median_ms, p95_ms, jev_calls, jev_failures, cost, .. } = stats;
        format!(
            "{name}: {events} events; median {median_ms:.1} ms, 95% within {p95_ms:.1} ms\n  decisions: {}\n  rules that fired: {}\n  \
             Jev: {jev_calls} calls, {jev_failures} failed, ${cost:.6}\n",
            counts(&stats.decisions),
            counts(&stats.rules)
        )
    };
    let text = if reflexes.is_empty() {
        "no reflex has run yet".into()
    } else {
        reflexes.iter().map(block).collect::<String>()
    };
    Reply::done(json!({"reflexes": reflexes}), text)
}
