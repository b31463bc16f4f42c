//! Runs each form of x86-64 instruction on this processor and as ops, from the same states, and compares the results.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::Path;
use std::process::Command;

use fastrand::Rng;
use iced_x86::{
    Code, CpuidFeature, Decoder, Encoder, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpKind, Register,
    RflagsBits,
};
use native::{Machine, Processor};
use object::{Object, ObjectSection};
use rustc_apfloat::ieee::{Double, X87DoubleExtended};
use rustc_apfloat::{Float as _, FloatConvert};

use super::lift::Instructions;
use super::op::{Kind, Op, Operand, Slot};

const LEAST_THAT_AGREE: usize = 1400;
const STATES_PER_FORM: usize = 96;
const SAMPLES_PER_LIBRARY_FORM: usize = 2;
const CODE_ADDRESS: u64 = 0x1000_0000;
const MEMORY_ADDRESS: u64 = 0x1000_2000;
const SIGILL: u128 = 4;

// A record, as processor_tests.c has it. It starts with what `fxsave` writes.
const X87_CONTROL: Range<usize> = 0..2;
const X87_STATUS: Range<usize> = 2..4;
const X87_IN_USE: usize = 4;
const MXCSR: Range<usize> = 24..28;
const X87: usize = 32;
const VECTORS: usize = 160;
const UPPER_HALVES: usize = 512;
const GENERAL: usize = 768;
const FLAGS: Range<usize> = 896..904;
const SIGNAL: Range<usize> = 904..912;
const MEMORY: Range<usize> = 912..1168;
const CODE: usize = 1168;
const RECORD: usize = 1184;

const FLAG_BITS: [(&str, u32, u32); 7] = [
    ("cf", 0, RflagsBits::CF),
    ("pf", 2, RflagsBits::PF),
    ("af", 4, RflagsBits::AF),
    ("zf", 6, RflagsBits::ZF),
    ("sf", 7, RflagsBits::SF),
    ("df", 10, RflagsBits::DF),
    ("of", 11, RflagsBits::OF),
];
const X87_CONDITION_BITS: [(u32, u32); 3] = [(8, RflagsBits::C0), (10, RflagsBits::C2), (14, RflagsBits::C3)];

/// An instruction's code, and whether it has a memory operand.
type Form = (Code, bool);

fn form(instruction: &Instruction) -> Form {
    (instruction.code(), instruction.op_kinds().any(|kind| kind == OpKind::Memory))
}

/// Whether it is neither a control transfer nor a system instruction, and has a defined result.
fn only_computes(instruction: &Instruction) -> bool {
    use Mnemonic::{Enter, Lar, Lfs, Lgs, Lsl, Lss, Popf, Popfq, Pushf, Pushfq};
    let is_special = |register: Register| register.is_segment_register() || register.is_mm();
    !instruction.is_invalid()
        && instruction.flow_control() == FlowControl::Next
        && !instruction.is_privileged()
        && instruction.code() != Code::Bswap_r16
        && !matches!(instruction.mnemonic(), Enter | Lar | Lfs | Lgs | Lsl | Lss | Popf | Popfq | Pushf | Pushfq)
        && !(0..instruction.op_count()).any(|index| is_special(instruction.op_register(index)))
}

fn add_library_forms(forms: &mut BTreeMap<Form, Vec<Instruction>>) {
    let mut counts = vec![[0; 2]; Code::values().len()];
    for name in ["libc.so.6", "libm.so.6", "libz.so.1"] {
        let found = Command::new("cc").arg(format!("-print-file-name={name}")).output().unwrap();
        let bytes = fs::read(String::from_utf8(found.stdout).unwrap().trim()).expect(name);
        let file = object::File::parse(&*bytes).unwrap();
        for instruction in Decoder::new(64, file.section_by_name(".text").unwrap().data().unwrap(), 0) {
            let (code, has_memory) = form(&instruction);
            let count = &mut counts[code as usize][usize::from(has_memory)];
            *count += 1;
            if *count <= SAMPLES_PER_LIBRARY_FORM && only_computes(&instruction) {
                forms.entry((code, has_memory)).or_default().push(instruction);
            }
        }
    }
}

