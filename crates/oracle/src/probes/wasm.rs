//! Puts probes in a WebAssembly module, in its side's sandbox. The probes themselves are in the runners.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::io;

use serde_json::{Value as Json, json};
use wasm_encoder::reencode::{self, Reencode, utils};
use wasm_encoder::{
    CodeSection, EntityType, ExportKind, ExportSection, Function, ImportSection, Instruction, Module, SectionId,
    TypeSection, ValType,
};
use wasmparser::{CompositeInnerType, ElementItems, ExternalKind, FunctionBody, Operator, Parser, Payload, TypeRef};

use super::wire::{Described, Description, Kind, Site};

use ValType::{F32, F64, I32, I64};

/// Each with its parameters and its results.
const PROBES: [(&str, &[ValType], &[ValType]); 12] = [
    ("see", &[F64, F64], &[]),
    ("see64", &[I64, I64], &[]),
    ("test", &[I32, I32], &[I32]),
    ("i32", &[I32, I32], &[I32]),
    ("i64", &[I64, I32], &[I64]),
    ("f32", &[F32, I32], &[F32]),
    ("f64", &[F64, I32], &[F64]),
    ("mark", &[I32], &[]),
    ("pick", &[I32, I32], &[I32]),
    ("load", &[I32, I32, I32], &[]),
    ("store", &[I32, I32, I32], &[]),
    ("stack", &[I32], &[I32]),
];
/// Each function gains three spare locals of each of these types.
const SPARES: [(&str, ValType); 4] = [("I32", I32), ("I64", I64), ("F32", F32), ("F64", F64)];
const CONDITIONS: [(&str, &str); 7] =
    [("Eqz", "=="), ("Eq", "=="), ("Ne", "!="), ("Lt", "<"), ("Le", "<="), ("Gt", ">"), ("Ge", ">=")];

type Reencoded<T = ()> = Result<T, reencode::Error>;

/// What a module has, as far as probing needs to know.
#[derive(Default)]
struct Survey<'a> {
    types: Vec<Option<wasmparser::FuncType>>,
    /// The type of each function, imports first.
    functions: Vec<u32>,
    /// As the runner makes them.
    imports: Vec<Json>,
    imported_functions: Vec<String>,
    globals: Vec<wasmparser::GlobalType>,
    has_memory: bool,
    exports: Vec<(&'a str, u32)>,
    in_tables: Vec<u32>,
    bodies: Vec<FunctionBody<'a>>,
}

impl<'a> Survey<'a> {
    fn of(bytes: &'a [u8]) -> wasmparser::Result<Self> {
        let mut survey = Self::default();
        for payload in Parser::new(0).parse_all(bytes) {
            survey.add(payload?)?;
        }
        Ok(survey)
    }

    fn add(&mut self, payload: Payload<'a>) -> wasmparser::Result<()> {
        match payload {
            Payload::TypeSection(groups) => {
                for group in groups {
                    let function = |one: wasmparser::SubType| match one.composite_type.inner {
                        CompositeInnerType::Func(function) => Some(function),
                        _ => None,
                    };
                    self.types.extend(group?.into_types().map(function));
                }
            }
            Payload::ImportSection(imports) => {
                for import in imports.into_imports() {
                    self.add_import(import?);
                }
            }
            Payload::FunctionSection(types) => self.functions.extend(types.into_iter().collect::<Result<Vec<_>, _>>()?),
            Payload::MemorySection(memories) => self.has_memory |= memories.count() > 0,
            Payload::GlobalSection(globals) => {
                for global in globals {
                    self.globals.push(global?.ty);
                }
            }
            Payload::ExportSection(exports) => {
                let exports = exports.into_iter().collect::<Result<Vec<_>, _>>()?;
                self.exports =
                    exports.iter().filter(|it| it.kind == ExternalKind::Func).map(|it| (it.name, it.index)).collect();
            }
            Payload::ElementSection(elements) => {
                for element in elements {
                    match element?.items {
                        ElementItems::Functions(all) => self.in_tables.extend(all.into_iter().flatten()),
                        ElementItems::Expressions(..) => self.in_tables.extend(0..self.functions.len() as u32),
                    }
                }
            }
            Payload::CodeSectionEntry(body) => self.bodies.push(body),
            _ => {}
        }
        Ok(())
    }

