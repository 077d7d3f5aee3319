//! Which kernel a line of a log says that it is from.

use crate::BuildId;

/// A kernel's name for itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KernelIdentity {
    /// Its `uname -r`.
    pub release: String,
    /// Its build ID, which only some reports give.
    pub build_id: Option<BuildId>,
}

impl KernelIdentity {
    /// From the banner that starts a boot.
    pub fn of_banner(line: &str) -> Option<Self> {
        Self::after("Linux version ", line).filter(|_| line.contains(" ("))
    }

    /// From the header of a report or of perf's output, or from an LTTng trace's environment.
    pub fn of_header(line: &str) -> Option<Self> {
        let found = Self::of_report(line).or_else(|| Self::after("# os release : ", line));
        found.or_else(|| Self::after("kernel_release: ", line))
    }

    /// `… Comm: NAME Not tainted RELEASE #VERSION … BUILD_ID`, from `dump_stack_print_info`.
    fn of_report(line: &str) -> Option<Self> {
        let (_, rest) = line.split_once("Not tainted ").or_else(|| line.split_once("Tainted: "))?;
        let mut words =
            rest.split_whitespace().skip_while(|word| !word.starts_with(|c: char| c.is_ascii_digit()));
        let release = words.next()?;
        // Without the version after it, the release may have been cut short.
        words.next().filter(|version| version.starts_with('#'))?;
        Self::new(release, words.find(|word| word.len() == 40).and_then(|word| word.parse().ok()))
    }

    fn after(label: &str, line: &str) -> Option<Self> {
        Self::new(line.split_once(label)?.1.split_whitespace().next()?, None)
    }

    fn new(release: &str, build_id: Option<BuildId>) -> Option<Self> {
        let is_release = release.starts_with(|c: char| c.is_ascii_digit()) && release.contains('.');
        is_release.then(|| Self { release: release.into(), build_id })
    }
}
