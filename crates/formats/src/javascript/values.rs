//! What names and properties stand for, as far as that can be told without running anything.
//!
//! A node is a variable, a literal, or a property of another node. An instance is its class's prototype, and what
//! a function returns is its property `()`. Whatever is given two different values stands for neither.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

pub(super) type Node = u32;

/// Its properties are the global variables.
pub(super) const GLOBAL: Node = 0;
/// Its properties are the exports of modules outside the target.
pub(super) const OUTSIDE: Node = 1;
/// Stands in text for a part that is not known.
pub(super) const UNKNOWN_PART: &str = "${…}";
/// How many steps one question may take, since aliases can go round in circles.
const FUEL: u32 = 200;

#[derive(Clone, Default, PartialEq)]
pub(super) enum Value {
    #[default]
    Unknown,
    Ambiguous,
    Function(u32),
    Alias(Node),
    Text(Rc<str>),
    /// Pieces of text, and what goes between them.
    Joined(Rc<[Option<Node>]>, &'static str),
}

struct Entry {
    parent: Option<Node>,
    key: u32,
    value: Value,
}

pub(super) struct Values {
    entries: Vec<Entry>,
    children: FxHashMap<(Node, u32), Node>,
    keys: Vec<Rc<str>>,
    key_numbers: FxHashMap<Rc<str>, u32>,
    /// The properties of each object literal, in order.
    listed: FxHashMap<Node, Vec<Node>>,
    /// Where else a node's properties come from: a base class, what is spread into it, or the modules that it exports all of.
    bases: FxHashMap<Node, Vec<Node>>,
}

impl Default for Values {
    fn default() -> Self {
        let (entries, children, keys, key_numbers, listed, bases) = Default::default();
        let mut values = Self { entries, children, keys, key_numbers, listed, bases };
        for _ in [GLOBAL, OUTSIDE] {
            values.root("", Value::Unknown);
        }
        values
    }
}

impl Values {
    fn number(&mut self, key: &str) -> u32 {
        if let Some(known) = self.key_numbers.get(key) {
            return *known;
        }
        let key: Rc<str> = key.into();
        self.keys.push(key.clone());
        *self.key_numbers.entry(key).or_insert(self.keys.len() as u32 - 1)
    }

    pub fn root(&mut self, name: &str, value: Value) -> Node {
        let key = self.number(name);
        self.entries.push(Entry { parent: None, key, value });
        self.entries.len() as Node - 1
    }

    pub fn child(&mut self, parent: Node, key: &str) -> Node {
        let key = self.number(key);
        self.numbered_child(parent, key)
    }

    fn numbered_child(&mut self, parent: Node, key: u32) -> Node {
        *self.children.entry((parent, key)).or_insert_with(|| {
            self.entries.push(Entry { parent: Some(parent), key, value: Value::Unknown });
            self.entries.len() as Node - 1
        })
    }

    pub fn value(&self, node: Node) -> &Value {
        &self.entries[node as usize].value
    }

    pub fn key(&self, node: Node) -> Rc<str> {
        self.keys[self.entries[node as usize].key as usize].clone()
    }

    pub fn parent(&self, node: Node) -> Option<Node> {
        self.entries[node as usize].parent
    }

    pub fn set(&mut self, node: Node, value: Value) {
        let slot = &mut self.entries[node as usize].value;
        *slot = if *slot == Value::Unknown || *slot == value { value } else { Value::Ambiguous };
    }

    pub fn inherit(&mut self, node: Node, base: Node) {
        self.bases.entry(node).or_default().push(base);
    }

    pub fn base(&self, node: Node) -> Option<Node> {
        self.bases.get(&node)?.first().copied()
    }

    pub fn define(&mut self, object: Node, key: &str, value: Value) {
        let property = self.child(object, key);
        self.set(property, value);
        self.listed.entry(object).or_default().push(property);
    }

    pub fn open_literal(&mut self, object: Node) {
        self.listed.entry(object).or_default();
    }

    /// The properties that the object literal behind `node` was written with, and then those that are spread into it.
    pub fn properties(&mut self, node: Node) -> Vec<Node> {
        self.known_properties(node).0
    }