/// Every run of bytes that can come before an opcode, with and without AVX's prefix.
fn opcode_starts() -> Vec<Vec<u8>> {
    let prefixes: [&[u8]; 8] = [&[], &[0x66], &[0xf2], &[0xf3], &[0x48], &[0x66, 0x48], &[0xf2, 0x48], &[0xf3, 0x48]];
    let maps: [&[u8]; 4] = [&[], &[0x0f], &[0x0f, 0x38], &[0x0f, 0x3a]];
    let mut starts: Vec<_> = prefixes.iter().flat_map(|prefix| maps.map(|map| [*prefix, map].concat())).collect();
    for map in 0xe1..=0xe3 {
        // The second source is register 1, or else register 0 or none.
        for last in (0x70..=0x7f).chain(0xf0..=0xff) {
            starts.push(vec![0xc4, map, last]);
        }
    }
    starts
}

/// Adds every integer and vector form up to AVX2, on two registers, on one register twice, and on memory.
fn add_generated_forms(forms: &mut BTreeMap<Form, Vec<Instruction>>) {
    use CpuidFeature as F;
    let integer = [F::INTEL8086, F::INTEL186, F::INTEL386, F::INTEL486, F::X64, F::CMOV];
    let bits = [F::BMI1, F::BMI2, F::LZCNT, F::POPCNT, F::MOVBE];
    let vector = [F::SSE, F::SSE2, F::SSE3, F::SSSE3, F::SSE4_1, F::SSE4_2, F::AVX, F::AVX2, F::FMA];
    let features = [&integer[..], &bits, &vector].concat();
    let mut seen = BTreeMap::new();
    for start in opcode_starts() {
        let mut bytes = [&start[..], &[0, 0, 0x9c, 0x7f, 0x80, 0xff, 1, 2, 3, 4]].concat();
        for (opcode, field) in (0..=u8::MAX).flat_map(|opcode| (0..8).map(move |field| (opcode, field))) {
            for (way, operand) in [0xc0 | ((field + 3) % 8), 0xc0 | field, 0x06].into_iter().enumerate() {
                bytes[start.len()] = opcode;
                bytes[start.len() + 1] = operand | (field << 3);
                let instruction = Decoder::new(64, &bytes, 0).decode();
                if instruction.is_invalid() || seen.contains_key(&(form(&instruction), way)) {
                    continue;
                }
                let is_wanted = instruction.cpuid_features().iter().all(|feature| features.contains(feature));
                if is_wanted && only_computes(&instruction) {
                    seen.insert((form(&instruction), way), instruction);
                }
            }
        }
    }
    for ((form, _), instruction) in seen {
        let samples = forms.entry(form).or_default();
        samples.push(instruction);
        if instruction.op_kinds().any(|kind| kind == OpKind::Immediate8) {
            for immediate in [0, 1, 2, 3, 4, 5, 6, 7, 9, 0x10, 0x1b, 0x20, 0x6a, 0xe4] {
                let mut other = instruction;
                other.set_immediate8(immediate);
                // A shift by one has its count in its opcode.
                if Encoder::new(64).encode(&other, CODE_ADDRESS).is_ok() {
                    samples.push(other);
                }
            }
        }
    }
}

/// Gives it a memory operand that can be pointed at the scratch memory, and encodes it.
fn encode(instruction: &mut Instruction) -> Vec<u8> {
    instruction.set_segment_prefix(Register::None);
    if form(instruction).1 && instruction.mnemonic() != Mnemonic::Xlatb {
        if instruction.memory_index() == instruction.memory_base() {
            instruction.set_memory_index(Register::None);
            instruction.set_memory_index_scale(1);
        }
        if instruction.memory_base().is_gpr() {
            instruction.set_memory_displacement64(32);
            instruction.set_memory_displ_size(1);
        } else {
            instruction.set_memory_displacement64(MEMORY_ADDRESS + 64);
        }
    }
    let mut encoder = Encoder::new(64);
    encoder.encode(instruction, CODE_ADDRESS).unwrap();
    encoder.take_buffer()
}