    fn add_import(&mut self, import: wasmparser::Import<'a>) {
        let (kind, settings) = match import.ty {
            TypeRef::Func(kind) | TypeRef::FuncExact(kind) => {
                self.functions.push(kind);
                self.imported_functions.push(format!("{}.{}", import.module, import.name));
                ("Function", Json::Null)
            }
            TypeRef::Memory(memory) => {
                self.has_memory = true;
                (
                    "Memory",
                    json!({ "initial": memory.initial, "maximum": memory.maximum.unwrap_or(1 << 15), "shared": memory.shared }),
                )
            }
            TypeRef::Table(table) => (
                "Table",
                json!({ "initial": table.initial, "maximum": table.maximum.unwrap_or(1 << 20), "element": "anyfunc" }),
            ),
            TypeRef::Global(global) => {
                self.globals.push(global);
                ("Global", json!({ "value": global.content_type.to_string(), "mutable": global.mutable }))
            }
            TypeRef::Tag(_) => ("Tag", json!({ "parameters": ["i32"] })),
        };
        self.imports.push(json!({ "module": import.module, "name": import.name, "kind": kind, "settings": settings }));
    }

    fn type_of(&self, function: u32) -> Option<&wasmparser::FuncType> {
        self.types.get(*self.functions.get(function as usize)? as usize)?.as_ref()
    }

    /// By its index; or by a count of parameters and the names that it may have, of which `*` is the only one that fits.
    fn entry(&self, arguments: &[String]) -> Option<u32> {
        let (number, names) = arguments.split_first()?;
        let number: u32 = number.parse().ok()?;
        if names.is_empty() {
            return Some(number);
        }
        let fits = |function: u32| self.type_of(function).is_some_and(|it| it.params().len() == number as usize);
        names.iter().find_map(|wanted| {
            let named =
                self.exports.iter().filter(|(name, function)| (name == wanted || wanted == "*") && fits(*function));
            if let [(_, only)] = named.collect::<Vec<_>>()[..] { Some(*only) } else { None }
        })
    }

    fn describe(&self, function: u32) -> Option<Description> {
        let described = |kind: &wasmparser::ValType| serde_json::from_value::<Described>(kind.to_string().into()).ok();
        let kind = self.type_of(function)?;
        let params =
            kind.params().iter().enumerate().map(|(place, kind)| Some((format!("p{place}"), described(kind)?)));
        let result = match kind.results() {
            [] => Described::Void,
            [only] => described(only)?,
            _ => return None,
        };
        Some(Description { params: params.collect::<Option<_>>()?, result })
    }

    /// The functions that `entry` may call, however indirectly.
    fn reach(&self, entry: u32) -> wasmparser::Result<BTreeSet<u32>> {
        let mut found = BTreeSet::new();
        let mut waiting = vec![entry];
        let mut in_tables = self.in_tables.clone();
        while let Some(function) = waiting.pop() {
            let body =
                (function as usize).checked_sub(self.imported_functions.len()).and_then(|at| self.bodies.get(at));
            let (true, Some(body)) = (found.insert(function), body) else { continue };
            for operator in body.get_operators_reader()? {
                match operator? {
                    Operator::Call { function_index }
                    | Operator::ReturnCall { function_index }
                    | Operator::RefFunc { function_index } => {
                        waiting.push(function_index);
                    }
                    Operator::CallIndirect { .. } | Operator::ReturnCallIndirect { .. } => {
                        waiting.append(&mut in_tables)
                    }
                    _ => {}
                }
            }
        }
        Ok(found)
    }
}

/// Writes a module again, with its entry, memory and globals exported, and with probes in some functions.
struct Prober<'a> {
    survey: &'a Survey<'a>,
    /// A module that a script runs has none, and gains no exports.
    entry: Option<u32>,
    probed: BTreeSet<u32>,
    sites: Vec<Site>,
    /// The function that is being written, the first of its spare locals, and the offset of its instruction in hand.
    function: u32,
    spare: u32,
    offset: u64,
    code: Vec<Instruction<'static>>,
}

