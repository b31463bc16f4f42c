//! The forms in which code holds a number.

/// Tells whether a number of an index, in decimal, is `wanted`, which may be in hexadecimal or have a fraction.
/// Bytecode has only signed integers, and Dalvik has floats as their bits.
pub fn number_test(wanted: &str) -> impl Fn(&str) -> bool + use<> {
    let (sign, digits) = wanted.strip_prefix('-').map_or((1, wanted), |digits| (-1, digits));
    let whole = digits.strip_prefix("0x").map_or_else(|| digits.parse().ok(), |hex| i128::from_str_radix(hex, 16).ok());
    let mut wholes = Vec::from_iter(whole.map(|whole| sign * whole));
    let real = wholes.first().map(|whole| *whole as f64).or_else(|| wanted.parse().ok()).unwrap_or(f64::NAN);
    match wholes[..] {
        [whole] if (1 << 31..1 << 32).contains(&whole) => wholes.push(whole - (1 << 32)),
        [whole] if (1 << 63..1 << 64).contains(&whole) => wholes.push(whole - (1 << 64)),
        [whole] if (-(1 << 31)..0).contains(&whole) => wholes.push(whole + (1 << 32)),
        [] if real.is_finite() => {
            wholes.extend([i128::from((real as f32).to_bits().cast_signed()), real.to_bits().cast_signed().into()]);
            wholes.extend((real.fract() == 0.0).then_some(real as i128));
        }
        _ => {}
    }
    move |number| number.parse().map_or_else(|_| number.parse() == Ok(real), |whole| wholes.contains(&whole))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_found_in_each_of_its_forms_and_its_neighbour_is_not() {
        for seed in 1..2000_u64 {
            let bits = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let word = bits as u32;
            let long = bits;
            assert!(number_test(&format!("{word:#x}"))(&word.cast_signed().to_string()));
            assert!(number_test(&long.to_string())(&long.cast_signed().to_string()));
            assert!(!number_test(&long.to_string())(&long.wrapping_add(1).cast_signed().to_string()));
        }
        assert!(number_test("0.5")("0.5") && number_test("0.5")("1056964608") && number_test("2")("2.0"));
        assert!(!number_test("0.5")("0") && !number_test("many")("0"));
    }
}