fn get(bytes: &[u8]) -> u128 {
    let mut all = [0; 16];
    all[..bytes.len()].copy_from_slice(bytes);
    u128::from_le_bytes(all)
}

fn put(bytes: &mut [u8], value: u128) {
    bytes.copy_from_slice(&value.to_le_bytes()[..bytes.len()]);
}

fn edge_float(random: &mut Rng) -> f64 {
    let edges = [0.0, 0.5, 1.0, 1.5, 2.5, 2f64.powi(31), 2f64.powi(63), 1e-40, 1e-310, f64::INFINITY, f64::NAN];
    let size = if random.bool() { random.choice(edges).unwrap() } else { random.f64() * 1000.0 };
    if random.bool() { size } else { -size }
}

fn edge_integer(random: &mut Rng, bits: usize) -> u128 {
    let sign = 1 << (bits - 1);
    let any = random.u128(..);
    random.choice([0, 0, 1, u128::MAX, sign, sign - 1, 0xff, 0x100, any % 18, any % 70, any]).unwrap()
}

fn fill(random: &mut Rng, bytes: &mut [u8]) {
    for part in bytes.chunks_mut(16) {
        let style = random.u8(..10);
        let size = [1, 2, 4, 8, 8, 8, 4, 8, 8, 8][usize::from(style)];
        for lane in part.chunks_mut(size) {
            let value = match style {
                0..6 => edge_integer(random, size * 8),
                6 => (edge_float(random) as f32).to_bits().into(),
                7 => edge_float(random).to_bits().into(),
                _ => random.u128(..),
            };
            put(lane, value);
        }
    }
}

fn random_state(random: &mut Rng) -> Vec<u8> {
    let mut record = vec![0; RECORD];
    put(&mut record[X87_CONTROL], 0x37f);
    put(&mut record[MXCSR], 0x1f80);
    record[X87_IN_USE] = 0x7f;
    for register in record[X87..VECTORS].chunks_mut(16) {
        let value: X87DoubleExtended = Double::from_bits(edge_float(random).to_bits().into()).convert(&mut false).value;
        put(register, value.to_bits());
    }
    fill(random, &mut record[VECTORS..VECTORS + 256]);
    fill(random, &mut record[UPPER_HALVES..FLAGS.start]);
    fill(random, &mut record[MEMORY]);
    let flags = FLAG_BITS.iter().filter(|_| random.bool()).map(|(_, bit, _)| 1 << bit).sum();
    put(&mut record[FLAGS], flags);
    record
}

fn general(register: Register) -> Range<usize> {
    let start = GENERAL + register.full_register().number() * 8;
    start..start + 8
}

/// The values that registers must have for every access to stay in the scratch memory.
fn pointers(instruction: &Instruction) -> Vec<(Register, u64)> {
    let mut values = Vec::new();
    let tests_a_bit = matches!(instruction.mnemonic(), Mnemonic::Bt | Mnemonic::Btc | Mnemonic::Btr | Mnemonic::Bts);
    if tests_a_bit && form(instruction).1 && instruction.op1_register().is_gpr() {
        values.push((instruction.op1_register(), -75_i64 as u64));
    }
    if instruction.is_string_instruction() {
        values.push((Register::RCX, 3));
    }
    for (place, access) in InstructionInfoFactory::new().info(instruction).used_memory().iter().enumerate() {
        let mut base = (MEMORY_ADDRESS + 64 + 64 * place as u64).wrapping_sub(access.displacement());
        if access.index().is_gpr() {
            values.push((access.index(), 32 / u64::from(access.scale())));
            base -= 32;
        }
        if access.base().is_gpr() {
            values.push((access.base(), base));
        }
    }
    values
}

