//! The files of a whole rebuild.

use std::collections::BTreeMap;

use matching::Recipe;
use miette::Result;
use settings::PROJECT_FILE;
use target::{Annotations, Form, Notebook, Target};

use super::draft::{Chosen, Draft};
use super::record::{RECORD, Record, sources_of};
use crate::paths::file_name;

pub(super) const MAKEFILE: &str = "Makefile";
/// The comments above a function that say what it is. `outcome` reads them back.
pub(super) const LITERAL: &str = "// LITERAL: ";
pub(super) const INCOMPLETE: &str = "// INCOMPLETE: ";
pub(super) const HEADER: &str = "src/program.h";
const FLAGS: &str = "compile_flags.txt";
const INCLUDE: &str = "#include \"program.h\"\n";

pub(super) struct Tree {
    /// Of what `make` builds. It is safe in a Makefile.
    name: String,
    /// As the project's file names the original.
    target: String,
    pub module: String,
    pub recipe: Recipe,
    compiler: &'static str,
    flags: Vec<String>,
}

/// What a workload finds the original as, and what `make` calls the rebuild.
pub(crate) fn built_name(target: &str) -> String {
    let name =
        file_name(target).replace(|letter: char| !letter.is_ascii_alphanumeric() && !"._+-".contains(letter), "_");
    if name.ends_with(".o") { name + "_" } else { name }
}

/// Any text, as the rest of a comment's line.
fn one_line(text: &str) -> String {
    text.replace(|letter: char| letter.is_control() || letter == '\\', " ")
}

impl Tree {
    /// `typed` is the target as the user named it.
    pub fn new(typed: &str, target: &Target) -> Result<Self> {
        let (compiler, flags) =
            oracle::Compiler::for_project(target.summary.machine, target.summary.position_independent)?;
        let name = built_name(typed);
        // A link's own name is the one that programs ask for, so it is not resolved.
        let path = std::path::absolute(host::typed_path(".".as_ref(), typed)).ok().filter(|path| path.is_file());
        Ok(Self {
            module: name
                .split('.')
                .find(|part| !part.is_empty())
                .unwrap_or("main")
                .replace(['+', '-'], "_")
                .to_uppercase(),
            name,
            target: path.map_or(typed.to_owned(), |path| path.display().to_string()),
            recipe: Recipe { cc: format!("{compiler} @{FLAGS}"), ..Recipe::default() },
            compiler,
            flags,
        })
    }

    fn function(&self, function: &Chosen) -> String {
        let mut text = String::from("\n");
        if function.form == Form::Literal {
            text += &format!("{LITERAL}{}\n", one_line(&function.reason));
        }
        if let Some(lacks) = &function.lacks {
            text += &format!("{INCOMPLETE}{}\n", one_line(lacks));
        }
        text + &format!("// FUNCTION: {} {:#x}\n{}", self.module, function.listed.address, function.text)
    }

    /// All that the compiler reads, by path.
    pub fn sources(&self, draft: &Draft) -> BTreeMap<String, String> {
        let mut header = format!("// What every file of {} shares.\n#pragma once\n\n{}", self.name, draft.rest.header);
        header += "\n// Start-up code, which the toolchain supplies.\n";
        for listed in &draft.startup {
            header += &format!("\n// LIBRARY: {} {:#x}\n// {}\n", self.module, listed.address, listed.name);
        }
        let mut sources = BTreeMap::from([
            (FLAGS.to_owned(), self.flags.join("\n") + "\n"),
            (HEADER.to_owned(), header),
            ("src/data.c".to_owned(), format!("{INCLUDE}{}", draft.rest.data)),
        ]);
        for (path, functions) in &draft.files {
            sources
                .insert(path.clone(), functions.iter().fold(INCLUDE.to_owned(), |text, it| text + &self.function(it)));
        }
        sources
    }

    /// Every file, in the order in which they are written.
    pub fn files(&self, target: &Target, draft: &Draft, workload: Option<&str>) -> Result<Vec<(String, String)>> {
        let mut settings = toml_edit::DocumentMut::new();
        settings["format"] = toml_edit::value(1);
        settings["target"] = toml_edit::value(&self.target);
        settings["sha256"] = toml_edit::value(&target.sha256);
        if let Some(command) = workload {
            settings["workload"] = toml_edit::value(command);
        }
        let settings =
            format!("{settings}\n[match]\ncc = \"{}\"\nsources = [\"src\"]\nin_place = true\n", self.recipe.cc);
        let filled = |template: &str| template.replace("@NAME@", &self.name).replace("@CC@", self.compiler);

        let mut files = vec![(PROJECT_FILE.to_owned(), settings)];
        if target.annotations != Annotations::default() {
            let text = Notebook::text(&target.name, &target.sha256, target.annotations.clone())?;
            files.push((format!("annotations/{}.toml", self.name), text));
        }
        let sources = self.sources(draft);
        let record = Record::new(&sources_of(sources.clone()), &target.annotations)?;
        files.extend(sources);
        let others = [
            (RECORD, record.text()),
            ("layout.ld", draft.rest.layout.clone()),
            ("versions.map", draft.rest.versions.clone()),
            ("link_flags.txt", draft.rest.link_flags.clone()),
            (".gitignore", "/build/\n".to_owned()),
            ("README.md", filled(include_str!("README.in"))),
            (MAKEFILE, filled(include_str!("Makefile.in"))),
        ];
        files.extend(others.map(|(path, text)| (path.to_owned(), text)));
        Ok(files)
    }
}
