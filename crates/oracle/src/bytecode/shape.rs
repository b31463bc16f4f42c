//! A method's parameters and result; and a case of it, as JSON and as a runner's words.

use std::fmt;

use miette::{Result, miette};
use serde_json::{Value as Json, json};

use super::Runtime;
use crate::Signature;
use crate::function::scalar::{Scalar, parse_int};
use crate::function::signature::{Domain, Kind, Length};
use crate::probes::wire::{Described, Description};
use crate::spelling::suggestion;

/// Of a string or an array.
pub(super) const LONGEST: usize = 200_000;
pub(super) const UNIT: Scalar = Scalar::Int { bytes: 2, signed: false };
pub(super) const INT: Scalar = Scalar::Int { bytes: 4, signed: true };
/// Past this, a reader of JSON may round an integer.
const EXACT: i128 = 1 << 53;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Value {
    Null,
    Bits(u64),
    /// A string's units, an array's items, or a constructor's arguments.
    List(Vec<Value>),
    /// The very object that an earlier parameter has.
    Same(usize),
}

/// A value for each parameter.
pub(super) type Case = Vec<Value>;

#[derive(Clone, PartialEq)]
pub(super) enum Type {
    Void,
    Number {
        scalar: Scalar,
        domain: Option<Domain>,
        is_char: bool,
    },
    List {
        of: Box<Type>,
        lengths: (usize, usize),
        form: Form,
    },
    Object(Vec<Param>),
    /// Its values are compared, and cannot be made.
    Other(String),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    Array,
    Text,
    /// In linear memory: a string with a NUL after it, a buffer of one length, or one that a parameter counts.
    Terminated,
    Fixed,
    Counted(usize),
}

#[derive(Clone, PartialEq)]
pub(super) struct Param {
    pub name: String,
    pub of: Type,
}

#[derive(Clone)]
pub(super) struct Shape {
    pub params: Vec<Param>,
    pub result: Type,
    /// Whether its pointers were found by trying, and not declared.
    pub is_guessed: bool,
}

pub(super) fn integer(value: i128) -> Json {
    if value.abs() <= EXACT { json!(value as i64) } else { json!(value.to_string()) }
}

pub(super) fn real(value: f64) -> Json {
    crate::script::write_number(value)
}

pub(super) fn text(units: &[u16]) -> Json {
    String::from_utf16(units).map_or_else(|_| json!({ "$utf16": units }), Json::String)
}

impl Value {
    pub(super) fn items(&self) -> &[Value] {
        if let Self::List(items) = self { items } else { &[] }
    }

    pub(super) fn bits(&self) -> u64 {
        if let Self::Bits(bits) = self { *bits } else { 0 }
    }

    pub(super) fn units(&self) -> Vec<u16> {
        self.items().iter().map(|unit| unit.bits() as u16).collect()
    }

    pub(super) fn of_units(units: impl IntoIterator<Item = u16>) -> Self {
        Self::List(units.into_iter().map(|unit| Self::Bits(unit.into())).collect())
    }

    /// Its items as they lie in memory.
    pub(super) fn bytes(&self, element: Scalar) -> Vec<u8> {
        self.items().iter().flat_map(|item| item.bits().to_le_bytes().into_iter().take(element.size())).collect()
    }

    /// The number of values in it, itself included.
    pub(super) fn size(&self) -> usize {
        1 + self.items().iter().map(Self::size).sum::<usize>()
    }

    fn push_words(&self, words: &mut Vec<i64>) {
        words.push(match self {
            Self::Null => -1,
            Self::Bits(bits) => bits.cast_signed(),
            Self::List(items) => items.len() as i64,
            Self::Same(place) => -2 - *place as i64,
        });
        for item in self.items() {
            item.push_words(words);
        }
    }
}

impl Type {
    pub(super) fn number(scalar: Scalar) -> Self {
        Self::Number { scalar, domain: None, is_char: false }
    }

    pub(super) fn list(of: Type, form: Form) -> Self {
        Self::List { of: of.into(), lengths: (0, LONGEST), form }
    }

