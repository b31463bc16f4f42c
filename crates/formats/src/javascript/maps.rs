//! Source maps: where generated code came from, and the text that it came from.

use std::collections::BTreeSet;

use base64::Engine;
use miette::Result;
use oxc_sourcemap::{ConcatSourceMapBuilder, JSONSourceMap, SourceMap, Token};
use serde::Deserialize;

use crate::containers::join;
use crate::{Lines, Original, Position, Tree, damaged, folder_of};

pub(crate) struct Map {
    map: SourceMap<'static>,
    /// Those that have a source, in order of their generated place.
    tokens: Vec<Token>,
    /// The sources' names, as distinct paths that lead nowhere outside a folder.
    names: Vec<String>,
}

fn generated(token: &Token) -> Position {
    Position { line: token.get_dst_line().saturating_add(1), column: token.get_dst_col().saturating_add(1) }
}

/// The usual names of a script's map.
pub fn maps_beside(script: &str) -> [String; 2] {
    [script, script.strip_suffix(".js").unwrap_or(script)].map(|stem| format!("{stem}.map"))
}

/// The map that a script holds or names, or else the one beside it. Nothing is fetched from a URL.
pub(crate) fn map_of(tree: &mut Tree, path: &str, script: &[u8]) -> Result<Option<Map>> {
    const MARK: &[u8] = b"sourceMappingURL=";
    let last_line = script.trim_ascii_end().rsplit(|byte| *byte == b'\n').next().unwrap_or_default();
    let url = memchr::memmem::rfind(last_line, MARK).map(|at| String::from_utf8_lossy(&last_line[at + MARK.len()..]));
    let url = url.as_deref().and_then(|url| url.split(['"', '\'', '`', ' ', '*']).next()).unwrap_or_default();
    if let Some((_, encoded)) = url.strip_prefix("data:").and_then(|data| data.split_once(";base64,")) {
        return Map::parse(&base64::engine::general_purpose::STANDARD.decode(encoded).map_err(damaged)?).map(Some);
    }
    let named = join(folder_of(path), url.split('?').next().unwrap_or_default()).filter(|_| !url.is_empty());
    let found = named.into_iter().chain(maps_beside(path)).find(|path| tree.get(path).is_some());
    found.map(|path| Map::parse(&tree.bytes(&path)?)).transpose()
}

pub(crate) fn originals(tree: &mut Tree, path: &str, script: &[u8]) -> Result<Vec<(String, Vec<u8>)>> {
    let map = map_of(tree, path, script)?;
    Ok(map.iter().flat_map(Map::sources).filter_map(|(name, text)| Some((name.to_owned(), text?.into()))).collect())
}

/// A map that is made of maps, each for a stretch of the script.
#[derive(Deserialize)]
struct Indexed {
    sections: Vec<Section>,
}

#[derive(Deserialize)]
struct Section {
    offset: Position,
    map: JSONSourceMap,
}

impl Indexed {
    fn joined(self) -> Result<SourceMap<'static>> {
        let mut whole = ConcatSourceMapBuilder::default();
        for Section { offset, map } in self.sections {
            let mut parts = SourceMap::from_json(map).map_err(damaged)?.into_parts();
            for token in parts.tokens.iter_mut().take_while(|token| token.get_dst_line() == 0) {
                let column = token.get_dst_col().saturating_add(offset.column);
                let line = token.get_src_line();
                *token = Token::new(0, column, line, token.get_src_col(), token.get_source_id(), token.get_name_id());
            }
            whole.add_sourcemap_owned(SourceMap::from_parts(parts), offset.line);
        }
        Ok(whole.into_sourcemap())
    }
}

