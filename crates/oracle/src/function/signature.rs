//! A function's signature: a C prototype in which buffers carry their lengths, and its domains.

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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Signature {
    pub(crate) name: String,
    pub(crate) result: Option<Scalar>,
    pub(crate) params: Vec<Param>,
    /// Whether the parameters are a harness's flattened state, and an outcome is its tokens.
    pub(crate) rich: bool,
    /// The parameters that say whether a pointer in that state is not null.
    pub(crate) guards: Vec<usize>,
    /// The buffers that are `restrict`, and so overlap no other.
    pub(crate) restricted: Vec<usize>,
    /// The lengths of lists and arrays of structs, each with how far the search takes it.
    pub(crate) repeats: Vec<(usize, i128)>,
    pub(crate) shares: Vec<Share>,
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

fn malformed(why: String) -> Report {
    miette!(
        code = "bad_signature",
        help = "write a C prototype such as 'uint32_t f(const uint8_t buf[len], size_t len, uint8_t out[16], const char *name)'",
        "the signature is malformed: {why}"
    )
}

/// Whether `pattern` is `name`, with `[*]` standing for any index.
fn is_named(name: &str, pattern: &str) -> bool {
    let Some((head, tail)) = pattern.split_once("[*]") else { return name == pattern };
    let indexed = name.strip_prefix(head).and_then(|rest| rest.strip_prefix('[')?.split_once(']'));
    indexed.is_some_and(|(_, rest)| is_named(rest, tail))
}

/// One declaration, split into its parts.
struct Declaration<'a> {
    words: Vec<&'a str>,
    bound: Option<String>,
    stars: usize,
    constant: bool,
    nullable: bool,
    restricted: bool,
}

impl<'a> Declaration<'a> {
    fn split(text: &'a str) -> Result<Self> {
        let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
        if let Some(odd) = text.chars().find(|c| !is_word(*c) && !c.is_whitespace() && !"*[]".contains(*c)) {
            return Err(malformed(format!("{odd:?} cannot stand in {:?}", text.trim())));
        }
        let (head, bound) = match text.split_once('[') {
            None => (text, None),
            Some((head, rest)) => {
                let unclosed = || malformed(format!("{:?} does not end with one ']'", text.trim()));
                (head, Some(rest.trim_end().strip_suffix(']').filter(|rest| !rest.contains('[')).ok_or_else(unclosed)?))
            }
        };
        let qualifier = |word: &str| {
            matches!(word, "" | "const" | "volatile" | "restrict" | "static" | "extern" | "_Nullable" | "_Nonnull")
        };
        let words = |text: &'a str| text.split(|c: char| c == '*' || c.is_whitespace());
        Ok(Self {
            words: words(head).filter(|word| !qualifier(word)).collect(),
            bound: bound
                .map(|bound| bound.split_whitespace().filter(|word| !qualifier(word)).collect::<Vec<_>>().join(" ")),
            stars: head.matches('*').count(),
            constant: head.split('*').next().is_some_and(|pointee| words(pointee).any(|word| word == "const")),
            nullable: text.contains("_Nullable"),
            restricted: text.split(|c: char| !is_word(c)).any(|word| word == "restrict"),
        })
    }

    /// Takes the name off the end, unless the last word belongs to the type.
    fn take_name(&mut self) -> Option<String> {
        let last = *self.words.last()?;
        (self.words.len() > 1 && last != "void" && Scalar::named(&[last]).is_none()).then(|| {
            self.words.pop();
            last.to_owned()
        })
    }

    fn scalar(&self) -> Result<Scalar> {
        Scalar::named(&self.words).ok_or_else(|| {
            let name = self.words.join(" ");
            malformed(format!("{name:?} is not a known type; use the stdint types, bool, float or double, or define it with --declare or --header"))
        })
    }

    fn kind(&self, name: &str, names: &[String]) -> Result<Kind> {
        let nullable = self.nullable;
        match (&self.bound, self.stars) {
            (None, 0) => Ok(Kind::Value(self.scalar()?)),
            (None, 1) if self.constant && self.words == ["char"] => Ok(Kind::Text { nullable }),
            (Some(bound), 0) if !bound.is_empty() => {
                let element = if self.words == ["void"] { Scalar::BYTE } else { self.scalar()? };
                let length = match (parse_int(bound), names.iter().position(|name| name == bound)) {
                    (Some(count), _) if count * element.size() as i128 <= MAX_BUFFER_BYTES as i128 => {
                        Length::Fixed(count as usize)
                    }
                    (Some(_), _) => return Err(malformed(format!("{name} is over the limit of 32 MiB"))),
                    (None, Some(index)) => Length::Argument(index),
                    (None, None) => {
                        let why =
                            format!("the length of {name} is {bound:?}, which is neither a number nor a parameter");
                        return Err(malformed(why + &suggestion(bound, names)));
                    }
                };
                Ok(Kind::Buffer { element, length, writable: !self.constant, nullable })
            }
            _ => Err(malformed(format!("{name} is a pointer with no length; write it as {name}[len] or {name}[1]"))),
        }
    }
}

