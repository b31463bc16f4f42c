//! A command line with holes. Its holes and standard input are the parameters of a made-up
//! signature, so that a function's generator, mutations and shrinking serve programs too.

use miette::{Result, miette};

use super::invocation::Invocation;
use super::world::World;
use crate::function::case::{Case, Shape, Value};
use crate::function::scalar::{Scalar, parse_int};
use crate::function::signature::{Domain, Kind, Length, MAX_BUFFER_BYTES, Param, Signature};
use crate::function::values::Values;

/// Past the usual buffer sizes of 4, 8, 32 and 64 KiB.
const LONGEST_INPUT: usize = 70_000;
const LONGEST_WORD: i128 = 300;
const PATH_BYTES: &[u8] = b"////...abcX_ -1";

#[derive(Clone, Debug)]
enum Piece {
    Literal(Vec<u8>),
    /// Each hole has the index of its parameter.
    Int(usize),
    Choice(usize, Vec<String>),
    Text(usize),
    Path(usize),
}

pub(super) struct Template {
    words: Vec<Vec<Piece>>,
    /// Each input file, and under the name "" standard input, with its parameter.
    inputs: Vec<(String, usize)>,
    reads_stdin: bool,
    pub shape: Shape,
}

#[derive(Default)]
struct Parts {
    params: Vec<Param>,
    inputs: Vec<(String, usize)>,
    longest: usize,
}

impl Parts {
    fn add(&mut self, kind: Kind, domain: Option<Domain>) -> usize {
        self.params.push(Param { name: String::new(), kind, domain });
        self.params.len() - 1
    }

    fn int(&mut self, low: i128, high: i128) -> usize {
        self.add(Kind::Value(Scalar::Int { bytes: 8, signed: high <= i64::MAX.into() }), Some(Domain::Int(low, high)))
    }

    fn input(&mut self, name: String, longest: usize) {
        let length = Length::Argument(self.int(0, longest as i128));
        let param = self.add(Kind::Buffer { element: Scalar::BYTE, length, writable: false, nullable: false }, None);
        self.inputs.push((name, param));
    }

    fn hole(&mut self, hole: &str) -> Result<Piece, String> {
        let word = |parts: &mut Self| parts.add(Kind::Text { nullable: false }, Some(Domain::Int(0, LONGEST_WORD)));
        Ok(match (hole, hole.strip_prefix("int:")) {
            (_, Some(range)) => {
                let range = range.split_once("..").and_then(|(low, high)| parse_int(low).zip(parse_int(high)));
                let fits = |(low, high): &(i128, i128)| {
                    low <= high && (*low >= 0 || (*low >= i64::MIN.into() && *high <= i64::MAX.into()))
                };
                let (low, high) =
                    range.filter(fits).ok_or(format!("{{{hole}}} is not two integers, the lower first"))?;
                Piece::Int(self.int(low, high))
            }
            ("text", _) => Piece::Text(word(self)),
            ("path", _) => Piece::Path(word(self)),
            _ if let Some(ending) = hole.strip_prefix("file:").or((hole == "file").then_some("")) => {
                if ending.contains(['/', '\0']) {
                    return Err(format!("{ending:?} cannot end a file's name"));
                }
                let name = format!("input{}{ending}", self.inputs.len() + 1);
                self.input(name.clone(), self.longest);
                Piece::Literal(name.into())
            }
            _ if hole.contains('|') => {
                let choices: Vec<String> = hole.split('|').map(Into::into).collect();
                Piece::Choice(self.int(0, choices.len() as i128 - 1), choices)
            }
            _ => {
                return Err(format!(
                    "{{{hole}}} is not a hole{}",
                    crate::spelling::suggestion(hole, &["text", "path", "file"])
                ));
            }
        })
    }

    fn word(&mut self, mut word: &str) -> Result<Vec<Piece>, String> {
        let mut pieces = Vec::new();
        while let Some((literal, rest)) = word.split_once('{') {
            pieces.push(Piece::Literal(literal.into()));
            word = if let Some(rest) = rest.strip_prefix('{') {
                pieces.push(Piece::Literal("{".into()));
                rest
            } else {
                let (hole, rest) = rest.split_once('}').ok_or("a { is not closed")?;
                pieces.push(self.hole(hole)?);
                rest
            };
        }
        pieces.push(Piece::Literal(word.into()));
        Ok(pieces)
    }

