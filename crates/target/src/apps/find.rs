//! From what someone calls a function of an app, to the function; and back.

use std::ops::Range;

use formats::{Function, FunctionKind, Position};
use miette::{Report, Result, miette};
use serde::Serialize;

use super::App;
use crate::Address;

/// So many functions of one name are all meant, and more only if they are overloads.
const NAMESAKES: usize = 5;

/// A function, a method, a class or a module.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct AppFunction {
    pub id: String,
    pub name: String,
    pub address: Option<Address>,
    pub size: u32,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub signature: String,
    #[serde(skip_serializing_if = "is_plain")]
    pub kind: FunctionKind,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub exported: bool,
    /// Its name in the file, if it was given another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub own_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
    /// The module of a bundle that it is in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub module: Option<String>,
    /// Where a source map says that it was written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub original: Option<String>,
    /// In a script or a WebAssembly module, its bytes.
    #[serde(skip)]
    pub bytes: Range<usize>,
}

fn is_plain(kind: &FunctionKind) -> bool {
    *kind == FunctionKind::Function
}

fn short(text: &str) -> String {
    text[..text.floor_char_boundary(500)].to_owned()
}

/// Each language's ways of joining names, as dots.
fn dotted(name: &str) -> String {
    let name = name.replace("::", ".").replace(";->", ".").replace(".prototype.", ".");
    name.replace(['/', '$', '+', '#'], ".")
}

/// Whether `part` is all of `whole`, or all of it after some separator.
fn ends_with_part(whole: &str, part: &str, separators: &[char]) -> bool {
    whole.strip_suffix(part).is_some_and(|rest| rest.is_empty() || rest.ends_with(separators))
}

/// A running program names its scripts by URL, or by a path that starts further up.
fn is_same_file(own: &str, wanted: &str) -> bool {
    let own = own.replace('!', "/");
    let wanted = wanted.replace('!', "/");
    wanted.is_empty() || ends_with_part(&own, &wanted, &['/']) || ends_with_part(&wanted, &own, &['/'])
}

/// Whether a signature has these parameters, which may be named without their packages.
fn takes(signature: &str, parameters: &str) -> bool {
    let list = |text: &str| -> Vec<String> {
        let inner = text.rsplit_once(')').map_or(text, |(inner, _)| inner).replace(' ', "");
        inner.split(',').map(str::to_owned).collect()
    };
    let own = list(signature.split_once('(').unwrap_or_default().1);
    let wanted = list(parameters);
    own.len() == wanted.len()
        && own.iter().zip(&wanted).all(|(own, wanted)| ends_with_part(own, wanted, &['.', '$', '/']))
}

/// `[FILE:]LINE[:COLUMN]`
fn position(wanted: &str) -> Option<(&str, u32, Option<u32>)> {
    let number = |text: &'_ str| text.parse::<u32>().ok();
    let (rest, last) = wanted.rsplit_once(':')?;
    let (file, middle) = rest.rsplit_once(':').unwrap_or(("", rest));
    Some(number(middle).map_or((rest, number(last)?, None), |line| (file, line, number(last))))
}

impl App {
    pub fn present(&self, function: u32) -> Result<AppFunction> {
        let Function { id, name, signature, kind, start, size, address, module, original, exported, .. } =
            self.record(function)?;
        let note = self.note(function);
        let given = note.and_then(|note| note.name.as_ref());
        Ok(AppFunction {
            id: id.clone(),
            name: short(given.unwrap_or(name)),
            own_name: given.map(|_| short(name)),
            comment: note.and_then(|note| note.comment.clone()),
            address: address.map(Address),
            size: *size,
            signature: short(signature),
            kind: *kind,
            exported: *exported,
            module: module.map(|module| self.record(module).map(|module| short(&module.name))).transpose()?,
            original: original.clone(),
            bytes: *start as usize..*start as usize + *size as usize,
        })
    }

    fn having(&self, accepts: impl Fn(&Function) -> bool) -> Result<Vec<u32>> {
        Ok((0..).zip(&self.code()?.functions).filter(|(_, one)| accepts(one)).map(|(place, _)| place).collect())
    }

    /// The scripts that a path or URL is most like.
    pub fn script_called(&self, file: &str) -> Result<Vec<String>> {
        let scripts = self.code()?.files.iter().filter(|one| one.1.is_script() && is_same_file(&one.0, file));
        let mut scripts: Vec<_> = scripts.map(|(path, _)| path.clone()).collect();
        let likeness = |path: &String| (path == file, path.len().min(file.len()));
        let best = scripts.iter().map(likeness).max();
        scripts.retain(|path| Some(likeness(path)) == best);
        Ok(scripts)
    }

    fn at_position(&self, wanted: &str) -> Result<Vec<u32>> {
        let Some((file, line, column)) = position(wanted) else { return Ok(Vec::new()) };
        let mut found = Vec::new();
        for path in self.script_called(file)? {
            let is_there = |place: &u32| self.file(*place).is_ok_and(|own| own.0 == path);
            let starting = self.having(|one| column.is_none() && one.extent[0].line == line && is_plain(&one.kind))?;
            let around = self.function_at(&path, Position { line, column: column.unwrap_or(1) })?;
            found.extend(starting.into_iter().find(is_there).or(around));
        }
        if !found.is_empty() {
            return Ok(found);
        }
        let written_there =
            |original: &str| position(original).is_some_and(|at| is_same_file(at.0, file) && at.1 == line);
        self.having(|one| one.original.as_deref().is_some_and(written_there))
    }