impl Signature {
    /// Reads a prototype and its domains, each `name=lo..hi`.
    pub fn parse(prototype: &str, domains: &[String]) -> Result<Self> {
        let text = prototype.trim().trim_end_matches(';').trim_end();
        let (head, list) = text
            .strip_suffix(')')
            .and_then(|text| text.split_once('('))
            .ok_or_else(|| malformed("it has no parameter list in parentheses".into()))?;
        let mut head = Declaration::split(head)?;
        let name = head.take_name().unwrap_or_else(|| "f".into());
        if head.stars > 0 || head.bound.is_some() {
            return Err(malformed("a returned pointer cannot be compared; declare the result void".into()));
        }
        let result = if head.words == ["void"] { None } else { Some(head.scalar()?) };

        let list = if matches!(list.trim(), "" | "void") { Vec::new() } else { list.split(',').collect() };
        if list.len() > MAX_PARAMS {
            return Err(malformed(format!("it has more than {MAX_PARAMS} parameters")));
        }
        let mut declarations = list.into_iter().map(Declaration::split).collect::<Result<Vec<_>>>()?;
        let names: Vec<String> = (1..)
            .zip(&mut declarations)
            .map(|(number, declaration)| declaration.take_name().unwrap_or_else(|| format!("arg{number}")))
            .collect();
        let mut params = Vec::new();
        for (index, (name, declaration)) in names.iter().zip(&declarations).enumerate() {
            if names[..index].contains(name) {
                return Err(malformed(format!("two parameters are named {name}")));
            }
            params.push(Param { name: name.clone(), kind: declaration.kind(name, &names)?, domain: None });
        }
        let restricted = (0..params.len()).filter(|index| declarations[*index].restricted).collect();
        let mut signature = Self { name, result, params, restricted, ..Self::default() };
        for (index, param) in signature.params.iter().enumerate() {
            if signature.measures(index).is_some() && !matches!(param.kind, Kind::Value(Scalar::Int { .. })) {
                return Err(malformed(format!("{} is a length, so it must be an integer", param.name)));
            }
        }
        domains.iter().try_for_each(|domain| signature.restrict(domain))?;
        Ok(signature)
    }

    pub(crate) fn restrict(&mut self, text: &str) -> Result<()> {
        let bad = |why: String| {
            let help = "write NAME=LOW..HIGH, both ends included, such as len=0..4096";
            miette!(code = "bad_domain", help = help, "the domain {text:?} is malformed: {why}")
        };
        let (name, (low, high)) = text
            .split_once('=')
            .and_then(|(name, range)| Some((name.trim(), range.split_once("..")?)))
            .ok_or_else(|| bad("it is not a name and a range".into()))?;
        let (low, high) = (low.trim(), high.trim_start_matches('=').trim());
        let names: Vec<_> = self.params.iter().map(|param| param.name.clone()).collect();
        let named: Vec<usize> = (0..names.len()).filter(|index| is_named(&names[*index], name)).collect();
        if named.is_empty() {
            return Err(bad(format!("no parameter is named {name}{}", suggestion(name, &names))));
        }
        named.into_iter().try_for_each(|index| self.restrict_one(index, low, high, &bad))
    }

    fn restrict_one(&mut self, index: usize, low: &str, high: &str, bad: &dyn Fn(String) -> Report) -> Result<()> {
        let name = self.params[index].name.clone();
        let (kind, largest) = (self.params[index].kind, MAX_BUFFER_BYTES as i128);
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
                let usual = (USUAL_BUFFER_BYTES / self.measures(index)?) as i128;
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
        let params: Vec<_> = self.params.iter().map(declare).collect();
        let params = if params.is_empty() { "void".into() } else { params.join(", ") };
        format!("{} {}({params})", self.result.map_or("void".into(), Scalar::c_name), self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn c_spellings_of_one_signature_read_the_same() {
        let plain = Signature::parse("uint64_t f(const uint8_t b[n], int32_t n, const char *s)", &[]).unwrap();
        let typed = " unsigned long long int f ( unsigned char const b [ static n ],\r\n\tint n , char const*s ) ; ";
        assert_eq!(Signature::parse(typed, &[]).unwrap(), plain);
        assert_eq!(plain.c_prototype(), "uint64_t f(const uint8_t *b, int32_t n, const char *s)");
    }

    #[test]
    fn each_mistake_is_named() {
        for (prototype, domain, named) in [
            ("int f", None, "no parameter list"),
            ("int f(uLong a)", None, "\"uLong\" is not a known type"),
            ("int f(char *p)", None, "p is a pointer with no length"),
            ("int f(char p[lem], int len)", None, "did you mean len?"),
            ("int f(char p[n], float n)", None, "n is a length"),
            ("int f(int a, int a)", None, "two parameters are named a"),
            ("char *f(int a)", None, "returned pointer"),
            ("int f(uint8_t a)", Some("a=0..256"), "a can only be 0..255"),
            ("int f(int a)", Some("a=5..1"), "the lower first"),
            ("int f(int count)", Some("cuont=0..1"), "did you mean count?"),
        ] {
            let domains: Vec<String> = domain.into_iter().map(Into::into).collect();
            let message = Signature::parse(prototype, &domains).unwrap_err().to_string();
            assert!(message.contains(named), "{prototype}: {message}");
        }
    }

    #[test]
    fn jumbled_prototypes_are_read_or_refused_and_what_is_read_prints_as_c() {
        let pieces =
            ["int", "const", "char", "*", "[", "]", "(", ")", ",", "n", "void", "9", " ", "é", "0xffffffffffff"];
        let mut rng = fastrand::Rng::with_seed(1);
        let mut read = 0;
        for _ in 0..20_000 {
            let list: Vec<_> = (0..rng.usize(..7)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
            if let Ok(signature) = Signature::parse(&format!("int f({})", list.join(" ")), &[]) {
                assert!(signature.c_prototype().starts_with("int32_t f("));
                read += 1;
            }
        }
        assert!(read > 100);
    }
}