    fn finish(self, words: Vec<Vec<Piece>>) -> Template {
        let shape = Shape::new(&Signature { params: self.params, ..Signature::default() });
        Template { words, inputs: self.inputs, reads_stdin: true, shape }
    }
}

impl Template {
    /// Samples set how long an input may be, and go to standard input only if the line names no file.
    pub(super) fn parse(line: &str, samples: &[Vec<u8>]) -> Result<Self> {
        let longest = samples.iter().map(|sample| sample.len() * 2).max().unwrap_or(0);
        let mut parts = Parts { longest: longest.clamp(LONGEST_INPUT, MAX_BUFFER_BYTES), ..Parts::default() };
        let words = shlex::split(line).ok_or_else(|| "a quote is not closed".to_owned());
        let words = words.and_then(|words| words.iter().map(|word| parts.word(word)).collect()).map_err(|why| {
            let help =
                "the holes are {int:A..B}, {text}, {path}, {a|b}, {file} and {file:.ext}; write {{ for a plain {";
            miette!(code = "bad_args", help = help, "the command line {line:?} is malformed: {why}")
        })?;
        let reads_stdin = samples.is_empty() || parts.inputs.is_empty();
        parts.input(String::new(), if reads_stdin { parts.longest } else { 0 });
        Ok(Self { reads_stdin, ..parts.finish(words) })
    }

    /// Whether it has a hole that is no file.
    pub(super) fn has_choices(&self) -> bool {
        self.words.iter().flatten().any(|piece| !matches!(piece, Piece::Literal(_)))
    }

    /// With every input empty.
    pub(super) fn blank(&self) -> Invocation {
        self.fill(&self.fresh(&mut Values::new(0), Some(&[])))
    }

    /// Changes one of a case's inputs.
    pub(super) fn change_input(
        &self,
        values: &mut Values,
        case: &mut Case,
        change: impl FnOnce(&mut Values, &mut Vec<u8>),
    ) {
        let filled: Vec<_> = self.inputs.iter().filter(|(_, param)| !case[*param].bytes.is_empty()).collect();
        let &(_, param) = values.rng.choice(filled).unwrap_or(&self.inputs[0]);
        change(values, &mut case[param].bytes);
        self.shape.follow(case, param);
        self.shape.settle(case);
    }

    /// The template whose only holes are a given invocation's inputs, and the case that fills them.
    pub(super) fn around(invocation: &Invocation) -> (Self, Case) {
        let mut parts = Parts::default();
        let mut case = Case::new();
        for (name, bytes) in invocation.files.iter().chain([(&String::new(), &invocation.stdin)]) {
            parts.input(name.clone(), bytes.len().clamp(LONGEST_INPUT, MAX_BUFFER_BYTES));
            case.extend([
                Value { bits: bytes.len() as u64, bytes: Vec::new() },
                Value { bits: 0, bytes: bytes.clone() },
            ]);
        }
        (parts.finish(invocation.args.iter().map(|arg| vec![Piece::Literal(arg.clone())]).collect()), case)
    }

    pub(super) fn fill(&self, case: &Case) -> Invocation {
        let word = |pieces: &Vec<Piece>| {
            let mut word = Vec::new();
            for piece in pieces {
                let opening = word.is_empty();
                match piece {
                    Piece::Literal(bytes) => word.extend(bytes),
                    Piece::Int(param) => {
                        word.extend(self.shape.kind(*param).scalar().int(case[*param].bits).to_string().bytes())
                    }
                    Piece::Choice(param, choices) => word.extend(choices[case[*param].bits as usize].bytes()),
                    Piece::Text(param) => word.extend(&case[*param].bytes),
                    Piece::Path(param) => {
                        word.extend(case[*param].bytes.iter().map(|byte| match PATH_BYTES.contains(byte) {
                            true => *byte,
                            false => PATH_BYTES[usize::from(*byte) % PATH_BYTES.len()],
                        }))
                    }
                }
                // Options are the template's to give.
                if opening && matches!(piece, Piece::Text(_) | Piece::Path(_)) && word.first() == Some(&b'-') {
                    word[0] = b'_';
                }
            }
            let optional = matches!(&pieces[..], [_, Piece::Choice(..), _]);
            (!(optional && word.is_empty())).then_some(word)
        };
        let mut files: std::collections::BTreeMap<_, _> =
            self.inputs.iter().map(|(name, param)| (name.clone(), case[*param].bytes.clone())).collect();
        Invocation {
            args: self.words.iter().filter_map(word).collect(),
            stdin: files.remove("").unwrap_or_default(),
            files,
            world: World::default(),
        }
    }

