//! What a check of a function declares: its signature, and any state, stubs or driver.
//!
//! Each becomes a flat [`Signature`], which the search varies like any other, and a harness in C, which
//! [`crate::guest`] builds for each side's own platform. So the compiler settles layouts and conventions.

mod c_types;
mod declared;
pub(crate) mod guest;
mod inputs;
mod outputs;
pub(crate) mod platform;
pub(crate) mod seen;
mod source;
mod structs;
pub(crate) mod stubs;

use std::collections::BTreeSet;
use std::io::Read;
use std::path::PathBuf;

use cdecl::Type;
use miette::{Report, Result, miette};
use sandbox::{Command, Spec};
use serde::{Deserialize, Serialize};

use self::c_types::HarnessNumber;
use self::declared::{Declared, Placed};
use self::guest::{WINDOWS_LAYOUT, annotations};
use self::inputs::Inputs;
use self::platform::{Platform, Processor};
use self::source::Plan;
use self::stubs::Callee;
use crate::function::scalar::Scalar;
use crate::function::signature::{Domain, MAX_REPEATS};
use crate::{Function, Original, Session, Signature};

const DRIVER_SIGNATURE: &str = "void drive(const uint8_t data[size], uint32_t size)";
const MAX_STEPS: u32 = 1_000_000;
/// A state of no more values than this is varied whole, whatever the function reaches.
const FEW_VALUES: usize = 24;
/// The imports that `guest/c/provided.c` can make fail.
const ALLOCATORS: [&str; 7] = ["malloc", "calloc", "realloc", "reallocarray", "strdup", "strndup", "_strdup"];

/// What a function leads to.
pub struct Reach {
    pub addresses: BTreeSet<u64>,
    pub imports: Vec<String>,
}

/// What a check may ask about its original and its header. With `()`, nothing is known.
pub trait Surroundings {
    /// Of a name in the original.
    fn address(&self, _name: &str) -> Option<u64> {
        None
    }

    /// Of the function at `start`, if it does not enter those at `stubs`.
    fn reach(&self, _start: u64, _stubs: &[u64]) -> Option<Reach> {
        None
    }

    /// The file at a path that is absolute, or starts in the header's folder.
    fn include(&self, _path: &str) -> Option<Vec<u8>> {
        None
    }
}

impl Surroundings for () {}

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
    /// Those of them that the original does not reach, which either side may lack.
    pub(crate) unreached: Vec<String>,
    pub(crate) driver: Option<Text>,
    pub(crate) header: Option<Text>,
    pub(crate) included: Vec<Text>,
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
    let help = "write C, such as 'uint32_t f(const uint8_t buf[len], size_t len)', and declare types with --header or \
        --declare; see docs/declarations.md";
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
}

impl Function {
    /// Reads what a check declares.
    pub fn declare(
        original: &Original,
        named: Option<Named<'_>>,
        domains: &[String],
        setup: &Setup,
        surroundings: &dyn Surroundings,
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
        let (signature, harness) = harness(platform, &(name.clone(), address, text), domains, setup, surroundings)?;
        if let Some((stub, _)) = harness.stubs.iter().find(|(_, at)| *at == Some(address)) {
            let message = format!("{stub} is {name} itself, so with its stub there would be nothing to compare");
            return Err(usage(&message, "leave its prototype out"));
        }
        Ok(Self { name, address, signature, harness })
    }

    /// One that only a rebuild has, which is built for this machine.
    pub(crate) fn on_host(name: &str, prototype: &str, cache: Option<PathBuf>) -> Result<Self> {
        let setup = Setup { cache, ..Setup::default() };
        let (signature, harness) = harness(Platform::HOST, &(name.to_owned(), 0, prototype), &[], &setup, &())?;
        Ok(Self { name: name.to_owned(), address: 0, signature, harness })
    }