    pub(super) fn terminated() -> Self {
        let letter = Self::Number { scalar: Scalar::BYTE, domain: Some(Domain::Int(1, 255)), is_char: false };
        Self::list(letter, Form::Terminated)
    }

    fn described(described: &Described) -> Self {
        let int = |bytes, signed| Self::number(Scalar::Int { bytes, signed });
        match described {
            Described::Void => Self::Void,
            Described::Bool => Self::number(Scalar::Bool),
            Described::Char => Self::Number { scalar: UNIT, domain: None, is_char: true },
            Described::I8 => int(1, true),
            Described::U8 => int(1, false),
            Described::I16 => int(2, true),
            Described::U16 => int(2, false),
            Described::I32 => int(4, true),
            Described::U32 => int(4, false),
            Described::I64 => int(8, true),
            Described::U64 => int(8, false),
            Described::F32 => Self::number(Scalar::F32),
            Described::F64 => Self::number(Scalar::F64),
            Described::String => Self::list(Self::number(UNIT), Form::Text),
            Described::Array(of) => Self::list(Self::described(of), Form::Array),
            // The first is null.
            Described::Enum(count) => {
                Self::Number { scalar: INT, domain: Some(Domain::Int(-1, i128::from(*count) - 1)), is_char: false }
            }
            Described::New(params) => Self::Object(params.iter().map(Param::described).collect()),
            Described::Other(name) => Self::Other(name.clone()),
        }
    }

    /// Of a number, or of a list's items.
    pub(super) fn scalar(&self) -> Option<Scalar> {
        match self {
            Self::Number { scalar, .. } => Some(*scalar),
            Self::List { of, .. } if let Self::Number { scalar, .. } = **of => Some(scalar),
            _ => None,
        }
    }

    pub(super) fn is_nullable(&self) -> bool {
        matches!(self, Self::Object(_) | Self::List { form: Form::Array | Form::Text, .. })
    }

    /// The type of a part of one of its values.
    pub(super) fn part(&self, place: usize) -> &Type {
        match self {
            Self::List { of, .. } => of,
            Self::Object(params) if place < params.len() => &params[place].of,
            _ => &Self::Void,
        }
    }

    fn holds(&self, value: &Value) -> bool {
        let all_hold = |items: &[Value]| items.iter().enumerate().all(|(at, item)| self.part(at).holds(item));
        match (self, value) {
            (Self::Number { scalar, domain, .. }, Value::Bits(bits)) => {
                domain.is_none_or(|it| it.holds(*scalar, *bits))
            }
            (Self::List { lengths, .. }, Value::List(items)) => {
                (lengths.0..=lengths.1).contains(&items.len()) && all_hold(items)
            }
            (Self::Object(params), Value::List(items)) => params.len() == items.len() && all_hold(items),
            (_, Value::Null) => self.is_nullable(),
            _ => false,
        }
    }

    /// Whether another side's type takes all its values. If so, whether the two are equally wide.
    fn admits(&self, other: &Self) -> Option<bool> {
        match (self, other) {
            (
                Self::Number { scalar: ours @ Scalar::Int { .. }, .. },
                Self::Number { scalar: theirs @ Scalar::Int { .. }, .. },
            ) => (ours.size() <= theirs.size()).then_some(ours.size() == theirs.size()),
            (Self::Number { scalar: ours, .. }, Self::Number { scalar: theirs, .. }) => {
                (ours == theirs).then_some(true)
            }
            (Self::List { of: ours, .. }, Self::List { of: theirs, .. }) => ours.admits(theirs),
            (Self::Object(ours), Self::Object(theirs)) => all_admit(ours, theirs),
            _ => None,
        }
    }