fn run_on_processor(folder: &Path, records: &[u8]) -> Vec<u8> {
    fs::write(folder.join("records"), records).unwrap();
    let input = fs::File::open(folder.join("records")).unwrap();
    let output = Command::new(folder.join("harness")).stdin(input).output().unwrap();
    assert_eq!(output.stdout.len(), records.len(), "the harness ended with {}", output.status);
    output.stdout
}

/// Runs ops on a record.
struct Interpreter {
    file: Vec<u8>,
    /// Each register's name, its bytes in the file, and its start in a record.
    places: Vec<(String, Slot, usize)>,
    flags: Vec<(Slot, u32)>,
}

impl Interpreter {
    fn new(instructions: &Instructions) -> Self {
        let find = |name: &str| instructions.registers.find(name).expect(name);
        let mut places = Vec::new();
        let mut add = |name: String, start| places.push((name.clone(), find(&name), start));
        add("fpucontrolword".into(), X87_CONTROL.start);
        add("fpustatusword".into(), X87_STATUS.start);
        add("mxcsr".into(), MXCSR.start);
        for index in 0..8 {
            add(format!("st{index}"), X87 + index * 16);
        }
        for (index, name) in "rax rcx rdx rbx rsp rbp rsi rdi r8 r9 r10 r11 r12 r13 r14 r15".split(' ').enumerate() {
            add(name.into(), GENERAL + index * 8);
            add(format!("xmm{index}"), VECTORS + index * 16);
        }
        if is_x86_feature_detected!("avx") {
            for index in 0..16 {
                let name = format!("ymm{index}");
                places.push((name.clone(), find(&name).part(16, 16), UPPER_HALVES + index * 16));
            }
        }
        let flags = FLAG_BITS.iter().map(|(name, bit, _)| (find(name), *bit)).collect();
        Self { file: vec![0; instructions.registers.size()], places, flags }
    }

    fn read(&self, operand: Operand) -> u128 {
        match operand {
            Operand::Slot(slot) => get(&self.file[slot.bytes()]),
            Operand::Number { value, .. } => value.into(),
        }
    }

