//! Vectors: inputs with the original's outputs. reprove runs each one again before it believes it.

use miette::{Result, miette};
use project::Check;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tools::Context;

use crate::contract::{Checked, Contract, Function, file_among};
use crate::probe::{self, Callee};
use crate::run::Run;
use crate::seat::{Seat, agent_tool};

const MAX_CASES: usize = 200;

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Vector {
    /// The name of one of the contract's functions. `None` is the whole program.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    pub input: Value,
    pub output: Value,
}

impl Function {
    /// `run_original` may have been given its address, or the name that tools make from that.
    fn is_called(&self, name: &str) -> bool {
        self.name == name || self.source.address.as_ref().is_some_and(|address| *address == name.replace("sub_", "0x"))
    }

    pub fn callee(&self, files: &[String]) -> Result<Callee> {
        Ok(Callee {
            original: file_among(self.source.file.as_ref(), files)?.to_owned(),
            function: Some(self.source.address.clone().unwrap_or_else(|| self.name.clone())),
            signature: self.signature.clone(),
            declare: self.declare.clone(),
        })
    }
}

impl Vector {
    pub fn callee(&self, contract: &Contract, files: &[String]) -> Result<Callee> {
        let Some(name) = &self.function else {
            let original = file_among(self.file.as_ref(), files)?.to_owned();
            return Ok(Callee::program(original));
        };
        match contract.functions.iter().find(|function| function.is_called(name)) {
            Some(function) if function.signature.is_some() => function.callee(files),
            Some(function) => Err(miette!("the contract gives {} no signature", function.name)),
            None => Err(miette!("{name} is not among the contract's functions")),
        }
    }
}

/// Runs a contract's vectors on the original, and gives the result of each check. A vector that holds
/// gets the whole output that was seen, so that a replay compares what the specialist left out too.
pub fn confirm(context: &Context, files: &[String], contract: &mut Contract) -> Vec<(String, Result<()>)> {
    if contract.vectors.len() > MAX_CASES {
        return vec![("vectors".into(), Err(miette!("a contract may have {MAX_CASES}")))];
    }
    for vector in &mut contract.vectors {
        let named = contract
            .functions
            .iter()
            .find(|function| vector.function.as_ref().is_some_and(|name| function.is_called(name)));
        vector.function = named.map(|function| function.name.clone()).or(vector.function.take());
    }
    let mut checks = Vec::new();
    let mut groups: Vec<(Callee, Vec<usize>)> = Vec::new();
    for (index, vector) in contract.vectors.iter().enumerate() {
        match vector.callee(contract, files) {
            Err(error) => checks.push((format!("vector {}", index + 1), Err(error))),
            Ok(callee) => match groups.iter_mut().find(|(known, _)| *known == callee) {
                Some((_, indices)) => indices.push(index),
                None => groups.push((callee, vec![index])),
            },
        }
    }
    for (callee, indices) in groups {
        let inputs: Vec<Value> = indices.iter().map(|index| contract.vectors[*index].input.clone()).collect();
        let outputs = match probe::run_original(context, &callee, &inputs) {
            Ok(outputs) => outputs,
            Err(error) => {
                checks.push((format!("the vectors for {callee} could not be run"), Err(error)));
                continue;
            }
        };
        for (index, seen) in indices.into_iter().zip(outputs) {
            let vector = &mut contract.vectors[index];
            let checked = probe::confirms(context, &callee, &seen, &vector.output).and_then(|holds| match holds {
                true => Ok(()),
                false => Err(miette!(
                    "on {:.300} the original gives {seen}, not {}",
                    vector.input.to_string(),
                    vector.output
                )),
            });
            if checked.is_ok() {
                vector.output = seen;
            }
            checks.push((format!("vector {}", index + 1), checked));
        }
    }
    checks
}

#[derive(Deserialize, Serialize, JsonSchema)]
pub struct RunInput {
    /// One of your files
    original: String,
    /// A name or an address. Leave it out to run the whole program
    function: Option<String>,
    /// With a function: its C prototype
    signature: Option<String>,
    /// Its structs, globals and stubs, in C, as for `verify`
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    declare: Vec<String>,
    /// For a function, each is an object with a value for each parameter. For a program, each is
    /// {"args": [...], "stdin": BYTES}. Bytes are "text", or {"hex": "00ff"} with an optional "repeat"
    inputs: Vec<serde_json::Map<String, Value>>,
}

agent_tool!(
    RunOriginal,
    "run_original",
    Execute,
    run_original(RunInput),
    "Run a function of the target, or the whole program, on inputs that you choose. Each line of the result is a \
     vector, and its evidence id stands for them all in a contract's `vectors`."
);

fn run_original(_: &Seat, context: &Context, input: RunInput) -> Result<String> {
    let RunInput { original, function, signature, declare, inputs } = input;
    if function.is_some() != signature.is_some() {
        return Err(miette!(code = "bad_input", "give `function` and `signature` together, or neither"));
    }
    let label = (function.clone(), function.is_none().then(|| original.clone()));
    observe(context, &Callee { original, function, signature, declare }, inputs, label)
}

