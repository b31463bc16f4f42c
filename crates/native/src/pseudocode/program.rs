//! Answers the decompiler's questions from the index, the annotations and the library prototypes.

use std::collections::{BTreeMap, HashMap};

use decompiler::{Callee, Context, Definition, FormatStyle, Inferred, Layout, Program, Prototype, Symbol, Type};

use super::Subject;
use crate::declarations::{Declarations, Declared};
use crate::decode::Decoder;
use crate::discover::trace::Surroundings;
use crate::{Annotations, Data, Function, FunctionKind, Helper, Processor, RegionKind, data_containing, function_at};

/// What is known about a target. Addresses here are the target's own.
pub(super) struct Knowledge {
    pub subject: Subject,
    /// What the engine adds to every address.
    pub bias: u64,
    pub annotations: Annotations,
    pub declarations: Declarations,
    library: Declarations,
    /// The target is the C library, so the known prototypes are those of its own functions.
    is_c_library: bool,
    /// The types that annotations give to addresses.
    pub typed: BTreeMap<u64, Declared>,
    pub variables: HashMap<u64, Vec<(String, String, Option<Type>)>>,
}

impl Knowledge {
    pub fn new(subject: Subject) -> Self {
        let summary = &subject.summary;
        let end = summary.regions.last().map_or(0, |region| region.range().end);
        let bias = match summary.machine.processor {
            _ if !summary.position_independent || summary.base >= 1 << 20 || end >= 1 << 30 => 0,
            processor if processor.word() == 8 => 0x5a3c_9600_0000,
            _ => 0x2a3c_0000,
        };
        let mut declarations = Declarations::new(summary.machine);
        declarations.borrow_types(subject.types.definitions.iter());
        let library = Declarations::with_libraries(summary.machine);
        let is_c_library =
            subject.functions.iter().any(|function| function.is_exported && function.name == "__libc_start_main");
        Self {
            is_c_library,
            subject,
            bias,
            annotations: Annotations::default(),
            declarations,
            library,
            typed: BTreeMap::new(),
            variables: HashMap::new(),
        }
    }

    pub fn annotate(&mut self, annotations: Annotations) -> Result<(), String> {
        let mut declarations = Declarations::new(self.subject.summary.machine);
        declarations.borrow_types(self.subject.types.definitions.iter());
        annotations
            .types
            .iter()
            .try_for_each(|text| declarations.read(text).map_err(|error| format!("the annotated types, {error}")))?;
        let mut typed = BTreeMap::new();
        let mut variables = HashMap::<_, Vec<_>>::new();
        for (address, note) in &annotations.at {
            let mut read =
                |text: &str| declarations.one(text).map_err(|error| format!("the annotation at {address}, {error}"));
            if let Some(text) = &note.kind {
                typed.insert(address.0, read(text)?.1);
            }
            for (key, text) in &note.variables {
                let variable = match text.contains([' ', '*']).then(|| read(text)).transpose()? {
                    None => (key.clone(), text.clone(), None),
                    Some((Some(name), Declared::Variable(kind))) => (key.clone(), name, Some(kind)),
                    Some(_) => {
                        return Err(format!("the annotation at {address}: {text:?} does not declare a variable"));
                    }
                };
                variables.entry(address.0).or_default().push(variable);
            }
        }
        (self.annotations, self.declarations, self.typed, self.variables) =
            (annotations, declarations, typed, variables);
        Ok(())
    }