    fn reach<'a>(&self, record: &'a mut [u8], address: Operand, size: u8) -> Option<&'a mut [u8]> {
        let start = (self.read(address) as u64).checked_sub(MEMORY_ADDRESS)?;
        record[MEMORY].get_mut(start as usize..)?.get_mut(..size.into())
    }

    /// Gives nothing if the ops leave the instruction or the scratch memory.
    fn run(&mut self, ops: &[Op], before: &[u8]) -> Option<Vec<u8>> {
        let mut record = before.to_vec();
        for (_, slot, start) in &self.places {
            self.file[slot.bytes()].copy_from_slice(&record[*start..*start + usize::from(slot.size)]);
        }
        let flags = get(&record[FLAGS]);
        for (slot, bit) in &self.flags {
            put(&mut self.file[slot.bytes()], (flags >> bit) & 1);
        }
        let mut next = 0;
        while let Some(op) = ops.get(next) {
            next += 1;
            match *op {
                Op::Compute { kind, out, a, b } => {
                    let value = kind.apply(self.read(a), self.read(b), a.bits(), u32::from(out.size) * 8);
                    put(&mut self.file[out.bytes()], value);
                }
                Op::Load { out, address } => {
                    let bytes = self.reach(&mut record, address, out.size)?;
                    self.file[out.bytes()].copy_from_slice(bytes);
                }
                Op::Store { address, value } => put(self.reach(&mut record, address, value.size())?, self.read(value)),
                Op::Jump(to) => next = to,
                Op::Branch { condition, when, to } if (self.read(condition) != 0) == when => next = to,
                Op::Leave { to } if self.read(to) == CODE_ADDRESS.into() => next = 0,
                Op::Branch { .. } | Op::Barrier | Op::Nothing => {}
                _ => return None,
            }
        }
        for (_, slot, start) in &self.places {
            record[*start..*start + usize::from(slot.size)].copy_from_slice(&self.file[slot.bytes()]);
        }
        put(&mut record[FLAGS], self.flags.iter().map(|(slot, bit)| get(&self.file[slot.bytes()]) << bit).sum());
        Some(record)
    }

    fn difference(&mut self, sample: &Sample, before: &[u8], real: &[u8]) -> Option<String> {
        let Some(ours) = self.run(&sample.ops, before) else { return Some("the ops go astray".into()) };
        let describe = |name: &str, bytes: Range<usize>| {
            let [before, real, ours] = [before, real, &ours].map(|record| get(&record[bytes.clone()]));
            Some(format!("{name} was {before:x}, is {real:x}, and the ops give {ours:x}"))
        };
        let differs = |bytes: Range<usize>| {
            let [real, ours] = [&real[bytes.clone()], &ours[bytes]];
            real != ours && !(sample.has_floats && differ_only_in_nans(real, ours))
        };
        let x87_top = usize::from((real[X87_STATUS.start + 1] >> 3) & 7);
        for (name, slot, start) in &self.places {
            let bytes = *start..*start + usize::from(slot.size);
            let is_empty =
                (X87..VECTORS).contains(start) && (real[X87_IN_USE] >> ((x87_top + (start - X87) / 16) % 8)) & 1 == 0;
            if *start >= X87 && !is_empty && differs(bytes.clone()) {
                return describe(name, bytes);
            }
        }
        if let Some(start) = MEMORY.step_by(16).find(|start| differs(*start..start + 16)) {
            return describe("memory", start..start + 16);
        }
        let undefined = undefined_flags(&sample.instruction, before);
        let wrong = get(&real[FLAGS]) ^ get(&ours[FLAGS]);
        if let Some((name, ..)) =
            FLAG_BITS.iter().find(|(_, bit, flag)| (wrong >> bit) & 1 == 1 && undefined & flag == 0)
        {
            return describe(name, FLAGS);
        }
        let wrong = get(&real[X87_STATUS]) ^ get(&ours[X87_STATUS]);
        if X87_CONDITION_BITS.iter().any(|(bit, flag)| (wrong >> bit) & 1 == 1 && undefined & flag == 0) {
            return describe("the x87 status", X87_STATUS);
        }
        None
    }
}

fn undefined_flags(instruction: &Instruction, before: &[u8]) -> u32 {
    // SLEIGH leaves out the half carry, which no 64-bit instruction tests.
    let mut flags = instruction.rflags_undefined() | RflagsBits::AF;
    let shifts = matches!(instruction.mnemonic(), Mnemonic::Shl | Mnemonic::Sal | Mnemonic::Shr);
    if shifts && shifts_all_out(instruction, before) {
        flags |= RflagsBits::CF;
    }
    flags
}

fn has_undefined_result(instruction: &Instruction, before: &[u8]) -> bool {
    matches!(instruction.mnemonic(), Mnemonic::Shld | Mnemonic::Shrd) && shifts_all_out(instruction, before)
}

fn shifts_all_out(shift: &Instruction, before: &[u8]) -> bool {
    let is_immediate = shift.op_kinds().any(|kind| kind == OpKind::Immediate8);
    let count = if is_immediate { shift.immediate8() } else { before[general(Register::RCX).start] };
    let size = if form(shift).1 { shift.memory_size().size() } else { shift.op0_register().size() };
    usize::from(count % 32) >= size * 8
}

fn differ_only_in_nans(real: &[u8], ours: &[u8]) -> bool {
    let is_nan = |bytes: &[u8]| match bytes.len() {
        4 => f32::from_bits(get(bytes) as u32).is_nan(),
        8 => f64::from_bits(get(bytes) as u64).is_nan(),
        10 => X87DoubleExtended::from_bits(get(bytes)).is_nan(),
        _ => false,
    };
    let agree = |(real, ours): (&[u8], &[u8])| real == ours || (is_nan(real) && is_nan(ours));
    [4, 8, 10].into_iter().any(|size| real.chunks(size).zip(ours.chunks(size)).all(agree))
}

