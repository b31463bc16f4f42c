//! What a check with a signature asks of a solver. Each case that it gets back is judged on the processor.

use machine::{Argument, Asked, Parameter, RuledOut};
use miette::Result;

use super::case::{Case, NULL, Shape, Value};
use super::signature::{Domain, Kind, Length, Signature};
use crate::verdict::Proof;

/// No object lies in the first page, or is larger than the address space.
pub(crate) const ADDRESSES: (i128, i128) = (4096, 1 << 56);

#[derive(Default)]
pub(crate) struct Solution {
    pub calls: Vec<Vec<Argument>>,
    pub ruled_out: RuledOut,
    pub proof: Proof,
}

pub(crate) type Solver<'a> = &'a dyn Fn(Asked) -> Result<Solution>;

/// A number's type alone gives it no range: a test that only the type rules out shows that the type is another.
pub(super) fn parameters(signature: &Signature, word: u8) -> Vec<Parameter> {
    let highest = ADDRESSES.1.min((1 << (8 * word)) - 1);
    let mut parameters = Vec::new();
    for (index, param) in signature.arguments().iter().enumerate() {
        let scalar = param.kind.scalar();
        let range = match (param.kind, param.domain) {
            (Kind::Value(_), Some(Domain::Int(low, high))) => Some((low, high)),
            (Kind::Value(_), _) => signature.measures(index).map(|_| (0, scalar.limits().1.min(highest))),
            (pointer, _) => (!pointer.is_nullable()).then_some((ADDRESSES.0, highest)),
        };
        parameters.push(match param.kind {
            Kind::Value(_) => Parameter { size: scalar.size() as u8, is_float: scalar.is_float(), range },
            _ => Parameter { size: word, is_float: false, range },
        });
    }
    parameters
}

pub(super) fn call_of(signature: &Signature, case: &Case) -> Vec<Argument> {
    let argument = |(kind, value): (Kind, &Value)| match kind {
        Kind::Value(_) => Argument { bits: value.bits, bytes: None },
        _ if value.bits == NULL => Argument { bits: 0, bytes: None },
        _ => Argument { bits: value.bits, bytes: Some(value.bytes.clone()) },
    };
    signature.arguments().iter().map(|param| param.kind).zip(case).map(argument).collect()
}

/// The nearest case that the signature allows.
pub(super) fn case_of(shape: &Shape, call: Vec<Argument>) -> Case {
    let mut case = vec![Value::default(); shape.ranges.len()];
    for (value, argument) in case.iter_mut().zip(&call) {
        value.bits = argument.bits;
    }
    shape.settle(&mut case);
    for (index, Argument { bits, bytes }) in call.into_iter().enumerate() {
        let kind = shape.kind(index);
        let is_null = bits == 0 && kind.is_nullable();
        let mut bytes = bytes.unwrap_or_default();
        match kind {
            Kind::Value(_) => continue,
            Kind::Text { .. } => bytes.truncate(bytes.iter().position(|byte| *byte == 0).unwrap_or(bytes.len())),
            Kind::Buffer { length: Length::Fixed(count), element, .. } => bytes.resize(count * element.size(), 0),
            Kind::Buffer { length: Length::Argument(of), element, .. } => {
                bytes.resize(case[of].bits as usize * element.size(), 0);
            }
        }
        case[index] = Value { bits: if is_null { NULL } else { case[index].bits }, bytes };
    }
    shape.settle(&mut case);
    case
}
