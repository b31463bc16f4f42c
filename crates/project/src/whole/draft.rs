//! Chooses each function's C. The decompiler's is tried first, and gives way if it does not compile or is found to differ.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use matching::{Compiler, Folder};
use miette::{Result, miette};
use oracle::{Compiled, Name, Verdict};
use target::{Form, Listed, Rest, Target};

use super::tree::Tree;
use crate::placed::name_in;
use crate::placing::{self, Depth};
use crate::{Context, Failure, parallel};

/// A file takes functions until it has so many lines.
const LINES_IN_A_FILE: usize = 500;

pub(super) struct Chosen {
    pub listed: Listed,
    pub form: Form,
    pub text: String,
    /// Why it has no better form.
    pub reason: String,
    /// What its text leaves out.
    pub lacks: Option<String>,
    is_checked: bool,
}

pub(super) struct Draft {
    /// By the path of each file.
    pub files: BTreeMap<String, Vec<Chosen>>,
    pub startup: Vec<Listed>,
    pub rest: Rest,
}

impl Chosen {
    /// The best form that the translator has, from `form` down.
    fn first(target: &Target, listed: Listed, mut form: Form, mut reason: String) -> Result<Self> {
        loop {
            match target.write_function(listed.address, form)? {
                Ok(written) => {
                    let lacks = if form == Form::Missing { Some(reason.clone()) } else { written.lacks };
                    return Ok(Self { listed, form, text: written.text, reason, lacks, is_checked: false });
                }
                Err(why) if form == Form::Missing => {
                    return Err(miette!(code = "worker_failed", "{}: {why}", listed.name));
                }
                Err(why) => (form, reason) = (plainer(form), why),
            }
        }
    }

    fn give_way(&mut self, target: &Target, reason: &str) -> Result<()> {
        *self = Self::first(target, self.listed.clone(), plainer(self.form), reason.to_owned())?;
        Ok(())
    }
}

fn plainer(form: Form) -> Form {
    if form == Form::Structured { Form::Literal } else { Form::Missing }
}

impl Draft {
    pub fn settle(context: &Context, target: &Arc<Target>, tree: &Tree) -> Result<Self> {
        let mut draft = Self::translate(context, target, tree)?;
        let compiler = Compiler::open(&context.sandboxes, sandbox::Spec::default(), None)?;
        loop {
            let is_open = |functions: &Vec<Chosen>| functions.iter().any(|function| !function.is_checked);
            let open: Vec<String> =
                draft.files.iter().filter(|(_, it)| is_open(it)).map(|(path, _)| path.clone()).collect();
            if open.is_empty() {
                return Ok(draft);
            }
            let sources = tree.sources(&draft);
            let objects = parallel::map(&context.cancel, &open, |(): &mut (), path| {
                context.progress(&format!("compiling {path}"));
                let read = |path: &str| {
                    sources.get(path).map(|text| text.clone().into_bytes()).ok_or_else(|| miette!("no {path}"))
                };
                let gathered = Folder::new(read, |_| None).gather(path, &tree.recipe)?;
                compiler.compile(&gathered, &tree.recipe)
            })?;
            let mut compiled = Vec::new();
            for (path, object) in open.into_iter().zip(objects) {
                match object {
                    Ok(object) => compiled.extend(draft.unchecked_in(&path, Arc::new(object))),
                    Err(error) => draft.replace_what_fails(target, &path, &sources[&path], error)?,
                }
            }
            let comments = sources.iter().flat_map(|(path, text)| matching::comments(path, text.as_bytes()));
            let names: Vec<Name> = comments.filter_map(|comment| name_in(&comment)).collect();
            let reports = placing::check_all(context, target, &names, &compiled, Depth::Quick)?;
            for (function, report) in compiled.iter().zip(reports) {
                draft.judge(target, function, report)?;
            }
            draft.rest = target.write_rest(&tree.module, texts(&draft.files))?;
        }
    }

