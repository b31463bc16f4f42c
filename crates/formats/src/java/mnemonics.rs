//! The names of Dalvik's opcodes. The decoder's own names leave out conditions and types.

/// The opcodes that follow no pattern, from 0x00 and from 0xfa.
const FIRST: &str = "nop move move/from16 move/16 move-wide move-wide/from16 move-wide/16 move-object \
    move-object/from16 move-object/16 move-result move-result-wide move-result-object move-exception return-void \
    return return-wide return-object const/4 const/16 const const/high16 const-wide/16 const-wide/32 const-wide \
    const-wide/high16 const-string const-string/jumbo const-class monitor-enter monitor-exit check-cast instance-of \
    array-length new-instance new-array filled-new-array filled-new-array/range fill-array-data throw goto goto/16 \
    goto/32 packed-switch sparse-switch cmpl-float cmpg-float cmpl-double cmpg-double cmp-long";
const LAST: &str = "invoke-polymorphic invoke-polymorphic/range invoke-custom invoke-custom/range \
    const-method-handle const-method-type";
const UNARY: &str = "neg-int not-int neg-long not-long neg-float neg-double int-to-long int-to-float int-to-double \
    long-to-int long-to-float long-to-double float-to-int float-to-long float-to-double double-to-int \
    double-to-long double-to-float int-to-byte int-to-char int-to-short";
const CONDITIONS: [&str; 6] = ["eq", "ne", "lt", "ge", "gt", "le"];
const ARITHMETIC: [&str; 11] = ["add", "sub", "mul", "div", "rem", "and", "or", "xor", "shl", "shr", "ushr"];
const INVOKED: [&str; 5] = ["virtual", "super", "direct", "static", "interface"];

/// Indexed by opcode.
pub(super) fn mnemonics() -> Vec<String> {
    let words = |text: &str| text.split_whitespace().map(String::from).collect::<Vec<_>>();
    let mut all = words(FIRST);
    all.extend(["", "z"].iter().flat_map(|zero| CONDITIONS.map(|condition| format!("if-{condition}{zero}"))));
    all.resize(0x44, "unused".into());
    for access in ["aget", "aput", "iget", "iput", "sget", "sput"] {
        all.extend(
            ["", "-wide", "-object", "-boolean", "-byte", "-char", "-short"].map(|kind| format!("{access}{kind}")),
        );
    }
    for (range, end) in [("", 0x74), ("/range", 0x7b)] {
        all.extend(INVOKED.map(|kind| format!("invoke-{kind}{range}")));
        all.resize(end, "unused".into());
    }
    all.extend(words(UNARY));
    for form in ["", "/2addr"] {
        for (kind, count) in [("int", 11), ("long", 11), ("float", 5), ("double", 5)] {
            all.extend(ARITHMETIC[..count].iter().map(|operation| format!("{operation}-{kind}{form}")));
        }
    }
    for (form, count) in [("/lit16", 8), ("/lit8", 11)] {
        all.extend(ARITHMETIC[..count].iter().map(|operation| match (*operation, form) {
            ("sub", "/lit16") => "rsub-int".to_owned(),
            ("sub", _) => format!("rsub-int{form}"),
            _ => format!("{operation}-int{form}"),
        }));
    }
    all.resize(0xfa, "unused".into());
    all.extend(words(LAST));
    all
}
