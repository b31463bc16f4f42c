//! A method's IL, with its tokens resolved.

use dotscope::Parser;
use dotscope::assembly::{self, Immediate, Instruction, decode_instruction};
use dotscope::metadata::method::MethodBody;
use dotscope::metadata::signatures::{parse_local_var_signature, parse_method_spec_signature};
use dotscope::metadata::tables::{MemberRefRaw, MethodDefRaw, MethodSpecRaw, ParamRaw, StandAloneSigRaw};

use super::names::{MEMBER_REFERENCE, METHOD_SPECIFICATION, Names, TYPE_SPECIFICATION, modifiers, split};
use crate::ReferenceKind;
use crate::bytecode::{Op, Operand};

const USER_STRING: u32 = 0x7000_0000;

/// Where in the file a method's body starts, and its header, unless it has none in IL.
pub(super) fn body(names: &Names, method: &MethodDefRaw) -> dotscope::Result<Option<(usize, MethodBody)>> {
    // The low bits say whether the body is IL or machine code.
    if method.rva == 0 || method.impl_flags & 3 != 0 {
        return Ok(None);
    }
    let start = names.view.file().rva_to_offset(method.rva as usize)?;
    Ok(Some((start, MethodBody::from(names.view.file().data().get(start..).unwrap_or_default())?)))
}

/// The instructions and the size of the code. For a reader, `declarations` adds the arguments and locals.
pub(super) fn decode(names: &mut Names, method: &MethodDefRaw, declarations: bool) -> dotscope::Result<(Vec<Op>, u32)> {
    let mut ops = Vec::new();
    if declarations {
        let end = names.row::<MethodDefRaw>(method.rid + 1).map_or(u32::MAX, |next| next.param_list);
        let rows = (method.param_list..end).map_while(|row| names.row::<ParamRaw>(row));
        let arguments: Vec<_> = rows.filter(|row| row.sequence > 0).map(|row| names.string(row.name)).collect();
        ops.push(Op::plain(0, format!(".method {}({})", modifiers(method.flags), arguments.join(", "))));
    }
    let Some((start, body)) = body(names, method)? else { return Ok((ops, 0)) };
    let file = names.view.file();
    let locals = names.row::<StandAloneSigRaw>(split(body.local_var_sig_token).1).filter(|_| declarations);
    if let Some(Ok(signature)) = locals.map(|row| parse_local_var_signature(names.blob(row.signature))) {
        let locals = signature.locals.iter().enumerate().map(|(place, local)| {
            format!("{}{} V_{place}", names.spell(&local.base), if local.is_byref { "&" } else { "" })
        });
        ops.push(Op::plain(0, format!(".locals ({})", locals.collect::<Vec<_>>().join(", "))));
    }
    let mut code = Parser::new(file.data_slice(start + body.size_header, body.size_code)?);
    while code.has_more_data() {
        let offset = code.pos() as u64;
        let instruction = decode_instruction(&mut code, offset)?;
        let mut op = resolve(names, offset as u32, &instruction);
        // An array is filled by `newarr`, `dup` and `ldtoken` of a field that lies in the file.
        if let (assembly::Operand::Token(field), "ldtoken") = (&instruction.operand, instruction.mnemonic)
            && let [.., count, Op { operand: Operand::Name(ReferenceKind::Type, element), .. }, _] = &ops[..]
            && let Some(items) = first_items(names, field.value(), element, &count.operand)
        {
            op.text = format!("{op} = {{{}}}", items.join(", ")).into();
            op.operand = Operand::Several(vec![op.operand, Operand::Numbers(items)]);
        }
        ops.push(op);
    }
    for handler in &body.exception_handlers {
        let from = handler.try_offset;
        let at = handler.handler_offset;
        let to = from.wrapping_add(handler.try_length);
        let end = at.wrapping_add(handler.handler_length);
        let text = format!(".try {from:04x} to {to:04x} {} {at:04x} to {end:04x}", handler.flags.kind().as_str());
        let caught = handler.is_catch().then(|| Operand::Name(ReferenceKind::Type, names.kind(handler.filter_offset)));
        ops.push(Op { operand: caught.unwrap_or(Operand::None), ..Op::plain(at, text) });
    }
    Ok((ops, body.size_code as u32))
}

