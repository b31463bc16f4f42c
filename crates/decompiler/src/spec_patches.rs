//! Corrections to Ghidra's processor specifications, applied by the build script before it compiles them.

/// File, the faulty text, and its replacement.
const PATCHES: &[(&str, &str, &str)] = &[
    // Single-precision `fmadd` has the addend and a factor swapped.
    ("AARCH64neon.sinc", "Rn_FPR32 f+ (Rm_FPR32 f* Ra_FPR32)", "Ra_FPR32 f+ (Rm_FPR32 f* Rn_FPR32)"),
    // A shift by one overflows when it changes the sign.
    ("ia.sinc", "OF = 0; rm8 = rm8 >> 1;", "OF = rm8 s< 0; rm8 = rm8 >> 1;"),
    ("ia.sinc", "OF = 0; rm16 = rm16 >> 1;", "OF = rm16 s< 0; rm16 = rm16 >> 1;"),
    ("ia.sinc", "OF = 0; rm32 = rm32 >> 1;", "OF = rm32 s< 0; rm32 = rm32 >> 1;"),
    ("ia.sinc", "OF = 0; rm64 = rm64 >> 1;", "OF = rm64 s< 0; rm64 = rm64 >> 1;"),
    // `fcmovnbe` moves when neither flag is set.
    ("ia.sinc", "if ( CF & ZF ) goto", "if ( CF | ZF ) goto"),
    // `extractps` stores four bytes.
    ("ia.sinc", "byte=0x17; XmmReg ... & rm64", "byte=0x17; (XmmReg & mod=3) ... & rm64"),
    // `lzcnt` sets the carry by a source that it may have replaced.
    (
        "lzcnt.sinc",
        "Reg16 = lzcount(rm16);\n  lzcntflags(rm16,",
        "local source = rm16; Reg16 = lzcount(source); lzcntflags(source,",
    ),
    (
        "lzcnt.sinc",
        "Reg32 = lzcount(rm32);\n  lzcntflags(rm32,",
        "local source = rm32; Reg32 = lzcount(source); lzcntflags(source,",
    ),
    (
        "lzcnt.sinc",
        "Reg64 = lzcount(rm64);\n  lzcntflags(rm64,",
        "local source = rm64; Reg64 = lzcount(source); lzcntflags(source,",
    ),
    // Writing a 32-bit register clears the rest of it.
    (
        "ia.sinc",
        "dseSI4    { build rep; build dseSI4; EAX=dseSI4;",
        "dseSI4 & check_EAX_dest { build rep; build dseSI4; EAX=dseSI4; build check_EAX_dest;",
    ),
    (
        "ia.sinc",
        "{ Reg32 = movmskps(Reg32, XmmReg2);",
        "& check_Reg32_dest { Reg32 = movmskps(0:4, XmmReg2); build check_Reg32_dest;",
    ),
    (
        "ia.sinc",
        "{ Reg32 = movmskpd(Reg32, XmmReg2);",
        "& check_Reg32_dest { Reg32 = movmskpd(0:4, XmmReg2); build check_Reg32_dest;",
    ),
    ("lockable.sinc", "byte=0x87; m32 & Reg32 ...", "byte=0x87; m32 & Reg32 ... & check_Reg32_dest ..."),
    ("lockable.sinc", "byte=0xC1; m32 & Reg32 ...", "byte=0xC1; m32 & Reg32 ... & check_Reg32_dest ..."),
    ("lockable.sinc", "Reg32 = tmp;", "Reg32 = tmp; build check_Reg32_dest;"),
    (
        "lockable.sinc",
        "Reg32 = m32;\n    m32 = tmp;",
        "local old = m32; m32 = tmp; Reg32 = old; build check_Reg32_dest;",
    ),
    ("avx.sinc", "byte=0x7E; XmmReg1 ... & rm32", "byte=0x7E; XmmReg1 ... & rm32 & check_rm32_dest ..."),
    ("avx.sinc", "byte=0x2C; Reg32 ...", "byte=0x2C; Reg32 ... & check_Reg32_dest ..."),
    ("avx.sinc", "byte=0x2D; Reg32 ...", "byte=0x2D; Reg32 ... & check_Reg32_dest ..."),
];

