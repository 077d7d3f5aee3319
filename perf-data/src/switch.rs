//! The scheduler's tracepoint, which says which thread left a processor and which took it.

use crate::fields::Fields;
use memchr::memmem;

/// perf's name for it.
pub const SWITCH_EVENT: &str = "sched:sched_switch";
/// `EXIT_DEAD` and `EXIT_ZOMBIE`, as the tracepoint reports them.
const ENDED_STATES: u64 = 0x30;

/// One switch. The IDs are the host's, even if perf ran in a container.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Switch {
    /// The thread that left.
    pub previous: u32,
    /// Whether it left for good.
    pub has_ended: bool,
    /// The thread that took its place.
    pub next: u32,
}

/// Where the fields are in a sample's raw data.
#[derive(Clone, Copy)]
pub(crate) struct SwitchFormat {
    previous: u64,
    state: u64,
    state_size: u64,
    next: u64,
}

impl Default for SwitchFormat {
    /// A 64-bit kernel's, for a recording that was cut off before its formats.
    fn default() -> Self {
        Self { previous: 24, state: 32, state_size: 8, next: 56 }
    }
}

impl SwitchFormat {
    /// From the recording's copies of tracefs's `format` files.
    pub fn find(tracing_data: &[u8]) -> Self {
        fn after<'a>(bytes: &'a [u8], text: &str) -> Option<&'a [u8]> {
            Some(&bytes[memmem::find(bytes, text.as_bytes())? + text.len()..])
        }
        let number = |field: &str, key: &str| {
            let digits = after(after(after(tracing_data, "name: sched_switch\n")?, field)?, key)?;
            str::from_utf8(digits.split(|&byte| byte == b';').next()?).ok()?.parse().ok()
        };
        let stated = || {
            Some(Self {
                previous: number(" prev_pid;", "offset:")?,
                state: number(" prev_state;", "offset:")?,
                state_size: number(" prev_state;", "size:")?,
                next: number(" next_pid;", "offset:")?,
            })
        };
        stated().unwrap_or_default()
    }

    pub fn read(self, raw: Fields<'_>) -> Option<Switch> {
        let at = |offset| {
            let mut rest = raw;
            rest.bytes(offset).map(|_| rest)
        };
        let state =
            if self.state_size == 8 { at(self.state)?.word()? } else { at(self.state)?.number::<4>()? };
        Some(Switch {
            previous: at(self.previous)?.number::<4>()? as u32,
            has_ended: state & ENDED_STATES != 0,
            next: at(self.next)?.number::<4>()? as u32,
        })
    }
}
