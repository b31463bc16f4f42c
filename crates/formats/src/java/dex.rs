//! DEX files: their classes and methods.

use ddc_dex::annotations::EncodedValue;
use ddc_dex::{ClassData, ClassDef, DexFile, EncodedMethod, NO_INDEX};
use miette::Result;

use super::dalvik::Names;
use super::{NATIVE, PUBLIC, modifiers, type_name};
use crate::builder::Builder;
use crate::bytecode::{Linker, Method, Op, Operand, list_field, listed};
use crate::{Format, Function, FunctionKind, Instruction, damaged};

fn parse(bytes: &[u8]) -> Result<DexFile> {
    let declared = bytes.get(32..).and_then(<[u8]>::first_chunk).map(|size| u32::from_le_bytes(*size) as usize);
    if declared.is_none_or(|size| size > bytes.len()) {
        return Err(damaged("it is truncated: its header declares more bytes than it has"));
    }
    DexFile::parse(bytes.to_vec()).map_err(damaged)
}

fn methods(data: &ClassData) -> impl Iterator<Item = &EncodedMethod> {
    data.direct_methods.iter().chain(&data.virtual_methods)
}

/// Each field's name, type, flags and first value.
fn fields(dex: &DexFile, class: &ClassDef, data: &ClassData) -> Vec<(String, String, u32, Operand)> {
    let mut values = dex.static_values(class.static_values_off).into_iter().take(data.static_fields.len());
    let field = |field: &ddc_dex::EncodedField| {
        let value = match values.next() {
            Some(EncodedValue::String(place)) => super::dalvik::text(dex, place),
            Some(EncodedValue::Byte(value)) => Operand::Number(value.to_string()),
            Some(EncodedValue::Short(value)) => Operand::Number(value.to_string()),
            Some(EncodedValue::Char(value)) => Operand::Number(value.to_string()),
            Some(EncodedValue::Int(value)) => Operand::Number(value.to_string()),
            Some(EncodedValue::Long(value)) => Operand::Number(value.to_string()),
            Some(EncodedValue::Float(value)) => Operand::Number(format!("{value:?}")),
            Some(EncodedValue::Double(value)) => Operand::Number(format!("{value:?}")),
            _ => Operand::None,
        };
        let id = dex.field(field.field_idx);
        (
            dex.string(id.name_idx).to_owned(),
            type_name(dex.type_name(id.type_idx)).to_string(),
            field.access_flags,
            value,
        )
    };
    data.static_fields.iter().chain(&data.instance_fields).map(field).collect()
}

fn declared((name, kind, flags, operand): (String, String, u32, Operand)) -> Op {
    Op { operand, ..Op::plain(0, format!(".field {}{kind} {name}", modifiers(flags))) }
}

pub(crate) fn index(out: &mut Builder, linker: &mut Linker, path: &str, bytes: &[u8]) -> Result<()> {
    let dex = parse(bytes)?;
    let file = Some(out.file(path, Format::Dex));
    let mut names = Names::new(&dex);
    for (class, token) in dex.class_defs.iter().zip(0..) {
        let name = names.class(class.class_idx);
        let data = dex.class_data(class);
        let bases = std::iter::once(class.superclass_idx).filter(|base| *base != NO_INDEX);
        let bases = bases.chain(dex.interfaces_of(class)).map(|base| names.class(base)).collect();
        let about = Function { id: name.to_string(), name: name.to_string(), file, token, ..Function::default() };
        let own = linker.class(out, about, bases, methods(&data).count());
        let fields = fields(&dex, class, &data);
        for (field, kind, _, operand) in &fields {
            list_field(out, &name, field, kind, operand);
        }
        linker.uses(out, own, fields.into_iter().map(declared).collect());
        for encoded in methods(&data) {
            let token = encoded.code_off;
            let method = (*names.method(encoded.method_idx)).clone();
            let kind = if token == 0 { FunctionKind::Declaration } else { FunctionKind::Function };
            let size = dex.code_stats(token).filter(|_| token != 0).map_or(0, |(_, units)| units.saturating_mul(2));
            let exported = encoded.access_flags & PUBLIC != 0;
            let function = Function { file, token, kind, size, exported, ..Function::default() };
            let body = if out.is_outline { Vec::new() } else { names.ops(token) };
            let added = linker.method(out, method.clone(), function, body);
            if encoded.access_flags & NATIVE != 0 {
                let signature = dex.proto_desc(dex.method(encoded.method_idx).proto_idx).to_string();
                linker.natives.push((added, Method { signature, ..method }));
            }
        }
    }
    Ok(())
}

pub(crate) fn listing(bytes: &[u8], function: &Function) -> Result<Vec<Instruction>> {
    let dex = parse(bytes)?;
    let mut names = Names::new(&dex);
    let Some(class) = dex.class_defs.get(function.token as usize).filter(|_| function.kind == FunctionKind::Type)
    else {
        return Ok(listed(names.ops(function.token)));
    };
    let data = dex.class_data(class);
    let methods = methods(&data).map(|encoded| {
        let method = names.method(encoded.method_idx);
        Op::plain(0, format!(".method {}{}{}", modifiers(encoded.access_flags), method.name, method.signature))
    });
    Ok(listed(fields(&dex, class, &data).into_iter().map(declared).chain(methods)))
}
