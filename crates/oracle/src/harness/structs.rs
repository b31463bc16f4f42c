//! Writes each struct and union for a harness, with `seeN` to show it and `padN` to notice a write between its fields.

use std::fmt::Write;

use cdecl::{Field, Struct, Type};

use super::c_types::HarnessType;
use super::inputs::Written;
use super::outputs::{Counts, see};

/// A union with more pointers than this is not compared, which the verdict says.
const MAX_POINTERS: usize = 64;

pub(super) struct Structs<'a> {
    all: &'a [Struct],
    /// Of a pointer in the original, in bytes.
    word: usize,
    types: String,
    functions: String,
    /// For each struct that has been written: the paths of the pointers in it, such as `.f1[2]`.
    pointers: Vec<Option<Vec<String>>>,
}

pub(super) fn define(all: &[Struct], word: usize) -> Written<String> {
    let mut structs =
        Structs { all, word, types: String::new(), functions: String::new(), pointers: vec![None; all.len()] };
    for (index, record) in all.iter().enumerate() {
        structs.define(index).map_err(|why| format!("in struct {}, {why}", record.name))?;
    }
    Ok(structs.types + &structs.functions)
}

/// Those that hold a value, each with its number.
pub(super) fn fields(record: &Struct) -> impl Iterator<Item = (usize, &Field)> {
    record.fields.iter().flatten().enumerate().filter(|(_, field)| field.bits.is_none() || !field.name.is_empty())
}

fn aligned(bytes: Option<u64>) -> String {
    bytes.map(|bytes| format!(" __attribute__((aligned({bytes})))")).unwrap_or_default()
}

fn declare(at: usize, field: &Field) -> String {
    let declarator = match field.bits {
        Some(bits) if field.name.is_empty() => format!(": {}", bits.width),
        Some(bits) => format!("f{at} : {}", bits.width),
        None => format!("f{at}"),
    };
    let packed = if field.is_packed { " __attribute__((packed))" } else { "" };
    format!("{}{packed}{}; ", field.kind.declare(&declarator), aligned(field.aligned))
}

/// The fields of a member with no name are shown as the outer struct's.
fn see_field(field: &Field, place: &str, counts: &Counts) -> Written<String> {
    Ok(match field.kind {
        Type::Struct(inner) if field.name.is_empty() => format!("fields{inner}(&{place});\n"),
        _ => format!("rp_key(\"{}\"); {}\n", field.name, see(&field.kind, place, counts)?),
    })
}

impl Structs<'_> {
    /// After the structs that it holds.
    fn define(&mut self, index: usize) -> Written<()> {
        if self.pointers[index].is_some() {
            return Ok(());
        }
        let record = &self.all[index];
        let mut pointers = Vec::new();
        for (at, field) in fields(record) {
            if let Type::Struct(inner) = field.kind.innermost() {
                self.define(*inner)?;
            }
            pointers.extend(self.pointers_in(&field.kind).iter().map(|rest| format!(".f{at}{rest}")));
            pointers.truncate(MAX_POINTERS + 1);
        }
        let declared: String = record.fields.iter().flatten().enumerate().map(|(at, it)| declare(at, it)).collect();
        let keyword = record.keyword();
        let packing = record.packing.map(|bytes| bytes.to_string()).unwrap_or_default();
        let has_bits = record.fields.iter().flatten().any(|field| field.bits.is_some());
        let _ = writeln!(
            self.types,
            "#pragma pack({packing})\ntypedef {keyword} {}{} {{ {declared}}} s{index};\n#pragma pack()\n\
             enum {{ DEFINED{index} = {} }};\nstatic inline void see{index}(const s{index} *);",
            if has_bits { "BIT_LAYOUT" } else { "" },
            aligned(record.aligned),
            u8::from(record.fields.is_some())
        );

        let counts = Counts::among(record.fields.iter().flatten().map(|field| (&field.name, &field.kind)), "s->f");
        let mut shown = String::new();
        let mut blanked = String::new();
        for (at, field) in fields(record) {
            shown += &see_field(field, &format!("s->f{at}"), &counts)?;
            let _ = match field.bits {
                Some(_) => writeln!(blanked, "s.f{at} = blank.f{at};"),
                None => writeln!(blanked, "__builtin_memset(&s.f{at}, RP_FILL, sizeof s.f{at});"),
            };
        }
        if record.is_union {
            blanked = "s = blank;\n".into();
        }
        if record.is_union && pointers.len() > MAX_POINTERS {
            shown = "rp_key(\"union\"); rp_see_untyped();\n".into();
        } else if record.is_union && !pointers.is_empty() {
            shown = self.see_union(index, &pointers)?;
        }
        let _ = writeln!(
            self.functions,
            "static inline void fields{index}(const s{index} *s) {{\n{shown}}}\n\
             static inline void see{index}(const s{index} *s) {{\n\
             if (DEFINED{index}) rp_open('{{'), fields{index}(s), rp_close(); else rp_see_untyped();\n}}\n\
             static inline void pad{index}(const void *p) {{\ns{index} s, blank;\n__builtin_memcpy(&s, p, sizeof s);\n\
             __builtin_memset(&blank, RP_FILL, sizeof s);\n{blanked}rp_check_padding(&s, sizeof s);\n}}"
        );
        self.pointers[index] = Some(pointers);
        Ok(())
    }

    fn pointers_in(&self, kind: &Type) -> Vec<String> {
        match kind {
            Type::Pointer(_) => vec![String::new()],
            Type::Struct(index) => self.pointers[*index].clone().unwrap_or_default(),
            Type::Array(of, count) => {
                let each = self.pointers_in(of);
                let indexes = 0..(*count).min(MAX_POINTERS + 1);
                let all = indexes.flat_map(|index| each.iter().map(move |rest| format!("[{index}]{rest}")));
                all.take(MAX_POINTERS + 1).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Every member is shown, since nothing says which is meant. The sides need not agree on addresses, so each member
    /// is shown from a copy that holds no addresses but its own.
    fn see_union(&self, index: usize, pointers: &[String]) -> Written<String> {
        let record = &self.all[index];
        let holders = fields(record).filter(|(_, field)| !self.pointers_in(&field.kind).is_empty());
        let is_ambiguous = u8::from(holders.count() > 1);
        let mask = u64::MAX >> (64 - 8 * self.word);
        let mut shown = format!("s{index} numbers = *s, own;\n");
        for path in pointers {
            let _ = writeln!(shown, "if (is_address((*s){path})) numbers{path} = 0;");
        }
        for (at, field) in fields(record) {
            shown += "own = numbers;\n";
            for rest in self.pointers_in(&field.kind) {
                let name = format!("{} as a number", field.name);
                let held = format!("held_pointer(\"{name}\", s->f{at}{rest}, {is_ambiguous}, {mask}u)");
                let _ = writeln!(shown, "own.f{at}{rest} = {held};");
            }
            shown += &see_field(field, &format!("own.f{at}"), &Counts::default())?;
        }
        Ok(shown)
    }
}
