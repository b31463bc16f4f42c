//! Follows directives: conditions, macros, `#include` and `#pragma pack`. It needs no compiler.

use std::collections::HashSet;
use std::sync::Arc;

use crate::tokens::{self, File, Token};
use crate::{Declarations, Error, Includes, MAX_DEPTH, Origin, Platform, TOO_DEEP, marks};

/// For a header with all that it includes.
const MAX_BYTES: usize = 16 << 20;
const MAX_INCLUDES: usize = 4096;
const SYSTEM_FOLDERS: [&str; 2] = ["/usr/local/include/", "/usr/include/"];
/// Where Debian keeps the headers that differ by platform.
const X86_64_FOLDER: &str = "/usr/include/x86_64-linux-gnu/";
/// The C library's and the system's own headers. This machine's need not be the original's, so they are never read:
/// `standard.h` stands in for them.
const STANDARD: &str = "assert complex ctype dirent dlfcn endian errno fcntl features fenv float inttypes iso646 limits \
    locale malloc math memory pthread setjmp signal stdalign stdarg stdatomic stdbool stddef stdint stdio stdlib \
    stdnoreturn string strings threads time uchar unistd wchar wctype windows reprove sys bits asm linux";

/// Which branch of an `#if` is being read.
#[derive(Clone, Copy, PartialEq)]
enum Branch {
    Taken,
    Waiting,
    Done,
}

pub(crate) struct Preprocessor<'a> {
    known: &'a mut Declarations,
    includes: Includes<'a>,
    /// The folder of the first file.
    root: String,
    out: Vec<Token>,
    packing: Option<u8>,
    pushed: Vec<Option<u8>>,
    /// The files that say `#pragma once`.
    once: HashSet<String>,
    /// The first of the project's own files that could not be included.
    missing: Option<String>,
    bytes: usize,
    included: usize,
}

/// The tokens that a compiler's parser would be given. The last is an added `;`.
pub(crate) fn run(known: &mut Declarations, name: &str, text: &str, includes: Includes) -> Result<Vec<Token>, Error> {
    known.macros.expanded_bytes = 0;
    let mut preprocessor = Preprocessor {
        known,
        includes: &|path| includes(path),
        root: folder(name).into(),
        out: Vec::new(),
        packing: None,
        pushed: Vec::new(),
        once: HashSet::new(),
        missing: None,
        bytes: 0,
        included: 0,
    };
    let file = Arc::new(File { name: name.into(), origin: Origin::Given });
    preprocessor.file(&file, text, 0)?;
    let mut tokens = preprocessor.out;
    let line = tokens.last().filter(|last| Arc::ptr_eq(&last.file, &file)).map_or(1, |last| last.line);
    tokens.push(Token { text: ";".into(), file, line, follows_space: false, packing: None });
    Ok(tokens)
}

/// With its last `/`, or empty.
fn folder(path: &str) -> &str {
    &path[..path.rfind('/').map_or(0, |slash| slash + 1)]
}

/// Without `.` and `..` where they can go, so that one file has one name.
fn tidy(path: &str) -> String {
    let mut parts: Vec<&str> = Vec::new();
    for part in path.split(['/', '\\']) {
        if part == ".." && parts.last().is_some_and(|last| !["..", ""].contains(last)) {
            parts.pop();
        } else if part != "." {
            parts.push(part);
        }
    }
    parts.join("/")
}