impl Prober<'_> {
    fn site(&mut self, kind: Kind, what: &str, bits: Option<u32>) -> usize {
        let name = self.survey.exports.iter().find(|(_, function)| *function == self.function);
        let name = name.map_or(format!("func{}", self.function), |(name, _)| (*name).to_owned());
        self.sites.push(Site {
            kind,
            what: what.into(),
            place: format!("{name}@{:#06x}", self.offset),
            bits,
            ..Site::default()
        });
        self.sites.len() - 1
    }

    fn call(&mut self, probe: &str, numbers: &[usize]) {
        self.code.extend(numbers.iter().map(|number| Instruction::I32Const(*number as i32)));
        let place = PROBES.iter().position(|(name, ..)| *name == probe).unwrap_or_default();
        self.code.push(Instruction::Call((self.survey.imported_functions.len() + place) as u32));
    }

    /// A spare local of the type that an instruction's name starts with.
    fn local(&self, name: &str, place: u32) -> u32 {
        self.spare + 3 * SPARES.iter().position(|(start, _)| name.starts_with(start)).unwrap_or_default() as u32 + place
    }

    /// Shows the probes the operands of a comparison, and leaves them on the stack.
    fn see(&mut self, name: &str, is_unary: bool) {
        let [a, b] = [0, 1].map(|place| self.local(name, place));
        if is_unary {
            self.code.push(if name.starts_with("I64") { Instruction::I64Const(0) } else { Instruction::I32Const(0) });
        }
        self.code.extend([Instruction::LocalSet(b), Instruction::LocalTee(a)]);
        if !is_unary {
            self.code.push(Instruction::LocalGet(b));
        }
        for operand in [a, b] {
            self.code.push(Instruction::LocalGet(operand));
            match &name[..3] {
                "I32" => self.code.push(Instruction::F64ConvertI32S),
                "F32" => self.code.push(Instruction::F64PromoteF32),
                _ => {}
            }
        }
        self.call(if name.starts_with("I64") { "see64" } else { "see" }, &[]);
    }

    fn access(&mut self, name: &str, offset: u64) {
        let is_store = name.contains("Store");
        let bits: usize = name[3..].trim_matches(char::is_alphabetic).parse().or(name[1..3].parse()).unwrap_or(128);
        let [value, address] = [self.local(name, 1), self.local("I32", 0)];
        if is_store {
            self.code.push(Instruction::LocalSet(value));
        }
        self.code.extend([Instruction::LocalTee(address), Instruction::LocalGet(address)]);
        self.call(if is_store { "store" } else { "load" }, &[offset as usize, bits / 8]);
        if is_store {
            self.code.push(Instruction::LocalGet(value));
        }
    }

    fn bulk(&mut self, is_copy: bool) {
        let [to, from, size] = [0, 1, 2].map(|place| self.local("I32", place));
        self.code.extend([size, from, to].map(Instruction::LocalSet));
        for (probe, address) in [("store", to), ("load", from)].into_iter().take(1 + usize::from(is_copy)) {
            self.code.extend([Instruction::LocalGet(address), Instruction::I32Const(0), Instruction::LocalGet(size)]);
            self.call(probe, &[]);
        }
        self.code.extend([to, from, size].map(Instruction::LocalGet));
    }

    fn switch(&mut self, table: &wasmparser::BrTable<'_>) {
        let site = self.site(Kind::Switch, "a switch", Some(32));
        self.sites[site].arms = table.len();
        for key in 0..=table.len() {
            let arm = self.site(
                Kind::Arm,
                &if key < table.len() { format!("case {key}") } else { "a switch's default".into() },
                None,
            );
            self.sites[arm].parent = Some(site);
            self.sites[arm].constant = key.into();
        }
        self.call("pick", &[site]);
    }

    /// Adds what goes before an instruction. Gives the probe that follows it, with its site.
    fn before(&mut self, operator: &Operator<'_>, entry: usize, follows_test: bool) -> Option<(String, usize)> {
        let debug = format!("{operator:?}");
        let name = debug.split(' ').next().unwrap_or_default();
        let is_scalar = SPARES.iter().any(|(start, _)| name.starts_with(start) && !name[3..].starts_with('x'));
        let bits = Some(if name.starts_with('F') {
            0
        } else if name.starts_with("I64") {
            64
        } else {
            32
        });
        let constant = match *operator {
            Operator::I32Const { value } => json!(value),
            Operator::I64Const { value } => json!(value),
            Operator::F32Const { value } => json!({ "$double": f64::from(f32::from(value)).to_bits().cast_signed() }),
            Operator::F64Const { value } => json!({ "$double": value.bits().cast_signed() }),
            _ => Json::Null,
        };
        match operator {
            _ if !constant.is_null() => {
                let site = self.site(Kind::Constant, "", bits);
                self.sites[site].constant = constant;
                return Some((name[..3].to_lowercase(), site));
            }
            _ if is_scalar
                && let Some((_, sign)) =
                    CONDITIONS.iter().find(|(word, _)| name[3..].trim_end_matches(['S', 'U']) == *word) =>
            {
                let is_unary = name.ends_with("Eqz");
                self.see(name, is_unary);
                let kind = if sign.starts_with(['<', '>']) { Kind::Order } else { Kind::Test };
                return Some((
                    "test".into(),
                    self.site(kind, &format!("the test a {sign} {}", if is_unary { "0" } else { "b" }), bits),
                ));
            }
            Operator::I32Mul | Operator::I64Mul => {
                return Some((name[..3].to_lowercase(), self.site(Kind::Product, "", bits)));
            }
            Operator::Loop { .. } => return Some(("mark".into(), entry)),
            Operator::BrIf { .. } | Operator::If { .. } | Operator::Select | Operator::TypedSelect { .. }
                if !follows_test =>
            {
                self.see("I32", true);
                let site = self.site(Kind::Test, "a branch if a != 0", Some(32));
                self.call("test", &[site]);
            }
            Operator::BrTable { targets } => self.switch(targets),
            Operator::GlobalSet { global_index: 0 }
                if self.survey.globals.first().is_some_and(|it| it.content_type == wasmparser::ValType::I32) =>
            {
                self.call("stack", &[]);
            }
            Operator::MemoryCopy { .. } => self.bulk(true),
            Operator::MemoryFill { .. } | Operator::MemoryInit { .. } => self.bulk(false),
            _ if is_scalar && (name[3..].starts_with("Load") || name[3..].starts_with("Store")) => {
                let offset = debug.split_once("offset: ")?.1.split(',').next()?.parse().ok()?;
                self.access(name, offset);
            }
            _ if ["Load", "Store", "Atomic", "Grow", "TableSet"].iter().any(|word| name.contains(word)) => {
                let site = self.site(Kind::Call, &format!("the instruction {name}"), None);
                self.call("mark", &[site]);
            }
            _ => {}
        }
        None
    }

    fn add_imports(&self, imports: &mut ImportSection) {
        for ((name, ..), kind) in PROBES.iter().zip(self.survey.types.len() as u32..) {
            imports.import("$probes", name, EntityType::Function(kind));
        }
    }

    fn add_exports(&mut self, exports: &mut ExportSection) -> Reencoded {
        let Some(entry) = self.entry else { return Ok(()) };
        exports.export("$entry", ExportKind::Func, self.function_index(entry)?);
        if self.survey.has_memory {
            exports.export("$memory", ExportKind::Memory, 0);
        }
        for (global, place) in self.survey.globals.iter().zip(0..) {
            if global.mutable && global.content_type != wasmparser::ValType::V128 {
                exports.export(&format!("$global{place}"), ExportKind::Global, place);
            }
        }
        Ok(())
    }
}

