//! Gives each web of a variable its own variable. A web is the reads that share a write, with their writes.
//!
//! A register or a decompiler's variable serves many purposes, and each purpose has a type of its own.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::is_final;
use crate::Setting;
use crate::tree::{Expr, Function, Op, Stmt, change_expressions};

/// Where a variable got its value.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Origin {
    Entry,
    /// By the number of the mention.
    Write(u32),
    /// On one of the ways to a meeting of paths.
    Meeting(u32),
}

type Origins = Vec<Origin>;

struct Walker<'a> {
    setting: &'a Setting,
    variables: usize,
    /// For each variable. `None` where control cannot be.
    here: Option<Origins>,
    meetings: Vec<Vec<Origins>>,
    labels: BTreeMap<String, u32>,
    /// The meetings that `break`, `continue` and a `switch` lead to, the innermost last.
    breaks: Vec<u32>,
    continues: Vec<u32>,
    switches: Vec<u32>,
    /// The variable and the origin of each mention. Each is noted in the tree by its place here.
    mentions: Vec<(usize, Origin)>,
    reads: Vec<usize>,
}

/// Sets of a variable's origins that reach one read.
#[derive(Default)]
struct Webs(HashMap<(usize, Origin), Origin>);

pub fn split(function: &mut Function, setting: &Setting) {
    let mut walker = Walker {
        setting,
        variables: function.variables.len(),
        here: Some(vec![Origin::Entry; function.variables.len()]),
        meetings: Vec::new(),
        labels: BTreeMap::new(),
        breaks: Vec::new(),
        continues: Vec::new(),
        switches: Vec::new(),
        mentions: Vec::new(),
        reads: Vec::new(),
    };
    walker.statements(&mut function.body);
    let mut webs = walker.webs();

    let old = function.variables.clone();
    function.variables.truncate(function.parameters);
    let mut numbers = HashMap::new();
    change_expressions(&mut function.body, &mut |value| {
        let Some(mention) = value.node.take() else { return };
        let (variable, origin) = walker.mentions[mention];
        let entry = webs.leader(variable, Origin::Entry);
        let web = if old[variable].is_pinned { entry } else { webs.leader(variable, origin) };
        if web == entry && variable < function.parameters {
            return;
        }
        value.op = Op::Variable(*numbers.entry((variable, web)).or_insert_with(|| {
            let mut own = old[variable].clone();
            own.starts_at_zero = web == entry && !own.is_pinned;
            function.variables.push(own);
            function.variables.len() - 1
        }));
    });
}

impl Webs {
    fn leader(&mut self, variable: usize, origin: Origin) -> Origin {
        let mut leader = origin;
        while let Some(next) = self.0.get(&(variable, leader)).filter(|next| **next != leader) {
            leader = *next;
        }
        if leader != origin {
            self.0.insert((variable, origin), leader);
        }
        leader
    }
}