impl Preprocessor<'_> {
    fn file(&mut self, file: &Arc<File>, text: &str, depth: usize) -> Result<(), Error> {
        self.bytes += text.len();
        if self.bytes > MAX_BYTES {
            return Err(Error { file: file.name.clone(), line: 1, cause: "the text is over 16 MiB".into() });
        }
        let mut open: Vec<(Branch, Token)> = Vec::new();
        let mut plain = Vec::new();
        for line in tokens::lines(file, text)? {
            let is_live = open.last().is_none_or(|(branch, _)| *branch == Branch::Taken);
            if !line[0].is("#") {
                if is_live {
                    plain.extend(line);
                }
                continue;
            }
            let [_, directive, rest @ ..] = &line[..] else { continue };
            self.emit(std::mem::take(&mut plain))?;
            match &*directive.text {
                "if" | "ifdef" | "ifndef" => {
                    let branch = if is_live { self.choose(directive, rest)? } else { Branch::Done };
                    open.push((branch, directive.clone()));
                }
                "elif" | "elifdef" | "elifndef" | "else" | "endif" => {
                    let alone = || directive.error(format!("#{} has no #if", directive.text));
                    match open.pop().ok_or_else(alone)? {
                        _ if directive.is("endif") => {}
                        (Branch::Waiting, start) => open.push((self.choose(directive, rest)?, start)),
                        (_, start) => open.push((Branch::Done, start)),
                    }
                }
                "include" if is_live => self.include(directive, rest, depth)?,
                _ if is_live => self.directive(directive, rest)?,
                _ => {}
            }
        }
        match open.pop() {
            Some((_, start)) => Err(start.error("this #if has no #endif")),
            None => self.emit(plain),
        }
    }

    fn emit(&mut self, plain: Vec<Token>) -> Result<(), Error> {
        let packing = self.packing;
        self.out.extend(self.known.macros.expand(plain)?.into_iter().map(|token| Token { packing, ..token }));
        Ok(())
    }

    fn directive(&mut self, directive: &Token, rest: &[Token]) -> Result<(), Error> {
        let Some((name, rest)) = rest.split_first() else { return Ok(()) };
        match (&*directive.text, &*name.text) {
            // Annotations keep their meaning, though a header defines them away for other compilers.
            ("define", word) if word.starts_with('_') && marks::is_mark(word) => {}
            ("define", _) => self.known.macros.define(name, rest)?,
            ("undef", name) => self.known.macros.forget(name),
            ("pragma", "once") => drop(self.once.insert(directive.file.name.clone())),
            ("pragma", "pack") => {
                let words = self.known.macros.expand(rest.to_vec())?;
                let packing =
                    words.iter().find_map(|word| word.text.parse().ok().filter(|it: &u8| it.is_power_of_two()));
                let mut otherwise = None;
                if words.iter().any(|word| word.is("push")) {
                    self.pushed.push(self.packing);
                    otherwise = self.packing;
                } else if words.iter().any(|word| word.is("pop")) {
                    otherwise = self.pushed.pop().flatten();
                }
                self.packing = packing.or(otherwise);
            }
            _ => {}
        }
        Ok(())
    }

    fn choose(&mut self, directive: &Token, rest: &[Token]) -> Result<Branch, Error> {
        let is_defined = rest.first().is_some_and(|name| self.known.macros.has(&name.text));
        let holds = match &*directive.text {
            "else" => true,
            "ifdef" | "elifdef" => is_defined,
            "ifndef" | "elifndef" => !is_defined,
            _ => self.condition(directive, rest)?,
        };
        Ok(if holds { Branch::Taken } else { Branch::Waiting })
    }

    fn condition(&mut self, directive: &Token, words: &[Token]) -> Result<bool, Error> {
        let asked = self.answer_defined(words.to_vec());
        let expanded = self.known.macros.expand(asked)?;
        let mut words = self.answer_defined(expanded).into_iter().peekable();
        let mut numbers = Vec::new();
        while let Some(word) = words.next() {
            if !word.is_name() {
                numbers.push(word);
                continue;
            }
            if let Some(missing) = &self.missing
                && word.file.origin == Origin::Given
                && !word.text.starts_with('_')
            {
                return Err(word.error(format!("this #if needs {}, and {missing} was not read", word.quoted())));
            }
            // A compiler's own question, such as `__has_attribute(x)`, is answered with no.
            if words.next_if(|next| next.is("(")).is_some() {
                tokens::arguments(&mut words, |token| token);
            }
            numbers.push(word.with(if word.is("true") { "1" } else { "0" }));
        }
        Ok(self.known.evaluate(directive, numbers, 0)? != 0)
    }

    /// Puts 0 or 1 for the name after each `defined`.
    fn answer_defined(&self, mut words: Vec<Token>) -> Vec<Token> {
        let mut is_asked = false;
        words.retain_mut(|word| {
            if word.is("defined") {
                is_asked = true;
                return false;
            }
            if is_asked && word.is_name() {
                is_asked = false;
                *word = word.with(if self.known.macros.has(&word.text) { "1" } else { "0" });
            }
            true
        });
        words
    }

    fn include(&mut self, directive: &Token, rest: &[Token], depth: usize) -> Result<(), Error> {
        let is_macro = rest.first().is_some_and(Token::is_name);
        let words = if is_macro { self.known.macros.expand(rest.to_vec())? } else { rest.to_vec() };
        let written: String = words.iter().map(|word| &*word.text).collect();
        let name = written.trim_matches(['"', '<', '>']);
        let is_quoted = written.starts_with('"');
        let stem = name.split(['.', '/']).next().unwrap_or_default();
        let is_standard = STANDARD.split_whitespace().any(|standard| standard == stem);
        self.included += 1;
        if depth > MAX_DEPTH {
            return Err(directive.error(TOO_DEEP));
        } else if self.included > MAX_INCLUDES {
            return Err(directive.error(format!("it includes more than {MAX_INCLUDES} files")));
        }

        let mut places = Vec::new();
        if is_quoted {
            let own = if name.starts_with('/') { "" } else { folder(&directive.file.name) };
            places.push((format!("{own}{name}"), directive.file.origin.max(Origin::Included)));
        }
        if !is_standard {
            places.push((format!("{}{name}", self.root), Origin::Included));
            places.extend(SYSTEM_FOLDERS.map(|folder| (format!("{folder}{name}"), Origin::System)));
            if self.known.platform == Platform::X86_64_LINUX {
                places.push((format!("{X86_64_FOLDER}{name}"), Origin::System));
            }
        }
        for (path, origin) in places {
            let name = tidy(&path);
            if self.once.contains(&name) {
                return Ok(());
            }
            if let Some(text) = (self.includes)(&name) {
                return self.file(&Arc::new(File { name, origin }), &text, depth + 1);
            }
        }
        if !is_standard {
            self.known.passed_over.push(directive.error(format!("{written} was not found")));
            self.missing.get_or_insert(written);
        }
        Ok(())
    }
}
