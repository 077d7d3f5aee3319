//! Spells a recorder's names as an index's are spelled, so that the two merge and compare.

use std::borrow::Cow;
use std::fmt::Write;
use symidx_base::text::is_mangled;
use symidx_symbolizer::Spelling;

const ANONYMOUS: &str = "(anonymous namespace)";

/// A name in its short and its full spelling. It may be mangled, or demangled by any tool.
pub fn spell(name: &str) -> [String; 2] {
    let name = without_version(name);
    let mangled = if is_mangled(name.as_bytes()) { Some(name.into()) } else { mangle_as_rust(name) };
    match mangled {
        Some(mangled) => [Spelling::Short, Spelling::Demangled].map(|how| how.spell(mangled.as_str().into())),
        None => [shorten(name).into(), name.into()],
    }
}

/// `read` of `read@GLIBC_2.2.5`.
fn without_version(name: &str) -> &str {
    let is_version = |text: &str| {
        text.starts_with(|c: char| c == '@' || c.is_ascii_uppercase()) && !text.contains([' ', '/', ':'])
    };
    name.split_once('@')
        .filter(|(bare, rest)| !bare.is_empty() && is_version(rest))
        .map_or(name, |(bare, _)| bare)
}

/// Undoes the work of a demangler that took a Rust name for a C++ one, and so left its hash and its escapes.
fn mangle_as_rust(name: &str) -> Option<String> {
    let name = name.split(".llvm.").next()?;
    let (_, hash) = name.rsplit_once("::h")?;
    (hash.len() == 16 && hash.bytes().all(|byte| byte.is_ascii_hexdigit()) && name.is_ascii()).then(|| {
        let mut mangled = String::from("_ZN");
        name.split("::").for_each(|part| _ = write!(mangled, "{}{part}", part.len()));
        mangled + "E"
    })
}

/// Rust keeps its generic arguments, which are the parameters' own names.
fn is_rust(name: &str) -> bool {
    let has_parameters = || {
        let lists = name.split('<').skip(1).map(|rest| rest.split('>').next().unwrap_or_default());
        lists.flat_map(|list| list.split(',')).all(|it| matches!(it.trim().as_bytes(), [b'A'..=b'Z']))
    };
    name.starts_with('<')
        || ["core::", "alloc::"].iter().any(|start| name.starts_with(start)) && !name.ends_with(')')
        || ["{{", "{closure", "<impl ", " as ", "::<", "<dyn "].iter().any(|mark| name.contains(mark))
        || name.contains('<') && !name.contains('(') && has_parameters()
}

/// A C++ name without its parameters, template arguments and return type. Any other stays as it is.
pub fn shorten(name: &str) -> Cow<'_, str> {
    let is_long = name.contains(['(', '<', '[']) && !is_rust(name);
    is_long.then(|| shorten_cpp(name)).flatten().map_or(name.into(), Cow::from)
}

fn shorten_cpp(name: &str) -> Option<String> {
    let (name, stub) = name.strip_suffix("@plt").map_or((name, ""), |name| (name, "@plt"));
    let name = name.split(" [clone ").next()?;
    let label = name.find(" thunk to ").map_or(0, |at| at + " thunk to ".len());
    let (label, mut rest) = name.split_at(label);
    let mut short = String::new();
    let mut braces = 0;
    let mut follows_parameters = false;
    while let Some(first) = rest.chars().next() {
        let is_word_start = !short.ends_with(|c: char| c.is_alphanumeric() || c == '_');
        let operator = is_word_start.then(|| operator_size(rest)).flatten();
        let (size, is_kept) = match first {
            _ if rest.starts_with(ANONYMOUS) => (ANONYMOUS.len(), true),
            _ if rest.starts_with("::") => (2, true),
            _ if rest.starts_with("[abi:") => (rest.find(']')? + 1, false),
            _ if operator.is_some() => (operator?, true),
            '<' | '(' => (bracketed_size(rest)?, false),
            ' ' if braces > 0 => (1, true),
            ' ' if rest.starts_with(" <") || rest.starts_with(" (") && short == "decltype" => (1, false),
            ' ' if follows_parameters && short != "decltype" => match rest.find("::") {
                Some(end) if rest[..end].split(' ').all(is_qualifier) => (end, false),
                _ if rest.split(' ').take_while(|&word| word != "requires").all(is_qualifier) => break,
                _ => return None,
            },
            // Other languages put a place in brackets after a name.
            ' ' if rest.starts_with(" (") && !rest[1..].starts_with(ANONYMOUS) => return None,
            ' ' => {
                short.clear();
                (1, false)
            }
            '.' | '/' | ':' | '[' => return None,
            other => (other.len_utf8(), true),
        };
        braces += i32::from(first == '{') - i32::from(first == '}');
        follows_parameters = first == '(' && !is_kept;
        short.extend(is_kept.then(|| &rest[..size]));
        rest = &rest[size..];
    }
    (!short.is_empty()).then(|| [label, &short, stub].concat())
}