impl Reencode for Prober<'_> {
    type Error = Infallible;

    fn function_index(&mut self, function: u32) -> Reencoded<u32> {
        let is_imported = (function as usize) < self.survey.imported_functions.len();
        Ok(if is_imported { function } else { function.saturating_add(PROBES.len() as u32) })
    }

    fn parse_type_section(&mut self, types: &mut TypeSection, section: wasmparser::TypeSectionReader<'_>) -> Reencoded {
        utils::parse_type_section(self, types, section)?;
        for (_, params, results) in PROBES {
            types.ty().function(params.iter().copied(), results.iter().copied());
        }
        Ok(())
    }

    fn parse_import_section(
        &mut self,
        imports: &mut ImportSection,
        section: wasmparser::ImportSectionReader<'_>,
    ) -> Reencoded {
        utils::parse_import_section(self, imports, section)?;
        self.add_imports(imports);
        Ok(())
    }

    fn parse_export_section(
        &mut self,
        exports: &mut ExportSection,
        section: wasmparser::ExportSectionReader<'_>,
    ) -> Reencoded {
        utils::parse_export_section(self, exports, section)?;
        self.add_exports(exports)
    }

    /// Adds the sections of imports and exports to a module that has none.
    fn intersperse_section_hook(
        &mut self,
        module: &mut Module,
        after: Option<SectionId>,
        before: Option<SectionId>,
    ) -> Reencoded {
        use SectionId::{Code, Data, DataCount, Element, Export, Import, Start, Type};
        if after == Some(Type) && before != Some(Import) {
            let mut imports = ImportSection::new();
            self.add_imports(&mut imports);
            module.section(&imports);
        }
        let is_late = |section| matches!(section, Some(Start | Element | DataCount | Code | Data));
        if is_late(before) && !is_late(after) && after != Some(Export) {
            let mut exports = ExportSection::new();
            self.add_exports(&mut exports)?;
            module.section(&exports);
        }
        Ok(())
    }

    fn parse_custom_section(&mut self, _: &mut Module, _: wasmparser::CustomSectionReader<'_>) -> Reencoded {
        Ok(())
    }

    fn parse_function_body(&mut self, section: &mut CodeSection, body: FunctionBody<'_>) -> Reencoded {
        self.function = self.survey.imported_functions.len() as u32 + section.len();
        if !self.probed.contains(&self.function) {
            return utils::parse_function_body(self, section, body);
        }
        self.spare = self.survey.type_of(self.function).map_or(0, |kind| kind.params().len() as u32);
        let mut locals = Vec::new();
        for local in body.get_locals_reader()? {
            let (count, kind) = local?;
            self.spare = self.spare.saturating_add(count).min(1 << 30);
            locals.push((count, self.val_type(kind)?));
        }
        let mut function =
            Function::new(locals.into_iter().chain(SPARES.map(|(_, kind)| (3, kind))).collect::<Vec<_>>());
        let entry = self.site(Kind::Entry, "", None);
        self.call("mark", &[entry]);
        let mut operators = body.get_operators_reader()?;
        let mut follows_test = false;
        while !operators.eof() {
            let (operator, offset) = operators.read_with_offset()?;
            self.offset = offset;
            let after = self.before(&operator, entry, follows_test);
            for instruction in self.code.drain(..) {
                function.instruction(&instruction);
            }
            function.instruction(&self.instruction(operator)?);
            follows_test = after.as_ref().is_some_and(|(probe, _)| probe == "test");
            if let Some((probe, site)) = after {
                self.call(&probe, &[site]);
            }
        }
        section.function(&function);
        Ok(())
    }
}