    pub(super) fn write(&self, value: &Value) -> Json {
        match (self, value) {
            (Self::Number { scalar: Scalar::Bool, .. }, Value::Bits(bits)) => json!(*bits != 0),
            (Self::Number { scalar, .. }, Value::Bits(bits)) if scalar.is_float() => real(scalar.float(*bits)),
            (Self::Number { scalar, .. }, Value::Bits(bits)) => integer(scalar.int(*bits)),
            (Self::List { form: Form::Text, .. }, Value::List(_)) => text(&value.units()),
            (Self::List { .. }, Value::List(_)) if let Some(byte @ Scalar::Int { bytes: 1, .. }) = self.scalar() => {
                crate::bytes_text::write(&value.bytes(byte))
            }
            (Self::List { of, .. }, Value::List(items)) => items.iter().map(|item| of.write(item)).collect(),
            (Self::Object(params), Value::List(items)) => {
                params.iter().zip(items).map(|(param, item)| (param.name.clone(), param.of.write(item))).collect()
            }
            _ => Json::Null,
        }
    }

    fn read(&self, json: &Json) -> Result<Value, String> {
        let wrong = || format!("{} is no {self}", crate::report::abridge(&json.to_string()));
        let spelled = || json.get("$number").unwrap_or(json).as_str().map_or_else(|| json.to_string(), str::to_owned);
        Ok(match (self, json) {
            (_, Json::Null) if self.is_nullable() => Value::Null,
            (Self::Number { scalar: Scalar::Bool, .. }, Json::Bool(truth)) => Value::Bits((*truth).into()),
            (Self::Number { is_char: true, .. }, Json::String(one))
                if let [unit] = Vec::from_iter(one.encode_utf16())[..] =>
            {
                Value::Bits(unit.into())
            }
            (Self::Number { scalar, .. }, _) if scalar.is_float() => {
                Value::Bits(scalar.float_bits(spelled().parse().map_err(|_| wrong())?))
            }
            (Self::Number { scalar, .. }, _) => {
                // Either sign will do, since bytecode often has only one.
                let span = 1 << (8 * scalar.size());
                let int = parse_int(&spelled()).filter(|int| (-span / 2..span).contains(int)).ok_or_else(wrong)?;
                Value::Bits(scalar.wrap(int as u64))
            }
            (Self::List { of, .. }, Json::Array(items)) => {
                Value::List(items.iter().map(|item| of.read(item)).collect::<Result<_, _>>()?)
            }
            (Self::List { .. }, Json::String(text)) if self.scalar() == Some(UNIT) => {
                Value::of_units(text.encode_utf16())
            }
            (Self::List { .. }, _) if let Some(units) = json.get("$utf16") => self.read(units)?,
            (Self::List { .. }, _) if let Some(byte @ Scalar::Int { bytes: 1, .. }) = self.scalar() => {
                Value::List(crate::bytes_text::read(json)?.iter().map(|one| Value::Bits(byte.load(&[*one]))).collect())
            }
            (Self::Object(params), _) => Value::List(read_all(params, json, |_| false)?),
            _ => return Err(wrong()),
        })
    }

    /// Bounds a number, or the length of a list.
    fn restrict(&mut self, path: &[&str], low: &str, high: &str) -> Option<()> {
        match (self, path) {
            (Self::List { of, .. }, ["[]", rest @ ..]) => return of.restrict(rest, low, high),
            (Self::Object(params), [name, rest @ ..]) => {
                return params.iter_mut().find(|param| param.name == *name)?.of.restrict(rest, low, high);
            }
            (Self::Number { scalar, domain, .. }, []) if scalar.is_float() => {
                let [low, high] =
                    [low.parse().ok()?, high.parse().ok()?].map(|end| scalar.float(scalar.float_bits(end)));
                *domain = Some((low <= high).then_some(Domain::Float(low, high))?);
            }
            (Self::Number { scalar, domain, .. }, []) => {
                let (least, most) =
                    if let Some(Domain::Int(least, most)) = domain { (*least, *most) } else { scalar.limits() };
                let [low, high] = [parse_int(low)?, parse_int(high)?];
                *domain = Some((least <= low && low <= high && high <= most).then_some(Domain::Int(low, high))?);
            }
            (Self::List { lengths, .. }, []) => {
                let [low, high]: [usize; 2] = [low.parse().ok()?, high.parse().ok()?];
                *lengths = (low <= high && high <= LONGEST).then_some((low, high))?;
            }
            _ => return None,
        }
        Some(())
    }
}

