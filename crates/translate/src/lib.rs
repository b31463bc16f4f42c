//! An ELF program or library as C: all of it, which links into a file of the same interface, or a [`selection`].
//!
//! It parses the original and runs the decompiler, so it belongs in a sandboxed worker. It checks nothing: whoever asks
//! for a function in several [`Form`]s chooses among them.

mod code;
mod data;
mod declarations;
mod dynamic;
mod fold;
mod linked;
mod linking;
mod literal;
mod names;
mod prototypes;
mod selection;
mod startup;
mod stated;
mod structured;
mod typing;

use std::collections::BTreeMap;

use machine::world::World;
use machine::{Index, Loaded};
use miette::{Report, Result, miette};
use native::{Format, FunctionKind, Processor, Reference, Summary, Workbench};
use serde::{Deserialize, Serialize};

use self::code::Code;
use self::data::Data;
use self::dynamic::Dynamic;
pub use self::linked::{Meanings, link_difference};
use self::names::Names;
use self::prototypes::{Prototypes, Shape};
pub use self::selection::selection;
use self::startup::Startup;

/// A function of the original's. Addresses are as in its file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Listed {
    pub address: u64,
    pub name: String,
    /// The toolchain supplies it.
    pub is_startup: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Form {
    /// The decompiler's loops, conditions and variables.
    Structured,
    /// The same, without the steps that trust a guess.
    Plain,
    /// A statement for each thing that an instruction does.
    Literal,
    /// It only stops the program.
    Missing,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Written {
    pub text: String,
    /// What the text leaves out. The program stops there.
    pub lacks: Option<String>,
}

/// Everything but the functions.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rest {
    pub header: String,
    pub data: String,
    pub layout: String,
    pub versions: String,
    /// One on each line, as a compiler reads them from a file.
    pub link_flags: String,
}

pub struct Translator {
    world: World,
    dynamic: Dynamic,
    startup: Startup,
    /// By the addresses that they were loaded at, as everything inside this crate is.
    functions: BTreeMap<u64, Code>,
    prototypes: Prototypes,
    names: Names,
    data: Data,
    /// Otherwise it is a selection, in one file.
    is_whole: bool,
    /// A whole rebuild's types, once they are inferred.
    typed: Option<retype::Program>,
}

const REFUSED: &str = "the file cannot be rebuilt whole: ";

fn refusal(what: &str) -> Report {
    let help =
        "x86-64, i386 and AArch64 ELF files written in C can be rebuilt whole; name a function to rebuild that alone";
    miette!(code = "unsupported_original", help = help, "{REFUSED}{what}")
}

/// Whether the file's header and sections are of a kind that is translated.
pub fn takes(summary: &Summary) -> bool {
    check_kind(summary).is_ok()
}

fn check_kind(summary: &Summary) -> Result<()> {
    if summary.format != Format::Elf || summary.kind == "object" {
        return Err(refusal(&format!("it is a {} {}", summary.format, summary.kind)));
    }
    if !matches!(summary.machine.processor, Processor::X86_64 | Processor::X86 | Processor::Aarch64) {
        return Err(refusal(&format!("it is for {}", summary.machine.processor)));
    }
    if summary.machine.go {
        return Err(refusal("it is written in Go"));
    }
    if !has_section(summary, ".text") {
        return Err(refusal("it has no sections, as a packed file has none"));
    }
    if !has_section(summary, ".dynamic") || summary.libraries.is_empty() && has_section(summary, ".iplt") {
        return Err(refusal("it is linked statically, so it holds the C library"));
    }
    Ok(())
}

fn has_section(summary: &Summary, name: &str) -> bool {
    summary.regions.iter().any(|region| region.name == name)
}

