//! What room B is to rebuild, under names that say nothing of the original.

use miette::{Result, miette};

use crate::contract::{Report, file_among};
use crate::package::section;
use crate::probe::Callee;
use crate::vectors::Vector;

pub struct Interface {
    pub parts: Vec<Part>,
}

/// One function, or the whole program.
pub struct Part {
    /// `None` is the whole program.
    pub name: Option<String>,
    /// What stands behind the name. Only its signature crosses.
    pub callee: Callee,
    pub domain: Vec<String>,
    pub command_lines: Vec<String>,
    pub vectors: Vec<Vector>,
}

impl Interface {
    pub fn of(report: &Report, allowed: &[String]) -> Result<Interface> {
        let contract = report.contract.as_ref().ok_or_else(|| miette!("there is no contract"))?;
        let files: Vec<String> = report.files.keys().cloned().collect();
        let vectors = |name: Option<&String>| {
            contract.vectors.iter().filter(|vector| vector.function.as_ref() == name).cloned().collect::<Vec<_>>()
        };
        let mut parts = Vec::new();
        let wanted = contract.functions.iter().filter(|function| function.rebuild || function.signature.is_some());
        for (number, function) in (1..).zip(wanted) {
            if !function.declare.is_empty() {
                let advice = "leave out its signature, and describe the layout in SPEC.md";
                return Err(miette!(
                    "{} has `declare`, whose names cannot cross into the clean room; {advice}",
                    function.name
                ));
            }
            let name =
                if allowed.contains(&function.name) { function.name.clone() } else { format!("function_{number}") };
            let mut callee = function.callee(&files)?;
            if let Some(signature) = &mut callee.signature {
                *signature = rename(signature, &name);
            }
            let domain = function.domain.clone();
            let vectors = vectors(Some(&function.name));
            parts.push(Part { name: Some(name), callee, domain, command_lines: Vec::new(), vectors });
        }
        if !contract.command_lines.is_empty() {
            let vectors = vectors(None);
            let original = file_among(vectors.iter().find_map(|vector| vector.file.as_ref()), &files)
                .map_err(|_| miette!("give a vector for the whole program that names its `file`"))?;
            let callee = Callee::program(original.to_owned());
            let command_lines = contract.command_lines.clone();
            parts.push(Part { name: None, callee, domain: Vec::new(), command_lines, vectors });
        }
        if parts.is_empty() {
            return Err(miette!(
                "the contract must say what to rebuild: functions with `rebuild` or a `signature`, or `command_lines`"
            ));
        }
        Ok(Interface { parts })
    }

    pub fn part(&self, name: Option<&String>) -> Result<&Part> {
        let only = self.parts.first().filter(|_| name.is_none() && self.parts.len() == 1);
        only.or_else(|| self.parts.iter().find(|part| part.name.as_ref() == name)).ok_or_else(|| {
            let names: Vec<&str> = self.parts.iter().map(Part::title).collect();
            miette!(code = "bad_input", "there is no such function; you are to rebuild {}", names.join(", "))
        })
    }

    /// The text in it that room A wrote, for the filter.
    pub fn names(&self) -> String {
        let texts = self.parts.iter().flat_map(|part| {
            let signature = part.callee.signature.iter().cloned();
            let arguments = part.vectors.iter().map(|vector| vector.input.to_string());
            signature.chain(part.domain.clone()).chain(part.command_lines.clone()).chain(arguments)
        });
        texts.map(|text| text + "\n").collect()
    }

    pub fn render(&self) -> String {
        self.parts.iter().map(Part::render).collect()
    }
}

impl Part {
    pub fn title(&self) -> &str {
        self.name.as_deref().unwrap_or("the whole program")
    }

    pub fn is_in_place(&self) -> bool {
        self.name.is_some() && self.callee.signature.is_none()
    }

    fn render(&self) -> String {
        let mut text = match &self.callee.signature {
            Some(signature) => format!("Signature: {signature}\n"),
            None if self.is_in_place() => {
                "It is checked in the original's place. Write it in C or C++, with the parameters and the data layout \
                 that the specification gives.\n"
                    .into()
            }
            None => {
                format!("Compared on these command lines, with generated standard input: {:?}\n", self.command_lines)
            }
        };
        text.extend(self.domain.iter().map(|domain| format!("Domain: {domain}\n")));
        if !self.is_in_place() {
            text += &format!("Vectors that the original was seen to give ({} in all):\n", self.vectors.len());
        }
        for Vector { input, output, .. } in self.vectors.iter().take(20) {
            text += &format!("- {:.1000}\n", format!("{input} gives {output}"));
        }
        section(&format!("To rebuild: {}", self.title()), &text)
    }
}

/// The prototype `signature`, for a function called `name`.
fn rename(signature: &str, name: &str) -> String {
    let (head, parameters) = signature.split_once('(').unwrap_or((signature, ")"));
    let result = head.trim_end().trim_end_matches(|letter: char| letter.is_ascii_alphanumeric() || letter == '_');
    format!("{result}{name}({parameters}")
}
