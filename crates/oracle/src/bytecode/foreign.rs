//! A rebuild in C, C++, Rust, Python or JavaScript, run as that of a native function is.
//!
//! Compiled code gets the arguments of the method's C prototype. A script gets them as one text of JSON, which its
//! runner makes values of, so it can take and give strings and lists of any kind.

use machine::RuledOut;
use miette::{Result, miette};
use serde_json::{Value as Json, json};

use super::Method;
use super::outcome::Outcome;
use super::shape::{Case, Form, Param, Shape, Type, Value};
use super::side::Ran;
use crate::function::case::Value as Argument;
use crate::function::scalar::Scalar;
use crate::function::side::{Runner, Side};
use crate::function::signature::Kind;
use crate::function::surveyed::{Ways, uncompared};
use crate::function::wire::{self, Batch, Constants, Mode, Standing, Status};
use crate::rebuild::Built;
use crate::{Function, Original, Rebuild, Session, Signature, Spot, SpotKind};

const USUAL: Mode = Mode::Plain { patience_ms: 100 };
const PATIENT: Mode = Mode::Plain { patience_ms: 3000 };
const TRACED: Mode = Mode::Traced { fuel: 2_000_000 };

pub(super) struct Foreign {
    side: Side,
    pub built: Built,
    signature: Signature,
}

/// A value as a script's runner takes it.
fn tagged(of: &Type, value: &Value) -> Json {
    match (of, value) {
        (Type::Number { is_char: true, .. }, _) => json!({ "$utf16": [value.bits()] }),
        (Type::Number { scalar, .. }, _) if scalar.is_float() => {
            json!({ "$double": scalar.float(value.bits()).to_bits().to_string() })
        }
        (Type::Number { scalar, .. }, _) if scalar.size() == 8 => {
            json!({ "$bigint": scalar.int(value.bits()).to_string() })
        }
        (Type::List { form: Form::Text, .. }, Value::List(_)) => json!({ "$utf16": value.units() }),
        (Type::List { of: item, .. }, Value::List(items)) => {
            let is_number = matches!(**item, Type::Number { is_char: false, scalar, .. } if scalar != Scalar::Bool);
            let element = if is_number { item.scalar().map(Scalar::c_name) } else { None };
            json!({ "$array": element, "items": items.iter().map(|one| tagged(item, one)).collect::<Json>() })
        }
        _ => of.write(value),
    }
}

fn has_objects(of: &Type) -> bool {
    matches!(of, Type::Object(_)) || matches!(of, Type::List { of, .. } if has_objects(of))
}

impl Foreign {
    pub(super) fn start(
        session: Session<'_>,
        original: &Original,
        method: &Method,
        shape: &Shape,
        rebuild: &Rebuild,
    ) -> Result<Self> {
        let prototype =
            if rebuild.is_script() { Some("void f(const char *arguments)".into()) } else { shape.prototype("f") };
        let takes_objects = shape.params.iter().any(|param| has_objects(&param.of));
        let (Some(prototype), false) = (prototype, takes_objects) else {
            let help = "Java and C# can take all that a method can, and Python and JavaScript all but objects";
            return Err(miette!(
                code = "bad_rebuild",
                help = help,
                "{} cannot be the rebuild of a method that is {shape}",
                rebuild.name()
            ));
        };
        let function = Function::on_host(method.own_name(), &prototype, method.cache.clone())?;
        let (built, sandbox) = rebuild.prepare(session, original, &original.sandbox(session)?, Some(&function))?;
        let runner = match built.runner(session, &sandbox, &function)? {
            Runner::Script(command) => Runner::Script(command.env("REPROVE_TAGGED", "1")),
            guest => guest,
        };
        let mut side = Side::start("the rebuild", sandbox, runner)?;
        if built.imports().iter().any(|import| crate::rebuild::starts_programs(import)) {
            crate::rebuild::refuse_starting_programs(&[], &side.imports()?)?;
        }
        Ok(Self { side, built, signature: function.signature })
    }

    pub(super) fn is_script(&self) -> bool {
        self.side.is_script()
    }

    pub(super) fn constants(&self) -> &Constants {
        &self.side.constants
    }