struct Sample {
    instruction: Instruction,
    text: String,
    ops: Vec<Op>,
    has_floats: bool,
    records: Range<usize>,
}

#[test]
fn every_form_that_can_be_run_agrees_with_the_processor() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("harness.c"), include_str!("processor_tests.c")).unwrap();
    assert!(Command::new("cc").args(["harness.c", "-o", "harness"]).current_dir(&folder).status().unwrap().success());
    let instructions = Instructions::new(Machine { processor: Processor::X86_64, windows: false, go: false }).unwrap();
    let mut forms = BTreeMap::new();
    add_library_forms(&mut forms);
    add_generated_forms(&mut forms);

    let mut random = Rng::with_seed(std::env::var("REPROVE_TEST_SEED").map_or(1, |seed| seed.parse().unwrap()));
    let states: Vec<_> = (0..1000).map(|_| random_state(&mut random)).collect();
    let mut records = Vec::new();
    let mut runnable = Vec::new();
    let mut unknown = Vec::new();
    for ((code, _), found) in &forms {
        let mut samples = Vec::new();
        for mut instruction in found.iter().copied() {
            let bytes = encode(&mut instruction);
            let (length, ops) = instructions.lift(CODE_ADDRESS, &bytes, false);
            if ops.contains(&Op::Unknown) || ops.contains(&Op::System) {
                continue;
            }
            let text = format!("{code:?} `{}`", instructions.text(CODE_ADDRESS, &bytes, false));
            assert_eq!(length, bytes.len() as u64, "{text}");
            let pointers = pointers(&instruction);
            let start = records.len();
            for _ in 0..STATES_PER_FORM.div_ceil(found.len()) {
                let mut record = random.choice(&states).unwrap().clone();
                for (register, value) in &pointers {
                    put(&mut record[general(*register)], (*value).into());
                }
                record[CODE..CODE + bytes.len()].copy_from_slice(&bytes);
                record[RECORD - 1] = bytes.len() as u8;
                records.extend_from_slice(&record);
            }
            let has_floats = ops.iter().any(|op| matches!(op, Op::Compute { kind: Kind::Float(_), .. }));
            samples.push(Sample { instruction, text, ops, has_floats, records: start..records.len() });
        }
        if samples.is_empty() { unknown.push(code.mnemonic()) } else { runnable.push(samples) }
    }

    let results = run_on_processor(folder.path(), &records);
    let mut interpreter = Interpreter::new(&instructions);
    let mut wrong = Vec::new();
    let mut agree = 0;
    let mut skipped = 0;
    'forms: for samples in &runnable {
        let mut compared = 0;
        let mut is_missing = false;
        for sample in samples {
            for start in sample.records.clone().step_by(RECORD) {
                let real = &results[start..start + RECORD];
                let before = &records[start..start + RECORD];
                is_missing |= get(&real[SIGNAL]) == SIGILL;
                if get(&real[SIGNAL]) != 0 || has_undefined_result(&sample.instruction, before) {
                    continue;
                }
                compared += 1;
                if let Some(difference) = interpreter.difference(sample, before, real) {
                    wrong.push(format!("{}: {difference}", sample.text));
                    continue 'forms;
                }
            }
        }
        match compared {
            0 if is_missing => skipped += 1,
            0 => wrong.push(format!("{}: it faults from every state", samples[0].text)),
            _ => agree += 1,
        }
    }
    println!("{agree} forms agree, {} cannot be run, and this processor lacks {skipped}", unknown.len());
    unknown.sort();
    unknown.dedup();
    println!("cannot be run: {unknown:?}");
    assert!(wrong.is_empty(), "{} forms are run wrongly:\n{}", wrong.len(), wrong.join("\n"));
    assert!(agree >= LEAST_THAT_AGREE);
}
