//! Takes qualifiers, attributes and annotations out of the text, and hangs each on the word that it stood before.
//! Compilers and people put them in more places than any grammar allows.

use crate::tokens::{self, Token};
use crate::{Convention, Count, Declarations, Error, Purpose};

const PLAIN: &str = "typedef const __const __const__ volatile __volatile__ restrict __restrict __restrict__ extern static \
    register inline __inline __inline__ __forceinline __extension__ _Noreturn _Nullable _Nonnull _Null_unspecified \
    _In_ _Out_ _Inout_ __cdecl _cdecl __stdcall _stdcall __fastcall _fastcall __thiscall";
const WITH_ARGUMENTS: [&str; 5] = ["__at", "__counted_by", "_Alignas", "__asm__", "__asm"];
const LISTS: [&str; 3] = ["__attribute__", "__attribute", "__declspec"];
/// Attributes that change a layout or a call in a way that the types here cannot hold.
const UNSUPPORTED: [&str; 8] =
    ["regparm", "ms_abi", "sysv_abi", "vector_size", "mode", "ms_struct", "gcc_struct", "scalar_storage_order"];
const MAX_ALIGNMENT: i128 = 1 << 16;
const USUAL_ALIGNMENT: i128 = 16;

#[derive(Clone, Debug)]
pub(crate) struct Mark {
    name: Token,
    argument: Vec<Token>,
}

#[derive(Clone, Debug)]
pub(crate) struct Word {
    pub token: Token,
    pub marks: Vec<Mark>,
    /// Its place among the tokens, marks included.
    pub place: usize,
}

/// What some marks say.
#[derive(Clone, Debug, Default)]
pub(crate) struct Said {
    pub is_typedef: bool,
    pub constant: bool,
    pub nullable: bool,
    pub restricted: bool,
    pub count: Option<Count>,
    pub convention: Option<Convention>,
    pub never_returns: bool,
    pub address: Option<u64>,
    pub is_packed: bool,
    pub aligned: Option<u64>,
    pub unread: bool,
    pub written: bool,
}

fn is_plain(word: &str) -> bool {
    word.starts_with(['_', 't', 'c', 'v', 'r', 'e', 's', 'i']) && PLAIN.split_ascii_whitespace().any(|it| it == word)
}

pub(crate) fn is_mark(word: &str) -> bool {
    is_plain(word) || WITH_ARGUMENTS.contains(&word) || LISTS.contains(&word)
}

impl Word {
    pub fn plain(token: Token) -> Self {
        Self { token, marks: Vec::new(), place: 0 }
    }
}

/// The last token must be no mark.
pub(crate) fn hang(tokens: &[Token]) -> Result<Vec<Word>, Error> {
    let mut words = Vec::new();
    let mut marks = Vec::new();
    let mut rest = tokens.iter().enumerate().peekable();
    while let Some((place, token)) = rest.next() {
        if !is_mark(&token.text) {
            words.push(Word { token: token.clone(), marks: std::mem::take(&mut marks), place });
            continue;
        }
        let mut argument = Vec::new();
        if !is_plain(&token.text) && rest.next_if(|(_, next)| next.is("(")).is_some() {
            let inside = tokens::arguments(rest.by_ref().map(|(_, token)| token.clone()), |token| token);
            argument = inside.ok_or_else(|| token.error(format!("{} is not closed", token.text)))?.concat();
        }
        if LISTS.contains(&&*token.text) {
            marks.extend(attributes(argument));
        } else {
            marks.push(Mark { name: token.clone(), argument });
        }
    }
    Ok(words)
}

/// From `(packed, aligned(8))`, or `align(8) noreturn`.
fn attributes(list: Vec<Token>) -> Vec<Mark> {
    let mut marks = Vec::new();
    let mut rest = list.into_iter().peekable();
    while let Some(name) = rest.find(Token::is_name) {
        let inside = rest.next_if(|next| next.is("(")).and_then(|_| tokens::arguments(&mut rest, |token| token));
        // These say something of a function, and nothing of its result's type.
        if !["const", "restrict"].contains(&name.text.trim_matches('_')) {
            marks.push(Mark { name, argument: inside.unwrap_or_default().concat() });
        }
    }
    marks
}

impl Declarations {
    /// Adds to `said` what `marks` say.
    pub(crate) fn hear(&mut self, marks: &[Mark], said: &mut Said, depth: usize) -> Result<(), Error> {
        for Mark { name, argument } in marks {
            match name.text.trim_matches('_') {
                "typedef" => said.is_typedef = true,
                "const" => said.constant = true,
                "restrict" => said.restricted = true,
                "Nullable" => said.nullable = true,
                "Noreturn" | "noreturn" => said.never_returns = true,
                "packed" => said.is_packed = true,
                "Inout" => said.written = true,
                "Out" => {
                    said.written = true;
                    said.unread = true;
                }
                "cdecl" => said.convention = Some(Convention::Cdecl),
                "stdcall" => said.convention = Some(Convention::Stdcall),
                "fastcall" => said.convention = Some(Convention::Fastcall),
                "thiscall" => said.convention = Some(Convention::Thiscall),
                "at" => said.address = Some(self.evaluate(name, argument.clone(), depth)? as u64),
                "counted_by" => said.count = Some(self.counted_by(name, argument, depth)?),
                "aligned" | "align" | "Alignas" => match self.alignment(name, argument, depth) {
                    Err(_) if self.purpose == Purpose::Annotation => {}
                    alignment => said.aligned = said.aligned.max(Some(alignment?)),
                },
                other if self.purpose == Purpose::Check && UNSUPPORTED.contains(&other) => {
                    return Err(name.error(format!("the attribute {} is not supported", name.text)));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn counted_by(&mut self, mark: &Token, argument: &[Token], depth: usize) -> Result<Count, Error> {
        match argument {
            [star, name] if star.is("*") && name.is_name() => Ok(Count::Named(name.text.to_string())),
            [name] if name.is_name() && !self.constants.contains_key(&*name.text) => {
                Ok(Count::Named(name.text.to_string()))
            }
            _ => crate::constants::length(mark, self.evaluate(mark, argument.to_vec(), depth)?).map(Count::Fixed),
        }
    }

    fn alignment(&mut self, mark: &Token, argument: &[Token], depth: usize) -> Result<u64, Error> {
        let bytes = if argument.is_empty() { USUAL_ALIGNMENT } else { self.evaluate(mark, argument.to_vec(), depth)? };
        if !(1..=MAX_ALIGNMENT).contains(&bytes) || bytes.count_ones() != 1 {
            return Err(mark.error(format!("nothing can be aligned to {bytes} bytes")));
        }
        Ok(bytes as u64)
    }
}
