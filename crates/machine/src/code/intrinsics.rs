//! What SLEIGH only names, spelled out in plain ops. An operation that is not here cannot be run.

use super::lift::{Builder, number};
use super::op::{Kind, Op, Operand, Slot};

pub fn expand(builder: &mut Builder, name: &str, out: Option<Slot>, inputs: &[Operand]) -> Option<()> {
    let op = match name {
        "UNLOCK" | "setISAMode" | "Hint_Prefetch" | "prefetch" => Op::Nothing,
        "LOCK" | "DataMemoryBarrier" | "DataSynchronizationBarrier" | "SYNC" | "sync" => Op::Barrier,
        "invalidInstructionException"
        | "SoftwareBreakpoint"
        | "UndefinedInstructionException"
        | "software_udf"
        | "trap" => Op::Trap,
        _ => return lanes(builder, name, out?, inputs),
    };
    builder.ops.push(op);
    Some(())
}

fn lanes(builder: &mut Builder, name: &str, out: Slot, inputs: &[Operand]) -> Option<()> {
    let size = match name {
        "psubusb" => 1,
        "psubusw" => 2,
        _ => return None,
    };
    let &[a, b] = inputs else { return None };
    for skipped in (0..out.size).step_by(size.into()) {
        let x = a.part(skipped, size);
        let y = b.part(skipped, size);
        let fits = builder.value(Kind::LessOrEqual, size, y, x)?;
        let kept = builder.value(Kind::Subtract, size, number(0, size), fits)?;
        let difference = builder.value(Kind::Subtract, size, x, y)?;
        builder.compute(Kind::And, out.part(skipped, size), difference, kept)?;
    }
    Some(())
}
