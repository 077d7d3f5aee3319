//! What the format cannot exceed.

/// Sections in a file. The bound keeps opening O(1).
pub const MAX_SECTIONS: usize = 64;

/// Frames at one address, the function that was not inlined included.
pub const MAX_DEPTH: usize = 4096;

/// Inlined calls that one window can refer to.
pub const MAX_WINDOW_SCOPES: usize = (1 << 17) - 1;

/// Windows in a file: 4 GiB of code.
pub const MAX_WINDOWS: u64 = 1 << 23;
