//! WebAssembly modules. An address is an offset into the file, as in browsers.

use std::hash::{Hash, Hasher};

use miette::Result;
use rustc_hash::{FxHashMap, FxHasher};
use wasmparser::{
    CompositeInnerType, DataKind, ElementItems, Encoding, ExternalKind, FunctionBody, KnownCustom, Name, Operator,
    Parser, Payload, TypeRef,
};

use crate::builder::Builder;
use crate::{Fact, Format, Function, FunctionKind, Instruction, Position, ReferenceKind, Source, Topic, damaged};

const SHORTEST_STRING: usize = 4;
const MAX_MEMORY_BYTES: usize = 256 << 20;

#[derive(Default)]
struct Module<'a> {
    /// Each function, imports first, with its type's index as its token for now.
    functions: Vec<Function>,
    signatures: Vec<String>,
    bodies: Vec<FunctionBody<'a>>,
    facts: Vec<(Topic, Fact)>,
    start: Option<u32>,
    /// The functions that tables and globals start out with, each with where the file says so.
    stored: Vec<(u32, u32)>,
    /// The data segments whose addresses are fixed.
    segments: Vec<(u32, &'a [u8])>,
    /// The strings in data segments, with their offsets in the file, and their addresses in memory if those are fixed.
    strings: Vec<(String, u32, Option<i32>)>,
}

impl<'a> Module<'a> {
    fn parse(bytes: &'a [u8]) -> wasmparser::Result<Self> {
        let mut module = Self::default();
        for payload in Parser::new(0).parse_all(bytes) {
            module.section(payload?)?;
        }
        Ok(module)
    }

    fn note_stored(&mut self, expression: &wasmparser::ConstExpr) -> wasmparser::Result<()> {
        if let (Operator::RefFunc { function_index }, at) = expression.get_operators_reader().read_with_offset()? {
            self.stored.push((function_index, at as u32));
        }
        Ok(())
    }

