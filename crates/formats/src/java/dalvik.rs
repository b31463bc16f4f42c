//! Dalvik instructions, with what they name.

use std::rc::Rc;

use ddc_dex::DexFile;
use ddc_dex::annotations::EncodedValue;
use ddc_dex::insn::{InsnKind, Payload};
use rustc_hash::FxHashMap;

use super::{method, type_name};
use crate::ReferenceKind;
use crate::bytecode::{Method, Op, Operand};

/// The names in one DEX file, each spelled once.
pub(super) struct Names<'a> {
    dex: &'a DexFile,
    mnemonics: Vec<String>,
    classes: FxHashMap<u32, Rc<str>>,
    methods: FxHashMap<u32, Rc<Method>>,
}

/// A string of the file. The decoder's own form of it loses lone surrogates.
pub(super) fn text(dex: &DexFile, place: u32) -> Operand {
    const STRING_IDS: usize = 60;
    let decoded = dex.string(place);
    let stored = || {
        let word = |at: usize| Some(u32::from_le_bytes(*dex.raw().get(at..)?.first_chunk()?) as usize);
        let counted = dex.raw().get(word(word(STRING_IDS)? + 4 * place as usize)?..)?;
        let start = counted.iter().position(|byte| *byte < 0x80)? + 1;
        counted[start..].split(|byte| *byte == 0).next()
    };
    if decoded.contains(char::REPLACEMENT_CHARACTER)
        && let Some(bytes) = stored()
    {
        return Operand::Text(crate::text::from_bytes(bytes).into());
    }
    Operand::Text(decoded.into())
}

fn registers(all: &[u16]) -> String {
    all.iter().map(|register| format!("v{register}")).collect::<Vec<_>>().join(", ")
}

impl<'a> Names<'a> {
    pub fn new(dex: &'a DexFile) -> Self {
        Self {
            dex,
            mnemonics: super::mnemonics::mnemonics(),
            classes: FxHashMap::default(),
            methods: FxHashMap::default(),
        }
    }

    pub fn class(&mut self, place: u32) -> Rc<str> {
        self.classes.entry(place).or_insert_with(|| type_name(self.dex.type_name(place))).clone()
    }

    pub fn method(&mut self, place: u32) -> Rc<Method> {
        let dex = self.dex;
        let id = self.dex.method(place);
        let class = self.class(id.class_idx);
        let spell = || Rc::new(method(class, dex.string(id.name_idx), &dex.proto_desc(id.proto_idx)));
        self.methods.entry(place).or_insert_with(spell).clone()
    }

    fn field(&mut self, kind: ReferenceKind, place: u32) -> Operand {
        let id = self.dex.field(place);
        Operand::Name(kind, format!("{}.{}", self.class(id.class_idx), self.dex.string(id.name_idx)).into())
    }

    fn kind(&mut self, place: u32) -> Operand {
        Operand::Name(ReferenceKind::Type, self.class(place))
    }

    fn handle(&mut self, place: u32) -> Operand {
        match self.dex.method_handle(place) {
            Some(handle) if handle.is_field => self.field(ReferenceKind::Read, handle.target_id),
            Some(handle) => Operand::Method(ReferenceKind::Callback, self.method(handle.target_id)),
            None => Operand::None,
        }
    }