fn is_qualifier(word: &str) -> bool {
    matches!(word, "" | "const" | "volatile" | "restrict" | "&" | "&&" | "noexcept")
}

/// The size of the name of the operator that `text` starts with, if it does.
fn operator_size(text: &str) -> Option<usize> {
    #[rustfmt::skip]
    const LONGER: [&str; 26] = [
        "<=>", "<<=", ">>=", "->*", "()", "[]", "<<", ">>", "<=", ">=", "->", "==", "!=", "&&", "||", "++", "--", "+=", "-=",
        "*=", "/=", "%=", "&=", "|=", "^=", "\"\"",
    ];
    let rest = text.strip_prefix("operator")?;
    let size = match rest.bytes().next()? {
        // A conversion, `new` or `delete`.
        b' ' => rest.find(['(', '<']).unwrap_or(rest.len()),
        first if b"<>()[]-+*/%&|^~!=,\"".contains(&first) => {
            LONGER.iter().find(|it| rest.starts_with(*it)).map_or(1, |it| it.len())
        }
        _ => return None,
    };
    Some("operator".len() + size)
}

/// How far the bracket that `text` starts with reaches. Within round ones, `<` and `>` may be operators.
fn bracketed_size(text: &str) -> Option<usize> {
    let (mut round, mut angled) = (0, 0);
    let mut at = 0;
    loop {
        match text.as_bytes().get(at)? {
            b'(' => round += 1,
            b')' => round -= 1,
            b'<' if round == 0 => angled += 1,
            b'>' if round == 0 && !text[..at].ends_with('-') => angled -= 1,
            b'o' if round == 0 => at += operator_size(&text[at..]).map_or(0, |size| size - 1),
            _ => {}
        }
        at += 1;
        if round == 0 && angled == 0 {
            return Some(at);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{shorten, spell};
    use symidx_symbolizer::Spelling;

    #[test]
    fn a_demangled_name_is_shortened_as_its_mangled_one_is() {
        for mangled in [
            "_ZNK4toys3BoxIiE4sizeB5cxx11Ev.cold",
            "_ZZ4openIiEvT_ENKUlicE0_clEic",
            "_ZZNK3Box4openEvENKUlvE_clEv",
            "_ZN3BoxltIiEEbT_",
            "_ZStlsISt11char_traitsIcEERSt13basic_ostreamIcT_ES5_PKc",
            "_ZN3BoxcviEv",
            "_ZnamRKSt9nothrow_t",
            "_ZThn8_N3BoxIiED1Ev",
            "_Z4pickIiEvT_Q5SmallIS0_E",
            "_ZN12_GLOBAL__N_14workIiEEPKcPFvT_E",
            "_Z3addIiEDTplfp_fp_ET_",
            "_ZN3BoxIiE4fillEl@plt",
        ] {
            let [short, full] = [Spelling::Short, Spelling::Demangled].map(|how| how.spell(mangled.into()));
            assert_eq!(shorten(&full), short, "{full}");
        }
    }

    #[test]
    fn other_languages_keep_their_names_and_rust_loses_its_escapes() {
        for name in [
            "main.(*Tree[go.shape.int]).Walk",
            "void java.lang.Thread.run()",
            "Ljava/util/Map<K>;::get",
            "JS:*<anonymous> /a.js:1:2",
            "py::<module>:/a.py",
            "work (app.py:12)",
            "alloc::vec::Vec<T,A>::push",
            "store::Table<K>::get",
            "<u8 as core::fmt::Debug>::fmt",
            "[libc.so.6]",
            "read@plt",
        ] {
            assert_eq!(spell(name), [name; 2]);
        }
        assert_eq!(
            spell("a::T$LT$K$GT$::_$u7b$$u7b$closure$u7d$$u7d$::h0123456789abcdef")[0],
            "a::T<K>::{{closure}}"
        );
        assert_eq!(spell("read@@GLIBC_2.2.5")[0], "read");
        assert_eq!(spell("Box<int>::fill")[0], "Box::fill");
    }
}