    /// The case with `input`, however long, as each input that is not always empty.
    pub(super) fn with_inputs(&self, case: &Case, input: &[u8]) -> Invocation {
        let mut case = case.clone();
        for (name, param) in &self.inputs {
            if self.reads_stdin || !name.is_empty() {
                input.clone_into(&mut case[*param].bytes);
            }
        }
        self.fill(&case)
    }

    /// The case with `word`, however long, in each hole for text. `None` if there is no such hole.
    pub(super) fn with_words(&self, case: &Case, word: &[u8]) -> Option<Invocation> {
        let mut changed = case.clone();
        let mut has_hole = false;
        for piece in self.words.iter().flatten() {
            if let Piece::Text(param) | Piece::Path(param) = piece {
                word.clone_into(&mut changed[*param].bytes);
                has_hole = true;
            }
        }
        has_hole.then(|| self.fill(&changed))
    }

    /// Half of the inputs are lines of text, which is what most programs read; or `sample`, if there is one.
    pub(super) fn fresh(&self, values: &mut Values, sample: Option<&[u8]>) -> Case {
        let mut case = Case::new();
        values.fresh_case(&self.shape, &mut case);
        for &(_, param) in &self.inputs {
            match sample {
                Some(sample) => sample.clone_into(&mut case[param].bytes),
                None if values.rng.bool() => case[param].bytes = lines(values, case[param].bytes.len()),
                None => {}
            }
            self.shape.follow(&mut case, param);
        }
        self.shape.settle(&mut case);
        case
    }
}

pub(super) fn lines(values: &mut Values, length: usize) -> Vec<u8> {
    let mut text = Vec::new();
    let rare = [4, 16, 1000][values.rng.usize(..3)];
    while text.len() < length {
        match values.rng.u32(..10) {
            _ if values.chance(rare) => {
                text.push(if values.rng.bool() { values.rng.u8(..0x20) } else { values.byte() })
            }
            0..=2 => {
                for _ in 0..values.rng.usize(1..9) {
                    text.push(values.rng.lowercase() as u8);
                }
            }
            3 => text.extend(values.distance(12).to_string().bytes()),
            4 => text.push(b"abAB,.:;=\"'#"[values.rng.usize(..12)]),
            5 | 6 => text.push(b' '),
            7 => text.push(b'\t'),
            _ => text.push(b'\n'),
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn holes_are_filled_within_their_bounds_and_invocations_read_back() {
        let template = Template::parse("-w {int:-3..99} '{-d|}' \"a b\"={text} {path} {file} {{x}", &[]).unwrap();
        let mut values = Values::new(6);
        let mut lengths = std::collections::BTreeSet::new();
        for _ in 0..500 {
            let invocation = template.fill(&template.fresh(&mut values, None));
            let [.., text, path, file, braces] = &invocation.args[..] else { panic!("{invocation:?}") };
            assert!((-3..=99).contains(&str::from_utf8(&invocation.args[1]).unwrap().parse().unwrap()));
            assert!(text.starts_with(b"a b=") && !path.starts_with(b"-") && braces == b"{x}");
            assert!(invocation.files.contains_key(str::from_utf8(file).unwrap()));
            assert_eq!(Invocation::read(&invocation.write()).as_ref(), Ok(&invocation));
            let (around, case) = Template::around(&invocation);
            assert_eq!(around.fill(&case), invocation);
            lengths.insert(invocation.args.len());
        }
        assert_eq!(lengths, [6, 7].into());
    }

    #[test]
    fn a_misspelt_hole_is_named() {
        assert!(Template::parse("{flie}", &[]).err().unwrap().to_string().contains("did you mean file?"));
    }
}
