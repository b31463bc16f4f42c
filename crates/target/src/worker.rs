//! The process inside the sandbox, and the messages that it exchanges with the host.

use std::io::{self, Read, Write};
use std::process::ExitCode;

use miette::{Report, miette};
use native::{Compilable, DebugFile, Function, Instruction, Load, Memory, Pseudocode, Subject, Summary, Workbench};
use sandbox::frame;
use serde::{Deserialize, Serialize};
use translate::{Form, Listed, Rest, Translator, Written};

/// A worker's first message. The target's bytes follow it.
#[derive(Serialize, Deserialize)]
pub(crate) enum Opening {
    /// Answered with [`Reply::Done`] and then the parts of the index.
    Index { name: String, load: Load },
    /// The parts of a cached index follow the bytes.
    Resume,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// As JSON, because annotations leave empty fields out.
    Annotate(String),
    Decompile(Function),
    Disassemble(Function),
    /// With its prototype, if that is given, and the references if the translator takes this kind of file.
    Compilable(Function, Option<String>, Vec<native::Reference>),
    CompilableInPlace(Function),
    /// Starts on a whole rebuild. Until then the next four are answered with [`Reply::NotStarted`].
    Translate(Vec<native::Reference>),
    Write(u64, Form),
    /// With each function's exact C. Until then the next two are not started either.
    InferTypes(Vec<(String, Form)>),
    Retype(u64, String, Form),
    Rest {
        module: String,
        functions: String,
    },
    /// With the file that a whole rebuild's `make` gave, and the addresses that its comments give its names.
    Link(Vec<native::Reference>, Vec<u8>, translate::Meanings),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Reply {
    Progress(String),
    /// Answered with the file's bytes, or with none.
    Wants(DebugFile),
    Done,
    Failed {
        code: String,
        message: String,
        help: String,
    },
    Pseudocode(Result<Pseudocode, String>),
    Instructions(Vec<Instruction>, Vec<native::Constant>),
    Compilable(Compilable),
    NotStarted,
    Listed(Vec<Listed>),
    Written(Result<Written, String>),
    Typed(Result<String, String>),
    Rest(Rest),
    Link(Option<String>),
}

impl From<Report> for Reply {
    fn from(error: Report) -> Self {
        let text =
            |part: Option<Box<dyn std::fmt::Display + '_>>| part.map(|part| part.to_string()).unwrap_or_default();
        Self::Failed { code: text(error.code()), help: text(error.help()), message: error.to_string() }
    }
}

/// The entry of `reprove __worker native`.
pub fn worker(_arguments: &[String]) -> ExitCode {
    // Inference recurses through callees, and Ghidra through nested blocks.
    let serving = std::thread::Builder::new()
        .stack_size(256 << 20)
        .spawn(|| serve(&mut io::stdin().lock(), &mut io::BufWriter::new(io::stdout().lock())));
    match serving.map(|thread| thread.join()) {
        Ok(Ok(Err(error))) | Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
        Ok(Ok(_)) => ExitCode::SUCCESS,
        _ => ExitCode::FAILURE,
    }
}

fn bytes(input: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    frame::read_bytes(input, &mut bytes).map(|()| bytes)
}

fn serve(input: &mut impl Read, output: &mut impl Write) -> io::Result<()> {
    let subject = match frame::read(input)? {
        Opening::Index { name, load } => index(input, output, &name, load)?,
        Opening::Resume => Some(resume(input)?),
    };
    let Some(subject) = subject else { return Ok(()) };
    // Set up only once there is a request, so that listing functions does not pay for it.
    let mut request = frame::read(input)?;
    let mut workbench = Workbench::new(subject, std::env::current_dir()?);
    let mut translator: Option<Translator> = None;
    loop {
        let reply = match request {
            Request::Annotate(json) => {
                let annotations = serde_json::from_str(&json).map_err(|error| miette!("{error}"));
                annotations
                    .and_then(|annotations| workbench.annotate(annotations))
                    .map_or_else(Reply::from, |()| Reply::Done)
            }
            Request::Decompile(function) => Reply::Pseudocode(workbench.decompile(&function)),
            Request::Disassemble(function) => {
                Reply::Instructions(workbench.disassemble(&function), workbench.constants(&function))
            }
            Request::CompilableInPlace(function) => {
                workbench.compilable_in_place(&function).map_or_else(Reply::from, Reply::Compilable)
            }
            Request::Compilable(function, prototype, references) => {
                let prototype = prototype.as_deref();
                let selected = translate::selection(&mut workbench, &references, &function, prototype);
                let compilable = selected.unwrap_or_else(|| workbench.compilable(&function, prototype));
                compilable.map_or_else(Reply::from, Reply::Compilable)
            }
            Request::Translate(references) => match Translator::new(&workbench, &references) {
                Ok(started) => Reply::Listed(translator.insert(started).list()),
                Err(error) => error.into(),
            },
            Request::Link(references, built, names) => {
                translate::link_difference(workbench.subject(), &references, built, &names)
                    .map_or_else(Reply::from, Reply::Link)
            }
            Request::Write(address, form) => translator.as_ref().map_or(Reply::NotStarted, |translator| {
                Reply::Written(translator.function(&mut workbench, address, form))
            }),
            Request::InferTypes(functions) => translator.as_mut().map_or(Reply::NotStarted, |translator| {
                translator.infer_types(&workbench, &functions);
                Reply::Done
            }),
            Request::Retype(address, exact, form) => {
                let typed = translator.as_mut().and_then(|translator| translator.typed_function(address, &exact, form));
                typed.map_or(Reply::NotStarted, Reply::Typed)
            }
            Request::Rest { module, functions } => {
                let rest = translator.as_ref().and_then(|translator| translator.rest(&module, &functions));
                rest.map_or(Reply::NotStarted, Reply::Rest)
            }
        };
        frame::write(output, &reply)?;
        request = frame::read(input)?;
    }
}

fn index(input: &mut impl Read, output: &mut impl Write, name: &str, load: Load) -> io::Result<Option<Subject>> {
    let file = bytes(input)?;
    let shared = std::cell::RefCell::new(output);
    let send = |reply: Reply| frame::write(*shared.borrow_mut(), &reply);
    let mut fetch =
        |wanted| send(Reply::Wants(wanted)).and_then(|()| bytes(input)).ok().filter(|file| !file.is_empty());
    let (index, memory) =
        match native::index(name, file, load, &mut fetch, &mut |step| drop(send(Reply::Progress(step.into())))) {
            Ok(indexed) => indexed,
            Err(error) => return send(error.into()).map(|()| None),
        };
    send(Reply::Done)?;
    let output = shared.into_inner();
    frame::write(output, &index.functions)?;
    frame::write(output, &index.data)?;
    frame::write(output, &index.references)?;
    frame::write(output, &index.strings)?;
    frame::write(output, &index.patches)?;
    frame::write(output, &index.types)?;
    frame::write(output, &index.landmarks)?;
    frame::write(output, &index.summary)?;
    let native::Index { summary, functions, data, types, landmarks, .. } = index;
    Ok(Some(Subject { summary, memory, functions, data, types, landmarks }))
}

fn resume(input: &mut impl Read) -> io::Result<Subject> {
    let file = bytes(input)?;
    let summary: Summary = frame::read(input)?;
    let functions = frame::read(input)?;
    let data = frame::read(input)?;
    let patches = frame::read(input)?;
    let memory = Memory::new(summary.machine.processor, file, summary.regions.clone(), patches);
    Ok(Subject { summary, memory, functions, data, types: frame::read(input)?, landmarks: frame::read(input)? })
}
