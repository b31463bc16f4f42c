//! Chooses each function's C. The boldest form is tried first, and gives way if it does not compile or is found to differ.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use matching::{Compiler, Folder};
use miette::{Result, miette};
use oracle::{Compiled, Name, Verdict};
use target::{Form, Listed, Rest, Target, Typed};

use super::tree::Tree;
use crate::placed::name_in;
use crate::placing::{self, Depth};
use crate::{Context, Failure, parallel};

/// A file takes functions until it has so many lines.
const LINES_IN_A_FILE: usize = 500;

pub(super) struct Chosen {
    pub listed: Listed,
    pub form: Form,
    exact: String,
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
    /// The best form that the translator has, from `form` down. It has no types yet.
    fn first(target: &Target, listed: Listed, mut form: Form, mut reason: String) -> Result<Self> {
        loop {
            match target.write_function(listed.address, form)? {
                Ok(written) => {
                    let exact = written.text;
                    let lacks = if form == Form::Missing { Some(reason.clone()) } else { written.lacks };
                    return Ok(Self { listed, form, exact, text: String::new(), reason, lacks, is_checked: false });
                }
                Err(why) => {
                    form = next_form(&listed, form, &why)?;
                    reason = why;
                }
            }
        }
    }

    fn add_types(&mut self, target: &Target, typed: &Typed) -> Result<()> {
        match typed.function(self.listed.address, &self.exact, self.form)? {
            Ok(text) => self.text = text,
            Err(why) => self.give_way(target, typed, &why)?,
        }
        Ok(())
    }

    /// To the same code without the bold steps, if it took any, and else to the next form.
    fn retreat(&mut self, target: &Target, typed: &Typed, reason: &str) -> Result<()> {
        if self.form == Form::Structured
            && let Ok(text) = typed.function(self.listed.address, &self.exact, Form::Plain)?
            && text != self.text
        {
            self.form = Form::Plain;
            self.text = text;
            self.is_checked = false;
            return Ok(());
        }
        self.give_way(target, typed, reason)
    }

    fn give_way(&mut self, target: &Target, typed: &Typed, reason: &str) -> Result<()> {
        let form = next_form(&self.listed, self.form, reason)?;
        *self = Self::first(target, self.listed.clone(), form, reason.to_owned())?;
        self.add_types(target, typed)
    }

    fn is_decompiled(&self) -> bool {
        matches!(self.form, Form::Structured | Form::Plain)
    }
}

fn next_form(listed: &Listed, form: Form, reason: &str) -> Result<Form> {
    match form {
        Form::Structured | Form::Plain => Ok(Form::Literal),
        Form::Literal => Ok(Form::Missing),
        Form::Missing => Err(miette!(code = "worker_failed", "{}: {reason}", listed.name)),
    }
}

impl Draft {
    pub fn settle(context: &Context, target: &Arc<Target>, tree: &Tree) -> Result<Self> {
        let (mut draft, typed) = Self::translate(context, target, tree)?;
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
                    Err(error) => draft.replace_what_fails(target, &typed, &path, &sources[&path], error)?,
                }
            }
            let comments = sources.iter().flat_map(|(path, text)| matching::comments(path, text.as_bytes()));
            let names: Vec<Name> = comments.filter_map(|comment| name_in(&comment)).collect();
            let reports = placing::check_all(context, target, &names, &compiled, Depth::Quick)?;
            for (function, report) in compiled.iter().zip(reports) {
                draft.judge(target, &typed, function, report)?;
            }
            draft.rest = typed.rest(&tree.module, texts(&draft.files))?;
        }
    }

    fn translate<'a>(context: &Context, target: &'a Target, tree: &Tree) -> Result<(Self, Typed<'a>)> {
        let (startup, own): (Vec<_>, Vec<_>) = target.functions_to_rebuild()?.into_iter().partition(|it| it.is_startup);
        let total = own.len();
        let mut functions = Vec::new();
        for (number, listed) in (1..).zip(own) {
            context.cancel.check()?;
            context.progress(&format!("decompiling {} ({number} of {total})", listed.name));
            functions.push(Chosen::first(target, listed, Form::Structured, String::new())?);
        }
        context.progress("inferring types");
        let typed = target.infer_types(functions.iter().map(|it| (it.exact.clone(), it.form)).collect())?;
        for function in &mut functions {
            context.cancel.check()?;
            function.add_types(target, &typed)?;
        }
        let files = in_files(functions);
        Ok((Self { rest: typed.rest(&tree.module, texts(&files))?, files, startup }, typed))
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

    fn judge(
        &mut self,
        target: &Target,
        typed: &Typed,
        function: &Compiled,
        report: Result<oracle::Report, Failure>,
    ) -> Result<()> {
        let mut functions = self.files.get_mut(&function.file).into_iter().flatten();
        let Some(chosen) = functions.find(|chosen| chosen.listed.address == function.address) else { return Ok(()) };
        chosen.is_checked = true;
        match report {
            _ if !chosen.is_decompiled() => Ok(()),
            Ok(report) if report.verdict == Verdict::Differs => {
                chosen.retreat(target, typed, "the decompiler's C differs")
            }
            Ok(report) if report.cases == 0 && !report.proved => {
                chosen.give_way(target, typed, "no case could try the decompiler's C")
            }
            Ok(_) => Ok(()),
            Err(_) => chosen.retreat(target, typed, "the decompiler's C could not be checked"),
        }
    }

    /// Each function that the compiler names a line of gives way. An error that is in none is not theirs to mend.
    fn replace_what_fails(
        &mut self,
        target: &Target,
        typed: &Typed,
        path: &str,
        text: &str,
        error: miette::Report,
    ) -> Result<()> {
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
            let reason = if function.is_decompiled() { "the decompiler's C" } else { "its literal translation" };
            function.retreat(target, typed, &format!("{reason} does not compile"))?;
        }
        Ok(())
    }
}

fn in_files(functions: Vec<Chosen>) -> BTreeMap<String, Vec<Chosen>> {
    let digits = functions.last().map_or(0, |last| format!("{:x}", last.listed.address).len());
    let mut files = BTreeMap::<String, Vec<Chosen>>::new();
    let mut path = String::new();
    let mut lines = LINES_IN_A_FILE;
    for function in functions {
        let length = function.text.lines().count();
        if lines >= LINES_IN_A_FILE || length >= LINES_IN_A_FILE {
            let Listed { address, name, .. } = &function.listed;
            let named = if name.starts_with("sub_") { String::new() } else { format!("_{name:.60}") };
            path = format!("src/{address:0digits$x}{named}.c");
            lines = 0;
        }
        lines += length;
        files.entry(path.clone()).or_default().push(function);
    }
    files
}

fn texts(files: &BTreeMap<String, Vec<Chosen>>) -> String {
    files.values().flatten().map(|function| function.text.as_str()).collect()
}
