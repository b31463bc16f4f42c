//! Puts a value where it is used, in place of a variable that only carries it there. Drops what nothing reads.

use super::{Counts, simplify};
use crate::tree::{Expr, Function, Op, Sort, Stmt, change_blocks, change_expressions, each_expression};

/// A statement takes in no more once it has so many operations.
const LONGEST: usize = 24;

struct Inliner {
    counts: Counts,
    is_plain: Vec<bool>,
    is_pinned: Vec<bool>,
    is_changed: bool,
}

/// True if anything changed.
pub fn inline(function: &mut Function) -> bool {
    let mut is_changed = false;
    while drop_unread(function) {
        is_changed = true;
    }
    let mut inliner = Inliner {
        counts: Counts::of(function),
        is_plain: (0..function.variables.len()).map(|variable| function.is_plain(variable)).collect(),
        is_pinned: function.variables.iter().map(|variable| variable.is_pinned).collect(),
        is_changed,
    };
    change_blocks(&mut function.body, &mut |block| {
        inliner.carry_once(block);
        inliner.spread(block);
    });
    change_expressions(&mut function.body, &mut |value| inliner.comma(value));
    inliner.is_changed
}

fn drop_unread(function: &mut Function) -> bool {
    let counts = Counts::of(function);
    let mut is_changed = false;
    change_expressions(&mut function.body, &mut |value| {
        let Some((variable, new)) = value.as_setting() else { return };
        let is_unread = counts.reads[variable] == 0 || new.as_variable() == Some(variable);
        if is_unread && !function.variables[variable].is_pinned {
            let mut effect = new;
            while let (false, [inner]) = (effect.acts(), &effect.operands[..]) {
                effect = inner;
            }
            *value = effect.clone();
            is_changed = true;
        }
    });
    change_blocks(&mut function.body, &mut |block| {
        block.retain(|statement| !matches!(statement, Stmt::Do(value) if !value.has_effects()));
    });
    is_changed
}

/// The expression that a statement works out first, and only once.
fn opening(statement: &mut Stmt) -> Option<&mut Expr> {
    match statement {
        Stmt::Do(value) | Stmt::Return(Some(value)) | Stmt::Switch { value, .. } => Some(value),
        Stmt::If { condition, .. } => Some(condition),
        _ => None,
    }
}

fn replace(within: &mut Expr, variable: usize, value: &Expr) {
    within.change(&mut |it| {
        if it.as_variable() == Some(variable) {
            *it = value.clone();
        }
        simplify(it);
    });
}

/// How often a value may be repeated: a copy, or an address at a fixed distance, any number of times.
fn most_repeats(value: &Expr) -> usize {
    const LONGEST_ADDRESS: usize = 10;
    match (&value.op, &value.operands[..]) {
        (Op::Variable(_), _) => usize::MAX,
        (Op::Add, [base, offset]) if base.as_variable().is_some() && offset.as_number().is_some() => usize::MAX,
        (Op::Add, _) if value.is_steady() && value.count() <= LONGEST_ADDRESS => 2,
        _ => 0,
    }
}

