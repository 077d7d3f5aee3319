//! Recovers KASLR's slide from function pointers.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use symidx_symbolizer::{Module, Text};

/// Why no slide was inferred.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InferError {
    /// There is nothing to try slides against.
    #[error("no index of the kernel: give a TARGET that matches the text")]
    NoKernel,
    /// Where its modules and image can be is unknown.
    #[error("the kernel is not for x86-64 or arm64")]
    UnknownMachine,
    /// Nothing constrains the slide.
    #[error("the text has no raw function pointer, such as function=0x…, into the kernel's image")]
    NoPointers,
    /// On arm64, some of the pointers may be modules', and the rest prove nothing.
    #[error(
        "no slide fits, but {pointers} distinct function pointers are few for arm64; record more kinds of event"
    )]
    #[non_exhaustive]
    TooFew {
        /// How many distinct pointers there were.
        pointers: usize,
    },
    /// The index is probably of another kernel.
    #[error(
        "no slide puts all {pointers} function pointers on a function's start; is the trace of this kernel?"
    )]
    #[non_exhaustive]
    NoneFits {
        /// How many distinct pointers there were.
        pointers: usize,
    },
    /// More pointers would decide.
    #[error("{} slides fit the {pointers} distinct function pointers, such as {:#x} and {:#x}; record more kinds of event", .slides.len(), .slides[0], .slides[1])]
    #[non_exhaustive]
    SeveralFit {
        /// How many distinct pointers there were.
        pointers: usize,
        /// The slides that fit, at least two.
        slides: Vec<u64>,
    },
}

/// The one slide that fits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Inferred {
    /// Run-time less link-time addresses.
    pub slide: u64,
    /// How many distinct pointers it puts on a function's start.
    pub pointers: usize,
}

pub const EM_X86_64: u16 = 62;
/// i386 and x86-64.
pub const X86: [u16; 2] = [3, EM_X86_64];
pub const EM_AARCH64: u16 = 183;
/// Where an x86-64 image can be. Modules come after it.
pub const X86_64_IMAGE_AREA: Range<u64> = 0xffff_ffff_8000_0000..0xffff_ffff_c000_0000;
const X86_64_ALIGNMENT: u64 = 2 << 20;
/// Older kernels add the image's physical misalignment to the slide, in units of this.
const ARM64_ALIGNMENT: u64 = 64 << 10;
/// arm64's modules are wherever the image is not, so a slide could disown all but a chance hit or two.
const ARM64_MIN_POINTERS: usize = 3;
/// arm64 keeps its modules this near the image.
const ARM64_MODULE_REACH: u64 = 2 << 30;

pub fn infer(image: &Module, pointers: &BTreeSet<u64>) -> Result<Inferred, InferError> {
    let machine = image.indexed().ok_or(InferError::NoKernel)?.outline().machine();
    let symbols = image.symbols().map_err(|_| InferError::NoKernel)?;
    let functions = symbols.iter().filter(|symbol| symbol.is_code && !is_padding(symbol.name));
    let mut starts: Vec<u64> =
        functions.map(|symbol| symbol.start.0).filter(|start| start >> 63 == 1).collect();
    starts.sort_unstable();
    starts.dedup();
    let lowest = *starts.first().ok_or(InferError::NoKernel)?;

    // An index of System.map records no machine, but the address gives it away.
    let is_x86 = machine == EM_X86_64 || machine == 0 && X86_64_IMAGE_AREA.contains(&lowest);
    let (pointers, fits) = if is_x86 {
        let pointers: Vec<_> = pointers.range(X86_64_IMAGE_AREA).copied().collect();
        (pointers.len(), fit_x86_64(&starts, &pointers))
    } else if machine == EM_AARCH64 || machine == 0 {
        (pointers.len(), fit_arm64(&starts, pointers))
    } else {
        return Err(InferError::UnknownMachine);
    };
    match fits[..] {
        _ if pointers == 0 => Err(InferError::NoPointers),
        [] if !is_x86 && pointers < 2 * ARM64_MIN_POINTERS => Err(InferError::TooFew { pointers }),
        [] => Err(InferError::NoneFits { pointers }),
        [only] => Ok(only),
        _ => Err(InferError::SeveralFit { pointers, slides: fits.iter().map(|fit| fit.slide).collect() }),
    }
}

fn is_start(starts: &[u64], pointer: u64, slide: u64) -> bool {
    starts.binary_search(&pointer.wrapping_sub(slide)).is_ok()
}

fn fit_x86_64(starts: &[u64], pointers: &[u64]) -> Vec<Inferred> {
    let slides = (0..X86_64_IMAGE_AREA.end - X86_64_IMAGE_AREA.start).step_by(X86_64_ALIGNMENT as usize);
    let fitting = slides.filter(|&slide| pointers.iter().all(|&pointer| is_start(starts, pointer, slide)));
    fitting.map(|slide| Inferred { slide, pointers: pointers.len() }).collect()
}

/// The slides are too many to try, so the pointers propose them.
fn fit_arm64(starts: &[u64], pointers: &BTreeSet<u64>) -> Vec<Inferred> {
    let mut by_remainder = HashMap::<_, Vec<_>>::new();
    starts.iter().for_each(|&start| by_remainder.entry(start % ARM64_ALIGNMENT).or_default().push(start));
    let proposed = pointers.iter().flat_map(|&pointer| {
        let starts = by_remainder.get(&(pointer % ARM64_ALIGNMENT)).into_iter().flatten();
        starts.filter_map(move |&start| pointer.checked_sub(start))
    });
    let fitting = proposed.collect::<BTreeSet<_>>().into_iter().filter_map(|slide| {
        let (first, last) = (starts.first()?.checked_add(slide)?, starts.last()?.checked_add(slide)?);
        let mut inside = pointers.range(first..=last);
        let is_near = |pointer: &u64| pointer.abs_diff(first) <= ARM64_MODULE_REACH;
        let fits = is_near(pointers.first()?)
            && is_near(pointers.last()?)
            && inside.all(|&pointer| is_start(starts, pointer, slide));
        fits.then(|| Inferred { slide, pointers: pointers.range(first..=last).count() })
    });
    fitting.filter(|fit| fit.pointers >= ARM64_MIN_POINTERS).collect()
}

/// Whether it names the padding before a function, or kCFI's type hash there.
pub fn is_padding(name: Text<'_>) -> bool {
    let mut bytes = name.bytes();
    bytes.next() == Some(b'_')
        && [b"_pfx_", b"_cfi_"].iter().any(|rest| bytes.clone().take(rest.len()).eq(**rest))
}