    fn arguments(&self, shape: &Shape, case: &Case) -> Vec<Argument> {
        let all = shape.params.iter().zip(case);
        if self.is_script() {
            let json: Json = all.map(|(param, value)| tagged(&param.of, value)).collect();
            return vec![Argument { bits: 0, bytes: json.to_string().into_bytes() }];
        }
        let mut arguments = Vec::new();
        for (Param { of, .. }, value) in all {
            arguments.push(Argument {
                bits: value.bits(),
                bytes: of.scalar().map(|element| value.bytes(element)).unwrap_or_default(),
            });
            if let Type::List { form: Form::Array | Form::Text, .. } = of {
                arguments.push(Argument { bits: value.items().len() as u64, bytes: Vec::new() });
            }
        }
        arguments
    }

    fn outcome(&self, shape: &Shape, case: &Case, ended: wire::Outcome<'_>) -> Outcome {
        let threw = |kind: &str, message: String| Outcome {
            threw: Some(kind.into()),
            message: message.into(),
            ..Outcome::default()
        };
        match ended.status() {
            Status::Hung | Status::Skipped => return Outcome::unfinished(),
            Status::Overran | Status::WroteInput => return Outcome { overran: true, ..Outcome::default() },
            Status::Threw => return threw("an exception", String::from_utf8_lossy(ended.rest()).into()),
            Status::Crashed => return threw("a crash", crate::signals::name(ended.value() as i32).to_string()),
            Status::Exited => return threw("an exit", format!("with status {}", ended.value())),
            Status::Returned if self.is_script() => {
                return serde_json::from_slice(ended.rest())
                    .unwrap_or_else(|error| threw("an unreadable result", error.to_string()));
            }
            Status::Returned => {}
        }
        let result = match self.signature.result {
            Some(scalar) if scalar.is_float() => {
                json!({ "$double": scalar.float(ended.value()).to_bits().cast_signed() })
            }
            Some(scalar) => json!({ "$bigint": scalar.int(scalar.comparable(ended.value())).to_string() }),
            None => Json::Null,
        };
        let mut outcome = Outcome { result, ..Outcome::default() };
        let mut rest = ended.rest();
        let mut buffers = self.signature.params.iter().filter(|param| param.kind.is_pointer());
        for (place, (param, value)) in shape.params.iter().zip(case).enumerate() {
            if matches!(param.of, Type::List { .. })
                && let Some(Kind::Buffer { element, writable: true, .. }) = buffers.next().map(|buffer| buffer.kind)
                && let Some(bytes) = rest.split_off(..value.items().len() * element.size())
            {
                outcome.changed.push((place, json!({ "$bytes": hex::encode(bytes) })));
            }
        }
        outcome
    }

    pub(super) fn run(&mut self, shape: &Shape, cases: &[Case], is_patient: bool) -> Result<Vec<Ran>> {
        let arguments: Vec<_> = cases.iter().map(|case| self.arguments(shape, case)).collect();
        let batch = Batch::of(&self.signature, &arguments);
        let ended = self.side.run(if is_patient { PATIENT } else { USUAL }, &batch)?;
        if !self.is_script() && !ended.ends_hung() {
            self.side.run(TRACED, &batch)?;
        }
        let ran = |(place, case)| Ran { outcome: self.outcome(shape, case, ended.get(place)), events: Vec::new() };
        Ok(cases.iter().enumerate().map(ran).collect())
    }

    /// Fills in the ways of its conditions, and gives what it does that no outcome shows.
    pub(super) fn survey(&mut self, ways: &mut Ways) -> Result<Vec<Spot>> {
        let survey = self.side.survey(false, &RuledOut::default())?;
        let missed: Vec<_> = survey.ways.iter().filter(|way| way.standing == Standing::Missed).cloned().collect();
        for (way, line) in missed.iter().zip(self.built.lines(&missed)?).filter(|(_, line)| line.is_some()) {
            let what = format!("in the rebuild, {}: {}", way.condition, way.missed);
            ways.missed.push(Spot { line, ..Spot::new(SpotKind::RebuildCondition, what) });
        }
        ways.coverage.taken = survey.ways.iter().filter(|way| way.standing == Standing::Seen).count();
        ways.coverage.total = ways.coverage.taken + ways.missed.len();
        let of_rebuild = |spot: Spot| {
            let what = spot.what.split(';').next().unwrap_or_default().replace("the original", "the rebuild");
            Spot { address: None, what, ..spot }
        };
        Ok(uncompared(&survey).into_iter().map(of_rebuild).collect())
    }
}