/// A kind of file that cannot be translated is refused.
fn load(subject: &native::Subject, references: &[Reference]) -> Result<(World, Dynamic)> {
    check_kind(&subject.summary)?;
    let imports =
        |start: &str| subject.functions.iter().any(|it| it.kind == FunctionKind::Import && it.name.starts_with(start));
    if has_section(&subject.summary, ".gcc_except_table") && !imports("__gcc_personality") || imports("__cxa_throw") {
        return Err(refusal("it throws or catches exceptions"));
    }
    let index = Index {
        summary: std::borrow::Cow::Borrowed(&subject.summary),
        functions: subject.functions.as_slice().into(),
        data: subject.data.as_slice().into(),
        patches: subject.memory.patches.as_slice().into(),
        references: references.into(),
    };
    let world = Loaded::new(subject.memory.file().to_vec(), index)?.alone();
    let mut dynamic = Dynamic::read(subject.memory.file(), world.original.bias)?;
    // A copied variable may have several symbols, and the checks know it by one.
    for (range, name) in &mut dynamic.copies {
        let known = world.original.data.iter().find(|data| data.address == range.start);
        if let Some(data) = known {
            name.clone_from(&data.name);
        }
    }
    Ok((world, dynamic))
}

impl Translator {
    pub fn new(workbench: &Workbench, references: &[Reference]) -> Result<Self> {
        let (world, dynamic) = load(workbench.subject(), references)?;
        let startup = Startup::find(&world, &dynamic)?;

        let mut functions = BTreeMap::new();
        for function in &world.original.functions {
            let is_stub = function.kind == FunctionKind::Thunk && !dynamic.exports_at(function.address).is_empty();
            let is_own = function.kind == FunctionKind::Function || is_stub;
            if is_own && !startup.functions.contains(&function.address) {
                functions.insert(function.address, Code::read(&world, function.address));
            }
        }
        let data = Data::divide(&world, &dynamic, &functions);
        // A compiler may change how any other function takes its arguments.
        let mut stated = BTreeMap::new();
        for address in data.escaping.iter().filter(|address| functions.contains_key(address)) {
            let prototype = workbench.stated_prototype(world.original.shown(*address));
            let shape = prototype.and_then(|prototype| Shape::stated(&world.instructions.convention, prototype));
            stated.extend(shape.map(|shape| (*address, shape)));
        }
        let prototypes = Prototypes::solve(&world, &functions, &data.escaping, stated);
        let names = Names::choose(&world, &dynamic, &startup, &functions, workbench.annotations());
        Ok(Self { world, dynamic, startup, functions, prototypes, names, data, is_whole: true, typed: None })
    }

    /// By address.
    pub fn list(&self) -> Vec<Listed> {
        let mut listed = Vec::new();
        for function in
            self.world.original.functions.iter().filter(|it| !self.world.original.memory.is_import(it.address))
        {
            let address = self.shown(function.address);
            if let Some(name) = self.names.functions.get(&function.address) {
                listed.push(Listed { address, name: name.clone(), is_startup: false });
            } else if self.startup.functions.contains(&function.address) {
                listed.push(Listed { address, name: names::identifier(&function.name), is_startup: true });
            }
        }
        listed
    }

    /// A function as exact C, in which pointers are integers, or why it has none in that form.
    pub fn function(&self, workbench: &mut Workbench, address: u64, form: Form) -> Result<Written, String> {
        let code = self.functions.get(&self.world.original.loaded(address)).ok_or("no function starts there")?;
        Ok(match form {
            Form::Structured | Form::Plain => Written { text: self.structured(workbench, code)?, lacks: None },
            Form::Literal => self.literal(code),
            Form::Missing => {
                let text = format!("{}\n{{\n    NOT_REBUILT(\"the whole function\");\n}}\n", self.head(code.address()));
                Written { text, lacks: None }
            }
        })
    }

    /// `functions` is the text of every function, and `module` goes into address comments. `None` until there are types.
    pub fn rest(&self, module: &str, functions: &str) -> Option<Rest> {
        /// What an edit is likely to want.
        const SPARE: &str = "NOT_REBUILT NULL u8 i8 u16 i16 u32 i32 u64 i64 f32 f64";
        let data = self.definitions(self.typed.as_ref()?, module);
        Some(Rest {
            header: self.header(&format!("{functions}{data} {SPARE}"), &self.variables()),
            data,
            layout: self.layout(),
            versions: self.versions(),
            link_flags: self.link_flags(),
        })
    }

    fn shown(&self, address: u64) -> u64 {
        address.wrapping_sub(self.world.original.bias)
    }

    fn word(&self) -> u8 {
        self.world.instructions.convention.word
    }

    fn processor(&self) -> Processor {
        self.world.instructions.convention.machine.processor
    }
}
