//! A function as a tree. Its values are only bits: each operation says how it reads them, as an instruction does.

use std::rc::Rc;

use crate::types::{Prototype, Sign, Type};

/// Sizes are in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sort {
    Integer(u8),
    Float(u8),
    /// No value, or one that is only handed on.
    Other,
}

/// Something that has an address.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Object {
    /// By its place among the program's blocks of data.
    Block(usize),
    /// A function, or another library's variable.
    Symbol(String),
    /// By its place in [`Function::locals`].
    Local(usize),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    Number(u64),
    Variable(usize),
    Address(Object, i64),
    /// The stack protector's secret.
    Canary,
    Load,
    /// To a variable or a load.
    Assign,
    Comma,
    Call(String),
    /// The first operand is the callee.
    CallThrough(Rc<Prototype>),
    Form(Rc<Form>),
    /// Its operand, as a value of just this type in C.
    Exactly(Type),
    /// The same number as a float, as an integer, or as a float of another size.
    Convert(Type),
    /// The same bits as a float, or as an integer.
    Bits,
    Extend(Sign),
    Truncate,
    Add,
    Subtract,
    Multiply,
    Divide(Sign),
    Remainder(Sign),
    And,
    Or,
    Xor,
    Not,
    Negate,
    ShiftLeft,
    ShiftRight(Sign),
    Equal,
    NotEqual,
    Less(Sign),
    LessOrEqual(Sign),
    LogicalNot,
    LogicalAnd,
    LogicalOr,
    Choose,
}

/// C that is printed as it was read, around its operands: a macro, a built-in function, or a literal.
#[derive(Debug, PartialEq)]
pub struct Form {
    pub before: String,
    pub after: String,
    pub kind: Type,
    pub is_pure: bool,
}

#[derive(Clone, Debug)]
pub struct Expr {
    pub op: Op,
    pub sort: Sort,
    pub operands: Vec<Expr>,
    /// What inference knows this value by.
    pub node: Option<usize>,
}

#[derive(Clone, Debug)]
pub enum Stmt {
    Comment(String),
    Do(Expr),
    If {
        condition: Expr,
        then: Vec<Stmt>,
        otherwise: Vec<Stmt>,
    },
    While {
        condition: Expr,
        step: Option<Expr>,
        body: Vec<Stmt>,
    },
    DoWhile {
        body: Vec<Stmt>,
        condition: Expr,
    },
    Switch {
        value: Expr,
        body: Vec<Stmt>,
    },
    /// `None` is the default.
    Case(Option<u64>),
    Label(String),
    Goto(String),
    Break,
    Continue,
    Return(Option<Expr>),
}

#[derive(Clone, Debug)]
pub struct Variable {
    pub name: String,
    /// As it was declared.
    pub kind: Type,
    pub sort: Sort,
    pub is_volatile: bool,
    /// It is neither split nor replaced by its value.
    pub is_pinned: bool,
    /// It may be read before it is set.
    pub starts_at_zero: bool,
}

/// A local that is reached by its address.
#[derive(Clone, Debug)]
pub struct Local {
    pub name: String,
    pub size: u64,
    /// It holds what the original had on its stack. Any other starts as zeros.
    pub is_frame: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Function {
    pub name: String,
    /// So many of the first variables are its parameters.
    pub parameters: usize,
    pub variables: Vec<Variable>,
    pub locals: Vec<Local>,
    pub body: Vec<Stmt>,
}

pub const TRUTH: Sort = Sort::Integer(4);

pub fn mask(size: u8) -> u64 {
    if size >= 8 { u64::MAX } else { (1 << (size * 8)) - 1 }
}

/// The low `size` bytes of `value`, read as a signed number.
pub fn signed(value: u64, size: u8) -> i64 {
    let unused = 64 - u32::from(size.clamp(1, 8)) * 8;
    (value << unused).cast_signed() >> unused
}

/// Whether it is one of the decompiler's own names, such as `param_1`, `uVar1` or `auStack_28`.
pub fn is_made_up(name: &str) -> bool {
    const STARTS: [&str; 6] = ["local_", "in_", "unaff_", "extraout_", "unnamed_", "param_"];
    let is_number = |rest: &str| rest.trim_start_matches('_').starts_with(|first: char| first.is_ascii_digit());
    let is_numbered = |kind: &&str| name.split_once(kind).is_some_and(|(_, rest)| is_number(rest));
    STARTS.iter().any(|start| name.starts_with(start)) || ["Var", "Stack", "StackX"].iter().any(is_numbered)
}

impl Sort {
    pub fn size(self) -> u8 {
        match self {
            Self::Integer(size) | Self::Float(size) => size,
            Self::Other => 0,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::Float(_))
    }

