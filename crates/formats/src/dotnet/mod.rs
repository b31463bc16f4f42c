//! .NET assemblies, from their raw metadata tables. A method's id is its token.

mod il;
mod names;

use dotscope::metadata::resources::{ResourceType, parse_dotnet_resource};
use dotscope::metadata::tables::{
    AssemblyRaw, AssemblyRefRaw, ImplMapRaw, InterfaceImplRaw, ManifestResourceRaw, MethodDefRaw, ModuleRefRaw,
    TypeDefRaw,
};
use dotscope::{CilAssemblyView, ValidationConfig};
use miette::Result;
use rustc_hash::FxHashMap;

use crate::builder::Builder;
use crate::bytecode::{Linker, Op, list_field, listed};
use crate::{Fact, Format, Function, FunctionKind, Instruction, Position, ReferenceKind, Topic, damaged};
use names::{METHOD, Names, TYPE};

fn parse(bytes: &[u8]) -> Result<CilAssemblyView> {
    // Obfuscated assemblies break the rules and still run.
    CilAssemblyView::from_mem_with_validation(bytes.to_vec(), ValidationConfig::disabled()).map_err(damaged)
}

pub(crate) fn index(out: &mut Builder, linker: &mut Linker, path: &str, bytes: &[u8]) -> Result<()> {
    let view = parse(bytes)?;
    let mut names = Names::new(&view)?;
    let file = out.file(path, Format::Dotnet);
    let mut interfaces: FxHashMap<u32, Vec<u32>> = FxHashMap::default();
    for row in names.rows::<InterfaceImplRaw>() {
        interfaces.entry(row.class).or_default().push(row.interface.token.value());
    }
    let mut added = FxHashMap::default();
    let mut undecoded = 0;
    for row in names.rows::<TypeDefRaw>() {
        let token = TYPE | row.rid;
        let name = names.kind(TYPE | row.rid);
        let bases = (row.extends.row != 0).then_some(row.extends.token.value());
        let bases = bases.into_iter().chain(interfaces.remove(&row.rid).unwrap_or_default());
        let bases = bases.map(|base| names.definition(base)).collect();
        let id = out.id_in(file, format!("{token:#010x}"));
        let about = Function { id, name: name.to_string(), file: Some(file), token, ..Function::default() };
        let own = linker.class(out, about, bases, names.methods_of(row.rid).len());
        let fields = if out.is_outline { Vec::new() } else { names.fields(row.rid) };
        for (field, kind, op) in &fields {
            list_field(out, &name, field, kind, &op.operand);
        }
        linker.uses(out, own, fields.into_iter().map(|(.., op)| op).collect());
        for method in names.methods_of(row.rid) {
            let (Some(row), Some(named)) = (names.row::<MethodDefRaw>(method), names.method(METHOD | method)) else {
                continue;
            };
            let decoded = match out.is_outline {
                true => {
                    il::body(&names, &row).map(|body| (Vec::new(), body.map_or(0, |(_, body)| body.size_code as u32)))
                }
                false => il::decode(&mut names, &row, false),
            };
            let (ops, size) = decoded.unwrap_or_else(|_| {
                undecoded += 1;
                Default::default()
            });
            let function = Function {
                id: out.id_in(file, format!("{:#010x}", METHOD | method)),
                kind: if row.rva == 0 { FunctionKind::Declaration } else { FunctionKind::Function },
                file: Some(file),
                token: METHOD | method,
                size,
                address: (row.rva != 0).then(|| view.file().imagebase().wrapping_add(row.rva.into())),
                exported: row.flags & 7 == 6,
                ..Function::default()
            };
            added.insert(METHOD | method, linker.method(out, (*named).clone(), function, ops));
        }
    }
    for (topic, owner, name, kind) in if out.is_outline { Vec::new() } else { names.accessed() } {
        out.fact(topic, Fact::new(format!("{}.{name}", names.kind(TYPE | owner))).text("type", kind));
    }
    if undecoded > 0 {
        out.limitations.push(format!("{undecoded} methods of {path} are not valid IL, so their calls are missing."));
    }
    if view.cor20header().flags.bits() & 1 == 0 && !out.is_container {
        out.limitations.push("It also has machine code. `annotate --processor P` has it read as that instead.".into());
    }
    describe(out, path, &view, &names, &added);
    Ok(())
}

