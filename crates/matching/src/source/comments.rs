//! Address comments, in reccmp's form: `// FUNCTION: MODULE 0x401000` above what it names.

use native::Address;
use serde::{Deserialize, Serialize};

use super::tokens::{Class, Token, closing, tokens};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Marker {
    /// Also `TEMPLATE` and `SYNTHETIC`.
    Function,
    /// It names a function that is not rebuilt yet.
    Stub,
    Library,
    Global,
    /// A `GLOBAL` that only says where the variable is.
    Declared,
    Vtable,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Comment {
    pub marker: Marker,
    pub module: String,
    pub address: u64,
    pub file: String,
    pub line: usize,
    /// Qualified, or a symbol. Empty if nothing that follows could be read as a declaration.
    pub name: String,
    /// As declared, for a function.
    pub parameters: Option<Vec<String>>,
    pub is_const: bool,
    pub is_static: bool,
    /// For a table of virtual functions: the base class that it serves.
    pub base: Option<String>,
}

/// Words before a parenthesis that is not a function's.
const ATTRIBUTES: [&str; 7] =
    ["__attribute__", "__declspec", "alignas", "_Alignas", "decltype", "__typeof__", "typeof"];

/// `Some(None)` for a marker that names nothing to compare.
fn marker(text: &str) -> Option<Option<(Marker, &str, u64, &str)>> {
    let (word, rest) = text.trim_start_matches('/').trim().split_once(':')?;
    let mut words = rest.split_whitespace();
    let module = words.next()?;
    let address = words.next()?;
    let Address(address) = address.parse().ok()?;
    let marker = match word.trim_end() {
        "FUNCTION" | "TEMPLATE" | "SYNTHETIC" => Marker::Function,
        "STUB" => Marker::Stub,
        "LIBRARY" => Marker::Library,
        "GLOBAL" => Marker::Global,
        "VTABLE" => Marker::Vtable,
        "STRING" | "LINE" => return Some(None),
        _ => return None,
    };
    Some(Some((marker, module, address, words.next().unwrap_or_default())))
}

/// Every address comment in a file.
pub fn comments(file: &str, bytes: &[u8]) -> Vec<Comment> {
    let is_wide = bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff");
    let has = |word: &&str| memchr::memmem::find(bytes, word.as_bytes()).is_some();
    if !is_wide && !["FUNCTION", "TEMPLATE", "SYNTHETIC", "STUB", "LIBRARY", "GLOBAL", "VTABLE"].iter().any(has) {
        return Vec::new();
    }
    let text = super::decode(bytes);
    let tokens = tokens(&text);
    let mut found = Vec::new();
    // The namespace or class that each open brace belongs to.
    let mut scopes = Vec::<Option<String>>::new();
    let mut statement = 0;
    for (at, token) in tokens.iter().enumerate() {
        match (token.class, token.text) {
            (Class::Mark, "{") => scopes.push(scope_name(&code(&tokens[statement..at]))),
            (Class::Mark, "}") => drop(scopes.pop()),
            (Class::Comment, text) => {
                let Some(Some((marker, module, address, extra))) = marker(text) else { continue };
                let file = file.to_owned();
                let module = module.to_owned();
                let line = token.line;
                let base = Some(extra.to_owned())
                    .filter(|base| marker == Marker::Vtable && !base.is_empty() && base != "SYMBOL");
                let name = String::new();
                let parameters = None;
                let mut comment = Comment {
                    marker,
                    module,
                    address,
                    file,
                    line,
                    name,
                    parameters,
                    is_const: false,
                    is_static: false,
                    base,
                };
                let must_be_named =
                    marker == Marker::Library || !text.contains("FUNCTION") && marker == Marker::Function;
                comment.read(&tokens[at + 1..], &scopes, must_be_named);
                found.push(comment);
            }
            _ => {}
        }
        if token.class == Class::Mark && [";", "{", "}"].contains(&token.text) {
            statement = at + 1;
        }
    }
    found
}

fn code<'a>(tokens: &[Token<'a>]) -> Vec<Token<'a>> {
    tokens.iter().copied().filter(|token| !matches!(token.class, Class::Comment | Class::Directive)).collect()
}

/// The name in the head of a namespace or a class.
fn scope_name(head: &[Token]) -> Option<String> {
    let keyword = head.iter().rposition(|token| ["namespace", "class", "struct", "union"].contains(&token.text))?;
    let rest = &head[keyword + 1..];
    let rest = &rest[..rest.iter().position(|token| token.text == ":" || token.text == "final").unwrap_or(rest.len())];
    let is_head = rest.last()?.class == Class::Word
        && !head.iter().any(|token| token.text == "=")
        && rest.last()?.text != "const";
    is_head.then(|| name_before(rest, rest.len()))
}