    pub fn unsigned(self) -> Type {
        match self {
            Self::Integer(size) => Type::Integer(size, Sign::Unsigned),
            Self::Float(size) => Type::Float(size),
            Self::Other => Type::Void,
        }
    }
}

impl PartialEq for Expr {
    fn eq(&self, other: &Self) -> bool {
        self.op == other.op && self.sort == other.sort && self.operands == other.operands
    }
}

impl Expr {
    pub fn new(op: Op, sort: Sort, operands: impl Into<Vec<Self>>) -> Self {
        Self { op, sort, operands: operands.into(), node: None }
    }

    pub fn number(value: u64, size: u8) -> Self {
        Self::new(Op::Number(value & mask(size)), Sort::Integer(size), [])
    }

    /// An operation whose result has the sort of its first operand.
    pub fn binary(op: Op, a: Self, b: Self) -> Self {
        Self::new(op, a.sort, [a, b])
    }

    pub fn assign(target: Self, value: Self) -> Self {
        Self::new(Op::Assign, Sort::Other, [target, value])
    }

    /// The same integer in `size` bytes.
    pub fn resized(self, size: u8, sign: Sign) -> Self {
        match size.cmp(&self.size()) {
            std::cmp::Ordering::Less => Self::new(Op::Truncate, Sort::Integer(size), [self]),
            std::cmp::Ordering::Equal => self,
            std::cmp::Ordering::Greater => Self::new(Op::Extend(sign), Sort::Integer(size), [self]),
        }
    }

    pub fn size(&self) -> u8 {
        self.sort.size()
    }

    pub fn as_number(&self) -> Option<u64> {
        if let Op::Number(value) = self.op { Some(value) } else { None }
    }

    pub fn as_variable(&self) -> Option<usize> {
        if let Op::Variable(variable) = self.op { Some(variable) } else { None }
    }

    /// The variable that it sets, and the value.
    pub fn as_setting(&self) -> Option<(usize, &Self)> {
        match (&self.op, &self.operands[..]) {
            (Op::Assign, [target, value]) => Some((target.as_variable()?, value)),
            _ => None,
        }
    }

    /// Whether its value is always 0 or 1.
    pub fn is_truth(&self) -> bool {
        self.is_comparison() || matches!(self.op, Op::LogicalNot | Op::LogicalAnd | Op::LogicalOr)
    }

    pub fn is_comparison(&self) -> bool {
        matches!(self.op, Op::Equal | Op::NotEqual | Op::Less(_) | Op::LessOrEqual(_))
    }

    /// Whether `holds` is true of it, or of anything in it.
    pub fn has(&self, holds: &impl Fn(&Self) -> bool) -> bool {
        holds(self) || self.operands.iter().any(|operand| operand.has(holds))
    }

    pub fn mentions(&self, variable: usize) -> bool {
        self.has(&|it| it.op == Op::Variable(variable))
    }

    /// Whether this operation, whatever its operands do, changes anything.
    pub fn acts(&self) -> bool {
        match &self.op {
            Op::Assign | Op::Call(_) | Op::CallThrough(_) => true,
            Op::Form(form) => !form.is_pure,
            _ => false,
        }
    }

    pub fn has_effects(&self) -> bool {
        self.has(&Self::acts)
    }

    /// Whether it gives the same anywhere, while its variables stay as they are.
    pub fn is_steady(&self) -> bool {
        !self.has(&|it| it.acts() || matches!(it.op, Op::Load | Op::Divide(_) | Op::Remainder(_)))
    }

    pub fn count(&self) -> usize {
        1 + self.operands.iter().map(Self::count).sum::<usize>()
    }

    /// Visits it, and then everything in it.
    pub fn visit<'a>(&'a self, visitor: &mut impl FnMut(&'a Self)) {
        visitor(self);
        for operand in &self.operands {
            operand.visit(visitor);
        }
    }

