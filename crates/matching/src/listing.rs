//! The two listings, side by side, with what each address means in its place.

use std::collections::HashMap;

use iced_x86::{FlowControl, Formatter, Instruction, MemorySize, Mnemonic, OpKind, Register};
use native::{Address, Processor, x86_decoder, x86_formatter};
use similar::{Algorithm, DiffOp};
use yaxpeax_arch::{Decoder, U8Reader};

use crate::explain;
use crate::report::{Mark, Row};
use crate::unit::{Content, Form, Piece, Via, number};
use crate::walk::Scene;

/// Stands in for an address while an instruction is formatted.
const STAND_IN: u32 = 0x7e57_ab1e;
const STAND_IN_TEXT: &str = "0x7e57ab1e";
/// The listing holds this many rows before the first difference, and this many in all.
const ROWS: (usize, usize) = (40, 160);
const MAX_BYTES: u64 = 1 << 20;

#[derive(Clone, Default)]
pub(crate) struct Line {
    pub offset: u64,
    pub text: String,
    /// The text without its addresses.
    shape: String,
    /// What it does with its operand.
    pub verb: &'static str,
    /// The size of what it reads, and whether that is a float.
    pub element: Option<(u64, bool)>,
    /// The float that it compares with.
    pub compared: Option<String>,
}

/// What an instruction refers to.
struct Operand {
    name: String,
    /// The first bytes there, if they are constant.
    bytes: Vec<u8>,
    is_immediate: bool,
    /// Where it is in the original. The instruction may hold only an offset, which a register makes into this.
    address: Option<u64>,
}

/// The rebuild's lines, and the original's.
pub(crate) fn both(scene: Scene<'_>, piece: Piece, base: u64) -> (Vec<Line>, Vec<Line>) {
    let unit = scene.unit;
    let original = scene.original;
    let section = &unit.sections[piece.section];
    let code_end = unit.bodies.get(&piece.key()).map_or(piece.end, |body| body.code_end) - piece.start;
    let ours = |at: u64, length: u64, immediate: Option<u64>| {
        let site = section.sites[section.sites_in(piece.start + at..piece.start + at + length)].first()?;
        let landing = unit.landing(site);
        let held = landing.piece.filter(|_| site.via == Via::Direct).map(|it| {
            let section = &unit.sections[it.section];
            let start = it.start.wrapping_add_signed(landing.offset);
            if section.content == Content::Constant {
                section.stored(start..start.saturating_add(16)).to_vec()
            } else {
                Vec::new()
            }
        });
        let name = if site.form == Form::GotBase { "GOT".into() } else { explain::ours(scene, site) };
        Some(Operand {
            name,
            bytes: held.unwrap_or_default(),
            is_immediate: immediate == Some(site.offset - piece.start),
            address: None,
        })
    };
    let known = native::function_containing(&original.functions, base).map(|function| function.end() - base);
    let size = known.unwrap_or(0).clamp(1, MAX_BYTES);
    let size = if known.is_some() { size } else { piece.len() };
    let theirs = |at: u64, length: u64, immediate: Option<u64>| {
        let from = base + at;
        let references = &original.references;
        let rest = &references[references.partition_point(|reference| reference.from < from)..];
        let patch = original.memory.patches_in(from..from + length).first().map(|patch| (patch.address, patch.value));
        let to = rest.iter().take_while(|it| it.from == from).map(|it| it.to).last().or(patch.map(|(_, to)| to))?;
        let bytes = if original.memory.constant(to, 1).is_some() { original.read(to, 16) } else { Vec::new() };
        let holds = |at: u64| original.memory.number(base + at, 4) == Some(to);
        Some(Operand {
            name: explain::original_thing(scene, to),
            bytes,
            is_immediate: immediate.is_some_and(holds),
            address: Some(to),
        })
    };
    let table_size = piece.len() - code_end;
    let their_bytes = original.read(base, size);
    (
        lines(unit.processor, section.stored(piece.start..piece.end.min(piece.start + MAX_BYTES)), code_end, 0, &ours),
        lines(
            unit.processor,
            &their_bytes,
            if table_size > 0 && size >= piece.len() { code_end } else { size },
            base,
            &theirs,
        ),
    )
}

/// Given an instruction's offset and length, and the offset of its immediate.
type Operands<'a> = &'a dyn Fn(u64, u64, Option<u64>) -> Option<Operand>;

fn lines(processor: Processor, bytes: &[u8], code_end: u64, base: u64, operands: Operands) -> Vec<Line> {
    let code = &bytes[..bytes.len().min(code_end as usize)];
    let mut lines =
        if processor == Processor::Aarch64 { aarch64(code, operands) } else { x86(processor, code, base, operands) };
    for (word, offset) in bytes[code.len()..].chunks(4).zip((code.len() as u64..).step_by(4)) {
        let value = operands(offset, 4, None).map_or_else(|| format!("{:#x}", number(word)), |operand| operand.name);
        lines.push(Line { offset, text: format!("dd {value}"), shape: "dd".into(), verb: "has", ..Line::default() });
    }
    lines
}

