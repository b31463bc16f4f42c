//! Takes out the imports that a signature declares, so that their names are globals, which each case sets.

use oxc::ast::AstKind;
use oxc::ast::ast::{BindingPattern, Expression};
use oxc::span::{GetSpan, Span};

use super::{Code, Unbound};

/// Parts of the names of the functions that compilers wrap a `require` in.
const WRAPPERS: [&str; 4] = ["default", "interop", "importstar", "toesm"];

fn member(of: String, key: &str) -> String {
    if key == "default" && of.ends_with("\")") { of } else { format!("{of}.{key}") }
}

/// What `world.js` calls the stub that an expression imports.
fn stub_path(code: Code<'_, '_>, expression: &Expression<'_>) -> Option<String> {
    match expression.without_parentheses() {
        Expression::StaticMemberExpression(it) => Some(member(stub_path(code, &it.object)?, &it.property.name)),
        Expression::ComputedMemberExpression(it) => {
            let Expression::StringLiteral(key) = &it.expression else { return None };
            Some(member(stub_path(code, &it.object)?, &key.value))
        }
        Expression::CallExpression(call) => {
            let first = call.arguments.first()?.as_expression()?;
            let callee = code.text(call.callee.span());
            match first {
                Expression::StringLiteral(name) if ["require", "__require"].contains(&callee) => {
                    Some(format!("require({:?})", name.value.trim_start_matches("node:")))
                }
                _ if WRAPPERS.iter().any(|wrapper| callee.to_lowercase().contains(wrapper)) => stub_path(code, first),
                _ => None,
            }
        }
        _ => None,
    }
}

/// Everything else stays on its line and at its byte.
fn blank(bytes: &mut [u8], span: Span) -> &mut [u8] {
    let blanked = &mut bytes[span.start as usize..span.end as usize];
    for byte in blanked.iter_mut().filter(|byte| **byte != b'\n') {
        *byte = b' ';
    }
    blanked
}

pub(super) fn unbind(code: Code<'_, '_>, names: &[String]) -> Unbound {
    let declared = |pattern: &BindingPattern<'_>| {
        let name = pattern.get_binding_identifier()?.name.as_str();
        names.iter().find(|declared| *declared == name).cloned()
    };
    let mut bytes = code.0.source_text().as_bytes().to_vec();
    let mut imports = Vec::new();
    for node in code.0.nodes().iter() {
        let AstKind::VariableDeclarator(declarator) = node.kind() else { continue };
        let Some(path) = declarator.init.as_ref().and_then(|init| stub_path(code, init)) else { continue };
        if let BindingPattern::ObjectPattern(pattern) = &declarator.id {
            // Each property goes with the comma after it.
            let starts = pattern.properties.iter().skip(1).map(|next| next.span.start);
            let last = pattern.rest.as_ref().map_or(pattern.span.end - 1, |rest| rest.span.start);
            for (property, end) in pattern.properties.iter().zip(starts.chain([last])) {
                if let (Some(name), Some(key)) = (declared(&property.value), property.key.static_name()) {
                    blank(&mut bytes, Span::new(property.span.start, end));
                    imports.push((member(path.clone(), &key), name));
                }
            }
        } else if let Some(name) = declared(&declarator.id) {
            const NOTHING: &[u8] = b"{}=0";
            blank(&mut bytes, declarator.span)[..NOTHING.len()].copy_from_slice(NOTHING);
            imports.push((path, name));
        }
    }
    Unbound { text: String::from_utf8_lossy(&bytes).into_owned(), imports }
}
