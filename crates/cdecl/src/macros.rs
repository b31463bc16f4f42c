//! Defines and expands macros.

use std::collections::HashMap;
use std::sync::Arc;

use crate::tokens::{self, Token};
use crate::{Error, MAX_DEPTH, TOO_DEEP};

/// How much text the macros of one header may make. A token counts as this much more than its bytes.
const MAX_EXPANDED_BYTES: usize = 16 << 20;
const TOKEN_BYTES: usize = 8;

#[derive(Clone, Debug, Default)]
pub(crate) struct Macros {
    defined: HashMap<Arc<str>, Arc<Macro>>,
    pub expanded_bytes: usize,
}

#[derive(Debug)]
struct Macro {
    params: Option<Vec<Arc<str>>>,
    variadic: bool,
    body: Vec<Token>,
}

/// A token, with the macros that it came out of. Those are not expanded in it again.
#[derive(Clone)]
struct Traced {
    token: Token,
    within: Arc<[Arc<str>]>,
}

impl Macros {
    pub fn has(&self, name: &str) -> bool {
        self.defined.contains_key(name)
    }

    pub fn forget(&mut self, name: &str) {
        self.defined.remove(name);
    }

    /// `rest` is what follows the name in a `#define`.
    pub fn define(&mut self, name: &Token, rest: &[Token]) -> Result<(), Error> {
        let mut rest = rest.iter().peekable();
        let mut params = None;
        let mut variadic = false;
        if rest.next_if(|open| open.is("(") && !open.follows_space).is_some() {
            let unclosed = || name.error(format!("the parameters of {} are not closed", name.quoted()));
            let listed = tokens::arguments(&mut rest, |token| token).ok_or_else(unclosed)?;
            variadic = listed.iter().flatten().any(|token| token.is("..."));
            let named = |token: &&Token| if token.is("...") { "__VA_ARGS__".into() } else { token.text.clone() };
            params = Some(listed.iter().filter_map(|param| param.first().map(named)).collect());
        }
        self.defined.insert(name.text.clone(), Arc::new(Macro { params, variadic, body: rest.cloned().collect() }));
        Ok(())
    }

    pub fn expand(&mut self, tokens: Vec<Token>) -> Result<Vec<Token>, Error> {
        let within: Arc<[Arc<str>]> = Arc::new([]);
        let traced = tokens.into_iter().map(|token| Traced { token, within: within.clone() }).collect();
        Ok(self.rescan(traced, 0)?.into_iter().map(|traced| traced.token).collect())
    }

    fn rescan(&mut self, mut pending: Vec<Traced>, depth: usize) -> Result<Vec<Traced>, Error> {
        let mut done = Vec::new();
        pending.reverse();
        while let Some(name) = pending.pop() {
            let is_called = pending.last().is_some_and(|next| next.token.is("("));
            let found = match self.defined.get(&name.token.text) {
                Some(found) if (is_called || found.params.is_none()) && !name.within.contains(&name.token.text) => {
                    found.clone()
                }
                _ => {
                    done.push(name);
                    continue;
                }
            };
            if depth + name.within.len() > MAX_DEPTH {
                return Err(name.token.error(TOO_DEEP));
            }
            let mut arguments = Vec::new();
            if found.params.is_some() {
                pending.pop();
                let unclosed = || name.token.error(format!("the arguments of {} are not closed", name.token.quoted()));
                arguments =
                    tokens::arguments(std::iter::from_fn(|| pending.pop()), |it| &it.token).ok_or_else(unclosed)?;
            }
            pending.extend(self.substitute(&name, &found, &arguments, depth)?.into_iter().rev());
        }
        Ok(done)
    }

    /// A macro's body with its arguments put in, all at the place of its `name`.
    fn substitute(
        &mut self,
        name: &Traced,
        found: &Macro,
        arguments: &[Vec<Traced>],
        depth: usize,
    ) -> Result<Vec<Traced>, Error> {
        let within: Arc<[Arc<str>]> = name.within.iter().chain([&name.token.text]).cloned().collect();
        let made = |text: &str| Traced { token: name.token.with(text), within: within.clone() };
        let params = found.params.as_deref().unwrap_or_default();
        let argument = |token: &Token| match params.iter().position(|param| *param == token.text)? {
            last if found.variadic && last + 1 == params.len() => Some(arguments.get(last..)?.join(&made(","))),
            index => Some(arguments.get(index).cloned().unwrap_or_default()),
        };
        let mut out: Vec<Traced> = Vec::new();
        let mut left_is_empty = true;
        for (index, token) in found.body.iter().enumerate() {
            if token.is("##") || token.is("#") {
                continue;
            }
            let before = index.checked_sub(1).map_or("", |before| &found.body[before].text);
            let is_pasted = before == "##" || found.body.get(index + 1).is_some_and(|next| next.is("##"));
            let mut part = match argument(token) {
                // No declaration depends on what a string holds.
                Some(_) if before == "#" => vec![made("\"\"")],
                Some(argument) if is_pasted => argument,
                Some(argument) => self.rescan(argument, depth + 1)?,
                None if found.variadic && params.last() == Some(&token.text) => Vec::new(),
                None => vec![made(&token.text)],
            };
            let joins = before == "##" && !left_is_empty;
            left_is_empty = part.is_empty() && !joins;
            // GNU C's `, ## __VA_ARGS__` pastes nothing, and drops the comma if nothing follows it.
            if joins
                && let Some(left) = out.pop_if(|left| left.token.is(",") == part.is_empty())
                && let Some(right) = part.first_mut()
            {
                *right = made(&format!("{}{}", left.token.text, right.token.text));
            }
            self.expanded_bytes += part.iter().map(|it| TOKEN_BYTES + it.token.text.len()).sum::<usize>() + 1;
            if self.expanded_bytes > MAX_EXPANDED_BYTES {
                return Err(name.token.error("macros expand to too much text"));
            }
            out.extend(part);
        }
        Ok(out)
    }
}