fn verb(mnemonic: &str) -> &'static str {
    let has = |parts: &[&str]| parts.iter().any(|part| mnemonic.contains(part));
    match mnemonic {
        "call" | "bl" => "calls",
        "jmp" | "b" => "jumps to",
        _ if has(&["com", "cmp"]) => "compares with",
        _ if has(&["mul"]) => "multiplies by",
        _ if has(&["div"]) && !has(&["divr"]) => "divides by",
        _ if has(&["adds", "addp", "fadd"]) => "adds",
        _ if has(&["subs", "subp", "fsub"]) && !has(&["subr"]) => "subtracts",
        _ => "uses",
    }
}

fn element(size: MemorySize) -> Option<(u64, bool)> {
    let info = size.element_type();
    let is_float = matches!(info, MemorySize::Float32 | MemorySize::Float64 | MemorySize::Float80);
    Some((info.size() as u64, is_float)).filter(|(size, _)| (1..=10).contains(size))
}

fn x86(processor: Processor, bytes: &[u8], base: u64, operands: Operands) -> Vec<Line> {
    let mut decoder = x86_decoder(processor, base, bytes);
    let mut formatter = x86_formatter();
    let mut lines = Vec::new();
    // The float that each register was last given. The top of the x87 stack counts as one.
    let mut floats: HashMap<Register, Vec<u8>> = HashMap::new();
    while decoder.can_decode() {
        let mut instruction = decoder.decode();
        let offset = instruction.ip() - base;
        let fields = decoder.get_constant_offsets(&instruction);
        let immediate = fields.has_immediate().then(|| offset + fields.immediate_offset() as u64);
        let mut operand = operands(offset, instruction.len() as u64, immediate);
        // On i386, four bytes may be an offset from the GOT, which the name stands for.
        let is_offset = fields.has_displacement()
            && !instruction.is_ip_rel_memory_operand()
            && instruction.memory_base() != Register::None
            && (processor == Processor::X86_64 || fields.displacement_size() < 4);
        operand.take_if(|it| {
            is_offset && !it.is_immediate && it.address.is_some_and(|at| at != instruction.memory_displacement64())
        });
        let is_branch = matches!(instruction.op0_kind(), OpKind::NearBranch32 | OpKind::NearBranch64);
        let element = element(instruction.memory_size());
        let value = operand
            .as_ref()
            .zip(element)
            .filter(|(_, (_, is_float))| *is_float && instruction.memory_index() == Register::None);
        let value = value.and_then(|(operand, (size, _))| operand.bytes.get(..size as usize).map(<[u8]>::to_vec));
        let mnemonic = format!("{:?}", instruction.mnemonic()).to_lowercase();
        let compared = compared(&instruction, &mnemonic, value.as_deref(), &mut floats);
        let name = match &mut operand {
            Some(operand) => {
                Some(value.as_deref().and_then(explain::float).unwrap_or(std::mem::take(&mut operand.name)))
            }
            None if is_branch => {
                Some(format!("{:+#x}", instruction.near_branch_target().wrapping_sub(base).cast_signed()))
            }
            None => {
                instruction.is_ip_rel_memory_operand().then(|| format!("{:#x}", instruction.ip_rel_memory_address()))
            }
        };
        match &operand {
            _ if is_branch => instruction.set_near_branch64(STAND_IN.into()),
            Some(operand) if operand.is_immediate && fields.immediate_size() == 8 => {
                instruction.set_immediate64(STAND_IN.into())
            }
            Some(operand) if operand.is_immediate => instruction.set_immediate32(STAND_IN),
            _ if name.is_some() && fields.has_displacement() => instruction.set_memory_displacement64(STAND_IN.into()),
            _ => {}
        }
        let mut shape = String::new();
        formatter.format(&instruction, &mut shape);
        let text = shape.replace(STAND_IN_TEXT, name.as_deref().unwrap_or_default());
        let verb =
            if instruction.flow_control() == FlowControl::ConditionalBranch { "jumps to" } else { verb(&mnemonic) };
        lines.push(Line { offset, text, shape, verb, element, compared });
    }
    lines
}

