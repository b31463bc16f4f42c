//! What the search varies: a function's arguments and state, as a flat list of numbers and buffers with domains.

use std::ops::Range;

use miette::{Report, Result, miette};
use serde::{Deserialize, Serialize};

use super::case::Case;
use super::scalar::{Scalar, parse_int};
use crate::spelling::suggestion;

pub(crate) const MAX_PARAMS: usize = 20;
/// The most structs that a list or an array may be given.
pub(crate) const MAX_REPEATS: i128 = 1_000_000;
/// The largest buffer that a case may hold.
pub(crate) const MAX_BUFFER_BYTES: usize = 32 << 20;
/// The longest buffer that is generated when no domain gives its length.
const USUAL_BUFFER_BYTES: usize = 128 << 10;
const USUAL_TEXT_BYTES: usize = 8 << 10;
const USUAL_DRIVER_BYTES: usize = 256;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Signature {
    pub(crate) name: String,
    pub(crate) result: Option<Scalar>,
    pub(crate) params: Vec<Param>,
    /// Whether the parameters are a harness's flattened state, and an outcome is its tokens.
    pub(crate) rich: bool,
    /// Whether its buffer is a driver's, each byte of which may cost a call.
    pub(crate) is_driven: bool,
    /// The parameters that say whether a pointer in that state is not null.
    pub(crate) guards: Vec<usize>,
    /// The buffers that are `restrict`, and so overlap no other.
    pub(crate) restricted: Vec<usize>,
    /// The lengths of lists and arrays of structs, each with how far the search takes it.
    pub(crate) repeats: Vec<(usize, i128)>,
    pub(crate) shares: Vec<Share>,
    pub(crate) unions: Vec<Union>,
    /// The arrays of `char`, which always hold a NUL when they are generated.
    pub(crate) strings: Vec<usize>,
    /// The globals and stubs that the function does not reach, which have no parameters.
    pub(crate) unreached: Vec<String>,
    /// The parameter that says which allocation fails. It is the last.
    pub(crate) failing: Option<usize>,
}

/// A parameter that says which member a union holds, and each member's own parameters.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Union {
    pub param: usize,
    pub members: Vec<Range<usize>>,
}

/// A parameter that gives an argument one of the state's other `objects` in place of its own, counting from 1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Share {
    pub param: usize,
    pub objects: Vec<String>,
}

impl Share {
    pub(crate) fn object(&self, case: &Case) -> Option<&str> {
        self.objects.get((case[self.param].bits as usize).checked_sub(1)?).map(String::as_str)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Param {
    pub name: String,
    pub kind: Kind,
    /// Of a value, of each element of a buffer, or of a string's length.
    pub domain: Option<Domain>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Kind {
    Value(Scalar),
    Buffer { element: Scalar, length: Length, writable: bool, nullable: bool },
    Text { nullable: bool },
}

/// In elements.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Length {
    Fixed(usize),
    Argument(usize),
}

/// An inclusive range.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Domain {
    Int(i128, i128),
    Float(f64, f64),
}

impl Kind {
    /// The type of the value, or of each element.
    pub(crate) fn scalar(self) -> Scalar {
        match self {
            Self::Value(scalar) | Self::Buffer { element: scalar, .. } => scalar,
            Self::Text { .. } => Scalar::BYTE,
        }
    }

    pub(crate) fn is_pointer(self) -> bool {
        !matches!(self, Self::Value(_))
    }

    pub(crate) fn is_nullable(self) -> bool {
        matches!(self, Self::Buffer { nullable: true, .. } | Self::Text { nullable: true })
    }

    pub(crate) fn is_writable(self) -> bool {
        matches!(self, Self::Buffer { writable: true, .. })
    }
}

/// Whether `pattern` is `name`, with `[*]` standing for any index.
fn is_named(name: &str, pattern: &str) -> bool {
    let Some((head, tail)) = pattern.split_once("[*]") else { return name == pattern };
    let indexed = name.strip_prefix(head).and_then(|rest| rest.strip_prefix('[')?.split_once(']'));
    indexed.is_some_and(|(_, rest)| is_named(rest, tail))
}

impl Signature {
    pub(crate) fn restrict(&mut self, text: &str) -> Result<()> {
        let bad = |why: String| {
            let help = "write NAME=LOW..HIGH, both ends included, such as len=0..4096";
            miette!(code = "bad_domain", help = help, "the domain {text:?} is malformed: {why}")
        };
        let (name, (low, high)) = text
            .split_once('=')
            .and_then(|(name, range)| Some((name.trim(), range.split_once("..")?)))
            .ok_or_else(|| bad("it is not a name and a range".into()))?;
        let low = low.trim();
        let high = high.trim_start_matches('=').trim();
        let names: Vec<_> = self.params.iter().map(|param| param.name.clone()).collect();
        let named: Vec<usize> = (0..names.len()).filter(|index| is_named(&names[*index], name)).collect();
        if named.is_empty() {
            return Err(bad(format!("no parameter is named {name}{}", suggestion(name, &names))));
        }
        named.into_iter().try_for_each(|index| self.restrict_one(index, low, high, &bad))
    }

