//! Text in a CSV file, which a spreadsheet may open.

/// An apostrophe tells a spreadsheet that what would be a formula is text.
pub fn inert(text: &str) -> String {
    let body = text.trim();
    let is_number = || (body.strip_suffix('%').unwrap_or(body).parse()).is_ok_and(f64::is_finite);
    if (text.starts_with(['\t', '\r']) || body.starts_with(['=', '+', '-', '@'])) && !is_number() {
        format!("'{text}")
    } else {
        text.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formulas_become_text_and_numbers_stay_numbers() {
        for formula in [
            "=1+1", "+A1", "-1-1", "@SUM(A1)", " =1", "\tx", "-inf", "--stock",
        ] {
            assert_eq!(inert(formula), format!("'{formula}"));
        }
        for plain in ["-5", "+3", "-1.5e-3", "-2.5%", "a=b", ""] {
            assert_eq!(inert(plain), plain);
        }
    }
}