    /// The same, and whether the object has no others.
    pub fn known_properties(&mut self, node: Node) -> (Vec<Node>, bool) {
        let mut all = Vec::new();
        let mut keys = FxHashSet::default();
        let mut is_whole = true;
        let mut pending = vec![node];
        for _ in 0..FUEL {
            let Some(object) = pending.pop().map(|node| self.resolve(node)) else { break };
            let own = self.listed.get(&object);
            is_whole &= own.is_some();
            all.extend(own.into_iter().flatten().filter(|one| keys.insert(self.entries[**one as usize].key)));
            pending.extend(self.bases.get(&object).into_iter().flatten().take(FUEL as usize));
        }
        (all, is_whole && pending.is_empty())
    }

    /// Gives a property its value, on whatever its object stands for.
    pub fn assign(&mut self, property: Node, value: Node) {
        let Some(holder) = self.parent(property).map(|parent| self.resolve(parent)) else { return };
        let property = self.numbered_child(holder, self.entries[property as usize].key);
        if self.resolve(property) != self.resolve(value) {
            self.set(property, Value::Alias(value));
        }
    }

    pub fn resolve(&mut self, node: Node) -> Node {
        self.resolve_within(node, &mut { FUEL })
    }

    fn resolve_within(&mut self, mut node: Node, fuel: &mut u32) -> Node {
        while *fuel > 0 {
            *fuel -= 1;
            if let Some(parent) = self.parent(node) {
                let holder = self.resolve_within(parent, fuel);
                node = self.property(holder, self.entries[node as usize].key, fuel);
            }
            match self.value(node) {
                Value::Alias(to) => node = *to,
                _ => break,
            }
        }
        node
    }

    fn property(&mut self, holder: Node, key: u32, fuel: &mut u32) -> Node {
        let mut owner = Some(holder);
        let mut waiting = Vec::new();
        while let Some(at) = owner.filter(|_| *fuel > 0) {
            match self.children.get(&(at, key)) {
                Some(known) if *self.value(*known) != Value::Unknown => return *known,
                _ => waiting.extend(self.bases.get(&at).into_iter().flatten().take(FUEL as usize)),
            }
            owner = waiting.pop().map(|base| self.resolve_within(base, fuel));
        }
        // CommonJS exports are their own default export.
        if &*self.keys[key as usize] == "default" { holder } else { self.numbered_child(holder, key) }
    }

    pub fn function(&mut self, node: Node) -> Option<u32> {
        let node = self.resolve(node);
        if let Value::Function(function) = self.value(node) { Some(*function) } else { None }
    }

    /// The constructor of a class, which may be its base's.
    pub fn constructor(&mut self, class: Node) -> Option<u32> {
        let instance = *self.children.get(&(class, *self.key_numbers.get("prototype")?))?;
        let constructor = self.child(instance, "constructor");
        self.function(constructor)
    }

    pub fn text(&mut self, node: Node) -> Option<String> {
        self.text_within(node, &mut { FUEL })
    }

    fn text_within(&mut self, node: Node, fuel: &mut u32) -> Option<String> {
        let node = self.resolve_within(node, fuel);
        match self.value(node).clone() {
            Value::Text(text) => Some(text.chars().take(500).collect()),
            Value::Joined(pieces, between) if *fuel > 0 => {
                let texts: Vec<_> = pieces.iter().map(|piece| self.text_within((*piece)?, fuel)).collect();
                let shown: Vec<_> = texts.iter().map(|text| text.as_deref().unwrap_or(UNKNOWN_PART)).collect();
                texts.iter().any(Option::is_some).then(|| shown.join(between))
            }
            _ => None,
        }
    }

    /// The dotted way to a node, and whether that starts outside the target.
    pub fn path(&self, node: Node) -> (String, bool) {
        let way: Vec<_> = std::iter::successors(Some(node), |node| self.parent(*node)).take(12).collect();
        let mut path = String::new();
        for key in way.iter().rev().map(|node| self.key(*node)).filter(|key| !key.is_empty()) {
            path.extend((!path.is_empty() && &*key != "()").then_some('.'));
            path += &key;
        }
        (path, matches!(way[..], [_, .., GLOBAL | OUTSIDE]))
    }
}
