//! Colours for code and diffs. One lexer serves the C-like languages, Python and assembly: pseudocode fits no grammar.

use std::sync::LazyLock;

use regex::Regex;

use super::harmless::harmless_code;

const KEYWORDS: &str = "abstract and as async await break case catch class const continue def default do elif else enum \
    except export extends extern false False finally fn for from function goto if impl import in instanceof interface \
    lambda let loop match mod mut namespace new None not null NULL nullptr or package private protected pub public raise \
    return self sizeof static struct switch this throw trait true True try typedef typeof union unsafe use using var \
    virtual volatile while with yield";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token {
    Plain,
    Keyword,
    Type,
    /// A name that is called.
    Function,
    Number,
    String,
    Comment,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    pub text: String,
    pub token: Token,
}

pub type Line = Vec<Span>;

/// `quoted` is how many characters may stand between single quotes. In C and Rust a longer run is no literal.
fn lexer(comment: &str, quoted: &str) -> Regex {
    let source = format!(
        r#"({comment})|("(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.){quoted}')|(\b[0-9][0-9A-Za-z_.]*)|([A-Za-z_$][A-Za-z0-9_$]*)"#
    );
    Regex::new(&source).expect("patterns in the source are valid")
}

const C_COMMENT: &str = r"//[^\n]*|(?s:/\*.*?\*/)";

static C_LIKE: LazyLock<Regex> = LazyLock::new(|| lexer(C_COMMENT, "{1,4}"));
static SCRIPT: LazyLock<Regex> = LazyLock::new(|| lexer(C_COMMENT, "*"));
static HASHED: LazyLock<Regex> = LazyLock::new(|| lexer(r"#[^\n]*", "*"));
static TYPE: LazyLock<Regex> = LazyLock::new(|| {
    let source = r"^(?:void|bool|boolean|u?char|u?short|u?int|u?long|u?longlong|float|double|(?:un)?signed|s?byte|[dq]?word|code|[iuf](?:8|16|32|64|128|size)|undefined\d*|\w+_t)$";
    Regex::new(source).expect("patterns in the source are valid")
});

/// `language` is a name or a file's ending. `text` and the empty name get no colours.
pub fn highlight(code: &str, language: &str) -> Vec<Line> {
    let code = harmless_code(code).replace("\r\n", "\n").replace('\t', "    ");
    let code = code.strip_suffix('\n').unwrap_or(&code);
    let lexer = match language.to_lowercase().as_str() {
        "" | "text" | "txt" | "md" | "markdown" | "console" => None,
        "py" | "python" | "sh" | "bash" | "shell" | "toml" | "yaml" | "yml" => Some(&*HASHED),
        "js" | "javascript" | "ts" | "typescript" => Some(&*SCRIPT),
        _ => Some(&*C_LIKE),
    };
    let mut lines = vec![Line::new()];
    let mut done = 0;
    let mut add = |text: &str, token| {
        for (place, part) in text.split('\n').enumerate() {
            lines.extend((place > 0).then(Line::new));
            for line in lines.last_mut().into_iter().filter(|_| !part.is_empty()) {
                line.push(Span { text: part.into(), token });
            }
        }
    };
    for found in lexer.into_iter().flat_map(|lexer| lexer.captures_iter(code)) {
        let whole = found.get_match();
        let group = (1..=4).find(|group| found.get(*group).is_some());
        let token = match (group, whole.as_str()) {
            (Some(1), _) => Token::Comment,
            (Some(2), _) => Token::String,
            (Some(3), _) => Token::Number,
            _ if language == "assembly" && whole.start() == 0 => Token::Keyword,
            (_, word) if TYPE.is_match(word) => Token::Type,
            (_, word) if KEYWORDS.split_whitespace().any(|keyword| keyword == word) => Token::Keyword,
            _ if code[whole.end()..].starts_with('(') => Token::Function,
            _ => continue,
        };
        add(&code[done..whole.start()], Token::Plain);
        add(whole.as_str(), token);
        done = whole.end();
    }
    add(&code[done..], Token::Plain);
    lines
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DiffKind {
    /// Names a file, and says whether it is new, deleted or executable.
    File,
    Hunk,
    Added,
    Removed,
    Same,
}

#[derive(Clone, Debug)]
pub struct DiffLine {
    pub kind: DiffKind,
    /// In the new file; for a removed line, in the old.
    pub number: Option<usize>,
    /// Without the sign.
    pub spans: Line,
}

/// A unified diff in git's form. Each line is coloured alone, so that no comment can grey out the lines after it.
pub fn diff(text: &str) -> Vec<DiffLine> {
    let mut lines = Vec::<DiffLine>::new();
    let mut language = "";
    let mut numbers = None;
    let plain = |kind, text: &str| DiffLine { kind, number: None, spans: highlight(text, "text").concat() };
    for line in text.split_terminator('\n') {
        if let Some(paths) = line.strip_prefix("diff --git a/") {
            // Both paths are the same, whatever they hold.
            let path = paths.get(..paths.len().saturating_sub(3) / 2).unwrap_or(paths);
            (language, numbers) = (path.rsplit_once('.').map_or("", |(_, ending)| ending), None);
            lines.push(plain(DiffKind::File, path));
        } else if line.starts_with("@@") {
            let start = |sign: char| line.split(sign).nth(1)?.split([',', ' ']).next()?.parse::<usize>().ok();
            numbers = start('-').zip(start('+'));
            lines.push(plain(DiffKind::Hunk, line));
        } else if let Some((old, new)) = &mut numbers {
            let (kind, number, steps) = match line.as_bytes().first() {
                Some(b'+') => (DiffKind::Added, *new, (0, 1)),
                Some(b'-') => (DiffKind::Removed, *old, (1, 0)),
                Some(b' ') => (DiffKind::Same, *new, (1, 1)),
                _ => {
                    lines.push(plain(DiffKind::Hunk, line));
                    continue;
                }
            };
            (*old, *new) = (*old + steps.0, *new + steps.1);
            lines.push(DiffLine { kind, number: Some(number), spans: highlight(&line[1..], language).concat() });
        } else if let Some(file) = lines.last_mut() {
            let remarks = [("new file", " (new)"), ("deleted file", " (deleted)"), ("new mode", " (mode changed)")];
            let executable = Some(" (executable)").filter(|_| line.starts_with("new") && line.ends_with("755"));
            let remarks = remarks
                .into_iter()
                .filter(|(start, _)| line.starts_with(start))
                .map(|(_, remark)| remark)
                .chain(executable);
            file.spans.extend(remarks.map(|remark| Span { text: remark.into(), token: Token::Comment }));
        }
    }
    lines
}