fn all_admit(ours: &[Param], theirs: &[Param]) -> Option<bool> {
    let widths: Vec<bool> =
        ours.iter().zip(theirs).map(|(ours, theirs)| ours.of.admits(&theirs.of)).collect::<Option<_>>()?;
    (ours.len() == theirs.len()).then(|| !widths.contains(&false))
}

/// From an array of the arguments, or an object that names them.
fn read_all(params: &[Param], json: &Json, may_lack: impl Fn(usize) -> bool) -> Result<Vec<Value>, String> {
    let names: Vec<&str> = params.iter().map(|param| param.name.as_str()).collect();
    match json {
        Json::Object(fields) if let Some(name) = fields.keys().find(|name| !names.contains(&name.as_str())) => {
            return Err(format!("there is no parameter {name}; they are {}", names.join(", ")));
        }
        Json::Array(items) if items.len() == params.len() => {}
        Json::Object(_) => {}
        _ => return Err(format!("a case is an object that names {}, or an array of them", names.join(", "))),
    }
    let mut values = Vec::new();
    for (place, Param { name, of }) in params.iter().enumerate() {
        values.push(match json.get(name).or(json.get(place)) {
            Some(json) if let Some(other) = json.get("$same") => Value::Same(
                names.iter().position(|name| other == name).ok_or(format!("there is no parameter {other}"))?,
            ),
            Some(json) => of.read(json).map_err(|why| format!("in {name}, {why}"))?,
            None if may_lack(place) => Value::Bits(0),
            None => return Err(format!("{name} is missing")),
        });
    }
    Ok(values)
}

impl Param {
    fn described((name, of): &(String, Described)) -> Self {
        Self { name: name.clone(), of: Type::described(of) }
    }
}

impl Shape {
    pub(super) fn described(description: &Description, name: &str) -> Result<Self> {
        let params: Vec<Param> = description.params.iter().map(Param::described).collect();
        for Param { name: param, of } in &params {
            let innermost =
                std::iter::successors(Some(of), |of| matches!(of, Type::List { .. }).then(|| of.part(0))).last();
            if let Some(Type::Other(kind)) = innermost {
                let help = "cases can have numbers, strings, arrays, enums, and the target's own classes whose \
                    constructors take only those; check a method that calls this one";
                return Err(miette!(
                    code = "bad_signature",
                    help = help,
                    "in {name}, {param} is a {kind}, which cannot be made"
                ));
            }
        }
        Ok(Self { params, result: Type::described(&description.result), is_guessed: false })
    }

    /// A WebAssembly function's shape, as a C prototype for it says.
    pub(super) fn declared(&self, signature: &Signature) -> Result<Self> {
        let mut params = Vec::new();
        for param in signature.arguments() {
            let of = match param.kind {
                Kind::Value(scalar) => Type::number(scalar),
                Kind::Text { .. } => Type::terminated(),
                Kind::Buffer { element, length: Length::Argument(by), .. } => {
                    Type::list(Type::number(element), Form::Counted(by))
                }
                Kind::Buffer { element, length: Length::Fixed(length), .. } => {
                    Type::List { of: Type::number(element).into(), lengths: (length, length), form: Form::Fixed }
                }
            };
            params.push(Param { name: param.name.clone(), of });
        }
        let declared = Self { params, result: signature.result.map_or(Type::Void, Type::number), is_guessed: false };
        if signature.rich || declared.admits(self, true).is_none() {
            let help =
                "declare each parameter as a number, a buffer with a length or a string; a size_t is a uint32_t here";
            return Err(miette!(
                code = "bad_signature",
                help = help,
                "the signature does not fit the function, which is {self}"
            ));
        }
        Ok(declared)
    }