    pub fn decoder(&self) -> Decoder<'_> {
        let Subject { memory, summary, .. } = &self.subject;
        Decoder { memory, position_independent: summary.position_independent, got: summary.got }
    }

    pub fn layout(&self) -> Layout {
        let memory = &self.subject.memory;
        let shifted = |range: std::ops::Range<u64>| range.start + self.bias..range.end + self.bias;
        let mut mapped: Vec<_> = memory.regions.iter().map(|region| shifted(region.range())).collect();
        // The address just past a table is a common bound for a loop.
        for range in mapped.iter_mut() {
            range.end += u64::from(self.bias != 0);
        }
        let is_flat = self.subject.summary.format == crate::Format::Dos;
        let constant = memory
            .regions
            .iter()
            .filter(|region| !is_flat && !matches!(region.kind, RegionKind::Variable | RegionKind::Imports));
        let fixed = memory.patches.iter().filter(|patch| patch.is_fixed && memory.region(patch.address).is_some());
        let fixed = fixed.map(|patch| patch.address..patch.address + u64::from(patch.size));
        let constant = constant.map(|region| region.range()).chain(fixed).map(shifted).collect();
        let variadics_on_stack =
            self.subject.summary.format == crate::Format::MachO && memory.processor == Processor::Aarch64;
        Layout {
            variadics_on_stack,
            language: self.subject.summary.machine.language(),
            bias: self.bias,
            mapped,
            constant,
        }
    }

    /// On ARM, whether the code around `function` is Thumb. It covers the section, since functions share code.
    pub fn mode(&self, function: &Function) -> Option<Context> {
        let memory = &self.subject.memory;
        let region = memory.region(function.address).filter(|_| memory.processor.is_arm())?;
        Some(Context {
            name: "TMode",
            value: function.thumb.into(),
            start: region.address + self.bias,
            end: region.range().end + self.bias,
        })
    }

    pub fn function(&self, address: u64) -> Option<&Function> {
        function_at(&self.subject.functions, address)
    }

    pub fn name_of<'a>(&'a self, function: &'a Function) -> &'a str {
        self.annotations.name(function.leads_to.unwrap_or(function.address)).unwrap_or(&function.name)
    }

    /// The symbol that a linker knows `function` by.
    pub fn symbol_of<'a>(&self, function: &'a Function) -> &'a str {
        function
            .aliases
            .first()
            .filter(|alias| alias.starts_with(['_', '?']) && crate::demangle::demangle(alias).is_some())
            .unwrap_or(&function.name)
    }

    /// The named data that covers `address`.
    pub fn data(&self, address: u64) -> Option<&Data> {
        data_containing(&self.subject.data, address)
    }

    pub fn prototype(&self, function: &Function) -> Option<&Prototype> {
        let imported = || {
            self.library
                .symbols
                .get(self.symbol_of(function))
                .filter(|_| function.kind == FunctionKind::Import || function.is_exported && self.is_c_library)
        };
        match self
            .typed
            .get(&function.address)
            .or_else(|| self.declarations.symbols.get(self.name_of(function)))
            .or_else(|| imported().filter(|_| !self.subject.types.prototypes.contains_key(&function.address)))
        {
            Some(Declared::Function(prototype)) => Some(prototype),
            _ => self.subject.types.prototypes.get(&function.address),
        }
    }

    /// The text at `address`, if it is constant and reads as a string.
    pub fn literal(&self, address: u64) -> Option<&str> {
        let memory = &self.subject.memory;
        memory.constant(address, 1).filter(|_| memory.patch(address).is_none())?;
        memory.text(address).filter(|text| {
            !text.contains(|letter: char| letter.is_control() && !letter.is_whitespace() && letter != '\x1b')
        })
    }

    fn data_symbol(&self, address: u64) -> Option<(String, u64, Type)> {
        let memory = &self.subject.memory;
        let name_at = |start: u64| {
            let own = self.data(start).filter(|data| data.address == start).map(|data| data.name.as_str());
            self.annotations.name(start).or(own).map(String::from)
        };
        let covers = |start: &u64, kind: &Type| address - start < self.declarations.size(kind).map_or(0, u64::from);
        let annotated = self.typed.range(..=address).next_back().and_then(|(start, declared)| match declared {
            Declared::Variable(kind) if covers(start, kind) => Some((*start, kind.clone())),
            _ => None,
        });
        let start = if self.annotations.name(address).is_some() {
            address
        } else {
            self.data(address).map_or(address, |data| data.address)
        };
        let by_name = || match self.declarations.symbols.get(&name_at(start)?)? {
            Declared::Variable(kind) if covers(&start, kind) => Some((start, kind.clone())),
            _ => None,
        };
        let debug =
            self.subject.types.variables.range(..=address).next_back().filter(|(start, kind)| covers(start, kind));
        if let Some((start, kind)) = annotated.or_else(by_name).or(debug.map(|(start, kind)| (*start, kind.clone()))) {
            return Some((name_at(start).unwrap_or(format!("data_{start:x}")), start, kind));
        }
        let size = self.data(start).filter(|data| data.address == start).map_or(0, |data| data.size);
        let text = self.literal(start).filter(|text| text.len() >= 2 && (size == 0 || size == text.len() as u64 + 1));
        let is_used = self.subject.landmarks.binary_search(&start).is_ok();
        let is_text = |text: &&str| {
            is_used
                && (text.len() >= 4 && !memory.is_code(start)
                    || text.len() >= 6
                    || !memory.is_code(start) && text.is_ascii())
        };
        if let Some(text) = text.filter(is_text) {
            let kind = Type::Array(text.len() as u32 + 1, Box::new(Type::Char(1)));
            return Some((name_at(start).unwrap_or(format!("text_{start:x}")), start, kind));
        }
        // Text that is wide and terminated shows as a literal wherever a prototype or a use asks for it.
        let units = memory.from(start).chunks_exact(2).take(2048).position(|unit| unit == [0, 0]);
        let is_wide = |length: &usize| {
            *length >= 2
                && memory
                    .from(start)
                    .chunks_exact(2)
                    .take(*length)
                    .all(|unit| matches!(memory.processor.number(unit), 9..=13 | 32..=126))
        };
        if let Some(length) = units.filter(|length| {
            is_used && is_wide(length) && memory.constant(start, 2).is_some() && !memory.is_code(start)
        }) {
            return Some((
                name_at(start).unwrap_or(format!("text_{start:x}")),
                start,
                Type::Array(length as u32 + 1, Box::new(Type::Char(2))),
            ));
        }
        let kind = match size {
            0 => Type::Void,
            1 | 2 | 4 | 8 => Type::Unknown(size as u8),
            _ => Type::Array(size.min(1 << 24) as u32, Box::new(Type::Unknown(1))),
        };
        Some((name_at(start)?, start, kind))
    }
}