/// File, the first words of a constructor, and the statements that replace its own.
const BODIES: &[(&str, &str, &str)] = &[
    // Writing a 32-bit register clears the rest of it.
    ("avx.sinc", ":VMOVD rm32, XmmReg1", "rm32 = XmmReg1[0,32]; build check_rm32_dest;"),
    ("avx.sinc", ":VCVTTSD2SI Reg32,", "Reg32 = trunc(XmmReg2_m64[0,64]); build check_Reg32_dest;"),
    ("avx.sinc", ":VCVTSD2SI Reg32,", "Reg32 = trunc(round(XmmReg2_m64[0,64])); build check_Reg32_dest;"),
    ("avx.sinc", ":VCVTTSS2SI Reg32,", "Reg32 = trunc(XmmReg2_m32[0,32]); build check_Reg32_dest;"),
    ("avx.sinc", ":VCVTSS2SI Reg32,", "Reg32 = trunc(round(XmmReg2_m32[0,32])); build check_Reg32_dest;"),
    // These round to the nearest integer.
    ("avx.sinc", ":VCVTSD2SI Reg64,", "Reg64 = trunc(round(XmmReg2_m64[0,64]));"),
    (
        "ia.sinc",
        ":CVTPS2DQ XmmReg, m128",
        "local m:16 = m128;
         XmmReg[0,32] = trunc(round(m[0,32])); XmmReg[32,32] = trunc(round(m[32,32]));
         XmmReg[64,32] = trunc(round(m[64,32])); XmmReg[96,32] = trunc(round(m[96,32]));",
    ),
    (
        "ia.sinc",
        ":CVTPD2DQ XmmReg, m128",
        "local m:16 = m128; XmmReg[64,64] = 0;
         XmmReg[0,32] = trunc(round(m[0,64])); XmmReg[32,32] = trunc(round(m[64,64]));",
    ),
    (
        "ia.sinc",
        ":CVTPS2DQ XmmReg1, XmmReg2",
        "local m:16 = XmmReg2;
         XmmReg1[0,32] = trunc(round(m[0,32])); XmmReg1[32,32] = trunc(round(m[32,32]));
         XmmReg1[64,32] = trunc(round(m[64,32])); XmmReg1[96,32] = trunc(round(m[96,32]));",
    ),
    (
        "ia.sinc",
        ":CVTPD2DQ XmmReg1, XmmReg2",
        "local m:16 = XmmReg2; XmmReg1[64,64] = 0;
         XmmReg1[0,32] = trunc(round(m[0,64])); XmmReg1[32,32] = trunc(round(m[64,64]));",
    ),
    // Every lane is shifted by the low 64 bits of the source.
    (
        "ia.sinc",
        ":PSLLD XmmReg, m128",
        "local count:8 = m128[0,64];
         XmmReg[0,32] = XmmReg[0,32] << count; XmmReg[32,32] = XmmReg[32,32] << count;
         XmmReg[64,32] = XmmReg[64,32] << count; XmmReg[96,32] = XmmReg[96,32] << count;",
    ),
    (
        "ia.sinc",
        ":PSLLD XmmReg1, XmmReg2",
        "local count:8 = XmmReg2[0,64];
         XmmReg1[0,32] = XmmReg1[0,32] << count; XmmReg1[32,32] = XmmReg1[32,32] << count;
         XmmReg1[64,32] = XmmReg1[64,32] << count; XmmReg1[96,32] = XmmReg1[96,32] << count;",
    ),
    (
        "ia.sinc",
        ":PSRAD XmmReg, m128",
        "local count:8 = m128[0,64];
         XmmReg[0,32] = XmmReg[0,32] s>> count; XmmReg[32,32] = XmmReg[32,32] s>> count;
         XmmReg[64,32] = XmmReg[64,32] s>> count; XmmReg[96,32] = XmmReg[96,32] s>> count;",
    ),
    (
        "ia.sinc",
        ":PSRAD XmmReg1, XmmReg2",
        "local count:8 = XmmReg2[0,64];
         XmmReg1[0,32] = XmmReg1[0,32] s>> count; XmmReg1[32,32] = XmmReg1[32,32] s>> count;
         XmmReg1[64,32] = XmmReg1[64,32] s>> count; XmmReg1[96,32] = XmmReg1[96,32] s>> count;",
    ),
    (
        "ia.sinc",
        ":PSLLQ XmmReg, m128",
        "local count:8 = m128[0,64];
         XmmReg[0,64] = XmmReg[0,64] << count; XmmReg[64,64] = XmmReg[64,64] << count;",
    ),
    (
        "ia.sinc",
        ":PSLLQ XmmReg1, XmmReg2",
        "local count:8 = XmmReg2[0,64];
         XmmReg1[0,64] = XmmReg1[0,64] << count; XmmReg1[64,64] = XmmReg1[64,64] << count;",
    ),
    // `palignr` needs no 32-byte number, which no op can hold.
    (
        "ia.sinc",
        ":PALIGNR XmmReg1, m128,",
        "local bits:2 = imm8 * 8;
         XmmReg1 = (m128 >> bits) | (XmmReg1 << (128 - bits)) | (XmmReg1 >> (bits - 128));",
    ),
    (
        "ia.sinc",
        ":PALIGNR XmmReg1, XmmReg2,",
        "local bits:2 = imm8 * 8;
         XmmReg1 = (XmmReg2 >> bits) | (XmmReg1 << (128 - bits)) | (XmmReg1 >> (bits - 128));",
    ),
    // Scalar AVX arithmetic takes its other lanes from the first source.
    (
        "avx.sinc",
        ":VADDSS",
        "local low:4 = vexVVVV_XmmReg[0,32] f+ XmmReg2_m32[0,32];
         XmmReg1 = vexVVVV_XmmReg; XmmReg1[0,32] = low; ZmmReg1 = zext(XmmReg1);",
    ),
    (
        "avx.sinc",
        ":VADDSD",
        "local low:8 = vexVVVV_XmmReg[0,64] f+ XmmReg2_m64[0,64];
         XmmReg1 = vexVVVV_XmmReg; XmmReg1[0,64] = low; ZmmReg1 = zext(XmmReg1);",
    ),
    (
        "avx.sinc",
        ":VSUBSS",
        "local low:4 = vexVVVV_XmmReg[0,32] f- XmmReg2_m32[0,32];
         XmmReg1 = vexVVVV_XmmReg; XmmReg1[0,32] = low; ZmmReg1 = zext(XmmReg1);",
    ),
    (
        "avx.sinc",
        ":VSUBSD",
        "local low:8 = vexVVVV_XmmReg[0,64] f- XmmReg2_m64[0,64];
         XmmReg1 = vexVVVV_XmmReg; XmmReg1[0,64] = low; ZmmReg1 = zext(XmmReg1);",
    ),
    (
        "avx.sinc",
        ":VMULSS",
        "local low:4 = vexVVVV_XmmReg[0,32] f* XmmReg2_m32[0,32];
         XmmReg1 = vexVVVV_XmmReg; XmmReg1[0,32] = low; ZmmReg1 = zext(XmmReg1);",
    ),
    (
        "avx.sinc",
        ":VMULSD",
        "local low:8 = vexVVVV_XmmReg[0,64] f* XmmReg2_m64[0,64];
         XmmReg1 = vexVVVV_XmmReg; XmmReg1[0,64] = low; ZmmReg1 = zext(XmmReg1);",
    ),
];

/// The text of `file` with its corrections. A correction that no longer applies is an error.
pub fn apply(file: &str, mut text: String) -> Result<String, String> {
    for (_, faulty, correct) in PATCHES.iter().filter(|(name, ..)| *name == file) {
        if !text.contains(faulty) {
            return Err(format!("{file} no longer holds `{faulty}`"));
        }
        text = text.replace(faulty, correct);
    }
    for (_, heading, statements) in BODIES.iter().filter(|(name, ..)| *name == file) {
        let body = body(&text, heading).ok_or_else(|| format!("{file} no longer holds `{heading}`"))?;
        text.replace_range(body, statements);
    }
    Ok(text)
}

/// What is between the braces of the first constructor that starts with the words of `heading`.
fn body(text: &str, heading: &str) -> Option<std::ops::Range<usize>> {
    let words: Vec<_> = heading.split(' ').collect();
    let mut lines = text.match_indices("\n:").map(|(start, _)| start);
    let line = lines.find(|start| text[*start..].split_whitespace().take(words.len()).eq(words.iter().copied()))?;
    let start = line + text[line..].find('{')? + 1;
    Some(start..start + text[start..].find('}')?)
}