    fn translate(context: &Context, target: &Target, tree: &Tree) -> Result<Self> {
        let (startup, own): (Vec<_>, Vec<_>) = target.functions_to_rebuild()?.into_iter().partition(|it| it.is_startup);
        let total = own.len();
        let digits = own.last().map_or(0, |last| format!("{:x}", last.address).len());
        let mut files = BTreeMap::<String, Vec<Chosen>>::new();
        let mut path = String::new();
        let mut lines = LINES_IN_A_FILE;
        for (number, listed) in (1..).zip(own) {
            context.cancel.check()?;
            context.progress(&format!("decompiling {} ({number} of {total})", listed.name));
            let chosen = Chosen::first(target, listed, Form::Structured, String::new())?;
            let length = chosen.text.lines().count();
            if lines >= LINES_IN_A_FILE || length >= LINES_IN_A_FILE {
                let Listed { address, name, .. } = &chosen.listed;
                let named = if name.starts_with("sub_") { String::new() } else { format!("_{name:.60}") };
                path = format!("src/{address:0digits$x}{named}.c");
                lines = 0;
            }
            lines += length;
            files.entry(path.clone()).or_default().push(chosen);
        }
        Ok(Self { rest: target.write_rest(&tree.module, texts(&files))?, files, startup })
    }

    fn unchecked_in(&self, path: &str, object: Arc<Vec<u8>>) -> Vec<Compiled> {
        let unchecked = self.files[path].iter().filter(|function| !function.is_checked);
        let compiled = |Chosen { listed, .. }: &Chosen| Compiled {
            file: path.to_owned(),
            object: object.clone(),
            symbol: listed.name.clone(),
            address: listed.address,
        };
        unchecked.map(compiled).collect()
    }

    fn judge(&mut self, target: &Target, function: &Compiled, report: Result<oracle::Report, Failure>) -> Result<()> {
        let mut functions = self.files.get_mut(&function.file).into_iter().flatten();
        let Some(chosen) = functions.find(|chosen| chosen.listed.address == function.address) else { return Ok(()) };
        chosen.is_checked = true;
        match report {
            _ if chosen.form != Form::Structured => Ok(()),
            Ok(report) if report.verdict == Verdict::Differs => chosen.give_way(target, "the decompiler's C differs"),
            Ok(report) if report.cases == 0 && !report.proved => {
                chosen.give_way(target, "no case could try the decompiler's C")
            }
            Ok(_) => Ok(()),
            Err(_) => chosen.give_way(target, "the decompiler's C could not be checked"),
        }
    }

    /// Each function that the compiler names a line of gives way. An error that is in none is not theirs to mend.
    fn replace_what_fails(&mut self, target: &Target, path: &str, text: &str, error: miette::Report) -> Result<()> {
        let said = error.to_string();
        let comments = matching::comments(path, text.as_bytes());
        let place = format!("{path}:");
        let numbers = said.split(&place).skip(1).filter_map(|rest| rest.split(':').next()?.parse::<usize>().ok());
        let holders = numbers.filter_map(|line| comments.iter().rfind(|comment| comment.line <= line));
        let blamed: BTreeSet<u64> = holders.map(|comment| comment.address).collect();
        let functions = self.files.get_mut(path).into_iter().flatten();
        let blamed: Vec<_> =
            functions.filter(|it| blamed.contains(&it.listed.address) && it.form != Form::Missing).collect();
        if blamed.is_empty() {
            return Err(error);
        }
        for function in blamed {
            let reason =
                if function.form == Form::Structured { "the decompiler's C" } else { "its literal translation" };
            function.give_way(target, &format!("{reason} does not compile"))?;
        }
        Ok(())
    }
}

fn texts(files: &BTreeMap<String, Vec<Chosen>>) -> String {
    files.values().flatten().map(|function| function.text.as_str()).collect()
}