impl Map {
    fn parse(bytes: &[u8]) -> Result<Self> {
        let text = &*host::lossy_text(bytes);
        let map = match SourceMap::from_json_string(text) {
            Ok(map) => map.into_owned(),
            Err(error) => serde_json::from_str::<Indexed>(text).map_err(|_| damaged(error))?.joined()?,
        };
        let mut taken = BTreeSet::new();
        let clean = |source: &str| {
            // The part after `webpack://` is the name of the project.
            let path = source.strip_prefix("webpack://").and_then(|rest| rest.split_once('/')).map(|(_, path)| path);
            let path = path.unwrap_or(source.split_once("://").map_or(source, |(_, path)| path));
            let parts: Vec<_> = path.split(['/', '\\']).filter(|part| !["", ".", ".."].contains(part)).collect();
            let name = if parts.is_empty() { "source".into() } else { parts.join("/").replace([':', '\0'], "_") };
            let name = if taken.contains(&name) { format!("{}/{name}", taken.len()) } else { name };
            taken.insert(name.clone());
            name
        };
        let names: Vec<_> = map.get_sources().map(clean).collect();
        let has_source = |token: &Token| token.get_source_id().is_some_and(|source| (source as usize) < names.len());
        let mut tokens: Vec<_> = map.get_tokens().filter(has_source).collect();
        tokens.sort_by_key(generated);
        Ok(Self { map, tokens, names })
    }

    /// A script that was changed after its map was made would get other code's names, so then only the sources are
    /// kept. Says whether the map fits: its tokens are not past the end, or in the middle of words.
    pub(super) fn fit(&mut self, text: &str, lines: &Lines) -> bool {
        let is_astray = |token: &&Token| {
            let at = lines.offset(generated(token)).map(|at| at as usize).filter(|at| *at <= text.len());
            let pair = at.map(|at| text.as_bytes().get(at.wrapping_sub(1)..at + 1));
            pair.is_none_or(|pair| pair.is_some_and(|pair| pair.iter().all(u8::is_ascii_alphabetic)))
        };
        let sample = self.tokens.iter().step_by(self.tokens.len() / 500 + 1);
        let fits = 10 * sample.clone().filter(is_astray).count() <= sample.len();
        self.tokens.retain(|_| fits);
        fits
    }

    pub(super) fn sources(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        self.names.iter().zip(0..).map(|(name, place)| (name.as_str(), self.map.get_source_content(place)))
    }

    fn within(&self, extent: [Position; 2]) -> &[Token] {
        let [from, to] = extent.map(|at| self.tokens.partition_point(|token| generated(token) < at));
        &self.tokens[from..to.max(from)]
    }

    fn name_of(&self, token: &Token) -> &str {
        &self.names[token.get_source_id().unwrap_or_default() as usize]
    }

    /// The source of most of some code, if one is. Its ends may be a bundler's own.
    pub(super) fn source(&self, extent: [Position; 2]) -> Option<&str> {
        let own: Vec<_> = self.own(extent).collect();
        own.first().filter(|_| 5 * own.len() >= 4 * self.within(extent).len()).map(|token| self.name_of(token))
    }

    /// The tokens of some code that have the same source as its middle one.
    fn own(&self, extent: [Position; 2]) -> impl Iterator<Item = &Token> {
        let tokens = self.within(extent);
        tokens.iter().filter(|token| token.get_source_id() == tokens[tokens.len() / 2].get_source_id())
    }

    pub(super) fn origin(&self, extent: [Position; 2]) -> Option<String> {
        let first = self.own(extent).next()?;
        Some(format!("{}:{}:{}", self.name_of(first), first.get_src_line() + 1, first.get_src_col() + 1))
    }

    pub(super) fn name(&self, at: Position) -> Option<&str> {
        let here = self.within([at, Position { column: at.column + 1, ..at }]);
        here.iter().find_map(|token| self.map.get_name(token.get_name_id()?))
    }

    /// The lines that a function came from: from its first token's on, as far as its tokens keep close together.
    pub(super) fn original(&self, extent: [Position; 2]) -> Option<Original> {
        let first = self.own(extent).next()?;
        let text: Vec<&str> = self.map.get_source_content(first.get_source_id()?)?.lines().collect();
        let start = first.get_src_line() as usize;
        let last = self.own(extent).map(|token| token.get_src_line() as usize).max()?;
        // A closing brace has no token of its own in many maps.
        let indent = |line: &str| line.len() - line.trim_start().len();
        let is_closing =
            |line: &&&str| line.trim_start().starts_with(['}', ')']) && indent(line) >= indent(text[start]);
        let is_closed = text.get(last).is_some_and(|line| indent(line) <= indent(text[start]));
        let closing = if is_closed { 0 } else { text.get(last + 1..)?.iter().take_while(is_closing).count() };
        let source = text.get(start..=last + closing)?.iter().map(|line| format!("{line}\n")).collect();
        Some(Original { file: self.name_of(first).to_owned(), first_line: start as u32 + 1, source })
    }
}
