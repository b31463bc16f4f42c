//! Finds assembly in C and C++. This stops shortcuts, not a determined cheat.

use std::collections::BTreeSet;

use super::tokens::{Class, Token, closing, tokens};

const KEYWORDS: [&str; 6] = ["asm", "_asm", "__asm", "__asm__", "__emit", "__emit__"];
const QUALIFIERS: [&str; 7] = ["volatile", "__volatile", "__volatile__", "inline", "__inline", "__inline__", "goto"];

/// The file that a directive such as `# 12 "name"` or `#line 12 "name"` says follows.
fn marked_file(directive: &str) -> Option<(usize, &str)> {
    let (line, rest) = directive.trim_start().trim_start_matches("line").trim_start().split_once([' ', '\t'])?;
    Some((line.parse().ok()?, rest.split('"').nth(1)?))
}

/// Sources are compiled by relative paths, so an absolute one is the toolchain's.
fn is_toolchains(file: &str) -> bool {
    let file = file.replace("\\\\", "/").replace('\\', "/").to_lowercase();
    let file = file.get(1..).and_then(|rest| rest.strip_prefix(':')).map_or(&*file, |rest| rest);
    file.starts_with('/') && !file.starts_with("/work")
}

/// Whether a file claims, by a line marker, to be a header of the toolchain.
pub(super) fn poses_as_header(text: &str) -> bool {
    let directives = tokens(text).into_iter().filter(|token| token.class == Class::Directive);
    directives.filter_map(|token| marked_file(token.text)).any(|(_, file)| is_toolchains(file))
}

fn is_name(literals: &[Token]) -> bool {
    let is_plain = |c: char| c.is_alphanumeric() || "\"_.$@?%*-".contains(c);
    literals.iter().all(|token| token.class == Class::Literal && token.text.chars().all(is_plain))
}

/// Whether the token at `at` follows a declarator, and so can only give it a name.
fn follows_declarator(tokens: &[Token], at: usize) -> bool {
    let Some(before) = at.checked_sub(1).map(|before| tokens[before]) else { return false };
    if before.text != ")" {
        return before.text == "]"
            || (before.class == Class::Word && !["else", "do", "__extension__"].contains(&before.text));
    }
    let mut depth = 0;
    let open = tokens[..at].iter().rposition(|token| {
        depth += i32::from(token.text == ")") - i32::from(token.text == "(");
        depth == 0
    });
    let opener = open.and_then(|open| open.checked_sub(1)).map_or("", |before| tokens[before].text);
    !["if", "while", "for", "switch", "constexpr", ""].contains(&opener)
}

/// Where `text` first has assembly of its own, as `file:line`. A toolchain's headers may have what they like, and
/// anyone may have an empty statement as a barrier, or give a declaration its symbol.
pub(super) fn find(name: &str, text: &str, trust_markers: bool) -> Option<String> {
    let mut code = Vec::new();
    let mut places = Vec::new();
    let mut in_macros = BTreeSet::new();
    let mut file = name;
    let mut shift = 0_isize;
    for token in tokens(text) {
        let is_own = !(trust_markers && is_toolchains(file));
        match (token.class, marked_file(token.text)) {
            (Class::Directive, Some((line, marked))) => {
                (file, shift) = (marked, line.cast_signed() - token.line.cast_signed() - 1)
            }
            (Class::Directive, None) if is_own => {
                let inner = tokens(token.text).into_iter().filter(|inner| inner.class != Class::Comment);
                // Watcom's way, and the body of a macro in text that was not preprocessed.
                for inner in inner.map(|inner| Token {
                    text: if inner.text == "aux" && token.text.trim_start().starts_with("pragma") {
                        "__asm"
                    } else {
                        inner.text
                    },
                    ..inner
                }) {
                    in_macros.insert(code.len());
                    code.push(inner);
                    places.push((file, token.line.saturating_add_signed(shift)));
                }
            }
            (Class::Word | Class::Literal | Class::Mark, _) if is_own => {
                code.push(token);
                places.push((file, token.line.saturating_add_signed(shift)));
            }
            _ => {}
        }
    }
    let is_assembly = |at: &usize| {
        let word = code[*at].text;
        let is_section = ["section", "__section__"].contains(&word);
        if !KEYWORDS.contains(&word) && !is_section {
            return false;
        }
        let open = at + 1 + code[at + 1..].iter().take_while(|token| QUALIFIERS.contains(&token.text)).count();
        if code.get(open).is_none_or(|token| token.text != "(") {
            // In C, `asm` may be a variable.
            let opens_block = code.get(open).is_some_and(|token| token.text == "{" || token.class == Class::Word);
            return !is_section && (word != "asm" || opens_block);
        }
        let inside = &code[open + 1..closing(&code, open).max(open + 1)];
        let template = &inside[..inside.iter().take_while(|token| token.class == Class::Literal).count()];
        if is_section {
            // GCC hands a section's name to the assembler as it is.
            return *at >= 2
                && ["(", ","].contains(&code[at - 1].text)
                && template.iter().any(|it| it.text.contains(['\\', ';', '#']));
        }
        let is_barrier =
            !template.is_empty() && template.iter().all(|token| token.text.trim_matches(['"', ' ']).is_empty());
        // What comes before a macro's body is its name, and no declarator.
        let is_label = open == at + 1 && is_name(inside) && follows_declarator(&code, *at) && !in_macros.contains(at);
        word.contains("emit") || !(is_barrier || is_label)
    };
    (0..code.len()).find(is_assembly).map(|at| format!("{}:{}", places[at].0, places[at].1))
}

#[cfg(test)]
mod tests {
    use super::find;

    #[test]
    fn every_spelling_of_assembly_is_found_and_nothing_else() {
        for text in [
            "void f(void) { asm(\"nop\"); }",
            "void f(int x) { if (x) __asm__(\"nop\"); }",
            "void f(void) { __asm__ __volatile__ (\"\" \"nop\" ::: \"memory\"); }",
            "asm(\".text; f: ret\");",
            "void f(void) { __asm mov eax, 1 }",
            "void f(void) { _asm { _emit 0x90 } }",
            "int x asm(\"x; nop\");",
            "char c = '\"'; void f(void) { asm(R\"(nop)\"); }",
            "#define CODE asm(\"nop\")",
            "int x __attribute__((section(\".text\\n nop #\")));",
        ] {
            assert_eq!(find("f.c", text, true).as_deref(), Some("f.c:1"), "{text}");
        }
        for text in [
            "void f(int x) { asm volatile(\"\" : \"+r\"(x) :: \"memory\"); } // asm(\"nop\")",
            "int g(int) __asm__(\"\" \"g64\"); register int r asm(\"ebx\"); /* __asm */",
            "const char *s = \"asm(\\\"nop\\\")\"; int section(const char *); int y = section(\"a;b\");",
            "# 1 \"/usr/include/a.h\" 1 3\nstatic void h(void) { asm(\"nop\"); }\n# 2 \"f.c\" 2\nint x;",
        ] {
            assert_eq!(find("f.c", text, true), None, "{text}");
        }
        assert_eq!(
            find("f.c", "# 7 \"inc/a.h\" 1\n\nvoid f(void) { asm(\"nop\"); }", true).as_deref(),
            Some("inc/a.h:8")
        );
    }
}