/// Follows constants through registers, so that a zero made by `pxor` is a value like any other.
fn compared(
    instruction: &Instruction,
    mnemonic: &str,
    value: Option<&[u8]>,
    floats: &mut HashMap<Register, Vec<u8>>,
) -> Option<String> {
    let first = instruction.op0_register();
    let second = instruction.op1_register();
    let is_x87 = mnemonic.starts_with('f');
    if mnemonic.contains("com") {
        let held = if is_x87 { floats.get(&Register::ST0) } else { floats.get(&second).or(floats.get(&first)) };
        return explain::float(value.or(held.map(Vec::as_slice))?);
    }
    let given = match instruction.mnemonic() {
        Mnemonic::Fldz => Some(vec![0; 8]),
        Mnemonic::Fld1 => Some(1_f64.to_le_bytes().to_vec()),
        _ if mnemonic.contains("xor") && first == second && first.is_xmm() => Some(vec![0; 8]),
        _ if mnemonic.contains("mov") || mnemonic == "fld" => value.map(<[u8]>::to_vec),
        _ => None,
    };
    match given {
        Some(given) => floats.insert(if is_x87 { Register::ST0 } else { first }, given),
        None if is_x87 && ["fld", "fxch"].contains(&mnemonic) => None,
        None => floats.remove(&if is_x87 { Register::ST0 } else { first }),
    };
    None
}

fn aarch64(bytes: &[u8], operands: Operands) -> Vec<Line> {
    let decoder = yaxpeax_arm::armv8::a64::InstDecoder::default();
    let line = |(bytes, offset): (&[u8], u64)| {
        let word = number(bytes);
        let operand = operands(offset, 4, None);
        let is_page = word & 0x9f00_0000 == 0x9000_0000;
        let address_bits = match word {
            _ if is_page || word & 0x9f00_0000 == 0x1000_0000 => 0x60ff_ffe0,
            _ if word & 0x7c00_0000 == 0x1400_0000 => 0x03ff_ffff,
            _ if word >> 24 == 0x54 || word & 0x7e00_0000 == 0x3400_0000 || word & 0x3b00_0000 == 0x1800_0000 => {
                0x00ff_ffe0
            }
            _ if operand.is_some() && (word & 0x3b00_0000 == 0x3900_0000 || word & 0x1f80_0000 == 0x1100_0000) => {
                0x003f_fc00
            }
            _ => 0,
        };
        let decode = |word: u64| {
            let decoded = decoder.decode(&mut U8Reader::new(&(word as u32).to_le_bytes()));
            decoded.map_or_else(|_| format!(".word {word:#x}"), |instruction| instruction.to_string())
        };
        let shape = decode(word & !address_bits);
        // The size of a load into a vector register.
        let element = (word & 0x3fc0_0000 == 0x3d40_0000 && word >> 31 == 1).then(|| (1 << (word >> 30), true));
        let value = |operand: &Operand| explain::float(operand.bytes.get(..element?.0 as usize)?);
        let text = match operand.filter(|_| !is_page).map(|operand| value(&operand).unwrap_or(operand.name)) {
            _ if is_page => shape.replace("$+0x0", "page"),
            Some(name) if shape.contains("$+0x0") => shape.replace("$+0x0", &name),
            Some(name) => format!("{shape}  ; {name}"),
            None => decode(word),
        };
        Line { offset, verb: verb(shape.split(' ').next().unwrap_or_default()), text, shape, element, compared: None }
    };
    bytes.chunks_exact(4).zip((0..).step_by(4)).map(line).collect()
}

/// `first` is the offset of the difference. Up to there the code is the same, and after it too unless `is_code`.
pub(crate) fn rows(ours: &[Line], theirs: &[Line], base: u64, first: u64, is_code: bool) -> Vec<Row> {
    let alike = ours
        .iter()
        .zip(theirs)
        .take_while(|(one, other)| one.offset == other.offset && (!is_code || one.offset < first))
        .count();
    let mut pairs: Vec<_> = (0..alike).map(|place| (Some(place), Some(place), Mark::Same)).collect();
    let shapes =
        |lines: &[Line]| lines[alike..].iter().take(4 * ROWS.1).map(|line| line.shape.clone()).collect::<Vec<_>>();
    for step in similar::capture_diff_slices(Algorithm::Myers, &shapes(ours), &shapes(theirs)) {
        let mark = if matches!(step, DiffOp::Equal { .. }) { Mark::Same } else { Mark::Changed };
        let mut one = step.old_range().map(|at| at + alike);
        let mut other = step.new_range().map(|at| at + alike);
        pairs.extend(std::iter::from_fn(|| {
            Some((one.next(), other.next(), mark)).filter(|pair| pair.0.or(pair.1).is_some())
        }));
    }
    let explained = pairs.iter().position(|(_, other, _)| other.is_some_and(|at| theirs[at].offset >= first));
    let explained = if is_code { alike } else { explained.unwrap_or(alike) };
    if let Some(pair) = pairs.get_mut(explained) {
        pair.2 = Mark::First;
    }
    let text = |lines: &[Line], place: Option<usize>| place.map(|place| lines[place].text.clone()).unwrap_or_default();
    let row = |(one, other, mark): (Option<usize>, Option<usize>, Mark)| Row {
        address: other.map(|place| Address(base + theirs[place].offset)),
        original: text(theirs, other),
        rebuild: text(ours, one),
        mark,
    };
    pairs.into_iter().skip(explained.saturating_sub(ROWS.0)).take(ROWS.1).map(row).collect()
}
