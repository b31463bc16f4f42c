//! Rewrites a function so that it does the same with less: one variable for each purpose, and no needless step.

mod control;
mod inline;
pub mod joined;
mod narrow;
mod propagate;
mod simplify;
mod slots;
mod webs;

pub use self::simplify::simplify;
use crate::tree::{Expr, Function, Object, Op, Stmt, change_expressions, each_expression};
use crate::{Manner, Setting};

/// Each round may open the way for the next. Few functions need more.
const ROUNDS: usize = 4;
const SECRET: &str = "__stack_chk_guard";

/// How often each variable is read and set.
struct Counts {
    reads: Vec<usize>,
    writes: Vec<usize>,
}

impl Counts {
    fn of(function: &Function) -> Self {
        let mut mentions = vec![0; function.variables.len()];
        let mut writes = mentions.clone();
        each_expression(&function.body, &mut |value| {
            if let Some(variable) = value.as_variable() {
                mentions[variable] += 1;
            }
            if let Some((variable, _)) = value.as_setting() {
                writes[variable] += 1;
            }
        });
        Self { reads: mentions.iter().zip(&writes).map(|(all, writes)| all - writes).collect(), writes }
    }
}

pub fn tidy(function: &mut Function, setting: &Setting, manner: Manner) {
    settle(function, setting);
    slots::promote(function, manner);
    narrow::narrow(function);
    settle(function, setting);
    narrow::narrow(function);
    control::shape(function);
    inline::inline(function);
    change_expressions(&mut function.body, &mut simplify);
}

fn settle(function: &mut Function, setting: &Setting) {
    change_expressions(&mut function.body, &mut simplify);
    webs::split(function, setting);
    for _ in 0..ROUNDS {
        let mut is_changed = propagate::constants(function);
        is_changed |= inline::inline(function);
        change_expressions(&mut function.body, &mut |value| {
            simplify(value);
            if is_canary(value, setting) {
                *value = Expr::new(Op::Canary, value.sort, []);
                is_changed = true;
            }
        });
        is_changed |= control::prune(function, setting);
        if !is_changed {
            break;
        }
    }
}

fn is_canary(value: &Expr, setting: &Setting) -> bool {
    let (Op::Load, [address]) = (&value.op, &value.operands[..]) else { return false };
    match (&address.op, &address.operands[..]) {
        (Op::Address(Object::Symbol(name), 0), _) => name == SECRET,
        (Op::Add, [base, offset]) if is_thread_pointer(base) => {
            offset.as_number().is_some_and(|offset| Some(offset) == setting.canary)
        }
        _ => false,
    }
}

fn is_thread_pointer(value: &Expr) -> bool {
    matches!(&value.op, Op::Form(form) if form.before == "THREAD_POINTER")
}

/// Whether control never goes on to the next statement.
fn is_final(statement: &Stmt, setting: &Setting) -> bool {
    match statement {
        Stmt::Goto(_) | Stmt::Break | Stmt::Continue | Stmt::Return(_) => true,
        Stmt::Do(Expr { op: Op::Call(name), .. }) => setting.functions[name].never_returns,
        Stmt::Do(Expr { op: Op::Form(form), .. }) => ["__builtin_trap(", "NOT_REBUILT("].contains(&&*form.before),
        _ => false,
    }
}