    /// As [`Type::admits`]. To WebAssembly, a list or a small number is an `i32`, and so is a `size_t`.
    pub(super) fn admits(&self, other: &Self, is_wasm: bool) -> Option<bool> {
        if !is_wasm {
            let result = match (&self.result, &other.result) {
                (Type::Void, Type::Void) => Some(true),
                (Type::Void, _) | (_, Type::Void) => None,
                (Type::Number { .. }, _) => self.result.admits(&other.result),
                _ => Some(self.result.admits(&other.result) == Some(true)),
            };
            return Some(all_admit(&self.params, &other.params)? & result?);
        }
        let fits = |ours: &Type, theirs: &Type| match ours {
            Type::List { .. } => ours.scalar().is_some() && theirs.scalar() == Some(INT),
            Type::Number { scalar: Scalar::Bool, .. } => theirs.scalar() == Some(INT),
            _ => ours == theirs || ours.admits(theirs).is_some(),
        };
        let mut pairs = self.params.iter().zip(&other.params).enumerate();
        let all_fit = pairs.all(|(at, (ours, theirs))| fits(&ours.of, &theirs.of) || self.counted(at).next().is_some());
        let result_fits = !matches!(self.result, Type::List { .. }) && fits(&self.result, &other.result);
        (self.params.len() == other.params.len() && all_fit && result_fits).then_some(true)
    }

    /// The buffers whose length is the parameter at `place`.
    pub(super) fn counted(&self, place: usize) -> impl Iterator<Item = usize> {
        (0..self.params.len())
            .filter(move |at| matches!(self.params[*at].of, Type::List { form, .. } if form == Form::Counted(place)))
    }

    pub(super) fn restrict(&mut self, domain: &str) -> Result<()> {
        let names: Vec<String> = self.params.iter().map(|param| param.name.clone()).collect();
        let name = domain.split(['=', '.', '[']).next().unwrap_or_default().trim();
        let mut restrict = || {
            let (path, range) = domain.split_once('=')?;
            let (low, high) = range.split_once("..")?;
            let path = path.trim().replace("[]", ".[]");
            let path: Vec<&str> = path.split('.').skip(1).collect();
            let place = names.iter().position(|own| own == name)?;
            for at in self.counted(place).chain([place]).collect::<Vec<_>>() {
                self.params[at].of.restrict(&path, low.trim(), high.trim())?;
            }
            Some(())
        };
        restrict().ok_or_else(|| {
            let help = "write NAME=LOW..HIGH for a number or a length; NAME may be this.a, or a[] for elements";
            let hint = if names.iter().any(|own| own == name) { String::new() } else { suggestion(name, &names) };
            miette!(code = "bad_domain", help = help, "the domain {domain:?} does not fit {self}{hint}")
        })
    }

    /// Makes each length that of its buffers, and those equally long.
    pub(super) fn settle(&self, case: &mut Case) {
        for place in 0..self.params.len() {
            let Some(length) = self.counted(place).next().map(|first| case[first].items().len()) else { continue };
            case[place] = Value::Bits(length as u64);
            for at in self.counted(place).skip(1) {
                let items = case[at].items().iter().cloned().chain([Value::Bits(0)]);
                case[at] = Value::List(items.cycle().take(length).collect());
            }
        }
    }

    pub(super) fn holds(&self, case: &Case) -> bool {
        self.params.iter().zip(case).enumerate().all(|(place, (Param { name, of }, value))| match value {
            Value::Same(other) => {
                *other < place && matches!(case[*other], Value::List(_)) && self.can_share(*other, place)
            }
            Value::Null if name == "this" => false,
            Value::Bits(bits) if of.scalar().is_some_and(|scalar| scalar.wrap(*bits) != *bits) => false,
            _ => of.holds(value),
        })
    }

    pub(super) fn can_share(&self, one: usize, other: usize) -> bool {
        let of = &self.params[one].of;
        *of == self.params[other].of && matches!(of, Type::Object(_) | Type::List { form: Form::Array, .. })
    }

    pub(super) fn read(&self, json: &Json) -> Result<Case, String> {
        let mut case = read_all(&self.params, json, |place| self.counted(place).next().is_some())?;
        self.settle(&mut case);
        Ok(case)
    }

    pub(super) fn write(&self, case: &Case) -> Json {
        let field = |(param, value): (&Param, &Value)| match value {
            Value::Same(other) => (param.name.clone(), json!({ "$same": self.params[*other].name })),
            _ => (param.name.clone(), param.of.write(value)),
        };
        self.params.iter().zip(case).map(field).collect()
    }