/// `added` has each method's function by its token.
fn describe(out: &mut Builder, path: &str, view: &CilAssemblyView, names: &Names, added: &FxHashMap<u32, u32>) {
    let holder = if out.is_container { path } else { "" };
    let version = |parts: [u32; 4]| parts.map(|part| part.to_string()).join(".");
    if let Some(entry) = added.get(&view.cor20header().entry_point_token) {
        let Function { name, id, .. } = &out.code.functions[*entry as usize];
        out.fact(Topic::StartAt, Fact::new(name).text("id", id));
    }
    for row in names.rows::<AssemblyRaw>() {
        let own = version([row.major_version, row.minor_version, row.build_number, row.revision_number]);
        let needs = names.rows::<AssemblyRefRaw>().into_iter().map(|row| {
            let wanted = version([row.major_version, row.minor_version, row.build_number, row.revision_number]);
            format!("{} {wanted}", names.string(row.name))
        });
        let runtime = view.metadata_root().version.trim_end_matches('\0');
        let fact = Fact::new(names.string(row.name)).text("version", own).text("runtime", runtime);
        out.fact(Topic::Assemblies, fact.list("references", needs).text("file", holder));
    }
    for row in names.rows::<ImplMapRaw>() {
        let Some(&function) = added.get(&row.member_forwarded.token.value()) else { continue };
        let library = names.row::<ModuleRefRaw>(row.import_scope).map_or("", |module| names.string(module.name));
        let symbol = names.string(row.import_name);
        let Function { name, id, .. } = &out.code.functions[function as usize];
        out.fact(Topic::Pinvoke, Fact::new(name).text("library", library).text("symbol", symbol).text("id", id));
        let import = out.import(&format!("{library}.{symbol}"), "");
        out.refer(function, Position::default(), ReferenceKind::Call, import);
    }
    for (name, bytes) in embedded(view, names) {
        let fact = Fact::new(name).number("size", bytes.map_or(0, <[u8]>::len));
        out.fact(Topic::Resources, fact.text("member", bytes.map(|_| format!("{path}!{name}")).unwrap_or_default()));
        let table = bytes.filter(|_| name.ends_with(".resources")).and_then(|bytes| parse_dotnet_resource(bytes).ok());
        for (key, entry) in table.unwrap_or_default() {
            let value = if let ResourceType::String(text) = entry.data { text } else { String::new() };
            out.fact(Topic::Resources, Fact::new(format!("{name}/{key}")).text("value", value));
        }
    }
}

/// Each resource, with its bytes if they are in this file.
fn embedded<'a>(view: &'a CilAssemblyView, names: &Names<'a>) -> Vec<(&'a str, Option<&'a [u8]>)> {
    let bytes = |row: &ManifestResourceRaw| {
        let section = view.file().rva_to_offset(view.cor20header().resource_rva as usize).ok()?;
        let (size, rest) = view.file().data().get(section + row.offset_field as usize..)?.split_first_chunk()?;
        rest.get(..u32::from_le_bytes(*size) as usize).filter(|_| row.implementation.row == 0)
    };
    names.rows::<ManifestResourceRaw>().iter().map(|row| (names.string(row.name), bytes(row))).collect()
}

pub(crate) fn resources(bytes: &[u8]) -> Result<Vec<(String, Vec<u8>)>> {
    let view = parse(bytes)?;
    let all = embedded(&view, &Names::new(&view)?);
    let mut room = bytes.len();
    // Resources that overlap could make a small file into a great deal.
    let fitting = all.into_iter().filter_map(|(name, bytes)| {
        room = room.checked_sub(bytes?.len())?;
        Some((name.to_owned(), bytes?.to_vec()))
    });
    Ok(fitting.collect())
}

pub(crate) fn listing(bytes: &[u8], function: &Function) -> Result<Vec<Instruction>> {
    let view = parse(bytes)?;
    let mut names = Names::new(&view)?;
    let row = function.token & 0xff_ffff;
    if function.kind != FunctionKind::Type {
        let method = names.row::<MethodDefRaw>(row).ok_or_else(|| damaged("the method is not in its table"))?;
        return Ok(listed(il::decode(&mut names, &method, true).map_err(damaged)?.0));
    }
    let mut ops: Vec<_> = names.fields(row).into_iter().map(|(.., op)| op).collect();
    for (topic, _, name, kind) in names.accessed().into_iter().filter(|(_, owner, ..)| *owner == row) {
        ops.push(Op::plain(0, format!(".{} {kind} {name}", if topic == Topic::Events { "event" } else { "property" })));
    }
    for method in names.methods_of(row) {
        if let (Some(row), Some(named)) = (names.row::<MethodDefRaw>(method), names.method(METHOD | method)) {
            let flags = names::modifiers(row.flags);
            let token = METHOD | method;
            ops.push(Op::plain(0, format!(".method {flags}{}{}  // {token:#010x}", named.name, named.signature)));
        }
    }
    Ok(listed(ops))
}
