//! What keeps a hostile name cheap. Back references let a short name expand exponentially.

/// The most bytes in a mangled name, and in its spelling.
pub const LENGTH: usize = 1 << 18;

/// The most bytes in a spelling, without a heap.
#[cfg(feature = "fixed")]
pub const FIXED_LENGTH: usize = 1 << 15;

/// The most nodes in a name, and the most open lists, scopes or declarators, without a heap.
pub const NODES: usize = 4096;
pub const OPEN: usize = 512;

/// How deep the parser and the printer recurse. An optimized build then fits a stack of 128 KiB, as musl gives.
pub const DEPTH: u32 = 192;

/// How many nodes the printer visits. Empty packs take time and print nothing, so length is not enough.
pub const STEPS: u32 = 1 << 19;

#[cfg(test)]
mod tests {
    use super::{DEPTH, LENGTH};
    use crate::Form;
    use crate::testing::spelling;

    /// The back reference to the part that was read in this place, from 1.
    fn back_reference(place: usize) -> String {
        let digit = |value: usize| char::from_digit(value as u32, 36).unwrap().to_ascii_uppercase();
        format!("S{}{}_", digit((place - 1) / 36), digit((place - 1) % 36))
    }

    #[test]
    fn nesting_of_every_kind_stops_within_a_small_stack() {
        // What comes first, what opens a level, the innermost part, what closes a level, and what comes last.
        let kinds = [
            ["_Z1f", "P", "i", "", ""],
            ["_Z1f", "PFv", "i", "E", ""],
            ["_Z1f", "A1_", "i", "", ""],
            ["_Z1f", "1aI", "i", "E", ""],
            ["_Z1f", "N1a1bI", "i", "EE", ""],
            ["_Z1f", "N1aUl", "i", "E_E", ""],
            ["_Z1f", "N1acv", "i", "E", ""],
            ["_Z1fI", "J", "i", "E", "Evv"],
            ["_Z1fI", "L_Z1gI", "i", "EvvE", "Evv"],
            ["_Z1fIX", "ng", "Li1E", "", "EEvv"],
            ["_Z1fIX", "cl1g", "Li1E", "E", "EEvv"],
            ["_Z1fIX", "sr1aIX", "Li1E", "EEE1b", "EEvv"],
            ["_Z1fvQ", "rqX", "Li1E", "R1cE", ""],
            ["_ZUl", "Tt", "Ty", "E", "vE_"],
            ["_Z", "Z", "1f", "vE1g", ""],
            ["_Z", "Th0_", "1fv", "", ""],
            ["_ZN", "1a", "", "", "E"],
            ["_Z1fv", ".a", "", "", ""],
        ];
        let check = move || {
            for [first, open, innermost, close, last] in kinds {
                let is_read = |levels: usize| {
                    let name = [first, &open.repeat(levels), innermost, &close.repeat(levels), last].concat();
                    spelling(&name, Form::Full).is_some()
                };
                let deepest = (1..2 * DEPTH as usize).take_while(|&levels| is_read(levels)).count();
                assert!((45..=DEPTH as usize + 1).contains(&deepest), "{open}: {deepest}");
                assert!(!is_read(10_000), "{open}");
            }
        };
        std::thread::Builder::new().stack_size(128 << 10).spawn(check).unwrap().join().unwrap();
    }

    #[test]
    fn a_name_that_doubles_at_each_step_is_refused() {
        let doubled = |steps: usize| {
            let pairs = (1..=steps).map(|step| format!("S_I{0}{0}E", back_reference(step)));
            spelling(&format!("_Z1f1aIiE{}", pairs.collect::<String>()), Form::Full)
        };
        assert_eq!(doubled(1).unwrap(), "f(a<int>, a<a<int>, a<int> >)");
        assert_eq!(doubled(100), None);
    }

    #[test]
    fn a_search_that_doubles_and_prints_nothing_is_refused() {
        // The pattern holds its empty pack last, so the search for it passes through all the rest.
        let doubled = |steps: usize| {
            let pairs = (2..2 + steps).map(|step| format!("S0_I{0}{0}E", back_reference(step)));
            spelling(&format!("_Z1fIJEEvDpFv1aIiE{}T_E", pairs.collect::<String>()), Form::Full)
        };
        assert_eq!(doubled(5).unwrap(), "void f<>()");
        assert_eq!(doubled(100), None);
    }

    #[test]
    fn a_long_name_is_read_up_to_the_limit() {
        let named = |length: usize| spelling(&format!("_Z{length}{}", "a".repeat(length)), Form::Full);
        assert_eq!(named(LENGTH - 8).unwrap().len(), LENGTH - 8);
        assert_eq!(named(LENGTH), None);
    }
}
