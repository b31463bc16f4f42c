//! What a check of a function declares: its signature, and any state, stubs or driver.
//!
//! Each becomes a flat [`Signature`], which the search varies like any other, and a harness in C, which
//! [`crate::guest`] builds for each side's own platform. So the compiler settles layouts and conventions.

pub(crate) mod guest;
mod inputs;
mod outputs;
mod parser;
pub(crate) mod platform;
pub(crate) mod seen;
mod source;
pub(crate) mod stubs;
mod tokens;
mod types;

use std::io::Read;
use std::path::PathBuf;

use miette::{Report, Result, miette};
use sandbox::{Command, Spec};
use serde::{Deserialize, Serialize};

use self::guest::{WINDOWS_LAYOUT, annotations};
use self::parser::Parser;
use self::platform::{Platform, Processor};
use self::source::{Plan, Source};
use self::stubs::Callee;
use self::types::{Declared, Type};
use crate::function::scalar::Scalar;
use crate::function::signature::{Domain, MAX_REPEATS};
use crate::{Function, Original, Session, Signature};

const DRIVER_SIGNATURE: &str = "void drive(const uint8_t data[size], uint32_t size)";
const DRIVER_BYTES: i128 = 256;
/// A list has this many nodes at most, or fewer where its struct is large or branches.
const DEPTH: usize = 4;
const ROOMY_PARAMS: usize = 160;
/// With more values than this, a struct's pointers to its own kind are null.
const CROWDED_PARAMS: usize = 600;
const MAX_STEPS: u32 = 1_000_000;
const MAX_SOURCE_BYTES: usize = 4 << 20;

/// A file that a check names.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Text {
    pub name: String,
    pub bytes: Vec<u8>,
}

/// What a check declares beyond a signature.
#[derive(Clone, Debug, Default)]
pub struct Setup {
    /// Types. Its variables are globals, and its functions are stubs.
    pub header: Option<Text>,
    /// More of the same.
    pub declarations: Vec<String>,
    pub steps: Option<u32>,
    /// The x87 control word, or a name for its precision.
    pub x87: Option<String>,
    pub driver: Option<Text>,
    /// Whether C and C++ rebuilds are built for the original's processor.
    pub cross: bool,
    /// A folder in which to keep the compiled part of the runner.
    pub cache: Option<PathBuf>,
}

/// The generated C, and what must be bound for it to run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Harness {
    pub(crate) platform: Platform,
    pub(crate) source: String,
    /// Each with its address in the original, where that is known.
    pub(crate) globals: Vec<(String, Option<u64>)>,
    pub(crate) stubs: Vec<(String, Option<u64>)>,
    pub(crate) driver: Option<Text>,
    pub(crate) header: Option<Text>,
    /// The functions that the driver takes from the original, once that is known.
    pub(crate) linked: Vec<String>,
    /// What a 32-bit x86 function must take off the stack.
    pub(crate) popped: Option<u16>,
    /// The leading arguments whose places can be told, and how many of them 32-bit x86 passes in registers.
    pub(crate) arguments: Vec<Argument>,
    pub(crate) in_registers: usize,
    pub(crate) returns: Returns,
    /// Every stub, those behind pointers too.
    pub(crate) callees: Vec<Callee>,
    /// Whether the check does not ask for the x87's own rounding, bit for bit.
    pub(crate) leaves_x87_open: bool,
    pub(crate) cross: bool,
    #[serde(skip)]
    pub(crate) cache: Option<PathBuf>,
    pub(crate) compares: bool,
    pub(crate) limitations: Vec<String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Argument {
    /// By its place in the flat signature.
    Number(usize),
    Pointer {
        nullable: bool,
    },
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Returns {
    /// A number or a pointer; or with `None`, nothing.
    Scalar(Option<Scalar>),
    /// A struct or a `long double`, which may be in any register.
    More,
}

/// The function that a check names: its name, its address and its prototype.
pub type Named<'a> = (String, u64, &'a str);

fn malformed(what: &str, why: &str) -> Report {
    let help =
        "write C declarations; docs/oracles-native.md has the annotations, such as _Nullable and __counted_by(n)";
    miette!(code = "bad_signature", help = help, "{what} is malformed: {why}")
}

fn usage(message: &str, help: &str) -> Report {
    miette!(code = "usage", help = help, "{message}")
}

