//! Errors and hints are written for the command line. Here they are put in terms of what a face offers.

use std::sync::LazyLock;

use miette::Report;
use regex::{Captures, Regex};
use settings::{DESCRIBED, Described};
use tools::Failure;

/// What a face has in place of a command or a flag.
const COUNTERPARTS: &[(&str, &str)] = &[
    (
        r"set REPROVE_BASE_URL \(.*",
        "choose a provider and a model in Settings. Exploring, rebuilding and checking need none",
    ),
    (r"set the key with `reprove key set.*REPROVE_SPECIALIST_API_KEY\)", "enter the provider's key in Settings"),
    (r", or on a server put the key in REPROVE_API_KEY", ""),
    (r"`reprove status` shows where each stands.*", "Progress shows where each stands, and any one can be handed over"),
    (r"^reprove (?:setup|approve) .*", "`$0`"),
    (r"`reprove resume \w+` carries on", "resume the task"),
    (r"`reprove status`", "Progress"),
    (r"`reprove tasks[^`]*`", "the list of tasks"),
    (r"`reprove patch list`", "its task"),
    (r"run `reprove doctor` again", "run the checks again"),
    (r"`reprove doctor --live`", "the setup's last step"),
    (r"run `reprove approve models` here, or ", ""),
    (r"`reprove key set[^`]*`", "Settings"),
    (r"give both: reprove run TARGET REQUEST", "name a target"),
    (r"give --(?:into|out) a", "name a"),
    (r"save one with `--save NAME`.*", "rebuild a function or a whole file first"),
    (r"docs/settings.md lists every setting", ""),
    (r"; all with --list \w+", ""),
    (r"input_price and output_price supply it", "the model's prices in Settings supply it"),
];

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("patterns in the source are valid")
}

static REWRITES: LazyLock<Vec<(Regex, &str)>> =
    LazyLock::new(|| COUNTERPARTS.iter().map(|(source, words)| (pattern(source), *words)).collect());
static BY_COMMAND: LazyLock<Regex> = LazyLock::new(|| pattern(r"`reprove config set ([\w.]+)(?: (\w+))?`"));
static BY_VARIABLE: LazyLock<Regex> = LazyLock::new(|| pattern(r"set (REPROVE_\w+)(?:=| to )(\w+)"));
static COMMAND: LazyLock<Regex> = LazyLock::new(|| pattern(r"`reprove [^`]*`"));
/// A clause that sends the reader to a reading tool, whose answer the browser shows already.
static TOOL_CLAUSE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:^|; )[^;`]*`(?:functions|strings|search|xrefs|inspect|read)\b[^`]*`[^;]*"));

/// An error as a face shows it.
pub fn failure(report: &Report) -> Failure {
    for_a_face(Failure::from(report))
}

pub(crate) fn for_a_face(failure: Failure) -> Failure {
    let hint = hint(failure.hint.as_deref().unwrap_or_default());
    Failure { hint: (!hint.is_empty()).then_some(hint), ..failure }
}

fn hint(text: &str) -> String {
    reworded(TOOL_CLAUSE.replace_all(text, "").trim_start_matches("; "))
}

/// A command that has no counterpart stays, and says where it is to be run.
pub(crate) fn reworded(text: &str) -> String {
    let mut text = text.to_owned();
    for (command, words) in REWRITES.iter() {
        text = command.replace_all(&text, *words).into_owned();
    }
    let text = BY_COMMAND.replace_all(&text, |found: &Captures| match (Described::named(&found[1]), found.get(2)) {
        (Some(setting), Some(value)) => format!("“{}” set to {} in Settings", setting.label, value.as_str()),
        (Some(setting), None) => format!("“{}” in Settings", setting.label),
        (None, _) => found[0].to_owned(),
    });
    let text = BY_VARIABLE.replace_all(&text, |found: &Captures| {
        match DESCRIBED.iter().find(|setting| setting.variable == Some(&found[1])) {
            Some(setting) => format!("set “{}” to {} in Settings", setting.label, &found[2]),
            None => found[0].to_owned(),
        }
    });
    COMMAND.replace_all(&text, "$0 (in a shell)").into_owned()
}

#[cfg(test)]
mod tests {
    use super::hint;

    #[test]
    fn a_hint_names_what_a_face_has() {
        assert_eq!(hint("`functions` lists them"), "");
        assert_eq!(
            hint("`xrefs` shows its users; the code is in one of: libc.so.6"),
            "the code is in one of: libc.so.6"
        );
        assert_eq!(hint("give --out a new or empty folder"), "name a new or empty folder");
        assert_eq!(hint("or set REPROVE_SANDBOX=docker"), "or set “Back end” to docker in Settings");
        assert_eq!(hint("`reprove patch show t1.1` prints it"), "`reprove patch show t1.1` (in a shell) prints it");
    }
}
