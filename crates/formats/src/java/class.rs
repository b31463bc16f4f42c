//! JVM class files.

use std::rc::Rc;

use cafebabe::attributes::{AttributeData, AttributeInfo, CodeData};
use cafebabe::bytecode::Opcode;
use cafebabe::constant_pool::{BootstrapArgument, LiteralConstant, Loadable, MemberRef, NameAndType, ObjectArrayType};
use cafebabe::{ClassFile, MethodInfo};
use miette::Result;

use super::{NATIVE, PUBLIC, method, modifiers, type_name};
use crate::builder::Builder;
use crate::bytecode::{Linker, Method, Op, Operand, list_field, listed};
use crate::{Fact, Format, Function, FunctionKind, Instruction, ReferenceKind, Topic, damaged};

fn class_name(internal: &str) -> Rc<str> {
    if internal.starts_with('[') { type_name(internal) } else { internal.replace('/', ".").into() }
}

fn code<'a>(method: &'a MethodInfo<'a>) -> Option<&'a CodeData<'a>> {
    method.attributes.iter().find_map(|one| if let AttributeData::Code(code) = &one.data { Some(code) } else { None })
}

pub(crate) fn index(out: &mut Builder, linker: &mut Linker, path: &str, bytes: &[u8]) -> Result<()> {
    let class = cafebabe::parse_class(bytes).map_err(damaged)?;
    let file = Some(out.file(path, Format::Class));
    let name = class_name(&class.this_class);
    let bases = class.super_class.iter().chain(&class.interfaces).map(|base| class_name(base)).collect();
    let about = Function { id: name.to_string(), name: name.to_string(), file, ..Function::default() };
    let own = linker.class(out, about, bases, class.methods.len());
    linker.uses(out, own, fields(&class));
    for field in &class.fields {
        let kind = type_name(&field.descriptor.to_string());
        list_field(out, &name, &field.name, &kind, &constant_value(&field.attributes));
    }
    for (info, token) in class.methods.iter().zip(0..) {
        let flags = u32::from(info.access_flags.bits());
        let descriptor = info.descriptor.to_string();
        let kind = if code(info).is_some() { FunctionKind::Function } else { FunctionKind::Declaration };
        let size = code(info).map_or(0, |code| code.code.len() as u32);
        let function = Function { file, token, kind, size, exported: flags & PUBLIC != 0, ..Function::default() };
        let body = if out.is_outline { Vec::new() } else { ops(&class, info) };
        let added = linker.method(out, method(name.clone(), &info.name, &descriptor), function, body);
        if flags & NATIVE != 0 {
            linker
                .natives
                .push((added, Method { class: name.clone(), name: info.name.to_string(), signature: descriptor }));
        } else if info.name == "main" && !out.is_container {
            out.fact(Topic::StartAt, Fact::new(format!("{name}.main")));
        }
    }
    Ok(())
}

pub(crate) fn listing(bytes: &[u8], function: &Function) -> Result<Vec<Instruction>> {
    let class = cafebabe::parse_class(bytes).map_err(damaged)?;
    if function.kind != FunctionKind::Type {
        return Ok(listed(
            class.methods.get(function.token as usize).map(|info| ops(&class, info)).unwrap_or_default(),
        ));
    }
    let methods = class.methods.iter().map(|info| {
        let Method { name, signature, .. } = method("".into(), &info.name, &info.descriptor.to_string());
        Op::plain(0, format!(".method {}{name}{signature}", modifiers(info.access_flags.bits().into())))
    });
    Ok(listed(fields(&class).into_iter().chain(methods)))
}

fn constant_value(attributes: &[AttributeInfo]) -> Operand {
    let value = |one: &AttributeInfo| {
        if let AttributeData::ConstantValue(value) = &one.data { Some(literal(value)) } else { None }
    };
    attributes.iter().find_map(value).unwrap_or(Operand::None)
}

fn fields(class: &ClassFile) -> Vec<Op> {
    let declared = class.fields.iter().map(|field| {
        let flags = modifiers(field.access_flags.bits().into());
        let kind = type_name(&field.descriptor.to_string());
        Op {
            operand: constant_value(&field.attributes),
            ..Op::plain(0, format!(".field {flags}{kind} {}", field.name))
        }
    });
    declared.collect()
}

fn literal(constant: &LiteralConstant) -> Operand {
    match constant {
        LiteralConstant::Integer(value) => Operand::Number(value.to_string()),
        LiteralConstant::Long(value) => Operand::Number(value.to_string()),
        LiteralConstant::Float(value) => Operand::Number(format!("{value:?}")),
        LiteralConstant::Double(value) => Operand::Number(format!("{value:?}")),
        LiteralConstant::String(text) => Operand::Text((**text).into()),
        LiteralConstant::StringBytes(bytes) => Operand::Text(crate::text::from_bytes(bytes).into()),
    }
}

fn called(kind: ReferenceKind, class: &str, member: &NameAndType) -> Operand {
    Operand::Method(kind, Rc::new(method(class_name(class), &member.name, &member.descriptor)))
}

/// `if_icmpeq` for `IfIcmpeq(7)`, and what is in the brackets.
fn spell(opcode: &Opcode) -> (String, String) {
    let debug = format!("{opcode:?}");
    let (name, rest) = debug.split_once('(').unwrap_or((&debug, ""));
    let mut mnemonic = String::new();
    for (place, letter) in name.char_indices() {
        let starts_word = letter.is_ascii_uppercase() && place > 0 || name[..place].ends_with("const");
        mnemonic.extend(starts_word.then_some('_').into_iter().chain([letter.to_ascii_lowercase()]));
    }
    (mnemonic, rest.trim_end_matches(')').to_lowercase())
}