impl Setup {
    fn control_word(&self, platform: Platform) -> Result<u16> {
        let help = "give single, double or extended, or a control word such as 0x27f";
        match self.x87.as_deref().map(str::trim) {
            None => Ok(if platform.windows { 0x27f } else { 0x37f }),
            Some(_) if platform.processor == Processor::Aarch64 => Err(usage("AArch64 has no x87", "leave it out")),
            Some("single") => Ok(0x7f),
            Some("double") => Ok(0x27f),
            Some("extended") => Ok(0x37f),
            Some(text) => match crate::function::scalar::parse_int(text).and_then(|word| u16::try_from(word).ok()) {
                Some(word) if word & 0x3f == 0x3f => Ok(word),
                Some(_) => {
                    Err(usage(&format!("the control word {text} unmasks exceptions: set its low six bits"), help))
                }
                None => Err(usage(&format!("{text:?} is not an x87 control word"), help)),
            },
        }
    }

    /// The variables and the functions.
    fn declared(&self, parser: &mut Parser) -> Result<(Vec<Declared>, Vec<Declared>)> {
        let mut all = Vec::new();
        if let Some(Text { name, bytes }) = &self.header {
            if bytes.len() > MAX_SOURCE_BYTES || bytes.contains(&0) {
                return Err(malformed(name, "it is not UTF-8 text of at most 4 MiB"));
            }
            let read = parser.read(&host::lossy_text(bytes));
            all = read.map_err(|(line, why)| malformed(&format!("{name}, line {line},"), &why))?;
        }
        for text in &self.declarations {
            all.extend(parser.read(text).map_err(|(_, why)| malformed(&format!("the declaration {text:?}"), &why))?);
        }
        for declared in all.iter().filter(|it| it.name.is_empty() || !matches!(it.kind, Type::Function(_))) {
            let sized = if declared.name.is_empty() { Err("it has no name".into()) } else { Ok(()) };
            let sized = sized.and_then(|()| parser.require_size(&declared.kind, &declared.name));
            sized.map_err(|why| malformed("a declaration", &why))?;
        }
        Ok(all.into_iter().partition(|it| !matches!(it.kind, Type::Function(_))))
    }
}

impl Function {
    /// Reads what a check declares. `find` gives the address of a name in the original.
    pub fn declare(
        original: &Original,
        named: Option<Named<'_>>,
        domains: &[String],
        setup: &Setup,
        find: &dyn Fn(&str) -> Option<u64>,
    ) -> Result<Self> {
        let (name, address, text) = match (named, &setup.driver) {
            (Some(named), None) => named,
            (None, Some(driver)) if setup.steps.is_none() => (driver.name.clone(), 0, DRIVER_SIGNATURE),
            (None, None) => return Err(usage("there is nothing to call", "name a function, or give a driver")),
            _ => return Err(usage("a driver makes its own calls", "leave out the function, signature and steps")),
        };
        let mut head = Vec::new();
        let opened = std::fs::File::open(&original.path);
        let _ = opened.and_then(|file| file.take(Platform::HEAD_BYTES).read_to_end(&mut head));
        let platform = Platform::of(&head).ok_or_else(|| {
            let help = "an original is x86-64, i386 or AArch64 ELF, or PE32 or PE32+; `inspect` says what this one is";
            miette!(
                code = "cannot_run",
                help = help,
                "the original cannot be run: {} is for no platform that runs here",
                original.name
            )
        })?;
        if setup.driver.is_none() && is_go(&head, &name) {
            let help = "check the whole program, or a function that cgo exports";
            return Err(miette!(
                code = "cannot_run",
                help = help,
                "{name} is a Go function, which needs Go's own registers and runtime and cannot be called from C"
            ));
        }
        let (signature, harness) = harness(platform, (&name, text), domains, setup, find)?;
        if let Some((stub, _)) = harness.stubs.iter().find(|(_, at)| *at == Some(address)) {
            let message = format!("{stub} is {name} itself, so with its stub there would be nothing to compare");
            return Err(usage(&message, "leave its prototype out"));
        }
        Ok(Self { name, address, signature, harness })
    }

    /// Whether a signature, its domains and its declarations are well formed, whatever the original is.
    pub fn check_form(signature: &str, domains: &[String], declarations: &[String]) -> Result<()> {
        let setup = Setup { declarations: declarations.to_vec(), ..Setup::default() };
        let rich = || harness(Platform::HOST, ("", signature), domains, &setup, &|_| None).map(drop);
        match Signature::parse(signature, domains) {
            _ if !declarations.is_empty() || beyond(signature) => rich(),
            flat => flat.map(drop).or_else(|error| rich().map_err(|_| error)),
        }
    }

    /// The prototype as plain C, if it has only numbers and flat buffers.
    pub fn c_prototype(&self) -> Option<String> {
        (!self.signature.rich).then(|| self.signature.c_prototype())
    }
}

