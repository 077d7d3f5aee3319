//! What a log says of the kernel that wrote it.

use symidx_symbolizer::BuildId;
use symidx_symbolizer::kernel::{Layout, Slide};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub release: String,
    pub build_id: Option<BuildId>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fact {
    /// The banner that starts a boot.
    Boot(Identity),
    Identity(Identity),
    /// `Kernel Offset:`, which ends a panic.
    Slide(u64),
    /// A module's load or unload, as [`Layout::read_log_line`] takes it.
    ModuleEvent(String),
}

impl Fact {
    /// The fact in `text`, which holds one of the words that the scanner watches for.
    pub fn read(text: &[u8]) -> Option<Self> {
        let line = String::from_utf8_lossy(text).replace('\u{a0}', " ");
        if line.contains("module_text_offsets: ") || line.contains("module_free: ") {
            return Some(Self::ModuleEvent(line));
        }
        let mut layout = Layout::default();
        layout.read_log_line(&line);
        if let Some(Slide::Offset(slide)) = layout.slide {
            return Some(Self::Slide(slide));
        }
        let release_after =
            |label: &str| identity(line.split_once(label)?.1.split_whitespace().next()?, None);
        if line.contains(" (")
            && let Some(identity) = release_after("Linux version ")
        {
            return Some(Self::Boot(identity));
        }
        // The others are perf's header and an LTTng trace's environment.
        let found = report_header(&line).or_else(|| release_after("# os release : "));
        found.or_else(|| release_after("kernel_release: ")).map(Self::Identity)
    }
}

/// `… Comm: NAME Not tainted RELEASE #VERSION … BUILD_ID`, from `dump_stack_print_info`.
fn report_header(line: &str) -> Option<Identity> {
    let (_, rest) = line.split_once("Not tainted ").or_else(|| line.split_once("Tainted: "))?;
    let mut words =
        rest.split_whitespace().skip_while(|word| !word.starts_with(|c: char| c.is_ascii_digit()));
    let release = words.next()?;
    // Without the version after it, the release may have been cut short.
    words.next().filter(|version| version.starts_with('#'))?;
    identity(release, words.find(|word| word.len() == 40).and_then(|word| word.parse().ok()))
}

fn identity(release: &str, build_id: Option<BuildId>) -> Option<Identity> {
    let is_release = release.starts_with(|c: char| c.is_ascii_digit()) && release.contains('.');
    is_release.then(|| Identity { release: release.into(), build_id })
}
