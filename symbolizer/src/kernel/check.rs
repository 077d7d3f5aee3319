//! Whether a bundle is of the kernel that a layout describes.

use super::Layout;
use crate::name_table::is_code;
use crate::{Indexed, Miss, Reason};

/// How many of a symbol list's functions are compared with the image's.
const SAMPLES: usize = 64;

/// The address of the image's only symbol called `name`.
pub fn link_address(image: &Indexed, name: &str) -> Result<u64, Miss> {
    let mut found = image.object().symbols_named(name.as_bytes()).flatten();
    match (found.next(), found.next()) {
        (Some(symbol), None) => Ok(symbol.start),
        (Some(_), Some(_)) => Err(Reason::Ambiguous
            .because(format_args!("the kernel has several symbols called {name}; give the layout another"))),
        _ => Err(Reason::MissingComponent
            .because(format_args!("the kernel's index has no symbol {name}, which the layout names"))),
    }
}

/// `bundle`, unless anything in the layout contradicts it.
pub fn check(layout: &Layout, bundle: Indexed) -> Result<Indexed, Miss> {
    if bundle.object().is_relocatable() {
        return Err(Reason::MissingSymbols.because("the index holds a module, not the kernel"));
    }
    let release = bundle.object().kernel_release().ok().flatten().map(|release| release.to_string());
    let mismatch = |what: &str, has: &dyn std::fmt::Display, wants: &dyn std::fmt::Display| {
        Err(Reason::BuildIdMismatch.because(format_args!("the index is of kernel {what} {has}, not {wants}")))
    };
    match ((bundle.build_id(), &layout.build_id), (release, &layout.release)) {
        ((Some(has), Some(wants)), _) if has != *wants => mismatch("build", &has, wants),
        ((None, _) | (_, None), (Some(has), Some(wants))) if has != *wants => {
            mismatch("release", &has, wants)
        }
        _ if !has_one_slide(layout, &bundle) => Err(Reason::BuildIdMismatch
            .because("the layout's symbols are of another kernel than the index: their distances differ")),
        _ => Ok(bundle),
    }
}

/// A symbol list has no build ID, but only in its own kernel have all its functions moved alike.
fn has_one_slide(layout: &Layout, image: &Indexed) -> bool {
    let Some(listed) = layout.names.iter().find(|listed| listed.name.is_empty()) else { return true };
    let sample = listed.symbols.iter().filter(|symbol| is_code(symbol.kind));
    let mut slides: Vec<u64> = (sample.step_by(listed.symbols.len() / SAMPLES + 1))
        // Tools differ on whether a Thumb function's address is odd.
        .filter_map(|symbol| {
            Some((symbol.start & !1).wrapping_sub(link_address(image, &symbol.name).ok()? & !1))
        })
        .collect();
    slides.sort_unstable();
    // A stray symbol that does not slide must not cost a kernel its names.
    slides.iter().filter(|&&slide| slide != slides[slides.len() / 2]).count() <= slides.len() / 16
}