/// Whether a file that starts with `head` was linked by Go, and `name` is not that of a C function in it.
fn is_go(head: &[u8], name: &str) -> bool {
    const BUILD_IDS: [&[u8]; 2] = [b"\x04\0\0\0Go\0\0", b"\xff Go build ID: \""];
    let is_linked_by_go = BUILD_IDS.iter().any(|id| head.windows(id.len()).any(|bytes| bytes == *id));
    is_linked_by_go && (name.contains('.') || name.starts_with("sub_"))
}

/// Whether a prototype has more than a flat [`Signature`] can hold.
fn beyond(text: &str) -> bool {
    text.split('(').next().is_some_and(|result| result.contains('*'))
        || ["struct", "(*", "__", "void *", "void*", "**", "long double"].iter().any(|it| text.contains(it))
}

fn harness(
    platform: Platform,
    (name, text): (&str, &str),
    domains: &[String],
    setup: &Setup,
    find: &dyn Fn(&str) -> Option<u64>,
) -> Result<(Signature, Harness)> {
    let (mut parser, wrong) = (Parser::new(platform), |why: &str| malformed("the signature", why));
    let (globals, mut stubs) = setup.declared(&mut parser)?;
    let Some(Declared { name: own, kind: Type::Function(prototype), .. }) =
        parser.read(text).map_err(|(_, why)| wrong(&why))?.pop()
    else {
        return Err(wrong("it has no parameter list in parentheses"));
    };
    if prototype.variadic {
        return Err(wrong("'...' cannot be generated; declare the arguments that are passed"));
    }
    let unbounded = |param: &&Declared| matches!(&param.kind, Type::Pointer(it) if it.is_text() && !it.constant);
    if let Some(Declared { name, .. }) = prototype.params.iter().find(unbounded) {
        return Err(wrong(&format!("{name} is a pointer with no length; write it as {name}[len], or make it const")));
    }
    if !matches!(prototype.result, Type::Void) {
        parser.require_size(&prototype.result, "the result").map_err(|why| wrong(&why))?;
    }
    // A header that the rebuild includes may declare the function itself.
    stubs.retain(|stub| stub.name != own && stub.name != name);
    if setup.steps.is_some_and(|steps| !(1..=MAX_STEPS).contains(&steps)) {
        return Err(usage("the function cannot be stepped that often", &format!("give 1 to {MAX_STEPS} steps")));
    }
    let (stepped, driven, x87) = (setup.steps.is_some(), setup.driver.is_some(), setup.control_word(platform)?);
    let plan = Plan {
        structs: &parser.structs,
        prototype: &prototype,
        globals: &globals,
        stubs: &stubs,
        stepped,
        driven,
        x87,
    };
    let roomy = |depth| {
        let room = if depth == 2 { CROWDED_PARAMS } else { ROOMY_PARAMS };
        Some((depth, plan.write(depth).ok().filter(|source| source.values <= room)?))
    };
    let (depth, source) = match (2..=DEPTH).rev().find_map(roomy) {
        Some(found) => found,
        None => (1, plan.write(1).map_err(|why| wrong(&why))?),
    };
    let Source {
        text: source,
        params,
        guards,
        repeats,
        shares,
        restricted,
        answers,
        rich,
        compares,
        recursed,
        callees,
        ..
    } = source;
    let result = match &prototype.result {
        Type::Number(number) if !rich => Some(number.scalar),
        _ => None,
    };
    let mut signature = Signature {
        name: if own.is_empty() { "f".into() } else { own },
        result,
        params,
        rich,
        guards,
        restricted,
        repeats,
        shares,
    };
    domains.iter().try_for_each(|domain| signature.restrict(domain))?;

    let mut limitations = Vec::new();
    let draws: String = answers.iter().map(|index| stubs::define_draw(*index, &signature.params[*index])).collect();
    let mut bounded: Vec<usize> = signature.repeats.iter().map(|(index, _)| *index).collect();
    bounded.retain(|index| signature.params[*index].domain.is_some());
    if driven && signature.params[1].domain.is_none() {
        limitations.push(format!("A case was up to {DRIVER_BYTES} bytes; a domain for size can raise that."));
    }
    let mut bound = |index: usize, least: i128, most: i128, strict: bool| {
        let param = &mut signature.params[index];
        match *param.domain.get_or_insert(Domain::Int(least, most)) {
            Domain::Int(low, high) if strict && (low < least || high > most) => {
                Err(miette!(code = "bad_domain", help = "narrow it", "{} can only be {least}..{most}", param.name))
            }
            _ => Ok(()),
        }
    };
    setup.steps.map(|steps| bound(0, 1, steps.into(), true)).transpose()?;
    driven.then(|| bound(1, 0, DRIVER_BYTES, false)).transpose()?;
    for index in bounded {
        bound(index, 0, MAX_REPEATS, true)?;
    }
    limitations
        .extend(recursed.then(|| format!("A struct that points to its own kind had values of its own {depth} deep.")));
    if rich && !driven {
        limitations
            .push("Outside this verdict: one object behind two pointers, unless one of them is an argument.".into());
    }
    if platform.processor == Processor::X86 && !callees.is_empty() && !driven {
        limitations.push("Outside this verdict: arguments that a stub is given beyond those that it declares.".into());
    }
    if !callees.is_empty() && !driven {
        limitations.push("A stub changes only its _Out_ parameters, and sees only what its arguments lead to.".into());
    }
    if platform.windows {
        limitations.push("The file was mapped by hand: its entry point and constructors were not run.".into());
    }
    if driven {
        limitations.push(
            "The heap, and files that the driver removed, count only by what it reported. Stderr and file modes do not."
                .into(),
        );
    }
    let place = |it: &Declared| (it.name.clone(), it.address.or_else(|| find(&it.name)));
    let argument = |param: &Declared| match &param.kind {
        Type::Number(number) if !number.is_wide_float() => {
            signature.params.iter().position(|flat| flat.name == param.name).map(Argument::Number)
        }
        Type::Pointer(pointer) => Some(Argument::Pointer { nullable: pointer.nullable }),
        _ => None,
    };
    // A struct is returned through an argument of its own.
    let known = prototype.params.iter().filter(|_| !matches!(prototype.result, Type::Struct(_)));
    let returns = match &prototype.result {
        Type::Void => Returns::Scalar(None),
        Type::Number(number) if !number.is_wide_float() => Returns::Scalar(Some(number.scalar)),
        Type::Pointer(_) => Returns::Scalar(Some(Scalar::Int { bytes: platform.word() as u8, signed: false })),
        _ => Returns::More,
    };
    let harness = Harness {
        arguments: known.map_while(argument).collect(),
        returns,
        callees,
        leaves_x87_open: platform.processor == Processor::X86 && setup.x87.is_none() && !stepped && !driven,
        in_registers: prototype.convention.registers(),
        platform,
        source: draws + &source,
        globals: globals.iter().map(place).collect(),
        stubs: stubs.iter().map(place).collect(),
        driver: setup.driver.clone(),
        header: setup.header.clone(),
        linked: Vec::new(),
        popped: source::popped(&prototype).filter(|_| !driven),
        cross: setup.cross,
        cache: setup.cache.clone(),
        compares,
        limitations,
    };
    Ok((signature, harness))
}