    /// Visits everything in it, and then it.
    pub fn change(&mut self, visitor: &mut impl FnMut(&mut Self)) {
        for operand in &mut self.operands {
            operand.change(visitor);
        }
        visitor(self);
    }
}

impl Stmt {
    /// Its own expressions, without those of the statements in it.
    pub fn expressions(&self) -> Vec<&Expr> {
        match self {
            Self::Do(value) | Self::Return(Some(value)) | Self::Switch { value, .. } => vec![value],
            Self::If { condition, .. } | Self::DoWhile { condition, .. } => vec![condition],
            Self::While { condition, step, .. } => [condition].into_iter().chain(step).collect(),
            _ => Vec::new(),
        }
    }

    pub fn expressions_mut(&mut self) -> Vec<&mut Expr> {
        match self {
            Self::Do(value) | Self::Return(Some(value)) | Self::Switch { value, .. } => vec![value],
            Self::If { condition, .. } | Self::DoWhile { condition, .. } => vec![condition],
            Self::While { condition, step, .. } => [condition].into_iter().chain(step).collect(),
            _ => Vec::new(),
        }
    }

    pub fn blocks(&self) -> Vec<&Vec<Self>> {
        match self {
            Self::If { then, otherwise, .. } => vec![then, otherwise],
            Self::While { body, .. } | Self::DoWhile { body, .. } | Self::Switch { body, .. } => vec![body],
            _ => Vec::new(),
        }
    }

    pub fn blocks_mut(&mut self) -> Vec<&mut Vec<Self>> {
        match self {
            Self::If { then, otherwise, .. } => vec![then, otherwise],
            Self::While { body, .. } | Self::DoWhile { body, .. } | Self::Switch { body, .. } => vec![body],
            _ => Vec::new(),
        }
    }

    /// Whether `holds` is true of it, or of a statement in it.
    pub fn has(&self, holds: &impl Fn(&Self) -> bool) -> bool {
        holds(self) || self.blocks().into_iter().flatten().any(|inner| inner.has(holds))
    }

    /// Whether control can come into it from somewhere other than the statement before it.
    pub fn has_entrance(&self) -> bool {
        match self {
            Self::Label(_) | Self::Case(_) => true,
            Self::Switch { .. } => self.has(&|inner| matches!(inner, Self::Label(_))),
            _ => self.blocks().into_iter().flatten().any(Self::has_entrance),
        }
    }
}

pub fn each_statement<'a>(block: &'a [Stmt], visitor: &mut impl FnMut(&'a Stmt)) {
    for statement in block {
        visitor(statement);
        for inner in statement.blocks() {
            each_statement(inner, visitor);
        }
    }
}

/// Visits the blocks in `block`, and then `block`.
pub fn change_blocks(block: &mut Vec<Stmt>, visitor: &mut impl FnMut(&mut Vec<Stmt>)) {
    for statement in block.iter_mut() {
        for inner in statement.blocks_mut() {
            change_blocks(inner, visitor);
        }
    }
    visitor(block);
}

pub fn each_expression<'a>(block: &'a [Stmt], visitor: &mut impl FnMut(&'a Expr)) {
    each_statement(block, &mut |statement| {
        for expression in statement.expressions() {
            expression.visit(visitor);
        }
    });
}

/// Visits each expression after its operands.
pub fn change_expressions(block: &mut Vec<Stmt>, visitor: &mut impl FnMut(&mut Expr)) {
    change_blocks(block, &mut |block| {
        for expression in block.iter_mut().flat_map(Stmt::expressions_mut) {
            expression.change(visitor);
        }
    });
}

impl Variable {
    pub fn new(name: String, kind: Type, sort: Sort) -> Self {
        Self { name, kind, sort, is_volatile: false, is_pinned: sort == Sort::Other, starts_at_zero: false }
    }
}

impl Function {
    pub fn variable(&self, variable: usize) -> Expr {
        Expr::new(Op::Variable(variable), self.variables[variable].sort, [])
    }

    /// Whether a variable holds only what the function's own statements give it.
    pub fn is_plain(&self, variable: usize) -> bool {
        let Variable { is_pinned, starts_at_zero, .. } = self.variables[variable];
        variable >= self.parameters && !is_pinned && !starts_at_zero
    }
}