    fn section(&mut self, payload: Payload<'a>) -> wasmparser::Result<()> {
        match payload {
            Payload::TypeSection(groups) => {
                for group in groups {
                    self.signatures.extend(group?.types().map(|one| match &one.composite_type.inner {
                        CompositeInnerType::Func(kind) => {
                            let list = |all: &[_]| all.iter().map(ToString::to_string).collect::<Vec<_>>().join(",");
                            format!("({}):({})", list(kind.params()), list(kind.results()))
                        }
                        _ => String::new(),
                    }));
                }
            }
            Payload::ImportSection(imports) => {
                for import in imports.into_imports() {
                    let import = import?;
                    let kind = FunctionKind::Import;
                    let name = format!("{}.{}", import.module, import.name);
                    let what = format!("{:?}", import.ty).split('(').next().unwrap_or_default().to_lowercase();
                    self.facts.push((Topic::Imports, Fact::new(&name).text("kind", what)));
                    if let TypeRef::Func(token) | TypeRef::FuncExact(token) = import.ty {
                        self.functions.push(Function { name, token, kind, ..Function::default() });
                    }
                }
            }
            Payload::FunctionSection(types) => {
                for token in types {
                    self.functions.push(Function { token: token?, ..Function::default() });
                }
            }
            Payload::ExportSection(exports) => {
                for export in exports {
                    let export = export?;
                    let fact = Fact::new(export.name).text("kind", format!("{:?}", export.kind).to_lowercase());
                    self.facts.push((Topic::Exports, fact.number("index", export.index as usize)));
                    let function = self.functions.get_mut(export.index as usize);
                    if let Some(function) = function.filter(|_| export.kind == ExternalKind::Func) {
                        function.exported = true;
                        function.aliases.push(export.name.to_owned());
                    }
                }
            }
            Payload::ElementSection(elements) => {
                for element in elements {
                    match element?.items {
                        ElementItems::Functions(all) => {
                            for item in all.into_iter_with_offsets() {
                                let (at, function) = item?;
                                self.stored.push((function, at as u32));
                            }
                        }
                        ElementItems::Expressions(_, all) => {
                            for expression in all {
                                self.note_stored(&expression?)?;
                            }
                        }
                    }
                }
            }
            Payload::GlobalSection(globals) => {
                for global in globals {
                    self.note_stored(&global?.init_expr)?;
                }
            }
            Payload::StartSection { func, .. } => self.start = Some(func),
            Payload::CodeSectionEntry(body) => self.bodies.push(body),
            Payload::DataSection(segments) => {
                for segment in segments {
                    let segment = segment?;
                    let base = match &segment.kind {
                        DataKind::Active { offset_expr, .. } => match offset_expr.get_operators_reader().read()? {
                            Operator::I32Const { value } => Some(value),
                            _ => None,
                        },
                        DataKind::Passive => None,
                    };
                    self.segments.extend(base.map(|base| (base.cast_unsigned(), segment.data)));
                    let first = segment.range.end as usize - segment.data.len();
                    for (at, text) in strings_in(segment.data) {
                        self.strings.push((text, (first + at) as u32, base.map(|base| base.wrapping_add(at as i32))));
                    }
                }
            }
            Payload::CustomSection(section) => {
                let KnownCustom::Name(names) = section.as_known() else { return Ok(()) };
                // A damaged name section does not make a module invalid.
                let maps = names
                    .map_while(Result::ok)
                    .filter_map(|one| if let Name::Function(map) = one { Some(map) } else { None });
                for naming in maps.flatten().map_while(Result::ok) {
                    if let Some(function) = self.functions.get_mut(naming.index as usize) {
                        function.aliases.insert(0, naming.name.to_owned());
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }
}

/// The strings in some data, with their offsets.
fn strings_in(data: &[u8]) -> Vec<(usize, String)> {
    let mut strings = Vec::new();
    let mut at = 0;
    for run in data.split(|byte| byte.is_ascii_control() && !b"\n\r\t".contains(byte)) {
        let strays: usize = run.utf8_chunks().map(|chunk| chunk.invalid().len()).sum();
        // Text in another encoding has a few bytes that are not UTF-8, and other data has many.
        if run.len() >= SHORTEST_STRING && strays * 4 <= run.len() {
            strings.push((at, crate::text::from_bytes(run)));
            at += run.len() + 1;
            continue;
        }
        for chunk in run.utf8_chunks() {
            if chunk.valid().len() >= SHORTEST_STRING {
                strings.push((at, chunk.valid().to_owned()));
            }
            at += chunk.valid().len() + chunk.invalid().len();
        }
        at += 1;
    }
    strings
}

/// The member `memory`: linear memory as the module starts with it, up to the end of its data.
pub(crate) fn memory(bytes: &[u8]) -> Result<Vec<(String, Vec<u8>)>> {
    let mut memory = Vec::new();
    for (address, data) in Module::parse(bytes).map_err(damaged)?.segments {
        let end = address as usize + data.len();
        if end > MAX_MEMORY_BYTES {
            return Err(damaged("its data lies past the limit of 256 MiB of memory"));
        }
        memory.resize(memory.len().max(end), 0);
        memory[address as usize..end].copy_from_slice(data);
    }
    Ok(vec![("memory".into(), memory)])
}

pub(crate) fn index(out: &mut Builder, path: &str, bytes: &[u8]) -> Result<()> {
    if let Some(Ok(Payload::Version { encoding: Encoding::Component, .. })) = Parser::new(0).parse_all(bytes).next() {
        return Err(damaged("it is a WebAssembly component, and only core modules are read"));
    }
    let Module { mut functions, signatures, bodies, facts, start, stored, strings, .. } =
        Module::parse(bytes).map_err(damaged)?;
    let file = out.file(path, Format::Wasm);
    let first = out.code.functions.len() as u32;
    for (function, place) in functions.iter_mut().zip(0..) {
        function.signature = signatures.get(function.token as usize).cloned().unwrap_or_default();
        (function.token, function.id) = (place, out.id_in(file, format!("func{place}")));
        if function.kind != FunctionKind::Import {
            function.file = Some(file);
            function.name =
                if function.aliases.is_empty() { format!("func{place}") } else { function.aliases.remove(0) };
        }
    }
    let at_address: FxHashMap<_, _> =
        strings.iter().filter_map(|(text, _, address)| Some(((*address)?, text))).collect();
    let imports = functions.iter().filter(|function| function.file.is_none()).count();
    let mut uses = Vec::new();
    for (place, body) in (imports..functions.len()).zip(bodies) {
        let mut hasher = FxHasher::default();
        let mut operators = body.get_operators_reader().map_err(damaged)?;
        while !operators.eof() {
            let (operator, offset) = operators.read_with_offset().map_err(damaged)?;
            let mut word = |kind, text: &str| uses.push((place, offset, kind, out.word(text)));
            let (kind, to) = match operator {
                Operator::Call { function_index } | Operator::ReturnCall { function_index } => {
                    (ReferenceKind::Call, function_index)
                }
                Operator::RefFunc { function_index } => (ReferenceKind::Address, function_index),
                other => {
                    match other {
                        Operator::I32Const { value } => {
                            word(ReferenceKind::Number, &value.to_string());
                            if let Some(text) = at_address.get(&value) {
                                word(ReferenceKind::Text, text);
                            }
                        }
                        Operator::CallIndirect { type_index, .. } | Operator::ReturnCallIndirect { type_index, .. } => {
                            let signature = signatures.get(type_index as usize).map_or("", String::as_str);
                            word(ReferenceKind::PossibleCall, signature);
                        }
                        Operator::I64Const { value } => word(ReferenceKind::Number, &value.to_string()),
                        Operator::F32Const { value } => word(ReferenceKind::Number, &format!("{:?}", f32::from(value))),
                        Operator::F64Const { value } => word(ReferenceKind::Number, &format!("{:?}", f64::from(value))),
                        _ => {}
                    }
                    bytes[offset as usize..operators.original_position() as usize].hash(&mut hasher);
                    continue;
                }
            };
            // By name, because indices move between versions.
            let callee = functions.get(to as usize).ok_or_else(|| damaged(format!("it has no function {to}")))?;
            callee.name.hash(&mut hasher);
            uses.push((place, offset, kind, first + to));
        }
        let function = &mut functions[place];
        let range = body.range();
        (function.start, function.size) = (range.start as u32, (range.end - range.start) as u32);
        (function.address, function.fingerprint) = (Some(range.start), hasher.finish());
    }
    let starts = functions.iter().filter(|one| Some(one.token) == start || ["_start", "main"].contains(&&*one.name));
    let starts: Vec<_> =
        starts.map(|function| (Topic::StartAt, Fact::new(&function.name).text("id", &function.id))).collect();
    let holder = if out.is_container { path } else { "" };
    for (topic, fact) in starts.into_iter().chain(facts) {
        out.fact(topic, fact.text("file", holder));
    }
    let count = functions.len() as u32;
    out.code.functions.extend(functions);
    for (place, offset, kind, to) in uses {
        out.refer(first + place as u32, Position { line: 0, column: offset as u32 }, kind, to);
    }
    let id = out.id_in(file, "data".into());
    let kind = FunctionKind::Type;
    let data = out.function(Function { id, name: "(data)".into(), kind, file: Some(file), ..Function::default() });
    for (text, column, _) in strings {
        out.refer_to_word(data, Position { line: 0, column }, ReferenceKind::Text, &text);
    }
    for (function, column) in stored.into_iter().filter(|(function, _)| *function < count) {
        out.refer(data, Position { line: 0, column }, ReferenceKind::Address, first + function);
    }
    Ok(())
}

/// The module with every body but the one at `start` emptied, and where that one then starts.
/// The printer takes only whole modules, and a large one takes it many seconds.
fn hollowed(bytes: &[u8], start: usize) -> wasmparser::Result<(Vec<u8>, usize)> {
    // Always five bytes, as linkers write it.
    let number = |value: usize| [0, 7, 14, 21, 28].map(|by| (value >> by) as u8 & 0x7f | u8::from(by < 28) << 7);
    let mut section = 0..0;
    let mut code = Vec::new();
    let mut moved = 0;
    let mut last_end = 0;
    for payload in Parser::new(0).parse_all(bytes) {
        match payload? {
            Payload::CodeSectionStart { count, unchecked_range: range, .. } => {
                section = last_end..range.end as usize;
                code.extend(number(count as usize));
            }
            Payload::CodeSectionEntry(body) if body.range().start as usize == start => {
                code.extend(number(body.as_bytes().len()));
                moved = section.start + 6 + code.len();
                code.extend(body.as_bytes());
            }
            Payload::CodeSectionEntry(_) => code.extend([2, 0, 0x0b]),
            other => last_end = other.as_section().map_or(8, |(_, range)| range.end as usize),
        }
    }
    let header = if code.is_empty() { Vec::new() } else { [&[10], &number(code.len())[..]].concat() };
    Ok(([&bytes[..section.start], &header, &code, &bytes[section.end..]].concat(), moved))
}

/// A function's lines of the module's text form. For `(data)`, the data and element segments.
pub(crate) fn listing(bytes: &[u8], function: &Function) -> Result<Vec<Instruction>> {
    let (hollow, start) = hollowed(bytes, function.start as usize).map_err(damaged)?;
    let mut storage = String::new();
    let mut offset = 0;
    let start = start as u32;
    let printer = wasmprinter::Config::new();
    let lines = printer.offsets_and_lines(&hollow, &mut storage).map_err(damaged)?.map(|(at, line)| {
        offset = at.map_or(offset, |at| at as u32);
        Instruction { offset, text: line.trim_end().strip_prefix("  ").unwrap_or_default().to_owned() }
    });
    Ok(match function.kind {
        FunctionKind::Type => {
            let moved = (bytes.len() as u32).wrapping_sub(hollow.len() as u32);
            let data = lines.filter(|line| line.text.starts_with("(data") || line.text.starts_with("(elem"));
            data.map(|line| Instruction { offset: line.offset.wrapping_add(moved), ..line }).collect()
        }
        _ => {
            let own = lines.filter(|line| (start..start + function.size).contains(&line.offset));
            own.map(|line| Instruction { offset: line.offset - start + function.start, ..line }).collect()
        }
    })
}

pub(crate) fn source(bytes: &[u8], function: &Function) -> Result<Source> {
    let listing = listing(bytes, function)?;
    Ok(Source {
        text: listing.iter().map(|line| format!("{}\n", line.text)).collect(),
        language: "wat".into(),
        lines: (1..).zip(listing.iter().map(|line| Position { line: 0, column: line.offset })).collect(),
        ..Source::default()
    })
}