impl Harness {
    /// What compiles a rebuild in C or C++, which may include the check's header.
    pub(crate) fn rebuild_compiler(&self, cpp: bool) -> String {
        let platform = if self.cross { self.platform } else { Platform::HOST };
        let (cc, windows) = (platform.compiler().0, platform.windows && platform.processor == Processor::X86);
        let cc = if cpp { cc.replacen("clang", "clang++", 1).replacen("cc", "c++", 1) } else { cc.into() };
        format!("{cc} {} {}", if windows { WINDOWS_LAYOUT } else { "" }, annotations(platform.processor))
    }

    /// The callees and imports that are stubbed. A header may well declare what a driver calls, which is under test.
    pub(crate) fn stubbed<'a>(&'a self, linked: &'a [String]) -> impl Iterator<Item = &'a (String, Option<u64>)> {
        self.stubs.iter().filter(|(name, _)| !linked.contains(name))
    }

    /// Whether what the C library prints is compared as text.
    pub(crate) fn prints(&self) -> bool {
        self.stubs.iter().any(|(name, _)| stubs::PRINTERS.contains(&name.as_str()))
    }

    /// The contents of the files that the check names, each by what it is.
    pub fn files(&self) -> impl Iterator<Item = (&'static str, &[u8])> {
        let files = [("header", &self.header), ("driver", &self.driver)].into_iter();
        files.filter_map(|(part, file)| Some((part, &file.as_ref()?.bytes[..])))
    }

    /// Prints the versions of what builds and runs the original's side.
    pub fn executor_script(&self) -> String {
        let programs = [self.platform.emulator().first().copied(), Some(self.platform.compiler().0)];
        let versions = programs.into_iter().flatten().map(|program| format!("{program} --version | head -n 1; "));
        format!(
            "echo '{} {}'; {}",
            self.platform,
            self.platform.emulator().iter().take(3).copied().collect::<Vec<_>>().join(" "),
            versions.collect::<String>()
        )
    }

    /// What runs the code, beside the processor.
    pub fn executor(&self, session: Session<'_>) -> Result<String> {
        let output = session.sandboxes.open(Spec::default())?.run(&Command::shell(self.executor_script()), &[])?;
        Ok(String::from_utf8_lossy(&output.stdout).lines().map(str::trim).collect::<Vec<_>>().join("; "))
    }
}

#[cfg(test)]
mod tests;