fn ops(class: &ClassFile, info: &MethodInfo) -> Vec<Op> {
    let Some(code) = code(info) else { return Vec::new() };
    let mut ops = Vec::new();
    for (offset, opcode) in code.bytecode.iter().flat_map(|bytecode| &bytecode.opcodes) {
        use Opcode::*;
        let offset = *offset as u32;
        let (mnemonic, plain) = spell(opcode);
        let label = |jump: &i32| format!("{:04x}", offset.wrapping_add_signed(*jump));
        let field = |kind, member: &MemberRef| {
            Operand::Name(kind, format!("{}.{}", class_name(&member.class_name), member.name_and_type.name).into())
        };
        let switch = |cases: Vec<(i32, i32)>, default: &i32| {
            let arms: String = cases.iter().map(|(key, jump)| format!("{key}: {}, ", label(jump))).collect();
            let operand = Operand::Numbers(cases.iter().map(|(key, _)| key.to_string()).collect());
            Op { operand, ..Op::plain(offset, format!("{mnemonic} {{{arms}default: {}}}", label(default))) }
        };
        let operand = match opcode {
            Getfield(member) | Getstatic(member) => field(ReferenceKind::Read, member),
            Putfield(member) | Putstatic(member) => field(ReferenceKind::Write, member),
            Invokeinterface(to, _) | Invokespecial(to) | Invokestatic(to) | Invokevirtual(to) => {
                called(ReferenceKind::Call, &to.class_name, &to.name_and_type)
            }
            Invokedynamic(site) => {
                let NameAndType { name, descriptor } = &site.name_and_type;
                ops.push(Op::plain(
                    offset,
                    format!("{mnemonic} {name}{}", method("".into(), "", descriptor).signature),
                ));
                ops.extend(bootstrap(class, site.attr_index).map(|operand| Op {
                    offset,
                    text: "  with".into(),
                    operand,
                }));
                continue;
            }
            Ldc(loaded) | LdcW(loaded) | Ldc2W(loaded) => match loaded {
                Loadable::LiteralConstant(constant) => literal(constant),
                Loadable::ClassInfo(name) => Operand::Name(ReferenceKind::Type, class_name(name)),
                Loadable::MethodHandle(to) => called(ReferenceKind::Address, &to.class_name, &to.member_ref),
                Loadable::MethodType(descriptor) => Operand::Text((**descriptor).into()),
                Loadable::Dynamic(dynamic) => Operand::Name(ReferenceKind::Read, (*dynamic.name_and_type.name).into()),
            },
            New(name) => Operand::Name(ReferenceKind::Type, class_name(name)),
            Anewarray(kind) | Checkcast(kind) | Instanceof(kind) | Multianewarray(kind, _) => match kind {
                ObjectArrayType::ArrayType(array) => Operand::Name(ReferenceKind::Type, type_name(&array.to_string())),
                ObjectArrayType::BinaryName(name) => Operand::Name(ReferenceKind::Type, class_name(name)),
            },
            Bipush(_) | Sipush(_) => Operand::Number(plain),
            Lookupswitch(table) => {
                ops.push(switch(table.match_offsets.clone(), &table.default));
                continue;
            }
            Tableswitch(table) => {
                ops.push(switch((table.low..=table.high).zip(table.jumps.iter().copied()).collect(), &table.default));
                continue;
            }
            _ if let Some((_, number)) = mnemonic.split_once("const_").filter(|(_, number)| *number != "null") => {
                Operand::Numbers(vec![number.replace('m', "-")])
            }
            _ => {
                let is_jump = mnemonic.starts_with("if") || matches!(opcode, Goto(_) | Jsr(_));
                let plain = plain.parse().ok().filter(|_| is_jump).map_or(plain, |jump| label(&jump));
                ops.push(Op::plain(offset, if plain.is_empty() { mnemonic } else { format!("{mnemonic} {plain}") }));
                continue;
            }
        };
        ops.push(Op { offset, text: mnemonic.into(), operand });
    }
    ops.extend(code.exception_table.iter().map(|entry| {
        let text = format!(".try {:04x} to {:04x} catch at {:04x}", entry.start_pc, entry.end_pc, entry.handler_pc);
        let caught = entry.catch_type.as_ref().map(|name| Operand::Name(ReferenceKind::Type, class_name(name)));
        Op { operand: caught.unwrap_or(Operand::None), ..Op::plain(entry.handler_pc.into(), text) }
    }));
    ops
}

/// The lambda's body or the constants that a dynamic call is made from.
fn bootstrap<'a>(class: &'a ClassFile, place: u16) -> impl Iterator<Item = Operand> + 'a {
    let entry = class.attributes.iter().find_map(|one| match &one.data {
        AttributeData::BootstrapMethods(all) => all.get(usize::from(place)),
        _ => None,
    });
    entry.into_iter().flat_map(|entry| &entry.arguments).filter_map(|argument| match argument {
        BootstrapArgument::LiteralConstant(constant) => Some(literal(constant)),
        BootstrapArgument::MethodHandle(to) if to.member_ref.descriptor.starts_with('(') => {
            Some(called(ReferenceKind::Callback, &to.class_name, &to.member_ref))
        }
        _ => None,
    })
}