    /// The code at this offset of the file. Offsets in it count 16-bit units, as dexdump's do.
    pub fn ops(&mut self, offset: u32) -> Vec<Op> {
        let Some(code) = (offset != 0).then(|| self.dex.code_at(offset)).flatten() else { return Vec::new() };
        let total = code.registers_size;
        let inputs = code.ins_size;
        let mut ops = vec![Op::plain(0, format!(".registers {total}, of which the last {inputs} are the arguments"))];
        for insn in &code.insns {
            use InsnKind::*;
            let none = |text: String| (text, Operand::None);
            let before = |all: &[u16], operand| (registers(all) + ",", operand);
            let (operands, operand) = match &insn.kind {
                Nop | ReturnVoid | Unknown => none(String::new()),
                MoveResult { dst: one } | MoveException { dst: one } | Return { src: one } => none(registers(&[*one])),
                MonitorEnter { reg } | MonitorExit { reg } | Throw { reg } => none(registers(&[*reg])),
                Move { dst, src } | ArrayLength { dst, src } | Un { dst, src, .. } => none(registers(&[*dst, *src])),
                Cmp { dst, a, b, .. } | Bin { dst, a, b, .. } => none(registers(&[*dst, *a, *b])),
                AGet { dst: value, array, index, .. } | APut { value, array, index, .. } => {
                    none(registers(&[*value, *array, *index]))
                }
                Goto { target } => none(format!("{target:04x}")),
                If { a, z: true, target, .. } => none(format!("v{a}, {target:04x}")),
                If { a, b, target, .. } => none(format!("v{a}, v{b}, {target:04x}")),
                Const { dst, val, .. } => before(&[*dst], Operand::Number(val.to_string())),
                BinLit { dst, a, lit, .. } => before(&[*dst, *a], Operand::Number(lit.to_string())),
                ConstString { dst, str_idx } => before(&[*dst], text(self.dex, *str_idx)),
                ConstClass { dst, type_idx } | NewInstance { dst, type_idx } | CheckCast { reg: dst, type_idx } => {
                    before(&[*dst], self.kind(*type_idx))
                }
                InstanceOf { dst, src, type_idx } | NewArray { dst, size: src, type_idx } => {
                    before(&[*dst, *src], self.kind(*type_idx))
                }
                IGet { dst, obj, field_idx } => before(&[*dst, *obj], self.field(ReferenceKind::Read, *field_idx)),
                IPut { value, obj, field_idx } => before(&[*value, *obj], self.field(ReferenceKind::Write, *field_idx)),
                SGet { dst, field_idx } => before(&[*dst], self.field(ReferenceKind::Read, *field_idx)),
                SPut { value, field_idx } => before(&[*value], self.field(ReferenceKind::Write, *field_idx)),
                ConstMethodHandle { dst, handle_idx } => before(&[*dst], self.handle(*handle_idx)),
                ConstMethodType { dst, proto_idx } => none(format!("v{dst}, {}", self.dex.proto_desc(*proto_idx))),
                FilledNewArray { regs, type_idx } => (format!("{{{}}},", registers(regs)), self.kind(*type_idx)),
                Invoke { regs, method_idx, .. } => (
                    format!("{{{}}},", registers(regs)),
                    Operand::Method(ReferenceKind::Call, self.method(*method_idx)),
                ),
                InvokeCustom { call_site_idx, regs } => {
                    let arguments = self.dex.call_site(*call_site_idx).into_iter().flat_map(|site| &site.linker_args);
                    let mut named = arguments.filter_map(|argument| match argument {
                        EncodedValue::MethodHandle(handle) => Some(self.handle(*handle)),
                        EncodedValue::String(place) => Some(text(self.dex, *place)),
                        _ => None,
                    });
                    (format!("{{{}}},", registers(regs)), named.next().unwrap_or(Operand::None))
                }
                FillArrayData { reg, payload_pc }
                | PackedSwitch { reg, payload_pc }
                | SparseSwitch { reg, payload_pc } => {
                    let (shown, numbers): (Vec<_>, _) =
                        payload(insn.pc, code.payloads.get(payload_pc)).into_iter().unzip();
                    (format!("v{reg}, {{{}}}", shown.join(", ")), Operand::Numbers(numbers))
                }
            };
            let text = format!("{} {operands}", self.mnemonics[usize::from(insn.op)]).trim_end().to_owned();
            ops.push(Op { offset: insn.pc, text: text.into(), operand });
        }
        for range in &code.tries {
            let Some(handler) = code.handlers.get(range.handler_idx) else { continue };
            let typed = handler.catches.iter().map(|(kind, at)| (self.kind(*kind), *at));
            ops.extend(typed.chain(handler.catch_all.map(|at| (Operand::None, at))).map(|(operand, at)| {
                let start = range.start_addr;
                let end = range.start_addr.wrapping_add(range.insn_count);
                Op { operand, ..Op::plain(at, format!(".try {start:04x} to {end:04x} catch at {at:04x}")) }
            }));
        }
        ops
    }
}

/// Each case or element as it is shown, and its number.
fn payload(from: u32, payload: Option<&Payload>) -> Vec<(String, String)> {
    let case = |key: i64, jump: i32| (format!("{key}: {:04x}", from.wrapping_add_signed(jump)), key.to_string());
    match payload {
        Some(Payload::Packed { first_key, targets }) => {
            (i64::from(*first_key)..).zip(targets).map(|(key, jump)| case(key, *jump)).collect()
        }
        Some(Payload::Sparse { pairs }) => pairs.iter().map(|(key, jump)| case((*key).into(), *jump)).collect(),
        Some(Payload::ArrayData { elem_width: width @ 1..=8, data, .. }) => {
            let spare = 64 - 8 * u32::from(*width);
            let value = |bytes: &[u8]| bytes.iter().rev().fold(0_i64, |all, byte| all << 8 | i64::from(*byte));
            let values =
                data.chunks_exact(usize::from(*width)).map(|bytes| (value(bytes) << spare >> spare).to_string());
            values.map(|value| (value.clone(), value)).collect()
        }
        _ => Vec::new(),
    }
}
