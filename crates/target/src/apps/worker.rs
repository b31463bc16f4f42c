//! The process that parses an app inside the sandbox. It asks the host for each file as it needs it.

use std::collections::BTreeMap;
use std::io::{self, Read, stdin, stdout};
use std::path::Path;
use std::process::ExitCode;

use formats::{Format, Function, HostFile, Lines, Position, Reader, Tree};
use miette::{IntoDiagnostic, Report, Result, miette};
use sandbox::frame;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::writing::{Entry, into_folder};
use crate::Pattern;
use crate::search::MAX_HITS;

/// The host's files, and the target among them.
pub(super) type Opening = (Vec<HostFile>, String);
type CodeFiles = Vec<(String, Format)>;

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    /// With whether an outline will do; and the members that ended earlier workers, and how.
    Index(bool, BTreeMap<String, String>),
    Whole,
    Single,
    Carried,
    Bytes(String),
    Text(String),
    Listing((String, Format), Function),
    Entrance((String, Format), Function),
    Source(CodeFiles, Function),
    Search(Vec<Vec<Option<u8>>>),
    Hashes,
    /// With the modules of bundles, if sources are wanted too.
    Extract(Option<(CodeFiles, Vec<Function>)>),
    Unpack,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Reply {
    /// Answered with why not, or with the file's size and then its bytes.
    Wants(usize),
    /// The member to blame if the worker ends now.
    Reading(String),
    /// Its bytes follow.
    Entry(Entry),
    /// So many frames follow.
    Done(usize),
    Failed {
        code: String,
        message: String,
        help: String,
    },
}

/// Where a pattern is in a member's bytes.
#[derive(Serialize, Deserialize)]
pub struct Hit {
    pub member: String,
    pub format: Format,
    pub offset: usize,
    /// Its place in the list of patterns.
    pub pattern: usize,
    /// In a text file: where it is, and what is round it.
    pub line: Option<(Position, String)>,
}

/// The entry of `reprove __worker apps`.
pub fn worker(_arguments: &[String]) -> ExitCode {
    // A panic in a parser is caught, and becomes a fact about the file.
    std::panic::set_hook(Box::new(|_| {}));
    // Parsers recurse as deeply as their input nests.
    match std::thread::Builder::new().stack_size(256 << 20).spawn(serve).map(|thread| thread.join()) {
        Ok(Ok(Err(error))) if error.kind() == io::ErrorKind::UnexpectedEof => ExitCode::SUCCESS,
        Ok(Ok(done)) => sandbox::exit_code(done),
        Ok(Err(panic)) => {
            let said = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            sandbox::exit_code(Err(io::Error::other(format!("a parser gave up ({})", said.unwrap_or_default()))))
        }
        Err(error) => sandbox::exit_code(Err(error)),
    }
}

fn send(reply: &Reply) -> io::Result<()> {
    frame::write(&mut stdout().lock(), reply)
}

fn fetch(place: usize) -> Result<Vec<u8>> {
    send(&Reply::Wants(place)).into_diagnostic()?;
    let size = frame::read::<Result<u64, String>>(&mut stdin().lock()).into_diagnostic()?;
    let size =
        size.map_err(|why| miette!(code = "unreadable_file", help = "check its size and permissions", "{why}"))?;
    let mut bytes = vec![0; size as usize];
    stdin().read_exact(&mut bytes).into_diagnostic()?;
    Ok(bytes)
}

fn failed(error: &Report) -> Reply {
    let text = |part: Option<Box<dyn std::fmt::Display + '_>>| part.map(|part| part.to_string()).unwrap_or_default();
    Reply::Failed { code: text(error.code()), help: text(error.help()), message: error.to_string() }
}

fn serve() -> io::Result<()> {
    let (files, scope): Opening = frame::read(&mut stdin().lock())?;
    let mut request = frame::read(&mut stdin().lock())?;
    let mut reader = match Reader::new(Tree::new(files, Box::new(fetch)), &scope) {
        Ok(reader) => reader,
        Err(error) => return send(&failed(&error)),
    };
    loop {
        match answer(&mut reader, request) {
            Ok(frames) => {
                send(&Reply::Done(frames.len()))?;
                frames.iter().try_for_each(|bytes| frame::write_bytes(&mut stdout().lock(), bytes))?;
            }
            Err(error) => send(&failed(&error))?,
        }
        request = frame::read(&mut stdin().lock())?;
    }
}

fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_stdvec(value).into_diagnostic()
}