    pub(super) fn push_words(&self, case: &Case, runtime: Runtime, words: &mut Vec<i64>) {
        for (Param { of, .. }, value) in self.params.iter().zip(case) {
            match (of, of.scalar()) {
                _ if runtime != Runtime::Wasm => value.push_words(words),
                (Type::List { form, .. }, Some(element)) => {
                    let mut bytes = value.bytes(element);
                    if *form == Form::Terminated {
                        bytes.push(0);
                    }
                    words.push(bytes.len() as i64);
                    bytes.resize(bytes.len().next_multiple_of(8), 0);
                    words.extend(bytes.as_chunks().0.iter().map(|word| i64::from_le_bytes(*word)));
                }
                _ => words.extend([-1, value.bits().cast_signed()]),
            }
        }
    }

    /// In C, where a length follows each string and array. `None` if it has more than numbers and lists of them.
    pub(super) fn prototype(&self, function: &str) -> Option<String> {
        let mut params = Vec::new();
        for (place, Param { of, .. }) in self.params.iter().enumerate() {
            let kind = of.scalar()?.c_name();
            params.push(match of {
                Type::List { form: Form::Terminated, .. } => format!("const char *p{place}"),
                Type::List { form: Form::Fixed, lengths, .. } => format!("{kind} p{place}[{}]", lengths.0),
                Type::List { form: Form::Counted(by), .. } => format!("{kind} p{place}[p{by}]"),
                Type::List { form: Form::Text, .. } => format!("const {kind} p{place}[n{place}], size_t n{place}"),
                Type::List { .. } => format!("{kind} p{place}[n{place}], size_t n{place}"),
                _ => format!("{kind} p{place}"),
            });
        }
        let result = match &self.result {
            Type::Void => "void".into(),
            Type::Number { scalar, .. } => scalar.c_name(),
            _ => return None,
        };
        Some(format!("{result} {function}({})", if params.is_empty() { "void".into() } else { params.join(", ") }))
    }
}

fn listed(params: &[Param]) -> String {
    params.iter().map(|param| format!("{} {}", param.of, param.name)).collect::<Vec<_>>().join(", ")
}

impl fmt::Display for Type {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Void => write!(out, "void"),
            Self::Number { is_char: true, .. } => write!(out, "char"),
            Self::Number { scalar, .. } => write!(out, "{}", scalar.c_name().trim_end_matches("_t")),
            Self::List { form: Form::Text | Form::Terminated, .. } => write!(out, "string"),
            Self::List { of, .. } => write!(out, "{of}[]"),
            Self::Object(params) => write!(out, "new({})", listed(params)),
            Self::Other(name) => write!(out, "{name}"),
        }
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "({}): {}", listed(&self.params), self.result)
    }
}

#[cfg(test)]
mod tests {
    use super::super::generate::Generator;
    use super::*;

    #[test]
    fn generated_cases_keep_to_their_domains_and_read_back() {
        let described = json!({"result": "void", "params": [
            ["this", {"new": [["id", "u64"], ["name", "string"]]}], ["bytes", {"array": "i8"}], ["letter", "char"],
            ["grid", {"array": {"array": "f64"}}], ["mode", {"enum": 3}], ["flag", "bool"], ["ratio", "f32"],
        ]});
        let mut shape = Shape::described(&serde_json::from_value(described).unwrap(), "f").unwrap();
        for domain in ["this.name=2..5", "bytes[]=-3..9", "ratio=0..0.1"] {
            shape.restrict(domain).unwrap();
        }
        assert!(shape.restrict("bytes[]=0..200").is_err() && shape.restrict("none=0..1").is_err());
        let mut generator = Generator::new(5);
        let mut held = 0;
        for _ in 0..600 {
            let fresh = generator.fresh(&shape);
            let case = generator.varied(&shape, &fresh);
            held += usize::from(shape.holds(&case));
            let written = shape.write(&case);
            assert_eq!(shape.write(&shape.read(&written).unwrap()), written);
        }
        assert!(held > 500, "{held}");
    }
}