/// Runs `inputs` on the original, and writes a vector for each, labelled with this function and file.
pub fn observe(
    context: &Context,
    callee: &Callee,
    inputs: Vec<serde_json::Map<String, Value>>,
    (function, file): (Option<String>, Option<String>),
) -> Result<String> {
    if inputs.is_empty() || inputs.len() > MAX_CASES {
        return Err(miette!(code = "bad_input", "give 1 to {MAX_CASES} inputs"));
    }
    let inputs: Vec<Value> = inputs.into_iter().map(Value::Object).collect();
    let outputs = probe::run_original(context, callee, &inputs)?;
    let vector = |(input, output)| Vector { function: function.clone(), file: file.clone(), input, output };
    Ok(inputs.into_iter().zip(outputs).map(|pair| format!("{}\n", serde_json::json!(vector(pair)))).collect())
}

/// Replaces each evidence id among a contract's `vectors` with the vectors that the call gave.
pub fn expand(context: &Context, vectors: &mut Vec<Value>) -> Result<()> {
    for entry in std::mem::take(vectors) {
        let Some(id) = entry.as_str() else {
            vectors.push(entry);
            continue;
        };
        let evidence = context.ledger.find_evidence(id)?.filter(|evidence| evidence.tool == "run_original");
        let evidence = evidence.ok_or_else(|| miette!("vectors: {id} is not the evidence of a run_original call"))?;
        vectors.extend(evidence.text.lines().filter_map(|line| serde_json::from_str(line).ok()));
    }
    Ok(())
}

#[derive(Deserialize, Serialize, JsonSchema)]
pub struct ReplayInput {
    /// The function's name in the contract. Leave it out if there is only one, or for a whole program
    function: Option<String>,
    /// Your rebuild, as for `verify`
    rebuild: String,
    /// The function's name in your rebuild, if it is another
    symbol: Option<String>,
    /// For a folder: the command that builds it, as for `verify`
    build: Option<String>,
}

agent_tool!(
    ReplayVectors,
    "replay_vectors",
    Execute,
    replay_vectors(ReplayInput),
    "Run the checked vectors of this task's contracts on your rebuild, and compare byte for byte. It shows every \
     vector that fails, but gives no verdict: only `verify` does."
);

/// The vectors of the task's checked contracts, each with what it runs.
pub fn checked(run: &Run) -> Result<Vec<(Callee, Vector)>> {
    let reports: Vec<_> = run.state().delegations.iter().filter_map(|delegation| delegation.report.clone()).collect();
    let mut vectors = Vec::new();
    for report in reports.iter().filter(|report| report.checked == Checked::Yes) {
        let files: Vec<String> = report.files.keys().cloned().collect();
        for (contract, vector) in
            report.contract.iter().flat_map(|contract| contract.vectors.iter().map(move |vector| (contract, vector)))
        {
            vectors.push((vector.callee(contract, &files)?, vector.clone()));
        }
    }
    Ok(vectors)
}

fn replay_vectors(seat: &Seat, context: &Context, input: ReplayInput) -> Result<String> {
    let mut vectors = checked(&seat.run)?;
    let names: std::collections::BTreeSet<_> = vectors.iter().map(|(_, vector)| vector.function.clone()).collect();
    let function = input.function.or_else(|| names.first().filter(|_| names.len() == 1)?.clone());
    vectors.retain(|(_, vector)| vector.function == function);
    if vectors.is_empty() {
        let names: Vec<_> = names.into_iter().map(|name| name.unwrap_or_else(|| "the whole program".into())).collect();
        let help = "give one of them as `function`";
        return Err(miette!(
            code = "no_vectors",
            help = help,
            "no checked contract has vectors for that; they are for {names:?}"
        ));
    }
    let ReplayInput { rebuild, symbol, build, .. } = input;
    let symbol = symbol.or(function);
    replay(context, &vectors, |check| Check {
        rebuild: rebuild.clone(),
        symbol: symbol.clone(),
        build: build.clone(),
        ..check
    })
}

/// `with_rebuild` adds the rebuild to the check of each callee.
pub fn replay(
    context: &Context,
    vectors: &[(Callee, Vector)],
    with_rebuild: impl Fn(Check) -> Check,
) -> Result<String> {
    let mut failures = Vec::new();
    for group in vectors.chunk_by(|(one, _), (next, _)| one == next) {
        let inputs: Vec<Value> = group.iter().map(|(_, vector)| vector.input.clone()).collect();
        let outputs = probe::run_rebuild(context, &with_rebuild(group[0].0.check()), &inputs)?;
        for ((_, Vector { input, output, .. }), seen) in group.iter().zip(outputs) {
            if *output != seen {
                failures.push(format!("input {input}\n  original: {output}\n  rebuild:  {seen}\n"));
            }
        }
    }
    Ok(format!("{} of {} vectors agree\n{}", vectors.len() - failures.len(), vectors.len(), failures.concat()))
}
