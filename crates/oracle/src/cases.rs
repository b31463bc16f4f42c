//! Case files: one JSON value for each case, with `#` comment lines.

use std::collections::HashSet;
use std::sync::Arc;

use miette::{Report, Result, miette};
use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value as Json;

use crate::{Subject, bytes_text};

const HEADER: &str = "# reprove cases, format ";
const FORMAT: u32 = 1;
const MAX_CASES: usize = 1_000_000;
/// The most that one file's cases may stand for, with every `repeat` and `zeros` written out.
const MAX_BYTES: usize = 512 << 20;

/// A case, with where it came from.
#[derive(Clone, Debug)]
pub struct Given {
    /// Such as `cases.jsonl, line 3`.
    pub origin: String,
    pub json: Json,
    /// The array that it was taken from, which may be one case itself. [`Subject::settle`] decides.
    list: Option<Arc<Given>>,
}

impl Given {
    /// Cases that come from no file.
    pub fn numbered(cases: &[Json]) -> Vec<Self> {
        (1..)
            .zip(cases)
            .map(|(number, json)| Self { origin: format!("case {number}"), json: json.clone(), list: None })
            .collect()
    }

    pub(crate) fn wrong(&self, why: &str) -> Report {
        let help = "a case is a JSON object such as {\"seed\": 1, \"buf\": {\"hex\": \"00ff\"}}, or for a program {\"args\": [\"-d\"], \"stdin\": \"text\"}";
        miette!(code = "bad_case", help = help, "{}: {why}", self.origin)
    }
}

/// The first line of a new case file.
pub fn header() -> String {
    format!("{HEADER}{FORMAT}\n")
}

/// Reads the cases of a file. They may also be the elements of one JSON array of objects or arrays.
pub fn parse(name: &str, bytes: &[u8]) -> Result<Vec<Given>> {
    let bad = |why: String| miette!(code = "bad_case", help = "write one JSON case on each line", "{name}, {why}");
    let text = host::text(bytes).map_err(|error| bad(error.to_string()))?;
    let format = text.lines().find_map(|line| line.strip_prefix(HEADER)?.trim().parse::<u32>().ok());
    if let Some(format) = format.filter(|format| *format > FORMAT) {
        return Err(miette!(
            code = "newer_format",
            help = "update reprove",
            "{name} has format {format}, and this reprove reads {FORMAT}"
        ));
    }
    let text: String =
        text.lines().flat_map(|line| [if line.trim_start().starts_with('#') { "" } else { line }, "\n"]).collect();
    let mistake = |error: serde_json::Error| {
        let start = text.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
        bad(host::mistake_at(&text, start, &error.to_string().replace(&format!(" line {}", error.line()), "")))
    };
    for checked in serde_json::Deserializer::from_str(&text).into_iter::<DistinctKeys>() {
        checked.map_err(mistake)?;
    }

    let mut values = serde_json::Deserializer::from_str(&text).into_iter::<Json>();
    let mut cases = Vec::new();
    let mut line = 1;
    let mut counted = 0;
    let mut size: usize = 0;
    loop {
        let start = text.len() - text[values.byte_offset()..].trim_start().len();
        line += text[counted..start].matches('\n').count();
        counted = start;
        let Some(json) = values.next().transpose().map_err(mistake)? else { return Ok(spread_list(name, cases)) };
        size = size.saturating_add(bytes_text::size(&json));
        cases.push(Given { origin: format!("{name}, line {line}"), json, list: None });
        if cases.len() > MAX_CASES || size > MAX_BYTES {
            return Err(miette!(
                code = "bad_case",
                help = "keep fewer or shorter cases in one file",
                "{name}, line {line}: the cases pass the limit of {MAX_CASES} cases and {} MiB of bytes in all",
                MAX_BYTES >> 20
            ));
        }
    }
}

/// Takes a file's one array for a list of cases. Objects may follow the array, since that is how cases are appended.
fn spread_list(name: &str, mut cases: Vec<Given>) -> Vec<Given> {
    let is_case = |json: &Json| json.is_array() || (json.is_object() && !bytes_text::is_spelling(json));
    let Some((first @ Given { json: Json::Array(all), .. }, rest)) = cases.split_first() else { return cases };
    if !all.iter().all(is_case) || !rest.iter().all(|case| case.json.is_object()) {
        return cases;
    }
    let list = Arc::new(first.clone());
    let mut spread = Given::numbered(all);
    for case in &mut spread {
        case.origin = format!("{name}, {}", case.origin);
        case.list = Some(list.clone());
    }
    spread.extend(cases.drain(1..));
    spread
}