/// The module with probes in these functions, and their sites.
fn rewrite(
    bytes: &[u8],
    survey: &Survey<'_>,
    entry: Option<u32>,
    probed: BTreeSet<u32>,
) -> io::Result<(Vec<u8>, Vec<Site>)> {
    let mut prober =
        Prober { survey, entry, probed, sites: Vec::new(), function: 0, spare: 0, offset: 0, code: Vec::new() };
    let mut module = Module::new();
    prober
        .parse_core_module(&mut module, Parser::new(0), bytes)
        .map_err(|error| io::Error::other(error.to_string()))?;
    Ok((module.finish(), prober.sites))
}

/// The entry of the worker for a function. Beside the runner, it writes each mode's module and what it must know of that.
pub(crate) fn serve(arguments: &[String]) -> io::Result<()> {
    let bytes = std::fs::read("code/main.wasm")?;
    let survey = Survey::of(&bytes).map_err(io::Error::other)?;
    let entry = survey.entry(arguments).ok_or_else(|| {
        let names: Vec<&str> = survey.exports.iter().map(|(name, _)| *name).collect();
        io::Error::other(format!("none of its exports has the name and the parameters: {}", names.join(", ")))
    })?;
    let description = survey.describe(entry);
    let description =
        description.ok_or(io::Error::other("it takes or gives a vector, a reference or several results"))?;
    for (mode, probed) in [("probed", survey.reach(entry).map_err(io::Error::other)?), ("plain", BTreeSet::new())] {
        let (module, sites) = rewrite(&bytes, &survey, Some(entry), probed)?;
        let about = json!({ "description": description, "imports": survey.imports, "sites": sites });
        std::fs::write(format!("{mode}.wasm"), module)?;
        std::fs::write(format!("{mode}.json"), about.to_string())?;
    }
    Ok(())
}

/// The entry of the worker for a module that a script runs, which is in `NAME.wasm`.
pub(crate) fn serve_whole(name: &str) -> io::Result<()> {
    let bytes = std::fs::read(format!("{name}.wasm"))?;
    let survey = Survey::of(&bytes).map_err(io::Error::other)?;
    let (module, sites) = rewrite(&bytes, &survey, None, (0..survey.functions.len() as u32).collect())?;
    std::fs::write(format!("{name}.probed"), if survey.types.is_empty() { bytes.clone() } else { module })?;
    std::fs::write(format!("{name}.json"), json!({ "sites": sites }).to_string())
}