    fn called(&self, wanted: &str) -> Result<Vec<u32>> {
        fn names(one: &Function) -> impl Iterator<Item = &String> {
            std::iter::once(&one.name).chain(&one.aliases)
        }
        let exact = self.having(|one| one.name == wanted)?;
        if !exact.is_empty() {
            return Ok(exact);
        }
        let (name, parameters) = wanted.split_once('(').map_or((wanted, None), |(name, list)| (name, Some(list)));
        // Smali writes `La/B;->c(I)V`.
        let (name, parameters) = match name.strip_prefix('L').filter(|name| name.contains(";->")) {
            Some(name) => (dotted(name), parameters.map(|list| formats::java_signature(list)[1..].to_owned())),
            None => (dotted(name), parameters.map(str::to_owned)),
        };
        let last = name.rsplit('.').next().unwrap_or_default();
        self.having(|one| {
            names(one).any(|own| own == wanted || own.ends_with(last) && ends_with_part(&dotted(own), &name, &['.']))
                && parameters.as_ref().is_none_or(|parameters| takes(&one.signature, parameters))
        })
    }

    /// Every function that an id, a position, a name or an address could mean, imports too.
    pub fn candidates(&self, wanted: &str) -> Result<Vec<u32>> {
        let mut found = self.having(|one| one.id == wanted)?;
        if found.is_empty() {
            found = self.annotated()?;
            found.retain(|function| self.note(*function).is_some_and(|note| note.name.as_deref() == Some(wanted)));
        }
        if found.is_empty() {
            found = self.at_position(wanted)?;
        }
        if found.is_empty() {
            found = self.called(wanted)?;
        }
        if let (true, Some((place, name))) = (found.is_empty(), wanted.split_once(':')) {
            found = self.called(name)?;
            found.retain(|function| {
                let module = self.present(*function).ok().and_then(|one| one.module);
                let file = self.file(*function).ok().map(|file| file.0.clone());
                [module, file].into_iter().flatten().any(|own| ends_with_part(&own, place, &['/', '!']))
            });
        }
        if found.is_empty() {
            let address = wanted.parse::<Address>().ok().map(|address| address.0);
            let holds =
                |start: u64, size| address.is_some_and(|address| (start..start + u64::from(size)).contains(&address));
            found = self.having(|one| {
                ends_with_part(&one.id, wanted, &[':'])
                    || one.address.is_some_and(|start| holds(start, one.size.max(1)))
            })?;
        }
        Ok(found)
    }

    /// The function that is meant, or its overloads, or a few namesakes. The target's own come before imports.
    pub fn functions_called(&self, wanted: &str) -> Result<Vec<u32>> {
        let functions = &self.code()?.functions;
        let mut found = self.candidates(wanted)?;
        if found.iter().any(|one| functions[*one as usize].file.is_some()) {
            found.retain(|one| functions[*one as usize].file.is_some());
        }
        let Some(first) = found.first().map(|first| &functions[*first as usize]) else {
            return Err(self.unknown(wanted, functions));
        };
        let are_overloads =
            first.extent[0].line == 0 && found.iter().all(|one| functions[*one as usize].name == first.name);
        if found.len() <= NAMESAKES || are_overloads { Ok(found) } else { Err(self.ambiguous(wanted, &found)) }
    }

    /// The one function that is meant.
    pub fn function(&self, wanted: &str) -> Result<u32> {
        match self.functions_called(wanted)?[..] {
            [only] => Ok(only),
            ref several => Err(self.ambiguous(wanted, several)),
        }
    }

    fn ambiguous(&self, wanted: &str, several: &[u32]) -> Report {
        let records = several.iter().take(12).filter_map(|one| self.record(*one).ok());
        let describe = |one: &Function| match one.id.contains('(') {
            true => short(&one.id),
            false => format!("{} ({}{})", one.id, short(&one.name), short(&one.signature)),
        };
        let help = format!("name one by its id: {}", records.map(describe).collect::<Vec<_>>().join(", "));
        miette!(
            code = "ambiguous_function",
            help = help,
            "{} has {} functions called {wanted:?}",
            self.name,
            several.len()
        )
    }

    fn unknown(&self, wanted: &str, functions: &[Function]) -> Report {
        let last = |name: &'_ str| name.rsplit(['.', ':']).next().unwrap_or_default().to_lowercase();
        let sought = last(&short(wanted));
        let scored = functions.iter().map(|one| (strsim::jaro_winkler(&sought, &last(&short(&one.name))), &one.name));
        let help = match scored.filter(|(score, _)| *score > 0.85).max_by(|a, b| a.0.total_cmp(&b.0)) {
            Some((_, name)) => format!("did you mean {}?", short(name)),
            None => self.machine_code().ok().flatten().unwrap_or("`functions` lists them".into()),
        };
        miette!(code = "unknown_function", help = help, "{} has no function {:?}", self.name, short(wanted))
    }
}
