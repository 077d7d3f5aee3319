//! Which build of a kernel something is of, and how two such claims compare.

use std::fmt;
use symidx_model::{BuildId, Indexed};

/// Ends a release that a log has only the start of.
const CUT: char = '…';
/// Debian's kernels print their package's version after this word, in the banner and in every report.
const DISTRIBUTION: &str = "Debian";

/// What a bundle, a layout or a line of a log says of its kernel. Any part may be unknown.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelIdentity {
    /// Its `uname -r`. If a log's line was cut there, it ends with `…`.
    pub release: Option<String>,
    /// Its build ID.
    pub build_id: Option<BuildId>,
    /// Its `uname -v`, which tells builds of one release apart. A report gives only the start, such as `#2`.
    pub version: Option<String>,
}

impl KernelIdentity {
    /// The kernel that `bundle` was built from.
    pub fn of_bundle(bundle: &Indexed) -> Self {
        let [release, version] = [bundle.outline().kernel_release(), bundle.outline().kernel_version()]
            .map(|text| Some(text.ok()??.to_string()));
        Self { release, build_id: bundle.build_id(), version }
    }

    /// From the banner that starts a boot: `Linux version RELEASE (BUILDER) (COMPILER) VERSION`.
    pub fn of_banner(line: &str) -> Option<Self> {
        let (release, rest) = line.split_once("Linux version ")?.1.split_once(" (")?;
        let version = words(rest).skip_while(|word| !is_build_number(word));
        let version = version.collect::<Vec<_>>().join(" ");
        Some(Self { version: (!version.is_empty()).then_some(version), ..Self::of_release(release.trim())? })
    }

    /// From the header of a report, of a tracer's output or of a crash dump.
    pub fn of_header(line: &str) -> Option<Self> {
        const LABELS: [&str; 4] = ["# os release : ", "kernel_release: ", "RELEASE: ", "OSRELEASE="];
        let labelled = |label| Self::of_release(words(line.split_once(label)?.1).next()?);
        Self::of_report(line).or_else(|| LABELS.into_iter().find_map(labelled))
    }

    /// The release stands beside the taint flags:
    ///
    /// - `Not tainted RELEASE #N … BUILD_ID`, from `dump_stack_print_info` and `check_hung_task`
    /// - `Not tainted  (RELEASE)`, from powerpc's `__show_regs`
    /// - `RELEASE #N Not tainted`, from lockdep's `print_kernel_ident`
    fn of_report(line: &str) -> Option<Self> {
        let all: Vec<_> = words(line).collect();
        let mut taints = (0..all.len())
            .filter(|&at| all[at] == "Tainted:" || at > 0 && all[at - 1..=at] == ["Not", "tainted"]);
        taints.find_map(|at| {
            let before = &all[..at - usize::from(all[at] == "tainted")];
            if let [.., release, number] = before
                && is_build_number(number)
            {
                return Some(Self { version: Some((*number).into()), ..Self::of_release(release)? });
            }
            let flags =
                all[at + 1..].iter().take_while(|word| word.bytes().all(|byte| byte.is_ascii_uppercase()));
            Self::after_taint(&all[at + 1 + flags.count()..])
        })
    }

    fn after_taint(words: &[&str]) -> Option<Self> {
        let (&release, rest) = words.split_first()?;
        if let Some(release) = release.strip_prefix('(') {
            let is_whole = release.ends_with(')') || rest.first() == Some(&DISTRIBUTION);
            return if is_whole {
                Self::of_release(release.trim_end_matches(')'))
            } else {
                Self::of_cut_release(release)
            };
        }
        let Some(&number) = rest.first().filter(|word| is_build_number(word)) else {
            return Self::of_cut_release(release);
        };
        // `PREEMPT(…)` may come between, and the build ID after.
        let rest = &rest[..rest.len().min(6)];
        let package =
            package_version(rest.iter().copied()).map(|package| format!(" {DISTRIBUTION} {package}"));
        Some(Self {
            version: Some(format!("{}{}", whole_part(number), package.unwrap_or_default())),
            build_id: rest.iter().find(|word| word.len() == 40).and_then(|word| word.parse().ok()),
            ..Self::of_release(release)?
        })
    }

    fn of_release(release: &str) -> Option<Self> {
        let (major, rest) = release.split_once('.')?;
        let is_release = major.parse::<u8>().is_ok_and(|major| major > 0)
            && rest.starts_with(|c: char| c.is_ascii_digit())
            && rest.chars().all(|c| c.is_ascii_alphanumeric() || "._+-~".contains(c) || c == CUT);
        is_release.then(|| Self { release: Some(release.into()), ..Self::default() })
    }

    fn of_cut_release(start: &str) -> Option<Self> {
        Self::of_release(&format!("{}{CUT}", whole_part(start)))
    }

    /// Its release, unless that was cut.
    pub fn whole_release(&self) -> Option<&str> {
        self.release.as_deref().filter(|release| !release.ends_with(CUT))
    }

    /// Whether it says nothing.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// How `self` is not the kernel that `other` is, as in "release 6.1.0, not 6.12.0". `None` if it may be.
    pub fn difference(&self, other: &Self) -> Option<String> {
        let ids = self.build_id.as_ref().zip(other.build_id.as_ref());
        if let Some((own, other)) = ids.filter(|(own, other)| own != other) {
            return Some(format!("build {own}, not {other}"));
        }
        // A bundle's release may have come from a file's name, and its build ID is the better witness.
        let releases = self.release.as_ref().zip(other.release.as_ref()).filter(|_| ids.is_none());
        if let Some((own, other)) = releases.filter(|(own, other)| !is_same_release(own, other)) {
            return Some(format!("release {own}, not {other}"));
        }
        let (own, other) = self.version.as_ref().zip(other.version.as_ref())?;
        (!is_same_version(own, other)).then(|| format!("version {own}, not {other}"))
    }

