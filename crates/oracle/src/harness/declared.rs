//! Reads what a check declares, and settles which of its globals and stubs the function reaches.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use cdecl::{Declarations, Origin, Prototype, Purpose, Symbol, Type};
use miette::Result;

use super::platform::{Platform, Processor};
use super::stubs::PRINTERS;
use super::{Setup, Surroundings, Text, malformed};

const MAX_HEADER_BYTES: usize = 4 << 20;
/// Code may name an array by an address this far before it, as `rooms[number - 1]` does.
const BIAS_BYTES: u64 = 256;

/// A global or a stub.
pub(super) struct Placed {
    pub declared: cdecl::Declared,
    /// In the original, where that is known.
    pub address: Option<u64>,
    pub is_reached: bool,
    /// Whether it is from the header, which other functions may share.
    is_shared: bool,
}

pub(super) struct Declared {
    pub known: Declarations,
    /// As the signature has it.
    pub name: String,
    pub prototype: Arc<Prototype>,
    pub globals: Vec<Placed>,
    pub stubs: Vec<Placed>,
    /// The files that the header and the declarations include.
    pub included: Vec<Text>,
}

/// Knows the platform's types, and the macros by which a header tells it from others.
fn declarations(platform: Platform) -> Declarations {
    let mut types = cdecl::Platform { windows: platform.windows, ..cdecl::Platform::X86_64_LINUX };
    let processor = match platform.processor {
        Processor::X86_64 => "__x86_64__",
        Processor::X86 => {
            types.pointer = 4;
            types.widest_alignment = if platform.windows { 8 } else { 4 };
            "__i386__"
        }
        Processor::Aarch64 => {
            types.long_double = 16;
            types.char_is_signed = false;
            "__aarch64__"
        }
    };
    let system = match (platform.windows, types.pointer) {
        (true, 4) => "_WIN32",
        (true, _) => "_WIN32 _WIN64",
        (false, 4) => "__linux__ __unix__",
        (false, _) => "__linux__ __unix__ __LP64__",
    };
    let mut macros: String = system.split(' ').chain([processor]).map(|name| format!("#define {name} 1\n")).collect();
    for (names, value) in [
        ("__SIZEOF_POINTER__", u32::from(types.pointer)),
        ("__SIZEOF_LONG__", types.long().into()),
        ("__BYTE_ORDER__ __BYTE_ORDER __ORDER_LITTLE_ENDIAN__ __LITTLE_ENDIAN", 1234),
        ("__ORDER_BIG_ENDIAN__ __BIG_ENDIAN", 4321),
    ] {
        macros.extend(names.split(' ').map(|name| format!("#define {name} {value}\n")));
    }
    let mut known = Declarations::new(types, Purpose::Check);
    known.read(&macros).expect("the platform's macros are well formed");
    known
}

impl Declared {
    /// `function` is the name in the original of what is checked.
    pub fn read(
        platform: Platform,
        function: &str,
        signature: &str,
        setup: &Setup,
        surroundings: &dyn Surroundings,
    ) -> Result<Self> {
        let mut known = declarations(platform);
        let included = RefCell::new(Vec::<Text>::new());
        let include = |path: &str| {
            let bytes = surroundings.include(path)?;
            let text = host::lossy_text(&bytes).to_string();
            if included.borrow().iter().all(|earlier| earlier.name != path) {
                included.borrow_mut().push(Text { name: path.into(), bytes });
            }
            Some(text)
        };
        let wrong = |what: &str, error: cdecl::Error| match error.file.as_str() {
            "" => malformed(what, &error.cause),
            file => malformed(&format!("{file}, line {},", error.line), &error.cause),
        };
        if let Some(Text { name, bytes }) = &setup.header {
            if bytes.len() > MAX_HEADER_BYTES || bytes.contains(&0) {
                return Err(malformed(name, "it is not UTF-8 text of at most 4 MiB"));
            }
            known.read_file(name, &host::lossy_text(bytes), &include).map_err(|error| wrong(name, error))?;
        }
        let shared = known.symbols.len();
        for text in &setup.declarations {
            known.read_file("", text, &include).map_err(|error| wrong(&format!("the declaration {text:?}"), error))?;
        }
        let cdecl::Declared { name, kind, .. } = known.one(signature).map_err(|error| wrong("the signature", error))?;
        let Type::Function(prototype) = kind else {
            return Err(malformed("the signature", "it has no parameter list in parentheses"));
        };

        let mut all: Vec<Placed> = Vec::new();
        let mut places = HashMap::new();
        for (index, Symbol { declared, origin, is_defined }) in known.symbols.iter().enumerate() {
            let is_function = matches!(declared.kind, Type::Function(_));
            // A header that the rebuild includes may declare the function itself, and define small ones and tables.
            let is_own = is_function && (declared.name == name || declared.name == function || *is_defined);
            let is_table = declared.constant && !is_function && (*is_defined || *origin != Origin::Given);
            if is_own || is_table || *origin == Origin::System {
                continue;
            }
            let address = declared.address.or_else(|| surroundings.address(&declared.name));
            if address.is_none() && *origin == Origin::Included {
                continue;
            }
            let is_shared = index < shared || *origin != Origin::Given;
            let placed = Placed { declared: declared.clone(), address, is_reached: true, is_shared };
            match *places.entry(&declared.name).or_insert(all.len()) {
                new if new == all.len() => all.push(placed),
                earlier => all[earlier] = Placed { address: declared.address.or(all[earlier].address), ..placed },
            }
        }
        let (stubs, globals) = all.into_iter().partition(|it| matches!(it.declared.kind, Type::Function(_)));
        Ok(Self { known, name, prototype, globals, stubs, included: included.into_inner() })
    }

    /// Leaves as reached only what is at the `reached` addresses, is named in a domain, or was declared on its own.
    pub fn narrow(&mut self, reached: &BTreeSet<u64>, domains: &[String]) {
        let named: Vec<&str> =
            domains.iter().filter_map(|it| it.split(['=', '.', '[', '(']).next()).map(str::trim).collect();
        let is_asked_for = |it: &Placed| !it.is_shared || named.contains(&it.declared.name.as_str());
        for stub in &mut self.stubs {
            let prints = PRINTERS.contains(&stub.declared.name.as_str());
            stub.is_reached = is_asked_for(stub) || prints || stub.address.is_some_and(|at| reached.contains(&at));
        }
        let size = |it: &Placed| self.known.layout(&it.declared.kind).map_or(0, |layout| layout.size);
        let starts: BTreeSet<u64> = self.globals.iter().filter_map(|global| global.address).collect();
        for global in &mut self.globals {
            let is_named = |start: u64| {
                let is_array = matches!(global.declared.kind, Type::Array(..));
                let before = start.saturating_sub(if is_array { BIAS_BYTES } else { 0 });
                let mut near = reached.range(before..start.saturating_add(size(global).max(1)));
                near.any(|address| *address >= start || !starts.contains(address))
            };
            global.is_reached = is_asked_for(global) || global.address.is_some_and(is_named);
        }
        self.globals.retain(|global| global.is_reached || size(global) > 0);
    }
}