    /// Whether a signature, its domains and its declarations are well formed, whatever the original is.
    pub fn check_form(signature: &str, domains: &[String], declarations: &[String]) -> Result<()> {
        let setup = Setup { declarations: declarations.to_vec(), ..Setup::default() };
        harness(Platform::HOST, &(String::new(), 0, signature), domains, &setup, &()).map(drop)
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

fn harness(
    platform: Platform,
    (function, address, text): &Named<'_>,
    domains: &[String],
    setup: &Setup,
    surroundings: &dyn Surroundings,
) -> Result<(Signature, Harness)> {
    let wrong = |why: String| malformed("the signature", &why);
    let mut declared = Declared::read(platform, function, text, setup, surroundings)?;
    let prototype = declared.prototype.clone();
    let unbounded = |kind: &Type| matches!(kind, Type::Pointer(it) if it.is_text() && !it.constant);
    if let Some(cdecl::Declared { name, .. }) = prototype.params.iter().find(|param| unbounded(&param.kind)) {
        return Err(wrong(format!("{name} is a pointer with no length; write it as {name}[len], or make it const")));
    }
    if prototype.result != Type::Void {
        declared.known.require_layout(&prototype.result, "the result").map_err(wrong)?;
    }
    if setup.steps.is_some_and(|steps| !(1..=MAX_STEPS).contains(&steps)) {
        return Err(usage("the function cannot be stepped that often", &format!("give 1 to {MAX_STEPS} steps")));
    }
    let driven = setup.driver.is_some();
    let x87 = setup.control_word(platform)?;
    let stubs: Vec<u64> = declared.stubs.iter().filter_map(|stub| stub.address).collect();
    let mut allocates = false;
    if !driven && let Some(reach) = surroundings.reach(*address, &stubs) {
        let is_stubbed = |name: &String| declared.stubs.iter().any(|stub| stub.declared.name == *name);
        allocates = reach.imports.iter().any(|name| ALLOCATORS.contains(&name.as_str()) && !is_stubbed(name));
        let has_symbols = !declared.globals.is_empty() || !declared.stubs.is_empty();
        let is_small = || plan(&declared, platform, setup, x87).write().is_ok_and(|(_, it)| it.values <= FEW_VALUES);
        if has_symbols && !is_small() {
            declared.narrow(&reach.addresses, domains);
        }
    }
    let (source, mut inputs) = Plan { allocates, ..plan(&declared, platform, setup, x87) }.write().map_err(wrong)?;
    inputs.signature.name = if declared.name.is_empty() { "f".into() } else { declared.name.clone() };
    if let Type::Number(number) = &prototype.result
        && !inputs.signature.rich
    {
        inputs.signature.result = Some(number.scalar());
    }
    inputs.signature.is_driven = driven;
    domains.iter().try_for_each(|domain| inputs.signature.restrict(domain))?;
    let params = &inputs.signature.params;
    let draws: String = inputs.answers.iter().map(|index| stubs::define_draw(*index, &params[*index])).collect();
    inputs.signature.strings.retain(|index| params[*index].domain.is_none());
    let limitations = limitations(&inputs, platform, driven);
    limit(&mut inputs, setup)?;

    let place = |it: &Placed| (it.declared.name.clone(), it.address);
    let argument = |param: &cdecl::Declared| match &param.kind {
        Type::Number(number) if !number.is_wide() => inputs.places.get(&param.name).copied().map(Argument::Number),
        Type::Pointer(pointer) => Some(Argument::Pointer { nullable: pointer.nullable }),
        _ => None,
    };
    let arguments = match prototype.result {
        // A struct is returned through an argument of its own.
        Type::Struct(_) => Vec::new(),
        _ => prototype.params.iter().map_while(argument).collect(),
    };
    let returns = match &prototype.result {
        Type::Void => Returns::Scalar(None),
        Type::Number(number) if !number.is_wide() => Returns::Scalar(Some(number.scalar())),
        Type::Pointer(_) => Returns::Scalar(Some(Scalar::Int { bytes: platform.word() as u8, signed: false })),
        _ => Returns::More,
    };
    let harness = Harness {
        arguments,
        returns,
        callees: inputs.callees,
        leaves_x87_open: platform.processor == Processor::X86
            && setup.x87.is_none()
            && setup.steps.is_none()
            && !driven,
        in_registers: c_types::registers(&prototype),
        platform,
        source: draws + &source,
        globals: declared.globals.iter().map(place).collect(),
        stubs: declared.stubs.iter().map(place).collect(),
        unreached: inputs.signature.unreached.clone(),
        driver: setup.driver.clone(),
        header: setup.header.clone(),
        included: declared.included.clone(),
        linked: Vec::new(),
        popped: if driven { None } else { source::popped(&prototype) },
        cross: setup.cross,
        cache: setup.cache.clone(),
        compares: inputs.compares,
        limitations,
    };
    Ok((inputs.signature, harness))
}

fn plan<'a>(declared: &'a Declared, platform: Platform, setup: &Setup, x87: u16) -> Plan<'a> {
    Plan {
        structs: &declared.known.structs,
        prototype: &declared.prototype,
        globals: &declared.globals,
        stubs: &declared.stubs,
        stepped: setup.steps.is_some(),
        driven: setup.driver.is_some(),
        allocates: false,
        x87,
        word: platform.word(),
    }
}

