//! The nodes, and the classes that pointers among them fall into.

use std::collections::BTreeMap;

use super::uses::Uses;
use crate::tree::Sort;
use crate::types::Type;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nature {
    Unknown,
    Number,
    Pointer,
}

pub struct Value {
    pub sort: Sort,
    pub nature: Nature,
    /// Above zero it is more often read as signed.
    pub votes: i32,
    /// That of a parameter or field that it flows to or from.
    pub name: Option<String>,
    /// It is the address of a block, a symbol or a local. It is in a class of its own.
    pub is_object: bool,
    /// It has been tied to the field that it is read from or written to.
    pub is_tied: bool,
}

/// A call through a pointer: the nodes of its arguments, and of its result.
#[derive(Clone)]
pub struct Called {
    pub arguments: Vec<usize>,
    pub result: usize,
    pub exact: std::rc::Rc<crate::types::Prototype>,
}

#[derive(Default)]
pub struct Class {
    pub uses: Uses,
    /// What its pointers point to, where that is not to be inferred.
    pub known: Option<Type>,
    pub called: Option<Called>,
    pub is_text: bool,
    /// It is to give a stated record its fields.
    pub is_open_record: bool,
    /// The structs of known types that lie in what it points to, by offset.
    pub parts: BTreeMap<u64, Type>,
}

#[derive(Default)]
pub struct Nodes {
    pub values: Vec<Value>,
    leaders: Vec<usize>,
    members: Vec<usize>,
    classes: Vec<Class>,
}

impl Class {
    /// Whether anything is known of what it points to.
    pub fn has_shape(&self) -> bool {
        self.known.is_some() || self.called.is_some() || self.is_open_record || !self.uses.spots.is_empty()
    }
}

impl Nodes {
    pub fn add(&mut self, sort: Sort) -> usize {
        let node = self.values.len();
        self.values.push(Value {
            sort,
            nature: Nature::Unknown,
            votes: 0,
            name: None,
            is_object: false,
            is_tied: false,
        });
        self.leaders.push(node);
        self.members.push(1);
        self.classes.push(Class::default());
        node
    }

    pub fn nature(&self, node: usize) -> Nature {
        self.values[node].nature
    }

    pub fn is_pointer(&self, node: usize) -> bool {
        self.nature(node) == Nature::Pointer
    }

    /// True if it had none.
    pub fn suppose(&mut self, node: usize, nature: Nature) -> bool {
        let is_new = self.nature(node) == Nature::Unknown && nature != Nature::Unknown;
        if is_new {
            self.values[node].nature = nature;
        }
        is_new
    }

    pub fn leader(&self, mut node: usize) -> usize {
        while self.leaders[node] != node {
            node = self.leaders[node];
        }
        node
    }

    pub fn class(&self, node: usize) -> &Class {
        &self.classes[self.leader(node)]
    }

    pub fn class_mut(&mut self, node: usize) -> &mut Class {
        let leader = self.leader(node);
        &mut self.classes[leader]
    }

    pub fn merge(&mut self, a: usize, b: usize) {
        let mut pair = [self.leader(a), self.leader(b)];
        pair.sort_by_key(|leader| self.members[*leader]);
        let [small, large] = pair;
        if small == large {
            return;
        }
        self.leaders[small] = large;
        self.members[large] += self.members[small];
        let taken = std::mem::take(&mut self.classes[small]);
        let class = &mut self.classes[large];
        class.uses.absorb(&taken.uses);
        class.known = class.known.take().or(taken.known);
        class.called = class.called.take().or(taken.called);
        class.is_text |= taken.is_text;
        class.is_open_record |= taken.is_open_record;
    }
}
