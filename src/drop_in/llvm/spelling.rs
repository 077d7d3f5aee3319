//! Demangled names as LLVM spells them. The demangler spells them as GNU does.

use std::borrow::Cow;

/// Demangles `name`, and changes the spellings in which the two commonly differ.
pub fn demangle(name: &str) -> String {
    let Cow::Owned(gnu) = symidx_symbolizer::demangle(name) else { return name.into() };
    if name.starts_with("_Z") { respell(&gnu) } else { gnu }
}

fn respell(gnu: &str) -> String {
    let (name, clones) = gnu.split_at(gnu.find(" [clone .").unwrap_or(gnu.len()));
    let mut llvm = String::with_capacity(gnu.len());
    // For each open brace, where a lambda's number is to go.
    let mut braces = Vec::new();
    let mut rest = name;
    while let Some(c) = rest.chars().next() {
        rest = if let Some(after) = rest.strip_prefix("{lambda").or(rest.strip_prefix("{unnamed type")) {
            llvm += if rest.starts_with("{lambda") { "'lambda'" } else { "'unnamed'" };
            braces.push(llvm.len() - 1);
            after
        } else if let Some((number, after)) = closing_number(rest)
            && let Some(at) = braces.pop()
        {
            // GNU counts 1, 2, 3 where LLVM counts nothing, 0, 1.
            llvm.insert_str(at, &number.checked_sub(2).map(|number| number.to_string()).unwrap_or_default());
            after
        } else if let Some(after) = rest.strip_prefix("decltype(nullptr)") {
            llvm += "std::nullptr_t";
            after
        } else if let Some(after) =
            rest.strip_prefix("auto:").filter(|after| after.starts_with(char::is_numeric))
        {
            llvm += "auto";
            after.trim_start_matches(char::is_numeric)
        } else {
            let parts_brackets = rest.starts_with(" >") && llvm.ends_with('>')
                || rest.starts_with(" <") && (llvm.ends_with("operator<") || llvm.ends_with("operator<<"));
            llvm.extend((!parts_brackets).then_some(c));
            &rest[c.len_utf8()..]
        };
    }
    if !clones.is_empty() {
        llvm += &format!(" ({})", clones.replace(" [clone ", "").replace(']', ""));
    }
    llvm
}

/// Reads the `#2}` that ends a lambda's name.
fn closing_number(text: &str) -> Option<(u32, &str)> {
    let (number, rest) = text.strip_prefix('#')?.split_once('}')?;
    Some((number.parse().ok()?, rest))
}

/// A demangled name without its return type, scope and parameters.
pub fn unqualified(name: &str) -> &str {
    let name = name.split(" requires ").next().unwrap_or(name);
    let (mut start, mut end, mut depth) = (0, name.len(), 0usize);
    for (at, c) in name.char_indices() {
        match c {
            _ if depth == 0 && name[start..at] == *"operator" && !c.is_alphanumeric() && c != '_' => {
                let parameters = name[at + c.len_utf8()..].find('(');
                return &name[start..parameters.map_or(name.len(), |found| at + c.len_utf8() + found)];
            }
            '(' | '<' | '{' | '[' => {
                if depth == 0 && c == '(' {
                    end = end.min(at);
                }
                depth += 1;
            }
            ')' | '>' | '}' | ']' => depth = depth.saturating_sub(1),
            ':' if depth == 0 => {
                start = at + 1;
                end = name.len();
            }
            ' ' if depth == 0 && end == name.len() => start = at + 1,
            _ => {}
        }
    }
    &name[start..end]
}

#[cfg(test)]
mod tests {
    use super::{respell, unqualified};

    #[test]
    fn gnu_s_spellings_become_llvm_s() {
        for (gnu, llvm) in [
            ("f(A<B<C<int> > >, decltype(nullptr))", "f(A<B<C<int>>>, std::nullptr_t)"),
            ("f() [clone .isra.0] [clone .cold]", "f() (.isra.0.cold)"),
            ("f()::{lambda(auto:1, A::{unnamed type#1})#3}::g()", "f()::'lambda1'(auto, A::'unnamed')::g()"),
            ("void operator<< <int>(int)", "void operator<<<int>(int)"),
        ] {
            assert_eq!(respell(gnu), llvm);
        }
    }

    #[test]
    fn a_short_name_has_no_scope_or_parameters() {
        assert_eq!(unqualified("int a::b<c::d>::get<int>(e::f) const"), "get<int>");
        assert_eq!(unqualified("Box::operator()(int) const"), "operator()");
    }
}