/// Gives a domain to each parameter that needs one, and refuses the user's where it is wider.
fn limit(inputs: &mut Inputs<'_>, setup: &Setup) -> Result<()> {
    let Signature { params, repeats, unions, .. } = &mut inputs.signature;
    // A union whose member has a domain holds that member, or the others would take it out of the domain.
    for union in unions {
        let has_domain = |member: &std::ops::Range<usize>| params[member.clone()].iter().any(|it| it.domain.is_some());
        if let Some(held) = union.members.iter().position(has_domain) {
            params[union.param].domain = Some(Domain::Int(held as i128, held as i128));
        }
    }
    let bounded = repeats.iter().filter(|(index, _)| params[*index].domain.is_some());
    inputs.limits.extend(bounded.map(|(index, _)| (*index, 0, MAX_REPEATS)));
    inputs.limits.extend(setup.steps.map(|steps| (0, 1, steps.into())));
    for &(index, least, most) in &inputs.limits {
        let param = &mut params[index];
        if let Domain::Int(low, high) = *param.domain.get_or_insert(Domain::Int(least, most))
            && (low < least || high > most)
        {
            return Err(miette!(code = "bad_domain", help = "narrow it", "{} can only be {least}..{most}", param.name));
        }
    }
    Ok(())
}

fn limitations(inputs: &Inputs<'_>, platform: Platform, driven: bool) -> Vec<String> {
    let Signature { params, rich, strings, unreached, .. } = &inputs.signature;
    let mut all = Vec::new();
    let mut say = |text: &str| all.push(text.to_owned());
    if inputs.recursed {
        say(&format!("A struct that points to its own kind had values of its own {} deep.", inputs.depth));
    }
    if let Some(first) = strings.first() {
        say(&format!(
            "Arrays of char, such as {}, always held a NUL; declare one as int8_t if it need not.",
            params[*first].name
        ));
    }
    if !unreached.is_empty() {
        say(&format!(
            "The original does not reach {} of the globals and stubs, so they held noise and were not searched.",
            unreached.len()
        ));
    }
    if platform.windows {
        say("The file was mapped by hand: its entry point and constructors were not run.");
    }
    if driven {
        say(
            "The heap, and files that the driver removed, count only by what it reported. Stderr and file modes do not.",
        );
        return all;
    }
    if *rich {
        say("Outside this verdict: one object behind two pointers, unless one of them is an argument.");
    }
    if !inputs.callees.is_empty() {
        if platform.processor == Processor::X86 {
            say("Outside this verdict: arguments that a stub is given beyond those that it declares.");
        }
        say("A stub changes only its _Out_ parameters, and sees only what its arguments lead to.");
    }
    all
}

impl Harness {
    /// What compiles a rebuild in C or C++, which may include the check's header.
    pub(crate) fn rebuild_compiler(&self, cpp: bool) -> String {
        let platform = if self.cross { self.platform } else { Platform::HOST };
        let cc = platform.compiler().0;
        let windows = platform.windows && platform.processor == Processor::X86;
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
    pub fn files(&self) -> impl Iterator<Item = (&'static str, Vec<u8>)> {
        let header = self.header.iter().chain(&self.included).flat_map(|file| file.bytes.clone()).collect();
        let driver = self.driver.iter().flat_map(|file| file.bytes.clone()).collect();
        [("header", header), ("driver", driver)].into_iter().filter(|(_, bytes): &(_, Vec<u8>)| !bytes.is_empty())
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
