//! Names for what is added to a user's code. They start with a prefix, such as `_0_`, that the code does not hold.

use std::collections::HashSet;

/// The first of `_0_`, `_1_` and so on that occurs nowhere in `code`.
pub fn unused_prefix(code: &str) -> String {
    let used: HashSet<usize> = code.split('_').filter_map(|piece| piece.parse().ok()).collect();
    format!("_{}_", (0..used.len()).find(|number| !used.contains(number)).unwrap_or(used.len()))
}

/// Whether `name` has the shape of an added name.
pub fn has_prefix(name: &str) -> bool {
    let number = name.strip_prefix('_').and_then(|rest| rest.split_once('_'));
    number.is_some_and(|(number, _)| number.parse::<usize>().is_ok())
}