    /// Adds what `later` knows. If that is another kernel, it replaces this one.
    pub fn merge(&mut self, later: Self) {
        if self.difference(&later).is_some() {
            *self = later;
            return;
        }
        let is_better = |release: &String| self.release.is_none() || !release.ends_with(CUT);
        self.release = later.release.filter(is_better).or(self.release.take());
        self.build_id = later.build_id.or(self.build_id.take());
        self.version = later.version.into_iter().chain(self.version.take()).max_by_key(String::len);
    }
}

impl fmt::Display for KernelIdentity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.release, &self.build_id) {
            (Some(release), _) => write!(f, "kernel {release}"),
            (None, Some(id)) => write!(f, "kernel {id}"),
            (None, None) => f.write_str("the kernel"),
        }
    }
}

/// A line may be a string in JSON.
fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || c == '"').filter(|word| !word.is_empty())
}

fn is_build_number(word: &str) -> bool {
    word.strip_prefix('#').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
}

/// `word` without the mark that a pager or a mail program puts where it cuts a line.
fn whole_part(word: &str) -> &str {
    word.trim_end_matches(['>', '$', '=', '\\', '.', CUT])
}

fn package_version<'a>(words: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let version = words.skip_while(|&word| word != DISTRIBUTION).nth(1)?;
    version.starts_with(|c: char| c.is_ascii_digit()).then(|| whole_part(version))
}

/// Whether one is the other, or the other cut short.
fn is_prefix_either_way(a: &str, b: &str) -> bool {
    a.starts_with(whole_part(b)) || b.starts_with(whole_part(a))
}

fn is_same_release(a: &str, b: &str) -> bool {
    let is_start_of =
        |start: &str, whole: &str| start.strip_suffix(CUT).is_some_and(|start| whole.starts_with(start));
    a == b || is_start_of(a, b) || is_start_of(b, a)
}

/// A report has the build number and perhaps the package's version. A banner has the date as well.
fn is_same_version(a: &str, b: &str) -> bool {
    let is_banner = |version: &str| {
        words(version).nth(1).is_some_and(|word| word != DISTRIBUTION) || words(version).count() > 3
    };
    let packages = package_version(words(a)).zip(package_version(words(b)));
    words(a).next().map(whole_part) == words(b).next().map(whole_part)
        && packages.is_none_or(|(a, b)| is_prefix_either_way(a, b))
        && (!is_banner(a) || !is_banner(b) || is_prefix_either_way(&joined(a), &joined(b)))
}

/// Wrapping adds blanks and takes them away.
fn joined(text: &str) -> String {
    words(text).collect()
}

#[cfg(test)]
mod tests {
    use super::KernelIdentity;

    const BANNER: &str = "[ 0.0] Linux version 6.12.9-amd64 (a@b) (gcc (Debian 12.2.0-14) 12.2.0) \
                          #1 SMP PREEMPT_DYNAMIC Debian 6.12.9-1 (2025-01-12)";

    fn difference(line: &str) -> Option<String> {
        let told = KernelIdentity::of_banner(line).or_else(|| KernelIdentity::of_header(line)).expect(line);
        told.difference(&KernelIdentity::of_banner(BANNER).unwrap())
    }

    #[test]
    fn every_header_of_the_same_kernel_fits() {
        for line in [
            BANNER,
            &BANNER[..BANNER.len() - 20],
            &format!(r#"{{"MESSAGE":"{BANNER}","PRIORITY":"5"}}"#),
            "CPU: 0 PID: 1 Comm: a b Not tainted 6.12.9-amd64 #1  Debian 6.12.9-1",
            "Comm: sh Tainted: G        W  O       6.12.9-amd64 #1 PREEMPT(voluntary)  Debian 6.12>",
            "Comm: sh Not tainted 6.12.9-am>",
            "REGS: c000000003a0bb10 TRAP: 0700   Not tainted  (6.12.9-amd64 Debian 6.12.9-1)",
            "6.12.9-amd64 #1 Not tainted",
            "     RELEASE: 6.12.9-amd64",
        ] {
            assert_eq!(difference(line), None, "{line}");
        }
    }

    #[test]
    fn what_differs_is_named() {
        for (line, start) in [
            (&*BANNER.replace("01-12", "01-13"), "version #1 SMP"),
            ("Not tainted 6.12.9-amd64 #12", "version #12, not #1 SMP"),
            ("Not tainted 6.12.9-amd64 #1  Debian 6.12.9-2", "version #1 Debian 6.12.9-2, not"),
            ("Not tainted 6.12.9-amd #1", "release 6.12.9-amd, not 6.12.9-amd64"),
            ("Not tainted 6.12.9-arm", "release 6.12.9-arm…, not"),
            ("TRAP: 0700   Tainted: G        W           (6.1.0)", "release 6.1.0,"),
            ("6.12.9-amd64 #3 Tainted: G           O", "version #3,"),
        ] {
            assert!(
                difference(line).is_some_and(|found| found.starts_with(start)),
                "{line}: {:?}",
                difference(line)
            );
        }
    }

    #[test]
    fn other_text_names_no_kernel() {
        for line in [
            "Tainted: [W]=WARN Hardware name: QEMU 1.16.3",
            "Not tainted",
            "tainted",
            "Linux version 6 or later (a)",
        ] {
            assert_eq!(KernelIdentity::of_banner(line).or_else(|| KernelIdentity::of_header(line)), None);
        }
    }
}