impl Surroundings for Knowledge {
    fn never_returns(&self, address: u64) -> bool {
        self.function(address).is_some_and(|function| function.never_returns)
    }

    fn is_referred_to(&self, address: u64) -> bool {
        self.subject.landmarks.binary_search(&address).is_ok()
    }
}

/// The target as the engine sees it during one request.
pub(super) struct View<'a> {
    pub known: &'a Knowledge,
    /// The function being decompiled, and a prototype that overrides all others.
    pub subject: Option<(&'a Function, Option<&'a Prototype>)>,
    pub interfaces: HashMap<u64, Inferred>,
    /// For compilable C, where data is only bytes at addresses.
    pub exact: bool,
    /// The request has every prototype, so none that is declared counts.
    pub is_solved: bool,
}

impl View<'_> {
    fn callee(&self, entry: &Function) -> Callee {
        let known = self.known;
        let subject = self.subject.filter(|(function, _)| function.address == entry.address);
        let function = entry.leads_to.filter(|_| subject.is_none()).and_then(|to| known.function(to)).unwrap_or(entry);
        let given =
            self.subject.filter(|(own, _)| own.address == function.address).and_then(|(_, prototype)| prototype);
        let declared = given.or_else(|| known.prototype(function)).filter(|_| !self.is_solved);
        let style = if function.name.contains("scanf") { FormatStyle::Scan } else { FormatStyle::Print };
        let is_format = |prototype: &&Prototype| {
            prototype.variadic && prototype.parameters.last().is_some_and(|(name, _)| name == "format" || name == "fmt")
        };
        let is_x86 = known.subject.memory.processor == Processor::X86;
        Callee {
            name: known.name_of(function).to_owned(),
            target: function.address + known.bias,
            imported: function.kind == FunctionKind::Import,
            never_returns: function.never_returns || declared.is_some_and(|prototype| prototype.never_returns),
            inline: function.helper == Some(Helper::ProgramCounter),
            pops: (is_x86 && function.is_own() && !function.never_returns).then_some(4 + u32::from(function.pops)),
            format: declared.filter(is_format).map(|prototype| (style, prototype.parameters.len() - 1)),
            declared: declared.cloned(),
            inferred: if function.helper == Some(Helper::StackProbe) {
                Some(Inferred::inert())
            } else {
                self.interfaces.get(&function.address).cloned()
            },
        }
    }
}