/// The qualified name that ends before `end`.
fn name_before(tokens: &[Token], end: usize) -> String {
    let mut start = end;
    loop {
        if start > 0 && tokens[start - 1].text == ">" {
            start = tokens[..start].iter().rposition(|token| token.text == "<").unwrap_or(start);
        }
        start -= usize::from(start > 0 && tokens[start - 1].class == Class::Word);
        start -= usize::from(start > 0 && tokens[start - 1].text == "~");
        if start < 2
            || tokens[start - 1].text != "::"
            || !(tokens[start - 2].class == Class::Word || tokens[start - 2].text == ">")
        {
            return tokens[start..end].iter().map(|token| token.text).collect();
        }
        start -= 1;
    }
}

impl Comment {
    /// Reads the name from what follows: a comment of its own, or else a declaration.
    fn read(&mut self, rest: &[Token], scopes: &[Option<String>], must_be_named: bool) {
        let stacked =
            rest.iter().take_while(|token| token.class == Class::Comment && marker(token.text).is_some()).count();
        let line = stacked.checked_sub(1).map_or(self.line, |last| rest[last].line);
        if let Some(next) = rest.get(stacked).filter(|token| token.class == Class::Comment && token.line == line + 1) {
            let text = next.text.trim();
            // A remark stands directly above its code, and a name is followed by something else.
            let after = rest[stacked..].iter().zip(next.line..).find(|(token, line)| {
                token.class != Class::Comment || token.line != *line || marker(token.text).is_some()
            });
            let is_above_code = after.is_some_and(|(token, line)| {
                token.line == line && matches!(token.class, Class::Word | Class::Mark) && token.text != "}"
            });
            let is_symbol = (text.starts_with('?') || text.starts_with("_Z")) && !text.contains(' ');
            if must_be_named || is_symbol || !is_above_code {
                let class = text
                    .strip_prefix("class ")
                    .or(text.strip_prefix("struct "))
                    .filter(|_| self.marker == Marker::Vtable);
                self.name = class.unwrap_or(text).to_owned();
                return;
            }
        }
        let ends = |token: &Token| token.class == Class::Mark && [";", "{", "}"].contains(&token.text);
        let head = code(&rest[..rest.iter().take(2000).position(ends).unwrap_or(0)]);
        self.is_static = head.iter().any(|token| token.text == "static");
        let has = |word: &str| head.iter().any(|token| token.text == word);
        if self.marker == Marker::Global && has("extern") && !has("=") {
            self.marker = Marker::Declared;
        }
        let name = match self.marker {
            Marker::Vtable => scope_name(&head),
            Marker::Global | Marker::Declared => variable(&head),
            _ => self.function(&head),
        };
        let Some(name) = name.filter(|name| !name.is_empty()) else { return };
        // A variable in a function is known by its own name.
        let outer = scopes
            .iter()
            .flatten()
            .filter(|_| self.marker != Marker::Global || scopes.last().is_some_and(Option::is_some));
        self.name = outer.map(|scope| format!("{scope}::")).chain([name]).collect();
    }

    fn function(&mut self, head: &[Token]) -> Option<String> {
        let mut at = 0;
        let mut found = None;
        while at < head.len() && !(found.is_some() && [":", "-", "="].contains(&head[at].text)) {
            if head[at].text == "operator" {
                let open = at + 2 + head.get(at + 2..)?.iter().position(|token| token.text == "(")?;
                let symbol: String = head[at + 1..open].iter().map(|token| token.text).collect();
                found = Some((name_before(head, at + 1) + &symbol, open));
                break;
            }
            if head[at].text != "(" || at == 0 {
                at += 1;
                continue;
            }
            let before = head[at - 1];
            let close = closing(head, at);
            let next = head.get(at + 1).map_or("", |token| token.text);
            // A function that returns a pointer to a function has its name inside.
            if next == "*" && found.is_none() {
                at += 1;
                continue;
            }
            // A macro for the return type, such as API(int), has the real name after it.
            let is_macro = |name: &String| !name.chars().any(char::is_lowercase);
            let is_name = (before.class == Class::Word || before.text == ">") && !ATTRIBUTES.contains(&before.text);
            let opens = |at: usize| head.get(at).is_some_and(|token| token.text == "(");
            // A name in brackets, which keeps a macro of that name away.
            let is_wrapped = close == at + 2 && opens(close + 1) && !opens(closing(head, close + 1) + 1);
            if found.as_ref().is_none_or(|(name, _)| is_macro(name)) {
                if is_wrapped && !ATTRIBUTES.contains(&before.text) {
                    found = Some((next.to_owned(), close + 1));
                } else if is_name && !["throw", "noexcept"].contains(&before.text) {
                    found = Some((name_before(head, at), at));
                }
            }
            at = close + 1;
        }
        let (name, open) = found?;
        let close = closing(head, open);
        let mut depth = 0;
        let mut parameters = vec![String::new()];
        for token in head.get(open + 1..close)? {
            depth +=
                i32::from(["(", "<", "["].contains(&token.text)) - i32::from([")", ">", "]"].contains(&token.text));
            match parameters.last_mut() {
                Some(last) if token.text != "," || depth > 0 => *last += &format!("{} ", token.text),
                _ => parameters.push(String::new()),
            }
        }
        parameters.retain(|parameter| !["", "void"].contains(&parameter.trim()));
        (self.parameters, self.is_const) =
            (Some(parameters), head.get(close + 1).is_some_and(|token| token.text == "const"));
        Some(name)
    }
}

