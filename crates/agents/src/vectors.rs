//! Vectors: inputs with the original's outputs. reprove runs each one again before it believes it.

use miette::{Result, miette};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tools::Check;
use tools::Context;

use crate::contract::{Checked, Contract, Function, file_among};
use crate::probe::{self, Callee};
use crate::seat::{Seat, agent_tool};

const MAX_CASES: usize = 200;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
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
    /// How to call it, where the contract gives a signature.
    pub fn callee(&self, files: &[String]) -> Result<Callee> {
        let signature =
            self.signature.clone().ok_or_else(|| miette!("the contract gives {} no signature", self.name))?;
        Ok(Callee {
            original: file_among(self.source.file.as_ref(), files)?.to_owned(),
            function: Some((self.source.address.clone().unwrap_or_else(|| self.name.clone()), signature)),
        })
    }
}

impl Vector {
    pub fn callee(&self, contract: &Contract, files: &[String]) -> Result<Callee> {
        let Some(name) = &self.function else {
            return Ok(Callee { original: file_among(self.file.as_ref(), files)?.to_owned(), function: None });
        };
        let function = contract.functions.iter().find(|function| function.name == *name);
        function.ok_or_else(|| miette!("{name} is not among the contract's functions"))?.callee(files)
    }
}

/// Runs a contract's vectors on the original, and gives the result of each check. A vector that holds
/// gets the whole output that was seen, so that a replay compares what the specialist left out too.
pub fn confirm(context: &Context, files: &[String], contract: &mut Contract) -> Vec<(String, Result<()>)> {
    if contract.vectors.len() > MAX_CASES {
        return vec![("vectors".into(), Err(miette!("a contract may have {MAX_CASES}")))];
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
                checks.push((format!("the vectors of {callee} could not be run"), Err(error)));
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
     vector's `input` and `output`, ready for the contract."
);

fn run_original(_: &Seat, context: &Context, input: RunInput) -> Result<String> {
    let function = match (input.function, input.signature) {
        (Some(function), Some(signature)) => Some((function, signature)),
        (None, None) => None,
        _ => return Err(miette!(code = "bad_input", "give `function` and `signature` together, or neither")),
    };
    observe(context, &Callee { original: input.original, function }, input.inputs)
}

/// Runs `inputs` on the original, and writes a line for each.
pub fn observe(context: &Context, callee: &Callee, inputs: Vec<serde_json::Map<String, Value>>) -> Result<String> {
    if inputs.is_empty() || inputs.len() > MAX_CASES {
        return Err(miette!(code = "bad_input", "give 1 to {MAX_CASES} inputs"));
    }
    let inputs: Vec<Value> = inputs.into_iter().map(Value::Object).collect();
    let outputs = probe::run_original(context, callee, &inputs)?;
    let line = |(input, output)| format!("{}\n", serde_json::json!({"input": input, "output": output}));
    Ok(inputs.iter().zip(outputs).map(line).collect())
}

#[derive(Deserialize, Serialize, JsonSchema)]
pub struct ReplayInput {
    /// The function's name in the contract. Leave it out for a whole program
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

fn replay_vectors(seat: &Seat, context: &Context, input: ReplayInput) -> Result<String> {
    let reports: Vec<_> =
        seat.run.state().delegations.iter().filter_map(|delegation| delegation.report.clone()).collect();
    let mut vectors = Vec::new();
    for report in reports.iter().filter(|report| report.checked == Checked::Yes) {
        let files: Vec<String> = report.files.keys().cloned().collect();
        for (contract, vector) in
            report.contract.iter().flat_map(|contract| contract.vectors.iter().map(move |vector| (contract, vector)))
        {
            vectors.push((vector.callee(contract, &files)?, vector.clone()));
        }
    }
    let names: std::collections::BTreeSet<_> = vectors.iter().map(|(_, vector)| vector.function.clone()).collect();
    vectors.retain(|(_, vector)| vector.function == input.function);
    if vectors.is_empty() {
        let names: Vec<_> = names.into_iter().map(|name| name.unwrap_or_else(|| "the whole program".into())).collect();
        return Err(miette!(code = "no_vectors", "no checked contract has vectors for that; they are for {names:?}"));
    }
    let ReplayInput { function, rebuild, symbol, build } = input;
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