impl Program for View<'_> {
    fn read(&self, address: u64, bytes: &mut [u8]) -> bool {
        let memory = &self.known.subject.memory;
        let bias = self.known.bias;
        let address = address.wrapping_sub(bias);
        if memory.region(address).is_none_or(|region| region.kind == RegionKind::Imports) {
            return false;
        }
        let stored = memory.from(address);
        let length = stored.len().min(bytes.len());
        bytes[..length].copy_from_slice(&stored[..length]);
        for patch in memory
            .patches_in(address.saturating_sub(7)..address + length as u64)
            .iter()
            .filter(|patch| patch.is_pointer)
        {
            for (place, byte) in
                (patch.address..).zip(memory.processor.bytes(patch.value.wrapping_add(bias), patch.size))
            {
                if let Some(slot) = place.checked_sub(address).and_then(|offset| bytes.get_mut(offset as usize)) {
                    *slot = byte;
                }
            }
        }
        true
    }

    fn symbol(&self, address: u64) -> Option<Symbol> {
        let known = self.known;
        let address = address.wrapping_sub(known.bias);
        let subject = self.subject.map(|(function, _)| function).filter(|function| function.address == address);
        if let Some(function) =
            subject.or(known.function(address).filter(|function| function.kind != FunctionKind::Fragment))
        {
            return Some(Symbol::Function(self.callee(function)));
        }
        let (name, start, kind) = known.data_symbol(address).filter(|_| !self.exact)?;
        Some(Symbol::Data { name, address: start + known.bias, kind })
    }

    fn definition(&self, name: &str) -> Option<Definition> {
        self.known.declarations.definition(name).cloned()
    }

    fn format_arguments(&self, address: u64, style: FormatStyle) -> Option<Vec<Type>> {
        let machine = self.known.subject.summary.machine;
        let word = machine.processor.word();
        let mut rest = self.known.literal(address.wrapping_sub(self.known.bias))?;
        let mut arguments = Vec::new();
        while let Some((_, specification)) = rest.split_once('%') {
            let (flags, after) =
                specification.split_at(specification.find(|letter| !"-+ #0123456789.*'hlLqjztI".contains(letter))?);
            let size = match () {
                _ if flags.contains("ll") || flags.contains("I64") || flags.contains(['q', 'j']) => 8,
                _ if flags.contains(['z', 't']) || flags.contains('l') && !machine.windows => word,
                _ => word.min(4),
            };
            let conversion = after.chars().next()?;
            rest = if conversion == '[' { after.get(2..)?.split_once(']')?.1 } else { &after[conversion.len_utf8()..] };
            let kind = match conversion {
                '%' | 'm' => continue,
                's' | '[' if !flags.contains('l') => Type::Char(1).pointer(),
                'p' | 'n' | 's' | 'S' | '[' => Type::Void.pointer(),
                'd' | 'i' | 'c' => Type::Signed(size),
                'u' | 'x' | 'X' | 'o' => Type::Unsigned(size),
                'f' | 'F' | 'e' | 'E' | 'g' | 'G' | 'a' | 'A' if !flags.contains('L') => Type::Float(8),
                _ => return None,
            };
            match style {
                FormatStyle::Print => {
                    arguments.extend(flags.matches('*').map(|_| Type::Signed(word.min(4))).chain([kind]))
                }
                FormatStyle::Scan if flags.contains('*') => {}
                FormatStyle::Scan => {
                    arguments.push(if matches!(kind, Type::Pointer(_)) { kind } else { Type::Void.pointer() })
                }
            }
        }
        Some(arguments)
    }
}