impl Walker<'_> {
    fn webs(&self) -> Webs {
        let mut webs = Webs::default();
        let mut seen = HashSet::new();
        let mut pending: Vec<_> = self.reads.iter().map(|mention| self.mentions[*mention]).collect();
        while let Some((variable, origin)) = pending.pop() {
            let Origin::Meeting(meeting) = origin else { continue };
            if !seen.insert((variable, meeting)) {
                continue;
            }
            for way in &self.meetings[meeting as usize] {
                let [ours, theirs] = [origin, way[variable]].map(|it| webs.leader(variable, it));
                webs.0.insert((variable, theirs), ours);
                pending.push((variable, way[variable]));
            }
        }
        webs
    }

    fn meeting(&mut self) -> u32 {
        self.meetings.push(Vec::new());
        self.meetings.len() as u32 - 1
    }

    fn branch(&mut self, meeting: u32) {
        self.meetings[meeting as usize].extend(self.here.clone());
    }

    fn jump(&mut self, meeting: Option<u32>) {
        if let Some(meeting) = meeting {
            self.branch(meeting);
        }
        self.here = None;
    }

    /// Goes on from a meeting, to which more ways may be found.
    fn land(&mut self, meeting: u32) {
        self.branch(meeting);
        self.here = Some(vec![Origin::Meeting(meeting); self.variables]);
    }

    /// Goes on from a meeting whose ways are all known.
    fn join(&mut self, meeting: u32) {
        self.branch(meeting);
        let ways = &self.meetings[meeting as usize];
        self.here = ways.first().cloned();
        for (variable, origin) in self.here.iter_mut().flatten().enumerate() {
            if ways.iter().any(|way| way[variable] != *origin) {
                *origin = Origin::Meeting(meeting);
            }
        }
    }

    fn label(&mut self, name: &str) -> u32 {
        if let Some(meeting) = self.labels.get(name) {
            return *meeting;
        }
        let meeting = self.meeting();
        self.labels.insert(name.to_owned(), meeting);
        meeting
    }

    fn statements(&mut self, block: &mut [Stmt]) {
        for statement in block {
            self.statement(statement);
            if is_final(statement, self.setting) {
                self.here = None;
            }
        }
    }

    fn statement(&mut self, statement: &mut Stmt) {
        match statement {
            Stmt::Do(value) | Stmt::Return(Some(value)) => self.expression(value),
            Stmt::If { condition, then, otherwise } => {
                let [other, end] = [self.meeting(), self.meeting()];
                self.condition(condition, other);
                self.statements(then);
                self.jump(Some(end));
                self.join(other);
                self.statements(otherwise);
                self.join(end);
            }
            Stmt::While { condition, step, body } => {
                let [start, end] = [self.meeting(), self.meeting()];
                self.land(start);
                self.condition(condition, end);
                self.repeated(body, end);
                if let Some(step) = step {
                    self.expression(step);
                }
                self.jump(Some(start));
                self.join(end);
            }
            Stmt::DoWhile { body, condition } => {
                let [start, end] = [self.meeting(), self.meeting()];
                self.land(start);
                self.repeated(body, end);
                self.condition(condition, end);
                self.jump(Some(start));
                self.join(end);
            }
            Stmt::Switch { value, body } => self.switch(value, body),
            Stmt::Case(_) => {
                let case = self.meeting();
                let dispatch = self.switches.last().map(|dispatch| self.meetings[*dispatch as usize].clone());
                self.meetings[case as usize].extend(dispatch.unwrap_or_default());
                self.join(case);
            }
            Stmt::Label(name) => {
                let meeting = self.label(name);
                self.land(meeting);
            }
            Stmt::Goto(name) => {
                let meeting = self.label(name);
                self.jump(Some(meeting));
            }
            Stmt::Break => self.jump(self.breaks.last().copied()),
            Stmt::Continue => self.jump(self.continues.last().copied()),
            Stmt::Comment(_) | Stmt::Return(None) => {}
        }
    }

    fn repeated(&mut self, body: &mut [Stmt], end: u32) {
        let next = self.meeting();
        self.breaks.push(end);
        self.continues.push(next);
        self.statements(body);
        self.breaks.pop();
        self.continues.pop();
        self.join(next);
    }

    fn switch(&mut self, value: &mut Expr, body: &mut [Stmt]) {
        let [dispatch, end] = [self.meeting(), self.meeting()];
        self.expression(value);
        if !body.iter().any(|statement| matches!(statement, Stmt::Case(None))) {
            self.branch(end);
        }
        self.jump(Some(dispatch));
        self.breaks.push(end);
        self.switches.push(dispatch);
        self.statements(body);
        self.breaks.pop();
        self.switches.pop();
        self.join(end);
    }

    /// Goes on where `condition` holds. Where it does not, control goes to `otherwise`.
    fn condition(&mut self, condition: &mut Expr, otherwise: u32) {
        let sets = condition.has(&|it| it.op == Op::Assign);
        match (&condition.op, &mut condition.operands[..]) {
            (Op::Number(1..), _) => {}
            (Op::LogicalAnd, [a, b]) if sets => {
                self.condition(a, otherwise);
                self.condition(b, otherwise);
            }
            (Op::LogicalOr, [a, b]) if sets => {
                let [second, holds] = [self.meeting(), self.meeting()];
                self.condition(a, second);
                self.jump(Some(holds));
                self.join(second);
                self.condition(b, otherwise);
                self.join(holds);
            }
            (Op::Comma, [first, last]) => {
                self.expression(first);
                self.condition(last, otherwise);
            }
            _ => {
                self.expression(condition);
                self.branch(otherwise);
            }
        }
    }

    fn expression(&mut self, value: &mut Expr) {
        let is_conditional = matches!(value.op, Op::LogicalAnd | Op::LogicalOr | Op::Choose);
        let may_set = is_conditional && value.has(&|it| it.op == Op::Assign);
        match (&value.op, &mut value.operands[..]) {
            (Op::Variable(variable), _) => {
                let origin = self.here.as_ref().map_or(Origin::Entry, |here| here[*variable]);
                self.reads.push(self.mentions.len());
                value.node = Some(self.mentions.len());
                self.mentions.push((*variable, origin));
            }
            (Op::Assign, [target @ Expr { op: Op::Variable(_), .. }, new]) => {
                self.expression(new);
                self.write(target);
            }
            (_, [first, others @ ..]) if may_set => {
                self.expression(first);
                for other in others {
                    let end = self.meeting();
                    self.branch(end);
                    self.expression(other);
                    self.join(end);
                }
            }
            (_, operands) => {
                for operand in operands {
                    self.expression(operand);
                }
            }
        }
    }

    fn write(&mut self, target: &mut Expr) {
        let Some(variable) = target.as_variable() else { return };
        let origin = Origin::Write(self.mentions.len() as u32);
        target.node = Some(self.mentions.len());
        self.mentions.push((variable, origin));
        if let Some(here) = &mut self.here {
            here[variable] = origin;
        }
    }
}
