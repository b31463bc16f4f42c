//! Renames a function, a global, a struct or a field throughout C that people may have edited since it was written.

mod mentions;

use std::collections::BTreeMap;
use std::fmt;

use self::mentions::{Meaning, Mention, Scan};
use crate::RESERVED;

/// A compiler may call these by itself.
const COMPILERS: [&str; 5] = ["main", "memcpy", "memmove", "memset", "memcmp"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Name {
    /// A function, a variable or a macro.
    Symbol(String),
    Struct(String),
    /// With its struct's tag.
    Field(String, String),
}

/// A project's header, and its other files by path.
#[derive(Clone)]
pub struct Sources {
    pub header: String,
    pub files: BTreeMap<String, String>,
}

impl Name {
    /// As [`fmt::Display`] writes it: `crc`, `struct stream` or `stream.next`.
    pub fn read(text: &str) -> Self {
        let tag = text.strip_prefix("struct ").or(text.strip_prefix("union ")).map(str::trim);
        match (tag.unwrap_or(text).split_once('.'), tag) {
            (Some((tag, field)), _) => Self::Field(tag.into(), field.into()),
            (None, Some(tag)) => Self::Struct(tag.into()),
            (None, None) => Self::Symbol(text.into()),
        }
    }

    pub fn word(&self) -> &str {
        let (Self::Symbol(word) | Self::Struct(word) | Self::Field(_, word)) = self;
        word
    }

    /// What it is called once each of `words` has been given.
    pub fn after(&self, words: &BTreeMap<Name, String>) -> Self {
        let word = |name: &Self| words.get(name).map_or(name.word(), String::as_str).to_owned();
        match self {
            Self::Field(tag, _) => Self::Field(word(&Self::Struct(tag.clone())), word(self)),
            _ => self.with_word(&word(self)),
        }
    }

    pub fn with_word(&self, word: &str) -> Self {
        match self {
            Self::Symbol(_) => Self::Symbol(word.into()),
            Self::Struct(_) => Self::Struct(word.into()),
            Self::Field(tag, _) => Self::Field(tag.clone(), word.into()),
        }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Symbol(name) => write!(out, "{name}"),
            Self::Struct(tag) => write!(out, "struct {tag}"),
            Self::Field(tag, field) => write!(out, "{tag}.{field}"),
        }
    }
}

fn is_identifier(word: &str) -> bool {
    word.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && word.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
        && !RESERVED.split_whitespace().any(|reserved| reserved == word)
}

fn line_of(text: &str, mention: &Mention) -> usize {
    text[..mention.place.start].matches('\n').count() + 1
}

/// `text` with the new word for each of its mentions that has one.
fn replaced(text: &str, mentions: &[Mention], words: &BTreeMap<Name, String>) -> String {
    let mut changed = String::new();
    let mut done = 0;
    for mention in mentions {
        if let Some(word) = mention.name().and_then(|name| words.get(name)) {
            changed += &text[done..mention.place.start];
            changed += word;
            done = mention.place.end;
        }
    }
    changed + &text[done..]
}

impl Sources {
    /// What the header defines or declares, in its order.
    pub fn declared(&self) -> Result<Vec<Name>, String> {
        let mentions = Scan::default().read(&self.header)?;
        Ok(mentions.iter().filter_map(Mention::declared).cloned().collect())
    }

    /// Gives each name its new word in the header alone, whatever that makes of the code.
    pub fn redeclare(&mut self, words: &BTreeMap<Name, String>) -> Result<(), String> {
        let mentions = Scan::default().read(&self.header)?;
        self.header = replaced(&self.header, &mentions, words);
        Ok(())
    }

    /// Gives each name its new word wherever it is used. If one cannot have it, nothing changes, and the error says why.
    pub fn rename(&mut self, words: &BTreeMap<Name, String>) -> Result<(), String> {
        let mut scan = Scan::default();
        let mut read = vec![("the header", &self.header, scan.read(&self.header)?)];
        for (path, text) in &self.files {
            read.push((path, text, scan.clone().read(text).map_err(|error| format!("in {path}, {error}"))?));
        }
        for (old, word) in words {
            if !is_identifier(word) || COMPILERS.contains(&word.as_str()) {
                return Err(format!("`{word}` cannot be a name in C"));
            }
            if !read[0].2.iter().any(|mention| mention.declared() == Some(old)) {
                return Err(format!("the header has no `{old}`"));
            }
            if words.iter().any(|(other, own)| other != old && other.with_word(own) == old.with_word(word)) {
                return Err(format!("`{word}` is given twice"));
            }
            for (path, text, mentions) in &read {
                if let Some((mention, why)) =
                    mentions.iter().find_map(|it| Some((it, obstacle(it, text, old, word, &scan)?)))
                {
                    return Err(format!("{why}, in {path} at line {}", line_of(text, mention)));
                }
            }
        }
        let texts: Vec<_> = read.iter().map(|(_, text, mentions)| replaced(text, mentions, words)).collect();
        for (own, new) in [&mut self.header].into_iter().chain(self.files.values_mut()).zip(texts) {
            *own = new;
        }
        Ok(())
    }
}

/// Why a mention keeps `old` from being called `word`.
fn obstacle(mention: &Mention, text: &str, old: &Name, word: &str, header: &Scan) -> Option<String> {
    let spelled = &text[mention.place.clone()];
    if mention.meaning == Meaning::UnknownField && matches!(old, Name::Field(..)) && spelled == old.word() {
        return Some(format!("the struct of a `{spelled}` cannot be told"));
    }
    // A macro replaces every word of its spelling.
    let is_macro = |name: &str| header.macros.contains(name);
    let is_in_the_way = match (old, &mention.meaning) {
        (Name::Symbol(name), _) if is_macro(name) => true,
        (Name::Symbol(_), Meaning::Local) => true,
        _ => is_macro(word) || mention.name() == Some(&old.with_word(word)),
    };
    (spelled == word && is_in_the_way).then(|| format!("`{word}` is taken"))
}
