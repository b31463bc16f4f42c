//! Case files: one JSON value for each case, with `#` comment lines.

use miette::{Report, Result, miette};
use serde_json::Value as Json;

const HEADER: &str = "# reprove cases, format ";
const FORMAT: u32 = 1;
const MAX_CASES: usize = 1_000_000;

/// A case, with where it came from.
#[derive(Clone, Debug)]
pub struct Given {
    /// Such as `cases.jsonl, line 3`.
    pub origin: String,
    pub json: Json,
}

impl Given {
    /// Cases that come from no file.
    pub fn numbered(cases: &[Json]) -> Vec<Self> {
        (1..).zip(cases).map(|(number, json)| Self { origin: format!("case {number}"), json: json.clone() }).collect()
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
    let bad =
        |why: String| miette!(code = "bad_case", help = "write one JSON case on each line, in UTF-8", "{name}: {why}");
    let text = str::from_utf8(bytes).map_err(|error| bad(format!("it is not UTF-8 text: {error}")))?;
    let text = text.trim_start_matches('\u{feff}');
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
    let (mut values, mut cases, mut line, mut counted) =
        (serde_json::Deserializer::from_str(&text).into_iter::<Json>(), Vec::new(), 1, 0);
    loop {
        let start = text.len() - text[values.byte_offset()..].trim_start().len();
        line += text[counted..start].matches('\n').count();
        counted = start;
        let Some(json) = values.next() else { break };
        cases.push(Given {
            origin: format!("{name}, line {line}"),
            json: json.map_err(|error| bad(error.to_string()))?,
        });
        if cases.len() > MAX_CASES {
            return Err(bad(format!("it holds more than {MAX_CASES} cases")));
        }
    }
    let is_case =
        |json: &Json| json.is_array() || json.as_object().is_some_and(|_| crate::bytes_text::read(json).is_err());
    // Objects may follow the array, since that is how cases are appended.
    match &cases[..] {
        [Given { json: Json::Array(all), .. }, rest @ ..]
            if all.iter().all(is_case) && rest.iter().all(|case| case.json.is_object()) =>
        {
            let placed = |case: Given| Given { origin: format!("{name}, {}", case.origin), ..case };
            Ok(Given::numbered(all).into_iter().map(placed).chain(rest.iter().cloned()).collect())
        }
        _ => Ok(cases),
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
}