    fn restrict_one(&mut self, index: usize, low: &str, high: &str, bad: &dyn Fn(String) -> Report) -> Result<()> {
        let name = self.params[index].name.clone();
        let kind = self.params[index].kind;
        let largest = MAX_BUFFER_BYTES as i128;
        let domain = if kind.scalar().is_float() {
            let number = |text: &str| text.parse::<f64>().ok().filter(|number| !number.is_nan());
            let exact = |number| kind.scalar().float(kind.scalar().float_bits(number));
            let range = number(low).zip(number(high)).filter(|(low, high)| low <= high);
            let (low, high) = range.ok_or_else(|| bad("its ends are not two numbers, the lower first".into()))?;
            Domain::Float(exact(low), exact(high))
        } else {
            let range = parse_int(low).zip(parse_int(high)).filter(|(low, high)| low <= high);
            let (low, high) = range.ok_or_else(|| bad("its ends are not two integers, the lower first".into()))?;
            let (least, most) = match (kind, self.measures(index)) {
                (Kind::Text { .. }, _) => (0, largest),
                (_, Some(size)) => (0, kind.scalar().limits().1.min(largest / size as i128)),
                _ => kind.scalar().limits(),
            };
            if low < least || high > most {
                return Err(bad(format!("{name} can only be {least}..{most}")));
            }
            Domain::Int(low, high)
        };
        match self.params[index].domain.replace(domain) {
            Some(_) => Err(bad(format!("{name} has a domain already"))),
            None => Ok(()),
        }
    }

    /// The parameters that the function is given, if they are not state.
    pub(crate) fn arguments(&self) -> &[Param] {
        &self.params[..self.failing.unwrap_or(self.params.len())]
    }

    /// The same, with no domains.
    pub(crate) fn unbounded(&self) -> Self {
        Self {
            params: self.params.iter().map(|param| Param { domain: None, ..param.clone() }).collect(),
            ..self.clone()
        }
    }

    /// If the parameter is a length: the largest element size among the buffers that it measures.
    pub(crate) fn measures(&self, index: usize) -> Option<usize> {
        let measured = |param: &Param| match param.kind {
            Kind::Buffer { element, length: Length::Argument(of), .. } if of == index => Some(element.size()),
            _ => None,
        };
        self.params.iter().filter_map(measured).max()
    }

    /// If the parameter is the length of a list or of an array of structs: how far the search takes it.
    pub(crate) fn repeats(&self, index: usize) -> Option<i128> {
        self.repeats.iter().find(|(length, _)| *length == index).map(|(_, usual)| *usual)
    }

    /// Whether the case gives one object for two pointers.
    pub(crate) fn shares_objects(&self, case: &Case) -> bool {
        self.shares.iter().any(|share| share.object(case).is_some())
    }

    /// What is generated for a parameter: its domain, or for a length with none, the usual lengths.
    pub(crate) fn generated(&self, index: usize) -> Option<Domain> {
        let param = &self.params[index];
        param.domain.or_else(|| match param.kind {
            Kind::Text { .. } => Some(Domain::Int(0, USUAL_TEXT_BYTES as i128)),
            _ if let Some(usual) = self.repeats(index) => Some(Domain::Int(0, usual)),
            kind => {
                let bytes = if self.is_driven { USUAL_DRIVER_BYTES } else { USUAL_BUFFER_BYTES };
                let usual = (bytes / self.measures(index)?) as i128;
                Some(Domain::Int(0, kind.scalar().limits().1.min(usual)))
            }
        })
    }

    /// The same call as plain C, with buffers as pointers.
    pub fn c_prototype(&self) -> String {
        let declare = |param: &Param| match param.kind {
            Kind::Value(scalar) => format!("{} {}", scalar.c_name(), param.name),
            Kind::Text { .. } => format!("const char *{}", param.name),
            Kind::Buffer { element, writable, .. } => {
                format!("{}{} *{}", if writable { "" } else { "const " }, element.c_name(), param.name)
            }
        };
        let params: Vec<_> = self.arguments().iter().map(declare).collect();
        let params = if params.is_empty() { "void".into() } else { params.join(", ") };
        format!("{} {}({params})", self.result.map_or("void".into(), Scalar::c_name), self.name)
    }
}