impl Inliner {
    /// The variable that `setting` gives its only value, and that value.
    fn only_setting<'a>(&self, setting: &'a Expr) -> Option<(usize, &'a Expr)> {
        let (variable, value) = setting.as_setting()?;
        let reads_pinned = value.has(&|it| it.as_variable().is_some_and(|read| self.is_pinned[read]));
        let is_only = self.is_plain[variable] && self.counts.writes[variable] == 1;
        (is_only && !reads_pinned && !value.has(&|it| it.op == Op::Assign)).then_some((variable, value))
    }

    /// Moves the value of `setting` into `user`, which comes straight after it, if that is its only use.
    fn carry(&mut self, setting: &Expr, user: &mut Expr) -> bool {
        let Some((variable, value)) = self.only_setting(setting) else { return false };
        let is_short = value.count() == 1 || value.count() + user.count() <= LONGEST;
        if self.counts.reads[variable] != 1
            || !is_short
            || !user.mentions(variable)
            || !keeps_order(user, variable, value)
        {
            return false;
        }
        replace(user, variable, value);
        self.is_changed = true;
        true
    }

    fn carry_once(&mut self, block: &mut Vec<Stmt>) {
        let mut kept: Vec<Stmt> = Vec::new();
        for mut statement in std::mem::take(block) {
            // Its condition comes straight after its body, unless that says `continue`.
            if let Stmt::DoWhile { body, condition } = &mut statement
                && !body.iter().any(|inner| inner.has(&|it| matches!(it, Stmt::Continue)))
                && let Some(Stmt::Do(setting)) = body.last()
                && self.carry(setting, condition)
            {
                body.pop();
            }
            while let Some(user) = opening(&mut statement)
                && let Some(last) = kept.iter().rposition(|it| !matches!(it, Stmt::Comment(_)))
                && let Stmt::Do(setting) = &kept[last]
                && self.carry(setting, user)
            {
                kept.remove(last);
            }
            kept.push(statement);
        }
        *block = kept;
    }

    fn comma(&mut self, value: &mut Expr) {
        if let (Op::Comma, [first, last]) = (&value.op, &mut value.operands[..])
            && self.carry(first, last)
        {
            *value = last.clone();
        }
    }

    /// Repeats a cheap value in each of the statements that follow, for as long as its variables stay as they are.
    fn spread(&mut self, block: &mut Vec<Stmt>) {
        let mut position = 0;
        while position < block.len() {
            let (before, later) = block.split_at_mut(position + 1);
            if let Stmt::Do(setting) = &before[position]
                && let Some((variable, value)) = self.only_setting(setting)
                && self.counts.reads[variable] <= most_repeats(value)
                && let Some(end) = self.last_use(later, variable, value)
            {
                for user in &mut later[..=end] {
                    replace_throughout(user, variable, value);
                }
                let reads = self.counts.reads[variable];
                value.visit(&mut |part| {
                    if let Some(source) = part.as_variable() {
                        self.counts.reads[source] += reads;
                    }
                });
                block.remove(position);
                self.is_changed = true;
            } else {
                position += 1;
            }
        }
    }

    /// The statement by which every read of `variable` has been met, if `value` holds until then.
    fn last_use(&self, later: &[Stmt], variable: usize, value: &Expr) -> Option<usize> {
        /// Keeps the time in step with a block's length.
        const NEAR: usize = 32;
        let mut left = self.counts.reads[variable];
        let changes = |it: &Expr| it.as_setting().is_some_and(|(set, _)| value.mentions(set));
        for (position, statement) in later.iter().take(NEAR).enumerate() {
            let mut reads = 0;
            let mut loads = 0;
            let mut settings = 0;
            each_expression(std::slice::from_ref(statement), &mut |it| {
                reads += usize::from(it.as_variable() == Some(variable));
                loads += usize::from(it.op == Op::Load && it.operands[0].as_variable() == Some(variable));
                settings += usize::from(changes(it));
            });
            // An assignment reads before it writes.
            let sets_last = matches!(statement, Stmt::Do(last) if changes(last));
            // A sum that is no address reads better under its name.
            if statement.has_entrance() || settings > sets_last.into() || value.op == Op::Add && loads < reads {
                return None;
            }
            left = left.checked_sub(reads)?;
            if left == 0 {
                return Some(position);
            }
            if sets_last {
                return None;
            }
        }
        None
    }
}

fn replace_throughout(statement: &mut Stmt, variable: usize, value: &Expr) {
    for user in statement.expressions_mut() {
        replace(user, variable, value);
    }
    for inner in statement.blocks_mut().into_iter().flatten() {
        replace_throughout(inner, variable, value);
    }
}

/// Whether `value`, worked out at the read of `variable` in `user`, does and gives what it would before `user`.
fn keeps_order(user: &Expr, variable: usize, value: &Expr) -> bool {
    let Some(position) = user.operands.iter().position(|operand| operand.mentions(variable)) else { return true };
    let is_sequence = matches!(user.op, Op::LogicalAnd | Op::LogicalOr | Op::Choose | Op::Comma);
    let acts = value.has_effects();
    // A macro may work its operand out twice, or not at all.
    if acts && (matches!(user.op, Op::Form(_)) || is_sequence && position > 0 || user.sort == Sort::Integer(16)) {
        return false;
    }
    for (place, other) in user.operands.iter().enumerate() {
        if place == position || is_sequence && place > position {
            continue;
        }
        // What is assigned to is not read.
        let other = if user.op == Op::Assign && place == 0 { other.operands.first().unwrap_or(other) } else { other };
        if other.has_effects() || acts && !other.is_steady() {
            return false;
        }
    }
    keeps_order(&user.operands[position], variable, value)
}
