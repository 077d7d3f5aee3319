//! An index's answer, or a recorder's name, as the calls of one of a profile's locations.

use super::frame::RecordedCall;
use super::model::{Call, Origin, Profile};
use super::spelling::{shorten, spell};
use crate::file_names::short_path;
use foldhash::HashMap;
use symidx_symbolizer::{Answer, Frame, Module, Reason, Spelling, Text};

/// The profile's numbers for the names and paths of one file, by where its index has them.
pub type Spellings = HashMap<([(usize, usize); 3], bool), [u32; 3]>;

pub fn recorded_call(profile: &mut Profile, call: &RecordedCall, origin: Origin) -> Call {
    let [short, full] =
        if origin == Origin::Jit { [call.name.clone(), call.name.clone()] } else { spell(&call.name) };
    let [short_name, full_name, mangled_name, file] =
        [&short, &full, &call.name, &call.file].map(|it| profile.intern(it));
    Call {
        short_name,
        full_name,
        mangled_name,
        file,
        line: call.line,
        column: 0,
        start_line: call.start_line,
    }
}

pub fn why_unnamed(module: Option<&Module>, reason: Option<Reason>) -> String {
    match (module.and_then(Module::miss), reason) {
        (Some(miss), _) => miss.to_string(),
        (_, Some(Reason::UnknownAddress)) => {
            "no symbol covers it; install the debug package, or set DEBUGINFOD_URLS".into()
        }
        (_, Some(Reason::MissingComponent)) if module.is_some() => {
            "the index has no load segments: run `symidx store add` on the executable too".into()
        }
        (_, Some(Reason::Unmapped)) => {
            "no module is known there; if one was loaded later, pass a snapshot with --layout".into()
        }
        (_, Some(Reason::InvalidFileOffset)) => "the address is not in the file's code".into(),
        (_, None | Some(Reason::MissingSymbols)) => "it has no symbols".into(),
        (_, Some(reason)) => reason.to_string(),
    }
}

/// gcc gives no mangled name to an inlined function that is private to its file, so it has only its own word.
fn short_of_bare_name(name: &str, frame: &Frame<'_>) -> String {
    let short = shorten(name);
    let file = frame.file.filter(|_| short == "operator()").map(|file| file.to_string());
    match (file.as_deref().map(short_path), frame.start_line) {
        (None, _) => short.into(),
        // The compiler wrote it, so no line declares it.
        (Some(file), None) => format!("{{lambda in {file}}}"),
        (Some(file), Some(line)) => format!("{{{file}:{line}}}::operator()"),
    }
}

/// A system call without arguments has one function for both widths, and the kernel lists the 32-bit name first.
fn native_system_call<'a>(module: &'a Module, spelled: &str) -> Option<Text<'a>> {
    let call = spelled.strip_prefix("__ia32_")?;
    let [own, native] =
        ["ia32", "x64"].map(|width| module.symbols_named(&format!("__{width}_{call}")).ok()?.pop());
    native.zip(own).filter(|(native, own)| native.start == own.start).map(|(native, _)| native.name)
}

/// The error says why there are none.
pub fn calls_at(
    profile: &mut Profile,
    spellings: &mut Spellings,
    answer: &Answer<'_>,
) -> Result<Vec<Call>, String> {
    let (Some(module), None) = (answer.module, answer.reason) else {
        return Err(why_unnamed(answer.module, answer.reason));
    };
    let frames: Vec<Frame<'_>> =
        answer.frames().collect::<Result<_, _>>().map_err(|error| error.to_string())?;
    let calls = frames.iter().zip(1..).map(|(frame, depth)| {
        let is_inlined = depth < frames.len();
        let name = frame
            .function
            .or(answer.symbol.filter(|_| !is_inlined).map(|symbol| symbol.name))
            .unwrap_or("[unknown]".into());
        let key = |text: Text<'_>, is_path| {
            let mut parts = text.parts().map(|part| (part.as_ptr().addr(), part.len()));
            (std::array::from_fn(|_| parts.next().unwrap_or_default()), is_path)
        };
        let [mut short_name, full_name, mangled_name] =
            *spellings.entry(key(name, false)).or_insert_with(|| {
                let name = native_system_call(module, &module.spell(name, Spelling::Short)).unwrap_or(name);
                [Spelling::Short, Spelling::Demangled, Spelling::Mangled]
                    .map(|how| profile.intern(&module.spell(name, how)))
            });
        let short = profile.text(short_name);
        if short_name == mangled_name && module.indexed().is_some() && short.ends_with(['>', ')']) {
            short_name = profile.intern(&short_of_bare_name(short, frame));
        }
        let file = frame.file.unwrap_or_default();
        let spell_file = || [profile.intern(&module.spell(file, Spelling::Mangled)); 3];
        Call {
            short_name,
            full_name,
            mangled_name,
            file: spellings.entry(key(file, true)).or_insert_with(spell_file)[0],
            line: frame.line.unwrap_or(0),
            column: frame.column.unwrap_or(0),
            start_line: frame.start_line.unwrap_or(0),
        }
    });
    Some(calls.collect::<Vec<_>>())
        .filter(|calls| !calls.is_empty())
        .ok_or_else(|| Reason::UnknownAddress.to_string())
}