fn variable(head: &[Token]) -> Option<String> {
    let mut at = 0;
    while at < head.len() {
        match head[at].text {
            "(" if at > 0 && ATTRIBUTES.contains(&head[at - 1].text) => at = closing(head, at),
            "(" if head[at..closing(head, at)].iter().any(|token| token.text == "*")
                && head.get(closing(head, at) + 1).is_some_and(|next| ["(", "["].contains(&next.text)) => {}
            "(" | ")" | "[" | "=" => break,
            _ => {}
        }
        at += 1;
    }
    let head = &head[..at.min(head.len())];
    let end = head.iter().rposition(|token| token.text == "__attribute__").filter(|_| head[head.len() - 1].text == ")");
    Some(name_before(head, end.unwrap_or(head.len())))
}

#[cfg(test)]
mod tests {
    use super::comments;

    #[test]
    fn the_name_is_read_from_whatever_follows_the_comment() {
        for (marker, text, name) in [
            ("FUNCTION", "static const char *f(int a,\n int b) {}", "f"),
            ("FUNCTION", "// a remark\nint __stdcall g(void) {}", "g"),
            ("FUNCTION", "// FUNCTION: OTHER 0x2\nA::B::B(int x) : y(x) {}", "A::B::B"),
            ("FUNCTION", "Shape::~Shape() {}", "Shape::~Shape"),
            ("FUNCTION", "bool A::operator==(const A &a) const {}", "A::operator=="),
            ("FUNCTION", "int A::operator()(int) {}", "A::operator()"),
            ("FUNCTION", "__attribute__((noinline)) API(int) h(int x) {}", "h"),
            ("FUNCTION", "void (*pick(int n))(int) {}", "pick"),
            ("FUNCTION", "int (lua_gettop) (State *L) {}", "lua_gettop"),
            ("FUNCTION", "int old(a, b) int a; int b; {}", "old"),
            ("FUNCTION", "// Inline::name\n\nint other(void) {}", "Inline::name"),
            ("TEMPLATE", "// List<A *>::add\nint other(void) {}", "List<A *>::add"),
            ("GLOBAL", "// STRING: M 0x2\nconst char *A::name = \"x\";", "A::name"),
            ("GLOBAL", "static int table[2][3] = {};", "table"),
            ("GLOBAL", "int (*hook)(int);", "hook"),
            ("VTABLE", "// SIZE 0x10\nclass API Circle : public Shape {};", "Circle"),
        ] {
            let found = comments("a.cc", format!("\u{feff}// {marker}: M 0x10\r\n{text}").as_bytes());
            assert_eq!((found[0].name.as_str(), found[0].address, found[0].line), (name, 0x10, 1), "{text}");
        }
        let inside = "namespace n { struct A : B { void f() { if (1) {} }\n// FUNCTION: M 0x1\nint g(int a, char *b) const {} }; }";
        let found = &comments("a.h", inside.as_bytes())[0];
        assert_eq!(
            (found.name.as_str(), found.parameters.as_ref().map(Vec::len), found.is_const),
            ("n::A::g", Some(2), true)
        );
    }

    #[test]
    fn any_jumble_of_tokens_is_read_without_a_panic() {
        let parts = [
            "// FUNCTION: M 0x1\n",
            "// GLOBAL: M 0x1\n",
            "// VTABLE: M 0x1\n",
            "(",
            ")",
            "{",
            "}",
            ";",
            "::",
            "<",
            ">",
            "operator",
            "class ",
            "é",
            "\"",
            "R\"",
            "'",
            "\\",
            "/*",
            "#",
            "\n",
            "*",
            "~",
            "a ",
            "__attribute__",
            "asm",
        ];
        let mut seed = 1_u64;
        for _ in 0..20_000 {
            let mut pick = || {
                seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
                parts[(seed >> 33) as usize % parts.len()]
            };
            let text: String = (0..10).map(|_| pick()).collect();
            assert!(comments("a.cc", text.as_bytes()).len() <= text.matches("0x1").count());
            super::super::assembly::find("a.cc", &text, true);
        }
    }
}