fn answer(reader: &mut Reader, request: Request) -> Result<Vec<Vec<u8>>> {
    Ok(vec![match request {
        Request::Index(is_outline, fatal) => {
            let mut index =
                reader.index(is_outline, &fatal, &mut |member| drop(send(&Reply::Reading(member.to_owned()))))?;
            index.summary.limitations.extend(std::env::var(super::session::DISCLOSURE));
            return Ok(vec![encode(&index.summary)?, encode(&index.code)?]);
        }
        Request::Whole => return Ok(reader.whole()?.iter().map(|bytes| bytes.to_vec()).collect()),
        Request::Single => encode(&reader.single())?,
        Request::Carried => encode(&reader.carried()?)?,
        Request::Bytes(member) => reader.bytes(&member)?.to_vec(),
        Request::Text(member) => encode(&reader.text(&member)?)?,
        Request::Listing(file, function) => encode(&reader.listing(&file, &function)?)?,
        Request::Entrance(file, function) => encode(&reader.entrance(&file, &function)?)?,
        Request::Source(files, function) => encode(&reader.source(&files, &function)?)?,
        Request::Search(patterns) => encode(&search(reader, patterns)?)?,
        Request::Hashes => {
            let mut hashes = BTreeMap::<_, [u8; 32]>::new();
            for (path, _) in leaves(reader)? {
                hashes.extend(reader.bytes(&path).ok().map(|bytes| (path, Sha256::digest(bytes).into())));
            }
            encode(&hashes)?
        }
        Request::Extract(sources) => {
            let mut write = |entry, bytes: &[u8]| {
                send(&Reply::Entry(entry))
                    .and_then(|()| frame::write_bytes(&mut stdout().lock(), bytes))
                    .into_diagnostic()
            };
            extract(reader, &mut write)?;
            sources
                .into_iter()
                .try_for_each(|(files, modules)| extract_sources(reader, &files, &modules, &mut write))?;
            Vec::new()
        }
        Request::Unpack => into_folder(Path::new("."), |write| extract(reader, write)).map(|_| Vec::new())?,
    }])
}

/// The members that hold bytes of their own.
fn leaves(reader: &mut Reader) -> Result<Vec<(String, Format)>> {
    let members = reader.members()?.0.into_iter().map(|(path, member)| (path, member.format));
    Ok(members
        .filter(|(_, format)| *format != Format::Link && (!format.is_archive() || *format == Format::Compressed))
        .collect())
}

fn search(reader: &mut Reader, patterns: Vec<Vec<Option<u8>>>) -> Result<(Vec<Hit>, bool)> {
    let patterns: Vec<_> = patterns.into_iter().map(|bytes| Pattern { form: "", bytes }).collect();
    let mut hits = Vec::new();
    for (member, format) in leaves(reader)? {
        // `inspect` lists the members that cannot be read.
        let Ok(bytes) = reader.bytes(&member) else { continue };
        let text = std::cell::LazyCell::new(|| {
            std::str::from_utf8(&bytes).ok().filter(|text| !text.contains('\0')).map(|text| (text, Lines::of(text)))
        });
        for (place, pattern) in patterns.iter().enumerate() {
            for offset in pattern.places(&bytes) {
                if hits.len() == MAX_HITS {
                    return Ok((hits, true));
                }
                let line = text.as_ref().map(|(text, lines)| {
                    let at = text.floor_char_boundary(offset);
                    let before = &text[text.floor_char_boundary(at.saturating_sub(40))..at];
                    let after = &text[at..text.floor_char_boundary(at + 80)];
                    let before = before.rsplit('\n').next();
                    let after = after.lines().next();
                    (
                        lines.position(at as u32),
                        [before, after].into_iter().flatten().collect::<String>().trim().to_owned(),
                    )
                });
                hits.push(Hit { member: member.clone(), format, offset, pattern: place, line });
            }
        }
    }
    Ok((hits, false))
}

type Write<'a> = dyn FnMut(Entry, &[u8]) -> Result<()> + 'a;

fn extract(reader: &mut Reader, write: &mut Write) -> Result<()> {
    for (path, member) in reader.outermost()? {
        let bytes = match member.leads_to() {
            Some(to) => Err(format!("it is a link to {to}")),
            None => reader.bytes(&path).map_err(|error| error.to_string()),
        };
        let executable = member.executable;
        let problem = bytes.as_ref().err().cloned();
        write(Entry { path, executable, problem }, bytes.as_deref().unwrap_or_default())?;
    }
    Ok(())
}

fn extract_sources(reader: &mut Reader, files: &CodeFiles, modules: &[Function], write: &mut Write) -> Result<()> {
    let entry = |script: &str, folder: &str, name: &str| Entry {
        path: format!("{}.{folder}/{name}", script.replace('!', ".contents/")),
        executable: false,
        problem: None,
    };
    for (script, format) in files.iter().filter(|(_, format)| matches!(format, Format::JavaScript | Format::Dotnet)) {
        let folder = if *format == Format::Dotnet { "resources" } else { "sources" };
        // `inspect` lists the maps that cannot be read.
        for (path, _) in reader.inside(script).unwrap_or_default() {
            write(entry(script, folder, &path[script.len() + 1..]), &reader.bytes(&path)?)?;
        }
    }
    // A minifier may interleave modules, so one name can have several stretches.
    let mut texts: BTreeMap<(&str, String), String> = BTreeMap::new();
    for module in modules {
        let is_inner = |outer: &Function| {
            (outer.file, &outer.name) == (module.file, &module.name)
                && outer.size > module.size
                && outer.start <= module.start
                && module.start < outer.start + outer.size
        };
        let Some((script, _)) = module.file.and_then(|file| files.get(file as usize)) else { continue };
        let parts: Vec<_> = module.name.split(['/', '\\']).filter(|part| !["", ".", ".."].contains(part)).collect();
        let name = parts.join("/").replace([' ', ':'], "-");
        if !modules.iter().any(is_inner) {
            let name = if name.ends_with(".js") { name } else { name + ".js" };
            *texts.entry((script, name)).or_default() += &reader.source(files, module)?.text;
        }
    }
    texts.into_iter().try_for_each(|((script, name), text)| write(entry(script, "modules", &name), text.as_bytes()))
}