impl Subject {
    /// One file's cases, with its array read as this subject's parameters allow: `[["a", "b"]]` is one case of
    /// `f(words: string[])`, and a list that holds one case of `f(a: string, b: string)`.
    pub fn settle(&self, mut cases: Vec<Given>) -> Result<Vec<Given>> {
        let Some(list) = cases.first().and_then(|case| case.list.clone()) else { return Ok(cases) };
        let listed = list.json.as_array().map_or(&[][..], Vec::as_slice);
        // A script lets extra arguments by, which would make a case of most lists.
        let too_many = matches!(self, Subject::Script(script) if !script.signature.takes(listed.len()));
        let is_one = !too_many && self.accepts(&list.json);
        if is_one && !listed.iter().all(|case| self.accepts(case)) {
            cases.splice(..listed.len(), [Given::clone(&list)]);
        } else if is_one && listed.iter().any(Json::is_array) {
            let help = "write each case as an object that names its parameters, such as {\"words\": [\"a\", \"b\"]}";
            return Err(miette!(
                code = "bad_case",
                help = help,
                "{}: the array could be one case, or a list of cases",
                list.origin
            ));
        }
        for case in &mut cases {
            case.list = None;
        }
        Ok(cases)
    }
}

/// Any JSON in which no object has a key twice. A plain [`Json`] would keep the last value and say nothing.
struct DistinctKeys;

impl<'de> Deserialize<'de> for DistinctKeys {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(DistinctKeys)
    }
}

impl<'de> Visitor<'de> for DistinctKeys {
    type Value = Self;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self, A::Error> {
        let mut seen = HashSet::new();
        while let Some(key) = map.next_key::<String>()? {
            if let Some(key) = seen.replace(key) {
                return Err(de::Error::custom(format!("the key {key:?} is given twice")));
            }
            map.next_value::<Self>()?;
        }
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_str<E>(self, _: &str) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_u64<E>(self, _: u64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_i64<E>(self, _: i64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_f64<E>(self, _: f64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_bool<E>(self, _: bool) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        for text in [
            "{\"a\": 1}\n{\"a\": 2}\n",
            "\u{feff}# mine\r\n\r\n{\"a\": 1}\r\n  \r\n  # another\r\n{\"a\":\r\n 2}",
            "[{\"a\": 1}]\n{\"a\": 2}\n",
            "[{\"a\": 1},\n {\"a\": 2}]",
        ] {
            let cases: Vec<_> = parse("f", text.as_bytes()).unwrap().into_iter().map(|case| case.json).collect();
            assert_eq!(cases, [json!({"a": 1}), json!({"a": 2})]);
        }
    }

    #[test]
    fn cases_and_mistakes_know_their_lines() {
        assert_eq!(parse("f", b"# c\n\n{}\n\n[1]").unwrap()[1].origin, "f, line 5");
        assert!(parse("f", b"{}\n{oops}").unwrap_err().to_string().contains("line 2"));
        assert!(parse("f", b"# reprove cases, format 2\n").unwrap_err().to_string().contains("format 2"));
    }

    #[test]
    fn a_mistake_of_typing_is_named() {
        for (text, said) in [
            ("{}\n{\"a\": {\"b\": 1, \"b\": 2}}", "f, line 2: the key \"b\" is given twice at column 18"),
            ("{}\n// mine\n{}", "f, line 2: a comment is a line that starts with #, not //"),
            ("```json\n{}\n```", "f, line 1: remove the Markdown fence"),
            ("{\"a\":\u{a0}1}", "f, line 1: column 6 has a no-break space"),
        ] {
            let message = parse("f", text.as_bytes()).unwrap_err().to_string();
            assert!(message.starts_with(said), "{message}");
        }
    }

    #[test]
    fn a_small_file_that_stands_for_gigabytes_is_refused() {
        let long = r#"{"hex": "01", "repeat": 16000000}"#;
        let nested = r#"{"parts": [{"zeros": 4000}], "repeat": 4000}"#;
        for bytes in [long, nested] {
            let line = format!("{{\"b\": {bytes}}}\n");
            assert_eq!(parse("f", line.repeat(33).as_bytes()).unwrap().len(), 33);
            let message = parse("f", line.repeat(500).as_bytes()).unwrap_err().to_string();
            assert!(message.starts_with("f, line 34: the cases pass the limit"), "{message}");
        }
    }
}