/// The items of an array of so many elements of a type, from the data of a field.
fn first_items(names: &Names, field: u32, element: &str, count: &Operand) -> Option<Vec<String>> {
    let count: usize = match count {
        Operand::Number(count) => count.parse().ok()?,
        Operand::Numbers(only) => only.first()?.parse().ok()?,
        _ => return None,
    };
    let element = element.strip_prefix("System.")?;
    let size = match element {
        "Byte" | "SByte" | "Boolean" => 1,
        "Int16" | "UInt16" | "Char" => 2,
        "Int32" | "UInt32" | "Single" => 4,
        "Int64" | "UInt64" | "Double" => 8,
        _ => return None,
    };
    let item = |bytes: &[u8]| {
        let bits = bytes.iter().rev().fold(0, |bits, byte| bits << 8 | u64::from(*byte));
        match element {
            "Single" => format!("{:?}", f32::from_bits(bits as u32)),
            "Double" => format!("{:?}", f64::from_bits(bits)),
            "SByte" | "Int16" | "Int32" | "Int64" => {
                (bits.cast_signed() << (64 - 8 * size) >> (64 - 8 * size)).to_string()
            }
            _ => bits.to_string(),
        }
    };
    Some(names.data_of(field)?.get(..count.checked_mul(size)?)?.chunks(size).map(item).collect())
}

fn resolve(names: &mut Names, offset: u32, instruction: &Instruction) -> Op {
    let mnemonic = instruction.mnemonic;
    let plain = |operands: String| Op::plain(offset, format!("{mnemonic} {operands}"));
    let operand = match &instruction.operand {
        _ if !instruction.branch_targets.is_empty() => {
            let labels: Vec<_> = instruction.branch_targets.iter().map(|to| format!("{to:04x}")).collect();
            return plain(labels.join(", "));
        }
        assembly::Operand::Immediate(Immediate::Float32(value)) => Operand::Number(format!("{value:?}")),
        assembly::Operand::Immediate(Immediate::Float64(value)) => Operand::Number(format!("{value:?}")),
        assembly::Operand::Immediate(value) if mnemonic.starts_with("ldc") => Operand::Number(value.to_string()),
        assembly::Operand::Immediate(value) => return plain(value.to_string()),
        assembly::Operand::Local(place) | assembly::Operand::Argument(place) => return plain(place.to_string()),
        assembly::Operand::Token(token) => return named(names, offset, mnemonic, token.value()),
        _ => mnemonic
            .strip_prefix("ldc.i4.")
            .map_or(Operand::None, |number| Operand::Numbers(vec![number.replace('m', "-")])),
    };
    Op { offset, text: mnemonic.into(), operand }
}

fn named(names: &mut Names, offset: u32, mnemonic: &'static str, token: u32) -> Op {
    let mut op = Op::plain(offset, mnemonic);
    op.operand = if split(token).0 == USER_STRING {
        let text = names.view.userstrings().and_then(|heap| heap.get(split(token).1 as usize).ok());
        Operand::Text(
            text.map(|text| crate::text::from_units(text.as_slice().iter().copied())).unwrap_or_default().into(),
        )
    } else if let Some(method) = names.method(token) {
        if let Some(all) = generic_arguments(names, token) {
            op.text = format!("{mnemonic} <{all}>").into();
        }
        let kind = match mnemonic {
            "ldftn" | "ldvirtftn" => ReferenceKind::Callback,
            "ldtoken" => ReferenceKind::Address,
            _ => ReferenceKind::Call,
        };
        Operand::Method(kind, method)
    } else if let Some(field) = names.field(token) {
        Operand::Name(if mnemonic.starts_with("st") { ReferenceKind::Write } else { ReferenceKind::Read }, field)
    } else if mnemonic == "calli" {
        Operand::None
    } else {
        Operand::Name(ReferenceKind::Type, names.kind(token))
    };
    op
}

/// Those of a generic method, or else of the generic type that a method is called on.
fn generic_arguments(names: &mut Names, token: u32) -> Option<String> {
    match split(token) {
        (METHOD_SPECIFICATION, row) => {
            let signature = parse_method_spec_signature(names.blob(names.row::<MethodSpecRaw>(row)?.instantiation));
            Some(signature.ok()?.generic_args.iter().map(|one| names.spell(one)).collect::<Vec<_>>().join(","))
        }
        (MEMBER_REFERENCE, row) => {
            let class = names.row::<MemberRefRaw>(row)?.class.token.value();
            let (whole, generic) =
                (split(class).0 == TYPE_SPECIFICATION).then(|| (names.kind(class), names.definition(class)))?;
            Some(whole.strip_prefix(&*generic)?.strip_prefix('<')?.strip_suffix('>')?.to_owned())
        }
        _ => None,
    }
}
